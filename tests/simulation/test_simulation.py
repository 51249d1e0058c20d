import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streampref import OptionError
from streampref.simulation import SCENARIOS, paper_experiment, simulate
from streampref.simulation.datasets import Choices, Ratings


@given(st.sampled_from(list(SCENARIOS)), st.integers(0, 12) | st.integers(0, 3000), st.integers(0, 9))
def test_a_stream_has_the_length_asked_for_and_repeats(name, events, seed):
    stream = simulate(name, events, seed)
    first = list(stream)
    assert len(first) == len(stream) == events
    assert first == list(stream) == json.loads(json.dumps(list(simulate(name, events, seed))))


def test_seeds_differ():
    assert list(simulate(events=200, seed=1)) != list(simulate(events=200, seed=2))


@pytest.mark.parametrize("name", SCENARIOS)
def test_items_are_described_before_they_are_shown_and_never_meet_themselves(name):
    known = set()
    for event in simulate(name, 10_000):
        if event["type"] == "item":
            known.add(event["item"])
        elif event["type"] == "rating":
            assert event["item"] in known and event["rating"] in range(1, 6)
        else:
            assert len({event["a"], event["b"]} & known) == 2


def test_columns_are_the_events():
    stream = simulate("mixed", 20_000)
    events = list(stream)
    choices = [(e["user"], e["a"], e["b"], e["choice"]) for e in events if e["type"] == "choice"]
    ratings = [(e["user"], e["item"], e["rating"]) for e in events if e["type"] == "rating"]
    *ids, outcomes = stream.columns().pairs()
    assert choices == list(zip(*ids, np.array(["tie", "a", "b"])[outcomes], strict=True))
    assert ratings == list(zip(*stream.columns().ratings(), strict=True))
    assert {choice for *_, choice in choices} == {"a", "b", "tie"}


def test_users_take_turns_and_follow_their_utilities():
    stream = simulate("clusters", answers=18_000, clusters=5)
    answers, truth = stream.columns(), stream.truth
    assert set(np.bincount(answers.user)) == set(np.bincount(truth.clusters())) == {60}
    gap = truth.utility(answers.user, answers.a) - truth.utility(answers.user, answers.b)
    assert np.array_equal(answers.outcome, np.sign(gap))


def test_a_reversal_negates_a_third_of_the_users_halfway():
    truth = simulate("reversal").truth
    before, after = (truth.utility(np.arange(300)[:, None], np.arange(50), time) for time in (0.49, 0.5))
    assert truth.reverses.sum() == 100
    assert np.array_equal(after, np.where(truth.reverses[:, None], -before, before))


def test_switchers_end_in_another_cluster():
    truth = simulate("switching").truth
    assert (truth.clusters(0) != truth.clusters(1)).sum() == 100


def test_a_cluster_is_born_and_another_vanishes():
    truth = simulate("turnover").truth
    assert [set(truth.clusters(time)) for time in (0.1, 0.5, 0.9)] == [{0, 1, 2}, {0, 1, 2, 3}, {1, 2, 3}]


def test_new_items_arrive_throughout():
    kinds = np.array([event["type"] for event in simulate("new-items", 10_000)])
    assert all((quarter == "item").sum() > 50 for quarter in np.split(kinds, 4))


def test_careless_users_answer_at_random():
    stream = simulate("careless", 20_000)
    answers = stream.columns()
    right, careless = answers.outcome == np.sign(answers.gap), stream.truth.careless[answers.user]
    assert right[careless].mean() == pytest.approx(0.5, abs=0.03)
    assert right[~careless].mean() > 0.9


def test_heavy_tails_give_a_few_users_most_events():
    counts = np.sort(np.bincount(simulate("heavy-tailed", 20_000).columns().user))
    assert counts[-100:].sum() > counts.sum() / 2


@pytest.mark.parametrize(("name", "low", "high"), [("clusters", 0.95, 1), ("nonlinear", 0, 0.7)])
def test_share_of_utility_that_a_line_explains(name, low, high):
    truth = simulate(name).truth
    utility = truth.utility(0, np.arange(len(truth.features)))
    design = np.column_stack([truth.features, np.ones(len(utility))])
    unexplained = np.linalg.lstsq(design, utility)[1][0] / (len(utility) * utility.var())
    assert low < 1 - unexplained < high


def test_quirks_are_independent_with_the_stated_spread():
    truth = simulate("clusters", tilt=0.0, clusters=1).truth
    quirks = truth.utility(np.arange(300)[:, None], np.arange(50)) - truth.features @ truth.orientations[0]
    assert quirks.std() == pytest.approx(0.1, rel=0.03)
    assert abs(np.corrcoef(quirks[:, :-1].ravel(), quirks[:, 1:].ravel())[0, 1]) < 0.03


def test_the_papers_experiment_splits_every_preference_once():
    experiment = paper_experiment(3)
    assert (len(experiment.train), len(experiment.test)) == (184, 36_566)
    seen = {
        (user, frozenset(pair))
        for part in (experiment.train, experiment.test)
        for user, *pair in zip(part.user, part.a, part.b, strict=True)
    }
    assert len(seen) == 36_750
    assert experiment.test.outcome.mean() == pytest.approx(0, abs=0.03)


def test_river_datasets_carry_features_and_describe_themselves():
    choices, ratings = Choices("mixed", 300, seed=1), Ratings(n_samples=200)
    assert len(list(choices)) == 300 and len(list(ratings)) == 200
    x, y = next(iter(choices))
    assert x["a"]["x0"] == choices.truth.features[int(x["a"]["id"][1:]), 0] and isinstance(y, bool)
    assert "mixed" in repr(choices) and "Regression" in repr(ratings)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scenario": "nope"}, "choose from paper"),
        ({"events": -1}, "events"),
        ({"seed": -1}, "seed"),
        ({"users": 0}, "users"),
        ({"careless": 2}, "share"),
        ({"noise": float("nan")}, "finite"),
        ({"colour": 1}, "no setting 'colour'"),
        ({"clusters": 1}, "2 or more"),
        ({"events": 10, "items": 50}, "cannot describe"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(OptionError, match=cause):
        simulate(**options)
