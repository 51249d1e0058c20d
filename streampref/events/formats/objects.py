"""JSON objects without a `type`, whose fields are a table's columns."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from streampref.core.errors import EventError, SourceError
from streampref.core.limits import MAX_EVENT_BYTES, MAX_FEATURES
from streampref.events.options import ReadOptions
from streampref.events.tables.header import Line
from streampref.events.tables.header_line import find_header
from streampref.events.tables.names import CONTEXT
from streampref.events.tables.rows import Column, Rows, cell_text
from streampref.events.tables.table import Dialect, Spool
from streampref.events.text import require_text

_MOST_FIELDS = 2 * MAX_FEATURES
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")


class Objects:
    """One object a line. A field that an object lacks is an empty cell."""

    dialect: Dialect = "typed"

    def __init__(self, blocks: Iterable[bytes], options: ReadOptions, spool: Spool) -> None:
        fields: dict[str, Any] = {}
        self._spool, first_line = spool, 1
        for block in blocks:
            require_text(block, options.encoding, first_line)
            records, broken, texts = {}, {}, block.split(b"\n")[:-1]
            for line, text in enumerate(texts, first_line):
                if (record := as_object(text)) is not None:
                    records[line] = {name: cell_text(value) for name, value in _flat(record).items()}
                    fields |= records[line]
                elif text.strip():
                    broken[line] = EventError(
                        f"the line is not a JSON object of at most {MAX_EVENT_BYTES:,} bytes"
                    )
            if len(fields) > _MOST_FIELDS:
                raise SourceError(f"the objects have more than {_MOST_FIELDS:,} different fields")
            first_line += len(texts)
            spool.add((records, broken))
        self._fields = list(fields)
        self.header = find_header([Line(1, self._fields)], options)

    def blocks(self, positions: list[int]) -> Iterator[Rows]:
        for records, broken in self._spool:
            columns = {
                at: Column.of_texts(one.get(self._fields[at], "") for one in records.values())
                for at in positions
            }
            yield Rows(columns, np.array(list(records), int), broken)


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
