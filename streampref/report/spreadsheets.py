"""CSV files that a spreadsheet opens rightly, and a folder of them that is replaced as one."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, TypeAlias

from streampref.core.errors import OptionError

Rows: TypeAlias = Iterable[Sequence[Any]]
"""The headings, then each row."""

ABOUT = "about.csv"
_ABOUT_HEADINGS = ["streampref export", "value"]
_ENCODING = "utf-8-sig"  # without the mark, Excel takes UTF-8 for the system's code page
_FORMULA = re.compile(r"""[\t\r\n]|\s*[=+\-@＝＋－＠']""")
_SAME_AS_NUMBER = re.compile(r"(0|[1-9]\d{0,10})|(0|[1-9]\d{0,4})\.\d{0,3}[1-9]", re.ASCII)
"""A cell shows these as they are written. Twelve digits it shows as 1.23457E+11."""
_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
_VALUE = re.compile(
    rf"\s*(true|false|#[a-z/0]+[!?]?)\s*|(?=.*\d)([^\w]|\d|(?<=\d)[et](?=[\d+-])|[ap]m|{_MONTHS})+",
    re.IGNORECASE | re.DOTALL,
)
"""What a spreadsheet may take for a truth value, an error, a number, a date or a time."""


def as_text(text: str) -> str:
    """With an apostrophe in front if a spreadsheet would run it or change it, or if it begins with one."""
    is_changed = _VALUE.fullmatch(text) and not _SAME_AS_NUMBER.fullmatch(text)
    return f"'{text}" if is_changed or _FORMULA.match(text) else text


def write_folder(folder: Path, tables: Mapping[str, Rows], about: Rows, verbatim: bool = False) -> list[str]:
    """Replace the last export in `folder` by `tables`, and give the files' names. No other file is touched.

    `ABOUT` lists the tables, so that the next export knows which files are its own. Whenever this is
    stopped, the tables in the folder are whole, listed, and of one export.
    """
    folder.mkdir(parents=True, exist_ok=True)
    earlier = _tables_in(folder)
    for name in (ABOUT, *tables):
        if os.path.lexists(folder / name) and name not in earlier:
            raise OptionError(
                f"{folder / name} is not from an earlier export. Move it, or give another --out"
            )
    listing = [_ABOUT_HEADINGS, *about, *(["table", name] for name in tables)]
    with TemporaryDirectory(dir=folder, prefix=".export-") as drafts:
        everything = {ABOUT: listing, **tables}
        for name, rows in everything.items():
            _write(Path(drafts, name), rows, verbatim)
        for name in earlier - {ABOUT}:
            (folder / name).unlink(missing_ok=True)
        for name in everything:
            Path(drafts, name).replace(folder / name)
    return list(everything)


@contextmanager
def spooled(rows: Rows, folder: Path) -> Iterator[Rows]:
    """The rows, worked out now and kept on the folder's disk."""
    rows, nearest = iter(rows), next(filter(Path.is_dir, (folder, *folder.absolute().parents)))
    with TemporaryFile("w+", dir=nearest) as file:
        while part := list(islice(rows, 1000)):
            print(json.dumps(part), file=file)
        file.seek(0)
        yield (row for line in file for row in json.loads(line))


def _tables_in(folder: Path) -> set[str]:
    with suppress(FileNotFoundError, ValueError, csv.Error):
        with (folder / ABOUT).open(encoding=_ENCODING, newline="") as file:
            headings, *rows = csv.reader(file)
        if headings == _ABOUT_HEADINGS:
            return {ABOUT} | {
                name for key, name in rows if key == "table" and re.fullmatch(r"\w+\.csv", name)
            }
    return set()


def _write(path: Path, rows: Rows, verbatim: bool) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return float(f"{value:.10g}")
        return as_text(value) if isinstance(value, str) and not verbatim else value

    with path.open("w", encoding=_ENCODING, errors="backslashreplace", newline="") as file:
        # Text is quoted, so that a semicolon or a tab in a name does not start a cell.
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(map(cell, row) for row in rows)
        file.flush()
        os.fsync(file.fileno())
