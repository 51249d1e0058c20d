"""After an exception at any point of any call, a model is whole, and goes on learning and refreshing."""

import copy
import linecache
import os
import random
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import streampref
from simulate.fingerprints import queries, varied_events
from streampref import GPPref, HPref, Learner, PolynomialRater, StateError
from streampref.choices.refresh import fitting
from streampref.ratings.refresh import fit
from streampref.simulation import simulate
from tests.choices.streams import flattened, log_loss

PACKAGE = str(Path(streampref.__file__).parent)
STEPS = int(os.environ.get("STREAMPREF_TEST_STEPS", 20))
"""How many of a call's lines are tried."""
SMALL = {"window": 300, "max_users": 8, "max_items": 16}
LEARNERS = {
    "default": Learner,
    "evicting": lambda: Learner(HPref(**SMALL), PolynomialRater(decision="group_size", **SMALL)),
    "by item": lambda: Learner(GPPref(**SMALL), PolynomialRater(centre="item", **SMALL)),
}
EVENTS = list(varied_events(answers=3000, users=12, items=14, features=2, ratings=0.5))
SHOWN = [{"id": "i0", "price": 7.5}, {"id": "fresh", "price": 1}, {"colour": "teal"}]
CALLS = {
    "pair": {"type": "choice", "user": "new", "a": SHOWN[0], "b": SHOWN[1], "choice": "a"},
    "known pair": {"type": "choice", "user": "new", "a": "i0", "b": "i1", "choice": "a"},
    "rating": {"type": "rating", "user": "new", "item": SHOWN[1], "rating": 2},
    "known rating": {"type": "rating", "user": "new", "item": "i0", "rating": 2},
    "pick": {"type": "pick", "user": "u0", "chosen": None, "among": SHOWN},
    "item": {"type": "item", "item": "i0", "features": {"price": 3, "size": "xl"}, "available": False},
    "user": {"type": "user", "user": "new", "features": {"age": 30}},
    "merge": {"type": "merge", "old": "u0", "user": "u1"},
    "rename": {"type": "merge", "old": "u0", "user": "new"},
    "forget": {"type": "forget", "user": "u0"},
}
UNDOING = ("lock.holder = outer", "pool.shared = None")
"""Lines of a `finally` that follow no call, so that no signal is handled before them."""
learners = pytest.mark.parametrize("make", LEARNERS.values(), ids=LEARNERS)


@contextmanager
def interrupted_at(step):
    """Ctrl-C before the package's line number `step`. Gives a list that holds how many lines have run."""
    lines = [0]

    def trace(frame, event, _):
        # The line that ends a `with` only calls its exit, before which no signal is handled.
        if event == "line" and not (frame.f_lineno in entered and entered.pop(frame.f_lineno) is frame):
            if source(frame).startswith("with "):
                entered[frame.f_lineno] = frame
            lines[0] += 1
            if lines[0] == step and not source(frame).startswith(UNDOING):
                raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.startswith(PACKAGE) else None

    def source(frame):
        return linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip()

    entered = {}
    sys.settrace(trace)
    try:
        with suppress(KeyboardInterrupt):
            yield lines
    finally:
        sys.settrace(None)


def assert_whole(learner, events=EVENTS[400:420]):
    """Loading checks every index and derives every cache afresh, so a copy that agrees shows them right."""
    twin = copy.deepcopy(learner)
    for model in (learner.choices, learner.ratings):
        registry = model._model.registry
        rows = registry.items.taken()
        assert registry.catalogue.variants["item_row"][rows].all()
        assert np.count_nonzero(registry.catalogue.variants["item_row"]) == len(rows)
        assert np.count_nonzero(registry.history.log.users["last_seen"][1:]) == len(registry.users)
    assert learner.rank("u1", scores=True) == twin.rank("u1", scores=True)
    predictions = learner.process_many(events)
    assert predictions == twin.process_many(events)
    assert np.isfinite([value for value in predictions if isinstance(value, float)]).all()


def started(make, events=400):
    learner = make()
    learner.process_many(EVENTS[:events])
    learner.process_many([event | {"user": user} for user in ("u0", "u1") for event in EVENTS[40:46]])
    return learner


@learners
@pytest.mark.parametrize("event", CALLS.values(), ids=CALLS)
def test_each_kind_of_event_can_be_interrupted_before_any_line(make, event):
    start = started(make)
    learner = copy.deepcopy(start)
    with interrupted_at(None) as lines:
        learner.process(event)
    for step in random.Random(0).sample(range(1, lines[0] + 1), min(lines[0], STEPS)):
        learner = copy.deepcopy(start)
        learner.rank("u1"), learner.choices.rank("u0"), learner.ratings.rank("u0")  # fills the caches
        with interrupted_at(step):
            learner.process(event)
        if event["type"] in ("forget", "merge"):
            assert bool(learner.choices._user_row("u0")) == bool(learner.ratings._user_row("u0"))
        assert_whole(learner)


