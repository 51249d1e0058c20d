"""Keeping features by row, with what rows have in common stored once."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streampref.core.arrays import grown
from streampref.core.codec import dump, load, require_within
from streampref.core.jit import BoundArrays
from streampref.core.keytable import new_table, with_keys
from streampref.core.types import Described, State, Value
from streampref.items.cells import CELL, POOL, StoreArrays, merge_rows
from streampref.items.names import ENTRY, Name, Names, features_of, key_of, names_of
from streampref.items.store import SPAN, Sparse, bounds_of, take

_NO_ENTRIES = np.zeros(0, ENTRY)


class _Parts(NamedTuple):
    """What the `StoreArrays` of a pool's stores have in common."""

    owners: np.ndarray
    counts: np.ndarray
    scratch: np.ndarray


class _Pool:
    """The entries of one or more stores. None is ever overwritten, so a refresh may read them as it runs."""

    def __init__(self, views: list[Sparse], names: Names) -> None:
        self.views, self.names, self.keys = views, names, _by_feature(names)  # a view for each store
        counts = np.zeros(1, POOL)
        counts["used"] = counts["pack_at"] = len(views[0].entries)
        self.parts = _Parts(_with_owners(new_table(), names), counts, np.zeros((4, 64), CELL))
        self.shared: np.ndarray | None = None
        """While the same updates go to each store in turn, the span that each has been given."""

    @property
    def used(self) -> int:
        return self.parts.counts["used"].item()

    def name(self, names: Iterable[Name]) -> None:
        """Know the keys of these."""
        new = {key_of(name): name for name in names}
        for key, name in new.items():
            self.keys.setdefault(name.feature, set()).add(key)
        self.names.update(new)
        if (owners := _with_owners(self.parts.owners, new)) is not self.parts.owners:
            self.parts = self.parts._replace(owners=owners)

    def reserve(self, extra: int) -> None:
        """Make room for entries. Spans may move, and the names of keys that no row has may go."""
        if self.used + extra > self.parts.counts["pack_at"].item():
            self._make_room(extra)

    def reserve_cells(self, count: int) -> None:
        if count > self.parts.scratch.shape[1]:
            self.parts = self.parts._replace(scratch=np.zeros((4, 2 * count), CELL))

    def _make_room(self, extra: int) -> None:
        """Also drops the entries of cleared rows, once they are half of all."""
        views, names, keys, used, owners = self.views, self.names, self.keys, self.used, self.parts.owners
        live = np.zeros(used + 1, np.int32)
        for spans, _ in views:
            starts, stops = bounds_of(spans).T
            live[stops] = stops - starts
        if 2 * live.sum() < used:
            views, names = _packed(views, names)
            keys, used, owners = _by_feature(names), len(views[0].entries), _with_owners(new_table(), names)
            if self.shared is not None:
                self.shared[:] = 0
        counts = self.parts.counts.copy()
        counts["used"], counts["pack_at"] = used, max(2 * (used + extra), *(len(spans) for spans, _ in views))
        entries = grown(views[0].entries, counts["pack_at"].item())
        views, parts = (
            [Sparse(spans, entries) for spans, _ in views],
            _Parts(owners, counts, self.parts.scratch),
        )
        vars(self).update(views=views, names=names, keys=keys, parts=parts)


def _with_owners(table: np.ndarray, names: Names) -> np.ndarray:
    features = {name.feature: key_of(Name(name.feature)) for name in names.values()}
    keys = [*names, *(~key for key in features.values())]
    owners = [features[name.feature] for name in names.values()] + [-1] * len(features)
    return with_keys(table, np.array(keys, np.int64), np.array(owners, np.int64))


def _by_feature(names: Names) -> dict[str, set[int]]:
    keys: dict[str, set[int]] = {}
    for key, name in names.items():
        keys.setdefault(name.feature, set()).add(key)
    return keys


def _packed(views: list[Sparse], names: Names) -> tuple[list[Sparse], Names]:
    """Copies with nothing of cleared rows, and their names in order of key. Rows still share entries."""
    every = np.concatenate([view.spans for view in views])
    spans, entries = take(Sparse(every, views[0].entries), np.arange(len(every)))
    parts = np.split(spans, np.cumsum([len(view.spans) for view in views[:-1]], dtype=int))
    used = np.unique(entries["key"]).tolist()
    return [Sparse(part, entries) for part in parts], {key: names[key] for key in used}


def _merged(base: np.ndarray, own: np.ndarray) -> np.ndarray:
    """What `next_entry` reads of one row."""
    both = np.frombuffer(own.tobytes() + base.tobytes(), ENTRY)
    both = both.take(np.unique(both["key"], return_index=True)[1])
    return both.compress(~np.isnan(both["value"]))


