"""Vectors for kernels: many numbers as one value, most often the 8 by 8 cells of a tile.

`+`, `-`, `*` and `/` work lane by lane, also with a scalar. The types are LLVM's generic vectors,
which it maps to whatever the processor has: SSE2, AVX2, AVX-512 or NEON. A function that takes a
`template` returns a vector of that one's precision and length. A set of lanes is an unsigned
integer with a bit for each.

Arrays must be C-contiguous and indices must not be negative. Loads and stores are checked against
the array's bounds when numba's own are, that is with NUMBA_BOUNDSCHECK=1.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

TILE = 8
"""The side of a tile, in cells."""
LANES = TILE * TILE
CACHE_LINE = 64
"""Bytes."""
EXP_LIMITS = {32: (-80.0, 60.0), 64: (-300.0, 300.0)}
"""By bits of precision: `exp` is 0 below the first, and constant above the second."""

Vector = Any
Lanes = np.uint64
intrinsic: Any = extending.intrinsic  # callers do not pass the first argument
_FUSE = ("contract",)


def aligned(shape: tuple[int, ...], dtype: Any = np.float64) -> Any:
    """An empty array that starts on a cache line, so that no vector straddles two needlessly."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        element = ir.FloatType() if dtype == types.float32 else ir.DoubleType()
        self.llvm = ir.VectorType(element, lanes)
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm)


def _constant(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def _shuffle(builder: Any, value: Any, lanes: Any, other: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(value, value if other is None else other, order)


def _cast(builder: Any, value: Any, kind: Any) -> Any:
    """A vector or a scalar, in the precision of `kind`."""
    if value.type == kind:
        return value
    is_single = getattr(kind, "element", kind) == ir.FloatType()
    return (builder.fptrunc if is_single else builder.fpext)(value, kind)


def _operands(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> list[Any]:
    """The arguments as vectors of one type, with a scalar repeated in each lane."""
    found = []
    for value, given in zip(values, signature.args, strict=True):
        if given != kind:
            scalar = context.cast(builder, value, given, kind.dtype)
            first = builder.insert_element(_constant(kind.llvm, 0.0), scalar, cgutils.int32_t(0))
            value = _shuffle(builder, first, [0] * kind.lanes)
        found.append(value)
    return found


def _common_type(a: Any, b: Any) -> Any:
    vectors = {operand for operand in (a, b) if not isinstance(operand, types.Number)}
    return kind if len(vectors) == 1 and isinstance(kind := vectors.pop(), _VectorType) else None


def _define_operator(operation: Any, instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature, values, signature.return_type)
        return getattr(builder, instruction)(*operands, flags=_FUSE)

    type_callable(operation)(lambda _: _common_type)
    for pair in (_VectorType,) * 2, (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(operation, *pair)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _zeros(dtype: Any, lanes: int) -> Any:
    kind = _VectorType(dtype, lanes)
    return intrinsic(lambda typing: (kind(), lambda *_: _constant(kind.llvm, 0.0)))


double_tile, single_tile = _zeros(types.float64, LANES), _zeros(types.float32, LANES)
double_line, single_line = _zeros(types.float64, 8), _zeros(types.float32, 16)
one_cell = _zeros(types.float64, 1)
"""Templates, which hold zeros: a tile, a cache line, and a tile of a single cell."""


@intrinsic
def row_numbers(typing: Any, template: Any) -> Any:
    """Each lane's row in its tile."""
    rows = [lane // TILE for lane in range(template.lanes)]
    return template(template), lambda *_: ir.Constant(template.llvm, rows)


@intrinsic
def column_numbers(typing: Any, template: Any) -> Any:
    """Each lane's column in its tile."""
    columns = [lane % TILE for lane in range(template.lanes)]
    return template(template), lambda *_: ir.Constant(template.llvm, columns)


def _check_bounds(context: Any, builder: Any, pairs: list[tuple[Any, Any]]) -> None:
    """Raise an IndexError unless each position is from 0 up to below its size."""
    outside = reduce(builder.or_, (builder.icmp_unsigned(">=", *pair) for pair in pairs))
    with cgutils.if_unlikely(builder, outside):
        context.call_conv.return_user_exc(builder, IndexError, ("vector is out of bounds",))


def _address(
    context: Any, builder: Any, signature: Any, values: Any, count: int, down: Any = None
) -> Any:
    """Of `count` values in a row, at the array and index that are the first two arguments, or
    `down` rows below that."""
    array_type, index_type = signature.args[:2]
    if array_type.layout != "C" or len(index_type) != array_type.ndim:
        raise TypeError("A vector needs a C-contiguous array, and an index for each dimension.")
    array = context.make_array(array_type)(context, builder, values[0])
    shape = cgutils.unpack_tuple(builder, array.shape)
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    ]
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    if down is not None:
        first = builder.gep(first, [builder.mul(down, shape[-1])])
        index[-2] = builder.add(index[-2], down)
    if context.enable_boundscheck:
        last = builder.add(index[-1], index[-1].type(count - 1))
        _check_bounds(context, builder, [*zip(index, shape, strict=True), (last, shape[-1])])
    return builder.bitcast(first, _VectorType(array_type.dtype, count).llvm.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any, template: Any) -> Any:
    """`load(array, (i, j), template)` is `array[i, j : j + len(template)]`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, template.lanes)
        return _cast(builder, builder.load(address, align=4), template.llvm)

    return template(array, index, template), lower


def _load_rows(builder: Any, starts: Any, template: Any) -> Any:
    row_type = _VectorType(template.dtype, math.isqrt(template.lanes)).llvm
    rows = [_cast(builder, builder.load(start, align=4), row_type) for start in starts]
    while len(rows) > 1:
        both = range(2 * rows[0].type.count)
        pairs = zip(rows[::2], rows[1::2], strict=True)
        rows = [_shuffle(builder, upper, both, lower) for upper, lower in pairs]
    return rows[0]


@intrinsic
def load_tile(typing: Any, array: Any, index: Any, template: Any) -> Any:
    """The square from the index on, in the last two dimensions."""
    side = math.isqrt(template.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        downs = (cgutils.intp_t(row) for row in range(side))
        starts = (_address(context, builder, signature, values, side, down) for down in downs)
        return _load_rows(builder, starts, template)

    return template(array, index, template), lower


@intrinsic
def load_flat_tile(typing: Any, array: Any, start: Any, template: Any) -> Any:
    """As `load_tile`, from an index into the flattened array, which is quicker to work out."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        own = context.make_array(array)(context, builder, values[0])
        width = cgutils.unpack_tuple(builder, own.shape)[-1]
        firsts = [builder.add(values[1], builder.mul(width, width.type(n))) for n in range(TILE)]
        if context.enable_boundscheck:
            last = builder.add(firsts[-1], width.type(TILE - 1))
            _check_bounds(context, builder, [(firsts[0], own.nitems), (last, own.nitems)])
        row_type = _VectorType(array.dtype, TILE).llvm.as_pointer()
        starts = (builder.bitcast(builder.gep(own.data, [first]), row_type) for first in firsts)
        return _load_rows(builder, starts, template)

    return (template(array, types.intp, template), lower) if array.layout == "C" else None


@intrinsic
def load_repeated(typing: Any, array: Any, index: Any, template: Any) -> Any:
    """A tile that has the eight values from the index on in each of its rows."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.load(_address(context, builder, signature, values, TILE), align=4)
        return _cast(builder, _shuffle(builder, row, [*range(TILE)] * TILE), template.llvm)

    return template(array, index, template), lower


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of `load`, in the array's precision."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, value.lanes)
        builder.store(_cast(builder, values[2], address.type.pointee), address, align=4)
        return context.get_dummy_value()

    return types.none(array, index, value), lower


@intrinsic
def store_tile(typing: Any, array: Any, index: Any, tile: Any) -> Any:
    """The reverse of `load_tile`, for an array of the tile's precision."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for row in range(TILE):
            address = _address(context, builder, signature, values, TILE, cgutils.intp_t(row))
            lanes = range(row * TILE, (row + 1) * TILE)
            builder.store(_shuffle(builder, values[2], lanes), address, align=4)
        return context.get_dummy_value()

    return types.none(array, index, tile), lower


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the processor's cache, so that several waits overlap."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, 1)
        given = [builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))]
        kind = ir.FunctionType(ir.VoidType(), [it.type for it in given])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), given
        )
        return context.get_dummy_value()

    return types.none(array, index), lower


