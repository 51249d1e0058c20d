"""Growing arrays, and arrays of records as saved state."""

import numpy as np

from streampref.core.types import State

_CHEAP_COPY = 64 << 20


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """`array` if it has `length` rows, else a longer copy that ends in zeros.

    Zeros that were never written take no memory, so growing fourfold is free and keeps copies rare.
    """
    if length <= len(array):
        return array
    # Copying a large array stalls a call, so the last cheap copy makes room for a long time.
    factor = 4 if array.nbytes < _CHEAP_COPY // 4 else 16 if array.nbytes < _CHEAP_COPY else 2
    longer = np.zeros((max(length, factor * len(array)), *array.shape[1:]), array.dtype)
    longer[: len(array)].view(np.uint8)[...] = array.view(np.uint8)
    return longer


def columns_of(records: np.ndarray) -> State:
    return {name: records[name] for name in records.dtype.names or ()}


def records_from(columns: State, dtype: np.dtype, spare: int = 1024) -> np.ndarray:
    """The inverse of `columns_of`, followed by empty records."""
    length = len(columns[(dtype.names or ())[0]])
    records = np.zeros(2 * length + spare, dtype)
    for name in dtype.names or ():
        records[name][:length] = columns[name]
    return records


def require(what: str, holds: bool) -> None:
    """For loaded state. Kernels check no index, so whatever they rely on is checked first."""
    if not holds:
        raise ValueError(f"out of range in the saved state: {what}")


def require_within(what: str, values: np.ndarray, most: int) -> None:
    require(what, not np.size(values) or (np.min(values) >= 0 and np.max(values) <= most))
