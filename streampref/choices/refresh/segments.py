"""The groups of users that are reported, under labels that last."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from streampref.choices import priors
from streampref.choices.fitted import Segmentation
from streampref.choices.refresh.fitting import Step
from streampref.choices.refresh.grouping import group_means, metric_of, nearest, one_more
from streampref.choices.refresh.window import Data


def segment(
    data: Data, step: Step, old: Segmentation, recount: bool, random: np.random.Generator
) -> Segmentation:
    """The segments after a round. Without `recount`, one broad cluster keeps its number of them."""
    population, metric = step.fit.population, metric_of(data.spread) if recount else old.metric
    recent = np.flatnonzero(data.recent)
    # Slices of people who answered once would only sort them by that answer.
    comparisons = np.diff(data.chains.starts)[recent].sum()
    few = len(recent) < 2 * priors.SEGMENT_USERS or comparisons < priors.THIN_ANSWERS * len(recent)
    if population.clusters > 1:
        centres, groups = population.means, step.sweep.memberships.argmax(1)[recent]
    elif data.settings.clusters or few or not (recount or len(old.labels) > 1):
        centres, groups = population.means, np.zeros(len(recent), int)
    else:
        some, traits = recent[:: 1 + len(recent) // priors.SEGMENT_SAMPLE], data.chains.traits
        sample = step.tastes(some) + traits[some] @ step.before.mean_by_trait
        centres = _refined(sample, old.centres, metric)
        if recount:
            centres = _recounted(sample, centres, metric, random)
        # The nearest centre, without forming every user's taste.
        points, origin = centres @ metric, step.before.means[0] @ metric
        closeness = step.sweep.tastes @ (step.before.root.T @ metric @ points.T).astype(np.float32)
        closeness = closeness + traits @ (step.before.mean_by_trait @ metric @ points.T)
        groups = (closeness + points @ origin - np.square(points).sum(1) / 2).argmax(1)[recent]
    labels = np.full(len(centres), -1)
    distances = np.square((centres[:, None] - old.centres) @ metric).sum(2)
    # Not scipy.optimize's, whose import would add a tenth to every start. A zero would be no edge.
    now, before = min_weight_full_bipartite_matching(csr_array(distances + 1))
    labels[now] = old.labels[before]
    born = np.flatnonzero(labels < 0)
    labels[born] = old.next_label + np.arange(len(born))
    sizes = np.bincount(groups, minlength=len(centres))
    return Segmentation(labels, centres, sizes, metric, next_label=old.next_label + len(born))


def _refined(tastes: np.ndarray, centres: np.ndarray, metric: np.ndarray) -> np.ndarray:
    points = tastes @ metric
    for _ in range(2):
        centres, sizes = group_means(tastes, nearest(points, centres @ metric), len(centres))
        centres = centres[sizes > 0]
    return centres


def _disagreement(points: np.ndarray) -> float:
    """How far the two most alike tastes differ, as a share of the bar. It is for order and for amount.

    The share of pairs that they order differently is their angle over a half turn.
    """
    first, second = np.triu_indices(len(points), 1)
    units = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-12)
    reversed_share = np.arccos((units[first] * units[second]).sum(1).clip(-1, 1)) / np.pi
    apart = np.sqrt(2) * np.linalg.norm(points[first] - points[second], axis=1)
    return min(reversed_share.min() / priors.DISAGREEMENT, apart.min() / priors.LEAST_APART)


def _recounted(
    tastes: np.ndarray, centres: np.ndarray, metric: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """As many segments as really disagree. The present ones are kept on a lower bar, so that they last."""
    while len(centres) > 1 and _disagreement(centres @ metric) < priors.KEPT_SHARE:
        centres = _refined(tastes, centres[:-1], metric)
    while len(centres) < min(priors.MOST_SEGMENTS, len(tastes) // priors.SEGMENT_USERS):
        points, groups = one_more(tastes @ metric, centres @ metric, random)
        more, sizes = group_means(tastes, groups, len(points))
        if sizes.min() < priors.SEGMENT_USERS / 2 or _disagreement(points) < 1:
            break
        centres = more
    return centres
