"""Conjoint and best-worst tasks in long form, with a row for each alternative."""

import string
from typing import Any

import numpy as np

from streampref.core.limits import MAX_ALTERNATIVES
from streampref.events.batch import Batch, objects
from streampref.events.schema import Pick
from streampref.events.tables.features import Feature, read_features, study_features
from streampref.events.tables.groups import Groups
from streampref.events.tables.labels import BLANK, DROP, UNKNOWN, YES_NO, Labels, yes_or_no
from streampref.events.tables.names import is_identifier, label
from streampref.events.tables.reader import are_faults, reject_where
from streampref.events.tables.rows import Column, Rows
from streampref.events.tables.surveys import Alternatives, Questions, Survey, changes

NO, YES, WORST = range(3)
CHOSEN = YES_NO | {"best": "yes", "most": "yes", "-1": "worst", "worst": "worst", "least": "worst"}
_ROWS_TO_BE_NUMBERED = 12
_POSITIONS = (list(map(str, range(MAX_ALTERNATIVES + 1))), string.ascii_lowercase)


class Tasks(Survey):
    def study(self) -> None:
        table, roles, header = self.table, self.roles, self.header
        self.layout = "long best-worst tasks" if "worst" in roles else "long tasks"
        self.find_respondent()
        for role in filter(roles.__contains__, ("chosen", "worst")):
            self.labels.append(Labels(table, roles[role], ("no", "yes", "worst"), CHOSEN))
        others = header.others()
        # An attribute may be called "availability" too, but then it has other levels than yes and no.
        if (at := roles.get("available")) is not None and at not in header.said:
            counts = table.tally(at)
            if (
                10 * sum(counts[text] for text in counts if label(text) not in {"blank", *YES_NO})
                > counts.total()
            ):
                others[header.names[at]] = roles.pop("available")
        within, between = self._variation([*others.values(), roles.get("weight")])
        # A product's weight differs within a task, and an answer's does not.
        if (
            (at := roles.get("weight")) is not None
            and at in within - header.said
            and header.keys[at] == "weight"
        ):
            others[header.names[at]] = roles.pop("weight")
        columns = {name: [others[name]] for name in sorted(others, key=others.__getitem__)}
        for feature in study_features(table, columns, self._shown):
            if feature.asked_for or not (feature.positions[0] in between - within or _numbers_rows(feature)):
                self.features.append(feature)
        self._ids = self._find_ids()
        if self._ids != roles.get("id"):
            roles.pop("id", None)
        table.holds_ids(self._ids)

    def _shown(self, rows: Rows) -> np.ndarray:
        return yes_or_no(rows[self.roles.get("available")]) != 0

    def _variation(self, positions: list[int | None]) -> tuple[set[int | None], set[int | None]]:
        """The columns that change within a task, and those that change between tasks."""
        keys = [self.roles.get("user"), self.roles.get("task")]
        within, between, first_name = np.zeros(len(positions), bool), np.zeros(len(positions), bool), None
        for number, (rows, changed) in enumerate(changes(self.table, keys + positions, self._shown)):
            starts = changed[0] | changed[1]
            if "task" not in self.roles and "item" in self.roles:
                first_name = first_name or rows[self.roles["item"]][0]
                starts |= rows[self.roles["item"]].cells() == first_name
            within |= changed[2:, ~starts].any(axis=1)
            starts[0] &= number > 0
            between |= changed[2:, starts].any(axis=1)
        return set(objects(positions)[within]), set(objects(positions)[between])

    def _find_ids(self) -> int | None:
        """The column of the items' ids. Beside features, 1, 2, 3 in tasks of three are only positions."""
        item, id_, said = self.roles.get("item"), self.roles.get("id"), self.header.said
        if id_ in said:
            return id_
        names = self.table.tally(item).keys() - {""} if item is not None else set()
        if not are_positions(names) or len(names) > self._longest_task():
            return item
        if id_ is not None and item not in said:
            (ids,) = study_features(self.table, {"id": [id_]})
            if not ids.rises(_ROWS_TO_BE_NUMBERED):
                return id_
        if item is not None and self.features:
            self.roles["position"] = item
        return None if self.features else item

    def _longest_task(self) -> int:
        longest = so_far = 0
        for rows, changed in changes(self.table, [self.roles.get("user"), self.roles.get("task")]):
            sizes = np.diff([-so_far, *np.flatnonzero(changed.any(axis=0)), len(rows)])
            longest, so_far = max(longest, sizes.max()), sizes[-1]
        return longest

    def alternatives(self, batch: Batch, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (answers, *others), flags = self.codes(batch, rows), rows[self.roles.get("available")]
        for worst in others:
            reject_where(batch, (answers == YES) & (worst > NO), "this row is both the best and the worst")
            answers = np.where(worst > NO, WORST, answers)
        shown = yes_or_no(flags)
        reject_where(batch, shown == UNKNOWN, lambda row: f"available is {flags[row]!r:.60}, not 1 or 0")
        return read_features(self.features, rows, rows[self._ids].cells()), answers, shown != 0

    def starts(self, rows: Alternatives) -> np.ndarray:
        """Without a task column, each task of a user begins with the same item."""
        starts = super().starts(rows)
        if "task" in self.roles:
            return starts
        first_names = rows.names[np.flatnonzero(starts)[np.cumsum(starts) - 1]]
        return starts | ((rows.names == first_names) & rows.names.astype(bool))

    def events(self, questions: Questions) -> list[Any]:
        rows = questions.alternatives
        best, worst = questions.count(rows.labels == YES), questions.count(rows.labels == WORST)
        questions.drop(questions.count((rows.labels == DROP) & rows.shown) > 0)
        hint = "" if "task" in self.roles else ", so name the tasks' column, as in --columns task=question"
        too_many = "{} rows of this task are {}; at most one can be" + hint
        questions.reject(best > 1, lambda at: too_many.format(best[at], "chosen"))
        questions.reject(worst > 1, lambda at: too_many.format(worst[at], "the worst"))
        blank = questions.count((rows.labels == BLANK) & rows.shown) > 0
        unanswered = (best == 0) & (blank | (worst > 0) | ("worst" in self.roles))
        questions.reject(unanswered, "this task was not answered", unanswered=True)
        beside_lone_row = (questions.previous_sizes == 1) | (questions.next_sizes == 1)
        questions.reject(
            (best == 0) & (questions.damaged | beside_lone_row),
            "no row of this task is chosen, and a line beside them could not be read",
        )
        items, labels = np.where(rows.shown, rows.items, None), rows.labels  # type: ignore[call-overload]
        if "position" in self.roles:  # The same task, however the table is sorted
            names = Column.of_texts(name or "" for name in rows.names.tolist())
            places = {name: at for at, name in enumerate(sorted(names.texts, key=_by_position))}
            order = questions.order(np.array([places[name] for name in names.texts])[names.codes])
            items, labels = items[order], labels[order]
        return picks(questions.batch, questions, items, labels == YES, labels == WORST)


def _by_position(name: str) -> tuple[int, str]:
    return len(name), name


def _numbers_rows(feature: Feature) -> bool:
    return feature.rises(_ROWS_TO_BE_NUMBERED) or (feature.numeric and is_identifier(feature.name))


def are_positions(names: set[str]) -> bool:
    """Whether these could be where each alternative stood: 1, 2, 3 or A, B, C."""
    allowed = ({*series[: len(names) + 1]} for series in _POSITIONS)
    return any(all(label(name) in series for name in names) for series in allowed)


def picks(batch: Batch, tasks: Groups, items: np.ndarray, best: np.ndarray, worst: np.ndarray) -> list[Pick]:
    """From the tasks' alternatives, of which those that were not shown are empty. Faults go to `batch`."""
    faulty, filled = are_faults(items), items.astype(bool)
    culprits = tasks.first(faulty)
    for at in np.flatnonzero(faulty[culprits]).tolist():
        batch.reject(at, items[culprits[at]])
    reject_where(
        batch,
        tasks.count((best | worst) & ~filled) > 0,
        "an alternative that was not available, or is empty, is marked as the answer",
    )
    marked = np.empty((2, len(batch)), object)
    for own, rows in zip(marked, (best, worst), strict=True):
        own[tasks.owners[rows]] = items[rows]
    return [
        Pick(chosen=chosen, worst=last, among=among)
        for chosen, last, among in zip(*marked.tolist(), tasks.lists(items, filled), strict=True)
    ]
