"""Finding how many clusters there are, by trying other numbers and comparing the evidence."""

from dataclasses import dataclass, replace

import numpy as np

from streampref.choices.filter import MOST_CLUSTERS
from streampref.choices.fitting import Fit, Step, fit_round
from streampref.choices.population import BETWEEN, DEFAULT_VARIANCES, PERSONAL, Population
from streampref.choices.window import Data
from streampref.core.schedule import Work

LEAD = 3.0
"""The log evidence by which another number of clusters must win."""
TIGHT = 0.3
SAMPLE = 6000


def metric_of(spread: np.ndarray) -> np.ndarray:
    """Maps tastes to points whose distance is the typical difference of their utilities for an item."""
    values, vectors = np.linalg.eigh(spread)
    return vectors * np.sqrt(values.clip(0))


def k_means(points: np.ndarray, count: int, random: np.random.Generator, tries: int = 2) -> np.ndarray:
    """(points, count) one-hot groups: the best of a few runs from greedy k-means++ seeds."""
    norms, best, least = np.square(points).sum(1), np.zeros((len(points), count)), np.inf

    def distances(centres: np.ndarray) -> np.ndarray:
        return (norms[:, None] - 2 * points @ centres.T + np.square(centres).sum(1)).clip(0)

    for _ in range(tries):
        centres = points[random.integers(len(points), size=1)]
        while len(centres) < count:
            nearest = distances(centres).min(1)
            picks = np.searchsorted(np.cumsum(nearest), random.random(4) * nearest.sum()).clip(max=len(points) - 1)
            gains = np.minimum(distances(points[picks]), nearest[:, None]).sum(0)
            centres = np.vstack([centres, points[picks[gains.argmin()]]])
        for _ in range(6):
            gaps = distances(centres)
            groups = np.eye(count, dtype=points.dtype)[gaps.argmin(1)]
            centres = groups.T @ points / np.maximum(groups.sum(0), 1)[:, None]
        if (loss := gaps.min(1).sum()) < least:
            best, least = groups, loss
    return best


def regrouped(data: Data, step: Step, count: int, random: np.random.Generator) -> Population:
    """A start for `count` clusters, from the users' posterior tastes."""
    old = step.fit.population
    groups = k_means(step.tastes @ metric_of(data.spread), count, random).astype(float)
    sizes = groups.sum(0)
    means = (groups.T @ step.tastes + 0.1 * old.mean) / (sizes + 0.1)[:, None]
    variances, root = old.variances.copy(), old.root
    if old.clusters == 1:
        # What looked like personal variation is put down to the clusters, until the users show otherwise.
        variances[BETWEEN] = np.sqrt(DEFAULT_VARIANCES[BETWEEN] * 2 * variances[PERSONAL])
        variances[PERSONAL] *= TIGHT
        root = np.diag(np.sqrt(variances[PERSONAL, old.kinds]))
    return replace(
        old,
        means=means,
        covariances=np.repeat(old.covariances.mean(0)[None], count, 0),
        shares=(sizes + 1) / (sizes + 1).sum(),
        share_by_trait=np.zeros((len(old.share_by_trait), count)),
        variances=variances,
        root=root,
    )


def pooled(old: Population) -> Population:
    """One cluster, whose users vary as much as all of these clusters' did."""
    apart = (old.means - old.mean) * np.sqrt(old.shares)[:, None]
    variances = old.variances.copy()
    sizes = np.bincount(old.kinds, minlength=variances.shape[1])
    variances[PERSONAL] += np.bincount(old.kinds, np.square(apart).sum(0), len(sizes)) / np.maximum(sizes, 1)
    variances[BETWEEN] = DEFAULT_VARIANCES[BETWEEN]
    root = np.linalg.cholesky(old.root @ old.root.T + apart.T @ apart)
    return replace(old.only(np.array([old.shares.argmax()])), means=old.mean[None], root=root, variances=variances)


def merged(data: Data, old: Population) -> Population:
    """One cluster fewer: the two that lose least by it become one."""
    if old.clusters == 2:
        return pooled(old)
    points = old.means @ metric_of(data.spread)
    loss = np.square(points[:, None] - points).sum(2) / (1 / old.shares[:, None] + 1 / old.shares)
    kept, gone = np.unravel_index((loss + np.diag(np.full(old.clusters, np.inf))).argmin(), loss.shape)
    means, shares = old.means.copy(), old.shares.copy()
    means[kept] = shares[[kept, gone]] @ means[[kept, gone]] / shares[[kept, gone]].sum()
    shares[kept] += shares[gone]
    return replace(old, means=means, shares=shares).only(np.delete(np.arange(old.clusters), gone))


def settle(data: Data, fit: Fit, rounds: int, rival: float = -np.inf) -> Work[Step]:
    """Run rounds until the evidence stops rising, or rises too slowly ever to reach a rival's."""
    step = yield from fit_round(data, fit)
    for done in range(1, rounds):
        last = step.score
        step = yield from fit_round(data, step.fit)
        rise = step.score - last
        if abs(rise) < 0.1 + 1e-4 * abs(step.score) or step.score + rise * min(rounds - done, 4) < rival:
            break
    return step


def search(data: Data, fit: Fit, rounds: int, tries: int, random: np.random.Generator) -> Work[Fit | None]:
    """A better clustering than that of `fit`, if one is found."""
    data, fixed = data.sample(SAMPLE, random), data.settings.clusters
    best = start = yield from settle(data, fit, rounds)
    failures = 0
    while failures < tries:
        now, before = best.fit.population.clusters, best
        counts = [fixed] if fixed else [now - 1, now + 1 + (now == 1), *([now, now + 2 + failures % 3] if failures else [])]
        for count in counts:
            if not 1 <= count <= min(MOST_CLUSTERS, fixed or len(data.chains.counts) // 3) or count == now == 1:
                continue
            population = merged(data, before.fit.population) if count < now and not fixed else regrouped(data, before, count, random)
            bar = -np.inf if fixed and now != fixed else best.score + (LEAD if count >= best.fit.population.clusters else -LEAD)
            step = yield from settle(data, replace(fit, population=population), rounds, bar)
            if DEBUG: print(len(data.chains.a), now, count, round(best.score,1), round(step.score,1))
            if step.score > bar:
                best = step
        failures += best is before or best.fit.population.clusters == now
        SEEN.append(1)
    return None if best is start else best.fit

DEBUG=False
SEEN=[]
