"""One worker's loop: follow the group, learn what comes, and save."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Any

from kafka import TopicPartition, errors

from streampref.kafka import batches, catalogue, clients, merges, positions
from streampref.kafka.batches import Messages
from streampref.kafka.cluster import Cluster, Watch
from streampref.kafka.group import POLL_MS, Member
from streampref.kafka.intake import Callback, Intake, Transform
from streampref.kafka.pacing import FairLock, Pace
from streampref.kafka.producer import Sender
from streampref.kafka.settings import Settings
from streampref.kafka.shard import Loader, Shard
from streampref.snapshot import SupersededError

_TICK_SECONDS = 0.25
_SLICE_SECONDS = 0.2
_SERVING_SLICE_SECONDS = 0.002
_SERVING_FOR_SECONDS = 60.0
"""Short slices cost speed, so they last only this long after a query."""

log = logging.getLogger(__name__)


class Holdings:
    """What a worker shares with other threads. `shards` is replaced, never changed in place."""

    def __init__(self) -> None:
        self.lock = FairLock()
        self.shards: dict[int, Shard] = {}
        self.queried_at = -_SERVING_FOR_SECONDS
        self.stopping = False
        self.messages = 0
        self.first_at = self.last_at = 0.0


class Worker:
    """Its clients are closed with `stack`."""

    def __init__(
        self,
        settings: Settings,
        model: Mapping[str, Any],
        transform: Transform | None,
        callback: Callback | None,
        holdings: Holdings,
        stack: ExitStack,
    ) -> None:
        self._settings = settings
        self._held = holdings
        self._with_keys = transform is not None
        self._cluster = stack.enter_context(closing(Cluster(settings)))
        self._loader = Loader(settings, model, self._cluster)
        self._catalogue = None
        topics = list(settings.topics)
        if settings.catalogue_topic:
            catalogue.ensure(self._cluster, settings.catalogue_topic)
            self._catalogue = stack.enter_context(closing(catalogue.Reader(settings)))
            topics.append(settings.catalogue_topic)
        self.watch = stack.enter_context(closing(Watch(self._cluster, topics, settings.broker_timeout)))
        self._sender = stack.enter_context(closing(Sender(settings, self._cluster)))
        self._intake = Intake(settings, self._sender, holdings.lock, transform, callback)
        self._member = stack.enter_context(closing(Member(settings, self._save_changed)))
        self._batches = Pace(seconds=1.0, least=1, most=4096)
        self._slices = Pace(_SLICE_SECONDS, least=16, most=16384)
        self._active_at = self._ticked_at = time.monotonic()
        self._uncommitted = self._rehearsed = False

    def run(self, on_tick: Callable[[], None]) -> None:
        """Until told to stop, or idle. After an error nothing is saved: the last checkpoint stands."""
        with clients.explained(f"read {', '.join(self._settings.topics)} as group {self._settings.group}"):
            while not self._held.stopping:
                try:
                    self._step(on_tick)
                except SupersededError as error:
                    self._give_way(error)
                    self._member.rejoin()
                except errors.OffsetOutOfRangeError:
                    self._explain_lost_position()
                    raise
            self._finish()

    def _finish(self) -> None:
        try:
            self._save_changed()
        except SupersededError as error:
            self._give_way(error)
            self._finish()
        else:
            self._commit(wait=True)

    def _step(self, on_tick: Callable[[], None]) -> None:
        polled = self._poll()
        if self._member.offered is not None:
            self._take(self._member.offered)
        if tick := time.monotonic() - self._ticked_at >= _TICK_SECONDS:
            self._check()
            on_tick()
        with self._batches.timing(sum(map(len, polled.values()))):
            for partition, records in polled.items():
                self._learn(batches.unpack(partition, records, self._with_keys))
        if self._member.settled and not self._held.stopping:
            self._read_catalogue(timeout_ms=0)
            if tick or not polled:
                self._pass_markers()
                self._settle_merges()
            if not polled:
                self._rest()
            self._save_due()
            self._commit()

    def _poll(self) -> dict[TopicPartition, list[Any]]:
        try:
            return self._member.poll(self._batches.size)
        except errors.RetriableError:
            # The watch decides how long to wait. A poll that fails may have passed messages that it dropped.
            self._member.seek(self._offsets())
            time.sleep(_TICK_SECONDS)
            return {}

    def _offsets(self) -> dict[TopicPartition, int]:
        return {
            p: offset for shard in self._held.shards.values() for p, offset in shard.stream.offsets.items()
        }

    def _check(self) -> None:
        self._ticked_at = time.monotonic()
        self.watch.check()
        if self._catalogue:
            catalogue.require_single(self.watch.survey.topics[-1])
        for shard in self._held.shards.values():
            if self._member.settled:
                shard.writer.require_current()
            for held in (shard.stream, shard.catalogue):
                positions.require_same_topics(held, self.watch.survey.topics)

    def _learn(self, messages: Messages) -> None:
        held, partition = self._held, messages.partition
        shard = self._shard_of(partition)
        messages = messages.since(shard.stream.offsets[partition])
        held.first_at = held.first_at or time.monotonic()
        start = 0
        while not held.stopping:
            serving = time.monotonic() - held.queried_at < _SERVING_FOR_SECONDS
            self._slices.seconds = _SERVING_SLICE_SECONDS if serving else _SLICE_SECONDS
            size = min(self._slices.size, self._settings.checkpoint_events - shard.unsaved)
            part = messages.cut(start, start + size)
            with self._slices.timing(len(part.values)):
                self._intake.learn(shard, part)
            shard.stream.offsets[partition] = max(shard.stream.offsets[partition], part.next_offset)
            shard.unsaved += len(part.values)
            held.messages += len(part.values)
            self._active_at = held.last_at = time.monotonic()
            self._save_due()
            if (start := start + size) >= len(messages.values):
                shard.reached[partition] = messages.timestamp
                return

    def _read_catalogue(self, timeout_ms: int) -> None:
        if self._catalogue is None or not self._held.shards:
            return
        try:
            polled = self._catalogue.poll(timeout_ms)
        except errors.RetriableError:
            self._catalogue.seek(self._catalogue_offsets())
            return
        for messages in polled:
            for shard in self._held.shards.values():
                offset = shard.catalogue.offsets[messages.partition]
                self._intake.learn_catalogue(shard, messages.since(offset))
                shard.catalogue.offsets[messages.partition] = max(offset, messages.next_offset)

    def _catalogue_offsets(self) -> dict[TopicPartition, int]:
        """Those of the shard that is furthest behind."""
        places = [shard.catalogue.offsets for shard in self._held.shards.values()]
        return {partition: min(offsets[partition] for offsets in places) for partition in places[0]}

    def _pass_markers(self) -> None:
        """Only when all that was polled has been learned."""
        for partition, position in self._member.positions().items():
            offsets = self._shard_of(partition).stream.offsets
            offsets[partition] = max(offsets[partition], position)

    def _settle_merges(self) -> None:
        ends = self.watch.survey.ends
        for shard in self._held.shards.values():
            if shard.notes.merges:
                behind = [p for p, offset in shard.stream.offsets.items() if offset < ends.get(p, 0)]
                up_to = min((shard.reached.get(p, 0) for p in behind), default=math.inf)
                with self._held.lock:
                    merges.settle(shard.notes.merges, shard.learner, up_to)

    def _rest(self) -> None:
        """Nothing is waiting."""
        self._intake.guard.judge()
        idle = self._settings.until_idle
        if idle is not None and self.watch.survey.taken - self._active_at >= idle and self.lag() == 0:
            self._save_changed()
            self._commit(wait=True)  # the other workers wait for this, as this one waits for theirs
            self._held.stopping |= self._others_have_caught_up()

    def lag(self) -> int:
        """Messages that the shards held here have yet to read. Other threads may ask."""
        ends, lag = self.watch.survey.ends, 0
        for shard in self._held.shards.values():
            offsets = shard.stream.offsets | shard.catalogue.offsets
            for partition, end in ends.items():
                added = partition.topic in shard.stream.ids and self._number_of(partition) == shard.number
                if partition in offsets or added:
                    lag += max(0, end - offsets.get(partition, 0))
        return lag

    def _others_have_caught_up(self) -> bool:
        return all(
            (self._member.committed(partition) or 0) >= end
            for partition, end in self.watch.survey.ends.items()
            if partition.topic in self._settings.topics
            and self._number_of(partition) not in self._held.shards
        )

    def _take(self, partitions: set[TopicPartition]) -> None:
        numbers = sorted({self._number_of(partition) for partition in partitions})
        self._held.shards = {n: s for n, s in self._held.shards.items() if n in numbers and _is_current(s)}
        for number in numbers:
            if number in self._held.shards:
                self._loader.renew(self._held.shards[number])
            else:
                shard = self._loader.claim(number, self._member.committed)
                self._held.shards = self._held.shards | {number: shard}
        if not numbers:
            log.info("Standing by: other workers hold every shard.")
            if not self._rehearsed:
                self._loader.rehearse()
        self._rehearsed = self._uncommitted = True
        self._save_changed()  # fixes where a new state begins, and finds a folder that cannot be written
        self._catch_up_on_catalogue()
        self._member.resume(self._offsets())
        self._active_at = time.monotonic()

    def _catch_up_on_catalogue(self) -> None:
        """Items first, so that a backlog of choices is learned with their features."""
        if self._catalogue is None or not self._held.shards:
            return
        self._catalogue.seek(self._catalogue_offsets())
        ends = self._cluster.offsets(self._catalogue_offsets(), "latest")
        while not self._held.stopping and any(at < ends[p] for p, at in self._catalogue_offsets().items()):
            self._read_catalogue(POLL_MS)
            self.watch.check()

    def _give_way(self, error: SupersededError) -> None:
        """Within the group a takeover is routine: this worker stalled, or a stalled one woke up."""
        if error.owner not in (self._loader.owner, ""):
            raise error
        log.warning("Another worker has taken over a shard, so this one drops it.")
        self._held.shards = {n: shard for n, shard in self._held.shards.items() if _is_current(shard)}

    def _explain_lost_position(self) -> None:
        for shard in self._held.shards.values():
            for held in (shard.stream, shard.catalogue):
                if held.ids:
                    positions.require_same_topics(held, self._cluster.describe(list(held.ids)))
                    positions.require_in_range(held.offsets, self._cluster)

    def _save_due(self) -> None:
        for shard in self._held.shards.values():
            if shard.due(self._settings):
                self._save(shard)

    def _save_changed(self) -> None:
        for shard in self._held.shards.values():
            if shard.changed():
                self._save(shard)

    def _save(self, shard: Shard) -> None:
        self._sender.flush()  # a checkpoint must not pass a dead letter or a prediction that may be lost
        shard.save(self._held.lock)
        self._uncommitted = True

    def _commit(self, wait: bool = False) -> None:
        if (self._uncommitted or wait) and self._member.settled:
            shards = self._held.shards.values()
            self._member.commit({p: at for shard in shards for p, at in shard.saved_offsets().items()}, wait)
            self._uncommitted = False

    def _number_of(self, partition: TopicPartition) -> int:
        return partition.partition % self._settings.shards

    def _shard_of(self, partition: TopicPartition) -> Shard:
        return self._held.shards[self._number_of(partition)]


def _is_current(shard: Shard) -> bool:
    try:
        shard.writer.require_current()
    except SupersededError:
        return False
    return True
