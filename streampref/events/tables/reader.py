"""What every layout shares: users, weights, timestamps, contexts, and the account of how it is read."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from streampref.core.checks import USER_NAME
from streampref.core.errors import EventError, SourceError
from streampref.events.batch import CELL_SEPARATOR, REJECTED, Batch, NoAnswerError, objects
from streampref.events.tables.features import Feature, Occasion, read_contexts, study_features
from streampref.events.tables.header import columns_option
from streampref.events.tables.labels import UNKNOWN, Labels
from streampref.events.tables.names import listed, near, plain
from streampref.events.tables.numbers import Profile, are_missing, settle_numbers
from streampref.events.tables.rows import Rows, categories_in
from streampref.events.tables.table import Table


class Reader:
    """Turns a table's rows into batches. A layout judges whole columns in `study`, before any `read`."""

    layout = ""
    open_ended = False
    number_roles: tuple[str, ...] = ("rating", "rank", "weight")

    def __init__(self, table: Table) -> None:
        self.table, self.header, self.roles = table, table.header, dict(table.header.roles)
        self.features: list[Feature] = []
        self.labels: list[Labels] = []
        self.kinds: dict[str, str] = {}
        """Of interactions: the kind that the option `labels` gives each label."""
        self.side_columns: list[int | None] = []
        by = table.options.by
        if by and self.header.category is None and self.header.layout not in ("item", "user"):
            raise SourceError(f"--by: there is no column {by!r}; {near(by, self.header.titles)}")
        self.study()
        occasion = {name: [at] for name, at in self.header.context.items()}
        self.context = study_features(table, occasion, kind=Occasion)
        features = [*self.features, *self.context]
        described = [at for feature in features for at in feature.positions]
        table.require_flat(described, but_for_lists=True)
        table.holds_ids(self.roles.get("user"))
        self._numbers: dict[str, Profile] = {
            role: Profile(role) for role in self.number_roles if role in self.roles
        }
        for rows in table.blocks(map(self.roles.get, self._numbers)) if self._numbers else ():
            for role, profile in self._numbers.items():
                profile.add(rows[self.roles[role]])
        settle_numbers(table, [*self._numbers.values(), *(one for one in features if one.numeric)])
        self.used = {*self.roles.values(), *self.side_columns, *described}
        in_event = (self.used - {self.roles.get("task"), self.roles.get("page")}) | table.nested | table.lists
        self._extras = [at for at in table.positions if at not in in_event and table.options.extras]

    def study(self) -> None:
        raise NotImplementedError

    def read(self, rows: Rows) -> Batch:
        raise NotImplementedError

    def batches(self) -> Iterator[Batch]:
        for rows in self.table.blocks():
            batch = self.read(rows)
            if self.context:
                batch.add_contexts(self.contexts(batch, rows))
            yield with_broken_lines(batch, rows.broken)

    def account(self) -> list[str]:
        """The layout and which column is what, the features, the context, and the unused columns."""
        titles, meanings = self.header.titles, {labels.position: str(labels) for labels in self.labels}
        roles = []
        for at, role in sorted({at: role for role, at in self.roles.items()}.items()):
            column = listed([titles[at] if plain(titles[at]) == role else f"{role}={titles[at]}"])
            roles.append(f"{column} ({meanings[at]})" if meanings.get(at) else column)
        used = {*self.used, self.header.stamp, self.header.category}
        unused = [title for at, title in enumerate(titles) if at not in used]
        lines = {
            f"read as {self.layout}": ", ".join(roles),
            "features": _by_kind(self.features),
            "context": _by_kind(self.context),
            "not used": listed([title for title in unused if title]),
        }
        return [f"{heading}: {text}" for heading, text in lines.items() if text]

    def decisions(self) -> list[object]:
        """What was decided from whole columns or by options. While it stays, a row gives the same event."""
        roles = {role: plain(self.header.titles[at]) for role, at in self.roles.items()}
        columns = [(one.name, one.numeric, one.mark) for one in (*self._numbers.values(), *self.features)]
        floats = sorted(plain(self.header.titles[at]) for at in self.table.float_ids)
        meanings = [*(labels.decision() for labels in self.labels), *sorted(self.kinds.items())]
        return [sorted(roles.items()), sorted(columns), floats, meanings]

    def require_named_user(self) -> None:
        for title in () if "user" in self.roles else self.header.names:
            if re.fullmatch(USER_NAME, title):
                named, dropped = (columns_option(self.table.options, (ours, title)) for ours in ("user", "_"))
                raise SourceError(
                    f"no column is named user. If {title!r} is the user, give {named} or, "
                    f"for anonymous {self.layout}, give {dropped}"
                )

    def start(self, kind: int, rows: Rows, required: Iterable[str] = ()) -> Batch:
        """A batch with the columns that all layouts share."""
        batch = Batch.blank(kind, rows.lines)
        for role in required:
            reject_where(batch, rows[self.roles[role]].empty(), f"{role} is empty")
        batch.users, batch.stamps = rows[self.roles.get("user")].cells(), rows[self.header.stamp].cells()
        if by := self.table.options.by:
            column = rows[self.header.category]
            batch.categories = column.spread([categories_in(text, by) for text in column.texts])
        if "weight" in self.roles:
            batch.weights = np.nan_to_num(self.numbers(batch, rows, "weight"), nan=1.0)
        if self.table.options.extras:
            columns = [rows[at] for at in self._extras] or [rows[None]]
            cells = [column.spread(column.texts) for column in columns]
            batch.extras = reduce(lambda left, right: left + CELL_SEPARATOR + right, cells)
        return batch

    def contexts(self, batch: Batch, rows: Rows) -> np.ndarray:
        """Those of the rows that are left in the batch. A bad cell rejects its row."""
        contexts = read_contexts(self.context, rows)[rows.lines.searchsorted(batch.lines)]
        reject_faults(batch, contexts)
        return contexts

    def codes(self, batch: Batch, rows: Rows) -> list[np.ndarray]:
        """The meanings in each column of `labels`. A cell that has none rejects its row."""
        codes = [labels.read(rows) for labels in self.labels]
        for labels, own in zip(self.labels, codes, strict=True):
            reject_where(batch, own == UNKNOWN, partial(labels.fault, rows))
        return codes

    def numbers(self, batch: Batch, rows: Rows, role: str) -> np.ndarray:
        """NaN where the cell is missing. Other text rejects its row."""
        column = rows[self.roles[role]]
        numbers = self._numbers[role].read(column)
        unread = ~np.isfinite(numbers) & ~are_missing(column.texts)[column.codes]
        reject_where(batch, unread, lambda row: f"{role} is {column[row]!r:.60}, not a number")
        return numbers


