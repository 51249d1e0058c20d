"""`streampref rollback`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streampref.cli.common_options import json_option, state_option

if TYPE_CHECKING:
    from streampref.snapshot.checkpoint import Outline


@click.command("rollback", short_help="List the kept checkpoints, or go back to one.")
@state_option
@click.option(
    "--to",
    metavar="CHECKPOINT|TIME",
    help="A checkpoint as listed, or the last one by this time.  [default: the last before the stretches]",
)
@click.option("--skip-time", metavar="FROM..[TO]", multiple=True, help="Pass over the events of this time.")
@click.option(
    "--skip-offsets", metavar="[TOPIC:][PARTITION:]FIRST-LAST", multiple=True, help="Pass over these offsets."
)
@click.option("--skip-lines", metavar="FILE:FIRST-LAST", multiple=True, help="Have replay pass over these.")
@click.option("--clear-skips", is_flag=True, help="Drop the stretches named since that checkpoint.")
@click.option("--dry-run", is_flag=True, help="Say what would be restored, and change nothing.")
@json_option
def command(
    state: Path,
    to: str | None,
    skip_time: tuple[str, ...],
    skip_offsets: tuple[str, ...],
    skip_lines: tuple[str, ...],
    clear_skips: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """With only --state, list the kept checkpoints. Otherwise make one of them the newest again.

    Stop what learns into the state first. When it starts again, it learns what followed the checkpoint,
    except the stretches and the users who were forgotten. A rollback can be undone for a day.

    A time is ISO (UTC unless it has a zone), Unix seconds, or an age such as 90m. A stretch has both ends.
    """
    from streampref.cli.rollback_options import choose, skips_of
    from streampref.snapshot import StateFolder
    from streampref.snapshot.rollback import restorable, roll_back

    folder = StateFolder(state)
    shards = restorable(folder)
    if not (to is not None or skip_time or skip_offsets or skip_lines or clear_skips):
        result = {"checkpoints": [_described(one, n, kept) for n, kept in enumerate(shards) for one in kept]}
        _show(result | _passed_over(shards), as_json)
        return
    skips = skips_of(shards, skip_time, skip_offsets, skip_lines, clear_skips)
    targets = choose(shards, to, skips)
    restored = [_described(one, number, shards[number]) for number, one in enumerate(targets)]
    again = {"learn_again": _read_since(targets, shards)}
    if dry_run:
        _show({"would_restore": restored} | again, as_json)
        return
    roll_back(folder, targets, skips)
    _show(
        {"restored": restored} | _passed_over(restorable(folder)) | again | {"undo": _undo(shards)}, as_json
    )


def _described(one: "Outline", shard: int, kept: Sequence["Outline"]) -> dict[str, Any]:
    from streampref import journal
    from streampref.snapshot import kafka_source, layout
    from streampref.snapshot.stretches import JOURNAL, iso_time

    copied = {written: restored for restored, written in one.header.undone}.get(one.serial)
    offsets = {at.log: at.offset for at in kafka_source.positions(one.sources)}
    return {
        "shard": shard,
        "checkpoint": layout.name_of(one.serial),
        "written": iso_time(one.header.written),
        "events": one.events,
        "bytes": one.size,
        "offsets": offsets | ({JOURNAL: journal.position(one.sources)} if "journal" in one.sources else {}),
        "copy_of": copied and layout.name_of(copied),
        "undone": not kept[-1].header.follows(one.serial),
    }


def _read_since(targets: Sequence["Outline"], shards: Sequence[Sequence["Outline"]]) -> list[str]:
    """The files and the topics whose events the state loses, until it is given them again."""
    from streampref.events.ledger import files_of
    from streampref.report.saved import data_names
    from streampref.snapshot.kafka_source import positions, reached

    files, topics = [], []
    for target, (*_, newest) in zip(targets, shards, strict=True):
        had, offsets = files_of(target.sources.get("files")), reached(target.sources)
        files += [file["name"] for file in files_of(newest.sources.get("files")) if file not in had]
        topics += [at.topic for at in positions(newest.sources) if at.offset > offsets.get(at.log, 0)]
    return data_names(files, topics)


def _passed_over(shards: Sequence[Sequence["Outline"]]) -> dict[str, Any]:
    return {"passed_over": [stretch.label for stretch in shards[0][-1].detour.stretches]}


def _undo(shards: Sequence[Sequence["Outline"]]) -> str:
    """The options that restore what was newest."""
    from streampref.snapshot import layout
    from streampref.snapshot.stretches import iso_time

    newest = max((kept[-1] for kept in shards), key=lambda one: one.header.written)
    to = layout.name_of(newest.serial) if len(shards) == 1 else iso_time(newest.header.written)
    return f"--to {to} --clear-skips"


def _show(result: dict[str, Any], as_json: bool) -> None:
    from streampref.cli.output import results, show_sections
    from streampref.report.terminal import printable, table

    if as_json:
        click.echo(json.dumps(result))
        return
    title, checkpoints = next(iter(result.items()))
    header = [">shard", "checkpoint", "written", ">events", ">MB", ""]
    results.print(table(title.replace("_", " ").capitalize(), header, list(map(_row, checkpoints))))
    if any(one["offsets"] for one in checkpoints):
        rows = [
            [one["shard"], one["checkpoint"], place, offset]
            for one in checkpoints
            for place, offset in one["offsets"].items()
        ]
        show_sections([table("Next offsets", [">shard", "checkpoint", "of", ">offset"], rows)])
    show_sections(f"Passed over: {printable(label)}" for label in result.get("passed_over", []))
    if names := result.get("learn_again"):
        show_sections([f"To be learned again, in this order: {printable(', '.join(names))}"])
    if "undo" in result:
        show_sections([f"Start learning again. To undo this, roll back with:\n{result['undo']}"])


def _row(one: dict[str, Any]) -> list[Any]:
    notes = [f"copy of {one['copy_of']}"] * bool(one["copy_of"]) + ["undone"] * one["undone"]
    size = f"{one['bytes'] / 1e6:,.1f}"
    return [one["shard"], one["checkpoint"], one["written"], f"{one['events']:,}", size, ", ".join(notes)]
