"""Results go to standard output, and progress and logs to standard error. Users' text stays text."""

import io
import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table

_PLAIN: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}
results = Console(**_PLAIN)
errors = Console(stderr=True, soft_wrap=True, **_PLAIN)

MOST_ROWS = 20
"""Longer tables are whole in --json."""
_PARTS = ("choices", "picks", "rankings", "ratings")
_MEASURES = {"accuracy": "accuracy", "log_loss": "log loss", "rmse": "RMSE", "mae": "MAE"}


def printable(text: object) -> str:
    """With control characters escaped, so that an id cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


class _ToConsole(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        text = "\n".join(map(printable, self.format(record).split("\n")))
        errors.print(f"{record.levelname.title()}: {text}" if warning else text, style="yellow" * warning)


_HANDLER = _ToConsole()


def prepare_streams() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("streampref")
    log.setLevel(logging.INFO)
    log.addHandler(_HANDLER)


def show_summary(summary: dict[str, Any], as_json: bool) -> None:
    """Print counts and scores, and whichever findings the summary has."""
    if as_json:
        click.echo(json.dumps(summary))
        return
    rate = f", {summary['events_per_second']:,.0f} a second" if summary.get("events_per_second") else ""
    results.print(f"{summary['events']:,} events learned{rate}; {summary['rejected']:,} rejected")
    for make in (_scores, _leaderboard, _part_worths, _segments, _top_rated):
        for one in make(summary):
            results.print()
            results.print(one)


def table(title: str, header: Sequence[str], rows: Sequence[Iterable[object]]) -> Table:
    """A heading that begins with `>` is aligned right."""
    more = f"and {len(rows) - MOST_ROWS:,} more, with --json" if len(rows) > MOST_ROWS else None
    made = Table(
        title=title,
        title_justify="left",
        title_style="bold",
        caption=more,
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        min_width=len(title),
    )
    for heading in header:
        right = heading.startswith(">")
        made.add_column(heading.lstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows[:MOST_ROWS]:
        made.add_row(*map(printable, row))
    return made


def _scores(summary: dict[str, Any]) -> Iterator[Table]:
    parts = {part: summary[part] for part in _PARTS if part in summary}
    held_out = summary.get("held_out", {})
    parts |= {f"held-out {part}": held_out[part] for part in _PARTS if part in held_out}
    counts = ["n", *(["ties"] if any(scores.get("ties") for scores in parts.values()) else [])]
    measures = [name for name in _MEASURES if any(name in scores for scores in parts.values())]
    rows = [
        [part]
        + [f"{scores[name]:,}" if name in scores else "" for name in counts]
        + [f"{scores[name]:.4f}" if name in scores else "" for name in measures]
        for part, scores in parts.items()
    ]
    if rows:
        header = ["", *(f">{name}" for name in counts), *(f">{_MEASURES[name]}" for name in measures)]
        yield table("Scores, each predicted before it was learned", header, rows)


def _leaderboard(summary: dict[str, Any]) -> Iterator[Table | str]:
    lines = summary.get("leaderboard", [])
    groups = len({line["group"] for line in lines})
    rows = [
        [place, line["item"], f"{line['score']:.0f}", f"{line['low']:.0f} to {line['high']:.0f}"]
        + [f"{line['count']:,}"]
        + [line["group"]] * (groups > 1)
        for place, line in enumerate(lines, 1)
    ]
    if rows:
        header = [">", "item", ">score", ">95% interval", ">answers"] + [">group"] * (groups > 1)
        yield table("Leaderboard", header, rows)
    if groups > 1:
        yield f"The items fall into {groups:,} groups that were never compared with each other."


def _part_worths(summary: dict[str, Any]) -> Iterator[Table]:
    rows = [
        [name, f"{worth['mean']:+.3g}", f"{worth['low']:+.3g} to {worth['high']:+.3g}"]
        for name, worth in summary.get("part_worths", {}).items()
    ]
    if rows:
        yield table("Part-worths", ["feature", ">worth", ">95% interval"], rows)


def _segments(summary: dict[str, Any]) -> Iterator[Table]:
    rows = [
        [
            f"{segment['shard']}/{segment['label']}" if "shard" in segment else segment["label"],
            f"{segment['size']:,} ({segment['share']:.0%})",
            ", ".join(map(str, segment["top_items"][:3])),
            ", ".join(f"{name} {gap:+.2f}" for name, gap in list(segment["features"].items())[:3]),
        ]
        for segment in summary.get("segments", [])
    ]
    if rows:
        label = "shard/segment" if "shard" in summary["segments"][0] else "segment"
        yield table("Segments", [label, ">users", "top items", "what sets it apart"], rows)


def _top_rated(summary: dict[str, Any]) -> Iterator[Table]:
    if rows := [[line["item"], f"{line['rating']:.2f}"] for line in summary.get("top_rated", [])]:
        yield table("Best rated, for a new user", ["item", ">rating"], rows)
