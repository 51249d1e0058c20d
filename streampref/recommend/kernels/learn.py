"""Learning an interaction: the user's history, the item's popularity, and the links between neighbours.

An item's list of neighbours is a hash table with buckets of one cache line. A link that finds its bucket full
wears down the weakest there, as in Misra and Gries's count of frequent items, so strong links stay.
"""

from typing import Any

import numpy as np

from streampref.core.history import append, trim_user
from streampref.core.jit import kernel, shared_kernel, subkernel
from streampref.core.jit.simd import prefetch
from streampref.recommend.kernels.arrays import RecommendArrays, item_of, link_unit
from streampref.recommend.priors import (
    HALF_LIVES,
    HISTORY,
    HISTORY_SLACK,
    LIST_AFTER,
    LIST_SIZES,
    MOST_LINKS,
    NEAR,
    RESCALE_EVERY,
)

BUCKET = 8
_GROWTHS = tuple(2 ** (1 / half_life) for half_life in HALF_LIVES)
_CLOSENESS = tuple((1 + gap) ** -0.5 for gap in range(NEAR))
_NOTHING, _MOST_TIMES = 1e-4, 65_535


@subkernel
def bucket_of(start: int, size: int, item: int) -> int:
    return start + ((int(item) * 0x9E3779B1 >> 16) & (size - BUCKET))


@subkernel
def _add(links: np.ndarray, bucket: int, item: int, weight: float) -> None:
    """A negative weight takes back an earlier one."""
    found, weakest, least = -1, bucket, links[bucket].weight
    for at in range(bucket, bucket + BUCKET):
        found = at if links[at].item == item else found
    if found < 0:
        if weight <= 0:
            return
        for at in range(bucket + 1, bucket + BUCKET):
            weakest = at if links[at].weight < least else weakest
            least = min(least, links[at].weight)
        found = weakest
        if weight >= least:
            links[found].item, links[found].weight = item, weight
            return
        weight = -weight
    links[found].weight += weight
    if links[found].weight < -weight * _NOTHING:
        links[found].item, links[found].weight = 0, 0


@subkernel
def add_link(arrays: RecommendArrays, source: int, target: int, weight: float) -> None:
    owner = arrays.items[source]
    if owner.size:
        _add(arrays.links, bucket_of(owner.start, owner.size, target), target, weight)
        owner.total = max(owner.total + weight, 0.0)


@kernel
def tend_list(owner: Any, links: np.ndarray, totals: Any, unit: float) -> None:
    """Count a meeting. Give the item a longer list if it has earned one, and halve a heavy one."""
    owner.meetings = min(owner.meetings + 1, LIST_AFTER[-1])
    for step in range(len(LIST_SIZES)):
        size = LIST_SIZES[step]
        if owner.meetings >= LIST_AFTER[step] and owner.size < size:
            for at in range(owner.start, owner.start + owner.size):
                link = links[at]
                if link.item:
                    _add(links, bucket_of(totals.links, size, link.item), link.item, link.weight)
            owner.start, owner.size = totals.links, size
            totals.links += size
    if owner.total > MOST_LINKS * unit:
        owner.total /= 2
        for at in range(owner.start, owner.start + owner.size):
            links[at].weight /= 2


@subkernel
def _pass_time(arrays: RecommendArrays) -> None:
    """Call once the clock has ticked."""
    units, clock, popularity = arrays.units, arrays.log.pool[0].clock, arrays.popularity
    for h in range(len(HALF_LIVES)):
        units[h] *= _GROWTHS[h]
    if clock >= arrays.totals[0].rescaled + RESCALE_EVERY:
        for row in range(len(popularity)):
            for h in range(len(HALF_LIVES)):
                if popularity[row, h]:
                    left = popularity[row, h] / units[h]
                    popularity[row, h] = left if left > _NOTHING else 0.0
        units[:] = 1
        arrays.totals[0].rescaled = clock


@subkernel
def _take_back(arrays: RecommendArrays, event: int) -> None:
    """Remove an event from its item's popularity."""
    record = arrays.log.events[event]
    age, item = arrays.log.pool[0].clock - record.time, record.item
    arrays.items[item].count = max(arrays.items[item].count - record.worth, 0.0)
    for h in range(0 if record.on_page else len(HALF_LIVES)):
        left = arrays.popularity[item, h] - record.worth * arrays.units[h] * 0.5 ** (age / HALF_LIVES[h])
        arrays.popularity[item, h] = left if left > _NOTHING * arrays.units[h] else 0.0


