"""What the models have found out about items, features and users."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from streampref.choices import HPref
from streampref.choices.estimator import ChoiceEstimator
from streampref.choices.queries.leaderboard import board_of
from streampref.choices.results import Segment, Standing, Worth
from streampref.core.types import Id
from streampref.learner import Learner, combined_summary
from streampref.report import lists
from streampref.report.curves import PARTS_OF, answers_in
from streampref.report.survey import SurveyFindings

TOP_RATED = TOP_RECOMMENDED = 10


@dataclass(frozen=True, kw_only=True)
class Findings:
    leaderboard: list[Standing] = field(default_factory=list)
    controls: dict[str, Worth] = field(default_factory=dict)
    """Their effects in Elo points, which the leaderboard leaves out."""
    survey: SurveyFindings = field(default_factory=SurveyFindings)
    segments: dict[int, list[Segment]] = field(default_factory=dict)
    """Those that have users, by shard."""
    top_rated: list[tuple[Id, float]] = field(default_factory=list)
    """With the rating predicted for a new user."""
    recommended: list[Id] = field(default_factory=list)
    """To a new visitor, if there have been interactions or pages."""
    position_bias: list[float] = field(default_factory=list)
    by: str | None = None
    categories: dict[str, "Category"] = field(default_factory=dict)
    """For each value of the column `by`, the one with most answers first."""

    @classmethod
    def of(cls, shards: Mapping[int, Learner], price: str | None = None) -> Self:
        """Shards learn from different users, so their votes are pooled and their part-worths averaged."""
        choosing = choice_models(shards)
        board = board_of([model.poll() for model in choosing.values()])
        rating = [one for one in shards.values() if _has_answers(one, "ratings")]
        browsed = [one for one in shards.values() if _has_answers(one, "recommender")]
        listed = lists.for_stranger(browsed, None, TOP_RECOMMENDED, explore=False) if browsed else []
        return cls(
            leaderboard=board.standings,
            controls=board.controls,
            survey=SurveyFindings.of(choosing.values(), price),
            segments={
                shard: segments
                for shard, model in choosing.items()
                if isinstance(model, HPref) and (segments := [one for one in model.segments() if one.size])
            },
            top_rated=lists.top_rated(rating, TOP_RATED),
            recommended=[item for item, _ in listed],
            position_bias=lists.position_bias(browsed),
            by=next((one.categories.column for one in shards.values() if one.categories), None),
            categories=_categories(shards, price),
        )

    def is_survey(self) -> bool:
        """Whether the part-worths say more than the leaderboard and its controls do."""
        return bool(self.survey.importances or (self.survey.part_worths and not self.groups()))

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


def _categories(shards: Mapping[int, Learner], price: str | None) -> dict[str, Category]:
    by_value: dict[str, dict[int, Learner]] = defaultdict(dict)
    for shard, learner in shards.items():
        for value, own in learner.categories.learners.items() if learner.categories else ():
            by_value[value][shard] = own
    found = {
        value: Category(answers_in(combined_summary(list(learners.values()))), Findings.of(learners, price))
        for value, learners in by_value.items()
    }
    return dict(sorted(found.items(), key=lambda entry: (-entry[1].answers, entry[0])))


def choice_models(shards: Mapping[int, Learner]) -> dict[int, ChoiceEstimator]:
    """Those that have answers."""
    return {shard: one.choices for shard, one in shards.items() if _has_answers(one, "choices")}


def _has_answers(learner: Learner, model: str) -> bool:
    return not learner.summary().keys().isdisjoint(PARTS_OF[model])
