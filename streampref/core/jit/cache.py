"""Keeping compiled kernels between runs.

numba keys a kernel by its own file alone, but compiles into it the kernels and constants of other files. So
each kernel's name, which numba's files carry, gets a digest of all the source that any kernel can reach.
"""

import hashlib
import logging
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

_PACKAGE = Path(__file__).parents[2]
_KERNEL = re.compile(rb"^@\w*kernel\b", re.MULTILINE)
_IMPORT = re.compile(r"^ *from streampref\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


@cache
def source_digest() -> str:
    """Of the modules that define kernels, and of all that those import."""
    paths = {".".join(path.relative_to(_PACKAGE).parts)[:-3]: path for path in _PACKAGE.rglob("*.py")}
    sources = {module.removesuffix(".__init__"): path.read_bytes() for module, path in paths.items()}
    reached = [module for module, source in sources.items() if _KERNEL.search(source)]
    for module in reached:
        for parent, names in _IMPORT.findall(sources[module].decode()):
            members = (f"{parent}.{name}" for name in re.findall(r"\w+", names))
            imported = {member if member in sources else parent for member in members}
            reached += imported.intersection(sources).difference(reached)
    return hashlib.sha256(b"".join(sources[module] for module in sorted(reached))).hexdigest()[:12]


@cache
def can_cache() -> bool:
    try:
        numba.njit(cache=True)(lambda: None)
    except RuntimeError:
        logging.getLogger(__name__).warning(
            "kernels are compiled on every start; to keep them, set NUMBA_CACHE_DIR to a writable folder"
        )
        return False
    return True


def could_use_help(kernel: Any) -> bool:
    """Whether the kernel has yet to be compiled, and another process could do so on another core."""
    folder = getattr(getattr(kernel, "stats", None), "cache_path", None)  # none if interpreted or not cached
    if not folder or sys.platform == "win32" or numba.config.NUMBA_NUM_THREADS < 2:  # type: ignore[attr-defined]
        return False
    return not any(Path(folder).glob(f"*.{kernel.__qualname__}-*.nbi"))


@cache
def remove_stale(folder: str) -> None:
    """Delete the kernels of other releases, which pip leaves behind. `folder` holds only this package's."""
    for path in Path(folder).glob("*.nb[icl]"):
        if source_digest() not in path.name:
            with suppress(OSError):
                path.unlink()
