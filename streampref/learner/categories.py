"""A learner for each value of a column, such as an arena's category."""

import copy
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from streampref.core.errors import SourceError
from streampref.core.limits import MAX_CATEGORIES
from streampref.core.types import State
from streampref.events import Forget, ItemUpdate, Merge, UserUpdate
from streampref.events.batch import OTHER, REJECTED, Batch

if TYPE_CHECKING:
    from streampref.learner.learner import Learner


class Categories:
    """Each is the learner that its own answers would give, with every update of an item or a user."""

    def __init__(self, column: str, blank: "Learner") -> None:
        self.column = column
        self.learners: dict[str, Learner] = {}
        self.uncategorised = 0  # answers, since this object was made
        self._blank = blank  # has only the updates, and each new category starts as its copy

    def everyone(self) -> list["Learner"]:
        """Those to tell of an update."""
        return [self._blank, *self.learners.values()]

    def learn(self, batch: Batch, learn_overall: Callable[[Batch], np.ndarray]) -> np.ndarray:
        """The overall learner passes updates on as it meets them, so the answers before one must be in."""
        updates, rows = np.zeros(len(batch), bool), batch.rows(OTHER)
        updates[rows] = [isinstance(one, ItemUpdate | UserUpdate | Merge | Forget) for one in batch.a[rows]]
        names = self._names(batch.categories[~updates & (batch.kinds != REJECTED)].tolist())
        predictions = np.empty(len(batch), object)
        for start, stop in pairwise([0, *np.flatnonzero(updates[1:] > updates[:-1]) + 1, len(batch)]):
            predictions[start:stop] = learn_overall(run := batch[start:stop])
            for name, own in self._parted(run[~updates[start:stop] & (run.kinds != REJECTED)], names):
                if name not in self.learners:
                    self.learners[name] = copy.deepcopy(self._blank)
                self.learners[name].process_batch(own)
        return predictions

    def _names(self, cells: list[Any]) -> dict[str, str]:
        """Each value's category. Those that differ only in case or Unicode form take the first's spelling."""
        known = {_folded(name): name for name in self.learners}
        values = (value for cell in dict.fromkeys(cells) for value in cell or ())
        names = {value: known.setdefault(_folded(value), value) for value in values}
        if len(known) > MAX_CATEGORIES:
            raise SourceError(
                f"--by {self.column} has more than {MAX_CATEGORIES} values, such as "
                f"{list(known.values())[MAX_CATEGORIES]!r:.60}; join the rare ones, or leave them empty"
            )
        return names

    def _parted(self, answers: Batch, names: dict[str, str]) -> Iterator[tuple[str, Batch]]:
        by_cell, by_name = defaultdict(list), defaultdict[str, list[int]](list)
        for row, cell in enumerate(answers.categories.tolist()):
            by_cell[cell or ()].append(row)
        for cell, rows in by_cell.items():
            for name in dict.fromkeys(map(names.__getitem__, cell)):
                by_name[name] += rows
        self.uncategorised += len(by_cell[()])
        return ((name, answers[np.sort(rows)]) for name, rows in by_name.items())

    def to_state(self) -> State:
        states = [learner.to_state() for learner in self.everyone()]
        return {"column": self.column, "names": list(self.learners), "learners": states}

    @classmethod
    def from_state(cls, state: State, load: Callable[[State], "Learner"]) -> "Categories":
        blank, *learners = map(load, state["learners"])
        categories = cls(str(state["column"]), blank)
        categories.learners = dict(zip(state["names"], learners, strict=True))
        return categories


def _folded(value: str) -> str:
    return unicodedata.normalize("NFKC", value).casefold()
