import json
import math
import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampref import EventError, GPPref, HPref, Learner, OptionError, PolynomialRater, StateError
from streampref.learner import combined_summary
from streampref.simulation import simulate
from tests.events.test_codec import mutated_events

OTHERS = [
    {"type": "pick", "user": "u1", "chosen": None, "among": ["i1", "i2"]},
    {"type": "pick", "user": "u2", "chosen": {"x0": 1}, "among": ["i1", {"x0": 1}], "weight": 2},
    {"type": "ranking", "user": "u3", "items": ["i4", "i1"], "among": ["i1", "i2", "i4"]},
    {"type": "user", "user": "u4", "features": {"region": "east"}},
    {"type": "merge", "old": "u5", "user": "u6"},
    {"type": "forget", "user": "u7"},
]
BAD = [
    b"{",
    None,
    {"type": "choice", "a": "i1", "b": "i1", "choice": "a"},
    {"type": "choice", "a": "i1", "b": {"x0": math.inf}, "choice": "a"},
    {"type": "choice", "a": "i1", "b": "i2", "choice": "a", "weight": -1},
    {"type": "rating", "user": "u1", "item": "i1", "rating": math.nan},
    {"type": "rating", "user": "u1", "item": "i1", "rating": -1e300},
    {"type": "rating", "user": "u" * 2000, "item": "i1", "rating": 3},
    {"type": "pick", "chosen": "i3", "among": ["i1", "i2"]},
    {"type": "ranking", "items": ["i1", "i1"]},
    {"type": "ranking", "items": []},
    {"type": "item", "item": "i1", "features": {"x0": [[1]]}},
    {"type": "merge", "old": "", "user": "u1"},
]


@pytest.fixture(scope="module")
def stream():
    events = list(simulate("mixed", 2500, users=40, items=25))
    for number, event in enumerate(OTHERS * 3):
        events.insert(130 * number + 50, event)
    return events


@pytest.fixture(scope="module")
def one_by_one(stream):
    learner = Learner()
    return learner, [learner.process(event) for event in stream]


def beliefs(learner):
    users = [None, "u1", "u6"]
    models = (learner.choices, learner.ratings)
    return [model.rank(user, scores=True) for model in models for user in users], learner.timeline()


@settings(max_examples=6)
@given(st.lists(st.integers(0, 2500), max_size=12))
def test_batches_of_any_size_equal_one_by_one(stream, one_by_one, cuts):
    learner, predictions = Learner(), []
    bounds = [0, *sorted(cuts), len(stream)]
    for start, stop in pairwise(bounds):
        predictions += learner.process_many(stream[start:stop])
    assert predictions == one_by_one[1]
    assert learner.summary() == one_by_one[0].summary()
    assert beliefs(learner) == beliefs(one_by_one[0])


def test_bad_events_among_good_ones_change_nothing_but_a_count(stream, one_by_one):
    mixed = [json.dumps(event).encode() for event in stream]
    for number, event in enumerate(BAD * 4):
        mixed.insert(47 * number, event)
    learner = Learner()
    results = learner.process_leniently(mixed)
    assert [at for at, result in enumerate(results) if isinstance(result, EventError)] == [
        47 * number for number in range(4 * len(BAD))
    ]
    assert [result for result in results if not isinstance(result, EventError)] == one_by_one[1]
    assert learner.summary() == one_by_one[0].summary() | {"rejected": 4 * len(BAD)}
    assert beliefs(learner) == beliefs(one_by_one[0])


@pytest.mark.parametrize("bad", BAD, ids=range(len(BAD)))
def test_a_bad_event_raises_and_nothing_is_learned(stream, bad):
    learner = Learner()
    learner.process_many(stream[:100])
    before = pickle.dumps(learner)
    with pytest.raises(EventError):
        learner.process(bad)
    with pytest.raises(EventError, match="event 200 of the batch"):
        learner.process_many([*stream[100:300], bad])
    assert pickle.dumps(learner) == before


@given(st.lists(mutated_events(), min_size=20, max_size=20))
def test_no_event_makes_a_prediction_or_a_score_other_than_finite(events):
    learner = Learner()
    results = learner.process_leniently(events)
    assert learner.events + learner.rejected == len(events)
    json.dumps([r for r in results if not isinstance(r, EventError)], allow_nan=False)
    json.dumps([learner.summary(), learner.timeline()], allow_nan=False)


