"""What `recommend` makes of interactions, ratings and picks."""

import random

import pytest

from streampref import Learner, Recommender
from tests.recommend.shops import KINDS, crowd, kinds_of, loyal, met, shoes, stocked, taught

COUNTS = {"tea": 160, "milk": 80, "jam": 40, "gin": 15, "lime": 4}


@pytest.fixture(scope="module")
def grocer():
    return taught(met("ann", "tea", "gin"), crowd(COUNTS))


@pytest.mark.parametrize("stranger", [None, "never-seen"])
def test_a_stranger_gets_what_is_popular(grocer, stranger):
    assert grocer.recommend(stranger) == list(COUNTS)


def test_a_stranger_gets_what_is_popular_now():
    learner = taught(crowd({"coat": 1500, "hat": 500}), crowd({"coat": 30, "hat": 100, "shorts": 600}, 1))
    assert learner.recommend(None, 1) == ["shorts"]


def test_what_a_user_has_met_is_left_out_unless_repeats_are_wanted(grocer):
    assert grocer.recommend("ann") == ["milk", "jam", "lime"]
    assert grocer.recommend("ann", items=["gin", "lime", "tea"]) == ["lime"]
    assert set(grocer.recommend("ann", repeats=True)) == set(COUNTS)
    assert set(grocer.recommend("ann", items=["gin", "lime"], repeats=True)) == {"gin", "lime"}


def test_a_long_history_is_all_left_out():
    learner = taught(met("ann", *range(1500)), met("bob", 0, "tea"))
    assert learner.recommend("ann") == ["tea"]


def test_k_items_and_exclude_bound_a_list(grocer):
    assert [grocer.recommend(None, k) for k in (0, 2, 10**9)] == [[], ["tea", "milk"], list(COUNTS)]
    assert grocer.recommend(None, 2, exclude=iter(["tea", "unheard-of"])) == ["milk", "jam"]
    among = ["unheard-of", "gin", "milk", "gin", "tea"]
    assert grocer.recommend(None, items=among, exclude=["tea"]) == ["milk", "gin", "unheard-of"]
    assert grocer.recommend(None, items=[]) == [] == Learner().recommend("ann")


def test_scores_fall_down_a_list_and_do_not_depend_on_the_other_items(grocer):
    scores = dict(grocer.recommend("ann", scores=True))
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert grocer.recommend("ann", items=["jam"], scores=True) == [("jam", pytest.approx(scores["jam"]))]


def test_ids_come_back_as_they_were_given():
    learner = taught(crowd({7: 20, "08": 5}), met(1, "7"))
    assert learner.recommend(None) == [7, "08"]
    assert learner.recommend("1") == ["08"] == learner.recommend(None, exclude=["7"])


def test_an_unavailable_item_is_not_offered_until_it_is_back():
    learner = taught(crowd(COUNTS))
    learner.update_item("tea", available=False)
    learner.update_item("tea", {"price": 2})
    learner.process_many(met("bob", "tea"))
    assert learner.recommend(None, 1) == ["milk"] == learner.recommend(None, items=["tea", "milk"])
    learner.refresh()
    learner.update_item("tea", available=True)
    assert learner.recommend(None, 1) == ["tea"]


@pytest.mark.parametrize("k", [10, 700, 3000])
def test_a_list_from_a_large_catalogue_is_full_and_has_no_item_twice(k):
    learner = taught(met(None, *range(2500)), met("ann", *range(0, 2500, 5)))
    listed = learner.recommend("ann", k, exclude=range(1, 2500, 5))
    assert len(listed) == len(set(listed)) == min(k, 1500)
    assert {item % 5 for item in listed} <= {2, 3, 4}


@pytest.mark.parametrize("filler", [0, 3000], ids=["small", "shortlisted"])
def test_users_get_what_those_like_them_have_met(filler):
    learner = taught(met(None, *(f"other-{n}" for n in range(filler))), loyal())
    for user in range(9):
        assert kinds_of(learner.recommend(f"user-{user}", 5)) == {KINDS[user % 3]}
    learner.process_many(met("guest", "sandals-3"))
    assert kinds_of(learner.recommend("guest", 3)) == {"sandals"}


def test_a_user_s_latest_items_say_most():
    learner = taught(
        loyal(), met("ann", "boots-0", "boots-1", "boots-2", "sandals-0", "sandals-1", "sandals-2")
    )
    assert kinds_of(learner.recommend("ann", 3)) == {"sandals"}


def test_features_place_an_item_that_nobody_has_met():
    new = {f"{kind}-new": {"kind": kind, "price": 70} for kind in KINDS}
    learner = taught(stocked(shoes()), loyal())
    for user, kind in enumerate(KINDS):
        described = [{"id": item, **features} for item, features in new.items()]
        assert learner.recommend(f"user-{user}", 1, items=described) == [f"{kind}-new"]
    learner.process_many(stocked(new))
    for user, kind in enumerate(KINDS):
        assert learner.recommend(f"user-{user}", 1, items=list(new)) == [f"{kind}-new"]


