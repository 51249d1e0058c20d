"""What one learner, or all the shards of a state, has found out, as plain data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from streampref.choices import HPref
from streampref.choices.results import Standing
from streampref.learner.learner import Learner

TOP_RATED = 10


def findings(learners: Sequence[Learner]) -> dict[str, Any]:
    """The `leaderboard`, `part_worths`, `segments` and `top_rated` items. An empty part is left out.

    Shards learn from different users, so their estimates are averaged by their precision. Each shard has
    its own segments.
    """
    parts = [set(learner.scores.parts) for learner in learners]
    choosing = {
        shard: learner.choices
        for shard, learner in enumerate(learners)
        if parts[shard] & {"choices", "picks", "rankings"}
    }
    worths = defaultdict(list)
    for model in choosing.values():
        for name, worth in model.part_worths().items():
            worths[name].append((worth.mean, worth.low, worth.high))
    found = {
        "leaderboard": _leaderboard([model.leaderboard() for model in choosing.values()]),
        "part_worths": {name: _pooled("mean", estimates) for name, estimates in worths.items()},
        "segments": [
            asdict(segment) | ({"shard": shard} if len(learners) > 1 else {})
            for shard, model in choosing.items()
            if isinstance(model, HPref)
            for segment in model.segments()
            if segment.size
        ],
        "top_rated": _top_rated([one for one, has in zip(learners, parts, strict=True) if "ratings" in has]),
    }
    return {name: part for name, part in found.items() if part}


def _pooled(name: str, estimates: list[tuple[float, float, float]]) -> dict[str, float]:
    """One estimate and its interval from several (estimate, low, high)."""
    if len(estimates) == 1:
        return dict(zip((name, "low", "high"), estimates[0], strict=True))
    means, lows, highs = np.array(estimates).T
    precisions = np.maximum((highs - lows) / 2, 1e-100) ** -2.0
    mean, margin = float(np.average(means, weights=precisions)), float(precisions.sum() ** -0.5)
    return {name: mean, "low": mean - margin, "high": mean + margin}


def _leaderboard(boards: list[list[Standing]]) -> list[dict[str, Any]]:
    if len(boards) == 1:
        return [dict(vars(standing)) for standing in boards[0]]
    by_item = defaultdict(list)
    for standing in (standing for board in boards for standing in board):
        by_item[str(standing.item)].append(standing)
    groups = _joined_groups(boards, list(by_item))
    lines = [
        {
            "item": standings[0].item,
            **_pooled("score", [(one.score, one.low, one.high) for one in standings]),
            "count": sum(one.count for one in standings),
            "group": group,
        }
        for standings, group in zip(by_item.values(), groups, strict=True)
    ]
    return sorted(lines, key=lambda line: -line["score"])


def _joined_groups(boards: list[list[Standing]], items: list[str]) -> list[int]:
    """Items that any shard has compared are in one group. Groups are numbered from the largest."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and only shards need it

    linked = DisjointSet(items)
    for board in boards:
        first: dict[int, str] = {}
        for standing in board:
            linked.merge(first.setdefault(standing.group, str(standing.item)), str(standing.item))
    groups = sorted(linked.subsets(), key=len, reverse=True)
    numbers = {item: number for number, group in enumerate(groups) for item in group}
    return [numbers[item] for item in items]


def _top_rated(learners: list[Learner]) -> list[dict[str, Any]]:
    ratings, ids = defaultdict(list), {}
    for learner in learners:
        for item, rating in learner.ratings.rank(
            None, k=TOP_RATED if len(learners) == 1 else None, scores=True
        ):
            ids[str(item)] = item
            ratings[str(item)].append(rating)
    means = {key: sum(values) / len(values) for key, values in ratings.items()}
    best = sorted(means, key=lambda key: -means[key])[:TOP_RATED]
    return [{"item": ids[key], "rating": means[key]} for key in best]
