"""Ratings and picks also teach the recommender: each says that a user met an item, and shows features."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streampref.core.types import Id, Item
from streampref.items.catalogue_kernels import MOST_ROWS
from streampref.learner.visits import SHORTEST_RUN, id_of
from streampref.online.estimator import Estimator
from streampref.online.model import have_features

if TYPE_CHECKING:
    from streampref.learner.learner import Learner


class Answer(NamedTuple):
    user: Id | None
    taken: Item | None
    shown: Sequence[Item]
    weight: float
    context: Any


def how_many_together(learner: "Learner", source: Estimator, answers: Iterable[Answer]) -> int:
    """How many of the first, which are not yet checked, `source` may learn before the recommender is told.

    It then sees only the latest features. So it must not read any meanwhile, as it does in a context and
    in a refresh, and neither model may take or free an item's row.
    """
    known, most = learner.recommender._catalogue.ids, learner.recommender.until_refresh
    room, count = source._catalogue.room, 0
    for _, _, shown, weight, context in answers:
        ids: list[Any] = [item.get("id") if type(item) is dict else item for item in shown]
        room -= MOST_ROWS * len(ids)
        if count >= most or room < 0 or context or not weight:
            break
        if not all(id_ is None or (type(id_) in (str, int) and known.find(id_)) for id_ in ids):
            break
        count += 1
    return max(count, 1)


def count_as_met(
    learner: "Learner", source: Estimator, before: tuple[int, int], answers: list[Answer]
) -> None:
    """For answers that `source` has just learned. `before` is what its `feature_edition` was."""
    recommender, shown = learner.recommender, [item for answer in answers for item in answer.shown]
    if len(answers) > 1 and not (have_features(shown) or recommender._model.known_rows(shown)):
        for answer in answers:  # each new item comes at its own time
            count_as_met(learner, source, before, [answer])
        return
    recommender.borrow_items(source, shown, before)
    taken = [
        (user, id_, weight, context)
        for user, item, _, weight, context in answers
        if (id_ := item if type(item) is str else id_of(item)) is not None
    ]
    if len(taken) < SHORTEST_RUN:
        for user, item, weight, context in taken:
            recommender.learn_interaction(user, item, None, weight, context)
    else:
        users, items, weights, contexts = zip(*taken, strict=True)
        recommender.learn_checked(users, items, np.array(weights), contexts if any(contexts) else None)
