"""The probability that each of several items is the one picked."""

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.arrays import RIVALS, ChoiceArrays, Market, effect_key
from streampref.choices.kernels.cache import shape_of
from streampref.choices.kernels.exposure import exposure_gap
from streampref.choices.kernels.filter import aim, project_component
from streampref.choices.kernels.forecast import live_mean, own_sharpness
from streampref.choices.kernels.likelihoods import WIN, win
from streampref.choices.kernels.replay import load_filter
from streampref.core.ids import NOBODY
from streampref.core.jit import shared_kernel, subkernel
from streampref.core.jit.simd import LANES, broadcast, load, store
from streampref.core.jit.vectors import dot

_MEAN, _VARIANCE, _SHARED, _CHANCE = range(4)  # rows of `Market.moments` and of `Market.ranked`


@subkernel
def _utilities(
    arrays: ChoiceArrays, slot: int, c: int, vectors: np.ndarray, item_rows: np.ndarray, appeals: np.ndarray
) -> None:
    """Each item's noisy utility under one component, less the first one's vector; and the items' order."""
    prior, cache, market, calibration = arrays.prior, arrays.cache, arrays.market, arrays.live.calibration[0]
    width, sharpness = shape_of(prior)[1], calibration.sharpness * own_sharpness(arrays, slot)
    for i in range(len(item_rows)):
        unopened = aim(prior, cache, slot, vectors, i, 0, effect_key(arrays.items, item_rows[i], -1), 0, WIN)
        fresh = project_component(prior, cache, slot, c, unopened, 0.0)
        for k in range(0, width, LANES):
            store(market.xs, i * width + k, load(cache.x, k))
            store(market.gains, i * width + k, load(cache.gains, c * width + k))
        offset = arrays.live.offsets[item_rows[i]]
        doubt = 1 / (arrays.offset_precision + offset.precision)
        shift = offset.mean + appeals[i, 0] + calibration.exposure * exposure_gap(arrays, slot)
        market.moments[_MEAN, i] = (live_mean(arrays, c) + shift) * sharpness
        market.moments[_VARIANCE, i] = cache.steps[c].variance + doubt + appeals[i, 1] + 0.5
        market.moments[_SHARED, i] = (fresh + doubt) * (item_rows[i] != NOBODY)  # with its other variants
        place = i
        while place and market.moments[_MEAN, market.order[place - 1]] < market.moments[_MEAN, i]:
            market.order[place] = market.order[place - 1]
            place -= 1
        market.order[place] = i


@subkernel
def _covariances(market: Market, width: int, item_rows: np.ndarray) -> None:
    """Of the strongest items with all, in the items' order."""
    for place in range(len(item_rows)):
        i = market.order[place]
        market.ranked[_MEAN, place] = market.moments[_MEAN, i] - market.moments[_MEAN, market.order[0]]
        market.ranked[_VARIANCE, place] = market.moments[_VARIANCE, i]
        for rival in range(min(place + 1, RIVALS)):
            other, covariance = market.order[rival], market.moments[_VARIANCE, i]
            if rival < place:
                covariance = dot(market.xs, i * width, market.gains, other * width, width)
                covariance += market.moments[_SHARED, i] * (item_rows[i] == item_rows[other])
            market.covariances[rival, place] = covariance
            if place < RIVALS:
                market.covariances[place, rival] = covariance


@subkernel
def _beat_all(market: Market, first: int, count: int) -> None:
    """Mendell and Elston's approximation: condition on beating one rival after another, the strongest first.

    It works on the items from place `first`, one in each lane. With G_jk the covariance of an item's gaps to
    the rivals j and k, beating rival i adds slope_i G_ij to a gap's mean and takes curvature_i G_ij G_ik.
    """
    rivals, lanes, stride = min(count, RIVALS), min(count - first, LANES), market.ranked.shape[1]
    gaps, steps, covariances = market.gaps, market.steps, market.covariances
    slopes, curvatures, scaled, means = 0, RIVALS * LANES, 2 * RIVALS * LANES, 3 * RIVALS * LANES
    for lane in range(lanes):
        market.moments[_CHANCE, first + lane] = 1.0
    for j in range(rivals):
        mean = load(market.ranked, first) - broadcast(market.ranked[_MEAN, j])
        for i in range(j):
            shared = load(gaps, (j * RIVALS + i) * LANES)
            mean += load(steps, slopes + i * LANES) * shared
            store(steps, scaled + i * LANES, load(steps, curvatures + i * LANES) * shared)
        own = load(market.ranked, _VARIANCE * stride + first) - load(covariances, j * stride + first)
        for k in range(j, rivals):
            left = own - load(covariances, k * stride + first) + broadcast(covariances[j, k])
            for i in range(j):
                left -= load(steps, scaled + i * LANES) * load(gaps, (k * RIVALS + i) * LANES)
            store(gaps, (k * RIVALS + j) * LANES, left)
        store(steps, means, mean)
        store(steps, slopes + j * LANES, broadcast(0.0))
        store(steps, curvatures + j * LANES, broadcast(0.0))
        for lane in range(lanes):
            if first + lane != j:
                variance = max(gaps[(j * RIVALS + j) * LANES + lane], priors.LEAST_GAP_VARIANCE)
                chance, slope, curvature = win(np.float64(steps[means + lane]), variance, 0.0, 0.0)
                market.moments[_CHANCE, first + lane] *= chance
                steps[slopes + j * LANES + lane], steps[curvatures + j * LANES + lane] = slope, curvature


@shared_kernel
def pick_shares(
    arrays: ChoiceArrays,
    user: int,
    vectors: np.ndarray,
    item_rows: np.ndarray,
    appeals: np.ndarray,
    out: np.ndarray,
) -> None:
    """vectors, item_rows and appeals are a `Whitened`; out (items,) gets the shares."""
    slot, market = load_filter(arrays, user if arrays.personal else NOBODY), arrays.market
    count, lapse, total = len(item_rows), arrays.live.calibration[0].lapse, 0.0
    for i in range(count):
        out[i] = lapse * 2 / count
    for c in range(len(arrays.prior.means)):
        share, whole = arrays.cache.slots[slot].membership[c], 0.0
        if share > 0:
            _utilities(arrays, slot, c, vectors, item_rows, appeals)
            _covariances(market, shape_of(arrays.prior)[1], item_rows)
            for first in range(0, count, LANES):
                _beat_all(market, first, count)
            for place in range(count):
                whole += market.moments[_CHANCE, place] + 1e-12
            for place in range(count):
                chance = (market.moments[_CHANCE, place] + 1e-12) / whole
                out[market.order[place]] += (1 - 2 * lapse) * share * chance
    for i in range(count):
        total += out[i]
    for i in range(count):
        out[i] /= total
