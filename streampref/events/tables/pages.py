"""Impression logs, with a row for each item that a page showed."""

import math
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np

from streampref.core.errors import EventError, SourceError
from streampref.events.batch import Batch, NoAnswerError, objects
from streampref.events.schema import Event, Page
from streampref.events.tables.features import asked_for, read_features, study_features
from streampref.events.tables.header import columns_option
from streampref.events.tables.labels import DROP, YES_NO, Labels
from streampref.events.tables.reader import reject_where
from streampref.events.tables.rows import Rows
from streampref.events.tables.surveys import Alternative, Survey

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
        for row, item in enumerate(items) if self.features else ():
            if isinstance(item, EventError):
                batch.reject(row, item)
        answers = objects(zip(positions.tolist(), clicks.tolist(), strict=True), len(rows))
        return items, answers, np.ones(len(rows), bool)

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

    def entries(self) -> Iterator[tuple[int, Any, Alternative | None]]:
        """Any rows are a possible page, so only the other pages can show that one is not whole."""
        seen, after_damage = _Seen(), False
        for (rows, broken), (following, _) in pairwise(chain(self.questions(), [([], {})])):
            damage = [line for line, error in broken.items() if not isinstance(error, NoAnswerError)]
            if rows:
                short = len(rows) < max(seen.longest, len(following))
                line, entry = self.finish(rows, short and (after_damage or bool(damage)))
                if isinstance(entry, Page):
                    entry = self._part(rows, following, seen) or entry
                yield from [(line, entry, rows[0])] if entry else []
            yield from ((line, error, None) for line, error in broken.items())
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
        # An id may be used again, as a page's number is, but the page then begins at the top again.
        if seen.add((rows[0].user, rows[0].task), top, len(rows)) != top and "page" in self.roles:
            title = self.header.titles[self.roles["page"]]
            return EventError(f"the rows of one page must be consecutive; sort the table by {title!r}")
        return None


class _Seen:
    """The sizes of the pages so far, and the top positions of the first and the latest of them."""

    def __init__(self) -> None:
        self.pages = self.longest = 0
        self._shortest = math.inf
        self._first: dict[object, float] = {}
        self._latest: dict[object, float] = {}

    def add(self, key: object, top: float, size: int) -> float:
        """Gives the top position that the page had when it was first seen."""
        self.pages += 1
        self._shortest, self.longest = min(self._shortest, size), max(self.longest, size)
        if len(self._latest) > _PAGES_REMEMBERED:
            self._latest.clear()
        early = key in self._first or len(self._first) < _PAGES_REMEMBERED
        return (self._first if early else self._latest).setdefault(key, top)

    def are_all_longer(self, size: int) -> bool:
        return self.pages >= _PAGES_TO_KNOW_THE_SIZE and size < self._shortest


def _is_end_of(rows: list[Alternative], whole: list[Alternative]) -> bool:
    """Whether these have the last positions of the other page, as where a rolling export begins."""
    own, theirs = (sorted(row.answer[0] for row in page) for page in (rows, whole))
    return len(own) < len(theirs) and own == theirs[-len(own) :]
