"""The report as flat tables, for `export`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from streampref import __version__
from streampref.learner import Learner
from streampref.report.report import Report
from streampref.report.spreadsheets import Rows

_Table = Iterator[Sequence[Any]]


def about(report: Report) -> Rows:
    return [
        *(["data", name] for name in report.data),
        ["events", report.events],
        ["taken", report.taken.strftime("%Y-%m-%d %H:%M:%S UTC")],
        ["version", f"streampref {__version__}"],
    ]


def tables_of(report: Report, learners: Sequence[Learner]) -> dict[str, Rows]:
    """Those that have rows, by file name. `learners` are the report's own."""
    tables = {
        "leaderboard": _leaderboard(report),
        "part_worths": _part_worths(report),
        "segments": _segments(report),
        "top_rated": _top_rated(report),
    }
    begun = {name: (next(rows), next(rows, None), rows) for name, rows in tables.items()}
    return {f"{name}.csv": chain([head, first], rest) for name, (head, first, rest) in begun.items() if first}


def _leaderboard(report: Report) -> _Table:
    yield "group", "rank", "item", "score", "low", "high", "best_rank", "worst_rank", "answers"
    for group in report.findings.groups():
        for place, one in enumerate(group, 1):
            figures = one.score, one.low, one.high, one.best_rank, one.worst_rank, one.count
            yield one.group, place, str(one.item), *figures


def _part_worths(report: Report) -> _Table:
    yield "attribute", "level", "worth", "low", "high"
    for name, worth in report.findings.part_worths.items():
        yield *name.partition("=")[::2], worth.mean, worth.low, worth.high


def _segments(report: Report) -> _Table:
    shard = ["shard"] * report.sharded
    yield *shard, "segment", "users", "share", "top_items", "favoured_items"
    for number, segments in report.findings.segments.items():
        for one in segments:
            items = _listed(one.top_items), _listed(one.favoured_items)
            yield *[number] * report.sharded, one.label, one.size, one.share, *items


def _top_rated(report: Report) -> _Table:
    yield "rank", "item", "rating"
    for place, (item, rating) in enumerate(report.findings.top_rated, 1):
        yield place, str(item), rating


def _listed(items: Iterable[Any]) -> str:
    return " | ".join(map(str, items))
