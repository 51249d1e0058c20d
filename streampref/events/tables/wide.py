"""Tasks in wide form, in which one row has the attributes of all the alternatives."""

import numpy as np

from streampref.events.batch import OTHER, Batch
from streampref.events.tables.features import read_features, study_features
from streampref.events.tables.groups import Groups
from streampref.events.tables.labels import BLANK, DROP, UNKNOWN, Labels, yes_or_no
from streampref.events.tables.names import label, listed
from streampref.events.tables.reader import Reader, fill_answers, reject_where
from streampref.events.tables.rows import Rows
from streampref.events.tables.sides import Sides
from streampref.events.tables.table import Table
from streampref.events.tables.tasks import are_positions, picks

_NONE = dict.fromkeys(("none", "neither", "noneofthese", "nochoice", "optout"), "none")
_NOUNS = ("", "alt", "alternative", "option", "choice", "concept", "item")


class WideTasks(Reader):
    def __init__(self, table: Table, sides: Sides) -> None:
        self._sides = sides
        super().__init__(table)

    def study(self) -> None:
        sides, roles = self._sides, self.roles
        self.layout = f"wide {'best-worst ' * ('worst' in roles)}tasks among {listed(sides.names, 12)}"
        self._flags, self._items = sides.take("available"), sides.take("item")
        self.side_columns = [*self._flags, *self._items]
        self.table.holds_ids(*self._items)
        roles.pop("available", None)
        if "id" in roles:
            roles.setdefault("user", roles.pop("id"))
        usual = _NONE | {noun + label(side): side for noun in _NOUNS for side in sides.names}
        self.labels = [
            Labels(self.table, roles[role], sides.names, usual, "none", self._items)
            for role in ("chosen", "worst")
            if role in roles
        ]
        self.features = study_features(self.table, sides.columns, lambda rows: self._available(rows) != 0)
        self._named = not (self.features and are_positions(set(sides.names)))

    def _available(self, rows: Rows) -> np.ndarray:
        return np.stack([yes_or_no(rows[at]) for at in self._flags], axis=1)

    def read(self, rows: Rows) -> Batch:
        batch, available = self.start(OTHER, rows), self._available(rows)
        reject_where(batch, (available == UNKNOWN).any(axis=1), "an availability is not 1 or 0")
        answers = self.codes(batch, rows)
        reject_where(batch, answers[0] == BLANK, "this task was not answered", unanswered=True)
        ids = np.stack([rows[at].cells() for at in self._items], axis=1)
        by_title = [self._named and at is None for at in self._items]
        ids[:, by_title] = np.array(self._sides.names, object)[by_title]
        items = read_features(self.features, rows, ids)
        # With no flag to say otherwise, an alternative whose cells are all empty was not shown.
        empty = (items == ids) & (available == BLANK) & by_title if self.features else False
        items[(available == 0) | empty] = None
        size, width = items.shape
        best = answers[0][:, None] == np.arange(width)
        worst = answers[1][:, None] == np.arange(width) if answers[1:] else np.zeros_like(best)
        events = picks(batch, Groups(width * np.arange(size + 1)), items.ravel(), best.ravel(), worst.ravel())
        return fill_answers(batch, events)[answers[0] != DROP]
