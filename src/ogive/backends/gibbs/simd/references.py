"""Named tuples that compiled code passes by reference.

Numba hands a tuple over field by field. With a hundred fields, that is much of the cost of a small
model's sweep, and of compiling it.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

NAMED = types.NamedTuple | types.NamedUniTuple


class Reference(types.Type):
    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type = tuple_type
        super().__init__(f"&{tuple_type}")


extending.register_model(Reference)(extending.models.OpaqueModel)


def refer(builder: Any, value: Any) -> Any:
    """The address of a copy, which holds until this place in the code is next reached."""
    copy = builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)
    # The fields are read as constants. An empty instruction keeps those reads after the copying.
    kind = ir.FunctionType(copy.type, [copy.type])
    return builder.asm(kind, "", "=r,0,~{memory}", [copy], side_effect=True)


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        field = kind.tuple_type[kind.tuple_type.fields.index(name)]
        return Reference(field) if isinstance(field, NAMED) else field


@extending.lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, kind: Reference, value: Any, name: str) -> Any:
    whole = builder.bitcast(value, context.get_value_type(kind.tuple_type).as_pointer())
    place = kind.tuple_type.fields.index(name)
    address = cgutils.gep_inbounds(builder, whole, 0, place)
    if isinstance(kind.tuple_type[place], NAMED):
        return builder.bitcast(address, cgutils.voidptr_t)
    return _constant(builder, address)


def _constant(builder: Any, address: Any) -> Any:
    """Load, and tell LLVM that no store can change it. An array's parts are loaded one by one."""
    kind = address.type.pointee
    if isinstance(kind, ir.Aggregate):
        value = kind(ir.Undefined)
        for k in range(len(kind)):
            part = _constant(builder, cgutils.gep_inbounds(builder, address, 0, k))
            value = builder.insert_value(value, part, k)
        return value
    value = builder.load(address)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value
