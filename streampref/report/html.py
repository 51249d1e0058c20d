"""The report as one HTML file, with no script and nothing to fetch. Every value is escaped."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from streampref import __version__
from streampref.learner import Learner
from streampref.report import estimates, figures, panels, segments
from streampref.report.report import Report

TEMPLATES = Environment(
    loader=PackageLoader("streampref.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "grouped": "{:,.0f}".format,
    "counted": figures.counted,
    "rating": figures.rating,
    "minus": lambda text: text.replace("-", "−"),
}
TEMPLATES.globals["version"] = __version__


class Live(NamedTuple):
    """What a page that keeps itself up to date says of its service."""

    status: dict[str, Any]
    found: Report | None
    """The report that the findings were taken from."""
    behind: bool
    """Whether the models have moved since."""
    failure: str
    """Why there are no newer findings."""
    has_home: bool


def write_report(
    learner: Learner | Sequence[Learner],
    path: str | PathLike[str],
    held_out: dict[str, Any] | None = None,
    data: str | None = None,
) -> None:
    """Write what a learner, or all the shards of a state, has learned. It refreshes a copy first.

    `held_out` is as in `--json`, and `data` names what was learned.
    """
    copies = deepcopy([learner] if isinstance(learner, Learner) else list(learner))
    report = replace(Report.of(copies), held_out=held_out or {}, data=[data] if data else [])
    Path(path).write_bytes(report_page(report.with_findings(copies, refresh=True)))


def report_page(report: Report, live: Live | None = None) -> bytes:
    page = TEMPLATES.get_template("report.html").render(
        report=report,
        live=live,
        parts=panels.learning(report),
        calibration=panels.calibration(report),
        position_bias=panels.position_bias(report),
        segmentations=segments.segmentations(report),
        tables=estimates,
    )
    return page.encode(errors="backslashreplace")
