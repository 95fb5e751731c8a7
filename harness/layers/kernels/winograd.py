"""Float32 convolution by Winograd's minimal filtering (Lavin and Gray, 2016).

A tile of the image is transformed to its values at a grid of points, where the convolution is one
product for each point. With a 3×3 kernel, 6 frames of 4 bins take 48 products instead of 216.
The weight gradient is the transpose of the same steps.

Images are [B, T, F, C]. A work item is a strip: the tiles of one clip that share their frames.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from harness.layers.kernels.launch import allocate_worker_buffers, jit_kernel, launch_kernel
from harness.layers.kernels.layout import to_image, to_pixels
from harness.layers.kernels.matmul import matmul
from harness.layers.kernels.simd import LANES, Array, span
from harness.layers.kernels.winograd_transforms import (
    KERNEL_SIZES,
    Tiling,
    build_vandermonde,
    choose_tiling,
    transform,
)

_MAX_TILE_FRAMES, _MAX_TILE_BINS = 6, 4
# Rows of one matrix product: enough to amortize loading the weights, few enough for the cache.
_GEMM_ROW_COUNT = 48
_CACHE_LINE_ELEMENTS, _CONFLICTING_ROW_STEP = 16, 128


def _get_row_step(channels: int) -> int:
    """Return a matrix's padded row length, so that a column's elements use all cache sets."""
    return channels if channels % _CONFLICTING_ROW_STEP else channels + _CACHE_LINE_ELEMENTS


class Geometry(NamedTuple):
    time: Tiling
    frequency: Tiling
    strips_per_clip: int
    tiles_per_strip: int
    strips_per_group: int
    """The strips whose tiles are the rows of one matrix product."""

    @classmethod
    def build(cls, frames: int, bins: int, kernel_size: tuple[int, ...]) -> "Geometry":
        time = choose_tiling(kernel_size[0], _MAX_TILE_FRAMES)
        frequency = choose_tiling(kernel_size[1], min(bins, _MAX_TILE_BINS))
        tiles_per_strip = -(-bins // frequency.output_count)
        strips_per_group = max(_GEMM_ROW_COUNT // tiles_per_strip, 1)
        return cls(
            time, frequency, -(-frames // time.output_count), tiles_per_strip, strips_per_group
        )

    def allocate_scratch(self, channels: int) -> tuple[Tensor, Tensor]:
        """Return each worker's strip and points.

        A strip is [time point, padded bin, C], followed by a row of zeros. The points are
        [time point, frequency point, tile, C]. One more tile keeps them in different cache sets.
        """
        time, frequency = self.time, self.frequency
        padded_bins = self.tiles_per_strip * frequency.output_count + 2 * frequency.padding
        row_count = self.strips_per_group * self.tiles_per_strip + 1
        strips = allocate_worker_buffers(time.point_count + 1, padded_bins, channels)
        grid = time.point_count, frequency.point_count
        return strips, strips.new_empty(len(strips), *grid, row_count, _get_row_step(channels))


@cache
def _build_kernel_transform(time: Tiling, frequency: Tiling) -> np.ndarray:
    """Return the matrix [points, kernel elements]."""
    matrices = [
        build_vandermonde(axis.point_count, 2 * axis.padding + 1) for axis in (time, frequency)
    ]
    return np.kron(*matrices).astype(np.float32)


@jit_kernel
def _transform_strips(
    geometry: Geometry,
    image: Array,
    is_input: bool,
    begin: int,
    end: int,
    strip: Array,
    points: Array,
) -> None:
    """Fill `points` from strips `begin` to `end` of an input, or of an output's gradient."""
    _, frames, bins, channels = image.shape
    time, frequency, strips_per_clip, tile_count, _ = geometry
    time_matrix = time.input_to_points if is_input else time.output_to_points
    frequency_matrix = frequency.input_to_points if is_input else frequency.output_to_points
    width, zeros = bins * channels, strip[-1, 0]
    for index in range(begin, end):
        clip, first_frame = divmod(index, strips_per_clip)
        first_frame = first_frame * time.output_count - is_input * time.padding
        bounds = max(-first_frame, 0), frames - first_frame, time.point_count
        target, source = strip[0, is_input * frequency.padding], image[clip, max(first_frame, 0), 0]
        transform(
            time_matrix, target, (strip[0].size, 0), source, (width, 0), 1, width, bounds, zeros
        )
        bounds = 0, frequency.point_count, frequency.point_count
        target_steps = points[0, 0].size, points.shape[3]
        source_steps = channels, frequency.output_count * channels
        for point in range(time.point_count):
            target, source = points[point, 0, (index - begin) * tile_count], strip[point, 0]
            operands = target, target_steps, source, source_steps
            transform(frequency_matrix, *operands, tile_count, channels, bounds, zeros)


