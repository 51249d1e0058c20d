"""What the choice models report."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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
    """An estimate with a 95% interval: a part-worth, a willingness to pay, an importance or a share."""

    mean: float
    low: float
    high: float


class Board(NamedTuple):
    """A leaderboard, and on its scale the effects of the controls that were left out of it."""

    standings: list[Standing]
    controls: dict[str, Worth]


@dataclass(frozen=True)
class UserWorths:
    """`part_worths(user)` and the likeliest segment, for every user who has answers."""

    users: list[Id]
    names: list[str]
    means: np.ndarray  # (users, names)
    lows: np.ndarray
    highs: np.ndarray
    segments: list[int]  # labels


@dataclass(frozen=True)
class Segment:
    """A group of like-minded users. `size` counts them; every other figure follows their sampling weights."""

    label: int
    size: int
    share: float
    top_items: list[Id]
    favoured_items: list[Id]  # those that it likes most beyond what the population does
    features: dict[str, float]  # its part-worths less everyone's, for those that set it apart most
    found: bool  # by the evidence; else it is one crowd, or a slice of one
    part_worths: dict[str, float]  # its members' mean of each
    user_features: dict[str, tuple[float, float]]  # its mean and everyone's, for those that differ most
    none_share: float | None  # of its members' picks that took nothing, where anyone did
