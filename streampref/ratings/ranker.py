"""The rater behind the signatures of `river.reco`."""

import copy
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from river.reco.base import Ranker

if TYPE_CHECKING:
    from streampref.ratings.rater import PolynomialRater


class RaterRanker(Ranker):
    """A `PolynomialRater` in the place of `river.reco.BiasedMF`. The dict `x` is the rating's context.

    Parameters
    ----------
    rater
        The model that learns and predicts. It is shared with the ranker, but not with a copy of the ranker.
    """

    def __init__(self, rater: "PolynomialRater") -> None:
        super().__init__(rater.seed)
        self.rater = rater

    @property
    def is_contextual(self) -> bool:
        return True

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """River would give a clone that includes attributes a rater that has learned nothing."""
        return copy.deepcopy(self) if include_attributes and not new_params else super().clone(new_params)

    def learn_one(self, user: Any, item: Any, y: float, x: dict | None = None) -> None:
        # River's rankers take a click as a reward.
        self.rater.process_rating(
            user, item, float(y) if isinstance(y, bool | np.bool_) else y, 1.0, _context(x)
        )

    def predict_one(self, user: Any, item: Any, x: dict | None = None) -> float:
        return self.rater.predict_one({"user": user, "item": item, **({"context": _context(x)} if x else {})})

    def rank(self, user: Any, items: Iterable[Any], x: dict | None = None) -> list[Any]:
        return self.rater.rank(user, items, context=_context(x))

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from streampref.ratings.rater import PolynomialRater

        yield {"rater": PolynomialRater()}


def _context(x: Any) -> Any:
    """River's data sets repeat the user and the item in `x`."""
    return {name: x[name] for name in x if name not in ("user", "item")} if isinstance(x, dict) else x
