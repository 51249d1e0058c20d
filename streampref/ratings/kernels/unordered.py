"""Learning from histories that are sorted by rating, where the next rating is no test of anything.

A refresh then tunes the model on ratings that it holds out, and a full history is thinned evenly.
Both choose by the fractional part of an irrational multiple of the time, which spreads the choice evenly.
"""

import math

import numpy as np

from streampref.core.history import Log
from streampref.core.jit import kernel, subkernel
from streampref.ratings import priors
from streampref.ratings.kernels.arrays import HISTORY_CUT

_HOLDING, _THINNING, _HALVINGS = math.sqrt(2), (math.sqrt(5) - 1) / 2, 24


@subkernel
def _lot(event: np.void, irrational: float) -> float:
    product = event["time"] * irrational
    return product - math.floor(product)


@subkernel
def is_held_out(event: np.void) -> bool:
    return _lot(event, _HOLDING) < priors.HELD_OUT


@kernel
def thin(log: Log, chain: np.ndarray, owner: int) -> None:
    """If the history is sorted, link the events with the highest lots last, so that a cut is a fair sample.

    `chain` (HISTORY,) is scratch.
    """
    events, person = log.events, log.users[owner]
    length, event, rises, falls = 0, person.newest, False, False
    while event and length < len(chain):
        step = events[event].rating - events[chain[length - 1]].rating if length else 0.0
        rises, falls = rises or step > 0, falls or step < 0
        if rises and falls:
            return
        chain[length], length, event = event, length + 1, events[event].older
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle, below = (low + high) / 2, 0
        for place in range(length):
            below += _lot(events[chain[place]], _THINNING) < middle
        low, high = (middle, high) if below < HISTORY_CUT else (low, middle)
    for kept in range(2):
        for place in range(length - 1, -1, -1):
            if (_lot(events[chain[place]], _THINNING) < high) == kept:
                events[chain[place]].older, event = event, chain[place]
    person.newest = event
