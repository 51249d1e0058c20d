"""kafka-python's clients, set up for the guarantee, with their failures put in a user's words."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.partitioner import DefaultPartitioner, murmur2

from streampref.core.errors import OptionError, SourceError
from streampref.core.limits import MAX_EVENT_BYTES
from streampref.kafka.oauth import NoTokenError
from streampref.kafka.settings import Connection

_COMMON = {
    "client_id": "streampref",
    "bootstrap_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 2000,
    "metadata_max_age_ms": 10_000,
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "auto_offset_reset": "none",  # a position out of range is lost data, and must be reported
}
RETRIABLE = (errors.RetriableError, errors.UnknownBrokerIdError)
"""The second means a partition without a leader, or with one that the client has yet to hear of."""
_WIRE_LOGS = ("kafka.net.connection", "kafka.protocol.parser")
"""At the debug level these print each request, and with it the password."""
_REMEDIES: dict[type[Exception], str] = {
    errors.InconsistentGroupProtocolError: (
        "the group's other members are not streampref workers with the same topics and --shards. "
        "Stop them first, or use another --group"
    ),
    errors.FencedInstanceIdError: "another worker has the same group_instance_id. Give each its own",
    errors.InvalidSessionTimeoutError: "set the client's session_timeout_ms within the broker's limits",
    errors.ProducerFencedError: "another resend has begun, and will send the rest",
    errors.AuthorizationError: "grant this user the rights that docs/operations.md lists",
    errors.MessageSizeTooLargeError: "raise the topic's max.message.bytes",
}


class NoBrokerError(SourceError):
    """A new client found no broker."""


def admin(connection: Connection) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, connection, request_timeout_ms=10_000)


def member(connection: Connection, group: str, assignor: Any) -> KafkaConsumer:
    fixed = {"group_id": group, "partition_assignment_strategy": [assignor]}
    return _connect(KafkaConsumer, connection, fixed, session_timeout_ms=10_000, heartbeat_interval_ms=1000)


def reader(connection: Connection, **fixed: Any) -> KafkaConsumer:
    """A consumer outside any group. `fixed` settings win over the user's."""
    # A partition that is resumed must wait for the fetch that is under way, so that is kept short.
    defaults = {"fetch_max_bytes": 16 << 20, "fetch_max_wait_ms": 200}
    return _connect(KafkaConsumer, connection, {"group_instance_id": None} | fixed, **defaults)


class _Partitioner(DefaultPartitioner):
    """The same partitions. The client's own lists and sorts them for each message, at a fifth of its cost."""

    def partition(
        self, topic: str, key: Any, serialized_key: Any, value: Any, serialized_value: Any, cluster: Any
    ) -> int:
        if serialized_key is None or not (partitions := cluster.partitions_for_topic(topic)):
            return super().partition(topic, key, serialized_key, value, serialized_value, cluster)
        return (murmur2(serialized_key) & 0x7FFFFFFF) % len(partitions) if len(partitions) > 1 else 0


def producer(connection: Connection, **fixed: Any) -> KafkaProducer:
    patience = round(min(1000 * connection.broker_timeout, 2**31 - 1))
    return _connect(
        KafkaProducer,
        connection,
        fixed,
        partitioner=_Partitioner(),
        linger_ms=20,
        batch_size=1 << 17,
        max_request_size=2 * MAX_EVENT_BYTES,
        request_timeout_ms=min(30_000, patience // 2),
        delivery_timeout_ms=patience,
        max_block_ms=patience,
        bootstrap_timeout_ms=patience,  # it connects on first use, which may fall in an outage
    )


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn kafka-python's errors into a `SourceError` that says what failed and what to do."""
    try:
        yield
    except errors.KafkaError as error:
        remedies = (remedy for kind, remedy in _REMEDIES.items() if is_or_wraps(error, kind))
        remedy = next(remedies, "check the brokers, then run again")
        raise SourceError(f"cannot {doing} ({error}): {remedy}.") from error


def is_or_wraps(error: Exception, kind: type) -> bool:
    """After a failure, a transaction's later calls raise a plain error that holds the first."""
    return any(isinstance(one, kind) for one in (error, *error.args))


def _connect(kind: Any, connection: Connection, fixed: Mapping[str, Any] = {}, **defaults: Any) -> Any:
    servers = [server.strip() for server in connection.bootstrap_servers.split(",")]
    settings = _COMMON | defaults | dict(connection.client) | dict(fixed) | {"bootstrap_servers": servers}
    if settings.get("sasl_mechanism"):
        for name in _WIRE_LOGS:
            logging.getLogger(name).addFilter(_above_debug)
    if tokens := connection.tokens:
        settings["sasl_oauth_token_provider"] = tokens
        try:
            if not tokens.has_worked:  # so that a wrong secret is not taken for an outage
                tokens.token()
        except NoTokenError as error:
            raise SourceError(f"cannot get an OAuth token: {error.args[0]}.") from None
    with _Failures() as failures:
        try:
            client = kind(**{name: value for name, value in settings.items() if name in kind.DEFAULT_CONFIG})
        except (errors.KafkaConfigurationError, AssertionError, TypeError, ValueError) as error:
            raise OptionError(f"the client settings cannot be used: {error}") from error
        except errors.KafkaError as error:
            raise NoBrokerError(
                f"no broker answers at {connection.bootstrap_servers} ({failures.reasons() or error}). Check "
                "that Kafka is running there, and the client's TLS and SASL settings, password included."
            ) from error
    # kafka-python 3.0 does not pass this setting on, so asking after a deleted topic would create it again.
    if kind is not KafkaProducer and hasattr(client, "_manager"):
        client._manager.cluster.config["allow_auto_create_topics"] = False
    return client


def _above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


class _Failures(logging.Handler):
    """kafka-python raises a bare timeout, and gives the cause (a wrong password, say) only to its log."""

    _logger = logging.getLogger("kafka.net.manager")

    def __init__(self) -> None:
        super().__init__()
        self._reasons: dict[type, str] = {}

    def reasons(self) -> str:
        return "; ".join(self._reasons.values())

    def __enter__(self) -> "_Failures":
        self._logger.addHandler(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection") and isinstance(record.args, tuple):
            self._reasons.setdefault(type(record.args[1]), str(record.args[1]))
