"""Whatever the stream, a result depends on the events alone: not on batches, queries, caches or saving."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from streampref import PolynomialRater, load, save
from streampref.ratings import priors
from streampref.ratings.kernels import filter
from tests.ratings.streams import assert_same_state, population, rmse, stars

SETTINGS = [
    {},
    {"centre": "item"},
    {"window": 200, "refresh_every": 40},
    {"max_users": 7, "max_items": 9},
    {"centre": "item", "max_users": 7, "max_items": 9},
    {"order": 3, "basis": "hermite", "factors": 5},
    {"decision": "group_size", "max_items": 9},
    {"decision": "corrected"},
]

users = st.sampled_from([None, "0", *range(12)])
ids = st.sampled_from(["0", *range(14)])
features = st.fixed_dictionaries({"price": st.sampled_from([1.0, 2.5, 1e18, "free"])}, optional={"id": ids})
values = st.sampled_from([1.0, 2.0, 3.5, 5.0]) | st.floats(allow_nan=False, allow_infinity=False)
rating = st.tuples(users, ids | features, values, st.sampled_from([1.0, 1.0, 0.0, 1e-300, 0.5, 1e6]))
steps = st.lists(
    st.one_of(
        st.tuples(st.just("ratings"), st.lists(rating, min_size=1, max_size=25)),
        st.tuples(
            st.just("ratings"), st.lists(st.tuples(users, ids, values, st.just(1.0)), min_size=9, max_size=40)
        ),
        st.tuples(st.just("forget_user"), st.tuples(ids)),
        st.tuples(st.just("merge_user"), st.tuples(ids, ids)),
        st.tuples(
            st.just("update_item"), st.tuples(ids, st.just({"size": 2}) | st.just({"size": 3, "kind": "a"}))
        ),
        st.tuples(st.just("refresh"), st.just(())),
    ),
    min_size=4,
    max_size=12,
)


@pytest.fixture(params=[False, True], ids=["whole", "sliced"])
def slices(request, monkeypatch):
    """Make even the refresh of a small model take many slices."""
    if request.param:
        monkeypatch.setattr(priors, "SLICE_COST", 15.0)


@pytest.mark.parametrize("options", SETTINGS, ids=str)
@settings(max_examples=8, phases=[Phase.generate])  # shrinking a failure would take minutes
@given(steps=steps, slice_cost=st.sampled_from([1.0, 5000.0]))
def test_batches_queries_caches_and_saving_change_nothing(options, steps, slice_cost):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(priors, "SLICE_COST", slice_cost)
        plain, disturbed = PolynomialRater(**options), PolynomialRater(**options)
        for name, arguments in steps:
            if name == "ratings":
                expected = np.column_stack(plain.process_ratings(*map(list, zip(*arguments, strict=True))))
                assert np.isfinite(expected).all()
                for (user, item, value, weight), (prediction, pooled) in zip(
                    arguments, expected, strict=True
                ):
                    disturbed.rank(user)
                    assert disturbed.predict_one({"item": item}) == pooled
                    assert disturbed.predict_one({"user": user, "item": item}) == prediction
                    disturbed.learn_one({"user": user, "item": item}, value, weight)
            else:
                getattr(plain, name)(*arguments)
                getattr(disturbed, name)(*arguments)
            chances = disturbed.predict_levels_one({"user": 1, "item": {"price": 2.0}})
            assert sum(chances.values()) == pytest.approx(1)
            disturbed = pickle.loads(pickle.dumps(disturbed))
        assert_same_state(plain, disturbed)


@pytest.mark.parametrize("options", SETTINGS[:6], ids=str)
@pytest.mark.usefixtures("slices")
def test_a_long_stream_is_the_same_in_any_batches_and_after_loading(options, tmp_path):
    columns = stars(3000, users=12 if "max_users" in options else 5, items=12)
    whole, cut = PolynomialRater(**options), PolynomialRater(**options)
    expected = whole.process_ratings(*columns)[0]
    bounds = [0, *np.sort(np.random.default_rng(0).integers(3000, size=12)), 3000]
    for start, stop in pairwise(bounds):
        predictions = cut.process_ratings(*(column[start:stop] for column in columns))[0]
        np.testing.assert_array_equal(predictions, expected[start:stop])
        save(cut, tmp_path / "rater")
        cut = load(tmp_path / "rater")
    assert_same_state(whole, cut)


@pytest.mark.parametrize("centre", ["user", "item"])
def test_the_size_of_the_cache_changes_nothing(centre, monkeypatch):
    columns = population(8000, users=12, items=12)
    roomy = PolynomialRater(centre=centre)
    expected = roomy.process_ratings(*columns)
    monkeypatch.setattr(filter, "_CACHE_BYTES", 10_000)
    cramped = PolynomialRater(centre=centre)
    assert len(cramped._model.layout.arrays.filters.tags) == 4
    np.testing.assert_array_equal(cramped.process_ratings(*columns), expected)
    assert_same_state(roomy, cramped)


def test_a_refresh_of_many_features_can_be_saved_at_any_slice(monkeypatch):
    monkeypatch.setattr(priors, "SLICE_COST", 50.0)
    random, whole = np.random.default_rng(0), PolynomialRater()
    vectors, items = random.normal(size=(600, 40)), random.integers(600, size=1200)
    for item, vector in enumerate(vectors.tolist()):
        whole.update_item(item, {"text": vector})
    columns, cut = (random.integers(20, size=1200), items, vectors.sum(1)[items]), whole.clone(None, True)
    whole.process_ratings(*columns)
    for start in range(0, 1200, 30):
        cut = pickle.loads(pickle.dumps(cut))
        cut.process_ratings(*(column[start : start + 30] for column in columns))
    assert whole._model.layout.arrays.traits.weighing.weights.any()
    assert_same_state(whole, cut)


def test_a_refresh_is_spread_over_the_following_ratings(monkeypatch):
    monkeypatch.setattr(priors, "SLICE_COST", 50.0)
    rater, slices, longest = PolynomialRater(), 0, 0
    for event in zip(*stars(4000), strict=True):
        before, until = rater.refreshes, rater.until_refresh
        rater.process_rating(*event)
        assert rater.refreshes == before or until == 1
        slices = slices + (until == 1) if rater._model.refresher.running else 0
        longest = max(longest, slices)
    assert longest >= 5


@pytest.mark.parametrize(("factor", "shift"), [(20, 0), (1e-6, 0), (1, -1e6), (1e30, 1e31)])
def test_the_units_of_the_scale_do_not_matter(factor, shift):
    users, items, ratings = population(4000)
    plain = PolynomialRater().process_ratings(users, items, ratings)[0]
    moved = PolynomialRater().process_ratings(users, items, ratings * factor + shift)[0]
    errors = [rmse(predictions[10:], ratings[10:]) for predictions in (plain, (moved - shift) / factor)]
    assert errors[1] == pytest.approx(errors[0], rel=0.02)
