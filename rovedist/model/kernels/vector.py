"""Several cells as one value in kernels: a run of 8 doubles, or 64 numbers of either precision.

`folded` makes 16 of the 64, which is the form for running sums.

`+`, `-`, `*` and `/` work lane by lane, also with a scalar. The types are LLVM's generic vectors,
which it maps to whatever the processor has: SSE2, AVX2, AVX-512 or NEON. A function that takes
`like` gives a vector of that one's type.
"""

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

LANES = 8
LINE = 64
"""The bytes in a cache line."""
FLUSH, FLUSH_SINGLE = -300.0, -80.0
"""`exp` gives 0 below this, so that the product of two weights is never a slow subnormal."""

Vector = Any
intrinsic: Any = extending.intrinsic  # callers do not pass the first argument
_FUSE = ("contract",)


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """An empty array that starts on a cache line, so that no row of a tile straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + LINE, np.uint8)
    start = -raw.ctypes.data % LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.llvm = ir.VectorType(_element_type(dtype), lanes)
        super().__init__(name=f"Vector({dtype}, {lanes})")


def _element_type(dtype: Any) -> Any:
    return ir.FloatType() if dtype == types.float32 else ir.DoubleType()


_run = _VectorType(types.float64, LANES)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm)


def _constant(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def _shuffle(builder: Any, value: Any, other: Any, lanes: list[int]) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(value, other, order)


def _cast(builder: Any, value: Any, kind: Any) -> Any:
    """To the other precision, if need be."""
    if value.type == kind:
        return value
    single = getattr(kind, "element", kind) == ir.FloatType()
    return (builder.fptrunc if single else builder.fpext)(value, kind)


def _widen(builder: Any, value: Any, kind: Any) -> Any:
    if value.type == kind:
        return value
    scalar, first = _cast(builder, value, kind.element), ir.Constant(ir.IntType(32), 0)
    vector = builder.insert_element(_constant(kind, 0.0), scalar, first)
    return _shuffle(builder, vector, vector, [0] * kind.count)


def _larger(builder: Any, value: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", value, other), value, other)


def _result(a: Any, b: Any) -> Any:
    vectors = {operand for operand in (a, b) if operand != types.float64}
    return kind if len(vectors) == 1 and isinstance(kind := vectors.pop(), _VectorType) else None


def _define(operation: Any, instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = (_widen(builder, value, signature.return_type.llvm) for value in values)
        return getattr(builder, instruction)(*operands, flags=_FUSE)

    type_callable(operation)(lambda _: _result)
    for pair in (_VectorType,) * 2, (_VectorType, types.float64), (types.float64, _VectorType):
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


def _lanes_at(builder: Any, first: Any, array: Any, lanes: int) -> Any:
    return builder.bitcast(first, ir.VectorType(_element_type(array.dtype), lanes).as_pointer())


def _indexes(array: Any, index: Any) -> bool:
    return bool(array.layout == "C" and len(index) == array.ndim)


@intrinsic
def peek(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` for an index that is not negative, which saves numba's test for that."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_element(context, builder, signature, values))

    return (array.dtype(array, index), lower) if _indexes(array, index) else None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache, so that several waits can overlap."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_element(context, builder, signature, values), cgutils.voidptr_t)
        for_reading = [address, *map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [it.type for it in for_reading])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, for_reading)
        return context.get_dummy_value()

    return (types.none(array, index), lower) if _indexes(array, index) else None


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    """How many are set, of an unsigned integer."""
    return types.int64(types.uint64), lambda _, builder, __, values: builder.ctpop(values[0])


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first, kind = _element(context, builder, signature, values), signature.return_type
    address = _lanes_at(builder, first, signature.args[0], kind.lanes)
    return _cast(builder, builder.load(address, align=4), kind.llvm)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`load(array, (i, j))` is `array[i, j : j + 8]`, from float32 or float64."""
    return (_run(array, index), _load) if _indexes(array, index) else None


