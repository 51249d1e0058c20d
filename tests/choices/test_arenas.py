"""The leaderboard of a long stream, its intervals, and the questions that serve it."""

import copy
import pickle
from dataclasses import astuple

import numpy as np
import pytest

from simulate.arenas import POINTS, Arena
from simulate.claims import questions
from streampref import GPPref, HPref, OptionError
from streampref.choices import priors
from streampref.choices.queries.leaderboard import board_of
from streampref.choices.votes import uncertainty
from streampref.choices.votes.archive import Archive
from tests.choices.streams import flattened, part


def table(board):
    """By item: the score, its interval, the count, the group and the ranks."""
    return np.array(sorted(map(astuple, board)))[:, 1:]


def learned(columns, model=GPPref, **options):
    model = model(**options)
    model.process_pairs(*columns)
    return model


def votes(count, **design):
    arena = Arena(0, **{"models": 6, "voters": 30, "tastes": 60, "ties": 0.2} | design)
    return arena.votes(*arena.random_pairs(count))


def styled(count):
    """Model 0 writes more. Twice the length is worth 140 points, and coming first 40."""
    arena = Arena(1, models=5, voters=30)
    sides = arena.random_pairs(count)
    lengths = [arena.random.gamma(2, 0.5, count) + (side == 0) for side in sides]
    users, _, _, outcomes = arena.votes(*sides, (140 * (lengths[0] - lengths[1]) + 40) / POINTS)
    a, b = (
        [{"id": item, "length": one, "position": position} for item, one in zip(side, length, strict=True)]
        for side, length, position in zip(sides, lengths, ("first", "second"), strict=True)
    )
    return arena, (users, a, b, outcomes)


def test_a_model_that_retired_early_keeps_its_score():
    arena = Arena(0, models=5, voters=0)
    arena.skills = np.array([-200, 0, 0, 50, 150]) / POINTS
    a, b = arena.random_pairs(750_000)
    played = np.flatnonzero((np.arange(len(a)) < 20_000) | ((a > 0) & (b > 0)))[:450_000]
    model = learned(arena.votes(a[played], b[played]))
    board = table(model.leaderboard())
    assert board[:, 0] == pytest.approx([800, 1000, 1000, 1050, 1150], abs=10)
    assert board[:, 3].sum() == 900_000 and not board[:, 4].any()
    assert table(model.leaderboard(recent=True))[:, 3].tolist()[0] == 0
    assert table(model.leaderboard(recent=True))[:, 3].sum() == 600_000


@pytest.mark.parametrize("limits", [{"window": 200}, {"window": 200, "max_users": 29}, {"max_users": 25}])
def test_no_limit_changes_a_score_or_a_count(limits):
    columns = votes(3000)
    whole, limited = (table(learned(columns, **options).leaderboard()) for options in ({}, limits))
    assert limited[:, [0, 3]] == pytest.approx(whole[:, [0, 3]], abs=1e-3)
    if "max_users" not in limits:
        assert limited == pytest.approx(whole, abs=1e-3)


def test_the_recent_board_is_that_of_the_window():
    columns = votes(3000)
    recent = learned(columns, window=500).leaderboard(recent=True)
    assert table(recent) == pytest.approx(table(learned(part(columns, 2500)).leaderboard()))


def test_picks_and_rankings_outlast_the_window():
    whole, limited, random = GPPref(), GPPref(window=40), np.random.default_rng(0)
    for answer in range(150):
        order = random.permutation(8)[: 3 + answer % 4].tolist()
        for model in (whole, limited):
            model.learn_ranking(answer % 9, order) if answer % 2 else model.learn_pick(
                answer % 9, order[0], order
            )
    assert table(limited.leaderboard()) == pytest.approx(table(whole.leaderboard()))


def test_votes_with_controls_outlast_their_variants_and_the_window():
    arena, columns = styled(5000)
    whole, controls = learned(columns, controls=["length", "position"]), ["position", "length"]
    expected, effects = table(whole.leaderboard()), whole.control_effects()
    assert expected[:, 0] == pytest.approx(arena.truth, abs=30)
    assert effects["length"].low < 140 < effects["length"].high < effects["length"].low + 40
    assert effects["position=first"].low < 20 < effects["position=first"].high
    assert effects["position=second"].mean == pytest.approx(-effects["position=first"].mean)
    evicting = learned(columns, controls=controls, window=None, max_items=2000)
    assert evicting.counts()["evicted_variants"] > 5000
    assert table(evicting.leaderboard(recent=True)) == pytest.approx(expected, abs=1e-3)
    summed = learned(columns, controls=controls, window=1000, max_items=2000)
    assert table(summed.leaderboard())[:, :4] == pytest.approx(expected[:, :4], abs=1.5)
    assert summed.control_effects()["length"].mean == pytest.approx(effects["length"].mean, abs=2)


