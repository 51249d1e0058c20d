"""The report's tables of estimates with intervals. All the rows of a table are drawn on one axis."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from streampref.choices.results import Standing, Worth
from streampref.report import figures
from streampref.report.charts import Axis, Format, compact, percent, plain
from streampref.report.survey import SurveyFindings, level_of

MOST_ROWS = 500
MOST_GROUPS = 8
OPEN_CATEGORIES = 4
"""More than this many start folded."""
_IN_VIEW = 20
_NOT_WORTH_FOLDING = 8


class Cells(NamedTuple):
    """A row's text, or the columns' headings. A column with no heading is left out."""

    name: Any
    value: str
    interval: str = "95% interval"
    extra: str = ""
    place: str = ""
    ranks: str = ""
    note: str = ""
    """Beside the name."""


class Row(NamedTuple):
    cells: Cells
    drawn: Worth
    style: str = ""
    """Its CSS classes."""
    attribute: str = ""
    """The heading that it comes under."""


class Table(NamedTuple):
    headings: Cells
    parts: list[list[Row]]
    """The rows in view, and any that are folded away."""
    axis: Axis
    size: int
    """Before it was cut to `MOST_ROWS`."""


def table(headings: Cells, rows: list[Row], marks: Sequence[float] = (0,), format: Format = compact) -> Table:
    """The axis also covers `marks`."""
    cut = len(rows) if len(rows) <= _IN_VIEW + _NOT_WORTH_FOLDING else _IN_VIEW
    ends = [end for row in rows[:MOST_ROWS] for end in vars(row.drawn).values()]
    axis = Axis.over([*ends, *marks], format, ticks=5, snap=False)
    return Table(headings, [part for part in (rows[:cut], rows[cut:MOST_ROWS]) if part], axis, len(rows))


def sign_of(worth: Worth) -> str:
    return "up" if worth.low > 0 else "down" if worth.high < 0 else "unsure"


def standings(group: list[Standing]) -> Table:
    """One table for a group, because a score means nothing outside its group."""
    rows, worst_so_far = [], accumulate((one.worst_rank for one in group), max)
    for place, (one, worst) in enumerate(zip(group, worst_so_far, strict=True), 1):
        cells = Cells(
            name=one.item,
            value=f"{one.score:.0f}",
            interval=f"{one.low:.0f} to {one.high:.0f}",
            extra=f"{one.count:,}",
            place=str(place),
            ranks=figures.ranks(one.best_rank, one.worst_rank),
        )
        styles = ["contender"] * (one.best_rank == 1) + ["clear"] * (worst <= place < len(group))
        rows.append(Row(cells, Worth(one.score, one.low, one.high), " ".join(styles)))
    return table(Cells("Item", "Score", extra="Answers", place="#", ranks="Ranks"), rows, (), plain)


def controls(effects: dict[str, Worth]) -> Table:
    rows = [Row(Cells(name, *figures.estimate(one)), one, sign_of(one)) for name, one in effects.items()]
    return table(Cells("Control", "Points"), rows)


def importances(survey: SurveyFindings) -> Table:
    rows = [Row(Cells(name, *figures.share(one)), one) for name, one in survey.importances.items()]
    return table(Cells("Attribute", "Share"), rows, format=percent)


def part_worths(survey: SurveyFindings) -> Table:
    headings = Cells("Feature", "Worth", extra="Spread" if survey.taste_spreads else "")
    return table(headings, _by_attribute(survey, survey.part_worths))


def willingness_to_pay(survey: SurveyFindings) -> Table:
    return table(Cells("Feature", "Would pay"), _by_attribute(survey, survey.willingness_to_pay))


def _by_attribute(survey: SurveyFindings, worths: dict[str, Worth]) -> list[Row]:
    """A number is drawn over the range that was shown, which makes its bar the same in any unit."""
    rows = []
    for name, mean, interval, spread in survey.texts(worths):
        effect, worth = survey.effects[name], worths[name]
        level, span, notes = level_of(effect), effect.span or 1, ["a control"] * effect.is_control
        notes += ["against an average item"] * effect.is_none
        if unit := survey.unit_of(name):
            notes.append(f"{unit} (bar: {figures.amount(span)} units)")
        cells = Cells(level or name, mean, interval, extra=spread, note="; ".join(notes))
        drawn = Worth(worth.mean * span, worth.low * span, worth.high * span)
        rows.append(Row(cells, drawn, sign_of(worth), effect.attribute if level else ""))
    return rows
