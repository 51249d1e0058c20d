"""Checking each kind of answer, and turning one that orders several items into a run of comparisons."""

import operator
import random
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_LOSER, SAME_WINNER, TIE
from streampref.choices.priors import MOST_RANKED
from streampref.core.checks import brief, check_list, check_user, check_weight
from streampref.core.errors import EventError
from streampref.core.ids import checked_ids
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.core.types import Id, Item
from streampref.items.catalogue import NONE_KEY, Catalogue, Shown

NONE_OF_THESE = Shown(NONE_KEY, {})


class Order(NamedTuple):
    """A pick, a best-worst task or a ranking, checked."""

    user: Id | None
    shown: list[Shown]
    places: list[list[int]]  # positions in `shown`, best first; nothing is said of the order within a place
    weight: float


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


def check_alternatives(catalogue: Catalogue, items: Iterable[Item], role: str, least: int) -> list[Shown]:
    listed = check_list(items, role)
    if not least <= len(listed) <= MAX_ALTERNATIVES:
        raise EventError(f"{role} must hold from {least} to {MAX_ALTERNATIVES} items, not {len(listed)}")
    shown, seen = [catalogue.check(item) for item in listed], set()
    for item in shown:
        key = item.key()
        # Two alternatives with no id may well look the same.
        if item.id is not None and key in seen:
            raise EventError(f"{role} holds the item {brief(item.id)} twice")
        seen.add(key)
    return shown


def check_pick(catalogue: Catalogue, user: Any, chosen: Any, among: Any, weight: Any, worst: Any) -> Order:
    shown, below = check_alternatives(catalogue, among, "among", least=1), []
    best = len(shown) if chosen is None else _place_among(catalogue.check(chosen, "chosen item"), shown)
    if worst is not None:
        below = [[_place_among(catalogue.check(worst, "worst item"), shown)]]
        if chosen is None or below == [[best]]:
            raise EventError("a pick with a worst item needs another item as the chosen one")
    elif chosen is None or catalogue.ids.find(NONE_KEY):
        shown.append(NONE_OF_THESE)
    return Order(check_user(user), shown, _with_rest([[best]], below, len(shown)), check_weight(weight))


def check_ranking(catalogue: Catalogue, user: Any, items: Any, among: Any, weight: Any) -> Order:
    tied = [place if isinstance(place, list | tuple) else [place] for place in check_list(items, "a ranking")]
    shown = ranked = check_alternatives(catalogue, chain(*tied), "a ranking", least=2 if among is None else 1)
    if not all(tied):
        raise EventError("a ranking holds an empty list of tied items")
    positions = list(range(len(ranked)))
    if among is not None:
        shown = check_alternatives(catalogue, among, "among", least=2)
        positions = [_place_among(item, shown) for item in ranked]
        if len(set(positions)) < len(positions):
            raise EventError("a ranking holds the same item twice")
    following = iter(positions)
    places = [list(islice(following, len(place))) for place in tied]
    return Order(check_user(user), shown, _with_rest(places, [], len(shown)), check_weight(weight))


def _with_rest(above: list[list[int]], below: list[list[int]], count: int) -> list[list[int]]:
    """The places, with one between them for all the other positions up to `count`."""
    rest = sorted(set(range(count)).difference(*above, *below))
    return [*above, rest, *below] if rest else above + below


def comparisons_in(places: list[list[int]], seed: int) -> list[tuple[int, int, int]]:
    """(winner, loser, kind) for a path that joins each place to the next, changing one item at a time."""
    if len(places) == 1:
        return [(places[0][0], places[0][1], TIE)] if len(places[0]) == 2 else []
    positions = list(chain(*places))
    if len(positions) > MOST_RANKED and len(places) > 2:
        # Any random subset of a ranking is a ranking, which a stretch of it is not.
        random.Random(seed).shuffle(positions)
        count = -(-len(positions) // MOST_RANKED)
        parts = [set(positions[at::count]) for at in range(count)]
        thinned = ([kept for place in places if (kept := sorted(part.intersection(place)))] for part in parts)
        return [step for part in thinned if len(part) > 1 for step in comparisons_in(part, seed)]
    if max(map(len, places[:-1])) > 1:
        # The path treats the items of a place unequally, which must not follow the order that they came in.
        shuffled = random.Random(seed).sample
        places = [shuffled(place, len(place)) for place in places]
    path: list[tuple[int, int, int]] = []
    for above, losers in pairwise(places):
        winners, i, j = above[::-1], 0, 0
        path.append((winners[0], losers[0], NEXT_WINNER if path else FIRST))
        for _ in range(len(winners) + len(losers) - 2):
            if (j + 1) * len(winners) < (i + 1) * len(losers):
                j, kind = j + 1, SAME_WINNER
            else:
                i, kind = i + 1, SAME_LOSER
            path.append((winners[i], losers[j], kind))
    return path


def _place_among(item: Shown, among: list[Shown]) -> int:
    """Where an item stands in a list. A bare id also finds the one entry that has it with features."""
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
