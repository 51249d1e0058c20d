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


def stream_of(rng, shared):
    """Users are forgotten and come back. A guest logs in, or first becomes another guest, and their id may
    then be forgotten. With `shared` devices, it is also used again.
    """
    users, guests, former, events = ["ann", "bob", "cat"], ["g0", "g1", "g2"], [], []
    for at in range(LENGTH):
        if (draw := rng.random()) < 0.12:
            events.append(Forget(user=rng.choice(users + former[-3:])))
        elif draw < 0.26:
            former.append(old := guests.pop(rng.randrange(3)))
            events.append(Merge(old=old, user=rng.choice(users + guests)))
            guests.append(old if shared else f"g{3 + at}")
        else:
            events.append(Rating(user=rng.choice(users + guests), item="eel", rating=at % 5))
    return events


def survivors(events, passed):
    """Who holds each rating that is left, by its offset. A merge that is passed over gives it two owners."""
    holder, owners = {}, {}
    for at, event in enumerate(events):
        if isinstance(event, Forget):
            holder = {one: user for one, user in holder.items() if event.user not in owners[one]}
        elif isinstance(event, Merge):
            for one in [one for one in holder if event.old in owners[one]]:
                owners[one] = owners[one] - (set() if at in passed else {event.old}) | {event.user}
                holder[one] = event.user if holder[one] == event.old and at not in passed else holder[one]
        elif at not in passed:
            holder[at], owners[at] = event.user, {event.user}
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


@pytest.mark.parametrize(("seed", "shared"), [(22, False), (34, False), (54, True)])
def test_nobody_is_brought_back_and_nobody_else_is_lost(tmp_path, seed, shared):
    rng, state = random.Random(seed), StateFolder(tmp_path, "4")
    events, passed, saved = stream_of(rng, shared), set(), 0
    merges = {at for at, event in enumerate(events) if isinstance(event, Merge)}
    for end in [30, *(rng.randint(20, LENGTH) for _ in range(4)), LENGTH]:
        crash, known = saved > 0 and end < LENGTH and rng.random() < 0.2, saved
        for learner, offset in learn(state, events, end, rng, crash):
            # The guest of a merge that is newly passed over stays until a forget is met that now erases them.
            allowed = survivors(events[: max(known, offset)], passed - merges)
            assert held(learner, events).total() <= sum(at < offset for at in allowed)
        saved = saved if crash else max(saved, end)
        if end < LENGTH:
            (kept,) = restorable(state)
            target = rng.choice([one for one in kept if kept[-1].header.follows(one.serial)])
            first = target.sources["kafka"]["topics"]["topic"]["offsets"][0] + rng.randint(0, 10)
            stretch = range(first, first + rng.randint(1, 10))
            # With a shared id, a merge that is passed over leaves two people's answers under one name.
            stretch = sorted(set(stretch) - merges) if shared else stretch
            passed.update(stretch)
            roll_back(state, [target], Skips(spans=[Span(LOG, at, at, "") for at in stretch]))
    assert held(state.newest().learner, events) == Counter(survivors(events, passed).values())
    assert state.newest().learner.ratings.counts()["users"] == len(set(survivors(events, passed).values()))
