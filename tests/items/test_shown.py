"""What is shown with an event costs no copy of the item and evicts none, and a list is one feature."""

import pickle

import numpy as np
import pytest

from streampref import EventError, HPref, Learner, PolynomialRater
from streampref.core.limits import MAX_FEATURES, MAX_LISTED_VALUES
from streampref.events import ItemUpdate, encode
from streampref.items.catalogue import Catalogue
from streampref.items.names import Name
from tests.items.catalogues import shown, update

WIDTH = 384


def entries_saved(model):
    return len(model.to_state()["item_features"]["entries"]["value"])


@pytest.mark.parametrize("order", ["announced first", "announced last", "shown in full"])
def test_a_price_that_is_shown_costs_one_entry(order):
    random, model = np.random.default_rng(0), HPref()
    items = {item: {"text": random.normal(size=WIDTH), "price": 1.0} for item in range(10)}
    for item in items if order == "announced first" else ():
        model.update_item(item, items[item])
    for event in range(200):
        a, b = (
            {"id": item, **(items[item] if order == "shown in full" else {}), "price": random.random()}
            for item in random.permutation(10)[:2].tolist()
        )
        model.learn_one({"user": event % 7, "a": a, "b": b}, a["price"] < b["price"])
    for item in items if order == "announced last" else ():
        model.update_item(item, items[item])
    most = 10 * (WIDTH + 1) + 2 * 200
    assert entries_saved(model) == entries_saved(pickle.loads(pickle.dumps(model))) <= most
    schedule = model._model.schedule
    assert len(schedule.dump_running(schedule.begin(0)[0])["inputs"]["features"]["entries"]["key"]) <= most


@pytest.mark.parametrize("kind", ["choice", "rating"])
def test_what_is_shown_never_evicts_an_item(kind):
    random, learner = np.random.default_rng(0), Learner(HPref(max_items=40), PolynomialRater(max_items=40))
    for item in range(40):
        learner.update_item(item, {"price": 1.0}, available=item != 7)
        learner.update_item(item, {"price": 2.0})
    for event, (one, other) in enumerate(random.random((600, 2)).tolist()):
        a, b = {"id": event % 3, "price": one}, {"price": other}
        answer = {"item": (a, b)[event % 2], "rating": one, "a": a, "b": b, "choice": "ab"[one > other]}
        learner.process({"type": kind, **answer})
        learner = pickle.loads(pickle.dumps(learner)) if event == 300 else learner
    model = learner.choices if kind == "choice" else learner.ratings
    assert model.items() == [item for item in range(40) if item != 7]
    assert model.counts()["evicted_items"] == 0 < 500 < model.counts()["evicted_variants"]
    catalogue = model._catalogue
    assert len(catalogue) <= 3 * 40 + 2
    assert catalogue.features.get(catalogue.find(catalogue.check(39))[1]) == {"price": 2.0}


def test_what_is_shown_over_a_wide_item_stores_only_the_difference():
    catalogue = Catalogue(100)
    update(catalogue, "eel", {"text": (0.5,) * WIDTH, "price": 1.0, "place": "top"})
    variant = shown(catalogue, {"id": "eel", "price": 2, "place": "foot"})
    assert catalogue.features.get(variant) == {"text": (0.5,) * WIDTH, "price": 2.0, "place": "foot"}
    assert catalogue.features.pool.used == (WIDTH + 2) + 3  # the price, and a label for another


def test_an_update_replaces_a_whole_list_and_names_say_what_each_key_is():
    learner = Learner(HPref(categorical=["genres"]))
    first = {"text": np.arange(3, dtype=np.float32), "tags": ["raw", "red"], "genres": [7, 3], "kind": "fish"}
    for kind in ("item", "user"):
        learner.process({"type": kind, kind: "x", "features": first})
        learner.process(
            {"type": kind, kind: "x", "features": {"text": [5, 4], "tags": ["new", "hot", "new"]}}
        )
    registry = pickle.loads(pickle.dumps(learner)).choices._model.registry
    expected = {"text": (5.0, 4.0), "tags": ("hot", "new"), "genres": ("3", "7"), "kind": "fish"}
    assert registry.user_features.get(1) == expected
    assert registry.catalogue.features.get(registry.catalogue.variants["current"][1]) == expected
    assert set(registry.user_features.names.values()) == {
        *(Name("text", "coordinate", place) for place in (0, 1)),
        *(Name("tags", "tag", tag) for tag in ("hot", "new")),
        *(Name("genres", "tag", tag) for tag in "37"),
        Name("kind", "label", "fish"),
    }
    assert learner.choices.feature_names() == set(expected)


def test_lists_in_messages_predict_new_items_in_both_models():
    random, learner = np.random.default_rng(0), Learner()
    vectors, fresh = random.normal(size=(60, 3)), random.random(60) < 0.5
    worths = vectors[:, 1] + 2 * fresh
    for item in range(60):
        features = {"text": vectors[item], "tags": ["fish", "fresh"][: 1 + fresh[item]]}
        learner.process(encode(ItemUpdate(item=item, features=features)))
    for a, b in (random.permutation(40)[:2].tolist() for _ in range(500)):
        learner.process({"type": "choice", "a": a, "b": b, "choice": "ab"[int(worths[a] < worths[b])]})
        learner.process({"type": "rating", "user": b, "item": a, "rating": float(worths[a])})
    for model in (learner.choices, learner.ratings):
        items, scores = zip(*model.rank(None, range(40, 60), scores=True), strict=True)
        assert np.corrcoef(worths[list(items)], scores)[0, 1] > 0.9


def test_a_control_may_be_a_list():
    model = HPref(controls=["style"])
    for event in range(100):
        sides = {"id": "x", "style": [event % 2, 1]}, {"id": "y", "style": [1 - event % 2, 1]}
        model.learn_one(dict(zip("ab", sides, strict=True)), event % 2)
    plain, styled = {"id": "x", "style": [0, 1]}, {"id": "x", "style": [1, 1]}
    assert model.predict_proba_one({"a": styled, "b": plain})[True] > 0.8
    assert len({score for _, score in model.rank(None, [plain, styled], scores=True)}) == 1


def test_a_list_counts_as_one_feature():
    PolynomialRater().update_item("x", {"text": [0.5] * (MAX_FEATURES + 1), "price": 1})


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([1, "red"], "only numbers"),
        ({1, 2}, "in order"),
        ([1.0, float("nan")], "finite number"),
        ([1.0, None], "finite number"),
        ([[1.0]], "finite number"),
        (np.zeros((2, 2)), "a string or a list"),
        (["x" * 2000], "longer than"),
        ([0.0] * (MAX_LISTED_VALUES + 1), "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_list_is_refused(value, cause):
    with pytest.raises(EventError, match=cause):
        HPref().update_item("x", {"text": value})
