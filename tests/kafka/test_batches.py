import json
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.partitioner import DefaultPartitioner
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from streampref import SourceError
from streampref.kafka import batches
from streampref.kafka.clients import _Partitioner
from tests.kafka.site import learned, mixed, ratings, wait_for

PARTITION = TopicPartition("topic", 0)
BYTES = st.none() | st.binary(max_size=300)
HEADERS = st.lists(st.tuples(st.text(max_size=3), BYTES), max_size=2)
# Gaps between offsets are what compaction leaves.
RECORDS = st.lists(
    st.tuples(st.integers(1, 500), st.integers(0, 2**45), BYTES, BYTES, HEADERS), min_size=1, max_size=5
)


@given(st.binary(max_size=20), st.integers(1, 12))
def test_a_key_goes_to_the_partition_that_kafka_python_would_choose(key, count):
    cluster = SimpleNamespace(topics=lambda: {"t"}, partitions_for_topic=lambda _: set(range(count)))
    cluster.available_partitions_for_topic = cluster.partitions_for_topic
    message = "t", key, key, b"", b"", cluster
    assert _Partitioner().partition(*message) == DefaultPartitioner().partition(*message)


def encoded(codec, records, base_offset, appended=False):
    builder, offset = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 20), -1
    for gap, timestamp, key, value, headers in records:
        builder.append(offset := offset + gap, timestamp, key, value, headers)
    batch = builder.build()
    batch[:8], batch[12:16] = base_offset.to_bytes(8), (base_offset // 10_000).to_bytes(4)  # the leader epoch
    batch[22] |= appended * DefaultRecordBatchBuilder.TIMESTAMP_TYPE_MASK
    return bytes(batch)


def taken(kind, data, position=0):
    part = kind(position, PARTITION, MemoryRecords(data), check_crcs=False)
    return part.take(), part.next_fetch_offset


@given(
    st.lists(st.tuples(st.integers(0, 4), RECORDS, st.booleans()), min_size=1, max_size=3),
    st.integers(0, 600),
)
def test_whole_batches_read_as_kafka_python_reads_records(drawn, position):
    data = b"".join(
        encoded(c, records, 10_000 * n, appended) for n, (c, records, appended) in enumerate(drawn)
    )
    usual, end = taken(Fetcher.PartitionRecords, data, position)
    expected = [
        (r.offset, r.leader_epoch, r.timestamp, r.value, r.key, r.headers)
        for r in usual
        if r.value is not None
    ]
    for kind in (Fetcher.PartitionRecords, batches._hook(Fetcher.PartitionRecords)):
        (records, reached), found = taken(kind, data, position), []
        if records:
            read = batches.unpack([PARTITION], 0, records)
            columns = enumerate(zip(read.offsets, read.epochs, read.timestamps, read.values, strict=True))
            found = [(*row, read.key(at), read.headers(at)) for at, row in columns]
        assert ([row for row in found if row[0] >= position], reached) == (expected, end)


def test_a_record_that_overruns_its_batch_is_an_error():
    data = bytearray(encoded(0, [(1, 0, None, b"value", [])], 0))
    data[data.index(b"value") - 1] = 0x7E
    whole, _ = taken(batches._hook(Fetcher.PartitionRecords), bytes(data))
    with pytest.raises(SourceError, match="malformed"):
        batches.unpack([PARTITION], 0, whole)


def hide_the_buffer(monkeypatch):
    """As a release of kafka-python would that renamed it."""
    monkeypatch.setattr(batches._WholeBatch, "records", property(lambda batch: batch._renamed))


def shift_the_offsets(monkeypatch):
    monkeypatch.setattr(batches._WholeBatch, "base_offset", 1)


@pytest.mark.parametrize("change", [None, hide_the_buffer, shift_the_offsets])
def test_if_kafka_python_s_insides_change_it_reads_record_by_record(site, monkeypatch, caplog, change):
    site.send(mixed(600))
    site.send_raw([None, *ratings(50)], compression_type="lz4")
    monkeypatch.setattr(batches, "_hook", batches._hook.__wrapped__)
    if change:
        change(monkeypatch)
    summary = site.consume()
    assert summary == learned(mixed(600) + ratings(50)).summary()
    assert ("record by record" in caplog.text) == bool(change)


def has_an_empty_control_batch(site):
    logs = sorted(site.broker.folder.glob(f"data/{site.topic}-0/*.log"))
    with suppress(FileNotFoundError):  # the cleaner is replacing it
        found = (batch for log in logs for batch in MemoryRecords(log.read_bytes()))
        return any(batch.is_control_batch and not batch.records_count for batch in found)
    return False


def test_the_empty_control_batch_that_compaction_leaves_is_skipped(site, monkeypatch):
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "1"}
    site.create(**{"cleanup.policy": "compact"} | eager)
    site.send_raw(ratings(1), key=b"first")
    with site.producer(transactional_id=site.topic) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(site.topic, json.dumps(ratings(1)[0]).encode(), b"aborted").get()
    with site.producer(transactional_id=site.topic) as successor:
        successor.init_transactions()  # aborts under a new epoch, which the cleaner keeps a batch for
    sent = ratings(1)

    def cleaned():
        """The cleaner passes only over closed segments, and needs several passes."""
        sent.extend(ratings(1, len(sent)))
        site.send_raw(sent[-1:], key=b"%d" % len(sent))
        return has_an_empty_control_batch(site)

    wait_for(cleaned, pause=0.2)
    assert site.consume() == learned(sent).summary()
    monkeypatch.setattr(batches, "read_whole_batches", lambda consumer: None)
    assert site.consume(group=f"{site.group}-2", state=site.folder / "other") == learned(sent).summary()
