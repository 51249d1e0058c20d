"""Messages as columns, so that none of them needs an object of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self, TypeAlias, TypeVar

import msgspec
import numpy as np
from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.record.util import decode_varint

from streampref.events.batch import objects

RESENT = "streampref-resent"
"""The header of a message that was sent again from the dead letters."""
Headers: TypeAlias = list[tuple[str, bytes | None]]
_Record = TypeVar("_Record")


class Mark(NamedTuple):
    """What tells a message from another that later takes its offset."""

    offset: int
    leader_epoch: int
    timestamp: int


@dataclass(frozen=True)
class Messages:
    """Columns of equal length, one row for each message. Tombstones are left out."""

    partitions: Sequence[TopicPartition]
    """Not a column: all that the reader reads."""
    sources: np.ndarray
    """Each message's index in `partitions`."""
    offsets: np.ndarray
    epochs: np.ndarray
    timestamps: np.ndarray
    """A backlog replaces these by the times that order the messages."""
    stamps: np.ndarray
    """The messages' own timestamps."""
    sizes: np.ndarray
    values: np.ndarray
    holders: np.ndarray
    """The record, or the bytes that it came in. Keys and headers are read from it only when needed."""
    bounds: np.ndarray
    """(messages, 3): where in those bytes the key starts and ends, and the headers start."""
    may_be_resent: np.ndarray

    @classmethod
    def of(cls, partitions: Sequence[TopicPartition], source: int, records: Sequence[ConsumerRecord]) -> Self:
        kept = [record for record in records if record.value is not None]
        numbers = [(source, r.offset, r.leader_epoch, r.timestamp, len(r.value)) for r in kept]
        sources, offsets, epochs, timestamps, sizes = np.array(numbers, np.int64).reshape(-1, 5).T
        values, bounds = objects(r.value for r in kept), np.zeros((len(kept), 3), np.int64)
        resent = np.array([bool(r.headers) for r in kept], bool)
        columns = sources, offsets, epochs, timestamps, timestamps, sizes, values
        return cls(partitions, *columns, objects(kept), bounds, resent)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if len(part)] or parts[:1]
        if len(filled) == 1:
            return filled[0]
        columns = (np.concatenate([getattr(part, name) for part in filled]) for name in _COLUMNS)
        return cls(filled[0].partitions, *columns)

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.partitions, *(getattr(self, name)[rows] for name in _COLUMNS))

    def place(self, row: int) -> tuple[TopicPartition, int]:
        return self.partitions[self.sources.item(row)], self.offsets.item(row)

    def key(self, row: int) -> bytes | None:
        if not isinstance(holder := self.holders[row], bytes):
            return holder.key
        start, end = self.bounds.item(row, 0), self.bounds.item(row, 1)
        return holder[start:end] if start <= end else None

    def headers(self, row: int) -> Headers:
        if not isinstance(holder := self.holders[row], bytes):
            return list(holder.headers)
        (count, at), headers = decode_varint(holder, self.bounds.item(row, 2)), Headers()
        for _ in range(count):
            name, at = _field(holder, at)
            value, at = _field(holder, at)
            headers.append(((name or b"").decode(errors="replace"), value))
        return headers

    def describe(self, row: int) -> str:
        partition, offset = self.place(row)
        return f"{name_of(partition)} offset {offset}"

    def last_marks(self) -> dict[TopicPartition, Mark]:
        """Of each partition that has a message here."""
        last = np.full(len(self.partitions), -1)
        np.maximum.at(last, self.sources, np.arange(len(self)))
        return {
            partition: Mark(self.offsets.item(row), self.epochs.item(row), self.timestamps.item(row))
            for partition, row in zip(self.partitions, last.tolist(), strict=True)
            if row >= 0
        }


_COLUMNS = [field.name for field in fields(Messages)][1:]


def _field(data: bytes, at: int) -> tuple[bytes | None, int]:
    """The bytes that follow their length at `at`, and where the next field begins."""
    length, at = decode_varint(data, at)
    return (None, at) if length < 0 else (data[at : at + length], at + length)


def read_as(kind: type[_Record], value: bytes) -> _Record | None:
    """None if it is not the JSON of such a record, since anyone may write to a topic."""
    try:
        return msgspec.json.decode(value, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def name_of(partition: TopicPartition) -> str:
    return f"{partition.topic} partition {partition.partition}"