@intrinsic
def load_flat(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """As many values as `like` has, from the index on."""
    return (like(array, index, like), _load) if _indexes(array, index) else None


def _tile_rows(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    first, array = _element(context, builder, signature, values), signature.args[0]
    shape = context.make_array(array)(context, builder, values[0]).shape
    width = cgutils.unpack_tuple(builder, shape)[-1]
    starts = (builder.gep(first, [builder.mul(width, width.type(row))]) for row in range(LANES))
    return [_lanes_at(builder, start, array, LANES) for start in starts]


def _load_tile(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    addresses = _tile_rows(context, builder, signature, values)
    rows = [builder.load(it, align=4) for it in addresses]
    while len(rows) > 1:
        both = list(range(2 * rows[0].type.count))
        rows = [_shuffle(builder, a, b, both) for a, b in zip(rows[::2], rows[1::2], strict=True)]
    return _cast(builder, rows[0], signature.return_type.llvm)


@intrinsic
def load_tile(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """The 8 by 8 values from the index on, in the last two dimensions."""
    return (like(array, index, like), _load_tile) if _indexes(array, index) else None


@intrinsic
def store_tile(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of `load_tile`, in the array's precision."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for row, address in enumerate(_tile_rows(context, builder, signature, values)):
            lanes = list(range(row * LANES, (row + 1) * LANES))
            builder.store(_shuffle(builder, values[2], values[2], lanes), address, align=4)
        return context.get_dummy_value()

    return (types.none(array, index, value), lower) if _indexes(array, index) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`store(array, (i, j), run)` is `array[i, j : j + 8] = run`. A longer vector fills more."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _element(context, builder, signature, values)
        address = _lanes_at(builder, first, array, value.lanes)
        builder.store(_cast(builder, values[2], address.type.pointee), address, align=4)
        return context.get_dummy_value()

    return (types.none(array, index, value), lower) if _indexes(array, index) else None


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A run with the same value in each lane."""
    return _run(types.float64), lambda _, builder, __, values: _widen(builder, values[0], _run.llvm)


@intrinsic
def blank(typing: Any, array: Any) -> Any:
    """64 zeros, with the array's precision."""
    kind = _VectorType(array.dtype, LANES * LANES)
    return kind(array), lambda *_: _constant(kind.llvm, 0.0)


@intrinsic
def convert(typing: Any, value: Any, like: Any) -> Any:
    return like(value, like), lambda _, builder, __, values: _cast(builder, values[0], like.llvm)


@intrinsic
def larger(typing: Any, value: Any, other: Any) -> Any:
    """The larger in each lane, and `other` where `value` is NaN."""
    return value(value, value), lambda context, builder, _, values: _larger(builder, *values)


@intrinsic
def known(typing: Any, value: Any, otherwise: Any) -> Any:
    """The scalar `otherwise` in the lanes that are NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given, other = values[0], _widen(builder, values[1], value.llvm)
        return builder.select(builder.fcmp_ordered("ord", given, given), given, other)

    return value(value, types.float64), lower


@intrinsic
def up_to(typing: Any, value: Any, most: Any) -> Any:
    """0 in the lanes that exceed the scalar `most`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        beyond = builder.fcmp_ordered(">", values[0], _widen(builder, values[1], value.llvm))
        return builder.select(beyond, _constant(value.llvm, 0.0), values[0])

    return value(value, types.float64), lower


@intrinsic
def lane(typing: Any, value: Any, index: Any) -> Any:
    """The value in one lane of a run."""
    signature = types.float64(_run, types.int64)
    return signature, lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def counting(typing: Any, like: Any) -> Any:
    """0, 1, 2 and so on."""
    return like(like), lambda *_: ir.Constant(like.llvm, list(range(like.lanes)))


@intrinsic
def root(typing: Any, value: Any) -> Any:
    """The square root of each lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(value.llvm, [value.llvm])
        name = f"llvm.sqrt.v{value.lanes}f{value.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return value(value), lower


@intrinsic
def above(typing: Any, value: Any, least: Any) -> Any:
    """An unsigned integer with bit i set if lane i exceeds `least`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = builder.fcmp_ordered(">", values[0], _widen(builder, values[1], value.llvm))
        return builder.zext(builder.bitcast(lanes, ir.IntType(value.lanes)), ir.IntType(64))

    return types.uint64(value, types.float64), lower


def _reduction(kind: Any, combine: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while half := value.type.count // 2:
            halves = (_shuffle(builder, value, value, [*range(i, i + half)]) for i in (0, half))
            value = combine(builder, *halves)
        first = builder.extract_element(value, ir.Constant(ir.IntType(32), 0))
        return _cast(builder, first, ir.DoubleType())

    return types.float64(kind), lower


def _fold(value: Any, parts: int) -> Any:
    kind = _VectorType(value.dtype, value.lanes // parts)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = range(0, value.lanes, kind.lanes)
        each = (
            _shuffle(builder, values[0], values[0], [*range(i, i + kind.lanes)]) for i in starts
        )
        return reduce(partial(builder.fadd, flags=_FUSE), each)

    return kind(value), lower


@intrinsic
def halved(typing: Any, value: Any) -> Any:
    """The sum of a vector's two halves."""
    return _fold(value, 2)


@intrinsic
def folded(typing: Any, value: Any) -> Any:
    """The sum of a vector's four quarters."""
    return _fold(value, 4)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""
    return _reduction(value, lambda builder, value, other: builder.fadd(value, other))


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The largest lane."""
    return _reduction(value, _larger)


_SERIES = [1 / math.factorial(order) for order in range(12)]
_SHORT_SERIES: Any = (
    Chebyshev.interpolate(np.exp, 6, [-0.35, 0.35]).convert(kind=Polynomial).coef.round(9).tolist()
)


@intrinsic
def exp(typing: Any, value: Any) -> Any:
    """e to the power of each lane, to a relative 1e-13 (up to 700) or in single precision 2e-7 (up
    to 80); 0 below FLUSH or for NaN."""
    kind, single = value.llvm, value.dtype == types.float32
    digits, series, flush = (23, _SHORT_SERIES, FLUSH_SINGLE) if single else (52, _SERIES, FLUSH)
    integers = ir.VectorType(ir.IntType(value.dtype.bitwidth), value.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

        # x = n ln 2 + rest. Adding 1.5 * 2^digits rounds to a whole n, left in the low bits.
        x, rounder = values[0], _constant(kind, 1.5 * 2.0**digits)
        biased = multiply_add(x, _constant(kind, 1 / math.log(2)), rounder)
        rest = multiply_add(builder.fsub(biased, rounder), _constant(kind, -math.log(2)), x)
        power = _constant(kind, series[-1])
        for coefficient in series[-2::-1]:
            power = multiply_add(power, rest, _constant(kind, coefficient))
        exponent = builder.shl(builder.bitcast(biased, integers), _constant(integers, digits))
        result = builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), kind)
        in_range = builder.fcmp_ordered(">", x, _constant(kind, flush))
        return builder.select(in_range, result, _constant(kind, 0.0))

    return value(value), lower
