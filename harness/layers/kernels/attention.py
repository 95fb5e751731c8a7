"""CBAM's passes over the whole image. Its two small networks stay in torch.

Images are [B, P, C], with P pixels. A summary holds a mean and a maximum. As in torch, a
maximum's gradient is shared among the values that tie for it.
"""

from collections.abc import Callable
from math import inf
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from harness.layers.kernels.launch import jit_kernel, launch_kernel
from harness.layers.kernels.layout import to_image, to_pixels
from harness.layers.kernels.simd import (
    LANES,
    Array,
    equal,
    fill_inactive_lanes,
    full,
    lane_max,
    lane_sum,
    maximum,
    span,
)


@jit_kernel
def _pool_over_pixels(worker: int, begin: int, end: int, x: Array, summary: Array) -> None:
    _, pixel_count, channels = x.shape
    for clip in range(begin, end):
        mean, max_value = summary[clip, 0], summary[clip, 1]
        for pixel in range(pixel_count):
            for channel in range(0, channels, LANES):
                lanes = span(channel, channels)
                value = x[clip, pixel][lanes]
                mean[lanes] += value * (1 / pixel_count)
                max_value[lanes] = maximum(value, max_value[lanes]) if pixel else value


@jit_kernel
def _pool_over_channels(
    worker: int, begin: int, end: int, x: Array, channel_weights: Array, summary: Array
) -> None:
    _, pixel_count, channels = x.shape
    for clip in range(begin, end):
        for pixel in range(pixel_count):
            total, max_value = full(0.0), full(-inf)
            for channel in range(0, channels, LANES):
                lanes = span(channel, channels)
                value = x[clip, pixel][lanes] * channel_weights[clip][lanes]
                total += value
                max_value = maximum(fill_inactive_lanes(lanes, value, -inf), max_value)
            summary[clip, pixel, 0] = lane_sum(total) / channels
            summary[clip, pixel, 1] = lane_max(max_value)


@jit_kernel
def _apply_attention(
    worker: int,
    begin: int,
    end: int,
    x: Array,
    channel_weights: Array,
    pixel_weights: Array,
    y: Array,
) -> None:
    _, pixel_count, channels = x.shape
    for clip in range(begin, end):
        for pixel in range(pixel_count):
            for channel in range(0, channels, LANES):
                lanes = span(channel, channels)
                y[clip, pixel][lanes] = (
                    x[clip, pixel][lanes]
                    * channel_weights[clip][lanes]
                    * pixel_weights[clip, pixel]
                )


@jit_kernel
def _compute_pixel_gradients(
    worker: int,
    begin: int,
    end: int,
    x: Array,
    channel_weights: Array,
    summary: Array,
    dy: Array,
    d_pixel_weights: Array,
    ties: Array,
) -> None:
    _, pixel_count, channels = x.shape
    for clip in range(begin, end):
        for pixel in range(pixel_count):
            total, tied = full(0.0), full(0.0)
            for channel in range(0, channels, LANES):
                lanes = span(channel, channels)
                value = x[clip, pixel][lanes] * channel_weights[clip][lanes]
                total += value * dy[clip, pixel][lanes]
                tied += fill_inactive_lanes(lanes, equal(value, summary[clip, pixel, 1]), 0.0)
            d_pixel_weights[clip, pixel], ties[clip, pixel] = lane_sum(total), lane_sum(tied)


@jit_kernel
def _compute_channel_gradients(
    worker: int,
    begin: int,
    end: int,
    x: Array,
    channel_weights: Array,
    pixel_weights: Array,
    channel_summary: Array,
    summary: Array,
    d_summary: Array,
    pixel_ties: Array,
    dy: Array,
    dx: Array,
    d_channel_weights: Array,
    ties: Array,
) -> None:
    """Also fills `dx`, except for the gradient through `channel_summary`."""
    _, pixel_count, channels = x.shape
    for clip in range(begin, end):
        for pixel in range(pixel_count):
            d_mean = d_summary[clip, pixel, 0] / channels
            d_max = d_summary[clip, pixel, 1] / pixel_ties[clip, pixel]
            for channel in range(0, channels, LANES):
                lanes = span(channel, channels)
                value, weight = x[clip, pixel][lanes], channel_weights[clip][lanes]
                grad = dy[clip, pixel][lanes] * pixel_weights[clip, pixel] + d_mean
                grad += equal(value * weight, summary[clip, pixel, 1]) * d_max
                dx[clip, pixel][lanes] = grad * weight
                d_channel_weights[clip][lanes] += grad * value
                ties[clip][lanes] += equal(value, channel_summary[clip, 1][lanes])


