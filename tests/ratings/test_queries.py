"""Ranking, levels, decision rules and completion."""

import numpy as np
import pytest

from streampref import PolynomialRater
from tests.ratings.streams import population, rmse, stars, trained

CENTRES = pytest.mark.parametrize("centre", ["user", "item"])


@CENTRES
def test_the_unknown_get_the_populations_prediction(centre):
    rater = trained(centre=centre)
    anyone = rater.predict_one({"item": "i1"})
    assert rater.predict_one({"user": "nobody", "item": "i1"}) == anyone
    assert rater.predict_one({"user": None, "item": {"id": "i1"}}) == anyone
    assert rater.predict_one({"user": "nobody", "item": "nothing"}) == pytest.approx(3, abs=0.5)
    assert rater.counts()["users"] == 60


@pytest.mark.parametrize("decision", ["mean", "mode", "weighted", "group_size", "corrected"])
def test_an_empty_model_answers_everything(decision):
    rater, x = PolynomialRater(decision=decision), {"user": 1, "item": {"price": 2}}
    rater.refresh()
    assert rater.predict_one(x) == 0.0
    assert rater.predict_levels_one(x) == {0.0: 1.0}
    assert rater.predict_dist_one(x).sigma > 0
    assert rater.rank(1) == rater.item_summary()[0] == []
    assert rater.complete([1], []).shape == (1, 0)
    assert rater.process_ratings([], [], [])[0].shape == rater.predict_ratings([], []).shape == (0,)


@CENTRES
def test_rank_follows_the_predictions_and_leaves_out_what_is_not_offered(centre):
    rater = trained(centre=centre)
    ranked = rater.rank("u1", scores=True)
    predictions = [rater.predict_one({"user": "u1", "item": item}) for item, _ in ranked]
    assert predictions == sorted(predictions, reverse=True) == [min(max(score, 1), 5) for _, score in ranked]
    order = [item for item, _ in ranked]
    rater.update_item(order[0], available=False)
    assert rater.rank("u1", k=2, exclude=[order[1]]) == order[2:4]
    assert rater.rank("u1", order[4::-1]) == order[1:5]


@CENTRES
def test_complete_keeps_the_latest_rating_and_fills_the_holes(centre):
    rater = trained(centre=centre)
    for rating in (1, 5):
        rater.learn_one({"user": "ann", "item": "i1"}, rating)
    users, items = ["ann", "nobody"], ["i1", "i2", "nothing"]
    expected = np.array(
        [[rater.predict_one({"user": user, "item": item}) for item in items] for user in users]
    )
    expected[0, 0] = 5
    np.testing.assert_array_equal(rater.complete(users, items), expected)


@CENTRES
def test_the_item_summary_gives_each_items_standing(centre):
    rater = trained(centre=centre)
    _, items, ratings = stars(3000)
    ids, quality, factors = rater.item_summary()
    means = [ratings[np.array(items) == id_].mean() for id_ in ids]
    assert np.corrcoef(quality, means)[0, 1] > 0.9
    assert factors.shape == (40, 21)


def test_levels_are_the_ratings_seen_and_agree_with_the_mean():
    rater = trained()
    for item in range(10):
        x = {"user": "u1", "item": f"i{item}"}
        chances = rater.predict_levels_one(x)
        assert list(chances) == [1, 2, 3, 4, 5]
        assert min(chances.values()) > 0
        assert sum(level * chance for level, chance in chances.items()) == pytest.approx(
            rater.predict_one(x), abs=0.1
        )
    rater.learn_one(x, 4.5)
    assert 4.5 in rater.predict_levels_one(x)


def test_a_continuous_scale_has_a_grid_of_levels():
    rater, (users, items, ratings) = PolynomialRater(), population(1000)
    rater.process_ratings(users, items, ratings)
    levels = list(rater.predict_levels_one({"user": "u1", "item": "i1"}))
    assert levels == pytest.approx(np.linspace(ratings.min(), ratings.max(), 11))


def test_the_mode_learns_which_levels_a_user_avoids():
    users, items, ratings = stars(3000, noise=0.6)
    extreme = np.array([int(user[1:]) < 20 for user in users])
    ratings[extreme] = np.where(ratings[extreme] > 3, 5, 1)
    mean, mode = (
        PolynomialRater(decision=name).process_ratings(users, items, ratings)[0] for name in ("mean", "mode")
    )
    assert set(mode[100:]) <= {1, 2, 3, 4, 5}
    assert np.mean(mode == ratings) > np.mean(mean.round() == ratings) + 0.08


def test_the_papers_rules_differ_and_all_learn_the_user():
    users, items, ratings = stars(3000)
    errors = set()
    for decision in ("weighted", "group_size", "corrected"):
        own, pooled = PolynomialRater(decision=decision).process_ratings(users, items, ratings)
        errors.add(error := rmse(own[-1000:], ratings[-1000:]))
        assert error < 0.85 * rmse(pooled[-1000:], ratings[-1000:])
    assert len(errors) == 3


def test_group_size_weights_each_level_by_those_who_gave_it():
    rater, x = trained(1000, decision="group_size"), {"user": "u1", "item": "i1"}
    _, items, ratings = stars(1000)
    sizes = np.bincount(ratings[np.array(items) == "i1"].astype(int), minlength=6)[1:]
    weights = rater._question(x).decision_values().clip(0) * (sizes + 0.2)
    assert rater.predict_one(x) == pytest.approx(np.average([1, 2, 3, 4, 5], weights=weights))
