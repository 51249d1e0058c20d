"""Finding how many clusters there are, by trying other numbers and comparing the evidence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.cache import MOST_CLUSTERS
from streampref.choices.population import Population
from streampref.choices.priors import BETWEEN, PERSONAL
from streampref.choices.refresh.fitting import Fit, Step, fit_round
from streampref.choices.refresh.grouping import group_means, groupings, metric_of, one_more
from streampref.choices.refresh.window import Data
from streampref.core.refresher import Work


class Effort(NamedTuple):
    comparisons: int  # the size of the sample that candidates are tried on
    rounds: int  # for each candidate
    tries: int  # fruitless runs of k-means before giving up
    breadth: int  # how many of each run's counts are tried


def search(data: Data, last: Step, fit: Fit, effort: Effort, random: np.random.Generator) -> Work[Fit | None]:
    """A better clustering than that of `fit`, which the round `last` has just made, if one is found."""
    sample, fixed = data.sample(effort.comparisons, random), data.settings.clusters
    rounds = priors.SAMPLE_ROUNDS
    start = replace(last, fit=fit) if sample is data else (yield from _converge(sample, fit, rounds))
    broad = best = start
    if fit.population.tight:
        # Within tight clusters all tastes look alike, so new groups are sought under a broad prior.
        broad = yield from fit_round(sample, replace(fit, population=_pooled(fit.population)))
    if fixed in (None, 1) and fit.population.clusters <= 2 and broad.score > priors.BROAD_SLACK * start.score:
        other = broad.fit.population if fit.population.tight else fit.population.restarted(tight=True)
        best = yield from _challenge(sample, best, other, effort.rounds)
    tastes, failures = broad.tastes(), 0
    while failures < effort.tries and fixed != 1:
        before = best.fit.population.clusters
        starts = _starts(sample, best, tastes, effort.breadth, random)
        yield priors.KMEANS_OVERHEAD + priors.TASTE_COST * len(tastes)
        for population in starts:
            best = yield from _challenge(sample, best, population, effort.rounds)
        while not fixed and (count := best.fit.population.clusters) > 1:
            best = yield from _challenge(sample, best, _merged(data, best.fit.population), effort.rounds)
            if best.fit.population.clusters == count:
                break
        failures += best.fit.population.clusters <= before
    if best is start:
        return None
    # The winner has had more rounds than the incumbent, and perhaps only a sample to please.
    incumbent = yield from _converge(data, fit, effort.rounds)
    winner = yield from _challenge(data, incumbent, best.fit.population, effort.rounds)
    return None if winner is incumbent else winner.fit


def _starts(
    data: Data, best: Step, tastes: np.ndarray, breadth: int, random: np.random.Generator
) -> list[Population]:
    """Other clusterings worth a try: k-means' best, and the present one with a group added."""
    old, fixed, points = best.fit.population, data.settings.clusters, tastes @ metric_of(data.spread)
    reach = max(old.clusters + priors.MORE_CLUSTERS, priors.CLUSTERS_TRIED)
    most = fixed or min(reach, MOST_CLUSTERS, len(points) // priors.USERS_A_CLUSTER)
    grouped = groupings(points, most, random)
    # Fewer clusters are reached by merging, so a search that can try only one count tries more.
    counts = [fixed] if fixed else [count for count in grouped if count > old.clusters or breadth > 1]
    starts = [(grouped[count], count) for count in counts[:breadth]]
    if 1 < old.clusters < most:
        centres, _ = group_means(points, best.sweep.memberships.argmax(1), old.clusters)
        starts.append((one_more(points, centres, random)[1], old.clusters + 1))
    return [_regrouped(old, tastes, groups, count) for groups, count in starts]


def _challenge(data: Data, incumbent: Step, population: Population, rounds: int) -> Work[Step]:
    now, fixed = incumbent.fit.population.clusters, data.settings.clusters
    lead = priors.LEAD + priors.LEAD_SHARE * abs(incumbent.score)
    if population.clusters < now:
        lead = -lead
    elif population.clusters == 1 and population.tight:
        lead += priors.TIGHT_LEAD
    bar = incumbent.score + lead
    # Only new groups start far from where they will end.
    hope = priors.NEW_GROUP_HOPE if population.clusters >= max(now, 2) else priors.HOPE
    if fixed not in (None, now) or (not fixed and population.clusters < now and not _distinct(incumbent)):
        bar = -np.inf
    step = yield from _converge(data, replace(incumbent.fit, population=population), rounds, bar, hope)
    wins = step.score > bar and (fixed or population.clusters < max(now, 2) or _distinct(step))
    return step if wins else incumbent


def _distinct(step: Step) -> bool:
    """Whether each cluster has users, who are more likely in it than a stranger is."""
    memberships = step.sweep.memberships
    sizes = memberships.sum(0)
    shares, purities = sizes / sizes.sum(), np.square(memberships).sum(0) / (sizes + 1e-9)
    pure = purities - shares >= priors.LEAST_PURITY * (1 - shares)
    return bool(sizes.min() > priors.LEAST_MEMBERS and pure.all())


def _converge(data: Data, fit: Fit, rounds: int, bar: float = -np.inf, hope: float = 1.0) -> Work[Step]:
    """Run rounds until the evidence stops rising, or rises too slowly ever to clear a bar.

    `hope` is the share of the bar that a fit may be short of and still go on.
    """
    step = yield from fit_round(data, fit)
    for done in range(2, rounds + 1):
        if step.score < bar - hope * abs(bar):
            break
        last = step.score
        step = yield from fit_round(data, step.fit)
        rise = step.score - last
        tolerance = priors.CANDIDATE_CONVERGED + priors.CANDIDATE_CONVERGED_SHARE * abs(step.score)
        if abs(rise) < tolerance or max(step.score + rise * (rounds - done) / 2, last) < bar:
            break
    return step


def _regrouped(old: Population, tastes: np.ndarray, groups: np.ndarray, count: int) -> Population:
    means, sizes = group_means(tastes, groups, count)
    # What looked like personal variation is put down to the clusters, until the users show otherwise.
    old = old.restarted(tight=True)
    apart = old.by_kind(sizes @ np.square(means - tastes.mean(0)) / sizes.sum())
    variances = old.variances.copy()
    variances[BETWEEN] = np.maximum(priors.UNSHRINK * apart, variances[BETWEEN])
    return replace(
        old,
        means=means,
        variances=variances,
        covariances=np.repeat(old.covariances.mean(0)[None], count, 0),
        shares=(sizes + 1) / (sizes + 1).sum(),
        share_by_trait=np.zeros((len(old.share_by_trait), count)),
    )


def _pooled(old: Population) -> Population:
    """One cluster, whose users vary as widely as all of these clusters' did."""
    single = replace(old.only(np.array([old.shares.argmax()])), means=old.mean[None]).restarted(tight=False)
    spread = np.square(old.root).sum(1) + old.shares @ np.square(old.means - old.mean)
    variances = single.variances.copy()
    variances[PERSONAL] = np.maximum(variances[PERSONAL], old.by_kind(spread))
    return replace(single, variances=variances, root=np.diag(np.sqrt(variances[PERSONAL, old.kinds])))


def _merged(data: Data, old: Population) -> Population:
    """One cluster fewer: the two that lose least by it become one."""
    points = old.means @ metric_of(data.spread)
    loss = np.square(points[:, None] - points).sum(2) / (1 / old.shares[:, None] + 1 / old.shares)
    pair = list(np.unravel_index((loss + np.diag(np.full(old.clusters, np.inf))).argmin(), loss.shape))
    means, shares = old.means.copy(), old.shares.copy()
    means[pair[0]], shares[pair[0]] = shares[pair] @ means[pair] / shares[pair].sum(), shares[pair].sum()
    return replace(old, means=means, shares=shares).only(np.delete(np.arange(old.clusters), pair[1]))
