"""The probability that each learner gave to what was chosen, before it saw the answer."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from simulate.online import knowing
from simulate.sweep.designs import Tasks
from streampref import HPref

VARIANCES = (0.25, 1, 4, 16)
"""The grid of the pooled logit's prior variance of a utility."""
RATES = (0.03, 0.1, 0.3, 1, 3)
"""The grid of the per-user logit's rate."""
_GROWTH, _LEAST_GAP = 1.05, 10


def loss(chances: np.ndarray) -> float:
    return float(-np.log(chances).mean())


def streampref(tasks: Tasks) -> np.ndarray:
    model = HPref()
    if tasks.named:
        knowing(model, {f"p{product}": features for product, features in enumerate(tasks.features)})
    chances = []
    for user, shown, chosen in zip(tasks.users.tolist(), tasks.shown.tolist(), tasks.chosen, strict=True):
        among = [f"p{product}" if tasks.named else tasks.features[product] for product in shown]
        if len(among) == 2 and among[0] != among[1]:
            chances.append(model.process_pair(user, among[chosen], among[1 - chosen], 1)[0])
        else:
            forecast = model.process_pick(user, among[chosen], among)
            chances.append(forecast.shares[chosen])
    return np.array(chances)


def logits(tasks: Tasks) -> tuple[np.ndarray, np.ndarray]:
    """Pooled logit and per-user logit, each with the best setting of its grid in hindsight."""
    x = (tasks.columns / np.sqrt(tasks.columns.shape[1]))[tasks.shown]
    rows = np.arange(len(x)), tasks.chosen
    fits = [_pooled_utilities(x, tasks.chosen, variance) for variance in VARIANCES]
    pooled = min(fits, key=lambda utilities: loss(softmax(utilities, 1)[rows]))
    return softmax(pooled, 1)[rows], min(_per_user(x, tasks, pooled), key=loss)


def _pooled_utilities(x: np.ndarray, chosen: np.ndarray, variance: float) -> np.ndarray:
    """(tasks, alternatives), by conditional logit that is refitted whenever the stream has grown by 5%."""

    def objective(weights: np.ndarray, seen: int) -> tuple[float, np.ndarray]:
        rows, flat = (np.arange(seen), chosen[:seen]), x[:seen].reshape(-1, len(weights))
        logs = log_softmax((flat @ weights).reshape(seen, -1), 1)
        errors = np.exp(logs)
        errors[rows] -= 1
        return weights @ weights / variance / 2 - logs[rows].sum(), weights / variance + errors.ravel() @ flat

    weights, utilities, seen = np.zeros(x.shape[2]), np.zeros(x.shape[:2]), _LEAST_GAP
    while seen < len(x):
        weights = minimize(objective, weights, (seen,), "L-BFGS-B", jac=True, options={"ftol": 1e-6}).x
        stop = max(int(seen * _GROWTH), seen + _LEAST_GAP)
        utilities[seen:stop], seen = x[seen:stop] @ weights, stop
    return utilities


def _per_user(x: np.ndarray, tasks: Tasks, pooled: np.ndarray) -> np.ndarray:
    """(rates, tasks). Each user's own weights, added to the pooled ones, take a gradient step an answer."""
    own, rates = np.zeros((tasks.users.max() + 1, len(RATES), x.shape[2])), np.array(RATES)[:, None]
    chances = np.empty((len(RATES), len(x)))
    for task, (user, chosen) in enumerate(zip(tasks.users, tasks.chosen, strict=True)):
        shares = softmax(pooled[task] + own[user] @ x[task].T, 1)
        chances[:, task] = shares[:, chosen]
        own[user] += rates * (x[task, chosen] - shares @ x[task])
    return chances
