"""Sends events, and the consumer's own messages, and makes sure that they arrive."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError

from streampref import events
from streampref.core.errors import OptionError
from streampref.kafka import catalogue, clients
from streampref.kafka.cluster import Cluster
from streampref.kafka.settings import Connection, require_topic_name
from streampref.snapshot.routing import message_key

_MOST_UNACKNOWLEDGED_BYTES = 8 << 20


class Sender:
    """Connects, and creates each topic, on first use. It never holds more than a few megabytes."""

    def __init__(self, connection: Connection, cluster: Cluster) -> None:
        self._connection = connection
        self._cluster = cluster
        self._producer: KafkaProducer | None = None
        self._topics: set[str] = set()
        self._failures: list[Exception] = []
        self._pending_bytes = 0

    def send(self, topic: str, key: bytes | None, value: bytes) -> None:
        if topic not in self._topics:
            self._cluster.ensure(topic)
            self._topics.add(topic)
        self._producer = self._producer or clients.producer(self._connection)
        try:
            self._producer.send(topic, value, key).add_errback(self._failures.append)
        except KafkaError:
            with clients.explained(f"send to {topic}"):  # too slow to enter for each message
                raise
        self._pending_bytes += len(value)
        if self._pending_bytes > _MOST_UNACKNOWLEDGED_BYTES or self._failures:
            self.flush()

    def flush(self) -> None:
        """Return once the brokers have acknowledged everything, or raise."""
        with clients.explained(f"send to {', '.join(sorted(self._topics))}"):
            if self._producer and self._pending_bytes:
                self._producer.flush()
            if self._failures:
                raise self._failures[0]
        self._pending_bytes = 0

    def is_flushed(self) -> bool:
        return not self._pending_bytes

    def close(self) -> None:
        if self._producer:
            self._producer.close(timeout=1)


def produce(
    stream: Iterable[Mapping[str, Any] | events.Event],
    topic: str,
    connection: Connection,
    *,
    rate: float | None = None,
    partitions: int | None = None,
    catalogue_topic: str | None = None,
) -> int:
    """Send events, keyed by user, and give their number once all are acknowledged.

    Parameters
    ----------
    rate
        Events a second; as fast as possible by default.
    partitions
        How many to give `topic` if it has to be created; the broker's default otherwise.
    catalogue_topic
        Item events go here instead, for a consumer with several shards.
    """
    for name in filter(None, [topic, catalogue_topic]):
        require_topic_name(name)
    if rate is not None and not rate > 0:
        raise OptionError("the rate must be above 0 events a second")
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(connection)))
        several = len(cluster.ensure(topic, partitions or -1).partitions) > 1
        if catalogue_topic:
            catalogue.ensure(cluster, catalogue_topic)
        sender = stack.enter_context(closing(Sender(connection, cluster)))
        sent = 0
        for event in map(events.parse, _paced(stream, rate) if rate else stream):
            if catalogue_topic and isinstance(event, events.ItemUpdate):
                sender.send(catalogue_topic, catalogue.key(event), events.encode(event))
            elif several and isinstance(event, events.Merge):
                _send_merge(sender, topic, event)
            else:
                sender.send(topic, key_of(event), events.encode(event))
            sent += 1
        sender.flush()
    return sent


def key_of(event: events.Event) -> bytes | None:
    """Events with one key stay in order: a user's, or an item's updates."""
    subject = event.item if isinstance(event, events.ItemUpdate) else event.user
    return None if subject is None else message_key(subject)


def _send_merge(sender: Sender, topic: str, merge: events.Merge) -> None:
    """Only time orders it against other partitions, so it goes alone, and what follows is stamped later."""
    sender.flush()
    sender.send(topic, key_of(merge), events.encode(merge))
    sender.flush()
    time.sleep(0.001)


def _paced(stream: Iterable[Any], rate: float) -> Iterator[Any]:
    start = time.monotonic()
    for count, event in enumerate(stream):
        if (early := start + count / rate - time.monotonic()) > 0.001:
            time.sleep(early)
        yield event
