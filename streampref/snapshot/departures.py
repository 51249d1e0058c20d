"""A shard's recent forgets and merges, by which a message that is sent again brings nobody back.

Users are digests. The time of an event from Kafka is the latest timestamp that the shard had read with it, so
that it follows all that was read before it, whatever the producers' clocks say. Any other's is the present.
"""

import time
from collections import defaultdict
from typing import Any

import numpy as np

from streampref.snapshot.erasures import NOBODY

KEPT_DAYS, MOST_KEPT = 30, 1_000_000
"""The days are more than a topic usually keeps its dead letters."""
_USER, _TIME, _INTO, _NOTED = range(4)


class Departures:
    def __init__(self, saved: dict[str, Any] | None) -> None:
        self._rows = saved["rows"] if saved else np.zeros((4, 0), np.uint64)
        """(columns, events), sorted by user, and each user's in the order learned."""
        self.dropped_to: int = saved["dropped_to"] if saved else -2
        """The time of the last that is no longer kept. Kafka's least is -1."""
        self.wanted = saved is not None
        """Nothing is kept until some message may be sent again."""
        self.from_kafka = False
        """The consumer notes them itself, with their times."""
        self._unsaved: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def note(self, user: int, when: int, into: int) -> None:
        self._unsaved[user].append((when, into))

    def holder(self, user: int, since: int) -> int:
        """Who now has what the user did at that time: `NOBODY` if they, or the id, have been forgotten."""
        if any(when >= since and into == NOBODY for when, into in self._of(user)):
            return NOBODY
        followed = set()
        while later := [one for one in self._of(user) if one[0] >= since and (user, one) not in followed]:
            followed.add((user, later[0]))
            since, user = later[0]
        return user

    def to_state(self) -> dict[str, Any] | None:
        return {"rows": self._rows, "dropped_to": self.dropped_to} if self.wanted else None

    def settle(self) -> None:
        """Before a checkpoint: take in the new ones, and drop the old."""
        now = int(time.time())
        added = [(user, *one, now) for user, own in self._unsaved.items() for one in own if self.wanted]
        rows = np.hstack([self._rows, np.array(added, np.uint64).reshape(-1, 4).T])
        old = rows[_NOTED] < now - KEPT_DAYS * 86_400
        if len(old) > MOST_KEPT:
            old[np.lexsort(rows[[_TIME, _NOTED]])[:-MOST_KEPT]] = True
        if old.any():  # a timestamp from the future must not bar every copy until then
            last = min(int(rows[_TIME, old].max()), 1000 * (int(rows[_NOTED, old].max()) + 1))
            self.dropped_to, rows = max(self.dropped_to, last), rows[:, ~old]
        self._rows = np.ascontiguousarray(rows[:, np.argsort(rows[_USER], kind="stable")])
        self._unsaved.clear()

    def _of(self, user: int) -> list[tuple[int, int]]:
        users, key = self._rows[_USER], np.uint64(user)
        own = self._rows[_TIME : _INTO + 1, users.searchsorted(key) : users.searchsorted(key, "right")]
        return [*map(tuple, own.T.tolist()), *self._unsaved.get(user, ())]
