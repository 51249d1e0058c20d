"""A run, single calls, and single calls on a model that remembers nothing derived, all learn the same."""

import copy
import random

import pytest

from streampref import EventError, Learner
from streampref.events import Page
from tests.recommend.shops import KINDS, lists_of, met, mixed, page, stocked, taught

LIMITS = {"roomy": {}, "evicting": {"max_users": 8, "max_items": 14}, "overfull": {"max_items": 4}}


def visits(kind, form, count=300, seed=0):
    """Items mostly come with the features that they last had, and new labels of contexts keep coming."""
    draw, prices, events = random.Random(seed), {}, []

    def item(n):
        if n not in prices or draw.random() < 0.02:
            prices[n] = draw.choice((10.0, 20.0, 40.0))
        if form == "inline" or (form == "any" and draw.random() < 0.3):
            return {"id": f"i{n}", "kind": KINDS[n % 3], "price": prices[n]}
        return n if form == "integer" else f"i{n}"

    for at in range(count):
        user = draw.choice([None, 7, *(f"u{n}" for n in range(2 + at // 20))])
        shown = [item(n) for n in draw.choices(range(8 + at // 25), k=draw.randint(1, 6))]
        fields = {"weight": draw.choices((1.0, 2.5, 0.0), (96, 3, 1))[0]}
        if form in ("context", "any") and draw.random() < 0.8:
            fields["context"] = {
                "device": draw.choice("abcdefgh"[: 2 + at // 50]),
                "hour": draw.randrange(24),
            }
        if kind == "page":
            events.append(page(user, shown, *draw.choices(shown, k=draw.choice((0, 0, 1, 3))), **fields))
        else:
            events += met(user, shown[0], kind=draw.choice((None, "purchase", "hide")), **fields)
        if draw.random() < 0.01:
            events += stocked({f"i{draw.randrange(8)}": {"price": 5.0}})
    return events


@pytest.mark.parametrize("limits", LIMITS.values(), ids=LIMITS)
@pytest.mark.parametrize("form", ["id", "integer", "inline", "context", "any"])
@pytest.mark.parametrize("kind", ["page", "interaction"])
def test_a_run_equals_its_events_one_by_one(kind, form, limits):
    events, run, single, loaded = visits(kind, form), taught(**limits), taught(**limits), taught(**limits)
    expected = run.process_many(events)
    assert list(map(single.process, events)) == expected
    for at, event in enumerate(events):
        loaded = loaded if at % 13 else copy.deepcopy(loaded)
        assert loaded.process(event) == expected[at]
    for other in (single, loaded):
        assert lists_of(other) == lists_of(run)
        assert other.summary() == run.summary() and other.timeline() == run.timeline()


def test_features_that_a_rating_has_changed_are_changed_back_by_an_interaction():
    cheap, dear = ({"id": "tea", "price": price} for price in (1, 9))
    learner = taught(met("ann", cheap, cheap, cheap), [{"type": "rating", "item": dear, "rating": 3}])
    assert learner.recommend(None, where={"price": {"max": 5}}) == []
    learner.process(met("bob", cheap)[0])
    assert learner.recommend(None, where={"price": {"max": 5}}) == ["tea"]


@pytest.mark.parametrize(
    "fields",
    [
        {"clicked": ["c"]},
        {"weight": -1.0},
        {"user": ""},
        {"context": {"hour": float("nan")}},
        {"shown": "ab"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_bad_page_of_known_items_is_refused_alone(fields):
    good, learner = [page("ann", "abc", "a"), page("bob", "cba")] * 20, Learner()
    bad = Page(**{"user": "new", "shown": ["a", "b"]} | fields)
    results = learner.process_leniently([*good, bad, *good])
    assert isinstance(results.pop(len(good)), EventError)
    assert results == Learner().process_many(good + good)
    with pytest.raises(EventError):
        learner.process_many([*good, bad])
    assert learner.events == 2 * len(good) and learner.recommender.counts()["users"] == 2


def test_what_is_liked_follows_items_through_evictions():
    events, learner = mixed(400, seed=5), taught(max_items=12)
    for start in range(0, len(events), 20):
        learner.process_many(events[start : start + 20])
        assert lists_of(learner) == lists_of(copy.deepcopy(learner))
