"""Forecasts of the right strength, whatever the form and the number of each user's answers."""

import numpy as np
import pytest
from scipy.special import ndtr

from streampref import HPref


def chance(model, a, b, user=None):
    return model.predict_proba_one({"user": user, "a": a, "b": b})[True]


@pytest.mark.parametrize(
    ("items", "ranked", "rankings", "users"),
    [(13, 3, 1500, 0), (13, 13, 400, 0), (13, 13, 400, 400), (13, 13, 400, 10), (200, 200, 80, 0)],
)
def test_long_rankings_give_the_forecasts_that_short_ones_do(items, ranked, rankings, users):
    random, model, skills = np.random.default_rng(0), HPref(), np.linspace(2.4, 0, items)
    for number in range(rankings):
        shown = random.permutation(items)[:ranked]
        order = shown[np.argsort(-skills[shown] - random.normal(size=ranked))]
        model.learn_ranking(number % users if users else None, order.tolist())
    pairs = [(place, items - 1 - place) for place in range(items // 4)]
    truth = np.mean([ndtr((skills[a] - skills[b]) / 2**0.5) for a, b in pairs])
    assert np.mean([chance(model, a, b) for a, b in pairs]) == pytest.approx(truth, abs=0.02)


def test_races_among_many_newcomers_are_forecast_with_their_true_strength():
    random, model = np.random.default_rng(0), HPref()
    skills = random.normal(0, 0.7, 300)
    for _ in range(500):
        shown = random.choice(300, 10, replace=False)
        model.learn_ranking(None, shown[np.argsort(-skills[shown] - random.normal(0, 0.5**0.5, 10))].tolist())
    forecasts = np.array([chance(model, a, a + 150) for a in range(150)])
    truth = ndtr(skills[:150] - skills[150:])
    assert np.polyfit(forecasts, truth, 1)[0] == pytest.approx(1, abs=0.1)
    assert np.abs(forecasts - truth).mean() < 0.08


@pytest.mark.parametrize("seed", range(2))
def test_one_choice_from_each_user_does_not_inflate_the_scale(seed):
    random, model = np.random.default_rng(seed), HPref()
    for user, (a, b) in enumerate(random.normal(size=(3000, 2))):
        model.learn_one({"user": user, "a": {"x": a}, "b": {"x": b}}, bool(random.random() < ndtr(a - b)))
    for gap in (1, 2):
        assert chance(model, {"x": gap / 2}, {"x": -gap / 2}) == pytest.approx(ndtr(gap), abs=0.025)
    assert model.part_worths()["x"].mean == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("tasks", [300, 2500])
def test_named_alternatives_keep_their_shares_with_one_task_a_user(tasks):
    random, model, offered, taken = np.random.default_rng(0), HPref(), [], np.zeros(4)
    for user in range(tasks):
        costs = random.normal(size=4) + np.arange(4)
        chosen = np.argmax([1.2, 0.8, 0.9, -0.2] - 0.3 * costs + random.gumbel(size=4))
        offered.append([{"id": f"mode {mode}", "cost": cost} for mode, cost in enumerate(costs)])
        model.learn_pick(user, offered[-1][chosen], offered[-1])
        taken[chosen] += 1 / tasks
    shares = [model.process_pick(None, among[0], among, w=0).shares for among in offered[:500]]
    np.testing.assert_allclose(np.mean(shares, 0), taken, atol=0.015)


def test_users_who_are_all_alike_are_forecast_alike():
    random, model = np.random.default_rng(0), HPref()
    features = random.normal(size=(200, 4))
    for item, values in enumerate(features):
        model.update_item(item, dict(zip("wxyz", values, strict=True)))
    utilities, (a, b) = (
        features @ [0.8, -0.5, 0.3, 0],
        random.integers([[0], [100]], [[100], [200]], (2, 6000)),
    )
    outcomes = np.where(random.random(6000) < ndtr(utilities[a] - utilities[b]), 1, -1)
    own, pooled = model.process_pairs(random.integers(1500, size=6000), a, b, outcomes)
    assert np.abs(own - pooled)[4000:].mean() < 0.02


def test_a_careless_user_gets_weaker_forecasts_than_a_careful_one():
    random, model = np.random.default_rng(0), HPref()
    users, (a, b) = random.integers(40, size=6000), random.integers([[0], [100]], [[100], [200]], (2, 6000))
    utilities = random.normal(0, 1.2, 200)
    chances = ndtr((utilities[a] - utilities[b]) * (users >= 10))
    own, _ = model.process_pairs(users, a, b, np.where(random.random(6000) < chances, 1, -1))
    strength, careless = np.abs(own - 0.5)[4000:], users[4000:] < 10
    assert strength[careless].mean() < 0.6 * strength[~careless].mean()


def test_what_loyal_shoppers_compare_tells_of_their_taste():
    def gain(shoppers):
        """From having met brand 0, after a win and a loss that cancel."""
        random, model = np.random.default_rng(0), HPref()
        tastes = random.normal(0, 2, (300, 5))
        for user in random.integers(300, size=2500).tolist():
            utilities, order = tastes[user] + random.normal(size=5), random.permutation(5).tolist()
            a = int(utilities.argmax()) if shoppers else order[0]
            b = next(other for other in order if other != a)
            model.learn_one({"user": user, "a": a, "b": b}, bool(utilities[a] > utilities[b]))
        for won in (True, False):
            model.learn_one({"user": "ann", "a": 0, "b": 1}, won)
        assert (model.rank("ann", [0, 2])[0] == 0) == (chance(model, 0, 2, "ann") > 0.5)
        return chance(model, 0, 2, "ann") - chance(model, 0, 2)

    assert gain(shoppers=True) > 0.1 > 0.05 > abs(gain(shoppers=False))


def test_a_merged_guest_with_a_new_taste_is_as_one_who_kept_their_id():
    def accuracy(guest):
        random, model = np.random.default_rng(0), HPref()
        features, tastes = random.normal(size=(40, 4)), random.normal(0, 1.5, (30, 4))
        for item, values in enumerate(features):
            model.update_item(item, dict(zip("wxyz", values, strict=True)))

        def pairs(taste, count):
            a, b = random.integers([[0], [20]], [[20], [40]], (2, count))
            return (
                a,
                b,
                np.where(((features[a] - features[b]) * taste).sum(1) > random.normal(size=count), 1, -1),
            )

        users = random.integers(30, size=2400)
        model.process_pairs(users, *pairs(tastes[users], 2400))
        model.process_pairs([guest] * 30, *pairs(-tastes[0], 30))
        if guest != 0:
            model.merge_user(guest, 0)
        a, b, outcomes = pairs(-tastes[0], 500)
        return np.mean((model.predict_pairs([0] * 500, a, b) > 0.5) == (outcomes > 0))

    assert accuracy("guest") > accuracy(0) - 0.02 > 0.8
