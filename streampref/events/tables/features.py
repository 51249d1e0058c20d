"""Columns of features as one dict for each item of a row."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from streampref.core.errors import EventError
from streampref.events.batch import objects
from streampref.events.options import ReadOptions
from streampref.events.tables.header import Header
from streampref.events.tables.names import is_identifier, option, plain
from streampref.events.tables.numbers import Profile, are_missing
from streampref.events.tables.rows import LIST, Column, Rows
from streampref.events.tables.table import Table
from streampref.items.packing import Labels

_MOST_SPELLINGS = 10_000


class Feature(Profile):
    """One feature, with its column for each of a row's items. It is numbers if most of its cells are."""

    def __init__(self, name: str, positions: Sequence[int | None], table: Table) -> None:
        options = table.options
        # It takes the spelling of the option, by which the model looks for it.
        spellings = {plain(given): given for given in (*options.controls, *options.categorical)}
        super().__init__(spellings.get(plain(name), name))
        self.positions = positions
        self.asked_for = plain(name) in spellings or not table.header.said.isdisjoint(positions)
        self._categorical = options.categorical
        self._spellings: dict[str, str] = {}
        self.lists = not table.lists.isdisjoint(positions)

    def add(self, column: Column) -> None:
        """A column of lists is judged by its tags."""
        if self.lists:
            tagged = (text for text in column.present() if '"' in text or not text.startswith(LIST))
            column = Column.of_texts(str(tag) for text in tagged for tag in _listed(text))
        super().add(column)

    @property
    def numeric(self) -> bool:
        return not self.lists and self.name not in self._categorical and super().numeric

    @property
    def kind(self) -> str:
        return "lists" if self.lists else "numbers" if self.numeric else "labels"

    def column(self, rows: Rows) -> Column:
        return Column.side_by_side([rows[at] for at in self.positions])

    def values(self, rows: Rows, faults: dict[int, EventError]) -> np.ndarray:
        """Each item's value, or None."""
        if self.lists:
            column = self.column(rows)
            return column.spread([_listed(text) if text else None for text in column.texts])
        cells = self.cells(rows, faults)
        if isinstance(cells, Labels):
            return objects(cells.texts, len(cells.texts))[cells.codes]
        return np.where(np.isnan(cells), None, cells)  # type: ignore[call-overload]

    def cells(self, rows: Rows, faults: dict[int, EventError]) -> np.ndarray | Labels:
        """The same for a feature that is no list, as labels or as numbers with NaN."""
        column = self.column(rows)
        if not self.numeric:
            return self._labels(column)
        numbers = self.read(column)
        if (unread := ~np.isfinite(numbers)).any():
            for at in np.flatnonzero(unread & ~are_missing(column.texts)[column.codes]).tolist():
                faults[at] = EventError(
                    f"{self.name} is {column[at][:60]!r} in a column of numbers; if they are all labels, "
                    f"say so with {option('--categorical', [*self._categorical, self.name])}"
                )
        return np.where(unread, np.nan, numbers)

    def _labels(self, column: Column) -> Labels:
        """Labels that differ only in letter case or Unicode form take the first one's spelling."""
        labels: list[str | None] = [None] * len(column.texts)
        for code in column.codes_in_order():
            text = column.texts[code].removesuffix(".0" * self.float_codes)
            folded = unicodedata.normalize("NFKC", text).casefold()
            if len(self._spellings) < _MOST_SPELLINGS:
                self._spellings.setdefault(folded, text)
            labels[code] = self._spellings.get(folded, text) or None
        return Labels(labels, column.codes)


class Position(Feature):
    """Which side of a vote an item was on, for a table that has no columns to say so."""

    NAME = "position"

    @property
    def numeric(self) -> bool:
        return False

    def values(self, rows: Rows, faults: dict[int, EventError]) -> np.ndarray:
        return np.tile(objects(["first", "second"]), len(rows))


class Occasion(Feature):
    """A feature of the context. The numbers under `store_id` are labels."""

    @property
    def numeric(self) -> bool:
        return super().numeric and not is_identifier(self.name)


def asked_for(header: Header, options: ReadOptions) -> dict[str, int]:
    """The columns that an option names as features."""
    named = {*map(plain, (*options.controls, *options.categorical))}
    others = header.others() if named or header.said else {}
    return {name: at for name, at in others.items() if at in header.said or plain(name) in named}


def _listed(text: str) -> list[Any]:
    """Among lists, a lone value is one tag."""
    return msgspec.json.decode(text[len(LIST) :]) if text.startswith(LIST) else [text] * bool(text)


def study_features(
    table: Table,
    columns: Mapping[str, Sequence[int | None]],
    shown: Callable[[Rows], np.ndarray] | None = None,
    kind: type[Feature] = Feature,
) -> list[Feature]:
    """Judge each by its whole column, without the items that were not `shown`."""
    features = [kind(name, positions, table) for name, positions in columns.items()]
    for rows in table.blocks() if features else ():
        kept = shown(rows).ravel() if shown else slice(None)
        for feature in features:
            column = feature.column(rows)
            feature.add(Column(column.texts, column.codes[kept]))
    return features


def read_features(features: list[Feature], rows: Rows, ids: np.ndarray) -> np.ndarray:
    """Each item as its id, its features, both, or its fault. `ids` has a column for each item of a row."""
    if not features:
        return np.where(ids.astype(bool), ids, objects([{}]))
    faults: dict[int, EventError] = {}
    names = ["id", *(feature.name for feature in features)]
    records = _records(names, [ids.ravel(), *(feature.values(rows, faults) for feature in features)])
    items = objects(records, ids.size)
    for at in np.flatnonzero(np.fromiter(map(len, records), int, ids.size) == 1).tolist():
        items[at] = records[at].get("id", records[at])
    items[list(faults)] = objects(faults.values())
    return items.reshape(ids.shape)


def read_contexts(features: list[Feature], rows: Rows) -> np.ndarray:
    """Each row's context, or its fault. Rows with the same cells share one."""
    distinct, places = rows.distinct([at for feature in features for at in feature.positions])
    faults: dict[int, EventError] = {}
    columns = [feature.values(distinct, faults) for feature in features]
    contexts = objects(_records([feature.name for feature in features], columns), len(distinct))
    contexts[list(faults)] = objects(faults.values())
    return contexts[places]


def _records(names: list[str], columns: list[np.ndarray]) -> list[Any]:
    """A dict for each row, without the values that are None."""
    named = zip(names, columns, strict=True)
    filled = {name: column for name, column in named if any(value is not None for value in column)}
    # A copy of a dict that has all the keys need not grow.
    blank = dict.fromkeys(filled)
    records = [blank.copy() for _ in range(len(columns[0]))]
    for name, column in filled.items():
        for record, value in zip(records, column.tolist(), strict=True):
            if value is None:
                del record[name]
            else:
                record[name] = value
    return records