def test_the_scores_are_those_of_the_predictions(stream, one_by_one):
    learner, predictions = one_by_one
    answers = list(zip(stream, predictions, strict=True))
    won = np.array([p if e["choice"] == "a" else 1 - p for e, p in answers if e.get("choice") in ("a", "b")])
    errors = np.array([p - e["rating"] for e, p in answers if "rating" in e])
    summary = learner.summary()
    assert summary["events"] == len(stream)
    assert summary["choices"] == pytest.approx(
        {
            "n": len(won),
            "ties": sum(event.get("choice") == "tie" for event in stream),
            "accuracy": np.mean((won > 0.5) + 0.5 * (won == 0.5)),
            "log_loss": -np.log(won).mean(),
        }
    )
    assert summary["ratings"] == pytest.approx(
        {"n": len(errors), "rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}
    )
    assert (summary["picks"]["n"], summary["rankings"]["n"]) == (6, 3)


def test_an_event_is_predicted_before_it_is_learned():
    learner = Learner()
    assert learner.summary() == {"events": 0, "rejected": 0}
    assert learner.process({"type": "choice", "user": 7, "a": "x", "b": "y", "choice": "a"}) == 0.5
    assert learner.summary() == {
        "events": 1,
        "rejected": 0,
        "choices": {"n": 1, "ties": 0, "accuracy": 0.5, "log_loss": math.log(2)},
    }
    assert learner.process({"type": "choice", "user": "7", "a": "x", "b": "y", "choice": "a"}) > 0.5
    assert learner.rank("7") == ["x", "y"]


@pytest.mark.parametrize("choices", [GPPref, HPref])
def test_a_pickled_learner_carries_on_as_if_it_had_not_stopped(stream, choices):
    learner = Learner(choices(), PolynomialRater(order=1))
    learner.process_many(stream[:1111])
    copy = pickle.loads(pickle.dumps(learner))
    assert copy.process_many(stream[1111:]) == learner.process_many(stream[1111:])
    assert beliefs(copy) == beliefs(learner)


def test_a_forgotten_user_is_in_neither_model(stream):
    learner = Learner()
    learner.process_many(
        [event | {"user": "secret"} if event.get("user") == "u9" else event for event in stream]
    )
    assert b"secret" in pickle.dumps(learner)
    learner.process({"type": "forget", "user": "secret"})
    assert b"secret" not in pickle.dumps(learner)


def test_ratings_inform_choices_on_the_same_items():
    events = list(simulate("mixed", answers=6000, items=200, quality=1.5, ratings=0.9, show_features=False))
    both, alone = Learner(), Learner()
    both.process_many(events)
    alone.process_many([event for event in events if event["type"] == "choice"])
    assert both.summary()["choices"]["log_loss"] < alone.summary()["choices"]["log_loss"] - 0.01


@pytest.mark.parametrize(
    "wild",
    [
        {"type": "rating", "user": "odd", "item": "i1", "rating": 1e11},
        {"type": "item", "item": "i1", "features": {"x0": 1e18}},
        {"type": "item", "item": "i1", "features": {"x0": "free"}},
        {"type": "choice", "user": "odd", "a": {"id": "i1", "x0": -1e300}, "b": "i2", "choice": "a"},
        {"type": "choice", "user": "odd", "a": "i1", "b": "i2", "choice": "a", "weight": 1e6},
        {"type": "user", "user": "u1", "features": {"age": 1e300}},
    ],
    ids=["rating", "price", "type", "inline", "weight", "age"],
)
def test_one_wild_value_does_not_spoil_the_model_for_others(stream, one_by_one, wild):
    learner = Learner()
    learner.process_many([*stream[:600], wild])
    predictions = learner.process_many(stream[600:])

    def losses(predictions):
        answers = list(zip(stream[600:], predictions, strict=True))
        sides = [(e["choice"] == "a", p) for e, p in answers if e.get("choice") in ("a", "b")]
        errors = [abs(p - e["rating"]) for e, p in answers if "rating" in e]
        return np.array([np.mean([-math.log(p if won else 1 - p) for won, p in sides]), np.mean(errors)])

    assert (losses(predictions) < 1.1 * losses(one_by_one[1][600:])).all()


def test_shards_add_up(stream):
    shards = [Learner(), Learner()]
    shards[0].process_many(stream[:500])
    shards[1].process_many(stream[500:])
    parts = [shard.summary()["ratings"] for shard in shards]
    total = combined_summary(shards)
    assert total["events"] == len(stream)
    assert total["ratings"]["rmse"] ** 2 == pytest.approx(
        np.average([part["rmse"] ** 2 for part in parts], weights=[part["n"] for part in parts])
    )


def test_options_are_checked_against_those_of_the_models():
    learner = Learner.from_options({"choices": {"window": None, "controls": ["a", "b"]}})
    learner.require_options({"choices": {"controls": ["b", "a"]}, "ratings": {"order": 2}})
    with pytest.raises(StateError, match=r"choices\.window=None, not 5000"):
        learner.require_options({"choices": {"window": 5000}})
    with pytest.raises(OptionError, match="no option 'size'"):
        Learner.from_options({"ratings": {"size": 1}})


def test_rank_asks_the_model_that_knows_the_user():
    learner = Learner()
    for user in range(60):
        for item in range(4):
            learner.process({"type": "rating", "user": user, "item": item, "rating": 1 + item})
    for _ in range(5):
        learner.process({"type": "choice", "user": "chooser", "a": 0, "b": 3, "choice": "a"})
    assert learner.rank(7) == learner.rank(None) == [3, 2, 1, 0]
    assert learner.rank("chooser", [0, 3]) == [0, 3]


def test_options_that_name_no_feature_are_listed_until_one_is_seen():
    learner = Learner(HPref(controls=["length"], categorical=["region", "prise"]))
    assert learner.unmatched_options() == ["length", "prise", "region"]
    learner.process({"type": "user", "user": "ann", "features": {"region": 3}})
    learner.process({"type": "choice", "a": {"id": "x", "length": 9, "price": 1}, "b": "y", "choice": "a"})
    assert learner.unmatched_options() == ["prise"]
