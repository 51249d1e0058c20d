"""The leaderboard: a Bradley-Terry fit to the votes, with intervals and ranges of ranks.

The online model weighs each person once and depends on the order of events. A leaderboard should count
each vote once, in any order, so it is fitted afresh when asked for. A tie is half a win for each side.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from streampref.choices.results import Board, Standing, Worth
from streampref.choices.votes.archive import Poll
from streampref.choices.votes.fit import Fit, fitted, tamed
from streampref.choices.votes.records import Votes, joined
from streampref.choices.votes.uncertainty import Z_95, covariances_of
from streampref.core.ids import NOBODY
from streampref.core.refresher import one_thread
from streampref.core.types import Id
from streampref.items.names import Name

SCALES = {"elo": (1000.0, 400 / math.log(10)), "logit": (0.0, 1.0)}


def board_of(polls: Sequence[Poll], anchor: Id | None = None, scale: str = "elo") -> Board:
    """One fit to the votes of one model, or of several that have different voters."""
    if not any(poll.ids for poll in polls):
        return Board([], {})
    votes, ids, counts, controls = polls[0] if len(polls) == 1 else _combined(polls)
    listed = np.array([place for place, id_ in enumerate(ids) if id_ is not None], int)
    groups = _groups(votes, len(ids), listed)
    anchored = np.array([anchor is not None and str(ids[at]) == str(anchor) for at in listed.tolist()], bool)
    with one_thread():
        fit = fitted(votes := tamed(votes), len(ids))
        names = [f"{controls[place // 2].feature}={place % 2}" for place in fit.varying.tolist()]
        families = np.append(np.zeros(len(ids), int), 1 + np.unique(names, return_inverse=True)[1])
        covariances = covariances_of(fit, votes, families)
        scores, reach = _from_origins(fit.coefficients, covariances, listed, groups, anchored)
    centre, unit = SCALES[scale]
    best, worst = _ranks(scores, _among(covariances, listed), groups)
    scores, reach = centre + unit * scores, unit * reach
    columns = scores, scores - reach, scores + reach, counts[listed], groups, best, worst
    rows = zip(listed.tolist(), *(column.tolist() for column in columns), strict=True)
    lines = sorted((Standing(ids[place], *row) for place, *row in rows), key=lambda line: -line.score)
    return Board(lines, _effects(fit, covariances, controls, unit))


def _combined(polls: Sequence[Poll]) -> Poll:
    ids: dict[object, Id | None] = {}
    keys = [
        [(n, at) if id_ is None else str(id_) for at, id_ in enumerate(p.ids)] for n, p in enumerate(polls)
    ]
    for own, poll in zip(keys, polls, strict=True):
        ids = dict(zip(own, poll.ids, strict=True)) | ids
    place = {key: at for at, key in enumerate(ids)}
    controls = list(dict.fromkeys(control for poll in polls for control in poll.controls))
    parts, counts, voters = [], np.zeros(len(ids), int), 0
    for own, (votes, _, shown, columns) in zip(keys, polls, strict=True):
        places = np.array([place[key] for key in own], np.int32)
        values = np.zeros((len(votes.a), len(controls), 2), np.float32)
        values[:, [controls.index(one) for one in columns[: votes.controls.shape[1]]]] = votes.controls
        voter = np.where(votes.voter == NOBODY, NOBODY, votes.voter + voters)
        parts.append(votes._replace(voter=voter, a=places[votes.a], b=places[votes.b], controls=values))
        counts[places] += shown
        voters += votes.voter.max(initial=0)
    return Poll(joined(parts), list(ids.values()), counts, controls)


def _groups(votes: Votes, count: int, listed: np.ndarray) -> np.ndarray:
    """The connected group of each listed item, numbered from the largest."""
    graph = sparse.coo_array((np.ones(len(votes.a)), (votes.a, votes.b)), shape=(count, count))
    components = connected_components(graph, directed=False)[1][listed]
    _, groups, sizes = np.unique(components, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[groups]


def _among(covariances: np.ndarray, places: np.ndarray) -> np.ndarray:
    return covariances[:, places] if covariances.ndim == 2 else covariances[:, places[:, None], places]


def _from_origins(
    values: np.ndarray, covariances: np.ndarray, places: np.ndarray, groups: np.ndarray, anchored: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some coefficients less their group's average, or its anchor, and half the width of their intervals.

    One that is alone in its group is measured from the prior's mean.
    """
    sizes, values, covariances = np.bincount(groups)[groups], values[places], _among(covariances, places)
    origins = np.where(np.isin(groups, groups[anchored]), anchored, 1 / sizes) * ((sizes > 1) | anchored)
    if covariances.ndim == 2:
        own, with_origin = covariances, covariances * origins
    else:
        own, with_origin = (
            covariances.diagonal(0, 1, 2),
            (covariances * (groups[:, None] == groups)) @ origins,
        )
    of_origin = np.array([np.bincount(groups, origins * one)[groups] for one in with_origin])
    variances = (own - 2 * with_origin + of_origin).max(0).clip(0)
    return values - np.bincount(groups, origins * values)[groups], Z_95 * np.sqrt(variances)


def _ranks(scores: np.ndarray, covariances: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's best rank and worst: it is below those that beat it at 95%, and above those it beats."""
    sizes = np.bincount(groups)[groups]
    if covariances.ndim == 3:
        own = covariances.diagonal(0, 1, 2)
        variances = (own[:, :, None] + own[:, None] - 2 * covariances).max(0).clip(0)
        beats = (scores[:, None] - scores > Z_95 * np.sqrt(variances)) & (groups[:, None] == groups)
        return 1 + beats.sum(0), sizes - beats.sum(1)
    # Too many for every pair: go by the intervals that do not overlap, with the groups set far apart.
    reach = Z_95 * np.sqrt(covariances.max(0))
    middles = scores + groups * 4 * (np.abs(scores) + reach).max(initial=0)
    lows, highs, ends = middles - reach, middles + reach, np.cumsum(np.bincount(groups))[groups]
    above = ends - np.searchsorted(np.sort(lows), highs, "right")
    return 1 + above, ends - np.searchsorted(np.sort(highs), lows)


def _effects(fit: Fit, covariances: np.ndarray, controls: list[Name], unit: float) -> dict[str, Worth]:
    """Of one unit of each number, and of each label against its feature's average."""
    first, chosen = len(fit.coefficients) - len(fit.varying), dict[Name, int]()
    for at, place in enumerate(fit.varying.tolist()):
        # Where a number's value varies, whether it is given at all is fitted but is of no interest.
        chosen.setdefault(controls[place // 2], at)
    if not chosen:
        return {}
    ordered = sorted(chosen)
    places = np.array([chosen[control] for control in ordered])
    kin = [name.feature if name.kind == "label" else name.title for name in ordered]
    groups = np.unique(kin, return_inverse=True)[1]
    factors, covariances = unit / fit.units[places], _among(covariances, first + places)
    covariances = covariances * (factors**2 if covariances.ndim == 2 else np.outer(factors, factors))
    values, everything = fit.coefficients[first + places] * factors, np.arange(len(places))
    means, reach = _from_origins(values, covariances, everything, groups, everything < 0)
    rows = zip(ordered, means.tolist(), reach.tolist(), strict=True)
    return {name.title: Worth(mean, mean - half, mean + half) for name, mean, half in rows}
