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
        "--labels",
        metavar="PAIRS",
        default="",
        help="What every label of the answers means, as in 1=a,2=b,0=tie,9=drop. "
        "The word names says that they are the winners' names.",
    )
    @click.option(
        "--context",
        metavar="NAMES",
        default="",
        help="Columns or fields that describe the occasion of an answer, as in device,country.",
    )
    @click.option(
        "--interactions",
        is_flag=True,
        help="A table with items and no known answer is a log of views or clicks, whatever else it has.",
    )
    @click.option("--sheet", metavar="NAME", multiple=True, help="Of a workbook. May be repeated.")
    @click.option("--encoding", metavar="NAME", default="utf-8", show_default=True, help="Of text files.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous.")
    @click.option(
        "--max-rejected",
        metavar="SHARE",
        type=click.FloatRange(0, 1),
        help="Carry on if at most this share of a file is rejected. By default rejections must be rare.",
    )
    @wraps(command)
    def with_reading(*args: Any, columns: str, labels: str, sheet: tuple[str, ...], **kwargs: Any) -> Any:
        from streampref.events.options import ReadOptions

        names, meanings, renaming = _parts(columns), _parts(labels), "=" in columns
        reading = ReadOptions(
            columns=() if renaming else tuple(names),
            renames={theirs: ours for ours, theirs in _pairs(names, "--columns")} if renaming else {},
            labels=dict(_pairs([part for part in meanings if part != "names"], "--labels")),
            winner_names="names" in meanings,
            sheets=sheet,
            context=tuple(filter(None, _parts(kwargs.pop("context")))),
            **{name: kwargs.pop(name) for name in ("encoding", "decimal", "max_rejected", "interactions")},
        )
        return command(*args, reading=reading, **kwargs)

    return with_reading


def _parts(text: str) -> list[str]:
    return list(map(str.strip, text.split(","))) if text else []


def _pairs(parts: list[str], option: str) -> list[tuple[str, str]]:
    pairs = [tuple(map(str.strip, part.partition("=")[::2])) for part in parts if part]
    if not all(map(all, pairs)):
        raise click.BadParameter("each part must have the form LEFT=RIGHT", param_hint=option)
    return [(left, right) for left, right in pairs]