def test_a_wild_control_does_not_flatten_its_effect():
    _, (users, a, b, outcomes) = styled(1500)
    a[7]["length"], b[9]["length"], b[11]["length"] = 1e300, -1e12, None
    effect = learned((users, a, b, outcomes), controls=["length"]).control_effects()["length"]
    assert effect.mean == pytest.approx(140, abs=30)


@pytest.mark.parametrize(("models", "scores_within"), [(8, 1e-3), (60, 300)])
def test_the_totals_are_bounded(monkeypatch, models, scores_within):
    """Eight models fit once the voters are in fewer panels. Of sixty, a sample of the pairs is kept."""
    monkeypatch.setattr(priors, "MOST_TOTALS", 500)
    columns = votes(12_000, models=models, voters=500)
    model, whole = learned(columns, window=1000), table(learned(columns).leaderboard())
    archive, board = model.to_state()["archive"], table(model.leaderboard())
    assert len(archive["totals"]["votes"]["a"]) <= 500 and len(archive["answers"]["a"]) < 3000
    assert board[:, 3].tolist() == whole[:, 3].tolist()
    assert board[:, 0] == pytest.approx(whole[:, 0], abs=scores_within)
    assert np.mean((board[:, 1] < whole[:, 0]) & (whole[:, 0] < board[:, 2])) > 0.9


def test_the_board_goes_on_exactly_after_a_save_and_in_any_batches():
    _, columns = styled(900)
    options = {"window": 100, "max_users": 25, "max_items": 150, "controls": ["length"]}
    model, saved = learned(columns, **options), GPPref(**options)
    for start in range(0, 900, 130):
        saved.process_pairs(*part(columns, start, start + 130))
        saved.leaderboard(), saved.next_pair(None)
        saved = pickle.loads(pickle.dumps(saved))
    assert flattened(saved.to_state()["archive"]) == flattened(model.to_state()["archive"])
    assert saved.leaderboard() == model.leaderboard()


def test_summing_ahead_in_slices_changes_nothing(monkeypatch):
    monkeypatch.setattr(priors, "SLICE_COST", 100.0)
    columns = votes(3000)
    sliced = learned(columns, window=600).to_state()["archive"]
    monkeypatch.setattr(Archive, "work_ahead", lambda _: None)
    assert sliced["totals"]["until"]
    assert flattened(sliced) == flattened(learned(columns, window=600).to_state()["archive"])


def test_a_state_from_before_the_archive_counts_what_its_history_holds():
    columns = votes(2000)
    state = learned(part(columns, 0, 1000), window=300).to_state() | {"archive": None}
    model = GPPref.from_state(state)
    model.process_pairs(*part(columns, 1000))
    assert table(model.leaderboard()) == pytest.approx(table(learned(columns).leaderboard()), abs=1e-3)


def test_an_item_inherits_no_votes_with_the_row_of_an_evicted_one():
    model = learned(votes(1000), window=100, max_items=7)
    for item in "uvwxyz":
        model.process_pairs([None] * 2, [item] * 2, [0] * 2, [1, -1])
    board = {line.item: line for line in model.leaderboard()}
    assert [board[item].count for item in "uvwxyz"] == [2] * 6
    assert [board[item].score for item in "uvwxyz"] == pytest.approx([1000] * 6)


@pytest.mark.parametrize("options", [{}, {"window": 400}, {"window": 400, "max_users": 31}])
def test_erasing_a_voter_removes_their_votes_in_the_window(options):
    columns = votes(1500)
    model, expected = learned(columns, **options), table(learned(columns).leaderboard())
    model.process_pairs(["guest"] * 200, [0] * 200, [1] * 200, [1] * 200)
    model.refresh()
    model.process_pair("spammer", 0, 1, 1)  # takes an evicted voter's row, where there is a limit
    model.merge_user("guest", "spammer")
    model.forget_user("spammer")
    assert table(model.leaderboard())[:, [0, 3]] == pytest.approx(expected[:, [0, 3]], abs=1e-3)


