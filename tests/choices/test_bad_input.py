"""A bad event raises an error that names the cause, and leaves the model as it was."""

import math

import numpy as np
import pandas as pd
import pytest

from streampref import EventError, HPref, OptionError
from streampref.core.limits import MAX_ALTERNATIVES, MAX_FEATURES, MAX_ID_LENGTH
from tests.choices.streams import flattened, trained

PAIR = {"user": "new", "a": "fresh", "b": "i1"}
KNOWN = {"user": "u1", "a": "i1", "b": "i2"}
BAD = [
    ("no field 'b'", lambda m: m.learn_one({"user": "new", "a": "fresh"}, True)),
    ("must be a dict", lambda m: m.learn_one(["i1", "i2"], True)),
    ("same item", lambda m: m.learn_one(KNOWN | {"b": "i1"}, True)),
    ("same item", lambda m: m.learn_one(PAIR | {"a": 7, "b": "7"}, True)),
    ("same item", lambda m: m.learn_tie(PAIR | {"a": {"p": 1}, "b": {"p": 1.0}})),
    ("label", lambda m: m.learn_one(KNOWN, "a")),
    ("label", lambda m: m.learn_one(KNOWN, 2)),
    ("label", lambda m: m.learn_one(KNOWN, None)),
    ("label", lambda m: m.learn_one(KNOWN, math.nan)),
    ("'price' must be a finite", lambda m: m.learn_one(PAIR | {"b": {"price": math.nan}}, True)),
    ("'price' must be a finite", lambda m: m.update_item("fresh", {"size": 1, "price": math.inf})),
    ("'age' must be a finite", lambda m: m.update_user("new", {"age": 10**400})),
    ("a string or a list", lambda m: m.learn_one(PAIR | {"b": {"tags": {"x": 1}}}, True)),
    ("neither an id nor features", lambda m: m.learn_one(PAIR | {"b": {}}, True)),
    ("item b id", lambda m: m.learn_one(PAIR | {"b": None}, True)),
    ("item b id", lambda m: m.learn_one(PAIR | {"b": True}, True)),
    ("user id", lambda m: m.learn_one(PAIR | {"user": math.nan}, True)),
    ("user id", lambda m: m.learn_one(KNOWN | {"user": ["u1"]}, True)),
    ("characters", lambda m: m.learn_one(PAIR | {"user": "x" * (MAX_ID_LENGTH + 1)}, True)),
    ("limit", lambda m: m.update_item("fresh", dict.fromkeys(range(MAX_FEATURES + 1), 1))),
    ("weight", lambda m: m.learn_one(KNOWN, True, w=-1)),
    ("weight", lambda m: m.learn_one(KNOWN, True, w=math.nan)),
    ("not among", lambda m: m.learn_pick("new", "fresh", ["i1", "i2"])),
    ("twice", lambda m: m.learn_ranking("new", ["fresh", "i1", "fresh"])),
    ("must be a list", lambda m: m.learn_ranking("new", "abc")),
    ("from 2 to", lambda m: m.learn_ranking("new", range(MAX_ALTERNATIVES + 1))),
    ("same item", lambda m: m.process_pairs(["new", "new"], ["fresh", "i1"], ["i2", "i1"], [1, 1])),
    ("outcome", lambda m: m.process_pairs(["new"], ["fresh"], ["i2"], [2])),
    ("differ in length", lambda m: m.process_pairs(["new"], ["fresh"], ["i2", "i3"], [1])),
    ("no column 'b'", lambda m: m.learn_many(pd.DataFrame({"a": ["fresh"]}), [True])),
    ("label", lambda m: m.learn_many(pd.DataFrame([PAIR, PAIR]), pd.Series([True, None]))),
    ("two available items", lambda m: m.next_pair("u1", ["i1"])),
    ("anchor", lambda m: m.leaderboard(anchor="fresh")),
]


@pytest.fixture(scope="module")
def model():
    model = trained(answers=200, users=10)
    model.learn_one(KNOWN, True)
    return model


@pytest.mark.parametrize(("cause", "call"), BAD)
def test_a_bad_event_names_its_cause_and_changes_nothing(model, cause, call):
    before = flattened(model.to_state())
    with pytest.raises(EventError, match=cause):
        call(model)
    assert flattened(model.to_state()) == before


@pytest.mark.parametrize(
    "options",
    [
        {"clusters": 0},
        {"clusters": 99},
        {"window": 0},
        {"window": 1.5},
        {"assignment": "best"},
        {"controls": "position"},
        {"seed": -1},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        HPref(**options)


@pytest.mark.parametrize(
    "path",
    [
        ("registry", "history", "users", "newest"),
        ("registry", "history", "events", "older"),
        ("registry", "history", "events", "a"),
        ("registry", "catalogue", "variants", "current"),
        ("item_features", "spans", 0, "stop"),
        ("item_features", "entries", "name"),
        ("layout", "fitted", "embedding", "places"),
    ],
)
def test_a_state_with_an_index_out_of_range_is_refused(path):
    state = part = trained(answers=200, users=10).to_state()
    for name in path[:-1]:
        part = part[name]
    part[path[-1]] = np.append(part[path[-1]][:-1], 2**30)
    with pytest.raises(ValueError, match="out of range"):
        HPref.from_state(state)
