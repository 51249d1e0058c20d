"""Prequential scores and their history, in a fixed amount of memory."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from streampref.choices.results import Forecast
from streampref.core.types import State
from streampref.learner import tally
from streampref.recommend.priors import TOP

PARTS = ("choices", "picks", "rankings", "ratings", "pages", "lists")
_MOST_SORTED = 0.02
"""A larger share of ratings that came sorted could flatter their RMSE by more than 1%."""


class Scores:
    """Each answer counts once, whatever its weight."""

    def __init__(self) -> None:
        self.curves = {part: tally.new_curve() for part in PARTS}
        self.bins = np.zeros((tally.BINS, 3))
        self.lists = np.zeros(5)  # as a row of a curve, but weighted
        self.ties = self.interactions = 0

    def add_pair(self, p_a: float, pooled: float, outcome: int) -> None:
        if outcome:
            tally.add_choice(self.curves["choices"], self.bins, p_a, pooled, outcome > 0)
        else:
            self.ties += 1

    def add_pairs(self, p_a: np.ndarray, pooled: np.ndarray, outcomes: np.ndarray) -> None:
        self.ties += tally.add_choices(self.curves["choices"], self.bins, p_a, pooled, outcomes)

    def add_rating(self, prediction: float, pooled: float, rating: float) -> None:
        tally.add_rating(self.curves["ratings"], prediction - rating, pooled - rating)

    def add_ratings(self, predictions: np.ndarray, pooled: np.ndarray, ratings: np.ndarray) -> None:
        tally.add_ratings(self.curves["ratings"], predictions - ratings, pooled - ratings)

    def add_first_places(self, part: str, forecasts: Iterable[Forecast]) -> None:
        """Score picks, or the best items of rankings."""
        rows: tuple[list[float], ...] = [], [], [], []
        own, pooled, won, last = rows
        for shares, strangers, winner in forecasts:
            if winner == len(shares):  # the first "none of these" could have no share, and counts as a guess
                shares = strangers = [1 / (len(shares) + 1)] * (len(shares) + 1)
            start, zeros = len(own), [0.0] * len(shares)
            own += shares
            pooled += strangers
            won += zeros
            last += zeros
            last[-1] = 1.0
            for place in winner if isinstance(winner, list) else (winner,):
                won[start + place] = 1.0
        tally.add_shares(self.curves[part], np.array(rows))

    def add_page(self, outputs: np.ndarray) -> None:
        """Its first four rows are as `tally.add_shares` takes them."""
        tally.add_shares(self.curves["pages"], outputs)

    def add_list(self, place: int, popular_place: int, events: int) -> None:
        """The places, from 0, of the item that was taken up: in the user's list, and by popularity.

        Samples grow rarer, so in the totals each counts for the `events` up to the next.
        """
        own, popular = ((one < TOP) / math.log2(2 + one) for one in (place, popular_place))
        measures = own, float(own > 0), popular, float(popular > 0)
        tally.add(self.curves["lists"], *measures)
        self.lists += events * np.array([1, *measures])

    @property
    def parts(self) -> list[str]:
        """Those that have had an answer."""
        return [
            part for part, curve in self.curves.items() if curve[0, 0] or (part == "choices" and self.ties)
        ]

    def timeline(self) -> dict[str, Any]:
        parts: dict[str, Any] = {}
        for part, curve in self.curves.items():
            spans = curve[:-1][curve[:-1, 0] > 0]
            if len(spans):
                totals = spans.cumsum(axis=0)
                parts[part] = {"n": totals[:, 0].astype(int).tolist()}
                for prefix, sums in (("", totals), ("recent_", spans)):
                    for baseline, first in (("", 1), ("pooled_", 3)):
                        for name, means in _means(part, sums[:, 0], *sums[:, first : first + 2].T).items():
                            parts[part][prefix + baseline + name] = means.tolist()
        if "choices" in parts:
            parts["calibration"] = [
                {"n": int(n), "predicted": predicted / n, "observed": won / n}
                for n, predicted, won in self.bins.tolist()
                if n
            ]
        return parts

    def to_state(self) -> State:
        return {
            "curves": dict(self.curves),
            "bins": self.bins,
            "ties": self.ties,
            "interactions": self.interactions,
            "lists": self.lists,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        scores = cls()
        scores.ties, scores.interactions = int(state["ties"]), int(state.get("interactions", 0))
        scores.bins[:], scores.lists[:] = state["bins"], state.get("lists", 0)
        for part, curve in scores.curves.items():
            curve[:] = state["curves"].get(part, curve)  # format 1 has no pages or lists
            if not 0 <= curve[-1, 0] < tally.SPANS:
                raise ValueError(f"the scores of {part} point outside their curve")
        return scores


def summarise(scores: Sequence[Scores], sorted_ratings: int = 0) -> dict[str, Any]:
    """The totals of each part that has events. Ratings that came sorted are counted in place of a score."""
    parts: dict[str, dict[str, Any]] = {}
    ties = sum(one.ties for one in scores)
    for part in PARTS:
        n, first, second = np.sum([one.curves[part][:-1, :3] for one in scores], axis=(0, 1))
        counts = {"n": int(n), "ties": ties} if part == "choices" else {"n": int(n)}
        if part == "ratings" and n and sorted_ratings > _MOST_SORTED * n:
            parts[part] = counts | {"sorted": min(sorted_ratings, int(n))}
        elif any(counts.values()):
            means = _means(part, n, first, second) if n else {}
            if part == "lists":
                weight, *sums = np.sum([one.lists for one in scores], 0)
                popular = {f"popular_{name}": mean for name, mean in _means(part, weight, *sums[2:]).items()}
                means = _means(part, weight, *sums[:2]) | popular
            parts[part] = counts | {name: float(mean) for name, mean in means.items()}
    if interactions := sum(one.interactions for one in scores):
        parts["interactions"] = {"n": interactions}
    return parts


def _means(part: str, n: Any, first: Any, second: Any) -> dict[str, Any]:
    if part == "ratings":
        return {"rmse": np.sqrt(first / n), "mae": second / n}
    if part == "lists":
        return {"hit_rate": second / n, "ndcg": first / n}
    return {"accuracy": second / n, "log_loss": first / n}
