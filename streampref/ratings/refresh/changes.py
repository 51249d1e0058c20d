"""A lasting change of the scale, as from stars to points out of 100.

The kernel only suspects one, since one user or one item can look the same for a while. Once it is confirmed,
the old ratings keep their standard form, so that all that was learned from them still holds.
"""

import logging

import numpy as np

from streampref.ratings import priors
from streampref.ratings.kernels.arrays import RatingArrays
from streampref.ratings.refresh import samples
from streampref.ratings.refresh.rescaling import bulk, fit_scale, is_suspect
from streampref.ratings.scale import Scale, are_ratings, new_scale

log = logging.getLogger(__name__)


def changed_scale(arrays: RatingArrays) -> Scale | None:
    """The new scale, if a suspected change is confirmed. One that is refuted is no longer suspected."""
    if not is_suspect(arrays):
        return None
    filters, watch = arrays.filters, arrays.watch[0]
    start, clock = int(watch["suspect_since"]), filters.log.pool["clock"].item()
    new = samples.by_owner(filters, start, clock, latest=True)
    new = new[are_ratings(filters.scale, new["rating"])]
    if not _is_widespread(arrays, new) and clock - start < priors.LONGEST_SUSPICION:
        return None
    fields = filters.scale.fields[0]
    old = np.sort(samples.spaced(filters, int(fields["since"]), start))
    old = old[(old >= fields["floor"]) & (old <= fields["ceiling"])]
    low, high = bulk(old)[:2] if len(old) >= priors.LEAST_CHANGED else (fields["bottom"], fields["top"])
    if _is_widespread(arrays, new) and _differs(new, low, high, fields):
        return _succeeding(filters.scale, new, start, low, high)
    watch["suspicion"] = 0
    return None


def _is_widespread(arrays: RatingArrays, new: np.ndarray) -> bool:
    """Whether they come from many owners and subjects, or from most of the few that there are."""
    counts = arrays.filters.log.users["count"][1:], arrays.filters.subjects["count"]
    return len(new) >= priors.LEAST_CHANGED and all(
        len(np.unique(new[side])) >= min(priors.WITNESSES, priors.MOST_OF * np.count_nonzero(known))
        for side, known in zip(("owner", "parent"), counts, strict=True)
    )


def _differs(new: np.ndarray, low: float, high: float, fields: np.void) -> bool:
    """Whether most owners now rate outside the old range, or all within a small part of it."""
    ratings = new["rating"]
    steps = np.diff(ratings)
    if min((steps > 0).sum(), (steps < 0).sum()) <= priors.CONTRARY_MOVES * np.count_nonzero(steps):
        return False  # one value, or a sorted file
    _, owner, counts = np.unique(new["owner"], return_inverse=True, return_counts=True)
    outside = (ratings < low) | (ratings > high)
    if np.average(outside, weights=1 / counts[owner]) > priors.OUTSIDE_SHARE:
        # A new scale leaves the old range by many values. One code does not, unless it comes with another.
        values = np.unique(ratings[outside], return_counts=True)[1]
        return bool(values.max() < priors.ONE_VALUE * values.sum())
    bottom, top = bulk(np.sort(ratings))[:2]
    moved = abs(np.median(ratings) - fields["centre"]) > fields["spread"]
    return moved and top - bottom < priors.SHRUNK_SPAN * (high - low) and len(np.unique(ratings)) > 2


def _succeeding(old: Scale, new: np.ndarray, start: int, low: float, high: float) -> Scale:
    # The suspicion may have begun a few ratings early.
    first, rest = np.split(new, [priors.EARLY_SUSPICION])
    values, rest = first["rating"], rest["rating"]
    stale = (values >= low) & (values <= high) & ((values < rest.min()) | (values > rest.max()))
    since, scale = first["time"][stale].max(initial=start), new_scale()
    fit_scale(scale, new["rating"][new["time"] > since])
    before, fields = old.fields[0], scale.fields[0]
    fields["since"], fields["changes"] = since, before["changes"] + 1
    scale.eras[0], scale.eras[1:] = (since, before["centre"], before["spread"]), old.eras[:-1]
    log.warning(
        "the scale of the ratings changed after rating %d, from about %g to %g, to about %g to %g;"
        " the earlier ratings are now read on the new one",
        *(since, low, high, fields["low"], fields["high"]),
    )
    return scale
