"""Tables in long form, in which consecutive rows are the alternatives of one pick, ranking or page."""

from bisect import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from streampref.core.errors import EventError
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.events.batch import OTHER, Batch, NoAnswerError
from streampref.events.tables.groups import Groups
from streampref.events.tables.numbers import are_missing
from streampref.events.tables.reader import Reader, fill_answers, reject_where, with_broken_lines
from streampref.events.tables.rows import Column, Rows
from streampref.events.tables.table import Table


@dataclass
class Alternatives(Batch):
    """A long table's rows. `values` holds their ranks or positions, and `a` the faults of rejected ones.

    A weight that was left blank is NaN.
    """

    tasks: np.ndarray
    names: np.ndarray
    """The cells under `item`."""
    items: np.ndarray
    labels: np.ndarray
    """The meanings of the cells under `chosen` or `clicked`."""
    shown: np.ndarray


class Questions(Groups):
    """Whole questions, and a `batch` with a row for each, in which the first fault of each is noted.

    `following` has the rows of the question after the last. `damaged` says of each whether a line among or
    beside its rows could not be read, and `previous_sizes` and `next_sizes` are 0 at the table's ends.
    """

    def __init__(
        self, rows: Alternatives, bounds: np.ndarray, following: Alternatives, damage: list[int], before: int
    ) -> None:
        """`damage` has the unreadable lines after the question before these, which had `before` rows."""
        super().__init__(bounds)
        self.alternatives, self.following = rows, following
        self.previous_sizes = np.append(before, self.sizes[:-1])
        self.next_sizes = np.append(self.sizes[1:], len(following))
        after = np.append(0, rows.lines[bounds[1:-1] - 1])
        until = np.append(rows.lines[bounds[1:-1]], following.lines[0] if len(following) else np.inf)
        self.damaged = np.searchsorted(damage, until) > np.searchsorted(damage, after)
        self.dropped = np.zeros(len(self.sizes), bool)
        self.batch = Batch.blank(OTHER, rows.lines[self.starts])

    def reject(self, bad: np.ndarray, reason: str | Callable[[int], str], unanswered: bool = False) -> None:
        reject_where(self.batch, bad, reason, unanswered)

    def drop(self, unwanted: np.ndarray) -> None:
        """Leave these out without a word, unless they are already rejected."""
        self.dropped |= unwanted & ~self.batch.rejected()


def changes(
    table: Table, positions: list[int | None], kept: Callable[[Rows], np.ndarray] | None = None
) -> Iterator[tuple[Rows, np.ndarray]]:
    """Each block, and by column whether each cell differs from the one above it."""
    above: list[object] = [None] * len(positions)
    for rows in table.blocks():
        if len(rows := rows.without(~kept(rows)) if kept else rows):
            columns = [rows[at] for at in positions]
            yield rows, np.stack(list(map(Column.changes, columns, above)))
            above = [column[-1] for column in columns]