@jit_kernel
def _write_strips(
    geometry: Geometry, image: Array, begin: int, end: int, strip: Array, points: Array
) -> None:
    """Fill strips `begin` to `end` of the output `image` from `points`."""
    _, frames, bins, channels = image.shape
    time, frequency, strips_per_clip, tile_count, _ = geometry
    width, zeros = bins * channels, strip[-1, 0]
    for index in range(begin, end):
        bounds = 0, frequency.point_count, frequency.output_count
        target_steps = channels, frequency.output_count * channels
        source_steps = points[0, 0].size, points.shape[3]
        for point in range(time.point_count):
            target, source = strip[point, 0], points[point, 0, (index - begin) * tile_count]
            operands = target, target_steps, source, source_steps
            transform(frequency.points_to_output, *operands, tile_count, channels, bounds, zeros)
        clip, first_frame = divmod(index, strips_per_clip)
        first_frame *= time.output_count
        bounds = 0, time.point_count, frames - first_frame
        operands = image[clip, first_frame, 0], (width, 0), strip[0, 0], (strip[0].size, 0)
        transform(time.points_to_output, *operands, 1, width, bounds, zeros)


@jit_kernel
def _convolve_strips(
    worker: int,
    begin: int,
    end: int,
    geometry: Geometry,
    x: Array,
    weights: Array,
    bias: Array,
    y: Array,
    input_strips: Array,
    input_points: Array,
    output_strips: Array,
    output_points: Array,
) -> None:
    time_points, frequency_points, inputs, weight_step = weights.shape
    outputs = len(bias)
    sources, products = input_points[worker], output_points[worker]
    for start in range(begin, end, geometry.strips_per_group):
        stop = min(start + geometry.strips_per_group, end)
        row_count = (stop - start) * geometry.tiles_per_strip
        _transform_strips(geometry, x, True, start, stop, input_strips[worker], sources)
        for index in range(time_points * frequency_points):
            point = divmod(index, frequency_points)
            operands = products[point], sources[point], weights[point]
            steps = products.shape[3], sources.shape[3], 1, weight_step
            matmul(*operands, row_count, inputs, outputs, *steps, False)
        for row in range(row_count):
            for channel in range(0, outputs, LANES):
                lanes = span(channel, outputs)
                products[0, 0, row][lanes] += bias[lanes]
        _write_strips(geometry, y, start, stop, output_strips[worker], products)


@jit_kernel
def _accumulate_gradients(
    worker: int,
    begin: int,
    end: int,
    geometry: Geometry,
    x: Array,
    dy: Array,
    d_weights: Array,
    d_bias: Array,
    input_strips: Array,
    input_points: Array,
    output_strips: Array,
    output_points: Array,
) -> None:
    _, time_points, frequency_points, inputs, outputs = d_weights.shape
    sources, gradients = input_points[worker], output_points[worker]
    for start in range(begin, end, geometry.strips_per_group):
        stop = min(start + geometry.strips_per_group, end)
        row_count = (stop - start) * geometry.tiles_per_strip
        _transform_strips(geometry, x, True, start, stop, input_strips[worker], sources)
        _transform_strips(geometry, dy, False, start, stop, output_strips[worker], gradients)
        for index in range(time_points * frequency_points):
            point = divmod(index, frequency_points)
            operands = d_weights[worker][point], sources[point], gradients[point]
            steps = outputs, 1, sources.shape[3], gradients.shape[3]
            matmul(*operands, inputs, row_count, outputs, *steps, True)
        for row in range(row_count):
            for channel in range(0, outputs, LANES):
                lanes = span(channel, outputs)
                d_bias[worker][lanes] += gradients[0, 0, row][lanes]


