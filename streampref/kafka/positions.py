"""Where a shard stands in its topics, and whether it can go on from there."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from kafka import TopicPartition

from streampref.core.errors import SourceError, StateError
from streampref.kafka.cluster import Cluster, Topic
from streampref.kafka.settings import Settings
from streampref.snapshot import Routing

REBUILD = "build a new state: run with a new --state folder and a new --group from the start of the topic"

log = logging.getLogger(__name__)


@dataclass
class Positions:
    ids: dict[str, str] = field(default_factory=dict)
    """Each topic's id, by name."""
    offsets: dict[TopicPartition, int] = field(default_factory=dict)
    """The next offset to learn."""

    def to_json(self) -> dict[str, Any]:
        return {name: {"id": id_, "offsets": self._listed(name)} for name, id_ in self.ids.items()}

    @classmethod
    def from_json(cls, topics: dict[str, Any]) -> "Positions":
        offsets = {
            TopicPartition(name, number): offset
            for name, topic in topics.items()
            for number, offset in enumerate(topic["offsets"])
            if offset is not None
        }
        return cls({name: topic["id"] for name, topic in topics.items()}, offsets)

    def _listed(self, name: str) -> list[int | None]:
        count = 1 + max((p.partition for p in self.offsets if p.topic == name), default=-1)
        return [self.offsets.get(TopicPartition(name, number)) for number in range(count)]


def routing_of(topics: Sequence[Topic], shards: int) -> Routing:
    for topic in topics:
        if len(topic.partitions) < shards:
            raise SourceError(
                f"the topic {topic.name!r} has {len(topic.partitions)} partition(s), too few for {shards} "
                "shards. Use fewer shards, or send the events to a topic with a multiple of that number."
            )
    routings = {Routing.of_topic(shards, len(topic.partitions)) for topic in topics}
    if len(routings) > 1:
        raise SourceError(
            "these topics would send one user to different shards. Give each the same number of "
            f"partitions, or a multiple of {shards}."
        )
    return routings.pop()


def require_routing(saved: Routing, now: Routing) -> None:
    if saved != now:
        raise StateError(
            "the number of partitions has changed in a way that moves users between shards. Raise it to a "
            f"multiple of {now.shards}, copy the events by key into a new topic, and from that {REBUILD}."
        )


def require_same_topics(positions: Positions, topics: Iterable[Topic]) -> None:
    for topic in topics:
        if positions.ids.get(topic.name, topic.id) != topic.id:
            raise _gap(_recreated(topic.name))


def require_in_range(offsets: dict[TopicPartition, int], cluster: Cluster) -> None:
    for _, loss in _out_of_range(offsets, cluster).values():
        raise _gap(loss)


def continued(
    saved: Positions,
    topics: Sequence[Topic],
    partitions: Sequence[TopicPartition],
    start: str | int,
    settings: Settings,
    cluster: Cluster,
) -> Positions:
    """The positions in `partitions` that follow from `saved`. A topic that is new to it begins at `start`."""
    ids = {topic.name: topic.id for topic in topics}
    known = {name for name, id_ in saved.ids.items() if ids.get(name) == id_}
    # A partition that was added to a known topic is read from its very beginning.
    offsets = {p: saved.offsets.get(p, 0) for p in partitions if p.topic in known}
    outside = _out_of_range(offsets, cluster)
    losses = [
        _recreated(name) if name in ids else _dropped(name, ids) for name in sorted(saved.ids.keys() - known)
    ]
    for loss in [*losses, *(loss for _, loss in outside.values())]:
        if not settings.accept_gap:
            raise _gap(loss)
        log.warning("Going on, as --accept-gap says, although %s.", loss)
    offsets |= {partition: nearest for partition, (nearest, _) in outside.items()}
    return Positions(ids, offsets | cluster.offsets([p for p in partitions if p.topic not in known], start))


def _out_of_range(
    offsets: dict[TopicPartition, int], cluster: Cluster
) -> dict[TopicPartition, tuple[int, str]]:
    """For each offset that the broker does not have: the nearest that it has, and what was lost."""
    firsts = cluster.offsets(offsets, "earliest")
    ends = cluster.offsets(offsets, "latest", "read_uncommitted")
    outside = {}
    for partition, offset in offsets.items():
        first, end = firsts[partition], ends[partition]
        where = f"{partition.topic} partition {partition.partition}"
        if offset < first:
            loss = f"retention has deleted unread events from {where} (offsets {offset} to {first - 1})"
            outside[partition] = first, loss
        elif offset > end:
            outside[partition] = end, f"{where} ends at offset {end}, but the state has read up to {offset}"
    return outside


def _recreated(name: str) -> str:
    return f"the topic {name!r} was recreated, or is on another cluster, since the state last read it"


def _dropped(name: str, topics: Iterable[str]) -> str:
    return f"the state belongs to another topic: it has read {name!r}, which is not among {sorted(topics)}"


def _gap(loss: str) -> StateError:
    return StateError(
        f"{loss}. To keep the model and go on from what the topic has now, start again once with "
        f"--accept-gap (and --start-from for a new topic). Otherwise {REBUILD}."
    )
