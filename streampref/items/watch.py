"""Watching the items' numbers for a change of unit, and restating the catalogue in the new one."""

import math
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np

from streampref.core.limits import MAX_FEATURES
from streampref.core.types import Described, State
from streampref.items.catalogue import Catalogue
from streampref.items.names import Name, key_of
from streampref.items.store import bounds_of, in_full, take
from streampref.items.units import ENOUGH_JUMPS, TAIL, Change, Step, Trace

_EARLY, _STRIDE = 2048, 7
_SAMPLE = 2048
"""Rows that are looked at to confirm a change."""
_STRAGGLERS = 0.25
"""Of the variants in the latest answers, this share may still be in the old unit."""
_FENCE = 3.0
"""A value this many interquartile ranges from the old quartiles, in logarithms, is not in the old unit."""
_SMALLEST, _LARGEST = 1e-60, 1e60


class Scaled(Protocol):
    """Anything that standardises features, as an `Encoder` does."""

    @property
    def keys(self) -> np.ndarray: ...

    @property
    def scaling(self) -> np.ndarray: ...


Write: TypeAlias = tuple[Any, Any, Any]
"""The assignment `container[place] = value`, which may be repeated."""


def setting(owner: object, **attributes: Any) -> list[Write]:
    return [(vars(owner), name, value) for name, value in attributes.items()]


def rescaled(scaled: Scaled, feature: str, factor: float) -> Write:
    """After it, a value times the factor is standardised as the value was."""
    column = np.flatnonzero(scaled.keys == _key(feature))
    return scaled.scaling, column, scaled.scaling[column] * [factor, factor, factor, 1 / factor]


class UnitWatch:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._traces: dict[str, Trace] = {}
        self._suspects: set[str] = set()  # those whose trace has a run
        self.changes = 0

    def wants_repeats(self, now: int) -> bool:
        """Whether to `see` a variant that has been shown before. All are needed only early, or in a run."""
        return now < _EARLY or now % _STRIDE == 0 or bool(self._suspects)

    def see(self, features: Described, item_row: int, replaced: int, now: int) -> dict[str, Change]:
        """The changes that these values complete. `replaced` is the variant that they take over from."""
        found, former = {}, dict(self._catalogue.features.entries(replaced).tolist()) if replaced else {}
        for name, value in features.items():
            if type(value) is float and _SMALLEST < (size := abs(value)) < _LARGEST:
                trace = self._traces.get(name) or self._new_trace(name, now)
                had_run, change = bool(trace.run), trace.see(size, now)
                if had_run or trace.run:
                    (self._suspects.add if trace.run else self._suspects.discard)(name)
                if former and _SMALLEST < (before := abs(former.get(_key(name), 0))) < _LARGEST:
                    change = trace.step(Step(item_row, size / before, size, now)) or change
                if change and now and self._is_borne_out(name, change, now):
                    found[name] = change
        return found

    def _new_trace(self, name: str, now: int) -> Trace:
        if len(self._traces) >= 2 * MAX_FEATURES:
            self._traces = dict(
                sorted(self._traces.items(), key=lambda pair: pair[1].last_seen)[MAX_FEATURES:]
            )
            self.recover()
        return self._traces.setdefault(name, Trace(now))

    def _is_borne_out(self, name: str, change: Change, now: int) -> bool:
        """By the catalogue, which has a longer memory, and knows what the answers by id are about."""
        variants = self._catalogue.variants[: len(self._catalogue)]
        if change.items:
            if change.items >= ENOUGH_JUMPS:
                return True
            current = variants["current"][variants["named"]]
            holders = len(self._sizes(name, current)) * max(len(current) / _SAMPLE, 1)
            return change.items >= min(holders, max(holders / 2, 3))
        # An item row counts as seen whenever one of its variants is.
        lately = (variants["last_seen"] > (change.since + now) / 2) & ~variants["varied"]
        is_new = np.isin(self._sizes(name, np.flatnonzero(lately)), change.sizes)
        old = self._sizes(name, np.flatnonzero(variants["born"] < change.since))
        if not len(old) or np.count_nonzero(~is_new) > _STRAGGLERS * len(is_new):
            return False
        low, high = np.quantile(old, [TAIL, 1 - TAIL])
        return not low <= np.median(change.sizes) <= high

    def _sizes(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Those that are not zero, in an even sample of the rows."""
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(int)]
        values = in_full(self._catalogue.features.sparse.of(rows), np.array([_key(name)])).entries["value"]
        return np.abs(values[values != 0])

    def restatement(self, name: str, change: Change, now: int) -> list[Write]:
        """Prepare to multiply the stored values that are in the old unit by the factor."""
        catalogue, key, factor = self._catalogue, _key(name), change.factor
        store, rows = catalogue.features, np.arange(len(catalogue))
        spans, entries = copy = take(store.sparse, rows)  # another model may share the entries
        places = np.flatnonzero((entries["key"] == key) & (np.abs(entries["value"]) < _LARGEST))
        sizes = np.abs(entries["value"][places])
        ends = np.unique(bounds_of(spans)[:, 1])
        recent = bounds_of(spans[catalogue.variants["last_seen"][rows] >= change.since])[:, 1]
        is_new = np.isin(sizes, change.sizes) & np.isin(ends[np.searchsorted(ends, places, "right")], recent)
        is_new |= _came_early(sizes, ~is_new, factor)
        values = entries["value"][places[~is_new]]
        entries["value"][places[~is_new]] = values * factor if factor > 1 else values / (1 / factor)
        spans = store.adopt(copy)
        return [
            (store.sparse.spans, rows, spans),
            (self._traces, name, self._traces[name].after(now)),
            *setting(store, changes=2 * store.changes),  # so that the next refresh fits the scaling anew
            *setting(self, changes=self.changes + 1),
        ]

    def to_state(self) -> State:
        packed = [np.array(trace.packed(), float) for trace in self._traces.values()]
        values, lengths = np.concatenate([np.zeros(0), *packed]), np.array(list(map(len, packed)), np.int64)
        return {"features": list(self._traces), "values": values, "lengths": lengths, "changes": self.changes}

    def restore(self, state: State) -> None:
        parts = np.split(state["values"], np.cumsum(state["lengths"]))[:-1]
        self._traces = dict(zip(state["features"], map(Trace.unpacked, parts), strict=True))
        self.changes = int(state["changes"])
        self.recover()

    def recover(self) -> None:
        self._suspects = {name for name, trace in self._traces.items() if trace.run}


@lru_cache(maxsize=1024)
def _key(name: str) -> int:
    return key_of(Name(name))


def _came_early(sizes: np.ndarray, old: np.ndarray, factor: float) -> np.ndarray:
    """Which values were in the new unit before the rest: they are far from the old, and nearer to the new."""
    logs = np.log(sizes.clip(_SMALLEST)) * np.sign(shift := math.log(factor))
    if not (old := old & (sizes > 0)).any():
        return old
    low, middle, high = np.quantile(logs[old], [0.25, 0.5, 0.75])
    return logs > max(high + _FENCE * (high - low), middle + abs(shift) / 2)
