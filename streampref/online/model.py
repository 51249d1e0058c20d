"""What the two models share behind their estimators: the order in which events and refreshes change them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol
from weakref import WeakMethod

import numpy as np

from streampref.core.checks import check_id
from streampref.core.codec import dump
from streampref.core.refresher import Policy, Refresher
from streampref.core.types import Id, State
from streampref.items.catalogue import Shown
from streampref.items.context import NO_CONTEXT, Context
from streampref.items.shown import spelling_of
from streampref.items.units import Change
from streampref.items.updates import Updates
from streampref.items.watch import Scaled, Write, rescaled, setting
from streampref.online.guard import Guard, changes, locked
from streampref.online.registry import Observer, Registry, Run

_LEAST_LOOKAHEAD, _LOOKAHEAD_A_ROW = 64, 8
"""Near a limit a run of events ends at the next eviction, and to look far past that would be wasted."""


class Columns(NamedTuple):
    """Events, checked."""

    users: Sequence[Any]
    items: Sequence[Any]  # each event's in turn: all bare ids, or all `Shown`
    values: np.ndarray  # outcomes or ratings
    weights: np.ndarray
    contexts: Sequence[Context] | None = None


class Layout(Observer, Protocol):
    """A model's arrays."""

    def item_scalings(self) -> list[Scaled]:
        """All that standardises the items' features. A change of unit overwrites it."""

    def saved(self) -> Any:
        """A typed record of all that is not derived."""

    def restore(self, state: State) -> None: ...


