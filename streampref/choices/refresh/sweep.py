"""One pass of the filter over the window: the expectation step of a refresh."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.cache import (
    HELD_EFFECTS,
    HISTORY,
    KNOWN,
    UNASSIGNED,
    FilterCache,
    Prior,
    new_cache,
    place_of,
    shape_of,
)
from streampref.choices.kernels.filter import absorb, noise_of, project, start
from streampref.choices.kernels.likelihoods import FIRST, TIE, Ties, tie, win
from streampref.choices.kernels.margin import add_margins, clear_margins, widest_margin
from streampref.choices.kernels.propagation import add_to_path, fit_sites, sites_needed
from streampref.core.jit import kernel, subkernel
from streampref.core.jit.simd import LANES, aligned_zeros, broadcast, load, store
from streampref.core.jit.vectors import add_scaled, dot
from streampref.core.refresher import Work

_BLOCK = 2048
"""Comparisons per kernel call: few enough that their rows are still in the cache for BLAS."""
_ROUNDING = 3e-7
_SLOPE, _CURVATURE, _MEAN, _VARIANCE = range(4)  # columns of `_Out.steps`
_ROWS, _PULLS = range(2)  # of `_Out.filled`
_SURPRISES = "pairs_seen", "pairs_expected", "orders_seen", "orders_expected"
_TOTALS = np.dtype(
    [(name, "f8") for name in ("effect_square", "effect_known", "tie_slope", "tie_curvature", *_SURPRISES)]
)


class Chains(NamedTuple):
    """Comparisons in runs of at most HISTORY, each made by one person with one taste."""

    starts: np.ndarray  # (chains + 1,)
    a: np.ndarray  # (comparisons,) the winner's variant
    b: np.ndarray
    kinds: np.ndarray
    weights: np.ndarray
    counts: np.ndarray  # (chains,) how many people a chain stands for
    traits: np.ndarray  # (chains, traits)


class Variants(NamedTuple):
    vectors: np.ndarray  # (variants, width) float32, whitened
    effect_keys: np.ndarray  # (variants,) the name of the item's item effect, or 0
    item_rows: np.ndarray  # (variants,) equal for variants of one item
    appeals: np.ndarray  # (variants, 3) the mean of offset and weights together, and the variance of each


class _Out(NamedTuple):
    memberships: np.ndarray  # (chains, clusters)
    evidence: np.ndarray  # (chains,) logarithms
    tastes: np.ndarray  # (chains, width) float32: the mean deviation from the prior mean
    slopes: np.ndarray  # (comparisons,) of the evidence, in each comparison's mean
    curvatures: np.ndarray  # (comparisons,)
    totals: np.ndarray  # (1,) _TOTALS
    rows: np.ndarray  # (clusters, block, width) float32; their Gram matrix is the information
    pulls: np.ndarray  # (clusters, block, width) float32: deviations, times the root of their weight
    roots: np.ndarray  # (clusters, block) float32: those roots
    filled: np.ndarray  # (clusters, 2) how many rows and pulls
    move: np.ndarray  # (width,) float32 scratch
    xs: np.ndarray  # (HISTORY, width) float32; this and the rest are one chain's trace
    gains: np.ndarray  # (HISTORY, clusters, width) float32
    steps: np.ndarray  # (HISTORY, clusters, 4) slope, curvature, mean, variance
    opened: np.ndarray  # (HISTORY, 4)


@dataclass
class Sweep:
    """Sums over users, in whitened coordinates, and what the pass found for each chain and comparison."""

    slope: np.ndarray  # (clusters, dims) of the log evidence, in each cluster's mean
    information: np.ndarray  # (clusters, dims, dims) minus its curvature
    scatter: np.ndarray  # (clusters, dims, dims) of the users' deviations
    memberships: np.ndarray
    evidence: np.ndarray
    tastes: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    effect_square: float
    effect_known: float
    tie_slope: float
    tie_curvature: float
    pairs_seen: float  # these four are from `_add_surprises`
    pairs_expected: float
    orders_seen: float
    orders_expected: float


@subkernel
def _fit_answer(
    prior: Prior, cache: FilterCache, chains: Chains, variants: Variants, first: int, count: int
) -> None:
    for j in range(count):
        a, b, keys = chains.a[first + j], chains.b[first + j], variants.effect_keys
        shift = variants.appeals[a, 0] - variants.appeals[b, 0]
        add_to_path(cache, j, a, b, keys[a], keys[b], chains.kinds[first + j], shift)
    fit_sites(prior, cache, 0, variants.vectors, count)


@subkernel
def _forward(
    prior: Prior, cache: FilterCache, chains: Chains, variants: Variants, chain: int, out: _Out
) -> None:
    clusters, width = len(prior.means) - 1, shape_of(prior)[1]
    assigned = UNASSIGNED
    if len(prior.uncertainties):
        clear_margins(cache)
        for event in range(chains.starts[chain], chains.starts[chain + 1]):
            a, b = chains.a[event], chains.b[event]
            shift = variants.appeals[a, 0] - variants.appeals[b, 0]
            add_margins(prior, cache, variants.vectors, a, b, chains.kinds[event], shift)
        assigned = widest_margin(cache)
    start(prior, cache, 0, chains.traits[chain], False, assigned)
    log_evidence, evidence = 0.0, 1.0
    for j in range(chains.starts[chain + 1] - chains.starts[chain]):
        event = chains.starts[chain] + j
        ranked = sites_needed(chains.kinds, event, chains.starts[chain + 1])
        if ranked:
            _fit_answer(prior, cache, chains, variants, event, ranked)
        a, b, kind = chains.a[event], chains.b[event], chains.kinds[event]
        key_a, key_b = variants.effect_keys[a], variants.effect_keys[b]
        shift = variants.appeals[a, 0] - variants.appeals[b, 0]
        differ = variants.item_rows[a] != variants.item_rows[b]
        shift_variance = (variants.appeals[a, 1] + variants.appeals[b, 1]) * differ
        shift_variance += variants.appeals[a, 2] + variants.appeals[b, 2]
        project(prior, cache, 0, variants.vectors, a, b, key_a, key_b, kind)
        evidence *= absorb(prior, cache, 0, key_a, key_b, kind, chains.weights[event], shift, shift_variance)
        if not 1e-50 < evidence < 1e50:
            log_evidence, evidence = log_evidence + math.log(evidence), 1.0
        for k in range(0, width, LANES):
            store(out.xs, j * width + k, load(cache.x, k))
        for side in range(2):
            out.opened[j, side], out.opened[j, 2 + side] = cache.opened[side], cache.noise_opened[side]
        for c in range(clusters):
            if cache.slots[0].membership[c] > 0:
                step = cache.steps[c]
                out.steps[j, c, _SLOPE], out.steps[j, c, _CURVATURE] = step.slope, step.curvature
                out.steps[j, c, _MEAN] = step.mean + shift
                out.steps[j, c, _VARIANCE] = step.variance + shift_variance + noise_of(kind)
                for k in range(0, width, LANES):
                    store(out.gains, (j * clusters + c) * width + k, load(cache.gains, c * width + k))
    out.evidence[chain] = log_evidence + math.log(evidence)


@subkernel
def _width_slope(ties: Ties, kind: int, mean: float, variance: float) -> float:
    """The slope of a pair's log evidence in the width of a tie."""
    return tie(mean, variance, ties)[3] if kind == TIE else -win(mean, variance, ties.width, priors.LAPSE)[1]


