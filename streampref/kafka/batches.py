"""Reads Kafka's record batches whole. This is the only use of kafka-python's private parts.

kafka-python builds three objects for each record in Python, which costs more than learning from it.
Here it is shown each batch as a single record. It still checks the CRC, skips aborted transactions
and keeps the position, and a compiled loop then finds the values within the batch.
"""

import logging
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from kafka import IsolationLevel, KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.record import MemoryRecords, MemoryRecordsBuilder
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch

from streampref.core.errors import SourceError
from streampref.events.batch import objects
from streampref.kafka.messages import RESENT, Messages, name_of
from streampref.kafka.records import locate

log = logging.getLogger(__name__)


def read_whole_batches(consumer: KafkaConsumer) -> None:
    """Make each record that `consumer.poll` gives a batch, if this release of kafka-python allows it."""
    try:
        consumer._fetcher.PartitionRecords = _hook(consumer._fetcher.PartitionRecords)
    except Exception as error:  # private parts may change in any way
        log.warning("This release of kafka-python is read record by record, which is slower (%r).", error)


def unpack(partitions: Sequence[TopicPartition], source: int, records: list[ConsumerRecord]) -> Messages:
    """The messages in what a poll gave for one partition, whether that is records or whole batches."""
    if not isinstance(records[0].value, _WholeBatch):
        return Messages.of(partitions, source, records)
    batches = [record.value for record in records]
    data = b"".join([batch.records for batch in batches])
    heads = np.array([batch.head for batch in batches], np.int64)
    found = np.empty((7, heads[:, 0].clip(0).sum()), np.int64)
    if (count := locate(np.frombuffer(data, np.uint8), heads, found)) < 0:
        raise SourceError(
            f"a batch of {name_of(partitions[source])} is malformed, at or before offset "
            f"{records[-1].offset}. Delete the records up to it, and start again with --accept-gap."
        )
    offsets, epochs, timestamps, _, _, starts, ends = found[:, :count]
    values = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    holders, bounds = objects([data]).repeat(count), found[[3, 4, 6], :count].T
    has_headers = np.frombuffer(data, np.uint8)[ends] != 0
    resent = has_headers & (has_headers.any() and RESENT.encode() in data)
    columns = np.full(count, source), offsets, epochs, timestamps, timestamps, ends - starts
    return Messages(partitions, *columns, objects(values, count), holders, bounds, resent)


@cache
def _hook(usual: Any) -> Any:
    """What replaces the fetcher's `PartitionRecords`. Raises unless it reads a sample as that does."""

    class PartitionBatches(usual):
        def __init__(self, offset: int, partition: Any, records: Any, *more: Any, **named: Any) -> None:
            if type(records) is MemoryRecords:
                records.__class__ = _WholeBatches
            super().__init__(offset, partition, records, *more, **named)

    builder, partition = (
        MemoryRecordsBuilder(magic=2, compression_type=1, batch_size=1000),
        TopicPartition("", 0),
    )
    for timestamp, key, value in [(7, b"key", b"first" * 20), (9, b"gone", None), (8, None, b"last")]:
        builder.append(timestamp, key, value, [("header", key)])
    builder.close()
    readings = []
    for kind in (usual, PartitionBatches):
        sample = MemoryRecords(bytes(builder.buffer()))
        part = kind(0, partition, sample, isolation_level=IsolationLevel.READ_COMMITTED)
        read = unpack([partition], 0, part.take())
        envelopes = [(read.key(row), read.headers(row)) for row in range(len(read))]
        columns = read.offsets, read.epochs, read.stamps, read.values
        readings.append([part.next_fetch_offset, envelopes, *(column.tolist() for column in columns)])
    if readings[0] != readings[1]:
        raise ValueError("a sample batch was read wrongly")
    return PartitionBatches


class _WholeBatch(DefaultRecordBatch):
    __slots__ = ()

    @property
    def head(self) -> tuple[int, int, int, int, bool]:
        """One row of `locate`'s heads."""
        by_producer = self.timestamp_type == self.CREATE_TIME
        timestamp = self.first_timestamp if by_producer else self.max_timestamp
        return self.records_count, self.base_offset, self.leader_epoch, timestamp, by_producer

    @property
    def records(self) -> memoryview:
        self._maybe_uncompress()
        return memoryview(self._buffer)[self._pos :]

    def __iter__(self) -> Iterator[DefaultRecord]:
        yield DefaultRecord(self.size_in_bytes, self.last_offset, -1, self.timestamp_type, None, self, [])

    def __next__(self) -> Any:
        """The fetcher asks a control batch for its marker, which compaction may have removed (KAFKA-7467)."""
        return super().__next__() if self.records_count else None

    def __len__(self) -> int:
        return self.size_in_bytes


class _WholeBatches(MemoryRecords):
    __slots__ = ()

    def next_batch(self) -> Any:
        batch = super().next_batch()
        if batch is not None:
            if batch.magic < 2:
                raise SourceError(
                    "messages from before Kafka 0.11 cannot be read; begin later with --start-from"
                )
            batch.__class__ = _WholeBatch
        return batch
