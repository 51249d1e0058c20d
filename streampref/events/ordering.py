"""Events in the order of a column, or shuffled. Only this step holds the whole stream in memory."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any
from zlib import crc32

import numpy as np

from streampref.core.errors import EventError, SourceError
from streampref.events.batch import INTERACTION, RATING, REJECTED, Batch
from streampref.events.times import unix_seconds

_ROWS_AT_ONCE = 1 << 15
_ROWS_GLANCED_AT, _ROWS_JUDGED = 1000, 200_000
_LEAST_STEPS, _NEARLY_ALL = 100, 0.99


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


def is_sorted_by_item(batches: Iterable[Batch]) -> bool:
    """Whether interactions or ratings are grouped by item, or in order of item within each user."""
    parts = (batch[np.isin(batch.kinds, (INTERACTION, RATING))] for batch in batches)
    rows = chain.from_iterable(zip(part.users, map(str, part.a), strict=True) for part in parts)
    start = list(islice(rows, _ROWS_GLANCED_AT))
    return _look_sorted(start) and _look_sorted([*start, *islice(rows, _ROWS_JUDGED)])


def _look_sorted(rows: list[tuple[Any, str]]) -> bool:
    runs, shared, steps = 1, 0, []
    for (user, item), (next_user, next_item) in pairwise(rows):
        is_same_user = user is not None and user == next_user
        runs += item != next_item
        shared += item == next_item and not is_same_user
        if item != next_item and is_same_user:
            steps.append((item, next_item))
    least = max(_LEAST_STEPS, len(rows) / 5)
    if shared >= least and len({item for _, item in rows}) >= _NEARLY_ALL * runs:
        return True
    as_text, as_numbers = sum(a < b for a, b in steps), sum((len(a), a) < (len(b), b) for a, b in steps)
    return len(steps) >= least and any(
        max(rises, len(steps) - rises) >= _NEARLY_ALL * len(steps) for rises in (as_text, as_numbers)
    )


def with_random_keys(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Stamps that shuffle a table of interactions or ratings. A user's rows for an item keep their order."""
    for batch in batches:
        users = np.where(batch.rejected(), None, batch.users).tolist()  # type: ignore[call-overload]
        rows = zip(users, batch.a.tolist(), batch.lines.tolist(), strict=True)
        names = (str(line) if user is None else f"{user} {item}" for user, item, line in rows)
        hashes = np.fromiter((crc32(name.encode(errors="replace")) for name in names), np.uint32, len(batch))
        # A CRC is linear, so by itself it would put the same items side by side for every user.
        batch.stamps = hashes * np.uint32(0x9E3779B1)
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
        return unix_seconds(stamp.strip().removesuffix(" UTC"))
    except (ValueError, OverflowError, OSError):
        return math.nan
