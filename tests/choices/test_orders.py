"""Best-worst tasks and tied places, against Thurstone's model with known utilities."""

import numpy as np
import pytest
from scipy.special import ndtr

from streampref import EventError, GPPref, HPref, Learner
from streampref.choices.kernels import shelf
from streampref.choices.kernels.arrays import RIVALS
from streampref.choices.kernels.likelihoods import FIRST
from streampref.choices.kernels.paths import new_path, trace_path
from streampref.choices.queries.posterior import Posterior, whitened
from streampref.items.catalogue import Shown
from tests.choices.streams import flattened

UTILITIES = np.linspace(1.2, -1.2, 8)


def tasks(count, size, seed=0):
    """The items shown, and the same from best to worst."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        shown = random.choice(len(UTILITIES), size, replace=False)
        felt = UTILITIES[shown] + random.normal(0, 0.5**0.5, size)
        yield shown.tolist(), shown[np.argsort(-felt)].tolist()


def centred_utilities(model):
    found = np.array([model.utility(None, item)[0] for item in range(len(UTILITIES))])
    return found - found.mean()


FORMS = {
    "best-worst": lambda model, shown, order: model.learn_pick(None, order[0], shown, worst=order[-1]),
    "tied pairs": lambda model, _, order: model.learn_ranking(None, [sorted(order[:2]), sorted(order[2:])]),
    "tied middle": lambda model, _, order: model.learn_ranking(
        None, [order[0], sorted(order[1:3]), *order[3:]]
    ),
}


@pytest.mark.parametrize("learn", FORMS.values(), ids=FORMS)
def test_the_utilities_and_the_leaderboard_recover_the_truth(learn):
    model = GPPref()
    for shown, order in tasks(1500, 5):
        learn(model, shown, order)
    model.refresh()
    np.testing.assert_allclose(centred_utilities(model), UTILITIES, atol=0.2)
    board = model.leaderboard()
    assert [line.item for line in board] == list(range(8))
    assert sum(line.count for line in board) == 1500 * 5


def test_the_worst_tells_apart_the_items_that_are_never_picked():
    model = HPref()
    for _ in range(5):
        model.learn_pick("ann", "tuna", ["eel", "egg", "tuna", "squid"], worst="eel")
        model.learn_pick("bob", "tuna", ["eel", "egg", "tuna", "squid"], worst="squid")
    assert (model.rank("ann")[-1], model.rank("bob")[-1]) == ("eel", "squid")


def test_the_order_within_a_tied_place_teaches_nothing():
    model = GPPref()
    for _ in range(400):
        model.learn_ranking(None, [["a", "b"], ["c", "d"]])
        model.learn_ranking(None, [["c", "d"], ["a", "b"]])
        model.learn_ranking(None, [["a", "b"], ["c", "d"]])
    model.refresh()
    for a, b in ("ab", "cd"):
        assert model.predict_proba_one({"a": a, "b": b})[True] == pytest.approx(0.5, abs=0.05)


def test_the_special_cases_are_the_answers_that_they_equal():
    one, other = HPref(), HPref()
    one.learn_pick("ann", "a", ["a", "b", "c"], worst="c"), other.learn_ranking("ann", ["a", "b", "c"])
    one.learn_ranking("ann", ["a", ["b", "c"]]), other.learn_pick("ann", "a", ["a", "b", "c"])
    one.learn_ranking("ann", [["a", "b"]]), other.learn_tie({"user": "ann", "a": "a", "b": "b"})
    assert flattened(one.to_state()) == flattened(other.to_state())


def test_a_tie_for_first_place_is_scored_in_equal_parts():
    learner = Learner()
    learner.process({"type": "ranking", "items": ["a", "b", "c"]})
    before = learner.summary()["rankings"]["log_loss"]
    shares = learner.process({"type": "ranking", "items": [["a", "c"], "b"]})
    assert 2 * learner.summary()["rankings"]["log_loss"] - before == pytest.approx(-np.log(shares[:2]).mean())


@pytest.mark.parametrize(
    ("cause", "event"),
    [
        ("needs another item", {"type": "pick", "chosen": "a", "worst": "a", "among": ["a", "b"]}),
        ("needs another item", {"type": "pick", "chosen": None, "worst": "a", "among": ["a", "b"]}),
        ("not among", {"type": "pick", "chosen": "a", "worst": "c", "among": ["a", "b"]}),
        ("empty list", {"type": "ranking", "items": ["a", [], "b"]}),
        ("twice", {"type": "ranking", "items": ["a", ["b", "a"]]}),
    ],
)
def test_an_impossible_answer_is_refused(cause, event):
    with pytest.raises(EventError, match=cause):
        Learner().process(event)


def varied_orders(count, items=30, seed=0):
    """Every form of answer, by a few users, with new items, features, weights, "none" and bad events."""
    random = np.random.default_rng(seed)
    for at in range(count):
        among = [f"i{item}" for item in random.permutation(min(items, 8 + at // 8))[: random.integers(3, 8)]]
        if at % 37 == 0:
            among[0] = {"id": among[0], "price": at % 5}
        forms = [
            {"type": "pick", "chosen": among[1], "among": among},
            {"type": "pick", "chosen": among[1], "worst": among[2], "among": among},
            {"type": "ranking", "items": [among[0], among[1:3], *among[3:]]},
            {"type": "ranking", "items": among[1:3], "among": among},
            {"type": "pick", "chosen": None if at > count / 2 else "absent", "among": among},
        ]
        event = forms[random.choice(5, p=[0.7, 0.1, 0.08, 0.08, 0.04])]
        user, weight = random.integers(12), random.choice([1, 2, 0, 20], p=[0.94, 0.03, 0.02, 0.01])
        yield event | {"user": f"u{user}" if user else None, "weight": float(weight)}


@pytest.mark.parametrize("limits", [{}, {"max_users": 8, "max_items": 20}], ids=["roomy", "evicting"])
def test_a_run_of_answers_is_learned_as_they_are_one_by_one(limits):
    events, (singly, together) = list(varied_orders(500)), (Learner(HPref(**limits)) for _ in range(2))
    expected = []
    for event in events:
        try:
            expected.append(singly.process(event))
        except EventError:
            singly.reject()
    assert [one for one in together.process_leniently(events) if type(one) is list] == expected
    assert singly.rejected and flattened(singly.to_state()) == flattened(together.to_state())


def test_a_filter_comes_back_from_the_shelf_as_its_history_would_rebuild_it(monkeypatch):
    events = [event for event in varied_orders(400) if event.get("chosen") != "absent"]
    shelved = Learner().process_many(events)
    monkeypatch.setattr(shelf, "_MOST_FLOATS", 16)
    assert Learner().process_many(events) == shelved


@pytest.mark.parametrize("count", [3, 17, 40])
def test_shares_are_mendell_and_elstons_on_the_dense_posterior(count):
    model, random = HPref(), np.random.default_rng(count)
    features = random.normal(size=(70, 2))
    for item, (x, y) in enumerate(features.tolist()):
        model.update_item(item, {"x": x, "y": y})
    for at in range(200):
        among = random.permutation(70)[:4]
        model.learn_pick(
            at % 10, int(among[(features[among, at % 2] + random.normal(size=4)).argmax()]), among.tolist()
        )
    layout, among = model._model.layout, list(range(count))
    shown = whitened(layout, [Shown(item, {}) for item in among], with_controls=True)
    belief = Posterior(layout, model._user_row(3)).utilities(*shown)
    means, covariance = belief.means[0], belief.covariances[0] + np.eye(count) / 2
    chances, lapse = np.ones(count), layout.arrays.live.calibration["lapse"][0]
    for item in range(count):
        gaps = (
            np.eye(count)[item] - np.eye(count)[[one for one in np.argsort(-means)[:RIVALS] if one != item]]
        )
        mean, spread = gaps @ means, gaps @ covariance @ gaps.T
        for j in range(len(gaps)):
            z, column = max(mean[j] / spread[j, j] ** 0.5, -8), spread[j] / spread[j, j] ** 0.5
            ratio = np.exp(-z * z / 2) / (2 * np.pi) ** 0.5 / ndtr(z)
            mean, spread = mean + ratio * column, spread - ratio * (ratio + z) * np.outer(column, column)
            chances[item] *= ndtr(z)
    expected = 2 * lapse / count + (1 - 2 * lapse) * chances / chances.sum()
    np.testing.assert_allclose(list(model.shares(among, 3).values()), expected, rtol=2e-3)


def test_a_long_ranking_is_learned_as_rankings_of_random_parts():
    path = new_path()
    length = trace_path(np.arange(300.0), 7, path)
    winners, losers, kinds = path[:3, :length]
    assert length == 297 and (kinds == FIRST).sum() == 3 and (winners < losers).all()
    assert {*winners, *losers} == set(range(300)) and 2.5 < (losers - winners).mean() < 3.5
