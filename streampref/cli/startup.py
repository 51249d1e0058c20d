"""Shortens a command's start, most of which is imports."""

import atexit
import gc
import importlib.util
import os
import sys
from functools import cache

_UNUSED = ("f2py", "testing")
"""Parts of NumPy that SciPy imports only to list NumPy's names."""


def prepare_process() -> None:
    # The matrices are small, so more BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # or the collector would walk every object as Python ends


@cache
def import_models() -> None:
    """numba and SciPy make a great many lasting objects, which the collector need never walk."""
    gc.disable()
    try:
        for name in _UNUSED:
            _import_on_first_use(name)
        importlib.import_module("streampref.learner")
        gc.freeze()
    finally:
        gc.enable()


def _import_on_first_use(name: str) -> None:
    if f"numpy.{name}" not in sys.modules and (spec := importlib.util.find_spec(f"numpy.{name}")):
        loader = spec.loader = importlib.util.LazyLoader(spec.loader)  # type: ignore[arg-type]
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        setattr(sys.modules["numpy"], name, module)
