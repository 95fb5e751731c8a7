"""Explicit SIMD for Numba, whose own vectoriser gives up on short rows and on bfloat16.

    for start in range(0, size, LANES):
        at = span(start, size)
        out[at] = sigmoid(x[at] * 2.0)

Indexing by a span treats a contiguous array as flat and gives a vector of float32, with zeros
past the end. Arrays of int16 hold bfloat16. The code is generic LLVM IR, so it runs on any CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8

FLOAT, I16, I32, I64 = ir.FloatType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)
_FLOATS, _INTEGERS = ir.VectorType(FLOAT, LANES), ir.VectorType(I32, LANES)

Array = Any
Vector = Any


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Vector")


class SpanType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Span")


_VECTOR, _SPAN = VectorType(), SpanType()
_START_AND_COUNT = ir.ArrayType(I64, 2)
register_model(VectorType)(
    lambda manager, llvm_type: models.PrimitiveModel(manager, llvm_type, _FLOATS)
)
register_model(SpanType)(
    lambda manager, llvm_type: models.PrimitiveModel(manager, llvm_type, _START_AND_COUNT)
)


def splat(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    undefined = ir.VectorType(scalar.type, lanes)(ir.Undefined)
    first = builder.insert_element(undefined, scalar, I32(0))
    return builder.shuffle_vector(first, undefined, ir.VectorType(I32, lanes)(None))


def _call_intrinsic(builder: Any, name: str, return_type: Any, *values: Any) -> Any:
    llvm_type = ir.FunctionType(return_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, llvm_type, name), values)


def _build_lane_mask(builder: Any, count: Any, lanes: int) -> Any:
    lane_indices = ir.VectorType(I32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", lane_indices, splat(builder, builder.trunc(count, I32), lanes))


def load_vector(builder: Any, pointer: Any, count: Any, llvm_type: Any) -> Any:
    """A vector's first `count` lanes. Only a partial one is masked: that is slow on some CPUs."""
    pointer = builder.bitcast(pointer, llvm_type.as_pointer())
    result = cgutils.alloca_once(builder, llvm_type)
    with builder.if_else(builder.icmp_signed(">=", count, I64(llvm_type.count))) as (
        whole,
        partial,
    ):
        with whole:
            builder.store(builder.load(pointer, align=1), result)
        with partial:
            name = f"llvm.masked.load.v{llvm_type.count}{llvm_type.element.intrinsic_name}.p0"
            mask = _build_lane_mask(builder, count, llvm_type.count)
            builder.store(
                _call_intrinsic(builder, name, llvm_type, pointer, I32(1), mask, llvm_type(None)),
                result,
            )
    return builder.load(result)


def store_vector(builder: Any, pointer: Any, count: Any, vector: Any) -> None:
    llvm_type = vector.type
    pointer = builder.bitcast(pointer, llvm_type.as_pointer())
    with builder.if_else(builder.icmp_signed(">=", count, I64(llvm_type.count))) as (
        whole,
        partial,
    ):
        with whole:
            builder.store(vector, pointer, align=1)
        with partial:
            name = f"llvm.masked.store.v{llvm_type.count}{llvm_type.element.intrinsic_name}.p0"
            mask = _build_lane_mask(builder, count, llvm_type.count)
            _call_intrinsic(builder, name, ir.VoidType(), vector, pointer, I32(1), mask)


