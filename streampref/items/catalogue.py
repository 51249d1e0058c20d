"""Every item seen so far, and each set of features with which it was shown.

A row is a *variant*: an item together with one set of features. An item's first row is its *item row*,
where a model keeps what it knows of the item itself. Events refer to variants, so that a later change of
price does not rewrite them. A variant stores only what it does not share with the item's others.
A dict of features with no id is an item named by those features.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streampref.core.arrays import grown
from streampref.core.codec import dump, records_from, require, require_within
from streampref.core.ids import NOBODY, IdTable
from streampref.core.jit import BoundArrays
from streampref.core.keytable import has_room_for, new_table, with_keys
from streampref.core.types import Described, Id, State
from streampref.items.admission import NONE_KEY, POOL_KEY, Admission
from streampref.items.catalogue_kernels import MOST_ROWS, CatalogueArrays, find_items, rekey
from streampref.items.names import ENTRY, Name, key_of
from streampref.items.pool import FeatureStore
from streampref.items.shown import Checker, Current, Shown, words_for
from streampref.items.store import SPAN, Sparse, lengths_of, sparse_of
from streampref.items.traces import Traces


class _Variant(NamedTuple):
    """A row's record. It is written last when the row is taken, and blanked first when it is freed."""

    born: int  # an event of an earlier time refers to an evicted owner of the row
    last_seen: int  # a model's kernel sets this, on the variant and on its item row
    item_row: int  # 0 on a free row
    current: int  # on an item row: the variant that the bare id stands for
    named: bool = False  # an item row that has a user's id
    described: bool = False  # `update` has given it features
    withdrawn: bool = False
    varied: bool = False  # an item row that has had other variants


VARIANT = np.dtype(list(zip(_Variant._fields, ["i8", "i8", "i4", "i4", "?", "?", "?", "?"], strict=True)))
_ROOM = 256
_ENTRIES_AN_ITEM = 32
_NO_OUTPUT = sparse_of([])


