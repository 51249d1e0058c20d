"""A context shifts worths, by every way in, and keeps the rules of the design."""

import copy
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from streampref import EventError, GPPref, HPref, Learner, PolynomialRater
from streampref.events.batch import Batch
from streampref.events.codec import parse_each
from streampref.learner.held_out import HeldOut
from tests.choices.streams import flattened
from tests.online.test_interrupts import assert_whole, interrupted_at

HOT, COLD = {"weather": "heatwave"}, {"weather": "blizzard"}
DISHES = ["soup", "bread", "ice"]


def meals(count, kinds=("choice", "pick", "ranking", "rating"), seed=0):
    """A third of days are hot. Then ice is worth 1 and soup -1, and else the reverse."""
    draw = random.Random(seed)
    for _ in range(count):
        hot, kind = draw.random() < 1 / 3, draw.choice(kinds)
        worths = {
            dish: (at - 1) * (1 if hot else -1) + draw.gauss(0, 0.5**0.5) for at, dish in enumerate(DISHES)
        }
        order, (a, b) = sorted(worths, key=worths.get, reverse=True), draw.sample(DISHES, 2)
        yield {"type": kind, "user": draw.randrange(200), "context": HOT if hot else COLD} | {
            "choice": {"a": a, "b": b, "choice": "ab"[worths[a] < worths[b]]},
            "pick": {"among": DISHES, "chosen": order[0]},
            "ranking": {"items": order},
            "rating": {"item": a, "rating": 50 + 10 * worths[a]},
        }[kind]


def learned(events, learner=None):
    learner = learner or Learner()
    learner.process_many(events)
    return learner


@pytest.fixture(scope="module")
def taught():
    return learned(meals(3000))


@pytest.mark.parametrize("kind", ["choice", "pick", "ranking"])
@pytest.mark.parametrize("model", [HPref, GPPref])
def test_each_kind_of_choice_teaches_the_true_chances(kind, model):
    learner = learned(meals(1200, [kind]), Learner(model()))
    assert learner.predict_choice("new", "ice", "bread", HOT) == pytest.approx(ndtr(1), abs=0.08)
    assert learner.predict_choice("new", "ice", "bread", COLD) == pytest.approx(ndtr(-1), abs=0.08)
    assert learner.rank("new", context=HOT) == learner.rank("new", DISHES, context=COLD)[::-1] == DISHES[::-1]


def test_a_query_without_a_context_or_with_an_unknown_one_gets_the_average(taught):
    hot, cold, plain, fog = (
        taught.predict_rating("new", "ice", one) for one in (HOT, COLD, None, {"weather": "fog"})
    )
    assert hot - cold == pytest.approx(20, abs=2.5) and plain == pytest.approx(50 - 10 / 3, abs=2)
    assert [plain, fog] == pytest.approx([(hot + 2 * cold) / 3] * 2, abs=1)
    for empty in ({}, {"weather": None}, {"never": "seen"}):
        assert taught.predict_choice(1, "ice", "soup", empty) == taught.predict_choice(1, "ice", "soup")
        assert taught.ratings.rank(1, scores=True, context=empty) == taught.ratings.rank(1, scores=True)


def test_every_query_follows_the_context(taught):
    choices, rater, x = taught.choices, taught.ratings, {"user": 1, "item": "ice", "context": HOT}
    assert choices.decide({"a": "ice", "b": "soup", "context": HOT}) is True
    assert choices.predict_one({"a": "ice", "b": "soup", "context": COLD}) is False
    assert taught.shares(DISHES, context=HOT)["ice"] == pytest.approx(0.83, abs=0.06)
    scores = dict(choices.rank(None, scores=True, context=HOT))
    assert choices.utility(None, "ice", HOT)[0] == pytest.approx(scores["ice"], abs=1e-5)
    mean = rater.predict_one(x)
    assert dict(rater.rank(1, scores=True, context=HOT))["ice"] == pytest.approx(mean)
    assert rater.as_ranker().predict_one(1, "ice", HOT | {"user": 1}) == mean
    assert rater.as_ranker().rank(1, DISHES, HOT) == DISHES[::-1]
    assert sum(level * p for level, p in rater.predict_levels_one(x).items()) == pytest.approx(mean, abs=1)
    assert rater.predict_dist_one(x).sigma == pytest.approx(10 * 0.5**0.5, rel=0.2)
    with pytest.raises(EventError, match="intervals are for the average context"):
        taught.shares(DISHES, intervals=True, context=HOT)


