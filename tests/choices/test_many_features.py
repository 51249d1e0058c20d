"""Every feature counts, however many there are."""

import pickle

import numpy as np
import pytest
from scipy.special import ndtr

from simulate.sweep import learners
from simulate.sweep.designs import Design, simulate
from streampref import HPref


@pytest.mark.parametrize(
    "design",
    [
        Design(60, labels=True, answers=8, spread=0.3, alternatives=4, tasks=2000),
        Design(150, answers=1, spread=0, tasks=3000),
        Design(5, answers=20, spread=1, loyal=True, by_user=True, tasks=2000),
    ],
    ids=str,
)
def test_a_cell_of_the_sweep_keeps_up_with_pooled_logit(design):
    tasks = simulate(design, seed=7)
    assert learners.loss(learners.streampref(tasks)) < 1.015 * learners.loss(learners.logits(tasks)[0])


def taught(features, utilities, count, random):
    """A model that knows all the items, and has seen choices among the first half."""
    model, half = HPref(), len(features) // 2
    for item, one in enumerate(features):
        model.update_item(item, one)
    a = random.integers(half, size=count)
    b = (a + random.integers(1, half, size=count)) % half
    outcomes = np.where(random.random(count) < ndtr(utilities[a] - utilities[b]), 1, -1)
    model.process_pairs(random.integers(500, size=count), a, b, outcomes)
    return model


def correlation_of_new_items(model, utilities):
    new = range(len(utilities) // 2, len(utilities))
    return np.corrcoef([model.utility(None, item)[0] for item in new], utilities[new])[0, 1]


@pytest.mark.parametrize("as_list", [True, False])
def test_new_items_are_judged_by_a_wide_embedding_over_many_topics(as_list):
    random = np.random.default_rng(0)
    topics = random.normal(size=(1200, 100))
    embeddings, utilities = (
        (topics @ random.normal(size=(100, 384))).tolist(),
        topics @ random.normal(0, 0.1, 100),
    )
    features = [{"text": row} if as_list else {f"x{j}": x for j, x in enumerate(row)} for row in embeddings]
    assert correlation_of_new_items(taught(features, utilities, 5000, random), utilities) > 0.9


def test_each_of_many_tags_counts_and_a_price_beside_them():
    random = np.random.default_rng(0)
    tags, prices, worths = (
        random.integers(200, size=(2000, 4)),
        random.normal(size=2000),
        random.normal(0, 0.4, 200),
    )
    features = [
        {"tags": [f"t{tag}" for tag in set(row)], "price": p} for row, p in zip(tags, prices, strict=True)
    ]
    utilities = np.array([worths[list(set(row))].sum() for row in tags]) - 0.5 * prices
    assert correlation_of_new_items(taught(features, utilities, 8000, random), utilities) > 0.9


def test_weights_follow_what_is_shown_and_survive_a_copy():
    random, model = np.random.default_rng(0), HPref()
    values, worths = random.normal(size=(100, 60)), random.normal(0, 0.1, 60)
    for item, row in enumerate(values):
        model.update_item(item, {f"x{j}": x for j, x in enumerate(row)} | {"price": 0.0, "colour": "red"})

    def learn(models, count):
        for user in range(count):
            items, prices, blue = (
                random.choice(100, 2, replace=False),
                random.normal(size=2),
                random.random(2) < 0.5,
            )
            shown = zip(items.tolist(), prices, blue, strict=True)
            a, b = ({"id": i, "price": p, "colour": "blue" if is_blue else "red"} for i, p, is_blue in shown)
            gap = (values[items] @ worths - prices + blue) @ [1, -1]
            outcome = 1 if gap > random.normal() else -1
            expected = models[0].predict_proba_one({"user": user % 50, "a": a, "b": b})[True]
            chances = {each.process_pair(user % 50, a, b, outcome)[0] for each in models}
            assert list(chances) == [pytest.approx(expected, abs=1e-5)]

    learn([model], 1200)
    learn([model, pickle.loads(pickle.dumps(model))], 400)
    for a, b in (({"price": -0.5}, {"price": 0.5}), ({"colour": "blue"}, {"colour": "red"})):
        chance = model.predict_proba_one({"a": {"id": 0} | a, "b": {"id": 0} | b})[True]
        assert chance == pytest.approx(ndtr(1), abs=0.07)
    assert model.rank(None, [0, 1, 2, 3]) == sorted(range(4), key=lambda item: -model.utility(None, item)[0])
