"""Predictions, and the stop for a stream that is nearly all rejects."""

from collections import deque
from typing import Any

import msgspec
from kafka import TopicPartition

from streampref import events
from streampref.core.errors import SourceError

REJECT_WINDOW = 1000
FEWEST_JUDGED = 50


def prediction(partition: TopicPartition, offset: int, event: events.Event, predicted: Any) -> bytes:
    topic, number = partition
    return msgspec.json.encode(
        {"topic": topic, "partition": number, "offset": offset, "event": event, "prediction": predicted}
    )


class RejectGuard:
    """Tells a few bad messages from the wrong topic or the wrong format."""

    def __init__(self, max_share: float) -> None:
        self._max_share = max_share
        self._recent: deque[tuple[int, int]] = deque()
        self._seen = self._rejected = 0
        self._example = ""

    def record(self, seen: int, rejected: int, example: str) -> None:
        if not seen:
            return
        self._recent.append((seen, rejected))
        self._seen += seen
        self._rejected += rejected
        self._example = example or self._example
        while self._seen - self._recent[0][0] >= REJECT_WINDOW:
            seen, rejected = self._recent.popleft()
            self._seen -= seen
            self._rejected -= rejected
        self.judge(REJECT_WINDOW)

    def judge(self, fewest: int = FEWEST_JUDGED) -> None:
        """A window that is not yet full is judged only once nothing more is waiting."""
        if self._seen >= fewest and self._rejected > self._max_share * self._seen:
            raise SourceError(
                f"{self._rejected} of the last {self._seen} messages were rejected, such as {self._example}. "
                "Check the topic, or map its messages to events with --transform. To pass over them as dead "
                "letters, start again with --max-reject-share 1."
            )
