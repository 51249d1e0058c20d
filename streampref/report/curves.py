"""The timelines of a state's shards, added up as if one learner had seen all the events."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streampref.learner.tally import BINS
from streampref.report.figures import MEASURES

PARTS_OF = {
    "choices": ("choices", "picks", "rankings"),
    "ratings": ("ratings",),
    "recommender": ("pages", "interactions"),
}
"""The parts of a summary that count each model's answers. `lists` are only a sample of those."""
ANSWERS = [part for parts in PARTS_OF.values() for part in parts]


class Curve(NamedTuple):
    n: np.ndarray
    """Answers so far, at the end of each stretch."""
    measures: dict[str, tuple[np.ndarray, np.ndarray]]
    """The personal and the pooled score within each stretch."""


def answers_in(summary: dict[str, Any]) -> int:
    """Of all kinds, with the ties."""
    return sum(summary[part]["n"] + summary[part].get("ties", 0) for part in ANSWERS if part in summary)


def combined_curve(timelines: Sequence[dict[str, Any]], part: str, stretches: int) -> Curve:
    """Up to `stretches` stretches of about equal length. Shards are taken to keep pace with each other."""
    curves = [timeline[part] for timeline in timelines if part in timeline]
    stretches = min(stretches, max(len(curve["n"]) for curve in curves))
    places = np.concatenate([np.arange(len(curve["n"])) * stretches // len(curve["n"]) for curve in curves])
    counts = np.concatenate([np.diff(curve["n"], prepend=0) for curve in curves])
    sizes = np.bincount(places, counts)

    def within_stretches(name: str) -> np.ndarray:
        power = 2 if name.endswith("rmse") else 1
        means = np.concatenate([curve[f"recent_{name}"] for curve in curves])
        return (np.bincount(places, counts * means**power) / sizes) ** (1 / power)

    names = [name for name in MEASURES if name in curves[0]]
    measures = {name: (within_stretches(name), within_stretches(f"pooled_{name}")) for name in names}
    return Curve(sizes.cumsum().astype(int), measures)


def combined_calibration(timelines: Sequence[dict[str, Any]]) -> np.ndarray:
    """(bins, 3): the count, the mean prediction and the share won, in each bin that is not empty."""
    sums = np.zeros((BINS, 3))
    for timeline in timelines:
        for one in timeline.get("calibration", []):
            place = min(int(one["predicted"] * BINS), BINS - 1)
            sums[place] += one["n"] * np.array([1, one["predicted"], one["observed"]])
    sums = sums[sums[:, 0] > 0]
    sums[:, 1:] /= sums[:, :1]
    return sums
