"""What to read, where the state goes and how to reach the brokers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from datetime import datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
from kafka import KafkaConsumer, KafkaProducer

from streampref.core.errors import OptionError
from streampref.events.times import unix_seconds
from streampref.kafka import oauth
from streampref.live.shard import CHECKPOINT_EVENTS, CHECKPOINT_SECONDS
from streampref.settings import load_section, variable
from streampref.snapshot.thinning import Keep

_CLIENT_DEFAULTS = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | dict.fromkeys(oauth.SETTINGS)
# The delivery guarantee, or the routing of users, depends on each of these.
_RESERVED = {
    *("acks", "allow_auto_create_topics", "auto_offset_reset", "bootstrap_servers", "enable_auto_commit"),
    *("group_id", "isolation_level", "partition_assignment_strategy", "partitioner", "transactional_id"),
    *("key_deserializer", "key_serializer", "value_deserializer", "value_serializer", "api_version"),
}
_REQUIRED = {
    "bootstrap_servers": "--bootstrap-servers",
    "topics": "--topic",
    "group": "--group",
    "state": "--state",
}
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_SECRETS = {
    "sasl_plain_password",
    "sasl_oauthbearer_client_secret",
    "ssl_password",
    "proxy_url",
    "socks5_proxy",
}


class _Secret(str):
    """Hides itself where settings are printed, as kafka-python does in its debug log."""

    def __repr__(self) -> str:
        return "'***'"


@dataclass(frozen=True, kw_only=True)
class Connection:
    """How to reach the brokers.

    Parameters
    ----------
    bootstrap_servers
        `HOST:PORT`, or several separated by commas.
    client
        kafka-python's settings, such as `security_protocol`, `ssl_cafile` and `sasl_plain_password`, and
        those for OAUTHBEARER, such as `sasl_oauthbearer_token_file`.
    broker_timeout
        Seconds to wait for a broker that was lost before stopping.
    """

    bootstrap_servers: str
    client: Mapping[str, Any] = field(default_factory=dict)
    broker_timeout: float = 600.0

    def __post_init__(self) -> None:
        client = {name: _client_value(name, value) for name, value in self.client.items()}
        object.__setattr__(self, "client", client)
        _require(self.broker_timeout >= 1, "broker_timeout must be at least 1 second")
        _require(
            all(map(_is_address, self.bootstrap_servers.split(","))),
            "bootstrap_servers must be HOST:PORT, or several separated by commas",
        )
        _check_security(client)
        oauth.tokens_for(client)

    @cached_property
    def tokens(self) -> oauth.Tokens | None:
        """Where its clients get their OAuth tokens."""
        return oauth.tokens_for(self.client)

    @classmethod
    def load(cls, table: Mapping[str, Any] | None = None, **overrides: Any) -> Self:
        """From a configuration's `[kafka]` table, then the environment, then overrides that are not None.

        The environment's names are `STREAMPREF_KAFKA_<SETTING>` and `STREAMPREF_CLIENT_<SETTING>`.
        """
        table = _convert("[kafka]", table or {}, dict[str, Any])
        values = load_section("kafka", table, overrides)
        if unknown := values.keys() - {setting.name for setting in fields(Settings)}:
            raise OptionError(f"unknown Kafka setting {min(unknown)!r}; docs/operations.md lists them")
        client = _convert("[kafka.client]", table.get("client", {}), dict[str, Any])
        values["client"] = load_section("client", client, overrides.get("client") or {})
        kinds = {setting.name: setting.type for setting in fields(cls)}
        needed = {setting.name for setting in fields(cls) if setting.default is MISSING}
        for name, flag in _REQUIRED.items():
            ways = f"{flag}, or set {name} under [kafka] in the configuration, or {variable('kafka', name)}"
            _require(name in values or name not in needed, f"give {ways}")
        return cls(**{name: _setting(name, values[name], kinds[name]) for name in kinds if name in values})


@dataclass(frozen=True, kw_only=True)
class Settings(Connection):
    """A consumer's settings, beside those of `Connection`.

    Parameters
    ----------
    topics
        The topics to learn from.
    group
        The consumer group. Its workers share the shards; those left over are standbys.
    state
        The folder of checkpoints, which all workers of the group must share.
    shards
        How many separate models divide the users.
    independent_shards
        Shards share no biases, popularity or neighbours. Less accurate, but a shard's result is repeatable.
    start_from
        Where to begin a topic that the state has no position in: "earliest", "latest", a `datetime`,
        an ISO time (UTC unless it says otherwise) or Unix seconds.
    accept_gap
        Keep the model although its position in a topic is gone or belongs to another topic; or start
        afresh although the group has read the topic before.
    checkpoint_seconds, checkpoint_events
        A shard is saved after this long or this many messages, whichever comes first.
    keep
        Which checkpoints to keep: how many of the last, then ages, as in "3,1h,1d". The state remembers it.
    dead_letter_topic
        Where rejected messages go; `<first topic>.dead-letters` by default.
    predictions_topic
        Where each event's prediction goes, if anywhere.
    catalogue_topic
        The compacted topic that gives item events to every shard; with several shards,
        `<group>.catalogue` by default.
    max_reject_share
        Stop when more than this share of recent messages was rejected. 1 never stops, not even
        for an event that is in another shard than its user's.
    until_idle
        Stop once the group has read everything and nothing has come for this many seconds.
    """

    topics: Sequence[str]
    group: str
    state: str | PathLike[str]
    shards: int = 1
    independent_shards: bool = False
    start_from: str | float | datetime | None = None
    accept_gap: bool = False
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    checkpoint_events: int = CHECKPOINT_EVENTS
    keep: str | None = None
    dead_letter_topic: str | None = None
    predictions_topic: str | None = None
    catalogue_topic: str | None = None
    max_reject_share: float = 0.95
    until_idle: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        topics = [self.topics] if isinstance(self.topics, str) else list(dict.fromkeys(self.topics))
        _require(topics and self.group, "a consumer needs a topic and a group")
        object.__setattr__(self, "topics", topics)
        object.__setattr__(self, "dead_letter_topic", _letters_topic(self.dead_letter_topic, topics))
        if self.shards > 1 and not self.catalogue_topic:
            object.__setattr__(self, "catalogue_topic", f"{self.group}.catalogue")
        used = [
            *topics,
            *filter(None, [self.dead_letter_topic, self.predictions_topic, self.catalogue_topic]),
        ]
        for topic in used:
            require_topic_name(topic)
            _require(used.count(topic) == 1, f"the topic {topic!r} has two jobs; give each job its own")
        _require(self.shards >= 1, "shards must be at least 1")
        _require(self.checkpoint_seconds > 0, "checkpoint_seconds must be above 0")
        _require(self.checkpoint_events >= 1, "checkpoint_events must be at least 1")
        _require(0 <= self.max_reject_share <= 1, "max_reject_share must be from 0 to 1")
        _require(self.until_idle is None or self.until_idle >= 0, "until_idle must not be negative")
        self.start()
        if self.keep is not None:
            Keep.parse(self.keep)

    def start(self) -> str | int:
        """`start_from` as "earliest", "latest" or Unix milliseconds."""
        when = "earliest" if self.start_from is None else self.start_from
        if when in ("earliest", "latest"):
            return str(when)
        try:
            return max(0, round(1000 * unix_seconds(when)))
        except (ValueError, OverflowError, OSError) as error:
            raise OptionError(
                "start_from must be earliest, latest, an ISO time such as 2026-03-01T12:00:00Z, "
                f"or Unix seconds, not {self.start_from!r}"
            ) from error


@dataclass(frozen=True, kw_only=True)
class Resending(Connection):
    """Those of a consumer's settings that say where its dead letters are."""

    topics: Sequence[str] = ()
    group: str | None = None
    dead_letter_topic: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.topics or self.dead_letter_topic, "give --topic or --dead-letter-topic")
        object.__setattr__(self, "dead_letter_topic", _letters_topic(self.dead_letter_topic, self.topics))


