"""An owner who rates on a scale of their own, such as 0 to 100 among stars.

Their ratings are standardised by their own mean and deviation, their *unit*. Like the filter, it is a
function of the history, and it is kept in the tag of the filter's slot.
"""

import math

import numpy as np

from streampref.core.jit import subkernel
from streampref.ratings import priors
from streampref.ratings.scale import LARGEST, Scale, is_stray, restated, standardise


@subkernel
def rating_of(scale: Scale, event: np.void) -> float:
    return restated(scale, event["rating"], event["time"])


@subkernel
def target_of(scale: Scale, tag: np.void, event: np.void) -> float:
    """The standardised rating of an event of the owner whose tag this is."""
    rating = rating_of(scale, event)
    if tag["spread"] > 0 and event["time"] >= tag["since"]:
        return (rating - tag["centre"]) / tag["spread"]
    return standardise(scale, rating)


@subkernel
def _is_rating(scale: Scale, rating: float) -> bool:
    return abs(rating) <= LARGEST and rating != scale.fields[0].code


@subkernel
def _own_stretch(scale: Scale, events: np.ndarray, chain: np.ndarray) -> int:
    """How many of the latest ratings are on another scale: as far back as strays lead the rest by most.

    One value, however often it is given, is a code and no scale.
    """
    lead = best = stretch = 0
    length, first, varied = len(chain), math.nan, False
    for place in range(length):
        rating = rating_of(scale, events[chain[place]])
        if not is_stray(scale, rating):
            lead -= 1
        elif _is_rating(scale, rating):
            first = rating if math.isnan(first) else first
            lead, varied = lead + 1, varied or rating != first
            if varied and lead > best:
                best, stretch = lead, place + 1
    if best >= priors.OWN_SCALE_LEAD and length - stretch >= priors.OWN_SCALE_LEAD:
        return stretch
    return length if best >= 2 and length - stretch < priors.OWN_SCALE_LEAD else 0


@subkernel
def settle_unit(scale: Scale, tag: np.void, events: np.ndarray, chain: np.ndarray) -> int:
    """Write the unit of the events in `chain` to `tag`, and drop the strays. Returns how many are left."""
    length = len(chain)
    stretch, kept, count, squares = _own_stretch(scale, events, chain), 0, 0, 0.0
    tag["centre"], tag["low"], tag["high"] = 0.0, math.inf, -math.inf
    for place in range(length):
        rating = rating_of(scale, events[chain[place]])
        if place < stretch and _is_rating(scale, rating):
            count, step = count + 1, rating - tag["centre"]
            tag["centre"] += step / count
            squares += step * (rating - tag["centre"])
            tag["low"], tag["high"] = min(tag["low"], rating), max(tag["high"], rating)
            tag["since"] = events[chain[place]].time
        elif is_stray(scale, rating):
            continue
        chain[kept] = chain[place]
        kept += 1
    tag["spread"] = math.sqrt(squares / max(count, 1))
    return kept