def test_shards_give_the_board_of_all_their_votes():
    _, columns = styled(1500)
    whole, polls = learned(columns, controls=["length"]), []
    for shard in range(2):
        rows = [row for row, user in enumerate(columns[0]) if user % 2 == shard]
        polls.append(
            learned([[column[row] for row in rows] for column in columns], controls=["length"]).poll()
        )
    board = board_of(polls)
    assert table(board.standings) == pytest.approx(table(whole.leaderboard()))
    assert astuple(board.controls["length"]) == pytest.approx(astuple(whole.control_effects()["length"]))


@pytest.mark.parametrize(
    "design",
    [
        {"zeal": 0.26, "tastes": 150, "ties": 0.4},
        {"voters": 3, "tastes": 100},
        {"voters": 0, "ties": 0.6},
        {"voters": 1},
    ],
    ids=str,
)
def test_intervals_and_ranks_cover_the_truth_and_are_no_wider_than_they_must_be(design):
    arenas = [Arena(seed, models=30, **design) for seed in range(6)]
    boards = [learned(arena.votes(*arena.random_pairs(4000))).leaderboard() for arena in arenas]
    errors, reaches, covered, ranked = np.hstack(list(map(Arena.judge, arenas, boards)))
    assert covered.mean() >= 0.9 and ranked.mean() >= 0.95
    assert np.mean(reaches) < 1.25 * 1.96 * np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("most_exact", [2000, 2])
def test_ranks_span_the_items_that_cannot_be_told_apart(monkeypatch, most_exact):
    monkeypatch.setattr(uncertainty, "MOST_EXACT", most_exact)
    totals = [("top", "one", 90), ("top", "two", 90), ("one", "two", 51), ("two", "end", 95), ("x", "y", 99)]
    model = GPPref()
    for a, b, wins in totals:
        model.process_pairs([None] * 2, [a] * 2, [b] * 2, [1, -1], [wins, 100 - wins])
    ranks = {line.item: (line.best_rank, line.worst_rank) for line in model.leaderboard(anchor="end")}
    assert ranks == {"top": (1, 1), "one": (2, 3), "two": (2, 3), "end": (4, 4), "x": (1, 1), "y": (2, 2)}


def test_voters_who_ask_at_once_get_different_pairs():
    model = learned(votes(600, models=12), HPref)
    twin, before = copy.deepcopy(model), flattened(model.to_state())
    pairs = [model.next_pair(None) for _ in range(20)]
    assert len(set(map(frozenset, pairs + model.next_pairs(None, 20)))) == 40
    assert flattened(model.to_state()) == before
    assert {a < b for a, b in pairs} == {True, False}
    for one in (model, twin):
        one.process_pair(None, 0, 1, 1)
    assert model.next_pairs(None, 5) == twin.next_pairs(None, 5)


@pytest.mark.parametrize("user", [None, 3, "new"])
def test_next_pairs_differ_and_stop_when_there_are_no_more(user):
    model = learned(votes(300), HPref)
    assert len(set(map(frozenset, model.next_pairs(user, 10)))) == 10
    assert len(set(map(frozenset, pairs := model.next_pairs(user, 10, [0, 1, "unseen"])))) == len(pairs) == 3
    assert sorted(*model.next_pairs(user, 2, [{"x": 1}, {"x": 1}, {"x": 2}]), key=str) == [{"x": 1}, {"x": 2}]
    with pytest.raises(OptionError, match="k must be"):
        model.next_pairs(user, 0)


def test_the_crowd_is_asked_most_about_a_newcomer():
    model = learned(votes(3000, models=20))
    model.next_pair(None)
    model.update_item("new")
    assert all("new" in pair for pair in model.next_pairs(None, 8))


def test_chosen_pairs_give_a_better_board_than_random_ones():
    chosen, random = (
        np.hstack([questions.polled(Arena(seed, 25, 350, voters=0), ask) for seed in range(5)])
        for ask in (True, False)
    )
    assert np.mean(chosen[0] ** 2) < 0.9 * np.mean(random[0] ** 2) and chosen[2].mean() >= 0.9


def test_one_user_orders_a_hundred_featureless_items_faster_than_by_random_pairs():
    assert questions.agreement(0, chosen=True) > questions.agreement(0, chosen=False) + 0.02
