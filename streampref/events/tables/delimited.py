"""Comma-, semicolon- and tab-separated text, split by pyarrow, with the true line of every row."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streampref.core.errors import EventError, SourceError
from streampref.core.limits import MAX_EVENT_BYTES
from streampref.events.options import ReadOptions
from streampref.events.tables.header import Header, answers_header, features_header, no_header
from streampref.events.tables.rows import Column, Rows
from streampref.events.text import wrong_encoding

HEADER_LINES = 100
_DELIMITERS = (",", ";", "\t", "|", "::")
_UNIT_SEPARATOR = b"\x1f"
_TEXT = pa.dictionary(pa.int32(), pa.string())


class Delimited:
    """A table in text. `head` holds the first `HEADER_LINES` lines at least, and `blocks` the others."""

    def __init__(self, head: bytes, blocks: Iterable[bytes], options: ReadOptions) -> None:
        self._encoding = options.encoding
        lines = head.split(b"\n", HEADER_LINES)
        texts = [line.decode(errors="replace") for line in lines[:-1]]
        self.header, self.delimiter, self._skipped = _find_header(texts, options)
        if self._skipped:
            self._require_text(lines[self._skipped - 1], self._skipped)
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

    def __iter__(self) -> Iterator[Rows]:
        line = self._skipped + 1
        for block in _outside_quotes(self._blocks):
            self._require_text(block, line)
            lines = np.arange(line, line + block.count(b"\n"))
            line += len(lines)
            rows = self._split(block, lines) if len(block) <= MAX_EVENT_BYTES else None
            yield (self._split_with_care(block, lines) if rows is None else rows).without_empty()

    def _require_text(self, block: bytes, first_line: int) -> None:
        try:
            block.decode()
        except UnicodeDecodeError as error:
            raise wrong_encoding(self._encoding, first_line + block.count(b"\n", 0, error.start)) from None

    def _split(self, block: bytes, lines: np.ndarray) -> Rows | None:
        """The rows that begin at these lines, or None if the block has another number of rows."""
        ragged: list[pyarrow.csv.InvalidRow] = []

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        used = {str(position): _TEXT for position in self.header.positions.values()}
        # An empty row first, or pyarrow would drop a U+FEFF; and one last, for an unclosed quote to swallow.
        empty_row = self._separator * (self.header.width - 1) + b"\n"
        block = empty_row + block + empty_row
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self.header.width))),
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
        columns = {name: Column.of(table[str(at)][1:-1]) for name, at in self.header.positions.items()}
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
    try:
        return line.split(delimiter) if len(delimiter) > 1 else next(csv.reader([line], delimiter=delimiter))
    except csv.Error:
        return []


def _find_header(lines: list[str], options: ReadOptions) -> tuple[Header, str, int]:
    """The header, the delimiter, and the number of lines before the first row."""
    rows = [
        (number, delimiter, cells)
        for number, line in enumerate(lines, 1)
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True)
        if any(map(str.strip, cells := _cells(line, delimiter)))
    ]
    recognise = features_header if options.describes else answers_header
    widest = max((len(cells) for _, _, cells in rows), default=0)
    for number, delimiter, cells in rows:
        if (len(cells) > 1 or widest == 1) and (header := recognise(cells, options)):
            return header, delimiter, number
    if options.columns and (header := recognise(options.columns, options)):
        fitting = [delimiter for _, delimiter, cells in rows if len(cells) == header.width]
        if not fitting:
            raise SourceError(f"--columns names {header.width} columns, but the rows have {widest}")
        return header, max(_DELIMITERS, key=fitting.count), 0
    for number, delimiter, cells in _full_rows(rows)[:1]:
        header = features_header(cells, options, unnamed_id=True)
        ids = [row[0] for later, split_at, row in rows if later > number and split_at == delimiter]
        if header and (options.describes or len(set(ids)) == len(ids)):
            return header, delimiter, number
    first = next(filter(str.strip, lines), "")
    raise wrong_encoding(options.encoding) if "\0" in first else no_header(first, options)


def _full_rows(rows: list[tuple[int, str, list[str]]]) -> list[tuple[int, str, list[str]]]:
    """The rows that are split like most others, without titles."""
    shapes = [(delimiter, len(cells)) for _, delimiter, cells in rows if len(cells) > 1]
    usual = max(shapes, key=shapes.count, default=None)
    return [row for row in rows if (row[1], len(row[2])) == usual and sum(map(bool, row[2])) > 1]
