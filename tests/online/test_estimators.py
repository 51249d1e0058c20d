"""What all the estimators and the learner share: copies, threads, options and the registry."""

import copy
import gc
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from river import compose

from simulate.fingerprints import queries, varied_events
from streampref import EventError, GPPref, HPref, Learner, OptionError, PolynomialRater, load, save
from streampref.simulation import simulate
from tests.choices.streams import flattened

EVENTS = list(varied_events(answers=1500, users=20, items=14, features=2, ratings=0.5))
ESTIMATORS = [HPref, GPPref, PolynomialRater]
COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "state": lambda model: type(model).from_state(model.to_state()),
    "clone": lambda model: model.clone(include_attributes=True),
    "pipeline": lambda model: (compose.Discard() | model).clone(include_attributes=True)[1],
}


def trained(events=EVENTS[:700]):
    learner = Learner()
    learner.process_many(events)
    return learner


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
def test_every_copy_is_independent_and_outlives_the_original(copied):
    original = trained()
    twin, before = Learner(copied(original.choices), copied(original.ratings)), flattened(original.to_state())
    predictions = twin.process_many(EVENTS[700:1100])
    assert flattened(original.to_state()) == before
    expected = original.process_many(EVENTS[700:])
    del original
    gc.collect()
    assert predictions + twin.process_many(EVENTS[1100:]) == expected


@pytest.mark.parametrize("name", ["copy", "deepcopy", "pickle", "clone"])
def test_a_copy_of_a_ranker_or_a_learner_has_models_of_its_own(name):
    learner = trained()
    ranker = learner.ratings.as_ranker()
    twin, before = COPIES[name](ranker), ranker.predict_one("u1", "i1")
    assert twin.predict_one("u1", "i1") == before
    twin.learn_one("u1", "i1", np.True_)
    if name != "clone":
        COPIES[name](learner).process_many(EVENTS)
    assert ranker.predict_one("u1", "i1") == before > twin.predict_one("u1", "i1")


def test_a_dropped_model_frees_its_memory_at_once():
    gc.disable()
    try:
        learner = trained()
        parts = [weakref.ref(model._model.layout) for model in (learner.choices, learner.ratings)]
        del learner
        assert [part() for part in parts] == [None, None]
    finally:
        gc.enable()


@pytest.fixture
def eager_switching():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.usefixtures("eager_switching")
def test_threads_that_only_ask_get_the_right_answers():
    learner, users = trained(), [f"u{user}" for user in range(20)]

    def ask(user):
        x = {"user": user, "a": "i1", "b": "i2", "item": "i1"}
        choices, ratings = learner.choices, learner.ratings
        found = (
            choices.rank(user, scores=True),
            choices.predict_proba_one(x),
            choices.shares(["i1", "i2"], user),
        )
        return found, ratings.rank(user, scores=True), ratings.predict_one(x), ratings.predict_levels_one(x)

    expected = list(map(ask, users))
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(ask, users * 60)) == expected * 60


@pytest.mark.usefixtures("eager_switching")
def test_threads_that_learn_ask_and_save_lose_nothing(tmp_path):
    events = [
        event for event in simulate("mixed", answers=6000, users=200, items=30) if event["type"] != "item"
    ]
    learner = trained(EVENTS[:100])
    before = learner.events, learner.choices.clock + learner.ratings.clock

    def work(part):
        for event in events[part * 100 : part * 100 + 50]:
            learner.process(event)
        learner.process_many(events[part * 100 + 50 : part * 100 + 100])
        if part % 10 == 0:
            save(learner, tmp_path / str(part))
            for twin in (load(tmp_path / str(part)), pickle.loads(pickle.dumps(learner))):
                assert twin.choices.clock + twin.ratings.clock - before[1] == twin.events - before[0]
            queries(learner)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(60)))
    assert learner.events - before[0] == learner.choices.clock + learner.ratings.clock - before[1] == 6000


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("options", [{"categorical": ()}, {"seed": None}, {"window": np.int64(50)}], ids=str)
def test_options_in_any_usual_form_are_cloned_and_saved(kind, options):
    model = kind(**options).clone()
    model.learn_one({"user": "ann", "a": 1, "b": 2, "item": 1}, 1)
    assert pickle.loads(pickle.dumps(model)).rank("ann")[0] == 1


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_options_cannot_change_under_what_was_learned(kind):
    names = ["size"]
    model = kind(categorical=names)
    names.append("price")
    assert copy.copy(model).categorical == ["size"]
    with pytest.raises(OptionError, match="window is fixed"):
        model.window = 5
    with pytest.raises(OptionError, match="depends on its options"):
        model.clone({"window": 5}, include_attributes=True)
    assert model.clone({"window": 5}).window == 5