@jit_kernel
def _add_summary_gradients(
    worker: int,
    begin: int,
    end: int,
    x: Array,
    summary: Array,
    d_mean: Array,
    d_max: Array,
    dx: Array,
) -> None:
    _, pixel_count, channels = x.shape
    for clip in range(begin, end):
        for pixel in range(pixel_count):
            for channel in range(0, channels, LANES):
                lanes = span(channel, channels)
                is_max = equal(x[clip, pixel][lanes], summary[clip, 1][lanes])
                dx[clip, pixel][lanes] += d_mean[clip][lanes] + is_max * d_max[clip][lanes]


class CBAMAttention(torch.autograd.Function):
    """Scales an image [B, C, T, F] by channel, then by pixel.

    `weigh_channels` maps [B, 2, C] to [B, C], and `weigh_pixels` [B, 2, T, F] to [B, 1, T, F].
    `parameters` are the parameters of these two functions that require gradients.
    """

    @staticmethod
    def forward(
        ctx: Any,
        image: Tensor,
        weigh_channels: Callable[[Tensor], Tensor],
        weigh_pixels: Callable[[Tensor], Tensor],
        *parameters: Tensor,
    ) -> Tensor:
        x = to_pixels(image).flatten(1, 2)
        image_size = image.shape[2:]
        clip_count, pixel_count, channels = x.shape
        channel_summary = torch.zeros(clip_count, 2, channels, dtype=torch.float32)
        pixel_summary = torch.empty(clip_count, pixel_count, 2, dtype=torch.float32)
        y = torch.empty_like(x)
        # The small networks get graphs of their own, which `backward` traverses between kernels.
        needs_grad = any(ctx.needs_input_grad)
        with torch.set_grad_enabled(needs_grad), torch.autocast("cpu", enabled=False):
            launch_kernel(_pool_over_pixels, clip_count, x, channel_summary)
            channel_weights = weigh_channels(channel_summary.requires_grad_(needs_grad))
            launch_kernel(_pool_over_channels, clip_count, x, channel_weights, pixel_summary)
            maps = (
                pixel_summary.requires_grad_(needs_grad)
                .unflatten(1, image_size)
                .permute(0, 3, 1, 2)
            )
            pixel_weights = weigh_pixels(maps).flatten(1).contiguous()
        launch_kernel(_apply_attention, clip_count, x, channel_weights, pixel_weights, y)
        ctx.save_for_backward(
            x, channel_summary, channel_weights, pixel_summary, pixel_weights, *parameters
        )
        return to_image(y.unflatten(1, image_size))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_image: Tensor) -> tuple[Tensor | None, ...]:
        x, channel_summary, channel_weights, pixel_summary, pixel_weights, *parameters = (
            ctx.saved_tensors
        )
        clip_count, pixel_count, _ = x.shape
        dy, dx = to_pixels(d_image).flatten(1, 2), torch.empty_like(x)

        def backpropagate(
            weights: Tensor, summary: Tensor, d_weights: Tensor
        ) -> tuple[Tensor, ...]:
            inputs = summary, *parameters
            return torch.autograd.grad(
                weights, inputs, d_weights, retain_graph=True, allow_unused=True
            )

        d_pixel_weights, pixel_ties = pixel_weights.new_empty(2, *pixel_weights.shape)
        launch_kernel(
            _compute_pixel_gradients,
            clip_count,
            x,
            channel_weights,
            pixel_summary,
            dy,
            d_pixel_weights,
            pixel_ties,
        )
        d_summary, *from_pixels = backpropagate(pixel_weights, pixel_summary, d_pixel_weights)

        d_channel_weights, ties = channel_weights.new_zeros(2, *channel_weights.shape)
        saved = x, channel_weights, pixel_weights, channel_summary, pixel_summary
        gradients = d_summary.contiguous(), pixel_ties, dy
        launch_kernel(
            _compute_channel_gradients, clip_count, *saved, *gradients, dx, d_channel_weights, ties
        )
        d_summary, *from_channels = backpropagate(
            channel_weights, channel_summary, d_channel_weights
        )

        d_mean, d_max = d_summary[:, 0] / pixel_count, d_summary[:, 1] / ties
        launch_kernel(_add_summary_gradients, clip_count, x, channel_summary, d_mean, d_max, dx)
        pairs = zip(from_pixels, from_channels, strict=True)
        d_parameters = (b if a is None else a for a, b in pairs)
        return to_image(dx.unflatten(1, d_image.shape[2:])), None, None, *d_parameters
