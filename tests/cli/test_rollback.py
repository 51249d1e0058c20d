"""`rollback` on the states of `replay`."""

import shutil
from pathlib import Path

import pytest

from streampref import Learner
from streampref.web.sources import SavedState
from tests.cli.conftest import answer, run
from tests.cli.resuming import answers_of, checkpoint, events, rated, said, write_events
from tests.ratings.streams import assert_same_state

ANN, GUEST = "ann@example", "guest-17"
FORGET, MERGE = {"type": "forget", "user": ANN}, {"type": "merge", "old": GUEST, "user": ANN}


def day(name, *users):
    return [event for user in users for event in rated(user, name)]


def learn(name, *rows):
    write_events(name, *rows)
    return events(name)


def rollback(options=""):
    return answer(f"rollback --state state {options}")


def assert_model_of(*rows):
    (learner := Learner()).process_many(rows)
    assert_same_state(checkpoint().learner, learner)


def files():
    return {path: path.read_bytes() for path in Path("state").rglob("*") if path.is_file()}


def on_disk(user):
    return any(user.encode() in data for data in files().values())


def test_a_bad_file_is_left_out_and_a_running_service_follows():
    first, last = day("mon", "bob", "cat"), day("wed", "bob", "dan")
    learn("mon.jsonl", *first)
    learn("tue.jsonl", *day("tue", "bot"))
    learn("wed.jsonl", *last)
    listed = rollback()["checkpoints"]
    assert [(one["checkpoint"], one["events"]) for one in listed] == [("1-1", 10), ("2-1", 15), ("3-1", 25)]
    served = SavedState("state")
    done = rollback(f"--to {listed[0]['written']}")
    assert (done["restored"], done["learn_again"]) == (listed[:1], ["tue.jsonl", "wed.jsonl"])
    served.reload()
    with served.reading() as learner:
        assert learner.events == 10
    assert events("mon.jsonl wed.jsonl") == 20
    assert_model_of(*first, *last)
    text = run("rollback --state state").stdout
    assert text.count("undone") == 2
    assert "copy of 1-1" in text


def test_lines_of_a_growing_log_are_passed_over_for_good_and_it_can_be_undone():
    first, bad, last = day("mon", "bob"), day("tue", "bot"), day("wed", "bob")
    learn("log.jsonl", *first)
    learn("log.jsonl", *first, *bad, *last)
    undo = rollback("--to 1-1 --skip-lines log.jsonl:6-15")["undo"]
    assert events("log.jsonl") == 5
    assert rollback(undo)["passed_over"] == []
    assert_model_of(*first, *bad, *last)
    rollback("--to 1-1 --skip-lines log.jsonl:6-10")
    rollback("--to 1-1")
    events("log.jsonl")
    events("log.jsonl")
    assert_model_of(*first, *last)
    assert learn("log.jsonl", *day("thu", "cat", "dan", "eve")) == 25


@pytest.mark.parametrize("skip", ["", "--skip-lines log.jsonl:26-26", "--skip-lines log.jsonl:21-27"])
def test_a_forgotten_user_and_their_guest_stay_forgotten_until_they_come_back(skip):
    first = day("mon", "bob", ANN, GUEST)
    learn("log.jsonl", *first)
    rest = [*day("tue", GUEST), *day("tue", ANN), MERGE, FORGET]
    learn("log.jsonl", *first, *rest)
    assert not on_disk(ANN) and not on_disk(GUEST)
    rollback(f"--to 1-1 {skip}")
    learn("log.jsonl", *first, *rest[:-2])
    assert not on_disk(ANN) and not on_disk(GUEST)
    learn("log.jsonl", *first, *rest, *day("wed", ANN, GUEST))
    assert [answers_of(user) for user in ("bob", ANN, GUEST)] == [5, 5, 5]
    for _ in range(2):
        rollback("--to 1-1")
        assert [answers_of(user) for user in ("bob", ANN, GUEST)] == [5, 0, 0]
        events("log.jsonl")
        assert [answers_of(user) for user in ("bob", ANN, GUEST)] == [5, 5, 5]


