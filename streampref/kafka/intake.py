"""From messages to the learner, and on to the outputs."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import groupby, repeat
from typing import Any, TypeAlias

import numpy as np

from streampref import events
from streampref.core.errors import EventError, SourceError
from streampref.events.batch import Batch
from streampref.events.codec import parse_each
from streampref.kafka import biases, catalogue, merges, outputs, relearning
from streampref.kafka.messages import Messages
from streampref.kafka.producer import Sender, key_of
from streampref.kafka.rejects import Slice
from streampref.kafka.settings import Settings
from streampref.kafka.shard import Shard

_WARNING_SECONDS = 60.0
_RARE = {events.ItemUpdate, events.Merge, events.Forget}

log = logging.getLogger(__name__)


Callback: TypeAlias = Callable[[events.Event, Any], object]
"""Takes each event that was learned, and the prediction made just before."""


class Intake:
    def __init__(
        self,
        settings: Settings,
        sender: Sender,
        lock: AbstractContextManager[Any],
        callback: Callback | None,
    ) -> None:
        self._settings = settings
        self._sender = sender
        self._lock = lock
        self._callback = callback
        self._reports = bool(callback or settings.predictions_topic)
        self._quiet_until = 0.0
        self.guard = outputs.RejectGuard(settings.max_reject_share)

    def learn(self, shard: Shard, messages: Messages) -> bool:
        """Learn messages of the stream topics. False, with none learned, while the transform must wait."""
        part = Slice(shard, messages, self._settings.group)
        if (decoded := _decoded(shard, messages := part.messages)) is None:
            return False
        rows, entries = part.unlearned(*decoded)
        rare = _rare(entries)
        part.note_departures(rows, entries, rare)
        merge_rows = [rows[index] for index in rare if type(entries[index]) is events.Merge]
        if merge_rows and len(shard.stream.offsets) > 1:
            order = merges.order(messages, rows, merge_rows)
            rows, entries = [rows[index] for index in order], [entries[index] for index in order]
            rare = _rare(entries)
        if (kept := relearning.sift(shard, messages, rows, entries)) is not None:
            rows, entries = [rows[index] for index in kept], [entries[index] for index in kept]
            rare = _rare(entries)
        if shard.routing.shards > 1:
            self._check_routing(shard, part, rows, entries)
            _refuse_far_merges(shard, entries, rare)
        results = self._process(shard, part, rows, entries)
        for index in rare:
            if not isinstance(results[index], EventError):
                self._follow_up(shard, messages, rows[index], entries[index])
        if self._reports:
            self._report(messages, rows, entries, results)
        if exchange := shard.notes.exchange:
            self._report_biases(shard, exchange)
        return True

    def learn_catalogue(self, shard: Shard, messages: Messages) -> None:
        """Every shard applies an item event, but only one counts it: where it came from, or else shard 0."""
        part = Slice(shard, relearning.sift_catalogue(shard, messages), self._settings.group)
        messages = part.messages
        values, keys = messages.values.tolist(), list(map(messages.key, range(len(messages))))
        origins = list(map(catalogue.origin_of, values))
        is_report = [bool(key and key.startswith(biases.KEY_PREFIX)) for key in keys]
        counts = [
            shard.number == 0 and not (report or origin)
            for report, origin in zip(is_report, origins, strict=True)
        ]
        for counted, run in groupby(range(len(values)), counts.__getitem__):
            rows = list(run)
            if counted:
                self._process(shard, part, rows, [_item(values[row]) for row in rows])
                continue
            for row in rows:
                if is_report[row]:
                    self._hear_biases(shard, keys[row] or b"", messages.offsets[row], values[row])
                else:
                    self._apply_item(shard, _item(values[row]), origins[row])

    def _apply_item(self, shard: Shard, entry: Any, origin: catalogue.Origin | None) -> None:
        if origin:
            # A worker that repeats or resumes its work forwards old updates after newer ones.
            if origin.offset < shard.notes.forwarded.get(origin.partition, 0):
                return
            shard.notes.forwarded[origin.partition] = origin.offset
        if isinstance(entry, events.ItemUpdate):
            with self._lock, suppress(EventError):  # the shard that counts it reports it
                shard.learner.update_item(entry.item, entry.features, entry.available)

    def _report_biases(self, shard: Shard, exchange: biases.Exchange) -> None:
        with self._lock:
            values = exchange.tell(shard.learner)
        for value in values:
            key = biases.key(self._settings.group, shard.number)
            self._sender.send(str(self._settings.catalogue_topic), key, value)

    def _hear_biases(self, shard: Shard, key: bytes, offset: int, value: bytes) -> None:
        exchange, sender = shard.notes.exchange, biases.sender_of(key, self._settings.group)
        if exchange is None or offset < exchange.since or sender is None or sender == str(shard.number):
            return
        with self._lock:
            exchange.hear(sender, value, shard.learner)

    def _process(self, shard: Shard, part: Slice, rows: Sequence[int], entries: list[Any]) -> np.ndarray:
        """Gives each entry's prediction, or the error for which it was rejected."""
        batch = Batch.of(entries, np.arange(len(entries)))
        with self._lock:
            results = shard.learner.process_batch(batch)
        rejections = list(batch.rejections())
        example = next(
            (f"{part.messages.describe(rows[index])} ({error})" for index, error in rejections), ""
        )
        self.guard.record(len(entries), len(rejections), example)
        topic = str(self._settings.dead_letter_topic)
        for index, error in rejections:
            results[index] = error
        for key, letter in part.dead_letters(rows, entries, dict(rejections)) if rejections else ():
            self._sender.send(topic, key, letter)
        if rejections and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _WARNING_SECONDS
            log.warning("Rejected %s. It and any others are in the topic %s.", example, topic)
        return results

    def _check_routing(self, shard: Shard, part: Slice, rows: Sequence[int], entries: list[Any]) -> None:
        """An event in another shard than its user's would be learned where nobody asks, and never erased."""
        users = list(map(getattr, entries, repeat("user"), repeat(None)))
        distinct: list[Any] = list(set(users) - {None})
        homes = shard.routing.shards_of(distinct)
        strays = {distinct[index]: homes[index] for index in np.flatnonzero(homes != shard.number)}
        for index in [index for index, user in enumerate(users) if user in strays] if strays else ():
            cause = f"the event is in shard {shard.number}, and its user in shard {strays[users[index]]}"
            if self._settings.max_reject_share < 1:
                raise SourceError(
                    f"{part.messages.describe(rows[index])} is in the wrong partition: {cause}. Key events "
                    "by user, with the murmur2 partitioner (partitioner=murmur2_random in librdkafka), and "
                    "learn from a topic that was written so, or use one shard. To pass over such events as "
                    "dead letters, start again with --max-reject-share 1."
                )
            part.homes.setdefault(rows[index], int(strays[users[index]]))
            entries[index] = EventError(f"{cause}; key it by user, with the murmur2 partitioner")

    def _follow_up(self, shard: Shard, messages: Messages, row: int, event: events.Event) -> None:
        if self._settings.catalogue_topic and isinstance(event, events.ItemUpdate):
            partition, offset = messages.place(row)
            value = catalogue.forwarded(event, catalogue.Origin(shard.stream.log_name(partition), offset))
            self._sender.send(self._settings.catalogue_topic, catalogue.key(event), value)
        elif isinstance(event, events.Forget):
            merges.forget(shard.notes.merges, str(event.user))

    def _report(
        self, messages: Messages, rows: Sequence[int], entries: list[Any], results: np.ndarray
    ) -> None:
        topic, send = self._settings.predictions_topic, self._sender.send
        partitions, sources, offsets = (
            messages.partitions,
            messages.sources.tolist(),
            messages.offsets.tolist(),
        )
        for row, event, result in zip(rows, entries, results.tolist(), strict=True):
            if isinstance(result, EventError):
                continue
            if topic and result is not None:
                send(
                    topic,
                    key_of(event),
                    outputs.prediction(partitions[sources[row]], offsets[row], event, result),
                )
            if self._callback:
                self._callback(event, result)


def _decoded(shard: Shard, messages: Messages) -> tuple[Sequence[int], list[Any]] | None:
    """The row of the message that gave each event or error, and those."""
    if shard.transformer:
        return shard.transformer.entries(messages)
    return range(len(messages)), parse_each(messages.values.tolist())


def _item(value: bytes) -> events.ItemUpdate | EventError:
    (entry,) = parse_each([value])
    if isinstance(entry, events.ItemUpdate | EventError):
        return entry
    return EventError("the catalogue topic takes only item events")


def _rare(entries: list[Any]) -> list[int]:
    return (
        [i for i, entry in enumerate(entries) if type(entry) in _RARE]
        if _RARE & set(map(type, entries))
        else []
    )


def _refuse_far_merges(shard: Shard, entries: list[Any], rare: list[int]) -> None:
    for index in rare:
        entry = entries[index]
        if isinstance(entry, events.Merge) and (home := shard.routing.shard_of(entry.old)) != shard.number:
            entries[index] = EventError(
                f"`old` is in shard {home}, and a history cannot move to shard {shard.number}; "
                "send its events again under the new id, and a forget for the old"
            )
