"""Ids as rows of arrays."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from streampref.core.checks import check_id
from streampref.core.codec import require_within
from streampref.core.limits import MAX_ID_LENGTH
from streampref.core.types import Id, State

NOBODY = 0
"""The row of None, and of an id that is not known."""

_EVICTED_SHARE = 64
_MOST_EVICTED = 8192
_NO_ROWS = np.zeros(0, np.int64)


def checked_ids(values: Sequence[Any], role: str, optional: bool = False) -> Sequence[Any]:
    """A column of valid ids, or None where `optional`. Columns of plain strings are not copied."""
    if type(values) is not list:
        values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    kinds = set(map(type, values))
    if kinds == {str} and all(values) and max(map(len, values)) <= MAX_ID_LENGTH:
        return values
    if kinds == {int} and max(max(values), -min(values)).bit_length() <= MAX_ID_LENGTH:
        return values
    return [None if optional and value is None else check_id(value, role) for value in values]


class IdTable:
    """Gives each id a row from 1 up, and reuses the rows of removed ids.

    The id `7` and the id `"7"` share a row, and read back in the form that came first. Ids must have
    passed `check_id`. `rows` and the free rows follow from `ids`, which each change writes in one step.
    A row may also be taken without an id. Then `ids` holds the empty string, and the limit does not count it.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.evicted = 0
        self.exempt = 0  # how many of the ids the limit does not count; the owner keeps it
        self.rows: dict[str, int] = {}
        self.ids: list[Any] = [None]
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def room(self) -> int:
        """How many more ids fit under the limit."""
        return self.limit + self.exempt - len(self.rows)

    @property
    def unnamed(self) -> int:
        """How many rows are taken without an id."""
        return len(self.ids) - 1 - len(self._free) - len(self.rows)

    def find(self, id_: Id | None) -> int:
        return NOBODY if id_ is None else self.rows.get(str(id_), NOBODY)

    def find_many(self, ids: Sequence[Any]) -> np.ndarray:
        rows = np.fromiter(map(self.rows.get, ids, repeat(NOBODY)), np.int32, len(ids))
        missed = np.flatnonzero(rows == NOBODY).tolist()
        if missed and set(map(type, ids)) != {str}:
            rows[missed] = [self.find(ids[index]) for index in missed]
        return rows

    def add(self, id_: Id) -> int:
        """The id's row, which is new if the id is. The caller keeps to the limit."""
        key = str(id_)
        row = self.rows.get(key)
        if row is None:
            if self._free:
                row = self._free.pop()
                self.ids[row] = id_
            else:
                row = len(self.ids)
                self.ids.append(id_)
            self.rows[key] = row
        return row

    def add_missing(self, ids: Sequence[Any], rows: np.ndarray) -> np.ndarray:
        """Complete the result of `find_many` in place, and return the places that it filled."""
        missed = np.flatnonzero(rows == NOBODY)
        names = [ids[index] for index in missed.tolist()]
        added = {id_: NOBODY if id_ is None else self.add(id_) for id_ in dict.fromkeys(names)}
        rows[missed] = list(map(added.__getitem__, names))
        return missed

    def freed(self, most: int) -> np.ndarray:
        """The rows that will be taken before any past the end, in order."""
        return np.array(self._free[: -most - 1 : -1], np.int64) if self._free else _NO_ROWS

    def take_unnamed(self, count: int) -> None:
        """Take the rows that `add` would."""
        while count and self._free:
            self.ids[self._free.pop()], count = "", count - 1
        self.ids += [""] * count

    def hold(self, rows: np.ndarray) -> None:
        """See that these rows are taken. `reindex` must follow."""
        self.ids += [None] * (int(rows.max(initial=0)) + 1 - len(self.ids))
        for row in rows.tolist():
            if self.ids[row] is None:
                self.ids[row] = ""
        self._free = [row for row in self._free if self.ids[row] is None]

    def name(self, rows: list[int], ids: Sequence[Id]) -> None:
        """Give new ids to rows that were taken without."""
        deque(map(self.ids.__setitem__, rows, ids), maxlen=0)
        self.rows.update(zip(map(str, ids), rows, strict=True))

    def fitting(self, rows: np.ndarray) -> int:
        """How many leading entries of a `find_many` result are sure to fit under the limit."""
        room = max(self.room, 0)
        if room >= len(rows):
            return len(rows)
        missed = np.flatnonzero(rows == NOBODY)
        return len(rows) if len(missed) <= room else int(missed[room])

    def remove(self, rows: np.ndarray) -> None:
        for row in rows.tolist():
            self.rows.pop(str(self.ids[row]), None)
            self.ids[row] = None
            self._free.append(row)

    def rename(self, row: int, id_: Id) -> None:
        del self.rows[str(self.ids[row])]
        self.ids[row], self.rows[str(id_)] = id_, row

    def taken(self) -> np.ndarray:
        return np.flatnonzero([id_ is not None for id_ in self.ids])

    def reindex(self) -> None:
        """Derive the rest from `ids`. `rows` stays the same object, since single calls hold it."""
        self.rows.clear()
        self.rows.update({str(id_): row for row, id_ in enumerate(self.ids) if id_ not in (None, "")})
        if len(self._free) + 1 != self.ids.count(None):
            self._free = [row for row, id_ in enumerate(self.ids) if row and id_ is None]

    def longest_idle(self, rows: np.ndarray, last_seen: np.ndarray, room: int) -> np.ndarray:
        """Those of `rows` to evict: any that `room` is short of, and enough more to need few searches."""
        count = min(len(rows), max(-room, 0) + min(1 + self.limit // _EVICTED_SHARE, _MOST_EVICTED))
        if count == 0:
            return rows
        cutoff = np.partition(last_seen, count - 1)[count - 1]
        return np.concatenate([rows[last_seen < cutoff], rows[last_seen == cutoff]])[:count]

    def to_state(self) -> State:
        texts = ["" if id_ is None else str(id_) for id_ in self.ids]
        return {
            "text": np.frombuffer("".join(texts).encode("utf-8", "surrogatepass"), np.uint8),
            "lengths": np.fromiter(map(len, texts), np.int32, len(texts)),
            "is_integer": np.fromiter((type(id_) is int for id_ in self.ids), np.bool_, len(texts)),
            "free": np.array(self._free, np.int32),
            "evicted": self.evicted,
        }

    def restore(self, state: State) -> None:
        text = state["text"].tobytes().decode("utf-8", "surrogatepass")
        bounds = [0, *np.cumsum(state["lengths"], dtype=np.int64).tolist()]
        self.ids = [text[start:stop] for start, stop in pairwise(bounds)]
        self._free, self.evicted = state["free"].tolist(), state["evicted"]
        require_within("free rows", state["free"], len(self.ids) - 1)
        for row in (NOBODY, *self._free):
            self.ids[row] = self.ids[row] or None
        self.reindex()
        for row in np.flatnonzero(state["is_integer"]).tolist():
            self.ids[row] = int(self.ids[row])
