"""Eight doubles as one value in kernels.

`+`, `-`, `*` and `/` work lane by lane, also with a scalar. The type is LLVM's generic vector,
which it maps to whatever the processor has: SSE2, AVX2, AVX-512 or NEON.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8
FLUSH = -300.0
"""`exp` gives 0 below this, so that the product of two weights is never a slow subnormal."""

Vector = Any
intrinsic: Any = extending.intrinsic  # callers do not pass the first argument
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_FUSE = ("contract",)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _constant(value: float) -> Any:
    return ir.Constant(_DOUBLES, [value] * LANES)


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes)
    return builder.shuffle_vector(value, value, order)


def _widen(builder: Any, value: Any) -> Any:
    if value.type == _DOUBLES:
        return value
    first = builder.insert_element(_constant(0.0), value, ir.Constant(ir.IntType(32), 0))
    return _shuffle(builder, first, [0] * LANES)


def _larger(builder: Any, value: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", value, other), value, other)


def _define(operation: Any, instruction: str) -> None:
    operands = [(_vector, _vector), (_vector, types.float64), (types.float64, _vector)]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(_widen(builder, v) for v in values), flags=_FUSE)

    type_callable(operation)(lambda _: lambda a, b: _vector if (a, b) in operands else None)
    for pair in operands:
        lower_builtin(operation, *pair)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    ]
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = _element(context, builder, signature, values)
    lanes = ir.VectorType(context.get_value_type(signature.args[0].dtype), LANES)
    return builder.bitcast(first, lanes.as_pointer()), lanes


def _indexes(array: Any, index: Any) -> bool:
    return bool(array.layout == "C" and len(index) == array.ndim)


@intrinsic
def peek(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` for an index that is not negative, which saves numba's test for that."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_element(context, builder, signature, values))

    return (array.dtype(array, index), lower) if _indexes(array, index) else None


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`load(array, (i, j))` is `array[i, j : j + 8]`, from float32 or float64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, lanes = _address(context, builder, signature, values)
        value = builder.load(address, align=4)
        return value if lanes == _DOUBLES else builder.fpext(value, _DOUBLES)

    return (_vector(array, index), lower) if _indexes(array, index) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`store(array, (i, j), v)` is `array[i, j : j + 8] = v`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, lanes = _address(context, builder, signature, values)
        value = values[2] if lanes == _DOUBLES else builder.fptrunc(values[2], lanes)
        builder.store(value, address, align=4)
        return context.get_dummy_value()

    return (types.none(array, index, _vector), lower) if _indexes(array, index) else None


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """The same value in each lane."""
    return _vector(types.float64), lambda context, builder, _, values: _widen(builder, values[0])


@intrinsic
def larger(typing: Any, value: Any, other: Any) -> Any:
    """The larger in each lane, and `other` where `value` is NaN."""
    return _vector(_vector, _vector), lambda context, builder, _, values: _larger(builder, *values)


@intrinsic
def known(typing: Any, value: Any, otherwise: Any) -> Any:
    """The scalar `otherwise` in the lanes that are NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, other = values[0], _widen(builder, values[1])
        return builder.select(builder.fcmp_ordered("ord", value, value), value, other)

    return _vector(_vector, types.float64), lower


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    """The value in one lane."""
    signature = types.float64(_vector, types.int64)
    return signature, lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def counting(typing: Any) -> Any:
    """0 to 7."""
    return _vector(), lambda *_: ir.Constant(_DOUBLES, [float(i) for i in range(LANES)])


@intrinsic
def root(typing: Any, value: Any) -> Any:
    """The square root of each lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(_DOUBLES, [_DOUBLES]), f"llvm.sqrt.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return _vector(_vector), lower


@intrinsic
def above(typing: Any, value: Any, least: Any) -> Any:
    """An unsigned integer with bit i set if lane i exceeds `least`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.fcmp_ordered(">", values[0], _widen(builder, values[1]))
        return builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(_vector, types.float64), lower


def _reduction(combine: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        for shift in (4, 2, 1):
            other = _shuffle(builder, value, [lane ^ shift for lane in range(LANES)])
            value = combine(builder, value, other)
        return builder.extract_element(value, ir.Constant(ir.IntType(32), 0))

    return types.float64(_vector), lower


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""
    return _reduction(lambda builder, value, other: builder.fadd(value, other))


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The largest lane."""
    return _reduction(_larger)


@intrinsic
def exp(typing: Any, value: Any) -> Any:
    """e to the power of each lane (at most 700), to a relative 1e-13; 0 below FLUSH or for NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

        # x = n ln 2 + rest. Adding 1.5 * 2^52 rounds to a whole n and leaves it in the low bits.
        x, rounder = values[0], _constant(1.5 * 2.0**52 + 1023)
        biased = multiply_add(x, _constant(1 / math.log(2)), rounder)
        rest = multiply_add(builder.fsub(biased, rounder), _constant(-math.log(2)), x)
        series = _constant(1 / math.factorial(11))
        for order in range(10, -1, -1):
            series = multiply_add(series, rest, _constant(1 / math.factorial(order)))
        bits = builder.shl(builder.bitcast(biased, _INTEGERS), ir.Constant(_INTEGERS, [52] * LANES))
        result = builder.fmul(series, builder.bitcast(bits, _DOUBLES))
        in_range = builder.fcmp_ordered(">", x, _constant(FLUSH))
        return builder.select(in_range, result, _constant(0.0))

    return _vector(_vector), lower
