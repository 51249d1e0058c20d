"""A worker that makes no progress is never healthy."""

import json
import threading
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import msgspec
import pytest

from streampref import EventError
from streampref.kafka import health
from streampref.kafka.transforms import is_outage
from streampref.web.service import start
from tests.kafka.broker import HOST, free_ports
from tests.kafka.site import events_in, learned, ratings, running, wait_for
from tests.web.test_queries import metrics


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(health.Health, "STALL_SECONDS", 1.0)


def says(consumer, words):
    status = consumer.status()
    return not status["healthy"] and words in status["problem"]


def test_events_behind_an_open_transaction_count_as_lag(site, impatient):
    site.create()
    consumer = site.consumer()
    with site.producer(transactional_id=site.topic) as producer, ThreadPoolExecutor(1) as pool:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(site.topic, b"never committed").get()
        site.send(ratings(499))
        run = pool.submit(consumer.run)
        try:
            wait_for(lambda: run.done() or says(consumer, "open transaction"))
            assert (run.done(), consumer.status()["lag"]) == (False, 500)
        finally:
            producer.abort_transaction()
        assert run.result()["events"] == 499


def test_a_worker_that_is_stuck_in_a_callback_is_unhealthy(site, impatient):
    site.send(ratings(10))
    release = threading.Event()
    with running(consumer := site.consumer(lambda *_: release.wait(), until_idle=None)) as while_it_runs:
        try:
            while_it_runs(lambda: says(consumer, "stuck"))
        finally:
            release.set()
        while_it_runs(lambda: consumer.status()["healthy"])


def test_a_worker_that_the_group_keeps_waiting_is_unhealthy(site, impatient):
    site.send(ratings(10))
    with running(consumer := site.consumer(until_idle=None)) as while_it_runs:
        while_it_runs(lambda: consumer.status()["healthy"])
        other = site.worker("--client", "session_timeout_ms=5000")
        wait_for(lambda: "Standing by" in other.log)
        other.kill()  # the next rebalance waits for its session to end
        site.worker()
        while_it_runs(lambda: says(consumer, "waiting to join"))
        while_it_runs(lambda: consumer.status()["healthy"])


class Registry(BaseHTTPRequestHandler):
    """It is overloaded at first and now and then, and knows only one schema."""

    asked = 0

    def do_GET(self):
        type(self).asked += 1
        self.send_response(503 if self.asked % 200 == 1 else 200 if self.path == "/1" else 404)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def test_a_transform_that_cannot_reach_its_registry_waits_and_loses_nothing(site, caplog):
    def transform(message):
        fields = json.loads(message)
        client.get(f"http://{HOST}:{port}/{fields.pop('schema')}").raise_for_status()
        return fields

    (port,), stream = free_ports(1), [event | {"schema": 1} for event in ratings(500)]
    site.send_raw([*stream[:250], stream[0] | {"schema": 2}, *stream[250:]])
    consumer = site.consumer(transform=transform, until_idle=None)
    with httpx.Client(trust_env=False) as client, running(consumer) as while_it_runs:
        while_it_runs(lambda: says(consumer, "the transform raised ConnectError"))
        assert consumer.status()["lag"] == 501
        with HTTPServer((HOST, port), Registry) as registry:
            threading.Thread(target=registry.serve_forever, args=[0.01]).start()
            try:
                while_it_runs(lambda: consumer.status()["lag"] == 0 and consumer.status()["healthy"])
            finally:
                registry.shutdown()
    assert site.state.newest().learner.summary() == learned(ratings(500)).summary() | {"rejected": 1}
    (letter,) = site.read(f"{site.topic}.dead-letters")
    assert (letter["offset"], "404" in letter["reason"]) == (250, True)
    assert "503" in caplog.text


def raised_from(error, cause):
    error.__cause__ = cause
    return error


class OperationalError(Exception):
    """As the database drivers name it."""


@pytest.mark.parametrize(
    ("error", "outage"),
    [
        (ConnectionError(), True),
        (TimeoutError(), True),
        (OSError(113, "No route to host"), True),
        (urllib.error.URLError("no such host"), True),
        (urllib.error.HTTPError("", 502, "", None, None), True),
        (OperationalError(), True),
        (raised_from(ValueError("no schema"), ConnectionResetError()), True),
        (raised_from(EventError("its link is dead"), ConnectionResetError()), False),
        (urllib.error.HTTPError("", 404, "", None, None), False),
        (OSError("Invalid data stream"), False),
        (FileNotFoundError(2, "No such file", "schema-7.json"), False),
        (KeyError("stars"), False),
        (msgspec.DecodeError(), False),
        (Exception("the caller's own"), False),
    ],
    ids=repr,
)
def test_an_outage_is_told_from_a_bad_message(error, outage):
    assert is_outage(error) == outage


def test_counters_never_fall_as_shards_come_and_go(site):
    site.send(ratings(1000), partitions=2)
    consumer = site.consumer(shards=2, until_idle=None)
    with (
        start(consumer, port=0) as service,
        httpx.Client(base_url=service.url, trust_env=False, timeout=120) as client,
        running(consumer) as while_it_runs,
    ):

        def counters():
            return {
                key: value
                for key, value in metrics(client).items()
                if key[0].endswith("_total") and "process" not in key[0]
            }

        def assert_unchanged_since(before):
            # What another shard shares may come late, and bring a refresh.
            now, refreshes = counters(), ("refreshes_total", "recommender")
            assert now[refreshes] >= before[refreshes]
            assert now == before | {refreshes: now[refreshes]}

        while_it_runs(lambda: events_in(consumer) == 1000)
        before = counters()
        assert (before["events_total",], before["answers_total", "ratings"]) == (1000, 1000)
        other = site.worker("--shards", 2)
        while_it_runs(lambda: len(consumer.status()["shards"]) == 1)
        assert_unchanged_since(before)
        assert metrics(client)["state_events",] < 1000
        other.terminate()
        while_it_runs(lambda: len(consumer.status()["shards"]) == 2)
        assert_unchanged_since(before)
        site.send(ratings(10))
        while_it_runs(lambda: counters()["events_total",] == 1010)


def test_a_misspelt_control_is_named_once_and_counted(site, caplog):
    def votes(count):
        sides = {"a": {"id": "x", "length": 9, "bold": 1}, "b": {"id": "y", "length": 2, "bold": 0}}
        return [{"type": "choice", **sides, "choice": "a"}] * count

    def warnings():
        return [line for line in caplog.messages if "no feature" in line]

    model = {"choices": {"controls": ["lenght", "bold"]}}
    site.send([{"type": "item", "item": "x", "features": {"size": 1}}, *votes(999)])
    assert (site.consume(model=model)["events"], warnings()) == (1000, [])
    consumer = site.consumer(model=model, until_idle=None)
    with running(consumer) as while_it_runs, start(consumer, port=0) as service:
        site.send(votes(1))
        while_it_runs(warnings)
        site.send(votes(5))
        while_it_runs(lambda: consumer.totals()["events",] == 6)
        with httpx.Client(base_url=service.url, trust_env=False) as client:
            assert metrics(client)["unmatched_options",] == 1
    [warning] = warnings()
    assert "'lenght'" in warning
    assert warning.endswith("did you mean 'length'?")
