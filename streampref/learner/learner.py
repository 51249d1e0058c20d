"""The learner that replay, the Kafka consumer and the HTTP service all run."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeAlias

import msgspec
import numpy as np

from streampref.choices import GPPref, HPref, UserWorths, Worth
from streampref.core.errors import EventError, StateError
from streampref.core.types import Features, Id, Item, State
from streampref.events import Choice, Event, Interaction, Page, Rating
from streampref.events.batch import REJECTED, Batch
from streampref.events.codec import parse, parse_each
from streampref.events.schema import OUTCOMES
from streampref.items.updates import Updates
from streampref.learner.catching_up import catch_up
from streampref.learner.categories import Categories
from streampref.learner.options import ModelOptions, build, inherited, same_option
from streampref.learner.runs import learn_in_runs
from streampref.learner.scores import Scores, summarise
from streampref.learner.segment_history import SegmentHistory
from streampref.learner.steps import (
    Prediction,
    learn_other,
    learn_pair,
    learn_rating,
)
from streampref.learner.user_export import export_user
from streampref.learner.validation import reject_invalid
from streampref.learner.visits import learn_interaction, learn_page
from streampref.online.estimator import (
    Estimator,
    dump_item_features,
    share_item_features,
    update_shared_items,
    update_users,
)
from streampref.online.guard import Saved, locked, to_the_end
from streampref.online.updating import check_item_updates, check_update_table, check_user_updates
from streampref.ratings import PolynomialRater
from streampref.recommend import Recommender

AnyEvent: TypeAlias = Mapping[str, Any] | Event | bytes

_CHOICE_MODELS: dict[str, type[GPPref | HPref]] = {"GPPref": GPPref, "HPref": HPref}


class Learner(Saved):
    """Predicts each event, scores the prediction, then learns the event.

    Choices, picks and rankings go to `choices`, and ratings to `ratings`. What the ratings say of each
    item is passed on to `choices` whenever the rater refreshes. Interactions and pages go to `recommender`,
    as ratings and picks do too. Nothing depends on how the stream is cut into batches.

    Parameters
    ----------
    choices
        `HPref()` by default.
    ratings
        `PolynomialRater()` by default.
    recommender
        By default a `Recommender` with the limits of those two.

    Examples
    --------
    >>> learner = Learner()
    >>> learner.process({"type": "choice", "user": "ann", "a": "tuna", "b": "eel", "choice": "a"})
    0.5
    >>> learner.summary()["choices"]["n"]
    1
    """

    def __init__(
        self,
        choices: GPPref | HPref | None = None,
        ratings: PolynomialRater | None = None,
        recommender: Recommender | None = None,
    ) -> None:
        self.choices = HPref() if choices is None else choices
        self.ratings = PolynomialRater() if ratings is None else ratings
        self.recommender = recommender or Recommender(**inherited([self.choices, self.ratings]))
        self.events = 0
        self.rejected = 0
        self.scores = Scores()
        self.categories: Categories | None = None
        self.witness: Callable[[Learner, Id, Id | None], None] | None = None
        """Told before a user is merged into another, or forgotten. A state folder keeps a record by it."""
        self._segments, self._recommends = SegmentHistory(), False
        share_item_features(self._models())
        self._guard = self.choices._guard
        self.recommender.consult(self.choices, self.ratings)
        self.defer_recommending()  # so that a blank recommender catches up, and a restored one goes on
        self._start_recommending()

    def _models(self) -> list[Estimator]:
        return [self.choices, self.ratings, self.recommender]

    @locked
    def defer_recommending(self) -> None:
        """Spend nothing on recommending until an interaction, a page, such a query or a save.

        The recommender then starts from what the other two models hold. Once it has begun, it goes on.
        """
        self._recommends = bool(self.recommender.counts()["items"] or self.recommender.clock)

    @locked
    def _start_recommending(self) -> None:
        if not self._recommends:
            self._recommends = True
            catch_up(self.recommender, self.choices, self.ratings)

    @classmethod
    def from_options(cls, options: ModelOptions) -> Self:
        """From the constructor arguments of each model, under `choices`, `ratings` and `recommender`."""
        models = build("choices", options), build("ratings", options)
        given = {**inherited(models), **options.get("recommender", {})}
        return cls(*models, build("recommender", {"recommender": given}))

    def require_options(self, options: ModelOptions) -> None:
        """Raise `StateError` if the models were built with other values for any of these options."""
        for model, given in options.items():
            saved, wanted = getattr(self, model).options, build(model, options).options
            for name in given:
                if not same_option(saved.get(name), wanted[name]):
                    raise StateError(
                        f"the state was learned with {model}.{name}={saved.get(name)!r}, not "
                        f"{wanted[name]!r}; leave the option out to carry on, or use a new state folder"
                    )

    @locked
    def split_by(self, column: str) -> None:
        """Also learn each of `Batch.categories` apart. Raises `StateError` if it is too late to begin."""
        if self.categories is None and not any(model.clock for model in self._models()):
            self.categories = Categories(column, copy.deepcopy(self))
        elif self.categories is None or self.categories.column.casefold() != column.casefold():
            had = f"with --by {self.categories.column}" if self.categories else "without --by"
            raise StateError(
                f"the state was learned {had}, so its answers cannot be parted by {column!r}; leave the "
                "option out to carry on, or use a new state folder"
            )

    def _dependants(self) -> list["Learner"]:
        return self.categories.everyone() if self.categories else []

    def process(self, event: AnyEvent) -> Prediction:
        """Learn one event, and return the prediction made for it beforehand.

        That is the probability that `a` wins for a choice, the rating for a rating, the share of each item
        shown for a pick or a ranking, and its chance of a click for a page. Other events have none.
        A bad event raises `EventError`.
        """
        event = parse(event)
        # These two are one call into a model, which guards itself, so the bare mutex does for the scores.
        with self._guard.lock.mutex:
            if type(event) is Choice:
                outcome = OUTCOMES[event.choice]
                return learn_pair(self, event.user, event.a, event.b, outcome, event.weight, event.context)
            if type(event) is Rating:
                return learn_rating(self, event.user, event.item, event.rating, event.weight, event.context)
            if type(event) is Interaction:
                learn_interaction(self, event.user, event.item, event.kind, event.weight, event.context)
                return None
        return learn_page(self, event) if type(event) is Page else learn_other(self, event)

    def process_many(self, events: Iterable[AnyEvent]) -> list[Prediction]:
        """`process` for many events, faster. If one is bad, `EventError` is raised and none is learned."""
        batch = Batch.of(parse_each(list(events)))
        reject_invalid(batch, self)
        for line, error in batch.rejections():
            raise EventError(f"event {line - 1} of the batch: {error}")
        return self.process_batch(batch).tolist()

    def process_leniently(self, events: Iterable[Any]) -> list[Prediction | EventError]:
        """Like `process_many`, but a bad event is counted as rejected and its place holds its error."""
        batch = Batch.of(parse_each(list(events)))
        predictions = self.process_batch(batch)
        return np.where(batch.kinds == REJECTED, batch.a, predictions).tolist()

    @locked
    def process_batch(self, batch: Batch) -> np.ndarray:
        """Learn a reader's batch and return the predictions. Its bad events become rejections."""
        learn = partial(learn_in_runs, self)
        predictions = self.categories.learn(batch, learn) if self.categories else learn(batch)
        self.reject(len(batch.rows(REJECTED)))
        return predictions

    @locked
    def reject(self, n: int = 1) -> None:
        """Count events that were refused before they got here."""
        self.rejected += n

    @locked
    def update_item(self, id: Id, features: Features | None = None, available: bool | None = None) -> None:
        """Tell the models about an item, without counting an event."""
        self._update_items(check_item_updates([id], [features], [available]))

    @locked
    def update_user(self, id: Id, features: Features | None) -> None:
        """Tell the models about a user, without counting an event. `GPPref` has no use for it."""
        self._update_users(check_user_updates([id], [features]))

    @locked
    def update_items(self, table: Any) -> None:
        """`update_item` for each row of a data frame, far faster. If any row is bad, none is taken.

        The ids are under `item` or `id`. Other columns but `available` are features, and a missing value
        leaves a feature as it was.
        """
        self._update_items(check_update_table(table, "item"))

    @locked
    def update_users(self, table: Any) -> None:
        """The same for users, whose ids are under `user` or `id`."""
        self._update_users(check_update_table(table, "user"))

    @locked
    def _update_items(self, updates: Updates) -> None:
        models = self._models() if self._recommends else [self.choices, self.ratings]
        to_the_end(lambda: update_shared_items(models, updates))
        to_the_end(lambda: [one._update_items(updates) for one in self._dependants()])

    @locked
    def _update_users(self, updates: Updates) -> None:
        models = [model for model in (self.choices, self.ratings) if not isinstance(model, GPPref)]
        to_the_end(lambda: update_users(models, updates))
        to_the_end(lambda: [one._update_users(updates) for one in self._dependants()])

    @locked
    def merge_user(self, old: Id, new: Id) -> None:
        """Give `new` the answers of `old`, in all the models."""
        if self.witness:
            self.witness(self, old, new)
        to_the_end(lambda: [model.merge_user(old, new) for model in self._holders()])

    @locked
    def forget_user(self, user: Id) -> None:
        """Erase a user from all the models."""
        if self.witness:
            self.witness(self, user, None)
        to_the_end(lambda: [model.forget_user(user) for model in self._holders()])

    @locked
    def export_user(self, user: Id) -> dict[str, Any]:
        """All that is held about a user, as JSON data."""
        return export_user(self, user)

    def _holders(self) -> list[Any]:
        """Whatever holds users."""
        return [*self._models(), *self._dependants()]

    def unmatched_options(self) -> list[str]:
        """The names in `controls` and `categorical` that are no feature of any item, user or context yet."""
        models = self._models()
        given = {
            *(self.choices.controls or ()),
            *(name for one in models for name in one.options["categorical"] or ()),
        }
        given = given.difference(*(model.feature_names() for model in models))
        return sorted(
            name for name in given if not any(one._model.registry.context.knows(name) for one in models)
        )

    def _ranker_for(self, user: Id | None) -> Estimator:
        if self.recommender.clock and not (self.choices.clock or self.ratings.clock):
            return self.recommender
        chosen, rated = self.choices.answers_of(user), self.ratings.answers_of(user)
        if chosen == rated:
            counts = self.summary()
            rated, *answers = (
                counts.get(part, {"n": 0})["n"] for part in ("ratings", "choices", "picks", "rankings")
            )
            chosen = sum(answers)
        return self.ratings if rated > chosen else self.choices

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
        """Items for a user, best first, by the model with more of their answers, or else of everyone's."""
        return self._ranker_for(user).rank(user, items, k=k, exclude=exclude, scores=scores, context=context)

    @locked
    def recommend(
        self,
        user: Id | None,
        k: int = 10,
        *,
        items: Iterable[Item] | None = None,
        exclude: Iterable[Id] = (),
        where: Mapping[str, Any] | None = None,
        context: Features | None = None,
        repeats: bool = False,
        explore: bool = True,
        scores: bool = False,
    ) -> list[Any]:
        """The `k` items to show a user now, in order: of `items`, or else of all that are available.

        Those that the user has met are left out unless `repeats`. `where` keeps items by their features, as
        in `{"kind": ["boots", "sandals"], "price": {"max": 80}}`. With `scores`, each comes as (item, score).
        """
        self._start_recommending()
        return self.recommender.recommend(
            user,
            k,
            items=items,
            exclude=exclude,
            where=where,
            context=context,
            repeats=repeats,
            explore=explore,
            scores=scores,
        )

    @locked
    def similar(
        self, item: Item, k: int = 10, *, where: Mapping[str, Any] | None = None, scores: bool = False
    ) -> list[Any]:
        """The `k` available items most like one, by who meets them and by their features."""
        self._start_recommending()
        return self.recommender.similar(item, k, where=where, scores=scores)

    def part_worths(self, user: Id | None = None) -> dict[str, Worth]:
        """This and the other survey findings are those of `choices`."""
        return self.choices.part_worths(user)

    def taste_spreads(self) -> dict[str, Worth]:
        return self.choices.taste_spreads()

    def willingness_to_pay(self, price: str = "price", user: Id | None = None) -> dict[str, Worth]:
        return self.choices.willingness_to_pay(price, user)

    def importances(self, user: Id | None = None) -> dict[str, Worth]:
        return self.choices.importances(user)

    def logit_factor(self) -> float:
        return self.choices.logit_factor()

    def user_worths(self) -> UserWorths:
        return self.choices.user_worths()

    @locked
    def predict_choice(self, user: Id | None, a: Item, b: Item, context: Features | None = None) -> float:
        """The probability that `a` wins, given no tie. A learner of ratings alone raises `EventError`."""
        self.require_answers("choices")
        return self.choices.predict_proba_one({"user": user, "a": a, "b": b, **_field(context)})[True]

    @locked
    def predict_rating(self, user: Id | None, item: Item, context: Features | None = None) -> float:
        """The rating that the user would give. A learner with no ratings raises `EventError`."""
        self.require_answers("ratings")
        return self.ratings.predict_one({"user": user, "item": item, **_field(context)})

    @locked
    def shares(
        self,
        among: Iterable[Item],
        user: Id | None = None,
        intervals: bool = False,
        context: Features | None = None,
    ) -> dict[Any, Any]:
        """`choices.shares`. A learner of ratings alone raises `EventError`."""
        self.require_answers("choices")
        return self.choices.shares(among, user, intervals, context)

    def require_answers(self, model: str) -> None:
        """Raise `EventError` if "choices" or "ratings" has nothing to answer a query from.

        Before any answer at all, even chances are the truth. But no rating is: the scale is not known.
        """
        if model == "ratings" and not self.ratings.clock:
            raise EventError(
                "no rating has been learned, so not even their scale is known. Ask for a ranking"
            )
        if model == "choices" and self.ratings.clock and not self.choices.clock:
            raise EventError(
                "only ratings have been learned, and they do not say how often an item is chosen. "
                "Ask for a rating or a ranking"
            )
        if model == "choices" and self.recommender.clock and not self.choices.clock:
            raise EventError(
                "only interactions and pages have been learned, and no choice. Ask for recommendations"
            )

    @locked
    def refresh(self) -> None:
        """Refit the models now, to convergence."""
        if "ratings" in self.scores.parts:
            self.ratings.refresh()
            self._lend_items()
        self.choices.refresh()
        self.recommender.refresh()
        for learner in self.categories.learners.values() if self.categories else ():
            learner.refresh()

    @locked
    def summary(self) -> dict[str, Any]:
        """The counts and the prequential scores since the first event."""
        return combined_summary([self])

    @locked
    def timeline(self) -> dict[str, Any]:
        """Learning curves beside the pooled baseline, calibration bins, and segment sizes over time."""
        samples = list(self._segments.samples)
        return self.scores.timeline() | ({"segments": samples} if samples else {})

    @locked
    def to_state(self) -> State:
        self._start_recommending()
        return {
            "choice_model": type(self.choices).__name__,
            "choices": self.choices.to_state(item_features=False),
            "ratings": self.ratings.to_state(item_features=False),
            "recommender": self.recommender.to_state(item_features=False),
            "item_features": dump_item_features(self._models()),
            "events": self.events,
            "rejected": self.rejected,
            "scores": self.scores.to_state(),
            "segments": {**vars(self._segments), "samples": list(self._segments.samples)},
            "categories": self.categories and self.categories.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        choices = _CHOICE_MODELS[state["choice_model"]].from_state(state["choices"])
        models: list[Any] = [choices, PolynomialRater.from_state(state["ratings"])]
        if "recommender" in state:  # in format 1 there is none, and each model has its own features
            models.append(Recommender.from_state(state["recommender"]))
            share_item_features(models, state["item_features"])
        learner = cls(*models)
        learner.events, learner.rejected = int(state["events"]), int(state["rejected"])
        learner.scores = Scores.from_state(state["scores"])
        learner._segments = msgspec.convert(state["segments"], SegmentHistory)
        if categories := state.get("categories"):
            learner.categories = Categories.from_state(categories, cls.from_state)
        return learner

    @locked
    def _lend_items(self) -> None:
        self.choices.borrow_items(*self.ratings.item_summary())


def _field(context: Features | None) -> dict[str, Features]:
    """Left out, it lets an estimator take its short way."""
    return {} if context is None else {"context": context}


def combined_summary(learners: Sequence[Learner]) -> dict[str, Any]:
    """`Learner.summary` over all the shards of a state."""
    return {
        "events": sum(learner.events for learner in learners),
        "rejected": sum(learner.rejected for learner in learners),
        **summarise(
            [learner.scores for learner in learners], sum(one.ratings.sorted_ratings for one in learners)
        ),
    }
