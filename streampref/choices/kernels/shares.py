"""The probability that each of several items is the one picked."""

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.arrays import ChoiceArrays, effect_key, shown_shift
from streampref.choices.kernels.exposure import exposure_gap
from streampref.choices.kernels.filter import project
from streampref.choices.kernels.forecast import live_mean, own_sharpness
from streampref.choices.kernels.likelihoods import WIN, win
from streampref.choices.kernels.replay import load_filter
from streampref.core.jit import kernel, subkernel

RIVALS = 32
"""An item is weighed against this many of its strongest rivals."""


@subkernel
def _beats_all(
    gaps: np.ndarray, spreads: np.ndarray, item: int, work: np.ndarray, rivals: np.ndarray
) -> float:
    """Mendell and Elston's approximation: condition on beating one rival after another, the strongest first.

    gaps, spreads (items, items): the mean and the variance of each difference. work (RIVALS + 1, RIVALS) and
    rivals (RIVALS + 1,) are overwritten.
    """
    count, means = 0, work[RIVALS]
    for other in range(len(gaps)):
        if other != item:
            place = count
            while place and gaps[item, rivals[place - 1]] > gaps[item, other]:
                rivals[place] = rivals[place - 1]
                place -= 1
            rivals[place], count = other, min(count + 1, RIVALS)
    for j in range(count):
        means[j] = gaps[item, rivals[j]]
        for k in range(j, count):
            apart = spreads[rivals[j], rivals[k]]
            work[j, k] = (spreads[item, rivals[j]] + spreads[item, rivals[k]] - apart) / 2
    product = 1.0
    for j in range(count):
        chance, slope, curvature = win(means[j], max(work[j, j], priors.LEAST_GAP_VARIANCE), 0.0, 0.0)
        product *= chance
        for k in range(j + 1, count):
            means[k] += slope * work[j, k]
            for m in range(k, count):
                work[k, m] -= curvature * work[j, k] * work[j, m]
    return product + 1e-12


@kernel
def pick_shares(
    arrays: ChoiceArrays,
    user: int,
    vectors: np.ndarray,
    item_rows: np.ndarray,
    appeals: np.ndarray,
    moments: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """vectors, item_rows and appeals are a `Whitened`; out (items,) gets the shares.

    moments (components, 2, items, items) is zero on entry. It and work (RIVALS + 1, RIVALS) are scratch.
    """
    slot, calibration = load_filter(arrays, user if arrays.personal else 0), arrays.live.calibration[0]
    sharpness = calibration.sharpness * own_sharpness(arrays, slot)
    membership, count = arrays.cache.slots[slot].membership, len(item_rows)
    for a in range(count):
        out[a] = calibration.lapse * 2 / count
        for b in range(a):
            key_a = effect_key(arrays.items, item_rows[a], -1)
            key_b = effect_key(arrays.items, item_rows[b], -2)
            project(arrays.prior, arrays.cache, slot, vectors, a, b, key_a, key_b, WIN)
            shift, shift_variance = shown_shift(arrays, item_rows, appeals, a, b)
            shift += calibration.exposure * exposure_gap(arrays, slot)
            for c in range(len(moments)):
                if membership[c] > 0:
                    gap = (live_mean(arrays, c) + shift) * sharpness
                    moments[c, 0, a, b], moments[c, 0, b, a] = gap, -gap
                    variance = arrays.cache.steps[c].variance + shift_variance + 1
                    moments[c, 1, a, b] = moments[c, 1, b, a] = variance
    for c in range(len(moments)):
        if membership[c] > 0:
            chances, whole = moments[c, 0], 0.0
            for item in range(count):
                # The diagonal of the gaps is otherwise unused.
                chances[item, item] = _beats_all(moments[c, 0], moments[c, 1], item, work, arrays.chain)
                whole += chances[item, item]
            for item in range(count):
                out[item] += (1 - 2 * calibration.lapse) * membership[c] * chances[item, item] / whole
