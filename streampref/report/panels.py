"""The report's charts, ready for the template: learning curves, calibration and segments."""

from typing import Any, NamedTuple

import numpy as np

from streampref.choices.results import Segment
from streampref.learner.scores import PARTS
from streampref.report.charts import Axis, Plot, compact, percent, plain
from streampref.report.curves import Curve, combined_calibration
from streampref.report.report import Report

_MOST_STRETCHES = 24
_LEAST_IN_STRETCH = 400
_COLOURS = 8
_TITLES = {"accuracy": "Accuracy", "log_loss": "Log loss", "rmse": "RMSE", "mae": "MAE"}


class Score(NamedTuple):
    """One measure of one kind of answer: over the whole stream, and stretch by stretch."""

    title: str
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


class Segmentation(NamedTuple):
    shard: int
    plot: Plot
    bands: list[tuple[int, int, str]]
    """The label, the colour and the polygon."""
    segments: list[tuple[Segment, int]]
    """Each with its colour."""


def learning(report: Report) -> dict[str, list[Score]]:
    """The scores of each kind of answer."""
    parts = {}
    for part in report.scored_parts():
        stretches = min(max(int(report.scores[part]["n"]) // _LEAST_IN_STRETCH, 6), _MOST_STRETCHES)
        whole, curve = report.curve(part, 1), report.curve(part, stretches)
        parts[part] = [_score(name, whole, curve, report.held_out.get(part, {})) for name in curve.measures]
    return parts


def _score(name: str, whole: Curve, curve: Curve, held_out: dict[str, float]) -> Score:
    is_share = name == "accuracy"
    text = ("{:.1%}" if is_share else "{:#.3g}").format
    personal, pooled = curve.measures[name]
    middles = curve.n - np.diff(curve.n, prepend=0) / 2
    plot = Plot(_count_axis(curve.n[-1]), Axis.over([*personal, *pooled], percent if is_share else plain))
    return Score(
        title=_TITLES[name],
        higher_is_better=is_share,
        personal=text(whole.measures[name][0][0]),
        pooled=text(whole.measures[name][1][0]),
        held_out=text(held_out[name]) if name in held_out else None,
        plot=plot,
        middles=middles,
        curve=personal,
        pooled_curve=pooled,
        readouts=list(zip(curve.n, map(text, personal), map(text, pooled), strict=True)),
    )


def _count_axis(most: int) -> Axis:
    return Axis.over([0, most], compact, ticks=min(5, max(most, 1)), snap=False)


def calibration(report: Report) -> Calibration | None:
    counts, predicted, observed = combined_calibration(list(report.timelines.values())).T
    if not len(counts):
        return None
    axis = Axis(0, 1, 0.25, percent)
    bins = list(zip(counts, predicted, observed, np.sqrt(counts / counts.max()), strict=True))
    return Calibration(Plot(axis, axis), bins, float(np.average(abs(predicted - observed), weights=counts)))


def segmentations(report: Report) -> list[Segmentation]:
    by_shard = report.findings.segments.items()
    return [_segmentation(shard, report.timelines[shard], segments) for shard, segments in by_shard]


def _segmentation(shard: int, timeline: dict[str, Any], segments: list[Segment]) -> Segmentation:
    samples = timeline.get("segments", [])
    answers = sum(timeline[part]["n"][-1] for part in PARTS if part in timeline and part != "ratings")
    sizes: dict[int, dict[int, int]] = {0: {}}
    sizes |= {one["n"]: {int(label): n for label, n in one["sizes"].items()} for one in samples}
    # The segments as they are now end the chart, as a refresh may have changed them since the last sample.
    sizes[max(*sizes, answers, 1)] = present = {segment.label: segment.size for segment in segments}
    labels = sorted({label for sample in sizes.values() for label in sample})
    tops = np.cumsum([[sample.get(label, 0) for sample in sizes.values()] for label in labels], axis=0)
    bottoms = np.vstack([np.zeros(len(sizes)), tops[:-1]])
    plot = Plot(_count_axis(max(sizes)), Axis.over([0, tops.max()], compact, ticks=min(4, tops.max())))
    # Colour 0 is grey, for the segments that have gone.
    colours = {label: 1 + place % _COLOURS for place, label in enumerate(sorted(present))}
    bands = [
        (label, colours.get(label, 0), plot.band(list(sizes), bottom, top))
        for label, bottom, top in zip(labels, bottoms, tops, strict=True)
    ]
    coloured = [(segment, colours[segment.label]) for segment in segments]
    return Segmentation(shard=shard, plot=plot, bands=bands, segments=coloured)
