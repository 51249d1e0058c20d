"""Merging, forgetting and eviction."""

import pickle

import numpy as np
import pytest

from streampref import Learner, PolynomialRater
from streampref.ratings import priors
from streampref.ratings.kernels.arrays import HISTORY
from tests.ratings.streams import assert_same_state, leaves, population, rmse, trained

pytestmark = pytest.mark.parametrize("centre", ["user", "item"])


def holds(rater, value):
    return any(
        isinstance(leaf, np.ndarray) and value in leaf.tobytes() for _, leaf in leaves(rater.to_state())
    )


@pytest.mark.parametrize("slice_cost", [5000.0, 5.0])
def test_a_forgotten_users_id_and_ratings_are_in_no_later_state(centre, slice_cost, monkeypatch):
    monkeypatch.setattr(priors, "SLICE_COST", slice_cost)
    rater, rating = PolynomialRater(centre=centre), np.float64(3.1415926535)
    rater.process_ratings(*population(1000))
    rater.process_ratings(["secret-name"] * 40, [f"i{item}" for item in range(40)], np.full(40, rating))
    assert holds(rater, b"secret-name")
    assert holds(rater, rating.tobytes())
    rater.forget_user("secret-name")
    assert not holds(rater, b"secret-name")
    assert not holds(rater, rating.tobytes())
    assert rater.predict_one({"user": "secret-name", "item": "i1"}) == rater.predict_one({"item": "i1"})


def test_the_next_holder_of_a_forgotten_row_inherits_nothing(centre):
    rater = trained(centre=centre)
    rater.process_ratings(["harsh"] * 30, [f"i{item}" for item in range(30)], np.ones(30))
    rater.forget_user("harsh")
    rater.learn_one({"user": "next", "item": "i0"}, 3)
    assert rater.complete(["next"], ["i5"])[0, 0] == pytest.approx(rater.predict_one({"item": "i5"}), abs=0.7)


@pytest.mark.parametrize("target", ["u1", "ann"])
def test_a_guest_who_logs_in_keeps_their_ratings(centre, target):
    rater, items = trained(centre=centre), [f"i{item}" for item in range(30)]
    rater.process_ratings(["guest"] * 30, items, np.full(30, 5.0))
    before = rater.predict_one({"user": target, "item": "i35"})
    rater.merge_user("guest", target)
    rater.refresh()
    assert (rater.complete([target], items) == 5).all()
    assert rater.predict_one({"user": target, "item": "i35"}) > before + 0.2
    assert not holds(rater, b"guest")


def test_merging_or_forgetting_nobody_changes_nothing(centre):
    rater = trained(centre=centre)
    rater.forget_user("nobody")
    rater.merge_user("nobody", "u1")
    rater.merge_user("u1", "u1")
    assert_same_state(rater, trained(centre=centre))


def test_histories_are_bounded_even_after_a_merge(centre):
    rater = PolynomialRater(centre=centre)
    rater.process_ratings(*population(20_000, users=4, items=4))
    assert rater._model.layout.arrays.filters.log.pool["used"][0] <= 4 * HISTORY
    rater.merge_user("u0", "u1")
    assert rater._model.layout.arrays.filters.log.users["count"].max() < HISTORY


def test_endless_strangers_evict_the_longest_idle_and_not_the_regulars(centre):
    rater, sizes = PolynomialRater(centre=centre, max_users=200, max_items=200), []
    regular = {"user": "regular", "item": "favourite"}
    for step in range(4000):
        item = step if step % 2 else {"price": float(step)}
        rater.learn_one({"user": step, "item": item}, 2 + step % 2)
        if step % 20 == 0:
            rater.learn_one(regular, 5)
        if step % 2000 == 1999:
            sizes.append(
                len(rater._model.layout.arrays.filters.subjects)
                + rater._model.layout.arrays.filters.log.pool["used"][0]
            )
    counts = rater.counts()
    assert counts["users"] + counts["evicted_users"] == 4001
    assert max(counts["users"], counts["items"]) <= 200
    assert counts["items"] + counts["evicted_items"] == 2001 and counts["evicted_variants"] >= 1600
    assert sizes[1] <= sizes[0] + 110  # the regular's history is still filling
    assert rater.predict_one(regular) > 4.5


def described_population(each, telling=True):
    """Users who come one after another, and whose features decide their ratings, or else say nothing."""
    random, count = np.random.default_rng(0), 6000 // each
    tastes, traits = random.normal(size=(count, 3)), random.normal(size=(40, 3))
    users, items = np.arange(count).repeat(each), random.integers(40, size=6000)
    ratings = 0.4 * (traits[items, 0] + tastes[users, 0]) + 0.5 * (tastes[users] * traits[items])[:, 1:].sum(
        1
    )
    features = (tastes if telling else random.normal(size=tastes.shape)).tolist()
    described = [{"age": 40 + 10 * a, "income": 1e4 * b, "size": c} for a, b, c in features]
    return described, users, items, ratings + 0.3 * random.normal(size=6000)


def newcomers_error(rater, described, users, items, ratings):
    for user, features in enumerate(described):
        rater.update_user(user, features)
    first = np.diff(users, prepend=-1) > 0
    first[:4000] = False
    return rmse(rater.process_ratings(users, items, ratings)[0][first], ratings[first])


@pytest.mark.parametrize("each", [1, 15])
def test_a_new_user_is_predicted_from_their_features(centre, each):
    assert newcomers_error(PolynomialRater(centre=centre), *described_population(each)) < 0.4


def test_features_that_say_nothing_do_no_harm(centre):
    described, *columns = described_population(3, telling=False)
    told, untold = (newcomers_error(PolynomialRater(centre=centre), one, *columns) for one in (described, []))
    assert told < 1.01 * untold


def test_a_users_features_reach_the_rater_and_are_saved_merged_and_forgotten(centre):
    learner, secret = Learner(ratings=PolynomialRater(centre=centre)), np.float64(61.23456789)
    newcomers_error(learner.ratings, *described_population(3))
    learner.process({"type": "user", "user": "guest", "features": {"age": secret.item()}})
    learner.update_user("ann", {"size": 0})
    stranger, guest = learner.ratings.predict_ratings([None, "guest"], [1, 1])
    assert guest == pytest.approx(stranger + 0.4 * 2.1, abs=0.25)
    learner = pickle.loads(pickle.dumps(learner))
    assert learner.ratings.predict_one({"user": "guest", "item": 1}) == guest
    learner.merge_user("guest", "ann")
    assert learner.ratings.predict_one({"user": "ann", "item": 1}) == pytest.approx(guest, abs=0.05)
    assert holds(learner.ratings, secret.tobytes())
    learner.forget_user("ann")
    assert not holds(learner.ratings, secret.tobytes())
    assert learner.ratings.predict_one({"user": "ann", "item": 1}) == stranger
