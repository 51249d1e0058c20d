"""What the models have found out about items, features and users."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from streampref.choices import HPref
from streampref.choices.estimator import ChoiceEstimator
from streampref.choices.queries.leaderboard import board_of
from streampref.choices.results import Segment, Standing, Worth
from streampref.core.types import Id
from streampref.learner import Learner, combined_summary
from streampref.learner.scores import PARTS

TOP_RATED = 10


@dataclass(frozen=True, kw_only=True)
class Findings:
    leaderboard: list[Standing] = field(default_factory=list)
    controls: dict[str, Worth] = field(default_factory=dict)
    """Their effects in Elo points, which the leaderboard leaves out."""
    part_worths: dict[str, Worth] = field(default_factory=dict)
    segments: dict[int, list[Segment]] = field(default_factory=dict)
    """Those that have users, by shard."""
    top_rated: list[tuple[Id, float]] = field(default_factory=list)
    """With the rating predicted for a new user."""
    by: str | None = None
    categories: dict[str, "Category"] = field(default_factory=dict)
    """For each value of the column `by`, the one with most answers first."""

    @classmethod
    def of(cls, shards: Mapping[int, Learner]) -> Self:
        """Shards learn from different users, so their votes are pooled and their part-worths averaged."""
        choosing = choice_models(shards)
        worths = defaultdict(list)
        for model in choosing.values():
            for name, worth in model.part_worths().items():
                worths[name].append(worth)
        board = board_of([model.poll() for model in choosing.values()])
        return cls(
            leaderboard=board.standings,
            controls=board.controls,
            part_worths={name: _pooled(estimates) for name, estimates in worths.items()},
            segments={
                shard: segments
                for shard, model in choosing.items()
                if isinstance(model, HPref) and (segments := [one for one in model.segments() if one.size])
            },
            top_rated=_top_rated([one for one in shards.values() if "ratings" in one.scores.parts]),
            by=next((one.categories.column for one in shards.values() if one.categories), None),
            categories=_categories(shards),
        )

    def groups(self) -> list[list[Standing]]:
        """The items that have answers, in the groups that were never compared with each other."""
        by_group = defaultdict(list)
        for standing in self.leaderboard:
            if standing.count:
                by_group[standing.group].append(standing)
        return [by_group[group] for group in sorted(by_group)]


class Category(NamedTuple):
    answers: int
    findings: Findings


def _categories(shards: Mapping[int, Learner]) -> dict[str, Category]:
    by_value: dict[str, dict[int, Learner]] = defaultdict(dict)
    for shard, learner in shards.items():
        for value, own in learner.categories.learners.items() if learner.categories else ():
            by_value[value][shard] = own
    found = {}
    for value, learners in by_value.items():
        summary = combined_summary(list(learners.values()))
        answers = sum(summary[part]["n"] + summary[part].get("ties", 0) for part in PARTS if part in summary)
        found[value] = Category(answers, Findings.of(learners))
    return dict(sorted(found.items(), key=lambda entry: (-entry[1].answers, entry[0])))


def choice_models(shards: Mapping[int, Learner]) -> dict[int, ChoiceEstimator]:
    """Those that have answers."""
    return {shard: one.choices for shard, one in shards.items() if {*one.scores.parts} - {"ratings"}}


def _pooled(estimates: Sequence[Worth]) -> Worth:
    if len(estimates) == 1:
        return estimates[0]
    means, lows, highs = np.array([(one.mean, one.low, one.high) for one in estimates]).T
    precisions = np.maximum((highs - lows) / 2, 1e-100) ** -2.0
    mean, margin = float(np.average(means, weights=precisions)), float(precisions.sum() ** -0.5)
    return Worth(mean=mean, low=mean - margin, high=mean + margin)


def _top_rated(learners: list[Learner]) -> list[tuple[Id, float]]:
    ratings, ids, k = defaultdict(list), {}, TOP_RATED if len(learners) == 1 else None
    for learner in learners:
        for item, rating in learner.ratings.rank(None, k=k, scores=True):
            ids[str(item)] = item
            ratings[str(item)].append(rating)
    means = [(ids[key], sum(values) / len(values)) for key, values in ratings.items()]
    return sorted(means, key=lambda line: -line[1])[:TOP_RATED]
