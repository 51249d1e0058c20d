"""Everything that touches numba: how kernels are compiled, cached and called, and their vector operations."""

from streampref.core.jit.bound import BoundArrays, calls_are_direct
from streampref.core.jit.compiling import inlined_kernel, kernel, shared_kernel, subkernel

__all__ = ["BoundArrays", "calls_are_direct", "inlined_kernel", "kernel", "shared_kernel", "subkernel"]
