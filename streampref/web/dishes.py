"""The demonstration's data: dishes that a person can have a taste about, and simulated diners."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streampref.learner import Learner

FEATURES = ("sweet", "spicy", "rich", "meat", "seafood", "vegetables")
DISHES = {
    "Margherita pizza": ("🍕", (0, 0, 2, 0, 0, 1)),
    "Cheeseburger": ("🍔", (0, 0, 3, 3, 0, 0)),
    "Steak": ("🥩", (0, 0, 2, 3, 0, 0)),
    "Roast chicken": ("🍗", (0, 0, 1, 3, 0, 1)),
    "Barbecue ribs": ("🍖", (1, 1, 3, 3, 0, 0)),
    "Chilli beef tacos": ("🌮", (0, 3, 2, 2, 0, 1)),
    "Lamb vindaloo": ("🍛", (0, 3, 2, 3, 0, 0)),
    "Spicy pork ramen": ("🍜", (0, 2, 2, 2, 0, 1)),
    "Tom yum prawns": ("🍲", (0, 3, 0, 0, 2, 1)),
    "Sichuan tofu": ("🌶️", (0, 3, 1, 0, 0, 2)),
    "Sushi": ("🍣", (0, 0, 0, 0, 3, 0)),
    "Grilled fish": ("🐟", (0, 0, 0, 0, 3, 1)),
    "Buttered lobster": ("🦞", (0, 0, 2, 0, 3, 0)),
    "Seafood paella": ("🥘", (0, 1, 1, 0, 2, 1)),
    "Greek salad": ("🥗", (0, 0, 0, 0, 0, 3)),
    "Falafel wrap": ("🧆", (0, 1, 1, 0, 0, 3)),
    "Ratatouille": ("🍆", (0, 0, 1, 0, 0, 3)),
    "Cheese fondue": ("🧀", (0, 0, 3, 0, 0, 0)),
    "Pancakes": ("🥞", (3, 0, 2, 0, 0, 0)),
    "Chocolate cake": ("🍰", (3, 0, 3, 0, 0, 0)),
    "Ice cream": ("🍨", (3, 0, 1, 0, 0, 0)),
    "Fresh berries": ("🍓", (2, 0, 0, 0, 0, 1)),
}
"""Each dish's picture, and how much it has of each feature, from 0 to 3."""

_TASTES = np.array(
    [
        (-0.1, 0.0, 0.4, 0.8, -0.2, -0.5),
        (-0.5, 1.0, 0.0, 0.1, 0.1, 0.1),
        (1.0, -0.5, 0.3, -0.2, -0.2, -0.1),
        (-0.2, -0.2, -0.3, -0.1, 1.0, 0.1),
        (0.0, 0.0, -0.2, -0.9, -0.6, 0.7),
    ]
)
_COMMON_TASTE = np.array([0.15, -0.3, 0.25, 0.1, -0.1, -0.1])
_DINERS = 300
_CHOICES_EACH = 20
# Real people stray far from any type, and the model must have learned to expect that.
_TASTE_SPREAD, _DISH_SPREAD, _NOISE = 0.3, 0.7, 0.5


def trained_learner() -> Learner:
    learner = Learner()
    for name, (_, amounts) in DISHES.items():
        learner.update_item(name, dict(zip(FEATURES, amounts, strict=True)))
    learner.process_many(_choices())
    learner.refresh()
    return learner


def _choices() -> Iterator[dict[str, Any]]:
    random, names = np.random.default_rng(0), list(DISHES)
    tastes = random.normal(_COMMON_TASTE + _TASTES[np.arange(_DINERS) % len(_TASTES)], _TASTE_SPREAD)
    utilities = random.normal(tastes @ np.array([amounts for _, amounts in DISHES.values()]).T, _DISH_SPREAD)
    for diner in random.permutation(_DINERS * _CHOICES_EACH) % _DINERS:
        a, b = random.choice(len(names), 2, replace=False)
        choice = "a" if random.normal(utilities[diner, a] - utilities[diner, b], _NOISE) > 0 else "b"
        yield {"type": "choice", "user": f"diner-{diner}", "a": names[a], "b": names[b], "choice": choice}
