"""GPPREF: one Gaussian-process utility from pairwise choices, by Laplace's method.

f ~ N(0, K),    P(i is preferred to j | f) = Φ((f[i] − f[j]) / (√2 · noise))
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr, ndtr

MAX_NEWTON_STEPS = 100


def gaussian_kernel(features: np.ndarray, kappa: float | None = None) -> np.ndarray:
    """K[i, j] = exp(−κ/2 · |x[i] − x[j]|²), where κ is one over the number of features unless given."""
    kappa = 1 / features.shape[1] if kappa is None else kappa
    return np.exp(-kappa / 2 * cdist(features, features, "sqeuclidean"))


@dataclass(frozen=True)
class Utility:
    """A Gaussian posterior over the utilities of all items, whether or not they were in a choice."""

    mean: np.ndarray
    covariance: np.ndarray
    noise: float
    log_evidence: float

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    def probability(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """P(a is preferred to b), with the utilities integrated out."""
        variance = self.covariance[a, a] + self.covariance[b, b] - 2 * self.covariance[a, b]
        return ndtr((self.mean[a] - self.mean[b]) / np.sqrt(2 * self.noise**2 + variance))


def gppref(kernel: np.ndarray, winners: np.ndarray, losers: np.ndarray, noise: float = 1.0) -> Utility:
    """Find the most probable utilities by Newton's method, and fit a Gaussian there.

    `kernel` is the prior covariance of the items; `winners` and `losers` are its rows, one per choice.
    K is never inverted, so it may be singular: the search is over α, with f = K α.
    """
    identity = np.eye(len(kernel))
    contrasts = (identity[winners] - identity[losers]) / (np.sqrt(2) * noise)
    alpha = np.zeros(len(kernel))
    for _ in range(MAX_NEWTON_STEPS):
        mean = kernel @ alpha
        log_likelihood, slope, curvature = _probit(contrasts, mean)
        system = identity + curvature @ kernel
        step = np.linalg.solve(system, slope - alpha)
        if np.abs(kernel @ step).max() < 1e-8:
            log_evidence = log_likelihood - alpha @ mean / 2 - np.linalg.slogdet(system)[1] / 2
            return Utility(mean, np.linalg.solve(system.T, kernel), noise, float(log_evidence))
        alpha += step
    raise ArithmeticError(f"Newton's method did not converge in {MAX_NEWTON_STEPS} steps")


def _probit(contrasts: np.ndarray, utilities: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The log likelihood, its gradient in the utilities, and minus its Hessian."""
    z = contrasts @ utilities
    ratio = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
    return log_ndtr(z).sum(), contrasts.T @ ratio, contrasts.T * (ratio * (ratio + z)) @ contrasts
