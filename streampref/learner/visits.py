"""What a learner does with interactions and pages, and how it samples its recommender's lists."""

from collections.abc import Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from streampref.core.checks import check_id, check_user
from streampref.core.types import Id, Item
from streampref.events import Page
from streampref.events.batch import Batch
from streampref.recommend.kernels.pages import CHANCE

if TYPE_CHECKING:
    from streampref.learner.learner import Learner

SHORTEST_RUN = 8
"""Fewer events than this are cheaper one by one than as arrays."""


def learn_interaction(
    learner: "Learner", user: Id | None, item: Item, kind: str | None, weight: float, context: Any = None
) -> None:
    recommender = learner.recommender
    if not learner._recommends or recommender.until_sample <= 0:
        worth = recommender.check_interaction(user, item, kind, weight, context)
        learner._start_recommending()
        if worth and recommender.until_sample <= 0:
            sample(learner, user, item, context)
    recommender.learn_interaction(user, item, kind, weight, context)
    learner.scores.interactions += 1
    learner.events += 1


def id_of(item: Any) -> Id | None:
    id_ = item.get("id") if isinstance(item, dict | Mapping) else item
    return None if id_ is None else check_id(id_, "item")


def sample(learner: "Learner", user: Id | None, item: Item, context: Any, learns: bool = True) -> None:
    """Score the list that the user would have been shown, before any model has seen this event."""
    recommender = learner.recommender
    if (id_ := id_of(item)) is not None and (
        places := recommender.sample(check_user(user), id_, recommender.check_context(context), learns)
    ):
        learner.scores.add_list(*places, recommender.until_sample)


def learn_page(learner: "Learner", event: Page) -> list[float]:
    with learner._guard.lock.mutex:
        if (outputs := learner.recommender.process_known_pages((event,))) is None:
            outputs = _process_page(learner, event)
        learner.scores.add_page(outputs)
        learner.events += 1
    return outputs[CHANCE].tolist()[:-1]


def _process_page(learner: "Learner", event: Page) -> np.ndarray:
    recommender = learner.recommender
    page = recommender.check_page(event.user, event.shown, event.clicked, event.weight, event.context)
    if not learner._recommends:
        learner._start_recommending()
    if event.clicked and page.weight and recommender.until_sample <= 0:
        # The blend does not learn from it, since the click could fall only on what was shown.
        sample(learner, page.user, event.clicked[0], event.context, learns=False)
    return recommender.process_page(page)


def learn_interactions(learner: "Learner", rows: np.ndarray, batch: Batch) -> None:
    learner.recommender.learn_interactions(*batch.interactions(rows))
    learner.scores.interactions += len(rows)
    learner.events += len(rows)


def learn_pages(learner: "Learner", events: list[Any]) -> list[list[float]]:
    """Learn as many of the first pages as can go together, which may be none."""
    recommender, chances, start = learner.recommender, [], 0
    before = recommender.pages_learned
    try:
        outputs = recommender.process_known_pages(takewhile(lambda event: type(event) is Page, events))
    finally:
        learner.events += (count := recommender.pages_learned - before)
    if outputs is not None:
        learner.scores.add_page(outputs)
        row = outputs[CHANCE].tolist()
        for event in events[:count]:
            chances.append(row[start : (stop := start + len(event.shown))])
            start = stop + 1
    return chances
