"""Admitting, evicting, merging and forgetting users and items. Only this tells a model of such changes."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, cast
from weakref import WeakMethod, proxy

import numpy as np

from streampref.core.checks import brief
from streampref.core.history import History, erase, interleave
from streampref.core.types import Id, State
from streampref.items.admission import NO_DELAYS, Admission
from streampref.items.catalogue import NONE_KEY, Catalogue, Shown
from streampref.items.catalogue_kernels import MOST_ROWS, admit_items
from streampref.items.context import ContextEffects
from streampref.items.pool import FeatureStore, dump_stores, restore_stores
from streampref.items.store import SPAN
from streampref.items.units import Change
from streampref.items.update_kernels import update_items
from streampref.items.updates import FeatureTable, Updates
from streampref.items.watch import UnitWatch, Write
from streampref.online.guard import to_the_end

log = logging.getLogger(__name__)


class Observer(Protocol):
    """What a model keeps by row. Each of these may be called again for the same rows."""

    def follow(self) -> None:
        """There may be new rows, and the registry may have replaced its arrays."""

    def drop_users(self, rows: np.ndarray) -> None: ...

    def drop_items(self, rows: np.ndarray) -> None: ...

    def redescribe_user(self, row: int) -> None: ...

    def redescribe_items(self, rows: np.ndarray) -> None: ...

    def join_users(self, source: int, target: int) -> None:
        """The target has just been given the source's events."""

    def recover(self) -> None:
        """Drop whatever is cached."""


class Run(NamedTuple):
    """Events that may be learned together."""

    users: Sequence[Any]
    items: Sequence[Any]  # each event's in turn: all bare ids, or all `Shown`
    starts: np.ndarray  # (events + 1,) of each event's items
    delays: np.ndarray  # (events,) how far those before it move the clock

    def within(self, items: int) -> int:
        """How many events have all their items among the first so many."""
        return int(self.starts.searchsorted(items, "right")) - 1

    def item_delays(self, events: int) -> np.ndarray:
        return self.delays[:events].repeat(self.starts[1 : events + 1] - self.starts[:events])


