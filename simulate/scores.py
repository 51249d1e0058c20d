"""Scores of predictions. `p_a` is the probability that a wins; ties are left out of every choice score."""

import numpy as np
from scipy import stats
from scipy.special import comb

from simulate.streams import RatingStream, Stream


def given_to_winner(p_a: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    return np.where(outcomes > 0, p_a, 1 - p_a)[outcomes != 0]


def hits(p_a: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """1 for each choice predicted rightly, and a half where the prediction was exactly even."""
    return (1 + np.sign(given_to_winner(p_a, outcomes) - 0.5)) / 2


def accuracy(p_a: np.ndarray, outcomes: np.ndarray) -> float:
    return float(hits(p_a, outcomes).mean())


def log_losses(p_a: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(given_to_winner(p_a, outcomes), 1e-12))


def log_loss(p_a: np.ndarray, outcomes: np.ndarray) -> float:
    return float(log_losses(p_a, outcomes).mean())


def rmse(predictions: np.ndarray, ratings: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predictions - ratings) ** 2)))


def learning_curve(stream: Stream, predictions: np.ndarray) -> np.ndarray:
    """The log loss so far, or the RMSE so far of predictions clipped to the scale, after each event."""
    if isinstance(stream, RatingStream):
        errors = np.clip(predictions, stream.ratings.min(), stream.ratings.max()) - stream.ratings
        return np.sqrt(_running_mean(errors**2))
    return _running_mean(log_losses(predictions, stream.outcomes))


def final_score(stream: Stream, predictions: np.ndarray) -> float:
    """The end of the learning curve. A learner that diverged scores infinity."""
    return float(np.nan_to_num(learning_curve(stream, predictions)[-1], nan=np.inf))


def _running_mean(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values) / np.arange(1, len(values) + 1)


def calibration_error(p_a: np.ndarray, outcomes: np.ndarray, bins: int = 10) -> float:
    """The mean gap between predicted and observed wins, over bins of equal count."""
    p, won = p_a[outcomes != 0], outcomes[outcomes != 0] > 0
    groups = np.array_split(np.argsort(p, kind="stable"), bins)
    return float(sum(abs(p[group].sum() - won[group].sum()) for group in groups) / len(p))


def adjusted_rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """1 for the same partition under any labels, and about 0 for unrelated ones."""
    table = stats.contingency.crosstab(first, second).count
    both, rows, columns = (comb(counts, 2).sum() for counts in (table, table.sum(axis=1), table.sum(axis=0)))
    chance, most = rows * columns / comb(len(first), 2), (rows + columns) / 2
    return 1.0 if most == chance else float((both - chance) / (most - chance))


def half_width(values: np.ndarray) -> float:
    """Half the width of the 95% confidence interval for the mean."""
    return float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))