class Survey(Reader):
    """Gathers the rows of each question. One bad row rejects them all."""

    open_ended = True
    noun = "task"
    group = "task"
    """The role of the column that tells the questions apart."""
    fewest_rows = 2

    def alternatives(self, batch: Batch, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's item, the meaning of its label, and whether it was shown. Faults go to `batch`."""
        raise NotImplementedError

    def starts(self, rows: Alternatives) -> np.ndarray:
        """Which rows begin a question, as the first does."""
        return differs_from_above(rows.users) | differs_from_above(rows.tasks)

    def events(self, questions: Questions) -> list[Any]:
        """One for each question, even those that this rejects or drops, without what all answers have."""
        raise NotImplementedError

    def find_respondent(self) -> None:
        """An `id` that stays the same down the rows is the respondent's, or else the task's."""
        if "id" not in self.roles or self.roles["id"] in self.header.said:
            return
        alike = same_id = 0
        keys = [self.roles.get(role) for role in ("user", "task", "id")]
        for _, (user, task, id_) in changes(self.table, keys):
            alike, same_id = alike + (~user & ~task).sum(), same_id + (~user & ~task & ~id_).sum()
        if 3 * same_id > alike:
            self.roles.setdefault("task" if "user" in self.roles else "user", self.roles.pop("id"))

    def batches(self) -> Iterator[Batch]:
        """A question is judged with its neighbours, so a block's last two wait for the next block."""
        held: list[Alternatives] = []
        broken: dict[int, EventError] = {}  # the lines that have yet to be given out
        damage: list[int] = []  # the unreadable lines since the last question that was
        before = 0
        for block in chain(self.table.blocks(), [None]):
            if block is not None:
                held.append(self._alternatives(block))
                broken |= block.broken
                damage += sorted(n for n, one in block.broken.items() if not isinstance(one, NoAnswerError))
            if not held:
                return
            rows, bounds = self._divide(Alternatives.join(held))
            # Behind too many broken lines they wait no longer, which bounds the memory.
            must_end = block is None or len(broken) - len(block.broken) > MAX_ALTERNATIVES
            count = len(bounds) - 1 if must_end else max(0, len(bounds) - 3)
            ready, rest = rows[: bounds[count]], rows[bounds[count] :]
            passed = {n: broken.pop(n) for n in list(broken) if not len(rest) or n < rest.lines[0]}
            batch, held = Batch.blank(OTHER, ready.lines), [rest]
            if count:
                following = rows[bounds[count] : bounds[count : count + 2][-1]]
                questions = Questions(ready, bounds[: count + 1], following, damage, before)
                batch, before = self._answers(questions), questions.sizes[-1]
                damage = damage[bisect(damage, ready.lines[-1]) :]
            damage = damage if len(rest) else damage[-1:]
            yield with_broken_lines(batch, passed)

    def _alternatives(self, rows: Rows) -> Alternatives:
        batch = self.start(OTHER, rows, {self.group} & self.roles.keys())
        tasks, names = (rows[self.roles.get(role)].cells() for role in (self.group, "item"))
        items, labels, shown = self.alternatives(batch, rows)
        weights = rows[self.roles.get("weight")]
        batch.weights[are_missing(weights.texts)[weights.codes]] = np.nan
        if self.context:
            batch.contexts = self.contexts(batch, rows)
        return Alternatives(**vars(batch), tasks=tasks, names=names, items=items, labels=labels, shown=shown)

    def _divide(self, rows: Alternatives) -> tuple[Alternatives, np.ndarray]:
        """The bounds of the questions. One that is too long keeps only enough rows to show that."""
        bounds = np.append(np.flatnonzero(self.starts(rows) if len(rows) else []), len(rows))
        if (sizes := np.diff(bounds)).max(initial=0) <= MAX_ALTERNATIVES:
            return rows, bounds
        kept = np.arange(len(rows)) - bounds[:-1].repeat(sizes) <= MAX_ALTERNATIVES
        return rows[kept], np.append(0, sizes.clip(max=MAX_ALTERNATIVES + 1).cumsum())

    def _answers(self, questions: Questions) -> Batch:
        rows, batch = questions.alternatives, questions.batch
        faulty = rows.rejected() & rows.shown
        culprits = questions.first(faulty)
        batch.lines = rows.lines[culprits]
        questions.reject(
            faulty[culprits], lambda at: f"{rows.a[culprits[at]]}; the rows that go with it are left out too"
        )
        questions.reject(
            questions.sizes < self.fewest_rows,
            "this row is alone; the rows of one task or ranking must be consecutive",
        )
        questions.reject(
            questions.sizes > MAX_ALTERNATIVES,
            f"a task, a ranking or a page has at most {MAX_ALTERNATIVES} rows",
        )
        self._share(questions)
        contexts = _shared_contexts(questions) if self.context else None
        batch = fill_answers(batch, self.events(questions))
        if contexts is not None:
            batch.add_contexts(contexts)
        return batch[~questions.dropped] if questions.dropped.any() else batch

    def _share(self, questions: Questions) -> None:
        """Give each question what its rows say of it. A value may be written in only some of them."""
        rows, batch = questions.alternatives, questions.batch
        batch.users, batch.extras = rows.users[questions.starts], rows.extras[questions.starts]
        if self.header.stamp is not None:
            batch.stamps = questions.value(rows.stamps, rows.stamps.astype(bool), None)
        if by := self.table.options.by:
            given = rows.categories.astype(bool)
            batch.categories = rows.categories[questions.first(given)]
            reason = f"the rows of one answer differ in {by}, the column of --by"
            questions.reject(questions.differ(rows.categories, given), reason)
        given = rows.shown & ~np.isnan(rows.weights)
        batch.weights = questions.value(rows.weights, given, 1.0)
        reason = f"the rows of this {self.noun} have different weights"
        questions.reject(questions.differ(rows.weights, given), reason)


def differs_from_above(column: np.ndarray) -> np.ndarray:
    return np.append(True, column[1:] != column[:-1])


def _shared_contexts(questions: Questions) -> np.ndarray:
    """A value may be written in only some of the rows."""
    rows = questions.alternatives
    given = rows.shown & rows.contexts.astype(bool)
    contexts = questions.value(rows.contexts, given, None)
    for at in np.flatnonzero(questions.differ(rows.contexts, given) & ~questions.batch.rejected()).tolist():
        own = questions.rows(at)
        contexts[at] = shared = dict[str, Any]()
        for name, value in chain.from_iterable(map(dict.items, rows.contexts[own][given[own]])):
            if shared.setdefault(name, value) != value:
                reason = f"the rows of one answer differ in {name}, which is part of its context"
                questions.batch.reject(at, EventError(reason))
    return contexts
