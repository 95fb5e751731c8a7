"""Containers that run ordinary layers in few passes over memory."""

from collections import deque
from typing import Any

import torch
from torch import Tensor, nn

from harness.layers.convolution import convolve
from harness.layers.dispatch import runs_fast
from harness.layers.glu import GLU

_FUSIBLE_LAYERS = (nn.ReLU, nn.BatchNorm2d, GLU, nn.Dropout, nn.AvgPool2d)


class Fused(nn.Sequential):
    """`nn.Sequential` for images [B, C, T, F], with the same parameters and results.

    On a CPU, neighbours in the order ReLU, BatchNorm2d, GLU, Dropout, AvgPool2d run as one kernel.
    Any of the five may be missing. Each convolution uses the fastest algorithm for its shape,
    and all other layers run unchanged.
    """

    def forward(self, image: Tensor) -> Tensor:
        if not runs_fast(image):
            return super().forward(image)
        remaining: deque[Any] = deque(self)
        while remaining:
            fused_layers = [
                remaining.popleft()
                if remaining and _can_replace(remaining[0], layer_type, image)
                else None
                for layer_type in _FUSIBLE_LAYERS
            ]
            if any(fused_layers):
                image = _run_fused_layers(image, *fused_layers)
            elif _can_replace(remaining[0], nn.Conv2d, image):
                image = convolve(remaining.popleft(), image)
            else:
                image = remaining.popleft()(image)
        return image


class Residual(nn.Module):
    """Layers plus a shortcut: the identity, or a 1×1 convolution where the width changes."""

    def __init__(self, inputs: int, outputs: int, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = Fused(*layers)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(image) + self.shortcut(image)


def _run_fused_layers(
    image: Tensor, relu: Any, norm: Any, glu: Any, dropout: Any, pool: Any
) -> Tensor:
    from harness.layers.kernels.fused_block import run_fused_block

    return run_fused_block(
        image,
        relu=relu is not None,
        norm=norm,
        linear=glu.linear if glu else None,
        dropout=dropout.p if dropout and dropout.training else 0.0,
        pooling=_to_pair(pool.kernel_size) if pool else (1, 1),
    )


def _can_replace(layer: Any, layer_type: type[nn.Module], image: Tensor) -> bool:
    """Return whether a kernel can replace `layer`. Otherwise torch runs it, or raises."""
    if (
        type(layer) is not layer_type
        or _is_hooked(layer)
        or image.dim() != 4
        or not runs_fast(image)
    ):
        return False
    _, channels, frames, bins = image.shape
    match layer:
        case nn.BatchNorm2d():
            tracks_statistics = layer.track_running_stats and layer.momentum is not None
            is_float32_affine = layer.bias is not None and layer.bias.dtype == torch.float32
            return tracks_statistics and is_float32_affine and layer.num_features == channels
        case GLU():
            return layer.linear.in_channels == channels and not _is_hooked(layer.linear)
        case nn.Dropout():
            return layer.p < 1
        case nn.AvgPool2d():
            time_stride, frequency_stride = _to_pair(layer.kernel_size)
            is_non_overlapping = _to_pair(layer.stride) == (
                time_stride,
                frequency_stride,
            ) and _to_pair(layer.padding) == (0, 0)
            fits = time_stride <= frames and frequency_stride <= bins
            return is_non_overlapping and fits and not (layer.ceil_mode or layer.divisor_override)
    return True


def _is_hooked(layer: nn.Module) -> bool:
    forward = layer._forward_hooks or layer._forward_pre_hooks
    return bool(forward or layer._backward_hooks or layer._backward_pre_hooks)


def _to_pair(size: Any) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[-1])
