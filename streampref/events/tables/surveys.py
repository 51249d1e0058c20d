"""Tables in long form, in which consecutive rows are the alternatives of one pick, ranking or page."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streampref.core.errors import EventError
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.events.batch import OTHER, REJECTED, Batch, NoAnswerError, objects
from streampref.events.schema import Event, Page, Pick, Ranking
from streampref.events.tables.reader import Reader, are_faults
from streampref.events.tables.rows import Column, Rows
from streampref.events.tables.table import Table

_QUESTIONS_AT_ONCE = 2048
_MARGIN = 2
"""Whether a question is whole depends on its neighbours, so a stretch's ends are judged one by one."""
_FEWEST_PLAIN = 16
Block: TypeAlias = Any
"""An `Alternative` of arrays."""


class Alternative(NamedTuple):
    """One row. `answer` is its rank, or the meaning of its `chosen`. `name` is its cell under `item`.

    A block of rows is one of these too, with an array for each field.
    """

    line: int
    user: str | None
    task: str | None
    name: str | None
    item: Any
    answer: Any
    shown: bool
    weight: float
    stamp: str | None
    extras: str
    categories: tuple[str, ...] | None
    context: dict[str, Any] | None
    fault: EventError | None


class Plain(NamedTuple):
    """Questions that take a block's rows from `start` to `stop`."""

    start: int
    stop: int
    batch: Batch
    rows: Block  # with their items and answers in order
    bounds: np.ndarray  # of each question in those


NO_QUESTION: Any = [], {}, None


