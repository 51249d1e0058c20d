"""The ground truth: every user's utility for every item, at every time."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from streampref.simulation.scenarios import Scenario

PAPER_FEATURES = 10


class Population:
    """Users and items by row. Time runs from 0 at the start of the stream to 1 at its end.

    Attributes
    ----------
    features
        (items, features), uniform on [-1, 1].
    orientations
        (clusters + 1, features), uniform on [-1, 1]. The last is the cluster born in a turnover.
    arrivals
        (items,) ascending: when each item is first offered.
    changes
        (users,) when each user's taste changes, or infinity.
    careless, reverses
        (users,) masks.
    """

    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self.scenario = scenario
        users, items, width = scenario.users, scenario.items, scenario.features
        self.features = rng.uniform(-1, 1, (items, width))
        self.orientations = rng.uniform(-1, 1, (scenario.clusters + 1, width))
        self.tilts = scenario.tilt * rng.standard_normal((users, width), dtype=np.float32)
        self.quality = scenario.quality * rng.standard_normal(items)
        self.generosity = 0.4 * rng.standard_normal(users, dtype=np.float32)
        self.careless = _some(users, scenario.careless, rng)
        self.reverses = _some(users, scenario.reversers, rng)
        late = min(round(scenario.late_items * items), items - 2)
        self.arrivals = np.concatenate([np.zeros(items - late), np.sort(rng.uniform(0, 0.95, late))])
        self._salt = rng.integers(1 << 63, dtype=np.uint64)
        self._peaks = _peaks(self.features, self.orientations)
        self._first = rng.permutation(users) % scenario.clusters
        self._later = self._first.copy()
        self.changes = np.where(self.reverses, 0.5, np.inf)
        if scenario.turnover:
            self._plan_turnover(rng)
        if scenario.switchers:
            self._plan_switches(rng)

    def clusters(self, time: float = 1.0) -> np.ndarray:
        """(users,) each user's true cluster. The opposite of cluster c has the label -1 - c."""
        changed = time >= self.changes
        labels = np.where(changed, self._later, self._first)
        return np.where(changed & self.reverses, -1 - labels, labels)

    def utility(self, users: ArrayLike, items: ArrayLike, time: ArrayLike = 1.0) -> np.ndarray:
        """True utilities, before the noise of a single answer. The arguments broadcast."""
        users, items, time = np.broadcast_arrays(users, items, time)
        scenario = self.scenario
        changed = time >= self.changes[users]
        cluster = np.where(changed, self._later[users], self._first[users])
        weights = self.orientations[cluster] + self.tilts[users]
        # The spread that the paper's ten features give is kept at any other width.
        linear = np.vecdot(weights, self.features[items]) * np.sqrt(PAPER_FEATURES / scenario.features)
        taste = (1 - scenario.nonlinear) * linear + scenario.nonlinear * self._peaks[cluster, items]
        taste += scenario.quirk * _fixed_normal(users * scenario.items + items, self._salt)
        return np.where(changed & self.reverses[users], -taste, taste) + self.quality[items]

    def _plan_turnover(self, rng: np.random.Generator) -> None:
        born = self.scenario.clusters
        leave = (self._first == 0) & ~self.reverses
        join = (self._first != 0) & ~self.reverses & _some(len(leave), 1 / born, rng)
        self._later[join], self.changes[join] = born, 1 / 3
        self._later[leave], self.changes[leave] = rng.integers(1, born + 1, leave.sum()), 2 / 3

    def _plan_switches(self, rng: np.random.Generator) -> None:
        scenario = self.scenario
        steady = rng.permutation(np.flatnonzero(np.isinf(self.changes)))
        movers = steady[: round(scenario.switchers * scenario.users)]
        steps = rng.integers(1, scenario.clusters, len(movers))
        self._later[movers] = (self._first[movers] + steps) % scenario.clusters
        self.changes[movers] = rng.uniform(0.25, 0.75, len(movers))


def _some(count: int, share: float, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(count) < round(share * count)


def _peaks(features: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """(clusters, items) standardised utilities that fall away from an ideal point inside the item space."""
    distances = np.stack([((features - ideal) ** 2).mean(axis=1) for ideal in 0.6 * orientations])
    bumps = np.exp(-distances / 0.4)
    return (bumps - bumps.mean(axis=1, keepdims=True)) / bumps.std(axis=1, keepdims=True)


def _fixed_normal(keys: np.ndarray, salt: np.uint64) -> np.ndarray:
    """A standard normal draw that is a function of its key, so that no users-by-items table is kept."""
    bits = np.atleast_1d(keys).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + salt
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier)
    return ndtri(((bits >> np.uint64(12)) + 0.5) / 2.0**52).reshape(np.shape(keys))
