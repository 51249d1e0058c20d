"""Rankings in long form, with a row for each item."""

from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from streampref.core.limits import MAX_ALTERNATIVES
from streampref.events.batch import Batch
from streampref.events.schema import Ranking
from streampref.events.tables.reader import reject_where
from streampref.events.tables.rows import Rows
from streampref.events.tables.surveys import Alternatives, Questions, Survey, changes


class Rankings(Survey):
    layout, noun = "rankings", "ranking"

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

    def alternatives(self, batch: Batch, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        items = rows[self.roles["item"]]
        reject_where(batch, items.empty(), "item is empty")
        batch.values = self.numbers(batch, rows, "rank")
        return items.cells(), np.zeros(len(rows), int), np.ones(len(rows), bool)

    def starts(self, rows: Alternatives) -> np.ndarray:
        """Without a task column, a user's next ranking begins with the same item, or at rank 1 again."""
        starts = super().starts(rows)
        if self._several:
            names, ranks, first = rows.names.tolist(), rows.values.tolist(), 0
            for row, new_user in enumerate(starts.tolist()):
                same_item = names[row] is not None and names[row] == names[first]
                if new_user or same_item or ranks[first] == ranks[row] == 1 != ranks[row - 1]:
                    starts[row], first = True, row
        return starts

    def events(self, questions: Questions) -> list[Any]:
        rows = questions.alternatives
        order = questions.order(rows.values)
        ranks = rows.values[order]
        ranked = ~np.isnan(ranks)
        questions.reject(questions.count(ranked) == 0, "no item of this ranking has a rank", unanswered=True)
        questions.reject(
            questions.count(ranks <= 0) > 1,
            "several items have a rank below 1; an item that was not ranked has no rank",
        )
        events = [Ranking(items=items) for items in questions.lists(rows.items[order], ranked)]
        for at in np.flatnonzero(questions.count(~ranked)).tolist():
            events[at].among = rows.items[questions.rows(at)].tolist()
        for at in np.flatnonzero(questions.repeat(ranks)).tolist():
            pairs = zip(ranks[questions.rows(at)].tolist(), events[at].items, strict=False)
            places: list[Any] = [[item for _, item in tied] for _, tied in groupby(pairs, itemgetter(0))]
            events[at].items = [tied if len(tied) > 1 else tied[0] for tied in places]
        return events
