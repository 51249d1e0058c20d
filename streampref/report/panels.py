"""The report's charts, ready for the template: learning curves and calibration."""

from typing import NamedTuple

import numpy as np

from streampref.report.charts import Axis, Plot, count_axis, percent, plain
from streampref.report.curves import Curve, combined_calibration
from streampref.report.figures import MEASURES
from streampref.report.report import Report

_MOST_STRETCHES = 24
_LEAST_IN_STRETCH = 400
_RIVALS = {"pages": ("personal", "by position"), "lists": ("recommended", "most popular")}
"""What the model and its baseline are called, where that is not "personal" and "pooled"."""


class Score(NamedTuple):
    """One measure of one kind of answer: over the whole stream, and stretch by stretch."""

    title: str
    rivals: tuple[str, str]
    higher_is_better: bool
    personal: str
    pooled: str
    held_out: str | None
    plot: Plot
    middles: np.ndarray
    curve: np.ndarray
    pooled_curve: np.ndarray
    readouts: list[tuple[int, str, str]]
    """Each stretch's end, and its scores as text."""


class Calibration(NamedTuple):
    plot: Plot
    bins: list[tuple[float, float, float, float]]
    """The count, the mean prediction, the share won, and the dot's size from 0 to 1."""
    error: float


def learning(report: Report) -> dict[str, list[Score]]:
    """The scores of each kind of answer."""
    parts: dict[str, list[Score]] = {"ratings": []} if report.unscored else {}
    for part in report.scored_parts():
        stretches = min(max(int(report.scores[part]["n"]) // _LEAST_IN_STRETCH, 6), _MOST_STRETCHES)
        whole, curve = report.curve(part, 1), report.curve(part, stretches)
        held_out = report.held_out.get(part, {})
        # Most pages get no click, so accuracy on them only says how many.
        names = ["log_loss"] if part == "pages" else curve.measures
        parts[part] = [_score(part, name, whole, curve, held_out) for name in names]
    return parts


def _score(part: str, name: str, whole: Curve, curve: Curve, held_out: dict[str, float]) -> Score:
    is_share = name in ("accuracy", "hit_rate")
    text = ("{:.1%}" if is_share else "{:#.3g}").format
    personal, pooled = curve.measures[name]
    middles = curve.n - np.diff(curve.n, prepend=0) / 2
    plot = Plot(count_axis(curve.n[-1]), Axis.over([*personal, *pooled], percent if is_share else plain))
    return Score(
        title=MEASURES[name][0].upper() + MEASURES[name][1:],
        rivals=_RIVALS.get(part, ("personal", "pooled")),
        higher_is_better=is_share or name == "ndcg",
        personal=text(whole.measures[name][0][0]),
        pooled=text(whole.measures[name][1][0]),
        held_out=text(held_out[name]) if name in held_out else None,
        plot=plot,
        middles=middles,
        curve=personal,
        pooled_curve=pooled,
        readouts=list(zip(curve.n, map(text, personal), map(text, pooled), strict=True)),
    )


def position_bias(report: Report) -> tuple[Plot, range]:
    """The plot, and the slots."""
    odds = report.findings.position_bias
    slots = Axis.over([1, len(odds)], ticks=max(min(len(odds) - 1, 5), 1), snap=False)
    return Plot(slots, Axis.over([0, *odds], percent)), range(1, len(odds) + 1)


def calibration(report: Report) -> Calibration | None:
    counts, predicted, observed = combined_calibration(list(report.timelines.values())).T
    if not len(counts):
        return None
    axis = Axis(0, 1, 0.25, percent)
    bins = list(zip(counts, predicted, observed, np.sqrt(counts / counts.max()), strict=True))
    return Calibration(Plot(axis, axis), bins, float(np.average(abs(predicted - observed), weights=counts)))
