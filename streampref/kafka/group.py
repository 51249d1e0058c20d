"""Membership of a consumer group, in which Kafka hands out whole shards."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from streampref.kafka import batches, clients
from streampref.kafka.settings import Settings

POLL_MS = 500
_BRIEF_MS = 2000


def share_out(shards: int, held: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    """Divide shards evenly among members, moving as few as possible from those that hold them."""
    members = sorted(held, key=lambda member: (-len(held[member]), member))
    each, spare = divmod(shards, len(members))
    quotas = {member: each + (rank < spare) for rank, member in enumerate(members)}
    free = set(range(shards))
    shares = {}
    for member in members:
        shares[member] = sorted(free.intersection(held[member]))[: quotas[member]]
        free.difference_update(shares[member])
    for member in members:
        shares[member] += sorted(free)[: quotas[member] - len(shares[member])]
        free.difference_update(shares[member])
    return shares


class ShardAssignor(AbstractPartitionAssignor):
    def __init__(self, topics: Sequence[str], shards: int) -> None:
        self._topics = sorted(topics)
        self._shards = shards
        self.held: list[int] = []

    @property
    def name(self) -> str:
        """The broker refuses a member whose name differs, so all agree on the shards and the topics."""
        return f"streampref-{self._shards}-{zlib.crc32(','.join(self._topics).encode()):08x}"

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolSubscription:
        return ConsumerProtocolSubscription(0, sorted(topics), msgspec.json.encode(self.held))

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, ConsumerProtocolAssignment]:
        held = {member.member_id: msgspec.json.decode(member.metadata.user_data) for member in members}
        numbers = {topic: sorted(cluster.partitions_for_topic(topic) or ()) for topic in self._topics}
        assignments = {}
        for member, shards in share_out(self._shards, held).items():
            mine = [(topic, [n for n in numbers[topic] if n % self._shards in shards]) for topic in numbers]
            assignments[member] = ConsumerProtocolAssignment(0, mine, b"")
        return assignments

    def on_assignment(self, assignment: ConsumerProtocolAssignment, generation: int) -> None:
        self.held = sorted({partition.partition % self._shards for partition in assignment.partitions()})


class Member(ConsumerRebalanceListener):
    """One worker's place in the group.

    kafka-python calls the listener on its own thread, but only while the worker waits inside `poll`.
    `hand_over` can therefore use the worker's state, as long as it makes no call on this client.
    """

    def __init__(self, settings: Settings, hand_over: Callable[[], None]) -> None:
        self._topics = settings.topics
        self._hand_over = hand_over
        self._failure: Exception | None = None
        self._closing = False
        self._assignor = ShardAssignor(settings.topics, settings.shards)
        self._client = batches.read_whole_batches(
            clients.consumer(
                settings, group_id=settings.group, partition_assignment_strategy=[self._assignor]
            )
        )
        self.offered: set[TopicPartition] | None = None
        """A new assignment, paused until `resume`."""
        self.settled = False
        """Whether the assignment is being read, as far as this member knows."""
        self._subscribe()

    def poll(self, max_batches: int) -> dict[TopicPartition, list[Any]]:
        # A join that completes between two polls is begun again, so wait longer for one.
        polled = self._client.poll(POLL_MS if self.settled else 2 * POLL_MS, max_batches)
        if self._failure:
            raise self._failure
        return polled

    def resume(self, offsets: Mapping[TopicPartition, int]) -> None:
        self.offered, self.settled = None, True
        self.seek(offsets)
        self._client.resume(*self._client.assignment())

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        for partition in self._client.assignment() if self.settled else ():
            self._client.seek(partition, offsets[partition])

    def positions(self) -> dict[TopicPartition, int]:
        """Unlike the last offset plus one, these pass transaction markers and aborted messages."""
        partitions = self._client.assignment() if self.settled else ()
        with suppress(errors.RetriableError):
            return {
                partition: self._client.position(partition, timeout_ms=0) or 0 for partition in partitions
            }
        return {}

    def commit(self, offsets: Mapping[TopicPartition, int], wait: bool = False) -> None:
        """Tell lag monitors. A restart never reads these, so a failure does no harm."""
        entries = {partition: OffsetAndMetadata(offset) for partition, offset in offsets.items()}
        with suppress(errors.KafkaError):
            if wait:
                self._client.commit(entries, timeout_ms=_BRIEF_MS)
            else:
                self._client.commit_async(entries)

    def committed(self, partition: TopicPartition) -> int | None:
        with suppress(errors.RetriableError):
            return self._client.committed(partition, timeout_ms=_BRIEF_MS)
        return None

    def rejoin(self) -> None:
        """Ask the group afresh what this member owns."""
        self._client.unsubscribe()
        self._assignor.held, self.offered, self.settled = [], None, False
        self._subscribe()

    def close(self) -> None:
        self._closing = True
        self._client.close(timeout_ms=_BRIEF_MS)

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self.offered, self.settled = None, False
        try:
            if not self._closing:
                self._hand_over()
        except Exception as error:  # kafka-python would report it vaguely, then go on
            self._failure = error

    def on_partitions_lost(self, lost: set[TopicPartition]) -> None:
        self._assignor.held, self.offered, self.settled = [], None, False

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._client.pause(*assigned)
        for partition in assigned:
            self._client.seek(partition, 0)  # without a position, the client would ask for the group's
        self.offered, self.settled = set(assigned), False

    def _subscribe(self) -> None:
        with suppress(errors.RetriableError):  # without metadata, the first assignment would be empty
            self._client.partitions_for_topic(self._topics[0])
        self._client.subscribe(self._topics, listener=self)
