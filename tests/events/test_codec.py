import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampref import EventError, events
from streampref.core.limits import MAX_EVENT_BYTES
from streampref.events.batch import Batch
from streampref.events.codec import parse_each

EXAMPLES = [
    {
        "type": "choice",
        "user": "ann",
        "a": "tuna",
        "b": {"id": 7, "price": 1.5},
        "choice": "tie",
        "weight": 2,
    },
    {"type": "rating", "user": 7, "item": "007", "rating": 4},
    {"type": "item", "item": "tuna", "features": {"price": 1.9}, "available": False},
    {"type": "user", "user": "ann", "features": {"region": "east"}},
    {"type": "pick", "user": "ann", "chosen": None, "among": ["tuna", "eel"], "timestamp": "2024-01-31"},
    {"type": "ranking", "items": ["tuna", "egg"], "among": ["egg", "eel", "tuna"]},
    {"type": "pick", "user": "ann", "chosen": "tuna", "worst": "egg", "among": ["tuna", "eel", "egg"]},
    {"type": "ranking", "user": "ann", "items": ["tuna", ["eel", {"id": "egg"}], "squid"]},
    {"type": "merge", "old": "guest-81", "user": "ann"},
    {"type": "forget", "user": "ann"},
]
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@st.composite
def mutated_events(draw):
    event = dict(draw(st.sampled_from(EXAMPLES)))
    event[draw(st.sampled_from([*event, "weight", "other"]))] = draw(json_values)
    return event


@pytest.mark.parametrize("fields", EXAMPLES)
def test_an_event_survives_encoding(fields):
    event = events.parse(fields)
    assert json.loads(events.encode(event)) == fields
    assert events.decode(events.encode(event)) == event
    assert events.type_name(event) == fields["type"]
    assert getattr(event, "user", None) == fields.get("user")


def test_a_batch_gives_its_events_back():
    parsed = parse_each(EXAMPLES)
    assert list(Batch.of(parsed).entries()) == parsed


@pytest.mark.parametrize(
    ("loose", "clean"),
    [
        ({"type": " Choice", "a": 1, "b": 2, "choice": "B "}, events.Choice(a=1, b=2, choice="b")),
        (
            {"type": "rating", "item": "7", "rating": "4.5", "weight": None},
            events.Rating(item="7", rating=4.5),
        ),
        ({"type": "rating", "item": np.int64(7), "rating": np.float32(2)}, events.Rating(item=7, rating=2)),
        ({"type": "ranking", "items": np.array([3, 1]), "other": 5}, events.Ranking(items=[3, 1])),
        ({"type": "ranking", "items": (3, np.array([1, 2]))}, events.Ranking(items=[3, [1, 2]])),
    ],
)
def test_other_spellings_mean_the_same(loose, clean):
    assert events.parse(loose) == clean


@pytest.mark.parametrize("spell", [dict, lambda fields: json.dumps(fields).encode()], ids=["dict", "json"])
class TestWhatDataFramesWrite:
    @pytest.mark.parametrize("kind", ["item", "user"])
    def test_null_features_are_no_features(self, spell, kind):
        assert events.parse(spell({"type": kind, kind: "x", "features": None})).features == {}

    @pytest.mark.parametrize(
        "fields",
        [
            {"type": "choice", "user": 7.0, "a": 1.0, "b": 2.0, "choice": "a"},
            {"type": "rating", "user": 7.0, "item": 1.0, "rating": 4.5},
            {"type": "pick", "chosen": 1.0, "worst": 2.0, "among": [1.0, 2.0, 3]},
            {"type": "ranking", "items": [1.0, [2.0, 3.0]], "among": [1.0, 2.0, 3.0, 4.0]},
            {"type": "merge", "old": 1.0, "user": 7.0},
        ],
    )
    def test_a_whole_float_is_that_integer_id(self, spell, fields):
        whole = json.dumps(fields).replace(".0", "").encode()
        assert events.encode(events.parse(spell(fields))) == events.encode(events.decode(whole))

    @pytest.mark.parametrize("user", [7.5, 2.0**53])
    def test_a_float_that_is_no_exact_integer_is_no_id(self, spell, user):
        with pytest.raises(EventError, match="`user`"):
            events.parse(spell({"type": "forget", "user": user}))

    @pytest.mark.parametrize("name", ["user_id", "userId", "UID"])
    @pytest.mark.parametrize("rating", [4, "4"])
    def test_a_user_under_another_name_is_not_taken_for_nobody(self, spell, name, rating):
        fields = {"type": "rating", name: "bob", "item": "eel", "rating": rating}
        others = [fields | {"user": None}, fields | {"user": "ann"}, {"type": "item", "item": "eel", name: 1}]
        refused, *kept = parse_each([spell(one) for one in (fields, *others)])
        assert f"there is a {name!r} but no 'user'" in str(refused)
        assert [getattr(event, "user", None) for event in kept] == [None, "ann", None]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"type": "forget", "user": "\xff"}', "not valid JSON"),
        (b"[1]", "an event is an object"),
        (b"{}", "`type` is missing"),
        (b'{"type": "click"}', "`type` is 'click'"),
        (b'{"type": "choice", "a": 1, "choice": "a"}', "missing required field `b`"),
        (b'{"type": "choice", "a": 1, "b": 2, "choice": 1}', "`choice` is 1; it must be one of a, b, tie"),
        (b'{"type": "pick", "among": [1, 2]}', "missing required field `chosen`"),
        (b'{"type": "rating", "item": 1, "rating": NaN}', "not valid JSON"),
        (b'{"type": "rating", "item": 1, "rating": 1e999}', "out of range"),
        (b'{"type": "rating", "item": 1, "rating": true}', "`rating`"),
        pytest.param(b'{"type": "forget", "x": ' + b"[" * 100_000, "not valid JSON", id="deep"),
        pytest.param(b'{"type": "forget", "user": "%s"}' % (b"x" * MAX_EVENT_BYTES), "limit", id="large"),
    ],
)
def test_a_bad_event_names_its_cause(data, cause):
    with pytest.raises(EventError, match=cause):
        events.decode(data)
    good, bad = parse_each([b'{"type": "forget", "user": 1}', data])
    assert good == events.Forget(user=1)
    assert cause in str(bad)


@settings(max_examples=300)
@given(mutated_events())
def test_any_field_value_gives_an_event_or_a_short_error(fields):
    for entry in parse_each([fields, json.dumps(fields).encode()]):
        assert len(str(entry)) < 300 if isinstance(entry, EventError) else isinstance(entry, events.Event)


@settings(max_examples=300)
@given(st.sampled_from(EXAMPLES), st.integers(0, 80), st.integers(0, 5), st.binary(max_size=5))
def test_damaged_bytes_give_an_event_or_an_error(fields, start, length, junk):
    data = json.dumps(fields).encode()
    (entry,) = parse_each([data[:start] + junk + data[start + length :]])
    assert isinstance(entry, EventError) or events.decode(events.encode(entry)) == entry
