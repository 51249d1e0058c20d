import shutil
import signal
from pathlib import Path

import pytest

from streampref import Learner
from streampref.cli import replaying
from streampref.events import text
from streampref.events.ledger.scan import tags
from streampref.snapshot import StateFolder
from tests.cli.conftest import answer, lines, run, write
from tests.cli.resuming import answers_of, checkpoint, events, rated, refusal, said, write_events
from tests.events import logs
from tests.events.logs import Log


def forget(user):
    return {"type": "forget", "user": user}


@pytest.mark.parametrize("order", ["", "--order-by timestamp"])
def test_a_state_learns_each_row_once_however_the_file_grows_or_moves(order):
    name = "ratings.csv" if order else "choices.csv"
    options = f"--items items.csv {order} --state state"
    whole = answer(f"replay {name} --items items.csv --state whole")
    write("part.csv", lines(name)[:400])
    answer(f"replay part.csv {options}")
    assert answer(f"replay {name} {options}") == whole
    assert answer(f"replay - part.csv {options}", input=Path(name).read_bytes()) == whole
    assert whole.items() <= answer("inspect --state state").items()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, "crash"])
def test_an_interrupted_replay_carries_on(monkeypatch, stop):
    whole = answer("replay events.jsonl --test test.csv --state whole")
    process_batch = Learner.process_batch

    def interrupted(learner, batch):
        predictions = process_batch(learner, batch)
        if learner.events > 1000 and stop == "crash":
            raise OSError("the machine is gone")
        if learner.events > 1000:
            signal.raise_signal(stop)
        return predictions

    with monkeypatch.context() as patched:
        patched.setattr(text, "BLOCK_BYTES", 20_000)
        patched.setattr(Learner, "process_batch", interrupted)
        patched.setattr(replaying, "CHECKPOINT_SECONDS", 0 if stop == "crash" else 60)
        run("replay events.jsonl --state state", status=1 if stop == "crash" else 128 + stop)
    assert 0 < answer("inspect --state state")["events"] < whole["events"]
    assert answer("replay events.jsonl --test test.csv --state state") == whole


@pytest.fixture
def log():
    return Log("named")


@pytest.mark.parametrize("second", ["forget.jsonl", "later.jsonl"])
@pytest.mark.parametrize("rewritten", [False, True])
def test_a_second_erasure_is_applied(second, rewritten):
    for day, name in enumerate(["forget.jsonl", second]):
        write_events("annabel.jsonl", *rated("annabel", day))
        events("annabel.jsonl")
        assert answers_of("annabel") == 5
        if rewritten or not Path(name).exists():
            write_events(name, forget("annabel"))
        assert events(name) == events(name) == 6 * (day + 1)
        assert b"annabel" not in checkpoint().path.read_bytes()


def test_an_erasure_of_a_user_with_the_same_tag_is_applied():
    users = [f"user{at}" for at in range(2000)]
    one, other, *_ = (user for user, tag in zip(users, tags(users), strict=True) if tag == 7)
    write_events("log.jsonl", *rated(one, 0), *rated(other, 1))
    events("log.jsonl")
    for user in (one, other):
        write_events("forget.jsonl", forget(user))
        events("forget.jsonl")
    assert (answers_of(one), answers_of(other), checkpoint().learner.events) == (0, 0, 12)


def test_an_erasure_that_is_written_again_is_applied_before_a_growing_log():
    for days in (1, 2):
        write_events("forget.jsonl", forget("ann"))
        write_events("log.jsonl", *rated("ann", 0), *rated("bob", 1)[: 5 * days - 5])
        events("forget.jsonl log.jsonl")
    assert (answers_of("ann"), answers_of("bob")) == (0, 5)


def test_what_a_consumer_learned_in_between_counts_too():
    write_events("bobby.jsonl", *rated("bobby", 0))
    write_events("forget.jsonl", forget("ann"))
    events("bobby.jsonl forget.jsonl")
    writer, saved = StateFolder(Path("state")).claim("consume")
    saved.learner.process_many([*rated("ann", 1), forget("bobby")])
    writer.write(saved.learner, saved.sources)
    events("forget.jsonl")
    assert answers_of("ann") == 0
    assert b"bobby" not in checkpoint().path.read_bytes()