@pytest.mark.parametrize("options", [{"decision": "mode"}, {"decision": "weighted"}, {"centre": "item"}])
def test_every_kind_of_rater_follows_the_context(options):
    events = [one | {"rating": round(one["rating"] / 10)} for one in meals(500, ["rating"])]
    learner = learned(events, Learner(ratings=PolynomialRater(**options)))
    gap = learner.predict_rating("new", "ice", HOT) - learner.predict_rating("new", "ice", COLD)
    assert gap == pytest.approx(2, abs=0.6)


def test_dicts_frames_and_events_teach_the_same():
    events = [
        one if at % 5 else one | {"context": None} for at, one in enumerate(meals(400, ["choice", "rating"]))
    ]
    learner, singly, framed = Learner(), Learner(), Learner()
    for event, prediction in zip(events, learner.process_many(events), strict=True):
        if event["type"] == "rating":
            assert singly.ratings.predict_one(event) == pytest.approx(prediction)
            singly.ratings.learn_one(event, event["rating"])
    frame = pd.DataFrame([one for one in events if one["type"] == "rating"])
    framed.ratings.learn_many(frame, frame["rating"])
    expected = [learner.ratings.predict_one(row) for row in frame.to_dict("records")]
    assert (
        singly.ratings.predict_many(frame).tolist() == framed.ratings.predict_many(frame).tolist() == expected
    )
    frame, singly, framed = pd.DataFrame([one for one in events if one["type"] == "choice"]), HPref(), HPref()
    framed.learn_many(frame, frame["choice"] == "a")
    for row in (rows := frame.to_dict("records")):
        singly.learn_one(row, row["choice"] == "a")
    chances = [singly.predict_proba_one(row)[True] for row in rows]
    assert framed.predict_proba_many(frame)[True].tolist() == chances
    assert singly.rank(None, context=HOT)[0] == "ice"


def test_held_out_answers_are_scored_in_their_context(taught):
    scores = []
    for field in ({}, {"context": None}):
        held_out = HeldOut(taught)
        held_out.score(Batch.of(parse_each([one | field for one in meals(400, seed=1)])))
        scores.append(held_out.summary())
    for part in ("choices", "picks", "rankings", "ratings"):
        name = "rmse" if part == "ratings" else "log_loss"
        assert scores[0][part][name] < 0.8 * scores[1][part][name]


def test_batches_saves_and_queries_change_nothing():
    small = {"max_users": 30, "max_items": 4}
    events = [
        one | {"context": one["context"] | {f"n{at // 3 % 150}": at % 7, "visit": f"v{at // 4}"}}
        for at, one in enumerate(meals(900))
    ]
    events[::9] = [{"type": "rating", "item": at, "rating": 40, "context": HOT} for at in range(100)]
    whole, cut = (Learner(HPref(**small), PolynomialRater(**small)) for _ in range(2))
    expected = whole.process_many(events)
    for at, event in enumerate(events):
        cut.rank(3, context=HOT)
        cut = pickle.loads(pickle.dumps(cut)) if at % 200 == 7 else cut
        assert cut.process(event) == expected[at]
    assert flattened(cut.choices.to_state()) == flattened(whole.choices.to_state())


def test_a_learner_of_interactions_ranks_in_a_context():
    picks = meals(500, ["pick"])
    learner = learned(
        {"type": "interaction", "item": one["chosen"], "context": one["context"]} for one in picks
    )
    assert [learner.rank(None, k=1, context=one) for one in (HOT, COLD)] == [["ice"], ["soup"]]


def test_a_context_s_number_may_be_a_label():
    learner = Learner(ratings=PolynomialRater(categorical=["hour", "unused"]))
    learned(
        (
            {"type": "rating", "item": 1, "rating": 1 + 4 * (hour == 1), "context": {"hour": hour}}
            for hour in random.Random(0).choices(range(3), k=300)
        ),
        learner,
    )
    assert [learner.predict_rating(None, 1, {"hour": hour}) for hour in range(3)] == pytest.approx(
        [1, 5, 1], abs=0.6
    )
    assert learner.unmatched_options() == ["unused"]


def test_a_constant_context_changes_no_prediction():
    events = list(meals(600))
    constant = Learner().process_many([one | {"context": {"site": "a", "version": 2}} for one in events])
    assert constant == Learner().process_many([one | {"context": None} for one in events])


def test_an_effect_that_a_user_always_has_counts_once():
    draw, rater = np.random.default_rng(0), PolynomialRater()
    for user in draw.permutation(np.repeat(np.arange(150), 20)).tolist():
        x = {"user": user, "item": int(draw.integers(10)), "context": {"country": "xy"[user % 2]}}
        rater.learn_one(x, 2 * (user % 2) + draw.normal(0, 0.5))
    for users in (range(1, 150, 2), ["new"]):
        ratings = [rater.predict_one({"user": one, "item": 0, "context": {"country": "y"}}) for one in users]
        assert np.mean(ratings) == pytest.approx(2, abs=0.25)


