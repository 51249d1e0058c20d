"""`POST /events`: what is learned, what is refused, and who may."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from streampref import Learner
from streampref.core.errors import EventError, OptionError
from streampref.live import inbox
from streampref.live.receiver import Receiver
from streampref.simulation import simulate
from streampref.snapshot import StateFolder
from streampref.web.service import start
from streampref.web.sources import InMemory
from tests.cli.conftest import run
from tests.kafka.site import wait_for
from tests.live.conftest import assert_same, learning, rating, saved, taught

JSON = {"Content-Type": "application/json"}


def key(text):
    return {"Idempotency-Key": text}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_posts_of_any_size_give_the_model_of_their_events_and_the_next_query_sees_them(state):
    events = list(simulate("mixed", events=1500, users=30, items=20, features=2))
    with learning(state, checkpoint_events=700) as (receiver, client):
        for first, end in [(0, 1), (1, 1), (1, 900), (900, len(events) - 1)]:
            answer = client.post("/events", json=events[first:end])
            assert answer.json() == {"offset": first, "events": end - first}
        assert client.post("/events", json=events[-1]).json() == {"offset": len(events) - 1, "events": 1}
        ranked = client.get("/rank", params={"user": events[-1]["user"]}).json()["items"]
        assert [tuple(line.values()) for line in ranked] == taught(events).rank(
            events[-1]["user"], k=10, scores=True
        )
        assert client.get("/health").json()["healthy"]
        assert receiver.data() == ["events posted over HTTP"]
    assert_same(saved(state), events)


def test_a_bad_event_is_refused_with_its_place_and_cause_and_takes_its_request_with_it(state):
    same = {"type": "choice", "a": {"id": "x", "size": 1}, "b": {"id": "x", "size": 1.0}, "choice": "a"}
    bad = [
        (rating("ann", stars="many"), "rating"),
        (rating("ann", stars=1e13), "beyond the limit"),
        (None, "not null"),
        ([rating("ann")], "an event is an object"),
        (same, "the same item"),
        ({"type": "pick", "chosen": "x", "among": ["y", "z"]}, "not among"),
        ({"type": "forget", "user": ""}, "user id"),
        ({"type": "item", "item": "x", "features": {"size": {"cm": 3}}}, "size"),
    ]
    with learning(state) as (_, client):
        for event, cause in bad:
            answer = client.post("/events", json=[*[rating("bob")] * 70, event, None], headers=key("k"))
            assert (answer.status_code, answer.json()["index"]) == (422, 70)
            assert cause in answer.json()["detail"]
        deep = json.dumps(rating("ann") | {"note": 0}).replace("0", "[" * 900 + "]" * 900)
        for body in ("", "[{", "{}\n{}", deep.replace("[", "[" * 50).replace("]", "]" * 50)):
            answer = client.post("/events", content=body, headers=JSON)
            assert answer.status_code == 422 and "one JSON event or an array" in answer.json()["detail"]
        assert client.post("/events", json=rating("cy"), headers=key("k")).json()["offset"] == 0
    assert_same(saved(state), [rating("cy")])


@pytest.mark.parametrize("failure", [EventError, ZeroDivisionError])
def test_a_request_that_the_model_fails_on_half_way_is_taken_back(state, monkeypatch, failure):
    def merge_user(*_):
        raise failure("not now")

    monkeypatch.setattr(Learner, "merge_user", merge_user)
    request = [rating("bob"), rating("cy"), {"type": "merge", "old": "bob", "user": "cy"}]
    with learning(state, crash=True) as (receiver, client):
        client.post("/events", json=rating("ann"))
        answer = client.post("/events", json=request, headers=key("k"))
        assert answer.status_code == 422 and "not now" in answer.json()["detail"]
        assert answer.json().get("index") == (2 if failure is EventError else None)
        assert client.post("/events", json=rating("dan"), headers=key("k")).is_success
        with receiver.reading() as learner:
            assert_same(learner, [rating("ann"), rating("dan")])
    assert_same(saved(state), [rating("ann"), rating("dan")])


def test_a_key_is_learned_once_among_concurrent_retries_and_after_a_restart_for_a_day(state, monkeypatch):
    def post(users=("ann", "bob")):
        return client.post("/events", json=list(map(rating, users)), headers=key("order 1"))

    with learning(state, crash=True) as (receiver, client), ThreadPoolExecutor(6) as pool:
        with receiver.reading():  # so that the retries wait together, behind another request
            pool.submit(client.post, "/events", json=rating("cy"))
            wait_for(lambda: receiver.inbox.requests == 1, pause=0.005)
            retries = [pool.submit(post) for _ in range(5)]
            wait_for(lambda: receiver.inbox.requests == 6, pause=0.005)
        answers = [retry.result() for retry in retries]
    assert [answer.json() for answer in answers] == [{"offset": 1, "events": 2}] * 5
    assert sum("idempotent-replayed" in answer.headers for answer in answers) == 4
    with learning(state) as (_, client):
        assert post().json() == {"offset": 1, "events": 2}
        other = post(["dan"])
        assert other.status_code == 422 and "another body" in other.json()["detail"]
        assert client.post("/events", json=rating("dan"), headers=key("k" * 256)).status_code == 422
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 23.9 * 3600)
        assert post().json()["offset"] == 1
        monkeypatch.setattr(time, "time", lambda: now() + 24.1 * 3600)
        assert post().json()["offset"] == 3
    assert saved(state).events == 5


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 3), ("MAX_BYTES", 200)])
def test_under_overload_it_answers_429_at_once_and_learns_only_what_it_took(state, monkeypatch, limit, value):
    monkeypatch.setattr(inbox, limit, value)
    with learning(state) as (receiver, client), ThreadPoolExecutor(3) as pool:
        with receiver.reading():
            taken = [pool.submit(client.post, "/events", json=rating("ann")) for _ in range(3)]
            wait_for(lambda: client.get("/health").json()["lag"] == 3, pause=0.005)
            refused = client.post("/events", json=[rating("bob")] * 50_000, headers={"Connection": "close"})
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert all(post.result().is_success for post in taken)
        assert client.post("/events", json=rating("cy")).is_success
    assert_same(saved(state), [*[rating("ann")] * 3, rating("cy")])


def test_a_client_that_stalls_loses_its_place(state, monkeypatch):
    monkeypatch.setattr("streampref.web.posting._UPLOAD_SECONDS", 0.05)
    head = b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 99"
    with learning(state) as (receiver, client):
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as stalled:
            stalled.sendall(head + b"\r\n\r\n[")
            assert stalled.recv(100).startswith(b"HTTP/1.1 408")
        assert receiver.inbox.requests == 0
        assert client.post("/events", content=iter([b"[", b"]"]), headers=JSON).is_success
        assert client.post("/events", content=b" " * (5 << 20), headers=JSON).status_code == 413


def test_neither_token_does_the_other_s_job_and_the_probes_need_none(state):
    with learning(state, "read", "write") as (_, client):
        for path in ("/events", "/events%0A"):
            for headers in ({}, bearer("read")):
                assert client.post(path, json=rating("ann"), headers=headers).status_code == 401
        assert client.post("/events", json=rating("bob"), headers=bearer("write")).is_success
        for path in ("/rank", "/health", "/metrics"):
            assert client.get(path, headers=bearer("write")).status_code == 401
        assert client.get("/rank", headers=bearer("read")).is_success
        for path in ("/live", "/ready"):
            assert client.get(path, headers={"Host": "balancer.test"}).text == "ok"
            assert client.head(path).status_code == 200
    with learning(state, write_token="write") as (_, client):
        assert client.get("/rank").is_success
        assert client.post("/events", json=rating("ann")).status_code == 401
    assert_same(saved(state), [rating("bob")])


def test_writing_is_never_open_where_reading_is_not(state, monkeypatch):
    with pytest.raises(OptionError, match="STREAMPREF_WRITE_TOKEN"):
        start(Receiver(state), port=0, token="read")
    command = ["serve", "--learn", "--http", "0", "--state", str(state)]
    monkeypatch.setenv("STREAMPREF_TOKEN", "same")
    assert "needs another to write" in run(command, status=1).stderr
    monkeypatch.setenv("STREAMPREF_WRITE_TOKEN", "same ")
    assert "must differ" in run(command, status=1).stderr
    assert not state.exists()


def test_without_a_token_no_request_from_another_site_is_learned(state):
    body = json.dumps(rating("ann"))
    with learning(state) as (_, client):
        for headers, status in [
            ({"Content-Type": "text/plain"}, 415),
            ({}, 415),
            (JSON | {"Origin": "http://other.test"}, 403),
            (JSON | {"Origin": "null"}, 403),
            (JSON | {"Sec-Fetch-Site": "same-site"}, 403),
            (JSON | {"Host": "other.test", "Sec-Fetch-Site": "same-origin"}, 403),
        ]:
            assert client.post("/events", content=body, headers=headers).status_code == status
    assert saved(state).events == 0


def test_a_service_that_does_not_learn_says_which_does(state):
    with start(InMemory(Learner()), port=0) as service:
        answer = httpx.post(f"{service.url}/events", json=rating("ann"), trust_env=False)
    assert answer.status_code == 404 and "serve --learn" in answer.json()["detail"]
    assert (
        "--set needs --learn" in run(["serve", "--state", str(state), "--set", "window=9"], status=1).stderr
    )


def test_a_user_can_be_exported_whatever_was_posted_in_a_field_that_is_ignored(state):
    note = b'["\xff", 1e999, %b, 7]' % (b"9" * 5000)
    with learning(state) as (_, client):
        body = json.dumps(rating("ann") | {"note": 0}).encode().replace(b"0", note)
        assert client.post("/events", content=body, headers=JSON).is_success
        (posted,) = client.get("/export-user?user=ann").json()["journal"]
    assert posted["event"]["note"] == ["\ufffd", "1e999", "9" * 5000, 7]


def test_an_id_that_utf_8_cannot_hold_can_be_exported_and_forgotten_beside_a_journal(state):
    user = "\ud800"
    with learning(state) as (_, client):
        client.post("/events", json=rating("ann")).raise_for_status()
        exported = client.post("/export-user", content=json.dumps({"user": user}), headers=JSON)
    assert exported.json() == {"user": user, "known": False}
    writer, checkpoint = StateFolder(state).claim()
    checkpoint.learner.process_many([rating(user), {"type": "forget", "user": user}])
    writer.write(checkpoint.learner, checkpoint.sources)
    writer.close()
    assert (saved(state).events, saved(state).ratings.answers_of(user)) == (3, 0)
