"""Expectation propagation within one pick or ranking.

A filter that takes an answer's comparisons once each lets the later ones squeeze the earlier gaps past zero,
and so draws utilities together. Instead the comparisons are first settled against each other, and the filter
then absorbs each one's Gaussian `SITE`.

A short answer is settled with the full covariance of its gaps. In a long one the alternatives count as
independent, with the filter's means and its average variance. Its comparisons then form a tree, in which
alternative `j + 1` enters with comparison `j`.
"""

import math
from typing import Any

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.cache import FilterCache, Prior, shape_of
from streampref.choices.kernels.filter import place_of_effect, project
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_LOSER, WIN, log_mass, truncation
from streampref.core.jit import kernel, subkernel
from streampref.core.jit.simd import LANES, load, store
from streampref.core.jit.vectors import dot


@subkernel
def add_to_path(
    cache: FilterCache, j: int, a: int, b: int, key_a: int, key_b: int, kind: int, shift: float
) -> None:
    """Make this comparison `j` of the path."""
    link = cache.path[j]
    link.a, link.b, link.key_a, link.key_b, link.shift = a, b, key_a, key_b, shift
    link.winner, link.loser = 0, j + 1
    if kind == SAME_LOSER:
        link.winner, link.loser = j + 1, cache.path[j - 1].loser
    elif j:
        link.winner = cache.path[j - 1].loser if kind == NEXT_WINNER else cache.path[j - 1].winner
    cache.alternatives[link.winner].variant, cache.alternatives[link.loser].variant = a, b
    cache.alternatives[j].offset_variance = cache.alternatives[j + 1].offset_variance = 0.0


@subkernel
def _shared_variance(prior: Prior, cache: FilterCache, slot: int, i: int, j: int) -> float:
    """What is not yet in the filter's state, of the alternatives that two comparisons have in common."""
    link, other, total = cache.path[i], cache.path[j], 0.0
    for alternative, key, sign in ((link.winner, link.key_a, 1.0), (link.loser, link.key_b, -1.0)):
        if alternative == other.winner or alternative == other.loser:
            is_new = key != 0 and link.key_a != link.key_b and place_of_effect(cache, slot, key) < 0
            variance = 0.5 + is_new * (other.key_a != other.key_b) * prior.item_effect**2
            total += variance * (sign if alternative == other.winner else -sign)
    return total


@kernel
def project_path(
    prior: Prior, cache: FilterCache, slot: int, vectors: np.ndarray, count: int, moves: np.ndarray
) -> None:
    """Give each site the filter's mean and variance of its difference. moves (clusters or 0, width)."""
    components, width = shape_of(prior)
    for j in range(count):
        link = cache.path[j]
        project(prior, cache, slot, vectors, link.a, link.b, link.key_a, link.key_b, WIN)
        for c in range(components):
            moved = dot(cache.gains, c * width, moves, c * width, width) if c < len(moves) else 0.0
            cache.sites[c, j].prior_mean = cache.steps[c].mean + link.shift + moved
            cache.sites[c, j].prior_variance = cache.steps[c].variance
        if count <= priors.MOST_DENSE:
            for k in range(0, width, LANES):
                store(cache.path_xs, j * width + k, load(cache.x, k))
            for i in range(j + 1):
                shared = _shared_variance(prior, cache, slot, i, j)
                for c in range(components):
                    covariance = shared + dot(cache.path_xs, i * width, cache.gains, c * width, width)
                    cache.gap_covariances[c, i, j] = cache.gap_covariances[c, j, i] = covariance


@subkernel
def _start_alternatives(cache: FilterCache, c: int, count: int) -> None:
    alternatives, variance = cache.alternatives, 0.5
    alternatives[0].mean = 0.0
    for j in range(count):
        link, site = cache.path[j], cache.sites[c, j]
        variance += site.prior_variance / (2 * count)
        if link.loser == j + 1:
            alternatives[j + 1].mean = alternatives[link.winner].mean - site.prior_mean
        else:
            alternatives[j + 1].mean = alternatives[link.loser].mean + site.prior_mean
        link.winner_precision = link.winner_pull = link.loser_precision = link.loser_pull = 0.0
        site.centre = 0.0
    for one in range(count + 1):
        alternative = alternatives[one]
        alternative.variance = variance + alternative.offset_variance
        alternative.precision = 1 / alternative.variance
        alternative.pull = alternative.mean / alternative.variance


