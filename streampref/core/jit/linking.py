"""Calls between kernels. This rests on undocumented parts of numba.

numba optimises each function together with all that it calls, and makes machine code of it, so the innermost
are compiled once for each level above them. Here a callee is only translated, and that work is done once, in
the kernel that Python calls.
"""

import inspect
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numba
from numba.core import codegen, compiler, registry
from numba.extending import intrinsic

from streampref.core.jit.references import by_reference, has_reference


class _Translation(codegen.JITCodeLibrary):
    """LLVM code that is only ever linked into a kernel."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Flags(compiler.Flags):
    """numba looks up each operator by these, and its own comparison takes a tenth of the time."""

    __slots__ = ()

    def __eq__(self, other: Any) -> bool:
        return type(other) is Flags and self._values == other._values

    def __hash__(self) -> int:
        return 0


def _widened(kind: Any) -> Any:
    """numba would compile a function again for every integer width and literal that it is given."""
    kind = numba.types.unliteral(kind)
    return numba.int64 if kind in numba.types.signed_domain else by_reference(kind)


class Callee:
    """A function as kernels see it. `options` are those of `numba.njit`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._resolved = cache(self._resolve)

    def _resolve(self, kinds: tuple[Any, ...]) -> tuple[Any, Callable[..., Any]]:
        """Its signature for these types, and what generates a call."""
        target = registry.cpu_target
        flags: Any = Flags()
        target.options.parse_as_flags(flags, self._options | {"nopython": True, "no_cpython_wrapper": True})
        flags.no_compile = True
        contexts = target.typing_context, target.target_context
        library = _Translation(target.target_context.codegen(), self._function.__qualname__)
        callee = compiler.compile_extra(*contexts, self._function, kinds, None, flags, {}, library)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            context.add_linking_libs([library])
            return context.call_internal(builder, callee.fndesc, signature, arguments)

        return callee.signature, generate

    @cached_property
    def _numba_type_(self) -> Any:
        parameters = inspect.signature(self._function)

        def typed(_: Any, *given: Any, **named: Any) -> Any:
            call = parameters.bind(*given, **named)
            call.apply_defaults()
            kinds = [one if isinstance(one, numba.types.Type) else numba.typeof(one) for one in call.args]
            signature, generate = self._resolved(tuple(map(_widened, kinds)))
            if has_reference(signature.return_type) and numba.types.NamedTuple in map(type, kinds):
                raise numba.TypingError(f"{self._function.__name__} would return part of a passing tuple")
            return signature, generate

        first = inspect.Parameter("_", inspect.Parameter.POSITIONAL_ONLY)
        typed.__signature__ = parameters.replace(parameters=[first, *parameters.parameters.values()])  # type: ignore[attr-defined]
        typed.__name__ = self._function.__name__
        made, context = intrinsic(typed), registry.cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(made)
