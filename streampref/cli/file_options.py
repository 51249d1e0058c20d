"""The options of every command that reads files of events."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Pass them to the command as `reading`, a `ReadOptions`."""

    @click.option(
        "--columns",
        metavar="NAMES",
        default="",
        help="The columns of a table without a header (user,item,rating), or new names (rating=stars).",
    )
    @click.option(
        "--labels", metavar="PAIRS", default="", help="What choice labels mean, as in 1=a,2=b,0=tie."
    )
    @click.option("--encoding", metavar="NAME", default="utf-8", show_default=True, help="Of text files.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous.")
    @wraps(command)
    def with_reading(
        *args: Any, columns: str, labels: str, encoding: str, decimal: str, **kwargs: Any
    ) -> Any:
        from streampref.events.options import ReadOptions

        renaming = "=" in columns
        reading = ReadOptions(
            encoding=encoding,
            columns=() if renaming or not columns else tuple(map(str.strip, columns.split(","))),
            renames={theirs: ours for ours, theirs in _pairs(columns, "--columns")} if renaming else {},
            labels=_labels(labels),
            decimal=decimal,
        )
        return command(*args, reading=reading, **kwargs)

    return with_reading


def _pairs(text: str, option: str) -> list[tuple[str, str]]:
    pairs = [tuple(map(str.strip, part.partition("=")[::2])) for part in text.split(",") if part]
    if not all(map(all, pairs)):
        raise click.BadParameter("each part must have the form LEFT=RIGHT", param_hint=option)
    return [(left, right) for left, right in pairs]


def _labels(text: str) -> dict[str, str]:
    labels = {theirs: ours.lower() for theirs, ours in _pairs(text, "--labels")}
    if not set(labels.values()) <= {"a", "b", "tie"}:
        raise click.BadParameter("each label must mean a, b or tie, as in 1=a,2=b", param_hint="--labels")
    return labels
