"""What the labels in a column of answers mean. That is decided once, from the whole column."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streampref.core.errors import SourceError
from streampref.events.tables.names import label, listed, option, quoted
from streampref.events.tables.rows import Column, Rows
from streampref.events.tables.table import MOST_DISTINCT, Table, count_into

UNKNOWN, BLANK, DROP, NEITHER = range(-4, 0)
YES_NO = dict.fromkeys(("0", "false", "no", "n"), "no") | dict.fromkeys(("1", "true", "yes", "y", "x"), "yes")
_CODES = {"-1", "0", "1", "2", "true", "false"}
# Usual labels of a, b and a tie. They differ too much between sources to act on, but can be suggested.
_USUAL = "1 2 0|0 1 tie|1 0 0.5|1 -1 0|1 2 x|1 2 3|h a d|home away draw|left right tie|true false tie|w l d"
_STRAY_SHARE, _BLANK_SHARE, _MISNAMED_SHARE = 0.01, 0.05, 0.1


class Labels:
    """Reads a column as the number of one of `sides`, or as `NEITHER`, `BLANK`, `DROP` or `UNKNOWN`.

    Parameters
    ----------
    built_in
        The meaning of each label. The option `labels` replaces it, if its meanings fit this layout.
    neither
        The layout's word for an answer that is no side: `tie` or `none`.
    items
        The column of each side's item, if the cells could name the winner instead.
    """

    def __init__(
        self,
        table: Table,
        position: int,
        sides: Sequence[str],
        built_in: dict[str, str],
        neither: str | None = None,
        items: Sequence[int | None] = (),
    ) -> None:
        self.position, self._title = position, table.header.titles[position]
        self._items = [] if None in items else items
        self._words = dict(enumerate(sides)) | ({NEITHER: neither} if neither else {}) | {DROP: "drop"}
        codes = {label(word): code for code, word in reversed(self._words.items())}
        self._built_in, given = (
            {label(theirs): codes.get(label(ours), UNKNOWN) for theirs, ours in meanings.items()}
            for meanings in (built_in, table.options.labels)
        )
        self._by_name = table.options.winner_names and bool(self._items)
        self.told = (self._by_name or bool(given)) and UNKNOWN not in given.values()
        self._meanings = given if self.told else dict(self._built_in)
        self._seen, self._unnamed = Counter[str](), Counter[str]()
        named = conflicts = 0
        for rows in table.blocks([position, *self._items]):
            column, winners = rows[position], self._winners(rows)
            count_into(self._seen, column)
            count_into(self._unnamed, Column(column.texts, column.codes[winners < 0]))
            named += int((winners >= 0).sum())
            conflicts += int(((winners >= 0) & (winners != self._by_label(rows))).sum())
        self._decide(named, conflicts)

    def _decide(self, named: int, conflicts: int) -> None:
        """`named` cells are the id of an item in their row, and `conflicts` of those not the label's side."""
        size, meanings = named + self._unnamed.total(), self._meanings
        blanks = sum(count for text, count in self._unnamed.items() if label(text) == "blank")
        # A blank vote may be a tie or no answer, which matters unless blanks are rare.
        if self._words.get(NEITHER) != "tie" or blanks <= max(1, _BLANK_SHARE * size):
            meanings.setdefault("blank", BLANK)
        settled = self._by_name or (self.told and max(meanings.values()) >= 0)
        beside_names = {text: code for text, code in meanings.items() if code < 0 or self._by_name}
        not_sides, not_names = _outside(self._seen, meanings), _outside(self._unnamed, beside_names)
        seen = {*map(label, self._seen)} - beside_names.keys()
        as_sides = not not_sides or (len(seen & meanings.keys()) > 1 and _are_strays(not_sides, size))
        could_name = not settled and named and not_names.total() <= _MISNAMED_SHARE * named
        found = f"{self._title!r} has the labels {quoted(sorted(self._seen))}"
        if could_name and (conflicts if as_sides else seen <= _CODES):
            raise SourceError(
                f"{found}, which are ambiguous: they could be the winners' names, or sides. "
                f"For names, give {self._advice(True)} or, for sides, give {self._advice(False)}"
            )
        if not (settled or as_sides) and named > not_names.total():
            self._by_name, self._meanings = True, beside_names
        if not (_are_strays(not_names, size) if self._by_name else as_sides):
            has_names = self._by_name or bool(named and not _outside(self._unnamed, meanings))
            raise SourceError(
                f"{found}, and no meaning is known for {quoted(not_names if self._by_name else not_sides)}. "
                f"A label can mean {listed([*self._words.values()], 100)}. "
                f"If these are the right meanings, give {self._advice(has_names)}"
            )

    def read(self, rows: Rows) -> np.ndarray:
        codes = self._by_label(rows)
        if not self._by_name:
            return codes
        winners, given = self._winners(rows), self.told & (codes != UNKNOWN) & (codes != BLANK)
        return np.where((winners < 0) | given, codes, winners)

    def decision(self) -> tuple[bool, list[tuple[str, int]]]:
        return self._by_name, sorted(
            pair for pair in self._meanings.items() if self.told and pair[0] != "blank"
        )

    def fault(self, rows: Rows, row: int) -> str:
        return f"{self._title} is {rows[self.position][row]!r:.60}, which has no meaning here"

    def __str__(self) -> str:
        """The meanings that do not go without saying."""
        told = ["the winner's name"] if self._by_name else []
        for key, text in _spellings(self._seen).items():
            word = self._words.get(self._meanings.get(key, UNKNOWN))
            if word and word != YES_NO.get(key) and label(word) != key:
                told.append(f"{text}: {word}")
        return listed(told)

    def _by_label(self, rows: Rows) -> np.ndarray:
        column = rows[self.position]
        codes = [self._meanings.get(label(text), UNKNOWN) for text in column.texts]
        return np.array(codes, int)[column.codes]

    def _winners(self, rows: Rows) -> np.ndarray:
        """The side whose item each cell names, or `UNKNOWN`."""
        column, winners = rows[self.position], np.full(len(rows), UNKNOWN)
        for names in ([text.removesuffix(".0") for text in column.texts], column.texts):
            for side, at in enumerate(self._items):
                if not set(filter(None, names)).isdisjoint(rows[at].texts):
                    winners[column.spread(names) == rows[at].cells()] = side
        return winners

    def _advice(self, by_name: bool) -> str:
        """An option that gives each label its likeliest meaning."""
        texts = _spellings(self._unnamed if by_name else self._seen)
        guesses = self._built_in | ({} if by_name else self._guess({*texts}))
        guesses |= self._meanings if self.told else {"blank": self._meanings.get("blank", DROP)}
        pairs = [(text, self._words.get(guesses.get(key, DROP))) for key, text in texts.items()]
        return option("--labels", ["names"] * by_name + [(text, word) for text, word in pairs[:100] if word])

    def _guess(self, seen: set[str]) -> dict[str, int]:
        unknown = seen - self._meanings.keys() - {"blank"}
        usual = max(
            map(str.split, _USUAL.split("|")), key=lambda own: (len(seen & {*own}), len(seen & {*own[:2]}))
        )
        if self._words.get(NEITHER) == "tie" and unknown & {*usual[:2]}:
            return dict(zip(usual, (0, 1, NEITHER), strict=True))
        sides = sum(code >= 0 for code in self._words)
        if self._words.get(NEITHER) == "none" and all(map(str.isdecimal, unknown)):
            first = 0 if "0" in seen and str(sides) not in seen else 1
            return {str(first + side): side for side in range(sides)} | {str(first + sides): NEITHER}
        free = [code for code in self._words if code not in map(self._meanings.get, seen)]
        return dict(zip(sorted(unknown), free, strict=False))


def _spellings(texts: Counter[str]) -> dict[str, str]:
    """By label, a spelling that an option can hold."""
    keys = {label(text): text for text in sorted(texts)}
    return {key: key if key == "blank" or "," in text else text for key, text in keys.items()}


def _outside(counts: Counter[str], meanings: dict[str, int]) -> Counter[str]:
    """With too many labels to count, all are taken to be outside."""
    known = meanings if len(counts) <= MOST_DISTINCT else {}
    return Counter({text: count for text, count in sorted(counts.items()) if label(text) not in known})


def _are_strays(unknown: Counter[str], size: int) -> bool:
    """A slip of the hand costs its row. A label that recurs is a sort of answer, and needs a meaning."""
    return len({*map(label, unknown)}) == unknown.total() <= min(MOST_DISTINCT, _STRAY_SHARE * size)


def yes_or_no(column: Column) -> np.ndarray:
    """1 or 0 for each row, or `BLANK` or `UNKNOWN`."""
    codes = {"yes": 1, "no": 0, "blank": BLANK}
    words = (YES_NO.get(word, word) for word in map(label, column.texts))
    return np.array([codes.get(word, UNKNOWN) for word in words], int)[column.codes]