def test_a_label_that_is_only_sometimes_sent_has_its_effect():
    learner = learned(
        one | {"context": HOT if one["context"] == HOT else None} for one in meals(900, ["rating"])
    )
    assert learner.predict_rating("new", "ice", HOT) == pytest.approx(60, abs=2.5)


@pytest.mark.parametrize(("side", "factor"), [("context", 1000), ("context", 0.001), ("item", 100)])
def test_a_number_may_change_its_unit_or_be_wild(side, factor):
    draw, rater = np.random.default_rng(0), PolynomialRater()

    def x(speed, size, now):
        units = {side: factor if now >= 1000 else 1}
        context = {"speed": (50 + 10 * speed) * units.get("context", 1) if now not in (4, 500) else 1e30}
        return {"item": {"size": (20 + 3 * size) * units.get("item", 1)}, "context": context}

    for now, (speed, size, noise) in enumerate(draw.normal(size=(1300, 3)).tolist()):
        rater.learn_one(x(speed, size, now), speed * size + 0.3 * noise)
        if now in (999, 1299):
            gap = rater.predict_one(x(1, 1, now)) - rater.predict_one(x(-1, 1, now))
            assert gap == pytest.approx(2, abs=0.35)


def test_a_ranking_leaves_out_a_control_in_any_context():
    draw, model = random.Random(0), GPPref(controls=["loud"])
    sides = {"a": {"id": "a", "loud": 1}, "b": {"id": "b", "loud": 0}}
    for _ in range(800):
        hot, loud = draw.random() < 0.5, draw.randrange(2)
        x = {
            "a": {"id": "a", "loud": loud},
            "b": {"id": "b", "loud": 1 - loud},
            "context": HOT if hot else COLD,
        }
        model.learn_one(x, (hot == loud) != (draw.random() < 0.1))
    assert model.predict_proba_one(sides | {"context": HOT})[True] == pytest.approx(0.9, abs=0.05)
    scores = dict(model.rank(None, sides.values(), scores=True, context=HOT))
    assert scores["a"] == pytest.approx(scores["b"], abs=0.3)


def test_no_text_is_kept_and_nothing_passes_to_a_row_s_next_owner(taught):
    assert b"heatwave" not in (saved := pickle.dumps(taught)) and b"weather" not in saved
    learner = copy.deepcopy(taught)
    rows = [learner.ratings._user_row(user) for user in (1, 2)]
    answers = learner.ratings._model.registry.context._tables.answers
    both = int(answers[rows].sum())
    learner.merge_user(2, 1)
    assert answers[rows].tolist() == [both, 0]
    learner.forget_user(1)
    assert both and not learner.ratings._model.registry.context._tables.habits[rows].any()
    rater = learned(meals(600, ["rating"]), Learner(ratings=PolynomialRater(max_items=3))).ratings
    for item in range(3):
        rater.learn_one({"item": item}, 50)
    gaps = [
        np.ptp([rater.predict_one({"item": item, "context": one}) for one in (HOT, COLD)])
        for item in range(3)
    ]
    assert "ice" not in rater.items() and max(gaps) < 3


@pytest.mark.parametrize("context", ["phone", {"a": {"b": 1}}, {"a": float("inf")}, {"a": [0.5] * 65}])
def test_a_bad_context_is_refused_by_name_and_nothing_is_learned(context):
    learner, good = Learner(), list(meals(12))
    for event in good:
        for call in (learner.process, lambda bad: learner.process_many([*good, bad])):
            with pytest.raises(EventError, match="context"):
                call(event | {"context": context})
    with pytest.raises(EventError, match="context"):
        learner.choices.learn_tie({"a": 1, "b": 2, "context": context})
    assert not (learner.events or learner.choices.items() or learner.ratings.items())


def test_an_answer_in_a_context_can_be_interrupted_before_any_line():
    start, draw, later = learned(meals(300)), random.Random(0), list(meals(8, seed=2))
    for event in {one["type"]: one for one in meals(20)}.values():
        event |= {"user": "new", "context": HOT | {"more": [1.0, 2.0, 3.0]}}
        with interrupted_at(None) as lines:
            copy.deepcopy(start).process(event)
        for step in draw.sample(range(lines[0]), 8):
            learner = copy.deepcopy(start)
            with interrupted_at(step):
                learner.process(event)
            assert_whole(learner, later)
