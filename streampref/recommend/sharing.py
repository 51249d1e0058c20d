"""What recommenders with different users can tell each other: sums of popularity and of links.

A digest is read from the histories, which hold only a model's own events. So what was heard is never
passed on, and sharing costs nothing until a digest is asked for.
"""

import math
from typing import NamedTuple

import numpy as np

from streampref.core.arrays import best_first
from streampref.core.refresher import RESERVE
from streampref.core.types import Id
from streampref.online.registry import Registry
from streampref.recommend import priors
from streampref.recommend.kernels.arrays import items_of
from streampref.recommend.kernels.sharing import add_links, add_meetings
from streampref.recommend.layout import Layout

MOST_EVENTS, MOST_ITEMS, MOST_LINKS = 20_000, 8192, 50_000
"""A digest covers at most the last so many events, and keeps the strongest items and links."""
SUMS = np.dtype([("count", "<f4"), ("popularity", "<f4", len(priors.HALF_LIVES))])
PAIR = np.dtype([("earlier", "<u2"), ("later", "<u2"), ("weight", "<f4")])
_HOTTEST = priors.LATEST // 4
_MOST_WORTH = 1e30  # so that sums of them stay finite


class Digest(NamedTuple):
    """Of a stretch of events. It names no user."""

    items: list[Id]
    sums: np.ndarray  # (items,) SUMS, with the popularity as it stood at the stretch's end
    pairs: np.ndarray  # PAIR, which gives places in `items`

    def is_sound(self) -> bool:
        numbers = self.sums["count"], self.sums["popularity"], self.pairs["weight"]
        return (
            len(self.items) == len(self.sums) <= MOST_ITEMS
            and all(((column >= 0) & (column < _MOST_WORTH)).all() for column in numbers)
            and all((self.pairs[end] < len(self.items)).all() for end in ("earlier", "later"))
        )

    def first(self, items: int) -> "Digest":
        """So many items, and the links between them."""
        pairs = self.pairs[np.maximum(self.pairs["earlier"], self.pairs["later"]) < items]
        return Digest(self.items[:items], self.sums[:items], pairs)


def take_digest(layout: Layout, since: int) -> Digest:
    """Of the events after the clock stood at `since`. The strongest items and links come first."""
    history, clock = layout.history, layout.history.clock
    events, is_named = _events_after(layout, max(since, clock - MOST_EVENTS))
    records = history.log.events[events]
    # A repeat replaces an event that an earlier digest may have held, so it counts for less and less.
    items, worths = _items_of(layout, events), records["worth"] / np.maximum(records["times"], 1)
    before = np.zeros((priors.NEAR, len(events)), np.int64)
    for gap in range(priors.NEAR):
        events = history.log.events["older"][events] * is_named
        before[gap] = _items_of(layout, events)
    before[(before == items) | (items == 0)] = 0
    weights = worths / np.sqrt(1 + np.arange(priors.NEAR))[:, None] * (before > 0)

    rows, places = np.unique(np.vstack([items, before]), return_inverse=True)
    sums = np.zeros(len(rows), SUMS)
    sums["count"] = np.bincount(places[0], worths, len(rows))
    for column, half_life in enumerate(priors.HALF_LIVES):
        left = worths * ~records["on_page"] * 0.5 ** ((clock - records["time"]) / half_life)
        sums["popularity"][:, column] = np.bincount(places[0], left, len(rows))
    strengths = np.bincount(places.ravel(), np.vstack([priors.NEAR * worths, weights]).ravel(), len(rows))
    kept = best_first(strengths * (rows > 0), MOST_ITEMS)
    kept = kept[rows[kept] > 0]
    ranks = np.full(len(rows), MOST_ITEMS)
    ranks[kept] = np.arange(len(kept))
    earlier, later = np.broadcast_arrays(ranks[places[1:]], ranks[places[0]])
    linked = np.maximum(earlier, later) < MOST_ITEMS
    ids = layout.catalogue.ids.ids
    return Digest(
        [ids[row] for row in rows[kept].tolist()],
        sums[kept],
        _summed(earlier[linked], later[linked], weights[linked]),
    )


def _events_after(layout: Layout, since: int) -> tuple[np.ndarray, np.ndarray]:
    """The events, and whether each has a user. Those with none share a history, and are no sequence."""
    log = layout.history.log
    users = np.flatnonzero(log.users["last_seen"][: len(layout.history.ids.ids)] > since)
    events, found = log.users["newest"][users], [np.zeros((2, 0), np.int64)]
    while (is_new := (events > 0) & (log.events["time"][events] > since)).any():
        events, users = events[is_new], users[is_new]
        found.append(np.stack([events, users]))
        events = log.events["older"][events]
    events, users = np.hstack(found)
    return events, users > 0


def _items_of(layout: Layout, events: np.ndarray) -> np.ndarray:
    """Their item rows, with 0 for no event, for one of no worth, and for an item evicted since."""
    records = layout.history.log.events[events]
    return items_of(layout.catalogue.variants, records) * ((events > 0) & (records["worth"] > 0))


def _summed(earlier: np.ndarray, later: np.ndarray, weights: np.ndarray) -> np.ndarray:
    keys, places = np.unique(earlier * MOST_ITEMS + later, return_inverse=True)
    totals = np.bincount(places, weights, len(keys))
    kept = best_first(totals, MOST_LINKS)
    pairs = np.zeros(len(kept), PAIR)
    pairs["earlier"], pairs["later"] = np.divmod(keys[kept], MOST_ITEMS)
    pairs["weight"] = totals[kept]
    return pairs


def add_digest(layout: Layout, registry: Registry, digest: Digest, share: float) -> bool:
    """Unknown items join while there is room. Returns whether the counts have doubled: time to refresh."""
    rows = registry.admit_spare(digest.items).astype(np.int64)
    known, sums = rows[rows > 0], digest.sums[rows > 0]
    counts, popularity = (share * sums[name].astype(float) for name in ("count", "popularity"))
    layout.catalogue.variants["last_seen"][known] = registry.clock
    # Every item of a link needs a list: an eviction looks for links only to those that have one.
    times = np.maximum(np.ceil(counts), layout.arrays.items["size"][known] == 0)
    times = np.minimum(times, priors.LIST_AFTER[-1]).astype(np.int64)
    for at in range(0, len(known), RESERVE):
        layout.bound.call(add_meetings, known[at : at + RESERVE], times[at : at + RESERVE])
        layout.follow()
    earlier, later = rows[digest.pairs["earlier"]], rows[digest.pairs["later"]]
    linked = (earlier > 0) & (later > 0) & (earlier != later)
    weights = share * digest.pairs["weight"][linked].astype(float)
    layout.bound.call(add_links, earlier[linked], later[linked], weights)

    arrays = layout.arrays
    had = float(arrays.items["count"].sum())
    arrays.items["count"][known] += counts
    arrays.popularity[known] += popularity * arrays.units
    is_new = (arrays.items["first_met"][known] == 0) & (popularity[:, -1] > 0)
    arrays.items["first_met"][known[is_new]] = max(registry.clock, 1)
    # So that what is suddenly popular is shortlisted before the next refresh.
    hottest = best_first(popularity[:, 0], _HOTTEST)
    for row in known[hottest[counts[hottest] > 0]].tolist():
        arrays.latest[arrays.totals["latest"][0] % len(arrays.latest)] = row
        arrays.totals["latest"] += 1
    return int(math.log2(1 + had + counts.sum())) > int(math.log2(1 + had))
