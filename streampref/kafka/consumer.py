"""The public consumer."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from streampref.kafka.cluster import StoppedError
from streampref.kafka.intake import Callback
from streampref.kafka.settings import Settings
from streampref.kafka.shard import Shard
from streampref.kafka.transforms import Transform
from streampref.kafka.worker import Worker
from streampref.learner import Learner, combined_summary
from streampref.live.runner import Runner
from streampref.report.saved import data_names
from streampref.snapshot import StateFolder


class Consumer(Runner[Shard]):
    """Learns from Kafka topics. Each event changes the saved model exactly once, whatever fails.

    Parameters
    ----------
    settings
        The brokers, the topics, the group and the state folder.
    callback
        Called as `callback(event, prediction)` after each event is learned; again for the events
        that a restart repeats. An exception in it stops the consumer, and nothing is lost.
    transform
        Maps a `Message` of another format to None, one event or several. If it fails to reach something,
        the message is tried again; any other exception makes it a dead letter.
    model
        The estimators' options, as in `{"choices": {"window": None}, "ratings": {"order": 1}}`.

    `run` does the work. The other methods may be called from any thread,
    and from the callback.
    """

    def __init__(
        self,
        settings: Settings,
        callback: Callback | None = None,
        transform: Transform | None = None,
        model: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        super().__init__(model)
        self.settings, self.folder = settings, StateFolder(settings.state)
        self.callback = callback
        self.transform = transform

    def run(self) -> dict[str, Any]:
        """Learn until `stop`, SIGTERM, Ctrl-C or `until_idle`; then save, and give the state's summary."""
        self._held.hold({})  # after a failed run they may be ahead of their positions
        try:
            with self._stopping_on_signals(), ExitStack() as stack, suppress(StoppedError):
                self._tick()
                worker = Worker(self.settings, self.model, self.transform, self.callback, self._held, stack)
                self._health = worker.health
                worker.run(self._tick)
                self._tick()
        finally:
            self._health, self._held.stopping = None, False
        return self._summary()

    def data(self) -> list[str]:
        """What a report calls the topics."""
        return data_names(topics=self.settings.topics)

    def _summary(self) -> dict[str, Any]:
        held, count = self._held, self.settings.shards
        others = (self.folder.newest(number, count) for number in range(count) if number not in held.shards)
        saved = [checkpoint.learner for checkpoint in others if checkpoint]
        with self.learners() as learners:
            summary = combined_summary([*learners, *saved] or [Learner()])
        return summary | {"events_per_second": round(held.messages / max(held.last_at - held.first_at, 1e-3))}
