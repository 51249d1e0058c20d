"""Fetches partitions outside the group, so that what is read never depends on its assignment."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from streampref.core.errors import SourceError
from streampref.kafka import batches, clients
from streampref.kafka.cluster import Cluster
from streampref.kafka.messages import Messages
from streampref.kafka.settings import Settings

_MOST_POLLED = 4096
"""Records, or whole batches."""


class Reader:
    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings = settings
        self._cluster = cluster
        self._client = self._connect()
        self._partitions: list[TopicPartition] = []

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Read these partitions, and no others, from these offsets."""
        self._partitions = sorted(offsets)
        self._client.assign(self._partitions)
        for partition, offset in offsets.items():
            self._client.seek(partition, offset)

    def poll(self, timeout_ms: int, paused: Set[TopicPartition]) -> dict[TopicPartition, Messages]:
        """A poll that raises may have passed messages that it dropped, so `seek` before the next."""
        self._client.resume(*self._client.paused() - paused)
        self._client.pause(*paused)
        try:
            polled = self._client.poll(timeout_ms, _MOST_POLLED)
        except RuntimeError as error:
            if not isinstance(error.__context__, StopIteration):
                raise
            self._pass_empty_control_batch()
            return {}
        return {partition: self._unpack(partition, records) for partition, records in polled.items()}

    def positions(self, partitions: Iterable[TopicPartition]) -> dict[TopicPartition, int]:
        """Unlike the last offset plus one, these pass transaction markers and aborted messages."""
        return {partition: self._client.position(partition, timeout_ms=0) or 0 for partition in partitions}

    def close(self) -> None:
        self._client.close()

    def _unpack(self, partition: TopicPartition, records: list[Any]) -> Messages:
        return batches.unpack(self._partitions, self._partitions.index(partition), records)

    def _connect(self) -> KafkaConsumer:
        client = clients.reader(self._settings)
        batches.read_whole_batches(client)
        return client

    def _pass_empty_control_batch(self) -> None:
        """Read record by record, kafka-python fails on one (KAFKA-7467), and does not say where."""
        stuck = self.positions(self._partitions)
        ends = self._cluster.ends(stuck)
        marks = self._cluster.marks_from(stuck, ends)
        offsets = ends | {partition: mark.offset for partition, mark in marks.items()}
        if offsets == stuck:
            raise SourceError(
                "kafka-python cannot pass an empty control batch that follows aborted messages. Start again "
                "once the broker has compacted them, or install kafka-python 3.0.13."
            )
        self._client.close()  # it would poll the failed fetch for ever
        self._client = self._connect()
        self.seek(offsets)