def test_an_erasure_in_a_growing_log_is_applied_once():
    log = [*rated("ann", 0), forget("ann"), *rated("ann", 1)]
    for more in ([], rated("ann", 2), [forget("ann")]):
        write_events("log.jsonl", *(log := log + more))
        assert events("log.jsonl") == len(log)
        assert answers_of("ann") == {11: 5, 16: 10, 17: 0}[len(log)]


@pytest.mark.parametrize("names", [("stock.csv",) * 3, ("1.csv", "2.csv", "3.csv")])
def test_a_stock_table_that_goes_back_is_applied(names):
    for name, available in zip(names, (0, 1, 0), strict=True):
        write(name, ["item,available\n", f"i1,{available}\n"])
        events(f"votes.csv --items {name}")
        assert ("i1" in checkpoint().learner.choices.items()) == available


@pytest.mark.parametrize("rewritten", [False, True])
def test_the_same_command_twice_changes_nothing(rewritten):
    def write_all():
        write_events("a.jsonl", *rated("ann", 0), *rated("guest", 0))
        write_events("b.jsonl", *rated("ann", 1), *rated("guest", 1), *rated("bob", 1))
        write_events("forget.jsonl", forget("ann"))
        write_events("merge.jsonl", {"type": "merge", "old": "guest", "user": "cy"})
        write_events("last.jsonl", forget("u1"))
        logs.write("out.csv", "item,available\ni1,0\n")

    files = "a.jsonl forget.jsonl merge.jsonl b.jsonl last.jsonl"
    command = f"{files} --items out.csv --items items.csv --items out.csv --users users.csv"
    write_all()
    count, saved = events(command), checkpoint().path
    assert count == answer(f"replay {command}")["events"]
    if rewritten:
        write_all()
    assert (events(command), checkpoint().path) == (count, saved)
    assert [answers_of(user) for user in ("ann", "guest", "cy")] == [5, 5, 5]


def test_short_files_that_start_alike_with_other_timestamps_are_all_learned():
    votes = ["x,y", "y,z", "x,z", "z,y"]
    for day, size in enumerate((3, 3, 4)):
        rows = (f"{vote},2024-05-0{day + 1}T09:0{at}\n" for at, vote in enumerate(votes[:size]))
        write("today.csv", ["winner,loser,cast\n", *rows])
        count = events("today.csv")
    assert count == 10


def test_a_log_without_one_users_rows_has_nothing_new(log):
    write("log.csv", log.text(rows := log.rows(1000)))
    events("log.csv")
    write("log.csv", log.text([row for row in rows if row.user != rows[2].user]))
    assert events("log.csv") == 1000


def test_a_rolling_export_carries_on(log):
    rows = log.rows(6000)
    write("log.csv", log.text(rows[:5000]))
    events("log.csv")
    write("log.csv", log.text(rows[1000:]))
    assert events("log.csv") == 6000


def test_a_newest_first_export_carries_on(log):
    rows = log.rows(3100)
    for size in (3000, 3100):
        write("log.csv", log.text(rows[:size][::-1]))
        assert events("log.csv") == size


@pytest.mark.parametrize("order", ["", "--order-by when"])
def test_a_concatenation_carries_on_with_the_model_of_one_run(order):
    log = Log("named with times")
    rows = log.rows(2010)
    for name, part in (("1.csv", rows[:1000]), ("2.csv", rows[1000:2000]), ("all.csv", rows)):
        write(name, log.text(part))
    events(f"1.csv 2.csv 1.csv {order}")
    assert answer(f"replay all.csv {order} --state state") == answer("replay all.csv --state whole")


@pytest.mark.parametrize("row", [1010, 4])
@pytest.mark.parametrize("way_on", ["--doubtful skip", "--new log.csv:6002-"])
def test_a_corrected_row_is_refused_with_a_way_on(log, row, way_on):
    rows = log.rows(6000)
    for size in (1000, 6000):
        write("log.csv", log.text(rows[:size]))
        events("log.csv")
    rows[row - 1] = log.corrected(rows[row - 1])
    write("log.csv", log.text(rows := rows + log.rows(5)))
    message = refusal("votes.csv log.csv")
    assert f"log.csv: 1 of 6,005 rows (line {row + 1})" in message
    assert "--doubtful skip to take them as learned, and learn the 5 new rows (lines 6002-6006)" in message
    assert events(f"log.csv {way_on}") == events(f"log.csv {way_on}") == 6005
    write("log.csv", log.text(rows + log.rows(5)))
    assert events("log.csv") == 6010


