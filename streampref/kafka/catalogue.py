"""The compacted topic through which every shard learns of items.

Producers may write to it directly. An item event that comes in a stream topic reaches only one
shard, which learns it and forwards it here with its origin.
The shards' reports of biases come here too.
"""

import zlib
from collections.abc import Mapping

import msgspec
from kafka import TopicPartition

from streampref import events
from streampref.core.errors import SourceError
from streampref.kafka import batches, clients
from streampref.kafka.batches import Messages
from streampref.kafka.cluster import Cluster, Topic
from streampref.kafka.settings import Connection
from streampref.snapshot.routing import message_key


class Origin(msgspec.Struct):
    partition: str
    """The topic's id and the partition's number."""
    offset: int


class _Forwarded(msgspec.Struct):
    streampref_origin: Origin


def ensure(cluster: Cluster, name: str) -> None:
    require_single(cluster.ensure(name, 1, {"cleanup.policy": "compact"}))


def require_single(topic: Topic) -> None:
    if len(topic.partitions) > 1:
        raise SourceError(
            f"the catalogue topic {topic.name!r} must have one partition, to keep its updates in order. "
            "Name a new one with --catalogue-topic, and send the items to it."
        )


def key(event: events.ItemUpdate) -> bytes:
    """Updates merge, so compaction may drop only one whose every feature a later one sets again."""
    names = msgspec.json.encode(sorted(event.features))
    return b"%b/%08x" % (message_key(event.item), zlib.crc32(names))


def forwarded(event: events.ItemUpdate, origin: Origin) -> bytes:
    return msgspec.json.encode(msgspec.to_builtins(event) | {"streampref_origin": origin})


def origin_of(value: bytes) -> Origin | None:
    try:
        return msgspec.json.decode(value, type=_Forwarded).streampref_origin
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


class Reader:
    """Reads the catalogue outside the group, since each worker needs all of it."""

    def __init__(self, connection: Connection) -> None:
        self._client = batches.read_whole_batches(clients.consumer(connection, group_instance_id=None))

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._client.assign(list(offsets))
        for partition, offset in offsets.items():
            self._client.seek(partition, offset)

    def poll(self, timeout_ms: int) -> list[Messages]:
        """What has come, and then each partition's position, which may have passed transaction markers."""
        polled = self._client.poll(timeout_ms)
        positions = {p: self._client.position(p, timeout_ms=0) or 0 for p in self._client.assignment()}
        unpacked = [
            batches.unpack(partition, records, with_keys=True) for partition, records in polled.items()
        ]
        return unpacked + [Messages(partition, [], [], [], offset) for partition, offset in positions.items()]

    def close(self) -> None:
        self._client.close()
