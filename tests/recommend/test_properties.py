"""What holds on any stream. `make test` also runs these with every index checked."""

import copy
import json
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampref import EventError, OptionError, Recommender
from tests.recommend.shops import lists_of, met, mixed, page, state_of, taught

LENGTH = 250
LIMITS = st.sampled_from([{}, {"max_users": 6, "max_items": 12}])
SEEDS, CUTS = st.integers(0, 10**6), st.lists(st.integers(0, LENGTH), min_size=1, max_size=4).map(sorted)


@settings(max_examples=12)
@given(SEEDS, CUTS, LIMITS)
def test_batches_saves_and_queries_change_nothing(seed, cuts, limits):
    events, single, cut = mixed(LENGTH, seed), taught(**limits), taught(**limits)
    expected, predictions = [single.process(event) for event in events], []
    for start, stop in zip([0, *cuts], [*cuts, LENGTH], strict=True):
        predictions += cut.process_many(events[start:stop])
        before, lists = state_of(cut), lists_of(cut)
        cut.recommend("stranger", items=["i1", {"id": "new", "colour": "red"}], context={"hour": 3})
        cut.similar({"id": "i1", "colour": "red"})
        with suppress(EventError):  # no item may have a price yet
            cut.recommend("u1", where={"price": {"max": 50}}, exclude=["i2"], repeats=True)
        assert state_of(cut) == before and lists_of(cut) == lists
        cut = pickle.loads(pickle.dumps(cut))
        assert lists_of(cut) == lists
    assert predictions == expected
    assert lists_of(cut) == lists_of(single) and cut.summary() == single.summary()


@settings(max_examples=10)
@given(SEEDS)
def test_a_list_holds_just_what_is_available_and_not_met(seed):
    events, known, hidden, histories = mixed(LENGTH, seed), set(), set(), {}
    for event in events:
        kind, user = event["type"], event.get("user")
        if kind == "item":
            (hidden.discard if event["available"] else hidden.add)(event["item"])
        if kind in ("merge", "forget"):
            moved = histories.pop(event.get("old", user), set())
            histories.setdefault(user, set()).update(moved if kind == "merge" else ())
        elif event.get("weight", 1):
            named = [event.get(name) for name in ("item", "a", "b")] + event.get(
                "shown", event.get("among", [])
            )
            named = [item["id"] if isinstance(item, dict) else item for item in named if item]
            known.update(named)
            taken = {"page": event.get("clicked"), "pick": [event.get("chosen")], "choice": []}.get(
                kind, named
            )
            histories.setdefault(user, set()).update(taken if user else ())
    learner = taught(events)
    for user, history in histories.items():
        items, scores = np.array(learner.recommend(user, 99, scores=True), object).reshape(-1, 2).T
        assert sorted(items) == sorted(known - hidden - history)
        assert np.isfinite(scores.astype(float)).all()


@pytest.mark.skipif("STREAMPREF_CHECKED" in os.environ, reason="it chooses its own mode")
def test_interpreted_kernels_give_the_same_lists_and_never_overflow():
    program = (
        "import json; from tests.recommend.shops import *\n"
        "events = [e for e in mixed(150, 1, items=9) if e['type'] in ('interaction', 'page', 'item')]\n"
        "learner = taught(events, met('u1', 'i1', 'i2', 'last'))\n"
        "answer = [dict(one) for one in (*lists_of(learner), learner.similar('i1', scores=True))]\n"
    )
    printed = subprocess.check_output(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", program + "print(json.dumps(answer))"],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=Path(__file__).parents[2],
    )
    exec(program, compiled := {})
    assert json.loads(printed) == [pytest.approx(one, abs=0.02) for one in compiled["answer"]]


@pytest.fixture(scope="module")
def started():
    return taught(mixed(100))


BAD_EVENTS = {
    "needs an id": met("new", {"price": 3})[0],
    "item": met("new", ["fresh"])[0],
    "kind": met("new", "fresh", kind=["view"])[0],
    "weight": met("new", "fresh", weight=-1)[0],
    "user": met(1.5, "fresh")[0],
    "price": met("new", {"id": "fresh", "price": float("inf")})[0],
    "in the context": met("new", "fresh", context={"hour": float("inf")})[0],
    "not among those shown": page("new", ["fresh", "i1"], "i2"),
    "1 to 1000 items, not 0": page("new", []),
    "1 to 1000 items, not 1001": page("new", range(1001)),
    "shown": page("new", []) | {"shown": "fresh"},
    "an id": page("new", ["fresh", {"price": 3}]),
    "limit of 64": page("new", ["fresh"], "fresh", context={f"c{n}": n for n in range(65)}),
}


@pytest.mark.parametrize(("cause", "event"), BAD_EVENTS.items(), ids=BAD_EVENTS)
def test_a_bad_event_is_refused_by_name_and_changes_nothing(started, cause, event):
    learner = copy.deepcopy(started)
    for _ in range(2):  # the second time, the event would be sampled
        before = state_of(learner)
        with pytest.raises(EventError, match=cause):
            learner.process(event)
        with pytest.raises(EventError, match=cause):
            learner.process_many([*met("other", *range(10)), event])
        assert state_of(learner) == before
        learner.process_many(met(None, "i1") * max(learner.recommender.until_sample, 0))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"k": -1}, "k must"),
        ({"k": 2.5}, "k must"),
        ({"user": ["ann"]}, "user"),
        ({"items": "i1"}, "items"),
        ({"exclude": "i1"}, "exclude"),
        ({"exclude": [None]}, "excluded item"),
        ({"context": "phone"}, "context"),
    ],
)
def test_a_bad_query_is_refused_by_name(started, arguments, cause):
    with pytest.raises((EventError, OptionError), match=cause):
        started.recommend(**{"user": "u1"} | arguments)


@pytest.mark.parametrize("kinds", [["view"], {"view": -1}, {"view": "2"}, {1: 1}, {"view": float("nan")}])
def test_bad_worths_are_refused(kinds):
    with pytest.raises(OptionError, match="a worth of 0 or more"):
        Recommender(kinds)
