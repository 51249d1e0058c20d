"""One worker's loop: follow the group, learn what comes, and save.

Each step is short, whatever is being read, so the group and the checkpoints are never kept waiting.
"""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any

from streampref.kafka import catalogue, clients, positions
from streampref.kafka.cluster import Cluster, StoppedError
from streampref.kafka.feed import Feed
from streampref.kafka.group import Member
from streampref.kafka.health import Health
from streampref.kafka.intake import Callback, Intake
from streampref.kafka.loader import Loader
from streampref.kafka.producer import Sender
from streampref.kafka.settings import Settings
from streampref.kafka.shard import Shard
from streampref.kafka.transforms import Transform
from streampref.kafka.watch import Watch
from streampref.live.holdings import Holdings
from streampref.snapshot import SupersededError

_TICK_SECONDS = 0.25

log = logging.getLogger(__name__)


class Worker:
    """Its clients are closed with `stack`."""

    def __init__(
        self,
        settings: Settings,
        model: Mapping[str, Any],
        transform: Transform | None,
        callback: Callback | None,
        holdings: Holdings[Shard],
        stack: ExitStack,
    ) -> None:
        self._settings = settings
        self._held = holdings
        stack.callback(self._close_writers)
        patient = stack.enter_context(closing(Cluster(settings)))
        cluster = patient.until(lambda: holdings.stopping)
        self._loader = Loader(settings, model, cluster)
        topics = list(settings.topics)
        if settings.catalogue_topic:
            catalogue.ensure(cluster, settings.catalogue_topic)
            topics.append(settings.catalogue_topic)
        self._watch = stack.enter_context(closing(Watch(cluster, topics, settings.broker_timeout)))
        # It sends between learning and moving the position, where a stop could not be saved.
        self._sender = stack.enter_context(closing(Sender(settings, patient)))
        self._intake = Intake(settings, self._sender, holdings.lock, callback)
        self._feed = Feed(settings, holdings, cluster, self._watch, self._intake, transform)
        stack.callback(self._feed.close)
        self._member = stack.enter_context(closing(Member(settings, self._save_changed)))
        self.health = Health(holdings, self._watch)
        self._assigned: list[int] | None = None
        """The member's assignment that is being taken or read."""
        self._to_take: list[int] = []
        self._active_at = self._ticked_at = time.monotonic()
        self._uncommitted = self._state_checked = False

    def run(self, on_tick: Callable[[], None]) -> None:
        """Until told to stop, or idle. After an error nothing is saved: the last checkpoint stands."""
        with clients.explained(f"read {', '.join(self._settings.topics)} as group {self._settings.group}"):
            while not self._held.stopping:
                try:
                    with suppress(StoppedError):
                        self._step(on_tick)
                except SupersededError as error:
                    self._give_way(error)
                    self._member.rejoin()
            self._finish()

    def _finish(self) -> None:
        try:
            self._save_changed()
        except SupersededError as error:
            self._give_way(error)
            self._finish()
        else:
            self._commit(wait=True)

    def _close_writers(self) -> None:
        for shard in self._held.shards.values():
            shard.writer.close()

    def _settled(self) -> bool:
        return self._member.shards is not None and self._member.shards is self._assigned and not self._to_take

    def _step(self, on_tick: Callable[[], None]) -> None:
        self.health.step(self._settled())
        if self._member.shards is None or time.monotonic() - self._ticked_at >= _TICK_SECONDS:
            self._member.poll()
            self._check()
            on_tick()
        if self._member.shards is None:
            return
        if not self._settled():
            self._take(self._member.shards)
            return
        if not self._feed.learn():
            self._rest()
            if not self._held.stopping:
                self._feed.fetch()
        self._save_due()
        self._commit()

    def _check(self) -> None:
        self._ticked_at, survey = time.monotonic(), self._watch.survey
        self._watch.check()
        self.health.note_progress()
        if not self._watch.problem():
            self._member.check_fencing()
        if self._settings.catalogue_topic:
            catalogue.require_single(survey.topics[-1])
        settled = self._settled()
        for shard in self._held.shards.values():
            for held in (shard.stream, shard.catalogue):
                positions.require_same_topics(held, survey.topics)
            if settled:
                shard.writer.require_current()
                if shard.lacks_partitions(survey):
                    self._assigned = None  # take it anew: the group may never notice them (KAFKA-13435)

    def _take(self, numbers: list[int]) -> None:
        """One shard a step, since loading many may take longer than the group will wait."""
        held = self._held
        if numbers is not self._assigned:
            self._assigned, self._to_take = numbers, list(numbers)
            held.hold({n: shard for n, shard in held.shards.items() if n in numbers and shard.is_current()})
        if self._to_take:
            if (number := self._to_take[0]) in held.shards:
                self._loader.renew(held.shards[number])
            else:
                held.hold(held.shards | {number: self._loader.claim(number, self._member.committed)})
            self._save_changed()  # fixes where a new state begins, and finds a folder that cannot be written
            del self._to_take[0]
        else:
            log.info("Standing by: other workers hold every shard.")
            if not self._state_checked:
                self._loader.check_takeover(self._member.committed)
        if not self._to_take:
            self._feed.restart()
            self._state_checked = self._uncommitted = True
            self._active_at = time.monotonic()

    def _rest(self) -> None:
        """Nothing that has been fetched can be learned."""
        if self.health.lag():
            return
        self._intake.guard.judge()
        if (idle := self._settings.until_idle) is None:
            return
        if not self._sender.is_flushed():  # the shards here may have yet to read what was forwarded
            self._sender.flush()
            self._active_at = time.monotonic()
        active_at = max(self._active_at, self._held.last_at)
        if self._watch.survey.taken - active_at >= idle and not self.health.lag():
            self._save_changed()
            self._commit(wait=True)  # the other workers wait for this, as this one waits for theirs
            self._held.stopping |= self._others_have_caught_up()
        elif time.monotonic() - active_at >= idle:
            self._watch.hurry()

    def _others_have_caught_up(self) -> bool:
        settings = self._settings
        with suppress(*clients.RETRIABLE):
            return all(
                self._member.committed(partition) >= end
                for partition, end in self._watch.survey.ends.items()
                if partition.topic in settings.topics
                and partition.partition % settings.shards not in self._held.shards
            )
        return False

    def _give_way(self, error: SupersededError) -> None:
        """Within the group a takeover is routine: this worker stalled, or a stalled one woke up."""
        if error.owner not in (self._loader.owner, ""):
            raise error
        log.warning("Another worker has taken over a shard, so this one drops it.")
        self._held.hold({n: shard for n, shard in self._held.shards.items() if shard.is_current()})

    def _save_due(self) -> None:
        for shard in self._held.shards.values():
            if shard.due(self._settings.checkpoint_seconds, self._settings.checkpoint_events):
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
        if (self._uncommitted or wait) and self._settled():
            shards = self._held.shards.values()
            self._member.commit({p: at for shard in shards for p, at in shard.saved_offsets().items()}, wait)
            self._uncommitted = False
