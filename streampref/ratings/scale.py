"""The rating scale, found from the ratings: its centre, spread, range and levels.

A rating far outside the others is an *outlier*. One that continues a long tail counts as the nearest end of
the range. One that lies further out is a *stray*, and is kept but not learned.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from streampref.core.codec import Float64, require, require_within
from streampref.core.jit import subkernel
from streampref.ratings import priors

MAX_LEVELS = 32
"""A scale with more distinct ratings than this is continuous."""
GRID_LEVELS = 11
"""Evenly spaced levels stand for a continuous scale."""

LARGEST = 1e100
"""Nothing larger is a rating on any scale."""

_ERAS = 8
_ERA = np.dtype([("until", "i8"), ("centre", "f8"), ("spread", "f8")])

_FIELDS = np.dtype(
    [
        ("centre", "f8"),
        ("spread", "f8"),
        ("floor", "f8"),  # ratings beyond floor and ceiling are outliers, and count as bottom or top
        ("ceiling", "f8"),
        ("bottom", "f8"),
        ("top", "f8"),
        ("low", "f8"),  # the range so far; unlike the fields above, it moves between refreshes
        ("high", "f8"),
        ("distinct", "i8"),  # up to MAX_LEVELS + 1
        ("settled", "i8"),  # whether the spread has been measured, which takes two distinct ratings
        ("code", "f8"),  # a value that stands for something else, such as "no answer"; or infinity
        ("since", "i8"),  # ratings up to this time were given on an earlier scale
        ("changes", "i8"),
    ]
)


class Scale(NamedTuple):
    fields: Annotated[np.ndarray, _FIELDS, "1"]
    levels: Annotated[Float64, "levels"]  # the distinct ratings, or the grid
    counts: Annotated[Float64, "levels"]  # of each level in the last sample
    eras: Annotated[np.ndarray, _ERA, str(_ERAS)]  # the earlier scales, latest first

    def validate(self) -> None:
        require("levels", len(self.levels) == MAX_LEVELS)
        require_within("levels", self.fields["distinct"], MAX_LEVELS + 1)


def new_scale() -> Scale:
    fields = np.zeros(1, _FIELDS)
    fields["spread"], fields["floor"], fields["ceiling"], fields["code"] = 1, -LARGEST, LARGEST, np.inf
    return Scale(fields, np.zeros(MAX_LEVELS), np.zeros(MAX_LEVELS), np.zeros(_ERAS, _ERA))


@subkernel
def restated(scale: Scale, rating: float, time: int) -> float:
    """What a rating that was given at `time` comes to on the present scale."""
    fields, era = scale.fields[0], 0
    if time > fields.since:
        return rating
    while era + 1 < _ERAS and time <= scale.eras[era + 1].until:
        era += 1
    return fields.centre + fields.spread * ((rating - scale.eras[era].centre) / scale.eras[era].spread)


@subkernel
def is_outlier(scale: Scale, rating: float) -> bool:
    return not scale.fields[0].floor <= rating <= scale.fields[0].ceiling


@subkernel
def is_stray(scale: Scale, rating: float) -> bool:
    fields = scale.fields[0]
    reach = priors.FENCE * (fields.top - fields.bottom)
    near = fields.bottom - reach <= rating <= fields.top + reach and rating != fields.code
    return is_outlier(scale, rating) and not near


@subkernel
def clamped(scale: Scale, rating: float) -> float:
    fields = scale.fields[0]
    return fields.bottom if rating < fields.floor else fields.top if rating > fields.ceiling else rating


@subkernel
def standardise(scale: Scale, rating: float) -> float:
    fields = scale.fields[0]
    standardised = (clamped(scale, rating) - fields.centre) / fields.spread
    return min(max(standardised, -priors.FURTHEST), priors.FURTHEST)


@subkernel
def observe(scale: Scale, rating: float) -> None:
    """Stretch the range and add to the levels."""
    fields = scale.fields[0]
    if is_outlier(scale, rating):
        return
    if fields.distinct == 0:
        fields.low = fields.high = rating
    fields.low, fields.high = min(fields.low, rating), max(fields.high, rating)
    if fields.distinct <= MAX_LEVELS:
        matches = 0
        for level in range(fields.distinct):
            matches += scale.levels[level] == rating
        if not matches:
            if fields.distinct < MAX_LEVELS:
                scale.levels[fields.distinct] = rating
            fields.distinct += 1


def levels_of(scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """The levels, ascending, and the share of the ratings at each."""
    fields = scale.fields[0]
    if fields["distinct"] > MAX_LEVELS:
        levels = np.linspace(fields["low"], fields["high"], GRID_LEVELS)
        counts = scale.counts[:GRID_LEVELS] + 0.5
    else:
        order = np.argsort(scale.levels[: max(fields["distinct"], 1)])
        levels, counts = scale.levels[order], scale.counts[order] + 0.5
    return levels, counts / counts.sum()


def are_ratings(scale: Scale, values: np.ndarray) -> np.ndarray:
    return (np.abs(values) <= LARGEST) & (values != scale.fields["code"])


def nearest(levels: np.ndarray, ratings: Any) -> Any:
    """The index of the nearest of the ascending `levels` to each rating."""
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, ratings)
