"""The rater among River's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, compose, evaluate, metrics, proba, reco

from streampref import PolynomialRater
from tests.ratings.streams import assert_same_state, rmse, stars, trained

# These drop the item, or invent keys in its place.
SKIPPED = {
    "check_emerging_features",
    "check_disappearing_features",
    "check_radically_disappearing_features",
    "check_learn_one_constant",
    "check_learn_many_matches_learn_one",
}


def dataset(count):
    return [({"user": user, "item": item}, float(y)) for user, item, y in zip(*stars(count), strict=True)]


@pytest.mark.parametrize(
    "check",
    [check for check in checks.yield_checks(PolynomialRater()) if check.__name__ not in SKIPPED],
    ids=lambda check: check.__name__,
)
@pytest.mark.parametrize("centre", ["user", "item"])
def test_rivers_estimator_checks(check, centre):
    if "dataset" in getattr(check, "keywords", {}):
        check(PolynomialRater(centre=centre), dataset=dataset(2000 if "memory" in check.__name__ else 200))
    else:
        check(PolynomialRater(centre=centre))


def test_the_ranker_passes_rivers_checks():
    checks.check_estimator(PolynomialRater().as_ranker())


def test_progressive_validation_of_a_pipeline_scores_what_the_batch_call_does():
    events = [({**x, "page": 7}, y) for x, y in dataset(2000)]
    pipeline = compose.Select("user", "item") | PolynomialRater()
    score = evaluate.progressive_val_score(events, pipeline, metrics.RMSE()).get()
    users, items, ratings = stars(2000)
    assert score == pytest.approx(rmse(PolynomialRater().process_ratings(users, items, ratings)[0], ratings))


def test_tables_are_learned_and_predicted_as_their_rows_are():
    events, weights = dataset(700), np.linspace(0, 2, 700)
    frame = pd.DataFrame([x for x, _ in events], index=range(5, 705))
    one, many = PolynomialRater(), PolynomialRater()
    for (x, y), weight in zip(events, weights, strict=True):
        one.learn_one(x, y, w=weight)
    many.learn_many(frame, pd.Series([y for _, y in events]), pd.Series(weights))
    assert_same_state(one, many)
    predictions = many.predict_many(frame)
    assert predictions.tolist() == [one.predict_one(x) for x, _ in events]
    assert predictions.index.equals(frame.index)


def test_columns_may_be_series_with_any_index():
    columns = stars(100)
    series = [pd.Series(column, index=range(100, 0, -1)) for column in columns]
    np.testing.assert_equal(
        PolynomialRater().process_ratings(*series), PolynomialRater().process_ratings(*columns)
    )


def test_a_clone_is_empty_and_a_pickle_is_not():
    rater, x = trained(order=3, categorical=("zone",)), {"user": "u1", "item": "i1"}
    assert rater.clone().order == 3
    assert rater.clone().counts()["users"] == 0
    assert pickle.loads(pickle.dumps(rater)).predict_one(x) == rater.predict_one(x)


def test_the_ranker_drops_in_for_biased_mf_and_beats_it():
    events, rater = dataset(4000), PolynomialRater()
    errors = []
    for ranker in (rater.as_ranker(), reco.BiasedMF(seed=0)):
        assert isinstance(ranker, reco.base.Ranker)
        error = metrics.RMSE()
        for x, y in events:
            error.update(y, ranker.predict_one(**x))
            ranker.learn_one(**x, y=y)
        errors.append(error.get())
    assert errors[0] < 0.8 * errors[1]
    assert rater.as_ranker().rank("u1", {"i1", "i2", "i3"}) == rater.rank("u1", ["i1", "i2", "i3"])


def test_the_distribution_is_rivers_and_centred_on_the_prediction():
    rater = trained()
    known, stranger = (rater.predict_dist_one({"user": user, "item": "i1"}) for user in ("u1", "nobody"))
    assert isinstance(known, proba.Gaussian)
    assert known.mu == pytest.approx(rater.predict_one({"user": "u1", "item": "i1"}))
    assert 0 < known.sigma < stranger.sigma