def test_a_change_of_unit_can_be_interrupted_before_any_line():
    start = started(Learner, events=100)
    for item, price in [*((item, 2) for item in range(40)), *((item, 200) for item in range(31))]:
        start.update_item(item, {"cost": price})
    with interrupted_at(None) as lines:
        copy.deepcopy(start).update_item(31, {"cost": 200})
    for step in random.Random(0).sample(range(1, lines[0] + 1), STEPS):
        learner = copy.deepcopy(start)
        with interrupted_at(step):
            learner.update_item(31, {"cost": 200})
        for item in range(32, 39):
            learner.update_item(item, {"cost": 200})
        for model in (learner.choices, learner.ratings):
            features, ids = model._catalogue.features, model._catalogue.ids
            assert {features.get(ids.find(item))["cost"] for item in range(40)} == {200}
        assert_whole(learner)


@learners
def test_a_stream_can_be_interrupted_again_and_again(make):
    draw, learner = random.Random(1), make()
    for start in range(0, 2400, 12):
        with interrupted_at(int(4000 ** draw.random())):
            learner.process_many(EVENTS[start : start + 12]) if start % 360 else learner.refresh()
        if start % 120 == 0:
            assert_whole(learner, EVENTS[start : start + 5])
    refreshes = np.array([learner.choices.refreshes, learner.ratings.refreshes])
    assert_whole(learner, EVENTS)
    assert ([learner.choices.refreshes, learner.ratings.refreshes] > refreshes).all()
    assert "nan" not in repr(queries(learner))


@learners
def test_a_refresh_can_be_interrupted_before_any_line(make):
    start, draw = started(make), random.Random(2)
    for name in ("choices", "ratings"):
        with interrupted_at(None) as lines:
            getattr(copy.deepcopy(start), name).refresh()
        for _ in range(STEPS // 4):
            learner = copy.deepcopy(start)
            model, step = getattr(learner, name), draw.randrange(lines[0])
            with interrupted_at(step):
                model.refresh()
            refreshes = model.refreshes
            assert_whole(learner, EVENTS[400:900])
            assert model.refreshes > refreshes


@contextmanager
def ctrl_c_after(seconds, handler=signal.default_int_handler):
    previous = signal.signal(signal.SIGVTALRM, handler)
    try:
        with suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            try:
                yield
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_a_long_batch_carries_on_after_real_signals_from_the_count_of_events():
    stream = simulate("clusters", answers=60_000, noise=0.3, show_features=False)
    events = [event for event in stream if event["type"] == "choice"]
    steady, learner, draw, stops = Learner(), Learner(), random.Random(0), 0
    expected = np.array(steady.process_many(events))
    for stop in range(4000, 50_000, 4000):
        with ctrl_c_after(draw.uniform(0.002, 0.02)):
            learner.process_many(events[learner.events : stop])
        stops += learner.events < stop
        learner.process_many(events[learner.events : stop])
    # Only an event that is learned singly can be learned and not counted.
    assert stops > 3 and 0 <= learner.choices.clock - learner.events <= 1
    outcomes = np.array([1 if event["choice"] == "a" else -1 for event in events[-5000:]])
    learner.process_many(events[learner.events : -5000])
    assert log_loss(np.array(learner.process_many(events[-5000:])), outcomes) == pytest.approx(
        log_loss(expected[-5000:], outcomes), rel=0.05
    )


@pytest.mark.parametrize(("module", "name"), [(fitting, "fit_variation"), (fit, "liked_factors")])
def test_a_refresh_that_runs_out_of_memory_starts_again(monkeypatch, module, name):
    def exhausted(*_):
        raise MemoryError

    learner = started(Learner)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(module, name, exhausted)
        learner.process_many(EVENTS[400:])
    refreshes = learner.choices.refreshes + learner.ratings.refreshes
    assert_whole(learner, EVENTS[:150])
    assert learner.choices.refreshes + learner.ratings.refreshes > refreshes


@pytest.mark.breaks_a_refresh
def test_a_rater_whose_refresh_breaks_down_keeps_its_vectors(monkeypatch):
    def broken(*_):
        raise np.linalg.LinAlgError("no convergence")

    learner = started(Learner)
    before = flattened(learner.ratings.to_state()["layout"])
    monkeypatch.setattr(fit, "liked_factors", broken)
    learner.ratings.refresh()
    assert flattened(learner.ratings.to_state()["layout"])["vectors",] == before["vectors",]


def test_a_call_from_inside_another_is_refused(monkeypatch, tmp_path):
    """As from a signal handler, which would otherwise save half of a change."""
    learner = started(Learner)
    with monkeypatch.context() as patch, pytest.raises(StateError, match="signal handler"):
        patch.setattr(fitting, "fit_variation", lambda *_: streampref.save(learner, tmp_path / "model"))
        learner.refresh()
    assert_whole(learner)
