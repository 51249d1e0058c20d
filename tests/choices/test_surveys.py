"""Survey findings against known truths. `simulate/surveys.py` measures coverage over many seeds."""

import copy
from dataclasses import astuple

import numpy as np
import pytest

from simulate.surveys import Design, Simulated
from streampref import EventError, GPPref, HPref, Learner
from streampref.choices import priors
from streampref.choices.survey.chain import Chain


def misses(found, truth):
    """Each error, in half-widths of its interval."""
    return np.array(
        [2 * (found[name].mean - true) / (found[name].high - found[name].low) for name, true in truth.items()]
    )


def is_near(found, truth):
    """Whether the errors are as small as the intervals say: 0.5 is expected of their root mean square."""
    return np.sqrt(np.mean(misses(found, truth) ** 2)) < 1


def size(found, truth):
    return sum(found[name].mean * true for name, true in truth.items()) / sum(np.square([*truth.values()]))


def votes(model, count, utility, users=None, items=8, weights=None, seed=0):
    """Pairs among ids. `utility(users, items)` is without noise."""
    random = np.random.default_rng(seed)
    who, a = np.arange(count) % (users or 1), random.integers(items, size=count)
    b = (a + random.integers(1, items, count)) % items
    outcomes = np.where(utility(who, a) - utility(who, b) > random.normal(size=count), 1, -1)
    model.process_pairs(who if users else [None] * count, a, b, outcomes, weights and weights(who))
    return model


@pytest.fixture(scope="module")
def survey():
    return Simulated(Design(150, 8, named=True, labels=1), seed=0)


@pytest.fixture(scope="module")
def model(survey):
    return survey.answered()


def test_part_worths_constants_and_spreads_are_right(survey, model):
    worths = model.part_worths()
    assert worths.keys() == survey.truth.keys()
    assert size(worths, survey.truth) == pytest.approx(1, abs=0.15)
    assert is_near(worths, survey.truth)
    assert worths["size"].high - worths["size"].low < 0.6
    assert is_near(model.taste_spreads(), dict.fromkeys(["size", "price", "style"], 0.5))
    assert 1.7 < model.logit_factor() < 2


def test_prices_importances_and_shares_follow_from_the_part_worths(survey, model):
    worths, prices, importances = model.part_worths(), model.willingness_to_pay(), model.importances()
    assert prices["size"].mean == pytest.approx(worths["size"].mean / -worths["price"].mean)
    assert is_near(prices, {name: survey.truth[name] / 0.6 for name in prices})
    assert sum(one.mean for one in importances.values()) == pytest.approx(1)
    assert is_near(importances, survey.importances())
    items, truth = survey.market()
    shares = model.shares(items, intervals=True)
    assert is_near(shares, dict(zip(shares, truth, strict=True)))
    assert [one.mean for one in shares.values()] == pytest.approx([*model.shares(items).values()], abs=0.06)


@pytest.mark.parametrize(
    "design",
    [
        Design(1500, 1),
        Design(150, 10, shown=2, answer="tie"),
        Design(80, 4, shown=5, answer="ranking"),
        Design(80, 5, shown=4, answer="best-worst"),
        Design(100, 8, answer="none"),
    ],
    ids=lambda design: design.answer,
)
def test_each_kind_of_answer_gives_worths_of_the_true_size(design):
    survey = Simulated(design, seed=0)
    worths = survey.answered().part_worths()
    assert size(worths, survey.truth) == pytest.approx(1, abs=0.25)
    assert is_near(worths, survey.truth)


def test_a_feature_that_comes_with_a_low_price_on_a_loved_brand_gets_its_own_worth():
    model, random = HPref(), np.random.default_rng(0)
    for user, loyalty in enumerate(random.normal([1, 0, -1], 1, (50, 3))):
        for adverts in random.random((25, 3)) < [0.2, 0.1, 0.05]:
            prices = random.normal(100 - 10 * adverts, 8)
            among = [{"id": at, "price": prices[at], "advert": int(adverts[at])} for at in range(3)]
            model.learn_pick(
                user, among[random.normal(loyalty + 0.5 * adverts - 0.02 * prices, 0.7).argmax()], among
            )
    advert = model.part_worths()["advert"]
    assert 0 < advert.low < 0.5 < advert.high


