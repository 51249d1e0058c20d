"""What the programs share: their data argument, scratch folders, and Markdown output."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

import click

Rows: TypeAlias = Iterator[tuple[str, str, str]]
"""What was measured, the figure, and how it stands against its bar."""

Result = TypeVar("Result")
DATA_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def in_a_folder(trial: Callable[..., Result], *arguments: object) -> Result:
    """`trial(folder, *arguments)`, with a folder that is then removed."""
    with tempfile.TemporaryDirectory() as folder:
        return trial(Path(folder), *arguments)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is ready, since some take minutes."""
    click.echo(f"\n### {title}\n\n{_line(header)}\n|{'---|' * len(header)}")
    for row in rows:
        click.echo(_line(row))


def _line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def verdict(bar: object, met: object) -> str:
    return f"{bar}: {'met' if met else '**missed**'}"
