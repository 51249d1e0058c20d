"""What the models learn from each form of answer."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from streampref import GPPref, HPref, save
from tests.choices.streams import flattened, log_loss, part, simulated, trained


def chance(model, user, a, b):
    return model.predict_proba_one({"user": user, "a": a, "b": b})[True]


def test_an_empty_model_answers_everything():
    model = HPref()
    model.refresh()
    assert chance(model, "ann", "x", "y") == 0.5
    assert (model.rank("ann"), model.leaderboard(), model.part_worths()) == ([], [], {})
    assert model.membership("ann") == {0: 1.0}
    assert model.decide({"a": 1, "b": 2}, confidence=0.5) is None
    assert model.shares(["x", "y"]) == pytest.approx({"x": 0.5, "y": 0.5})


def test_each_choice_is_learned_at_once():
    model = trained()
    before, refreshes = chance(model, "new", "i1", "i2"), model.refreshes
    model.learn_one({"user": "new", "a": "i1", "b": "i2"}, False)
    assert chance(model, "new", "i1", "i2") < before
    assert model.refreshes == refreshes


def test_an_unknown_user_gets_the_populations_prediction():
    model = trained()
    assert chance(model, "stranger", "i1", "i2") == chance(model, None, "i1", "i2")


def test_an_integer_and_its_digits_are_one_id():
    model = HPref()
    model.learn_one({"user": 7, "a": 1, "b": "02"}, True)
    assert (
        chance(model, "7", "1", "02") == chance(model, np.int64(7), 1.0, "02") > chance(model, "007", 1, "02")
    )
    assert model.rank(7) == [1, "02"]


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_the_true_clusters_are_found(count):
    model, columns, truth = simulated(answers=6000, clusters=count)
    model.process_pairs(*columns)
    model.refresh()
    memberships = [model.membership(f"u{user}") for user in range(300)]
    assert [segment.size for segment in model.segments()] == pytest.approx([300 / count] * count, abs=5)
    assert adjusted_rand_score(truth.clusters(), [max(each, key=each.get) for each in memberships]) > 0.9


def test_segment_labels_last_from_one_refresh_to_the_next():
    model, columns, _ = simulated(answers=12_000)
    labels = []
    for at in range(0, 12_000, 4000):
        model.process_pairs(*part(columns, at, at + 4000))
        model.refresh()
        labels.append(
            [max(each, key=each.get) for each in (model.membership(f"u{user}") for user in range(100))]
        )
    assert np.mean(np.array(labels) == labels[0]) > 0.97


def test_the_papers_margin_rule_assigns_each_user_to_one_cluster():
    model, columns, truth = simulated(answers=3000, users=100, model=HPref(clusters=3, assignment="margin"))
    model.process_pairs(*columns)
    model.refresh()
    memberships = [model.membership(f"u{user}") for user in range(100)]
    assert all(max(each.values()) == 1 for each in memberships)
    assert adjusted_rand_score(truth.clusters(), [max(each, key=each.get) for each in memberships]) > 0.9


def test_choices_that_have_left_the_window_no_longer_shape_the_clusters():
    def after_newcomers(window):
        model, (users, a, b, outcomes), _ = simulated(
            answers=2000, users=80, clusters=1, model=HPref(window=window)
        )
        model.process_pairs(users, a, b, outcomes)
        model.process_pairs([f"new-{user}" for user in users], a, b, -outcomes)
        model.refresh()
        strangers = model.predict_pairs([None] * 2000, a, b)
        return [segment.size for segment in model.segments()], log_loss(strangers, -outcomes)

    (sizes, loss), (all_sizes, all_loss) = after_newcomers(2000), after_newcomers(None)
    assert (sizes, all_sizes) == ([80], [80, 80])
    assert loss < 0.2 < 0.6 < all_loss


def test_a_user_outlives_the_window():
    model, columns, _ = simulated(answers=3000, users=60, tilt=0.3, model=HPref(window=1000))
    mine = [row for row, user in enumerate(columns[0]) if user == "u0"]
    a, b, outcomes = [columns[1][row] for row in mine], [columns[2][row] for row in mine], columns[3][mine]
    model.process_pairs(["early"] * len(a), a, b, outcomes)
    model.process_pairs(*columns)
    own, strangers = (
        log_loss(model.predict_pairs([user] * len(a), a, b), outcomes) for user in ("early", None)
    )
    assert own < strangers / 2


def test_a_reversed_taste_is_followed():
    model, columns, truth = simulated("reversal", 9000, users=100)
    chances, _ = model.process_pairs(*columns)
    right = (chances > 0.5) == (columns[3] > 0)
    reverses = truth.reverses[[int(user[1:]) for user in columns[0]]]
    before, after = (right[span][reverses[span]].mean() for span in (slice(3000, 4500), slice(7500, 9000)))
    assert after > before - 0.03 > 0.85


def test_a_large_catalogue_without_features_is_personalised():
    model, columns, _ = simulated(answers=20_000, users=300, items=200, show_features=False)
    own, pooled = (log_loss(chances[-4000:], columns[3][-4000:]) for chances in model.process_pairs(*columns))
    assert own < 0.7 * pooled


def test_features_given_after_the_choices_describe_them():
    model, random = GPPref(), np.random.default_rng(0)
    for _ in range(200):
        a, b = random.choice(20, 2, replace=False)
        model.learn_one({"a": a, "b": b}, a < b)
    for item in range(20):
        model.update_item(item, {"price": item, **({"colour": "red"} if item % 2 else {})})
    model.refresh()
    assert chance(model, None, {"price": 2}, {"price": 17}) > 0.9


def test_a_choice_keeps_the_price_that_was_shown():
    model, random = GPPref(), np.random.default_rng(0)
    for _ in range(600):
        prices = random.uniform(1, 3, 2)
        for item, price in zip("xy", prices, strict=True):
            model.update_item(item, {"price": price})
        model.learn_one({"a": "x", "b": "y"}, 0.5 - 1.5 * (prices[0] - prices[1]) > random.normal())
    model.refresh()
    worth = model.part_worths()["price"]
    assert worth.low < -1.5 < worth.high < -1


def test_one_wild_feature_spoils_nothing():
    def loss(*wild):
        model, columns, _ = simulated(answers=2000, users=50)
        for item, value in zip(("i0", "i1"), wild, strict=False):
            model.update_item(item, {"x0": value})
        return log_loss(model.process_pairs(*columns)[0][1000:], columns[3][1000:])

    assert loss(1e18, "n/a") < loss() + 0.05


def test_user_features_improve_the_first_guess():
    model, columns, truth = simulated(answers=4000, users=200, clusters=2)
    for user, cluster in enumerate(truth.clusters()):
        model.update_user(f"u{user}", {"region": "east" if cluster else "west", "age": user % 50})
    model.process_pairs(*columns)
    model.refresh()
    model.update_user("new", {"region": "east"})
    eastern = model.membership(f"u{np.flatnonzero(truth.clusters())[0]}")
    assert model.membership("new")[max(eastern, key=eastern.get)] > 0.85


def test_ties_draw_a_pair_together():
    model = HPref()
    for user in range(10):
        model.learn_one({"user": user, "a": "x", "b": "y"}, True)
    before = chance(model, 0, "x", "y")
    for repeat in range(200):
        model.learn_tie({"user": repeat % 10, "a": "x", "b": "y"})
    assert 0.5 < chance(model, 0, "x", "y") < before


def test_a_weight_is_about_as_many_repeats():
    def after(weight, repeats):
        model = trained(clusters=1, tilt=0.4, noise=0.5)
        for _ in range(repeats):
            model.learn_one({"user": "new", "a": "i1", "b": "i2"}, False, w=weight)
        return chance(model, "new", "i1", "i2")

    assert after(0, 1) == after(1, 0) > after(0.3, 1) > after(1, 1) > after(3, 1)
    assert after(3, 1) == pytest.approx(after(1, 3), abs=0.08)


def test_a_pick_teaches_more_than_one_pair_and_less_than_many():
    others = [f"other-{n}" for n in range(6)]
    picked, paired, once = (trained(clusters=1, tilt=0.4) for _ in range(3))
    picked.learn_pick("new", "best", ["best", *others])
    paired.process_pairs(["new"] * 6, ["best"] * 6, others, [1] * 6)
    once.learn_one({"user": "new", "a": "best", "b": others[0]}, True)
    assert (
        once.utility("new", "best")[0] < picked.utility("new", "best")[0] < paired.utility("new", "best")[0]
    )


def test_full_and_partial_rankings_are_learned():
    model = HPref()
    for _ in range(3):
        model.learn_ranking("ann", [3, 1, 4, 2])
        model.learn_ranking("bob", [2, 4], among=[1, 2, 3, 4])
    assert model.rank("ann") == [3, 1, 4, 2]
    assert model.rank("bob", k=2) == [2, 4]


def test_none_of_these_gets_its_share_and_is_never_offered():
    model = HPref()
    for user in range(400):
        model.learn_pick(user, [None, None, "x", "y"][user % 4], ["x", "y"])
    assert model.shares(["x", "y"]) == pytest.approx({"x": 0.25, "y": 0.25, None: 0.5}, abs=0.06)
    assert sorted(model.rank(None)) == sorted(line.item for line in model.leaderboard()) == ["x", "y"]


@pytest.mark.parametrize("known", [True, False])
def test_a_merged_guest_is_as_if_logged_in_all_along(known):
    merged, direct = (trained(answers=1500, clusters=1, tilt=1.0, noise=0.5) for _ in range(2))
    for turn in range(8):
        x = {"a": f"i{turn}", "b": f"i{turn + 9}"}
        merged.learn_one(x | {"user": "ann" if known and turn % 2 else "guest"}, True)
        direct.learn_one(x | {"user": "ann"}, True)
    merged.merge_user("guest", "ann")
    assert chance(merged, "ann", "i20", "i21") == pytest.approx(chance(direct, "ann", "i20", "i21"), abs=0.02)
    assert chance(merged, "guest", "i20", "i21") == chance(merged, None, "i20", "i21")


@pytest.mark.parametrize("make", [HPref, GPPref])
def test_a_forgotten_user_is_in_no_later_state(make, tmp_path):
    model, weight = trained(model=make()), np.float32(1.2345678)
    if make is HPref:
        model.update_user("secret-id", {"town": "secret-town"})
    for item in range(1, 30):
        model.learn_one({"user": "secret-id", "a": "i0", "b": f"i{item}"}, True, w=weight)
    model.refresh()

    def traces():
        save(model, tmp_path / "model")
        saved = (tmp_path / "model").read_bytes()
        return [trace in saved for trace in (b"secret", weight.tobytes())]

    assert traces() == [True, True]
    model.forget_user("secret-id")
    assert traces() == [False, False]


def test_one_off_users_and_items_are_evicted():
    model, random, sizes = HPref(window=300, max_users=50, max_items=80), np.random.default_rng(0), []
    for event in range(3000):
        a, b = random.random(2)
        model.learn_one(
            {"user": "regular" if event % 3 else event, "a": {"price": a}, "b": {"price": b}}, a < b
        )
        if event in (999, 2999):
            sizes.append(
                sum(
                    len(value[1])
                    for value in flattened(model.to_state() | {"refresher": None}).values()
                    if type(value) is tuple
                )
            )
    counts = model.counts()
    assert counts["users"] <= 50 < counts["evicted_users"]
    assert counts["evicted_variants"] > 5000
    assert sizes[1] < 1.3 * sizes[0]
    assert chance(model, "regular", {"price": 0.1}, {"price": 0.9}) > 0.9


@pytest.mark.parametrize("make", [HPref, GPPref])
@pytest.mark.parametrize("unit", [10, 1000])
def test_vote_totals_as_weights_give_their_ratio(make, unit):
    model = make()
    model.learn_one({"a": "x", "b": "y"}, True, w=7 * unit)
    model.learn_one({"a": "x", "b": "y"}, False, w=3 * unit)
    assert chance(model, None, "x", "y") == pytest.approx(0.7, abs=0.03)


def test_the_first_user_after_anonymous_votes_is_learned():
    model, (_, a, b, outcomes), _ = simulated(answers=2000, clusters=1, noise=0.5)
    model.process_pairs([None] * 2000, a, b, outcomes)
    best, worst = model.rank(None)[20], model.rank(None)[30]
    model.process_pairs(["ann"] * 4, [worst] * 4, [best] * 4, [1] * 4)
    assert chance(model, "ann", worst, best) > 0.5 > chance(model, None, worst, best)


def test_a_dissenter_among_like_minded_users_is_learned():
    model, random = HPref(), np.random.default_rng(0)
    a, b = np.array([random.choice(10, 2, replace=False) for _ in range(5000)]).T
    model.process_pairs(
        random.integers(100, size=5000), a, b, np.where((a - b) / 5 > random.normal(size=5000), 1, -1)
    )
    model.process_pairs(["odd"] * 20, [0] * 20, [9] * 20, [1] * 20)
    assert chance(model, "odd", 0, 9) > 0.8 > 0.2 > chance(model, None, 0, 9)


def test_late_features_describe_every_way_an_item_was_shown():
    model, random = GPPref(controls=["position"]), np.random.default_rng(0)
    for _ in range(1500):
        a, b = random.choice(20, 2, replace=False)
        x = {"a": {"id": a, "position": 0}, "b": {"id": b, "position": 1}}
        model.learn_one(x, -0.1 * (a - b) > random.normal())
    for item in range(20):
        model.update_item(item, {"price": item})
    model.refresh()
    assert model.part_worths()["price"].mean == pytest.approx(-0.1, abs=0.02)


def test_a_rare_none_keeps_a_small_share():
    model = HPref()
    for user in range(300):
        model.learn_pick(user % 30, "xy"[user % 7 % 2], ["x", "y"])
    model.learn_pick(0, None, ["x", "y"])
    assert model.shares(["x", "y"])[None] < 0.05


def test_an_item_that_only_a_forgotten_user_liked_falls_back():
    model = trained(answers=2000, clusters=1, noise=1.0)
    for vote in range(200):
        model.learn_one({"user": "spammer", "a": "spam", "b": f"i{vote % 50}"}, True)
    model.refresh()
    model.forget_user("spammer")
    model.refresh()
    assert model.utility(None, "spam")[0] == pytest.approx(model.utility(None, "unknown")[0], abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_repeated_refreshes_on_picks_stay_put(seed):
    model, random, skills = HPref(controls=["place"]), np.random.default_rng(seed), np.array([0.5, 0, -0.5])
    for event in range(1000):
        shown = random.permutation(3)
        best = shown[np.argmax(skills[shown] + [1, 0, 0] + random.normal(0, 0.7, 3))]
        model.learn_pick(
            event % 50, best, [{"id": item, "place": str(place)} for place, item in enumerate(shown)]
        )
    for _ in range(3):
        model.refresh()
    scores = np.array([model.utility(None, item)[0] for item in range(3)])
    assert scores - scores.mean() == pytest.approx(skills, abs=0.2)


def test_a_long_tailed_feature_keeps_its_tail():
    model, random, prices = GPPref(), np.random.default_rng(0), np.logspace(0, 3.9, 40)
    for _ in range(1500):
        a, b = random.choice(prices, 2, replace=False)
        model.learn_one({"a": {"price": a}, "b": {"price": b}}, (b - a) / 3000 > random.normal())
    assert chance(model, None, {"price": 1000}, {"price": 7900}) > 0.93