def vector_intrinsic(return_type: Any, *argument_types: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from kernels.

    Numbers are converted to the types in `takes`, vectors included. Arrays arrive as pointers.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def convert(
            context: Any, builder: Any, value: Any, source_type: Any, target_type: Any
        ) -> Any:
            if target_type is types.Array:
                return context.make_array(source_type)(context, builder, value).data
            if target_type == _VECTOR and source_type != _VECTOR:
                return splat(builder, context.cast(builder, value, source_type, types.float32))
            return context.cast(builder, value, source_type, target_type)

        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = zip(
                cgutils.unpack_tuple(builder, packed[0]),
                signature.args[0],
                argument_types,
                strict=True,
            )
            result = emit(builder, *(convert(context, builder, *value) for value in values))
            return context.get_dummy_value() if result is None else result

        def declare(context: Any, *source_type: Any) -> Any:
            return return_type(types.StarArgTuple.from_types(source_type)), generate

        declare.__doc__ = emit.__doc__
        return intrinsic(declare)

    return decorate


@vector_intrinsic(_SPAN, types.int64, types.int64)
def span(builder: Any, start: Any, stop: Any) -> Any:
    """The next `LANES` elements from `start`, cut short at `stop`."""
    return cgutils.pack_array(builder, [start, builder.sub(stop, start)])


@vector_intrinsic(_VECTOR, types.Array, _SPAN)
def _load(builder: Any, data: Any, extent: Any) -> Any:
    start, count = cgutils.unpack_tuple(builder, extent, 2)
    element = data.type.pointee
    loaded = load_vector(builder, builder.gep(data, [start]), count, ir.VectorType(element, LANES))
    if element == FLOAT:
        return loaded
    return builder.bitcast(builder.shl(builder.zext(loaded, _INTEGERS), _INTEGERS(16)), _FLOATS)


@vector_intrinsic(types.none, types.Array, _SPAN, _VECTOR)
def _store(builder: Any, data: Any, extent: Any, vector: Any) -> None:
    start, count = cgutils.unpack_tuple(builder, extent, 2)
    if data.type.pointee != FLOAT:
        vector = _to_bfloat16(builder, vector)
    store_vector(builder, builder.gep(data, [start]), count, vector)


def _to_bfloat16(builder: Any, vector: Any) -> Any:
    """Round to nearest even. NaN is set apart, since rounding could carry it into zero."""
    bits = builder.bitcast(vector, _INTEGERS)
    odd = builder.and_(builder.lshr(bits, _INTEGERS(16)), _INTEGERS(1))
    rounded = builder.lshr(builder.add(builder.add(bits, _INTEGERS(0x7FFF)), odd), _INTEGERS(16))
    is_nan = builder.fcmp_unordered("uno", vector, vector)
    return builder.trunc(
        builder.select(is_nan, _INTEGERS(0x7FC0), rounded), ir.VectorType(I16, LANES)
    )


@overload(operator.getitem, strict=False)
def _getitem(array: Any, extent: Any) -> Any:
    return (lambda array, extent: _load(array, extent)) if extent == _SPAN else None


@overload(operator.setitem, strict=False)
def _setitem(array: Any, extent: Any, value: Any) -> Any:
    return (lambda array, extent, value: _store(array, extent, value)) if extent == _SPAN else None


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    apply = vector_intrinsic(_VECTOR, _VECTOR, _VECTOR)(
        lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])
    )
    for symbol in operators:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _VECTOR in (a, b) else None)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub)
_define_arithmetic("fmul", operator.mul, operator.imul)


@vector_intrinsic(_VECTOR, _VECTOR)
def full(builder: Any, value: Any) -> Any:
    """A number in every lane."""
    return value


@vector_intrinsic(_VECTOR, _VECTOR, _VECTOR)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Keeps a NaN in `a`."""
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


@vector_intrinsic(_VECTOR, _VECTOR, _VECTOR)
def equal(builder: Any, a: Any, b: Any) -> Any:
    """One or zero."""
    return builder.uitofp(builder.fcmp_ordered("==", a, b), _FLOATS)


@vector_intrinsic(_VECTOR, _VECTOR, _VECTOR)
def where_positive(builder: Any, test: Any, value: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<=", test, _FLOATS(None)), _FLOATS(None), value)


@vector_intrinsic(_VECTOR, _SPAN, _VECTOR, _VECTOR)
def fill_inactive_lanes(builder: Any, extent: Any, vector: Any, filler: Any) -> Any:
    """The vector with `filler` past the span's end."""
    active_lanes = _build_lane_mask(builder, builder.extract_value(extent, 1), LANES)
    return builder.select(active_lanes, vector, filler)