def test_a_log_that_was_read_half_written_carries_on(log):
    start = log.text(log.rows(100))
    write("log.csv", [start, "u1,i1,4"])
    assert events("log.csv") == 101
    write("log.csv", [start, "u1,i1,4.5\nu2,i2,3\n"])
    assert "line 102: this row was learned before its end had been written" in said("log.csv")
    assert events("log.csv") == 102


def test_a_task_that_was_read_half_written_is_learned_once():
    write("part.csv", lines("tasks.csv")[:300])
    events("part.csv")
    assert events("tasks.csv") == 200


def test_a_users_table_that_brings_back_a_forgotten_user_says_so():
    write("users.csv", table := ["user,region\n", "annabel,east\n", "bob,west\n"])
    write_events("forget.jsonl", forget("annabel"))
    events("forget.jsonl --users users.csv")
    assert "forgotten" not in said("votes.csv --users users.csv")
    assert b"annabel" not in checkpoint().path.read_bytes()
    write("users.csv", [*table[:2], "cy,east\n", "bob,north\n"])
    assert "forgotten were added again with their features: 'annabel'." in said("votes.csv --users users.csv")


def test_a_file_that_really_is_new_is_learned_once_more(log):
    write("log.csv", log.text(log.rows(100)))
    shutil.copy("log.csv", "copy.csv")
    assert events("log.csv copy.csv") == 100
    assert events("copy.csv --new copy.csv") == events("copy.csv --new ./copy.csv") == 200
    logs.write("copy.csv", "".join(lines("log.csv")))
    assert "may be other answers" in refusal("copy.csv --new copy.csv")
    assert events("copy.csv --new copy.csv --doubtful learn") == 300
    piped = Path("log.csv").read_bytes()
    assert events("- --new -", input=piped) == events("- --new -", input=piped) == 400
    assert "must name one of the files" in said("log.csv --new copy.csv", status=None)


def test_a_short_file_of_anonymous_votes_is_not_guessed_at():
    logs.write("today.csv", "winner,loser\nx,y\n")
    assert events("today.csv") == events("today.csv") == 1
    assert events(Path("today.csv").rename("old.csv")) == 1
    logs.write("today.csv", "winner,loser\nx,y\ny,z\n")
    assert "may be other answers" in refusal("today.csv")
    assert events("today.csv --doubtful learn") == events("today.csv --doubtful learn") == 3


def test_many_files_are_learned_once_though_one_grows_meanwhile(log, monkeypatch):
    names = [f"day{day}.csv" for day in range(20)]
    for name in names:
        write(name, log.text(log.rows(20)))
    process_batch = Learner.process_batch

    def growing(learner, batch):
        write(names[-1], [*lines(names[-1]), f"u1,i{learner.events},3\n"])
        return process_batch(learner, batch)

    with monkeypatch.context() as patched:
        patched.setattr(Learner, "process_batch", growing)
        assert events(" ".join(names)) == 400
    assert events(" ".join(names)) == 420
    assert sum(file["events"] for file in answer("inspect --state state")["files"]) == 420


@pytest.mark.parametrize("content", ["", "user,item,rating\n", "user,item,rating\nu1,i1,good\n"])
def test_a_file_without_events_fails_as_it_does_without_a_state(content):
    events("votes.csv")
    write("empty.csv", [content])
    assert refusal("empty.csv") == " ".join(run("replay empty.csv", status=1).stderr.split())


def test_bad_lines_are_counted_once():
    rows = lines("ratings.csv")
    rows = [*rows[:50], "bad\n", *rows[50:99], "bad\n", *rows[99:], "bad\n"]
    for size in (101, 101, 200, -1, None, None):
        write("log.csv", rows[:size])
        summary = answer("replay log.csv --state state")
    assert summary == answer("replay log.csv --state whole")
