"""The data frames and series of River's mini-batch calls, from any library that Narwhals knows."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from streampref.core.checks import check_features
from streampref.core.errors import EventError
from streampref.core.types import Described
from streampref.items.packing import Labels
from streampref.items.updates import FeatureTable


def _narwhals() -> Any:
    """Imported on first use, since no command needs it."""
    import narwhals.stable.v2

    return narwhals.stable.v2


def values_of(series: Any) -> Any:
    """A series as a list or an array. A list, an array, one number or None stays as it is."""
    if isinstance(series, list | tuple | np.ndarray | Real | None):
        return series
    column = _narwhals().from_native(series, series_only=True)
    return column.to_numpy() if column.dtype.is_numeric() and not column.null_count() else column.to_list()


def _is_missing(value: Any) -> bool:
    return value is None or (type(value) is float and value != value)


class Frame:
    def __init__(self, native: Any) -> None:
        self._frame = _narwhals().from_native(native, eager_only=True)
        self.names = self._frame.columns

    def column(self, name: str, optional: bool = False) -> list[Any]:
        """With None for what is missing."""
        if name not in self.names:
            if optional:
                return [None] * len(self._frame)
            raise EventError(f"the table has no column {name!r}")
        column = self._frame[name]
        values = column.to_list()
        if column.null_count():
            for index in np.flatnonzero(column.is_null().to_numpy()).tolist():
                values[index] = None
        return values

    def features(self, names: Sequence[str]) -> Sequence[Described]:
        """These columns, checked. A missing value is left out."""
        table = FeatureTable(
            {name: cells for name in names if (cells := self._cells(name)) is not None}, len(self._frame)
        )
        if len(table.columns) == len(names) and table.is_sound():
            return table
        rows = zip(*map(self.column, names), strict=True)
        return [
            check_features({name: one for name, one in zip(names, row, strict=True) if not _is_missing(one)})
            for row in rows
        ]

    def _cells(self, name: str) -> np.ndarray | Labels | None:
        """None unless they are all numbers or all labels."""
        column, kind = self._frame[name], self._frame[name].dtype
        if kind.is_float() or kind.is_integer() or (kind == _narwhals().Boolean and not column.null_count()):
            return np.array(column.cast(_narwhals().Float64).to_numpy(), np.float64)
        values = self.column(name)
        if not {*map(type, values)} <= {str, type(None)}:
            return None
        codes = {text: code for code, text in enumerate(dict.fromkeys(values))}
        return Labels(list(codes), np.fromiter(map(codes.__getitem__, values), np.int64, len(values)))

    def series_like(self, values: np.ndarray) -> Any:
        unnamed: Any = None
        return self._indexed(_narwhals().new_series(unnamed, values, backend=self._frame.implementation))

    def frame_like(self, columns: dict[Any, np.ndarray]) -> Any:
        """Only pandas allows names that are not strings."""
        if not self._frame.implementation.is_pandas_like():
            columns = {str(name): values for name, values in columns.items()}
        return self._indexed(_narwhals().from_dict(columns, backend=self._frame.implementation))

    def _indexed(self, result: Any) -> Any:
        native = result.to_native()
        if (index := _narwhals().maybe_get_index(self._frame)) is not None:
            native.index = index
        return native
