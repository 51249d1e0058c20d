"""What a shard remembers so that it can be rolled back, and how it then learns its stream a second time.

A restored checkpoint has been erased of everyone who was forgotten since. Their events are still in the
source, so those are left out too, until the forget is met again: the user may have come back after it.

An id that was merged into a user, and forgotten afterwards, has left its answers with that user. Checkpoints
from before the merge hold them under an *alias*, which has nothing of the id, until the merge is met again.

The calls to a `Recovery`, in their order:

    sift       before each batch, while the source is read again: which of its rows to learn
    witness    from the learner, before each merge and forget: record it
    settle     before each checkpoint: bring the record and the detour up to date

`erase` and `go_back` are for an older checkpoint, with the record of the newest.
"""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec
import numpy as np

from streampref.core.checks import check_id
from streampref.core.errors import EventError
from streampref.core.types import Id, State
from streampref.events import Forget, Merge
from streampref.events.batch import OTHER, Batch
from streampref.learner.user_export import export_user
from streampref.snapshot.departures import Departures
from streampref.snapshot.erasures import INTO, NOBODY, USER, Erasures
from streampref.snapshot.fates import Fate, Fates, Merges
from streampref.snapshot.stretches import Period, Span

if TYPE_CHECKING:
    from streampref.learner import Learner


class Detour(msgspec.Struct, omit_defaults=True):
    """What rollbacks have left to do. Users are digests."""

    stretches: list[Span | Period] = []
    horizon: dict[str, int] = {}
    """How far each log had been read, while the state is behind that. What lies before it has been *seen*."""
    ahead: list[Fate] = []
    """The merges and forgets that are still to be met again."""
    passed_merges: Merges = {}
    """To forget the user is to forget these guests."""
    aliased: set[int] = set()
    began: dict[str, int] = {}
    """Where `--start-from latest` put each partition, which it would not do a second time."""
    closed: dict[str, int] = {}
    """Item events that were forwarded from these partitions, from these offsets on, have been undone."""

    @classmethod
    def of(cls, recovery: State | None) -> Self:
        return msgspec.convert(recovery["detour"] if recovery else {}, cls, str_keys=True)


class _Plan(NamedTuple):
    """What a merge or a forget entails."""

    recorded: bool
    """It is met again, so `erasures` has it already."""
    guests: set[int]
    """Those who go with a forget, although the learner has not merged them."""


