"""Where a shard stands in its topics, and whether it can go on from there."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from kafka import TopicPartition

from streampref.core.errors import SourceError, StateError
from streampref.kafka import losses
from streampref.kafka.cluster import Cluster, Topic
from streampref.kafka.messages import Mark
from streampref.kafka.settings import Settings
from streampref.snapshot import Routing
from streampref.snapshot.kafka_source import origin_of

REBUILD = "build a new state: run with a new --state folder and a new --group from the start of the topic"

log = logging.getLogger(__name__)


@dataclass
class Positions:
    ids: dict[str, str | None] = field(default_factory=dict)
    """Each topic's id, by name."""
    offsets: dict[TopicPartition, int] = field(default_factory=dict)
    """The next offset to learn."""
    marks: dict[TopicPartition, Mark] = field(default_factory=dict)
    """The last message learned, with its leader epoch."""
    gaps: dict[str, int] = field(default_factory=dict)
    """How often `accept_gap` or a rollback has moved a topic's offsets, perhaps backwards."""

    def to_json(self) -> dict[str, Any]:
        return {name: self._topic_to_json(name) for name in self.ids}

    @classmethod
    def from_json(cls, topics: dict[str, Any]) -> "Positions":
        loaded = cls()
        for name, topic in topics.items():
            loaded.ids[name] = None if topic["id"] == "None" else topic["id"]  # as format 1 wrote it
            loaded.gaps[name] = topic.get("gaps", 0)
            for number, (offset, mark) in enumerate(zip_longest(topic["offsets"], topic.get("last", []))):
                if offset is not None:
                    loaded.offsets[TopicPartition(name, number)] = offset
                if mark is not None:
                    loaded.marks[TopicPartition(name, number)] = Mark(**mark)
        return loaded

    def log_name(self, partition: TopicPartition) -> str:
        """A name for the partition under which its offsets only rise."""
        name = partition.topic
        return origin_of(self.ids[name] or name, partition.partition, self.gaps.get(name, 0))

    def _topic_to_json(self, name: str) -> dict[str, Any]:
        count = 1 + max((p.partition for p in self.offsets if p.topic == name), default=-1)
        partitions = [TopicPartition(name, number) for number in range(count)]
        return {
            "id": self.ids[name],
            "offsets": [self.offsets.get(p) for p in partitions],
            "last": [self.marks[p]._asdict() if p in self.marks else None for p in partitions],
            "gaps": self.gaps.get(name, 0),
        }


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
        if topic.name in positions.ids and not _is_same(positions, topic):
            raise _gap(_recreated(topic.name))


def recheck(positions: Positions, cluster: Cluster) -> None:
    """Raise unless the brokers still have what was learned last, and all that follows it."""
    if positions.ids:
        require_same_topics(positions, cluster.describe(list(positions.ids)))
        lost, intact = losses.find(positions.offsets, positions.marks, cluster)
        for loss in lost.values():
            raise _gap(loss.cause)
        positions.offsets |= intact


def continued(
    saved: Positions,
    topics: Sequence[Topic],
    partitions: Sequence[TopicPartition],
    start: str | int,
    settings: Settings,
    cluster: Cluster,
) -> Positions:
    """The positions in `partitions` that follow from `saved`. A topic that is new to it begins at `start`."""
    names = [topic.name for topic in topics]
    known = {topic.name for topic in topics if topic.name in saved.ids and _is_same(saved, topic)}
    # A partition that was added to a known topic is read from its very beginning.
    offsets = {p: at for p, at in (dict.fromkeys(partitions, 0) | saved.offsets).items() if p.topic in known}
    marks = {p: mark for p, mark in saved.marks.items() if p in offsets}
    lost, intact = losses.find(offsets, marks, cluster)
    unknown = sorted(saved.ids.keys() - known)
    causes = [_recreated(name) if name in names else _dropped(name, names) for name in unknown]
    for cause in [*causes, *(loss.cause for loss in lost.values())]:
        if not settings.accept_gap:
            raise _gap(cause)
        log.warning("Going on, as --accept-gap says, although %s.", cause)
    offsets |= intact | {partition: loss.resume_at for partition, loss in lost.items()}
    offsets |= cluster.offsets([p for p in partitions if p.topic not in known], start)
    marks = {partition: mark for partition, mark in marks.items() if partition not in lost}
    moved = {*unknown, *(partition.topic for partition in lost)}
    return Positions(
        ids={topic.name: topic.id or saved.ids.get(topic.name) for topic in topics},
        offsets=offsets,
        marks=marks | _marks_before({p: at for p, at in offsets.items() if at and p not in marks}, cluster),
        gaps={name: saved.gaps.get(name, 0) + (name in moved) for name in names},
    )


def _is_same(saved: Positions, topic: Topic) -> bool:
    if saved.ids[topic.name] and topic.id:
        return saved.ids[topic.name] == topic.id
    # Without both ids, only fewer partitions can tell here. `losses` compares the messages.
    return all(p in topic.partitions for p in saved.offsets if p.topic == topic.name)


def _marks_before(offsets: dict[TopicPartition, int], cluster: Cluster) -> dict[TopicPartition, Mark]:
    """For positions that were not reached by learning, or were saved in format 1."""
    marks = cluster.marks_from({partition: offset - 1 for partition, offset in offsets.items()}, offsets)
    return {partition: mark for partition, mark in marks.items() if mark.offset < offsets[partition]}


def _recreated(name: str) -> str:
    return f"the topic {name!r} was recreated, or is on another cluster, since the state last read it"


def _dropped(name: str, topics: Iterable[str]) -> str:
    return f"the state belongs to another topic: it has read {name!r}, which is not among {sorted(topics)}"


def _gap(loss: str) -> StateError:
    return StateError(
        f"{loss}. To keep the model and go on from what the topic has now, start again once with "
        f"--accept-gap (and --start-from for a new topic). Otherwise {REBUILD}."
    )
