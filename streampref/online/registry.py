"""Admitting, evicting, merging and forgetting users and items. Only this tells a model of such changes."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast
from weakref import WeakMethod, proxy

import numpy as np

from streampref.core.checks import brief
from streampref.core.history import History, erase, interleave
from streampref.core.ids import NOBODY
from streampref.core.types import Described, Id, State
from streampref.items.catalogue import NONE_KEY, Catalogue, Shown
from streampref.items.context import ContextEffects
from streampref.items.pool import FeatureStore, dump_stores, restore_stores
from streampref.items.units import Change
from streampref.items.watch import UnitWatch, Write
from streampref.online.guard import to_the_end

log = logging.getLogger(__name__)

_MOST_ROWS = 3
"""That one item can take: its own, the variant shown, and that variant without its controls."""


class Observer(Protocol):
    """What a model keeps by row. Each of these may be called again for the same rows."""

    def follow(self) -> None:
        """There may be new rows, and the registry may have replaced its arrays."""

    def drop_users(self, rows: np.ndarray) -> None: ...

    def drop_items(self, rows: np.ndarray) -> None: ...

    def redescribe_user(self, row: int) -> None: ...

    def redescribe_items(self, rows: list[int]) -> None: ...

    def join_users(self, source: int, target: int) -> None:
        """The target has just been given the source's events."""

    def recover(self) -> None:
        """Drop whatever is cached."""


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
        if self.catalogue.room < _MOST_ROWS * len(items):
            self._make_room_for(items)
        catalogue, now, variants = self.catalogue, self.clock, []
        changes: dict[str, Change] = {}
        for item in items:
            item_row = self.items.find(item.id) if item.features else NOBODY
            before, taken = catalogue.variants["current"].item(item_row), self.items.exempt
            variants.append(variant := catalogue.admit(item, now))
            is_new = self.items.exempt > taken
            if item.features and variant != before and (is_new or self.units.wants_repeats(now)):
                is_replaced = is_new and not catalogue.variants["described"][item_row]
                changes |= self.units.see(item.features, item_row, before * is_replaced, now)
        self._observer.follow()
        for feature, change in changes.items():
            self._restate(feature, change)
        return variants

    def admit_run(self, users: Sequence[Any], items: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the users and the bare items of as many events as need no eviction.

        `items` holds the same number of ids for each event, in turn.
        """
        rows, item_rows = self.users.find_many(users), self.items.find_many(items)
        each = len(items) // len(users)
        count = min(self.users.fitting(rows), self.items.fitting(item_rows) // each)
        rows, item_rows = rows[:count], item_rows[: each * count]
        self.users.add_missing(users, rows)
        self.catalogue.admit_missing(items, item_rows, self.clock + np.arange(len(item_rows)) // each)
        self.reserve(count)
        return rows, item_rows

    def admit_spare(self, ids: Sequence[Any]) -> np.ndarray:
        """The rows of items that no event names. New ones join while there is room, and else get NOBODY."""
        item_rows = self.items.find_many(ids)
        count = self.items.fitting(item_rows)
        self.catalogue.admit_missing(ids, item_rows[:count], np.full(count, self.clock))
        self._observer.follow()
        return item_rows

    def update_item(self, id_: Id, features: Described, available: bool | None) -> None:
        if self.catalogue.room < _MOST_ROWS:
            self._make_room_for([Shown(id_, features)], updating=True)
        before = self.catalogue.variants["current"].item(item_row := self.items.find(id_))
        rewritten = self.catalogue.update(id_, features, available, self.clock)
        self._observer.follow()
        self._observer.redescribe_items(rewritten)
        for feature, change in self.units.see(features, item_row, before, self.clock).items():
            self._restate(feature, change)

    def _restate(self, feature: str, change: Change) -> None:
        """Put a feature's past values in its new unit. Standardised, they stay as they were."""
        self.catalogue.drop_keys()
        writes = self.units.restatement(feature, change, self.clock)
        writes += cast(Any, self.restater())(feature, change) + self.context.restatement(feature)
        to_the_end(lambda: [container.__setitem__(place, value) for container, place, value in writes])
        self.catalogue.rename_unnamed()
        self.units.recover()
        self._observer.follow()
        self._observer.recover()
        log.warning(
            "the unit of %s seems to have changed: its values are now %s times what they were. Its earlier "
            "values have been restated, so its worth and all queries are in the new unit",
            brief(feature),
            f"{change.factor:.4g}",
        )

    def update_user(self, user: Id, features: Described) -> None:
        row = self.admit_user(user)
        if not self.history.log.users["last_seen"][row]:
            self.history.log.users["last_seen"][row] = max(self.clock, 1)
        self.user_features.put(row, {**self.user_features.get(row), **features})
        self._observer.follow()
        self._observer.redescribe_user(row)

    def forget(self, row: int) -> None:
        self._drop_users(np.array([row]))

    def merge(self, source: int, user: Id) -> None:
        if target := self.users.find(user):
            if features := self.user_features.get(source):
                self.update_user(user, {**features, **self.user_features.get(target)})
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
        self.items.reindex()
        self.catalogue.reserve()
        self.units.recover()
        self.reserve(1)
        variants, rows, users = self.catalogue.variants, self.items.taken(), self.users.taken()
        self._drop_items(rows[variants["item_row"][rows] == NOBODY])
        for name in ("born", "last_seen"):
            np.minimum(variants[name], self.clock, out=variants[name])
        last_seen = self.history.log.users["last_seen"]
        last_seen[users[last_seen[users] == 0]] = max(self.clock, 1)

    def _make_room_for(self, items: Sequence[Shown], updating: bool = False) -> None:
        catalogue = self.catalogue
        known = np.array([catalogue.find(item) for item in items])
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
