"""A model's named tuple of arrays, and the one way to run kernels on it.

numba takes a tuple apart on every call, which for a model's thirty arrays takes longer than a prediction. So
the tuple is taken apart once, into a buffer, and a kernel is given that buffer's address.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from streampref.core.jit.compiling import CHECKED, PRIVATE_HOOKS, kernel
from streampref.core.jit.references import Reference

Arrays = TypeVar("Arrays", bound=tuple[Any, ...])

_BUFFER_WORDS = 1024
_ENTRIES: dict[Any, Callable[..., Any]] = {}
_FIRST_TYPES: dict[Any, Any] = {}


class BoundArrays(Generic[Arrays]):
    """Fast calls check no type. So all tuples of one class must hold the same types of array, and so must
    the other arguments of all calls of one kernel. The checked mode sees to it.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self._buffer = arrays, np.empty(_BUFFER_WORDS, np.int64)
        self.handle: Any = _pack(arrays, self._buffer) if calls_are_direct() else arrays
        """The first argument of an `entry`. It is valid for as long as this object lives."""

    def call(self, function: Any, *arguments: Any) -> Any:
        """`function(self.arrays, *arguments)`, for a kernel."""
        return (_ENTRIES.get(function) or self.entry(function, *arguments))(self.handle, *arguments)

    def entry(self, function: Any, *example: Any) -> Callable[..., Any]:
        """What `call` runs, for a caller that cannot afford the step between."""
        if function not in _ENTRIES:
            if calls_are_direct():
                _ENTRIES[function] = _by_address(function, self.arrays, *example)
            else:
                _ENTRIES[function] = _with_type_check(function) if CHECKED else function
        return _ENTRIES[function]

    def __reduce__(self) -> Any:
        return type(self), (self.arrays,)  # a copy must not hold the original's addresses


def _with_type_check(function: Any) -> Callable[..., Any]:
    last: list[Any] = [None, None]  # the model's tuple and its type, which takes milliseconds to find

    def call(arrays: Any, *arguments: Any) -> Any:
        if (known := tuple(last))[0] is not arrays:
            last[:] = known = arrays, numba.typeof(arrays)
        kinds = [known[1], *(numba.typeof(one) for one in arguments if isinstance(one, np.ndarray | tuple))]
        assert _FIRST_TYPES.setdefault(function, kinds) == kinds, f"{function.__name__} got other types"
        return function(arrays, *arguments)

    return call


@intrinsic
def _store(_: Any, values: Any, buffer: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        assert context.get_abi_sizeof(arguments[0].type) <= 8 * _BUFFER_WORDS
        data = context.make_array(signature.args[1])(context, builder, arguments[1]).data
        builder.store(arguments[0], builder.bitcast(data, arguments[0].type.as_pointer()))

    return types.void(getattr(values, "held", values), buffer), generate


@kernel
def _write(values: Any, buffer: np.ndarray) -> None:
    _store(values, buffer)  # type: ignore[call-arg]


def _pack(arrays: Any, buffer: np.ndarray) -> int:
    if type(arrays) not in _ENTRIES:
        _ENTRIES[type(arrays)] = _write.compile((numba.typeof(arrays), numba.typeof(buffer)))
    _ENTRIES[type(arrays)](arrays, buffer)
    return buffer.ctypes.data


def _by_address(function: Any, arrays: Any, *example: Any) -> Callable[..., Any]:
    """The compiled function itself, without numba's dispatch."""
    return function.compile((Reference(numba.typeof(arrays)), *map(numba.typeof, example)))


class _Probe(NamedTuple):
    values: np.ndarray
    place: int


@kernel
def _probe(probe: _Probe, addend: float) -> float:
    return probe.values[probe.place] + addend


@cache
def calls_are_direct() -> bool:
    """A trial of the fast way, which rests on undocumented parts of numba."""
    if CHECKED:
        return False
    probe, buffer = _Probe(np.array([1.0, 2.0]), 1), np.empty(_BUFFER_WORDS, np.int64)
    try:
        if PRIVATE_HOOKS and _by_address(_probe, probe, 0.5)(_pack(probe, buffer), 0.5) == 2.5:
            return True
    except (numba.NumbaError, AssertionError, AttributeError, TypeError, NotImplementedError):
        pass
    logging.getLogger(__name__).warning("with numba %s, single calls take a slower way", numba.__version__)
    return False
