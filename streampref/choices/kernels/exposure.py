"""What the pairs that a user met say of their taste, whichever side won.

Where people come to their pairs themselves, as shoppers do, they mostly compare things that they like. So a
learned multiple of the average of what they were shown is added to their taste. Under a random design that
multiple stays near zero.
"""

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.arrays import ChoiceArrays
from streampref.choices.kernels.cache import SHOWN, place_of, shape_of, slot_size
from streampref.core.jit import subkernel
from streampref.core.jit.simd import LANES, broadcast, load, store
from streampref.core.jit.vectors import dot


@subkernel
def clear_shown(arrays: ChoiceArrays, slot: int) -> None:
    width, arrays.cache.slots[slot].pairs = shape_of(arrays.prior)[1], 0
    for k in range(0, width, LANES):
        store(arrays.cache.memory, place_of(arrays.prior, slot, 0) + SHOWN * width + k, broadcast(0.0))


@subkernel
def add_shown(arrays: ChoiceArrays, slot: int, a: int, b: int) -> None:
    width, memory, vectors = shape_of(arrays.prior)[1], arrays.cache.memory, arrays.items.vectors
    at = place_of(arrays.prior, slot, 0) + SHOWN * width
    for k in range(0, width, LANES):
        pair = load(vectors, a * width + k) + load(vectors, b * width + k) - load(arrays.usual_pair, k)
        store(memory, at + k, load(memory, at + k) + pair)
    arrays.cache.slots[slot].pairs += 1


@subkernel
def exposure_gap(arrays: ChoiceArrays, slot: int) -> float:
    """What a multiple of one would add to the gap that `project` has just worked out."""
    width, cache = shape_of(arrays.prior)[1], arrays.cache
    at = place_of(arrays.prior, slot, 0) + SHOWN * width
    total = dot(cache.memory, at, cache.x, 0, width)
    return arrays.shown_scale * total / (cache.slots[slot].pairs + priors.PRIOR_SHOWN)


def exposure_taste(arrays: ChoiceArrays, slot: int) -> np.ndarray:
    """(width,) what is added to each component's mean."""
    width = arrays.prior.means.shape[1]
    at = slot * slot_size(arrays.prior) + SHOWN * width
    count = arrays.cache.slots["pairs"][slot] + priors.PRIOR_SHOWN
    return arrays.cache.memory[at : at + width] * (
        arrays.live.calibration["exposure"] * arrays.shown_scale / count
    )
