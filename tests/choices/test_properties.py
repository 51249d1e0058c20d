"""What holds for any stream: symmetry, batches, purity of queries, saving."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streampref import GPPref, HPref
from streampref.choices import priors
from streampref.choices.kernels import shelf
from streampref.choices.refresh import fitting
from tests.choices.streams import flattened, part, simulated, trained

MODELS = {
    "default": HPref,
    "pooled": GPPref,
    "margin": lambda: HPref(clusters=3, assignment="margin"),
    "crowded": lambda: HPref(window=150, max_users=12, max_items=20),
}
models = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
few = settings(max_examples=3)
seeds = st.integers(0, 10_000)


def evictions(model):
    return model.counts()["evicted_items"] + model.counts()["evicted_variants"]


def mixed(seed, make, answers=700):
    model, columns, _ = simulated("mixed", answers, seed, make(), users=25, items=30, ratings=0.0)
    return model, columns


@models
@few
@given(seed=seeds)
def test_swapping_the_sides_gives_the_complement(make, seed):
    model, (users, a, b, outcomes) = mixed(seed, make)
    model.process_pairs(users, a, b, outcomes)
    users, a, b = (
        [*users[:50], "new", None],
        [*a[:50], "unseen", {"x0": 1.0}],
        [*b[:50], a[0], {"id": a[0], "x1": 2}],
    )
    np.testing.assert_allclose(
        model.predict_pairs(users, a, b) + model.predict_pairs(users, b, a), 1, atol=1e-12
    )


@models
@few
@given(seed=seeds, size=st.sampled_from([2, 7, 64, 10_000]))
def test_batches_of_any_size_equal_one_by_one_learning(make, seed, size):
    (single, columns), (batched, _) = mixed(seed, make), mixed(seed, make)
    expected, compared = [], []
    for user, a, b, outcome in zip(*columns, strict=True):
        x = {"user": user, "a": a, "b": b}
        evicted = evictions(single)
        expected.append(single.predict_proba_one(x)[True])
        single.learn_one(x, outcome > 0) if outcome else single.learn_tie(x)
        # A batch predicts after it has made room, which may drop a choice from the user's history.
        compared.append(evictions(single) == evicted)
    chances = [
        batched.process_pairs(*part(columns, at, at + size))[0] for at in range(0, len(expected), size)
    ]
    errors = np.abs(np.concatenate(chances) - expected)
    assert np.isfinite(errors).all() and np.mean(compared) > 0.4
    assert errors[compared].max() < 1e-12
    assert flattened(batched.to_state()) == flattened(single.to_state())


@models
@few
@given(seed=seeds)
def test_queries_never_change_what_is_learned(make, seed):
    (quiet, columns), (asked, _) = mixed(seed, make, 400), mixed(seed, make, 400)
    quiet.process_pairs(*columns)
    for at in range(0, 400, 20):
        asked.process_pairs(*part(columns, at, at + 20))
        user, item = columns[0][at], columns[1][at]
        for who in (user, "stranger", None):
            asked.predict_proba_one({"user": who, "a": item, "b": {"id": "unseen", "colour": "red"}})
            asked.rank(who, k=3), asked.utility(who, "unseen"), asked.next_pair(who)
            asked.shares([item, "unseen", {"x0": 1}], who)
        if at == 40:  # each fit takes a while
            asked.part_worths(user), asked.user_worths()
        asked.leaderboard()
    assert flattened(asked.to_state()) == flattened(quiet.to_state())


@models
@few
@given(seed=seeds, cut=st.integers(0, 600))
def test_a_pickled_model_goes_on_exactly(make, seed, cut):
    model, columns = mixed(seed, make)
    model.process_pairs(*part(columns, 0, cut))
    twin = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(
        twin.process_pairs(*part(columns, cut)), model.process_pairs(*part(columns, cut))
    )


def test_a_model_saved_in_the_middle_of_a_refresh_goes_on_exactly(monkeypatch):
    monkeypatch.setattr(priors, "SLICE_COST", 900.0)
    model, columns = mixed(0, HPref, 1500)
    for user in range(25):
        model.update_user(f"u{user}", {"age": user})
    twins = []
    for at in range(0, 1500, 50):
        model.process_pairs(*part(columns, at, at + 50))
        if model.to_state()["refresher"]["running"]:
            twins.append((at + 50, copy.deepcopy(model)))
    assert len(twins) > 3
    for at, twin in twins[::3]:
        twin.process_pairs(*part(columns, at))
        assert flattened(twin.to_state()) == flattened(model.to_state())


def test_whether_a_filter_is_cached_changes_nothing(monkeypatch):
    model, columns, _ = simulated("switching", 3000, users=8)
    cached = model.process_pairs(*columns)
    monkeypatch.setattr(shelf, "_MOST_FLOATS", 16)
    model, _, _ = simulated("switching", 3000, users=8)
    np.testing.assert_array_equal(model.process_pairs(*columns), cached)


def test_data_frames_equal_the_one_by_one_calls():
    single, (users, a, b, outcomes), _ = simulated(answers=300, users=20)
    batched = copy.deepcopy(single)
    frame = pd.DataFrame({"user": [None, *users[1:]], "a": a, "b": b}, index=range(500, 800))
    rows = [
        {"user": user, "a": one, "b": other}
        for user, one, other in zip([None, *users[1:]], a, b, strict=True)
    ]
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], 300)
    for x, outcome, weight in zip(rows, outcomes, weights, strict=True):
        single.learn_one(x, outcome > 0, w=weight)
    batched.learn_many(frame, pd.Series(outcomes > 0), w=pd.Series(weights))
    chances = batched.predict_proba_many(frame)
    assert chances.index.equals(frame.index)
    assert chances[True].tolist() == [single.predict_proba_one(x)[True] for x in rows]
    assert batched.predict_many(frame).tolist() == [single.predict_one(x) for x in rows]


def test_the_unit_of_a_feature_does_not_matter():
    def chances(unit, origin):
        model, random = HPref(), np.random.default_rng(0)
        prices = random.uniform(1, 9, 12)
        for item, price in enumerate(prices):
            model.update_item(item, {"price": origin + unit * price})
        a, b = np.array([random.choice(12, 2, replace=False) for _ in range(60)]).T
        return model.process_pairs(random.integers(5, size=60), a, b, np.where(prices[a] < prices[b], 1, -1))[
            0
        ]

    np.testing.assert_allclose(chances(1e9, 1e10), chances(1e-6, 0), atol=1e-3)


@pytest.mark.parametrize("adverse", ["repeat", "contradict", "ties", "heavy", "light"])
@pytest.mark.parametrize("user", ["ann", None])
def test_adverse_streams_leave_every_answer_finite(adverse, user):
    model, count = trained(answers=300, users=10), 3000
    outcomes = {"repeat": [1], "ties": [0], "light": [1]}.get(adverse, [1, -1]) * count
    weight = {"heavy": 1e6, "light": 1e-300}.get(adverse, 1.0)
    chances, _ = model.process_pairs([user] * count, ["i0"] * count, ["i1"] * count, outcomes[:count], weight)
    model.refresh()
    assert ((chances > 0) & (chances < 1)).all()
    assert np.isfinite([score for _, score in model.rank(user, scores=True)]).all()
    assert np.isfinite([line.high for line in model.leaderboard()]).all()


@pytest.mark.breaks_a_refresh
def test_a_refresh_that_breaks_down_does_not_stop_the_stream(monkeypatch, caplog):
    def broken(*_):
        raise np.linalg.LinAlgError("no convergence")

    model, columns, _ = simulated(answers=3000, users=50)
    model.process_pairs(*part(columns, 0, 1500))
    monkeypatch.setattr(fitting, "fit_variation", broken)
    chances, _ = model.process_pairs(*part(columns, 1500))
    assert np.mean((chances > 0.5) == (columns[3][1500:] > 0)) > 0.9
    assert "no convergence" in caplog.text


def test_series_with_any_index_are_columns():
    (listed, columns), (framed, _) = mixed(0, HPref, 100), mixed(0, HPref, 100)
    series = [pd.Series(column, index=range(300, 200, -1)) for column in columns]
    np.testing.assert_array_equal(framed.process_pairs(*series), listed.process_pairs(*columns))


def test_batches_equal_single_calls_when_users_follow_anonymous_votes():
    (single, (users, *rest)), (batched, _) = mixed(0, HPref), mixed(0, HPref)
    users[:300] = [None] * 300
    for user, a, b, outcome in zip(users, *rest, strict=True):
        single.process_pair(user, a, b, outcome)
    batched.process_pairs(users, *rest)
    assert flattened(batched.to_state()) == flattened(single.to_state())
