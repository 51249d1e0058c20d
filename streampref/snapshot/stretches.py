"""Parts of a source that are passed over."""

from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec
import numpy as np

JOURNAL = "journal"


class Span(msgspec.Struct, frozen=True, tag=True):
    """Offsets of a partition or of the journal, or lines of a file, from `first` to `last` inclusive."""

    log: str
    """`JOURNAL`, a partition's `kafka_source.log_of`, or a file's `skips.file_log`."""
    first: int
    last: int
    label: str
    topic_id: str | None = None

    def covers(self, log: str, offsets: np.ndarray, times: np.ndarray) -> np.ndarray:
        return (log == self.log) & (self.first <= offsets) & (offsets <= self.last)


class Period(msgspec.Struct, frozen=True, tag=True):
    """Kafka's timestamps from `first` to `last` inclusive, in Unix milliseconds."""

    first: int
    last: int
    ends: dict[str, int] | None = None
    """Where each partition ended at the next start. What is sent later may reuse these timestamps."""

    @property
    def label(self) -> str:
        return f"{iso_time(self.first / 1000)}..{iso_time(self.last / 1000)}"

    def covers(self, log: str, offsets: np.ndarray, times: np.ndarray) -> np.ndarray:
        return (offsets < (self.ends or {}).get(log, 0)) & (self.first <= times) & (times <= self.last)


def covered(
    stretches: Iterable[Span | Period], log: str, offsets: np.ndarray, times: np.ndarray
) -> np.ndarray:
    mask = np.zeros(len(offsets), bool)
    for stretch in stretches:
        mask |= stretch.covers(log, offsets, times)
    return mask


def iso_time(seconds: float) -> str:
    moment = datetime.fromtimestamp(round(seconds, 3), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