def _define_reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        for halving in range(1, LANES.bit_length()):
            paired_lanes = _INTEGERS([lane ^ (LANES >> halving) for lane in range(LANES)])
            vector = combine(builder, vector, builder.shuffle_vector(vector, vector, paired_lanes))
        return builder.extract_element(vector, I32(0))

    return vector_intrinsic(types.float32, _VECTOR)(emit)


lane_sum = _define_reduction(lambda builder, a, b: builder.fadd(a, b))
lane_max = _define_reduction(
    lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a)
)

# 2^x on [-0.5, 0.5], highest power first, to float32's precision.
_EXP2 = (1.32764717e-3, 9.67554133e-3, 5.55071327e-2, 2.40221197e-1, 6.93146967e-1, 1.00000007)
# Adding this leaves a float's nearest integer in its low bits.
_ROUNDING_CONSTANT = 1.5 * 2**23


@vector_intrinsic(_VECTOR, _VECTOR)
def sigmoid(builder: Any, x: Any) -> Any:
    power = builder.fmul(x, _FLOATS(-1.4426950408889634))
    for comparison, limit in ("<", _FLOATS(-100.0)), (">", _FLOATS(100.0)):
        power = builder.select(builder.fcmp_ordered(comparison, power, limit), limit, power)
    rounded = builder.fadd(power, _FLOATS(_ROUNDING_CONSTANT))
    fraction = builder.fsub(power, builder.fsub(rounded, _FLOATS(_ROUNDING_CONSTANT)))
    series = _FLOATS(_EXP2[0])
    for coefficient in _EXP2[1:]:
        series = multiply_add(builder, series, fraction, _FLOATS(coefficient))
    exponent = builder.add(builder.bitcast(rounded, _INTEGERS), _INTEGERS(127))
    whole = builder.bitcast(builder.shl(exponent, _INTEGERS(23)), _FLOATS)
    return builder.fdiv(_FLOATS(1.0), multiply_add(builder, series, whole, _FLOATS(1.0)))


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call_intrinsic(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


@vector_intrinsic(_VECTOR, _VECTOR, types.int64, types.int64, types.int64)
def apply_dropout(builder: Any, vector: Any, position: Any, seed: Any, threshold: Any) -> Any:
    """Zero each lane with probability `threshold` / 2^32, by a hash of its position and the seed.

    So a backward pass finds the same mask without storing it, whichever thread runs it.
    """

    def low_half(value: Any) -> Any:
        return splat(builder, builder.trunc(value, I32))

    # The mixing steps of Chris Wellons's lowbias32, with half of the seed entering each.
    bits = builder.add(low_half(builder.add(position, seed)), _INTEGERS(list(range(LANES))))
    bits = builder.mul(builder.xor(bits, builder.lshr(bits, _INTEGERS(16))), _INTEGERS(0x7FEB352D))
    bits = builder.xor(bits, low_half(builder.lshr(seed, I64(32))))
    bits = builder.mul(builder.xor(bits, builder.lshr(bits, _INTEGERS(15))), _INTEGERS(0x846CA68B))
    keep_mask = builder.icmp_unsigned(">=", bits, low_half(threshold))
    # A product, not a selection, so that NaN survives as it does in torch.
    return builder.fmul(vector, builder.uitofp(keep_mask, _FLOATS))


@vector_intrinsic(types.none, types.Array, types.int64)
def prefetch(builder: Any, data: Any, position: Any) -> None:
    """Start to fetch an element into the second-level cache. It may lie outside the array."""
    address = builder.bitcast(builder.gep(data, [position]), cgutils.voidptr_t)
    _call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))
