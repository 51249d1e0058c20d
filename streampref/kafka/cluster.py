"""What the brokers know of topics, and a watch on whether they still answer."""

import copy
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kafka import TopicPartition, errors
from kafka.protocol.consumer import OffsetSpec

from streampref.core.errors import SourceError
from streampref.kafka import clients
from streampref.kafka.settings import Connection

SURVEY_SECONDS = 0.5
SILENCE_SECONDS = 5.0
"""Brokers that have not answered for this long are reported as lost."""

log = logging.getLogger(__name__)


class MissingTopicError(SourceError):
    """A topic does not exist."""


@dataclass(frozen=True)
class Topic:
    name: str
    id: str
    """Changes when the topic is deleted and created again."""
    partitions: list[TopicPartition]


class Cluster:
    """Its calls wait out a lost broker, unless it is `hasty`."""

    def __init__(self, connection: Connection) -> None:
        self.address = connection.bootstrap_servers
        self._admin = clients.admin(connection)
        self._patience = connection.broker_timeout

    def hasty(self) -> "Cluster":
        """The same connection, for a caller that has its own way to wait."""
        other = copy.copy(self)
        other._patience = 0
        return other

    def close(self) -> None:
        self._admin.close()

    def describe(self, names: Sequence[str]) -> list[Topic]:
        with clients.explained(f"describe {', '.join(names)}"):
            found = {entry["name"]: entry for entry in self._ask(self._admin.describe_topics, list(names))}
            return [self._topic(found[name]) for name in names]

    def offsets(
        self, partitions: Iterable[TopicPartition], when: str | int, isolation: str = "read_committed"
    ) -> dict[TopicPartition, int]:
        """The offsets at "earliest", "latest" or Unix milliseconds; the end where nothing is that late."""
        spec = OffsetSpec[when.upper()] if isinstance(when, str) else when
        with clients.explained("list offsets"):
            found = self._ask(self._admin.list_partition_offsets, dict.fromkeys(partitions, spec), isolation)
        offsets = {partition: entry.offset for partition, entry in found.items()}
        past_the_end = [partition for partition, offset in offsets.items() if offset < 0]
        return offsets | (self.offsets(past_the_end, "latest") if past_the_end else {})

    def ensure(self, name: str, partitions: int = -1, configs: Mapping[str, str] | None = None) -> Topic:
        """A topic that streampref writes to, created if it is missing. -1 leaves the number to the broker."""
        with suppress(MissingTopicError):
            return self.describe([name])[0]
        with clients.explained(f"create the topic {name}"):
            with suppress(errors.TopicAlreadyExistsError):
                topics = {name: {"num_partitions": partitions, "configs": configs or {}}}
                self._ask(self._admin.create_topics, topics)
                log.info("Created the topic %s.", name)
            self._admin.wait_for_topics([name])
        return self.describe([name])[0]

    def _ask(self, call: Callable[..., Any], *arguments: Any) -> Any:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return call(*arguments)
            except errors.RetriableError as error:
                if isinstance(error, errors.UnknownTopicOrPartitionError) or time.monotonic() >= deadline:
                    raise
                time.sleep(SURVEY_SECONDS)

    def _topic(self, entry: dict) -> Topic:
        name, error = entry["name"], errors.for_code(entry["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            raise MissingTopicError(
                f"the topic {name!r} does not exist at {self.address}. "
                "Check its name, or create it; `streampref produce` creates the topic that it sends to."
            )
        if error is not errors.NoError:
            raise error(name)
        partitions = [TopicPartition(name, number) for number in range(len(entry["partitions"]))]
        return Topic(name, str(entry.get("topic_id")), partitions)


@dataclass(frozen=True)
class Survey:
    topics: list[Topic]
    ends: dict[TopicPartition, int]
    taken: float
    """When it was asked for, on the monotonic clock."""


class Watch:
    """Surveys topics from a thread, since polling a lost broker looks just like polling a quiet topic."""

    def __init__(self, cluster: Cluster, names: Sequence[str], patience: float) -> None:
        self._cluster = cluster
        self._names = names
        self._patience = patience
        self._closed = threading.Event()
        self._failure: tuple[float, Exception] | None = None
        self._reported = False
        self.survey = self._take_survey()
        self._cluster = cluster.hasty()
        threading.Thread(target=self._run, name="streampref-watch", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def problem(self) -> str | None:
        silence = time.monotonic() - self.survey.taken
        if silence < SILENCE_SECONDS:
            return None
        return f"no broker has answered for all partitions at {self._cluster.address} for {silence:.0f} s"

    def check(self) -> None:
        """Log the loss and the return of the brokers. Raise once waiting is no use."""
        # Time counts from the first failure, not the last success: this process may have been frozen.
        if failure := self._failure:
            since, error = failure
            if isinstance(error, MissingTopicError) and time.monotonic() - since > 2 * SURVEY_SECONDS:
                raise error
            if time.monotonic() - since > self._patience:
                raise SourceError(
                    f"no broker has answered at {self._cluster.address} for {self._patience:g} s "
                    f"({error.__cause__ or error}). Start again once Kafka is back, or raise broker_timeout."
                )
        if (lost := bool(failure and self.problem())) and not self._reported:
            log.warning("Waiting for Kafka: %s.", self.problem())
        elif self._reported and not lost:
            log.info("Kafka answers again.")
        self._reported = lost

    def _run(self) -> None:
        while not self._closed.wait(SURVEY_SECONDS):
            try:
                self.survey = self._take_survey()
                self._failure = None
            except Exception as error:  # `check` reports it; the watch itself must not end
                self._failure = (self._failure[0] if self._failure else time.monotonic(), error)

    def _take_survey(self) -> Survey:
        taken = time.monotonic()
        topics = self._cluster.describe(self._names)
        partitions = [partition for topic in topics for partition in topic.partitions]
        return Survey(topics, self._cluster.offsets(partitions, "latest"), taken)
