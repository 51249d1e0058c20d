"""The report's charts, ready for the template: learning curves, calibration and segments."""

from typing import Any, NamedTuple

import numpy as np

from streampref.learner.scores import PARTS
from streampref.web.charts import Axis, Plot, compact, percent, plain
from streampref.web.curves import Curve, combined_calibration, combined_curve
from streampref.web.overview import Overview

_MOST_STRETCHES = 24
_LEAST_IN_STRETCH = 400
_COLOURS = 8
_TITLES = {"accuracy": "Accuracy", "log_loss": "Log loss", "rmse": "RMSE", "mae": "Mean absolute error"}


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
    segments: list[dict[str, Any]]


def learning(overview: Overview, held_out: dict[str, Any]) -> dict[str, list[Score]]:
    """The scores of each kind of answer, the most frequent kind first."""
    timelines = list(overview.timelines.values())
    counts = {part: overview.summary.get(part, {}).get("n", 0) for part in PARTS}
    parts = {}
    for part in sorted(filter(counts.get, PARTS), key=lambda part: -counts[part]):
        stretches = min(max(counts[part] // _LEAST_IN_STRETCH, 6), _MOST_STRETCHES)
        whole, curve = combined_curve(timelines, part, 1), combined_curve(timelines, part, stretches)
        parts[part] = [_score(name, whole, curve, held_out.get(part, {})) for name in curve.measures]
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


def calibration(timelines: list[dict[str, Any]]) -> Calibration | None:
    counts, predicted, observed = combined_calibration(timelines).T
    if not len(counts):
        return None
    axis = Axis(0, 1, 0.25, percent)
    bins = list(zip(counts, predicted, observed, np.sqrt(counts / counts.max()), strict=True))
    return Calibration(Plot(axis, axis), bins, float(np.average(abs(predicted - observed), weights=counts)))


def segmentations(overview: Overview) -> list[Segmentation]:
    """One for each shard whose choices came with users."""
    found = []
    for shard, timeline in overview.timelines.items():
        segments = [one for one in overview.findings.get("segments", []) if one.get("shard", shard) == shard]
        if any(segment["size"] for segment in segments):
            found.append(_segmentation(shard, timeline, segments))
    return found


def _segmentation(shard: int, timeline: dict[str, Any], segments: list[dict[str, Any]]) -> Segmentation:
    samples = timeline.get("segments", [])
    answers = sum(timeline[part]["n"][-1] for part in PARTS if part in timeline and part != "ratings")
    sizes: dict[int, dict[int, int]] = {0: {}}
    sizes |= {one["n"]: {int(label): n for label, n in one["sizes"].items()} for one in samples}
    # The segments as they are now end the chart, as a refresh may have changed them since the last sample.
    sizes[max(*sizes, answers, 1)] = present = {segment["label"]: segment["size"] for segment in segments}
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
    return Segmentation(shard, plot, bands, [one | {"colour": colours[one["label"]]} for one in segments])
