"""The report: one HTML file, with no script and nothing to fetch."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from streampref.learner import Learner
from streampref.web import panels, tables
from streampref.web.overview import Overview
from streampref.web.pages import render


def write_report(
    learner: Learner | Sequence[Learner], path: str | PathLike[str], held_out: dict[str, Any] | None = None
) -> None:
    """Write what a learner, or all the shards of a state, has learned. `held_out` is as in `--json`."""
    overview = Overview.of([learner] if isinstance(learner, Learner) else learner)
    Path(path).write_bytes(report_page(overview, held_out))


def report_page(
    overview: Overview, held_out: dict[str, Any] | None = None, status: dict[str, Any] | None = None
) -> bytes:
    """With a source's `status`, the page shows it and keeps itself up to date."""
    timelines, found = list(overview.timelines.values()), overview.findings
    return render(
        "report.html",
        overview=overview,
        status=status,
        parts=panels.learning(overview, held_out or {}),
        calibration=panels.calibration(timelines),
        segmentations=panels.segmentations(overview),
        leaderboard=tables.leaderboard(found.get("leaderboard", [])),
        part_worths=tables.part_worths(found.get("part_worths", {})),
        top_rated=found.get("top_rated", []),
    )
