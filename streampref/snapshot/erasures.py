"""The record of forgets and merges, from which older checkpoints are erased. It holds no id."""

import hashlib
import secrets
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from streampref.core.types import Id

if TYPE_CHECKING:
    from streampref.learner import Learner

NOBODY = 0
SERIAL, USER, INTO = range(3)
"""The columns of a row: the first checkpoint to cover it, the user, and whom they were merged into. That is
`NOBODY` for a forget, and the user again to say that one of their earlier merges has been passed over."""


@dataclass(frozen=True)
class Erasures:
    """The rows are in the order learned. A user is a salted 64-bit hash."""

    salt: bytes = field(default_factory=lambda: secrets.token_bytes(16))
    rows: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.uint64))

    @cached_property
    def _hasher(self) -> hashlib.blake2b:
        return hashlib.blake2b(digest_size=8, salt=self.salt)

    def digest(self, user: Id) -> int:
        (hasher := self._hasher.copy()).update(str(user).encode("utf-8", "surrogatepass"))
        return int.from_bytes(hasher.digest())

    def ids_in(self, learner: "Learner", digests: Collection[int]) -> list[Id]:
        """Those of a learner's ids that have these digests, in a repeatable order."""
        ids = _ids(learner.to_state()) if digests else ()
        return list(dict.fromkeys(id_ for id_ in ids if self.digest(id_) in digests))

    def plus(self, serial: int, rows: Iterable[tuple[int, int]]) -> Self:
        added = np.array([(serial, *row) for row in rows], np.uint64).reshape(-1, 3)
        return replace(self, rows=np.concatenate([self.rows, added]))

    def after(self, serial: int) -> Self:
        """What has happened since that checkpoint."""
        return replace(self, rows=self.rows[self.rows[:, SERIAL] > serial])

    def has_forgets(self) -> bool:
        return bool((self.rows[:, INTO] == NOBODY).any())


def _ids(state: Any) -> Iterator[str]:
    """Of every saved `IdTable`, in any model. An item's does no harm, since only users are forgotten."""
    if isinstance(state, dict) and "is_integer" in state and "lengths" in state:
        text = state["text"].tobytes().decode("utf-8", "surrogatepass")
        yield from (text[start:stop] for start, stop in pairwise([0, *state["lengths"].cumsum().tolist()]))
    elif isinstance(state, dict | list):
        for part in state.values() if isinstance(state, dict) else state:
            yield from _ids(part)