class Recovery:
    def __init__(self, state: State | None = None) -> None:
        self.erasures = Erasures(bytes.fromhex(state["salt"]), state["erasures"]) if state else Erasures()
        self.detour = Detour.of(state)
        self.departures = Departures(state.get("departures") if state else None)
        self.forgotten: list[Id] = []
        """Since the last checkpoint. This is never saved."""
        self._ahead = Fates(self.detour.ahead)
        self._unsaved: list[tuple[int, int]] = []
        """Rows for `erasures`, which the next checkpoint will be the first to cover."""
        self._to_alias: dict[int, Id] = {}
        """Ids that have been learned again since the last checkpoint, and need an alias in the next."""
        self._planned: dict[tuple[int, int], deque[_Plan]] = defaultdict(deque)
        """By user and whom they go into. `sift` plans a whole batch before `witness` hears of any of it."""

    def to_state(self) -> State:
        detour = msgspec.to_builtins(self.detour, str_keys=True, order="deterministic")
        record = {"salt": self.erasures.salt.hex(), "erasures": self.erasures.rows}
        return record | {"detour": detour, "departures": self.departures.to_state()}

    def digest(self, user: Any) -> int:
        """`NOBODY` for None, and for a bad id, which the learner refuses."""
        with suppress(EventError):
            return NOBODY if user is None else self.erasures.digest(check_id(user, "user"))
        return NOBODY

    def witness(self, learner: "Learner", user: Id, into: Id | None) -> None:
        """The learner is about to merge `user` into another, or else to forget them."""
        who, host, is_forget = self.digest(user), self.digest(into), into is None
        if who in (NOBODY, host) or (host == NOBODY and not is_forget):
            return  # a bad id, or a merge into oneself
        if planned := self._planned.get((who, host)):
            plan = planned.popleft()
        else:
            plan = (
                self._plan_forget(who, seen=False) if is_forget else self._plan_merge(who, host, seen=False)
            )
        if who in self.detour.aliased:
            self.detour.aliased.remove(who)
            with _unwitnessed(learner):
                learner.merge_user(_alias(who), user)
        # A forget that is met again finds nobody, unless a file of erasures is used anew.
        if not plan.recorded or (is_forget and export_user(learner, user, worths=False)["known"]):
            self._unsaved.append((who, host))
            if is_forget:
                self.forgotten.append(user)
            if not self.departures.from_kafka:
                self.departures.note(who, round(1000 * time.time()), host)
        self.forgotten += self._erase(learner, plan.guests)

    def sift(self, batch: Batch, seen: np.ndarray, passed: np.ndarray) -> np.ndarray:
        """Which rows to learn, given which have been seen and which lie in a stretch. Forgets always are."""
        others, users = batch.rows(OTHER), batch.users.copy()
        users[others] = [getattr(event, "user", None) for event in batch.a[others]]
        keep, ends_run = ~passed, np.zeros(len(batch), bool)
        ends_run[others] = [isinstance(event, Forget | Merge) for event in batch.a[others]]
        for row in np.flatnonzero(ends_run | (seen & keep & self._ahead.any_gone)).tolist():
            event, who, is_seen = batch.a[row], self.digest(users[row]), bool(seen[row])
            if isinstance(event, Forget):
                keep[row] = True
                if who != NOBODY:
                    self._planned[who, NOBODY].append(self._plan_forget(who, is_seen))
                continue
            if is_seen and self._ahead.is_gone(who):
                keep[row] = False
            elif is_seen and self._ahead.needs_alias(who):
                self._to_alias[who] = users[row]
            if isinstance(event, Merge):
                self._sift_merge(self.digest(event.old), who, is_seen, kept=bool(keep[row]))
        return keep

    def link(self, guest: int, host: int) -> None:
        """The guest's answers are the host's, although the learner will not merge them."""
        self.detour.passed_merges.setdefault(host, set()).add(guest)

    def end_batch(self) -> None:
        """All that `sift` let through has been learned, or refused."""
        self._planned.clear()

    def settle(self, learner: "Learner", serial: int, reached: Mapping[str, int]) -> None:
        """The checkpoint `serial` is about to be written, with each log read as far as `reached`."""
        self.end_batch()
        detour = self.detour
        for who, user in self._to_alias.items():
            if self._ahead.needs_alias(who) or self._ahead.is_gone(who):
                self._move_to_alias(learner, user)
        detour.horizon = {log: end for log, end in detour.horizon.items() if reached.get(log, 0) < end}
        if not detour.horizon:  # all has been read again, so a merge that has not come never will
            for fate in self._ahead.relevant():
                if not (fate.met or fate.gone):
                    self._pass_over(fate)
            self._ahead = Fates()
        detour.ahead, self.erasures = self._ahead.relevant(), self.erasures.plus(serial, self._unsaved)
        self._unsaved, self._to_alias, self.forgotten = [], {}, []

    def erase(self, learner: "Learner", later: Erasures) -> set[int]:
        """Take from this checkpoint's learner the ids that are forgotten `later`, and give them."""
        self.erasures = replace(self.erasures, salt=later.salt)  # format 1 has none of its own yet
        passed = [(guest, host) for host, guests in self.detour.passed_merges.items() for guest in guests]
        fates = Fates([*self._ahead.staying(), *_fates(later)])
        gone, to_alias = fates.gone(), fates.needing_alias()
        # Merges that were passed over have no place in the order, so their guests go with the present run.
        while guests := {guest for guest, host in passed if host in gone} - gone:
            gone |= guests
        self._erase(learner, gone)
        for user in self.erasures.ids_in(learner, to_alias - gone):
            self._move_to_alias(learner, user)
        return gone | to_alias

    def go_back(self, serial: int, newest: "Recovery", reached: Mapping[str, int]) -> None:
        """This is of the checkpoint `serial`, and takes over from `newest`, which had read to `reached`."""
        self.erasures, self.departures, detour = newest.erasures, newest.departures, self.detour
        self._ahead = Fates([*detour.ahead, *_fates(self.erasures.after(serial))])
        detour.ahead, detour.began = self._ahead.relevant(), newest.detour.began
        detour.horizon = dict(Counter(newest.detour.horizon) | Counter(reached))

    def _sift_merge(self, guest: int, host: int, seen: bool, kept: bool) -> None:
        if NOBODY in (guest, host) or guest == host:
            return
        if kept:
            self._planned[guest, host].append(self._plan_merge(guest, host, seen))
        elif fate := self._ahead.find(guest, host):
            self._pass_over(fate)
        else:
            self.link(guest, host)

    def _plan_merge(self, guest: int, host: int, seen: bool) -> _Plan:
        """Bring the detour up to a merge that is to be learned. The guest's own guests move with them."""
        if not (recorded := self._meet_again(guest, host, seen)):
            self._ahead.add(Fate(guest, host, met=True))
        for linked in self.detour.passed_merges.pop(guest, ()):
            self.link(linked, host)
        return _Plan(recorded, set())

    def _plan_forget(self, who: int, seen: bool) -> _Plan:
        """The same for a forget, which also takes the guests of merges that were passed over, and theirs."""
        recorded, passed = self._meet_again(who, NOBODY, seen), self.detour.passed_merges
        guests = set() if recorded else self._add_forget(who, seen)
        hosts = {who} | guests
        while hosts := {guest for host in hosts for guest in passed.pop(host, ())}:
            for guest in sorted(hosts):
                if not self._meet_again(guest, NOBODY, seen=recorded):
                    self._unsaved.append((guest, NOBODY))
                    hosts |= self._add_forget(guest, seen=False)
            guests |= hosts
        return _Plan(recorded, guests)

    def _meet_again(self, who: int, into: int, seen: bool) -> bool:
        """If a merge or a forget is ahead, mark it as met and say so. An unseen forget never is."""
        fate = self._ahead.find(who, into) if seen or into != NOBODY else None
        if fate or not seen:  # the id's merges that should have come first will not come now
            for earlier in self._ahead.merges_before(who, fate):
                self._pass_over(earlier)
        if fate:
            self._ahead.meet(fate)
        return fate is not None

    def _add_forget(self, who: int, seen: bool) -> set[int]:
        """One that the record lacks. Gives the guests who go with it by merges that are still ahead."""
        # An unseen one follows all that has been seen, so it stays ahead to keep the user's events there out.
        guests = self._ahead.add(Fate(who, NOBODY, gone=True, met=seen or not self.detour.horizon))
        self._unsaved += [(guest, NOBODY) for guest in sorted(guests)]  # undone checkpoints may hold them too
        return guests

    def _pass_over(self, merge: Fate) -> None:
        """A merge that was ahead will not be learned."""
        self._ahead.meet(merge)
        if merge.passed_over or not merge.gone:
            self.link(merge.user, merge.into)
        if not (merge.passed_over or merge.gone):
            self._unsaved.append((merge.user, merge.user))  # so that older checkpoints know it

    def _erase(self, learner: "Learner", digests: set[int]) -> list[Id]:
        users = self.erasures.ids_in(learner, digests)
        with _unwitnessed(learner):
            for user in [*users, *map(_alias, sorted(digests & self.detour.aliased))]:
                learner.forget_user(user)
        self.detour.aliased -= digests
        return users

    def _move_to_alias(self, learner: "Learner", user: Id) -> None:
        self.detour.aliased.add(who := self.digest(user))
        with _unwitnessed(learner):
            learner.merge_user(user, _alias(who))


def _fates(erasures: Erasures) -> Iterator[Fate]:
    return (Fate(user, into) for user, into in erasures.rows[:, [USER, INTO]].tolist())


def _alias(who: int) -> str:
    return f"merged-{who:016x}"


@contextmanager
def _unwitnessed(learner: "Learner") -> Iterator[None]:
    witness, learner.witness = learner.witness, None
    try:
        yield
    finally:
        learner.witness = witness
