"""Noticing that a user's taste has changed."""

import math

from streampref.choices import priors
from streampref.choices.kernels.arrays import ChoiceArrays
from streampref.choices.kernels.cache import HISTORY, OWN
from streampref.choices.kernels.likelihoods import FIRST, WIN
from streampref.choices.kernels.predict import predict_variants
from streampref.choices.kernels.replay import HOP, is_valid
from streampref.core.history import Log
from streampref.core.jit import inlined_kernel, kernel, subkernel


@subkernel
def watch_for_change(log: Log, user: int, kind: int, chance: float) -> bool:
    """Page's test of the model against a coin. An alarm restarts the history where the surprises began."""
    person = log.users[user]
    person.span += 1
    if kind in (WIN, FIRST) and (chance < 0.5 or person.surprise):
        person.surprise = max(person.surprise + min(math.log(0.5 / chance), priors.MOST_SURPRISE), 0.0)
    person.run = min(person.run + 1, HISTORY - HOP) if person.surprise else 0
    if person.surprise <= priors.ALARM:
        return False
    event, person.span = person.newest, min(person.run, person.count)
    for _ in range(person.span - 1):
        event = log.events[event].older
    log.events[event].restart = person.changed = True
    person.surprise = person.sharpness_slope = person.sharpness_evidence = 0.0
    person.run = 0
    return True


@inlined_kernel
def uncache(arrays: ChoiceArrays, user: int) -> None:
    """For the rest of the answer at hand, too."""
    shelved = arrays.shelf.slots
    arrays.cache.slots[OWN].replayed = shelved[user % len(shelved)].replayed = -(1 << 40)


@kernel
def join_users(arrays: ChoiceArrays, source: int, target: int) -> None:
    """The target has the source's events. Watch the latest again, as if they had been one user's."""
    log, person, other = arrays.log, arrays.log.users[target], arrays.log.users[source]
    person.changed |= other.changed
    # Each record of carelessness was against half of the history, and would hide a change.
    person.sharpness_slope = person.sharpness_evidence = 0.0
    count, event = min(person.count, HISTORY), person.newest
    for place in range(count):
        arrays.merged[place], event = event, log.events[event].older
    person.newest, person.count = event, person.count - count
    person.span, person.run, person.surprise = 0, 0, 0.0
    while event:
        person.span, event = person.span + 1, 0 if log.events[event].restart else log.events[event].older
    for place in range(count - 1, -1, -1):
        record, chance = log.events[arrays.merged[place]], 0.5
        if record.restart:
            person.span, person.run, person.surprise = 0, 0, 0.0
        uncache(arrays, target)
        if arrays.personal and record.kind in (WIN, FIRST) and is_valid(arrays, record):
            chance = predict_variants(arrays, target, record.a, record.b)
        person.newest, person.count = arrays.merged[place], person.count + 1
        watch_for_change(log, target, record.kind, chance)
    uncache(arrays, target)
