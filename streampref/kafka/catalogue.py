"""The compacted topic through which every shard learns of items.

Producers may write to it directly. An item event that comes in a stream topic reaches only one
shard, which learns it and forwards it here with its origin.
The shards' reports of biases, popularity and neighbours come here too.
"""

import zlib

import msgspec

from streampref import events
from streampref.core.errors import SourceError
from streampref.kafka.cluster import Cluster, Topic
from streampref.kafka.messages import read_as
from streampref.snapshot.routing import message_key


class Origin(msgspec.Struct):
    partition: str
    """As `Positions.log_name` gives it."""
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
    """Updates merge, so compaction may drop only one whose every field a later one sets again."""
    names = zlib.crc32(msgspec.json.encode(sorted(event.features)))
    # The plain key stays with updates that set availability, as any that release 0.1 sent may do.
    return b"%b/%08x%b" % (message_key(event.item), names, b"/features" if event.available is None else b"")


def forwarded(event: events.ItemUpdate, origin: Origin) -> bytes:
    return msgspec.json.encode(msgspec.to_builtins(event) | {"streampref_origin": origin})


def origin_of(value: bytes) -> Origin | None:
    message = read_as(_Forwarded, value)
    return message.streampref_origin if message else None
