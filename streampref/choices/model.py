"""Learning and predicting comparisons: from checked values to the kernels."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from streampref.choices import priors
from streampref.choices.answers import Order
from streampref.choices.context import ChoiceContext
from streampref.choices.fitted import Borrowed, Settings
from streampref.choices.kernels import learn, predict
from streampref.choices.kernels.arrays import OFFSET
from streampref.choices.kernels.cache import HISTORY
from streampref.choices.kernels.paths import path_length
from streampref.choices.layout import Layout
from streampref.choices.queries.crowd import Dealer
from streampref.choices.queries.posterior import Posterior, shares_of, whitened, whitened_rows
from streampref.choices.refresh.schedule import Schedule
from streampref.choices.results import Forecast
from streampref.choices.votes.archive import Archive
from streampref.core.checks import check_user
from streampref.core.history import latest
from streampref.core.ids import NOBODY
from streampref.core.types import Id, State
from streampref.items.catalogue import NONE_KEY, Shown
from streampref.items.context import NO_CONTEXT, Context
from streampref.items.units import Change
from streampref.items.watch import Write, setting
from streampref.online.guard import changes
from streampref.online.model import Model, are_ids, item_key, user_key
from streampref.online.registry import Registry, Run

_SHORTEST_RUN = 6
"""Fewer picks than this are cheaper one by one."""


class ChoiceModel(Model):
    def __init__(self, settings: Settings, registry: Registry, refresh_every: int | None) -> None:
        self.layout = Layout(settings, registry)
        self.archive = Archive(registry.history, registry.catalogue)
        self.dealer = Dealer(self.layout, self.archive)
        registry.before_eviction = self.archive.before_eviction
        self.schedule = Schedule(self.layout, refresh_every, self.archive)
        super().__init__(registry, self.layout, self.schedule)
        self.context = ChoiceContext(self.layout, registry.context)
        self._learn: Any = None
        self._predict: Any = None

    def predict_known(self, user: Any, a: Any, b: Any) -> float | None:
        """The short way for known ids, without the lock: see `online.guard`. None if it does not apply."""
        key, guard = user if type(user) is str else user_key(user), self._guard
        a, b = a if type(a) is str else item_key(a), b if type(b) is str else item_key(b)
        users, items = self._user_rows, self._item_rows if type(a) is str else self._spelled_rows
        if (guard.lock.holder or guard.changing) and not guard.allows():
            return None
        if not ((entry := self._predict) and a in items and b in items and a != b):
            return None
        row = users[key] if key in users else 0
        chance = entry(self.layout.bound.handle, row, items[a], items[b])
        if not row:
            check_user(user)
        return chance

    def learn_known(self, user: Any, first: Any, second: Any, outcome: int, weight: float) -> Any:
        """As `predict_known`, for `learn_shown`."""
        key, guard = user if type(user) is str else user_key(user), self._guard
        a = first if type(first) is str else item_key(first)
        b = second if type(second) is str else item_key(second)
        users, items = self._user_rows, self._item_rows if type(a) is str else self._spelled_rows
        layout = self.layout
        if (guard.lock.holder or guard.changing) and not guard.allows():
            return None
        entry, refresher = self._learn, self.refresher
        if not (entry and a in items and b in items and a != b and 0 < weight <= priors.HEAVY):
            return None
        if refresher.countdown <= 0 or (layout.awaits_users and user is not None):
            return None
        if key not in users and user is not None:
            return self._from_new_user(check_user(user), self.learn_known, first, second, outcome, weight)
        refresher.countdown -= 1
        row = users[key] if key else 0
        chances = entry(layout.bound.handle, row, items[a], items[b], outcome, weight, True)
        if refresher.countdown <= 0:
            self._tick()
        return chances

    def predict_shown(self, user: Id | None, a: Shown, b: Shown) -> float:
        bound, row, find = self.layout.bound, self.registry.users.find(user), self.registry.items.find
        self._predict = bound.entry(predict.predict_pair, 0, 0, 0)
        if a.features or b.features:
            rows, sparse = self.registry.catalogue.peek_many((a, b))
            if all(variants := rows[1].tolist()):
                return self._predict(bound.handle, row, *variants)
            return bound.call(predict.predict_shown, row, *whitened_rows(self.layout, sparse, rows[0], True))
        return self._predict(bound.handle, row, find(a.id), find(b.id))

    def predict_in_context(self, user: Id | None, a: Shown, b: Shown, context: Context) -> float:
        if not context:
            return self.predict_shown(user, a, b)
        row, find = self.registry.users.find(user), self.registry.items.find
        if a.features or b.features:
            return self.context.forecast(context, (a, b), row, True)[0]
        return self.context.learn_pair(context, row, find(a.id), find(b.id), 0, 0.0, True)[0]

    def shares(self, items: Sequence[Shown], users: Sequence[int], context: Context) -> list[list[float]]:
        """For each user row, each item's chance of being picked."""
        if not context:
            return shares_of(self.layout, items, users)
        return [self.context.forecast(context, items, user, False) for user in users]

    def predict_pairs(
        self, users: Sequence[Any], sides: Sequence[Any], contexts: Sequence[Context] | None
    ) -> np.ndarray:
        """`sides` are as `Columns` holds them."""
        a, b, find = sides[::2], sides[1::2], self.registry.items.find_many
        if not are_ids(sides):
            return np.array(list(map(self.predict_in_context, users, a, b, contexts or repeat(NO_CONTEXT))))
        rows = self.registry.users.find_many(users)
        if contexts:
            nothing, both = np.zeros(len(rows)), np.empty((len(rows), 2))
            self.context.learn_pairs(contexts, rows, find(sides), nothing, nothing, both)
            return both[:, 0].copy()
        self.layout.bound.call(predict.predict_pairs, rows, find(a), find(b), out := np.empty(len(rows)))
        return out

    @changes
    def learn_shown(
        self,
        user: Id | None,
        items: Sequence[Shown],
        value: Any,
        weight: float,
        context: Context = NO_CONTEXT,
    ) -> Any:
        if not weight:
            return tuple(
                self.predict_in_context(whose, items[0], items[1], context) for whose in (user, None)
            )
        self._learn = self.layout.bound.entry(learn.learn, 0, 0, 0, 0, 1.0, True)
        (a, b), row = self.registry.admit_items(items), self.registry.admit_user(user)
        if context:
            chances = self.context.learn_pair(context, row, a, b, value, weight, False)
        else:
            chances = self._learn(self.layout.bound.handle, row, a, b, value, weight, False)
        self._after(1, user, weight)
        return chances

    @changes
    def learn_order(self, order: Order, predicts: bool) -> Any:
        """Returns a `Forecast` if it `predicts`."""
        registry, known = self.registry, self._item_rows
        order = order.with_none() if order.beats_none and NONE_KEY in known else order
        user, items, levels, weight, context, _ = order
        first_none = NONE_KEY not in known and order.none_won
        teaches, shares = weight and (1 in levels or len(items) == 2), []
        count = (len(items) - first_none) * predicts
        if count and (not teaches or (first_none and context)):
            shares, count = self.shares(order.shown[:count], [registry.users.find(user), NOBODY], context), 0
        if teaches:
            rows: list[Any] = [None] if type(items[0]) is Shown else list(map(known.get, map(str, items)))
            if not (bare := None not in rows):
                rows = registry.admit_items(order.shown)
            flat = [registry.admit_user(user), weight, len(items), count, bare, *rows, *levels]
            length = self._learn_flat([context], flat, out := np.empty(2 * count))
            self._after(length, user, weight, first_none)
            shares = shares or out.reshape(2, -1).tolist()
        return Forecast(shares[0], shares[1], order.winner) if predicts else None

    @changes
    def learn_orders(self, orders: Sequence[Order]) -> list[Forecast]:
        """They go to the kernel together, until a refresh or an eviction may be due."""
        if len(orders) < _SHORTEST_RUN:
            return [self.learn_order(order, True) for order in orders]
        forecasts: list[Forecast] = []
        while (done := len(forecasts)) < len(orders):
            run, delays = self._next_run(orders[done : done + self._lookahead()])
            if len(run) >= _SHORTEST_RUN:
                users, items = [order.user for order in run], [item for order in run for item in order.items]
                starts = np.cumsum([0, *(len(order.items) for order in run)])
                for rows in self.registry.admit_run(Run(users, items, starts, np.array(delays))):
                    forecasts += self._learn_run(run[len(forecasts) - done :], *rows)
            if len(forecasts) == done:
                forecasts += [self.learn_order(one, True) for one in run or orders[done : done + 1]]
        return forecasts

    def _next_run(self, orders: Sequence[Order]) -> tuple[list[Order], list[int]]:
        """The first that are plain and of one form, and how many comparisons come before each."""
        run, delays, delay, takes_none = [], [], 0, NONE_KEY in self._item_rows
        is_shown, awaits_users = type(orders[0].items[0]) is Shown, self.layout.awaits_users
        for order in orders:
            order = order.with_none() if takes_none and order.beats_none else order
            user, items, levels, weight, _, _ = order
            if (
                delay >= self.refresher.countdown
                or (type(items[0]) is Shown) != is_shown
                or not (0 < weight <= priors.HEAVY and (length := path_length(levels)))
                or (awaits_users and user is not None)
                or (not takes_none and order.none_won)
            ):
                break
            run.append(order)
            delays.append(delay)
            delay += length
        return run, delays

    def _learn_run(self, run: list[Order], users: np.ndarray, items: np.ndarray) -> list[Forecast]:
        """As many as there are users."""
        run, rows, bare, at = run[: len(users)], items.tolist(), are_ids(run[0].items), 0
        flat: list[Any] = []
        for user, order in zip(users.tolist(), run, strict=True):
            count = len(order.levels)
            flat += (user, order.weight, count, count, bare, *rows[at : (at := at + count)], *order.levels)
        length = self._learn_flat([order.context for order in run], flat, out := np.empty(2 * at))
        self.refresher.after(length)
        shares, forecasts, at = out.tolist(), [], 0
        for order in run:
            middle, end = at + len(order.levels), at + 2 * len(order.levels)
            forecasts.append(Forecast(shares[at:middle], shares[middle:end], order.winner))
            at = end
        return forecasts

    def _learn_flat(self, contexts: list[Context], flat: list[Any], out: np.ndarray) -> int:
        """As the kernel `learn_orders`."""
        if not any(contexts):
            return self.layout.bound.call(learn.learn_orders, np.array(flat, float), out)
        start = self.registry.clock
        self.context.learn(contexts, np.array(flat, float), False, out)
        return self.registry.clock - start

    def _learn_rows(self, contexts: Sequence[Context] | None, *columns: np.ndarray) -> None:
        if contexts:
            self.context.learn_pairs(contexts, *columns)
        else:
            self.layout.bound.call(learn.learn_pairs, *columns)

    def _run_length(self, users: Sequence[Any]) -> int:
        if not self.layout.awaits_users:
            return len(users)
        return next((index for index, user in enumerate(users) if user is not None), len(users))

    def _after(self, count: int, user: Id | None, weight: float, at_once: bool = False) -> None:
        """Count an answer's comparisons. One that a single step cannot take in brings forward a long refresh.

        Those are a total of many votes, the first "none of these", and the first answer that has a user.
        """
        refresher, pooled = self.refresher, user is None or not self.layout.settings.personal
        at_once |= self.layout.awaits_users and user is not None
        if at_once or (weight > priors.HEAVY and pooled):
            clock = self.registry.clock
            start = clock if at_once else clock + clock // priors.URGENT_SHARE
            self.schedule.urgent, refresher.next_start = True, min(refresher.next_start, start)
            if at_once and refresher.running and not refresher.running.inputs.urgent:
                refresher.running = None
            refresher.due, refresher.countdown = min(refresher.due, start - count), 0
        refresher.after(count)

    def _restatement(self, feature: str, change: Change) -> list[Write]:
        at_once = setting(self.refresher, due=self.registry.clock, countdown=0)
        return super()._restatement(feature, change) + at_once + self.archive.restatement(feature, change)

    @changes
    def refresh(self) -> None:
        refresher = self.refresher
        refresher.running, refresher.next_start = self.schedule.begin(refresher.count, thorough=True)
        refresher.finish()
        refresher.plan()

    @changes
    def forget(self, user: int) -> None:
        self.refresher.finish()
        # No refresh revisits an item that only this user compared, so offsets that rest on them go now.
        events, offsets = latest(self.registry.history.log, user, HISTORY), self.layout.offsets
        compared = self.registry.catalogue.variants["item_row"][np.append(events["a"], events["b"])]
        item_rows, counts = np.unique(compared, return_counts=True)
        offsets[item_rows[counts > offsets["precision"][item_rows]]] = np.zeros(1, OFFSET)
        self.archive.forget(user)
        super().forget(user)

    @changes
    def merge(self, source: int, user: Id) -> None:
        self.archive.merge(source, self.registry.users.find(user) or source)
        super().merge(source, user)

    @changes
    def borrow(self, ids: Sequence[Id], columns: np.ndarray) -> None:
        """Keep columns (items, k) for the next refresh."""
        rows, edition = self.registry.admit_spare(ids), self.layout.borrowed.edition + 1
        self.layout.borrowed = Borrowed(rows[rows > 0], columns[rows > 0].astype(np.float32), edition)

    def score_variants(self, user: int, variants: np.ndarray) -> np.ndarray:
        return Posterior(self.layout, user).variant_scores(variants)

    def score_shown(self, user: int, items: Sequence[Shown]) -> np.ndarray:
        if any(item.features for item in items):
            return Posterior(self.layout, user).scores(*whitened(self.layout, items, with_controls=False))
        item_rows = self.registry.items.find_many([item.id for item in items])
        return self.score_variants(user, self.registry.catalogue.variants["current"][item_rows])

    def to_state(self) -> State:
        state = super().to_state() | {"archive": self.archive.to_state(), "context": self.context.to_state()}
        return state | {"urgent": self.schedule.urgent, "hurry_at": self.schedule.hurry_at}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.archive.restore(state["archive"])
        self.context.restore(state["context"])
        self.schedule.urgent, self.schedule.hurry_at = bool(state["urgent"]), int(state["hurry_at"])
