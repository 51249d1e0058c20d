"""A named tuple of arrays, handed to kernels by address.

numba takes a tuple apart on every call, at about 20 nanoseconds an array. A `Packed` tuple is taken
apart once, and a kernel then reads it just as it would the tuple.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from streampref.core.compiled import bind, intrinsic, kernel

_WORDS = 1024
_WRITERS: dict[type, Any] = {}


class PackedType(types.NamedTuple):
    pass


register_model(PackedType)(models.TupleModel)


@unbox(PackedType)
def _read(packed_type: Any, address: Any, c: Any) -> Any:
    pointer = c.context.get_value_type(packed_type).as_pointer()
    return NativeValue(c.builder.load(c.builder.bitcast(c.pyapi.long_as_voidptr(address), pointer)))


@intrinsic
def _store(_: Any, values: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        assert context.get_abi_sizeof(arguments[0].type) <= 8 * _WORDS
        data = context.make_array(signature.args[1])(context, builder, arguments[1]).data
        builder.store(arguments[0], builder.bitcast(data, arguments[0].type.as_pointer()))

    return types.void(values, memory), generate


@kernel
def _write(values: Any, memory: np.ndarray) -> None:
    _store(values, memory)


class Packed:
    """Pass `address` to an entry point from `bind`, and keep this object for as long as that is used.

    All tuples of one class must hold the same types.
    """

    def __init__(self, values: Any) -> None:
        self._values, self._memory = values, np.empty(_WORDS, np.int64)
        self.address = self._memory.ctypes.data
        if type(values) not in _WRITERS:
            _WRITERS[type(values)] = bind(_write, values, self._memory)
        _WRITERS[type(values)](values, self._memory)

    @property
    def _numba_type_(self) -> Any:
        return PackedType(list(numba.typeof(self._values)), type(self._values))
