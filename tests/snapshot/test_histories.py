"""Random runs of learning, crashes and rollbacks on one partition, against what the stream says."""

import random
from collections import Counter

import numpy as np
import pytest

from streampref import Learner
from streampref.events import Forget, Merge, Rating
from streampref.events.batch import Batch
from streampref.snapshot import StateFolder
from streampref.snapshot.rollback import restorable, roll_back
from streampref.snapshot.skips import Skips
from streampref.snapshot.stretches import Span, covered

LOG, LENGTH = "topic:0", 90


def stream_of(rng):
    """Users are forgotten and come back. Each guest logs in once, or first becomes another guest."""
    users, guests, events = ["ann", "bob", "cat"], ["g0", "g1", "g2"], []
    for at in range(LENGTH):
        if (draw := rng.random()) < 0.08:
            events.append(Forget(user=rng.choice(users)))
        elif draw < 0.2:
            old = guests.pop(rng.randrange(3))
            events.append(Merge(old=old, user=rng.choice(users + guests)))
            guests.append(f"g{3 + at}")
        else:
            events.append(Rating(user=rng.choice(users + guests), item="eel", rating=at % 5))
    return events


def survivors(events, passed):
    """Who holds each rating that is left, by its offset."""
    holder, person = {}, {}
    for at, event in enumerate(events):
        if isinstance(event, Forget):
            holder = {one: user for one, user in holder.items() if person[one] != event.user}
        elif isinstance(event, Merge):
            for names in [person] if at in passed else [person, holder]:
                names.update({one: event.user for one, user in names.items() if user == event.old})
        elif at not in passed:
            holder[at] = person[at] = event.user
    return holder


def held(learner, events):
    return +Counter({event.user: learner.ratings.answers_of(event.user) for event in events})


def learn(state, events, end, rng, crash=False):
    writer, checkpoint = state.claim()
    learner = checkpoint.learner if checkpoint else Learner()
    offset = checkpoint.sources["kafka"]["topics"]["topic"]["offsets"][0] if checkpoint else 0
    while offset < end:
        offsets = np.arange(offset, offset := min(end, offset + rng.randint(1, 12)))
        batch, detour = Batch.of([events[at] for at in offsets]), writer.recovery.detour
        passed = covered(detour.stretches, LOG, offsets, offsets)
        learner.process_batch(
            batch[writer.recovery.sift(batch, offsets < detour.horizon.get(LOG, 0), passed)]
        )
        yield learner, offset
        if not crash and (offset == end or rng.random() < 0.3):
            writer.write(learner, {"kafka": {"topics": {"topic": {"id": None, "offsets": [offset]}}}})
    writer.close()


@pytest.mark.parametrize("seed", [22, 34, 54])
def test_nobody_is_brought_back_and_nobody_else_is_lost(tmp_path, seed):
    rng, state = random.Random(seed), StateFolder(tmp_path, "4")
    events, passed, saved = stream_of(rng), set(), 0
    for end in [30, *(rng.randint(20, LENGTH) for _ in range(4)), LENGTH]:
        crash, known = saved > 0 and end < LENGTH and rng.random() < 0.2, saved
        for learner, offset in learn(state, events, end, rng, crash):
            allowed = survivors(events[: max(known, offset)], passed)
            assert held(learner, events).total() <= sum(at < offset for at in allowed)
        saved = saved if crash else max(saved, end)
        if end < LENGTH:
            (kept,) = restorable(state)
            target = rng.choice([one for one in kept if kept[-1].header.follows(one.serial)])
            first = target.sources["kafka"]["topics"]["topic"]["offsets"][0] + rng.randint(0, 10)
            passed.update(range(first, last := first + rng.randint(1, 10)))
            roll_back(state, [target], Skips(spans=[Span(LOG, first, last - 1, "")]))
    assert held(state.newest().learner, events) == Counter(survivors(events, passed).values())
