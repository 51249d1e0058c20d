"""Numbers as people write them: 1234.5, 1234,5, 1,234.5 or 1.234,5."""

import math
import re
import unicodedata

import numpy as np

from streampref.core.errors import SourceError
from streampref.events.tables.rows import Column

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}

_SPELLINGS = {
    mark: re.compile(rf"[-+]?([1-9]\d{{0,2}}([{other}\s']\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


class Numbers:
    """Reads one table's numbers. The first cell that can be read in only one way fixes the decimal mark.

    Until then `1.234` has a decimal point, and `1,234` has a decimal comma if semicolons separate
    the cells. Otherwise `1,234` is an error.
    """

    def __init__(self, decimal: str | None, semicolons: bool) -> None:
        self._mark = decimal
        self._semicolons = semicolons

    def study(self, columns: list[Column]) -> None:
        """Look for the decimal mark."""
        for column in columns if self._mark is None else ():
            for text in column.texts:
                if "." in text or "," in text:
                    marks = [mark for mark in ".," if not math.isnan(_number(text, mark))]
                    if len(marks) == 1:
                        self._mark = marks[0]
                        return

    def read(self, column: Column, lines: np.ndarray) -> np.ndarray:
        """Each row's number, or NaN."""
        if self._mark != ",":
            try:
                return np.fromiter(map(float, column.texts), float, len(column.texts))[column.codes]
            except ValueError:
                pass
        numbers = [_number(text, self._mark or self._mark_of(text, column, lines)) for text in column.texts]
        return np.array(numbers, float)[column.codes]

    def _mark_of(self, text: str, column: Column, lines: np.ndarray) -> str:
        if "," not in text or math.isnan(_number(text, ",")):
            return "."
        if self._semicolons:
            return ","
        raise SourceError(
            f"line {lines[column.where(text.__eq__).argmax()]}: the comma in {text!r} could mark decimals "
            "or thousands; give the decimal mark with --decimal , or --decimal ."
        )


def _number(text: str, mark: str) -> float:
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if _SPELLINGS[mark].fullmatch(text):
        text = re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")
    elif "." in text:
        return math.nan
    try:
        return float(text)
    except ValueError:
        return math.nan
