"""Carries messages from the brokers to the held shards' backlogs, and from those to their learners."""

import time
from itertools import chain

from kafka import TopicPartition, errors

from streampref.kafka import clients, merges, positions
from streampref.kafka.backlog import Backlog
from streampref.kafka.cluster import Cluster
from streampref.kafka.intake import Intake
from streampref.kafka.messages import Messages
from streampref.kafka.reader import Reader
from streampref.kafka.settings import Settings
from streampref.kafka.shard import Shard
from streampref.kafka.transforms import Transform
from streampref.kafka.watch import Watch
from streampref.live.holdings import Holdings
from streampref.live.pacing import Pace

_POLL_MS, _BRIEF_POLL_MS = 200, 20


class Feed:
    def __init__(
        self,
        settings: Settings,
        held: Holdings[Shard],
        cluster: Cluster,
        watch: Watch,
        intake: Intake,
        transform: Transform | None,
    ) -> None:
        self._settings = settings
        self._held = held
        self._cluster = cluster
        self._watch = watch
        self._intake = intake
        self._transform = transform
        self._reader = Reader(settings, cluster)
        self._slices = Pace(held.slice_seconds(), least=16, most=16384)
        self._catalogue_slices = Pace(held.slice_seconds(), least=1, most=16384)
        self._backlogs: dict[TopicPartition, list[Backlog]] = {}
        self._unchecked: set[TopicPartition] = set()
        self._markers_passed_at = 0.0

    def close(self) -> None:
        self._reader.close()

    def restart(self) -> None:
        """Fetch every partition of the held shards, from their positions."""
        self._backlogs = {}
        for shard in self._held.shards.values():
            shard.rewind(self._transform)
            for backlog in (shard.backlog, shard.catalogue_backlog):
                for partition in backlog.fetched:
                    self._backlogs.setdefault(partition, []).append(backlog)
        self._unchecked = set(self._backlogs)
        self._reader.seek({partition: self._fetched(partition) for partition in self._backlogs})

    def learn(self) -> bool:
        """Give each shard one slice of what has been fetched. False if none could take any."""
        self._slices.seconds = self._catalogue_slices.seconds = self._held.slice_seconds()
        shards = self._held.shards.values()
        return sum(self._learn_catalogue(shard) + self._learn_stream(shard) for shard in shards) > 0

    def fetch(self) -> None:
        """Wait a little for more messages."""
        backlogs = set(chain.from_iterable(self._backlogs.values()))
        if held_back := any(backlog.awaits_survey() for backlog in backlogs):
            self._watch.hurry()
        paused = {partition for backlog in backlogs for partition in backlog.full()}
        try:
            polled = self._reader.poll(_BRIEF_POLL_MS if held_back else _POLL_MS, paused)
            for partition, messages in polled.items():
                self._receive(partition, messages)
            if not polled or time.monotonic() - self._markers_passed_at > _POLL_MS / 1000:
                self._pass_markers()
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError, *clients.RETRIABLE) as error:
            if not isinstance(error, clients.RETRIABLE):  # the watch decides how long to wait for those
                for backlog in backlogs:
                    positions.recheck(backlog.positions, self._cluster)
            time.sleep(_POLL_MS / 1000)
            self.restart()  # only messages that had not been learned are gone

    def _fetched(self, partition: TopicPartition) -> int:
        """Every shard reads the catalogue, so this is by the one that is furthest behind."""
        return min(backlog.fetched[partition] for backlog in self._backlogs[partition])

    def _receive(self, partition: TopicPartition, messages: Messages) -> None:
        for backlog in self._backlogs[partition]:
            # The client watches for truncation only once it has seen a leader epoch since its last seek.
            mark = backlog.positions.marks.get(partition)
            if partition in self._unchecked and mark and (messages.epochs != mark.leader_epoch).any():
                positions.recheck(backlog.positions, self._cluster)
            backlog.add(partition, messages)
        if messages:
            self._unchecked.discard(partition)

    def _pass_markers(self) -> None:
        self._markers_passed_at, ends = time.monotonic(), self._watch.survey.ends
        behind = [p for p in self._backlogs if self._fetched(p) < ends.get(p, 0)]
        for partition, offset in self._reader.positions(behind).items():
            for backlog in self._backlogs[partition]:
                backlog.pass_to(partition, offset)

    def _learn_catalogue(self, shard: Shard) -> int:
        if not shard.catalogue.ids:
            return 0
        if messages := shard.catalogue_backlog.peek(self._watch.survey, self._catalogue_slices.size):
            started = time.perf_counter()
            self._intake.learn_catalogue(shard, messages)
            self._catalogue_slices.note(len(messages), started)
            shard.catalogue_backlog.advance(len(messages))
        return len(messages)

    def _learn_stream(self, shard: Shard) -> int:
        held, survey, pending = self._held, self._watch.survey, shard.notes.merges
        # A partition that the shard has yet to take may hold earlier messages.
        if held.stopping or shard.awaits_catalogue() or shard.lacks_partitions(survey):
            return 0
        size = min(self._slices.size, max(1, self._settings.checkpoint_events - shard.unsaved))
        messages = shard.backlog.peek(survey, size, until=merges.earliest(pending))
        if messages:
            held.first_at = held.first_at or time.monotonic()
            started = time.perf_counter()
            if not self._intake.learn(shard, messages):
                return 0
            self._slices.note(len(messages), started)
            shard.backlog.advance(len(messages))
            shard.unsaved += len(messages)
            held.messages += len(messages)
            held.last_at = time.monotonic()
        elif pending and (shard.backlog.ready() or not shard.stream_lag(survey)):
            with held.lock:
                merges.finish_earliest(pending, shard.learner)
            return 1
        return len(messages)
