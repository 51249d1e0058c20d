"""The features of items or users, as sparse rows that kernels can read."""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streampref.core.tables import columns_of, grown, records_from, require_within
from streampref.core.types import State

Described: TypeAlias = Mapping[str, float | str | None]
"""Features that have passed `check_features`."""

ENTRY = np.dtype([("key", "i8"), ("value", "f8")])
_SPAN = np.dtype([("start", "i8"), ("stop", "i8")])


class Sparse(NamedTuple):
    """Row i holds `entries[spans[i].start : spans[i].stop]`, in order of key."""

    spans: np.ndarray
    entries: np.ndarray


@lru_cache(maxsize=1 << 14)
def key_of(name: str, label: str | None) -> int:
    """The column of a numeric feature, or of one label of a categorical one."""
    return int.from_bytes(blake2b(ascii((name, label)).encode(), digest_size=8).digest(), signed=True)


@lru_cache(maxsize=256)
def _layout(names: tuple[str, ...], labels: tuple[str | None, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Entries with their keys filled in, and which feature each one is. Most rows share a few layouts."""
    keys = np.array(list(map(key_of, names, labels)), np.int64)
    entries, order = np.zeros(len(keys), ENTRY), np.argsort(keys)
    entries["key"] = keys[order]
    return entries, order


def entries_of(features: Described) -> np.ndarray:
    values: list[Any] = list(features.values())
    if set(map(type, values)) == {float}:
        layout, order = _layout(tuple(features), (None,) * len(values))
    else:
        given = {name: value for name, value in features.items() if value is not None}
        labels = tuple(value if isinstance(value, str) else None for value in given.values())
        values = [1.0 if isinstance(value, str) else value for value in given.values()]
        layout, order = _layout(tuple(given), labels)
    entries = np.frombuffer(bytearray(layout.tobytes()), ENTRY)
    entries["value"] = np.array(values)[order]
    return entries


def sparse_of(rows: list[np.ndarray]) -> Sparse:
    spans = np.zeros(len(rows), _SPAN)
    spans["stop"] = np.cumsum([len(row) for row in rows])
    spans["start"][1:] = spans["stop"][:-1]
    return Sparse(spans, np.frombuffer(bytearray().join(row.tobytes() for row in rows), ENTRY))


def take(sparse: Sparse, rows: np.ndarray) -> Sparse:
    """A packed copy of some rows."""
    old = sparse.spans[rows]
    lengths = old["stop"] - old["start"]
    spans = np.zeros(len(rows), _SPAN)
    spans["stop"] = np.cumsum(lengths)
    spans["start"] = spans["stop"] - lengths
    places = np.repeat(old["start"] - spans["start"], lengths) + np.arange(lengths.sum())
    return Sparse(spans, sparse.entries.take(places))


def sparse_state(sparse: Sparse) -> State:
    return {"spans": columns_of(sparse.spans), "entries": columns_of(sparse.entries)}


def sparse_from(state: State) -> Sparse:
    spans, entries = state["spans"], state["entries"]
    for bounds in (spans["start"], spans["stop"]):
        require_within("features", bounds, len(entries["key"]))
    return Sparse(
        records_from(spans, _SPAN)[: len(spans["start"])], records_from(entries, ENTRY)[: len(entries["key"])]
    )


class FeatureStore:
    """Features by row. A method that may grow the arrays replaces `sparse`."""

    def __init__(self) -> None:
        self.sparse = Sparse(np.zeros(256, _SPAN), np.zeros(1024, ENTRY))
        self.names: dict[int, tuple[str, str | None]] = {}
        self.changes = 0
        self._used = 0
        self._pack_at = 1024

    def reserve(self, rows: int) -> None:
        if rows > len(self.sparse.spans):
            self.sparse = Sparse(grown(self.sparse.spans, rows), self.sparse.entries)

    def entries(self, row: int) -> np.ndarray:
        start, stop = self.sparse.spans[row].item() if row < len(self.sparse.spans) else (0, 0)
        return self.sparse.entries[start:stop]

    def get(self, row: int) -> dict[str, float | str | None]:
        named = ((self.names[key], value) for key, value in self.entries(row).tolist())
        return {name: value if label is None else label for (name, label), value in named}

    def put(self, row: int, features: Described) -> None:
        entries = entries_of(features)
        self.reserve(row + 1)
        self.sparse.spans[row] = (0, 0)
        if self._used + len(entries) > self._pack_at:
            self._pack(len(entries))
        if not all(map(self.names.__contains__, entries["key"].tolist())):
            for name, value in features.items():
                if value is not None:
                    label = value if isinstance(value, str) else None
                    self.names[key_of(name, label)] = (name, label)
        self.sparse.entries[self._used : self._used + len(entries)] = entries
        self.sparse.spans[row] = (self._used, self._used + len(entries))
        self._used += len(entries)
        self.changes += 1

    def clear(self, rows: np.ndarray) -> None:
        self.sparse.spans[rows[rows < len(self.sparse.spans)]] = (0, 0)

    def _packed(self) -> tuple[np.ndarray, Sparse, dict[int, tuple[str, str | None]]]:
        """The rows that have features, those features, and their names: nothing of cleared rows."""
        rows = np.flatnonzero(self.sparse.spans["stop"] > self.sparse.spans["start"])
        packed = take(self.sparse, rows)
        return rows, packed, {key: self.names[key] for key in np.unique(packed.entries["key"]).tolist()}

    def _pack(self, extra: int) -> None:
        """Make room for `extra` entries, dropping those of cleared rows once they are half of all."""
        spans, entries = self.sparse
        if 2 * int((spans["stop"] - spans["start"]).sum()) < self._used:
            rows, packed, self.names = self._packed()
            spans[rows], entries, self._used = packed.spans, packed.entries, len(packed.entries)
        self._pack_at = max(2 * (self._used + extra), len(spans))
        self.sparse = Sparse(spans, grown(entries, self._pack_at))

    def to_state(self) -> State:
        rows, packed, names = self._packed()
        return {
            "rows": rows,
            **sparse_state(packed),
            "names": list(map(list, names.values())),
            "changes": self.changes,
        }

    def restore(self, state: State) -> None:
        packed = sparse_from(state)
        self.reserve(int(state["rows"].max(initial=0)) + 1)
        self.sparse.spans[state["rows"]] = packed.spans
        self.sparse = Sparse(self.sparse.spans, packed.entries)
        self.names = {key_of(name, label): (name, label) for name, label in state["names"]}
        self.changes = state["changes"]
        self._used = self._pack_at = len(packed.entries)