class Registry:
    """Takes checked values only."""

    _observer: Observer
    restater: "WeakMethod[Callable[[str, Change], list[Write]]]"
    """Gives the model's part in a change of unit."""

    def __init__(self, history: History, catalogue: Catalogue) -> None:
        self.history, self.catalogue, self.user_features = history, catalogue, FeatureStore()
        self.users, self.items = history.ids, catalogue.ids
        self.before_eviction: Callable[[np.ndarray | None], None] = lambda users: None
        """Called, while all is still there, with the rows of the users to go, or with None for items."""
        self.units, self.context = UnitWatch(catalogue), ContextEffects(catalogue)

    def report_to(self, observer: Observer) -> None:
        # A cycle would keep a dropped model's memory until the next collection.
        self._observer = proxy(observer)

    @property
    def clock(self) -> int:
        return self.history.clock

    def reserve(self, events: int) -> None:
        """Make room for this many events, and as many new users."""
        self.history.reserve(events)
        self._observer.follow()

    def admit_user(self, user: Id | None) -> int:
        """The row of a user whose event is about to be learned."""
        row = self.users.find(user)
        if row or user is None:
            return row
        if self.users.room <= 0:
            last_seen = self.history.log.users["last_seen"][: len(self.users.ids)]
            rows = np.flatnonzero(last_seen[1:]) + 1
            rows = self.users.longest_idle(rows, last_seen[rows], self.users.room)
            self.before_eviction(rows)
            self._drop_users(rows)
            self.users.evicted += len(rows)
        row = self.users.add(user)
        if row + 1 >= len(self.history.log.users):
            self.reserve(1)
        return row

    def admit_items(self, items: Sequence[Shown]) -> list[int]:
        """The variants of the items of an event that is about to be learned."""
        if self.catalogue.room < MOST_ROWS * len(items):
            self._make_room_for(items)
        catalogue, now = self.catalogue, self.history.clock
        if not any([item.features for item in items]):  # noqa: C419
            variants = [catalogue.admit_bare(cast(Id, item.id), now) for item in items]
            self._observer.follow()
            return variants
        admission = catalogue.admission(items)
        changes: dict[str, Change] = {}
        while admission.advance(admit_items, now, NO_DELAYS):
            changes |= self.units.confirmed(self.units.suspected(), now)
        self._observer.follow()
        variants = admission.rows.tolist()
        if admission.taken < len(items):  # or their features are new, and may well not come again
            catalogue.note_current(items, variants)
        for feature, change in changes.items():
            self._restate(feature, change)
        return variants

    def admit_run(self, run: Run) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """The rows of the users and the items of as many events as need no eviction, in stretches.

        Bare ids get item rows, and others variants. Each stretch must be learned before the next is asked
        for. There are two only if a unit may have changed, since that is judged by all the events before.
        """
        rows = self.users.find_many(run.users)
        if type(run.items[0]) is Shown:
            return self._admit_shown(run, rows)
        item_rows = self.items.find_many(run.items)
        if not (count := min(self.users.fitting(rows), run.within(self.items.fitting(item_rows)))):
            return ()
        rows, item_rows = rows[:count], item_rows[: run.starts[count]]
        self.users.add_missing(run.users, rows)
        self.catalogue.admit_missing(run.items, item_rows, self.clock + run.item_delays(count))
        self.reserve(count)
        return [(rows, item_rows)]

    def _admit_shown(self, run: Run, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        count, start = min(self.users.fitting(rows), run.within(self.catalogue.room // MOST_ROWS)), self.clock
        if count <= 0:
            return
        admission, delays = self.catalogue.admission(run.items[: run.starts[count]]), run.item_delays(count)

        def stretch(first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            self.users.add_missing(run.users[first:stop], rows[first:stop])
            self.reserve(stop - first)
            return rows[first:stop], admission.rows[run.starts[first] : run.starts[stop]].astype(np.int32)

        suspected: dict[str, Change] = {}
        while not suspected and admission.advance(admit_items, start, delays):
            suspected = self.units.suspected()
        if not suspected:
            yield stretch(0, count)
            return
        if event := run.within(admission.at - 1):
            yield stretch(0, event)
        admission.rows, now = admission.rows[: run.starts[event + 1]], start + run.delays.item(event)
        changes = self.units.confirmed(suspected, now)
        while admission.advance(admit_items, start, delays):
            changes |= self.units.confirmed(self.units.suspected(), now)
        self._observer.follow()
        for feature, change in changes.items():
            self._restate(feature, change)
        yield stretch(event, event + 1)

    def admit_spare(self, ids: Sequence[Any]) -> np.ndarray:
        """The rows of items that no event names. New ones join while there is room, and else get NOBODY."""
        item_rows = self.items.find_many(ids)
        count = self.items.fitting(item_rows)
        self.catalogue.admit_missing(ids, item_rows[:count], np.full(count, self.clock))
        self._observer.follow()
        return item_rows

    def update_items(self, updates: Updates) -> np.ndarray:
        """Returns their item rows, of which some may have been evicted since."""
        catalogue, (features, words) = self.catalogue, updates.packed(self.catalogue.categorical)
        pool, item_rows, at, cursor = catalogue.features.pool, np.empty(len(features), np.int64), 0, 0
        if isinstance(features, FeatureTable):  # or the kernel would stop at each new label
            pool.reserve(len(words) // 3)
            pool.name(features.labels())
        while at < len(features):
            if (room := catalogue.room) < MOST_ROWS:
                self._make_room_for([Shown(updates.ids[at], features[at])], updating=True)
            run = slice(at, at := at + max(room // MOST_ROWS, 1))
            admission = Admission(catalogue, updates.ids[run], features[run], words, cursor)
            spans = np.zeros(len(admission.rows), SPAN) if pool.shared is None else pool.shared[run]
            while admission.advance(update_items, self.clock, updates.available[run], spans):
                self._redescribe(admission)
                for feature, change in self.units.confirmed(self.units.suspected(), self.clock).items():
                    self._restate(feature, change)
            self._redescribe(admission)
            item_rows[run], cursor = admission.rows, admission.cursor
        return item_rows

    def _redescribe(self, admission: Admission) -> None:
        self._observer.follow()
        if len(admission.rewritten):
            self._observer.redescribe_items(admission.rewritten)
            admission.rewritten = admission.rewritten[:0]

    def _restate(self, feature: str, change: Change) -> None:
        """Put a feature's past values in its new unit. Standardised, they stay as they were."""
        self.catalogue.drop_keys()
        writes = self.units.restatement(feature, change, self.clock)
        writes += cast(Any, self.restater())(feature, change) + self.context.restatement(feature)
        to_the_end(lambda: [container.__setitem__(place, value) for container, place, value in writes])
        self.catalogue.rename_unnamed()
        self.catalogue.traces.recover()
        self._observer.follow()
        self._observer.recover()
        log.warning(
            "the unit of %s seems to have changed: its values are now %s times what they were. Its earlier "
            "values have been restated, so its worth and all queries are in the new unit",
            brief(feature),
            f"{change.factor:.4g}",
        )

    def update_users(self, updates: Updates) -> None:
        (features, words), at, cursor = updates.packed(self.catalogue.categorical), 0, 0
        while at < len(features):
            run = slice(at, at := at + max(self.users.room, 1))
            rows = np.array(list(map(self.admit_user, updates.ids[run])))
            last_seen = self.history.log.users["last_seen"]
            last_seen[rows[last_seen[rows] == 0]] = max(self.clock, 1)
            cursor = self.user_features.merge(rows, features[run], words, cursor)
            self._observer.follow()
            for row in rows.tolist():
                self._observer.redescribe_user(row)

    def forget(self, row: int) -> None:
        self._drop_users(np.array([row]))

    def merge(self, source: int, user: Id) -> None:
        if target := self.users.find(user):
            if features := self.user_features.get(source):
                self.update_users(Updates([user], [{**features, **self.user_features.get(target)}]))
            interleave(self.history.log, source, target)
            self._observer.join_users(source, target)
            self.context.join_users(source, target)
            self.forget(source)
        else:
            self.users.rename(source, user)

    def named(self, users: np.ndarray, variants: np.ndarray) -> tuple[list[Any], list[Id]]:
        """The ids of the users and the items of those events whose item has one."""
        item_rows = self.catalogue.variants["item_row"][variants]
        kept = self.catalogue.variants["named"][item_rows]
        return [self.users.ids[row] for row in users[kept].tolist()], [
            self.items.ids[row] for row in item_rows[kept].tolist()
        ]

    def recover(self) -> None:
        """Finish or undo the taking and freeing of rows that an exception cut short."""
        self.users.reindex()
        undone = self.catalogue.recover()
        self.reserve(1)
        self._drop_items(undone)
        variants, users = self.catalogue.variants, self.users.taken()
        for name in ("born", "last_seen"):
            np.minimum(variants[name], self.clock, out=variants[name])
        last_seen = self.history.log.users["last_seen"]
        last_seen[users[last_seen[users] == 0]] = max(self.clock, 1)

    def _make_room_for(self, items: Sequence[Shown], updating: bool = False) -> None:
        catalogue = self.catalogue
        known = catalogue.find_many(items).T
        new = [item for item, variant in zip(items, known[:, 1].tolist(), strict=True) if not variant]
        ids = {
            str(item.id) for item in new if item.id not in (None, NONE_KEY) and not self.items.find(item.id)
        }
        needed = sum(bool(item.features) for item in (items if updating else new))
        if self.items.room < len(ids) or needed > max(catalogue.variant_room, 0):
            self.before_eviction(None)
        while self.items.room < len(ids) and len(rows := catalogue.retire_items(known)):
            self._drop_items(rows)
        while needed > max(catalogue.variant_room, 0) and len(rows := catalogue.retire_variants(known)):
            self._drop_items(rows)

    def _drop_users(self, rows: np.ndarray) -> None:
        erase(self.history.log, rows)
        self.user_features.clear(rows)
        self._observer.drop_users(rows)
        self.context.drop_users(rows)
        self.users.remove(rows)

    def _drop_items(self, rows: np.ndarray) -> None:
        self.catalogue.features.clear(rows)
        self._observer.drop_items(rows)
        self.context.drop_items(rows)
        self.items.remove(rows)
        self.catalogue.recount()

    def to_state(self) -> State:
        """Without the items' features, which two models may share."""
        return {
            "history": self.history.to_state(),
            "catalogue": self.catalogue.to_state(),
            "user_features": dump_stores([self.user_features]),
            "units": self.units.to_state(),
            "context": self.context.to_state() or None,
        }

    def restore(self, state: State) -> None:
        self.history.restore(state["history"])
        self.catalogue.restore(state["catalogue"])
        restore_stores([self.user_features], state["user_features"])
        self.units.restore(state["units"])
        self.context.restore(state["context"])
