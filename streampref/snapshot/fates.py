"""What later merges and forgets make of each id's answers. Users are digests.

An id may be used again after either, so each ends one *run* of its answers. A run is gone if it ends in a
forget, or is merged into a run that is gone.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import msgspec

from streampref.snapshot.erasures import NOBODY

Merges: TypeAlias = dict[int, set[int]]
"""For each user, the guests who were merged into them."""


class Fate(msgspec.Struct, array_like=True, gc=False):
    """A row of `Erasures`, and what follows from the later ones."""

    user: int
    into: int
    gone: bool = False
    loose: bool = False
    """The merge has been passed over, so the run may also have gone with the id's next."""
    met: bool = False


class Fates:
    """Those that a checkpoint has yet to meet, in their order."""

    def __init__(self, fates: Iterable[Fate] = ()) -> None:
        self._fates = list(fates)
        self._trace()

    def _trace(self) -> None:
        gone, loose = {NOBODY}, set()
        self._unmet: dict[int, list[Fate]] = {}  # each id's next is last
        for fate in reversed(self._fates):
            if fate.user == fate.into:
                loose.add(fate.user)
                continue
            fate.loose |= fate.user in loose
            fate.gone |= fate.into in gone or (fate.loose and fate.user in gone)
            (gone.add if fate.gone else gone.discard)(fate.user)
            if not fate.met:
                self._unmet.setdefault(fate.user, []).append(fate)
        self._hosts = {fate.into for fate in self._fates if not fate.gone}
        self.bars = any(fate.gone and not fate.met for fate in self._fates)
        """False only if no run that is still to come is gone."""

    def left(self) -> list[Fate]:
        """Without those that can matter no more."""
        left, hosts = [], set()
        for fate in self._fates:
            if fate.user != fate.into and (not fate.met or (not fate.gone and fate.user in hosts)):
                left.append(fate)
                hosts.add(fate.into)
        return left

    def staying(self) -> Iterator[Fate]:
        """Copies of the merges whose runs are not gone."""
        return (msgspec.structs.replace(fate) for fate in self.left() if not fate.gone)

    def is_gone(self, user: int) -> bool:
        """Whether the id's present run is."""
        return bool((own := self._unmet.get(user)) and own[-1].gone)

    def is_hidden(self, user: int) -> bool:
        """Whether the present run is somebody else's by now, and the id has been forgotten since."""
        return not self.is_gone(user) and any(fate.gone for fate in self._unmet.get(user, ()))

    def gone(self) -> set[int]:
        return set(filter(self.is_gone, self._unmet))

    def hidden(self) -> set[int]:
        return set(filter(self.is_hidden, self._unmet))

    def find(self, user: int, into: int) -> Fate | None:
        return next((fate for fate in reversed(self._unmet.get(user, ())) if fate.into == into), None)

    def merges_before(self, user: int, end: Fate | None) -> list[Fate]:
        """The id's unmet merges before one of its fates, or all, but for those that are gone."""
        own = self._unmet.get(user, [])[::-1]
        stop = next((place for place, fate in enumerate(own) if fate is end), None)
        return [fate for fate in own[:stop] if not fate.gone]

    def meet(self, fate: Fate) -> None:
        fate.met = True
        self._unmet[fate.user] = [one for one in self._unmet[fate.user] if one is not fate]

    def add(self, fate: Fate) -> set[int]:
        """One that follows all the others. Gives the guests whose present runs go with it."""
        is_host = fate.user in self._hosts
        if is_host and fate.into == NOBODY:
            guests = Fates([*self.staying(), Fate(fate.user, NOBODY)]).gone() - {fate.user}
            self._fates.append(fate)
            self._trace()
            return guests
        if is_host:
            self._hosts.add(fate.into)
        if is_host or not fate.met:
            self._fates.append(fate)
        if not fate.met:
            self._unmet.setdefault(fate.user, []).insert(0, fate)
            self.bars |= fate.gone
        return set()
