"""After Ctrl-C at any line, the recommender is whole. See `tests/online/test_interrupts.py`."""

import copy
import random

import pytest

from tests.online.test_interrupts import STEPS, interrupted_at
from tests.recommend.shops import lists_of, met, mixed, page, taught

EVENTS, PHONE = mixed(160, seed=2), {"context": {"device": "a"}}
CALLS = {
    "interaction": lambda one: one.process(met("new", {"id": "fresh", "price": 3}, **PHONE)[0]),
    "run": lambda one: one.process_many(met("u1", *"abcdefghij") + met("new", *"abcdefghij")),
    "page": lambda one: one.process(page("new", ["i1", "fresh", "other"], "i1", "fresh", **PHONE)),
    "pages": lambda one: one.process_many(
        [page(user, ["i1", "i3"], "i3", **PHONE) for user in ("u1", "new")] * 3
    ),
    "forget": lambda one: one.forget_user("u1"),
    "merge": lambda one: one.merge_user("u2", "u1"),
    "refresh": lambda one: one.recommender.refresh(),
    "query": lambda one: (one.recommend("u1", where={"price": {"max": 50}}, **PHONE), one.similar("i1")),
}


@pytest.fixture(scope="module")
def full():
    """At its limits, so that each new id evicts another."""
    own = [
        event for user in ("u1", "u2") for event in (*met(user, "i1", "i2"), page(user, ["i1", "i3"], "i3"))
    ]
    return taught(EVENTS[:150], own, max_users=6, max_items=12)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_each_call_can_be_interrupted_before_any_line(full, call):
    learner = copy.deepcopy(full)
    with interrupted_at(None) as lines:
        call(learner)
    for step in random.Random(0).sample(range(1, lines[0] + 1), min(lines[0], STEPS)):
        learner = copy.deepcopy(full)
        with interrupted_at(step):
            call(learner)
        twin = copy.deepcopy(learner)  # which checks every index, and derives every cache afresh
        assert lists_of(learner) == lists_of(twin)
        assert learner.process_many(EVENTS[150:]) == twin.process_many(EVENTS[150:])
        assert lists_of(learner) == lists_of(twin)
