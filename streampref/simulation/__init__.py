"""Seeded populations whose true tastes are known. River datasets are in `simulation.datasets`."""

from streampref.simulation.answers import Answers
from streampref.simulation.paper import PaperExperiment, paper_experiment
from streampref.simulation.population import Population
from streampref.simulation.scenarios import SCENARIOS, Scenario
from streampref.simulation.stream import Simulation, simulate

__all__ = [
    "SCENARIOS",
    "Answers",
    "PaperExperiment",
    "Population",
    "Scenario",
    "Simulation",
    "paper_experiment",
    "simulate",
]
