"""The record of forgets and merges, from which older checkpoints are erased. It holds no id."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np

from streampref.core.types import Id

NOBODY = 0
SERIAL, USER, INTO = range(3)
"""The columns of a row: the first checkpoint to cover it, the user, and whom they were merged into. That is
`NOBODY` for a forget."""
Merges: TypeAlias = dict[int, set[int]]
"""For each user, the guests who were merged into them."""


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

    def ids_in(self, state: Any, digests: Container[int]) -> list[Id]:
        """Those of the ids in a learner's state that have these digests, in a repeatable order."""
        return list(dict.fromkeys(id_ for id_ in _ids(state) if self.digest(id_) in digests))

    def plus(self, serial: int, rows: Iterable[tuple[int, int]]) -> Self:
        added = np.array([(serial, *row) for row in rows], np.uint64).reshape(-1, 3)
        return replace(self, rows=np.concatenate([self.rows, added]))

    def after(self, serial: int) -> Self:
        """What has happened since that checkpoint."""
        return replace(self, rows=self.rows[self.rows[:, SERIAL] > serial])

    def has_forgets(self) -> bool:
        return bool((self.rows[:, INTO] == NOBODY).any())

    def trace(self, earlier: Merges) -> tuple[Counter[int], Merges]:
        """How often each user was forgotten, or merged into one who then was; and the other merges.

        The `earlier` merges came before all the rows.
        """
        forgotten, merges = Counter[int](), {host: set(guests) for host, guests in earlier.items()}
        later = []
        for user, into in self.rows[::-1, [USER, INTO]].tolist():
            if into == NOBODY or into in forgotten:
                forgotten[user] += 1
            else:
                later.append((user, into))
        forgotten.update(take_guests(set(forgotten), [merges]))
        for user, into in later:
            merges.setdefault(into, set()).add(user)
        return forgotten, merges


def take_guests(hosts: set[int], merges: list[Merges]) -> set[int]:
    """All who were merged into these users, also through others. Those merges are removed."""
    guests = set[int]()
    while hosts := {guest for some in merges for host in hosts for guest in some.pop(host, ())}:
        guests |= hosts
    return guests


def _ids(state: Any) -> Iterator[str]:
    """Of every saved `IdTable`, in any model. An item's does no harm, since only users are forgotten."""
    if isinstance(state, dict) and "is_integer" in state and "lengths" in state:
        text = state["text"].tobytes().decode("utf-8", "surrogatepass")
        yield from (text[start:stop] for start, stop in pairwise([0, *state["lengths"].cumsum().tolist()]))
    elif isinstance(state, dict | list):
        for part in state.values() if isinstance(state, dict) else state:
            yield from _ids(part)