@pytest.mark.parametrize("kind", [HPref, PolynomialRater])
@pytest.mark.parametrize("name", ["user_id", "userId", "User", "uid", "customer_id", "respondent"])
def test_a_user_under_another_name_is_refused(kind, name):
    model, x = kind(), {name: "ann", "a": 1, "b": 2, "item": 1}
    model.learn_one(x | {"user": None}, 1)
    model.learn_one({"a": 1, "b": 2, "item": 1, "timestamp": 0, "user_agent": "curl"}, 1)
    frame = pd.DataFrame([x])
    for call in (
        lambda: model.learn_one(x, 1),
        lambda: model.predict_one(x),
        lambda: model.learn_many(frame, [1]),
        lambda: model.predict_many(frame),
    ):
        with pytest.raises(EventError, match=f"{name}' but no 'user'"):
            call()


def test_users_with_empty_features_go_on_alike_after_loading():
    learner = Learner()
    for user in range(20):
        learner.process({"type": "user", "user": f"u{user}", "features": {"age": user} if user % 2 else {}})
    learner.process_many(EVENTS[:500])
    assert copy.copy(learner).process_many(EVENTS[500:]) == learner.process_many(EVENTS[500:])


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_item_stays_hidden_until_it_is_said_to_be_available(kind):
    model = kind()
    model.update_item("eel", {"price": 2}), model.update_item("egg", available=False)
    model.update_item("egg", {"price": 1})
    assert model.rank("ann") == ["eel"]
    model.update_item("egg", available=True)
    assert model.items() == ["eel", "egg"]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_longest_idle_user_is_evicted(kind):
    model = kind(max_users=3)
    for user in ("ann", "bob", "cy", "ann", "dee"):
        model.learn_one({"user": user, "a": 1, "b": 2, "item": 1}, 1)
    assert [model.answers_of(user) for user in ("ann", "bob", "cy", "dee")] == [2, 0, 1, 1]
    assert model.counts()["evicted_users"] == 1


def test_a_learner_stores_the_features_of_an_item_once(tmp_path):
    learner, alone, random = Learner(), HPref(), np.random.default_rng(0)
    for item in range(600):
        features = {f"x{n}": value for n, value in enumerate(random.random(400).tolist())}
        learner.update_item(item, features), alone.update_item(item, features)
    save(learner, tmp_path / "learner"), save(alone, tmp_path / "alone")
    save(load(tmp_path / "learner"), tmp_path / "again")
    sizes = [(tmp_path / name).stat().st_size for name in ("alone", "learner", "again")]
    # Each model has its own watch on the units. A second copy of the values would add 0.7.
    assert sizes[1] == sizes[2] < 1.45 * sizes[0]


def test_an_estimator_may_serve_in_two_learners():
    first, unshared = trained(), trained()
    Learner(ratings=first.ratings).update_item("extra", {"price": 1})
    unshared.ratings.update_item("extra", {"price": 1})
    assert copy.copy(first).process_many(EVENTS[700:]) == first.process_many(EVENTS[700:])
    unshared.process_many(EVENTS[700:])
    assert queries(first) == queries(unshared)
