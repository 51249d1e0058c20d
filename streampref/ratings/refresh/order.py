"""Telling a stream that is sorted by rating or grouped by subject, as exports often are,
from one in order of time.
"""

import numpy as np

from streampref.ratings import priors
from streampref.ratings.kernels.arrays import RatingArrays


def _latest_stretch(arrays: RatingArrays) -> tuple[int, bool]:
    """How many ratings can be judged since the last verdict, and whether they are sorted.

    They are if the ratings of each owner, or of each subject, nearly always move the same way.
    """
    totals, contrary = arrays.moves.sum(1), arrays.moves.min(1)
    count = arrays.filters.log.pool["clock"].item() - arrays.watch["judged"].item()
    enough = totals >= np.where(contrary, priors.LEAST_MOVES, priors.LEAST_ONE_WAY)
    one_way = bool((enough & (contrary <= priors.CONTRARY_MOVES * totals)).any())
    # One side may have many moves, in no order, before the sorted side has enough.
    unsure = ((totals > 0) & (contrary == 0)).any() and count < priors.LONGEST_DOUBT
    return (count if one_way or (enough.any() and not unsure) else 0), one_way


def sorted_ratings(arrays: RatingArrays) -> int:
    count, one_way = _latest_stretch(arrays)
    return arrays.watch["sorted"].item() + count * one_way


def _is_grouped(arrays: RatingArrays, count: int) -> bool:
    """Whether each subject's ratings come together. The stream then tests nothing but new subjects."""
    watch = arrays.watch[0]
    together = watch["stays"] > count / 2 and watch["returns"] <= priors.RETURNS * count
    return bool(together and np.count_nonzero(arrays.filters.subjects["count"]) >= priors.LEAST_GROUPS)


def judge(arrays: RatingArrays, window: int | None) -> bool:
    """Close the latest stretch, in place. Returns whether too many ratings were put in order to trust it."""
    watch, (count, one_way) = arrays.watch[0], _latest_stretch(arrays)
    if count:
        watch["judged"] += count
        watch["sorted"] += count * one_way
        weight = count / min(watch["judged"], max(window or np.inf, count))
        watch["ordered_share"] += weight * ((one_way or _is_grouped(arrays, count)) - watch["ordered_share"])
        arrays.moves[:] = watch["stays"] = watch["returns"] = 0
    return bool(watch["ordered_share"] > priors.ORDERED_SHARE)
