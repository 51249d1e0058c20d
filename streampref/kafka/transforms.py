"""Runs the user's transform, and tells a bad message from a failure to reach something."""

import logging
import re
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from kafka import TopicPartition

from streampref import events
from streampref.core.errors import EventError
from streampref.core.limits import MAX_EVENT_BYTES
from streampref.events.codec import parse_each
from streampref.kafka.letters import original_of
from streampref.kafka.messages import Headers, Messages

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_OUTAGE_NAMES = re.compile(
    r"Connect|Timed?[oO]ut|Unavailable|Unreachable|Network|Transport|Operational|Retriable"
    r"|URLError|gaierror|SSLError|IncompleteRead|BadStatusLine"
)
"""Clients of registries and databases share no base class for an outage, but they name it alike."""
_OUTAGE_STATUSES = {401, 403, 407, 408, 429, *range(500, 600)}
_STATUS_FIELDS = ("status_code", "http_status_code", "status")

log = logging.getLogger(__name__)


class Message(bytes):
    """A message's value, as bytes for `json.loads` or any other decoder, and where it came from."""

    topic: str
    partition_id: int
    offset: int
    key: bytes | None
    headers: Headers
    """(name, value) pairs, in order. A name may come more than once."""
    timestamp: int
    """Kafka's, in Unix milliseconds."""


Transform: TypeAlias = Callable[[Message], Any]
"""Gives None, one event or an iterable of events. See `is_outage` for what an exception does."""


def is_outage(error: BaseException | None) -> bool:
    """Whether the error, or one that led to it, says that something could not be reached or would not serve.

    Such a message is tried again. Any other exception makes it a dead letter, and `EventError` always does.
    """
    seen = []
    while error is not None and error not in seen and not isinstance(error, EventError):
        holders = (error, getattr(error, "response", None))
        statuses = (getattr(holder, name, None) for holder in holders for name in _STATUS_FIELDS)
        if status := next((found for found in statuses if isinstance(found, int) and found >= 400), None):
            return status in _OUTAGE_STATUSES
        if any(_OUTAGE_NAMES.search(kind.__name__) for kind in type(error).__mro__):
            return True
        if type(error) is OSError and error.errno and not error.filename:  # as for "no route to host"
            return True
        seen.append(error)
        error = error.__cause__ or error.__context__
    return False


class Transformer:
    """One shard's use of the transform."""

    def __init__(self, transform: Transform) -> None:
        self.problem: str | None = None
        self._transform = transform
        self._done: dict[tuple[TopicPartition, int], list[Any]] = {}
        self._pause = self._retry_at = 0.0

    def entries(self, messages: Messages) -> tuple[list[int], list[Any]] | None:
        """The events or errors, and the row of the message that gave each; or None, to ask again later."""
        if time.monotonic() < self._retry_at:
            return None
        places = list(map(messages.place, range(len(messages))))
        # Results are kept through an outage, so that a service that fails now and then lets a slice end.
        for row, place in enumerate(places):
            if place not in self._done and not self._attempt(messages, row, place):
                return None
        results = [self._done.pop(place) for place in places]
        rows = [row for row, mapped in enumerate(results) for _ in mapped]
        return rows, [entry for mapped in results for entry in mapped]

    def _attempt(self, messages: Messages, row: int, place: tuple[TopicPartition, int]) -> bool:
        original = original_of(messages, row)
        message = Message(original.value)
        (message.topic, message.partition_id), message.offset = place
        message.key, message.headers, message.timestamp = original.key, original.headers, original.timestamp
        try:
            self._done[place] = self._mapped(message)
        except Exception as error:  # the user's code
            if is_outage(error):
                self._wait(f"the transform raised {error!r:.300} for {messages.describe(row)}")
                return False
            self._done[place] = [EventError(f"the transform raised {error!r}")]
        if self.problem:
            log.info("The transform works again.")
            self.problem, self._pause = None, 0.0
        return True

    def _mapped(self, message: Message) -> list[Any]:
        if len(message) > MAX_EVENT_BYTES:
            return [EventError(f"the message is larger than the limit of {MAX_EVENT_BYTES:,} bytes")]
        if (mapped := self._transform(message)) is None:
            return []
        return parse_each(
            [mapped] if isinstance(mapped, Mapping | bytes | str | events.Event) else list(mapped)
        )

    def _wait(self, cause: str) -> None:
        if not self.problem:
            log.warning("Waiting: %s. To reject such a message instead, raise EventError.", cause)
        self.problem = f"{cause}, and is being tried again"
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        self._retry_at = time.monotonic() + self._pause
