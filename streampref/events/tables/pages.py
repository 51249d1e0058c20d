"""Impression logs, with a row for each item that a page showed."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streampref.core.errors import EventError, SourceError
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.events.batch import Batch, NoAnswerError
from streampref.events.schema import Page
from streampref.events.tables.features import asked_for, read_features, study_features
from streampref.events.tables.header import columns_option
from streampref.events.tables.labels import DROP, YES_NO, Labels
from streampref.events.tables.reader import reject_faults, reject_where
from streampref.events.tables.rows import Rows
from streampref.events.tables.surveys import Alternatives, Questions, Survey, differs_from_above

_PAGES_REMEMBERED = 50_000
_PAGES_TO_KNOW_THE_SIZE = 10


class Pages(Survey):
    """A row's position is its line, if the table gives none."""

    layout = "pages"
    noun, group, fewest_rows = "page", "page", 1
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

    def batches(self) -> Iterator[Batch]:
        self._seen = _Seen()
        yield from super().batches()

    def alternatives(self, batch: Batch, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ids, (clicks,) = rows[self.roles["item"]], self.codes(batch, rows)
        reject_where(batch, ids.empty(), "item is empty")
        batch.values = self.numbers(batch, rows, "position") if "position" in self.roles else rows.lines
        reject_where(batch, np.isnan(batch.values), "position is empty")
        items = read_features(self.features, rows, ids.cells()) if self.features else ids.cells()
        if self.features:
            reject_faults(batch, items)
        return items, clicks, np.ones(len(rows), bool)

    def starts(self, rows: Alternatives) -> np.ndarray:
        new_users = differs_from_above(rows.users)
        if "page" not in self.roles:
            return new_users | np.append(True, ~(rows.values[1:] > rows.values[:-1]))
        starts = differs_from_above(rows.tasks)
        if (new_users & ~starts).any():
            # Each user may have a page 1. But the user may also be in the first row only, or misspelled.
            users, positions, first = rows.users.tolist(), rows.values.tolist(), 0
            placed, taken = "position" in self.roles, set[float]()
            for row, (new_id, user) in enumerate(zip(starts.tolist(), users, strict=True)):
                if new_id or (user != users[first] and (positions[row] in taken if placed else user)):
                    starts[row], first, taken = True, row, set()
                taken.add(positions[row])
        return starts

    def events(self, questions: Questions) -> list[Any]:
        rows, sizes, seen = questions.alternatives, questions.sizes, self._seen
        order = questions.order(rows.values)
        positions, dropped = rows.values[order], questions.count(rows.labels == DROP) > 0
        faults = self._faults(questions, positions)
        # Any rows are a possible page, so only the other pages can show that one is not whole.
        cut = questions.damaged & (sizes < questions.next_sizes)
        sound = ~np.any([questions.batch.rejected(), dropped, cut, *faults.values()], axis=0)
        cut |= questions.damaged & (sizes < np.maximum.accumulate(sizes * sound).clip(min=seen.longest))
        questions.reject(cut, "a line beside the rows of this page could not be read, and may be one of them")
        questions.drop(dropped)
        for reason, bad in faults.items():
            questions.reject(bad, reason)
        self._reject_parts(questions, np.flatnonzero(sound & ~cut), positions)
        items = rows.items[order]
        lists = questions.lists(items, rows.shown), questions.lists(items, rows.labels[order] == 1)
        return [Page(shown=shown, clicked=clicked) for shown, clicked in zip(*lists, strict=True)]

    def _faults(self, questions: Questions, positions: np.ndarray) -> dict[str, np.ndarray]:
        """The pages that have each fault. `positions` are in order within each page."""
        users, tops, feet = questions.alternatives.users, questions.starts, questions.bounds[1:] - 1
        gaps = (positions[tops] > 1) | (positions[feet] >= positions[tops] + questions.sizes)
        named = users.astype(bool)
        named[tops] = True
        return {
            "two rows of this page have the same position": questions.repeat(positions),
            "a position is missing, so name the pages' column, as in --columns page=request": (
                gaps & ("page" not in self.roles)
            ),
            "the rows of this page have different users": questions.differ(users, named),
        }

    def _reject_parts(self, questions: Questions, pages: np.ndarray, positions: np.ndarray) -> None:
        """Reject those of these sound pages that are only the start, the end or the middle of a page."""
        rows, batch, seen = questions.alternatives, questions.batch, self._seen
        while "position" in self.roles and not seen.pages and len(pages) and _lacks_top(questions, pages[0]):
            batch.reject(pages[0], NoAnswerError("the first page lacks its first positions"))
            pages = pages[1:]
        is_last = questions.next_sizes[pages] == 0
        seen.add_sizes(questions.sizes[pages[~is_last]])
        # With a state, the page is learned once the rest of it has been written.
        if is_last.any() and self.table.options.extras and seen.are_all_longer(questions.sizes[-1]):
            reason = "the last page is shorter than all others, and waits for the rest of its rows"
            batch.reject(pages[-1], NoAnswerError(reason))
        if "page" in self.roles:
            firsts, title = questions.starts[pages], self.header.titles[self.roles["page"]]
            keys = zip(rows.users[firsts].tolist(), rows.tasks[firsts].tolist(), strict=True)
            reason = f"the rows of one page must be consecutive; sort the table by {title!r}"
            for at in pages[seen.had_other_tops(keys, positions[firsts].tolist())].tolist():
                batch.reject(at, EventError(reason))


class _Seen:
    """The sizes of the pages so far, and the top positions of the first and the latest of them."""

    def __init__(self) -> None:
        self.pages = self.longest = 0
        self._shortest = MAX_ALTERNATIVES
        self._first: dict[object, float] = {}
        self._latest: dict[object, float] = {}

    def add_sizes(self, sizes: np.ndarray) -> None:
        self.pages += len(sizes)
        self._shortest, self.longest = sizes.min(initial=self._shortest), sizes.max(initial=self.longest)

    def are_all_longer(self, size: int) -> bool:
        return self.pages >= _PAGES_TO_KNOW_THE_SIZE and size < self._shortest

    def had_other_tops(self, keys: Iterable[object], tops: list[float]) -> np.ndarray:
        """Whether each of these pages had another top position when it was first seen.

        An id may be used again, as a page's number is, but the page then begins at the top again.
        """
        first, latest, apart = self._first, self._latest, []
        for key, top in zip(keys, tops, strict=True):
            if len(latest) > _PAGES_REMEMBERED:
                latest.clear()
            early = len(first) < _PAGES_REMEMBERED or key in first
            apart.append((first if early else latest).setdefault(key, top) != top)
        return np.array(apart, bool)


def _lacks_top(questions: Questions, page: int) -> bool:
    """Whether it has only the last positions of the next page, as where a rolling export begins."""
    positions = np.append(questions.alternatives.values, questions.following.values)
    start, stop = questions.bounds[page : page + 2]
    own, whole = np.sort(positions[start:stop]), np.sort(positions[stop : stop + questions.next_sizes[page]])
    return len(own) < len(whole) and np.array_equal(own, whole[-len(own) :])
