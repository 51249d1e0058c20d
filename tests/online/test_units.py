"""A feature whose unit changes is followed, and nothing else is taken for that."""

import copy

import numpy as np
import pytest

from streampref import HPref, Learner, PolynomialRater
from tests.choices.streams import flattened

ITEMS, HALF = 40, 500
WAYS = ["updates", "shown with ids", "shown without ids", "shown over the catalogue"]
ARRIVALS = ["shown", "updates", "new items", "new items shown"]


def priced_stream(way, factor, seed=0):
    """Choices and ratings that follow the price, which is multiplied by `factor` half way."""
    random = np.random.default_rng(seed)
    prices, sizes = random.uniform(2, 6, ITEMS).round(2).tolist(), random.random(ITEMS).tolist()
    halves = [], []
    for unit, events in zip((1, factor), halves, strict=True):
        if way == "updates" or (way == "shown over the catalogue" and unit == 1):
            for item in range(ITEMS):
                features = {"price": prices[item] * unit, "size": sizes[item]}
                events.append({"type": "item", "item": item, "features": features})
        for _ in range(HALF):
            pair, user = random.permutation(ITEMS)[:2].tolist(), int(random.integers(20))
            paid = [prices[item] for item in pair] if way in WAYS[:2] else random.uniform(2, 6, 2).tolist()
            a, b = (
                item if way == "updates" else {"id": None if way == WAYS[2] else item, "price": price * unit}
                for item, price in zip(pair, paid, strict=True)
            )
            choice = "ab"[paid[0] - paid[1] > random.normal()]
            events.append({"type": "choice", "user": user, "a": a, "b": b, "choice": choice})
            events.append(
                {"type": "rating", "user": user, "item": a, "rating": random.normal(9 - paid[0], 0.3)}
            )
    return halves


def late_errors(learner, events):
    late = list(zip(events, learner.process_many(events), strict=True))[-HALF:]
    losses = [-np.log(p if one["choice"] == "a" else 1 - p) for one, p in late if "choice" in one]
    return np.mean(losses), np.std([one["rating"] - p for one, p in late if "rating" in one])


@pytest.mark.parametrize(("way", "factor"), list(zip(WAYS, [100, 1 / 83.2, 100, 0.01], strict=True)))
def test_both_models_follow_a_change_of_unit(way, factor, caplog):
    (before, after), steady = priced_stream(way, factor), Learner()
    steady.process_many(before)
    changed = copy.deepcopy(steady)
    changed.process_many(after[:30])
    twin = copy.deepcopy(changed)
    changed.process_many(after[30:70])
    assert [model.counts()["unit_changes"] for model in (changed.choices, changed.ratings)] == [1, 1]
    assert f"'price' seems to have changed: its values are now {factor:.4g} times" in caplog.text
    for event in after[30:70]:
        twin.process(event)
    assert flattened(twin.choices.to_state()) == flattened(changed.choices.to_state())

    def chance(learner, unit):
        return learner.choices.predict_proba_one({"a": {"price": 3.5 * unit}, "b": {"price": 4.5 * unit}})[
            True
        ]

    assert chance(changed, factor) == pytest.approx(chance(steady, 1), abs=0.1)
    unchanged = [event for event in priced_stream(way, 1)[1] if event["type"] != "item"]
    ratios = np.divide(late_errors(changed, after[70:]), late_errors(steady, unchanged))
    assert ratios[0] < 1.03 and ratios[1] < 1.3  # a rater that ignored the price would have 3.9
    worths = [one.choices.part_worths()["price"].mean for one in (changed, steady)]
    assert worths[0] * factor == pytest.approx(worths[1], rel=0.1)


@pytest.mark.parametrize("centre", ["user", "item"])
def test_a_change_of_unit_leaves_the_ratings_as_they_were(centre):
    (before, after), learner = priced_stream("updates", 100), Learner(ratings=PolynomialRater(centre=centre))
    learner.process_many(event for event in before if event["type"] != "choice")
    scores = [dict(learner.ratings.rank(0, [*range(ITEMS)], scores=True))]
    learner.process_many(after[:ITEMS])
    scores.append(dict(learner.ratings.rank(0, [*range(ITEMS)], scores=True)))
    assert scores[1] == pytest.approx(scores[0], abs=0.05)


