"""An arena from a file: controls, and a board for each category."""

import json

import numpy as np
import pytest

from simulate.arenas import POINTS, Arena
from streampref.learner import categories
from streampref.snapshot import StateFolder
from tests.cli.conftest import answer, lines, run, write

HEADER = "model_a,model_b,winner,user,category,length_a,length_b\n"
WINNERS = {1: "model_a", -1: "model_b", 0: "tie"}


@pytest.fixture(autouse=True)
def arena_file(in_a_folder_of_samples):
    """Model 0 is far better at code. A unit of length is worth 100 points, and coming first 120."""
    arena = Arena(0, models=4, voters=20, ties=0.1)
    a, b = arena.random_pairs(600)
    lengths, topics = arena.random.normal(size=(2, 600)).round(2), arena.random.choice(["code", "prose"], 600)
    lift = (
        100 * (lengths[0] - lengths[1])
        + 120
        + np.where(topics == "code", 500, -500) * (1 * (a == 0) - (b == 0))
    )
    rows = zip(*arena.votes(a, b, lift / POINTS), topics, *lengths, strict=True)
    write(
        "arena.csv",
        [HEADER, *(f"m{a},m{b},{WINNERS[won]},u{u},{t},{x},{y}\n" for u, a, b, won, t, x, y in rows)],
    )


def typed(line, **more):
    a, b, winner, user, category, _, _ = line.split(",")
    choice = winner.removeprefix("model_")
    return json.dumps(
        {"type": "choice", "user": user, "a": a, "b": b, "choice": choice, "category": category} | more
    )


def test_length_and_position_are_fitted_from_a_plain_table():
    effects = answer("replay arena.csv --controls length,position --by category")["categories"]["code"][
        "controls"
    ]
    assert list(effects) == ["length", "position=first", "position=second"]
    for name, truth in zip(effects, (100, 60, -60), strict=True):
        assert effects[name]["low"] < truth < effects[name]["high"] < effects[name]["low"] + 100


def test_each_category_has_the_findings_of_its_own_rows_and_keeps_them_from_day_to_day():
    rows = lines("arena.csv")
    write("code.csv", [HEADER, *(row for row in rows if ",code," in row)])
    write("log.csv", rows[:300])
    run("replay log.csv --by Category --controls length --state state --scores-only")
    write("log.csv", rows)
    found, code = answer("replay log.csv --state state"), answer("replay code.csv --controls length")
    assert found["categories"]["code"]["answers"] == code["events"]
    for part in ("leaderboard", "controls", "part_worths"):
        assert found["categories"]["code"][part] == code[part]
    assert code["leaderboard"][0]["item"] == found["categories"]["prose"]["leaderboard"][-1]["item"] == "m0"
    assert answer("inspect --state state")["categories"] == found["categories"]
    assert "with --by Category" in run("replay log.csv --state state --by user", status=1).output


def test_categories_of_typed_events_follow_updates_and_erasures():
    rows = lines("arena.csv")[1:41]
    events = [
        json.dumps({"type": "item", "item": "unvoted"}),
        *map(typed, rows),
        typed(rows[0], user="leaver", category=["CODE", 7]),
        typed(rows[0], category=[7.0, "code", "Code"]),
        typed(rows[0], category=None),
        json.dumps({"type": "forget", "user": "leaver"}),
    ]
    write("arena.jsonl", [event + "\n" for event in events])
    result = run("replay arena.jsonl --by category --state state --json")
    assert "1 answers have no category" in result.stderr
    found = json.loads(result.stdout)["categories"]
    counts = {value: sum(line["count"] for line in own["leaderboard"]) / 2 for value, own in found.items()}
    code = sum(",code," in row for row in rows)
    assert counts == {"code": code + 1, "prose": 40 - code, "7": 1}
    assert "unvoted" in [line["item"] for line in found["7"]["leaderboard"]]
    assert not any(b"leaver" in one.path.read_bytes() for one in StateFolder("state").read())


def test_a_column_that_cannot_part_the_answers_is_refused(monkeypatch):
    write("arena.jsonl", [typed(row) + "\n" for row in lines("arena.csv")[1:4]])
    write("tasks.csv", ["user,task,item,chosen\n", "ann,1,x,1\n", "ann,1,y,0\n"])
    run("replay arena.jsonl --state state --scores-only")
    monkeypatch.setattr(categories, "MAX_CATEGORIES", 5)
    for line, reason in {
        "arena.csv --by categry": "did you mean 'category'",
        "arena.jsonl --by topic": "no answer has a value for 'topic'",
        "arena.csv --by user": "more than 5 values",
        "tasks.csv --by item": "differ in item",
        "arena.csv --by category --state state": "learned without --by",
    }.items():
        result = run(f"replay {line}", status=None)
        assert result.exit_code and reason in " ".join(result.output.split())
