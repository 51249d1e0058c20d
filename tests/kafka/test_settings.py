import pytest

from streampref import OptionError
from streampref.kafka import Connection, Settings

TABLE = {"bootstrap_servers": "127.0.0.1:1", "topics": ["events"], "group": "g", "state": "state"}


def test_flags_beat_the_environment_which_beats_the_file(monkeypatch):
    table = TABLE | {"shards": 2, "client": {"client_id": "file", "client_rack": "east"}}
    environment = {"KAFKA_SHARDS": "3", "KAFKA_GROUP": "env", "KAFKA_TOPICS": "a,b"}
    environment |= {"CLIENT_CLIENT_ID": "env", "CLIENT_SSL_CHECK_HOSTNAME": "false"}
    for name, value in (environment | {"CLIENT_SASL_PLAIN_PASSWORD": "007"}).items():
        monkeypatch.setenv(f"STREAMPREF_{name}", value)
    settings = Settings.load(table, group="flag", shards=None, client={"session_timeout_ms": "7000"})
    assert (settings.shards, settings.group, settings.topics) == (3, "flag", ["a", "b"])
    assert settings.client == {
        "client_id": "env",
        "client_rack": "east",
        "ssl_check_hostname": False,
        "sasl_plain_password": "007",
        "session_timeout_ms": 7000,
    }
    assert "007" not in repr(settings)
    assert Connection.load(table).bootstrap_servers == "127.0.0.1:1"


@pytest.mark.parametrize(
    "when", ["2026-03-01T12:00:00Z", "2026-03-01 13:00+01:00", "2026-03-01T12", 1772366400]
)
def test_a_start_time_in_any_form(when):
    assert Settings.load(TABLE, start_from=when).start() == 1772366400_000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"topcs": ["events"]}, "unknown Kafka setting 'topcs'"),
        ({"topics": ["no spaces"]}, "cannot name a topic"),
        ({"predictions_topic": "events"}, "two jobs"),
        ({"shards": 0}, "at least 1"),
        ({"shards": "many"}, "shards is wrong"),
        ({"start_from": "yesterday"}, "start_from must be"),
        ({"start_from": 1772366400_000}, "Unix seconds"),
        ({"bootstrap_servers": "kafka://host:port"}, "HOST:PORT"),
        ({"client": {"security.protocol": "SSL"}}, "kafka-python's names"),
        ({"bootstrap_servers": "host:99999"}, "HOST:PORT"),
        ({"client": {"security_protocol": "TLS"}}, "must be one of"),
        ({"client": {"security_protocol": "SASL_SSL"}}, "sasl_mechanism"),
        ({"client": {"ssl_cafile": "ca.pem"}}, "needs the security_protocol"),
        ({"client": {"security_protocol": "SSL", "ssl_cafile": "missing.pem"}}, "not a file"),
        ({"client": {"enable_auto_commit": True}}, "itself"),
        ({"client": {"session_timeout_ms": "soon"}}, "session_timeout_ms is wrong"),
    ],
)
def test_a_bad_setting_is_named(change, message):
    with pytest.raises(OptionError, match=message):
        Settings.load(TABLE | change)


def test_a_missing_setting_names_the_ways_to_give_it():
    with pytest.raises(
        OptionError, match=r"--bootstrap-servers.*\[kafka\].*STREAMPREF_KAFKA_BOOTSTRAP_SERVERS"
    ):
        Connection.load()
