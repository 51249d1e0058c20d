"""River's calls, and the other forms of choice: checking what comes in and handing it to the engine."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from river import base
from river.utils import dataframe

from streampref.choices import stream
from streampref.choices.engine import Engine
from streampref.choices.filter import HISTORY
from streampref.choices.likelihoods import FIRST, NEXT_WINNER, SAME_WINNER
from streampref.choices.posterior import shares_of, whitened
from streampref.choices.results import Forecast
from streampref.choices.stream import HEAVY
from streampref.choices.window import Settings
from streampref.choices.world import EVENT_FIELDS, USER_FIELDS
from streampref.core.checks import (
    brief,
    check_count_option,
    check_id,
    check_lengths,
    check_list,
    check_names_option,
    check_weight,
    check_weights,
)
from streampref.core.errors import EventError
from streampref.core.frames import column_of, values_of
from streampref.core.history import History
from streampref.core.ids import checked_ids
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.core.types import Id, Item, State
from streampref.items.catalogue import NONE_KEY, Catalogue, Shown
from streampref.items.recommender import Recommender
from streampref.items.store import Described

NONE_OF_THESE = Shown(NONE_KEY, {})
_BORROWED_FACTORS = 4


class ChoiceLearner(Recommender, base.Classifier):
    """The learning half of a choice model."""

    window: int | None
    refresh_every: int | None
    categorical: Sequence[str] | None
    controls: Sequence[str] | None
    max_users: int
    max_items: int

    def _start(self, settings: Settings) -> None:
        for name in ("window", "refresh_every"):
            if getattr(self, name) is not None:
                check_count_option(name, getattr(self, name))
        check_count_option("max_users", self.max_users)
        check_count_option("max_items", self.max_items, least=2)
        check_count_option("seed", settings.seed, least=0)
        self._history = History(
            EVENT_FIELDS,
            USER_FIELDS,
            window=self.window,
            keep=HISTORY,
            max_users=self.max_users,
        )
        self._catalogue = Catalogue(
            self.max_items,
            check_names_option("categorical", self.categorical),
            check_names_option("controls", self.controls),
            pool_unnamed=True,
        )
        self._engine = Engine(settings, self._history, self._catalogue, self.refresh_every)
        self._forget_shortcuts()

    def _forget_shortcuts(self) -> None:
        self._user_rows, self._item_rows = self._history.ids.rows, self._catalogue.ids.rows
        self._predict_known: Any = None
        self._learn_known: Any = None

    @property
    def refreshes(self) -> int:  # type: ignore[override]
        return self._engine.refreshes

    def _unit_test_skips(self) -> set[str]:
        # These drop or invent keys of x, which is not a bag of features here.
        return {
            "check_emerging_features",
            "check_disappearing_features",
            "check_radically_disappearing_features",
            "check_learn_many_matches_learn_one",
        }

    # One pair

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """`{True: P(a wins), False: P(b wins)}` for `x = {"user": ..., "a": ..., "b": ...}`, given no tie."""
        rows = self._known_rows(x)
        if rows and self._predict_known:
            chance = self._predict_known(self._engine.packed.address, *rows)
        else:
            user, a, b = _parts_of(x)
            chance = self._predict(_check_user(user), *self._check_sides(a, b))
        return {True: chance, False: 1 - chance}

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn that `a` won, if `y` is true, or that `b` did. A weight of 2 counts the choice twice."""
        self._process(x, 1 if y is True else -1 if y is False else _outcome_of(y), w)

    def learn_tie(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        """Learn that the user had no preference between `a` and `b`."""
        self._process(x, 0, w)

    def process_pair(
        self, user: Id | None, a: Item, b: Item, outcome: int, weight: float = 1.0
    ) -> tuple[float, float]:
        """Predict, then learn, an outcome of 1 (a won), -1 (b won) or 0 (a tie).

        Returns the probability that `a` wins: for this user, and for a stranger.
        """
        if type(outcome) is not int or not -1 <= outcome <= 1:
            outcome = int(_check_outcomes([outcome])[0])
        return self._process({"user": user, "a": a, "b": b}, outcome, weight)

    def _process(self, x: Any, outcome: int, weight: float) -> tuple[float, float]:
        if type(weight) is not float or weight != 1.0:
            weight = check_weight(weight)
        engine, rows = self._engine, self._known_rows(x)
        if (
            rows
            and 0 < weight <= HEAVY
            and self._learn_known
            and not (engine.awaits_users and x.get("user") is not None)
        ):
            user, first, second = rows
            if not user:
                user = engine.user_row(_check_user(x.get("user")))
            chances = self._learn_known(engine.packed.address, user, first, second, outcome, weight, True)
            engine.until_tick -= 1
            if engine.until_tick <= 0:
                engine.tick()
            return chances
        who, a, b = _parts_of(x)
        who, sides = _check_user(who), self._check_sides(a, b)
        if not weight:
            return self._predict(who, *sides), self._predict(None, *sides)
        self._learn_known = engine.entry_point(stream.learn, 0, 0, 0, 0, 1.0, True)
        return engine.learn_pair(who, *sides, outcome, weight)

    def _known_rows(self, x: Any) -> tuple[int, int, int] | None:
        """The rows of a choice between two known ids, which need no checks. An unknown user's is NOBODY."""
        try:
            user, a, b = x.get("user"), x["a"], x["b"]
            first = self._item_rows[str(a) if type(a) is int else a]
            second = self._item_rows[str(b) if type(b) is int else b]
            row = self._user_rows.get(user) or self._user_row(user)
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
        return None if first == second else (row, first, second)

    def _check_sides(self, a: Any, b: Any) -> tuple[Shown, Shown]:
        first, second = self._catalogue.check(a, "item a"), self._catalogue.check(b, "item b")
        if first.same_as(second):
            raise EventError(f"a and b are the same item, {brief(a)}")
        return first, second

    def _predict(self, user: Id | None, a: Shown, b: Shown) -> float:
        engine, row = self._engine, self._history.ids.find(user)
        if a.features or b.features:
            vectors, homes = whitened(engine, (a, b), with_controls=True)
            return engine.call(stream.predict_vectors, row, vectors, 0, 1, *homes.tolist())
        self._predict_known = engine.entry_point(stream.predict_pair, 0, 0, 0)
        return self._predict_known(
            engine.packed.address, row, self._catalogue.ids.find(a.id), self._catalogue.ids.find(b.id)
        )

    # Many pairs

    def check_pairs(self, users: Any, a: Any, b: Any, outcomes: Any, weights: Any = None) -> tuple[Any, ...]:
        """Raise what `process_pairs` would, changing nothing."""
        check_lengths(users=users, a=a, b=b, outcomes=outcomes)
        return *self._check_columns(users, a, b), _check_outcomes(outcomes), check_weights(weights, len(a))

    def _check_columns(self, users: Any, a: Any, b: Any) -> tuple[Any, Any, Any, bool]:
        """The checked columns, and whether the items are bare ids rather than `Shown`."""
        users, kinds = checked_ids(users, "user", optional=True), {*map(type, a), *map(type, b)}
        if any(issubclass(kind, Mapping) for kind in kinds):
            sides = [self._check_sides(*pair) for pair in zip(a, b, strict=True)]
            return users, [first for first, _ in sides], [second for _, second in sides], False
        a, b = checked_ids(a, "item a"), checked_ids(b, "item b")
        if any(map(operator.eq, a, b) if len(kinds) == 1 else map(operator.eq, map(str, a), map(str, b))):
            for pair in zip(a, b, strict=True):
                self._check_sides(*pair)
        return users, a, b, True

    def process_pairs(
        self, users: Any, a: Any, b: Any, outcomes: Any, weights: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`process_pair` on columns. If any row is bad, none is learned."""
        users, first, second, bare, outcomes, weights = self.check_pairs(users, a, b, outcomes, weights)
        if bare and weights.all() and weights.max(initial=0) <= HEAVY:
            out = self._engine.learn_ids(users, first, second, outcomes, weights)
        else:
            out = np.empty((len(users), 2))
            for index, (user, *pair, outcome, weight) in enumerate(
                zip(users, first, second, outcomes.tolist(), weights.tolist(), strict=True)
            ):
                sides = [Shown(id_, {}) for id_ in pair] if bare else pair
                out[index] = (
                    self._engine.learn_pair(user, sides[0], sides[1], outcome, weight)
                    if weight
                    else (self._predict(user, *sides), self._predict(None, *sides))
                )
        return out[:, 0], out[:, 1]

    def predict_pairs(self, users: Any, a: Any, b: Any) -> np.ndarray:
        """The probability that `a` wins, for each row of three columns."""
        check_lengths(users=users, a=a, b=b)
        users, a, b, bare = self._check_columns(users, a, b)
        if not bare:
            return np.array([self._predict(*row) for row in zip(users, a, b, strict=True)])
        out, items = np.empty(len(a)), self._catalogue.ids
        self._engine.call(
            stream.predict_pairs,
            self._history.ids.find_many(users),
            items.find_many(a),
            items.find_many(b),
            out,
        )
        return out

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """`learn_one` on each row of a data frame with the columns `user`, `a` and `b`."""
        labels = values_of(y)
        if isinstance(labels, np.ndarray) and labels.dtype.kind in "bi" and np.isin(labels, (0, 1)).all():
            outcomes: Any = np.where(labels, 1, -1)
        else:
            outcomes = [
                1 if label is True else -1 if label is False else _outcome_of(label) for label in labels
            ]
        weights = w if w is None or isinstance(w, Real) else values_of(w)
        self.process_pairs(*_columns_of(dataframe.into_frame(X)), outcomes, weights)

    def predict_proba_many(self, X: Any) -> Any:
        frame = dataframe.into_frame(X)
        chances = self.predict_pairs(*_columns_of(frame))
        return dataframe.to_native_frame({False: 1 - chances, True: chances}, like=frame)

    def predict_many(self, X: Any) -> Any:
        frame = dataframe.into_frame(X)
        return dataframe.to_native_series(
            self.predict_pairs(*_columns_of(frame)) >= 0.5, name=None, like=frame
        )

    # Picks and rankings

    def _check_alternatives(self, items: Iterable[Item], role: str, least: int) -> list[Shown]:
        listed = check_list(items, role)
        if not least <= len(listed) <= MAX_ALTERNATIVES:
            raise EventError(f"{role} must hold from {least} to {MAX_ALTERNATIVES} items, not {len(listed)}")
        shown, seen = [self._catalogue.check(item) for item in listed], set()
        for item in shown:
            key = (str(item.id), frozenset(item.features.items()))
            # Two alternatives with no id may well look the same.
            if item.id is not None and key in seen:
                raise EventError(f"{role} holds the item {brief(item.id)} twice")
            seen.add(key)
        return shown

    def check_pick(self, user: Any, chosen: Any, among: Any, w: Any = 1.0) -> tuple[Any, ...]:
        """Raise what `learn_pick` would, changing nothing."""
        shown = self._check_alternatives(among, "among", least=1)
        place = None if chosen is None else _place_among(self._catalogue.check(chosen, "chosen item"), shown)
        return _check_user(user), place, shown, check_weight(w)

    def learn_pick(self, user: Id | None, chosen: Item | None, among: Iterable[Item], w: float = 1.0) -> None:
        """Learn that the user picked `chosen` from `among`, or with None that they took none of them.

        Once anyone has taken none, every pick also says that the chosen item beat taking none.
        """
        self._learn_order(*self._pick_as_order(*self.check_pick(user, chosen, among, w)))

    def process_pick(
        self, user: Id | None, chosen: Item | None, among: Iterable[Item], w: float = 1.0
    ) -> Forecast:
        """Predict, then learn, a pick. None comes after the items, with a share once it has been picked."""
        user, place, shown, weight = self.check_pick(user, chosen, among, w)
        shares = self._shares([*shown, NONE_OF_THESE] if self._offers_none() else shown, user, None)
        forecast = Forecast(shares[0], shares[1], len(shown) if place is None else place)
        self._learn_order(*self._pick_as_order(user, place, shown, weight))
        return forecast

    def _pick_as_order(
        self, user: Id | None, place: int | None, shown: list[Shown], weight: float
    ) -> tuple[Any, ...]:
        offered = [*shown, NONE_OF_THESE] if place is None or self._offers_none() else shown
        return user, [len(shown) if place is None else place], offered, weight

    def _shares(self, shown: Sequence[Shown], *users: Id | None) -> list[list[float]]:
        vectors, homes = whitened(self._engine, shown, with_controls=True)
        return [shares_of(self._engine, self._user_row(user), vectors, homes) for user in users]

    def _offers_none(self) -> bool:
        return bool(self._catalogue.peek(NONE_OF_THESE)[0])

    def check_ranking(self, user: Any, items: Any, among: Any = None, w: Any = 1.0) -> tuple[Any, ...]:
        """Raise what `learn_ranking` would, changing nothing."""
        ranked = self._check_alternatives(items, "a ranking", least=2 if among is None else 1)
        if among is None:
            return _check_user(user), list(range(len(ranked))), ranked, check_weight(w)
        shown = self._check_alternatives(among, "among", least=2)
        order = [_place_among(item, shown) for item in ranked]
        if len(set(order)) < len(order):
            raise EventError("a ranking holds the same item twice")
        return _check_user(user), order, shown, check_weight(w)

    def learn_ranking(
        self, user: Id | None, items: Iterable[Item], among: Iterable[Item] | None = None, w: float = 1.0
    ) -> None:
        """Learn an order, best first. The rest of `among`, if given, were shown too and rank below."""
        self._learn_order(*self.check_ranking(user, items, among, w))

    def process_ranking(
        self, user: Id | None, items: Iterable[Item], among: Iterable[Item] | None = None, w: float = 1.0
    ) -> Forecast:
        """Predict which item comes first, then learn the ranking."""
        user, order, shown, weight = self.check_ranking(user, items, among, w)
        own, pooled = self._shares(shown, user, None)
        self._learn_order(user, order, shown, weight)
        return Forecast(own, pooled, order[0])

    def _learn_order(self, user: Id | None, order: list[int], shown: list[Shown], weight: float) -> None:
        rest = sorted(set(range(len(shown))) - set(order))
        chain = order + rest[:1]
        comparisons = [(chain[i], chain[i + 1], NEXT_WINNER if i else FIRST) for i in range(len(chain) - 1)]
        comparisons += [(order[-1], loser, SAME_WINNER) for loser in rest[1:]]
        if comparisons and weight:
            self._engine.learn(user, shown, comparisons, weight)

    # Upkeep

    def refresh(self) -> None:
        """Reassign users and refit everything now, to convergence."""
        self._engine.refresh_now()

    def forget_user(self, user: Id) -> None:
        """Erase a user's id, features and choices. The next refresh takes them out of the clusters too."""
        if row := self._history.ids.find(check_id(user, "user")):
            self._engine.forget(row)

    def merge_user(self, old: Id, new: Id) -> None:
        """Give all that is known of `old` to `new`, as when a guest logs in."""
        row, new = self._history.ids.find(check_id(old, "old user")), check_id(new, "user")
        if row and row != self._history.ids.find(new):
            self._engine.merge(row, new)

    def borrow_items(self, ids: Sequence[Id], quality: np.ndarray, factors: np.ndarray) -> None:
        """Use what ratings say of items, from the next refresh on: quality (n,) and factors (n, k)."""
        self._engine.borrow(
            checked_ids(ids, "item"), np.column_stack([quality, factors[:, :_BORROWED_FACTORS]])
        )

    def _update_item(self, id_: Id, features: Described, available: bool) -> None:
        self._engine.update_item(id_, features, available)

    def to_state(self) -> State:
        options = {
            name: sorted(value) if isinstance(value, tuple | set | frozenset) else value
            for name, value in self._get_params().items()
        }
        return {"options": options, **self._engine.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**state["options"])
        model._engine.restore(state)
        model._forget_shortcuts()
        return model


def _parts_of(x: Any) -> tuple[Any, Any, Any]:
    try:
        return x.get("user"), x["a"], x["b"]
    except KeyError as error:
        raise EventError(f"the choice has no field {error}") from None
    except (AttributeError, TypeError):
        raise EventError(f"a choice must be a dict with the keys user, a and b, not {brief(x)}") from None


def _columns_of(frame: Any) -> tuple[list[Any], list[Any], list[Any]]:
    return column_of(frame, "user", optional=True), column_of(frame, "a"), column_of(frame, "b")


def _check_user(user: Any) -> Id | None:
    return None if user is None else check_id(user, "user")


def _outcome_of(label: Any) -> int:
    if isinstance(label, int | float | np.bool_ | np.number) and label in (0, 1):
        return 1 if label else -1
    raise EventError(f"the label must be True (a won) or False (b won), not {brief(label)}")


def _check_outcomes(outcomes: Any) -> np.ndarray:
    values = np.asarray(outcomes)
    if len(values) and (
        values.dtype.kind != "i" or values.ndim != 1 or values.min() < -1 or values.max() > 1
    ):
        raise EventError(f"an outcome must be 1 (a won), -1 (b won) or 0 (a tie), not {brief(outcomes)}")
    return values.astype(np.int64)


def _place_among(item: Shown, among: list[Shown]) -> int:
    """Where an item stands in a list. A bare id also finds the one entry that has it with features."""
    places = [place for place, other in enumerate(among) if item.same_as(other)][:1]
    if not places and item.id is not None:
        places = [
            place
            for place, other in enumerate(among)
            if other.id is not None
            and str(other.id) == str(item.id)
            and not (item.features and other.features)
        ]
    if len(places) != 1:
        name = brief(item.features if item.id is None else item.id)
        raise EventError(f"the item {name} is {'more than once' if places else 'not'} among those shown")
    return places[0]
