"""What the programs share: their data argument, and Markdown output."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import click

Rows: TypeAlias = Iterator[tuple[str, str, str]]
"""What was measured, the figure, and how it stands against its bar."""

DATA_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is ready, since some take minutes."""
    click.echo(f"\n### {title}\n\n{_line(header)}\n|{'---|' * len(header)}")
    for row in rows:
        click.echo(_line(row))


def _line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def verdict(bar: object, met: object) -> str:
    return f"{bar}: {'met' if met else '**missed**'}"