@intrinsic
def convert(typing: Any, value: Any, template: Any) -> Any:
    """The same lanes in the template's precision."""
    return template(value, template), lambda _, b, __, values: _cast(b, values[0], template.llvm)


@intrinsic
def transpose(typing: Any, tile: Any) -> Any:
    """A tile with its rows and columns exchanged."""
    lanes = [lane % TILE * TILE + lane // TILE for lane in range(LANES)]
    return tile(tile), lambda _, builder, __, values: _shuffle(builder, values[0], lanes)


def _larger(builder: Any, value: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", value, other), value, other)


def _smaller(builder: Any, value: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", value, other), value, other)


def _add(builder: Any, value: Any, other: Any) -> Any:
    return builder.fadd(value, other, flags=_FUSE)


def _binary(result: Any, value: Any, other: Any, operation: Callable[..., Any]) -> Any:
    """The signature and code of an operation on a vector and another one, or a scalar."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return operation(builder, *_operands(context, builder, signature, values, value))

    return result(value, other), lower


@intrinsic
def maximum(typing: Any, value: Any, other: Any) -> Any:
    """The larger in each lane, and `other` where `value` is NaN."""
    return _binary(value, value, other, _larger)


@intrinsic
def fill_nan(typing: Any, value: Any, other: Any) -> Any:
    """`other` in the lanes that are NaN."""

    def fill(builder: Any, given: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("ord", given, given), given, otherwise)

    return _binary(value, value, other, fill)


@intrinsic
def lanes_above(typing: Any, value: Any, limit: Any) -> Any:
    """The set of lanes that exceed the limit."""

    def compare(builder: Any, given: Any, least: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", given, least), ir.IntType(value.lanes))
        return builder.zext(bits, ir.IntType(64))

    return _binary(types.uint64, value, limit, compare)


@intrinsic
def where(typing: Any, lanes: Any, value: Any, other: Any) -> Any:
    """`value` in a set of a tile's lanes, and `other` in the rest."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.bitcast(values[0], ir.VectorType(ir.IntType(1), LANES))
        return builder.select(chosen, values[1], values[2])

    return value(types.uint64, value, value), lower


@intrinsic
def first_lane(typing: Any, lanes: Any) -> Any:
    """The lowest of a set of lanes, which must not be empty."""
    signature = types.int64(types.uint64)
    return signature, lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


def _reduce(builder: Any, value: Any, count: int, combine: Callable[..., Any]) -> Any:
    while (half := value.type.count // 2) >= count:
        value = combine(builder, *(_shuffle(builder, value, range(i, i + half)) for i in (0, half)))
    return value


def _to_scalar(value: Any, combine: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        one = builder.extract_element(_reduce(builder, values[0], 1, combine), cgutils.int32_t(0))
        return _cast(builder, one, ir.DoubleType())

    return types.float64(value), lower


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""
    return _to_scalar(value, _add)


@intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The largest lane."""
    return _to_scalar(value, _larger)


@intrinsic
def fold(typing: Any, value: Any, template: Any) -> Any:
    """Partial sums: lane i gets every nth lane from i on, where the template has n."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _cast(builder, _reduce(builder, values[0], template.lanes, _add), template.llvm)

    return template(value, template), lower


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    """The square root of each lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(value.llvm, [value.llvm])
        name = f"llvm.sqrt.v{value.lanes}f{value.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return value(value), lower


_EXP: Any = Chebyshev.interpolate(np.exp, 5, [-0.3466, 0.3466]).convert(kind=Polynomial)
_EXP_SERIES = _EXP.coef.round(9).tolist()  # rounded, to be the same on every machine


def _polynomial(builder: Any, series: list[float], x: Any) -> Any:
    found = _constant(x.type, series[-1])
    for coefficient in series[-2::-1]:
        found = _add(builder, builder.fmul(found, x, flags=_FUSE), _constant(x.type, coefficient))
    return found


@intrinsic
def exp(typing: Any, value: Any) -> Any:
    """e to the power of each lane, within EXP_LIMITS, and 0 for NaN.

    The relative error is 1.1e-7, plus rounding in single precision.
    """
    kind, bits = value.llvm, value.dtype.bitwidth
    digits, integers = {32: 23, 64: 52}[bits], ir.VectorType(ir.IntType(bits), value.lanes)
    low, high = (_constant(kind, limit) for limit in EXP_LIMITS[bits])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # x = n ln 2 + rest. Adding 1.5 * 2^digits rounds to a whole n, left in the low bits.
        x = _smaller(builder, values[0], high)
        biased = _polynomial(builder, [1.5 * 2.0**digits, 1 / math.log(2)], x)
        whole = builder.fsub(biased, _constant(kind, 1.5 * 2.0**digits))
        rest = _add(builder, builder.fmul(whole, _constant(kind, -math.log(2)), flags=_FUSE), x)
        power = builder.bitcast(_polynomial(builder, _EXP_SERIES, rest), integers)
        exponent = builder.shl(builder.bitcast(biased, integers), _constant(integers, digits))
        result = builder.bitcast(builder.add(power, exponent), kind)
        return builder.select(builder.fcmp_ordered(">", values[0], low), result, _constant(kind, 0))

    return value(value), lower


_UNIT, _ONE = 2**23 / math.log(2), 127 * 2**23
"""Read as an integer, a number x in single precision is about _UNIT * log(x) + _ONE."""
ROUGHNESS = 0.06
"""The most by which `log_below` falls short, and by which the log of `exp_above` is too high."""


@intrinsic
def log_below(typing: Any, value: Any) -> Any:
    """A quick lower bound on the logarithm of positive lanes, in single precision."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.VectorType(ir.IntType(32), value.lanes))
        series = [-_ONE / _UNIT - 1e-4, 1 / _UNIT]
        return _polynomial(builder, series, builder.sitofp(bits, value.llvm))

    return (value(value), lower) if value.dtype == types.float32 else None


@intrinsic
def exp_above(typing: Any, value: Any) -> Any:
    """A quick upper bound on e to the power of lanes up to EXP_LIMITS, in single precision."""
    low, high = (_constant(value.llvm, limit) for limit in EXP_LIMITS[32])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x = _larger(builder, _smaller(builder, values[0], high), low)
        bits = _polynomial(builder, [_ONE + 1e-4 * _UNIT, _UNIT], x)
        whole = builder.fptosi(bits, ir.VectorType(ir.IntType(32), value.lanes))
        return builder.bitcast(whole, value.llvm)

    return (value(value), lower) if value.dtype == types.float32 else None
