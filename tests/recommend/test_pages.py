"""What pages teach: the position bias, the worth of what is shown low, the context, and what to try."""

import copy

import numpy as np
import pytest

from streampref import Learner
from streampref.simulation.shop import Shop
from tests.recommend.shops import KINDS, kinds_of, met, page, shoes, stocked, taught

BIAS = np.array([1.0, 0.5, 0.7, 0.2, 0.1])
ODDS = {"a": 0.4, "b": 0.4, "c": 0.4, "d": 0.4, "e": 1.6}


def clicked_page(rng, user, shown, odds, **fields):
    """One click or none, by the odds of each item in the first slot."""
    weights = np.append(BIAS[: len(shown)] * odds, 1)
    slot = rng.choice(len(weights), p=weights / weights.sum())
    return page(user, shown, *shown[slot : slot + 1], **fields)


@pytest.fixture(scope="module")
def buried():
    """The best item is last, but for one page in four, which is shuffled."""
    rng, events = np.random.default_rng(0), []
    for n in range(2000):
        shown = [str(item) for item in (rng.permutation(list(ODDS)) if n % 4 == 0 else ODDS)]
        events.append(clicked_page(rng, None, shown, [ODDS[item] for item in shown]))
    learner = Learner()
    return learner, events, learner.process_many(events)


def test_the_position_bias_is_learned(buried):
    assert buried[0].recommender.position_bias() == pytest.approx(BIAS, rel=0.3)


def test_a_good_item_that_is_shown_low_is_found(buried):
    learner, events, _ = buried
    clicks = [item for event in events for item in event["clicked"]]
    assert clicks.count("a") > clicks.count("e")
    assert learner.recommend(None, 1) == ["e"] == learner.recommend(None, 1, explore=False)


def test_forecasts_of_clicks_are_near_the_truth_and_beat_the_position_alone(buried):
    learner, events, forecasts = buried
    odds = BIAS * [[ODDS[item] for item in event["shown"]] for event in events]
    chances = odds / (1 + odds.sum(1, keepdims=True))
    assert np.abs(forecasts - chances)[1000:].mean() < 0.02
    pages = learner.timeline()["pages"]
    assert pages["log_loss"][-1] < pages["pooled_log_loss"][-1]


def test_a_page_of_twenty_is_one_answer_and_only_its_clicks_are_met():
    shown = [f"i{n}" for n in range(20)]
    learner = taught(met("ann", "tea"), [page("ann", shown)] * 250, [page("ann", shown, "i3", "i17")])
    assert learner.summary()["pages"]["n"] == 251
    assert [one["item"] for one in learner.recommender.history_of("ann")["met"]] == ["tea", "i3", "i17"]
    assert set(learner.recommend("ann", 99)) == set(shown) - {"i3", "i17"}


def test_a_page_with_no_weight_is_forecast_and_teaches_nothing(buried):
    learner = copy.deepcopy(buried[0])
    assert len(learner.process(page("ann", ["b", "new"], "b", weight=0))) == 2
    assert learner.recommend("ann", scores=True) == buried[0].recommend("ann", scores=True)


def test_pages_teach_each_user_s_taste_and_the_context_s_effect():
    rng, products, events = np.random.default_rng(0), shoes(20), []
    for n in range(1200):
        user, weather = n % 30, str(rng.choice(["rain", "sun"]))
        shown = rng.choice(list(products), 4, replace=False).tolist()
        liked = KINDS[user % 3] if user < 6 else {"rain": "boots", "sun": "sandals"}[weather]
        odds = [1.5 if item.startswith(liked) else 0.05 for item in shown]
        events.append(clicked_page(rng, user, shown, odds, context={"weather": weather}))
    learner = taught(stocked(products), events)
    for user in range(6):
        assert kinds_of(learner.recommend(user, 2, explore=False)) == {KINDS[user % 3]}
    for weather, kind in (("rain", "boots"), ("sun", "sandals")):
        assert kinds_of(learner.recommend(None, 3, context={"weather": weather}, explore=False)) == {kind}


def test_a_new_item_gets_a_trial_and_keeps_its_place_only_if_it_is_good():
    rng, odds = np.random.default_rng(0), {f"old-{n}": 0.15 + 0.02 * n for n in range(8)}
    learner, shown = taught(stocked({item: {} for item in odds})), []
    for n in range(900):
        if n == 400:
            odds |= {"good": 1.0, "poor": 0.01}
            learner.process_many(stocked({"good": {}, "poor": {}}))
        shown.append(learner.recommend(None, 3))
        learner.process(clicked_page(rng, None, shown[-1], [odds[item] for item in shown[-1]]))
    assert any("poor" in items for items in shown)
    assert sum("poor" in items for items in shown[-200:]) < 30
    assert sum(items[0] == "good" for items in shown[-200:]) > 180


def test_in_a_closed_loop_it_loses_fewer_clicks_than_a_shop_that_knows_each_item_s_quality():
    shop, learner = Shop(visits=1500, seed=3, users=30, device=1.0), Learner()

    def policy(visit):
        return learner.recommend(visit.user, 5, context=visit.context, repeats=True)

    assert shop.run(policy, learner.process).regret < 0.6 * shop.run(shop.usual_policy()).regret
