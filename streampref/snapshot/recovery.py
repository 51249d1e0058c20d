"""What a shard remembers so that it can be rolled back, and how it then learns its stream a second time.

A restored checkpoint has been erased of everyone who was forgotten since. Their events are still in the
source, so those are left out too, until the forget is met again: the user may have come back after it.
"""

from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec
import numpy as np

from streampref.core.checks import check_id
from streampref.core.errors import EventError
from streampref.core.types import Id, State
from streampref.events import Forget, Merge
from streampref.events.batch import OTHER, Batch
from streampref.learner.user_export import export_user
from streampref.snapshot.erasures import NOBODY, Erasures, Merges, take_guests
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
    undone_merges: Merges = {}
    passed_merges: Merges = {}
    """Merges still to be met again, and those passed over. To forget the user is to forget that guest."""
    closed: dict[str, int] = {}
    """Item events that were forwarded from these partitions, from these offsets on, have been undone."""

    @classmethod
    def of(cls, recovery: State | None) -> Self:
        return msgspec.convert(recovery["detour"] if recovery else {}, cls, str_keys=True)


class _Sifted(NamedTuple):
    """A merge or a forget."""

    user: int
    into: int
    passed: bool = False
    again: bool = False


class Recovery:
    def __init__(self, state: State | None = None) -> None:
        self.erasures = Erasures(bytes.fromhex(state["salt"]), state["erasures"]) if state else Erasures()
        self.detour = Detour.of(state)
        self.forgotten: list[Id] = []
        """Since the last checkpoint. This is never saved."""
        self._unsaved: list[tuple[int, int]] = []
        self._coming: deque[_Sifted] = deque()
        """`sift` sees a batch before the learner does, and leaves word here for `witness`."""

    def to_state(self) -> State:
        detour = msgspec.to_builtins(self.detour, str_keys=True, order="deterministic")
        return {"salt": self.erasures.salt.hex(), "erasures": self.erasures.rows, "detour": detour}

    def witness(self, learner: "Learner", user: Id, into: Id | None) -> None:
        """The learner is about to merge `user` into another, or else to forget them."""
        who, new = self._digest(user), self._digest(into)
        if who and into is None:
            self._note_forget(learner, user, who)
        elif who and new and new != who:
            self._note_merge(who, new)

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
                self._coming.append(_Sifted(who, NOBODY, again=is_barred))
                if is_barred:
                    self._lift(who)
                elif not seen[row]:
                    self._bar(who)
            elif is_barred:
                keep[row] = False
                if isinstance(event, Merge):
                    self._lift(self._digest(event.old))
            elif isinstance(event, Merge) and who:
                self._coming.append(_Sifted(self._digest(event.old), who, passed=bool(passed[row])))
        return keep

    def end_batch(self) -> None:
        """All that `sift` let through has been learned."""
        self._catch_up_with(None)

    def settle(self, serial: int, reached: Mapping[str, int]) -> None:
        """The checkpoint `serial` is about to be written, with each log read as far as `reached`."""
        self.end_batch()
        self.erasures, self._unsaved = self.erasures.plus(serial, self._unsaved), []
        detour, self.forgotten = self.detour, []
        detour.horizon = {log: end for log, end in detour.horizon.items() if reached.get(log, 0) < end}
        if not detour.horizon:
            for host, guests in detour.undone_merges.items():
                self._pass_over(guests, host)
            detour.barred, detour.undone_merges = {}, {}

    def go_back(self, serial: int, newest: "Recovery", reached: Mapping[str, int]) -> None:
        """This is of the checkpoint `serial`, and takes over from `newest`, which had read to `reached`."""
        self.erasures, detour = newest.erasures, self.detour
        forgotten, detour.undone_merges = self.erasures.after(serial).trace(detour.undone_merges)
        detour.barred = dict(Counter(detour.barred) + forgotten)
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

    def _catch_up_with(self, event: tuple[int, int] | None) -> _Sifted | None:
        """What `sift` made of this event, if it saw it. Notes the merges passed over before it, or all."""
        if event is None or any(one[:2] == event and not one.passed for one in self._coming):
            while self._coming:
                if (one := self._coming.popleft()).passed:
                    self._pass_over({one.user}, one.into)
                elif one[:2] == event:
                    return one
        return None

    def _note_merge(self, who: int, new: int) -> None:
        self._catch_up_with((who, new))
        if who in (undone := self.detour.undone_merges.get(new, set())):
            undone.remove(who)  # the record has it already
        else:
            self._unsaved.append((who, new))
        self._pass_over(self.detour.passed_merges.pop(who, set()), new)

    def _pass_over(self, guests: set[int], host: int) -> None:
        if guests:
            self.detour.passed_merges.setdefault(host, set()).update(guests)

    def _note_forget(self, learner: "Learner", user: Id, who: int) -> None:
        merges = [self.detour.passed_merges]
        if (sifted := self._catch_up_with((who, NOBODY))) is None:
            self._bar(who)
        # One that is met again is in the record, and finds nobody, unless a file of erasures is used anew.
        if not (sifted and sifted.again) or export_user(learner, user, worths=False)["known"]:
            self._unsaved.append((who, NOBODY))
            self.forgotten.append(user)
            merges.append(self.detour.undone_merges)
        if guests := take_guests({who}, merges):
            for digest in sorted(guests):  # even one whom the learner lacks may be in older checkpoints
                self._unsaved.append((digest, NOBODY))
                self._bar(digest)
            for guest in self.erasures.ids_in(learner.to_state(), guests):
                learner.forget_user(guest)
