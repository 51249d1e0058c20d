"""The synthetic experiment in section 4 of Peters and Ketter's HPREF paper."""

from dataclasses import dataclass

import numpy as np

from streampref.simulation.answers import Answers
from streampref.simulation.population import Population
from streampref.simulation.scenarios import SCENARIOS
from streampref.simulation.stream import Simulation

TRAINING_SHARE = 0.005


@dataclass(frozen=True)
class PaperExperiment:
    """One data set. `catalogue` holds each item's features by id."""

    truth: Population
    catalogue: dict[str, dict[str, float]]
    train: Answers
    test: Answers


def paper_experiment(seed: int = 0) -> PaperExperiment:
    """All 36,750 preferences of 30 users between 50 items: 0.5% to train on, and the rest to test.

    The paper does not say how it draws items. Here they are uniform on [-1, 1]^10.
    """
    simulation = Simulation(SCENARIOS["paper"], 0, seed)
    scenario, rng = simulation.scenario, np.random.default_rng([seed, 2])
    pairs = np.tile(np.transpose(np.triu_indices(scenario.items, 1)), (scenario.users, 1))
    users = np.repeat(np.arange(scenario.users), len(pairs) // scenario.users)
    a, b = rng.permuted(pairs, axis=1).T
    gap = simulation.truth.utility(users, a) - simulation.truth.utility(users, b)
    everything = Answers(users, a, b, np.sign(gap).astype(np.int8), np.full(len(gap), np.nan), gap)
    shuffled = everything[rng.permutation(len(everything))]
    cut = round(TRAINING_SHARE * len(shuffled))
    return PaperExperiment(simulation.truth, dict(simulation.catalogue()), shuffled[:cut], shuffled[cut:])
