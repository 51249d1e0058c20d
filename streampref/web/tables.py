"""The report's tables of estimates with intervals: the leaderboard and the part-worths."""

from collections import defaultdict
from typing import Any, NamedTuple

from streampref.web.charts import Axis

MOST_ROWS = 500
MOST_GROUPS = 8


class Row(NamedTuple):
    name: Any
    value: float
    low: float
    high: float
    answers: int = 0


class Table(NamedTuple):
    axis: Axis
    rows: list[Row]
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
    return Leaderboard([_table(rows) for rows in groups[:MOST_GROUPS]], len(groups), others, unanswered)


def part_worths(worths: dict[str, dict[str, float]]) -> dict[str, Table]:
    """Labels apart from numbers, whose worth depends on their unit."""
    rows = [Row(name, worth["mean"], worth["low"], worth["high"]) for name, worth in worths.items()]
    labels = sorted(
        (row for row in rows if "=" in row.name), key=lambda row: (row.name.split("=")[0], -row.value)
    )
    numbers = sorted((row for row in rows if "=" not in row.name), key=lambda row: -abs(row.value))
    return {kind: _table(some, 0.0) for kind, some in (("numbers", numbers), ("labels", labels)) if some}


def _table(rows: list[Row], *also: float) -> Table:
    shown = rows[:MOST_ROWS]
    ends = [end for row in shown for end in (row.low, row.high)]
    return Table(Axis.over([*ends, *also], snap=False), shown, len(rows))
