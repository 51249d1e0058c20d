"""A Bradley-Terry fit to the votes in the window.

The online model weighs each person once and depends on the order of events. A leaderboard should count
each vote once, in any order, so it is fitted afresh when asked for. A tie is half a win for each side.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg
from scipy.special import expit, log_expit

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_LOSER, TIE
from streampref.choices.queries.explanations import Z_95
from streampref.choices.refresh.window import Comparisons, comparisons_of, in_ranking, renumbered
from streampref.choices.results import Standing
from streampref.core.history import History
from streampref.core.refresher import one_thread
from streampref.items.catalogue import Catalogue
from streampref.items.embedding import MOST_LINEAR
from streampref.items.features import encode, fit_encoder
from streampref.items.store import in_full, take

_MOST_EXACT = 2000
"""Past this many items, intervals leave out the covariances between scores."""
_NEIGHBOURS, _CONTROL_SAMPLE = 8, 5000
_SCALES = {"elo": (1000.0, 400 / math.log(10)), "logit": (0.0, 1.0)}


class Votes(NamedTuple):
    winners: np.ndarray  # variants
    losers: np.ndarray
    weights: np.ndarray
    targets: np.ndarray  # 1, or a half for a tie


def standings(history: History, catalogue: Catalogue, anchor: int | None, scale: str) -> list[Standing]:
    variants = catalogue.variants[: len(catalogue)]
    comparisons = comparisons_of(history.window(), variants)
    votes, named = _votes(comparisons), np.flatnonzero(variants["named"])
    if not len(named):
        return []
    winners, losers = variants["item_row"][votes.winners], variants["item_row"][votes.losers]
    item_rows, number = renumbered(np.concatenate([named, winners, losers]), len(variants))
    pairs = (np.tile(np.arange(len(winners)), 2), number[np.append(winners, losers)])
    signs = np.repeat([1.0, -1.0], len(winners))
    design = sparse.csr_array((signs, pairs), shape=(len(winners), len(item_rows)))
    groups = _groups(number[winners], number[losers], len(item_rows), number[named])
    design = sparse.hstack([design, sparse.csr_array(_control_differences(catalogue, votes))], format="csr")
    counts = _appearances(comparisons, variants["item_row"])[named]
    origins = _origins(groups, named == anchor)
    with one_thread():
        scores, precision = _fit(design, votes)
        reach = Z_95 * np.sqrt(_variances(precision, number[named], groups, origins).clip(0))
    centre, unit = _SCALES[scale]
    scores = scores[number[named]]
    scores, reach = centre + unit * (scores - np.bincount(groups, origins * scores)[groups]), unit * reach
    rows = zip(named.tolist(), scores.tolist(), reach.tolist(), counts.tolist(), groups.tolist(), strict=True)
    lines = [Standing(catalogue.ids.ids[row], s, s - r, s + r, n, group) for row, s, r, n, group in rows]
    return sorted(lines, key=lambda line: -line.score)


def _appearances(comparisons: Comparisons, item_rows: np.ndarray) -> np.ndarray:
    """In how many answers each item row took part."""
    a, b, kinds = comparisons.a, comparisons.b, comparisons.kind
    new_winner = (kinds <= FIRST) | ((kinds == SAME_LOSER) & (_winners_places(kinds) == 0))
    return np.bincount(item_rows[np.append(a[new_winner], b[kinds != SAME_LOSER])], minlength=len(item_rows))


def _winners_places(kinds: np.ndarray) -> np.ndarray:
    """The place of each comparison's winner in its answer, from 0."""
    passed = np.cumsum(kinds == NEXT_WINNER)
    return passed - np.maximum.accumulate(passed * (kinds <= FIRST))


def _votes(comparisons: Comparisons) -> Votes:
    """Pairs as they are. A pick or a ranking becomes pairs that together weigh what Luce's model gives it."""
    a, b, kinds, weights = comparisons.a, comparisons.b, comparisons.kind, comparisons.weight
    tasks = np.cumsum(kinds <= FIRST)
    sizes, plain, places = np.bincount(tasks) + 1, ~in_ranking(kinds), _winners_places(kinds)
    targets = np.where(kinds[plain] == TIE, 0.5, 1.0)
    parts = [(a[plain], b[plain], (2 * weights / sizes[tasks])[plain], targets)]
    for task in np.unique(tasks[~plain]):
        start, stop = np.searchsorted(tasks, [task, task + 1])
        new_loser, place = kinds[start:stop] != SAME_LOSER, places[start:stop]
        best = np.append(a[start], a[start:stop][~new_loser & (place == 0)])
        items = np.append(best, b[start:stop][new_loser])
        ranks = np.append(np.zeros(len(best)), place[new_loser] + 1)
        # Which pairs are used must not depend on the order given, or the fit would be biased.
        ring, steps = np.argsort(items, kind="stable"), np.arange(1, min(len(items), 2 * _NEIGHBOURS))
        one = np.repeat(ring, len(steps))
        other = ring[(np.arange(len(items))[:, None] + steps) % len(items)].ravel()
        decided = ranks[one] != ranks[other]
        better, worse = np.minimum(one, other)[decided], np.maximum(one, other)[decided]
        weight = weights[start] * 2 * (len(items) - 1) / (len(items) + 2) / len(steps)
        parts.append((items[better], items[worse], np.full(len(better), weight), np.ones(len(better))))
    return Votes(*map(np.concatenate, zip(*parts, strict=True)))