@subkernel
def _add_surprises(prior: Prior, chains: Chains, chain: int, c: int, share: float, out: _Out) -> None:
    """How far each answer moved the filter, squared, and how far it was expected to.

    A pair's move is measured in its own gap. A pick's gaps depend on its outcome, so its move is the state's.
    """
    clusters, width, totals = len(prior.means) - 1, shape_of(prior)[1], out.totals[0]
    start, stop, noise = chains.starts[chain], chains.starts[chain + 1], prior.dims + HELD_EFFECTS
    for event in range(start, stop):
        j, kind, weight = event - start, chains.kinds[event], chains.weights[event]
        slope, curvature = out.steps[j, c, _SLOPE], out.steps[j, c, _CURVATURE]
        if kind < FIRST:
            totals.pairs_seen += share * slope**2 / weight
            totals.pairs_expected += share * curvature
            continue
        if kind == FIRST or event == start:
            for k in range(0, width, LANES):
                store(out.move, k, broadcast(0.0))
        gain = (j * clusters + c) * width
        add_scaled(out.move, 0, slope, out.gains, gain, width)
        of_noise = out.gains[j, c, noise] ** 2 + out.gains[j, c, noise + 1] ** 2
        totals.orders_expected += (
            share * curvature * (dot(out.gains, gain, out.gains, gain, width) - of_noise)
        )
        if event + 1 == stop or chains.kinds[event + 1] <= FIRST:
            out.move[noise] = out.move[noise + 1] = 0
            totals.orders_seen += share * dot(out.move, 0, out.move, 0, width) / weight


