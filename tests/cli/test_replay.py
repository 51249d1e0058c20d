import gzip
import json
import math
import random
from datetime import UTC, datetime
from pathlib import Path

import pytest

from streampref import Learner
from streampref.events.files import read_events
from tests.cli.conftest import answer, lines, run, write


def test_replay_gives_the_learners_own_scores_and_one_json_object():
    learner = Learner()
    learner.defer_recommending()
    for line in lines("events.jsonl"):
        learner.process(json.loads(line))
    result = run("replay events.jsonl --json")
    summary = json.loads(result.stdout)
    assert learner.summary().items() <= summary.items()
    assert summary["events_per_second"] > 0
    assert {"leaderboard", "part_worths", "segments", "top_rated"} <= summary.keys()
    assert answer("replay events.jsonl --scores-only") == learner.summary()


def test_held_out_choices_are_predicted_after_a_refresh_and_never_learned():
    summary = answer("replay choices.csv --items items.csv --users users.csv --test test.csv")
    learner = Learner()
    learner.process_many(e for name in ("items", "users", "choices") for _, e in read_events(f"{name}.csv"))
    learner.refresh()
    losses = [
        -math.log(learner.choices.predict_proba_one({"user": e.user, "a": e.a, "b": e.b})[e.choice == "a"])
        for _, e in read_events("test.csv")
        if e.choice != "tie"
    ]
    assert summary["choices"] == learner.summary()["choices"]
    assert summary["held_out"]["choices"]["n"] == len(losses)
    assert summary["held_out"]["choices"]["log_loss"] == pytest.approx(sum(losses) / len(losses))


def test_surveys_are_learned_as_they_are():
    tasks, rankings = answer("replay tasks.csv --test tasks.csv"), answer("replay rankings.csv")
    assert tasks["picks"]["n"] == tasks["held_out"]["picks"]["n"] == 200
    assert tasks["part_worths"]["price"]["high"] < 0
    assert rankings["rankings"]["n"] == 40
    assert [line["item"] for line in rankings["leaderboard"]] == ["i0", "i1", "i2", "i3", "i4"]


def test_a_catalogue_that_describes_none_of_the_items_is_pointed_out():
    write("other.csv", ["item,price\n", "I0,1\n", "I1,2\n"])
    assert "such as 'i0', is in --items, which has 'I0'" in run("replay ratings.csv --items other.csv").stderr
    assert "--items" not in run("replay ratings.csv --items items.csv").stderr


def test_standard_input_is_read_like_a_file():
    packed = gzip.compress(Path("ratings.csv").read_bytes())
    assert answer("replay -", input=packed) == answer("replay ratings.csv")


def test_a_bad_line_is_reported_counted_and_passed():
    rows = lines("choices.csv")
    write("dirty.csv", [*rows[:5], "\n", "u1,i1,i1,a\n", *rows[5:90], "u1,i1,i2,maybe\n", *rows[90:]])
    assert answer("replay dirty.csv") == answer("replay choices.csv") | {"rejected": 2}
    first, second = (line for line in run("replay dirty.csv").stderr.splitlines() if ", line" in line)
    assert "dirty.csv, line 7: " in first
    assert "dirty.csv, line 93: choice is 'maybe'" in second


def test_a_file_of_rejects_fails_without_scores_and_leaves_the_state_alone():
    write("bad.csv", ["user,item,rating\n", "u1,i1,4\n", *["u1,i1,good\n"] * 500])
    before = answer("replay ratings.csv --state state")
    result = run("replay bad.csv --state state --json", status=1)
    assert result.stdout == ""
    assert "500 of 501 rows were rejected" in result.stderr
    assert answer("inspect --state state")["events"] == before["events"]


@pytest.mark.parametrize("spell", [str, lambda t: datetime.fromtimestamp(t, UTC).isoformat(" ")])
def test_order_by_sorts_all_the_files_together(spell):
    header, *rows = lines("ratings.csv")
    rows = [f"{row.rpartition(',')[0]},{spell(float(row.rpartition(',')[2]))}\n" for row in rows]
    random.Random(0).shuffle(rows)
    write("one.csv", [header, *rows[:300], "u1,i1,3,31/01/2024\n"])
    write("two.csv", [header, *rows[300:]])
    assert answer("replay one.csv two.csv --order-by Timestamp") == answer("replay ratings.csv") | {
        "rejected": 1
    }
    assert "one.csv, line 302: timestamp is" in run("replay two.csv one.csv --order-by timestamp").stderr


def test_order_by_a_json_field_leaves_unstamped_items_first():
    events = list(map(json.loads, lines("events.jsonl")))
    items = [event for event in events if event["type"] == "item"]
    answers = [event | {"at": at} for at, event in enumerate(events) if event["type"] != "item"]
    write("reversed.jsonl", (json.dumps(event) + "\n" for event in items + answers[::-1]))
    assert answer("replay reversed.jsonl --order-by at") == answer("replay events.jsonl")


def test_flags_win_over_the_environment_and_that_over_a_file():
    write("model.toml", ['[choices]\nwindow = "none"\nseed = 1\n[ratings]\norder = 1\nseed = 1\n'])
    environment = {"STREAMPREF_RATINGS_ORDER": "3", "STREAMPREF_CHOICES_SEED": "2"}
    run(
        "replay votes.csv --items items.csv --state s --config model.toml --set seed=3 --controls size,speed",
        env=environment,
    )
    options = answer("inspect --state s")["options"]
    assert {"window": None, "seed": 3, "controls": ["size", "speed"]}.items() <= options["choices"].items()
    assert {"order": 3, "seed": 3}.items() <= options["ratings"].items()
    assert "ratings.order=3, not 2" in run("replay votes.csv --state s --set order=2", status=1).stderr


def test_an_empty_variable_sets_nothing_and_a_misspelt_one_is_refused():
    write("model.toml", ["[ratings]\norder = 1\n"])
    run("replay votes.csv --state s", env={"STREAMPREF_CONFIG": "model.toml", "STREAMPREF_RATINGS_ORDER": ""})
    assert answer("inspect --state s")["options"]["ratings"]["order"] == 1
    for line in ("replay votes.csv", "replay votes.csv --state s"):
        assert "no option 'windows'" in run(line, status=1, env={"STREAMPREF_CHOICES_WINDOWS": "5"}).stderr


def test_ids_stay_text_in_the_terminal():
    write("odd.csv", ["winner,loser\n", *["[bold]x[/] :smile:,\x1b[2Jy\n"] * 5, "\x1b[2J,\x1b[2J\n"])
    output = run("replay odd.csv").output
    assert "[bold]x[/] :smile:" in output
    assert "\\x1b[2Jy" in output
    assert "\x1b" not in output


def test_the_text_output_has_each_part():
    output = run("replay events.jsonl --test test.csv --report report.html").stdout
    for heading in ("log loss", "RMSE", "held-out choices", "Leaderboard", "Part-worths", "Segments"):
        assert heading in output
    assert "<html" in Path("report.html").read_text()