def test_a_large_catalogue_of_tags_embeddings_and_gaps_has_honest_intervals():
    model, random = GPPref(), np.random.default_rng(0)
    prices, eco, appeal, topics = (
        random.uniform(1, 3, 100),
        random.random(100) < 0.5,
        *random.normal(0, 0.5, (2, 100)),
    )
    axis = random.normal(size=50)
    for item in range(100):
        features = {
            "price": prices[item],
            "title": f"no. {item}",
            "tags": ["new", "eco"][: 1 + eco[item]],
            "text": list(topics[item] * axis),
        }
        model.update_item(item, features | ({"price": [None, 1e12][item]} if item < 2 else {}))
    worths = votes(
        model, 4000, lambda _, item: (0.4 * eco - 0.5 * prices + appeal + topics)[item], items=100
    ).part_worths()
    assert list(worths) == ["price", "tags=eco"]
    assert is_near(worths, {"price": -0.5, "tags=eco": 0.4})
    assert 0.25 < worths["price"].high - worths["price"].low < 0.5  # as the 100 items allow


@pytest.fixture(scope="module")
def weighted():
    """Even users love item 0 and odd users item 1. Each feature is the item's own."""
    model = HPref()
    for item in range(8):
        model.update_item(item, {"grams": 50 * item})
    for user in range(120):
        model.update_user(user, {"region": "east" if user % 2 else "west", "age": user // 2})
    votes(
        model,
        2400,
        lambda who, item: (1 - 2 * (who % 2)) * 0.6 * item,
        120,
        weights=lambda who: 1.6 - 1.2 * (who % 2),
    )
    model.refresh()
    return model


def test_a_sampling_weight_moves_the_population_and_not_the_person(weighted):
    share = weighted.shares([7, 0], intervals=True)[7]
    assert share.mean == pytest.approx(0.8, abs=0.06)
    assert 0.1 < share.high - share.low < 0.25  # 88 people in effect
    assert [(one.size, one.share) for one in weighted.segments()] == [
        (60, pytest.approx(0.8)),
        (60, pytest.approx(0.2)),
    ]
    everyone = weighted.user_worths()
    assert (everyone.means[:, 0] > 0).tolist() == [user % 2 == 0 for user in everyone.users]


def test_segments_are_in_the_part_worths_units_and_profiled(weighted):
    heavy, light = weighted.segments()
    assert heavy.found and light.found
    assert (heavy.part_worths["grams"], light.part_worths["grams"]) == pytest.approx((0.012, -0.012), rel=0.2)
    assert heavy.features["grams"] == pytest.approx(0.2 * 0.024, rel=0.2)
    assert heavy.user_features["region=west"] == pytest.approx((1, 0.8))
    assert next(iter(light.user_features)).startswith("region") and heavy.none_share is None


def test_far_camps_have_the_true_mean_and_spread(weighted):
    assert is_near(weighted.part_worths(), {"grams": 0.6 * 0.012})
    assert weighted.taste_spreads()["grams"].mean == pytest.approx(0.8 * 0.012, rel=0.15)


def test_the_first_sweeps_fling_nobody_far_out():
    model = HPref()
    for item in range(8):
        model.update_item(item, {"grams": 50 * item})
    votes(model, 2400, lambda who, item: (1 - 2 * (who % 2)) * 0.6 * item, 120, seed=1)
    survey = model._surveys.current()
    chain = Chain(survey.tasks, survey.columns.x, survey.columns.items, survey.columns.groups, True, 0)
    for _ in range(100):
        chain.sweep()
    assert np.abs(chain.scores).max() < 6  # they are standard normal


def test_weights_count_only_by_their_ratios_and_anonymous_ones_as_strangers():
    def worth(users, weight):
        model = votes(HPref(), 200, lambda _, item: item / 2, users, 2, lambda who: np.full(len(who), weight))
        return model.part_worths()["item=1"], model.shares([0, 1], intervals=True)[1]

    (plain, share), (heavy, _), (_, counted) = worth(50, 1), worth(50, 900), worth(None, 4)
    assert astuple(heavy) == pytest.approx(astuple(plain))
    assert (counted.high - counted.low) / (share.high - share.low) == pytest.approx(0.5, abs=0.15)


def test_like_people_make_one_segment():
    model = votes(HPref(), 30_000, lambda _, item: item / 20, users=10_000, items=20)
    model.refresh()
    assert [(one.size, one.found) for one in model.segments()] == [(10_000, False)]


@pytest.mark.parametrize("clusters", [None, 2])
def test_slices_of_one_crowd_are_not_called_found(clusters):
    tastes = np.random.default_rng(0).normal(size=(150, 8))
    model = votes(HPref(clusters), 3000, lambda who, item: tastes[who, item], users=150)
    model.refresh()
    segments = model.segments()
    assert len(segments) > 1 and not any(one.found for one in segments)
    votes(model, 200, lambda _, item: item, users=170, seed=1)  # some come after the refresh
    labels = model.user_worths().segments
    assert {one.label: one.size for one in model.segments()} == {
        label: labels.count(label) for label in labels
    }
    assert len(labels) == 170


@pytest.mark.parametrize("none", [None, {"none": 1, "price": 0}])
def test_a_segment_says_how_often_it_took_nothing(none):
    model = HPref()
    for user in range(120):
        offers = [{"none": 0, "price": 1 + user % 3}, {"none": 0, "price": 5}] + [none] * bool(none)
        model.learn_pick(user % 10, offers[0] if user % 4 else none, offers)
    assert [one.none_share for one in model.segments()] == pytest.approx([0.25])
    assert list(model.importances()) == ["price"]


def test_a_user_outside_the_sample_gets_the_same_worths(survey, model, monkeypatch):
    whole = model.user_worths()
    assert astuple(model.part_worths(3)["size"])[0] == whole.means[3, whole.names.index("size")]
    monkeypatch.setattr(priors, "MOST_SWEEP_COST", 150)
    twin = copy.deepcopy(model)
    sampled = twin.user_worths()
    assert len(twin._surveys.current().tasks.users) < 120
    own = [(part.means - part.means.mean(0)).ravel() for part in (whole, sampled)]
    assert np.corrcoef(*own)[0, 1] > 0.85
    assert (sampled.highs - sampled.lows).mean() == pytest.approx((whole.highs - whole.lows).mean(), rel=0.25)
    for user in range(4):
        assert [one.mean for one in twin.part_worths(user).values()] == pytest.approx(
            sampled.means[user], abs=0.01
        )


def test_findings_are_a_function_of_the_answers():
    learner = Learner(votes(HPref(), 100, lambda who, item: item * (who - 1), users=4, items=3))
    before, twin = learner.part_worths(), copy.deepcopy(learner)
    twin.refresh()
    assert twin.part_worths() == before
    own = learner.part_worths(1)["item=2"].mean
    for _ in range(10):
        learner.choices.learn_one({"user": 1, "a": 2, "b": 0}, True)
    assert learner.choices.part_worths(1, refit=False)["item=2"].mean > own + 0.1
    after = learner.part_worths()
    learner.forget_user(3)
    assert learner.part_worths()["item=2"].mean < after["item=2"].mean != before["item=2"].mean
    assert learner.user_worths().users == [0, 1, 2]


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda model: model.shares([{"Price": 0.5}]), "'Price'. Did you mean 'price'"),
        (lambda model: model.shares([{"price": "180"}]), "'price' has always been a number"),
        (lambda model: model.shares([{"a0": 1}]), "'a0' has always been a label"),
        (lambda model: model.shares([{"a0": "q"}], intervals=True), "'a0' has never been 'q'"),
        (lambda model: model.willingness_to_pay("cost"), "no number called 'cost'"),
        (lambda model: model.willingness_to_pay("a0"), "'a0' is a label"),
        (lambda model: model.willingness_to_pay("weight"), "'weight' may be zero"),
        (lambda model: model.willingness_to_pay("size"), "'size' is positive"),
        (lambda model: model.shares(["bus", "tram"], intervals=True), "'tram' has no features"),
        (lambda _: HPref().importances(), "need features"),
        (lambda _: HPref().shares([1, 2], intervals=True), "no choice"),
        (lambda _: GPPref().taste_spreads(), "Use HPref"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_the_reason(model, ask, reason):
    with pytest.raises(EventError, match=reason):
        ask(model)
