"""A merge can overtake the guest's last events, which are in another partition.

So each merge is made again once the shard's other partitions have been read up to its time.
"""

import msgspec

from streampref import events
from streampref.learner import Learner


class Unsettled(msgspec.Struct, array_like=True):
    old: str
    user: str | None
    """None once the user has been forgotten: the guest's late events are then erased too."""
    timestamp: int


def note(unsettled: list[Unsettled], event: events.Event, timestamp: int) -> None:
    """Take account of an event that has been learned."""
    if isinstance(event, events.Merge) and str(event.old) != str(event.user):
        unsettled.append(Unsettled(str(event.old), str(event.user), timestamp))
    elif isinstance(event, events.Forget):
        gone = str(event.user)
        unsettled[:] = [
            Unsettled(merge.old, None, merge.timestamp) if merge.user == gone else merge
            for merge in unsettled
            if merge.old != gone
        ]


def settle(unsettled: list[Unsettled], learner: Learner, up_to: float) -> None:
    for merge in unsettled:
        if merge.timestamp > up_to:
            continue
        if merge.user is None:
            learner.forget_user(merge.old)
        else:
            learner.merge_user(merge.old, merge.user)
    unsettled[:] = [merge for merge in unsettled if merge.timestamp > up_to]