class FeatureStore:
    """Features by row. A method that may grow the arrays replaces `sparse`."""

    def __init__(self) -> None:
        self.pool, self.place = _Pool([Sparse(np.zeros(256, SPAN), _NO_ENTRIES)], {}), 0
        self.written = np.zeros(1, np.int64)
        self._bound: BoundArrays[StoreArrays] | None = None
        self._parts = self.pool.parts  # those that are bound

    @property
    def changes(self) -> int:
        """How often a row has been written."""
        return self.written.item()

    @changes.setter
    def changes(self, count: int) -> None:
        self.written[0] = count

    def arrays(self) -> StoreArrays:
        owners, counts, scratch = self.pool.parts
        return StoreArrays(self.sparse, owners, counts, self.written, *scratch)

    def make_room(self, features: Described) -> None:
        """For a kernel that has stopped before these."""
        pool, wanted = self.pool, self.pool.parts.counts["wanted"].item()
        pool.reserve(wanted)
        pool.reserve_cells(wanted)
        pool.name(names_of(features))

    @property
    def sparse(self) -> Sparse:
        return self.pool.views[self.place]

    @property
    def names(self) -> Names:
        return self.pool.names

    def reserve(self, rows: int) -> None:
        spans, entries = self.sparse
        if rows > len(spans):
            self.pool.views[self.place] = Sparse(grown(spans, rows), entries)

    def entries(self, row: int) -> np.ndarray:
        """In full, and in order of key."""
        (base_start, base_stop, start, stop), entries = self._span(row), self.pool.views[0].entries
        return (
            _merged(entries[base_start:base_stop], entries[start:stop]) if base_stop else entries[start:stop]
        )

    def get(self, row: int) -> dict[str, Value]:
        return features_of(entries, self.pool.names) if len(entries := self.entries(row)) else {}

    def merge(
        self, rows: np.ndarray, features: Sequence[Described], words: np.ndarray, cursor: int = 0
    ) -> int:
        """Lay features over each row's. Their words begin at `cursor`; returns where they end."""
        self.reserve(int(rows.max(initial=0)) + 1)
        at, rows = 0, rows.astype(np.int64)
        while True:
            if not (
                self._bound and self._bound.arrays.sparse is self.sparse and self._parts is self.pool.parts
            ):
                self._bound, self._parts = BoundArrays(self.arrays()), self.pool.parts
            at, cursor = self._bound.call(merge_rows, words, cursor, rows, at)
            if at == len(rows):
                return cursor
            self.make_room(features[at])

    def adopt(self, copy: Sparse) -> np.ndarray:
        """Add the entries of an edited `take`, and return the spans by which rows may have them."""
        self.pool.reserve(len(copy.entries))
        start, self.pool.parts.counts["used"] = self.pool.used, self.pool.used + len(copy.entries)
        self.sparse.entries[start : self.pool.used] = copy.entries
        spans = copy.spans.copy()
        bounds = bounds_of(spans)
        bounds[bounds[:, 1] > 0] += start
        return spans

    def clear(self, rows: np.ndarray) -> None:
        self.sparse.spans[rows[rows < len(self.sparse.spans)]] = (0, 0, 0, 0)

    def _span(self, row: int) -> tuple[int, ...]:
        spans = self.pool.views[self.place].spans
        return spans.item(row) if row < len(spans) else (0, 0, 0, 0)


def dump_stores(stores: Sequence[FeatureStore]) -> State:
    """The stores' features, with each entry once."""
    pools = list(dict.fromkeys(store.pool for store in stores))
    parts = [pool.views[0].entries[: pool.used] for pool in pools]
    entries, views = np.concatenate(parts) if len(parts) > 1 else parts[0], []
    for store in stores:
        spans, start = store.sparse.spans, sum(map(len, parts[: pools.index(store.pool)]))
        spans = spans[: np.flatnonzero(spans["stop"]).max(initial=-1) + 1].copy()
        bounds_of(spans)[:] += start
        views.append(Sparse(spans, entries))
    views, names = _packed(views, {key: name for pool in pools for key, name in pool.names.items()})
    entries = views[0].entries
    places = np.searchsorted(np.array(list(names), np.int64), entries["key"])
    return {
        "entries": {"name": _narrowed(places), "value": entries["value"]},  # a key as its place in the names
        "names": list(map(list, names.values())),
        "spans": [{bound: _narrowed(column) for bound, column in dump(view.spans).items()} for view in views],
        "changes": [store.changes for store in stores],
    }


def _narrowed(indices: np.ndarray) -> np.ndarray:
    return indices.astype(np.min_scalar_type(indices.max(initial=0)))


def restore_stores(stores: Sequence[FeatureStore], state: State) -> None:
    """From now on these stores keep their entries in one pool."""
    names, saved = {key_of(name): name for name in map(Name._make, state["names"])}, state["entries"]
    require_within("names of features", saved["name"], len(names) - 1)
    entries = {"key": np.array(list(names), np.int64)[saved["name"]], "value": saved["value"]}
    views = [load(Sparse, {"spans": spans, "entries": entries}) for spans in state["spans"]]
    rows = max(len(store.sparse.spans) for store in stores)
    views = [Sparse(grown(view.spans, rows), views[0].entries) for view in views]
    pool = _Pool(views, names)
    for place, store in enumerate(stores):
        store.pool, store.place, store.changes = pool, place, int(state["changes"][place])
