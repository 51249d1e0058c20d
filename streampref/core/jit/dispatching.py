"""Kernels that Python calls, and their files. This rests on undocumented parts of numba."""

import inspect
import pkgutil
import sys
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from llvmlite import binding, ir
from numba.core import caching, cgutils, codegen, compiler, cpu, registry

from streampref.core.jit.linking import Callee, Flags
from streampref.core.jit.references import by_reference

if sys.platform != "win32":
    import fcntl

_LOADERS: dict[str, Callable[[], Any]] = {}


def knows_its_hooks() -> bool:
    """Whether numba still has what is replaced or called here and in `linking`."""
    hooks = {
        cpu.CPUTargetOptions: ("_nrt", "no_cfunc_wrapper", "no_cpython_wrapper"),
        codegen.JITCodeLibrary: ("_finalize_final_module", "_get_module_for_linking"),
        caching.FunctionCache: ("_load_overload", "_guard_against_spurious_io_errors"),
        compiler.Compiler: ("compile_extra",),
        compiler.Flags(): ("_values", "no_compile"),
    }
    return all(hasattr(owner, name) for owner, names in hooks.items() for name in names)


class _MachineCode(codegen.JITCodeLibrary):
    takes_tuples = False

    def add_ir_module(self, module: Any) -> None:
        if self.takes_tuples and module.name == "wrapper":  # long, and only calls into Python
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def _get_module_for_linking(self) -> Any:
        """It is saved with the machine code. No kernel is linked into another, so its names are enough."""
        names = ir.Module()
        for function in self.get_defined_functions():
            ir.GlobalVariable(names, ir.IntType(8), function.name).initializer = ir.IntType(8)(0)
        return binding.parse_assembly(str(names))


class _Pipeline(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        # The tuples that Python passes are given an address once, on entry.
        arguments = zip(inspect.signature(function).parameters, state.args, strict=True)
        state.locals = {name: by_reference(kind) for name, kind in arguments if by_reference(kind) != kind}
        state.flags = Flags(state.flags)
        state.library = _MachineCode(state.targetctx.codegen(), function.__name__)
        state.library.takes_tuples = bool(state.locals)
        state.library.enable_object_caching()
        compiled = super().compile_extra(function)
        # numba runs these before it loads the kernel from its file.
        called = (one.name for one in state.library._final_module.functions)
        compiled.reload_init.extend(_LOADERS[name] for name in called if name in _LOADERS)
        return compiled


class _Shared(Callee):
    """Kernels call the machine code that Python would, by a name that is the same in every process."""

    def _resolve(self, kinds: tuple[Any, ...]) -> tuple[Any, Callable[..., Any]]:
        home = f"{self._function.__module__}:{self._function.__name__}"
        name = f"{home}:{zlib.crc32(repr(kinds).encode()):x}"
        _LOADERS[name] = partial(_load_shared, home, kinds, name)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            calls, result = context.call_conv, signature.return_type
            kind = calls.get_function_type(result, kinds)
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            calls.decorate_function(function, [str(at) for at in range(len(kinds))], kinds, noalias=True)
            status, value = calls.call_function(builder, function, result, kinds, arguments)
            with cgutils.if_unlikely(builder, status.is_error):
                calls.return_status_propagate(builder, status)
            return value

        return _LOADERS[name](), generate


def _load_shared(home: str, kinds: tuple[Any, ...], name: str) -> Any:
    """Gives its signature."""
    kernel = pkgutil.resolve_name(home)
    kernel.compile(kinds)
    compiled = kernel.overloads[kinds]
    binding.add_symbol(name, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
    return compiled.signature


class _Files(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._lock, self.turn = Path(self.cache_path, f"{self._impl.filename_base}.nbl"), ExitStack()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole library of functions, which only compiling needs.

        Processes take turns to compile a kernel. Otherwise each would do the work, and two with different
        signatures could give their files one name.
        """
        with self._guard_against_spurious_io_errors():
            if (found := self._load_overload(signature, context)) or sys.platform == "win32":
                return found
            with suppress(OSError):  # some file systems have no locks
                fcntl.flock(self.turn.enter_context(self._lock.open("w")), fcntl.LOCK_EX)
            return self._load_overload(signature, context)


class Kernel(registry.CPUDispatcher):
    """numba's dispatcher to Python, and a `Callee` to other kernels."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any], called: str) -> None:
        kind = _Shared if called == "shared" else Callee
        self._callee = kind(function, options | {"forceinline": called == "inlined"})
        super().__init__(function, {}, options | {"nopython": True}, _Pipeline)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_

    def enable_caching(self) -> None:
        self._cache = _Files(self.py_func)

    def compile(self, signature: Any) -> Any:
        with getattr(self._cache, "turn", ExitStack()):
            return super().compile(signature)
