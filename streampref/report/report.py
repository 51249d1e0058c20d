"""The figures of one learner, or of all the shards of a state."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

from streampref.core.errors import OptionError
from streampref.learner import Learner, combined_summary
from streampref.learner.options import MODELS
from streampref.report.curves import ANSWERS, PARTS_OF, Curve, combined_curve
from streampref.report.figures import MEASURES
from streampref.report.findings import Findings

_SORTED = (
    "{:,} ratings came sorted by their value, so the ones before each gave it away, and there is no score."
    " The model allows for such an order. To measure it, hold some ratings out with --test."
)


@dataclass(frozen=True, kw_only=True)
class Report:
    """A copy, so the learners may go on learning. Two are equal if the learners have not moved between."""

    data: list[str] = field(default_factory=list)
    """The names of the files and the topics that were learned."""
    events: int = 0
    rejected: int = 0
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    """By part: `n`, any `ties`, and each measure."""
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each model's `counts()`, over all shards."""
    timelines: dict[int, dict[str, Any]] = field(default_factory=dict)
    """Each shard's `timeline()`, by its number."""
    unmatched_options: list[str] = field(default_factory=list)
    events_per_second: int | None = None
    held_out: dict[str, Any] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings, compare=False)
    taken: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)

    @classmethod
    def of(
        cls, learners: Sequence[Learner], shards: Sequence[int] = (), items: dict[str, int] | None = None
    ) -> Self:
        """Without the costly findings.

        `shards` numbers the learners, if they are only some of a state's. `items` is their `count_items`,
        if that is at hand.
        """
        if not learners:
            return cls()
        numbers = shards if len(shards) == len(learners) else range(len(learners))
        counts = {}
        for model, distinct in (items or count_items(learners)).items():
            each = [getattr(learner, model).counts() for learner in learners]
            counts[model] = {name: sum(one[name] for one in each) for name in each[0]} | {"items": distinct}
        return replace(
            cls.of_summary(combined_summary(learners)),
            counts=counts,
            timelines={number: one.timeline() for number, one in zip(numbers, learners, strict=True)},
            unmatched_options=unmatched_options(learners),
        )

    @classmethod
    def of_summary(cls, summary: dict[str, Any]) -> Self:
        """From what `Learner.summary` or `Consumer.run` returns."""
        return cls(
            events=summary["events"],
            rejected=summary["rejected"],
            scores={part: summary[part] for part in (*ANSWERS, "lists") if part in summary},
            events_per_second=summary.get("events_per_second"),
        )

    def with_findings(
        self, learners: Sequence[Learner], *, refresh: bool = False, price: str | None = None
    ) -> Self:
        """Adds the findings of the learners that this report is of.

        Findings are always those after one closing refresh, so that a state has the same wherever they
        are asked for. `refresh` makes it here, which changes the learners. A `price` must be usable.
        """
        for learner in learners if refresh else ():
            learner.refresh()
        found = Findings.of(dict(zip(self.timelines, learners, strict=True)), price)
        if price and not found.survey.willingness_to_pay:
            why = found.survey.why_no_price or "no other feature differs between the alternatives of a task"
            raise OptionError(f"--price: {why}")
        return replace(self, findings=found)

    @property
    def sharded(self) -> bool:
        return len(self.timelines) > 1

    def scored_parts(self) -> list[str]:
        """The most frequent first. Choices that were all ties have no score, nor have sorted ratings."""
        counts = {part: one["n"] for part, one in self.scores.items() if one.keys() & set(MEASURES)}
        return sorted(counts, key=lambda part: -counts[part])

    def users(self) -> dict[str, int]:
        """Those of each model that has had answers of its own."""
        had = {model for part in self.scores for model in MODELS if part in PARTS_OF[model]}
        return {model: self.counts[model]["users"] for model in self.counts if model in had}

    @property
    def unscored(self) -> str:
        """Why the ratings have no score, if they have none."""
        count = self.scores.get("ratings", {}).get("sorted")
        return _SORTED.format(count) if count else ""

    def curve(self, part: str, stretches: int) -> Curve:
        curve = combined_curve(list(self.timelines.values()), part, stretches)
        if part == "lists" and stretches == 1:  # the totals weigh each by the events that it stands for
            for name, (own, popular) in curve.measures.items():
                own[0], popular[0] = self.scores[part][name], self.scores[part][f"popular_{name}"]
        return curve

    def to_json(self) -> dict[str, Any]:
        """The object of `--json` and `/findings`. An empty part is left out."""
        rate = {} if self.events_per_second is None else {"events_per_second": self.events_per_second}
        totals = {"events": self.events, "rejected": self.rejected, **self.scores, **rate}
        return totals | ({"held_out": self.held_out} if self.held_out else {}) | self._json_of(self.findings)

    def _json_of(self, found: Findings) -> dict[str, Any]:
        parts = {
            "leaderboard": [vars(standing) for standing in found.leaderboard],
            "controls": {name: vars(effect) for name, effect in found.controls.items()},
            **{
                part: {name: vars(worth) for name, worth in getattr(found.survey, part).items()}
                for part in ("part_worths", "taste_spreads", "importances", "willingness_to_pay")
            },
            "logit_factor": found.survey.logit_factor,
            "segments": [
                vars(segment) | ({"shard": shard} if self.sharded else {})
                for shard, segments in found.segments.items()
                for segment in segments
            ],
            "top_rated": [{"item": item, "rating": rating} for item, rating in found.top_rated],
            "recommended": found.recommended,
            "position_bias": found.position_bias,
            "by": found.by,
            "categories": {
                value: {"answers": answers} | self._json_of(own)
                for value, (answers, own) in found.categories.items()
            },
        }
        return {name: part for name, part in parts.items() if part}


def unmatched_options(learners: Sequence[Learner]) -> list[str]:
    """The names in `controls` and `categorical` that are no feature in any of the shards."""
    return sorted(set.intersection(*(set(learner.unmatched_options()) for learner in learners)))


def count_items(learners: Sequence[Learner]) -> dict[str, int]:
    """The distinct items that each model holds. With several shards, this goes through their catalogues."""
    counts = {}
    for model in MODELS:
        estimators = [getattr(learner, model) for learner in learners]
        available = [one.items() for one in estimators] if len(learners) > 1 else [[]]
        # Withdrawn items are not listed, but every shard is told of them.
        unlisted = max(
            one.counts()["items"] - len(ids) for one, ids in zip(estimators, available, strict=True)
        )
        counts[model] = unlisted + len({str(item) for ids in available for item in ids})
    return counts
