"""JSON objects without a `type`, whose fields are a table's columns."""

import json
import operator
import pickle
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, compress, repeat
from typing import Any

import msgspec
import numpy as np

from streampref.core.errors import EventError, SourceError
from streampref.core.limits import MAX_EVENT_BYTES, MAX_FEATURES
from streampref.events.options import ReadOptions
from streampref.events.tables.header import Line
from streampref.events.tables.header_line import find_header
from streampref.events.tables.names import CONTEXT
from streampref.events.tables.rows import Column, Rows
from streampref.events.tables.table import Dialect, Spool
from streampref.events.text import require_text

_MOST_FIELDS = 2 * MAX_FEATURES
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class Objects:
    """One object a line. A field that an object lacks is an empty cell."""

    dialect: Dialect = "typed"

    def __init__(self, blocks: Iterable[bytes], options: ReadOptions, spool: Spool) -> None:
        fields: dict[str, Any] = {}
        self._spool, first_line = spool, 1
        for block in blocks:
            require_text(block, options.encoding, first_line)
            texts = block.split(b"\n")[:-1]
            records, lines, broken = _objects_in(texts, first_line)
            if any(map(operator.contains, records, repeat("context"))):
                records = list(map(_flat, records))
            names = dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, records))))
            fields |= names
            if len(fields) > _MOST_FIELDS:
                raise SourceError(f"the objects have more than {_MOST_FIELDS:,} different fields")
            first_line += len(texts)
            # Each column is pickled alone, so that only those that are used are read back.
            cells = {name: pickle.dumps(_column_of(records, name)) for name in names}
            spool.add((cells, lines, broken))
        self._fields = list(fields)
        self.header = find_header([Line(1, self._fields)], options)

    def blocks(self, positions: list[int]) -> Iterator[Rows]:
        for cells, lines, broken in self._spool:
            empty = Column([""], np.zeros(len(lines), np.int32))
            names = {at: self._fields[at] for at in positions}
            columns = {
                at: pickle.loads(cells[name]) if name in cells else empty for at, name in names.items()
            }
            yield Rows(columns, lines, broken)


def _objects_in(texts: list[bytes], first_line: int) -> tuple[list[Any], np.ndarray, dict[int, EventError]]:
    """The objects, their lines, and the other lines that are not empty."""
    lines = np.arange(first_line, first_line + len(texts))
    with suppress(ValueError, RecursionError):
        if max(map(len, texts), default=0) <= MAX_EVENT_BYTES:
            return list(map(_decode, texts)), lines, {}
    records = list(map(as_object, texts))
    kept = np.array([record is not None for record in records], bool)
    reason = f"the line is not a JSON object of at most {MAX_EVENT_BYTES:,} bytes"
    broken = {line: EventError(reason) for line in lines[~kept].tolist() if texts[line - first_line].strip()}
    return list(compress(records, kept.tolist())), lines[kept], broken


def _column_of(records: list[dict[str, Any]], name: str) -> Column:
    return Column.of_values(list(map(dict.get, records, repeat(name))))


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """Each feature of a `context` object is a column."""
    if "context" in record and isinstance(record["context"], dict | None):
        record |= {CONTEXT + name: value for name, value in (record.pop("context") or {}).items()}
    return record


def as_object(line: bytes) -> dict[str, Any] | None:
    """By the standard library, which reads the NaN that it writes."""
    try:
        value = json.loads(line) if len(line) <= MAX_EVENT_BYTES else None
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def one_a_line(chunks: Iterable[str], in_array: bool) -> Iterator[str]:
    """The objects of an array, or indented ones that follow each other, as JSON Lines."""
    decode, text, count, ending = json.JSONDecoder().raw_decode, "", 0, ""
    for chunk in chain(chunks, [""]):
        text, start, lines = text + chunk, 0, []
        ending = chunk.rstrip()[-1:] or ending
        while (start := _BETWEEN_OBJECTS.match(text, start).end()) < len(text):  # type: ignore[union-attr]
            try:
                end = decode(text, start)[1]
            except (ValueError, RecursionError):
                break
            lines.append(text[start:end].replace("\n", " ") + "\n")
            start = end
        text, count = text[start:], count + len(lines)
        yield "".join(lines)
        if len(text) > MAX_EVENT_BYTES:
            break
    if text or (in_array and ending != "]"):
        raise SourceError(
            f"object {count + 1} is not valid JSON, is cut short, or is over {MAX_EVENT_BYTES:,} bytes"
        )
