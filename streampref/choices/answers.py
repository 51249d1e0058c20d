"""Checking each kind of answer, and putting those that order several items into one form."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streampref.core.checks import brief, check_list, check_user, check_weight
from streampref.core.errors import EventError
from streampref.core.ids import checked_ids
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.core.types import Id, Item
from streampref.items.catalogue import NONE_KEY, Catalogue, Shown
from streampref.items.context import Context, check_context
from streampref.online.model import as_shown

NONE_OF_THESE = Shown(NONE_KEY, {})
_PLAIN, _TIED = ({str}, {int}), (list, tuple)


class Order(NamedTuple):
    """A pick, a best-worst task or a ranking, checked."""

    user: Id | None
    items: list[Any]  # all bare ids, or all `Shown`
    levels: list[int]  # each one's place, from 0; nothing is said of the order within a place
    weight: float
    context: Context
    beats_none: bool = False  # a pick also beats "none of these", once anyone has taken that

    def with_none(self) -> "Order":
        items = [*self.items, _none_among(self.items)]
        return Order(self.user, items, [*self.levels, 1], self.weight, self.context)

    @property
    def none_won(self) -> bool:
        return not self.levels[-1] and as_shown(self.items[-1]).id == NONE_KEY

    @property
    def shown(self) -> list[Shown]:
        return list(map(as_shown, self.items))

    @property
    def winner(self) -> int | list[int]:
        """The position of the best item, or of those that tie for first place."""
        levels = self.levels
        return (
            levels.index(0) if levels.count(0) == 1 else [at for at, level in enumerate(levels) if not level]
        )


def _none_among(items: list[Any]) -> Any:
    """The choice of none, in the form of the other items."""
    return NONE_OF_THESE if type(items[0]) is Shown else NONE_KEY


def check_sides(catalogue: Catalogue, a: Any, b: Any) -> tuple[Shown, Shown]:
    first, second = catalogue.check(a, "item a"), catalogue.check(b, "item b")
    if first.same_as(second):
        raise EventError(f"a and b are the same item, {brief(a)}")
    return first, second


def check_many_sides(catalogue: Catalogue, a: Any, b: Any) -> Sequence[Any]:
    """Each pair's two items in turn: as bare ids, or all as `Shown` if any has features."""
    kinds = {*map(type, a), *map(type, b)}
    if not any(issubclass(kind, Mapping) for kind in kinds):
        a, b = checked_ids(a, "item a"), checked_ids(b, "item b")
        if not any(map(operator.eq, a, b) if len(kinds) == 1 else map(operator.eq, map(str, a), map(str, b))):
            sides = [None] * (2 * len(a))
            sides[::2], sides[1::2] = a, b
            return sides
    return [side for pair in zip(a, b, strict=True) for side in check_sides(catalogue, *pair)]


def outcome_of(label: Any) -> int:
    if isinstance(label, int | float | np.bool_ | np.number) and label in (0, 1):
        return 1 if label else -1
    raise EventError(f"the label must be True (a won) or False (b won), not {brief(label)}")


def check_outcomes(outcomes: Any) -> np.ndarray:
    values = np.asarray(outcomes)
    if len(values) and (
        values.dtype.kind != "i" or values.ndim != 1 or values.min() < -1 or values.max() > 1
    ):
        raise EventError(f"an outcome must be 1 (a won), -1 (b won) or 0 (a tie), not {brief(outcomes)}")
    return values.astype(np.int64)


def check_alternatives(catalogue: Catalogue, items: Iterable[Item], role: str, least: int) -> list[Any]:
    """A new list: of distinct ids if all are plain strings or all integers, and else of `Shown`."""
    listed = check_list(items, role)
    if not least <= len(listed) <= MAX_ALTERNATIVES:
        raise EventError(f"{role} must hold from {least} to {MAX_ALTERNATIVES} items, not {len(listed)}")
    if set(map(type, listed)) in _PLAIN and len(distinct := set(listed)) == len(listed):
        return listed if catalogue.ids.rows.keys() >= distinct else list(checked_ids(listed, "item"))
    shown, seen = [catalogue.check(item) for item in listed], set()
    named = [str(item.id) for item in shown if item.id is not None]
    for item in shown if len(set(named)) < len(named) else ():
        key = item.key()
        # Two alternatives with no id may well look the same.
        if item.id is not None and key in seen:
            raise EventError(f"{role} holds the item {brief(item.id)} twice")
        seen.add(key)
    return shown


def check_pick(
    catalogue: Catalogue, user: Any, chosen: Any, among: Any, weight: Any, worst: Any, context: Any
) -> Order:
    items = check_alternatives(catalogue, among, "among", least=1)
    best = len(items) if chosen is None else _position(catalogue, chosen, "chosen item", items)
    if chosen is None:
        items.append(_none_among(items))
    levels = [1] * len(items)
    if worst is not None:
        last = _position(catalogue, worst, "worst item", items)
        if chosen is None or last == best:
            raise EventError("a pick with a worst item needs another item as the chosen one")
        levels[last] += len(items) > 2
    levels[best] = 0
    return _checked(catalogue, user, items, levels, weight, context, chosen is not None and worst is None)


def check_ranking(
    catalogue: Catalogue, user: Any, items: Any, among: Any, weight: Any, context: Any
) -> Order:
    tied = [place if isinstance(place, _TIED) else [place] for place in check_list(items, "a ranking")]
    given = list(chain(*tied))
    ranked = check_alternatives(catalogue, given, "a ranking", least=2 if among is None else 1)
    if not all(tied):
        raise EventError("a ranking holds an empty list of tied items")
    places = [level for level, place in enumerate(tied) for _ in place]
    if among is None:
        return _checked(catalogue, user, ranked, places, weight, context)
    shown = check_alternatives(catalogue, among, "among", least=2)
    found = {_position(catalogue, item, "item", shown): at for item, at in zip(given, places, strict=True)}
    if len(found) < len(given):
        raise EventError("a ranking holds the same item twice")
    return _checked(
        catalogue, user, shown, [found.get(at, len(tied)) for at in range(len(shown))], weight, context
    )


def _checked(
    catalogue: Catalogue,
    user: Any,
    items: list[Any],
    levels: list[int],
    weight: Any,
    context: Any,
    beats_none: bool = False,
) -> Order:
    user, weight = (
        check_user(user),
        weight if type(weight) is float and weight == 1.0 else check_weight(weight),
    )
    return Order(user, items, levels, weight, check_context(context, catalogue), beats_none)


def _position(catalogue: Catalogue, given: Any, role: str, items: list[Any]) -> int:
    """Where an item stands in a list. A bare id also finds the one entry that has it with features."""
    if type(given) is type(items[0]) is not Shown and given in items:
        return items.index(given)
    item, among = catalogue.check(given, role), list(map(as_shown, items))
    places = [place for place, other in enumerate(among) if item.same_as(other)][:1]
    if not places and item.id is not None:
        named = [
            at for at, other in enumerate(among) if other.id is not None and str(other.id) == str(item.id)
        ]
        places = [place for place in named if not (item.features and among[place].features)]
    if len(places) != 1:
        name = brief(item.features if item.id is None else item.id)
        raise EventError(f"the item {name} is {'more than once' if places else 'not'} among those shown")
    return places[0]
