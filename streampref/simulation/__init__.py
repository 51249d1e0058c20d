"""Seeded populations and shops whose true tastes are known. River datasets are in `simulation.datasets`."""

from streampref.simulation.answers import Answers
from streampref.simulation.paper import PaperExperiment, paper_experiment
from streampref.simulation.population import Population
from streampref.simulation.scenarios import SCENARIOS, Scenario
from streampref.simulation.shop import Shop, ShopLog, Takings, Visit
from streampref.simulation.shop_designs import SHOPS, ShopDesign
from streampref.simulation.stream import Simulation, simulate

__all__ = [
    "SCENARIOS",
    "SHOPS",
    "Answers",
    "PaperExperiment",
    "Population",
    "Scenario",
    "Shop",
    "ShopDesign",
    "ShopLog",
    "Simulation",
    "Takings",
    "Visit",
    "paper_experiment",
    "simulate",
]
