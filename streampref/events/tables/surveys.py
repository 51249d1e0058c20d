"""Tables in long form, in which consecutive rows are the alternatives of one pick, ranking or page."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from streampref.core.errors import EventError
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.events.batch import OTHER, REJECTED, Batch, NoAnswerError, objects
from streampref.events.schema import Event, Page, Pick, Ranking
from streampref.events.tables.reader import Reader, reject_where
from streampref.events.tables.rows import Rows
from streampref.events.tables.table import Table

_QUESTIONS_AT_ONCE = 2048


class Alternative(NamedTuple):
    """One row. `answer` is its rank, or the meaning of its `chosen`. `name` is its cell under `item`."""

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


def changes(
    table: Table, positions: list[int | None], kept: Callable[[Rows], np.ndarray] | None = None
) -> Iterator[tuple[Rows, np.ndarray]]:
    """Each block, and by column whether each cell differs from the one above it."""
    above = np.full((len(positions), 1), NotImplemented)
    for rows in table.blocks():
        if len(rows := rows.without(~kept(rows)) if kept else rows):
            cells = np.hstack([above, np.stack([rows[at].cells() for at in positions])])
            above = cells[:, -1:]
            yield rows, cells[:, 1:] != cells[:, :-1]


class Survey(Reader):
    """Gathers the rows of each question. One bad row rejects them all."""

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
        entries = self.entries()
        while some := list(islice(entries, _QUESTIONS_AT_ONCE)):
            lines, events, firsts = zip(*some, strict=True)
            batch = Batch.of(events, np.array(lines))
            batch.stamps = objects(first and first.stamp for first in firsts)
            batch.extras = objects(first and first.extras for first in firsts)
            batch.categories = objects(first and first.categories for first in firsts)
            yield batch

    def entries(self) -> Iterator[tuple[int, Any, Alternative | None]]:
        """Each event or error, with its line and its first row."""
        after_damage = False
        for (question, broken), (following, _) in pairwise(chain(self.questions(), [([], {})])):
            damage = [line for line, error in broken.items() if not isinstance(error, NoAnswerError)]
            if question:
                line, entry = self.finish(question, after_damage or bool(damage) or len(following) == 1)
                yield from [(line, entry, question[0])] if entry else []
            yield from ((line, error, None) for line, error in broken.items())
            after_damage = len(question) < 2 or max(damage, default=0) > question[-1].line

    def questions(self) -> Iterator[tuple[list[Alternative], dict[int, EventError]]]:
        """The rows of each, and the lines among or after them that are no rows."""
        question: list[Alternative] = []
        broken: dict[int, EventError] = {}
        for rows in self.table.blocks():
            places: Iterable[Any] = zip(rows.lines.tolist(), self._alternatives(rows), strict=True)
            if rows.broken:
                places = sorted([*places, *rows.broken.items()])
            for line, row in places:
                sound = type(row) is Alternative
                ends = sound and question and not self.continues(question, row)
                if ends or len(broken) > MAX_ALTERNATIVES:
                    yield question, broken
                    question, broken = [], {}
                if not sound:
                    broken[line] = row
                elif len(question) <= MAX_ALTERNATIVES:
                    question.append(row)
        yield question, broken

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

    def _alternatives(self, rows: Rows) -> Iterator[Alternative]:
        batch = self.start(OTHER, rows, {self.group} & self.roles.keys())
        tasks, names = (rows[self.roles.get(role)].cells() for role in (self.group, "item"))
        columns = [rows.lines, batch.users, tasks, names, *self.answers(batch, rows), batch.weights]
        columns += [batch.stamps, batch.extras, batch.categories, self.contexts(batch, rows)]
        columns += [np.where(batch.kinds == REJECTED, batch.a, None)]  # type: ignore[call-overload]
        return map(Alternative._make, zip(*(column.tolist() for column in columns), strict=True))


def _shared_context(question: list[Alternative]) -> dict[str, Any] | None:
    """A value may be written in only some of the rows."""
    shared: dict[str, Any] = {}
    for row in question:
        if row.shown and row.context and row.context != shared:
            for name, value in row.context.items():
                if shared.setdefault(name, value) != value:
                    raise EventError(f"the rows of one answer differ in {name}, which is part of its context")
    return shared or None


class Rankings(Survey):
    layout = "rankings"

    def study(self) -> None:
        self.find_respondent()
        self.roles.pop("id", None)
        self.table.holds_ids(self.roles["item"])
        self._several = "task" not in self.roles and self._items_recur()

    def _items_recur(self) -> bool:
        """Whether some user ranks an item twice, and so gives more than one ranking."""
        seen: set[str] = set()
        for rows, (new_users,) in changes(self.table, [self.roles.get("user")]):
            for new_user, item in zip(new_users.tolist(), rows[self.roles["item"]].cells(), strict=True):
                seen = set() if new_user else seen
                if item in seen or len(seen) > MAX_ALTERNATIVES:
                    return True
                seen.update(filter(None, [item]))
        return False

    def starts_again(self, question: list[Alternative], row: Alternative) -> bool:
        from_the_top = question[0].answer == row.answer == 1 != question[-1].answer
        return self._several and (from_the_top or super().starts_again(question, row))

    def answers(self, batch: Batch, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        items = rows[self.roles["item"]]
        reject_where(batch, items.empty(), "item is empty")
        ranks = self.numbers(batch, rows, "rank")
        return items.cells(), np.where(np.isnan(ranks), None, ranks), np.ones(len(rows), bool)  # type: ignore[call-overload]

    def event(self, question: list[Alternative], damaged: bool) -> Event:
        ranked = sorted((row for row in question if row.answer is not None), key=lambda row: row.answer)
        if not ranked:
            raise NoAnswerError("no item of this ranking has a rank")
        if sum(row.answer <= 0 for row in ranked) > 1:
            raise EventError("several items have a rank below 1; an item that was not ranked has no rank")
        places = [[row.item for row in tied] for _, tied in groupby(ranked, lambda row: row.answer)]
        among = [row.item for row in question] if len(ranked) < len(question) else None
        return Ranking(items=[tied if len(tied) > 1 else tied[0] for tied in places], among=among)
