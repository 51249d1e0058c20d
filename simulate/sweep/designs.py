"""Streams of picks by mixed logit. The noise is Gumbel's, so it is the peers whose likelihood is right."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import softmax

_LEVELS, _BRANDS, _PRODUCTS = 5, 4, 400
_SIGNAL = 1.5
"""The standard deviation of the population's utility over the products."""


@dataclass(frozen=True)
class Design:
    columns: int = 20
    labels: bool = False  # the columns are attributes of five levels, and not numbers
    answers: int = 10  # from each user
    spread: float = 0.7  # of personal utilities, as a share of the population's
    loyal: bool = False  # users have heavy-tailed likings for a few brands
    alternatives: int = 2
    by_user: bool = False  # each user's answers come together
    catalogue: bool = True  # else every alternative is a new bundle of features
    tasks: int = 4000

    def __str__(self) -> str:
        parts = [
            f"{self.columns} {'levels' if self.labels else 'numbers'}",
            f"{self.answers} a user",
            f"spread {self.spread:g}",
            f"{self.alternatives} alternatives",
            "loyal" * self.loyal,
            "sorted by user" * self.by_user,
            "new bundles" * (not self.catalogue),
        ]
        return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class Tasks:
    users: np.ndarray  # (tasks,)
    shown: np.ndarray  # (tasks, alternatives) products
    chosen: np.ndarray  # (tasks,) places
    truth: np.ndarray  # (tasks,) the true probability of what was chosen
    columns: np.ndarray  # (products, columns) standardised, for the peers
    features: list[dict[str, Any]]  # the same, as a user of streampref would give them
    named: bool


def simulate(design: Design, seed: int) -> Tasks:
    random = np.random.default_rng([seed, *(int(100 * getattr(design, f.name)) for f in fields(design))])
    count = _PRODUCTS if design.catalogue else design.tasks * design.alternatives
    columns, features = _products(design, count, random)
    people, width = -(-design.tasks // design.answers), columns.shape[1]
    tastes = random.normal(size=width) * np.ones((people, 1))
    tastes *= _SIGNAL / (columns @ tastes[0]).std()
    # Half of the variation lies along three directions, and the rest is spread over all columns.
    shared = random.normal(size=(people, 3)) @ random.normal(size=(3, width)) / np.sqrt(3)
    tastes += design.spread * _SIGNAL * (shared + random.normal(size=tastes.shape)) / np.sqrt(2 * width)
    if design.loyal:
        brands = random.integers(_BRANDS, size=count)
        columns = np.hstack([columns, _standardised(np.eye(_BRANDS)[brands])])
        tastes = np.hstack([tastes, random.standard_t(3, (people, _BRANDS))])
        features = [one | {"brand": f"b{brand}"} for one, brand in zip(features, brands, strict=True)]
    users = (
        np.arange(design.tasks) if design.by_user else random.permutation(design.tasks)
    ) // design.answers
    shown = np.arange(design.tasks * design.alternatives).reshape(design.tasks, -1)
    if design.catalogue:
        shown = np.array([random.choice(count, design.alternatives, replace=False) for _ in users])
    utilities = np.einsum("tac,tc->ta", columns[shown], tastes[users])
    chosen = (utilities + random.gumbel(size=shown.shape)).argmax(1)
    truth = softmax(utilities, 1)[np.arange(design.tasks), chosen]
    return Tasks(users, shown, chosen, truth, columns, features, design.catalogue)


def _products(design: Design, count: int, random: np.random.Generator) -> tuple[np.ndarray, list[dict]]:
    if design.labels:
        levels = random.integers(_LEVELS, size=(count, design.columns // _LEVELS))
        features = [{f"x{j}": f"level {level}" for j, level in enumerate(row)} for row in levels.tolist()]
        return _standardised(np.eye(_LEVELS)[levels].reshape(count, -1)), features
    values = random.normal(size=(count, design.columns))
    names = [f"x{j}" for j in range(design.columns)]
    in_units = (values + 2) * 10 ** random.uniform(-1, 2, design.columns)
    return _standardised(values), [dict(zip(names, row, strict=True)) for row in in_units.tolist()]


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / values.std(0)


def grid(seed: int) -> Iterator[Design]:
    """Every mix of width, answers and spread. The other factors are drawn for each."""
    random = np.random.default_rng(seed)
    for columns, answers, spread in product((5, 20, 60, 150, 500), (1, 4, 40), (0.0, 1.0)):
        labels, loyal, by_user, catalogue = (random.random(4) < (0.4, 0.25, 0.3, 0.6)).tolist()
        design = Design(columns, labels, answers, spread, loyal, int(random.choice([2, 2, 4])), by_user)
        yield replace(design, catalogue=catalogue)
