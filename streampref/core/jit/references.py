"""Within kernels, a named tuple goes by its address.

numba would pass each word of each of its arrays as an argument. For a model that is hundreds, at every call,
and compiling those takes longer than compiling the arithmetic.
"""

import zlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)


class Reference(types.NamedTuple):
    """The address of a `held` tuple. It has the same fields, and a named tuple among them is one too."""

    def __init__(self, held: Any) -> None:
        super().__init__([by_reference(field) for field in held], held.instance_class)
        self.held = held
        self.name = f"{held.instance_class.__name__}_at_{zlib.crc32(held.name.encode()):x}"

    @property
    def key(self) -> Any:
        return self.held

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == self.held else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return self.can_convert_to(context, other)


def by_reference(kind: Any) -> Any:
    """A tuple whose fields are all of one type may be looped over, so it stays a value."""
    return Reference(kind) if type(kind) is types.NamedTuple else kind


def has_reference(kind: Any) -> bool:
    return isinstance(kind, Reference) or any(map(has_reference, getattr(kind, "types", ())))


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager[kind.held].get_value_type().as_pointer())

    def from_argument(self, builder: Any, address: Any) -> Any:
        # Nothing writes to a tuple, so a loop need not read its arrays' addresses again after each store.
        address.add_attribute("noalias")
        return address


@unbox(Reference)
def _from_python(kind: Reference, address: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(address), c.context.get_value_type(kind)))


@lower_cast(types.NamedTuple, Reference)
def _address_of(context: Any, builder: Any, held: Any, kind: Any, value: Any) -> Any:
    address = cgutils.alloca_once(builder, value.type)
    builder.store(value, address)
    return address


@lower_cast(Reference, types.NamedTuple)
def _read(context: Any, builder: Any, kind: Any, held: Any, address: Any) -> Any:
    return builder.load(address)


def _field(builder: Any, kind: Reference, address: Any, index: int) -> Any:
    field = cgutils.gep_inbounds(builder, address, 0, index % len(kind))
    return builder.load(field) if kind[index] == kind.held[index] else field


@lower_getattr_generic(Reference)
def _by_name(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    return _field(builder, kind, address, kind.fields.index(name))


@lower_builtin("static_getitem", Reference, types.IntegerLiteral)
def _by_place(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _field(builder, signature.args[0], *arguments)
