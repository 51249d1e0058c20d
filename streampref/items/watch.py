"""Watching the items' numbers for a change of unit, and restating the catalogue in the new one."""

import math
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np

from streampref.core.types import State
from streampref.items.catalogue import Catalogue
from streampref.items.names import Name, key_of
from streampref.items.store import bounds_of, in_full, take
from streampref.items.units import ENOUGH_JUMPS, LARGEST, SMALLEST, TAIL, Change

_SAMPLE = 2048
"""Rows that are looked at to confirm a change."""
_STRAGGLERS = 0.25
"""Of the variants in the latest answers, this share may still be in the old unit."""
_FENCE = 3.0
"""A value this many interquartile ranges from the old quartiles, in logarithms, is not in the old unit."""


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
        self.changes = 0

    def suspected(self) -> dict[str, Change]:
        """The changes that the last item's values complete, by their traces alone."""
        judged = {name: trace.judge() for name, trace in self._catalogue.traces.take_due().items()}
        return {name: change for name, change in judged.items() if change}

    def confirmed(self, suspected: dict[str, Change], now: int) -> dict[str, Change]:
        """Call once all earlier events have been learned."""
        return {name: one for name, one in suspected.items() if now and self._is_borne_out(name, one, now)}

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
        places = np.flatnonzero((entries["key"] == key) & (np.abs(entries["value"]) < LARGEST))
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
            catalogue.traces.after_change(name, now),
            (store.written, 0, 2 * store.changes),  # so that the next refresh fits the scaling anew
            *setting(self, changes=self.changes + 1),
        ]

    def to_state(self) -> State:
        return self._catalogue.traces.to_state() | {"changes": self.changes}

    def restore(self, state: State) -> None:
        self._catalogue.traces.restore(state)
        self.changes = int(state["changes"])


@lru_cache(maxsize=1024)
def _key(name: str) -> int:
    return key_of(Name(name))


def _came_early(sizes: np.ndarray, old: np.ndarray, factor: float) -> np.ndarray:
    """Which values were in the new unit before the rest: they are far from the old, and nearer to the new."""
    logs = np.log(sizes.clip(SMALLEST)) * np.sign(shift := math.log(factor))
    if not (old := old & (sizes > 0)).any():
        return old
    low, middle, high = np.quantile(logs[old], [0.25, 0.5, 0.75])
    return logs > max(high + _FENCE * (high - low), middle + abs(shift) / 2)
