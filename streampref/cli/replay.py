"""`streampref replay`."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streampref.cli.common_options import json_option, keep_option, price_option, report_option
from streampref.cli.file_options import FILE, reading_options
from streampref.cli.model_options import model_options
from streampref.core.errors import OptionError
from streampref.core.limits import MAX_CATEGORIES

if TYPE_CHECKING:
    from streampref.events.options import ReadOptions


@click.command("replay", short_help="Predict, then learn, each event of some files.")
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--items", type=FILE, multiple=True, help="A table of item ids and features, read first.")
@click.option("--users", type=FILE, multiple=True, help="A table of user ids and features, read first.")
@click.option("--test", type=FILE, multiple=True, help="Events to predict at the end, and never to learn.")
@click.option("--order-by", metavar="COLUMN", help="Sort the events by this time or number, in memory.")
@click.option(
    "--by",
    metavar="COLUMN",
    help=f"Also give findings for each value of this column, up to {MAX_CATEGORIES}.",
)
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    help="Carry on from this folder and save to it. What it has learned is not learned again.",
)
@keep_option
@click.option(
    "--new",
    metavar="FILE[:FIRST-LAST]",
    multiple=True,
    help="This file really is new to the state, or only these lines of it are.",
)
@click.option(
    "--doubtful",
    type=click.Choice(["skip", "learn"]),
    help="What to do with rows that the state may have learned. Without this, they are refused.",
)
@report_option
@price_option
@click.option("--scores-only", is_flag=True, help="Leave out the findings, which may take seconds.")
@json_option
@reading_options
@model_options
def command(
    files: tuple[str, ...],
    items: tuple[str, ...],
    users: tuple[str, ...],
    test: tuple[str, ...],
    order_by: str | None,
    by: str | None,
    state: Path | None,
    keep: str | None,
    new: tuple[str, ...],
    doubtful: str | None,
    report: Path | None,
    price: str | None,
    scores_only: bool,
    as_json: bool,
    reading: "ReadOptions",
    model: dict[str, Any],
    config: dict[str, Any],
) -> None:
    """Predict, then learn, each event of FILES, and print the scores.

    FILES are tables (CSV, Excel, Parquet or JSON) or events in JSON Lines; - is standard input.
    """
    from streampref.cli.output import save_page, show_report
    from streampref.cli.replaying import Replay
    from streampref.report.report import Report
    from streampref.report.saved import data_names, data_of

    if report:
        _require_place_for(report, [*files, *items, *users, *test])
    if (new or doubtful) and not state:
        raise OptionError("--new and --doubtful say what a state has learned, so they need --state")
    if keep and not state:
        raise OptionError("--keep says which checkpoints a state keeps, so it needs --state")
    new_lines = dict(_new_lines(text, [*files, *items, *users]) for text in new)
    with Replay(model, state, keep) as replay:
        learner = replay.learner
        if by:
            learner.split_by(by)
        by = learner.categories.column if learner.categories else None
        categorical, controls = (
            tuple(names or ()) for names in (learner.choices.categorical, learner.choices.controls)
        )
        reading = replace(reading, categorical=categorical, controls=controls)
        learning = replace(reading, extras=state is not None)
        describing = replace(learning, update_tables=not (state or by))
        groups = [
            (items, replace(describing, describes="item")),
            (users, replace(describing, describes="user")),
            (files, replace(learning, stamp=order_by, by=by)),
        ]
        replay.study([*groups, (test, reading)])
        if not (state or report or replay.has_clicks):
            learner.defer_recommending()
        replay.learn(groups, new_lines, doubtful)
        # Saved first: the closing refresh must not make a resumed stream differ from an unbroken one.
        replay.save()
        if test or report or not scores_only:
            replay.refresh()
        totals = replace(
            Report.of([learner]),
            data=data_of([replay.sources]) if state else data_names([*items, *users, *files]),
            events_per_second=replay.events_per_second,
            held_out=replay.score(test, reading) if test else {},
        )
    found = totals.with_findings([learner], price=price) if report or not scores_only else totals
    save_page(found, report)
    show_report(totals if scores_only else found, as_json)


def _new_lines(text: str, paths: list[str]) -> tuple[str, range]:
    """The file that `--new` names, as the command spells it, and its new lines."""
    name, first, last = text, "", ""
    if text not in paths and (parts := re.fullmatch(r"(.+):(\d*)-(\d*)", text)):
        name, first, last = parts.groups()
    lines = range(int(first or 1), int(last) + 1 if last else sys.maxsize)
    path = next((path for path in paths if Path(path).resolve() == Path(name).resolve()), None)
    if path is None or not lines:
        raise OptionError(
            f"--new {text} must name one of the files to learn, alone or with its new lines, "
            "as in --new log.csv:5002-6001 or --new log.csv:5002-"
        )
    return path, lines


def _require_place_for(report: Path, inputs: list[str]) -> None:
    """Before the work, not after it."""
    if not report.parent.is_dir():
        raise OptionError(f"--report: there is no folder {report.parent}")
    if report.exists() and any(path != "-" and report.samefile(path) for path in inputs):
        raise OptionError(f"--report would overwrite {report}, which is one of the files to read")