@subkernel
def _match(site: Any, mean: float, variance: float) -> tuple[float, float]:
    """Make the site do to this cavity what a sure win does, and return that slope and curvature."""
    log_chance, slope, curvature = truncation(mean, variance)
    left = 1 - curvature * variance
    site.centre, site.slope, site.precision = mean, slope / left, curvature / left
    site.log_scale = log_chance - log_mass(site.slope, site.precision, 0.0, variance)
    return slope, curvature


@subkernel
def _update_site(cache: FilterCache, c: int, j: int) -> float:
    """Match the moments of one comparison, given all the others. Returns how far that moved its cavity."""
    link, site = cache.path[j], cache.sites[c, j]
    winner, loser = cache.alternatives[link.winner], cache.alternatives[link.loser]
    above, below = (
        1 / (winner.precision - link.winner_precision),
        1 / (loser.precision - link.loser_precision),
    )
    high, low = above * (winner.pull - link.winner_pull), below * (loser.pull - link.loser_pull)
    moved, variance = abs(high - low - site.centre), above + below
    slope, curvature = _match(site, high - low, variance)
    winner.precision, loser.precision = 1 / (above - curvature * above**2), 1 / (below - curvature * below**2)
    winner.pull, loser.pull = (
        winner.precision * (high + slope * above),
        loser.precision * (low - slope * below),
    )
    link.winner_precision, link.winner_pull = winner.precision - 1 / above, winner.pull - high / above
    link.loser_precision, link.loser_pull = loser.precision - 1 / below, loser.pull - low / below
    return moved


@kernel
def _settle_densely(cache: FilterCache, c: int, count: int) -> None:
    """As `settle`. Each site's `prior_mean` and the gaps' covariances become the posterior's."""
    sites, covariances, column = cache.sites, cache.gap_covariances, cache.gap_column
    for j in range(count):
        sites[c, j].centre = sites[c, j].slope = sites[c, j].precision = 0.0
    for _ in range(priors.MOST_PASSES):
        moved = 0.0
        for j in range(count):
            site, known = sites[c, j], covariances[c, j, j]
            variance = 1 / max(1 / known - site.precision, 1e-12)
            mean = variance * (site.prior_mean / known - site.slope - site.precision * site.centre)
            slope, curvature = _match(site, mean, variance)
            move = (mean + slope * variance - site.prior_mean) / known
            shrink = (known - variance * (1 - curvature * variance)) / known**2
            moved = max(moved, move * move * known)
            for i in range(count):
                column[i] = covariances[c, i, j]
            for i in range(count):
                sites[c, i].prior_mean += move * column[i]
                for k in range(count):
                    covariances[c, i, k] -= shrink * column[i] * column[k]
        if moved < priors.SETTLED_DENSE_GAP**2:
            break


@kernel
def settle(cache: FilterCache, c: int, count: int) -> None:
    """Fit one component's sites, after `project_path`. Leaves each alternative's posterior in the cache."""
    _start_alternatives(cache, c, count)
    for done in range(priors.MOST_PASSES):
        moved = 0.0
        for step in range(count):
            moved = max(moved, _update_site(cache, c, count - 1 - step if done % 2 else step))
        if moved < priors.SETTLED_GAP * math.sqrt(cache.alternatives[0].variance):
            break


@kernel
def fit_sites(prior: Prior, cache: FilterCache, slot: int, vectors: np.ndarray, count: int) -> None:
    """Have the filter's next `count` comparisons, those of the path, absorbed as sites."""
    project_path(prior, cache, slot, vectors, count, prior.means[:0])
    for c in range(len(prior.means)):
        if cache.slots[slot].membership[c] > 0:
            if count <= priors.MOST_DENSE:
                _settle_densely(cache, c, count)
            else:
                settle(cache, c, count)
    cache.slots[slot].site, cache.slots[slot].sites = 0, count


@subkernel
def sites_needed(kinds: np.ndarray, first: int, stop: int) -> int:
    """How many comparisons the answer that begins at `first` has, if it needs sites, and else 0."""
    end, ranked = first + 1, False
    while kinds[first] == FIRST and end < stop and kinds[end] > FIRST:
        end, ranked = end + 1, ranked or kinds[end] >= NEXT_WINNER
    return end - first if 1 < end - first <= (priors.MOST_RANKED - 1 if ranked else priors.MOST_DENSE) else 0