def _by_kind(features: list[Feature]) -> str:
    names = {
        kind: [one.name for one in features if one.kind == kind] for kind in ("numbers", "labels", "lists")
    }
    return "; ".join(f"{listed(own)} as {kind}" for kind, own in names.items() if own)


def with_broken_lines(batch: Batch, broken: dict[int, EventError]) -> Batch:
    """The lines that are no rows of the table, each in its place."""
    if not broken:
        return batch
    batch = Batch.join([batch, Batch.of(list(broken.values()), np.array(list(broken)))])
    return batch[np.argsort(batch.lines)]


def reject_where(
    batch: Batch, bad: np.ndarray, reason: str | Callable[[int], str], unanswered: bool = False
) -> None:
    kind = NoAnswerError if unanswered else EventError
    for row in np.flatnonzero(bad).tolist():
        batch.reject(row, kind(reason(row) if callable(reason) else reason))


def are_faults(items: np.ndarray) -> np.ndarray:
    if EventError not in {*map(type, items.flat)}:
        return np.zeros(items.shape, bool)
    return np.array([type(item) is EventError for item in items.flat]).reshape(items.shape)


def reject_faults(batch: Batch, items: np.ndarray) -> None:
    """`items` has one for each row, or several."""
    for place in np.argwhere(are_faults(items)).tolist():
        batch.reject(place[0], items[tuple(place)])


def fill_answers(batch: Batch, events: list[Any]) -> Batch:
    """`fill` for picks, rankings and pages, which take their users, weights and timestamps from the batch."""
    columns = batch.users.tolist(), batch.weights.tolist(), batch.stamps.tolist()
    for event, user, weight, stamp in zip(events, *columns, strict=True):
        event.user, event.weight, event.timestamp = user, weight, stamp
    return fill(batch, events)


def fill(batch: Batch, entries: Iterable[object]) -> Batch:
    """Put each row's item, event or fault in place, keeping the errors of the rows already rejected."""
    entries, rejected = entries if isinstance(entries, np.ndarray) else objects(entries), batch.rows(REJECTED)
    entries[rejected] = batch.a[rejected]
    batch.a = entries
    return batch