def test_a_small_catalogue_changes_its_unit_and_changes_it_back():
    model, prices = HPref(), {"bus": 2.0, "car": 5.0, "rail": 3.0, "air": 40.0, "foot": 0.0}
    for unit in (1, 100, 1):
        for item, price in prices.items():
            model.update_item(item, {"price": price * unit})
        for _ in range(120):
            model.learn_one({"a": "bus", "b": "car"}, True)
    values = model.to_state()["item_features"]["entries"]["value"]
    assert (model.counts()["unit_changes"], set(values.tolist())) == (2, set(prices.values()))


def test_the_leaderboard_restates_a_control_in_the_votes_that_left_the_window():
    random, model = np.random.default_rng(0), HPref(controls=["length"], window=200)
    for vote in range(2400):
        lengths = random.uniform(1, 3, 2) + np.array([1, 0])
        a, b = ({"id": id_, "length": lengths[id_] * (1000 if vote >= 2000 else 1)} for id_ in (0, 1))
        model.learn_one({"a": a, "b": b}, 2 * (lengths[0] - lengths[1]) > random.logistic())
    first, second = model.leaderboard()
    assert first.score - second.score < 60  # 270 without the control


def with_wild_values(random, count):
    values = random.uniform(1, 3, count)
    values[random.random(count) < 0.03] *= 100
    values[count // 2 :][:10] *= 100
    return values


STEADY = {
    "a few wild values": with_wild_values,
    "heavy tails": lambda random, count: random.pareto(0.5, count),
    "sorted by item": lambda random, count: random.lognormal(0, 2, count // 20).repeat(20),
    "a timestamp": lambda random, count: 1.7e9 + 60.0 * np.arange(count),
    "a count": lambda random, count: random.poisson(random.lognormal(0, 1, count) * np.arange(count)),
    "fast growth": lambda random, count: random.lognormal(np.arange(count) / 50, 0.7),
    "a random walk": lambda random, count: np.exp(np.cumsum(random.normal(0, 0.3, count))),
    "two kinds in turn": lambda random, count: (
        random.uniform(1, 3, count)
        * 100.0 ** np.where(np.arange(count) < 200, np.arange(count) % 2, np.arange(count) // 200 % 2)
    ),
}


def changes_in(values, way):
    model = PolynomialRater()
    for at, value in enumerate(np.ravel(values).astype(float).tolist()):
        item = at if "new" in way else at % 50
        if "shown" not in way:
            model.update_item(item, {"price": value})
        model.learn_one({"item": {"id": item, "price": value} if "shown" in way else item}, at % 5)
    return model.counts()["unit_changes"]


@pytest.mark.parametrize("way", ARRIVALS)
@pytest.mark.parametrize("make", STEADY.values(), ids=STEADY)
def test_other_things_are_no_change_of_unit(make, way):
    assert changes_in(make(np.random.default_rng(0), 600), way) == 0


@pytest.mark.parametrize("way", ARRIVALS)
def test_heavy_tailed_prices_can_change_their_unit(way):
    assert changes_in(np.random.default_rng(0).lognormal(0, 1.2, (2, 300)) * [[1], [100]], way) == 1


@pytest.mark.parametrize("way", ARRIVALS[2:])
def test_a_sorted_catalogue_with_a_gap_is_no_change_of_unit(way):
    assert changes_in(np.sort(np.random.default_rng(0).uniform(1, 3, (2, 300)) * [[1], [100]]), way) == 0


def test_a_new_kind_of_item_beside_the_old_is_no_change_of_unit():
    random, model = np.random.default_rng(0), PolynomialRater()
    for item in range(600):
        model.update_item(item, {"price": random.uniform(1, 3) * (100 if item >= 300 else 1)})
        for rated in (item, random.integers(item + 1)):
            model.learn_one({"item": rated}, item % 5)
    assert model.counts()["unit_changes"] == 0