@pytest.mark.parametrize(
    ("kinds", "order"),
    [
        (None, ["Purchase", "add_to_cart", "view"]),
        ({"VIEW": 20, "purchase": 0.1}, ["view", "add_to_cart", "Purchase"]),
    ],
)
def test_each_kind_counts_for_its_worth(kinds, order):
    learner = Learner(recommender=Recommender(kinds))
    learner.process_many(met(None, kind, kind=kind)[0] for _ in range(40) for kind in sorted(order))
    assert learner.recommend(None) == order


def test_an_item_that_is_dismissed_gains_nothing_and_never_comes_back():
    learner = taught(crowd({"tea": 5}), crowd({"gin": 50}, 1, kind="hide"), met("ann", "tea"))
    assert learner.recommend(None) == ["tea", "gin"]
    learner.process_many(met("ann", "tea", kind="dislike"))
    assert learner.recommend("ann", repeats=True) == ["gin"]
    assert learner.recommend("ann", items=["tea"], repeats=True) == []


def test_one_person_cannot_make_an_item_popular_but_a_total_can():
    learner = taught(crowd({"tea": 20}), met("fan", *["gin"] * 200), met("fan", "lime", weight=200))
    assert learner.recommend(None, 1) == ["tea"]
    learner.process_many(met(None, "jam", weight=2000))
    assert learner.recommend(None, 1) == ["jam"]


def as_rating(event, rating=5):
    return event | {"type": "rating", "rating": rating}


def as_pick(event):
    return {"type": "pick", "user": event["user"], "chosen": event["item"], "among": [event["item"], "clogs"]}


@pytest.mark.parametrize("recast", [as_rating, as_pick])
def test_ratings_and_picks_count_as_interactions(recast):
    learner = taught(map(recast, events := loyal()))
    for user, kind in enumerate(KINDS):
        own = {event["item"] for event in events if event["user"] == f"user-{user}"}
        assert kinds_of(learner.recommend(f"user-{user}", 3)) == {kind}
        assert set(learner.recommend(f"user-{user}", 99)) - {"clogs"} == set(shoes()) - own


def test_of_two_items_that_are_rated_as_often_the_better_comes_first():
    for good, bad in (("tea", "gin"), ("gin", "tea")):
        events = crowd({"tea": 150, "gin": 150})
        learner = taught(as_rating(event, 5 if event["item"] == good else 1) for event in events)
        assert learner.recommend(None) == [good, bad]


def test_choices_alone_give_a_list_by_liking():
    pairs = [("tea", "milk"), ("milk", "gin"), ("tea", "gin")] * 20
    learner = taught({"type": "choice", "user": "ann", "a": a, "b": b, "choice": "a"} for a, b in pairs)
    assert learner.recommend("ann") == ["tea", "milk", "gin"]
    assert learner.recommend("ann", exclude=["milk"]) == ["tea", "gin"]


def test_a_context_on_interactions_shifts_a_stranger_s_list():
    draw, events = random.Random(0), stocked(shoes())
    for n in range(600):
        weather, kind = draw.choice([("rain", "boots"), ("sun", "sandals")])
        events += met(n, f"{kind}-{draw.randrange(10)}", context={"weather": weather})
    learner = taught(events)
    assert kinds_of(learner.recommend(None, 3, context={"weather": "rain"})) == {"boots"}
    assert kinds_of(learner.recommend(None, 3, context={"weather": "sun"})) == {"sandals"}
    assert learner.recommender.unknown_context({"weather": "sun", "wether": "sun"}) == ["wether"]
    assert learner.recommender.unknown_context({"weather": "hail"}) == ["weather"]


def test_without_pages_exploring_changes_nothing():
    learner = taught(stocked(shoes(12)), loyal())
    for user in ("user-0", None):
        assert learner.recommend(user, 99, scores=True) == learner.recommend(
            user, 99, scores=True, explore=False
        )


def test_the_learner_scores_its_lists_beside_the_most_popular():
    lists = taught(loyal(users=300, each=12, visits=6)).summary()["lists"]
    # Ten places hold nearly all that is left of a user's own kind, and a third of what is left of all kinds.
    assert lists["hit_rate"] > 0.7 and 0.15 < lists["popular_hit_rate"] < 0.45


def test_lists_are_scored_before_the_event_is_learned():
    lists = taught(event for n in range(300) for event in met(n % 7, f"once-{n}")).summary()["lists"]
    assert lists["n"] > 20 and lists["hit_rate"] == lists["popular_hit_rate"] == 0


def test_a_best_seller_that_is_back_in_stock_leads_a_large_catalogue_at_once():
    learner = taught(met(None, *range(100)), met(None, *["tea"] * 300), met(None, *range(100, 1500)))
    learner.update_item("tea", available=False)
    learner.refresh()
    learner.update_item("tea", available=True)
    assert learner.recommend(None, 1) == ["tea"]


def test_a_shop_s_only_user_gets_more_of_what_they_meet():
    learner = taught(stocked(shoes(30)), met("me", *(f"boots-{n}" for n in range(12))))
    assert kinds_of(learner.recommend("me", 5)) == {"boots"}
