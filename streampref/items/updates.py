"""The checked features of many items or users, as columns or as one mapping each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from streampref.core.limits import MAX_FEATURES, MAX_ID_LENGTH
from streampref.core.types import Described
from streampref.items.names import Name
from streampref.items.packing import Labels, pack, pack_columns, words_of

AS_IT_WAS = -1
"""In `Updates.available`."""


def as_label(number: float) -> str:
    return str(int(number) if number.is_integer() else number)[:MAX_ID_LENGTH]


def labelled(features: Described, categorical: frozenset[str]) -> Described:
    """Checked features, with the numbers that are categorical as labels, or in a list as tags."""
    for name in categorical:
        if isinstance(value := features.get(name), float):
            features = {**features, name: as_label(value)}
        elif isinstance(value, tuple) and value and isinstance(value[0], float):
            features = {**features, name: tuple(sorted(set(map(as_label, map(float, value)))))}
    return features


class FeatureTable(Sequence[Described]):
    """Columns of labels, and of finite numbers with NaN for a missing one. A missing value says nothing."""

    def __init__(self, columns: Mapping[str, np.ndarray | Labels], rows: int) -> None:
        self.columns, self._rows = columns, rows

    def __len__(self) -> int:
        return self._rows

    @overload
    def __getitem__(self, rows: int) -> Described: ...

    @overload
    def __getitem__(self, rows: slice | np.ndarray) -> "FeatureTable": ...

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int):
            return next(iter(self[np.array([rows])]))
        columns = {
            name: Labels(one.texts, one.codes[rows]) if isinstance(one, Labels) else one[rows]
            for name, one in self.columns.items()
        }
        return FeatureTable(columns, len(range(self._rows)[rows] if isinstance(rows, slice) else rows))

    def __iter__(self) -> Iterator[Described]:
        rows: list[dict[str, Any]] = [{} for _ in range(self._rows)]
        for name, one in self.columns.items():
            values = (
                map(one.texts.__getitem__, one.codes.tolist()) if isinstance(one, Labels) else one.tolist()
            )
            for row, value in zip(rows, values, strict=True):
                if value is not None and value == value:
                    row[name] = value
        return iter(rows)

    def is_sound(self) -> bool:
        """If not, `check_features` on each row says what is wrong."""
        columns = self.columns.values()
        texts = [text for one in columns if isinstance(one, Labels) for text in one.texts if text]
        return (
            len(columns) <= MAX_FEATURES
            and all(type(name) is str and name for name in self.columns)
            and max(map(len, [*self.columns, *texts]), default=0) <= MAX_ID_LENGTH
            and not any(np.isinf(one).any() for one in columns if not isinstance(one, Labels))
        )

    def labelled(self, categorical: frozenset[str]) -> "FeatureTable":
        columns = dict(self.columns)
        for name in categorical.intersection(columns):
            if not isinstance(column := columns[name], Labels):
                numbers, codes = np.unique(column, return_inverse=True)
                columns[name] = Labels([as_label(n) if n == n else None for n in numbers.tolist()], codes)
        return FeatureTable(columns, self._rows)

    def labels(self) -> list[Name]:
        return [
            Name(name, "label", text)
            for name, column in self.columns.items()
            if isinstance(column, Labels)
            for text in map(column.texts.__getitem__, np.flatnonzero(np.bincount(column.codes)).tolist())
            if text is not None
        ]


@dataclass
class Updates:
    """Checked ids, each with features to merge into it."""

    ids: Sequence[Any]
    features: Sequence[Described]
    available: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int8))  # of items: 1, 0 or AS_IT_WAS
    _packed: dict[frozenset[str], tuple[Sequence[Described], np.ndarray]] = field(default_factory=dict)

    def packed(self, categorical: frozenset[str]) -> tuple[Sequence[Described], np.ndarray]:
        """The features as a model with this option takes them, and their words."""
        if categorical not in self._packed:
            if isinstance(self.features, FeatureTable):
                table = self.features.labelled(categorical)
                self._packed[categorical] = table, words_of([pack_columns(table.columns, len(table)).data])
            else:
                rows = [labelled(features, categorical) for features in self.features]
                self._packed[categorical] = rows, words_of(list(map(pack, rows)))
        return self._packed[categorical]
