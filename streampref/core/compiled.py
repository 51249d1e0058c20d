"""How kernels are compiled and called."""

import logging
from collections.abc import Callable
from typing import Any

import numba

# Without numba's runtime a kernel cannot allocate, and in return it does no reference counting,
# which would otherwise cost more than the arithmetic of one event.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _can_cache() -> bool:
    try:
        numba.njit(cache=True)(_can_cache)
    except RuntimeError:
        logging.getLogger(__name__).warning(
            "kernels are compiled on every start; to keep them, set NUMBA_CACHE_DIR to a writable folder"
        )
        return False
    return True


_OPTIONS["cache"] = _can_cache()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It may not allocate or return an array."""
    return _compiled(function)


def inlined_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that is inlined wherever it is called, because passing its arguments would cost too much."""
    return _compiled(function, forceinline=True)


def subkernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, to be inlined into them."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile so that kernels pass each signed integer as an int64.

    numba would otherwise compile the function again for every width and every literal that it is given.
    """

    def widened(kind: Any) -> Any:
        kind = numba.types.unliteral(kind)
        return numba.int64 if kind in numba.types.signed_domain else kind

    compiled: Any = numba.njit(**_OPTIONS, **options)(function)
    template_for = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: template_for(tuple(map(widened, kinds)), named)
    return compiled


def bind(compiled: Any, *example: Any) -> Callable[..., Any]:
    """The kernel's entry point for arguments of exactly the example's types.

    It skips numba's dispatch, which takes over a microsecond on a tuple of arrays, and with it every
    check of the arrays' types.
    """
    return compiled.compile(tuple(numba.typeof(argument) for argument in example))


def intrinsic(typer: Callable[..., Any]) -> Any:
    """numba's own decorator, typed so that a call need not pass the typer's first argument."""
    return numba.extending.intrinsic(typer)
