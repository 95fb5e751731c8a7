"""The transforms of Winograd's minimal filtering along one axis, compiled as constants."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from harness.layers.kernels.launch import jit_kernel
from harness.layers.kernels.simd import FLOAT, I64, LANES, Array, vector_intrinsic

# Chosen for little rounding error. The last point of a transform is at infinity. A value at the
# first point is added to every output of a tile, like a bias.
_FINITE_POINTS = (1.0, -1.0, 0.0, 0.5, -0.5, 2.0, -2.0)
# The kernel size and the output count of each kind of tile.
_TILE_SIZES = (1, 1), (3, 2), (3, 4), (3, 6), (5, 4), (7, 2)
KERNEL_SIZES = frozenset(kernel_size for kernel_size, _ in _TILE_SIZES)


class Tiling(NamedTuple):
    """The tiles along one axis. The last three fields are matrix indices for `transform`."""

    output_count: int
    point_count: int
    padding: int
    input_to_points: int
    points_to_output: int
    output_to_points: int


def choose_tiling(kernel_size: int, max_output_count: int) -> Tiling:
    """Return the largest tiling within `max_output_count`, or else the smallest."""
    counts = [count for size, count in _TILE_SIZES if size == kernel_size]
    output_count = max((count for count in counts if count <= max_output_count), default=counts[0])
    index = 3 * _TILE_SIZES.index((kernel_size, output_count))
    point_count = kernel_size + output_count - 1
    return Tiling(output_count, point_count, kernel_size // 2, index, index + 1, index + 2)


def build_vandermonde(point_count: int, term_count: int) -> NDArray[np.float64]:
    """Return the matrix [points, terms] that evaluates a polynomial at the points."""
    finite_rows = np.vander(_FINITE_POINTS[: point_count - 1], term_count, increasing=True)
    return np.vstack([finite_rows, np.eye(term_count)[-1]])


def _build_matrices(kernel_size: int, output_count: int) -> list[NDArray[Any]]:
    point_count = kernel_size + output_count - 1
    output_to_points = build_vandermonde(point_count, output_count)
    input_to_points = np.linalg.inv(build_vandermonde(point_count, point_count)).T.round(12)
    return [input_to_points, output_to_points.T, output_to_points]


def _emit_product(builder: Any, matrix: NDArray[np.float64], vectors: list[Any]) -> list[Any]:
    """Return `matrix @ vectors`, skipping zeros.

    The rows of the points p and -p differ only in the sign of their odd columns. Summing even and
    odd columns separately lets LLVM compute those sums once.
    """

    def add(first: Any, second: Any) -> Any:
        return builder.fadd(first, second, flags=["contract"])

    def scale(vector: Any, factor: float) -> Any:
        return builder.fmul(vector, vector.type(float(factor)), flags=["contract"])

    results = []
    for row in matrix:
        sums = []
        for parity in 0, 1:
            columns = [column for column in range(parity, len(row), 2) if row[column]]
            if columns:
                sign = np.sign(row[columns[0]])
                terms = [scale(vectors[column], sign * row[column]) for column in columns]
                sums.append(scale(reduce(add, terms), sign))
        results.append(reduce(add, sums))
    return results


@vector_intrinsic(types.none, *[types.Array] * 3, *[types.int64] * 10)
def _emit_transform(builder: Any, target: Any, source: Any, zeros: Any, *sizes: Any) -> None:
    matrix_index, tile_count, width, *steps, first_input, input_stop, output_stop = sizes
    target_step, target_tile_step, source_step, source_tile_step = steps
    pointer_type = ir.VectorType(FLOAT, LANES).as_pointer()

    def get_address(row: Any, offset: Any) -> Any:
        return builder.bitcast(builder.gep(row, [offset]), pointer_type)

    def get_source_row(index: Any) -> Any:
        shifted = builder.sub(index, first_input)
        is_stored = builder.icmp_unsigned("<", shifted, builder.sub(input_stop, first_input))
        return builder.select(
            is_stored, builder.gep(source, [builder.mul(shifted, source_step)]), zeros
        )

    def get_target_row(index: Any) -> Any:
        # An output past the end is written to row 0, whose own value is stored last.
        index = builder.select(builder.icmp_signed("<", index, output_stop), index, I64(0))
        return builder.gep(target, [builder.mul(index, target_step)])

    def emit_loops(matrix: NDArray[np.float64]) -> None:
        sources = [get_source_row(I64(index)) for index in range(matrix.shape[1])]
        targets = [get_target_row(I64(index)) for index in range(matrix.shape[0])]
        with (
            cgutils.for_range(builder, tile_count) as tile,
            cgutils.for_range_slice(builder, I64(0), width, I64(LANES)) as (column, _),
        ):
            offset = builder.add(builder.mul(tile.index, source_tile_step), column)
            vectors = [builder.load(get_address(row, offset), align=1) for row in sources]
            offset = builder.add(builder.mul(tile.index, target_tile_step), column)
            results = _emit_product(builder, matrix, vectors)
            for row, result in zip(targets[::-1], results[::-1], strict=True):
                builder.store(result, get_address(row, offset), align=1)

    matrices = [matrix for sizes in _TILE_SIZES for matrix in _build_matrices(*sizes)]
    for index, matrix in enumerate(matrices):
        with builder.if_then(builder.icmp_signed("==", matrix_index, I64(index))):
            emit_loops(matrix)


@jit_kernel
def transform(
    matrix_index: int,
    target: Array,
    target_steps: tuple[int, int],
    source: Array,
    source_steps: tuple[int, int],
    tile_count: int,
    width: int,
    bounds: tuple[int, int, int],
    zeros: Array,
) -> None:
    """Multiply `tile_count` matrices of `width` columns, a multiple of `LANES`, by a constant.

    The steps are the distances in elements between rows and between tiles. `bounds` holds the first
    row that `source` stores, the end of its rows, and the end of the rows of `target`. Other input
    rows are read from `zeros`.
    """
    steps = target_steps + source_steps
    _emit_transform(target, source, zeros, matrix_index, tile_count, width, *steps, *bounds)
