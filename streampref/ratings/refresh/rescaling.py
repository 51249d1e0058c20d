"""Fitting the scale to the stored ratings."""

import logging
from typing import NamedTuple

import numpy as np

from streampref.ratings import priors
from streampref.ratings.kernels.arrays import RatingArrays
from streampref.ratings.refresh import samples
from streampref.ratings.scale import GRID_LEVELS, MAX_LEVELS, Scale, nearest

log = logging.getLogger(__name__)


class Conversion(NamedTuple):
    """Turns a standardised rating `y` of the old scale into `slope * y + offset`; all zero after a break."""

    slope: float
    offset: float


_SAME = Conversion(1.0, 0.0)


def is_suspect(arrays: RatingArrays) -> bool:
    """Whether a scale that has held for a while may have changed."""
    watch, fields = arrays.watch[0], arrays.filters.scale.fields[0]
    held = fields["settled"] and watch["suspect_since"] - fields["since"] >= priors.LEAST_CHANGED
    return bool(held and watch["suspicion"] > priors.SUSPICION and not arrays.filters.hyper["unordered"][0])


def refit(arrays: RatingArrays, unordered: bool) -> Conversion:
    """Fit the scale, in place, to the ratings since it last changed."""
    filters, fields = arrays.filters, arrays.filters.scale.fields[0]
    clock, since = filters.log.pool["clock"].item(), int(fields["since"])
    # Ratings that may turn out to be on a new scale must not blur the old one.
    until = int(arrays.watch["suspect_since"][0]) if is_suspect(arrays) else clock
    sample = samples.spaced(filters, since, until)
    odd = np.isfinite(fields["code"]) or (len(sample) and _far_out(sample, np.inf).any())
    if odd and len(records := samples.by_owner(filters, since, until)):
        sample = _usual(fields, records)
    if not len(sample):
        return _SAME
    held = fields["settled"] and clock - since >= priors.SAMPLE_RATINGS and not unordered
    conversion = fit_scale(filters.scale, sample)
    if held and not conversion.slope:
        fields["changes"] += 1
        log.warning(
            "the ratings now span %g to %g, and the items' biases are learned anew",
            fields["low"],
            fields["high"],
        )
    # Soon after a change, the biases still rest on the old ratings, whose standard form stays as it is.
    return _SAME if conversion.slope and 2 * since > clock else conversion


def fit_scale(scale: Scale, sample: np.ndarray) -> Conversion:
    fields, sample = scale.fields[0], np.sort(sample)
    low, high, typical, count = bulk(sample)
    margin = (high - low or typical) * (priors.FENCE + priors.SMALL_SAMPLE_FENCE / count)
    fields["floor"], fields["ceiling"] = low - margin, high + margin
    sample = sample[(sample >= fields["floor"]) & (sample <= fields["ceiling"])]
    _recount(scale, sample)
    fields["bottom"], fields["top"] = fields["low"], fields["high"]
    return _recentre(fields, sample)


