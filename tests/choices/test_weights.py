"""What an answer's weight does to its user and to everyone else."""

import numpy as np
import pytest
from scipy.special import ndtr

from simulate.scores import log_loss
from streampref import HPref


def test_a_few_heavy_anonymous_votes_barely_harm_named_users():
    def loss(heavy):
        random, model = np.random.default_rng(0), HPref()
        utilities, users = (
            random.normal(0, 0.6, 30) + random.normal(0, 0.4, (60, 30)),
            random.integers(60, size=4000),
        )
        a, b = random.integers([[0], [15]], [[15], [30]], (2, 4000))
        outcomes = np.where(random.random(4000) < ndtr(utilities[users, a] - utilities[users, b]), 1, -1)
        odd = np.isin(np.arange(4000), random.choice(4000, 30, replace=False))
        named = [None if is_odd else user for user, is_odd in zip(users.tolist(), odd, strict=True)]
        chances, _ = model.process_pairs(named, a, b, outcomes, np.where(odd, heavy, 1.0))
        return log_loss(chances[~odd], outcomes[~odd])

    assert loss(1000.0) < 1.03 * loss(1.0)


@pytest.mark.parametrize("unit", [1, 1500])
def test_a_sampling_weight_moves_the_population_and_not_the_person(unit):
    def survey(weights):
        model = HPref()
        for user in np.random.default_rng(0).permutation(1200) % 200:
            model.learn_one({"user": int(user), "a": "A", "b": "B"}, bool(user % 2), w=weights[user % 2])
        for user, weight in enumerate(weights):
            for won in (True, False, True):
                model.learn_one({"user": f"new {user}", "a": "A", "b": "B"}, won, w=weight)
        return [
            model.predict_proba_one({"user": u, "a": "A", "b": "B"})[True] for u in (None, "new 0", "new 1")
        ]

    stranger, light, heavy = survey([0.4 * unit, 1.6 * unit])
    assert stranger == pytest.approx(0.8, abs=0.05)
    assert light == pytest.approx(heavy, abs=0.01)


def test_weights_that_differ_within_a_user_count_repeats():
    model = HPref()
    for user, weights in {"ann": (5, 1), "bob": (1, 5)}.items():
        for won, weight in zip((True, False), weights, strict=True):
            model.learn_one({"user": user, "a": "A", "b": "B"}, won, w=weight)
    ann, bob = model.predict_pairs(["ann", "bob"], ["A"] * 2, ["B"] * 2)
    assert ann > bob + 0.3


def wild_stream(seed, events):
    """Huge weights, wild features and small limits. Yields each forecast."""
    random = np.random.default_rng(seed)
    limits = {"max_users": 12, "max_items": 25, "window": 150} if random.random() < 0.7 else {}
    rule, clusters = random.choice(["margin", "evidence"]), [None, 2, 3][random.integers(3)]
    model, width = HPref(clusters, assignment=str(rule), **limits), random.choice([1, 3, 40])

    def item(number):
        values = random.normal(size=width) * 10.0 ** random.choice([0, 0, 0, 0, 9, -9, 300], width)
        return {"id": number} | {f"x{j}": x for j, x in enumerate(values) if random.random() < 0.8}

    for _ in range(events):
        user = None if random.random() < 0.3 else int(random.integers(20))
        weight = random.choice([1, 1, 1e6, 1e-6, 30])
        shown = [
            item(n) if random.random() < 0.7 else n for n in random.choice(40, 4, replace=False).tolist()
        ]
        if random.random() < 0.7:
            yield from model.process_pair(user, *shown[:2], int(random.integers(-1, 2)), weight)
        else:
            yield from model.process_ranking(user, shown[: random.integers(1, 5)], shown, weight).shares


@pytest.mark.parametrize("seed", [0, 1, 2, 5, 14, 28])
def test_wild_answers_break_no_refresh_and_no_forecast(seed):
    assert all(0 < chance < 1 for chance in wild_stream(seed, 400))
