"""The segments, ready for the page and the terminal: each figure with its unit, beside everyone's."""

from typing import Any, NamedTuple

import numpy as np

from streampref.choices.results import Segment
from streampref.report.charts import Axis, Plot, compact, count_axis
from streampref.report.curves import PARTS_OF
from streampref.report.figures import figure
from streampref.report.report import Report
from streampref.report.survey import SurveyFindings

_COLOURS = 8
_LINES = 4


class Line(NamedTuple):
    name: str
    unit: str
    own: str
    overall: str
    style: str = ""


class Card(NamedTuple):
    segment: Segment
    colour: int
    worths: list[Line]
    profile: list[Line]


class Segmentation(NamedTuple):
    shard: int
    cards: list[Card]
    weighted: bool
    """Whether the shares differ from those of the sizes."""
    plot: Plot
    bands: list[tuple[int, int, str]]
    """The label, the colour and the polygon."""


def worth_lines(segment: Segment, survey: SurveyFindings) -> list[Line]:
    """The part-worths that set it apart most, to the digits of the population's."""
    lines, widths = [], survey.widths(survey.part_worths)
    for name in list(segment.features)[:_LINES]:
        own, overall = segment.part_worths[name], survey.part_worths[name].mean
        here, everywhere = (figure(value, widths[name]) for value in (own, overall))
        lines.append(Line(name, survey.unit_of(name), here, everywhere, "up" if own > overall else "down"))
    return lines


def profile_lines(segment: Segment) -> list[Line]:
    lines = []
    for name, (own, overall) in list(segment.user_features.items())[:_LINES]:
        if "=" in name and 0 <= min(own, overall) <= max(own, overall) <= 1:
            lines.append(Line(name, "", f"{own:.0%}", f"{overall:.0%}"))
        else:
            width = abs(own - overall)
            lines.append(
                Line(name, "on average", figure(own, width, sign=""), figure(overall, width, sign=""))
            )
    return lines


def traits(segment: Segment, survey: SurveyFindings) -> list[str]:
    """The chief of these as text."""
    lines = worth_lines(segment, survey)[:3] + profile_lines(segment)[:2]
    texts = [" ".join(filter(None, [one.name, one.own, one.unit, f"({one.overall})"])) for one in lines]
    if segment.none_share is not None:
        texts.append(f"took none in {segment.none_share:.0%} of picks")
    if segment.top_items:
        texts.append(f"likes {', '.join(map(str, segment.top_items[:3]))}")
    return texts


def segmentations(report: Report) -> list[Segmentation]:
    found = []
    for shard, segments in report.findings.segments.items():
        # Colour 0 is grey, for the segments that have gone.
        labels, users = sorted(one.label for one in segments), sum(one.size for one in segments)
        colours = {label: 1 + place % _COLOURS for place, label in enumerate(labels)}
        cards = [
            Card(one, colours[one.label], worth_lines(one, report.findings.survey), profile_lines(one))
            for one in segments
        ]
        weighted = any(abs(one.share - one.size / users) > 0.005 for one in segments)
        found.append(
            Segmentation(shard, cards, weighted, *_history(report.timelines[shard], segments, colours))
        )
    return found


def _history(
    timeline: dict[str, Any], segments: list[Segment], colours: dict[int, int]
) -> tuple[Plot, list[tuple[int, int, str]]]:
    samples = timeline.get("segments", [])
    answers = sum(timeline[part]["n"][-1] for part in PARTS_OF["choices"] if part in timeline)
    sizes: dict[int, dict[int, int]] = {0: {}}
    sizes |= {one["n"]: {int(label): n for label, n in one["sizes"].items()} for one in samples}
    # The segments as they are now end the chart, as a refresh may have changed them since the last sample.
    sizes[max(*sizes, answers, 1)] = {segment.label: segment.size for segment in segments}
    labels = sorted({label for sample in sizes.values() for label in sample})
    tops = np.cumsum([[sample.get(label, 0) for sample in sizes.values()] for label in labels], axis=0)
    bottoms = np.vstack([np.zeros(len(sizes)), tops[:-1]])
    plot = Plot(count_axis(max(sizes)), Axis.over([0, tops.max()], compact, ticks=min(4, tops.max())))
    return plot, [
        (label, colours.get(label, 0), plot.band(list(sizes), bottom, top))
        for label, bottom, top in zip(labels, bottoms, tops, strict=True)
    ]
