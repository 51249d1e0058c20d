"""The groups of users that are reported, under labels that last."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from streampref.choices.clusters import k_means, metric_of
from streampref.choices.fitting import Step
from streampref.choices.window import Data
from streampref.core.types import State

_DISAGREEMENT = 0.2
"""Two segments are worth telling apart if they order this share of all pairs differently."""
_LEAST_USERS = 20
_MOST_SEGMENTS = 6
_SAMPLE = 1500


@dataclass(frozen=True)
class Segmentation:
    """The model's clusters if it has several; else regions of one broad cluster, by nearest centre."""

    labels: np.ndarray  # (segments,)
    centres: np.ndarray  # (segments, dims) tastes
    sizes: np.ndarray  # (segments,) users in the window
    metric: np.ndarray  # (dims, dims) see `metric_of`
    next_label: int

    @classmethod
    def blank(cls) -> Self:
        return cls(np.zeros(1, np.int64), np.zeros((1, 0)), np.zeros(1, np.int64), np.zeros((0, 0)), 1)

    def nearest(self, tastes: np.ndarray) -> np.ndarray:
        return _nearest(tastes @ self.metric, self.centres @ self.metric)

    def to_state(self) -> State:
        return dict(vars(self))


def segment(data: Data, step: Step, old: Segmentation, recount: bool, random: np.random.Generator) -> Segmentation:
    """The segments after a round. Without `recount`, one broad cluster keeps its number of them."""
    population, metric = step.fit.population, metric_of(data.spread) if recount else old.metric
    recent = data.recent > 0
    if population.clusters > 1:
        centres, groups = population.means, step.sweep.memberships[recent].argmax(1)
    elif data.settings.clusters or recent.sum() < 2 * _LEAST_USERS:
        centres, groups = population.means, np.zeros(recent.sum(), int)
    else:
        tastes = step.tastes[recent]
        sample = tastes[:: 1 + len(tastes) // _SAMPLE].astype(float)
        centres = _refined(sample, old.centres, metric)
        if recount:
            centres = _recounted(sample, centres, metric, random)
        groups = _nearest(tastes @ metric.astype(np.float32), centres @ metric)
    labels = np.full(len(centres), -1)
    now, before = linear_sum_assignment(np.square((centres[:, None] - old.centres) @ metric).sum(2))
    labels[now] = old.labels[before]
    born = np.flatnonzero(labels < 0)
    labels[born] = old.next_label + np.arange(len(born))
    return Segmentation(labels, centres, np.bincount(groups, minlength=len(centres)), metric, old.next_label + len(born))


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points @ centres.T - np.square(centres).sum(1) / 2).argmax(1)


def _refined(tastes: np.ndarray, centres: np.ndarray, metric: np.ndarray) -> np.ndarray:
    points = tastes @ metric
    for _ in range(2):
        groups = np.eye(len(centres))[_nearest(points, centres @ metric)]
        groups = groups[:, groups.any(0)]
        centres = groups.T @ tastes / groups.sum(0)[:, None]
    return centres


def _least_disagreement(centres: np.ndarray, metric: np.ndarray) -> float:
    """The share of pairs that the two most alike tastes order differently: their angle over a half turn."""
    points = centres @ metric
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-12
    return float(np.arccos((points @ points.T - 2 * np.eye(len(points))).max().clip(-1, 1)) / np.pi)


def _recounted(tastes: np.ndarray, centres: np.ndarray, metric: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As many segments as really disagree. The present ones are kept on a lower bar, so that they last."""
    while len(centres) > 1 and _least_disagreement(centres, metric) < 0.8 * _DISAGREEMENT:
        centres = _refined(tastes, centres[:-1], metric)
    while len(centres) < min(_MOST_SEGMENTS, len(tastes) // _LEAST_USERS):
        groups = k_means(tastes @ metric, len(centres) + 1, random, tries=1)
        more = groups.T @ tastes / np.maximum(groups.sum(0), 1)[:, None]
        if groups.sum(0).min() < _LEAST_USERS / 2 or _least_disagreement(more, metric) < _DISAGREEMENT:
            break
        centres = more
    return centres
