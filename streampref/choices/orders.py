"""Picks and rankings: checking them, and turning each into a run of comparisons."""

from collections.abc import Iterable, Sequence
from typing import Any

from streampref.choices.learning import ChoiceLearner
from streampref.choices.likelihoods import FIRST, NEXT_WINNER, SAME_WINNER
from streampref.choices.posterior import shares_of, whitened
from streampref.choices.results import Forecast
from streampref.core.checks import (
    brief,
    check_list,
    check_user,
    check_weight,
)
from streampref.core.errors import EventError
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.core.types import Id, Item
from streampref.items.catalogue import NONE_KEY, Shown

NONE_OF_THESE = Shown(NONE_KEY, {})


class OrderLearner(ChoiceLearner):
    """Adds the answers that order more than two items."""

    def _check_alternatives(self, items: Iterable[Item], role: str, least: int) -> list[Shown]:
        listed = check_list(items, role)
        if not least <= len(listed) <= MAX_ALTERNATIVES:
            raise EventError(f"{role} must hold from {least} to {MAX_ALTERNATIVES} items, not {len(listed)}")
        shown, seen = [self._catalogue.check(item) for item in listed], set()
        for item in shown:
            key = item.key()
            # Two alternatives with no id may well look the same.
            if item.id is not None and key in seen:
                raise EventError(f"{role} holds the item {brief(item.id)} twice")
            seen.add(key)
        return shown

    def check_pick(self, user: Any, chosen: Any, among: Any, w: Any = 1.0) -> tuple[Any, ...]:
        """Raise what `learn_pick` would, changing nothing."""
        shown = self._check_alternatives(among, "among", least=1)
        place = None if chosen is None else _place_among(self._catalogue.check(chosen, "chosen item"), shown)
        return check_user(user), place, shown, check_weight(w)

    def learn_pick(self, user: Id | None, chosen: Item | None, among: Iterable[Item], w: float = 1.0) -> None:
        """Learn that the user picked `chosen` from `among`, or with None that they took none of them.

        Once anyone has taken none, every pick also says that the chosen item beat taking none.
        """
        self._learn_order(*self._pick_as_order(*self.check_pick(user, chosen, among, w)))

    def process_pick(
        self, user: Id | None, chosen: Item | None, among: Iterable[Item], w: float = 1.0
    ) -> Forecast:
        """Predict, then learn, a pick. None comes after the items, with a share once it has been picked."""
        user, place, shown, weight = self.check_pick(user, chosen, among, w)
        shares = self._shares([*shown, NONE_OF_THESE] if self._offers_none() else shown, user, None)
        forecast = Forecast(shares[0], shares[1], len(shown) if place is None else place)
        self._learn_order(*self._pick_as_order(user, place, shown, weight))
        return forecast

    def _pick_as_order(
        self, user: Id | None, place: int | None, shown: list[Shown], weight: float
    ) -> tuple[Any, ...]:
        offered = [*shown, NONE_OF_THESE] if place is None or self._offers_none() else shown
        return user, [len(shown) if place is None else place], offered, weight

    def _shares(self, shown: Sequence[Shown], *users: Id | None) -> list[list[float]]:
        vectors, homes = whitened(self._engine, shown, with_controls=True)
        return [shares_of(self._engine, self._user_row(user), vectors, homes) for user in users]

    def _offers_none(self) -> bool:
        return bool(self._catalogue.peek(NONE_OF_THESE)[0])

    def check_ranking(self, user: Any, items: Any, among: Any = None, w: Any = 1.0) -> tuple[Any, ...]:
        """Raise what `learn_ranking` would, changing nothing."""
        ranked = self._check_alternatives(items, "a ranking", least=2 if among is None else 1)
        if among is None:
            return check_user(user), list(range(len(ranked))), ranked, check_weight(w)
        shown = self._check_alternatives(among, "among", least=2)
        order = [_place_among(item, shown) for item in ranked]
        if len(set(order)) < len(order):
            raise EventError("a ranking holds the same item twice")
        return check_user(user), order, shown, check_weight(w)

    def learn_ranking(
        self, user: Id | None, items: Iterable[Item], among: Iterable[Item] | None = None, w: float = 1.0
    ) -> None:
        """Learn an order, best first. The rest of `among`, if given, were shown too and rank below."""
        self._learn_order(*self.check_ranking(user, items, among, w))

    def process_ranking(
        self, user: Id | None, items: Iterable[Item], among: Iterable[Item] | None = None, w: float = 1.0
    ) -> Forecast:
        """Predict which item comes first, then learn the ranking."""
        user, order, shown, weight = self.check_ranking(user, items, among, w)
        own, pooled = self._shares(shown, user, None)
        self._learn_order(user, order, shown, weight)
        return Forecast(own, pooled, order[0])

    def _learn_order(self, user: Id | None, order: list[int], shown: list[Shown], weight: float) -> None:
        rest = sorted(set(range(len(shown))) - set(order))
        chain = order + rest[:1]
        comparisons = [(chain[i], chain[i + 1], NEXT_WINNER if i else FIRST) for i in range(len(chain) - 1)]
        comparisons += [(order[-1], loser, SAME_WINNER) for loser in rest[1:]]
        if comparisons and weight:
            self._engine.learn(user, shown, comparisons, weight)


def _place_among(item: Shown, among: list[Shown]) -> int:
    """Where an item stands in a list. A bare id also finds the one entry that has it with features."""
    places = [place for place, other in enumerate(among) if item.same_as(other)][:1]
    if not places and item.id is not None:
        places = [
            place
            for place, other in enumerate(among)
            if other.id is not None
            and str(other.id) == str(item.id)
            and not (item.features and other.features)
        ]
    if len(places) != 1:
        name = brief(item.features if item.id is None else item.id)
        raise EventError(f"the item {name} is {'more than once' if places else 'not'} among those shown")
    return places[0]
