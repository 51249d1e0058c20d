"""How kernels are compiled. There are three modes.

| Mode | Chosen by | Kernels |
|---|---|---|
| fast | default | check no index, and take their arrays by address |
| checked | `STREAMPREF_CHECKED=1` | check every index, and are called through numba's dispatch |
| interpreted | `NUMBA_DISABLE_JIT=1` | run as Python, for a debugger |
"""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
import numpy as np

from streampref.core.jit.cache import can_cache, remove_stale, source_digest

INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]
CHECKED = INTERPRETED or os.environ.get("STREAMPREF_CHECKED") == "1"


try:
    from streampref.core.jit.dispatching import Kernel, knows_its_hooks
    from streampref.core.jit.linking import Callee

    PRIVATE_HOOKS = knows_its_hooks()
    """Whether this numba still has the undocumented parts that those use. Without them all is slower."""
except (ImportError, AttributeError):
    PRIVATE_HOOKS = False


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It may not allocate or return an array."""
    return _compiled(function, "copied")


def inlined_kernel(function: Callable[..., Any]) -> Any:
    """A small kernel, which is inlined into the kernels that call it."""
    return _compiled(function, "inlined")


def shared_kernel(function: Callable[..., Any]) -> Any:
    """A large kernel, which is compiled once for all the kernels that call it. It must be a module's own."""
    return _compiled(function, "shared")


def subkernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, to be inlined into them."""
    return _compiled(function, "inlined", from_python=False)


def _compiled(function: Callable[..., Any], called: str, from_python: bool = True) -> Any:
    if INTERPRETED:
        return _interpreted(function) if from_python else function
    function.__qualname__ += f"_{source_digest()}{'_checked' * CHECKED}{'_public' * (not PRIVATE_HOOKS)}"
    options: dict[str, Any] = {"error_model": "numpy", "boundscheck": CHECKED}
    called = "copied" if CHECKED and called == "inlined" else called
    inlined = called == "inlined"
    if not PRIVATE_HOOKS:
        compiled: Any = numba.njit(**options, forceinline=inlined)(function)
    else:
        # Without numba's runtime a kernel cannot allocate, and in return it does no reference counting,
        # which would otherwise cost more than the arithmetic of one event.
        options |= {"_nrt": False, "no_cfunc_wrapper": True}
        if not from_python:
            return Callee(function, options | {"forceinline": inlined})
        compiled = Kernel(function, options, called)
    if can_cache():
        compiled.enable_caching()
        remove_stale(compiled.stats.cache_path)
    return compiled


class _Record(np.record):  # type: ignore[misc]
    """A record whose fields are attributes, as in compiled code, even those named like NumPy's methods."""

    def __getattribute__(self, name: str) -> Any:
        is_field = name != "dtype" and name in (self.dtype.names or ())
        return self[name] if is_field else super().__getattribute__(name)


def _with_records(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.view((_Record, value.dtype))
    return type(value)(*map(_with_records, value)) if hasattr(value, "_asdict") else value


def _interpreted(function: Callable[..., Any]) -> Any:
    return wraps(function)(lambda *arguments: function(*map(_with_records, arguments)))
