"""The record of forgets and merges, from which older checkpoints are erased. It holds no id."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from streampref.core.ids import IdTable
from streampref.core.types import Id

NOBODY = 0
SERIAL, USER, INTO, REPEAT = range(4)
"""The columns of a row: the first checkpoint to cover it; the user; whom they were merged into, or `NOBODY`
for a forget; and whether a rollback made it be learned a second time."""


@dataclass(frozen=True)
class Erasures:
    """The rows are in the order learned. A user is a salted 64-bit hash."""

    salt: bytes = field(default_factory=lambda: secrets.token_bytes(16))
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), np.uint64))

    def digest(self, user: Id) -> int:
        text = str(user).encode("utf-8", "surrogatepass")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8, salt=self.salt).digest())

    def ids_in(self, state: Any, digests: Container[int]) -> list[Id]:
        """Those of the ids in a learner's state that have these digests, in a repeatable order."""
        ids = dict.fromkeys(id_ for table in _id_tables(state) for id_ in table.rows)
        return [id_ for id_ in ids if self.digest(id_) in digests]

    def plus(self, serial: int, rows: Iterable[tuple[int, int, bool]]) -> Self:
        added = np.array([(serial, *row) for row in rows], np.uint64).reshape(-1, 4)
        return replace(self, rows=np.concatenate([self.rows, added]))

    def after(self, serial: int) -> Self:
        """What has happened since that checkpoint."""
        return replace(self, rows=self.rows[self.rows[:, SERIAL] > serial])

    def without_repeats(self) -> Self:
        return replace(self, rows=self.rows[self.rows[:, REPEAT] == 0])

    def has_forgets(self) -> bool:
        return bool((self.rows[:, INTO] == NOBODY).any())

    def trace(self) -> tuple[Counter[int], list[tuple[int, int]]]:
        """How often each user was forgotten, or merged into one who then was; and the other merges."""
        forgotten, merges = Counter[int](), []
        for user, into in self.rows[::-1, [USER, INTO]].tolist():
            if into == NOBODY or into in forgotten:
                forgotten[user] += 1
            else:
                merges.append((user, into))
        return forgotten, merges


def _id_tables(state: Any) -> Iterator[IdTable]:
    """Of every model, wherever it is. An item's id does no harm, since only users are forgotten."""
    if isinstance(state, dict) and "is_integer" in state and "lengths" in state:
        (table := IdTable(0)).restore(state)
        yield table
    elif isinstance(state, dict | list):
        for part in state.values() if isinstance(state, dict) else state:
            yield from _id_tables(part)
