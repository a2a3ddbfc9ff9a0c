"""Named tuples that kernels hand on by their address.

numba passes a tuple field by field, which for these is hundreds of arguments in each call. Most of
the time of compiling would go into those.
"""

from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.boxing import unbox_tuple
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

Class = TypeVar("Class", bound=type)


class _Reference(types.NamedTuple):
    def __init__(self, fields: Any, cls: type) -> None:
        super().__init__(fields, cls)
        self.name, self.whole = f"&{self.name}", types.Tuple(fields)


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, cgutils.voidptr_t)


@unbox(_Reference)
def _unbox(kind: Any, value: Any, c: Any) -> Any:
    """The fields stay on the stack of the function that Python calls."""
    native = unbox_tuple(kind.whole, value, c)
    address = cgutils.alloca_once_value(c.builder, native.value)
    return NativeValue(
        c.builder.bitcast(address, cgutils.voidptr_t), native.is_error, native.cleanup
    )


def _field(context: Any, builder: Any, kind: Any, address: Any, index: int) -> Any:
    """Marked as constant, so that loops need not read it again after each store."""
    whole = builder.bitcast(address, context.get_value_type(kind.whole).as_pointer())
    field = builder.load(cgutils.gep_inbounds(builder, whole, 0, index))
    node, number = builder.module.add_metadata, ir.IntType(64)
    constant = node(["field", node(["rovedist"]), number(0)])
    field.set_metadata("tbaa", node([constant, constant, number(0), number(1)]))
    return field


@lower_getattr_generic(_Reference)
def _by_name(context: Any, builder: Any, kind: Any, address: Any, name: str) -> Any:
    return _field(context, builder, kind, address, kind.fields.index(name))


@lower_builtin("static_getitem", _Reference, types.IntegerLiteral)
def _by_place(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _field(context, builder, signature.args[0], *values)


def by_reference(cls: Class) -> Class:
    """For a NamedTuple that comes from Python. One that a kernel makes is an ordinary tuple."""

    def kind_of(value: Any, context: Any) -> Any:
        return _Reference([typeof_impl(field, context) for field in value], cls)

    typeof_impl.register(cls)(kind_of)
    return cls
