"""One model, with its positions in Kafka and its checkpoints."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from kafka import TopicPartition

from streampref.kafka.backlog import Backlog
from streampref.kafka.biases import Exchange
from streampref.kafka.cluster import Topic
from streampref.kafka.letters import Refused
from streampref.kafka.merges import Pending
from streampref.kafka.positions import Positions
from streampref.kafka.transforms import Transform, Transformer
from streampref.kafka.watch import Survey
from streampref.live.shard import LiveShard
from streampref.snapshot import Routing


class Notes(msgspec.Struct, omit_defaults=True):
    """What a shard must remember beside its model and its positions."""

    forwarded: dict[str, int] = {}
    """For each partition that item events were forwarded from, the last offset that this shard applied."""
    exchange: Exchange | None = None
    merges: list[Pending] = []
    refused: Refused = {}
    latest: int = 0
    """The latest timestamp that it has read."""


@dataclass
class Shard(LiveShard):
    stream: Positions
    catalogue: Positions
    notes: Notes
    transformer: Transformer | None = None
    run: int = field(default_factory=lambda: time.time_ns() // 1000)
    """When it was loaded, in microseconds. Its dead letters are known by this."""
    catalogue_ends: dict[TopicPartition, int] = field(default_factory=dict)
    """The stream waits until these are reached, so that a backlog is learned with its items' features."""
    backlog: Backlog = field(init=False)
    catalogue_backlog: Backlog = field(init=False)

    def __post_init__(self) -> None:
        departures = self.writer.recovery.departures
        departures.from_kafka = True
        departures.wanted |= self.routing.shards > 1  # another shard's letters may be sent here
        self.rewind(None)

    def rewind(self, transform: Transform | None) -> None:
        """Drop what has been fetched and not learned."""
        self.backlog, self.catalogue_backlog = Backlog(self.stream), Backlog(self.catalogue)
        self.transformer = Transformer(transform) if transform else None

    def lacks_partitions(self, survey: Survey) -> bool:
        return any(partition not in self.stream.offsets for partition in self._partitions(survey))

    def lag(self, survey: Survey) -> int:
        """Messages that it has yet to learn. Other threads may ask."""
        return self.stream_lag(survey) + _lag(self.catalogue.offsets, survey)

    def stream_lag(self, survey: Survey) -> int:
        return _lag(dict.fromkeys(self._partitions(survey), 0) | self.stream.offsets, survey)

    def awaits_catalogue(self) -> bool:
        return any(self.catalogue.offsets[partition] < end for partition, end in self.catalogue_ends.items())

    def saved_offsets(self) -> dict[TopicPartition, int]:
        return Positions.from_json(self.sources["kafka"]["topics"]).offsets

    def position(self) -> dict[str, Any]:
        source = {"topics": self.stream.to_json()}
        if self.catalogue.ids:
            source["catalogue"] = self.catalogue.to_json()
        # Through JSON, so that it equals what a checkpoint gives back.
        return {"kafka": source | msgspec.json.decode(msgspec.json.encode(self.notes))}

    def _partitions(self, survey: Survey) -> list[TopicPartition]:
        return share_of(self.number, self.routing, (t for t in survey.topics if t.name in self.stream.ids))


def share_of(number: int, routing: Routing, topics: Iterable[Topic]) -> list[TopicPartition]:
    return [partition for topic in topics for partition in topic.partitions[number :: routing.shards]]


def _lag(offsets: dict[TopicPartition, int], survey: Survey) -> int:
    return sum(max(0, survey.ends.get(partition, 0) - offset) for partition, offset in offsets.items())
