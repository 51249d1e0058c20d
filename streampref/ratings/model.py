"""Learning and predicting ratings: from checked values to the kernels."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from streampref.core.checks import check_user
from streampref.core.ids import NOBODY
from streampref.core.types import Id, State
from streampref.items.catalogue import Shown
from streampref.items.context import NO_CONTEXT, Context
from streampref.items.units import Change
from streampref.items.watch import Write
from streampref.online.guard import changes
from streampref.online.model import Model, are_ids, as_shown, item_key, user_key
from streampref.online.registry import Registry
from streampref.ratings import priors, queries, sharing
from streampref.ratings.context import RatingContext
from streampref.ratings.kernels.learn import learn_many, learn_one
from streampref.ratings.kernels.predict import predict_one
from streampref.ratings.layout import Layout
from streampref.ratings.refresh.schedule import Schedule


class RatingModel(Model):
    def __init__(self, registry: Registry, layout: Layout, schedule: Schedule, means: bool) -> None:
        """Without `means`, a prediction is what the layout's rule decides, or else the likeliest level."""
        self.layout, self.schedule, self.means = layout, schedule, means
        super().__init__(registry, layout, schedule)
        self.context = RatingContext(layout, registry.context)
        self._learn: Any = None
        self._predict: Any = None

    def predict_known(self, user: Any, item: Any) -> float | None:
        """The short way for a known id, without the lock: see `online.guard`. None if it does not apply."""
        key = user if type(user) is str else user_key(user)
        item = item if type(item) is str else item_key(item)
        guard, users = self._guard, self._user_rows
        items = self._item_rows if type(item) is str else self._spelled_rows
        if (guard.lock.holder or guard.changing) and not guard.allows():
            return None
        if not ((predict := self._predict) and item in items):
            return None
        row = users[key] if key in users else 0
        prediction = predict(self.layout.bound.handle, row, items[item])
        if not row:
            check_user(user)
        return prediction

    def learn_known(self, user: Any, given: Any, rating: float, weight: float) -> Any:
        """As `predict_known`, for `learn_shown`."""
        key = user if type(user) is str else user_key(user)
        item = given if type(given) is str else item_key(given)
        guard, users = self._guard, self._user_rows
        items = self._item_rows if type(item) is str else self._spelled_rows
        if (guard.lock.holder or guard.changing) and not guard.allows():
            return None
        learn, refresher = self._learn, self.refresher
        if not (learn and item in items and weight and refresher.countdown > 0):
            return None
        if key not in users and user is not None:
            return self._from_new_user(check_user(user), self.learn_known, given, rating, weight)
        refresher.countdown -= 1
        row = users[key] if key else 0
        predictions = learn(self.layout.bound.handle, row, items[item], rating, weight)
        if refresher.countdown <= 0:
            self._tick()
        return predictions

    def predict_shown(self, user: int, item: Shown) -> float:
        layout = self.layout
        if not self.means:
            question = queries.Question(layout, user, item)
            if layout.rule is None:
                return question.levels.item(question.probabilities().argmax())
            if not question.usual:
                return question.mean
            values = question.decision_values()
            return layout.rule.decide(question.item_row, question.levels, question.shares, values)
        self._predict = layout.bound.entry(predict_one, 0, 0)
        if item.features:
            return queries.scores(layout, user, *queries.locate_items(layout, [item]), clip=True).item()
        return self._predict(layout.bound.handle, user, self.registry.items.find(item.id))

    def question(self, user: int, item: Shown, context: Context) -> queries.Question:
        question = queries.Question(self.layout, user, item)
        if context:
            question.mean, question.deviation, _ = self.context.forecast(context, item, user)
        return question

    def predict_in_context(self, user: int, item: Shown, context: Context) -> float:
        if not context:
            return self.predict_shown(user, item)
        if self.means and not item.features:
            return self._in_context(context, user, self.registry.items.find(item.id), 0.0, 0.0)[0]
        if not self.means and self.layout.rule is None:
            question = self.question(user, item, context)
            return question.levels.item(question.probabilities().argmax())
        forecast = self.context.forecast(context, item, user)
        if self.means:
            return forecast.mean
        # The paper's rules know no context, so their decision moves as the mean does.
        plain, shift = self.predict_shown(user, item), forecast.mean - forecast.plain_mean
        levels = queries.Question(self.layout, user, item).levels
        return min(max(plain + shift, levels.item(0)), levels.item(-1)) if shift else plain

    def _in_context(self, context: Context, user: int, item: int, rating: float, weight: float) -> Any:
        """A run of one."""
        rows, numbers, out = np.array((user, item), np.int32), np.array((rating, weight)), np.empty((1, 2))
        self.context.learn([context], rows[:1], rows[1:], numbers[:1], numbers[1:], out)
        return out.item(0), out.item(1)

    def predict_rows(
        self, users: np.ndarray, items: Sequence[Any], contexts: Sequence[Context] | None = None
    ) -> np.ndarray:
        """For user rows, and items as `Columns` holds them."""
        if not self.means or (contexts and not are_ids(items)):
            each = users.tolist(), map(as_shown, items), contexts or repeat(NO_CONTEXT)
            return np.array(list(map(self.predict_in_context, *each)))
        find = self.registry.items.find_many
        if contexts:
            out, nothing = np.empty((len(users), 2)), np.zeros(len(users))
            self.context.learn(contexts, users, find(items), nothing, nothing, out)
            return out[:, 0].copy()
        if are_ids(items):
            return queries.scores(self.layout, users, find(items), clip=True)
        return queries.scores(self.layout, users, *queries.locate_items(self.layout, items), clip=True)

    @changes
    def learn_shown(
        self,
        user: Id | None,
        items: Sequence[Shown],
        value: Any,
        weight: float,
        context: Context = NO_CONTEXT,
    ) -> Any:
        registry, rule, (item,), predictions = self.registry, self.layout.rule, items, None
        row = registry.users.find(user)
        question = queries.Question(self.layout, row, item) if rule and weight else None
        if rule and question and question.usual:
            values = question.decision_values()
        if rule and question and question.usual and not context:
            own = rule.decide(question.item_row, question.levels, question.shares, values)
            predictions = own, self.predict_shown(NOBODY, item)
        elif not (self.means and weight) or registry.users.room < 1 or registry.catalogue.room < 2:
            # An eviction is part of learning, so the predictions must come before it.
            predictions = (
                self.predict_in_context(row, item, context),
                self.predict_in_context(NOBODY, item, context),
            )
        if not weight:
            return predictions
        learn = self.layout.bound.entry(learn_one, 0, 0, 1.0, 1.0)
        self._learn = learn if self.means else None
        row, (variant,) = registry.admit_user(user), registry.admit_items(items)
        if context:
            means = self._in_context(context, row, variant, value, weight)
        else:
            means = learn(self.layout.bound.handle, row, variant, value, weight)
        self.refresher.after(1)
        fields = self.layout.arrays.filters.scale.fields[0]
        if rule and question and question.usual and fields["floor"] <= value <= fields["ceiling"]:
            item_row = registry.catalogue.variants["item_row"].item(variant)
            rule.learn(item_row, question.levels, values, value, weight)
        return predictions or means

    def _learn_rows(self, contexts: Sequence[Context] | None, *columns: np.ndarray) -> None:
        if contexts:
            self.context.learn(contexts, *columns)
        else:
            self.layout.bound.call(learn_many, *columns)

    def _restatement(self, feature: str, change: Change) -> list[Write]:
        """The latest errors came of misread values, so the model must not tune itself to them."""
        arrays, variants = self.layout.arrays, self.registry.catalogue.variants
        if not (change.items or self.layout.by_item):
            misread = (variants["born"] >= change.since) & (variants["item_row"] > 0) & ~variants["named"]
            self.layout.drop_items(np.flatnonzero(misread))
        sums = [arrays.filters.hyper[name] for name in ("bias_slope", "bias_curvature", "misfit", "tallied")]
        cleared = [(tally, ..., 0) for tally in (arrays.tallies, arrays.correction_tallies, *sums)]
        return super()._restatement(feature, change) + cleared

    @changes
    def refresh(self) -> None:
        """Finish any refresh in progress, then refresh until the factors no longer turn."""
        refresher = self.refresher
        for _ in range(priors.MOST_ROUNDS):
            before = self._liked()
            refresher.running = refresher.running or self.schedule.begin(refresher.count)[0]
            refresher.finish()
            if _alignment(before, self._liked()) > priors.SETTLED:
                break
        refresher.plan()

    @changes
    def forget(self, user: int) -> None:
        self.layout.erase_ratings(user)
        super().forget(user)

    @changes
    def add_biases(self, ids: Sequence[Id], precision: np.ndarray, means: np.ndarray) -> None:
        sharing.add_biases(self.layout, self.registry.items.find_many(ids), precision, means)

    def score_variants(self, user: int, variants: np.ndarray) -> np.ndarray:
        return queries.scores(self.layout, user, variants)

    def score_shown(self, user: int, items: Sequence[Shown]) -> np.ndarray:
        return queries.scores(self.layout, user, *queries.locate_items(self.layout, items))

    def standardised(self, scores: np.ndarray) -> np.ndarray:
        scale = self.layout.arrays.filters.scale.fields[0]
        return ((scores - scale["centre"]) / (scale["spread"] or 1)).clip(-3, 3)

    def as_scores(self, shifts: np.ndarray, user: int, item_rows: np.ndarray) -> np.ndarray:
        return shifts * self.context.units(user, item_rows)

    def to_state(self) -> State:
        return super().to_state() | {"context": self.context.to_state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.context.restore(state["context"])

    def _liked(self) -> np.ndarray:
        filters, rows = self.layout.arrays.filters, self.layout.subject_rows
        counts = filters.subjects["count"][:rows, None]
        return filters.vectors[:rows, self.layout.basis.liked] * np.sqrt(counts)


def _alignment(left: np.ndarray, right: np.ndarray) -> float:
    """The cosine between the two matrices of dot products of rows, which no rotation changes."""
    sizes = math.sqrt(np.square(left.T @ left).sum() * np.square(right.T @ right).sum())
    return np.square(left.T @ right).sum() / sizes if sizes else float(not right.any())
