"""Impression logs, with a row for each item that a page showed."""

import math
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np

from streampref.core.errors import EventError, SourceError
from streampref.events.batch import Batch, NoAnswerError
from streampref.events.schema import Event, Page
from streampref.events.tables.features import asked_for, read_features, study_features
from streampref.events.tables.header import columns_option
from streampref.events.tables.labels import DROP, YES_NO, Labels
from streampref.events.tables.reader import reject_faults, reject_where
from streampref.events.tables.rows import Rows
from streampref.events.tables.surveys import NO_QUESTION, Alternative, Block, Plain, Survey, counts_in

_PAGES_REMEMBERED = 50_000
_PAGES_TO_KNOW_THE_SIZE = 10


class Pages(Survey):
    """A row's `answer` is its position, or its line if the table has none, and whether it was clicked."""

    layout = "pages"
    group, fewest_rows = "page", 1
    number_roles = ("position", "weight")

    def study(self) -> None:
        table, header = self.table, self.header
        self.require_named_user()
        for name in [header.titles[at] for at in header.unclaimed() if header.keys[at] == "rating"]:
            pages, ratings = (columns_option(table.options, (ours, name)) for ours in ("_", "rating"))
            raise SourceError(
                f"these could be pages or ratings. For pages, give {pages} or, for ratings, give {ratings}"
            )
        table.holds_ids(self.roles["item"])
        self.labels = [Labels(table, self.roles["clicked"], ("no", "yes"), YES_NO)]
        # Others, such as the time spent on an item, may give the clicks away.
        columns = asked_for(header, table.options)
        self.features = study_features(table, {name: [at] for name, at in columns.items()})

    def answers(self, batch: Batch, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ids, (clicks,) = rows[self.roles["item"]], self.codes(batch, rows)
        reject_where(batch, ids.empty(), "item is empty")
        positions = self.numbers(batch, rows, "position") if "position" in self.roles else rows.lines
        reject_where(batch, np.isnan(positions), "position is empty")
        items = read_features(self.features, rows, ids.cells()) if self.features else ids.cells()
        if self.features:
            reject_faults(batch, items)
        return items, np.column_stack([positions, clicks]), np.ones(len(rows), bool)

    def starts(self, block: Block, rows: Rows, question: list[Alternative]) -> np.ndarray:
        """Under one page's id, rows that differ in their user are never plain."""
        if "page" in self.roles:
            return rows[self.roles["page"]].changes(None)
        return rows[self.roles.get("user")].changes(None) | ~(np.diff(block.answer[:, 0], prepend=0) > 0)

    def order(self, block: Block, rows: Rows) -> np.ndarray:
        return block.answer[:, 0]

    def are_plain(self, block: Block, bounds: np.ndarray) -> np.ndarray:
        positions, clicks = block.answer.T
        repeats = np.diff(positions, prepend=0) == 0
        repeats[bounds[:-1]] = False
        top, foot = positions[bounds[:-1]], positions[bounds[1:] - 1]
        whole = ("page" in self.roles) | ((top <= 1) & (foot - top < np.diff(bounds)))
        return whole & (counts_in(repeats | (clicks == DROP), bounds) == 0)

    def plain_events(self, block: Block, bounds: np.ndarray, items: list[list[Any]]) -> list[Any]:
        rows = np.flatnonzero(block.answer[:, 1] == 1)
        clicked, ends = block.item[rows].tolist(), rows.searchsorted(bounds).tolist()
        return [
            Page(shown=shown, clicked=clicked[start:stop])
            for shown, start, stop in zip(items, ends, ends[1:], strict=False)
        ]

    def continues(self, question: list[Alternative], row: Alternative) -> bool:
        first = question[0]
        if "page" not in self.roles:
            return row.user == first.user and row.answer[0] > question[-1].answer[0]
        if row.task != first.task or row.user == first.user:
            return row.task == first.task
        # Each user may have a page 1. But the user may also be in the first row only, or misspelled in one.
        if "position" in self.roles:
            return all(row.answer[0] != other.answer[0] for other in question)
        return row.user is None

    def event(self, question: list[Alternative], damaged: bool) -> Event | None:
        if damaged:
            raise EventError("a line beside the rows of this page could not be read, and may be one of them")
        rows = sorted(question, key=lambda row: row.answer)
        positions, clicks = zip(*[row.answer for row in rows], strict=True)
        if DROP in clicks:
            return None
        if len(set(positions)) < len(rows):
            raise EventError("two rows of this page have the same position")
        if "page" not in self.roles and (positions[0] > 1 or positions[-1] - positions[0] >= len(rows)):
            raise EventError("a position is missing, so name the pages' column, as in --columns page=request")
        if not {row.user for row in rows} <= {question[0].user, None}:
            raise EventError("the rows of this page have different users")
        if len({row.weight for row in rows} - {1.0}) > 1:
            raise EventError("the rows of this page have different weights")
        shown = [row.item for row in rows]
        return Page(shown=shown, clicked=[row.item for row in rows if row.answer[1] == 1])

    def entries(self) -> Iterator[Any]:
        """Any rows are a possible page, so only the other pages can show that one is not whole."""
        seen, after_damage = _Seen(), False
        for (rows, broken, plain), (following, _, _) in pairwise(chain(self.questions(), [NO_QUESTION])):
            damage = [line for line, error in broken.items() if not isinstance(error, NoAnswerError)]
            if rows:
                short = len(rows) < max(seen.longest, len(following))
                line, entry = self.finish(rows, short and (after_damage or bool(damage)))
                if isinstance(entry, Page):
                    entry = self._part(rows, following, seen) or entry
                yield from [(line, entry, rows[0])] if entry else []
            yield from ((line, error, None) for line, error in broken.items())
            yield from [self._without_parts(plain, seen)] if plain else []
            after_damage = not rows or max(damage, default=0) > rows[-1].line

    def _part(
        self, rows: list[Alternative], following: list[Alternative], seen: "_Seen"
    ) -> EventError | None:
        """Why these rows are only a part of a page, if they are."""
        placed, top = "position" in self.roles, min([row.answer for row in rows])[0]
        # With a state, the page is learned once the rest of it has been written.
        if not following and self.table.options.extras and seen.are_all_longer(len(rows)):
            return NoAnswerError(
                "the last page is shorter than all others, and waits for the rest of its rows"
            )
        if placed and not seen.pages and _is_end_of(rows, following):
            return NoAnswerError("the first page lacks its first positions")
        (apart,) = seen.add([(rows[0].user, rows[0].task)], [top], [len(rows)])
        return self._came_apart() if apart and "page" in self.roles else None

    def _without_parts(self, plain: Plain, seen: "_Seen") -> Batch:
        firsts, rows = plain.bounds[:-1], plain.rows
        keys = list(zip(rows.user[firsts].tolist(), rows.task[firsts].tolist(), strict=True))
        apart = seen.add(keys, rows.answer[firsts, 0].tolist(), np.diff(plain.bounds).tolist())
        for row in np.flatnonzero(apart).tolist() if "page" in self.roles else ():
            plain.batch.reject(row, self._came_apart())
        return plain.batch

    def _came_apart(self) -> EventError:
        title = self.header.titles[self.roles["page"]]
        return EventError(f"the rows of one page must be consecutive; sort the table by {title!r}")


class _Seen:
    """The sizes of the pages so far, and the top positions of the first and the latest of them."""

    def __init__(self) -> None:
        self.pages = self.longest = 0
        self._shortest = math.inf
        self._first: dict[object, float] = {}
        self._latest: dict[object, float] = {}

    def add(self, keys: list[Any], tops: list[float], sizes: list[int]) -> list[bool]:
        """Whether each of these pages had another top position when it was first seen.

        An id may be used again, as a page's number is, but the page then begins at the top again.
        """
        self.pages += len(keys)
        self._shortest, self.longest = min(self._shortest, *sizes), max(self.longest, *sizes)
        first, latest, apart = self._first, self._latest, []
        for key, top in zip(keys, tops, strict=True):
            if len(latest) > _PAGES_REMEMBERED:
                latest.clear()
            early = len(first) < _PAGES_REMEMBERED or key in first
            apart.append((first if early else latest).setdefault(key, top) != top)
        return apart

    def are_all_longer(self, size: int) -> bool:
        return self.pages >= _PAGES_TO_KNOW_THE_SIZE and size < self._shortest


def _is_end_of(rows: list[Alternative], whole: list[Alternative]) -> bool:
    """Whether these have the last positions of the other page, as where a rolling export begins."""
    own, theirs = (sorted(row.answer[0] for row in page) for page in (rows, whole))
    return len(own) < len(theirs) and own == theirs[-len(own) :]
