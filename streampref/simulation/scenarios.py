"""The settings of a simulated population, and the named ones."""

from dataclasses import dataclass
from typing import Any

from streampref.core.errors import OptionError
from streampref.simulation.checks import changed, require_settings
from streampref.simulation.shop_designs import SHOPS

_LEAST = {"users": 1, "items": 2, "features": 1, "clusters": 1}
_SHARES = {"nonlinear", "switchers", "reversers", "late_items", "careless", "ratings"}


@dataclass(frozen=True)
class Scenario:
    """Who answers, about what, and what changes on the way.

    Utilities have a standard deviation of about 1 over the items, so each noise is relative to that.

    Parameters
    ----------
    users, items, features, clusters
        The sizes. Users are split evenly between the clusters.
    tilt
        The HPREF paper's inter-relational noise: how far a user's weights lie from their cluster's.
    quirk
        Its intra-relational noise: a lasting distortion of one user's utility for one item.
    noise
        A fresh distortion of each answer.
    quality
        The spread of an item's appeal to everyone, which its features do not show.
    nonlinear
        The share of utility that peaks at the cluster's ideal item instead of rising along a line.
    switchers
        The share of users who move to another cluster, each at a time in the middle half of the stream.
    reversers
        The share of users whose taste turns into its opposite halfway through.
    turnover
        Whether a cluster is born a third of the way through, and cluster 0 vanishes at two thirds.
    late_items
        The share of items that arrive during the stream.
    careless
        The share of users who answer at random.
    user_skew, item_skew
        Zipf exponents of activity and of popularity. With a `user_skew` of 0, users take turns.
    ratings
        The share of answers that are ratings from 1 to 5. The others are choices.
    tie_margin
        Two items whose utilities seem closer than this are a tie.
    show_features
        Whether item events tell the learner the features.
    """

    users: int = 300
    items: int = 50
    features: int = 10
    clusters: int = 3
    tilt: float = 0.05
    quirk: float = 0.1
    noise: float = 0.0
    quality: float = 0.0
    nonlinear: float = 0.0
    switchers: float = 0.0
    reversers: float = 0.0
    turnover: bool = False
    late_items: float = 0.0
    careless: float = 0.0
    user_skew: float = 0.0
    item_skew: float = 0.0
    ratings: float = 0.0
    tie_margin: float = 0.0
    show_features: bool = True

    def __post_init__(self) -> None:
        require_settings(vars(self), _LEAST, _SHARES)
        if self.clusters < 2 and (self.switchers or self.turnover):
            raise OptionError("users can only move between clusters if clusters is 2 or more")


SCENARIOS = {
    "paper": Scenario(users=30),
    "clusters": Scenario(),
    "nonlinear": Scenario(items=100, features=3, nonlinear=1.0, noise=0.2),
    "switching": Scenario(switchers=1 / 3, noise=0.2),
    "reversal": Scenario(reversers=1 / 3, noise=0.2),
    "turnover": Scenario(turnover=True, noise=0.2),
    "new-items": Scenario(items=500, late_items=0.9, quality=0.3, noise=0.2),
    "careless": Scenario(careless=0.2, noise=0.2),
    "heavy-tailed": Scenario(users=5000, items=500, user_skew=1.0, item_skew=0.8, noise=0.2),
    "ratings": Scenario(users=1000, items=500, ratings=1.0, tilt=0.2, quality=0.5, noise=0.6, item_skew=0.5),
    "mixed": Scenario(
        items=100,
        features=6,
        tilt=0.1,
        noise=0.3,
        quality=0.3,
        nonlinear=0.2,
        switchers=0.05,
        late_items=0.2,
        careless=0.03,
        user_skew=0.5,
        item_skew=0.3,
        ratings=0.3,
        tie_margin=0.05,
    ),
}


def resolve(scenario: str | Scenario, **changes: Any) -> Scenario:
    """A scenario, or the one with this name, with some settings changed."""
    if isinstance(scenario, str):
        if scenario not in SCENARIOS:
            known = f"{', '.join(SCENARIOS)} or, for `simulate` only, {', '.join(SHOPS)}"
            raise OptionError(f"no scenario is named {scenario!r}; choose from {known}")
        scenario = SCENARIOS[scenario]
    return changed(scenario, changes)
