"""`streampref inspect`."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streampref.cli.common_options import json_option, price_option, report_option, state_option

if TYPE_CHECKING:
    from rich.table import Table

    from streampref.snapshot import Checkpoint


@click.command("inspect", short_help="Show what a saved state has learned.")
@state_option
@click.option("--refresh/--no-refresh", default=True, help="Refit a copy of the model first, as replay does.")
@price_option
@report_option
@json_option
def command(state: Path, refresh: bool, price: str | None, report: Path | None, as_json: bool) -> None:
    """Show the counts, scores, segments, leaderboard and offsets of a state, without changing it."""
    from streampref.cli.output import save_page, show_report, show_sections
    from streampref.report.saved import saved_report
    from streampref.snapshot import StateFolder

    checkpoints = StateFolder(state).read()
    found = saved_report(checkpoints, refresh, price)
    holdings = {"counts": found.counts} | _holdings(checkpoints)
    save_page(found, report)
    show_report(found, as_json, **holdings)
    if not as_json:
        show_sections(_holdings_tables(holdings))


def _holdings(checkpoints: Sequence["Checkpoint"]) -> dict[str, Any]:
    from streampref.events.ledger import files_of
    from streampref.learner.options import MODELS

    first = checkpoints[0]
    parts = {
        "options": {model: getattr(first.learner, model)._get_params() for model in MODELS},
        "files": files_of(first.sources.get("files")),
        "offsets": _offsets(checkpoints),
        "shards": [
            {
                "checkpoint": str(checkpoint.path),
                "written": datetime.fromtimestamp(checkpoint.written, UTC).isoformat(timespec="seconds"),
                "events": checkpoint.learner.events,
            }
            for checkpoint in checkpoints
        ],
    }
    return {name: part for name, part in parts.items() if part}


def _offsets(checkpoints: Sequence["Checkpoint"]) -> dict[str, dict[str, int]]:
    """The next offset to read, by topic and partition."""
    topics: dict[str, dict[int, int]] = {}
    for checkpoint in checkpoints:
        for name, topic in checkpoint.sources.get("kafka", {}).get("topics", {}).items():
            offsets = topics.setdefault(name, {})
            offsets.update((at, offset) for at, offset in enumerate(topic["offsets"]) if offset is not None)
    return {name: {str(at): offsets[at] for at in sorted(offsets)} for name, offsets in topics.items()}


def _holdings_tables(holdings: dict[str, Any]) -> Iterator["Table"]:
    from streampref.report.terminal import table

    counts = holdings["counts"]
    names = [
        name for name in counts["choices"] if name == "users" or any(one[name] for one in counts.values())
    ]
    rows = [[model, *(f"{one[name]:,}" for name in names)] for model, one in counts.items()]
    yield table("Models", ["", *(f">{name.replace('_', ' ')}" for name in names)], rows)
    files = [[one["name"] or "(name not kept)", f"{one['events']:,}"] for one in holdings.get("files", [])]
    yield table("Files", ["name", ">events"], files)
    offsets = [[topic, *offset] for topic, at in holdings.get("offsets", {}).items() for offset in at.items()]
    yield table("Next offsets", ["topic", ">partition", ">offset"], offsets)
    shards = [[number, one["written"], f"{one['events']:,}"] for number, one in enumerate(holdings["shards"])]
    yield table("Checkpoints", [">shard", "written", ">events"], shards)
