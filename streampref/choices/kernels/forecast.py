"""The probability of a choice, kept true to how often such forecasts come true."""

import math

from streampref.choices import priors
from streampref.choices.kernels.arrays import (
    ChoiceArrays,
    Live,
)
from streampref.choices.kernels.cache import shape_of
from streampref.choices.kernels.exposure import exposure_gap
from streampref.choices.kernels.likelihoods import normal
from streampref.core.jit import subkernel
from streampref.core.jit.vectors import dot

_LOGITS_A_PROBIT = 1.8
"""A typical slope of the log odds in z. It sizes the steps of `exposure`, and enters no forecast itself."""


@subkernel
def live_mean(arrays: ChoiceArrays, component: int) -> float:
    """x' (mean + C move): a move of the prior mean reaches the posterior mean through its covariance C."""
    width, mean = shape_of(arrays.prior)[1], arrays.cache.steps[component].mean
    if component < len(arrays.live.moves):
        mean += dot(arrays.cache.gains, component * width, arrays.live.moves, component * width, width)
    return mean


@subkernel
def _own_step(arrays: ChoiceArrays, slot: int) -> float:
    person = arrays.log.users[arrays.cache.slots[slot].user]
    return person.sharpness_slope / (person.sharpness_evidence + priors.OWN_SHARPNESS_INERTIA)


@subkernel
def own_sharpness(arrays: ChoiceArrays, slot: int) -> float:
    """Some users answer more carelessly than others. A share of one Newton step from 1, on their record."""
    step = arrays.live.calibration[0].own_share * _own_step(arrays, slot)
    return min(max(1 + step, priors.LEAST_OWN_SHARPNESS), priors.MOST_OWN_SHARPNESS)


@subkernel
def without_own_sharpness(arrays: ChoiceArrays, slot: int, chance: float) -> float:
    """For the watch on a change of taste, which would otherwise pass for carelessness."""
    own = own_sharpness(arrays, slot)
    if own == 1 or (chance >= 0.5 and not arrays.log.users[arrays.cache.slots[slot].user].surprise):
        return chance
    return 1 / (1 + (1 / chance - 1) ** (1 / own))


@subkernel
def _odds(arrays: ChoiceArrays, mean: float, variance: float) -> tuple[float, float]:
    """The probabilities that a wins and that b does."""
    scale, width = 1 / math.sqrt(variance), arrays.prior.ties.width
    gap = abs(mean) * arrays.live.calibration[0].sharpness
    behind = normal((-gap - width) * scale)[0]
    ahead = normal((gap - width) * scale)[0] if width else 1 - behind
    return (ahead, behind) if mean > 0 else (behind, ahead)


@subkernel
def chance_of(live: Live, wins: float, losses: float) -> float:
    """That a wins, given no tie."""
    lapse = live.calibration[0].lapse
    return 0.5 + (0.5 - lapse) * (wins - losses) / (wins + losses)


@subkernel
def forecast(arrays: ChoiceArrays, slot: int, shift: float, noise: float) -> tuple[float, float, float]:
    """Also returns the slope of the log odds in the weight of `exposure`."""
    wins, losses, sharpness = 0.0, 0.0, own_sharpness(arrays, slot)
    exposure, variance = exposure_gap(arrays, slot), noise
    shift += arrays.live.calibration[0].exposure * exposure
    for c in range(len(arrays.prior.means)):
        share = arrays.cache.slots[slot].membership[c]
        if share > 0:
            mean = sharpness * (live_mean(arrays, c) + shift)
            win, loss = _odds(arrays, mean, arrays.cache.steps[c].variance + noise)
            wins, losses = wins + share * win, losses + share * loss
            variance += share * arrays.cache.steps[c].variance
    return wins, losses, _LOGITS_A_PROBIT * exposure / math.sqrt(variance)


@subkernel
def pooled_forecast(arrays: ChoiceArrays, shift: float, noise: float) -> tuple[float, float]:
    """The forecast for a stranger of the pair that `project` has just worked out."""
    prior, x = arrays.prior, arrays.cache.x
    width = shape_of(prior)[1]
    variance, wins, losses = dot(x, 0, x, 0, width) + noise, 0.0, 0.0
    for c in range(len(arrays.live.moves)):
        mean = dot(x, 0, prior.means, c * width, width) + dot(x, 0, arrays.live.moves, c * width, width)
        win, loss = _odds(arrays, mean + shift, variance)
        wins, losses = wins + prior.shares[c] * win, losses + prior.shares[c] * loss
    return wins, losses


@subkernel
def calibrate(arrays: ChoiceArrays, slot: int, wins: float, losses: float, exposure: float) -> None:
    """One step of online Newton's method on log(lapse + (1 - 2 lapse) p), where p is the winner's chance."""
    state, given = arrays.live.calibration[0], chance_of(arrays.live, wins, losses)
    plain = min(max(wins / (wins + losses), 1e-9), 1 - 1e-9)
    log_odds = math.log(plain / (1 - plain))
    by_log_odds = (1 - 2 * state.lapse) * plain * (1 - plain) / given
    by_sharpness = by_log_odds * log_odds
    user = arrays.cache.slots[slot].user
    if user:
        person, own = arrays.log.users[user], own_sharpness(arrays, slot)
        by_share = by_sharpness / own * _own_step(arrays, slot)
        state.own_share_evidence += by_share**2 - state.own_share_evidence / priors.CALIBRATION_SPAN
        share = state.own_share + by_share / (state.own_share_evidence + priors.OWN_SHARE_INERTIA)
        state.own_share = min(max(share, 0.0), priors.MOST_OWN_SHARE)
        by_exposure = by_log_odds * exposure
        state.exposure_evidence += by_exposure**2 - state.exposure_evidence / priors.CALIBRATION_SPAN
        weight = state.exposure + by_exposure / (state.exposure_evidence + priors.EXPOSURE_INERTIA)
        state.exposure = min(max(weight, 0.0), priors.MOST_EXPOSURE)
        curvature, kept = plain * (1 - plain) * (log_odds / own) ** 2, 1 - 1 / priors.OWN_CALIBRATION_SPAN
        person.sharpness_slope = kept * person.sharpness_slope + by_sharpness / own + curvature * (own - 1)
        person.sharpness_evidence = kept * person.sharpness_evidence + curvature
    by_lapse = (1 - 2 * plain) / given
    state.sharpness_evidence += by_sharpness**2 - state.sharpness_evidence / priors.CALIBRATION_SPAN
    state.lapse_evidence += by_lapse**2 - state.lapse_evidence / priors.CALIBRATION_SPAN
    sharpness = state.sharpness * (1 + by_sharpness / (state.sharpness_evidence + priors.SHARPNESS_INERTIA))
    lapse = state.lapse + by_lapse / (state.lapse_evidence + priors.LAPSE_INERTIA)
    state.sharpness = min(max(sharpness, priors.LEAST_SHARPNESS), priors.MOST_SHARPNESS)
    state.lapse = min(max(lapse, priors.LEAST_LAPSE), priors.MOST_LAPSE)
