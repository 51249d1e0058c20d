"""Many events as columns, so that the commonest reach the kernels without an object each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from streampref.core.errors import EventError
from streampref.events.schema import (
    OUTCOMES,
    Choice,
    Event,
    Interaction,
    ItemUpdate,
    Page,
    Rating,
    UserUpdate,
)
from streampref.items.updates import FeatureTable, Updates

PAIR, RATING, OTHER, REJECTED, INTERACTION = range(5)
CELL_SEPARATOR = "\x1f"
_LABELS: dict[float, Any] = {outcome: label for label, outcome in OUTCOMES.items()}


class NoAnswerError(EventError):
    """A row of a table is sound but is no answer, as a blank task or a row of totals is not."""


_KINDS = {
    Choice: PAIR,
    Rating: RATING,
    Interaction: INTERACTION,
    EventError: REJECTED,
    NoAnswerError: REJECTED,
}


def objects(values: Iterable[Any], count: int = -1) -> np.ndarray:
    """A flat array of Python objects, even if they are lists."""
    return np.fromiter(values, object, count)


@dataclass
class UpdateTable:
    """Sound updates of items or of users, as columns."""

    of_items: bool
    ids: np.ndarray
    features: FeatureTable
    available: np.ndarray

    def updates(self, rows: np.ndarray) -> Updates:
        return Updates(self.ids[rows].tolist(), self.features[rows], self.available[rows])


@dataclass
class Batch:
    """Columns of equal length, one row for each event or rejection, in stream order.

    | kind          | users | a              | b        | values             |
    |---------------|-------|----------------|----------|--------------------|
    | `PAIR`        | user  | item a         | item b   | 1 (a), -1 (b) or 0 |
    | `RATING`      | user  | the item       |          | the rating         |
    | `INTERACTION` | user  | the item       | its kind |                    |
    | `OTHER`       |       | the event      | checked  |                    |
    | `REJECTED`    |       | the EventError |          |                    |

    The first three have their context, or None, in `contexts`. If `ReadOptions.update_tables` allows, all
    the `OTHER` rows of a batch may hold one `UpdateTable`, and their `values` say which of its rows each is.

    `lines` says where each row is in its file. `stamps` holds timestamps, if they were asked for, and
    `categories` a tuple of each row's values of the column `ReadOptions.by`.

    `extras` is filled only if `ReadOptions.extras` asks for it, and is how the ledger tells equal answers
    apart. For each answer it holds one string: the cells or JSON fields that are not part of the event,
    such as a timestamp, a vote id or a task's number, under any name. They are in the file's order, as
    written but for spaces around them, and joined by `CELL_SEPARATOR`; with none, the string is empty.
    An answer of several rows has its first row's. Asking for `stamps` does not change them.
    """

    kinds: np.ndarray
    users: np.ndarray
    a: np.ndarray
    b: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    lines: np.ndarray
    stamps: np.ndarray
    extras: np.ndarray
    categories: np.ndarray
    contexts: np.ndarray

    @classmethod
    def blank(cls, kind: int, lines: np.ndarray) -> Self:
        size = len(lines)
        users, a, b, *optional = (np.empty(size, object) for _ in range(7))
        return cls(np.full(size, kind, np.int8), users, a, b, np.zeros(size), np.ones(size), lines, *optional)

    @classmethod
    def of(cls, entries: Sequence[Event | EventError], lines: np.ndarray | None = None) -> Self:
        size = len(entries)
        batch = cls.blank(OTHER, np.arange(1, size + 1) if lines is None else lines)
        batch.kinds = np.fromiter(map(_KINDS.get, map(type, entries), repeat(OTHER)), np.int8, size)
        batch.a = objects(entries, size)
        for kind in (PAIR, RATING, INTERACTION):
            if len(rows := batch.rows(kind)):
                batch._spread(kind, rows, entries if len(rows) == size else batch.a[rows].tolist())
        return batch

    def _spread(self, kind: int, rows: np.ndarray, events: Sequence[Any]) -> None:
        """Replace the events in these rows by their fields."""
        size, at = len(rows), slice(None) if len(rows) == len(self) else rows
        self.users[at] = objects([event.user for event in events], size)
        self.weights[at] = [event.weight for event in events]
        if any(contexts := [event.context or None for event in events]):
            self.contexts[at] = objects(contexts, size)
        if kind == PAIR:
            self.a[at] = objects([event.a for event in events], size)
            self.b[at] = objects([event.b for event in events], size)
            self.values[at] = [OUTCOMES[event.choice] for event in events]
        else:
            self.a[at] = objects([event.item for event in events], size)
            if kind == RATING:
                self.values[at] = [event.rating for event in events]
            else:
                self.b[at] = objects([event.kind for event in events], size)

    def add_contexts(self, contexts: np.ndarray) -> None:
        """Give each answer its context, if that is not empty."""
        given, whole = contexts.astype(bool) & ~self.rejected(), self.kinds == OTHER
        self.contexts[given & ~whole] = contexts[given & ~whole]
        for event, context in zip(self.a[given & whole], contexts[given & whole], strict=True):
            event.context = context

    def take_contexts(self) -> dict[int, dict[str, Any]]:
        """Remove the answers' contexts, and give them by row."""
        contexts, self.contexts = self.contexts, np.empty(len(self), object)
        rows = np.flatnonzero(contexts)
        taken = dict(zip(rows.tolist(), contexts[rows].tolist(), strict=True))
        for row in self.rows(OTHER).tolist():
            if context := getattr(event := self.a[row], "context", None):
                taken[row], self.a[row] = context, replace(event, context=None)
        return taken

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(batch).values() for batch in batches), strict=True)))

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def rows(self, kind: int) -> np.ndarray:
        return np.flatnonzero(self.kinds == kind)

    def rejected(self) -> np.ndarray:
        return self.kinds == REJECTED

    def pairs(self, rows: np.ndarray) -> tuple[Any, Any, Any, np.ndarray, np.ndarray, Any]:
        """The users, both items, the outcomes, the weights and the contexts of these rows."""
        users, a, b = self.users[rows].tolist(), self.a[rows].tolist(), self.b[rows].tolist()
        return users, a, b, self.values[rows].astype(np.int8), self.weights[rows], self._contexts(rows)

    def ratings(self, rows: np.ndarray) -> tuple[Any, Any, np.ndarray, np.ndarray, Any]:
        """The users, the items, the ratings, the weights and the contexts of these rows."""
        users, items = self.users[rows].tolist(), self.a[rows].tolist()
        return users, items, self.values[rows], self.weights[rows], self._contexts(rows)

    def interactions(self, rows: np.ndarray) -> tuple[Any, Any, Any, np.ndarray, Any]:
        """The users, the items, the kinds, the weights and the contexts of these rows."""
        users, items, kinds = self.users[rows].tolist(), self.a[rows].tolist(), self.b[rows].tolist()
        return users, items, kinds, self.weights[rows], self._contexts(rows)

    def _contexts(self, rows: np.ndarray) -> list[Any] | None:
        return contexts if any(contexts := self.contexts[rows].tolist()) else None

    def item_ids(self) -> set[str]:
        """The bare ids that the answers name, but for picks and rankings, whose ids may be positions."""
        items = [*self.a.tolist(), *self.b[self.kinds == PAIR].tolist()]
        for event in self.a[self.rows(OTHER)].tolist():
            items += event.shown if isinstance(event, Page) else ()
        return {str(item) for item in items if isinstance(item, str | int)}

    def describes(self) -> np.ndarray:
        """Which rows give the features of an item or a user."""
        mask, rows = np.zeros(len(self), bool), self.rows(OTHER)
        mask[rows] = [isinstance(event, ItemUpdate | UserUpdate) for event in self.a[rows].tolist()]
        return mask

    def reject(self, row: int, error: EventError) -> None:
        """Turn a row into a rejection. A row's first fault is the one that is kept."""
        if self.kinds[row] != REJECTED:
            self.kinds[row], self.a[row] = REJECTED, error.with_traceback(None)

    def rejections(self) -> Iterator[tuple[int, EventError]]:
        """Each rejected row's line and error."""
        rows = self.rows(REJECTED)
        return zip(self.lines[rows].tolist(), self.a[rows].tolist(), strict=True)

    def entries(self) -> Iterator[Event | EventError]:
        """Each row as an object again."""
        event: Any
        columns = self.kinds, self.users, self.a, self.b, self.values, self.weights, self.stamps
        rows = zip(*(column.tolist() for column in (*columns, self.contexts)), strict=True)
        for kind, user, a, b, value, weight, stamp, context in rows:
            if kind == PAIR:
                event = Choice(user=user, a=a, b=b, choice=_LABELS[value], timestamp=stamp, context=context)
            elif kind == RATING:
                event = Rating(user=user, item=a, rating=value, timestamp=stamp, context=context)
            elif kind == INTERACTION:
                event = Interaction(user=user, item=a, kind=b, timestamp=stamp, context=context)
            else:
                event, weight = a, 1
            if weight != 1:  # msgspec leaves a default out of the JSON only if it was never set
                event.weight = weight
            yield event
