"""A float32 matrix product for operands that are already in the cache."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from harness.layers.kernels.launch import jit_kernel
from harness.layers.kernels.simd import (
    FLOAT,
    I64,
    LANES,
    Array,
    load_vector,
    multiply_add,
    splat,
    store_vector,
    vector_intrinsic,
)

# Blocks of the result (rows, columns) that fit the registers, widest first. LLVM makes slow code
# of a width that is not a power of two.
_BLOCKS = [(8, 32), (8, 16), (8, 8)] if LANES == 16 else [(4, 16), (8, 8)]


@vector_intrinsic(types.none, *[types.Array] * 3, *[types.int64] * 8)
def matmul(builder: Any, out: Any, a: Any, b: Any, *sizes: Any) -> None:
    """out = a @ b, or out += a @ b. Steps are in elements, and the arrays' shapes are ignored."""
    rows, depth, columns, out_step, row_step, depth_step, b_step, accumulate = sizes

    def get_address(data: Any, index: Any, step: Any, offset: Any) -> Any:
        return builder.gep(data, [builder.add(builder.mul(index, step), offset)])

    def emit_block(first_row: Any, first_column: Any, height: int, width: int, count: Any) -> None:
        vector_type = ir.VectorType(FLOAT, width)
        # Rows past the end repeat the last one, which is then stored more than once.
        last = builder.sub(rows, I64(1))
        indices = [builder.add(first_row, I64(row)) for row in range(height)]
        indices = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in indices]
        targets = [get_address(out, index, out_step, first_column) for index in indices]
        sums = [cgutils.alloca_once_value(builder, vector_type(None)) for _ in targets]
        with builder.if_then(builder.icmp_signed("!=", accumulate, I64(0))):
            for target, total in zip(targets, sums, strict=True):
                builder.store(load_vector(builder, target, count, vector_type), total)
        with cgutils.for_range(builder, depth) as loop:
            right = load_vector(
                builder, get_address(b, loop.index, b_step, first_column), count, vector_type
            )
            for index, total in zip(indices, sums, strict=True):
                factor = get_address(a, index, row_step, builder.mul(loop.index, depth_step))
                factors = splat(builder, builder.load(factor), width)
                builder.store(multiply_add(builder, factors, right, builder.load(total)), total)
        for target, total in zip(targets, sums, strict=True):
            store_vector(builder, target, count, builder.load(total))

    def emit_panel(first_column: Any, height: int, width: int, count: Any) -> None:
        with cgutils.for_range_slice(builder, I64(0), rows, I64(height)) as (first_row, _):
            emit_block(first_row, first_column, height, width, count)

    next_column = I64(0)
    for height, width in _BLOCKS:
        stop = builder.sub(columns, builder.urem(builder.sub(columns, next_column), I64(width)))
        with cgutils.for_range_slice(builder, next_column, stop, I64(width)) as (first_column, _):
            emit_panel(first_column, height, width, I64(width))
        next_column = stop
    with builder.if_then(builder.icmp_signed("<", next_column, columns)):
        emit_panel(next_column, *_BLOCKS[-1], builder.sub(columns, next_column))


@jit_kernel
def add_product(out: Array, a: Array, b: Array, rows: int) -> None:
    """out[rows, N] += a[rows, K] @ b[K, N], where `out` and `a` are flat."""
    depth, columns = b.shape
    matmul(out, a, b, rows, depth, columns, columns, depth, 1, columns, True)


@jit_kernel
def add_outer_products(out: Array, a: Array, b: Array, count: int) -> None:
    """out[M, N] += a[count, M].T @ b[count, N], where `a` and `b` are flat."""
    rows, columns = out.shape
    matmul(out, a, b, rows, count, columns, columns, 1, rows, columns, True)
