"""Filters, against the same filter in plain Python."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampref import EventError, HPref, Learner
from tests.recommend.shops import KINDS, crowd, met, mixed, shoes, stocked, taught

TAGS = ("sale", "vegan", "wide", "new")


def described(draw):
    features = {
        "kind": draw.choice(KINDS),
        "price": draw.choice((0, -5, 19.99, draw.randint(1, 99))),
        "tags": draw.sample(TAGS, draw.randint(0, 3)),
        "in_stock": draw.random() < 0.5,
        "brand": f"b{draw.randrange(100)}",
    }
    return {"shop": "ours"} | {name: value for name, value in features.items() if draw.random() < 0.8}


def passes(features, where):
    def holds(value, wanted):
        if isinstance(wanted, dict):
            return wanted.get("min", -np.inf) <= value <= wanted.get("max", np.inf)
        values, wanted = (one if isinstance(one, list) else [one] for one in (value, wanted))
        return any(one in wanted for one in values)

    return all(name in features and holds(features[name], wanted) for name, wanted in where.items())


def one_or_more(values):
    return st.sampled_from(values) | st.lists(st.sampled_from(values), max_size=3)


PRICES = (0, -5, 19.99, 20, 50)
RANGES = st.dictionaries(st.sampled_from(["min", "max"]), st.sampled_from(PRICES), min_size=1)
WHERES = st.fixed_dictionaries(
    {},
    optional={
        "kind": one_or_more((*KINDS, "clogs")),
        "price": one_or_more(PRICES) | RANGES,
        "tags": one_or_more(TAGS),
        "in_stock": st.booleans(),
        "brand": one_or_more(("b1", "b2", "b99")),
    },
)


@pytest.fixture(scope="module")
def shop():
    draw = random.Random(0)
    products = {f"i{n}": described(draw) for n in range(700)}
    return products, taught(stocked(products), crowd({f"i{n}": 3 for n in range(0, 700, 9)}))


@settings(max_examples=60)
@given(where=WHERES)
def test_a_filter_keeps_exactly_the_items_that_pass(shop, where):
    products, learner = shop
    kept = {item for item, features in products.items() if passes(features, where)}
    assert set(learner.recommend(None, 700, where=where)) == kept
    assert set(learner.similar("i0", 700, where=where)) == kept - {"i0"}
    short = learner.recommend("one-0-1", 5, where=where, repeats=True)
    assert set(short) <= kept and len(short) == min(5, len(kept))
    few = list(products)[:20]
    assert set(learner.recommend(None, 20, items=few, where=where)) == kept.intersection(few)
    inline = [{"id": f"x{item}", **products[item]} for item in few]
    assert {item[1:] for item in learner.recommend(None, 20, items=inline, where=where)} == kept & set(few)


def test_a_few_unpopular_items_are_found_in_a_huge_catalogue():
    rare = {f"rare-{n}": {"kind": "clogs"} for n in range(3)}
    learner = taught(stocked(rare), met(None, *range(12_000)))
    assert set(learner.recommend(None, where={"kind": "clogs"})) == set(rare)
    learner.process_many(stocked({5: {"kind": "clogs"}, "rare-0": {"kind": "boots"}}))
    assert set(learner.recommend(None, where={"kind": "clogs"})) == {5, "rare-1", "rare-2"}


def test_a_filter_sees_the_latest_features_however_they_came():
    learner = taught(stocked(shoes(2)))
    learner.update_item("boots-0", {"price": 99})
    learner.process_many(met("ann", {"id": "seen", "price": 99}))
    learner.process({"type": "rating", "user": "ann", "item": {"id": "rated", "price": 99}, "rating": 4})
    learner.process({"type": "choice", "user": "ann", "a": {"id": "won", "price": 99}, "b": 1, "choice": "a"})
    assert set(learner.recommend(None, where={"price": {"min": 90}})) == {"boots-0", "seen", "rated", "won"}
    cheaper = [{"id": "boots-0", "price": 5}, "boots-1"]
    assert learner.recommend(None, items=cheaper, where={"price": {"max": 10}, "kind": "boots"}) == [
        "boots-0"
    ]


def test_a_number_that_is_a_label_is_matched_in_either_spelling():
    learner = Learner(HPref(categorical=["size"]))
    learner.process_many(stocked({"small": {"size": 38}, "large": {"size": 44}}))
    for size in (38, 38.0, "38", np.array([38, 39])):
        assert learner.recommend(None, where={"size": size}) == ["small"]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("kind=boots", "must map"),
        ({1: "boots"}, "must map"),
        ({"knid": "boots"}, "no item has; is it 'kind'"),
        ({"kind": {"max": 3}}, "not a number"),
        ({"price": "cheap"}, "is a number"),
        ({"price": {}}, "a min, a max or both"),
        ({"price": {"below": 3}}, "a min, a max or both"),
        ({"price": {"max": "80"}}, "max of 'price'"),
        ({"price": {"min": float("nan")}}, "min of 'price'"),
        ({"kind": None}, "a number or a string"),
        ({"kind": [["boots"]]}, "a number or a string"),
        ({f"f{n}": 1 for n in range(61)}, "limit of 60"),
        ({"price": list(range(20_000))}, "limit of 16384"),
    ],
)
def test_a_bad_filter_is_refused_with_its_cause(shop, where, cause):
    for query in (shop[1].recommend, shop[1].similar):
        with pytest.raises(EventError, match=cause):
            query("i0", where=where)


def test_features_that_come_with_ratings_count_at_once():
    learner = taught(met(None, *range(60)))
    for item in range(60):
        learner.process({"type": "rating", "user": "ann", "item": {"id": item, "price": item}, "rating": 3})
        assert learner.recommend(None, where={"price": item}) == [item]


@pytest.mark.parametrize("limits", [{}, {"max_items": 12}])
def test_a_filter_follows_every_change_of_features(limits):
    """With `items`, features are read afresh. The catalogue's filter may go by what it has cached."""
    learner = taught(stocked({"i0": {"kind": "boots"}}), **limits)
    events = [event for event in mixed(400, seed=5) if event["type"] != "choice"]
    for start in range(0, len(events), 10):
        learner.process_many([*events[start : start + 10], *stocked({"i0": {"kind": "boots"}})])
        known = set(learner.recommender.items())
        for where in ({"kind": kind} for kind in KINDS):
            among = learner.recommend(None, 99, where=where, items=sorted(known))
            assert known.intersection(learner.recommend(None, 99, where=where)) == set(among)
