"""Users and their events: everything in the window, and a bounded history of each user beyond it.

Events live in one pool. Each links to the same user's event before it, so that a user's history is
read, merged or erased without touching anyone else's. Event 0 is no event, and user 0 holds the
events that came without a user. A learner adds its own fields to both kinds of record.
"""

from typing import NamedTuple

import numpy as np

from streampref.core.arrays import grown
from streampref.core.codec import dump, records_from, require, require_within
from streampref.core.ids import IdTable
from streampref.core.jit import kernel
from streampref.core.jit.simd import prefetch
from streampref.core.types import State

_ROOM, _CURSORS = 4096, 32
USER = np.dtype([("last_seen", "i8"), ("newest", "i4"), ("count", "i4")])
_POOL = np.dtype([("clock", "i8"), ("used", "i8"), ("free", "i8")])


class Log(NamedTuple):
    """The arrays of a `History`, as kernels take them."""

    users: np.ndarray  # (users,) records: last_seen, newest, count, then the learner's fields
    events: np.ndarray  # (events,) records: time, older, then the learner's fields
    pool: np.ndarray  # (1,) record: clock (events so far), used, free


@kernel
def append(log: Log, user: int) -> int:
    """Link a new event to `user`, tick the clock, and return the event for the caller to fill."""
    pool, person = log.pool[0], log.users[user]
    if pool.free:
        event = pool.free
        pool.free = log.events[event].older
    else:
        pool.used += 1
        event = pool.used
    pool.clock += 1
    log.events[event].time, log.events[event].older = pool.clock, person.newest
    person.newest, person.last_seen = event, pool.clock
    person.count += 1
    return event


@kernel
def _release(log: Log, event: int) -> None:
    """Erase a chain of events and give it back to the pool."""
    pool = log.pool[0]
    while event:
        older = log.events[event].older
        log.events[event] = log.events[0]
        log.events[event].older, pool.free = pool.free, event
        event = older


@kernel
def erase(log: Log, users: np.ndarray) -> None:
    """Blank these users' records and free their events."""
    for user in users:
        _release(log, log.users[user].newest)
        log.users[user] = log.users[len(log.users) - 1]


@kernel
def interleave(log: Log, source: int, target: int) -> None:
    """Move the events of one user into another's chain, in order of time."""
    events, giver, taker = log.events, log.users[source], log.users[target]
    first, second, last = giver.newest, taker.newest, 0
    while first or second:
        if events[first].time < events[second].time:
            first, second = second, first
        if last:
            events[last].older = first
        else:
            taker.newest = first
        last, first = first, events[first].older
    taker.count += giver.count
    taker.last_seen = max(taker.last_seen, giver.last_seen)
    giver.newest = giver.count = 0


@kernel
def trim_user(log: Log, user: int, since: int, keep: int) -> None:
    """Drop the events up to time `since` that are not among the last `keep` of a user who has some."""
    last, count = log.users[user].newest, 1
    event = log.events[last].older
    while event and (count < keep or log.events[event].time > since):
        last, event, count = event, log.events[event].older, count + 1
    log.events[last].older, log.users[user].count = 0, count
    _release(log, event)


@kernel
def _trim(log: Log, users: np.ndarray, since: int, keep: int) -> None:
    for user in users:
        trim_user(log, user, since, keep)


@kernel
def _prefetch_chains(log: Log, users: np.ndarray, since: int, cursors: np.ndarray) -> None:
    """Walk these users' chains side by side, so that their waits for memory overlap."""
    for place in range(len(users)):
        cursors[place] = log.users[users[place]].newest
    walking = len(users)
    while walking > 1:
        kept = 0
        for place in range(walking):
            event = log.events[cursors[place]]
            if event.time > since:
                cursors[kept] = event.older
                prefetch(log.events, event.older)
                kept += 1
        walking = kept


@kernel
def _gather(
    log: Log, users: np.ndarray, since: int, out: np.ndarray, starts: np.ndarray, cursors: np.ndarray
) -> None:
    """Copy the events after time `since` into `out`, from its end backwards.

    users (n,); out (enough,) records, overwritten; starts (n + 1,), overwritten with each user's first place.
    cursors (_CURSORS,) is scratch.
    """
    place = starts[len(users)] = len(out)
    for index in range(len(users) - 1, -1, -1):
        if (len(users) - 1 - index) % _CURSORS == 0:
            _prefetch_chains(log, users[max(index + 1 - _CURSORS, 0) : index + 1], since, cursors)
        event = log.users[users[index]].newest
        while log.events[event].time > since:
            place -= 1
            out[place] = log.events[event]
            event = log.events[event].older
        starts[index] = place


