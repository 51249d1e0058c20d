"""What the rater learns, on streams whose truth is known."""

import csv
import pickle
from itertools import product

import numpy as np
import pytest

from streampref import PolynomialRater
from tests.ratings.streams import population, rmse, stars, trained


def late_error(rater, users, items, ratings, last=1000):
    return rmse(rater.process_ratings(users, items, ratings)[0][-last:], ratings[-last:])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"centre": "item"},
        {"window": None},
        {"window": 2000},
        {"factors": 6, "leading": None},
        *(
            {"order": order, "basis": basis}
            for order in (1, 3, 5)
            for basis in ("monomial", "hermite", "chebyshev")
        ),
    ],
    ids=str,
)
def test_tastes_are_learned_nearly_down_to_the_noise(options):
    assert late_error(PolynomialRater(**options), *population(8000)) < 0.37


def test_a_second_order_learns_a_taste_for_the_middle_that_a_line_cannot():
    random = np.random.default_rng(0)
    quality, curvature = np.linspace(-1, 1, 300), random.normal(size=80)
    user, item = random.integers(80, size=6000), random.integers(300, size=6000)
    ratings = (
        2 * quality[item] + curvature[user] * (quality[item] ** 2 - 1 / 3) + 0.1 * random.normal(size=6000)
    )
    line, curve = (late_error(PolynomialRater(order, 2), user, item, ratings, 4000) for order in (1, 2))
    assert curve < 0.95 * line


@pytest.mark.parametrize("noise", [0.1, 1.5])
def test_the_variances_tune_themselves(noise):
    rater = PolynomialRater()
    rater.process_ratings(*population(20_000, noise=noise))
    filters = rater._model.layout.arrays.filters
    found = np.sqrt(filters.hyper["noise"][0]) * filters.scale.fields["spread"][0]
    assert found == pytest.approx(noise, rel=0.25)


def test_features_predict_items_that_nobody_has_rated():
    random = np.random.default_rng(0)
    tastes, traits = random.normal(size=(40, 2)), random.normal(size=(2500, 2))
    user = random.integers(40, size=2500)
    ratings = traits[:, 0] + (tastes[user] * traits).sum(1) + 0.2 * random.normal(size=2500)
    described = [{"price": 1e6 + 1e4 * price, "size": 1e-3 * size} for price, size in traits.tolist()]
    assert late_error(PolynomialRater(), user, described, ratings) < 0.3

    catalogued = PolynomialRater()
    for item, features in enumerate(described):
        catalogued.update_item(item, features)
    assert late_error(catalogued, user, list(range(2500)), ratings) < 0.3


def new_items_correlation(describe, count=1500):
    """Between the truth and the predictions for 500 items that nobody has rated. Each other has 3 ratings."""
    random, rater = np.random.default_rng(0), PolynomialRater()
    features, quality = describe(random, count + 500)
    for item, described in enumerate(features):
        rater.update_item(item, described)
    items = random.permutation(np.arange(count).repeat(3))
    ratings = quality[items] / quality.std() + 0.7 * random.normal(size=len(items))
    rater.process_ratings(random.integers(300, size=len(items)), items, ratings)
    rater = pickle.loads(pickle.dumps(rater))
    announced = rater.predict_ratings([None] * 500, np.arange(count, count + 500))
    assert rater.predict_ratings([None] * 5, features[-5:]) == pytest.approx(announced[-5:], abs=0.1)
    return np.corrcoef(announced, quality[count:])[0, 1]


def embeddings(topics):
    def describe(random, count):
        topic, centres = random.integers(topics, size=count), random.normal(size=(topics, 384))
        vectors = centres[topic] + 0.5 * random.normal(size=(count, 384))
        return [{"text": vector} for vector in vectors.tolist()], random.normal(size=topics)[topic]

    return describe


def labels(random, count):
    levels = random.integers(5, size=(count, 60))
    described = [
        {f"f{column}": "abcde"[level] for column, level in enumerate(row)} for row in levels.tolist()
    ]
    return described, random.normal(size=(60, 5))[np.arange(60), levels].sum(1)


@pytest.mark.parametrize("describe", [embeddings(16), embeddings(100), labels], ids=["16", "100", "labels"])
def test_every_feature_counts_for_new_items(describe):
    assert new_items_correlation(describe) > 0.9


def test_a_price_stays_with_its_rating_and_a_new_one_counts_at_once():
    random = np.random.default_rng(0)
    quality, item, price = random.normal(size=20), random.integers(20, size=2000), random.uniform(1, 9, 2000)
    shown = [{"id": id_, "price": value} for id_, value in zip(item.tolist(), price.tolist(), strict=True)]
    rater = PolynomialRater()
    rater.process_ratings(random.integers(50, size=2000), shown, quality[item] - 0.2 * price)
    guesses = []
    for value in (3, 8):
        rater.update_item(4, {"price": value})
        guesses.append(rater.predict_one({"user": 1, "item": 4}))
    assert guesses == pytest.approx([quality[4] - 0.6, quality[4] - 1.6], abs=0.1)


