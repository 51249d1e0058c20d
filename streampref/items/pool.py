"""Keeping features by row, with what rows have in common stored once."""

import math
from collections.abc import Sequence

import numpy as np

from streampref.core.arrays import grown
from streampref.core.codec import dump, load, require_within
from streampref.core.ids import NOBODY
from streampref.core.types import Described, State, Value
from streampref.items.names import ENTRY, Name, Names, entries_of, features_of, key_of, names_of
from streampref.items.store import SPAN, Sparse, bounds_of, take

_LEAST_BASE = 12
"""A row of fewer entries is copied, which is quicker than finding what differs."""
_LARGEST_DIFFERENCE = 0.25
"""A row that differs from a base in more than this share of it is stored in full, and is the next base."""
_NO_ENTRIES = np.zeros(0, ENTRY)


class _Pool:
    """The entries of one or more stores. None is ever overwritten, so a refresh may read them as it runs."""

    def __init__(self, views: list[Sparse], names: Names) -> None:
        self.views, self.names, self.keys = views, names, _by_feature(names)  # a view for each store
        self.used = self.pack_at = len(views[0].entries)
        self.sharing = False  # whether a row that equals the last one put is to share its entries
        self.last: tuple[Described, tuple[int, ...]] | None = None

    def append(self, entries: np.ndarray, features: Described) -> tuple[int, int]:
        """The span of new entries. `features` name those of their keys that may be new. Spans may move."""
        if self.used + len(entries) > self.pack_at:
            self._make_room(len(entries))
        if not all(map(self.names.__contains__, entries["key"].tolist())):
            for name in names_of(features):
                self.keys.setdefault(name.feature, set()).add(key := key_of(name))
                self.names[key] = name
        start, self.used = self.used, self.used + len(entries)
        self.views[0].entries[start : self.used] = entries
        return (start, self.used) if len(entries) else (0, 0)

    def _make_room(self, extra: int) -> None:
        """Also drops the entries of cleared rows, once they are half of all."""
        views, names, keys, used = self.views, self.names, self.keys, self.used
        live = np.zeros(used + 1, np.int32)
        for spans, _ in views:
            starts, stops = bounds_of(spans).T
            live[stops] = stops - starts
        if 2 * live.sum() < used:
            views, names = _packed(views, names)
            keys, used = _by_feature(names), len(views[0].entries)
        pack_at = max(2 * (used + extra), *(len(spans) for spans, _ in views))
        entries = grown(views[0].entries, pack_at)
        views = [Sparse(spans, entries) for spans, _ in views]
        vars(self).update(views=views, names=names, keys=keys, used=used, pack_at=pack_at, last=None)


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


