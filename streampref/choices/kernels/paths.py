"""An answer that orders several items, as a path of comparisons that changes one item at a time."""

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_LOSER, SAME_WINNER, TIE
from streampref.core.jit import kernel, subkernel
from streampref.core.limits import MAX_ALTERNATIVES

WINNER, LOSER, KIND, _ORDER, _KEY = range(5)
_PRIME, _PART = (1 << 31) - 1, 2 * MAX_ALTERNATIVES


def new_path() -> np.ndarray:
    return np.zeros((5, 2 * MAX_ALTERNATIVES), np.int64)


@subkernel
def _shuffle(path: np.ndarray, count: int, seed: int) -> None:
    """Fisher and Yates', by Lehmer's generator. The seed is squared, since seeds come in even steps."""
    state = (seed % _PRIME + 1) * 1103515245 % _PRIME
    state = state * state % _PRIME
    for i in range(1, count):
        state = state * 48271 % _PRIME
        j = state * (i + 1) // _PRIME
        path[_ORDER, i], path[_ORDER, j] = path[_ORDER, j], path[_ORDER, i]


@subkernel
def _sort(levels: np.ndarray, seed: int, path: np.ndarray) -> None:
    """Put the positions in order of their keys: a part of the answer, and then a level."""
    count, last, above = len(levels), 0, 0
    for i in range(count):
        path[_ORDER, i], last = i, max(last, int(levels[i]))
    for i in range(count):
        above += levels[i] < last
    # Any random subset of a ranking is a ranking, which a stretch of it is not.
    parts = -(-count // priors.MOST_RANKED) if last > 1 else 1
    # The path treats the items of a place unequally, which must not follow the order that they came in.
    if parts > 1 or above > last:
        _shuffle(path, count, seed)
    for i in range(count):
        position, place = path[_ORDER, i], i
        key = i % parts * _PART + int(levels[position])
        while place and path[_KEY, place - 1] > key:
            path[_ORDER, place], path[_KEY, place] = path[_ORDER, place - 1], path[_KEY, place - 1]
            place -= 1
        path[_ORDER, place], path[_KEY, place] = position, key


@subkernel
def _end_of(path: np.ndarray, start: int, stop: int, unit: int) -> int:
    """Of the place that begins at `start`, or with the unit _PART of the part."""
    end = start
    while end < stop and path[_KEY, end] // unit == path[_KEY, start] // unit:
        end += 1
    return end


@subkernel
def _add(path: np.ndarray, length: int, winner: int, loser: int, kind: int) -> int:
    path[WINNER, length], path[LOSER, length] = path[_ORDER, winner], path[_ORDER, loser]
    path[KIND, length] = kind
    return length + 1


@kernel
def trace_path(levels: np.ndarray, seed: int, path: np.ndarray) -> int:
    """Join each place to the next, and return the number of comparisons.

    levels (items,): each one's place, from 0. `path` gets positions in them as its WINNER and LOSER.
    """
    _sort(levels, seed, path)
    length = stop = 0
    while stop < len(levels):
        start, stop = stop, _end_of(path, stop, len(levels), _PART)
        middle, kind = _end_of(path, start, stop, 1), FIRST
        if middle == stop == start + 2:
            length = _add(path, length, start, start + 1, TIE)
        while middle < stop:
            end = _end_of(path, middle, stop, 1)
            winners, losers, i, j = middle - start, end - middle, 0, 0
            for _ in range(winners + losers - 1):
                length = _add(path, length, middle - 1 - i, middle + j, kind)
                if (j + 1) * winners < (i + 1) * losers:
                    j, kind = j + 1, SAME_WINNER
                else:
                    i, kind = i + 1, SAME_LOSER
            start, middle, kind = middle, end, NEXT_WINNER
    return length


def path_length(levels: list[int]) -> int:
    """What `trace_path` will return; or 0 for a tie of all, or a ranking that it will split."""
    last = max(levels)
    if not last or (last > 1 and len(levels) > priors.MOST_RANKED):
        return 0
    return 2 * len(levels) - levels.count(0) - levels.count(last) - last
