"""The simulator as River datasets. Each item carries its features, so no catalogue is needed."""

from collections.abc import Iterator
from typing import Any

from river.datasets import base

from streampref.core.types import Item
from streampref.simulation.scenarios import Scenario, resolve
from streampref.simulation.stream import Simulation


class _Simulated(base.SyntheticDataset):
    def __init__(self, task: str, n_features: int, settings: Scenario, n_samples: int, seed: int) -> None:
        super().__init__(task=task, n_features=n_features, n_samples=n_samples)
        self.seed = seed
        self._simulation = Simulation(settings, n_samples, seed)
        self.truth = self._simulation.truth
        self._catalogue = dict(self._simulation.catalogue())

    def _shown(self, item: str) -> Item:
        return {"id": item, **self._catalogue[item]} if self._catalogue else item


class Choices(_Simulated):
    """Simulated choices between two items. The label is True where `a` won; there are no ties.

    Parameters
    ----------
    scenario
        A name in `SCENARIOS`, or a `Scenario`.
    n_samples
        The number of choices.
    seed
        The same seed gives the same stream.
    """

    def __init__(self, scenario: str | Scenario = "clusters", n_samples: int = 10_000, seed: int = 0) -> None:
        super().__init__(base.BINARY_CLF, 3, resolve(scenario, ratings=0.0, tie_margin=0.0), n_samples, seed)
        self.scenario = scenario

    def __iter__(self) -> Iterator[tuple[dict[str, Any], bool]]:
        for block in self._simulation.blocks():
            for user, a, b, outcome in zip(*block.pairs(), strict=True):
                yield {"user": user, "a": self._shown(a), "b": self._shown(b)}, bool(outcome > 0)


class Ratings(_Simulated):
    """Simulated ratings from 1 to 5.

    Parameters
    ----------
    scenario
        A name in `SCENARIOS`, or a `Scenario`.
    n_samples
        The number of ratings.
    seed
        The same seed gives the same stream.
    """

    def __init__(self, scenario: str | Scenario = "ratings", n_samples: int = 10_000, seed: int = 0) -> None:
        super().__init__(base.REG, 2, resolve(scenario, ratings=1.0), n_samples, seed)
        self.scenario = scenario

    def __iter__(self) -> Iterator[tuple[dict[str, Any], float]]:
        for block in self._simulation.blocks():
            for user, item, rating in zip(*block.ratings(), strict=True):
                yield {"user": user, "item": self._shown(item)}, float(rating)
