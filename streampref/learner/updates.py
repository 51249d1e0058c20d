"""Learning a run of updates of items, or of users, in one step."""

from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from streampref.core.errors import EventError
from streampref.events import ItemUpdate
from streampref.events.batch import OTHER, Batch, UpdateTable
from streampref.items.updates import Updates
from streampref.online.guard import to_the_end
from streampref.online.updating import check_item_updates, check_user_updates

if TYPE_CHECKING:
    from streampref.learner.learner import Learner

_MOST_UPDATES = 4096


def learn_updates(learner: "Learner", row: int, batch: Batch) -> int:
    """Learn those of one type that begin at this row, and reject the bad ones. Returns the next row."""
    if isinstance(first := batch.a[row], UpdateTable):
        _learn(learner, first.updates(batch.values[batch.rows(OTHER)].astype(np.int64)), first.of_items)
        return len(batch)
    events = list(takewhile(lambda event: type(event) is type(first), batch.a[row : row + _MOST_UPDATES]))
    try:
        updates = _checked(events)
    except EventError:
        for at, event in enumerate(events, row):
            try:
                _learn(learner, _checked([event]), isinstance(first, ItemUpdate))
            except EventError as error:
                batch.reject(at, error)
    else:
        _learn(learner, updates, isinstance(first, ItemUpdate))
    return row + len(events)


def _checked(events: list[Any]) -> Updates:
    features = [event.features for event in events]
    if isinstance(events[0], ItemUpdate):
        return check_item_updates([one.item for one in events], features, [one.available for one in events])
    return check_user_updates([event.user for event in events], features)


def _learn(learner: "Learner", updates: Updates, of_items: bool) -> None:
    events = learner.events + len(updates.ids)

    def step() -> None:
        (learner._update_items if of_items else learner._update_users)(updates)
        learner.events = events

    to_the_end(step)
