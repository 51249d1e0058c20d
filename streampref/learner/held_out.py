"""Scores on events that are predicted and never learned."""

from typing import Any

from streampref.core.checks import check_user
from streampref.core.errors import EventError
from streampref.events import Page, Pick, Ranking, type_name
from streampref.events.batch import INTERACTION, OTHER, PAIR, RATING, Batch
from streampref.learner.learner import Learner
from streampref.learner.scores import Scores, summarise
from streampref.learner.steps import PART_OF
from streampref.learner.validation import reject_invalid
from streampref.learner.visits import id_of


class HeldOut:
    """A learner's scores on test events."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._scores = Scores()

    def score(self, batch: Batch) -> None:
        """Predict a batch. Its bad events become rejections."""
        choices, ratings = self._learner.choices, self._learner.ratings
        reject_invalid(batch, self._learner)
        others = set(map(type, batch.a[batch.rows(OTHER)]))
        if len(batch.rows(RATING)):
            self._learner.require_answers("ratings")
        if len(batch.rows(PAIR)) or others & {Pick, Ranking}:
            self._learner.require_answers("choices")
        if len(rows := batch.rows(PAIR)):
            users, a, b, outcomes, _, contexts = batch.pairs(rows)
            p_a = choices.predict_pairs(users, a, b, contexts)
            self._scores.add_pairs(p_a, p_a, outcomes)
        if len(rows := batch.rows(RATING)):
            users, items, given, _, contexts = batch.ratings(rows)
            predictions = ratings.predict_ratings(users, items, contexts)
            self._scores.add_ratings(predictions, predictions, given)
        for event in batch[batch.rows(INTERACTION)].entries():
            self._score_click(event)
        for row in batch.rows(OTHER).tolist():
            event = batch.a[row]
            if isinstance(event, Pick | Ranking):
                forecasts = choices.process_checked([batch.b[row]._replace(weight=0.0)])
                self._scores.add_first_places(PART_OF[type(event)], forecasts)
            elif isinstance(event, Page):
                self._score_click(event)
            else:
                batch.reject(row, EventError(f"an event of type {type_name(event)} has nothing to predict"))

    def _score_click(self, event: Any) -> None:
        """A page by its clicks, and an interaction by the list that its user would be shown."""
        recommender = self._learner.recommender
        self._learner._start_recommending()
        if isinstance(event, Page):
            page = recommender.check_page(event.user, event.shown, event.clicked, 0.0, event.context)
            self._scores.add_page(recommender.process_page(page))
        else:
            self._scores.interactions += 1
            query = check_user(event.user), id_of(event.item), recommender.check_context(event.context)
            if recommender.worth_of(event.kind) and (places := recommender.places_of(*query)):
                self._scores.add_list(*places, 1)

    def summary(self) -> dict[str, Any]:
        parts = summarise([self._scores])
        if not self._scores.ties and "choices" in parts:
            del parts["choices"]["ties"]
        return parts
