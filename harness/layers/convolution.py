"""Equivalent algorithms for the convolution shapes on which oneDNN is slow."""

import torch
from torch import Tensor, nn

_MAX_FOLDED_BINS, _MAX_FOLDED_OUTPUTS = 2, 32
_PAIRED_OUTPUTS = 8


def convolve(conv: nn.Conv2d, image: Tensor) -> Tensor:
    """`conv(image)`, on a CPU."""
    from harness.layers.kernels.winograd import WinogradConvolution, is_supported

    if (
        _has_same_padding(conv)
        and image.shape[1] == conv.in_channels
        and conv.kernel_size != (1, 1)
    ):
        frames, bins = image.shape[2:]
        in_float32 = image.dtype == conv.weight.dtype == torch.float32
        if in_float32 and not torch.is_autocast_enabled("cpu") and is_supported(conv.weight):
            centre = conv.kernel_size[1] // 2  # the only column that a single bin meets
            weight = conv.weight[..., centre : centre + 1] if bins == 1 else conv.weight
            return WinogradConvolution.apply(image, weight, conv.bias)
        if frames == 1:  # folded to one point, its layout is ambiguous and torch's backward fails
            return conv(image)
        # Over few bins most products are with padding, and few outputs leave SIMD lanes empty.
        if bins <= _MAX_FOLDED_BINS or bins * conv.out_channels <= _MAX_FOLDED_OUTPUTS:
            return _convolve_folded(conv, image, bins)
        if conv.out_channels == _PAIRED_OUTPUTS and bins % 2 == 0:
            return _convolve_folded(conv, image, 2)
    return conv(image)


def _has_same_padding(conv: nn.Conv2d) -> bool:
    return (
        conv.padding in ("same", tuple(size // 2 for size in conv.kernel_size))
        and all(size % 2 for size in conv.kernel_size)
        and (conv.stride, conv.dilation, conv.groups) == ((1, 1), (1, 1), 1)
        and conv.padding_mode == "zeros"
    )


def _convolve_folded(conv: nn.Conv2d, image: Tensor, group_size: int) -> Tensor:
    """`conv(image)`, with each group of neighbouring bins folded into the channels."""
    clip_count, _, frames, bins = image.shape
    kernel_frames, kernel_bins = conv.kernel_size
    radius = min(-(-(kernel_bins // 2) // group_size), bins // group_size - 1)
    # [out, time, bin, in] -> [out, time, bin out, bin in, in], zero outside the kernel
    padded = nn.functional.pad(conv.weight.permute(0, 2, 3, 1), (0, 0, 0, 1))
    banded = padded.index_select(2, _get_kernel_columns(group_size, radius, kernel_bins)).unflatten(
        2, (group_size, -1)
    )
    weight = banded.permute(2, 0, 1, 3, 4).reshape(
        group_size * conv.out_channels, kernel_frames, 2 * radius + 1, -1
    )
    bias = None if conv.bias is None else conv.bias.repeat(group_size)
    folded = image.permute(0, 2, 3, 1).reshape(clip_count, frames, bins // group_size, -1)
    padding = kernel_frames // 2, radius
    if group_size == bins:  # oneDNN is fastest along the last axis
        folded, weight, padding = folded.transpose(1, 2), weight.transpose(1, 2), padding[::-1]
    result = torch.conv2d(folded.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), bias, 1, padding)
    return result.permute(0, 2, 3, 1).reshape(clip_count, frames, bins, -1).permute(0, 3, 1, 2)


def _get_kernel_columns(group_size: int, radius: int, kernel_bins: int) -> Tensor:
    """Return the kernel column for each (output, input) bin pair, or `kernel_bins` for none."""
    sources = torch.arange(-radius * group_size, (radius + 1) * group_size)
    columns = (sources - torch.arange(group_size)[:, None]).flatten() + kernel_bins // 2
    return columns.masked_fill(columns < 0, kernel_bins).clamp(max=kernel_bins)
