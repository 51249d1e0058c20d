"""The filters of the users who are not at hand, packed, so that a history need not be replayed.

A filter comes back to the bit. Only its possible components are kept, and of each covariance only the rows so
far or one triangle. Room is handed out until it runs out, and all is free again after `clear`.
"""

from typing import Any, NamedTuple

import numpy as np

from streampref.choices.kernels.cache import (
    BASE,
    EXTRA,
    FIRST_ROW,
    MOST_ROWS,
    OWN,
    SHOWN,
    SLOT,
    FilterCache,
    Prior,
    has_base,
    place_of,
    shape_of,
    size_of,
)
from streampref.core.jit import subkernel
from streampref.core.jit.simd import LANES, aligned_zeros, load, prefetch, store

_MOST_USERS, _SPARE_USERS = 1 << 17, 1024
_MOST_FLOATS, _MOST_FOR_SHORT = 96 << 20, 12 << 20
"""A short history is soon replayed, so it gets room only while little is taken, and users are few."""
_LEAST_LENGTH = 2
_PLACE = np.dtype([(name, "i8") for name in ("edition", "at", "room")])


class Shelf(NamedTuple):
    """A user has the place of their row, modulo the number of places."""

    slots: np.ndarray  # (places,) SLOT
    places: np.ndarray  # (places,) _PLACE: a stretch of the memory, if its edition is the present one
    top: np.ndarray  # (1,) _PLACE: the present edition, and how much is taken
    memory: np.ndarray  # flat float32; what is never used takes none


def _room_of(prior: Prior) -> int:
    """The floats that one component may need."""
    width, size = prior.means.shape[1], prior.dims + EXTRA
    return width + max((MOST_ROWS - 1) * width, (size * (size + 1) // 2 // LANES + 2) * LANES)


room_of = subkernel(_room_of)


def clear(shelf: Shelf) -> None:
    shelf.top[0] = shelf.top.item(0)[0] + 1, 0, 0


def shelf_for(prior: Prior, users: int, old: Shelf | None) -> Shelf:
    """With room for as many users again, up to a limit. It may be the old one, so `clear` it before use."""
    places = min(2 * users + _SPARE_USERS, _MOST_USERS)
    floats = min(places * len(prior.means) * _room_of(prior), _MOST_FLOATS)
    if old and len(old.places) >= places and len(old.memory) >= floats:
        return old
    places, floats = min(2 * places, _MOST_USERS), min(2 * floats, _MOST_FLOATS)
    return Shelf(np.zeros(places, SLOT), np.zeros(places, _PLACE), np.zeros(1, _PLACE), aligned_zeros(floats))


@subkernel
def is_current(state: Any, user: int, time: int, replayed: int, assigned: int) -> bool:
    return (
        state.user == user
        and state.time == time
        and state.replayed == replayed
        and state.assigned == assigned
    )


@subkernel
def holds(shelf: Shelf, user: int, time: int, replayed: int, assigned: int) -> bool:
    place = user % len(shelf.places)
    is_taken = shelf.places[place].edition == shelf.top[0].edition
    return is_taken and is_current(shelf.slots[place], user, time, replayed, assigned)


@subkernel
def prefetch_filter(shelf: Shelf, user: int) -> bool:
    """Whether the user's place is taken, most likely by them."""
    place = shelf.places[user % len(shelf.places)]
    if place.edition != shelf.top[0].edition:
        return False
    prefetch(shelf.slots, user % len(shelf.places))
    for line in range(16):
        prefetch(shelf.memory, place.at + line * LANES)
    return True


@subkernel
def _move(packed: np.ndarray, at: int, memory: np.ndarray, start: int, count: int, packs: bool) -> int:
    """Copy whole vectors either way, and return the next place in `packed`."""
    for k in range(0, count, LANES):
        if packs:
            store(packed, at + k, load(memory, start + k))
        else:
            store(memory, start + k, load(packed, at + k))
    return at + count


@subkernel
def _transfer(prior: Prior, cache: FilterCache, packed: np.ndarray, at: int, packs: bool) -> None:
    (components, width), size, state, memory = shape_of(prior), size_of(prior), cache.slots[OWN], cache.memory
    at = _move(packed, at, memory, place_of(prior, OWN, 0) + SHOWN * width, width, packs)
    for c in range(components):
        if state.membership[c] > 0:
            start = place_of(prior, OWN, c)
            at = _move(packed, at, memory, start, width, packs)
            if not has_base(prior, state.length, c):
                at = _move(packed, at, memory, start + FIRST_ROW * width, state.length * width, packs)
                continue
            base = start + BASE * width
            for i in range(size):
                at = _move(packed, at, memory, base + i * width, i + 1, packs)
            for i in range(0 if packs else size):
                for k in range(i + 1, size):
                    memory[np.uint64(base + i * width + k)] = memory[np.uint64(base + k * width + i)]
                for k in range(size, width):
                    memory[np.uint64(base + i * width + k)] = 0


@subkernel
def put_away(prior: Prior, cache: FilterCache, shelf: Shelf) -> None:
    """Keep the filter in the slot OWN, if it is worth the room."""
    state, top, room = cache.slots[OWN], shelf.top[0], shape_of(prior)[1]
    is_short = state.length < MOST_ROWS
    if state.replayed < _LEAST_LENGTH or (is_short and len(shelf.places) == _MOST_USERS):
        return
    if holds(shelf, state.user, state.time, state.replayed, state.assigned):
        return
    for c in range(len(prior.means)):
        room += room_of(prior) * (state.membership[c] > 0)
    place = shelf.places[state.user % len(shelf.places)]
    if place.edition != top.edition or place.room < room:
        if top.at + room > min(len(shelf.memory), _MOST_FOR_SHORT if is_short else _MOST_FLOATS):
            return
        place.edition, place.at, place.room = top.edition, top.at, room
        top.at += room
    shelf.slots[state.user % len(shelf.places)] = state
    _transfer(prior, cache, shelf.memory, place.at, True)


@subkernel
def take_out(prior: Prior, cache: FilterCache, shelf: Shelf, user: int) -> None:
    """Into the slot OWN. The shelf `holds` the user."""
    cache.slots[OWN] = shelf.slots[user % len(shelf.places)]
    _transfer(prior, cache, shelf.memory, shelf.places[user % len(shelf.places)].at, False)
