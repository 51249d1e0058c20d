"""What the stream is watched for: rare ratings that agree, a change of scale, and a sorted order."""

import math
from typing import Any

import numpy as np

from streampref.core.jit import subkernel
from streampref.ratings import priors
from streampref.ratings.scale import LARGEST, Scale, is_outlier, is_stray

BY_OWNER, BY_SUBJECT = range(2)
"""Rows of `RatingArrays.moves`."""


@subkernel
def is_apart(subject: np.void) -> bool:
    """Whether the subject's run of rare ratings is believed, so that their mean is its prediction."""
    return subject["rare_odds"] > priors.BELIEF


@subkernel
def is_rare(scale: Scale, rating: float) -> bool:
    """Until two distinct ratings have been seen, any other is rare."""
    fields = scale.fields[0]
    reach = priors.RARE * fields.spread * fields.settled
    return abs(rating - fields.centre) > reach or is_outlier(scale, rating)


@subkernel
def _agreement(scale: Scale, subject: np.void) -> float:
    """Ratings on the scale must agree closely, since the model would do better on any that vary."""
    return priors.STRAY_AGREEMENT if is_stray(scale, subject["run_mean"]) else priors.AGREEMENT


@subkernel
def _follow_run(scale: Scale, subject: np.void, rating: float, rare: bool, chance: float) -> None:
    """Page's test that the subject's ratings lie out there, against any rating being rare by `chance`."""
    if subject["rare_odds"] > 0:
        centre, most = scale.fields[0].centre, _agreement(scale, subject)
        if not (rare and 1 / most < (rating - centre) / (subject["run_mean"] - centre) < most):
            subject["rare_odds"] = max(subject["rare_odds"] + math.log(priors.RUN_LAPSE), 0)
            if subject["rare_odds"] > 0:
                return
            subject["run_count"] = 0
    elif rare:
        subject["run_count"] = 0
    count = subject["run_count"] = min(subject["run_count"] + 1, priors.LONGEST_RUN)
    mean, share = subject["run_mean"] if count > 1 else rating, 1 / np.float64(count)
    subject["run_mean"] = mean + share * (rating - mean)
    subject["run_variance"] = (1 - share) * (subject["run_variance"] + share * (rating - mean) ** 2)
    if rare:
        odds = subject["rare_odds"] + math.log((1 - priors.RUN_LAPSE) / max(chance, priors.LEAST_RARE_CHANCE))
        subject["rare_odds"] = min(max(odds, 0), 2 * priors.BELIEF)


@subkernel
def review_run(scale: Scale, subject: np.void) -> None:
    """Believe ratings that agree, and that have turned out to be rare only since they were given."""
    distance = subject["run_mean"] - scale.fields[0].centre
    deviation = abs(distance) * (1 - 1 / _agreement(scale, subject))
    agreed = subject["run_count"] >= priors.LEAST_RUN and subject["run_variance"] < deviation**2
    if agreed and subject["rare_odds"] == 0 and is_rare(scale, subject["run_mean"]):
        subject["rare_odds"] = priors.BELIEF + 1


@subkernel
def watch_scale(watch: Any, scale: Scale, subject: np.void, rating: float, clock: int, telling: bool) -> None:
    """`clock` is the time before the rating, which says nothing of its subject unless it is `telling`."""
    fields = scale.fields[0]
    if rating == fields.code or abs(rating) > LARGEST:
        return
    distance = min(abs(rating - fields.centre) / fields.spread, priors.FURTHEST)
    if telling:
        rare = is_rare(scale, rating)
        if not is_apart(subject):
            chance = 1 - watch.usual_share
            watch.usual_share += priors.RARE_RATE * (chance - rare)
        else:
            chance = priors.LEAST_RARE_CHANCE
        _follow_run(scale, subject, rating, rare, chance)
    # Page's test again, on the squared distance, whose mean is one while the scale holds.
    if watch.suspicion == 0:
        watch.suspect_since = clock
    step = min(distance * distance, priors.MOST_MISFIT) - priors.CHANGED_SQUARE
    watch.suspicion = min(max(watch.suspicion + step, 0), 2 * priors.SUSPICION)


@subkernel
def watch_grouping(watch: Any, parent: int, count: float) -> None:
    watch.stays += parent == watch.last_parent
    watch.returns += parent != watch.last_parent and count > 0
    watch.last_parent = parent


@subkernel
def count_move(moves: np.ndarray, side: int, before: float, now: float) -> None:
    """Count a rise or a fall from one rating to the next of the same owner or subject."""
    moves[side, 0] += now > before
    moves[side, 1] += now < before