def _difference(base: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """The own entries that turn `base` into `entries`."""
    places = base["key"].searchsorted(entries["key"]).clip(max=len(base) - 1)
    found = base["key"][places] == entries["key"]
    changed = entries.compress(~found | (base["value"][places] != entries["value"]))
    removed = np.delete(base, places[found])
    removed["value"] = np.nan
    return np.array(sorted(changed.tolist() + removed.tolist()), ENTRY)


class FeatureStore:
    """Features by row. A method that may grow the arrays replaces `sparse`."""

    def __init__(self) -> None:
        self.pool, self.place = _Pool([Sparse(np.zeros(256, SPAN), _NO_ENTRIES)], {}), 0
        self.changes = 0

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

    def entries_with(self, row: int, shown: Described) -> np.ndarray:
        """The same, with some features replaced."""
        if self._is_small_beside(row, entries := entries_of(shown)):
            return _merged(self._base(row), self._own_with(row, shown, entries))
        return entries_of({**self.get(row), **shown})

    def get(self, row: int) -> dict[str, Value]:
        return features_of(entries, self.pool.names) if len(entries := self.entries(row)) else {}

    def put(
        self, row: int, features: Described, like: int = NOBODY, entries: np.ndarray | None = None
    ) -> None:
        """Store them as a difference from the base of the row `like`, if that is small.

        `entries` are theirs, if they are at hand.
        """
        pool = self.pool
        if pool.last is not None and pool.last[0] == features:
            return self._assign(row, pool.last[1])
        entries = entries_of(features) if entries is None else entries
        base = self._base(like) if len(entries) >= _LEAST_BASE else _NO_ENTRIES
        own = _difference(base, entries) if len(base) >= _LEAST_BASE else None
        if own is None or len(own) > _LARGEST_DIFFERENCE * len(base):
            span: tuple[int, ...] = (0, 0, *pool.append(entries, features))
        else:
            span = self._over_base(like, own, features)
        pool.last = (features, span) if pool.sharing else None
        return self._assign(row, span)

    def put_over(self, row: int, under: int, shown: Described, entries: np.ndarray) -> None:
        """Give a row the features of `under`, with some replaced. The others are not even read."""
        if self._is_small_beside(under, entries):
            self._assign(row, self._over_base(under, self._own_with(under, shown, entries), shown))
        else:
            self.put(row, {**self.get(under), **shown}, like=under)

    def share(self, row: int, source: "FeatureStore", source_row: int) -> bool:
        """Give a row the entries, if any, of one in another store of this pool. True if it has changed."""
        span = source._span(source_row)
        if differs := bool(span[-1]) and span != self._span(row):
            self._assign(row, span)
        return differs

    def adopt(self, copy: Sparse) -> np.ndarray:
        """Add the entries of an edited `take`, and return the spans by which rows may have them."""
        start, _ = self.pool.append(copy.entries, {})
        spans = copy.spans.copy()
        bounds = bounds_of(spans)
        bounds[bounds[:, 1] > 0] += start
        return spans

    def alike(self, rows: np.ndarray) -> list[int]:
        """The rows, with those that share a base next to each other. The order survives packing."""
        return sorted(rows.tolist(), key=self._base_span)

    def clear(self, rows: np.ndarray) -> None:
        self.sparse.spans[rows[rows < len(self.sparse.spans)]] = (0, 0, 0, 0)

    def _span(self, row: int) -> tuple[int, ...]:
        spans = self.pool.views[self.place].spans
        return spans.item(row) if row < len(spans) else (0, 0, 0, 0)

    def _base_span(self, row: int) -> tuple[int, ...]:
        """What another row may share: the base, or all of a row that has none."""
        span = self._span(row)
        return span[:2] if span[1] else span[2:]

    def _base(self, row: int) -> np.ndarray:
        return self.pool.views[0].entries[slice(*self._base_span(row))]

    def _is_small_beside(self, row: int, entries: np.ndarray) -> bool:
        start, stop = self._base_span(row)
        return stop - start >= _LEAST_BASE and 0 < len(entries) <= _LARGEST_DIFFERENCE * (stop - start)

    def _own_with(self, row: int, shown: Described, entries: np.ndarray) -> np.ndarray:
        """The entries over `_base(row)` that give the row with `shown`, whose own are `entries`."""
        span, base = self._span(row), self._base(row)
        own = self.pool.views[0].entries[slice(*span[2:])] if span[1] else _NO_ENTRIES
        values, keys = dict(entries.tolist()), [self.pool.keys.get(name, set()) for name in shown]
        if not len(own) and all(values.keys() >= others for others in keys):
            return entries
        # The other labels, tags and coordinates of the features shown must go.
        if sum(map(len, keys)) < len(base):
            others = np.fromiter(set().union(*keys), np.int64)
            gone = base["key"].take(base["key"].searchsorted(others), mode="clip").tolist()
        else:
            gone = base["key"].tolist()
        names = self.pool.names
        kept = {key: value for key, value in own.tolist() if names[key].feature not in shown}
        removed = {key: math.nan for key in gone if names[key].feature in shown}
        return np.array(sorted((kept | removed | values).items()), ENTRY)

    def _over_base(self, like: int, own: np.ndarray, features: Described) -> tuple[int, ...]:
        span = self.pool.append(own, features)  # which may move the base
        return (*self._base_span(like), *span) if len(own) else (0, 0, *self._base_span(like))

    def _assign(self, row: int, span: tuple[int, ...]) -> None:
        if row >= len(self.pool.views[self.place].spans):
            self.reserve(row + 1)
        self.pool.views[self.place].spans[row], self.changes = span, self.changes + 1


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