def counts_in(marked: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """How many rows of each question are marked."""
    return np.add.reduceat(marked, bounds[:-1], dtype=int)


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
    """Gathers the rows of each question. One bad row rejects them all.

    Stretches of plain questions, about which there is nothing to say, become events a column at a time.
    """

    open_ended = True
    group = "task"
    """The role of the column that tells the questions apart."""
    fewest_rows = 2

    def answers(self, batch: Batch, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's item, its answer, and whether it was shown."""
        raise NotImplementedError

    def event(self, question: list[Alternative], damaged: bool) -> Event | None:
        """None drops it. `damaged` says that a line in or beside it is unreadable or stands alone."""
        raise NotImplementedError

    def starts_again(self, question: list[Alternative], row: Alternative) -> bool:
        """Without a task column, whether this row begins the user's next question."""
        return row.name is not None and row.name == question[0].name

    def starts(self, block: Block, rows: Rows, question: list[Alternative]) -> np.ndarray | None:
        """The rows that do not `continue` the question before, if that can be told by columns."""
        starts = rows[self.roles.get("user")].changes(None) | rows[self.roles.get(self.group)].changes(None)
        if self.group in self.roles:
            return starts
        names = block.name.copy()
        if question and question[0].user == block.user[0]:
            names[0] = question[0].name
        first = names[np.flatnonzero(starts)[np.cumsum(starts) - 1]]
        return starts | ((block.name == first) & block.name.astype(bool))

    def order(self, block: Block, rows: Rows) -> np.ndarray | None:
        """What puts the rows of a question in the order of its event's items, if they need it."""
        raise NotImplementedError

    def are_plain(self, block: Block, bounds: np.ndarray) -> np.ndarray:
        """For questions with sound rows, from `bounds[i]` to `bounds[i + 1]`, in that order."""
        raise NotImplementedError

    def plain_events(self, block: Block, bounds: np.ndarray, items: list[list[Any]]) -> list[Any]:
        """What `event` would give for those."""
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
        for are_batches, entries in groupby(self.entries(), lambda entry: isinstance(entry, Batch)):
            while some := list(islice(entries, 1 if are_batches else _QUESTIONS_AT_ONCE)):
                yield some[0] if are_batches else _batch_of(some)

    def entries(self) -> Iterator[Any]:
        """Each event or error, with its line and its first row; and each plain stretch."""
        after_damage = False
        for (question, broken, plain), (following, _, _) in pairwise(chain(self.questions(), [NO_QUESTION])):
            damage = [line for line, error in broken.items() if not isinstance(error, NoAnswerError)]
            if question:
                line, entry = self.finish(question, after_damage or bool(damage) or len(following) == 1)
                yield from [(line, entry, question[0])] if entry else []
            yield from ((line, error, None) for line, error in broken.items())
            yield from [plain.batch] if plain else []
            after_damage = len(question) < 2 or max(damage, default=0) > question[-1].line

    def questions(self) -> Iterator[tuple[list[Alternative], dict[int, EventError], Plain | None]]:
        """The rows of each, the lines among or after them that are no rows, and any plain stretch after."""
        question: list[Alternative] = []
        broken: dict[int, EventError] = {}
        for rows in self.table.blocks():
            block, at = self._block(rows), 0
            for plain in [*self._plain_stretches(block, rows, question), None]:
                columns = [column[at : plain.start if plain else None].tolist() for column in block]
                places: Iterable[Any] = zip(columns[0], map(Alternative, *columns), strict=True)
                if rows.broken:
                    places = sorted([*places, *rows.broken.items()])
                for line, row in places:
                    sound = type(row) is Alternative
                    ends = sound and question and not self.continues(question, row)
                    if ends or len(broken) > MAX_ALTERNATIVES:
                        yield question, broken, None
                        question, broken = [], {}
                    if not sound:
                        broken[line] = row
                    elif len(question) <= MAX_ALTERNATIVES:
                        question.append(row)
                if plain:
                    yield question, broken, plain
                    question, broken, at = [], {}, plain.stop
        yield question, broken, None

    def _plain_stretches(self, block: Block, rows: Rows, question: list[Alternative]) -> Iterator[Plain]:
        if rows.broken or not len(rows) or (starts := self.starts(block, rows, question)) is None:
            return
        starts[0] = True
        bounds, ordered = np.append(np.flatnonzero(starts), len(rows)), block
        if (keys := self.order(block, rows)) is not None:
            places = np.lexsort((keys, np.cumsum(starts)))
            ordered = block._replace(item=block.item[places], answer=block.answer[places])
        odd = block.fault.astype(bool) | ~block.shown | ~block.item.astype(bool)
        if self.features:
            odd |= are_faults(block.item)
        same = [block.weight, block.user, *[block.categories] * bool(self.table.options.by)]
        for column in [*same, block.context] if self.context else same:
            odd[1:] |= (column[1:] != column[:-1]) & ~starts[1:]
        sizes = np.diff(bounds)
        plain = (sizes >= self.fewest_rows) & (sizes <= MAX_ALTERNATIVES) & (counts_in(odd, bounds) == 0)
        plain &= self.are_plain(ordered, bounds)
        plain[[0, -1]] = False  # These may go on in other blocks.
        for first, stop in np.flatnonzero(np.diff(plain, prepend=False)).reshape(-1, 2).tolist():
            if stop - first > _FEWEST_PLAIN:
                yield self._plain(block, ordered, bounds[first + _MARGIN : stop - _MARGIN + 1])

    def _plain(self, block: Block, ordered: Block, bounds: np.ndarray) -> Plain:
        start, stop, firsts = bounds.item(0), bounds.item(-1), bounds[:-1]
        part = Alternative(*(column[start:stop] for column in ordered))
        own, items = (bounds - start).tolist(), part.item.tolist()
        events = self.plain_events(
            part, bounds - start, list(map(items.__getitem__, map(slice, own, own[1:])))
        )
        fields = (
            column[firsts].tolist() for column in (block.user, block.weight, block.stamp, block.context)
        )
        for event, user, weight, stamp, context in zip(events, *fields, strict=True):
            event.user, event.weight, event.timestamp, event.context = user, weight, stamp, context or None
        batch = Batch.blank(OTHER, block.line[firsts])
        batch.a, batch.stamps = objects(events, len(events)), block.stamp[firsts]
        batch.extras, batch.categories = block.extras[firsts], block.categories[firsts]
        return Plain(start, stop, batch, part, bounds - start)

    def continues(self, question: list[Alternative], row: Alternative) -> bool:
        same = row.task == question[0].task and row.user == question[0].user
        return same and (self.group in self.roles or not self.starts_again(question, row))

    def finish(self, question: list[Alternative], damaged: bool) -> tuple[int, Event | EventError | None]:
        first = next((row for row in question if row.shown), question[0])
        for row in question:
            if row.fault and row.shown:
                return row.line, EventError(f"{row.fault}; the rows that go with it are left out too")
        try:
            if len(question) < self.fewest_rows:
                raise EventError("this row is alone; the rows of one task or ranking must be consecutive")
            if len(question) > MAX_ALTERNATIVES:
                raise EventError(f"a task, a ranking or a page has at most {MAX_ALTERNATIVES} rows")
            if len({row.categories for row in question if row.categories}) > 1:
                raise EventError(
                    f"the rows of one answer differ in {self.table.options.by}, the column of --by"
                )
            context = _shared_context(question) if self.context else None
            event = self.event(question, damaged)
        except EventError as error:
            return question[0].line, error.with_traceback(None)
        if isinstance(event, Pick | Ranking | Page):
            event.user, event.weight, event.timestamp = first.user, first.weight, first.stamp
            event.context = context
        return question[0].line, event

    def _block(self, rows: Rows) -> Block:
        batch = self.start(OTHER, rows, {self.group} & self.roles.keys())
        tasks, names = (rows[self.roles.get(role)].cells() for role in (self.group, "item"))
        columns = [rows.lines, batch.users, tasks, names, *self.answers(batch, rows), batch.weights]
        columns += [batch.stamps, batch.extras, batch.categories, self.contexts(batch, rows)]
        columns += [np.where(batch.kinds == REJECTED, batch.a, None)]  # type: ignore[call-overload]
        return Alternative._make(columns)


def _batch_of(entries: list[Any]) -> Batch:
    lines, events, firsts = zip(*entries, strict=True)
    batch = Batch.of(events, np.array(lines))
    batch.stamps = objects(first and first.stamp for first in firsts)
    batch.extras = objects(first and first.extras for first in firsts)
    batch.categories = objects(first and first.categories for first in firsts)
    return batch


def _shared_context(question: list[Alternative]) -> dict[str, Any] | None:
    """A value may be written in only some of the rows."""
    shared: dict[str, Any] = {}
    for row in question:
        if row.shown and row.context and row.context != shared:
            for name, value in row.context.items():
                if shared.setdefault(name, value) != value:
                    raise EventError(f"the rows of one answer differ in {name}, which is part of its context")
    return shared or None
