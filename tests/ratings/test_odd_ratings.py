"""Codes, other scales and rare ratings: each is understood, and none harms the rest."""

import pickle

import numpy as np
import pytest

from streampref import PolynomialRater
from tests.ratings.streams import assert_same_state, rmse, stars

COUNT = 12_000
TIME = np.arange(COUNT)
USERS, ITEMS, STARS = (np.array(column) for column in stars(COUNT, users=200, items=60))


def run(ratings, **options):
    rater = PolynomialRater(**options)
    return rater, rater.process_ratings(USERS.tolist(), ITEMS.tolist(), ratings)[0]


@pytest.fixture(scope="module")
def clean():
    return run(STARS)[1]


def assert_consistent(rater, x, within):
    chances = rater.predict_levels_one(x)
    assert sum(level * chance for level, chance in chances.items()) == pytest.approx(
        rater.predict_one(x), abs=within
    )
    return max(chances, key=chances.get)


@pytest.mark.parametrize(
    "coded",
    [(TIME >= 6000) & (TIME < 6600), np.random.default_rng(1).random(COUNT) < 0.04],
    ids=["burst", "throughout"],
)
def test_a_code_for_no_answer_is_not_learned(coded, clean, caplog):
    rater, predictions = run(np.where(coded, 99, STARS))
    later = ~coded & (TIME > 6000)
    assert rmse(predictions[later], STARS[later]) < 1.03 * rmse(clean[later], STARS[later])
    assert predictions[1000:].max() <= 5
    assert list(rater.predict_levels_one({"item": "i1"})) == [1, 2, 3, 4, 5]
    assert caplog.text.count("ratings of 99") == 1
    assert rater.counts()["scale_changes"] == 0


@pytest.mark.parametrize(("foreigners", "start"), [(6, 0), (30, 0), (6, 4000)])
def test_users_on_another_scale_are_predicted_on_it_and_harm_nobody(foreigners, start, clean):
    foreign = np.isin(USERS, [f"u{user}" for user in range(foreigners)]) & (start <= TIME)
    ratings = np.where(foreign, 25 * (STARS - 1), STARS)
    rater, predictions = run(ratings)
    others, own = ~foreign & (TIME > 6000), foreign & (TIME > 8000)
    assert rmse(predictions[others], STARS[others]) < 1.03 * rmse(clean[others], STARS[others])
    assert rmse(predictions[own], ratings[own]) / 25 < 1.25 * rmse(clean[own], STARS[own])
    assert list(rater.predict_levels_one({"item": "i1"})) == [1, 2, 3, 4, 5]
    assert assert_consistent(rater, {"user": "u0", "item": "i1"}, within=1) in {0, 25, 50, 75, 100}
    assert rater.counts()["scale_changes"] == 0


@pytest.mark.parametrize("usual", [[5], [4, 5]], ids=str)
@pytest.mark.parametrize("places", [slice(16), slice(-16, None), slice(100, None, 201)], ids=str)
def test_rare_ratings_that_agree_are_believed(usual, places):
    random = np.random.default_rng(0)
    users, items, ratings = (
        random.integers(200, size=3316),
        random.integers(50, size=3316),
        random.choice(usual, 3316),
    )
    items[places], ratings[places] = 99, 1
    rater = PolynomialRater()
    rater.process_ratings(users, items, ratings)
    for user in (None, int(users[places][0])):
        assert rater.predict_one({"user": user, "item": 99}) == pytest.approx(1, abs=0.1)
        assert assert_consistent(rater, {"user": user, "item": 99}, within=0.15) == 1
        assert rater.predict_one({"user": user, "item": 1}) == pytest.approx(np.mean(usual), abs=0.2)
    rater.process_ratings(users[:12], [99] * 12, np.full(12, 5))
    assert rater.predict_one({"item": 99}) > 2.5


@pytest.mark.parametrize("count", [1500, 10_000])
def test_one_item_may_have_counts_far_above_the_others(count):
    random = np.random.default_rng(0)
    items, big = random.integers(50, size=count), random.choice(count, 67, replace=False)
    means = np.linspace(1, 6, 50)[items]
    items[big], means[big] = 99, 500
    rater = PolynomialRater()
    predictions = rater.process_ratings(random.integers(200, size=count), items, random.poisson(means))[0]
    assert rater.predict_one({"user": 1, "item": 99}) == pytest.approx(500, abs=10)
    assert assert_consistent(rater, {"user": 1, "item": 99}, within=0.1) == pytest.approx(500, abs=30)
    assert rater.rank(1, k=1) == [99]
    assert rmse(predictions[-500:], means[-500:]) < 1.5