def _launch(kernel: Any, geometry: Geometry, x: Tensor, outputs: int, *operands: Tensor) -> None:
    scratch = *geometry.allocate_scratch(x.shape[3]), *geometry.allocate_scratch(outputs)
    launch_kernel(kernel, len(x) * geometry.strips_per_clip, geometry, x, *operands, *scratch)


@torch.autocast("cpu", enabled=False)
def _compute_gradients(x: Tensor, dy: Tensor, weight_shape: torch.Size) -> tuple[Tensor, Tensor]:
    """Return the gradients of the weight and the bias."""
    outputs, inputs, *kernel_size = weight_shape
    geometry = Geometry.build(x.shape[1], x.shape[2], weight_shape[2:])
    time, frequency = geometry.time, geometry.frequency
    d_weights = allocate_worker_buffers(time.point_count, frequency.point_count, inputs, outputs)
    d_bias = allocate_worker_buffers(outputs)
    _launch(_accumulate_gradients, geometry, x, outputs, dy, d_weights, d_bias)
    to_points = torch.from_numpy(_build_kernel_transform(time, frequency))
    d_weight = to_points.T @ d_weights.sum(0).view(len(to_points), -1)
    return d_weight.view(*kernel_size, inputs, outputs).permute(3, 2, 0, 1), d_bias.sum(0)


@torch.autocast("cpu", enabled=False)
def _convolve_pixels(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    clip_count, frames, bins, _ = x.shape
    outputs = len(weight)
    geometry = Geometry.build(frames, bins, weight.shape[2:])
    to_points = torch.from_numpy(_build_kernel_transform(geometry.time, geometry.frequency))
    padded = pad(weight.permute(2, 3, 1, 0), (0, _get_row_step(outputs) - outputs))
    weights = to_points @ padded.reshape(to_points.shape[1], -1)
    weights = weights.view(geometry.time.point_count, -1, *padded.shape[2:])
    bias = x.new_zeros(outputs) if bias is None else bias
    y = x.new_empty(clip_count, frames, bins, outputs)
    _launch(_convolve_strips, geometry, x, outputs, weights, bias, y)
    return to_image(y)


def is_supported(weight: Tensor) -> bool:
    """Return whether there are transforms for the shape of a convolution's `weight`."""
    outputs, inputs, *kernel_size = weight.shape
    return outputs % LANES == inputs % LANES == 0 and KERNEL_SIZES.issuperset(kernel_size)


class WinogradConvolution(torch.autograd.Function):
    """`conv2d` of an image [B, C, T, F], padded to keep its size."""

    @staticmethod
    def forward(ctx: Any, image: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(image, weight)
        return _convolve_pixels(to_pixels(image), weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_image: Tensor) -> tuple[Tensor | None, ...]:
        image, weight = ctx.saved_tensors
        needs_dx, needs_d_weight, needs_d_bias = ctx.needs_input_grad
        dy = to_pixels(d_image)
        dx = d_weight = d_bias = None
        if needs_dx:
            dx = _convolve_pixels(dy, weight.transpose(0, 1).flip(2, 3), None)
        if needs_d_weight or needs_d_bias:
            d_weight, d_bias = _compute_gradients(to_pixels(image), dy, weight.shape)
        return dx, d_weight, d_bias if needs_d_bias else None
