"""`rollback` on the states of `serve --learn`."""

import json
import time

import pytest

from streampref import StateError, journal
from streampref.web.sources import SavedState
from tests.cli.conftest import answer, run
from tests.kafka.site import wait_for
from tests.live.conftest import assert_same, learning, on_disk, post, rating, saved

ANN, GUEST = "ann@example", "guest-17"
FORGET, MERGE = {"type": "forget", "user": ANN}, {"type": "merge", "old": GUEST, "user": ANN}


@pytest.mark.parametrize("by_time", [False, True])
def test_passing_over_the_poison_gives_the_model_of_the_clean_stream(state, by_time):
    clean = [rating(f"u{n % 9}", f"i{n % 4}", n % 5) for n in range(60)]
    poison = [rating("bot", "i1", 1000)] * 10
    post(state, clean[:20])
    with learning(state) as (_, client):
        moments = []
        for events in (clean[20:30], poison, clean[30:50]):
            client.post("/events", json=events)
            time.sleep(0.003)
            moments.append(time.time())
            time.sleep(0.003)
        skip = f"--skip-time {moments[0]}..{moments[1]}" if by_time else "--skip-offsets 30-39"
        assert "is running" in run(f"rollback --state {state} {skip}", status=1).output
    served = SavedState(state)
    done = answer(f"rollback --state {state} {skip}")
    assert (done["restored"][0]["offsets"], done["passed_over"]) == (
        {"journal": 20},
        ["offsets 30-39 of the journal"],
    )
    served.reload()
    with served.reading() as learner:
        assert_same(learner, clean[:50])
    post(state, clean[50:])
    assert_same(saved(state), clean)
    run(f"rollback --state {state} {done['undo']}")
    assert_same(saved(state), [*clean[:30], *poison, *clean[30:]])


@pytest.mark.parametrize("crash", [False, True])
def test_a_forget_that_is_passed_over_still_takes_the_user_and_their_guest(state, crash):
    post(state, [rating(ANN), rating(GUEST), rating("bob")])
    post(state, [rating(GUEST), rating("bot"), MERGE, FORGET, rating(ANN, "egg")], crash=crash)
    assert on_disk(state, GUEST) == crash
    run(f"rollback --state {state} --skip-offsets 4-6")
    post(state)
    assert [saved(state).ratings.answers_of(user) for user in (ANN, GUEST, "bob", "bot")] == [1, 0, 1, 0]
    assert not on_disk(state, GUEST)


def test_a_forget_from_a_file_reaches_the_journal(state, tmp_path):
    post(state, [rating(ANN), rating("bob")])
    post(state, [rating(GUEST), {"type": "forget", "user": GUEST}], crash=True)
    (file := tmp_path / "forget.jsonl").write_text(json.dumps(FORGET))
    run(f"replay {file} --state {state} --scores-only")
    assert not on_disk(state, ANN) and not on_disk(state, GUEST)
    run(f"rollback --state {state} --to 1-1")
    assert_same(saved(state), [rating("bob")])


def test_the_journal_keeps_only_what_the_oldest_checkpoint_needs(state):
    for _ in range(3):
        post(state, [rating("bob")] * 10, keep="2")
    assert journal.span(state / "shard-0-of-1") == range(20, 30)
    assert "no kept checkpoint" in run(f"rollback --state {state} --skip-time 1h..", status=1).output


@pytest.mark.parametrize(("skip", "answers"), [("--to 1-2", 2), ("--skip-offsets 3-3", 0)])
def test_a_guest_s_answers_stay_the_user_s_when_the_id_is_forgotten_after_the_merge(state, skip, answers):
    post(state, [rating(GUEST), rating("bob")])
    post(state, [rating(GUEST, "egg"), MERGE, {"type": "forget", "user": GUEST}])
    assert not any(GUEST.encode() in path.read_bytes() for path in state.glob("*/*.streampref"))
    run(f"rollback --state {state} {skip}")
    model = saved(state).ratings
    assert (model.answers_of(ANN), model.counts()["users"]) == (answers, 1 + bool(answers))
    post(state, *[FORGET] * bool(answers))
    assert not on_disk(state, GUEST)


def test_a_request_that_was_passed_over_can_be_sent_again_under_its_key(state):
    def send(*users):
        with learning(state) as (_, client):
            for user in users:
                client.post(
                    "/events", json=rating(user), headers={"Idempotency-Key": user}
                ).raise_for_status()

    send("bob", ANN, "cat")
    post(state, FORGET, keep="9")
    run(f"rollback --state {state} --skip-offsets 1-2")
    send("bob", ANN, "cat", "cat")
    assert_same(saved(state), [rating("bob"), rating("cat")])


def test_an_erasure_that_fails_is_tried_again_without_another_checkpoint(state, monkeypatch):
    def busy(*arguments, **options):
        monkeypatch.setattr(journal, "tidy", tidy)
        raise StateError("another program is reading")

    tidy = journal.tidy
    monkeypatch.setattr(journal, "tidy", busy)
    monkeypatch.setattr("streampref.snapshot.eraser._RETRY_SECONDS", 0.01)
    with learning(state, checkpoint_events=2) as (_, client):
        client.post("/events", json=[rating(ANN), FORGET])
        wait_for(lambda: not on_disk(state, ANN), 10, pause=0.02)
