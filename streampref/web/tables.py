"""The report's tables of estimates with intervals: the leaderboard and the part-worths."""

from collections import defaultdict
from typing import Any, NamedTuple

from streampref.web.charts import Axis

MOST_ROWS = 500
MOST_GROUPS = 8
_IN_VIEW = 12
_NOT_WORTH_FOLDING = 4


class Row(NamedTuple):
    name: Any
    value: float
    low: float
    high: float
    answers: int = 0
    heading: str = ""
    """The feature of a label."""


class Table(NamedTuple):
    parts: list[list[Row]]
    """The rows in view, and any that are folded away."""
    axes: list[Axis]
    size: int
    """Before it was cut to `MOST_ROWS`."""


class Leaderboard(NamedTuple):
    """A table for each of the largest groups, because a score means nothing outside its group."""

    tables: list[Table]
    groups: int
    others: list[list[Any]]
    """The items of the smaller groups."""
    unanswered: list[Any]


def leaderboard(lines: list[dict[str, Any]]) -> Leaderboard:
    by_group, unanswered = defaultdict(list), []
    for line in lines:
        if line["count"]:
            by_group[line["group"]].append(
                Row(*(line[key] for key in ("item", "score", "low", "high", "count")))
            )
        else:
            unanswered.append(line["item"])
    groups = [by_group[group] for group in sorted(by_group)]
    others = [[row.name for row in rows] for rows in groups[MOST_GROUPS:]]
    tables = [_table(rows, _IN_VIEW) for rows in groups[:MOST_GROUPS]]
    return Leaderboard(tables, len(groups), others, unanswered)


def part_worths(worths: dict[str, dict[str, float]]) -> dict[str, Table]:
    """Labels apart from numbers, whose worth depends on their unit."""
    numbers, labels = [], []
    for name, worth in worths.items():
        feature, is_label, label = name.partition("=")
        estimate = (worth["mean"], worth["low"], worth["high"])
        if is_label:
            labels.append(Row(label, *estimate, heading=feature))
        else:
            numbers.append(Row(name, *estimate))
    numbers.sort(key=lambda row: -abs(row.value))
    labels.sort(key=lambda row: (row.heading, -row.value))
    return {
        kind: _table(rows, 2 * _IN_VIEW, 0.0)
        for kind, rows in (("numbers", numbers), ("labels", labels))
        if rows
    }


def _table(rows: list[Row], in_view: int, *marks: float) -> Table:
    """The rows that are in view have an axis of their own, so that the others do not squeeze them."""
    cut = len(rows) if len(rows) <= in_view + _NOT_WORTH_FOLDING else in_view
    parts = [part for part in (rows[:cut], rows[cut:MOST_ROWS]) if part]
    ends = ([end for row in part for end in (row.low, row.high, *marks)] for part in parts)
    return Table(parts, [Axis.over(some, snap=False) for some in ends], len(rows))
