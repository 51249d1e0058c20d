"""JSON Lines: one event a line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from streampref.events.batch import CELL_SEPARATOR, REJECTED, Batch, objects
from streampref.events.codec import parse_each, raw_fields
from streampref.events.options import ReadOptions
from streampref.events.tables.names import CONTEXT
from streampref.events.tables.rows import Column, categories_in, cell_text


def read_json_lines(blocks: Iterable[bytes], options: ReadOptions) -> Iterator[Batch]:
    first_line = 1
    for block in blocks:
        texts = block.split(b"\n")[:-1]
        lines = np.arange(first_line, first_line + len(texts))
        first_line += len(texts)
        if not all(map(bytes.strip, texts)):
            filled = [bool(text.strip()) for text in texts]
            texts, lines = list(compress(texts, filled)), lines[filled]
        if options.drops_context and b'"context"' in block:
            texts = list(map(_without_context, texts))
        events = parse_each(texts)
        for name in options.context:
            _add_to_contexts(events, name.removeprefix(CONTEXT), _field(texts, name))
        batch = Batch.of(events, lines)
        readable = batch.kinds != REJECTED
        if options.stamp:
            batch.stamps[readable] = objects(_field(compress(texts, readable.tolist()), options.stamp))
        if by := options.by:
            values = zip(_field(texts, by), events, strict=True)
            found = (_in_context(event, by) if value is None else value for value, event in values)
            cells = Column.of_texts(map(cell_text, compress(found, readable.tolist())))
            batch.categories[readable] = cells.spread([categories_in(text, by) for text in cells.texts])
        if options.extras:
            kept = readable.tolist()
            batch.extras[readable] = _extras(list(compress(texts, kept)), list(compress(events, kept)))
        yield batch


def _without_context(text: bytes) -> bytes:
    try:
        fields = raw_fields(text)
    except (ValueError, RecursionError):
        return text
    return text if fields.pop("context", None) is None else msgspec.json.encode(fields)


def _add_to_contexts(events: list[Any], name: str, values: Iterable[Any]) -> None:
    for event, value in zip(events, values, strict=True):
        if value not in (None, "") and hasattr(event, "context"):
            event.context = {name: value} | (event.context or {})


def _in_context(event: Any, name: str) -> Any:
    return (getattr(event, "context", None) or {}).get(name.removeprefix(CONTEXT))


def _extras(texts: list[bytes], events: list[Any]) -> np.ndarray:
    """A column at a time, among the lines that have the same type and fields."""
    extras, records = np.full(len(texts), "", object), list(map(raw_fields, texts))
    rows_by_form: dict[Any, list[int]] = defaultdict(list)
    for row, form in enumerate(zip(map(type, events), map(tuple, records), strict=True)):
        rows_by_form[form].append(row)
    for (kind, names), rows in rows_by_form.items():
        own = {"type", *kind.__struct_fields__} - {"timestamp"}
        cells = [
            [str(records[row][name], "utf-8", "replace").strip('" ') for row in rows]
            for name in names
            if name not in own
        ]
        if cells:
            extras[rows] = objects(map(CELL_SEPARATOR.join, zip(*cells, strict=True)), len(rows))
    return extras


def _field(texts: Iterable[bytes], name: str) -> Iterator[Any]:
    holder = msgspec.defstruct("Stamped", [("value", Any, None)], rename={"value": name})
    decoder = msgspec.json.Decoder(holder)
    for text in texts:
        try:
            yield decoder.decode(text).value  # type: ignore[attr-defined]
        except (ValueError, RecursionError):
            yield None
