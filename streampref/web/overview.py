"""All that the report shows, copied out of the learners so that their lock can be let go."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from streampref.learner import Learner, combined_summary
from streampref.learner.findings import findings


@dataclass(frozen=True)
class Overview:
    summary: dict[str, Any]
    findings: dict[str, Any]
    timelines: dict[int, dict[str, Any]]
    """By shard."""
    users: dict[str, int]
    """By model."""
    taken: datetime
    progress: list[Any]

    @classmethod
    def of(cls, learners: Sequence[Learner], shards: Sequence[int] = ()) -> Self:
        """`shards` numbers the learners, if they are only some of a state's."""
        numbers = shards if len(shards) == len(learners) else range(len(learners))
        found = findings(learners)
        for segment in found.get("segments", []):
            if "shard" in segment:
                segment["shard"] = numbers[segment["shard"]]
        return cls(
            summary=combined_summary(learners) if learners else {"events": 0, "rejected": 0},
            findings=found,
            timelines={number: one.timeline() for number, one in zip(numbers, learners, strict=True)},
            users={
                model: sum(getattr(one, model).counts()["users"] for one in learners)
                for model in ("choices", "ratings")
            },
            taken=datetime.now(UTC),
            progress=_progress(learners),
        )

    def is_of(self, learners: Sequence[Learner]) -> bool:
        """Whether the learners are where they were when this was taken."""
        return self.progress == _progress(learners)


def _progress(learners: Sequence[Learner]) -> list[Any]:
    return [(one.summary(), one.choices.counts(), one.ratings.counts()) for one in learners]
