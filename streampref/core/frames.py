"""Columns of the data frames that River's mini-batch calls take."""

from typing import Any

import numpy as np
from river.utils import dataframe

from streampref.core.errors import EventError


def values_of(series: Any) -> Any:
    """A series of any data-frame library, a list or an array, as a list or an array."""
    if isinstance(series, list | tuple | np.ndarray):
        return series
    column = dataframe.into_series(series)
    return column.to_numpy() if column.dtype.is_numeric() and not column.null_count() else column.to_list()


def column_of(frame: Any, name: str, optional: bool = False) -> list[Any]:
    """One column of a frame wrapped by `river.utils.dataframe.into_frame`, with None for what is missing."""
    if name not in frame.columns:
        if optional:
            return [None] * len(frame)
        raise EventError(f"the table has no column {name!r}")
    column = frame[name]
    values = column.to_list()
    if column.null_count():
        for index in np.flatnonzero(column.is_null().to_numpy()).tolist():
            values[index] = None
    return values
