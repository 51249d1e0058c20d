"""What a shard remembers so that it can be rolled back, and how it then learns its stream a second time.

A restored checkpoint has been erased of everyone who was forgotten since. Their events are still in the
source, so those are left out too, until the forget is met again: the user may have come back after it.
"""

from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from streampref.core.checks import check_id
from streampref.core.errors import EventError
from streampref.core.types import Id, State
from streampref.events import Forget, Merge
from streampref.events.batch import OTHER, Batch
from streampref.snapshot.erasures import NOBODY, Erasures
from streampref.snapshot.stretches import Period, Span

if TYPE_CHECKING:
    from streampref.learner import Learner


class Detour(msgspec.Struct, omit_defaults=True):
    """What rollbacks have left to do. Users are digests."""

    stretches: list[Span | Period] = []
    horizon: dict[str, int] = {}
    """How far each log had been read, while the state is behind that. What lies before it has been *seen*."""
    barred: dict[int, int] = {}
    """The users whose seen events are left out, and how many of their forgets are still to be met."""
    undone_merges: set[tuple[int, int]] = set()
    passed_merges: set[tuple[int, int]] = set()
    """Merges still to be met again, and those passed over. To forget the user is to forget that guest."""
    closed: dict[str, int] = {}
    """Item events that were forwarded from these partitions, from these offsets on, have been undone."""

    @classmethod
    def of(cls, recovery: State | None) -> Self:
        return msgspec.convert(recovery["detour"] if recovery else {}, cls, str_keys=True)


class Recovery:
    def __init__(self, state: State | None = None) -> None:
        self.erasures = Erasures(bytes.fromhex(state["salt"]), state["erasures"]) if state else Erasures()
        self.detour = Detour.of(state)
        self.forgotten: list[Id] = []
        """Since the last checkpoint. This is never saved."""
        self._unsaved: list[tuple[int, int, bool]] = []
        self._coming: deque[tuple[int, int, bool]] = deque()
        """The forgets that `sift` let through, in order with the merges that it passed over."""

    def to_state(self) -> State:
        detour = msgspec.to_builtins(self.detour, str_keys=True, order="deterministic")
        return {"salt": self.erasures.salt.hex(), "erasures": self.erasures.rows, "detour": detour}

    def witness(self, learner: "Learner", user: Id, into: Id | None) -> None:
        """The learner is about to merge `user` into another, or else to forget them."""
        who, detour = self._digest(user), self.detour
        if into is None and who:
            repeat = self._catch_up_with(who)
            if repeat is None:
                self._bar(who)
            self._unsaved.append((who, NOBODY, bool(repeat)))
            self.forgotten.append(user)
            # An undone merge lies before a new forget, but may lie after one that is met again.
            self._forget_guests(learner, who, [detour.passed_merges] + [detour.undone_merges] * (not repeat))
        elif who and (new := self._digest(into)) and new != who:
            self._unsaved.append((who, new, (who, new) in detour.undone_merges))
            detour.undone_merges.discard((who, new))
            detour.passed_merges |= {(guest, new) for guest, host in detour.passed_merges if host == who}

    def sift(self, batch: Batch, seen: np.ndarray, passed: np.ndarray) -> np.ndarray:
        """Which rows to learn, given which have been seen and which lie in a stretch. Forgets always are."""
        others, users, barred = batch.rows(OTHER), batch.users.copy(), self.detour.barred
        users[others] = [getattr(event, "user", None) for event in batch.a[others]]
        keep, watched = ~passed, np.zeros(len(batch), bool)
        watched[others] = [isinstance(event, Forget | Merge) for event in batch.a[others]]
        for row in np.flatnonzero(watched | (seen & keep & bool(barred))).tolist():
            event, who = batch.a[row], self._digest(users[row])
            is_barred = bool(seen[row]) and who in barred
            if isinstance(event, Forget):
                keep[row] = True
                self._coming.append((who, NOBODY, is_barred))
                if is_barred:
                    self._lift(who)
                elif not seen[row]:
                    self._bar(who)
            elif is_barred:
                keep[row] = False
                if isinstance(event, Merge):
                    self._lift(self._digest(event.old))
            elif passed[row] and who:
                self._coming.append((self._digest(event.old), who, False))
        return keep

    def settle(self, serial: int, reached: Mapping[str, int]) -> None:
        """The checkpoint `serial` is about to be written, with each log read as far as `reached`."""
        self._catch_up_with(None)
        self.erasures, self._unsaved = self.erasures.plus(serial, self._unsaved), []
        detour, self.forgotten = self.detour, []
        detour.horizon = {log: end for log, end in detour.horizon.items() if reached.get(log, 0) < end}
        if not detour.horizon:
            detour.passed_merges |= detour.undone_merges
            detour.barred, detour.undone_merges = {}, set()

    def go_back(self, serial: int, newest: "Recovery", reached: Mapping[str, int]) -> None:
        """This is of the checkpoint `serial`, and takes over from `newest`, which had read to `reached`."""
        self.erasures, detour = newest.erasures, self.detour
        forgotten, merges = self.erasures.after(serial).without_repeats().trace()
        detour.barred = dict(Counter(detour.barred) + forgotten)
        detour.undone_merges |= set(merges)
        detour.horizon = dict(Counter(newest.detour.horizon) | Counter(reached))

    def _digest(self, user: Any) -> int:
        """`NOBODY` for None, and for a bad id, which the learner refuses."""
        with suppress(EventError):
            return NOBODY if user is None else self.erasures.digest(check_id(user, "user"))
        return NOBODY

    def _bar(self, who: int) -> None:
        if self.detour.horizon and who:
            self.detour.barred[who] = self.detour.barred.get(who, 0) + 1

    def _lift(self, who: int) -> None:
        if (left := self.detour.barred.pop(who, 0) - 1) > 0:
            self.detour.barred[who] = left

    def _catch_up_with(self, who: int | None) -> bool | None:
        """Note the merges passed over before this user's forget, or all of them.

        Gives whether the forget is a repeat, or None if it did not come through `sift`.
        """
        if who is None or any(entry[:2] == (who, NOBODY) for entry in self._coming):
            while self._coming:
                user, into, repeat = self._coming.popleft()
                if into != NOBODY:
                    self.detour.passed_merges.add((user, into))
                elif user == who:
                    return repeat
        return None

    def _forget_guests(self, learner: "Learner", who: int, merges: list[set[tuple[int, int]]]) -> None:
        guests, hosts = set[int](), {who}
        while links := {link for some in merges for link in some if link[1] in hosts}:
            for some in merges:
                some -= links
            guests |= (hosts := {guest for guest, _ in links})
        if not guests:
            return
        for digest in sorted(guests):  # even one whom the learner lacks may be in older checkpoints
            self._unsaved.append((digest, NOBODY, False))
            self._bar(digest)
        for guest in self.erasures.ids_in(learner.to_state(), guests):
            learner.forget_user(guest)
