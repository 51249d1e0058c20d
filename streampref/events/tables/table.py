"""A table of any format, parsed once and kept aside, so that whole columns can be judged before any row."""

import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any, Literal, Protocol

import numpy as np

from streampref.core.errors import SourceError
from streampref.events.batch import NoAnswerError
from streampref.events.codec import TYPES
from streampref.events.options import ReadOptions
from streampref.events.tables.header import Header
from streampref.events.tables.rows import NESTED, Column, Rows

Dialect = Literal["text", "semicolons", "typed"]
MOST_DISTINCT = 1000
_ID_ROLES = ("user", "task", "page", "item", "id", "a", "b", "winner", "loser")
_FLOAT_ID = re.compile(r"[0-9]+\.0")
_WHOLE_ID = re.compile(r"(?:[0-9]+(?:\.0)?)?")
_ROUNDED_ID = re.compile(r"^\d[.,]\d{1,5}E\+\d\d$", re.MULTILINE)
_TOTALS = {
    spell(word) + end
    for word in ("total", "totals", "grand total", "subtotal", "sum", "average", "mean", "summe", "gesamt")
    for spell in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
}
_FOOTER_LINES = 3


class Source(Protocol):
    """A format. Its `dialect` hints at the decimal mark: typed numbers always have a point."""

    header: Header
    dialect: Dialect

    def blocks(self, positions: list[int]) -> Iterator[Rows]: ...


