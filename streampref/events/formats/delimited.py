"""Comma-, semicolon- and tab-separated text, split by pyarrow, with the true line of every row."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streampref.core.errors import EventError
from streampref.core.limits import MAX_EVENT_BYTES
from streampref.events.options import ReadOptions
from streampref.events.tables.header import Line
from streampref.events.tables.header_line import HEADER_LINES, find_header
from streampref.events.tables.rows import Column, Rows
from streampref.events.tables.table import Dialect
from streampref.events.text import require_text

_DELIMITERS = (",", ";", "\t", "|", "::")
_UNIT_SEPARATOR = b"\x1f"
_TEXT = pa.dictionary(pa.int32(), pa.string())


class Delimited:
    """A table in text. `head` holds the first `HEADER_LINES` lines at least, and `blocks` the others."""

    def __init__(self, head: bytes, blocks: Iterable[bytes], options: ReadOptions) -> None:
        self._encoding = options.encoding
        lines = head.split(b"\n", HEADER_LINES)
        splits = [
            Line(number, _cells(text, delimiter), delimiter)
            for number, text in enumerate((line.decode(errors="replace") for line in lines[:-1]), 1)
            for delimiter in sorted(_DELIMITERS, key=text.count, reverse=True)
        ]
        self.header = find_header(splits, options)
        self._skipped, titles, self.delimiter = self.header.line
        self._width = len(titles)
        self.dialect: Dialect = "semicolons" if self.delimiter == ";" else "text"
        if self._skipped:
            require_text(lines[self._skipped - 1], self._encoding, self._skipped)
        self._blocks: Iterable[bytes] = chain([b"\n".join(lines[self._skipped :])], blocks)
        self._separator = self.delimiter.encode()
        if len(self.delimiter) > 1:  # pyarrow splits at a single character
            self._blocks = (block.replace(self.delimiter.encode(), _UNIT_SEPARATOR) for block in self._blocks)
            self._separator = _UNIT_SEPARATOR
        separator = re.escape(self._separator)
        cell = rb'(?:"(?:[^"]|"")*+" *|(?!")[^\n%s]*+)' % separator
        one_line = rb'(?:"(?:[^"\n]|"")*+"|(?!"))[^\n%s]*+' % separator
        self._record = re.compile(
            rb"(%s(?:%s%s)*+\n|%s(?:%s%s)*+\n)|[^\n]*\n"
            % (one_line, separator, one_line, cell, separator, cell)
        )

    def blocks(self, positions: list[int]) -> Iterator[Rows]:
        self._positions, line = positions, self._skipped + 1
        for block in _outside_quotes(self._blocks):
            require_text(block, self._encoding, line)
            lines = np.arange(line, line + block.count(b"\n"))
            line += len(lines)
            rows = self._split(block, lines) if len(block) <= MAX_EVENT_BYTES else None
            yield self._split_with_care(block, lines) if rows is None else rows

    def _split(self, block: bytes, lines: np.ndarray) -> Rows | None:
        """The rows that begin at these lines, or None if the block has another number of rows."""
        ragged: list[pyarrow.csv.InvalidRow] = []

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        used = {str(position): _TEXT for position in self._positions}
        # An empty row first, or pyarrow would drop a U+FEFF; and one last, for an unclosed quote to swallow.
        empty_row = self._separator * (self._width - 1) + b"\n"
        block = empty_row + block + empty_row
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self._width))),
                block_size=len(block) + 1,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator.decode(),
                ignore_empty_lines=False,
                newlines_in_values=True,
                invalid_row_handler=skip,
            ),
            pyarrow.csv.ConvertOptions(column_types=used, include_columns=list(used), check_utf8=False),
        )
        if len(table) + len(ragged) != len(lines) + 2:
            return None
        columns = {at: Column.of(table[str(at)][1:-1].combine_chunks()) for at in self._positions}
        broken = {
            int(lines[row.number - 2]): EventError(
                f"the row has {row.actual_columns} cells where the table has {row.expected_columns} columns"
            )
            for row in ragged
            if row.text.strip().strip(self.delimiter + " ")
        }
        return Rows(columns, np.delete(lines, [row.number - 2 for row in ragged]), broken)

    def _split_with_care(self, block: bytes, lines: np.ndarray) -> Rows:
        """For cells of several lines, and huge rows. A quote that is never closed costs only its own line."""
        records, starts, broken = [], [], {}
        line = int(lines[0])
        for match in self._record.finditer(block):
            if len(match[0]) > MAX_EVENT_BYTES:
                broken[line] = EventError(f"the row is larger than the limit of {MAX_EVENT_BYTES:,} bytes")
            elif match[1]:
                records.append(match[1])
                starts.append(line)
            else:
                broken[line] = EventError("a quote is opened and never closed")
            line += match[0].count(b"\n")
        rows = self._split(b"".join(records), np.array(starts, np.int64))
        assert rows is not None, "every record that the pattern accepts is one row to pyarrow"
        rows.broken.update(broken)
        return rows


def _outside_quotes(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Join blocks where a quoted cell runs from one into the next."""
    held = b""
    for block in blocks:
        held += block
        if held.count(b'"') % 2 == 0 or len(held) > 2 * MAX_EVENT_BYTES:
            yield held
            held = b""
    yield held


def _cells(line: str, delimiter: str) -> list[str]:
    if len(delimiter) > 1 or '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter))
    except csv.Error:
        return []
