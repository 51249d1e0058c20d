"""What later merges and forgets make of each id's answers. Users are digests.

An id may be used again after either, so each ends one *run* of its answers. A run is *gone* if it ends in a
forget, or is merged into a run that is gone. With these events after a checkpoint:

    merge g into ann    g's first run is gone, with ann's
    merge g into bob    g's second run stays, as bob's
    forget ann          ann's run is gone
    forget g            g's third run is gone

the checkpoint must lose ann and g. Without the first line it must keep g's answers for bob, but not g's id.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import msgspec

from streampref.snapshot.erasures import NOBODY

Merges: TypeAlias = dict[int, set[int]]
"""For each user, the guests who were merged into them."""


class Fate(msgspec.Struct, array_like=True, gc=False):
    """The end of a run: a row of `Erasures`, and what follows from the later rows. Saved in this order."""

    user: int
    into: int
    """`NOBODY` for a forget."""
    gone: bool = False
    passed_over: bool = False
    """The merge may not have been learned, so the run is also gone if the id's next is."""
    met: bool = False
    """The learner is beyond it."""


class Fates:
    """The merges and forgets that follow a checkpoint, in their order."""

    def __init__(self, fates: Iterable[Fate] = ()) -> None:
        self._fates = list(fates)
        self._mark_gone()

    def _mark_gone(self) -> None:
        """Going backwards, `gone` holds the ids whose run at that point is gone."""
        gone, passed_over = {NOBODY}, set()
        self._unmet: dict[int, list[Fate]] = {}
        """By id, latest first. So the last ends the id's present run."""
        for fate in reversed(self._fates):
            if fate.user == fate.into:  # how `Erasures` notes that an earlier merge was passed over
                passed_over.add(fate.user)
                continue
            fate.passed_over |= fate.user in passed_over
            fate.gone |= fate.into in gone or (fate.passed_over and fate.user in gone)
            if fate.gone:
                gone.add(fate.user)
            else:
                gone.discard(fate.user)
            if not fate.met:
                self._unmet.setdefault(fate.user, []).append(fate)
        self._hosts = {fate.into for fate in self._fates if not fate.gone}
        self.any_gone = any(fate.gone and not fate.met for fate in self._fates)
        """False only if no run that is still to come is gone."""

    def relevant(self) -> list[Fate]:
        """Those that are not met, and the met merges through which a forget could still reach one of them."""
        relevant, hosts = [], set()
        for fate in self._fates:
            if fate.user != fate.into and (not fate.met or (not fate.gone and fate.user in hosts)):
                relevant.append(fate)
                hosts.add(fate.into)
        return relevant

    def staying(self) -> Iterator[Fate]:
        """Copies of the merges whose runs are not gone."""
        return (msgspec.structs.replace(fate) for fate in self.relevant() if not fate.gone)

    def is_gone(self, user: int) -> bool:
        """Whether the id's present run is."""
        return bool((own := self._unmet.get(user)) and own[-1].gone)

    def needs_alias(self, user: int) -> bool:
        """Whether the present run stays, as somebody else's, although a later run of the id is gone."""
        return not self.is_gone(user) and any(fate.gone for fate in self._unmet.get(user, ()))

    def gone(self) -> set[int]:
        return set(filter(self.is_gone, self._unmet))

    def needing_alias(self) -> set[int]:
        return set(filter(self.needs_alias, self._unmet))

    def find(self, user: int, into: int) -> Fate | None:
        """The first such that is not met."""
        return next((fate for fate in reversed(self._unmet.get(user, ())) if fate.into == into), None)

    def merges_before(self, user: int, end: Fate | None) -> list[Fate]:
        """The id's unmet merges that are not gone: those before `end`, or all if that is None."""
        own = self._unmet.get(user, [])[::-1]
        stop = next((place for place, fate in enumerate(own) if fate is end), None)
        return [fate for fate in own[:stop] if not fate.gone]

    def meet(self, fate: Fate) -> None:
        fate.met = True
        self._unmet[fate.user] = [one for one in self._unmet[fate.user] if one is not fate]

    def add(self, fate: Fate) -> set[int]:
        """One that follows all the others. Gives the guests whose present runs go with it."""
        is_host = fate.user in self._hosts
        if is_host and fate.into == NOBODY:  # the only case that changes the earlier fates
            guests = Fates([*self.staying(), Fate(fate.user, NOBODY)]).gone() - {fate.user}
            self._fates.append(fate)
            self._mark_gone()
            return guests
        if is_host:
            self._hosts.add(fate.into)
        if is_host or not fate.met:
            self._fates.append(fate)
        if not fate.met:
            self._unmet.setdefault(fate.user, []).insert(0, fate)
            self.any_gone |= fate.gone
        return set()
