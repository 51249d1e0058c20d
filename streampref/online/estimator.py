"""What every estimator shares: its options, upkeep, ranking, and being copied and saved."""

import copy
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river import base

from streampref.core.arrays import best_first
from streampref.core.checks import (
    check_count_option,
    check_id,
    check_list,
    check_user,
    refuse_misnamed_user,
)
from streampref.core.errors import OptionError
from streampref.core.ids import NOBODY
from streampref.core.types import Features, Id, Item, State
from streampref.items.catalogue import Shown
from streampref.items.context import Context, Located, check_context, locate, locate_rows, relabelled
from streampref.items.pool import dump_stores, restore_stores
from streampref.items.store import SPAN
from streampref.items.updates import Updates
from streampref.online.format1 import upgraded
from streampref.online.frames import Frame
from streampref.online.guard import Saved, locked
from streampref.online.model import Model, are_ids
from streampref.online.updating import check_item_updates, check_update_table


class Estimator(Saved, base.Estimator):
    """Checks what comes in, and hands it to a `Model`."""

    _model: Model
    _personal = True

    def _attach(self, model: Model) -> None:
        self._model, self._guard, self._catalogue = model, model._guard, model.registry.catalogue

    def _fix_options(self) -> dict[str, Any]:
        """Check the options that all estimators have, and keep a plain copy of them all."""
        options = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        for name, least in (("window", 1), ("refresh_every", 1), ("seed", 0)):
            if options.get(name) is not None:
                check_count_option(name, options[name], least)
        for name, least in (("max_users", 1), ("max_items", 2)):
            check_count_option(name, options[name], least)
        self.options = {name: _plain(value) for name, value in options.items()}
        return self.options

    def __setattr__(self, name: str, value: Any) -> None:
        if name in getattr(self, "options", ()):
            raise OptionError(
                f"{name} is fixed once a model is built; use clone({{{name!r}: ...}}) for a new one"
            )
        super().__setattr__(name, value)

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """A new model with the same options; with `include_attributes`, one that knows all that this does."""
        blank = type(self)(**self.options | (new_params or {}))
        if include_attributes and blank.options != self.options:
            raise OptionError("what a model has learned depends on its options; clone it with the same ones")
        return copy.deepcopy(self) if include_attributes else blank

    @property
    def clock(self) -> int:
        """How many comparisons or ratings have been learned."""
        return self._model.registry.clock

    @property
    def until_refresh(self) -> int:
        """How far `clock` is from the next work on a refresh. Until then `refreshes` cannot rise."""
        return self._model.refresher.due - self.clock

    @property
    def refreshes(self) -> int:
        return self._model.refresher.count

    @property
    def feature_edition(self) -> tuple[int, int]:
        """How often an item's features have been written, and how often a unit has changed."""
        return self._catalogue.features.changes, self._model.registry.units.changes

    @locked
    def refresh(self) -> None:
        """Refit everything now, until it settles."""
        self._model.refresh()

    @locked
    def update_item(self, id: Id, features: Features | None = None, available: bool | None = None) -> None:
        """Merge features into an item, at any time. An unavailable item is not offered.

        A new item is available, and without `available` an item stays as it was.
        """
        self._model.update_items(check_item_updates([id], [features], [available]))

    @locked
    def update_items(self, table: Any) -> None:
        """`update_item` for each row of a data frame, as in `Learner.update_items`."""
        self._model.update_items(check_update_table(table, "item"))

    @locked
    def forget_user(self, user: Id) -> None:
        """Erase a user's id, features and answers. Their share in what is fitted goes with time."""
        if row := self._model.registry.users.find(check_id(user, "user")):
            self._model.forget(row)

    @locked
    def merge_user(self, old: Id, new: Id) -> None:
        """Give all that is known of `old` to `new`, as when a guest logs in."""
        old, new = check_id(old, "old user"), check_id(new, "user")
        if (row := self._model.registry.users.find(old)) and str(old) != str(new):
            self._model.merge(row, new)

    @locked
    def items(self) -> list[Id]:
        """The ids of the available items."""
        catalogue = self._catalogue
        return [catalogue.ids.ids[row] for row in catalogue.offered().tolist()]

    @locked
    def feature_names(self) -> set[str]:
        stores = self._catalogue.features, self._model.registry.user_features
        return {name.feature for store in stores for name in store.names.values()}

    @locked
    def unknown_context(self, context: Features | None) -> list[str]:
        """The names in a context that count as average, since answers have not had them or their labels."""
        return self._model.registry.context.unknown(check_context(context, self._catalogue))

    @locked
    def answers_of(self, user: Id | None) -> int:
        """How many of a user's answers are held."""
        row = self._user_row(user)
        return int(self._model.registry.history.log.users["count"][row]) if row else 0

    @locked
    def counts(self) -> dict[str, int]:
        registry = self._model.registry
        return {
            "users": len(registry.users),
            "items": int(registry.catalogue.variants["named"][: len(registry.catalogue)].sum()),
            "evicted_users": registry.users.evicted,
            "evicted_items": registry.items.evicted,
            "evicted_variants": registry.catalogue.evicted_variants,
            "unit_changes": registry.units.changes,
            "refreshes": self.refreshes,
        }

    @locked
    def rank(
        self,
        user: Id | None,
        items: Iterable[Item] | None = None,
        *,
        k: int | None = None,
        exclude: Iterable[Id] = (),
        scores: bool = False,
        context: Features | None = None,
    ) -> list[Any]:
        """The best `k` of `items`, or of the whole catalogue, best first, without the unavailable ones.

        Items come back as their ids, or as given if they have none; with `scores`, as (item, score).
        """
        if k is not None:
            check_count_option("k", k, least=0)
        row, catalogue = self._user_row(user), self._catalogue
        excluded = [check_id(id_, "excluded item") for id_ in check_list(exclude, "exclude")]
        occasion = check_context(context, catalogue)
        if items is None:
            places = catalogue.offered()
            if excluded:
                places = places[~np.isin(places, catalogue.ids.find_many(excluded))]
            labels = catalogue.ids.ids
            values = self._model.score_variants(row, catalogue.variants["current"][places])
        else:
            labels, shown = self._on_offer(items, excluded)
            places, values = np.arange(len(shown)), self._model.score_shown(row, shown)
        if occasion:
            located = locate_rows(catalogue, places) if items is None else locate(catalogue, shown)
            values = values + self._score_shifts(occasion, located, row)
        best = best_first(values, k)
        ranked = [labels[place] for place in places[best].tolist()]
        return list(zip(ranked, values[best].tolist(), strict=True)) if scores else ranked

    @locked
    def liking(self, user: Id | None, items: Sequence[Any], context: Context) -> np.ndarray:
        """Scores of about unit size, for checked items: all ids, or all `Shown`."""
        if are_ids(items):
            return self.liking_of_rows(user, self._catalogue.ids.find_many(items), context)
        scores = self._model.score_shown(row := self._user_row(user), items)
        if context:
            scores = scores + self._score_shifts(context, locate(self._catalogue, items), row)
        return self._model.standardised(scores)

    @locked
    def liking_of_rows(self, user: Id | None, item_rows: np.ndarray, context: Context) -> np.ndarray:
        row, located = self._user_row(user), locate_rows(self._catalogue, item_rows)
        scores = self._model.score_variants(row, located.rows)
        if context:
            scores = scores + self._score_shifts(context, located, row)
        return self._model.standardised(scores)

    def _shifts(self, context: Context, items: Located, user: int) -> np.ndarray:
        """As a ranking takes them, without the controls."""
        user, context = user if self._personal else NOBODY, relabelled(context, self._catalogue)
        return self._model.registry.context.shifts(context, *items, user, with_controls=False)

    def _score_shifts(self, context: Context, items: Located, user: int) -> np.ndarray:
        return self._model.as_scores(self._shifts(context, items, user)[:, 0], user, items.item_rows)

    def _user_row(self, user: Any) -> int:
        return self._model.registry.users.find(check_user(user))

    def _check_anonymous(self, names: Iterable[Any]) -> None:
        if self._personal:
            refuse_misnamed_user(names)

    def _users_of(self, frame: Frame) -> list[Any]:
        self._check_anonymous(frame.names)
        return frame.column("user", optional=True)

    def _contexts_of(self, frame: Frame) -> list[Any] | None:
        return frame.column("context") if "context" in frame.names else None

    def _on_offer(self, items: Iterable[Item], excluded: Sequence[Id] = ()) -> tuple[list[Any], list[Shown]]:
        """The available ones of `items`, each once: what to call them, and their checked form."""
        catalogue, skipped = self._catalogue, set(map(str, excluded))
        withdrawn = catalogue.variants["withdrawn"]
        labels, kept, seen = [], [], set()
        for item in check_list(items, "items"):
            shown = catalogue.check(item)
            if shown.id is not None:
                key = shown.key()
                if key in seen or key[0] in skipped or withdrawn[catalogue.ids.find(shown.id)]:
                    continue
                seen.add(key)
            labels.append(item if shown.id is None else shown.id)
            kept.append(shown)
        return labels, kept

    @locked
    def to_state(self, item_features: bool = True) -> State:
        state = {"options": self.options, **self._model.to_state()}
        return state | {"item_features": dump_item_features([self])} if item_features else state

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = upgraded(state)
        estimator = cls(**state["options"])
        estimator._model.restore(state)
        if "item_features" in state:
            share_item_features([estimator], state["item_features"])
        return estimator