class Model(ABC):
    """Takes checked values only, under the guard's lock."""

    def __init__(self, registry: Registry, layout: Layout, policy: Policy[Any]) -> None:
        registry.report_to(layout)
        self.registry, self._layout = registry, layout
        self.refresher, self._guard = Refresher(policy, registry), Guard(self._recover)
        registry.restater = WeakMethod(self._restatement)
        self._user_rows, self._item_rows = registry.users.rows, registry.items.rows
        self._spelled_rows = registry.catalogue.current.rows

    @abstractmethod
    def score_variants(self, user: int, variants: np.ndarray) -> np.ndarray:
        """A user row's score for each of the catalogue's variants; higher is better."""

    @abstractmethod
    def score_shown(self, user: int, items: Sequence[Shown]) -> np.ndarray:
        """The same for items that may be unknown or come with features."""

    @abstractmethod
    def refresh(self) -> None: ...

    @abstractmethod
    def learn_shown(
        self,
        user: Id | None,
        items: Sequence[Shown],
        value: Any,
        weight: float,
        context: Context = NO_CONTEXT,
    ) -> Any:
        """Predict, then learn, one event. Returns the predictions for the user and for a stranger."""

    @abstractmethod
    def _learn_rows(self, contexts: Sequence[Context] | None, *columns: np.ndarray) -> None:
        """The kernel for a run: users (n,), their items' rows in turn, values, weights, and out (n, 2)."""

    def _learn_variants(
        self, items: Sequence[Shown], contexts: Sequence[Context] | None, *columns: np.ndarray
    ) -> None:
        """The same with these items' variants. A variant that is no item row is its own current one."""
        self._learn_rows(contexts, *columns)

    def standardised(self, scores: np.ndarray) -> np.ndarray:
        """About zero for an average item, and in units of about the noise in one answer."""
        return scores

    def as_scores(self, shifts: np.ndarray, user: int, item_rows: np.ndarray) -> np.ndarray:
        """A context's shifts (items,), in the unit of the scores."""
        return shifts

    def _run_length(self, users: Sequence[Any]) -> int:
        """How many of these users' events may be learned in one run."""
        return len(users)

    @changes
    def learn_columns(self, columns: Columns, plain: bool) -> np.ndarray:
        """`learn_shown` for each event, as (n, 2). `plain` says that `_learn_rows` does the same."""
        users, items, values, weights, contexts = columns
        registry, out, at = self.registry, np.empty((len(users), 2)), 0
        each, bare = len(items) // max(len(users), 1), are_ids(items)
        plain = plain and bool(weights.all()) and (bare or _keep_their_variants(items))
        while at < len(users):
            first = at
            if count := plain and self._run_length(users[at : at + self._lookahead()]):
                events = users[at : at + count], items[each * at : each * (at + count)]
                for rows in registry.admit_run(Run(*events, each * np.arange(count + 1), np.arange(count))):
                    run = slice(at, at := at + len(rows[0]))
                    arrays = contexts[run] if contexts else None, *rows, values[run], weights[run], out[run]
                    if bare:
                        self._learn_rows(*arrays)
                    else:
                        self._learn_variants(items[each * run.start : each * at], *arrays)
                    self.refresher.after(len(rows[0]))
            if at == first:
                shown = list(map(as_shown, items[each * at : each * (at + 1)]))
                event = users[at], shown, values.item(at), weights.item(at)
                out[at] = self.learn_shown(*event, contexts[at] if contexts else NO_CONTEXT)
                at += 1
        return out

    def _lookahead(self) -> int:
        room = max(min(self.registry.users.room, self.registry.items.room), 0)
        return min(max(self.refresher.countdown, 1), _LEAST_LOOKAHEAD + _LOOKAHEAD_A_ROW * room)

    @changes
    def update_items(self, updates: Updates) -> None:
        self.registry.update_items(updates)

    @changes
    def update_users(self, updates: Updates) -> None:
        self.registry.update_users(updates)

    @changes
    def forget(self, user: int) -> None:
        self.registry.forget(user)

    @changes
    def merge(self, source: int, user: Id) -> None:
        self.registry.merge(source, user)

    @locked
    def _from_new_user(self, user: Any, short_way: Callable[..., Any], *event: Any) -> Any:
        """Admit the user and try the short way again, unless that would evict someone."""
        guard = self._guard
        if self.registry.users.room <= 0:
            return None
        try:  # as `changes` would, but the short way must not find a change under way
            self.registry.admit_user(user)
            return short_way(user, *event)
        except BaseException:
            guard.changing = guard.interrupted = True
            raise

    @locked
    @changes
    def _tick(self) -> None:
        self.refresher.tick()

    def _restatement(self, feature: str, change: Change) -> list[Write]:
        """What puts the model in a feature's new unit. A refresh in the old one is given up for another."""
        scalings = [rescaled(one, feature, change.factor) for one in self._layout.item_scalings()]
        return scalings + setting(self.refresher, running=None, next_start=0)

    def _recover(self) -> None:
        self.registry.recover()
        self._layout.recover()
        self.refresher.reserve()

    def to_state(self) -> State:
        return {
            "registry": self.registry.to_state(),
            "layout": dump(self._layout.saved()),
            "refresher": self.refresher.to_state(),
        }

    def restore(self, state: State) -> None:
        self.registry.restore(state["registry"])
        self._layout.restore(state["layout"])
        self.refresher.restore(state["refresher"])


def have_features(items: Iterable[Any]) -> bool:
    """Whether any of these unchecked items is a mapping."""
    return any(kind is not str and issubclass(kind, Mapping) for kind in set(map(type, items)))


def are_ids(checked_items: Sequence[Any]) -> bool:
    return not (checked_items and type(checked_items[0]) is Shown)


def _keep_their_variants(items: Sequence[Shown]) -> bool:
    """Not if a bare id also comes with features, which may change what it stands for within a run."""
    bare = {str(item.id) for item in items if not item.features}
    return not bare or bare.isdisjoint([str(item.id) for item in items if item.features])


def as_shown(item: Any) -> Shown:
    return item if isinstance(item, Shown) else Shown(item, {})


def item_key(item: Any) -> Any:
    """An item that is not a string as its table spells it, or else as none does. A dict gives bytes."""
    if type(item) is dict:
        return spelling_of(item)
    return str(item) if type(item) is int and item.bit_length() < 64 else ""


def user_key(user: Any) -> str:
    """The same for a user, who is checked. Only None gives the empty string."""
    return "" if user is None else str(check_id(user, "user"))