@subkernel
def _backward(prior: Prior, cache: FilterCache, chains: Chains, chain: int, c: int, out: _Out) -> None:
    """Add one cluster's part of a chain to the sums, smoothing each slope by the comparisons after it."""
    clusters, width = len(prior.means) - 1, shape_of(prior)[1]
    membership, totals = cache.slots[0].membership[c], out.totals[0]
    share, pull = membership * chains.counts[chain], cache.x
    _add_surprises(prior, chains, chain, c, share, out)
    for k in range(0, width, LANES):
        store(pull, k, broadcast(0.0))
    for j in range(chains.starts[chain + 1] - chains.starts[chain] - 1, -1, -1):
        event, gain = chains.starts[chain] + j, (j * clusters + c) * width
        curvature, kind = out.steps[j, c, _CURVATURE], chains.kinds[event]
        slope = out.steps[j, c, _SLOPE] - curvature * dot(out.gains, gain, pull, 0, width)
        add_scaled(pull, 0, slope, out.xs, j * width, width)
        for side in range(4):
            if out.opened[j, side] >= 0:
                pull[out.opened[j, side]] = 0
        out.slopes[event] += share * slope
        out.curvatures[event] += share * curvature
        root = broadcast(math.sqrt(share * curvature))
        row = (c * out.rows.shape[1] + out.filled[c, _ROWS]) * width
        for k in range(0, width, LANES):
            store(out.rows, row + k, root * load(out.gains, gain + k))
        out.filled[c, _ROWS] += 1
        if prior.ties.width > 0 and kind < FIRST:
            widening = _width_slope(prior.ties, kind, out.steps[j, c, _MEAN], out.steps[j, c, _VARIANCE])
            weight = share * min(chains.weights[event], priors.MOST_REPEATS)
            totals.tie_slope += weight * widening
            totals.tie_curvature += weight * widening * widening
    root, row = broadcast(math.sqrt(share)), (c * out.rows.shape[1] + out.filled[c, _PULLS]) * width
    for k in range(0, width, LANES):
        store(out.pulls, row + k, root * load(pull, k))
    out.roots[c, out.filled[c, _PULLS]] = math.sqrt(share)
    out.filled[c, _PULLS] += 1
    add_scaled(out.tastes, chain * width, membership, pull, 0, width)
    square, known, at = cache.steps[c].effect_square, cache.steps[c].effect_known, place_of(prior, 0, c)
    for index in range(prior.dims, prior.dims + min(cache.slots[0].opened, HELD_EFFECTS)):
        square += cache.memory[at + index] ** 2
        known += cache.memory[at + KNOWN * width + index]
    totals.effect_square += share * square
    totals.effect_known += share * known


@kernel
def _sweep_block(
    prior: Prior, cache: FilterCache, chains: Chains, variants: Variants, first: int, out: _Out
) -> int:
    """Filter chains from `first` until a block is full, and return the next chain."""
    chain = first
    while chain < len(chains.counts) and chains.starts[chain + 1] - chains.starts[first] <= out.rows.shape[1]:
        _forward(prior, cache, chains, variants, chain, out)
        for c in range(len(prior.means) - 1):
            out.memberships[chain, c] = cache.slots[0].membership[c]
            if out.memberships[chain, c] > priors.LEAST_SWEPT:
                _backward(prior, cache, chains, chain, c, out)
        chain += 1
    return chain


def sweep(prior: Prior, chains: Chains, variants: Variants) -> Work[Sweep]:
    clusters, width, dims = len(prior.means) - 1, prior.means.shape[1], prior.dims
    count, events = len(chains.counts), len(chains.a)
    block = min(events, _BLOCK)
    out = _Out(
        memberships=np.zeros((count, clusters)),
        evidence=np.zeros(count),
        tastes=np.zeros((count, width), np.float32),
        slopes=np.zeros(events),
        curvatures=np.zeros(events),
        totals=np.zeros(1, _TOTALS),
        rows=np.empty((clusters, block, width), np.float32),
        pulls=np.empty((clusters, block, width), np.float32),
        roots=np.empty((clusters, block), np.float32),
        filled=np.zeros((clusters, 2), np.int64),
        move=aligned_zeros(width),
        xs=aligned_zeros(HISTORY, width),
        gains=np.empty((HISTORY, clusters, width), np.float32),
        steps=np.empty((HISTORY, clusters, 4)),
        opened=np.empty((HISTORY, 4), np.int64),
    )
    slope, (information, scatter) = np.zeros((clusters, dims)), np.zeros((2, clusters, dims, dims))
    cache, chain = new_cache(prior), 0
    while chain < count:
        out.filled[:] = 0
        chain = _sweep_block(prior, cache, chains, variants, chain, out)
        for c, (row_count, pull_count) in enumerate(out.filled.tolist()):
            rows, pulls = out.rows[c, :row_count, :dims], out.pulls[c, :pull_count, :dims]
            information[c] += rows.T @ rows
            scatter[c] += pulls.T @ pulls
            slope[c] += out.roots[c, :pull_count] @ pulls
        yield priors.SWEEP_COST * block * clusters
    # Float32 sums could otherwise leave a direction with less than no information.
    information += _ROUNDING * np.einsum("cii->c", information)[:, None, None] * np.eye(dims)
    found = {name: getattr(out, name) for name in ("memberships", "evidence", "slopes", "curvatures")}
    found |= zip(_TOTALS.names or (), out.totals.item(0), strict=True)
    return Sweep(slope=slope, information=information, scatter=scatter, tastes=out.tastes[:, :dims], **found)
