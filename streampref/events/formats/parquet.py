"""Parquet files, as pandas and polars write them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streampref.core.errors import SourceError
from streampref.core.limits import MAX_FEATURES
from streampref.events.options import ReadOptions
from streampref.events.tables.header import Line
from streampref.events.tables.header_line import find_header
from streampref.events.tables.names import CONTEXT
from streampref.events.tables.rows import NESTED, Column, Rows, cell_text
from streampref.events.tables.table import Dialect

_CELLS_AT_ONCE = 1 << 17
_CELLS_A_LIST = 256


@contextmanager
def _as_damage() -> Iterator[None]:
    """pyarrow raises `OSError` for only some kinds of damage."""
    try:
        yield
    except pa.ArrowException as error:
        raise OSError(str(error)) from None


class Parquet:
    """A row's line is its number, from 1. A data frame's index comes first, as it does in CSV."""

    dialect: Dialect = "typed"

    @_as_damage()
    def __init__(self, stream: BinaryIO, options: ReadOptions) -> None:
        self._file = pq.ParquetFile(stream)
        schema = self._file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        # Evenly spaced ids are not stored, only described.
        self._ranges = {part["name"]: part for part in index if isinstance(part, dict) and part["name"]}
        fields = [part for field in schema for part in self._parts(field)]
        self._whole = set(schema.names)
        self._names = [*self._ranges, *sorted((f.name for f in fields), key=lambda name: name not in index)]
        self._lists = {field.name for field in fields if _is_flat_list(field.type)}
        self._readable = self._lists | {field.name for field in fields if not pa.types.is_nested(field.type)}
        self.header = find_header([Line(1, self._names)], options)

    def blocks(self, positions: list[int]) -> Iterator[Rows]:
        stored = [self._names[at] for at in positions if self._names[at] in self._readable]
        stored = list(dict.fromkeys(name if name in self._whole else "context" for name in stored))
        width = len(positions) + _CELLS_A_LIST * len(self._lists.intersection(stored))
        size, start = 1 + _CELLS_AT_ONCE // width, 0
        with _as_damage():
            for block in self._file.iter_batches(size, columns=stored, use_threads=False):
                rows = np.arange(start, start := start + len(block))
                yield Rows({at: self._column(block, self._names[at], rows) for at in positions}, rows + 1)

    def _column(self, block: pa.RecordBatch, name: str, rows: np.ndarray) -> Column:
        if span := self._ranges.get(name):
            return Column.of_texts(map(str, span["start"] + span["step"] * rows))
        if name not in self._readable:
            return Column([NESTED], np.zeros(len(rows), np.int32))
        cells = block[name] if name in self._whole else _context_field(block["context"], name)
        if name in self._lists:
            return Column.of_texts(map(cell_text, _lists_in(cells)))
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        cells = getattr(cells, "storage", cells)
        text: Any = cell_text
        if cells.type == pa.binary(16):
            text = lambda value: str(UUID(bytes=value)) if value else ""  # noqa: E731
        elif pa.types.is_floating(cells.type):
            cells = _widened(cells)
        elif pa.types.is_binary(cells.type) or pa.types.is_large_binary(cells.type):
            text = lambda value: (value or b"").decode(errors="backslashreplace")  # noqa: E731
        elif not pa.types.is_decimal(cells.type):
            cells, text = cells.cast(pa.string()), lambda value: (value or "").strip()
        return Column.of(cells.dictionary_encode("encode"), text)

    def _parts(self, field: pa.Field) -> list[pa.Field]:
        """Each field or key of a `context` is a column."""
        if field.name != "context":
            return [field]
        if not pa.types.is_map(field.type):
            return field.flatten()
        keys: set[str] = set()
        for block in self._file.iter_batches(columns=["context"], use_threads=False):
            keys.update(map(str, block["context"].keys.unique().to_pylist()))
            if len(keys) > MAX_FEATURES:
                raise SourceError(f"the contexts have more than {MAX_FEATURES:,} different keys")
        return [pa.field(CONTEXT + key, field.type.item_type) for key in sorted(keys)]


def _context_field(contexts: pa.Array, name: str) -> pa.Array:
    key, kind = name.removeprefix(CONTEXT), contexts.type
    if pa.types.is_map(kind):
        from pyarrow.compute import map_lookup

        return map_lookup(contexts, pa.scalar(key).cast(kind.key_type), "last")
    return contexts.flatten()[kind.get_field_index(key)]


def _widened(floats: pa.Array) -> pa.Array:
    """By way of text, or a float32's 0.1 would gain digits."""
    return floats.cast(pa.string()).cast(pa.float64()) if floats.type.bit_width < 64 else floats


def _is_flat_list(kind: pa.DataType) -> bool:
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and not pa.types.is_nested(kind.value_type)


def _lists_in(cells: pa.Array) -> list[list[Any] | None]:
    flat = cells.flatten()
    values = iter((_widened(flat) if pa.types.is_floating(flat.type) else flat).to_pylist())
    return [
        None if size is None else list(islice(values, size)) for size in cells.value_lengths().to_pylist()
    ]
