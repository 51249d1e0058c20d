"""Section 2.2 of the polynomial paper: from the decision functions' outputs to one rating.

A polynomial can dip below 0, and equation 14 is then no longer a mean. Such a weight counts as 0 here.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from streampref.reference.polynomial import Outputs


def maximum(outputs: Outputs) -> float:
    """The rating whose function is highest at the query."""
    return float(outputs.levels[outputs.own[-1].argmax()])


def least_distortion(outputs: Outputs) -> float:
    """The assumed rating that leaves all the outputs closest to their ideal of 0 or 1."""
    ideals = [np.vstack([outputs.known, assumed]) for assumed in np.eye(len(outputs.levels))]
    return float(outputs.levels[((outputs.theta - ideals) ** 2).sum(axis=(1, 2)).argmin()])


def probabilities(outputs: Outputs) -> np.ndarray:
    """Each function scaled so that, on the known ratings, "no" averages 0 and "yes" 1; then normalised."""
    scaled = []
    for theta, known in zip(outputs.own.T, outputs.known.T == 1, strict=True):
        no = theta[:-1][~known].mean() if not known.all() else 0.0
        yes = theta[:-1][known].mean() if known.any() else 1.0
        scaled.append((theta[-1] - no) / (yes - no) if yes - no > 1e-9 else theta[-1])
    return _normalise(np.minimum(scaled, 1))


def most_probable(outputs: Outputs) -> float:
    return float(outputs.levels[probabilities(outputs).argmax()])


def weighted(outputs: Outputs) -> float:
    """Equations 14 and 15."""
    return _mean(outputs, outputs.own[-1])


def group_size(outputs: Outputs) -> float:
    """Equations 14 and 16: each weight is multiplied by the number of neighbours who gave that rating."""
    return _mean(outputs, outputs.own[-1] * outputs.group_sizes)


def corrected(outputs: Outputs, terms: int = 1, steps: int = 3) -> float:
    """Equation 17, θ(1 + Δ), or with more `terms` equation 18, θ(1 + Δ₀ + θΔ₁ + θ²Δ₂ + ...).

    Each step fits the Δ to the known ratings. Each level has its own, as a shared Δ cancels in equation 14.
    """
    weights = []
    for theta, known in zip(outputs.own.T, outputs.known.T, strict=True):
        for _ in range(steps):
            powers = theta[:, None] ** np.arange(1, terms + 1)
            theta = theta + powers @ np.linalg.lstsq(powers[:-1], known - theta[:-1])[0]
        weights.append(theta[-1])
    return _mean(outputs, np.array(weights))


def _normalise(weights: np.ndarray) -> np.ndarray:
    weights = np.maximum(weights, 0)
    return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))


def _mean(outputs: Outputs, weights: np.ndarray) -> float:
    return float(outputs.levels @ _normalise(weights))


RULES: dict[str, Callable[[Outputs], float]] = {
    "maximum": maximum,
    "least distortion": least_distortion,
    "normalised probabilities": most_probable,
    "weighted (15)": weighted,
    "group size (16)": group_size,
    "corrected (17)": corrected,
    "polynomial correction (18)": partial(corrected, terms=3),
}
