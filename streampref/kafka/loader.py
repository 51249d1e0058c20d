"""Claims shards in the state folder, and refuses a state that these settings cannot continue."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
from kafka import TopicPartition

from streampref.core.errors import StateError
from streampref.kafka import positions, relearning
from streampref.kafka.biases import Exchange
from streampref.kafka.cluster import Cluster, Topic
from streampref.kafka.positions import Positions
from streampref.kafka.settings import Settings
from streampref.kafka.shard import Notes, Shard, share_of
from streampref.learner import Learner
from streampref.snapshot import Checkpoint, Routing, StateFolder
from streampref.snapshot.kafka_source import NEXT_START

log = logging.getLogger(__name__)

Committed = Callable[[TopicPartition], int]
"""Gives the group's offset in a partition."""


class _Plan(NamedTuple):
    routing: Routing
    stream: Positions
    catalogue: Positions


class Loader:
    def __init__(self, settings: Settings, model: Mapping[str, Any], cluster: Cluster) -> None:
        self._settings = settings
        self._model = model
        self._cluster = cluster
        self._folder = StateFolder(settings.state, settings.keep)
        self.owner = f"consume --group {settings.group}"
        self._folder.require_shards(settings.shards)
        topics = cluster.describe(settings.topics)
        positions.routing_of(topics, settings.shards)
        if not all(topic.id for topic in topics):
            log.warning(
                "The brokers give no topic ids, as before Kafka 2.8. A topic that is recreated is noticed "
                "only at a start, by the last message learned, and not once retention has deleted that."
            )

    def claim(self, number: int, committed: Committed) -> Shard:
        plans = []
        writer, checkpoint = self._folder.claim(
            self.owner, number, self._settings.shards, lambda found: plans.append(self._accept(number, found))
        )
        if checkpoint is None:
            learner, sources, plan = Learner.from_options(self._model), {}, self._plan(number, {}, None)
            if self._has_read(plan.stream.offsets, committed):
                self._refuse_lost_state(number)
            log.info("Shard %d has no checkpoint in %s, so it starts empty.", number, self._folder.path)
        else:
            log.info("Shard %d continues from %s.", number, checkpoint.path)
            learner, sources, plan = checkpoint.learner, checkpoint.sources, plans[-1]
        notes = msgspec.convert(sources.get("kafka", {}), Notes)
        shard = Shard(number, learner, writer, plan.routing, sources, plan.stream, plan.catalogue, notes)
        shard.catalogue_ends = self._cluster.offsets(shard.catalogue.offsets, "latest")
        self._open_exchange(shard)
        if self._settings.start() == "latest":
            relearning.begin_as_before(shard, self._settings.accept_gap)
        relearning.bound_stretches(shard, self._cluster)
        return shard

    def renew(self, shard: Shard) -> None:
        """Check the positions of a shard that stays with this worker, and give it any new partitions."""
        saved = {"topics": shard.stream.to_json(), "catalogue": shard.catalogue.to_json()}
        _, shard.stream, shard.catalogue = self._plan(shard.number, saved, shard.routing)

    def _open_exchange(self, shard: Shard) -> None:
        former = Positions.from_json(shard.sources.get("kafka", {}).get("catalogue", {}))
        if self._settings.shards == 1 or self._settings.independent_shards:
            shard.notes.exchange = None
        elif shard.notes.exchange is None or former.ids != shard.catalogue.ids:
            (end,) = shard.catalogue_ends.values()
            shard.notes.exchange = Exchange.starting(end, shard.learner)
        elif shard.notes.exchange.since == NEXT_START:
            (shard.notes.exchange.since,) = shard.catalogue_ends.values()

    def check_takeover(self, committed: Committed) -> None:
        """Let a standby find out now, not at the takeover, that it could not continue the state."""
        # Asked first, since the holder commits only after it has saved.
        has_read = self._has_read(self._plan(0, {}, None).stream.offsets, committed)
        if checkpoint := self._folder.newest(0, self._settings.shards):
            self._accept(0, checkpoint)
        elif has_read:
            self._refuse_lost_state(0)
        else:
            log.warning("%s holds no checkpoint yet. All workers must share this folder.", self._folder.path)

    def _has_read(self, partitions: Iterable[TopicPartition], committed: Committed) -> bool:
        return any(self._cluster.retry("read the group's offsets", partial(committed, p)) for p in partitions)

    def _refuse_lost_state(self, number: int) -> None:
        cause = (
            f"{self._folder.path} holds no checkpoint of shard {number}, although the group "
            f"{self._settings.group} has read its partitions before"
        )
        if not self._settings.accept_gap:
            raise StateError(
                f"{cause}. Name the right folder with --state, mount its volume, or restore it from a "
                "backup. To start afresh, give a new --group, or start once with --accept-gap."
            )
        log.warning("Going on, as --accept-gap says, although %s.", cause)

    def _accept(self, number: int, checkpoint: Checkpoint) -> _Plan:
        checkpoint.learner.require_options(self._model)
        if "kafka" not in checkpoint.sources and self._settings.start_from is None:
            raise StateError(
                f"the state in {self._folder.path} was built from files or POST /events, and the topic may "
                "hold the same events. Say where those end with --start-from: a time, earliest or latest."
            )
        return self._plan(number, checkpoint.sources.get("kafka", {}), checkpoint.routing)

    def _plan(self, number: int, saved: dict[str, Any], saved_routing: Routing | None) -> _Plan:
        settings = self._settings
        topics = self._cluster.describe(settings.topics)
        routing = positions.routing_of(topics, settings.shards)
        positions.require_routing(saved_routing or routing, routing)
        mine = share_of(number, routing, topics)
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