def update_shared_items(estimators: Sequence[Estimator], updates: Updates) -> None:
    """Store each item's features once. Call with the lock that the estimators share."""
    pool = estimators[0]._catalogue.features.pool
    try:
        pool.shared = np.zeros(len(updates.ids), SPAN)
        for model in _recovered(estimators):
            model.update_items(updates)
    finally:
        pool.shared = None


def update_users(estimators: Sequence[Estimator], updates: Updates) -> None:
    """Call with the lock that the estimators share."""
    for model in _recovered(estimators):
        model.update_users(updates)


def _recovered(estimators: Sequence[Estimator]) -> Iterator[Model]:
    for estimator in estimators:
        if estimator._guard.changing:
            estimator._guard.recover()
        yield estimator._model


def dump_item_features(estimators: Sequence[Estimator]) -> State:
    return dump_stores([estimator._catalogue.features for estimator in estimators])


def share_item_features(estimators: Sequence[Estimator], state: State | None = None) -> None:
    """Keep the estimators' items' features, or those of `state`, in one pool and under one lock."""
    stores = [estimator._catalogue.features for estimator in estimators]
    if state or any(store.pool is not stores[0].pool for store in stores):
        restore_stores(stores, state or dump_stores(stores))
    for estimator in estimators:
        estimator._guard.lock = estimators[0]._guard.lock
        estimator._model.registry.reserve(0)


def _plain(option: Any) -> Any:
    if isinstance(option, list | tuple | set | frozenset):
        return sorted(option, key=str)
    if isinstance(option, Mapping):
        return dict(option)
    return option.item() if isinstance(option, np.generic) else option