class Catalogue:
    """A method that may grow the arrays replaces `variants` or `features.sparse`.

    Items with an id and all other rows have separate limits, so that neither evicts the other.
    """

    def __init__(
        self,
        max_items: int,
        categorical: frozenset[str] = frozenset(),
        controls: frozenset[str] = frozenset(),
        pool_unnamed: bool = False,
    ) -> None:
        """With `pool_unnamed`, items without an id share one item row, and differ by their features alone."""
        self._unnamed = POOL_KEY if pool_unnamed else None
        self.categorical, self.controls = categorical, controls
        self.ids = IdTable(max_items)
        self.variants = np.zeros(_ROOM, VARIANT)
        self.features, self.traces = FeatureStore(), Traces()
        self.evicted_variants = 0
        self._keys, self._index = np.zeros(_ROOM, np.int64), new_table()
        self._bound: Any = None
        self._parts = self.features.pool.parts  # those that are bound
        self.check, self.current = Checker(categorical).check, Current()

    def __len__(self) -> int:
        """One more than the highest row."""
        return len(self.ids.ids)

    @property
    def variant_room(self) -> int:
        """For rows that are no item with an id: `max_items`, and one more for each item's current variant."""
        return self.ids.limit + len(self.ids.rows) - 2 * self.ids.exempt - self.ids.unnamed

    @property
    def room(self) -> int:
        """How many rows of either kind are sure to fit."""
        return min(self.ids.room, self.variant_room)

    def recount(self) -> None:
        self.ids.exempt = len(self.ids) - int(np.count_nonzero(self.variants["named"][: len(self)]))

    def bound(self) -> BoundArrays[CatalogueArrays]:
        bound, pool = self._bound, self.features.pool
        if not (
            bound
            and bound.arrays.store.sparse is pool.views[self.features.place]
            and self._parts is pool.parts
            and bound.arrays.traces is self.traces.arrays
        ):
            controls = np.array([key_of(Name(name)) for name in self.controls], np.int64)
            scratch = np.zeros(len(self.variants) + 1, np.int64), np.zeros(4, np.int64)
            rows = self.variants, self._keys, self._index
            bound = BoundArrays(
                CatalogueArrays(self.features.arrays(), self.traces.arrays, *rows, controls, *scratch)
            )
            self._bound, self._parts = bound, pool.parts
        return bound

    def find(self, item: Shown) -> tuple[int, int]:
        """The item row and the variant. Either is `NOBODY` if it has not been seen."""
        item_row, variant = self.find_many([item])[:, 0].tolist()
        return item_row, variant

    def find_many(self, items: Sequence[Shown]) -> np.ndarray:
        """The same as (2, items)."""
        return self._look(items, _NO_OUTPUT)[0]

    def peek(self, item: Shown) -> tuple[int, int, np.ndarray]:
        """What `find` gives, and the item's entries in full."""
        rows, (spans, entries) = self.peek_many([item])
        return rows.item(0), rows.item(1), entries[: spans["stop"].item()]

    def peek_many(self, items: Sequence[Shown]) -> tuple[np.ndarray, Sparse]:
        """What `find_many` gives, and a row for each item."""
        return self._look(
            items, Sparse(np.zeros(len(items), SPAN), np.empty(_ENTRIES_AN_ITEM * len(items), ENTRY))
        )

    def _look(self, items: Sequence[Shown], out: Sparse) -> tuple[np.ndarray, Sparse]:
        find, no_id = self.ids.rows.get, NOBODY if self._unnamed is None else self.ids.rows.get(POOL_KEY, -1)
        found = [no_id if item.id is None else find(str(item.id), -1) for item in items]
        rows, words = np.array(found * 2, np.int64), words_for(items)
        while wanted := self.bound().call(find_items, words, rows, *out):
            self.features.pool.reserve_cells(wanted)
            out = Sparse(out.spans, np.empty(wanted, ENTRY))
        return rows.reshape(2, -1), out

    def item_rows_of(self, items: Sequence[Shown]) -> np.ndarray:
        """The first of what `find` gives for each, without a look at their features if they have ids."""
        return np.array(
            [self.find(one)[0] if one.id is None else self.ids.find(one.id) for one in items], np.int64
        )

    def admission(self, items: Sequence[Shown]) -> Admission:
        """For the kernel `admit_items`."""
        ids = [self._unnamed if item.id is None else item.id for item in items]
        return Admission(self, ids, [item.features for item in items], words_for(items))

    def note_current(self, items: Sequence[Shown], variants: list[int]) -> None:
        """Of items that have just been admitted."""
        current = self.variants["current"]
        for item, variant in zip(items, variants, strict=True):
            if item.spelling and (row := self.ids.find(item.id)) and current.item(row) == variant:
                self.current.add(item, row)

    def admit_bare(self, id_: Id, now: int) -> int:
        """The variant that an id stands for, in an event after time `now`."""
        row = self.ids.find(id_)
        if row == NOBODY:
            row, named = self.ids.add(id_), id_ not in (NONE_KEY, POOL_KEY)
            self.ids.exempt += not named
            self.reserve()
            self.variants[row] = _Variant(now, now, row, row, named)
        return self.variants["current"].item(row)

    def make_room(self, features: Described) -> None:
        """For a kernel that has stopped before these."""
        self.reserve(MOST_ROWS)
        if not has_room_for(self._index, MOST_ROWS):
            self._reindex()
        self.features.make_room(features)

    def admit_missing(self, ids: Sequence[Any], item_rows: np.ndarray, times: np.ndarray) -> None:
        """Complete the result of `ids.find_many` in place. Each id comes just after its time."""
        missed = self.ids.add_missing(ids, item_rows)[::-1]  # so that an id's first time is written last
        if len(missed):
            rows, new = item_rows[missed], np.zeros(len(missed), VARIANT)
            new["born"] = new["last_seen"] = times[missed]
            new["item_row"], new["current"], new["named"] = rows, rows, True
            self.reserve()
            self.variants[rows] = new

    def drop_keys(self) -> None:
        """Before all features are rewritten, since the keys would no longer say what the variants hold."""
        self.current.clear()
        self._keys[:] = 0

    def rename_unnamed(self) -> None:
        """After that, each item that is named by its features alone can be found by its new ones."""
        variants = self.variants[: len(self)]
        self._rekey(np.flatnonzero((variants["item_row"] == np.arange(len(self))) & ~variants["named"]))

    def _rekey(self, rows: np.ndarray) -> None:
        if longest := int(lengths_of(self.features.sparse.spans[rows]).max(initial=0)):
            self.features.pool.reserve_cells(longest)
            self._reindex(len(rows))
            self.bound().call(rekey, rows)

    def _reindex(self, spare: int = MOST_ROWS) -> None:
        rows = np.flatnonzero(self._keys)
        self._bound, self._index = (
            None,
            with_keys(new_table(), self._keys[rows], rows, spare + len(rows) // 4),
        )

    def retire_items(self, spared: np.ndarray) -> np.ndarray:
        """Blank the longest idle items but `spared`, each with all its variants, and return the rows."""
        rows = self._idle(self.variants["named"][: len(self)].copy(), spared, self.ids.room)
        self.ids.evicted += len(rows)
        return self._blank(np.flatnonzero(np.isin(self.variants["item_row"][: len(self)], rows)))

    def retire_variants(self, spared: np.ndarray) -> np.ndarray:
        """The same for sets of features that no id stands for now."""
        variants, rows = self.variants[: len(self)], np.arange(len(self))
        owners = variants["item_row"]
        in_use = variants["named"][owners] & ((owners == rows) | (variants["current"][owners] == rows))
        in_use[self.ids.find_many([NONE_KEY, POOL_KEY])] = True
        rows = self._idle((owners > 0) & ~in_use, spared, self.variant_room)
        self.evicted_variants += len(rows)
        return self._blank(rows)

    def _idle(self, candidates: np.ndarray, spared: np.ndarray, room: int) -> np.ndarray:
        """candidates (rows,) bool is overwritten."""
        candidates[spared] = False
        rows = np.flatnonzero(candidates)
        return self.ids.longest_idle(rows, self.variants["last_seen"][rows], room)

    def _blank(self, rows: np.ndarray) -> np.ndarray:
        self.current.clear()
        self._keys[rows], self.variants[rows] = 0, np.zeros(1, VARIANT)
        return rows

    def offered(self) -> np.ndarray:
        """The item rows of the items that have an id and are available."""
        variants = self.variants[: len(self)]
        return np.flatnonzero(variants["named"] & ~variants["withdrawn"])

    def reserve(self, spare: int = 0) -> None:
        if len(self) + spare > len(self.variants):
            variants = grown(self.variants, len(self) + spare)
            self.features.reserve(len(variants))
            self._bound, self._keys, self.variants = None, grown(self._keys, len(variants)), variants

    def recover(self) -> np.ndarray:
        """Count the rows that a kernel took. Returns those to be dropped, as if their id had not come."""
        self.ids.hold(np.flatnonzero(self.variants["item_row"]))
        self.ids.reindex()
        self.reserve()
        self.traces.recover()
        rows = self.ids.taken()
        owners = self.variants["item_row"][rows]
        has_no_id = np.array([self.ids.ids[row] == "" for row in owners.tolist()], bool)
        is_item = self.variants["named"][owners] | (self.features.sparse.spans["stop"][owners] == 0)
        return self._blank(rows[(owners == NOBODY) | (has_no_id & is_item)])

    def to_state(self) -> State:
        rows = {"variants": dump(self.variants[: len(self)]), "keys": self._keys[: len(self)]}
        return {"ids": self.ids.to_state(), **rows, "evicted_variants": self.evicted_variants}

    def restore(self, state: State) -> None:
        self.ids.restore(state["ids"])
        self.variants = records_from(state["variants"], VARIANT, _ROOM)
        for field in ("item_row", "current"):
            require_within("items", self.variants[field], len(self) - 1)
        require("items", len(state["keys"]) == len(self) <= len(self.variants))
        self._keys = np.zeros(len(self.variants), np.int64)
        self._keys[: len(self)] = state["keys"]
        self._reindex()
        self.features.reserve(len(self.variants))
        self.evicted_variants = int(state["evicted_variants"])
        self.recount()
