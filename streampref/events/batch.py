"""Many events as columns, so that choices and ratings reach the kernels without an object each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter
from typing import Any, Self

import numpy as np

from streampref.core.errors import EventError
from streampref.events.schema import OUTCOMES, Choice, Event, Interaction, ItemUpdate, Rating, UserUpdate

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
class Batch:
    """Columns of equal length, one row for each event or rejection, in stream order.

    | kind          | users | a              | b        | values             |
    |---------------|-------|----------------|----------|--------------------|
    | `PAIR`        | user  | item a         | item b   | 1 (a), -1 (b) or 0 |
    | `RATING`      | user  | the item       |          | the rating         |
    | `INTERACTION` | user  | the item       | its kind |                    |
    | `OTHER`       |       | the event      |          |                    |
    | `REJECTED`    |       | the EventError |          |                    |

    Any answer that has a context is `OTHER`.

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

    @classmethod
    def blank(cls, kind: int, lines: np.ndarray) -> Self:
        size = len(lines)
        users, a, b, stamps, extras, categories = (np.empty(size, object) for _ in range(6))
        kinds = np.full(size, kind, np.int8)
        return cls(kinds, users, a, b, np.zeros(size), np.ones(size), lines, stamps, extras, categories)

    @classmethod
    def of(cls, entries: Sequence[Event | EventError], lines: np.ndarray | None = None) -> Self:
        size = len(entries)
        batch = cls.blank(OTHER, np.arange(1, size + 1) if lines is None else lines)
        batch.kinds = np.fromiter(map(_KINDS.get, map(type, entries), repeat(OTHER)), np.int8, size)
        batch.a = objects(entries, size)
        if any(contexts := list(map(getattr, entries, repeat("context"), repeat(None)))):
            batch.kinds[np.fromiter(map(bool, contexts), bool, size)] = OTHER
        if len(rows := batch.rows(PAIR)):
            pairs = batch._spread(rows, "a")
            batch.b[rows] = objects([pair.b for pair in pairs], len(rows))
            batch.values[rows] = [OUTCOMES[pair.choice] for pair in pairs]
        if len(rows := batch.rows(RATING)):
            batch.values[rows] = [rating.rating for rating in batch._spread(rows, "item")]
        if len(rows := batch.rows(INTERACTION)):
            batch.b[rows] = objects([one.kind for one in batch._spread(rows, "item")], len(rows))
        return batch

    def _spread(self, rows: np.ndarray, item_field: str) -> list[Any]:
        """Replace the events in these rows by the fields that all columns have, and return them."""
        events = self.a[rows].tolist()
        self.users[rows] = objects([event.user for event in events], len(rows))
        self.a[rows] = objects(map(attrgetter(item_field), events), len(rows))
        self.weights[rows] = [event.weight for event in events]
        return events

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(batch).values() for batch in batches), strict=True)))

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def rows(self, kind: int) -> np.ndarray:
        return np.flatnonzero(self.kinds == kind)

    def pairs(self, rows: np.ndarray) -> tuple[list[Any], list[Any], list[Any], np.ndarray, np.ndarray]:
        """The users, both items, the outcomes and the weights of these rows."""
        users, a, b = self.users[rows].tolist(), self.a[rows].tolist(), self.b[rows].tolist()
        return users, a, b, self.values[rows].astype(np.int8), self.weights[rows]

    def ratings(self, rows: np.ndarray) -> tuple[list[Any], list[Any], np.ndarray, np.ndarray]:
        """The users, the items, the ratings and the weights of these rows."""
        return self.users[rows].tolist(), self.a[rows].tolist(), self.values[rows], self.weights[rows]

    def interactions(self, rows: np.ndarray) -> tuple[list[Any], list[Any], list[Any], np.ndarray]:
        """The users, the items, the kinds and the weights of these rows."""
        return self.users[rows].tolist(), self.a[rows].tolist(), self.b[rows].tolist(), self.weights[rows]

    def item_ids(self) -> set[str]:
        """The bare ids in the choices and ratings."""
        rows = self.kinds <= RATING
        items = [*self.a[rows].tolist(), *self.b[rows].tolist()]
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
        columns = (self.kinds, self.users, self.a, self.b, self.values, self.weights, self.stamps)
        for kind, user, a, b, value, weight, stamp in zip(*(c.tolist() for c in columns), strict=True):
            if kind == PAIR:
                event = Choice(user=user, a=a, b=b, choice=_LABELS[value], timestamp=stamp)
            elif kind == RATING:
                event = Rating(user=user, item=a, rating=value, timestamp=stamp)
            elif kind == INTERACTION:
                event = Interaction(user=user, item=a, kind=b, timestamp=stamp)
            else:
                event, weight = a, 1
            if weight != 1:  # msgspec leaves a default out of the JSON only if it was never set
                event.weight = weight
            yield event