@pytest.mark.parametrize("erasures", ["", "forget.jsonl"])
def test_old_files_do_not_bring_a_user_back_and_new_ones_do(erasures):
    learn("mon.jsonl", *day("mon", "bob"))
    learn(f"{ANN}.jsonl", *day("tue", ANN, "cat"))
    learn("forget.jsonl", FORGET)
    learn("wed.jsonl", *day("wed", ANN))
    rollback("--to 1-1")
    events(f"{ANN}.jsonl")
    assert (answers_of(ANN), answers_of("cat")) == (0, 5)
    if erasures:
        events(erasures)
        events("wed.jsonl")
    learn("thu.jsonl", *day("thu", ANN))
    assert answers_of(ANN) == (10 if erasures else 5)


def test_an_id_that_is_forgotten_after_its_merge_stays_away_and_the_user_keeps_the_answers():
    learn("mon.jsonl", *day("mon", "bob", GUEST))
    learn("tue.jsonl", *day("tue", GUEST))
    learn("wed.jsonl", MERGE, *day("wed", GUEST), {"type": "forget", "user": GUEST})
    for _ in range(2):
        rollback("--to 1-1")
        for name in ("tue.jsonl", "wed.jsonl"):
            events(name)
            assert not on_disk(GUEST)
        assert (answers_of(ANN), checkpoint().learner.ratings.counts()["users"]) == (10, 2)


def test_a_file_name_goes_from_the_older_checkpoints_too():
    learn(f"{ANN}.jsonl", *day("mon", ANN))
    learn("forget.jsonl", FORGET)
    assert not on_disk(ANN)


@pytest.mark.parametrize("passed_over", [False, True])
def test_a_forget_after_a_rollback_takes_the_guest_of_a_merge_that_was_undone(passed_over):
    learn("mon.jsonl", *day("mon", "bob", GUEST))
    learn("tue.jsonl", MERGE, *day("tue", "cat"))
    learn("wed.jsonl", *day("wed", ANN, GUEST, "dan"))
    rollback("--to 1-1 --skip-lines tue.jsonl:1-1")
    if passed_over:
        events("tue.jsonl")
    assert answers_of(GUEST) == 5
    learn("forget.jsonl", FORGET)
    events("wed.jsonl")
    assert answers_of("dan") == 5
    assert not on_disk(ANN) and not on_disk(GUEST)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--to 7-1", "can be restored are 1-1, not 7-1"),
        ("--to 2020-01-01", "oldest checkpoint that can be restored"),
        ("--to 2999-01-01", "in the future"),
        ("--to yesterday", "is no time"),
        ("--skip-time 1h..", "only files"),
        ("--skip-lines mon.jsonl:1-2", "need --to"),
        ("--to 1-1 --skip-lines mon.jsonl:2-1", "lower number first"),
        ("--to 1-1 --skip-lines moon.jsonl:1-2", "has read: mon.jsonl"),
        ("--to 1-1 --dry-run", "Would restore"),
    ],
)
def test_a_mistake_changes_nothing(options, message):
    learn("mon.jsonl", *day("mon", "bob"))
    before = files()
    result = run(f"rollback --state state {options}", status=int("dry" not in options))
    assert message in " ".join(result.output.split())
    assert files() == before


def test_keep_is_remembered():
    for number, keep in enumerate(["--keep 2", "", ""]):
        write_events("log.jsonl", *day(f"day-{number}", f"user-{number}", "bob"))
        said(f"log.jsonl {keep}")
    assert [one["checkpoint"] for one in rollback()["checkpoints"]] == ["2-1", "3-1"]


def test_a_state_of_format_1_goes_back_to_where_it_was_upgraded():
    shutil.copytree(Path(__file__).parent / "format1" / "logs", "state")
    newest, before = checkpoint().path, checkpoint().learner.events
    shutil.copy(newest, newest.with_name("00000004-00000001.streampref"))
    assert [one["checkpoint"] for one in rollback()["checkpoints"]] == ["5-1"]
    assert learn("later.jsonl", *day("mon", ANN, "bob"), FORGET) == before + 11
    rollback("--to 5-1")
    assert events("later.jsonl") == before + 6
    assert not on_disk(ANN)
