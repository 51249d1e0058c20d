"""Rankings in long form, with a row for each item."""

import math
from itertools import groupby
from typing import Any

import numpy as np

from streampref.core.errors import EventError
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.events.batch import Batch, NoAnswerError
from streampref.events.schema import Event, Ranking
from streampref.events.tables.reader import reject_where
from streampref.events.tables.rows import Rows
from streampref.events.tables.surveys import Alternative, Block, Survey, changes, counts_in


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
        return items.cells(), self.numbers(batch, rows, "rank"), np.ones(len(rows), bool)

    def starts(self, block: Block, rows: Rows, question: list[Alternative]) -> np.ndarray | None:
        if "task" in self.roles:
            return super().starts(block, rows, question)
        return None if self._several else rows[self.roles.get("user")].changes(None)

    def order(self, block: Block, rows: Rows) -> np.ndarray:
        return block.answer

    def are_plain(self, block: Block, bounds: np.ndarray) -> np.ndarray:
        """All their items have different ranks."""
        rises = np.append(True, (block.answer[1:] > block.answer[:-1]) & (block.answer[1:] > 0))
        rises[bounds[:-1]] = True
        return counts_in(~rises, bounds) == 0

    def plain_events(self, block: Block, bounds: np.ndarray, items: list[list[Any]]) -> list[Any]:
        return [Ranking(items=ranked) for ranked in items]

    def event(self, question: list[Alternative], damaged: bool) -> Event:
        ranked = sorted((row for row in question if not math.isnan(row.answer)), key=lambda row: row.answer)
        if not ranked:
            raise NoAnswerError("no item of this ranking has a rank")
        if sum(row.answer <= 0 for row in ranked) > 1:
            raise EventError("several items have a rank below 1; an item that was not ranked has no rank")
        places = [[row.item for row in tied] for _, tied in groupby(ranked, lambda row: row.answer)]
        among = [row.item for row in question] if len(ranked) < len(question) else None
        return Ranking(items=[tied if len(tied) > 1 else tied[0] for tied in places], among=among)