def latest(log: Log, user: int, most: int) -> np.ndarray:
    """A copy of a user's last events, newest first."""
    older, chain = log.events["older"], [log.users["newest"].item(user)]
    while chain[-1] and len(chain) <= most:
        chain.append(older.item(chain[-1]))
    return log.events[chain[:-1]]


class Window(NamedTuple):
    """A copy of the events in the window, user by user, each user's oldest first."""

    users: np.ndarray  # (n,) rows, ascending
    starts: np.ndarray  # (n + 1,) the events of users[i] are events[starts[i] : starts[i + 1]]
    events: np.ndarray  # records


class History:
    """Owns the user ids and the `Log`. A method that may grow the arrays replaces `log`."""

    def __init__(
        self, event_fields: list, user_fields: list, max_users: int, window: int | None, keep: int
    ) -> None:
        self.size, self.keep = window, keep
        self.ids = IdTable(max_users)
        self.log = Log(
            np.zeros(_ROOM, [*USER.descr, *user_fields]),
            np.zeros(_ROOM, [("time", "i8"), ("older", "i4"), *event_fields]),
            np.zeros(1, _POOL),
        )
        self._numbers = self.log.pool.view(np.int64)  # quicker to read than a record

    @property
    def clock(self) -> int:
        return self._numbers.item(0)

    @property
    def window_start(self) -> int:
        """Events up to this time have left the window."""
        return 0 if self.size is None else max(self.clock - self.size, 0)

    def reserve(self, count: int) -> None:
        """Make room for `count` more events, and as many more users."""
        users, events, pool = self.log
        # The last user record stays blank, for `erase` to copy.
        users = grown(users, len(self.ids.ids) + count + 1)
        events = grown(events, int(pool["used"][0]) + count + 1)
        if users is not self.log.users or events is not self.log.events:
            self.log = Log(users, events, pool)

    def trim(self) -> None:
        """Free the events that neither the window nor a user's own history needs."""
        long = np.flatnonzero(self.log.users["count"][: len(self.ids.ids)] > self.keep)
        _trim(self.log, long, self.window_start, self.keep)

    def window(self, since: int | None = None) -> Window:
        """With `since`, the events that are held from after that time instead."""
        since, records = self.window_start if since is None else since, self.log.users[: len(self.ids.ids)]
        users = np.flatnonzero(records["last_seen"] > since)
        users = users[records["count"][users] > 0]
        return self._gathered(users, since, min(self.clock - since, self.log.pool["used"][0]))

    def held(self, users: np.ndarray) -> Window:
        """All that is kept of some users' events, in the window or not."""
        return self._gathered(users, 0, self.log.users["count"][users].sum())

    def everything(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Each event that is held, oldest first, with its user's row."""
        users, starts, events = self.held(np.arange(rows))
        order = np.argsort(events["time"], kind="stable")
        return np.repeat(users, np.diff(starts))[order], events[order]

    def _gathered(self, users: np.ndarray, since: int, most: int) -> Window:
        events, starts = np.empty(most, self.log.events.dtype), np.empty(len(users) + 1, int)
        _gather(self.log, users, since, events, starts, np.empty(_CURSORS, int))
        active = np.append(np.diff(starts) > 0, True)
        return Window(users[active[:-1]], starts[active] - starts[0], events[starts[0] :])

    def to_state(self) -> State:
        users, events, pool = self.log
        return {
            "ids": self.ids.to_state(),
            "users": dump(users[: len(self.ids.ids)]),
            "events": dump(events[: pool["used"][0] + 1]),
            "pool": dump(pool),
        }

    def restore(self, state: State) -> None:
        self.ids.restore(state["ids"])
        self.log = Log(
            records_from(state["users"], self.log.users.dtype, _ROOM),
            records_from(state["events"], self.log.events.dtype, _ROOM),
            records_from(state["pool"], _POOL),
        )
        users, events, pool = self.log
        self._numbers = pool.view(np.int64)
        used = int(pool["used"][0])
        require("events", used == len(state["events"]["time"]) - 1 and len(self.ids.ids) < len(users))
        for links in (pool["free"], users["newest"], users["count"], events["older"][: used + 1]):
            require_within("links between events", links, used)
        for times in (events["time"][: used + 1], users["last_seen"]):
            require_within("times", times, max(self.clock, 1))
        require("times", self.clock >= used and events["time"][0] == 0)
