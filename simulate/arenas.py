"""Simulated arenas: voters of uneven zeal and taste, ties, and a known leaderboard."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from streampref.choices.queries.crowd import bradley_terry
from streampref.choices.results import Standing

POINTS = 400 / np.log(10)
"""Elo points in one unit of log odds."""
FIRST_SEED = 1000
"""Of the benchmarks. The methods were developed on lower ones."""


@dataclass
class Arena:
    """Spreads are standard deviations in Elo points."""

    seed: int
    models: int = 20
    spread: float = 150
    voters: int = 100  # 0 for anonymous votes
    keen: int = 1  # the voters who cast the share `zeal` of the votes, and their part of the rest
    zeal: float = 0.0
    tastes: float = 0.0  # of one voter's liking for one model
    ties: float = 0.0  # between equal models

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(self.seed)
        self.skills = self.random.normal(0, self.spread / POINTS, self.models)
        self._likings = self.random.normal(0, self.tastes / POINTS, (max(self.voters, 1), self.models))

    @cached_property
    def truth(self) -> np.ndarray:
        """The Elo scores that endless votes from endless such voters would give."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(15)
        gaps = (self.skills[:, None] - self.skills)[..., None] + nodes * 2**0.5 * self.tastes / POINTS
        scores = bradley_terry(1e6 * expit(gaps) @ weights)[0]
        return 1000 + POINTS * (scores - scores.mean())

    def judge(self, board: list[Standing]) -> np.ndarray:
        """(4, models): the error, half the interval's width, and whether it and the ranks hold the truth."""
        lines, ranks = sorted(board, key=lambda line: line.item), (self.truth >= self.truth[:, None]).sum(1)
        scores, highs, best, worst = np.array([(s.score, s.high, s.best_rank, s.worst_rank) for s in lines]).T
        errors, reaches = scores - self.truth, highs - scores
        return np.array([errors, reaches, np.abs(errors) < reaches, (best <= ranks) & (ranks <= worst)])

    def random_pairs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        a = self.random.integers(self.models, size=count)
        return a, (a + self.random.integers(1, self.models, size=count)) % self.models

    def votes(self, a: np.ndarray, b: np.ndarray, lift: Any = 0.0) -> tuple[Any, Any, Any, np.ndarray]:
        """The columns of `process_pairs`. `lift` is added to a's log odds. A tie costs both sides alike."""
        random, count = self.random, len(a)
        voters = random.integers(np.where(random.random(count) < self.zeal, self.keen, len(self._likings)))
        chances = expit(
            self.skills[a] - self.skills[b] + self._likings[voters, a] - self._likings[voters, b] + lift
        )
        tied, draws = 4 * self.ties * chances * (1 - chances), random.random(count)
        outcomes = np.where(draws < tied, 0, np.where(draws < chances + tied / 2, 1, -1))
        return voters.tolist() if self.voters else [None] * count, a.tolist(), b.tolist(), outcomes
