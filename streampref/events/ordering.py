"""Events in the order of a column. This is the one step that holds the whole stream in memory."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streampref.core.errors import EventError, SourceError
from streampref.events.batch import REJECTED, Batch

_ROWS_AT_ONCE = 1 << 15


def with_sort_keys(batches: Iterable[Batch], column: str, name: str) -> Iterator[Batch]:
    """One file's batches with numbers for stamps. An answer that has no usable stamp is rejected.

    An update of an item or a user that has none stays behind the row before it.
    """
    previous, stamped = -math.inf, False
    for batch in batches:
        stamps = batch.stamps.tolist()
        keys = np.fromiter(map(_sort_key, stamps), float, len(stamps))
        readable = batch.kinds != REJECTED
        stamped = stamped or any(stamp is not None for stamp in stamps)
        describes = batch.describes()
        if not stamped and (readable & ~describes).any():
            raise SourceError(f"{name}: there is no column {column!r} to order by, or it is empty")
        for row in np.flatnonzero(~np.isfinite(keys)).tolist():
            keys[row] = keys[row - 1] if row else previous
            if not (describes[row] and stamps[row] is None):
                found = "empty" if stamps[row] is None else f"{stamps[row]!r:.60}"
                reason = f"{column} is {found}, not a number or an ISO date such as 2024-01-31T09:30"
                batch.reject(row, EventError(reason))
        previous, batch.stamps = keys[-1], keys
        yield batch


def in_order(batches: list[Batch]) -> Iterator[tuple[np.ndarray, Batch]]:
    """The rows by their sort keys, equal ones as they came. Also gives the batch that each came from."""
    if not batches:
        return
    origins = np.repeat(np.arange(len(batches), dtype=np.int32), list(map(len, batches)))
    whole = Batch.join(batches)
    batches.clear()
    order = np.argsort(whole.stamps, kind="stable")
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        yield origins[rows], whole[rows]


def _sort_key(stamp: Any) -> float:
    """A number as it is, and a date as Unix seconds. A time without a zone is in UTC."""
    try:
        return float(stamp)
    except (TypeError, OverflowError):
        return math.nan
    except ValueError:
        pass
    try:
        time = datetime.fromisoformat(stamp.strip().removesuffix(" UTC"))
    except ValueError:
        return math.nan
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
