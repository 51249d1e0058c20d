"""Forgetting, merging, evicting and saving."""

import lzma
import random

import pytest

import streampref
from streampref import Learner, Recommender
from tests.recommend.shops import crowd, kinds_of, loyal, met, page, state_of, stocked, taught
from tests.snapshot.release import FOLDER


def saved(model, folder):
    streampref.save(model, folder / "model")
    return (folder / "model").read_bytes()


def test_a_forgotten_user_leaves_no_id_no_history_and_no_links(tmp_path):
    secret = "ann@example.org"
    own = [*met(secret, "rare-a", "rare-b", kind="purchase"), page(secret, ["boots-0", "boots-1"], "boots-1")]
    learner = taught(loyal(), own)
    assert secret.encode() in saved(learner, tmp_path) and learner.similar("rare-a", 1) == ["rare-b"]
    learner.forget_user(secret)
    assert secret.encode() not in saved(learner, tmp_path)
    assert learner.recommender.history_of(secret) == {} and learner.similar("rare-a") == []
    assert learner.recommend(secret, 99, explore=False) == learner.recommend(None, 99, explore=False)


def test_a_forgotten_user_s_share_of_popularity_goes_at_once():
    fans = crowd({"gin": 60}, 1)
    learner = taught(crowd({"gin": 2, "tea": 20}), fans)
    assert learner.recommend(None) == ["gin", "tea"]
    learner.process_many({"type": "forget", "user": event["user"]} for event in fans)
    assert learner.recommend(None) == ["tea", "gin"]


def test_the_saved_bytes_do_not_say_what_a_forgotten_user_met(tmp_path):
    def after(*items):
        model = Recommender()
        model.learn_interactions([None] * 3, ["tea", "gin", "jam"])
        model.learn_interactions(["ann"] * 2, items)
        model.forget_user("ann")
        return {path: value for path, value in state_of(model).items() if "history" in path}

    assert after("tea", "gin") == after("jam", "tea") != {}


@pytest.mark.parametrize("is_known", [False, True])
def test_a_guest_s_history_goes_to_the_account(is_known):
    guest = [*met("guest", "sandals-0", "sandals-1"), page("guest", ["sandals-2", "boots-0"], "sandals-2")]
    learner = taught(loyal(), met("ann", "sandals-3") * is_known, guest)
    learner.merge_user("guest", "ann")
    left = {f"sandals-{n}" for n in range(3 + is_known, 10)}
    assert {item for item in learner.recommend("ann", 99) if item.startswith("sandals")} == left
    assert kinds_of(learner.recommend("ann", 3, explore=False)) == {"sandals"}
    assert learner.recommender.history_of("guest") == {}
    assert learner.recommender.history_of("ann")["keenness"] > 0


def test_a_user_who_takes_an_evicted_one_s_row_inherits_nothing():
    events = [event for n in range(20) for event in (*met(n, "tea"), page(n, ["gin", "jam"], "gin"))]
    learner = taught(events, met("new", "jam"), max_users=4)
    counts, history = learner.recommender.counts(), learner.recommender.history_of("new")
    assert counts["users"] <= 4 and counts["evicted_users"] >= 17
    assert [one["item"] for one in history["met"]] == ["jam"] and history["keenness"] == 0
    assert set(learner.recommend("new")) == {"tea", "gin"}


def test_an_item_that_takes_an_evicted_one_s_row_inherits_nothing():
    old = [event for n in range(30) for event in (*met(n, "tea", "milk"), page(n, ["gin", "tea"], "gin"))]
    learner = taught(stocked({"tea": {"kind": "drink"}}), old, max_items=8)
    learner.update_item("milk", available=False)
    learner.process_many(crowd({"new-0": 1}, kind="hide") + stocked({f"new-{n}": {} for n in range(40)}))
    scores = dict(learner.recommend(0, 99, scores=True, explore=False))
    assert set(scores) == set(learner.recommender.items()) and kinds_of(scores) == {"new"}
    assert max(scores.values()) == pytest.approx(min(scores.values()))
    assert learner.recommender.history_of(0)["met"] == []
    assert [learner.similar(item) for item in scores] == [[]] * len(scores)


def test_the_state_stops_growing_under_its_limits(tmp_path):
    draw, learner, sizes = random.Random(0), taught(max_users=40, max_items=60), []
    for start in range(0, 8000, 2000):
        for n in range(start, start + 2000, 10):
            items = [f"i{n // 10 + draw.randrange(30):05}" for _ in range(12)]
            learner.process_many(
                [*met(n, *items[:9]), page(n, items[9:], items[9]), *met("regular", items[0])]
            )
        sizes.append(len(saved(learner.recommender, tmp_path)))
    assert sizes[-1] < 1.25 * sizes[0]


def test_one_user_s_history_is_bounded():
    model = Recommender()
    model.learn_interactions(["ann"] * 20_000, [n % 50 for n in range(20_000)])
    assert 4096 <= model.answers_of("ann") < 4200


def test_a_recommender_alone_is_saved_and_loaded(tmp_path):
    model = Recommender({"view": 0.5}, seed=3)
    model.update_item("boots-0", {"price": 40})
    for event in loyal():
        model.learn_interaction(event["user"], event["item"], "view")
    saved(model, tmp_path)
    twin = streampref.load(tmp_path / "model")
    assert type(twin) is Recommender and twin.options == model.options
    for one in (model, twin):
        one.learn_interactions(range(200), ["boots-1", "sandals-2"] * 100)
    assert state_of(twin) == state_of(model)
    assert twin.recommend("user-0", scores=True) == model.recommend("user-0", scores=True)
    assert twin.recommend(None, where={"price": 40}) == ["boots-0"]


def test_a_state_of_the_first_release_recommends_from_the_answers_that_it_holds(tmp_path):
    (tmp_path / "old").write_bytes(lzma.decompress((FOLDER / "0.1.0-default.streampref.xz").read_bytes()))
    learner = streampref.load(tmp_path / "old")
    rated = {item for user, item in zip(*learner.ratings.taken_up(), strict=True) if user == "u0"}
    listed = learner.recommend("u0", 999)
    assert rated and listed and not rated & set(listed)
    assert set(learner.recommend(None, 999)) == {*learner.choices.items(), *learner.ratings.items()}


def test_a_learner_that_put_off_recommending_catches_up_at_the_first_query():
    learner = Learner()
    learner.defer_recommending()
    learner.process_many(event | {"type": "rating", "rating": 4} for event in loyal())
    learner.update_item("boots-0", available=False)
    assert learner.recommender.clock == 0
    assert kinds_of(learner.recommend("user-1", 3)) == {"sandals"}
    assert "boots-0" not in learner.recommend(None, 99)
