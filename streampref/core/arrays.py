"""Growing arrays, and finding their largest values."""

import numpy as np

_CHEAP_COPY = 64 << 20


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """`array` if it has `length` rows, else a longer copy that ends in zeros.

    Zeros that were never written take no memory, so growing fourfold is free and keeps copies rare.
    """
    if length <= len(array):
        return array
    # Copying a large array stalls a call, so the last cheap copy makes room for a long time.
    factor = 4 if array.nbytes < _CHEAP_COPY // 4 else 16 if array.nbytes < _CHEAP_COPY else 2
    return with_room(array, max(length, factor * len(array)))


def with_room(array: np.ndarray, length: int) -> np.ndarray:
    """A copy that is padded with zeros to `length` rows."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)].view(np.uint8)[...] = array.view(np.uint8)
    return longer


def best_first(values: np.ndarray, k: int | None) -> np.ndarray:
    """The places of the `k` largest. Equal values keep their order."""
    if k is None or not 0 < k < len(values):
        return np.argsort(-values, kind="stable")[:k]
    top = np.flatnonzero(values >= np.partition(values, -k)[-k])
    return top[np.argsort(-values[top], kind="stable")[:k]]
