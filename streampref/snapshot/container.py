"""The file format: a JSON document, its arrays and a checksum.

    "streampref\\0\\0" | version (u32) | length of the JSON (u64) | JSON | array bytes | CRC-32 (u32)

Numbers are little-endian. The JSON is `{"state": ..., "arrays": [{"path", "dtype", "shape"}, ...]}`;
each array's place in the state holds null. The checksum covers all that precedes it. Every version
keeps the first two fields and the last, so that a newer file can be told from a damaged one.
"""

import json
import math
import os
import secrets
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from streampref.core.errors import StateError
from streampref.core.types import State

VERSION = 2
MAGIC = b"streampref\0\0"
PREFIX = struct.Struct("<12sIQ")
CHECKSUM = struct.Struct("<I")
PARTIAL_SUFFIX = ".partial"

_CHUNK_BYTES = 1 << 20
_SCALARS = {str, int, float, bool, type(None)}
_DTYPES = {np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQefd"}

_Place = list[str | int]


class DamagedError(StateError):
    """A file is not a whole snapshot."""


def write(state: State, path: Path, rename: Callable[[Path, Path], object] = Path.replace) -> None:
    """Put `state` at `path` durably. Whatever happens, `path` is either as it was or whole."""
    partial = path.with_name(f"{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as file:
            checksum = 0
            for part in _parts(state):
                file.write(part)
                checksum = zlib.crc32(part, checksum)
            file.write(CHECKSUM.pack(checksum))
            file.flush()
            os.fsync(file.fileno())
        rename(partial, path)
        sync_folder(path.parent)
    except OSError as error:
        raise StateError(
            f"cannot write {path}: {error.strerror}. What was saved before is whole. "
            "Make sure that the folder exists, is writable and has room, then run again."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> State:
    """The state in a file, with arrays that own their memory."""
    with _opened(path) as (file, size):
        version, json_bytes = _verify(file, size)
        if version <= VERSION:
            return _read_body(file, json_bytes, size - PREFIX.size - CHECKSUM.size)
    raise StateError(
        f"{path} has a newer format (version {version}) than this release reads (version {VERSION}). "
        "Upgrade streampref."
    )


def read_outline(path: Path) -> Any:
    """The state with None for each array. This is quick, since the checksum is not checked."""
    with _opened(path) as (file, size):
        _, _, json_bytes = PREFIX.unpack(file.read(PREFIX.size))
        return json.loads(file.read(min(json_bytes, size)))["state"]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """The file and its size. What parsing bad contents raises becomes a `DamagedError`."""
    with path.open("rb") as file:
        try:
            yield file, os.fstat(file.fileno()).st_size
        except (struct.error, ValueError, TypeError, LookupError, RecursionError, OverflowError) as error:
            raise DamagedError(f"{path} is not a whole streampref snapshot: {error}") from error


def _parts(state: State) -> Iterator[bytes | memoryview]:
    arrays: list[tuple[_Place, np.ndarray]] = []
    plain = _lift_arrays(state, [], arrays)
    table = [{"path": place, "dtype": array.dtype.str, "shape": array.shape} for place, array in arrays]
    # The standard library's JSON keeps what others lose: infinities and a generator's 128-bit integers.
    document = json.dumps({"state": plain, "arrays": table}, separators=(",", ":")).encode()
    yield PREFIX.pack(MAGIC, VERSION, len(document))
    yield document
    for _, array in arrays:
        yield _bytes_of(np.ascontiguousarray(array))


def _lift_arrays(value: Any, place: _Place, arrays: list[tuple[_Place, np.ndarray]]) -> Any:
    """`value` with None for each array, which goes to `arrays` with its place."""
    if isinstance(value, np.ndarray):
        if value.dtype.str not in _DTYPES:
            raise TypeError(f"the array at {place} has the dtype {value.dtype}, which is not a plain number")
        arrays.append((place, value))
        return None
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError(f"the dict at {place} has a key that JSON would turn into a string")
        return {key: _lift_arrays(entry, [*place, key], arrays) for key, entry in value.items()}
    if isinstance(value, list | tuple) and not set(map(type, value)) <= _SCALARS:
        return [_lift_arrays(entry, [*place, index], arrays) for index, entry in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _verify(file: BinaryIO, size: int) -> tuple[int, int]:
    """Check the whole file before any of it is believed. Gives the version and the JSON's length."""
    if size < PREFIX.size + CHECKSUM.size:
        raise ValueError("it is too short")
    prefix = file.read(PREFIX.size)
    magic, version, json_bytes = PREFIX.unpack(prefix)
    if magic != MAGIC:
        raise ValueError("it does not begin as one")
    checksum = zlib.crc32(prefix)
    for left in range(size - PREFIX.size - CHECKSUM.size, 0, -_CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(left, _CHUNK_BYTES)), checksum)
    if file.read() != CHECKSUM.pack(checksum):
        raise ValueError("its checksum does not match, so it is truncated or corrupt")
    file.seek(PREFIX.size)
    return version, json_bytes


def _read_body(file: Any, json_bytes: int, body_bytes: int) -> State:
    document = json.loads(file.read(min(json_bytes, body_bytes)))
    state, table = document["state"], document["arrays"]
    if not isinstance(state, dict):
        raise ValueError("it holds no state")
    # Sizes are checked before anything is allocated, so a small file cannot ask for much memory.
    if json_bytes + sum(map(_array_bytes, table)) != body_bytes:
        raise ValueError("its arrays do not fill it")
    for entry in table:
        array = np.empty(entry["shape"], entry["dtype"])
        file.readinto(_bytes_of(array))
        *parents, name = entry["path"]
        holder = state
        for parent in parents:
            holder = holder[parent]
        holder[name] = array
    return state


def _array_bytes(entry: dict[str, Any]) -> int:
    if entry["dtype"] not in _DTYPES:
        raise ValueError("an array is not of plain numbers")
    if not all(type(length) is int and length >= 0 for length in entry["shape"]):
        raise ValueError("an array has an impossible shape")
    return math.prod(entry["shape"]) * np.dtype(entry["dtype"]).itemsize
