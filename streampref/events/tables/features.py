"""Columns of features as one dict a row."""

import logging
import re
import unicodedata
from typing import Any

import numpy as np

from streampref.core.errors import EventError
from streampref.events.tables.header import plain
from streampref.events.tables.numbers import MISSING, Numbers
from streampref.events.tables.rows import Column, Rows

log = logging.getLogger(__name__)
_MOST_SPELLINGS = 10_000
_NUMBER_WITH_UNIT = re.compile(r"[$€£¥]\s?[\d.,]+|\d*[.,]?\d+\s?[$€£¥%]|\d+[.,]\d+\s?\w+|\d+ \w+")


class Features:
    """A column holds numbers if most of its first filled cells are numbers, and labels otherwise."""

    def __init__(self, keys: list[str], categorical: tuple[str, ...], numbers: Numbers) -> None:
        self.keys = list(keys)
        self._numbers = numbers
        self._spellings: dict[str, dict[str, str]] = {key: {} for key in keys}
        # A label column takes the spelling of the option, by which the model looks for it.
        spelling = {plain(name): name for name in categorical}
        self._names = {key: spelling.get(plain(key[1:]), key[1:]) for key in keys}
        self._numeric = {key: False for key in keys if plain(key[1:]) in spelling}

    def read(self, rows: Rows) -> list[dict[str, Any] | EventError]:
        """Each row's features, without the missing ones, or its fault."""
        self._numbers.study([rows.columns[key] for key in self.keys if self._numeric.get(key, True)])
        faults: dict[int, EventError] = {}
        columns = [self._values(key, rows, faults).tolist() for key in self.keys]
        names = [self._names[key] for key in self.keys]
        records: list[dict[str, Any] | EventError] = [
            {name: value for name, value in zip(names, values, strict=True) if value is not None}
            for _, *values in zip(rows.lines.tolist(), *columns, strict=True)
        ]
        for row, fault in faults.items():
            records[row] = fault
        return records

    def _values(self, key: str, rows: Rows, faults: dict[int, EventError]) -> np.ndarray:
        column = rows.columns[key]
        if not self._numeric.get(key, True):
            return self._labels(key, column)
        numbers = self._numbers.read(column, rows.lines)
        unread = ~np.isfinite(numbers)
        filled = column.where(lambda text: text.lower() not in MISSING)
        if key not in self._numeric and filled.any():
            self._numeric[key] = unread[filled].mean() < 0.5
            if not self._numeric[key]:
                _warn_of_units(self._names[key], column)
                return self._labels(key, column)
        for row in np.flatnonzero(unread & filled).tolist():
            faults[row] = EventError(
                f"{self._names[key]} is {column[row][:60]!r} in a column of numbers; "
                f"if they are all labels, say so with --categorical {self._names[key]}"
            )
        return np.where(unread, None, numbers)  # type: ignore[call-overload]

    def _labels(self, key: str, column: Column) -> np.ndarray:
        """Labels that differ only in letter case or Unicode form take the first one's spelling."""
        spellings, labels = self._spellings[key], []
        for text in column.texts:
            folded = unicodedata.normalize("NFKC", text).casefold()
            if len(spellings) < _MOST_SPELLINGS:
                spellings.setdefault(folded, text)
            labels.append(spellings.get(folded, text) or None)
        return column.spread(labels)


def _warn_of_units(name: str, column: Column) -> None:
    texts = [text for text in column.texts if text.lower() not in MISSING]
    if all(map(_NUMBER_WITH_UNIT.fullmatch, texts)):
        log.warning("%s is read as labels; to use it as a number, remove the unit from %r", name, texts[0])
