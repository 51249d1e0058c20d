"""What is acknowledged is never lost, and what is forgotten is really gone."""

import json
import random
import re
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest

from simulate.live import Served, survive_kills
from streampref import journal
from streampref.core.errors import StateError
from streampref.events import Rating
from streampref.live.receiver import Receiver
from streampref.snapshot import StateFolder
from streampref.web.sources import SavedState
from tests.cli.conftest import answer, run
from tests.kafka.site import wait_for
from tests.live.conftest import assert_same, learning, on_disk, post, rating, saved


def merge(old, user):
    return {"type": "merge", "old": old, "user": user}


def forget(user):
    return {"type": "forget", "user": user}


def test_kills_under_concurrent_posts_lose_and_repeat_nothing(tmp_path):
    *_, sent, learned, verdict = survive_kills(tmp_path, kills=2, seed=1)
    assert sent == learned != "0" and verdict.endswith(": met")


def test_the_first_event_after_a_restart_is_learned_as_any_other(state):
    met = {"type": "interaction", "user": "ann", "item": "eel"}
    events = [met | {"item": {"id": "eel", "size": 1}}, *[met] * 3, met | {"user": "bob"}]
    post(state, events[:-1])
    post(state, events[-1])
    assert_same(saved(state), events)


def test_every_command_has_the_events_since_the_last_checkpoint(state, tmp_path):
    events = [rating(f"u{n % 5}", f"i{n % 3}", n % 4) for n in range(30)]
    post(state, events[:10])
    follower = SavedState(state)
    post(state, events[10:20], events[20], crash=True)
    for source in (follower, SavedState(state)):
        for _ in range(2):
            source.reload()
        with source.reading() as learner:
            assert_same(learner, events[:21])
    assert answer(f"inspect --state {state} --no-refresh")["events"] == 21
    assert "i2" in run(f"export --state {state} --user u0").stdout.partition("i1")[2]
    (file := tmp_path / "more.jsonl").write_text("\n".join(map(json.dumps, events[21:25])))
    assert answer(f"replay {file} --state {state} --scores-only")["events"] == 25
    post(state, events[25:], crash=True)
    assert_same(saved(state), events)


def test_a_plain_serve_follows_the_journal_between_checkpoints(state):
    with learning(state) as (_, client):
        follower, events = SavedState(state), []
        for user in ("ann", "bob"):
            events.append(rating(user))
            client.post("/events", json=events[-1])
            follower.reload()
            with follower.reading() as learner:
                assert_same(learner, events)


def test_a_second_process_is_refused_and_the_first_goes_on(state, tmp_path):
    (file := tmp_path / "more.jsonl").write_text(json.dumps(rating("bob")))
    with learning(state) as (_, client):
        for command in ("serve --learn --http 0", f"replay {file}"):
            assert "is running on" in run(f"{command} --state {state}", status=1).stderr
        assert client.post("/events", json=rating("ann")).is_success
    with pytest.raises(StateError, match=r"ratings\.order"), Receiver(state, {"ratings": {"order": 3}}):
        pass
    post(state, rating("cy"))
    assert_same(saved(state), [rating("ann"), rating("cy")])


def test_it_is_not_ready_once_it_is_stopping(state):
    with learning(state) as (receiver, client):
        receiver.stop()
        assert [client.get(path).text for path in ("/live", "/ready")] == ["ok", "not ready"]
        wait_for(lambda: client.post("/events", json=[]).status_code == 503, pause=0.005)


def test_on_a_full_disk_it_refuses_events_answers_queries_and_goes_on_when_there_is_room(tmp_path):
    def limit_files_to(size):
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def problem():
        return served.process.health()["problem"]

    events = [rating(f"u{n}") for n in range(3000)]
    with closing(Served(tmp_path, "--checkpoint-events", 3000)) as served:
        served.ask("/events", json.dumps(events[0]).encode())
        limit_files_to(150_000)
        with pytest.raises(RuntimeError, match=r"503.*nothing was learned.*has room"):
            served.ask("/events", json.dumps(events[1:]).encode(), "key")
        assert "cannot write the journal" in problem()
        assert b"eel" in served.ask("/rank")[0] and served.ask("/ready")[0] == b"ok"
        limit_files_to(resource.RLIM_INFINITY)
        assert served.ask("/events", json.dumps(events[1:]).encode(), "key") == (
            b'{"offset": 1, "events": 2999}',
            False,
        )
        assert problem() is None
        served.process.terminate()
    assert_same(saved(tmp_path / "state"), events)


