"""The data frames and series of River's mini-batch calls, from any library that Narwhals knows."""

from numbers import Real
from typing import Any

import numpy as np

from streampref.core.errors import EventError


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
