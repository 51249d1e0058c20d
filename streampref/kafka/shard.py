"""One model, with its positions in Kafka and its checkpoints."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from kafka import TopicPartition

from streampref.core.errors import StateError
from streampref.kafka import positions
from streampref.kafka.biases import Exchange
from streampref.kafka.cluster import Cluster, Topic
from streampref.kafka.merges import Unsettled
from streampref.kafka.positions import Positions
from streampref.kafka.settings import Settings
from streampref.learner import Learner
from streampref.snapshot import Checkpoint, Routing, StateFolder, Writer

IDLE_CHECKPOINT_SECONDS = 3600.0
"""Even an idle shard is saved this often, so that older checkpoints, with their forgotten users, go."""

log = logging.getLogger(__name__)


class Notes(msgspec.Struct, omit_defaults=True):
    """What a shard must remember beside its model and its positions."""

    forwarded: dict[str, int] = {}
    """For each partition that item events were forwarded from, the last offset that this shard applied."""
    exchange: Exchange | None = None
    merges: list[Unsettled] = []


@dataclass
class Shard:
    number: int
    learner: Learner
    writer: Writer
    routing: Routing
    sources: dict[str, Any]
    """As of the last checkpoint."""
    stream: Positions
    catalogue: Positions
    notes: Notes
    reached: dict[TopicPartition, int] = field(default_factory=dict)
    """The timestamp up to which each partition has been read."""
    unsaved: int = 0
    saved_at: float = field(default_factory=time.monotonic)

    def changed(self) -> bool:
        return self.sources.get("kafka") != self._kafka_source()

    def due(self, settings: Settings) -> bool:
        age = time.monotonic() - self.saved_at
        return (
            self.unsaved >= settings.checkpoint_events
            or age >= IDLE_CHECKPOINT_SECONDS
            or (age >= settings.checkpoint_seconds and self.changed())
        )

    def save(self, lock: AbstractContextManager[Any]) -> None:
        sources = self.sources | {"kafka": self._kafka_source()}
        self.writer.write(self.learner, sources, self.routing, lock)
        self.sources, self.unsaved, self.saved_at = sources, 0, time.monotonic()

    def saved_offsets(self) -> dict[TopicPartition, int]:
        return Positions.from_json(self.sources["kafka"]["topics"]).offsets

    def _kafka_source(self) -> dict[str, Any]:
        source = {"topics": self.stream.to_json()}
        if self.catalogue.ids:
            source["catalogue"] = self.catalogue.to_json()
        # Through JSON, so that it equals what a checkpoint gives back.
        return source | msgspec.json.decode(msgspec.json.encode(self.notes))


class _Plan(NamedTuple):
    routing: Routing
    stream: Positions
    catalogue: Positions


class Loader:
    """Claims shards in the state folder, and refuses a state that these settings cannot continue."""

    def __init__(self, settings: Settings, model: Mapping[str, Any], cluster: Cluster) -> None:
        self._settings = settings
        self._model = model
        self._cluster = cluster
        self._folder = StateFolder(settings.state)
        self.owner = f"consume --group {settings.group}"
        self._folder.require_shards(settings.shards)
        positions.routing_of(cluster.describe(settings.topics), settings.shards)

    def claim(self, number: int, committed: Callable[[TopicPartition], int | None]) -> Shard:
        plans = []
        writer, checkpoint = self._folder.claim(
            self.owner, number, self._settings.shards, lambda found: plans.append(self._accept(number, found))
        )
        if checkpoint is None:
            learner, sources, plan = Learner.from_options(self._model), {}, self._plan(number, {}, None)
            log.info("Shard %d has no checkpoint in %s, so it starts empty.", number, self._folder.path)
            if any(map(committed, plan.stream.offsets)):
                log.warning(
                    "The group %s has read these partitions before. If its state is elsewhere, stop, and "
                    "name that folder with --state.",
                    self._settings.group,
                )
        else:
            log.info("Shard %d continues from %s.", number, checkpoint.path)
            learner, sources, plan = checkpoint.learner, checkpoint.sources, plans[-1]
        notes = msgspec.convert(sources.get("kafka", {}), Notes)
        shard = Shard(number, learner, writer, plan.routing, sources, plan.stream, plan.catalogue, notes)
        self._open_exchange(shard)
        return shard

    def renew(self, shard: Shard) -> None:
        """Give a shard that stays with this worker any partitions that are new."""
        saved = {"topics": shard.stream.to_json(), "catalogue": shard.catalogue.to_json()}
        _, shard.stream, shard.catalogue = self._plan(shard.number, saved, shard.routing)

    def _open_exchange(self, shard: Shard) -> None:
        former = Positions.from_json(shard.sources.get("kafka", {}).get("catalogue", {}))
        if self._settings.shards == 1 or self._settings.independent_shards:
            shard.notes.exchange = None
        elif shard.notes.exchange is None or former.ids != shard.catalogue.ids:
            (end,) = self._cluster.offsets(shard.catalogue.offsets, "latest").values()
            shard.notes.exchange = Exchange(since=end, sent=shard.learner.events)

    def rehearse(self) -> None:
        """Let a standby find out now, not at the takeover, that it could not continue the state."""
        if checkpoint := self._folder.newest(0, self._settings.shards):
            self._accept(0, checkpoint)
        else:
            log.warning("%s holds no checkpoint yet. All workers must share this folder.", self._folder.path)

    def _accept(self, number: int, checkpoint: Checkpoint) -> _Plan:
        checkpoint.learner.require_options(self._model)
        if "kafka" not in checkpoint.sources and self._settings.start_from is None:
            raise StateError(
                f"the state in {self._folder.path} was built from files, and the topic may hold the same "
                "events. Say where the files end with --start-from: a time, earliest or latest."
            )
        return self._plan(number, checkpoint.sources.get("kafka", {}), checkpoint.routing)

    def _plan(self, number: int, saved: dict[str, Any], saved_routing: Routing | None) -> _Plan:
        settings = self._settings
        topics = self._cluster.describe(settings.topics)
        routing = positions.routing_of(topics, settings.shards)
        positions.require_routing(saved_routing or routing, routing)
        mine = [p for topic in topics for p in topic.partitions if p.partition % settings.shards == number]
        catalogue = self._cluster.describe([settings.catalogue_topic]) if settings.catalogue_topic else []
        shared = [partition for topic in catalogue for partition in topic.partitions]
        return _Plan(
            routing,
            self._continued(saved.get("topics", {}), topics, mine, settings.start()),
            self._continued(saved.get("catalogue", {}), catalogue, shared, "earliest"),
        )

    def _continued(
        self, saved: dict[str, Any], topics: Sequence[Topic], mine: Sequence[TopicPartition], start: str | int
    ) -> Positions:
        before = Positions.from_json(saved)
        return positions.continued(before, topics, mine, start, self._settings, self._cluster)