def test_a_checkpoint_that_fails_is_a_problem_until_one_succeeds_and_loses_nothing(state, monkeypatch):
    def no_room(*_):
        raise StateError("no room")

    monkeypatch.setattr("streampref.live.receiver._RETRY_SECONDS", 0.01)
    with learning(state, checkpoint_events=1) as (receiver, client):
        with monkeypatch.context() as patch:
            patch.setattr("streampref.snapshot.container.write", no_room)
            client.post("/events", json=rating("ann"))
            wait_for(lambda: receiver.status()["problem"] == "no room", pause=0.005)
            assert client.post("/events", json=rating("bob")).is_success
            assert saved(state).events == 2
        wait_for(lambda: receiver.status()["healthy"], pause=0.005)


def test_a_forgotten_user_and_their_guests_leave_every_file_while_it_runs_and_no_restart_differs(state):
    before = [
        rating(user, "egg", 2) for user in ("first-guest", "second-guest", "ann@example", 123454321, "bob")
    ]
    before += [
        merge("first-guest", "second-guest"),
        rating("shared"),
        merge("shared", "bob"),
        rating("shared"),
    ]
    before += [merge("second-guest", "ann@example"), merge("shared", "ann@example")]
    forgets = [forget("ann@example"), forget("123454321"), rating("cy")]
    gone = ("first-guest", "second-guest", "ann@example", "123454321")
    post(state, before[:2], *before[2:])
    post(state, forgets, crash=True)
    assert all(on_disk(state, user) for user in gone)
    assert_same(saved(state), before + forgets)
    with learning(state, crash=True) as (_, client):
        wait_for(lambda: not any(on_disk(state, user) for user in gone), 20, pause=0.02)
        client.post("/events", json=rating("ann@example"))
    assert_same(saved(state), [*before, *forgets, rating("ann@example")])
    run(f"rollback --state {state} --to 1-1")
    assert_same(saved(state), [before[4], *before[6:8], rating("cy"), rating("ann@example")])


def test_dropping_old_events_leaves_no_stale_copy_of_those_that_are_erased_later(tmp_path, monkeypatch):
    monkeypatch.setattr("streampref.journal.tidying._PAUSE_SECONDS", 0)
    chance, marks = random.Random(0), [0]

    def entry(user):
        body = json.dumps([rating(user) | {"note": f" {user}" * chance.choice([0, 2, 20, 90])}]).encode()
        return journal.Entry(
            body, 1, journal.named_in([Rating(user=user, item=0, rating=0)]), False, None, None
        )

    with closing(journal.Journal(tmp_path)) as writer:
        for turn in range(60):
            entries = [entry(f"<{turn}>") for _ in range(chance.randrange(1, 40))]
            writer.append(marks[-1], entries)
            marks.append(marks[-1] + len(entries))
            writer.mark(marks[-1])
            journal.tidy(tmp_path, marks[max(turn - 1, 0)], 0, [f"<{turn - 1}>"])
            data = b"".join(path.read_bytes() for path in tmp_path.iterdir())
            assert set(re.findall(rb"<(\d+)>[ \"]", data)) == {b"%d" % turn}
        assert journal.span(tmp_path) == range(marks[-3], marks[-1])
        assert len(data) < 150_000


def test_keys_are_dropped_after_a_day(state, monkeypatch):
    def keys():
        with closing(sqlite3.connect(state / "shard-0-of-1/journal.sqlite")) as db:
            return db.execute("SELECT count(*) FROM keys").fetchone()[0]

    with learning(state) as (_, client):
        client.post("/events", json=rating("ann"), headers={"Idempotency-Key": "order-of-ann"})
    assert keys() == 1 and not on_disk(state, "order-of-ann")
    monkeypatch.setattr("streampref.journal.tidying.KEY_SECONDS", 0)
    post(state)
    assert keys() == 0


def test_a_journal_that_is_damaged_or_does_not_fit_is_named_and_can_be_moved_away(state, tmp_path):
    post(state, rating("ann"), keep="1")
    shutil.copytree(state, backup := tmp_path / "backup")
    post(state, rating("bob"))
    post(state, rating("cy"), crash=True)
    file = backup / "shard-0-of-1/journal.sqlite"
    shutil.copy(state / "shard-0-of-1/journal.sqlite", file)
    with pytest.raises(StateError, match="lacks the events from offset 1"):
        StateFolder(backup).read()
    file.write_bytes(b"garbage" * 1000)
    assert "move it away" in run(f"inspect --state {backup}", status=1).stderr
    file.unlink()
    post(backup, rating("dan"), crash=True)
    assert_same(saved(backup), [rating("ann"), rating("dan")])
