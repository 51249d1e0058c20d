"""OAUTHBEARER, against the broker's validator of unsigned tokens and a mock of a token endpoint."""

import base64
import json
import logging
import time
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from streampref import OptionError, SourceError
from streampref.kafka import Connection, clients, oauth
from tests.kafka.mock import serving
from tests.kafka.site import QUICK, events_in, ratings, running

SECRET = "a secret: only for the mock"
LOGIN = "Basic " + base64.b64encode(b"learner:a+secret%3A+only+for+the+mock").decode()
OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}


def unsigned(life):
    parts = {"alg": "none"}, {"sub": "learner", "iat": time.time() - 1, "exp": time.time() + life}
    return "".join(
        base64.urlsafe_b64encode(json.dumps(one).encode()).decode().rstrip("=") + "." for one in parts
    )


def named(**options):
    return OAUTH | {oauth.PREFIX + name: value for name, value in options.items()}


def at_endpoint(url, **changes):
    return named(**{"token_endpoint_url": url, "client_id": "learner", "client_secret": SECRET} | changes)


def consumer_of(site, client, **settings):
    client = QUICK | client | {"ssl_cafile": str(site.broker.certificate)}
    return site.consumer(bootstrap_servers=site.broker.secure_address, client=client, **settings)


def test_a_consumer_outlives_its_tokens_and_an_outage_of_the_endpoint(site, caplog):
    def answer(request, body):
        assert request.headers["authorization"] == LOGIN
        assert parse_qs(body.decode()) == {"grant_type": ["client_credentials"], "scope": ["kafka read"]}
        if len(given) == 2 and not failed:
            failed.append(True)
            return 503, b""
        given.append(unsigned(1.5))
        return 200, {"access_token": given[-1], "expires_in": 1.5}

    caplog.set_level(logging.DEBUG)
    given, failed = [], []
    site.send(ratings(20))
    with serving(answer) as url:
        consumer = consumer_of(site, at_endpoint(url, scope="kafka read"), until_idle=None)
        with running(consumer) as while_it_runs:
            while_it_runs(lambda: len(given) >= 3 and events_in(consumer) == 20)
            site.send_raw([*ratings(5), b"for the dead letters"])
            while_it_runs(lambda: events_in(consumer) == 25)
    assert len(site.read(f"{site.topic}.dead-letters")) == 1
    assert "Cannot renew the OAuth token" in caplog.text
    written = (
        caplog.text + repr(consumer.settings) + repr([p.read_bytes() for p in site.state.path.glob("*/*")])
    )
    assert not [secret for secret in (SECRET, LOGIN[6:], *given) if secret in written]


def test_a_token_file_is_read_for_each_connection(site):
    (file := site.folder / "token").write_text(unsigned(-10))
    site.send(ratings(20))
    consumer = consumer_of(site, named(token_file=file) | {"bootstrap_timeout_ms": 500})
    with pytest.raises(SourceError, match="SASL"):
        consumer.run()
    file.write_text(unsigned(600) + "\n")
    consumer = consumer_of(site, named(token_file=file, extensions="logicalCluster=one, pool=two"))
    assert consumer.run()["events"] == 20
    assert consumer.settings.tokens.extensions() == {"logicalCluster": "one", "pool": "two"}
    file.write_text("another")
    assert consumer.settings.tokens.token() == "another"


def test_a_token_is_reused_then_renewed_and_serves_through_an_outage_until_it_ends(monkeypatch):
    def token_at(now):
        monkeypatch.setattr(oauth, "time", SimpleNamespace(time=lambda: now))
        return tokens.token()

    answers = [(200, {"access_token": name, "expires_in": 100}) for name in ("first", "second")]
    with serving(lambda *_: answers.pop(0) if answers else (500, b"")) as url:
        tokens = oauth.tokens_for(at_endpoint(url))
        assert list(map(token_at, [0, 74, 76, 175])) == ["first", "first", "second", "second"]
        with pytest.raises(clients.RETRIABLE, match="status 500"):
            token_at(177)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, {"error": SECRET}), "status 401; check"),
        ((302, b"", ("location", "/elsewhere")), "status 302"),
        ((200, SECRET.encode()), "not a token in JSON"),
        ((200, {"access_token": "two\x01words"}), "holds no bearer token"),
    ],
)
def test_a_refusal_at_the_start_is_reported_at_once(broker, answer, cause):
    asked = []
    with serving(lambda request, _: asked.append(request.path) or answer) as url:
        connection = Connection(bootstrap_servers=broker.secure_address, client=at_endpoint(f"{url}/token"))
        with pytest.raises(SourceError, match=cause) as raised:
            clients.admin(connection)
    assert (asked, SECRET in str(raised.value)) == (["/token"], False)


@pytest.mark.parametrize(
    ("client", "cause"),
    [
        (OAUTH, "needs either"),
        (named(token_file="token", client_id="learner"), "needs either"),
        (named(token_file="token") | {"sasl_mechanism": "PLAIN"}, "needs sasl_mechanism=OAUTHBEARER"),
        (named(token_file="token", extensions="pool"), "NAME=VALUE"),
        (at_endpoint("https://id.example/token", client_secret=""), "client_secret"),
        (at_endpoint("file:///token"), "must be an https"),
        (at_endpoint("https://id.example/token", cafile="missing.pem"), "cafile"),
    ],
)
def test_settings_that_cannot_work_are_refused(client, cause):
    with pytest.raises(OptionError, match=cause):
        oauth.tokens_for(client)
