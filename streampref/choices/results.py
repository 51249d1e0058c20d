"""What the choice models report."""

from dataclasses import dataclass, field
from typing import NamedTuple

from streampref.core.types import Id


class Forecast(NamedTuple):
    """Each alternative's predicted share of first places, and which one took it, or which tied for it."""

    shares: list[float]
    pooled: list[float]  # for a stranger
    winner: int | list[int]


@dataclass(frozen=True)
class Standing:
    """One line of a leaderboard, with a 95% interval.

    Items of different groups were never compared, directly or through others, so the votes say
    nothing about the gap between them, and each group is scored around its own average. Group 0 is the
    largest.
    """

    item: Id
    score: float
    low: float
    high: float
    count: int
    group: int
    best_rank: int  # in its group, from 1: it is below every item that beats it with 95% confidence
    worst_rank: int  # and above every item that it so beats


@dataclass(frozen=True)
class Worth:
    """The utility of one unit of a feature, or of one label, with a 95% interval."""

    mean: float
    low: float
    high: float


class Board(NamedTuple):
    """A leaderboard, and on its scale the effects of the controls that were left out of it."""

    standings: list[Standing]
    controls: dict[str, Worth]


@dataclass(frozen=True)
class Segment:
    """A cluster of like-minded users.

    `features` holds the item features whose worth to it differs most from the population's, in
    utility per standard deviation of the feature. `favoured_items` are the items that it likes most
    beyond what the population does.
    """

    label: int
    size: int
    share: float
    top_items: list[Id]
    favoured_items: list[Id]
    features: dict[str, float]
    found: bool = False  # by the evidence; else it is a slice of one crowd
    user_features: dict[str, tuple[float, float]] = field(default_factory=dict)  # its mean, and everyone's
    none_share: float | None = None  # of its members' picks that took nothing, where anyone did