def test_numeric_codes_can_be_labels():
    zone = np.random.default_rng(0).integers(6, size=1500)
    items, ratings = [{"id": n, "zone": code} for n, code in enumerate(zone.tolist())], 1.0 + 3 * (zone % 2)
    assert late_error(PolynomialRater(categorical=["zone"]), [None] * 1500, items, ratings, 500) < 0.3


def test_a_reversed_taste_is_followed_unless_there_is_no_window():
    users, items, ratings = population(12_000)
    turned = np.array([user in {"u0", "u1", "u2", "u3", "u4", "u5"} for user in users]) & (
        np.arange(12_000) > 9000
    )
    ratings[turned] = 6 - ratings[turned]
    later = turned & (np.arange(12_000) > 10_800)
    following, fixed = (
        rmse(PolynomialRater(window=window).process_ratings(users, items, ratings)[0][later], ratings[later])
        for window in (1_000_000, None)
    )
    assert following < 0.6
    assert fixed > 1.5 * following


def test_a_guests_new_taste_counts_after_a_merge_as_it_would_under_one_id():
    errors = {"": [], "guest ": []}
    for seed, prefix in product(range(4), errors):
        users, items, ratings = population(8000, seed=seed)
        turned = np.isin(users, [f"u{user}" for user in range(10)]) & (np.arange(8000) > 4000)
        ratings[turned] = 6 - ratings[turned]
        rater, named = PolynomialRater(), np.where(turned, np.char.add(prefix, users), users)
        rater.process_ratings(named[:7000].tolist(), items[:7000], ratings[:7000])
        for user in range(10):
            rater.merge_user(f"{prefix}u{user}", f"u{user}")
        errors[prefix] += list((rater.predict_ratings(users, items) - ratings)[7000:][turned[7000:]])
    assert rmse(errors["guest "], 0) < 1.05 * rmse(errors[""], 0)


def test_users_outside_the_window_shape_no_factors_but_are_remembered():
    rater = PolynomialRater(window=1000)
    rater.process_ratings(["early"] * 20, [f"i{item}" for item in range(20)], np.full(20, 5.0))
    rater.process_ratings(*stars(3000))
    running, _ = rater._model.schedule.begin(0)
    running.advance(1e9)
    assert running.progress.since > 20
    assert 1000 <= running.progress.sums.counts.sum() < 1200
    items = [f"i{item}" for item in range(20, 40)]
    assert (
        np.mean(rater.predict_ratings(["early"] * 20, items) - rater.predict_ratings([None] * 20, items))
        > 0.5
    )


def test_a_weight_counts_as_so_much_evidence():
    x, moves = {"user": "new", "item": "i1"}, []
    for weight in (0, 0.1, 1, 10):
        rater = trained()
        before = rater.predict_one(x)
        rater.learn_one(x, 5, w=weight)
        moves.append(rater.predict_one(x) - before)
    assert 0 == moves[0] < moves[1] < moves[2] < moves[3]


def test_an_explicit_refresh_improves_on_the_scheduled_ones():
    users, items, ratings = population(2500)
    rater = PolynomialRater()
    rater.process_ratings(users[:1500], items[:1500], ratings[:1500])
    before = rmse(rater.predict_ratings(users[1500:], items[1500:]), ratings[1500:])
    rater.refresh()
    assert rmse(rater.predict_ratings(users[1500:], items[1500:]), ratings[1500:]) < 0.95 * before


@pytest.mark.parametrize("stream", [stars, population])
def test_ninety_percent_intervals_cover_ninety_percent(stream):
    rater, covered = PolynomialRater(), []
    for user, item, rating in zip(*stream(4000), strict=True):
        covered.append(0.05 <= rater.predict_dist_one({"user": user, "item": item}).cdf(rating) <= 0.95)
        rater.process_rating(user, item, rating)
    assert 0.88 < np.mean(covered) < 0.92


def test_shared_biases_teach_another_model_and_are_given_only_once():
    users, items, ratings = stars(3000)
    giver, taker = PolynomialRater(), trained()
    giver.process_ratings(users, items, ratings)
    taker.update_item("new")
    giver.process_ratings(users[:100], ["new"] * 100, np.full(100, 1.0))
    taker.take_biases()
    x = {"item": "new"}
    assert taker.predict_one(x) > giver.predict_one(x) + 1
    taker.add_biases(*giver.take_biases())
    assert giver.take_biases()[0] == taker.take_biases()[0] == []
    assert taker.predict_one(x) == pytest.approx(giver.predict_one(x), abs=0.15)
    taker.refresh()
    assert taker.predict_one(x) == pytest.approx(giver.predict_one(x), abs=0.15)


@pytest.mark.parametrize(
    ("name", "bar"),
    [
        ("ml-100k", 0.92),
        ("ml-1m", 0.885),
        ("movietweetings", 1.59),
        ("netflix-sample", 0.896),
        ("jester5k", 4.24),
    ],
)
def test_public_streams(data, name, bar):
    with (data / name / "ratings.csv").open() as file:
        users, items, ratings = zip(*(row[:3] for row in list(csv.reader(file))[1:]), strict=True)
    ratings = np.array(ratings, float)
    assert late_error(PolynomialRater(), users, items, ratings, len(ratings)) < bar
