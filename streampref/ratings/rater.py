"""The rating model as a River regressor."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from streampref.core import checks
from streampref.core.checks import (
    check_count_option,
    check_list,
    check_number,
    check_numbers,
    check_word_option,
)
from streampref.core.errors import EventError
from streampref.core.history import History
from streampref.core.ids import checked_ids
from streampref.core.limits import MAX_WEIGHT
from streampref.core.types import Features, Id, Item
from streampref.items.catalogue import Catalogue
from streampref.items.context import check_context, check_contexts
from streampref.online.estimator import Estimator
from streampref.online.frames import Frame, values_of
from streampref.online.guard import locked
from streampref.online.model import Columns, as_shown, have_features
from streampref.online.registry import Registry
from streampref.online.updating import check_user_updates
from streampref.ratings import queries, sharing
from streampref.ratings.basis import BASES, Basis
from streampref.ratings.decisions import RULES
from streampref.ratings.item_layout import ItemCentredLayout
from streampref.ratings.kernels.arrays import EVENT_FIELDS, HISTORY
from streampref.ratings.layout import Layout
from streampref.ratings.model import RatingModel
from streampref.ratings.refresh.order import sorted_ratings
from streampref.ratings.refresh.schedule import Schedule

if TYPE_CHECKING:
    from river.proba import Gaussian

    from streampref.ratings.ranker import RaterRanker

_CENTRES = {"user": Layout, "item": ItemCentredLayout}

_EXACT = 2**53


class PolynomialRater(Estimator, base.Regressor):
    """Each user's polynomial over a cache of item factors, learned one rating at a time.

    `rating = bias[item] + polynomial[user](factors[item]) + mood[user] + noise`

    The polynomial's weights are a Kalman filter. Refreshes, scheduled by count, renew the factors and tune
    the variances. The scale of the ratings is found from the stream.

    Parameters
    ----------
    order
        Of the polynomial, from 1 to 5.
    factors
        Half describe who liked an item, and half who rated it.
    basis
        `"monomial"`, `"hermite"` or `"chebyshev"`.
    centre
        `"item"` gives each item a polynomial over factors of users instead.
    decision
        What a prediction is: the `"mean"`, the `"mode"` (the most likely level), or the paper's
        `"weighted"`, `"group_size"` or `"corrected"` mean of the levels.
    window
        A refresh reads the histories of the users last seen, this many ratings in all. None reads every
        history, and assumes that tastes do not drift.
    refresh_every
        The most ratings between two refreshes; by default a quarter of the window.
    seed
        For the random start of the factors. None is 0.
    leading
        The number of variables in the terms of order 2 and above. None gives the complete basis. The
        polynomial may have up to 512 terms.
    categorical
        The names of numeric features that are labels.
    max_users, max_items
        Past these, the longest idle are evicted. Sets of features shown with answers evict only each other.

    Examples
    --------
    >>> rater = PolynomialRater()
    >>> for user in range(30):
    ...     rater.learn_one({"user": user, "item": "tuna"}, 5)
    ...     rater.learn_one({"user": user, "item": "egg"}, 2)
    >>> rater.rank("ann")
    ['tuna', 'egg']

    References
    ----------
    O. Roderick and I. Safro, "Polynomial interpolation for predicting decisions and recovering missing data".
    """

    _model: RatingModel

    def __init__(
        self,
        order: int = 2,
        factors: int = 21,
        basis: str = "monomial",
        centre: str = "user",
        decision: str = "mean",
        window: int | None = 1_000_000,
        refresh_every: int | None = None,
        seed: int | None = 0,
        leading: int | None = 3,
        categorical: Sequence[str] | None = None,
        max_users: int = 5_000_000,
        max_items: int = 200_000,
    ) -> None:
        self.order = order
        self.factors = factors
        self.basis = basis
        self.centre = centre
        self.decision = decision
        self.window = window
        self.refresh_every = refresh_every
        self.seed = seed
        self.leading = leading
        self.categorical = categorical
        self.max_users = max_users
        self.max_items = max_items
        check_count_option("order", order, 1, 5)
        check_count_option("factors", factors, 2)
        check_count_option("leading", 1 if leading is None else leading)
        check_word_option("basis", basis, list(BASES))
        check_word_option("centre", centre, list(_CENTRES))
        check_word_option("decision", decision, ["mean", "mode", *RULES])
        options, rule = self._fix_options(), RULES[decision].blank() if decision in RULES else None
        catalogue = Catalogue(int(max_items), checks.check_names_option("categorical", categorical))
        registry = Registry(History(EVENT_FIELDS, [], int(max_users), window=0, keep=HISTORY), catalogue)
        layout = _CENTRES[centre](Basis(order, factors, basis, leading), registry, window is not None, rule)
        schedule = Schedule(layout, options["window"], options["refresh_every"], options["seed"] or 0)
        self._attach(RatingModel(registry, layout, schedule, means=decision == "mean"))

    @property
    def sorted_ratings(self) -> int:
        """How many ratings came sorted by their value, so that the ones before each gave it away."""
        return sorted_ratings(self._model.layout.arrays)

    @locked
    def counts(self) -> dict[str, int]:
        scale = self._model.layout.arrays.filters.scale
        return super().counts() | {"scale_changes": scale.fields["changes"].item()}

    @locked
    def update_user(self, id: Id, features: Features | None) -> None:
        """Merge features into a user, for a better first guess at their ratings."""
        self._model.update_users(check_user_updates([id], [features]))

    def learn_one(self, x: Mapping[Any, Any], y: float, w: float = 1.0) -> None:
        """Learn that `x["user"]` gave `x["item"]` the rating `y`.

        Here and wherever else a call takes `x`, it may have a `"context"`: a dict of the occasion's features.
        """
        try:
            user, item = x.get("user"), x["item"]
        except (KeyError, AttributeError):
            raise _malformed(x) from None
        if user is None and len(x) > 1:
            self._check_anonymous(x)
        usual = type(y) is float and y - y == 0 and type(w) is float and w == 1.0 and "context" not in x
        if not (usual and self._model.learn_known(user, item, y, w)):
            self.process_rating(user, item, y, w, x.get("context"))

    def process_rating(
        self, user: Any, item: Any, rating: float, weight: float = 1.0, context: Features | None = None
    ) -> tuple[float, float]:
        """Predict a rating, then learn it. Returns the prediction, and the one for an unknown user."""
        if type(rating) is int and -_EXACT < rating < _EXACT:
            rating = float(rating)
        elif type(rating) is not float or rating - rating:
            rating = check_number(rating, "rating")
        if type(weight) is not float or not 0 <= weight <= MAX_WEIGHT:
            weight = checks.check_weight(weight)
        predictions = self._model.learn_known(user, item, rating, weight) if context is None else None
        return predictions or self._process(user, item, rating, weight, context)

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """The rating that `x["user"]` would give `x["item"]`, within the range seen so far."""
        try:
            user, item = x.get("user"), x["item"]
        except (KeyError, AttributeError):
            raise _malformed(x) from None
        if user is None and len(x) > 1:
            self._check_anonymous(x)
        prediction = None if "context" in x else self._model.predict_known(user, item)
        return self._predict(user, item, x.get("context")) if prediction is None else prediction

    @locked
    def _process(
        self, user: Any, item: Any, rating: float, weight: float, context: Any
    ) -> tuple[float, float]:
        answer = checks.check_user(user), [self._catalogue.check(item)], rating, weight
        return self._model.learn_shown(*answer, check_context(context, self._catalogue))

    @locked
    def _predict(self, user: Any, item: Any, context: Any) -> float:
        row, shown = self._user_row(user), self._catalogue.check(item)
        return self._model.predict_in_context(row, shown, check_context(context, self._catalogue))

    @locked
    def predict_levels_one(self, x: Mapping[Any, Any]) -> dict[float, float]:
        """The probability of each rating seen so far. On a continuous scale, of 11 evenly spaced ones."""
        question = self._question(x)
        return dict(zip(question.levels.tolist(), question.probabilities().tolist(), strict=True))

    @locked
    def predict_dist_one(self, x: Mapping[Any, Any]) -> "Gaussian":
        """A distribution of the rating, whose 90% interval holds 90% of ratings in the long run."""
        from river.proba import Gaussian

        question = self._question(x)
        mean, deviation = question.mean, question.deviation
        gaussian = Gaussian(seed=self.options["seed"])
        # River sets a distribution only by samples, and divides their squares by one less than their number.
        for sample in (mean - deviation, mean + deviation, mean):
            gaussian.update(sample)
        return gaussian

    @locked
    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """`learn_one` on each row of a table with the columns `user`, `item` and perhaps `context`."""
        frame = Frame(X)
        users, items, contexts = self._users_of(frame), frame.column("item"), self._contexts_of(frame)
        columns = self.check_ratings(users, items, values_of(y), values_of(w), contexts)
        # Only the paper's rules learn anything from their own decisions.
        self._model.learn_columns(columns, self.decision not in RULES)

    def predict_many(self, X: Any) -> Any:
        frame = Frame(X)
        users, items, contexts = self._users_of(frame), frame.column("item"), self._contexts_of(frame)
        return frame.series_like(self.predict_ratings(users, items, contexts))

    def check_ratings(
        self, users: Any, items: Any, ratings: Any, weights: Any = None, contexts: Any = None
    ) -> Columns:
        """Raise what `process_ratings` would, changing nothing."""
        users, items = _column(users, "users"), _column(items, "items")
        checks.check_lengths(users=users, items=items, ratings=ratings)
        users, items = checked_ids(users, "user", optional=True), self._check_items(items)
        ratings, weights = check_numbers(ratings, "rating"), checks.check_weights(weights, len(users))
        return Columns(users, items, ratings, weights, check_contexts(contexts, len(users), self._catalogue))

    @locked
    def process_ratings(
        self, users: Any, items: Any, ratings: Any, weights: Any = None, contexts: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`process_rating` on columns. If any rating is bad, none is learned."""
        return self.process_checked(self.check_ratings(users, items, ratings, weights, contexts))

    @locked
    def process_checked(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        """The same for the result of `check_ratings`."""
        out = self._model.learn_columns(columns, self._model.means)
        return out[:, 0].copy(), out[:, 1].copy()

    @locked
    def predict_ratings(self, users: Any, items: Any, contexts: Any = None) -> np.ndarray:
        """`predict_one` on columns."""
        users, items = _column(users, "users"), _column(items, "items")
        checks.check_lengths(users=users, items=items)
        rows = self._model.registry.users.find_many(checked_ids(users, "user", optional=True))
        items = self._check_items(items)
        return self._model.predict_rows(rows, items, check_contexts(contexts, len(rows), self._catalogue))

    @locked
    def complete(self, users: Iterable[Id], items: Iterable[Item]) -> np.ndarray:
        """The (users, items) matrix of each user's latest remembered rating, or else the prediction."""
        rows = [self._user_row(user) for user in check_list(users, "users")]
        checked = self._check_items(check_list(items, "items"))
        matrix = np.array([self._model.predict_rows(np.full(len(checked), row), checked) for row in rows])
        matrix = matrix.reshape(len(rows), len(checked))
        item_rows = [self._catalogue.find(as_shown(item))[0] for item in checked]
        queries.fill_given(self._model.layout, rows, item_rows, matrix)
        return matrix

    @locked
    def item_summary(self) -> tuple[list[Id], np.ndarray, np.ndarray]:
        """The rated items' ids, their biases in standard deviations of the ratings, and their factors."""
        return queries.item_summary(self._model.layout)

    def is_liked(self, rating: float) -> bool:
        """Whether it is at or above the mean."""
        return not self.clock or rating >= self._model.layout.arrays.filters.scale.fields["centre"].item()

    @locked
    def taken_up(self) -> tuple[list[Any], list[Id]]:
        """The users and the items of the ratings that are held, oldest first."""
        layout, history = self._model.layout, copy.copy(self._model.registry.history)
        filters, history.log = layout.arrays.filters, layout.arrays.filters.log
        owners, events = history.everything(layout.owner_rows)
        held = (events["subject"] > 0) & (events["time"] > filters.subjects["born"][events["subject"]])
        sides = owners[held], events["subject"][held]
        return self._model.registry.named(*(sides[::-1] if layout.by_item else sides))

    @locked
    def take_biases(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """What this model's own ratings have said of each item's mean since the last call.

        Returns ids, precisions and means, for `add_biases` of a model that learns from other users.
        """
        return sharing.take_biases(self._model.layout)

    @locked
    def add_biases(self, ids: Sequence[Id], precision: Any, means: Any) -> None:
        """Learn from the result of another model's `take_biases`. Unknown items are skipped."""
        checks.check_lengths(ids=ids, precisions=precision, means=means)
        numbers = check_numbers(precision, "precision"), check_numbers(means, "mean")
        self._model.add_biases(checked_ids(ids, "item"), *numbers)

    def as_ranker(self) -> "RaterRanker":
        """This model behind the signatures of `river.reco`."""
        from streampref.ratings.ranker import RaterRanker

        return RaterRanker(self)

    def _question(self, x: Mapping[Any, Any]) -> queries.Question:
        if not isinstance(x, Mapping) or "item" not in x:
            raise _malformed(x)
        self._check_anonymous(x)
        user, item = self._user_row(x.get("user")), self._catalogue.check(x["item"])
        return self._model.question(user, item, check_context(x.get("context"), self._catalogue))

    def _check_items(self, items: Any) -> Sequence[Any]:
        """A column of ids, or of `Shown` if any item has features."""
        if have_features(items):
            return [self._catalogue.check(item) for item in items]
        return checked_ids(items, "item")


def _column(values: Any, role: str) -> Any:
    return values if isinstance(values, list | np.ndarray) else check_list(values, role)


def _malformed(x: Any) -> EventError:
    return EventError(f"a rating needs a dict with the key 'item', and usually 'user'; got {checks.brief(x)}")
