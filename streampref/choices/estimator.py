"""The calls that `GPPref` and `HPref` share. No query changes what has been learned."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from river import base

from streampref.choices import answers, priors
from streampref.choices.answers import Order, check_many_sides, check_outcomes, check_sides, outcome_of
from streampref.choices.fitted import Settings
from streampref.choices.kernels.arrays import EVENT_FIELDS, USER_FIELDS
from streampref.choices.kernels.cache import HISTORY
from streampref.choices.kernels.likelihoods import FIRST
from streampref.choices.model import ChoiceModel
from streampref.choices.queries.explanations import memberships
from streampref.choices.queries.leaderboard import SCALES, board_of
from streampref.choices.queries.posterior import Posterior, whitened
from streampref.choices.queries.questions import chance_for, next_questions, sampled
from streampref.choices.results import Forecast, Standing, UserWorths, Worth
from streampref.choices.survey import worths
from streampref.choices.survey.fit import LatestSurvey, Survey
from streampref.choices.survey.market import check_known, share_draws
from streampref.choices.votes.archive import Poll
from streampref.core import checks
from streampref.core.checks import brief, check_user
from streampref.core.errors import EventError, OptionError
from streampref.core.history import History
from streampref.core.ids import checked_ids
from streampref.core.limits import MAX_QUESTIONS
from streampref.core.types import Features, Id, Item
from streampref.items.catalogue import NONE_KEY, Catalogue
from streampref.items.context import check_context, check_contexts, locate
from streampref.online.estimator import Estimator
from streampref.online.frames import Frame, values_of
from streampref.online.guard import locked
from streampref.online.model import Columns, as_shown
from streampref.online.registry import Registry


class ChoiceEstimator(Estimator, base.Classifier):
    _model: ChoiceModel

    def _start(self, clusters: int | None, by_margin: bool) -> None:
        options = self._fix_options()
        settings = Settings(self._personal, clusters, by_margin, seed=options["seed"] or 0)
        categorical = checks.check_names_option("categorical", options["categorical"])
        controls = checks.check_names_option("controls", options["controls"])
        catalogue = Catalogue(options["max_items"], categorical, controls, pool_unnamed=True)
        history = History(EVENT_FIELDS, USER_FIELDS, options["max_users"], options["window"], keep=HISTORY)
        self._attach(ChoiceModel(settings, Registry(history, catalogue), options["refresh_every"]))
        self._surveys = LatestSurvey(self._model.registry, settings.personal, settings.seed)

    def _unit_test_skips(self) -> set[str]:
        # These drop or invent keys of x, which is not a bag of features here.
        features = {f"check_{how}_features" for how in ("emerging", "disappearing", "radically_disappearing")}
        return features | {"check_learn_many_matches_learn_one"}

    # One pair

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """`{True: P(a wins), False: P(b wins)}` for `x = {"user": ..., "a": ..., "b": ...}`, given no tie.

        Here and wherever else a call takes `x`, it may have a `"context"`: a dict of the occasion's features.
        """
        try:
            user, a, b = x.get("user"), x["a"], x["b"]
        except (AttributeError, KeyError, TypeError) as error:
            raise _malformed(x, error) from None
        if user is None and len(x) > 2:
            self._check_anonymous(x)
        chance = None if "context" in x else self._model.predict_known(user, a, b)
        if chance is None:
            chance = self._predict(user, a, b, x.get("context"))
        return {True: chance, False: 1 - chance}

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn that `a` won, if `y` is true, or that `b` did. A weight of 2 counts the choice twice."""
        self._learn(x, 1 if y is True else -1 if y is False else outcome_of(y), w)

    def learn_tie(self, x: Mapping[Any, Any], w: float = 1.0) -> None:
        """Learn that the user had no preference between `a` and `b`."""
        self._learn(x, 0, w)

    def process_pair(
        self,
        user: Id | None,
        a: Item,
        b: Item,
        outcome: int,
        weight: float = 1.0,
        context: Features | None = None,
    ) -> tuple[float, float]:
        """Predict, then learn, an outcome of 1 (a won), -1 (b won) or 0 (a tie).

        Returns the probability that `a` wins: for this user, and for a stranger.
        """
        if type(outcome) is not int or not -1 <= outcome <= 1:
            outcome = int(check_outcomes([outcome])[0])
        if type(weight) is not float or weight != 1.0:
            weight = checks.check_weight(weight)
        chances = self._model.learn_known(user, a, b, outcome, weight) if context is None else None
        return chances or self._process(user, a, b, outcome, weight, context)

    def _learn(self, x: Any, outcome: int, weight: float) -> None:
        try:
            user, a, b = x.get("user"), x["a"], x["b"]
        except (AttributeError, KeyError, TypeError) as error:
            raise _malformed(x, error) from None
        if user is None and len(x) > 2:
            self._check_anonymous(x)
        if type(weight) is not float or weight != 1.0:
            weight = checks.check_weight(weight)
        if "context" in x or not self._model.learn_known(user, a, b, outcome, weight):
            self._process(user, a, b, outcome, weight, x.get("context"))

    @locked
    def _predict(self, user: Any, a: Any, b: Any, context: Any) -> float:
        user, sides = check_user(user), check_sides(self._catalogue, a, b)
        return self._model.predict_in_context(user, *sides, check_context(context, self._catalogue))

    @locked
    def _process(
        self, user: Any, a: Any, b: Any, outcome: int, weight: float, context: Any
    ) -> tuple[float, float]:
        answer = check_user(user), check_sides(self._catalogue, a, b), outcome, weight
        return self._model.learn_shown(*answer, check_context(context, self._catalogue))

    # Many pairs

    def check_pairs(
        self, users: Any, a: Any, b: Any, outcomes: Any, weights: Any = None, contexts: Any = None
    ) -> Columns:
        """Raise what `process_pairs` would, changing nothing."""
        checks.check_lengths(users=users, a=a, b=b, outcomes=outcomes)
        users, sides = checked_ids(users, "user", optional=True), check_many_sides(self._catalogue, a, b)
        outcomes, weights = check_outcomes(outcomes), checks.check_weights(weights, len(a))
        return Columns(users, sides, outcomes, weights, check_contexts(contexts, len(a), self._catalogue))

    @locked
    def process_pairs(
        self, users: Any, a: Any, b: Any, outcomes: Any, weights: Any = None, contexts: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`process_pair` on columns. If any row is bad, none is learned."""
        columns = self.check_pairs(users, a, b, outcomes, weights, contexts)
        out = self._model.learn_columns(columns, columns.weights.max(initial=0) <= priors.HEAVY)
        return out[:, 0], out[:, 1]

    @locked
    def predict_pairs(self, users: Any, a: Any, b: Any, contexts: Any = None) -> np.ndarray:
        """The probability that `a` wins, for each row of the columns."""
        checks.check_lengths(users=users, a=a, b=b)
        users, sides = checked_ids(users, "user", optional=True), check_many_sides(self._catalogue, a, b)
        return self._model.predict_pairs(users, sides, check_contexts(contexts, len(a), self._catalogue))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """`learn_one` on each row of a data frame with the columns `user`, `a`, `b` and perhaps `context`."""
        labels = values_of(y)
        if isinstance(labels, np.ndarray) and labels.dtype.kind in "bi" and np.isin(labels, (0, 1)).all():
            outcomes: Any = np.where(labels, 1, -1)
        else:
            outcomes = [1 if one is True else -1 if one is False else outcome_of(one) for one in labels]
        self.process_pairs(
            *self._columns_of(frame := Frame(X)), outcomes, values_of(w), self._contexts_of(frame)
        )

    def predict_proba_many(self, X: Any) -> Any:
        chances = self.predict_pairs(*self._columns_of(frame := Frame(X)), self._contexts_of(frame))
        return frame.frame_like({False: 1 - chances, True: chances})

    def predict_many(self, X: Any) -> Any:
        chances = self.predict_pairs(*self._columns_of(frame := Frame(X)), self._contexts_of(frame))
        return frame.series_like(chances >= 0.5)

    def _columns_of(self, frame: Frame) -> tuple[list[Any], list[Any], list[Any]]:
        return self._users_of(frame), frame.column("a"), frame.column("b")

    # Picks and rankings

    def check_pick(
        self, user: Any, chosen: Any, among: Any, w: Any = 1.0, worst: Any = None, context: Any = None
    ) -> Order:
        """Raise what `learn_pick` would, changing nothing."""
        return answers.check_pick(self._catalogue, user, chosen, among, w, worst, context)

    @locked
    def learn_pick(
        self,
        user: Id | None,
        chosen: Item | None,
        among: Iterable[Item],
        w: float = 1.0,
        worst: Any = None,
        context: Features | None = None,
    ) -> None:
        """Learn that the user picked `chosen` from `among`, or with None that they took none of them.

        Once anyone has taken none, every pick also says that the chosen item beat taking none. With `worst`
        it is a best-worst task instead: all the other items lie between the two.
        """
        self._model.learn_order(self.check_pick(user, chosen, among, w, worst, context), False)

    @locked
    def process_pick(
        self,
        user: Id | None,
        chosen: Item | None,
        among: Iterable[Item],
        w: float = 1.0,
        worst: Any = None,
        context: Features | None = None,
    ) -> Forecast:
        """Predict, then learn, a pick. None comes after the items, with a share once it has been picked."""
        return self._model.learn_order(self.check_pick(user, chosen, among, w, worst, context), True)

    def check_ranking(
        self, user: Any, items: Any, among: Any = None, w: Any = 1.0, context: Any = None
    ) -> Order:
        """Raise what `learn_ranking` would, changing nothing."""
        return answers.check_ranking(self._catalogue, user, items, among, w, context)

    @locked
    def learn_ranking(
        self,
        user: Id | None,
        items: Iterable[Any],
        among: Iterable[Item] | None = None,
        w: float = 1.0,
        context: Features | None = None,
    ) -> None:
        """Learn an order, best first, in which a list stands for items that tie for a place.

        The rest of `among`, if given, were shown too and rank below.
        """
        self._model.learn_order(self.check_ranking(user, items, among, w, context), False)

    @locked
    def process_ranking(
        self,
        user: Id | None,
        items: Iterable[Any],
        among: Iterable[Item] | None = None,
        w: float = 1.0,
        context: Features | None = None,
    ) -> Forecast:
        """Predict which item comes first, then learn the ranking."""
        return self._model.learn_order(self.check_ranking(user, items, among, w, context), True)

    @locked
    def process_checked(self, orders: Sequence[Order]) -> list[Forecast]:
        """Predict, then learn, each result of `check_pick` or `check_ranking`."""
        return self._model.learn_orders(orders)

    @property
    def takes_none(self) -> bool:
        """Whether anyone has picked none of the items."""
        return NONE_KEY in self._catalogue.ids.rows

    @property
    def orders_learned(self) -> int:
        """It rises with each pick and ranking, so it tells how far an interrupted run had come."""
        return self._model.layout.arrays.orders.item(0)

    @locked
    def borrow_items(self, ids: Sequence[Id], quality: np.ndarray, factors: np.ndarray) -> None:
        """Use what ratings say of items, from the next refresh on: quality (n,) and factors (n, k)."""
        columns = np.column_stack([quality, factors[:, : priors.BORROWED_FACTORS]])
        checks.check_lengths(ids=ids, factors=columns)
        self._model.borrow(checked_ids(ids, "item"), columns)

    @locked
    def taken_up(self) -> tuple[list[Any], list[Id]]:
        """The users and the items of the picks and the first places that are held, oldest first."""
        registry = self._model.registry
        users, events = registry.history.everything(len(registry.users.ids))
        held = (events["kind"] == FIRST) & (events["time"] > self._catalogue.variants["born"][events["a"]])
        return registry.named(users[held], events["a"][held])

    # Queries

    @locked
    def utility(self, user: Id | None, item: Item, context: Features | None = None) -> tuple[float, float]:
        """The mean and the standard deviation of a utility, in units of the noise of one choice."""
        items, row = [self._catalogue.check(item)], self._user_row(user)
        vectors, item_rows, appeals = whitened(self._model.layout, items, with_controls=False)
        if occasion := check_context(context, self._catalogue):
            appeals += self._shifts(occasion, locate(self._catalogue, items), row)
        belief = Posterior(self._model.layout, row).utilities(vectors, item_rows, appeals)
        mean = belief.weights @ belief.means[:, 0]
        variance = belief.weights @ (belief.covariances[:, 0, 0] + (belief.means[:, 0] - mean) ** 2)
        return float(mean), float(np.sqrt(max(variance, 0)))

    def decide(self, x: Mapping[Any, Any], confidence: float = 0.8) -> bool | None:
        """Whether `a` wins, or None if neither side has a probability of `confidence`."""
        if not 0.5 <= checks.check_number(confidence, "confidence") <= 1:
            raise OptionError(f"confidence must be from 0.5 to 1, not {brief(confidence)}")
        chances = self.predict_proba_one(x)
        return chances[True] > 0.5 if max(chances.values()) >= confidence and chances[True] != 0.5 else None

    def next_pair(self, user: Id | None, items: Iterable[Item] | None = None) -> tuple[Any, Any]:
        """The two available items whose comparison would teach most about the user's order of them all.

        For `user=None` it serves the leaderboard, and each call gives another pair, for another voter.
        """
        return self.next_pairs(user, 1, items)[0]

    @locked
    def next_pairs(
        self, user: Id | None, k: int, items: Iterable[Item] | None = None
    ) -> list[tuple[Any, Any]]:
        """`k` different questions to ask at once, or all that there are."""
        checks.check_count_option("k", k, most=MAX_QUESTIONS)
        row, model, crowd = self._user_row(user), self._model, user is None or not self._personal
        random = model.dealer.chance() if crowd else chance_for(model.layout, row)
        if items is None:
            rows = self._catalogue.offered()
            items = [self._catalogue.ids.ids[rows[at]] for at in sampled(len(rows), crowd, k, random)]
        labels, shown = self._on_offer(items)
        distinct = list({item.key(): at for at, item in enumerate(shown)}.values())
        places = [distinct[at] for at in sampled(len(distinct), crowd, k, random)]
        if len(places) < 2:
            raise EventError(f"a question needs two available items that differ, and there are {len(places)}")
        shown = [shown[at] for at in places]
        pairs = (
            model.dealer.pairs(shown, k, random)
            if crowd
            else next_questions(model.layout, row, shown, k, random)
        )
        return [(labels[places[first]], labels[places[second]]) for first, second in pairs]

    @locked
    def shares(
        self,
        among: Iterable[Item],
        user: Id | None = None,
        intervals: bool = False,
        context: Features | None = None,
    ) -> dict[Any, Any]:
        """Each item's predicted share of picks, by id, or by position if the items have no distinct ids.

        Once a pick of none has been learned, the key None has that share. With `intervals` each is a `Worth`.
        A feature or a label that no item has had is refused, and so are `intervals` in a `context`.
        """
        if (occasion := check_context(context, self._catalogue)) and intervals:
            raise EventError("shares with intervals are for the average context; leave out one or the other")
        shown = list(map(as_shown, answers.check_alternatives(self._catalogue, among, "among", least=1)))
        check_known(self._catalogue, shown)
        keys: list[Any] = [item.id for item in shown]
        if None in keys or len(set(map(str, keys))) < len(keys):
            keys = list(range(len(shown)))
        if self.takes_none:
            keys, shown = [*keys, None], [*shown, answers.NONE_OF_THESE]
        if intervals:
            return worths.summarised(keys, *share_draws(self._surveys.current(), shown, self._user_row(user)))
        return dict(zip(keys, self._model.shares(shown, [self._user_row(user)], occasion)[0], strict=True))

    # Survey findings. The first after a change samples the posterior, which takes seconds; the rest reuse it.

    @locked
    def part_worths(self, user: Id | None = None, refit: bool = True) -> dict[str, Worth]:
        """The utility of one more unit of each number, and of each `name=label` against the average.

        Named alternatives have `item=id`, and taking nothing has "none of these". With `refit=False`, a
        user's answers are read against the last fit of the population, however old, which is quick.
        """
        return worths.part_worths(self._surveys.current(refit or user is None), self._user_row(user))

    @locked
    def survey(self) -> Survey:
        """The draws behind these findings, for a report to combine. It is valid until the model changes."""
        return self._surveys.current()

    @locked
    def taste_spreads(self) -> dict[str, Worth]:
        """The standard deviation of each part-worth over people."""
        return worths.taste_spreads(self._surveys.current())

    @locked
    def willingness_to_pay(self, price: str = "price", user: Id | None = None) -> dict[str, Worth]:
        """Each other part-worth in the unit of the feature `price`, which must surely put people off."""
        return worths.willingness_to_pay(self._surveys.current(), price, self._user_row(user))

    @locked
    def importances(self, user: Id | None = None) -> dict[str, Worth]:
        """Each attribute's range of part-worths, as a share of the sum of those ranges, largest first."""
        return worths.importances(self._surveys.current(), self._user_row(user))

    @locked
    def logit_factor(self) -> float:
        """Multiply part-worths by this to compare them with a logit model's. It is measured on the tasks."""
        return self._surveys.current().sampled.logit_factor

    @locked
    def user_worths(self) -> UserWorths:
        """Every user's part-worths and segment, far faster than one by one."""
        layout, survey = self._model.layout, self._surveys.current()
        users = np.flatnonzero(layout.history.log.users["count"][1 : len(layout.history.ids.ids)]) + 1
        segments = layout.fitted.segmentation.labels[memberships(layout, users).argmax(1)].tolist()
        ids, names = (
            [layout.history.ids.ids[row] for row in users.tolist()],
            [one.name for one in survey.effects],
        )
        return UserWorths(ids, names, *worths.own_bounds(survey, users), segments)

    @locked
    def forget_user(self, user: Id) -> None:
        self._surveys.clear()
        super().forget_user(user)

    @locked
    def merge_user(self, old: Id, new: Id) -> None:
        self._surveys.clear()
        super().merge_user(old, new)

    def leaderboard(
        self, anchor: Id | None = None, scale: str = "elo", recent: bool = False
    ) -> list[Standing]:
        """Every item's Bradley-Terry score on all votes, or with `recent` on the window's, best first.

        `scale` is "elo" (1000 is the average, and 400 points are odds of ten to one) or "logit" (0 is the
        average). With `anchor`, that item takes the average's place, and intervals are of the gap to it.
        """
        checks.check_word_option("scale", scale, tuple(SCALES))
        poll = self.poll(recent)
        if anchor is not None and str(checks.check_id(anchor, "anchor")) not in poll.names():
            raise EventError(f"the anchor {brief(anchor)} is not a known item")
        return board_of([poll], anchor, scale).standings

    def control_effects(self, scale: str = "elo", recent: bool = False) -> dict[str, Worth]:
        """What the leaderboard left out: the points for one more unit of each control, or for a label."""
        checks.check_word_option("scale", scale, tuple(SCALES))
        return board_of([self.poll(recent)], scale=scale).controls

    @locked
    def poll(self, recent: bool = False) -> Poll:
        """A copy of the votes, to be fitted while the model goes on learning."""
        return self._model.archive.poll(bool(recent))


def _malformed(x: Any, error: Exception) -> EventError:
    if isinstance(error, KeyError):
        return EventError(f"the choice has no field {error}")
    return EventError(f"a choice must be a dict with the keys user, a and b, not {brief(x)}")
