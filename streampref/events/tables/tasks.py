"""Conjoint and best-worst tasks in long form, with a row for each alternative."""

import string
from typing import Any

import numpy as np

from streampref.core.errors import EventError
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.events.batch import Batch, NoAnswerError, objects
from streampref.events.schema import Event, Pick
from streampref.events.tables.features import Feature, read_features, study_features
from streampref.events.tables.labels import BLANK, DROP, UNKNOWN, YES_NO, Labels, yes_or_no
from streampref.events.tables.names import is_identifier, label
from streampref.events.tables.reader import reject_where
from streampref.events.tables.rows import Rows
from streampref.events.tables.surveys import Alternative, Block, Survey, changes, counts_in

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

    def answers(self, batch: Batch, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (answers, *others), flags = self.codes(batch, rows), rows[self.roles.get("available")]
        for worst in others:
            reject_where(batch, (answers == YES) & (worst > NO), "this row is both the best and the worst")
            answers = np.where(worst > NO, WORST, answers)
        shown = yes_or_no(flags)
        reject_where(batch, shown == UNKNOWN, lambda row: f"available is {flags[row]!r:.60}, not 1 or 0")
        return read_features(self.features, rows, rows[self._ids].cells()), answers, shown != 0

    def order(self, block: Block, rows: Rows) -> np.ndarray | None:
        if "position" not in self.roles:
            return None
        names = rows[self.roles["item"]]
        places = {name: at for at, name in enumerate(sorted({*names.texts}, key=_by_position))}
        return np.array(list(map(places.get, names.texts)))[names.codes]

    def are_plain(self, block: Block, bounds: np.ndarray) -> np.ndarray:
        best, worst, dropped = (counts_in(block.answer == code, bounds) for code in (YES, WORST, DROP))
        none = (counts_in(block.answer != NO, bounds) == 0) & ("worst" not in self.roles)
        return ((best == 1) & (worst <= 1) & (dropped == 0)) | none

    def plain_events(self, block: Block, bounds: np.ndarray, items: list[list[Any]]) -> list[Any]:
        marked = np.empty((2, len(items)), object)
        for own, code in zip(marked, (YES, WORST), strict=True):
            rows = np.flatnonzero(block.answer == code)
            own[bounds.searchsorted(rows, "right") - 1] = block.item[rows]
        return [
            Pick(chosen=best, worst=worst, among=among)
            for best, worst, among in zip(*marked.tolist(), items, strict=True)
        ]

    def event(self, question: list[Alternative], damaged: bool) -> Event | None:
        answers = [row.answer for row in question if row.shown or row.answer > NO]
        if DROP in answers:
            return None
        hint = "" if "task" in self.roles else ", so name the tasks' column, as in --columns task=question"
        for answer, word in ((YES, "chosen"), (WORST, "the worst")):
            if (count := answers.count(answer)) > 1:
                raise EventError(f"{count} rows of this task are {word}; at most one can be{hint}")
        if YES not in answers and (BLANK in answers or WORST in answers or "worst" in self.roles):
            raise NoAnswerError("this task was not answered")
        if YES not in answers and damaged:
            raise EventError("no row of this task is chosen, and a line beside them could not be read")
        if len({row.weight for row in question if row.shown} - {1.0}) > 1:
            raise EventError("the rows of this task have different weights")
        if "position" in self.roles:  # The same task, however the table is sorted
            question = sorted(question, key=lambda row: _by_position(row.name or ""))
        places = {row.answer: at for at, row in enumerate(question)}
        return pick([row.item if row.shown else None for row in question], places.get(YES), places.get(WORST))


def _by_position(name: str) -> tuple[int, str]:
    return len(name), name


def _numbers_rows(feature: Feature) -> bool:
    return feature.rises(_ROWS_TO_BE_NUMBERED) or (feature.numeric and is_identifier(feature.name))


def are_positions(names: set[str]) -> bool:
    """Whether these could be where each alternative stood: 1, 2, 3 or A, B, C."""
    return any({*map(label, names)} <= {*series[: len(names) + 1]} for series in _POSITIONS)


def pick(items: list[Any], chosen: int | None, worst: int | None = None) -> Pick:
    """From a task's alternatives, of which those that were not shown are empty."""
    for item in items:
        if isinstance(item, EventError):
            raise item
    best, last = None if chosen is None else items[chosen], None if worst is None else items[worst]
    if not ((best or chosen is None) and (last or worst is None)):
        raise EventError("an alternative that was not available, or is empty, is marked as the answer")
    return Pick(chosen=best, worst=last, among=list(filter(None, items)))
