"""Running the catalogue's kernels over many items, and making the room that they stop for."""

from collections.abc import Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from streampref.core.ids import NOBODY
from streampref.core.types import Described
from streampref.items.catalogue_kernels import DONE, DUE, MOST_ROWS, NAMED, UNTRACED
from streampref.items.update_kernels import update_items

if TYPE_CHECKING:
    from streampref.items.catalogue import Catalogue

NONE_KEY, POOL_KEY = "\0none", "\0unnamed"
"""Item rows that are no user's item: "none of these", and that of all items without an id."""
NO_DELAYS = _NO_IDS = np.zeros(0, np.int64)
_FEW = 8


class Admission:
    """One kernel's way through some items. It has overwritten `rows[:at]` with its results."""

    def __init__(
        self,
        catalogue: "Catalogue",
        ids: Sequence[Any],
        features: Sequence[Described],
        words: np.ndarray,
        cursor: int = 0,
    ) -> None:
        """An id of None has no item row. `features` are looked at only for keys that have no name yet."""
        self._catalogue, self._features, self._words = catalogue, features, words
        self.at, self.cursor, self.taken, self._fresh = 0, cursor, 0, _NO_IDS
        self._new: list[Any] = []  # the ids that have no row yet
        self.rewritten = _NO_IDS  # the rows whose features `update_items` has filled in
        catalogue.current.release(ids)
        rows = list(map(catalogue.ids.rows.get, ids, repeat(NOBODY)))
        if NOBODY in rows and (ids[0] is not None or ids.count(None) < len(ids)):
            self.rows = self._numbered(ids, rows)
        else:
            self.rows = np.array(rows, np.int64)

    def _numbered(self, ids: Sequence[Any], rows: list[int]) -> np.ndarray:
        """With `~k` for the `k`-th new id."""
        known, new = self._catalogue.ids.rows, self._new
        if (
            len(ids) > _FEW
            and not any(rows)
            and len({*ids, None, NONE_KEY, POOL_KEY}) == len(ids) + 3
            and {*map(type, ids)} == {str}
        ):
            self._new, self._fresh = list(ids), np.full(len(ids), NAMED)
            return ~np.arange(len(ids))
        places: dict[str, int] = {}
        for at, id_ in enumerate(ids):
            if not rows[at] and id_ is not None:
                rows[at] = known.get(key := str(id_)) or places.setdefault(key, ~len(new))
                if len(places) > len(new):
                    new.append(id_)
        self._fresh = np.array([NAMED * (id_ not in (NONE_KEY, POOL_KEY)) for id_ in new], np.int64)
        return np.array(rows, np.int64)

    def advance(self, kernel: Any, now: int, *others: np.ndarray) -> bool:
        """Go on to the end, or else past an item that has given the watch something to judge, and say so."""
        catalogue, ids = self._catalogue, self._catalogue.ids
        while True:
            bound, end = catalogue.bound(), len(ids.ids)
            freed = ids.freed(MOST_ROWS * (len(self.rows) - self.at + 1))
            self.at, self.cursor, taken, status = bound.call(
                kernel, self._words, self.cursor, self.rows, self.at, self._fresh, freed, end, now, *others
            )
            if taken:
                self.taken += taken
                ids.take_unnamed(taken)
                if self._new:
                    self._name_new_rows()
            if kernel is update_items and (filled := bound.arrays.counts.item(1)):
                rows = bound.arrays.rewritten[:filled].copy()
                self.rewritten = np.append(self.rewritten, rows) if len(self.rewritten) else rows
            if status in (DONE, DUE):
                return status == DUE
            if status == UNTRACED:
                cells, time = bound.arrays.counts[2:].tolist()
                catalogue.traces.prepare(bound.arrays.store.shown[:cells], catalogue.features.names, time)
            else:
                catalogue.make_room(self._features[self.at])

    def _name_new_rows(self) -> None:
        """Those of the new ids that have been given rows since the last call. They come first."""
        ids, rows = self._catalogue.ids, self._fresh[len(self._fresh) - len(self._new) :]
        named = (rows if rows.item(-1) > 0 else rows[rows > 0]).tolist()
        new, self._new = self._new[: len(named)], self._new[len(named) :]
        ids.name(named, new)
        ids.exempt += (NONE_KEY in new) + (POOL_KEY in new)
