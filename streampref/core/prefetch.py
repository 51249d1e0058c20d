"""Asking the processor for memory before it is needed."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streampref.core.compiled import intrinsic


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load `array.ravel()[index]`. Any index is safe, and nothing changes but the time taken."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        at = cgutils.gep(builder, data, context.cast(builder, arguments[1], signature.args[1], types.intp))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        # For reading, into all levels of the cache, as data.
        builder.call(function, [builder.bitcast(at, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, index), generate
