"""A block of a table's rows, whatever file they came from."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from streampref.core.errors import EventError, SourceError
from streampref.events.batch import objects

if TYPE_CHECKING:
    import pyarrow as pa

NESTED = "\0nested"
"""Stands for a cell that holds an object, or a list of anything but numbers and texts."""
LIST = "\0list"
"""Comes before the JSON of a list of numbers or texts."""
_as_json = msgspec.json.Encoder(decimal_format="number").encode


def cell_text(value: Any) -> str:
    """A typed cell as text. Whole numbers have no point or exponent, since they may be ids."""
    if type(value) is str and value.isascii():
        return value.strip()
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    if isinstance(value, list) and {list, dict}.isdisjoint(map(type, value)):
        with suppress(UnicodeError, OverflowError, TypeError):
            return LIST + _as_json(value).decode()
    if isinstance(value, list | dict):
        return NESTED
    return (value if isinstance(value, bytes) else str(value).encode(errors="replace")).decode().strip()


def categories_in(cell: str, column: str) -> tuple[str, ...]:
    """A list puts its row in several. pandas writes 1 as 1.0 once a column has had a gap."""
    if cell == NESTED:
        raise SourceError(f"--by {column} holds objects; give the category a column of its own")
    values = map(cell_text, msgspec.json.decode(cell[len(LIST) :])) if cell.startswith(LIST) else [cell]
    return tuple(value[:-2] if re.fullmatch(r"\d+\.0", value) else value for value in values if value)


@dataclass
class Column:
    """Row `i` holds `texts[codes[i]]`, so each distinct cell is interpreted only once."""

    texts: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: "pa.DictionaryArray", text: Callable[[Any], str] = str.strip) -> Self:
        # Unlike to_numpy, DLPack does not import pandas where that is installed.
        return cls(list(map(text, cells.dictionary.to_pylist())), np.from_dlpack(cells.indices))

    @classmethod
    def of_texts(cls, cells: Iterable[str]) -> Self:
        codes: dict[str, int] = {}
        rows = np.array([codes.setdefault(cell, len(codes)) for cell in cells], np.int32)
        return cls(list(codes), rows)

    @classmethod
    def of_values(cls, values: list[Any]) -> Self:
        """From typed cells."""
        kinds = {*map(type, values)} - {type(None)}
        if not (kinds <= {str, bool} or kinds <= {str, int, float}):  # 1 equals True, and a list has no hash
            return cls.of_texts(map(cell_text, values))
        distinct = dict.fromkeys(values)
        places = dict(zip(distinct, range(len(distinct)), strict=True))
        codes = np.fromiter(map(places.__getitem__, values), np.int32, len(values))
        return cls(list(map(str if kinds == {int} and None not in places else cell_text, distinct)), codes)

    @classmethod
    def side_by_side(cls, columns: Sequence[Self]) -> Self:
        """The cells of several columns, row by row."""
        starts = np.cumsum([0, *(len(column.texts) for column in columns[:-1])])
        codes = np.stack([column.codes for column in columns], axis=1) + starts
        return cls(list(chain.from_iterable(column.texts for column in columns)), codes.ravel())

    def __getitem__(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def spread(self, meanings: list[Any]) -> np.ndarray:
        """Each row's meaning, from each distinct cell's."""
        return objects(meanings, len(meanings))[self.codes]

    def cells(self) -> np.ndarray:
        """Each row's text, or None if it is empty."""
        return self.spread([text or None for text in self.texts] if "" in self.texts else self.texts)

    def where(self, test: Callable[[str], bool]) -> np.ndarray:
        return np.fromiter(map(test, self.texts), bool, len(self.texts))[self.codes]

    def empty(self) -> np.ndarray:
        return self.where("".__eq__) if "" in self.texts else np.zeros(len(self.codes), bool)

    def has_lists(self) -> bool:
        return any(map(str.startswith, self.texts, repeat(LIST)))

    def counts(self) -> np.ndarray:
        """How many rows hold each of `texts`. Some may be in no row."""
        return np.bincount(self.codes, minlength=len(self.texts))

    def changes(self, above: object) -> np.ndarray:
        """Whether each cell differs from the one above it."""
        codes = self.codes
        if len({*self.texts}) < len(self.texts):
            codes = Column.of_texts(self.texts).codes[codes]
        return np.append(self[0] != above, codes[1:] != codes[:-1])

    def codes_in_order(self) -> list[int]:
        """Those that some row has, as they first come."""
        firsts = np.full(len(self.texts), len(self.codes))
        firsts[self.codes[::-1]] = np.arange(len(self.codes))[::-1]
        return self.codes[np.sort(firsts[firsts < len(self.codes)])].tolist()

    def present(self) -> list[str]:
        return objects(self.texts, len(self.texts))[self.counts() > 0].tolist()


@dataclass
class Rows:
    """Columns by position, each row's line, and the lines that are no rows of the table."""

    columns: dict[int, Column]
    lines: np.ndarray
    broken: dict[int, EventError] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, position: int | None) -> Column:
        """A column that the table lacks is empty."""
        return Column([""], np.zeros(len(self), np.int32)) if position is None else self.columns[position]

    def distinct(self, positions: list[int | None]) -> tuple["Rows", np.ndarray]:
        """Without the rows that repeat an earlier one in these columns; and each row's place among those."""
        keys = np.zeros(len(self), np.int64)
        for column in map(self.__getitem__, positions):
            keys = keys * len(column.texts) + column.codes
            _, firsts, keys = np.unique(keys, return_index=True, return_inverse=True)
        repeats = firsts[keys] != np.arange(len(self))
        return self.without(repeats), np.cumsum(~repeats)[firsts[keys]] - 1

    def without(self, unwanted: np.ndarray) -> "Rows":
        if not unwanted.any():
            return self
        columns = {at: Column(column.texts, column.codes[~unwanted]) for at, column in self.columns.items()}
        return Rows(columns, self.lines[~unwanted], self.broken)