def test_a_long_tail_is_learned_and_has_no_code(caplog):
    random = np.random.default_rng(0)
    items = random.integers(100, size=COUNT)
    means = np.exp(random.normal(size=100))[items]
    predictions = PolynomialRater().process_ratings(USERS.tolist(), items, random.poisson(means))[0]
    assert rmse(predictions[6000:], means[6000:]) < 0.2 * means.std()
    assert not caplog.text


def test_heavy_users_and_items_in_a_long_tail_keep_their_personal_predictions():
    random = np.random.default_rng(1)
    items, users = random.integers(200, size=30_000), random.integers(300, size=30_000)
    means = np.exp(0.8 * random.normal(size=200)[items] + 0.5 * random.normal(size=300)[users])
    counts = random.poisson(means * random.gamma(4, 0.25, 30_000))
    predictions = PolynomialRater().process_ratings(users, items, counts)[0]
    assert rmse(predictions[15_000:], means[15_000:]) < 0.55


@pytest.mark.parametrize(("before", "after"), [(1, 20), (1, 2), (20, 1), (2, 1)])
def test_a_lasting_change_of_scale_is_followed_logged_and_counted(before, after, clean, caplog):
    rater, predictions = run(STARS * np.where(TIME < 6000, before, after))
    assert rmse(predictions[7500:] / after, STARS[7500:]) < 1.1 * rmse(clean[7500:], STARS[7500:])
    assert list(rater.predict_levels_one({"item": "i1"})) == [after * level for level in range(1, 6)]
    assert rater.counts()["scale_changes"] == caplog.text.count("scale of the ratings changed") == 1


@pytest.mark.parametrize("centre", ["user", "item"])
def test_odd_ratings_give_one_model_in_any_batches_and_after_loading(centre):
    ratings = np.where(USERS == "u1", 20 * STARS, STARS) * np.where(TIME < 3000, 1, 3)
    ratings[ITEMS == "i1"], ratings[::31] = 5000, -999
    columns = USERS[:6000].tolist(), ITEMS[:6000].tolist(), ratings[:6000]
    whole, cut = PolynomialRater(centre=centre), PolynomialRater(centre=centre)
    expected = whole.process_ratings(*columns)[0]
    for start in range(0, 6000, 333):
        cut = pickle.loads(pickle.dumps(cut))
        predictions = cut.process_ratings(*(column[start : start + 333] for column in columns))[0]
        np.testing.assert_array_equal(predictions, expected[start : start + 333])
    assert_same_state(whole, cut)


def test_the_levels_mean_is_the_prediction_even_on_a_lopsided_scale():
    rater = run(np.where(STARS > 1, 5, 1))[0]
    for user, item in zip(USERS[:50].tolist(), ITEMS[:50].tolist(), strict=True):
        assert_consistent(rater, {"user": user, "item": item}, within=0.121)


@pytest.mark.parametrize("seed", range(3))
def test_the_features_of_a_few_erratic_users_do_not_run_away(seed):
    random, rater = np.random.default_rng(seed), PolynomialRater(order=5, refresh_every=100)
    for user in range(4):
        rater.update_user(user, {"age": user % 3})
    rater.process_ratings(*random.integers([[4], [200], [5]], size=(3, 3000)), 1e6)
    assert np.abs(rater._model.layout.arrays.filters.owners.effects).max() < 100


@pytest.mark.parametrize("centre", ["user", "item"])
@pytest.mark.parametrize("seed", range(2))
def test_no_refresh_breaks_down_under_wild_weights_and_features(centre, seed, caplog):
    random, rater = (
        np.random.default_rng(seed),
        PolynomialRater(centre=centre, max_items=30, refresh_every=60),
    )
    wild = [0.0, 1.0, 1.0, 2.0, 5.0, 1e-300, 1e9, -1e30, 1e99, 1e300]
    for _ in range(600):
        user, (rating, price, age) = int(random.integers(12)), random.choice(wild, 3).tolist()
        rater.update_user(user, {"age": age})
        item, weight = {"id": int(random.integers(8)), "price": price}, random.choice([1e-9, 1, 1e6])
        assert np.isfinite(rater.process_rating(user, item, rating if seed % 2 else user % 5, weight)).all()
    assert np.isfinite(list(rater.predict_levels_one({"user": 1, "item": 1}).values())).all()
    assert "broke down" not in caplog.text