class Spool:
    """Blocks in a temporary file, to be read any number of times."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, 0
        self.share_read = 0.0

    def add(self, block: Any) -> None:
        self._file.seek(self._size)
        pickle.dump(block, self._file, pickle.HIGHEST_PROTOCOL)
        self._size = self._file.tell()

    def __iter__(self) -> Iterator[Any]:
        offset = 0
        while offset < self._size:
            self._file.seek(offset)
            block = pickle.load(self._file)
            offset = self._file.tell()
            self.share_read = offset / self._size
            yield block


class Table:
    """The rows that hold data: not the empty ones, repeats of the header, or totals.

    Only the header's roles and context and the `features` are kept, unless `options.extras` is set.
    """

    def __init__(self, source: Source, options: ReadOptions, spool: Spool, features: Iterable[int]) -> None:
        self.header, self.dialect, self.options, self.spool = source.header, source.dialect, options, spool
        self.nested: set[int] = set()
        self.lists: set[int] = set()
        self.float_ids: set[int] = set()
        self._ids = [at for role, at in self.header.roles.items() if role in _ID_ROLES]
        self._named_ids: set[int] = set()
        self._totals: dict[str, int] = {}
        """By word, its first line, or 0 if it is also an id."""
        self._foot_only: set[str] = set()
        used = sorted({*self.header.roles.values(), *features})
        asked_for = [*used, *self.header.context.values(), self.header.stamp, self.header.category]
        everything = range(len(self.header.titles)) if options.extras else asked_for
        self.positions = sorted({at for at in everything if at is not None})
        last_line = self.size = 0
        for rows in source.blocks(self.positions):
            rows = rows.without(np.logical_and.reduce([rows[at].empty() for at in used]))
            rows = rows.without(self._repeats_header(rows, used))
            self._require_one_order(rows, used)
            self.nested |= {at for at, column in rows.columns.items() if NESTED in column.texts}
            if self.dialect == "typed":
                self.lists |= {at for at, column in rows.columns.items() if column.has_lists()}
            last_line = rows.lines[-1] if len(rows) else last_line
            self.size += len(rows)
            # Each column is pickled alone, so that a pass pays only for those that it looks at.
            columns = {at: pickle.dumps(column) for at, column in rows.columns.items()}
            spool.add((columns, rows.lines, rows.broken, self._possible_totals(rows)))
        # "Total" is also a brand. As a table's only id, it is a total only at the foot.
        foot_only = self._foot_only if len(self._named_ids) > 1 else _TOTALS
        for word, line in list(self._totals.items()):
            if line <= (max(0, last_line - _FOOTER_LINES) if word in foot_only else 0):
                del self._totals[word]
        roles = self.header.roles
        listed = [roles["shown"], roles["clicked"]] if "shown" in roles else []
        self.require_flat(listed, but_for_lists=True)
        self.require_flat({*roles.values()}.difference(listed))

    def _repeats_header(self, rows: Rows, used: list[int]) -> np.ndarray:
        """As in files that were joined. The first cell may have a byte-order mark."""
        titles = self.header.titles
        if titles[used[-1]] not in rows[used[-1]].texts:
            return np.zeros(len(rows), bool)
        same = (rows[at].where({titles[at], "\ufeff" + titles[at]}.__contains__) for at in used)
        return np.logical_and.reduce(list(same))

    def _require_one_order(self, rows: Rows, used: list[int]) -> None:
        """Files that were joined may have their columns in different orders."""
        titles = {mark + title for title in self.header.titles if title for mark in ("", "\ufeff")}
        if len(used) < 2 or any(titles.isdisjoint(rows[at].texts) for at in reversed(used)):
            return
        headers = np.logical_and.reduce([rows[at].where(titles.__contains__) for at in used])
        for row in np.flatnonzero(headers).tolist():
            if len({rows[at][row] for at in used}) == len(used):
                raise SourceError(
                    f"line {rows.lines[row]} is the header again, with its columns in another order; "
                    "give the parts as separate files"
                )

    def _possible_totals(self, rows: Rows) -> dict[int, str]:
        """The lines whose only id is a word like "Total". Beside another id, that word is an id too."""
        not_ids = {"", *_TOTALS}
        unseen = {*self._ids} - self._named_ids
        self._named_ids |= {at for at in unseen if not not_ids.issuperset(rows[at].present())}
        found: dict[int, str] = {}
        for at in [at for at in self._ids if not _TOTALS.isdisjoint(rows[at].texts)]:
            for row in np.flatnonzero(rows[at].where(_TOTALS.__contains__)).tolist():
                word, line = rows[at][row], int(rows.lines[row])
                others = {rows[other][row] for other in self._ids} - not_ids
                # A spreadsheet sums the tasks' numbers too.
                if not others or (at == self.header.roles.get("user") and all(map(str.isdigit, others))):
                    found[line] = word
                    self._foot_only.update([word] if others else [])
                self._totals[word] = min(self._totals.get(word, line), line if line in found else 0)
        return found

    def require_flat(self, positions: Iterable[int | None], but_for_lists: bool = False) -> None:
        for at in sorted(
            (self.nested if but_for_lists else self.nested | self.lists).intersection(positions)
        ):
            title, held = self.header.titles[at], "objects or nested lists" if at in self.nested else "lists"
            advice = "give each value a column of its own"
            if "type" in self.header.titles:
                advice += f" or, if these are events, give each a `type` among {', '.join(TYPES)}"
            raise SourceError(f"column {title!r} holds {held}; {advice}")

    def blocks(self, positions: Iterable[int | None] | None = None) -> Iterator[Rows]:
        wanted = self.positions if positions is None else [at for at in positions if at is not None]
        for columns, lines, broken, totals in self.spool:
            rows = Rows({at: pickle.loads(columns[at]) for at in wanted}, lines, broken)
            for at in self.float_ids.intersection(wanted):
                rows[at].texts = [text.removesuffix(".0") for text in rows[at].texts]
            totals = {line: word for line, word in totals.items() if word in self._totals}
            broken |= {line: NoAnswerError(f"{word!r} sums up other rows") for line, word in totals.items()}
            yield rows.without(np.isin(lines, list(totals))) if totals else rows

    def sample(self, places: np.ndarray, positions: list[int]) -> tuple[list[list[str]], list[int]]:
        """These columns' cells as written, and the lines, at ascending places among the `size` rows."""
        cells: list[list[str]] = [[] for _ in positions]
        found: list[int] = []
        for columns, lines, _, _ in self.spool:
            if rows := places[(places >= 0) & (places < len(lines))].tolist():
                found += lines[rows].tolist()
                for own, at in zip(cells, positions, strict=True):
                    own += map(pickle.loads(columns[at]).__getitem__, rows)
            places = places - len(lines)
        return cells, found

    def holds_ids(self, *positions: int | None) -> None:
        """Undo what tools do to the numbers in these columns, which share one kind of id.

        pandas writes 1 and 2 as 1.0 and 2.0 once their column has had a gap, so a log may have both.
        What Excel rounds is lost.
        """
        floats = False
        for rows in self.blocks(positions):
            for at, column in rows.columns.items():
                text = "\n".join(column.texts)
                floats = floats or ".0" in text
                if "E+" in text and (rounded := _ROUNDED_ID.search(text)):
                    raise SourceError(
                        f"{self.header.titles[at]!r} has the id {rounded[0]}, which a spreadsheet has "
                        "rounded, so that different ids look the same; save that column as text"
                    )
        columns = (column for rows in self.blocks(positions) for column in rows.columns.values())
        if floats and all(all(map(_WHOLE_ID.fullmatch, column.present())) for column in columns):
            self.float_ids |= {at for at in positions if at is not None}

    def tally(self, position: int) -> Counter[str]:
        """How often a column holds each text."""
        counts: Counter[str] = Counter()
        for rows in self.blocks([position]):
            count_into(counts, rows[position])
        return counts


def are_floats(texts: Iterable[str]) -> bool:
    """Whether these are all whole numbers that were written as floats."""
    return all(map(_FLOAT_ID.fullmatch, filter(None, texts)))


def count_into(counts: Counter[str], column: Column) -> None:
    """Count a column's texts in the order in which they come, until there are over `MOST_DISTINCT`."""
    for text, count in zip(column.texts, column.counts().tolist(), strict=True):
        if count and (text in counts or len(counts) <= MOST_DISTINCT):
            counts[text] += count