def _letters_topic(given: str | None, topics: Sequence[str]) -> str:
    return given or f"{topics[0]}.dead-letters"


def require_topic_name(topic: str) -> None:
    _require(
        re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) and topic not in (".", ".."),
        f"{topic!r} cannot name a topic: use up to 249 ASCII letters, digits, '.', '_' and '-'",
    )


def _require(condition: object, message: str) -> None:
    if not condition:
        raise OptionError(message)


def _is_address(server: str) -> bool:
    match = re.fullmatch(r"(?:\[[\w:.%]+\]|[\w.-]+)(?::(\d{1,5}))?", server.strip())
    return bool(match and int(match[1] or 0) < 1 << 16)


def _check_security(client: Mapping[str, Any]) -> None:
    """kafka-python takes a protocol that it does not know for plain text."""
    protocol = client.get("security_protocol", "PLAINTEXT")
    _require(protocol in _PROTOCOLS, f"security_protocol must be one of {', '.join(_PROTOCOLS)}")
    _require(
        protocol.startswith("SASL") == bool(client.get("sasl_mechanism")),
        "sasl_mechanism, such as PLAIN, goes together with the security_protocol SASL_SSL or SASL_PLAINTEXT",
    )
    for name in ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_crlfile"):
        if path := client.get(name):
            _require(protocol.endswith("SSL"), f"{name} needs the security_protocol SSL or SASL_SSL")
            _require(Path(path).is_file(), f"{name} names {path}, which is not a file")


def _setting(name: str, value: Any, kind: Any) -> Any:
    if name in ("state", "start_from", "keep"):  # several types, which their users tell apart
        return value if isinstance(value, PathLike) else str(value)
    return _convert(name, value.split(",") if name == "topics" and isinstance(value, str) else value, kind)


def _convert(name: str, value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise OptionError(f"the Kafka setting {name} is wrong: {error}") from None


def _client_value(name: str, value: Any) -> Any:
    _require(name not in _RESERVED, f"streampref sets the client setting {name} itself")
    _require(
        name in _CLIENT_DEFAULTS,
        f"unknown client setting {name!r}; use kafka-python's names, such as security_protocol",
    )
    if name in _SECRETS and value is not None:
        return _Secret(value)
    default = _CLIENT_DEFAULTS[name]
    if isinstance(default, bool | int | float):
        return _convert(name, value, type(default))
    return _convert(name, value, int | None) if name.endswith("_bytes") else value
