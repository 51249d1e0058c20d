import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from streampref import SourceError
from streampref.kafka import batches

PARTITION = TopicPartition("topic", 0)
BYTES = st.none() | st.binary(max_size=300)
HEADERS = st.lists(st.tuples(st.text(max_size=3), BYTES), max_size=2)
# Gaps between offsets are what compaction leaves.
RECORDS = st.lists(
    st.tuples(st.integers(1, 500), st.integers(0, 2**45), BYTES, BYTES, HEADERS), min_size=1, max_size=5
)


def encoded(codec, records, base_offset):
    builder, offset = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 20), -1
    for gap, timestamp, key, value, headers in records:
        builder.append(offset := offset + gap, timestamp, key, value, headers)
    return base_offset.to_bytes(8) + builder.build()[8:]


@given(st.lists(st.tuples(st.integers(0, 4), RECORDS), min_size=1, max_size=3), st.integers(0, 600))
def test_whole_batches_read_as_kafka_python_reads_records(drawn, position):
    data = b"".join(encoded(codec, records, 10_000 * n) for n, (codec, records) in enumerate(drawn))
    usual = Fetcher.PartitionRecords(position, PARTITION, MemoryRecords(data))
    ours = batches._PartitionBatches(position, PARTITION, MemoryRecords(data))
    expected = [
        (record.offset, record.key, record.value) for record in usual.take() if record.value is not None
    ]
    found = []
    if whole := ours.take():
        messages = batches.unpack(PARTITION, whole, with_keys=True).since(position)
        found = list(zip(messages.offsets, messages.keys, messages.values, strict=True))
        assert messages.next_offset == usual.next_fetch_offset
    assert found == expected
    assert ours.next_fetch_offset == usual.next_fetch_offset


def test_a_record_that_overruns_its_batch_is_an_error():
    data = bytearray(encoded(0, [(1, 0, None, b"value", [])], 0))
    data[data.index(b"value") - 1] = 0x7E
    whole = batches._PartitionBatches(0, PARTITION, MemoryRecords(bytes(data)), check_crcs=False).take()
    with pytest.raises(SourceError, match="malformed"):
        batches.unpack(PARTITION, whole)