def _middle(ordered: np.ndarray) -> tuple[float, float]:
    """The median, and the typical distance from it of the ratings that differ from it."""
    middle = min(ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2], key=abs)
    others = np.sort(np.abs(ordered[ordered != middle] - middle))
    # One odd rating among equal ones cannot vouch for itself.
    return middle, others[(len(others) - 1) // 2] if len(others) > 1 else max(abs(middle), 1.0)


def bulk(ordered: np.ndarray) -> tuple[float, float, float, int]:
    """The ends of the trimmed sample, the typical distance, and how many ratings are not absurd."""
    middle, typical = _middle(ordered)
    plausible = ordered[np.abs(ordered - middle) <= priors.ABSURD * typical]
    cut = len(plausible) // priors.TRIMMED_SHARE
    return plausible[cut], plausible[-1 - cut], typical, len(plausible)


def _far_out(ratings: np.ndarray, code: float) -> np.ndarray:
    """A rating between zero and the others is on their scale, however close together they are."""
    others = ratings[ratings != code]
    middle, typical = _middle(np.sort(others if len(others) else ratings))
    reach = priors.FAR_OUT * typical
    return (ratings < min(middle - reach, 0)) | (ratings > max(middle + reach, 0))


def _usual(fields: np.void, records: np.ndarray) -> np.ndarray:
    """The ratings, less those far out that an owner's own scale, a code or one subject explains.

    Any others stay, since a long tail is part of the scale. A code is noted in the scale's `fields`.
    """
    ratings, code = records["rating"], fields["code"]
    far, coded = _far_out(ratings, code), ratings == code
    foreign = _foreign(records, far)
    foreign &= foreign.mean() < 1 / 2
    _, parent = np.unique(records["parent"], return_inverse=True)
    counts, sizes = np.bincount(parent, far & ~coded & ~foreign), np.bincount(parent, ~foreign)
    apart = far & (counts >= np.maximum((1 - priors.RUN_LAPSE) * sizes, priors.LEAST_CODES))[parent]
    usual = ~foreign & ~apart
    codes = _codes(ratings[far & usual], ratings[~far & usual])
    coded |= np.isin(ratings, codes)
    if foreign.any() and (ratings == code).any() and foreign[ratings == code].mean() > 1 / 2:
        fields["code"] = np.inf
    elif len(codes) and np.isinf(code) and (ratings == codes[0]).sum() >= priors.WITNESSES:
        fields["code"] = code = codes[0]
        log.warning("ratings of %g lie far from the others, and are taken as a code and not learned", code)
    if (far & usual & ~coded).sum() > priors.TAIL_SHARE * (far & ~coded).sum():
        return ratings[~coded]
    if foreign.any():
        fields["distinct"] = 0  # their first ratings may have passed for levels
    return ratings[usual & ~coded]


def _foreign(records: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Marks the owners who give several values far out: much of the time, or nearly always of late."""
    order = np.argsort(records["owner"], kind="stable")
    _, owner, sizes = np.unique(records["owner"][order], return_inverse=True, return_counts=True)
    ratings, far, last = records["rating"][order], far[order], np.zeros(len(sizes))
    last[owner[far]] = ratings[far]
    late = np.cumsum(sizes)[owner] - np.arange(len(owner)) <= priors.OWN_SCALE_LEAD + 1
    often = np.bincount(owner, far) >= priors.FOREIGN_SHARE * sizes
    lately = np.bincount(owner, far & late) >= priors.OWN_SCALE_LEAD
    varied = np.bincount(owner, far & (ratings != last[owner])) > 0
    return (varied & (often | lately))[owner][np.argsort(order)]


def _codes(far: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The few values, commonest first, that make up nearly all of `far` and have no other close by."""
    values, counts = np.unique(far, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: priors.MOST_CODES]
    commonest = commonest[counts[commonest] >= priors.LEAST_CODES]
    if counts[commonest].sum() < priors.ONE_VALUE * len(far) or not len(near):
        return values[:0]
    codes, others, middle = values[commonest], np.append(values, near), np.median(near)
    # Where a long tail ends, or on another scale, there are values on the way out.
    reached = (others - middle) / (codes[:, None] - middle)
    return codes[:0] if ((reached > priors.ON_THE_WAY[0]) & (reached < priors.ON_THE_WAY[1])).any() else codes


def _recount(scale: Scale, ordered: np.ndarray) -> None:
    """Set the range and the levels to those of the sample, and of earlier ratings that are not outliers."""
    fields = scale.fields[0]
    known = scale.levels[: fields["distinct"]]
    if fields["distinct"] > MAX_LEVELS:
        known = np.append(known, [fields["low"], fields["high"]])
    kept = known[(known >= fields["floor"]) & (known <= fields["ceiling"])]
    levels = np.union1d(kept, ordered)
    fields["low"], fields["high"] = levels[0], levels[-1]
    fields["distinct"] = min(len(levels), MAX_LEVELS + 1)
    scale.levels[:] = scale.counts[:] = 0
    if len(levels) > MAX_LEVELS:
        scale.levels[:] = levels[0]
        levels = np.linspace(levels[0], levels[-1], GRID_LEVELS)
    else:
        scale.levels[: len(levels)] = levels
    scale.counts[: len(levels)] = np.bincount(nearest(levels, ordered), minlength=len(levels))


def _recentre(fields: np.void, ordered: np.ndarray) -> Conversion:
    span = ordered[-1] - ordered[0]
    if span == 0 and fields["settled"] and fields["low"] < fields["high"]:
        return _SAME
    centre = ordered.mean() if span else ordered[0]
    spread = span * ((ordered - centre) / span).std() if span else max(abs(centre), 1.0)
    with np.errstate(over="ignore"):  # which is a break like any other
        slope, offset = fields["spread"] / spread, (fields["centre"] - centre) / spread
    most = priors.SCALE_BREAK
    comparable = fields["settled"] and span and 1 / most < slope < most and abs(offset) < most
    if comparable and abs(slope - 1) < priors.SCALE_SLACK and abs(offset) < priors.SCALE_SLACK:
        return _SAME
    fields["centre"], fields["spread"], fields["settled"] = centre, spread, span > 0
    return Conversion(slope, offset) if comparable else Conversion(0.0, 0.0)
