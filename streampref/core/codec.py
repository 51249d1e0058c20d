"""Typed records to and from saved state.

A record is a named tuple or a dataclass, and its fields' names are the saved keys. An array's annotation
gives its dtype and may name its axes, as in `Annotated[Float64, "clusters, dims"]`. Kernels check no index,
so `load` checks that axes of one name are equally long, and calls the record's `validate` if it has one.
"""

from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeAlias, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from streampref.core.types import State

Float64: TypeAlias = Annotated[np.ndarray, np.float64]
Float32: TypeAlias = Annotated[np.ndarray, np.float32]
Int64: TypeAlias = Annotated[np.ndarray, np.int64]
Int32: TypeAlias = Annotated[np.ndarray, np.int32]
Record = TypeVar("Record")


def dump(value: Any) -> Any:
    """A record as a dict, and an array of records as its columns. No array is copied."""
    if isinstance(value, np.ndarray):
        return {name: value[name] for name in value.dtype.names} if value.dtype.names else value
    if hasattr(value, "_fields") or hasattr(value, "__dataclass_fields__"):
        return {name: dump(getattr(value, name)) for name in _fields(type(value))}  # type: ignore[arg-type]
    return value


def load(kind: type[Record], state: State) -> Record:
    """The inverse of `dump`. Arrays are new and in C order, and numbers are Python's own."""
    values, lengths = {}, dict[str, int]()
    for name, (field, dtype, axes) in _fields(kind).items():  # type: ignore[arg-type]
        value = state[name]
        if dtype is not None:
            value = records_from(value, dtype) if dtype.names else np.array(value, dtype, order="C")
            sizes = zip(axes, value.shape, strict=bool(axes))
            agree = (n == (int(axis) if axis.isdigit() else lengths.setdefault(axis, n)) for axis, n in sizes)
            require(f"the shape of {name}", all(agree))
        elif value is not None:
            value = load(field, value) if isinstance(value, dict) else field(value)
        values[name] = value
    record = kind(**values)
    if validate := getattr(record, "validate", None):
        validate()
    return record


def copied(record: Record) -> Record:
    """A copy that is laid out as a loaded one is. BLAS may round differently in another order."""
    return load(type(record), dump(record))


def records_from(columns: State, dtype: np.dtype, room: int = 0) -> np.ndarray:
    """An array of records. With `room`, it goes on in empty ones, for that many and its own length again."""
    length = len(columns[(dtype.names or ())[0]])
    records = np.zeros(2 * length + room if room else length, dtype)
    for name in dtype.names or ():
        records[name][:length] = columns[name]
    return records


def require(what: str, holds: bool) -> None:
    if not holds:
        raise ValueError(f"out of range in the saved state: {what}")


def require_within(what: str, values: np.ndarray, most: int) -> None:
    require(what, not values.size or (values.min() >= 0 and values.max() <= most))


@cache
def _fields(kind: type) -> dict[str, tuple[Any, np.dtype | None, list[str]]]:
    """Each field's type, and for an array its dtype and axes."""
    fields: dict[str, Any] = {}
    for name, hint in get_type_hints(kind, include_extras=True).items():
        if get_origin(hint) in (UnionType, Union):
            (hint,) = set(get_args(hint)) - {NoneType}
        dtype, axes = [*getattr(hint, "__metadata__", [None]), ""][:2]
        fields[name] = hint, None if dtype is None else np.dtype(dtype), axes.replace(",", " ").split()
    return fields
