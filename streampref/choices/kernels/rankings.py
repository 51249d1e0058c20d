"""Expectation propagation within one ranking.

A filter that takes a ranking's comparisons once each lets the later ones squeeze the earlier gaps past zero,
and so draws long rankings' utilities together. Instead all the comparisons are first settled against each
other, and the filter then absorbs each one's Gaussian `SITE`.

For that the alternatives count as independent, with the filter's means and its average variance. The
comparisons then form a tree, in which alternative `j + 1` enters with comparison `j`.
"""

import math

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.filter import FilterCache, Prior, dot, project, shape_of
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_LOSER, WIN, log_mass, truncation
from streampref.core.jit import kernel, subkernel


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
    log_chance, slope, curvature = truncation(high - low, variance)
    winner.precision, loser.precision = 1 / (above - curvature * above**2), 1 / (below - curvature * below**2)
    winner.pull, loser.pull = (
        winner.precision * (high + slope * above),
        loser.precision * (low - slope * below),
    )
    link.winner_precision, link.winner_pull = winner.precision - 1 / above, winner.pull - high / above
    link.loser_precision, link.loser_pull = loser.precision - 1 / below, loser.pull - low / below
    left = 1 - curvature * variance
    site.centre, site.slope, site.precision = high - low, slope / left, curvature / left
    site.log_scale = log_chance - log_mass(site.slope, site.precision, 0.0, variance)
    return moved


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
            settle(cache, c, count)
    cache.slots[slot].site, cache.slots[slot].sites = 0, count


@subkernel
def ranking_length(kinds: np.ndarray, first: int, stop: int) -> int:
    """How many comparisons the answer that begins at `first` has, if it needs sites, and else 0."""
    end, ranked = first + 1, False
    while kinds[first] == FIRST and end < stop and kinds[end] > FIRST:
        end, ranked = end + 1, ranked or kinds[end] >= NEXT_WINNER
    return end - first if ranked and end - first < priors.MOST_RANKED else 0
