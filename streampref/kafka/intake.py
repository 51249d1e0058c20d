"""From messages to the learner, and on to the outputs."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeAlias

import numpy as np

from streampref import events
from streampref.core.errors import EventError
from streampref.core.limits import MAX_EVENT_BYTES
from streampref.events.batch import Batch
from streampref.events.codec import parse_each
from streampref.kafka import biases, catalogue, merges, outputs
from streampref.kafka.batches import Messages
from streampref.kafka.producer import Sender, key_of
from streampref.kafka.settings import Settings
from streampref.kafka.shard import Shard

_WARNING_SECONDS = 60.0
_RARE = {events.ItemUpdate, events.Merge, events.Forget}

log = logging.getLogger(__name__)


class Message(bytes):
    """A message's value, as bytes for `json.loads` or any other decoder, and where it came from."""

    topic: str
    partition_id: int
    offset: int
    key: bytes | None


Transform: TypeAlias = Callable[[Message], Any]
"""Gives None, one event or an iterable of events. An exception makes the message a dead letter."""
Callback: TypeAlias = Callable[[events.Event, Any], object]
"""Takes each event that was learned, and the prediction made just before."""


class Intake:
    def __init__(
        self,
        settings: Settings,
        sender: Sender,
        lock: AbstractContextManager[Any],
        transform: Transform | None,
        callback: Callback | None,
    ) -> None:
        self._settings = settings
        self._sender = sender
        self._lock = lock
        self._transform = transform
        self._callback = callback
        self._reports = bool(callback or settings.predictions_topic)
        self._warned: dict[str, float] = {}
        self.guard = outputs.RejectGuard(settings.max_reject_share)

    def learn(self, shard: Shard, messages: Messages) -> None:
        """Learn messages of a stream topic."""
        rows, entries = self._entries(messages)
        rare = (
            [i for i, e in enumerate(entries) if type(e) in _RARE] if _RARE & set(map(type, entries)) else []
        )
        if shard.routing.shards > 1 and entries:
            self._check_routing(shard, entries, {0, *rare})
        results = self._process(shard, messages, rows, entries)
        for index in rare:
            if not isinstance(results[index], EventError):
                self._follow_up(shard, messages, rows[index], entries[index])
        if self._reports:
            self._report(messages, rows, entries, results)
        if (exchange := shard.notes.exchange) and exchange.due(shard.learner):
            self._report_biases(shard, exchange)

    def learn_catalogue(self, shard: Shard, messages: Messages) -> None:
        for row, key in enumerate(messages.keys):
            if key and key.startswith(biases.KEY_PREFIX):
                self._hear_biases(shard, key, messages.offsets[row], messages.values[row])
            else:
                self._learn_item(shard, messages.cut(row, row + 1))

    def _learn_item(self, shard: Shard, message: Messages) -> None:
        """Every shard applies an item event, but only one counts it: where it came from, or else shard 0."""
        (entry,), forwarded = parse_each(message.values), shard.notes.forwarded
        if not isinstance(entry, events.ItemUpdate | EventError):
            entry = EventError("the catalogue topic takes only item events")
        if origin := catalogue.origin_of(message.values[0]):
            # A worker that repeats or resumes its work forwards old updates after newer ones.
            if origin.offset < forwarded.get(origin.partition, 0):
                return
            forwarded[origin.partition] = origin.offset
        if origin is None and shard.number == 0:
            self._process(shard, message, [0], [entry])
        elif isinstance(entry, events.ItemUpdate):
            with self._lock, suppress(EventError):  # the shard that counts it reports it
                shard.learner.update_item(entry.item, entry.features, entry.available)

    def _report_biases(self, shard: Shard, exchange: biases.Exchange) -> None:
        with self._lock:
            report = exchange.report(shard.learner)
        if report.items:
            key = biases.key(self._settings.group, shard.number)
            self._sender.send(str(self._settings.catalogue_topic), key, biases.encode(report))

    def _hear_biases(self, shard: Shard, key: bytes, offset: int, value: bytes) -> None:
        exchange, sender = shard.notes.exchange, biases.sender_of(key, self._settings.group)
        if exchange is None or offset < exchange.since or sender is None or sender == str(shard.number):
            return
        if report := biases.decode(value):
            with self._lock:
                exchange.hear(sender, report, shard.learner)

    def _entries(self, messages: Messages) -> tuple[Sequence[int], list[Any]]:
        """The events or errors that the messages give, and the row of the message that gave each."""
        if self._transform is None:
            return range(len(messages.values)), parse_each(messages.values)
        rows, entries = [], []
        for row in range(len(messages.values)):
            mapped = _transformed(self._transform, _message(messages, row))
            rows += [row] * len(mapped)
            entries += mapped
        return rows, entries

    def _process(
        self, shard: Shard, messages: Messages, rows: Sequence[int], entries: list[Any]
    ) -> np.ndarray:
        """Gives each entry's prediction, or the error for which it was rejected."""
        batch = Batch.of(entries, np.arange(len(entries)))
        with self._lock:
            results = shard.learner.process_batch(batch)
        rejections = list(batch.rejections())
        example = next((f"{_place(messages, rows[index])} ({error})" for index, error in rejections), "")
        self.guard.record(len(entries), len(rejections), example)
        topic = str(self._settings.dead_letter_topic)
        for index, error in rejections:
            results[index] = error
            offset, value = messages.offsets[rows[index]], messages.values[rows[index]]
            self._sender.send(topic, None, outputs.dead_letter(messages.partition, offset, value, error))
        if rejections:
            self._warn("Rejected %s. It and any others are in the topic %s.", example, topic)
        return results

    def _check_routing(self, shard: Shard, entries: list[Any], sample: set[int]) -> None:
        """Hashing every user would cost more than learning."""
        for index in sample:
            if isinstance(entry := entries[index], EventError):
                continue
            user = events.key(entry)
            if user is not None and shard.routing.shard_of(user) != shard.number:
                self._warn(
                    "A %s event reached another shard than its user's. Key events by user, with the murmur2 "
                    "partitioner (murmur2_random in librdkafka).",
                    events.type_name(entry),
                )
            if isinstance(entry, events.Merge) and shard.routing.shard_of(entry.old) != shard.number:
                entries[index] = EventError(
                    f"`old` is in shard {shard.routing.shard_of(entry.old)}, and a history cannot move to "
                    f"shard {shard.number}; send its events again under the new id, and a forget for the old"
                )

    def _follow_up(self, shard: Shard, messages: Messages, row: int, event: events.Event) -> None:
        if self._settings.catalogue_topic and isinstance(event, events.ItemUpdate):
            topic, number = messages.partition
            origin = catalogue.Origin(f"{shard.stream.ids[topic]}/{number}", messages.offsets[row])
            value = catalogue.forwarded(event, origin)
            self._sender.send(self._settings.catalogue_topic, catalogue.key(event), value)
        elif len(shard.stream.offsets) > 1:
            merges.note(shard.notes.merges, event, messages.timestamp)

    def _report(
        self, messages: Messages, rows: Sequence[int], entries: list[Any], results: np.ndarray
    ) -> None:
        topic = self._settings.predictions_topic
        for row, event, result in zip(rows, entries, results, strict=True):
            if isinstance(result, EventError):
                continue
            if topic and result is not None:
                value = outputs.prediction(messages.partition, messages.offsets[row], event, result)
                self._sender.send(topic, key_of(event), value)
            if self._callback:
                self._callback(event, result)

    def _warn(self, template: str, *arguments: object) -> None:
        if time.monotonic() >= self._warned.get(template, 0.0):
            self._warned[template] = time.monotonic() + _WARNING_SECONDS
            log.warning(template, *arguments)


def _message(messages: Messages, row: int) -> Message:
    message = Message(messages.values[row])
    message.topic, message.partition_id = messages.partition
    message.offset, message.key = messages.offsets[row], messages.keys[row]
    return message


def _transformed(transform: Transform, message: Message) -> list[Any]:
    if len(message) > MAX_EVENT_BYTES:
        return [EventError(f"the message is larger than the limit of {MAX_EVENT_BYTES:,} bytes")]
    try:
        mapped = transform(message)
        if mapped is None:
            return []
        return parse_each(
            [mapped] if isinstance(mapped, Mapping | bytes | str | events.Event) else list(mapped)
        )
    except Exception as error:  # the user's code, on a message that it did not expect
        return [EventError(f"the transform raised {error!r}")]


def _place(messages: Messages, row: int) -> str:
    topic, number = messages.partition
    return f"{topic} partition {number} offset {messages.offsets[row]}"
