"""Merging, forgetting and eviction."""

import numpy as np
import pytest

from streampref import PolynomialRater
from streampref.ratings import priors
from streampref.ratings.kernels.arrays import HISTORY
from tests.ratings.streams import assert_same_state, leaves, population, trained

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