def _control_differences(catalogue: Catalogue, votes: Votes) -> np.ndarray:
    """(votes, columns): the winner's standardised controls less the loser's."""
    if not catalogue.controls or not len(votes.winners):
        return np.zeros((len(votes.winners), 0))
    variants, number = renumbered(np.append(votes.winners, votes.losers), len(catalogue))
    keys = [key for key, name in catalogue.features.names.items() if name.feature in catalogue.controls]
    controls = in_full(catalogue.features.sparse.of(variants), np.array(keys, np.int64))
    sample = take(controls, np.arange(0, len(variants), 1 + len(variants) // _CONTROL_SAMPLE))
    values = encode(fit_encoder(sample, MOST_LINEAR), controls)
    return values[number[votes.winners]] - values[number[votes.losers]]


def _fit(design: sparse.csr_array, votes: Votes) -> tuple[np.ndarray, sparse.csr_array]:
    """The most probable scores, by Newton's method, and the precision there."""

    def objective(scores: np.ndarray) -> float:
        gaps = design @ scores
        likelihood = votes.weights @ (log_expit(gaps) - (1 - votes.targets) * gaps)
        return likelihood - scores @ scores / priors.SCORE_VARIANCE / 2

    scores, prior = np.zeros(design.shape[1]), sparse.eye_array(design.shape[1]) / priors.SCORE_VARIANCE
    for _ in range(100):
        chances = expit(design @ scores)
        slope = design.T @ (votes.weights * (votes.targets - chances)) - scores / priors.SCORE_VARIANCE
        curvatures = sparse.diags_array(votes.weights * chances * (1 - chances))
        precision = (design.T @ curvatures @ design + prior).tocsr()
        step = cg(precision, slope, rtol=1e-8, maxiter=500, M=sparse.diags_array(1 / precision.diagonal()))[0]
        while np.abs(step).max() > 0.1 and objective(scores + step) < objective(scores):
            step /= 2
        scores += step
        if np.abs(step).max() < 1e-6:
            break
    return scores, precision


def _origins(groups: np.ndarray, anchored: np.ndarray) -> np.ndarray:
    """Each item's weight in the origin of its group's scores: their average, or the anchor."""
    sizes = np.bincount(groups)[groups]
    weights = np.where(np.isin(groups, groups[anchored]), anchored, 1 / sizes)
    # An item alone in its group is measured from the prior's mean.
    return weights * ((sizes > 1) | anchored)


def _variances(
    precision: sparse.csr_array, listed: np.ndarray, groups: np.ndarray, origins: np.ndarray
) -> np.ndarray:
    """Of each listed score less its group's origin."""
    if precision.shape[0] > _MOST_EXACT:
        own = 1 / precision.diagonal()[listed]
        return own * (1 - 2 * origins) + np.bincount(groups, own * origins**2)[groups]
    covariance = np.linalg.inv(precision.toarray())[np.ix_(listed, listed)]
    with_origin = (covariance * (groups[:, None] == groups)) @ origins
    return np.diag(covariance) - 2 * with_origin + np.bincount(groups, origins * with_origin)[groups]


def groups_of(history: History, catalogue: Catalogue, item_rows: np.ndarray) -> np.ndarray:
    """Equal numbers for those of `item_rows` that the votes in the window connect."""
    variants = catalogue.variants[: len(catalogue)]
    comparisons, item_of = comparisons_of(history.window(), variants), variants["item_row"]
    return _groups(item_of[comparisons.a], item_of[comparisons.b], len(catalogue), item_rows)


def _groups(winners: np.ndarray, losers: np.ndarray, count: int, listed: np.ndarray) -> np.ndarray:
    """The connected group of each listed item, numbered from the largest."""
    graph = sparse.coo_array((np.ones(len(winners)), (winners, losers)), shape=(count, count))
    components = connected_components(graph, directed=False)[1][listed]
    _, groups, sizes = np.unique(components, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[groups]