@subkernel
def _link_back(arrays: RecommendArrays, item: int, event: int, worth: float) -> None:
    """Link an item both ways with those of `event` and of the same user's events before it."""
    events, chain, count = arrays.log.events, arrays.chain, 0
    while event and count < NEAR:
        other = item_of(arrays, event) if events[event].worth > 0 else 0
        chain[count] = other = 0 if other == item else other
        prefetch(
            arrays.links, bucket_of(arrays.items[other].start, max(arrays.items[other].size, BUCKET), item)
        )
        prefetch(arrays.links, bucket_of(arrays.items[item].start, arrays.items[item].size, other))
        event, count = events[event].older, count + 1
    for gap in range(count):
        if chain[gap]:
            add_link(arrays, chain[gap], item, worth * _CLOSENESS[gap])
            add_link(arrays, item, chain[gap], worth * _CLOSENESS[gap])


@subkernel
def _unlink_repeat(arrays: RecommendArrays, user: int, item: int) -> tuple[float, int, bool]:
    """Free the item's event, if it is among the user's last. Returns its worth, times and `on_page`."""
    events, person, pool = arrays.log.events, arrays.log.users[user], arrays.log.pool[0]
    newer, event = 0, person.newest
    for _ in range(NEAR):
        record = events[event]
        if record.item == item and item_of(arrays, event):
            found = float(record.worth), int(record.times), bool(record.on_page)
            _take_back(arrays, event)
            if newer:
                events[newer].older = record.older
            else:
                person.newest = record.older
            events[event] = events[0]
            events[event].older, pool.free = pool.free, event
            person.count -= 1
            return found
        newer, event = event, record.older
    return 0.0, 0, True


@shared_kernel
def meet(arrays: RecommendArrays, user: int, item: int, worth: float, on_page: bool) -> None:
    """A repeat replaces the user's recent event with the item, so reloading a page makes nothing popular.

    A click on a page adds no popularity: that would reward what was shown, and the page says more.
    """
    log, had, times = arrays.log, 0.0, 0
    if user:
        had, times, was_on_page = _unlink_repeat(arrays, user, item)
        worth, on_page = (max(worth, had) if worth > 0 else 0.0), on_page and was_on_page
    before = log.users[user].newest
    record = log.events[append(log, user)]
    record.item, record.worth, record.on_page = item, worth, on_page
    record.times = min(times + 1, _MOST_TIMES)
    arrays.variants[item].last_seen = record.time
    _pass_time(arrays)
    arrays.items[item].count += record.worth
    if worth > 0:
        arrays.latest[arrays.totals[0].latest % len(arrays.latest)] = item
        arrays.totals[0].latest += 1
    if worth > 0 and not (on_page or arrays.items[item].first_met):
        arrays.items[item].first_met = record.time
    for h in range(0 if on_page else len(HALF_LIVES)):
        arrays.popularity[item, h] += record.worth * arrays.units[h]
    if user and worth > had:
        unit = link_unit(record.time)
        tend_list(arrays.items[item], arrays.links, arrays.totals[0], unit)
        _link_back(arrays, item, before, (worth - had) * unit)
    if log.users[user].count > HISTORY + HISTORY_SLACK:
        trim_user(log, user, record.time, HISTORY)


@kernel
def meet_many(arrays: RecommendArrays, users: np.ndarray, items: np.ndarray, worths: np.ndarray) -> None:
    for at in range(len(users)):
        meet(arrays, users[at], items[at], worths[at], False)


@subkernel
def see_page(arrays: RecommendArrays, user: int, items: np.ndarray) -> None:
    """A page takes one tick of the clock, and no room in the history."""
    pool = arrays.log.pool[0]
    pool.clock += 1
    _pass_time(arrays)
    arrays.log.users[user].last_seen = pool.clock
    for item in items:
        arrays.variants[item].last_seen = pool.clock


@kernel
def unlearn(arrays: RecommendArrays, user: int) -> None:
    """Take a user's history out of the popularity and the links, and leave it worth nothing."""
    events = arrays.log.events
    event = arrays.log.users[user].newest
    while event:
        item = item_of(arrays, event)
        if item and events[event].worth > 0:
            _take_back(arrays, event)
            _link_back(
                arrays, item, events[event].older, -events[event].worth * link_unit(events[event].time)
            )
        events[event].worth = 0
        event = events[event].older
