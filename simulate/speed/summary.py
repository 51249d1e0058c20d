"""The rows as a few Markdown tables, and in full as CSV."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any, TextIO

from simulate.speed import bars
from simulate.speed.timing import Row
from simulate.speed.ways import WAYS
from simulate.speed.workloads import FORMS, SHOWN
from simulate.tables import print_table


def slowest_first(rows: list[Row]) -> list[Row]:
    """By the ratio to the peer. Those with no peer come last, by their rate."""
    return sorted(rows, key=lambda row: (row.ratio or math.inf, row.rate))


def record(row: Row) -> dict[str, Any]:
    labels = {
        name: getattr(row, name) for name in ("kind", "form", "way", "stream", "length", "count", "peer")
    }
    peer_cpu, peer_wall = row.theirs or (None, None)
    figures = {"cpu": row.ours.cpu, "wall": row.ours.wall, "peer_cpu": peer_cpu, "peer_wall": peer_wall}
    figures |= {"rate": row.rate, "ratio": row.ratio, "wall_ratio": row.wall_ratio}
    return labels | {name: figure and float(f"{figure:.4g}") for name, figure in figures.items()}


def write_csv(rows: list[Row], file: TextIO) -> None:
    records = list(map(record, slowest_first(rows)))
    writer = csv.DictWriter(file, records[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}×" if ratio else ""


def _cell(rows: list[Row]) -> str:
    if not rows:
        return "–"
    if not rows[0].ratio:
        return f"{geometric_mean(row.rate for row in rows) / 1000:,.0f}k"
    ratio = geometric_mean(row.ratio or 0.0 for row in rows)
    return f"{ratio:.{1 if ratio >= 0.95 else 2}f}"


def _print_matrix(rows: list[Row]) -> None:
    cells = defaultdict(list)
    for row in rows:
        if row.length == "long" and row.stream.startswith("simulated"):
            cells[row.kind, row.form, row.way].append(row)
    kinds, ways = dict.fromkeys(row.kind for row in rows), [w for w in WAYS if any(r.way == w for r in rows)]

    def line(kind: str) -> list[str]:
        forms = [form for form in FORMS if any(cells[kind, form, way] for way in ways)]
        found = ([cells[kind, form, way] for form in forms] for way in ways)
        return [f"{kind}: {' / '.join(forms)}", *(" / ".join(map(_cell, one)) * any(one) for one in found)]

    title = "Times the peer's speed on the long simulated streams; with no peer, events a CPU second"
    print_table(title, ["Event", *ways], map(line, kinds))


def _slowest(rows: list[Row]) -> Iterator[list[str]]:
    for row in rows:
        rates = f"{row.rate:,.0f}", f"{row.count / row.ours.wall:,.0f}"
        path = f"{row.kind}, {row.form}, {row.way}"
        yield [
            path,
            f"{row.stream}: {row.count:,}",
            *rates,
            row.peer,
            _times(row.ratio),
            _times(row.wall_ratio),
        ]


def _print_queries(rows: list[Row]) -> None:
    lines = defaultdict(list)
    for row in rows:
        figure = f"{1e3 * row.ours.cpu:,.{3 if row.ours.cpu < 0.01 else 0}f}"
        lines[row.form].append(f"{figure} ({_times(row.ratio)})" if row.ratio else figure)
    header = ["Query", *dict.fromkeys(row.stream for row in rows)]
    title = "Queries: CPU milliseconds, and times the speed of `BiasedMF`"
    print_table(title, header, ([name, *cells] for name, cells in lines.items()))


def print_summary(rows: list[Row], slowest: int) -> None:
    if events := [row for row in rows if row.kind in SHOWN and row.way in WAYS]:
        _print_matrix(events)
        header = ["Path", "Stream and events", "A CPU second", "A second", "Peer", "Ratio", "By the clock"]
        for name, is_short in (("long", False), ("short", True)):
            some = slowest_first([row for row in events if (row.length == "short") == is_short])
            print_table(f"The slowest paths on {name} streams", header, _slowest(some[:slowest]))
    if queries := [row for row in rows if row.kind == "query"]:
        _print_queries(queries)
    if verdicts := list(bars.verdicts(rows)):
        print_table("The bars", ["Path", "Rows", "Measured", "Bar"], verdicts)
