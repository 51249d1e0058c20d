"""The recommender's calls. A `Learner` makes them, and lends it what the other two models know."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streampref.core import checks
from streampref.core.checks import brief, check_id, check_user
from streampref.core.errors import EventError, OptionError
from streampref.core.history import History, latest
from streampref.core.ids import checked_ids
from streampref.core.limits import MAX_ALTERNATIVES, MAX_WEIGHT
from streampref.core.types import Features, Id, Item
from streampref.items.catalogue import Catalogue, Shown
from streampref.items.context import Context, check_context, check_contexts
from streampref.online.estimator import Estimator
from streampref.online.guard import locked
from streampref.online.model import Columns, are_ids, have_features
from streampref.online.registry import Registry
from streampref.recommend import priors, sharing
from streampref.recommend.kernels.arrays import EVENT_FIELDS, items_of
from streampref.recommend.liking import Liking
from streampref.recommend.lists import Query
from streampref.recommend.model import RecommendModel, ShownPage
from streampref.recommend.similar import most_like
from streampref.recommend.where import check_where

_MOST_KINDS = 1024


class Recommender(Estimator):
    """What each user is likely to take up next, learned from interactions and pages.

    `score = blend(popularity, neighbours, factors, features, liking) + what pages have taught + context`

    Parameters
    ----------
    kinds
        The worth of each kind of interaction, in views, as in `{"purchase": 8, "preview": 0.2}`. These join
        the defaults. Any other kind is worth one. An item that is met with no worth is not offered again.
    categorical
        The names of numeric features that are labels.
    max_users, max_items
        Past these, the longest idle are evicted.
    seed
        For the draws with which lists explore. None is 0.
    """

    _model: RecommendModel

    def __init__(
        self,
        kinds: Mapping[str, float] | None = None,
        categorical: Sequence[str] | None = None,
        max_users: int = 5_000_000,
        max_items: int = 200_000,
        seed: int | None = 0,
    ) -> None:
        self.kinds = kinds
        self.categorical = categorical
        self.max_users = max_users
        self.max_items = max_items
        self.seed = seed
        self._worths = priors.KINDS | _check_kinds(kinds)
        self._spelt: dict[str | None, float] = {None: 1.0}  # the same, for kinds as they have been spelt
        options = self._fix_options()
        catalogue = Catalogue(int(max_items), checks.check_names_option("categorical", categorical))
        history = History(EVENT_FIELDS, [], int(max_users), window=0, keep=priors.HISTORY)
        self._attach(RecommendModel(Registry(history, catalogue), options["seed"] or 0))

    def consult(self, choices: Estimator, ratings: Estimator) -> None:
        """Take what these two predict as cues. All three must share their lock and their features."""
        self._model.lister.liking = Liking(self._catalogue.ids, choices, ratings)

    # Interactions

    def worth_of(self, kind: str | None) -> float:
        """Case, spaces and punctuation in a kind do not count."""
        if (worth := self._spelt.get(kind)) is None:
            worth = self._worths.get(_plain_kind(check_id(kind, "kind of interaction")), 1.0)
            if len(self._spelt) < _MOST_KINDS:
                self._spelt[kind] = worth
        return worth

    def check_interactions(
        self, users: Any, items: Any, kinds: Any = None, weights: Any = None, contexts: Any = None
    ) -> Columns:
        """Raise what `learn_interactions` would, changing nothing."""
        users, weights = checked_ids(users, "user", optional=True), checks.check_weights(weights, len(items))
        items = self._check_items(items)
        spelt = {kind: self.worth_of(kind) for kind in ([None] if kinds is None else set(kinds))}
        if len(spelt) == 1:
            worths = np.full(len(items), max(spelt.values()))
        else:
            worths = np.fromiter(map(spelt.__getitem__, kinds), float, len(items))
        return self._weighted(users, items, worths, weights, contexts)

    @locked
    def learn_interactions(
        self, users: Any, items: Any, kinds: Any = None, weights: Any = None, contexts: Any = None
    ) -> None:
        """`learn_interaction` on columns. If any is bad, none is learned."""
        columns = self.check_interactions(users, items, kinds, weights, contexts)
        # A context is set against the latest items' features, which a run must therefore not change.
        self._model.learn_columns(columns, not columns.contexts or are_ids(columns.items))

    @locked
    def learn_checked(
        self, users: Sequence[Id | None], items: Sequence[Id], weights: np.ndarray, contexts: Any = None
    ) -> None:
        """The same for ratings, which the rater has checked."""
        self._model.learn_columns(self._weighted(users, items, np.ones(len(users)), weights, contexts), True)

    def _weighted(
        self,
        users: Sequence[Any],
        items: Sequence[Any],
        worths: np.ndarray,
        weights: np.ndarray,
        contexts: Any,
    ) -> Columns:
        """`worths` is overwritten."""
        for at in np.flatnonzero(weights != 1).tolist():
            worths[at] *= _times(users[at], weights.item(at))
        return Columns(users, items, worths, weights, check_contexts(contexts, len(users), self._catalogue))

    def check_interaction(self, user: Any, item: Any, kind: Any, weight: Any, context: Any) -> float:
        """Raise what `learn_interaction` would, changing nothing. Returns its worth."""
        worth = self.worth_of(kind) * _times(check_user(user), checks.check_weight(weight))
        self.check_context(context)
        self._check_named(item)
        return worth

    def learn_interaction(
        self,
        user: Id | None,
        item: Item,
        kind: str | None = None,
        weight: float = 1.0,
        context: Features | None = None,
    ) -> None:
        """Learn that a user met an item."""
        worth = self.worth_of(kind)
        if type(weight) is not float or weight != 1.0:
            worth *= _times(user, weight := checks.check_weight(weight))
        if context or not (weight and self._model.learn_known(user, item, worth)):
            self._learn(user, item, worth, weight, context)

    @locked
    def _learn(self, user: Any, item: Any, worth: float, weight: float, context: Any) -> None:
        user, context = check_user(user), self.check_context(context)
        if weight and (row := self._model.known_row(item)):
            self._model.learn_variant(user, row, worth, context)
        else:
            self._model.learn_shown(user, [self._check_named(item)], worth, weight, context)

    def borrow_items(self, source: Estimator, items: Sequence[Item], before: tuple[int, int]) -> None:
        """Know the items of answers that another of a learner's models has just learned, under its lock.

        `before` is what that model's `feature_edition` was.
        """
        if self._guard.changing or have_features(items) or not self._model.known_rows(items):
            self._borrow_items(source, items, before)

    @locked
    def _borrow_items(self, source: Estimator, items: Sequence[Item], before: tuple[int, int]) -> None:
        find, (writes, units) = self._catalogue.ids.find, source.feature_edition
        ids = [
            item.get("id") if isinstance(item, dict | Mapping) else None if find(item) else item
            for item in items
        ]
        named = checked_ids([id_ for id_ in ids if id_ is not None], "item")
        self._model.borrow_items(named, source._catalogue, writes - before[0], units != before[1])

    @locked
    def adopt_items(self, source: Estimator) -> None:
        """Know all of its items."""
        self._model.adopt_items(source._catalogue)

    def check_context(self, context: Any) -> Context:
        return check_context(context, self._catalogue)

    def _check_items(self, items: Sequence[Any]) -> Sequence[Any]:
        """A column of ids, or of `Shown` if any item has features."""
        if have_features(items):
            return list(map(self._check_named, items))
        return checked_ids(items, "item")

    def _check_named(self, item: Any) -> Shown:
        shown = self._catalogue.check(item)
        if shown.id is None:
            raise EventError(
                f"an item that is shown on a page or met needs an id, and {brief(item)} has none"
            )
        return shown

    # Pages

    def check_page(
        self, user: Any, shown: Any, clicked: Any = (), weight: Any = 1.0, context: Any = None
    ) -> ShownPage:
        """Raise what `process_page` would, changing nothing."""
        shown, clicked = checks.check_list(shown, "shown"), checks.check_list(clicked, "clicked")
        if not 1 <= len(shown) <= MAX_ALTERNATIVES or len(clicked) > MAX_ALTERNATIVES:
            raise EventError(
                f"a page shows from 1 to {MAX_ALTERNATIVES} items, not {max(len(shown), len(clicked))}"
            )
        # An item may be on a page twice, in two widgets. Its click goes to the first.
        items, places = self._check_shown(shown), []
        if clicked:
            keys = _keys_of(items)
            for key in _keys_of(self._check_shown(clicked)):
                if key not in keys:
                    raise EventError(f"the clicked item {brief(key)} is not among those shown")
                places.append(keys.index(key))
        return ShownPage(
            check_user(user), items, places, checks.check_weight(weight), self.check_context(context)
        )

    def knows_page(self, page: Any) -> bool:
        """A quick way to see that most `Page` events are sound."""
        return self._model.known_page(page) is not None

    def _check_shown(self, items: Sequence[Any]) -> Sequence[Any]:
        are_known = items and type(items[0]) is str and self._model.known_rows(items)
        return items if are_known else self._check_items(items)

    @locked
    def process_page(self, page: ShownPage) -> np.ndarray:
        """Predict, then learn, a checked page. Returns the rows that `kernels.pages.OUTPUTS` counts."""
        return self._model.learn_page(page, self.worth_of("click"))

    @locked
    def process_known_pages(self, pages: Iterable[Any]) -> np.ndarray | None:
        """The same for as many unchecked `Page` events as can go together, side by side. None if none can."""
        return self._model.learn_known_pages(pages, self.until_sample, self.worth_of("click"))

    @property
    def pages_learned(self) -> int:
        return self._model.layout.pages.count

    @locked
    def position_bias(self) -> list[float]:
        """The odds of a click in each slot of the longest page so far, where the first has one."""
        return self._model.layout.pages.position_bias().tolist()

    # Scoring its own lists

    @property
    def until_sample(self) -> int:
        """This many more events are learned before one is to be sampled."""
        layout = self._model.layout
        return layout.blend.next_sample - layout.history.clock

    @locked
    def places_of(self, user: Id | None, item: Any, context: Context) -> tuple[int, int] | None:
        """See `Lister.judge`."""
        return self._model.lister.judge(Query(user, priors.TOP, context), item, learns=False)[0]

    @locked
    def sample(self, user: Id | None, item: Id, context: Context, learns: bool) -> tuple[int, int] | None:
        """`places_of`, just before a checked event is learned. It also plans the next sample."""
        return self._model.sample(Query(user, priors.TOP, context), item, learns)

    # Sharing with models that learn from other users

    @locked
    def take_digest(self, since: int) -> sharing.Digest:
        """Sums of popularity and of links, from this model's own events after `clock` stood at `since`."""
        return sharing.take_digest(self._model.layout, since)

    @locked
    def add_digest(self, digest: sharing.Digest, share: float = 1.0) -> None:
        """Learn a share of another model's `take_digest`."""
        checked_ids(digest.items, "item")
        self._model.add_digest(digest, share)

    # Queries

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
        """See `Learner.recommend`."""
        checks.check_count_option("k", k, least=0)
        excluded = [check_id(id_, "excluded item") for id_ in checks.check_list(exclude, "exclude")]
        labels, shown = ([], []) if items is None else self._on_offer(items, excluded)
        conditions = check_where(where, self._catalogue.features.pool.keys, [one.features for one in shown])
        query = Query(
            check_user(user),
            int(k),
            self.check_context(context),
            excluded,
            conditions,
            bool(repeats),
            bool(explore),
        )
        if items is None:
            listed, values = self._model.lister.best(query)
        else:
            places, values = self._model.lister.best_of(query, shown)
            listed = [labels[place] for place in places.tolist()]
        return list(zip(listed, values.tolist(), strict=True)) if scores else listed

    @locked
    def similar(
        self, item: Item, k: int = 10, *, where: Mapping[str, Any] | None = None, scores: bool = False
    ) -> list[Any]:
        """See `Learner.similar`."""
        checks.check_count_option("k", k, least=0)
        conditions, liking = check_where(where, self._catalogue.features.pool.keys), self._model.lister.liking
        other = liking.choices._catalogue if liking and liking.choices.clock else None
        listed, values = most_like(self._model.layout, other, self._catalogue.check(item), conditions, int(k))
        return list(zip(listed, values.tolist(), strict=True)) if scores else listed

    @locked
    def history_of(self, user: Id) -> dict[str, Any]:
        """All that is held about a user: what they have met, oldest first, and their taste from pages."""
        model, catalogue = self._model, self._catalogue
        if not (row := model.registry.users.find(check_id(user, "user"))):
            return {}
        events = latest(model.registry.history.log, row, priors.HISTORY + priors.HISTORY_SLACK)[::-1]
        events = events[items_of(catalogue.variants, events) > 0]
        met = [
            {"item": catalogue.ids.ids[item], "worth": worth, "times": times, "on_page": on_page}
            for item, worth, times, on_page in events[["item", "worth", "times", "on_page"]].tolist()
        ]
        taste = model.layout.pages.taste(row)
        return {
            "met": met,
            "taste": taste[: len(model.layout.fitted.encoder.base)].tolist(),
            "keenness": taste.item(-1),
        }


def _keys_of(items: Sequence[Any]) -> list[str]:
    return list(map(str, items)) if are_ids(items) else [str(item.id) for item in items]


def _times(user: Any, weight: float) -> float:
    """One person's hundred plays are not a hundred people's. A total with no user is."""
    return weight if user is None or weight <= 1 else 1 + math.log(weight)


def _plain_kind(kind: Id) -> str:
    return re.sub(r"[\W_]", "", str(kind)).casefold()


def _check_kinds(kinds: Any) -> dict[str, float]:
    if kinds is None:
        return {}
    if isinstance(kinds, Mapping) and all(
        isinstance(kind, str) and type(worth) in (int, float) and 0 <= worth <= MAX_WEIGHT
        for kind, worth in kinds.items()
    ):
        return {_plain_kind(kind): float(worth) for kind, worth in kinds.items()}
    raise OptionError(
        f"kinds must give each kind a worth of 0 or more, as in purchase:8,view:1, not {brief(kinds)}"
    )
