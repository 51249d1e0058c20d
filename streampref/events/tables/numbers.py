"""Numbers as people write them: 1234.5, 1234,5, 1,234.5, 1.234,5, $0.79 or 5%."""

import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import compress

import numpy as np

from streampref.core.errors import SourceError
from streampref.events.tables.names import BLANKS
from streampref.events.tables.rows import Column
from streampref.events.tables.table import MOST_DISTINCT, Table, are_floats

_MISSING = {*BLANKS, "none", "?"}
_BOOLEANS = {"true": 1.0, "false": 0.0}

_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+(?![eE])|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_UNIT = r"[A-Z]{0,2}\$|[€£¥₹₩₽%]|USD|EUR|GBP|CHF|kr|zł"
_AMOUNT = re.compile(rf"(\()?([-+]?)({_UNIT})? ?([-+]?[\d.,][-+\d.,eE'’ ]*?) ?({_UNIT})?(?(1)\))")
_THOUSANDS_OR_DECIMALS = re.compile(r"^[-+]?[1-9]\d{0,2}\.\d{3}$", re.MULTILINE)
_DECIMAL_POINT = re.compile(r"^(?![-+]?[1-9]\d{0,2}\.\d{3}$).*\.", re.MULTILINE)


class Profile:
    """What a whole column holds, in bounded memory. It does not depend on where blocks end."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.filled = self.numbers = self.longest = 0
        self.distinct: set[str] = set()
        self.float_codes = True
        self.units: set[str] = set()
        self.marks: set[str] = set()
        """The decimal marks of the numbers that can be read in only one way."""
        self.ambiguous: dict[str, str] = {}
        """By its mark, a number that can be read in two."""
        self.mark = "."
        self._rising, self._first, self._last = True, math.nan, -math.inf

    def add(self, column: Column) -> None:
        counts = column.counts()
        filled = (counts > 0) & ~are_missing(column.texts)
        texts = list(compress(column.texts, filled.tolist()))
        numbers = np.full(len(filled), np.nan)
        numbers[filled] = self._study(texts)
        self.filled += int(counts[filled].sum())
        self.numbers += int(counts[np.isfinite(numbers)].sum())
        self.longest = max(self.longest, max(map(len, texts), default=0))
        self.float_codes = self.float_codes and are_floats(texts)
        if len(self.distinct) <= MOST_DISTINCT:
            self.distinct.update(texts)
        if self._rising and len(run := (cells := numbers[column.codes])[np.isfinite(cells)]):
            self._rising = bool((np.diff(run, prepend=self._last) > 0).all() and (run % 1 == 0).all())
            self._first, self._last = np.fmin(self._first, run[0]), run[-1]

    def _study(self, texts: list[str]) -> Sequence[float] | np.ndarray:
        if (numbers := _plain_numbers(texts)) is not None:
            joined = "\n".join(texts)
            if numbers[np.isfinite(numbers)].any():
                self.units.add("")
            if "." not in self.marks and _DECIMAL_POINT.search(joined):
                self.marks.add(".")
            if "." not in self.ambiguous and (found := _THOUSANDS_OR_DECIMALS.search(joined)):
                self.ambiguous["."] = found[0]
            return numbers
        values = []
        for text in texts:
            readings, unit = _readings(text)
            values.append(next(iter(readings.values()), math.nan))
            if 0 < abs(values[-1]) < math.inf:
                self.units.add(unit)
            if len(readings) == 1:
                self.marks.update(readings)
            elif len({*readings.values()}) > 1:
                self.ambiguous.setdefault("," if "," in text else ".", text)
        return values

    @property
    def boolean(self) -> bool:
        return bool(self.distinct) and all(text.lower() in _BOOLEANS for text in self.distinct)

    @property
    def numeric(self) -> bool:
        return self.boolean or 2 * self.numbers > self.filled or not self.filled

    def rises(self, least_rows: int) -> bool:
        """Whether it holds whole numbers, each above the one before."""
        return self._rising and self.numeric and self.numbers >= least_rows

    def counts_rows(self, least_rows: int) -> bool:
        return self.rises(least_rows) and self._first in (0, 1) and self._last - self._first < self.numbers

    def read(self, column: Column) -> np.ndarray:
        """Each row's number, or NaN."""
        numbers = _plain_numbers(column.texts) if self.mark == "." else None
        if numbers is None:
            words = _BOOLEANS if self.boolean else {}
            both = [_readings(text)[0] or {".": words.get(text.lower(), math.nan)} for text in column.texts]
            numbers = np.array([one.get(self.mark, next(iter(one.values()))) for one in both], float)
        return numbers[column.codes]


def are_missing(texts: list[str]) -> np.ndarray:
    return np.fromiter(map(_MISSING.__contains__, map(str.lower, texts)), bool, len(texts))


def settle_numbers(table: Table, profiles: Sequence[Profile]) -> None:
    """Give each column of numbers its decimal mark. Raises `SourceError` where that is ambiguous."""
    everywhere = {mark for profile in profiles for mark in profile.marks}
    for profile in profiles:
        units = profile.units if "%" in profile.units else profile.units - {""}
        if len(units) > 1:
            found = " and ".join(sorted(unit or "no unit" for unit in units))
            raise SourceError(f"{profile.name!r} has numbers in {found}; write them all in one unit")
        marks = profile.marks or (set() if table.dialect == "typed" else everywhere)
        if table.dialect == "typed" and "." in {*marks, *profile.ambiguous}:
            profile.mark = "."
        elif table.options.decimal or len(marks) == 1:
            profile.mark = table.options.decimal or min(marks)
        else:
            profile.mark = "," if table.dialect == "semicolons" else "."
            for mark, text in sorted(profile.ambiguous.items()):
                if mark != profile.mark or profile.marks:
                    raise SourceError(
                        f"{profile.name!r} has {text!r}, where the {mark!r} could mark decimals or "
                        "thousands; give the decimal mark with --decimal , or --decimal ."
                    )


def _plain_numbers(texts: list[str]) -> np.ndarray | None:
    """The quick way, if Python can read them all. It would take 1_2 for 12."""
    if "_" in (joined := "".join(texts)) or not joined.isascii():
        return None
    try:
        return np.array([text or "nan" for text in texts] if "" in texts else texts, float)
    except ValueError:
        return None


def _readings(text: str) -> tuple[dict[str, float], str]:
    """The number by each decimal mark under which the text is one, and its unit."""
    amount = _AMOUNT.fullmatch(unicodedata.normalize("NFKC", text).replace("−", "-"))
    # In accounts, ($5) and (5.00) are negative. (5) is more likely a label.
    if amount is None or (amount[1] and text[1:-1].isdigit()):
        return {}, ""
    in_brackets, sign, before, digits, after = amount.groups("")
    readings = {}
    for mark, spelling in _SPELLINGS.items():
        if spelling.fullmatch(sign + digits) and re.match(r"[-+.,]*\d", digits):
            bare = re.sub(rf"[^-+\deE{mark}]", "", sign + digits).replace(mark, ".")
            number = float(bare + "e-2" * (after == "%" and "e" not in bare.lower()))
            readings[mark] = -number if in_brackets else number
    return readings, before + after
