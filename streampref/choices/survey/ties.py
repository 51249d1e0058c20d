"""What a tie means, drawn with the utilities' noise integrated out."""

import numpy as np
from scipy.special import ndtr, ndtri

from streampref.choices import priors


def draw_ties(
    gaps: np.ndarray, tied: np.ndarray, weights: np.ndarray, old: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A new width and odds of a lapse, from the Gaussian that one step of Fisher scoring gives.

    `gaps` (pairs,) are mean differences, winner first. A win, a loss and a tie have the chances
    `Φ(gap - width)`, `Φ(-gap - width)` and the rest plus the odds, all over one plus the odds.
    """
    width, odds = old
    edges = np.array([gaps - width, -gaps - width])
    wins, densities = ndtr(edges), np.exp(-np.square(edges) / 2) / np.sqrt(2 * np.pi)
    chances = np.vstack([wins, 1 - wins.sum(0) + odds]) + priors.LAPSE
    slopes = np.array([np.vstack([-densities, densities.sum(0)]), [[0], [0], [1]] * np.ones_like(gaps)])
    slopes = slopes / chances - np.array([0, 1 / (1 + odds)])[:, None, None]
    slope = np.where(tied, slopes[:, 2], slopes[:, 0]) @ weights - priors.TIE_PRECISION * old
    information = (slopes * (weights * chances / (1 + odds))).reshape(2, -1) @ slopes.reshape(2, -1).T
    information += priors.TIE_PRECISION * np.eye(2)
    covariance = np.linalg.inv(information)
    mean = old + covariance @ slope
    odds = _positive(mean[1], covariance[1, 1], random)
    given_odds = mean[0] - information[0, 1] / information[0, 0] * (odds - mean[1])
    return np.array([_positive(given_odds, 1 / information[0, 0], random), odds])


def _positive(mean: float, variance: float, random: np.random.Generator) -> float:
    spread = variance**0.5
    return max(mean - spread * ndtri(max(random.random() * ndtr(mean / spread), 1e-300)), 0.0)
