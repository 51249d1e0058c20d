"""Lists that are no one user's, from several shards. Each has seen only its own users, so they are pooled."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from streampref.core.errors import EventError
from streampref.core.types import Id, Item
from streampref.learner import Learner

MOST_POOLED = 8
"""Shards. A query's time grows with their number, and more add little."""

Scored: TypeAlias = list[tuple[Any, float]]


def for_stranger(learners: Sequence[Learner], user: Id | None, k: int, **query: Any) -> Scored:
    """`Learner.recommend` with scores. The best of each shard are scored by them all."""
    learners = sorted(learners, key=lambda learner: -learner.events)[:MOST_POOLED]
    if len(learners) == 1:
        return learners[0].recommend(user, k, scores=True, **query)
    size = k if query.get("items") is None else len(query["items"])
    lists = _from_each(learners, lambda one: one.recommend(user, size, scores=True, **query))
    if query.get("items") is None:
        best = list({str(item): item for _, scored in lists for item, _ in scored}.values())
        query |= {"items": best, "where": None}
        lists = _from_each(learners, lambda one: one.recommend(user, len(best), scores=True, **query))
    return _averaged(lists, k, absent_is_zero=False)


def similar(learners: Sequence[Learner], item: Item, k: int, **query: Any) -> Scored:
    """`Learner.similar` with scores, from shards that know the item."""
    size = k if len(learners) == 1 else 4 * k  # an item just below the cut in one shard must still count
    lists = _from_each(learners, lambda one: one.similar(item, size, scores=True, **query))
    return lists[0][1][:k] if len(lists) == 1 else _averaged(lists, k, absent_is_zero=True)


def top_rated(learners: Sequence[Learner], k: int) -> Scored:
    """With the mean of the shards' predictions for a new user."""
    size = k if len(learners) == 1 else None
    lists = [(1, learner.ratings.rank(None, k=size, scores=True)) for learner in learners]
    return _averaged(lists, k, absent_is_zero=False)


def position_bias(learners: Sequence[Learner]) -> list[float]:
    """The geometric mean of the shards' odds for each slot, by their numbers of pages."""
    pages = [(one.summary().get("pages", {}).get("n"), one.recommender.position_bias()) for one in learners]
    logs, weights = np.zeros((2, max((len(odds) for count, odds in pages if count), default=0)))
    for count, odds in pages:
        if count:
            logs[: len(odds)] += count * np.log(odds)
            weights[: len(odds)] += count
    return np.exp(logs / weights).tolist()


def _from_each(learners: Sequence[Learner], ask: Callable[[Learner], Scored]) -> list[tuple[int, Scored]]:
    """Each list, with its shard's weight. A shard may not know an item or a feature that others do."""
    lists, refusals = [], []
    for learner in learners:
        try:
            lists.append((learner.events + 1, ask(learner)))
        except EventError as error:
            refusals.append(error)
        if len(lists) == MOST_POOLED:
            break
    if refusals and not lists:
        raise refusals[0]
    return lists


def _averaged(lists: list[tuple[int, Scored]], k: int, absent_is_zero: bool) -> Scored:
    items, sums, weights = dict[str, Any](), defaultdict[str, float](float), defaultdict[str, int](int)
    for weight, scored in lists:
        for item, score in scored:
            items.setdefault(key := str(item), item)
            sums[key] += weight * score
            weights[key] += weight
    total = sum(weight for weight, _ in lists)
    means = [(item, sums[key] / (total if absent_is_zero else weights[key])) for key, item in items.items()]
    return sorted(means, key=lambda line: -line[1])[:k]
