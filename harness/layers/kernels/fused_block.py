"""ReLU, batch norm, GLU, dropout and average pooling, or any of them, in one pass.

Images are [B, T, F, C]. A tile is a few frames of one clip, and goes through every step while it
is in the cache. Only the input is kept for the backward pass, which recomputes the rest.
Per-channel values are repeated to a tile's length, so that loops need not know the channels.
"""

from math import gcd
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from harness.layers.kernels.launch import allocate_worker_buffers, jit_kernel, launch_kernel
from harness.layers.kernels.layout import to_image, to_pixels
from harness.layers.kernels.matmul import add_outer_products, add_product
from harness.layers.kernels.simd import (
    LANES,
    Array,
    apply_dropout,
    maximum,
    prefetch,
    sigmoid,
    span,
    where_positive,
)

# A tile fits the first-level cache, unless the GLU's matrix products need more rows.
_TILE_ELEMENTS, _MIN_GATED_PIXELS = 2048, 32


class TileConfig(NamedTuple):
    shape: tuple[int, int, int, int]
    pooling: tuple[int, int]
    tile_frames: int
    floor: float
    """The lower clamp: zero for a ReLU, otherwise minus infinity."""
    gated: bool
    drop_threshold: int
    seed: int
    gain: float
    """Dropout's rescaling over the pooling's area."""

    @property
    def tile_count(self) -> int:
        return self.shape[0] * -(-self.shape[1] // self.tile_frames)

    @property
    def tile_pixels(self) -> int:
        return self.tile_frames * self.shape[2]

    @property
    def pixels_per_row(self) -> int:
        """Pixels in one row of the GLU's matrix product. Few channels alone underfill a vector."""
        return gcd(self.shape[2], max(LANES // self.shape[3], 1))

    def repeat(self, *per_channel: Tensor) -> Tensor:
        """n × [C] -> [n, tile]"""
        return torch.stack(per_channel).float().repeat(1, self.tile_pixels)

    def allocate_buffers(self, count: int) -> Tensor:
        return allocate_worker_buffers(count, self.tile_pixels * self.shape[3])

    def sum_over_tiles(self, sums: Tensor) -> Tensor:
        """[workers, n, tile] -> [n, C]"""
        return sums.unflatten(2, (-1, self.shape[3])).sum((0, 2))


@jit_kernel
def _locate_tile(config: TileConfig, tile: int) -> tuple[int, int, int, int]:
    """Return a tile's offset and size in the input, and its offset and frames in the output."""
    _, frames, bins, channels = config.shape
    time_stride, frequency_stride = config.pooling
    clip, index = divmod(tile, -(-frames // config.tile_frames))
    begin = index * config.tile_frames
    count = min(config.tile_frames, frames - begin)
    pooled = (
        (clip * (frames // time_stride) + begin // time_stride)
        * (bins // frequency_stride)
        * channels
    )
    return (
        (clip * frames + begin) * bins * channels,
        count * bins * channels,
        pooled,
        count // time_stride,
    )


@jit_kernel
def _accumulate_moments(
    worker: int, begin: int, end: int, config: TileConfig, x: Array, pivot: Array, sums: Array
) -> None:
    linear, square = sums[worker, 0], sums[worker, 1]
    for tile in range(begin, end):
        offset, size, _, _ = _locate_tile(config, tile)
        for i in range(0, size, LANES):
            lanes = span(i, size)
            prefetch(x, offset + size + i)
            value = maximum(x[span(offset + i, offset + size)], config.floor) - pivot[lanes]
            linear[lanes] += value
            square[lanes] += value * value


@jit_kernel
def _normalize_tile(
    config: TileConfig,
    x: Array,
    offset: int,
    size: int,
    affine_parameters: Array,
    normalized: Array,
    linear_output: Array,
) -> None:
    """Fill `normalized`, and initialize `linear_output` to the GLU's bias."""
    scale, shift, bias = affine_parameters[0], affine_parameters[1], affine_parameters[2]
    for i in range(0, size, LANES):
        lanes = span(i, size)
        normalized[lanes] = (
            maximum(x[span(offset + i, offset + size)], config.floor) * scale[lanes] + shift[lanes]
        )
        if config.gated:
            linear_output[lanes] = bias[lanes]


@jit_kernel
def _pool_tile(config: TileConfig, tile: Array, frames: int, y: Array, offset: int) -> None:
    _, _, bins, channels = config.shape
    time_stride, frequency_stride = config.pooling
    row = bins * channels
    for frame in range(frames):
        first_row = frame * time_stride * row
        for next_row in range(first_row + row, first_row + time_stride * row, row):
            for i in range(0, row, LANES):
                tile[span(first_row + i, first_row + row)] += tile[
                    span(next_row + i, next_row + row)
                ]
        for channel in range(0, channels, LANES):
            count = channels - channel
            for pixel in range(bins // frequency_stride):
                source = first_row + pixel * frequency_stride * channels + channel
                total = tile[span(source, source + count)]
                for _ in range(1, frequency_stride):
                    source += channels
                    total += tile[span(source, source + count)]
                target = offset + (frame * (bins // frequency_stride) + pixel) * channels + channel
                y[span(target, target + count)] = total * config.gain


@jit_kernel
def _unpool_tile(
    config: TileConfig, tile: Array, size: int, frames: int, dy: Array, offset: int
) -> None:
    _, _, bins, channels = config.shape
    time_stride, frequency_stride = config.pooling
    row = bins * channels
    if bins % frequency_stride or frames * time_stride * row < size:  # pooling leaves an edge out
        for i in range(0, size, LANES):
            tile[span(i, size)] = 0.0
    for frame in range(frames):
        first_row = frame * time_stride * row
        for channel in range(0, channels, LANES):
            count = channels - channel
            for pixel in range(bins // frequency_stride):
                source = offset + (frame * (bins // frequency_stride) + pixel) * channels + channel
                value = dy[span(source, source + count)] * config.gain
                target = first_row + pixel * frequency_stride * channels + channel
                for _ in range(frequency_stride):
                    tile[span(target, target + count)] = value
                    target += channels
        for next_row in range(first_row + row, first_row + time_stride * row, row):
            for i in range(0, row, LANES):
                tile[span(next_row + i, next_row + row)] = tile[
                    span(first_row + i, first_row + row)
                ]


@jit_kernel
def _forward(
    worker: int,
    begin: int,
    end: int,
    config: TileConfig,
    x: Array,
    affine_parameters: Array,
    weight_t: Array,
    y: Array,
    scratch: Array,
) -> None:
    normalized, linear_output = scratch[worker, 0], scratch[worker, 1]
    pooled = config.pooling[0] * config.pooling[1] > 1
    for tile in range(begin, end):
        offset, size, y_offset, y_frames = _locate_tile(config, tile)
        _normalize_tile(config, x, offset, size, affine_parameters, normalized, linear_output)
        if config.gated:
            add_product(linear_output, normalized, weight_t, size // len(weight_t))
        for i in range(0, size, LANES):
            lanes = span(i, size)
            prefetch(x, offset + size + i)
            value = normalized[lanes]
            if config.gated:
                value = linear_output[lanes] * sigmoid(value)
            if config.drop_threshold:
                value = apply_dropout(value, offset + i, config.seed, config.drop_threshold)
            if pooled:
                normalized[lanes] = value
            else:
                y[span(offset + i, offset + size)] = value * config.gain
        if pooled:
            _pool_tile(config, normalized, y_frames, y, y_offset)


@jit_kernel
def _backward(
    worker: int,
    begin: int,
    end: int,
    config: TileConfig,
    x: Array,
    affine_parameters: Array,
    weight: Array,
    weight_t: Array,
    dy: Array,
    dx: Array,
    sums: Array,
    d_weight: Array,
    scratch: Array,
) -> None:
    """Leaves in `dx` the gradient of the normalised values."""
    normalized, linear_output, gradient = scratch[worker, 0], scratch[worker, 1], scratch[worker, 2]
    d_shift, d_scale, d_bias = sums[worker, 0], sums[worker, 1], sums[worker, 2]
    mean = affine_parameters[3]
    pooled = config.pooling[0] * config.pooling[1] > 1
    for tile in range(begin, end):
        offset, size, y_offset, y_frames = _locate_tile(config, tile)
        rows = size // len(weight) if config.gated else 0
        if pooled:
            _unpool_tile(config, gradient, size, y_frames, dy, y_offset)
        if config.gated:
            _normalize_tile(config, x, offset, size, affine_parameters, normalized, linear_output)
            add_product(linear_output, normalized, weight_t, rows)
        for i in range(0, size, LANES):
            lanes = span(i, size)
            prefetch(x, offset + size + i)
            prefetch(dx, offset + i)
            grad = gradient[lanes] if pooled else dy[span(offset + i, offset + size)] * config.gain
            if config.drop_threshold:
                grad = apply_dropout(grad, offset + i, config.seed, config.drop_threshold)
            if config.gated:
                gate = sigmoid(normalized[lanes])
                d_linear_output = grad * gate
                grad = d_linear_output * linear_output[lanes] * (1.0 - gate)
                linear_output[lanes] = d_linear_output
                d_bias[lanes] += d_linear_output
            gradient[lanes] = grad
        if config.gated:
            add_product(gradient, linear_output, weight, rows)
            add_outer_products(d_weight[worker], linear_output, normalized, rows)
        for i in range(0, size, LANES):
            lanes, input_lanes = span(i, size), span(offset + i, offset + size)
            grad = gradient[lanes]
            dx[input_lanes] = grad
            d_shift[lanes] += grad
            d_scale[lanes] += grad * (maximum(x[input_lanes], config.floor) - mean[lanes])


@jit_kernel
def _backward_norm_and_relu(
    worker: int,
    begin: int,
    end: int,
    config: TileConfig,
    x: Array,
    affine_parameters: Array,
    dx: Array,
) -> None:
    """Backpropagate `dx` through the batch norm and the ReLU."""
    scale, slope, intercept = affine_parameters[0], affine_parameters[1], affine_parameters[2]
    for tile in range(begin, end):
        offset, size, _, _ = _locate_tile(config, tile)
        for i in range(0, size, LANES):
            lanes, input_lanes = span(i, size), span(offset + i, offset + size)
            value = x[input_lanes]
            grad = dx[input_lanes] * scale[lanes] + value * slope[lanes] + intercept[lanes]
            dx[input_lanes] = where_positive(value - config.floor, grad)


def _compute_batch_statistics(config: TileConfig, x: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    """Return the batch's mean and variance, and update the running statistics of `norm`."""
    count = x.numel() // x.shape[3]
    if count == 1:
        raise ValueError("Expected more than 1 value per channel when training")
    # Moments about a sample avoid cancellation when the mean is far larger than the std.
    pivot = x[0, x.shape[1] // 2, x.shape[2] // 2].float().clamp(min=config.floor)
    sums = config.allocate_buffers(2)
    launch_kernel(_accumulate_moments, config.tile_count, config, x, config.repeat(pivot), sums)
    linear, square = config.sum_over_tiles(sums) / count
    mean, variance = pivot + linear, (square - linear * linear).clamp(min=0)
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)
    norm.num_batches_tracked.add_(1)
    return mean, variance


class _FusedBlock(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        image: Tensor,
        config: TileConfig,
        norm: Any,
        gamma: Tensor,
        beta: Tensor,
        weight: Tensor | None,
        bias: Tensor,
    ) -> Tensor:
        x = to_pixels(image)
        clip_count, frames, bins, channels = config.shape
        zeros = torch.zeros(channels, dtype=torch.float32)
        if norm is None:
            mean, inverse_std, scale, shift = zeros, zeros, zeros + 1, zeros
        else:
            running_statistics = norm.running_mean, norm.running_var
            mean, variance = (
                _compute_batch_statistics(config, x, norm) if norm.training else running_statistics
            )
            inverse_std = (variance + norm.eps).rsqrt()
            scale = gamma * inverse_std
            shift = beta - mean * scale
        affine_parameters = config.repeat(scale, shift, bias if config.gated else zeros, mean)
        matrix = zeros[:0, None]
        if weight is not None:
            matrix = torch.block_diag(*[weight.flatten(1).float()] * config.pixels_per_row)
        transposed = matrix.T.contiguous()
        y = x.new_empty(
            clip_count, frames // config.pooling[0], bins // config.pooling[1], channels
        )
        launch_kernel(
            _forward,
            config.tile_count,
            config,
            x,
            affine_parameters,
            transposed,
            y,
            config.allocate_buffers(2),
        )
        ctx.save_for_backward(x, affine_parameters, matrix, transposed, inverse_std)
        ctx.config, ctx.has_norm, ctx.uses_batch_statistics = (
            config,
            norm is not None,
            norm and norm.training,
        )
        return to_image(y)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_image: Tensor) -> tuple[Tensor | None, ...]:
        x, affine_parameters, matrix, transposed, inverse_std = ctx.saved_tensors
        config, channels = ctx.config, x.shape[3]
        dy = to_pixels(d_image)
        dx, sums, d_matrix = (
            torch.empty_like(x),
            config.allocate_buffers(3),
            allocate_worker_buffers(*matrix.shape),
        )
        outputs = dx, sums, d_matrix, config.allocate_buffers(3)
        launch_kernel(
            _backward,
            config.tile_count,
            config,
            x,
            affine_parameters,
            matrix,
            transposed,
            dy,
            *outputs,
        )
        d_beta, d_scale, d_bias = config.sum_over_tiles(sums)
        d_gamma = d_scale * inverse_std
        if ctx.has_norm or config.floor == 0:
            scale, _, _, mean = affine_parameters[:, :channels]
            # Each value also moves the batch's mean and variance.
            batch_scale = scale * (-channels / x.numel() if ctx.uses_batch_statistics else 0)
            slope = batch_scale * d_gamma * inverse_std
            correction = config.repeat(scale, slope, batch_scale * d_beta - slope * mean)
            launch_kernel(_backward_norm_and_relu, config.tile_count, config, x, correction, dx)
        d_norm = (d_gamma, d_beta) if ctx.has_norm else (None, None)
        d_linear: tuple[Tensor | None, ...] = None, None
        if config.gated:
            blocks = d_matrix.sum(0).view(config.pixels_per_row, channels, -1, channels)
            d_linear = blocks.diagonal(dim1=0, dim2=2).sum(-1)[:, :, None, None], d_bias
        return to_image(dx), None, None, *d_norm, *d_linear


def run_fused_block(
    image: Tensor,
    *,
    relu: bool = False,
    norm: nn.BatchNorm2d | None = None,
    linear: nn.Conv2d | None = None,
    dropout: float = 0.0,
    pooling: tuple[int, int] = (1, 1),
) -> Tensor:
    """Apply the steps in this order to an image [B, C, T, F]. `linear` is the GLU's."""
    clip_count, channels, frames, bins = image.shape
    pixels = max(_TILE_ELEMENTS // channels, _MIN_GATED_PIXELS if linear else 0)
    pooled_frames = max(pixels // (pooling[0] * bins), 1)
    config = TileConfig(
        shape=(clip_count, frames, bins, channels),
        pooling=pooling,
        tile_frames=pooled_frames * pooling[0],
        floor=0.0 if relu else -torch.inf,
        gated=linear is not None,
        drop_threshold=int(dropout * 2**32),
        seed=int(torch.randint(2**62, ())) if dropout else 0,
        gain=1 / ((1 - dropout) * pooling[0] * pooling[1]),
    )
    affine = (norm.weight, norm.bias) if norm else (None, None)
    gate = (linear.weight, linear.bias) if linear else (None, None)
    return _FusedBlock.apply(image, config, norm, *affine, *gate)
