"""Simulated answers as columns, and their forms as ids and as events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

_CHOICES = {1: "a", -1: "b", 0: "tie"}


def user_ids(rows: Iterable[int]) -> list[str]:
    return [f"u{row}" for row in rows]


def item_ids(rows: Iterable[int]) -> list[str]:
    return [f"i{row}" for row in rows]


def named_features(values: np.ndarray) -> dict[str, float]:
    return {f"x{column}": value for column, value in enumerate(values.tolist())}


@dataclass(frozen=True)
class Answers:
    """Consecutive answers, one a row. User row 7 has the id "u7", and item row 7 the id "i7".

    Attributes
    ----------
    user, a, b
        Rows of the population. A rating is of item `a`.
    outcome
        1 where a won, -1 where b won, 0 for a tie.
    rating
        NaN where the answer is a choice.
    gap
        The ground truth: the user's utility for a less that for b.
    """

    user: np.ndarray
    a: np.ndarray
    b: np.ndarray
    outcome: np.ndarray
    rating: np.ndarray
    gap: np.ndarray

    @classmethod
    def join(cls, parts: Iterable["Answers"]) -> "Answers":
        parts = list(parts)
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: slice | np.ndarray) -> "Answers":
        return Answers(*(column[rows] for column in vars(self).values()))

    def pairs(self) -> tuple[list[str], list[str], list[str], np.ndarray]:
        """The choices as users, a, b and outcomes: the arguments of `HPref.process_pairs`."""
        choices = self[np.isnan(self.rating)]
        a, b = item_ids(choices.a.tolist()), item_ids(choices.b.tolist())
        return user_ids(choices.user.tolist()), a, b, choices.outcome

    def ratings(self) -> tuple[list[str], list[str], np.ndarray]:
        """The ratings as users, items and values: the arguments of `PolynomialRater.process_ratings`."""
        rated = self[~np.isnan(self.rating)]
        return user_ids(rated.user.tolist()), item_ids(rated.a.tolist()), rated.rating

    def events(self) -> Iterator[dict[str, Any]]:
        ids = user_ids(self.user.tolist()), item_ids(self.a.tolist()), item_ids(self.b.tolist())
        stars = np.nan_to_num(self.rating).astype(int).tolist()
        for user, a, b, outcome, rating in zip(*ids, self.outcome.tolist(), stars, strict=True):
            if rating:
                yield {"type": "rating", "user": user, "item": a, "rating": rating}
            else:
                yield {"type": "choice", "user": user, "a": a, "b": b, "choice": _CHOICES[outcome]}
