"""Every way in for a workload, each beside the peer's way of doing the same job."""

import uuid
from collections.abc import Callable
from functools import cache, cached_property, partial

from simulate import topics
from simulate.speed import calls, files, kafka, layouts, service
from simulate.speed.bars import BARS
from simulate.speed.rivals import Rival
from simulate.speed.timing import Cost, Row
from simulate.speed.workloads import UPDATES, Workload

WAYS = ("call", "frame", "learner", "batch", "csv", "jsonl", "parquet", "kafka", "http")
SIDE_WAYS = ("produce", "predictions", "recommending")
"""These time a part of the work beside something other than a learner."""
Peer = tuple[str, Cost]


def applies(way: str, workload: Workload) -> bool:
    if way in SIDE_WAYS:
        return workload.length == "long" and any(
            bar.covers(workload.kind, workload.form, way) for bar in BARS
        )
    if way == "frame":
        return workload.kind in ("pair", "rating", *UPDATES)
    return way not in ("csv", "parquet") or layouts.has_table(workload)


class Contest:
    """One workload. A time that serves several ways is measured once. `broker` gives Kafka's address."""

    def __init__(self, workload: Workload, broker: Callable[[], str]) -> None:
        self._workload, self._broker = workload, broker
        self._cost: Callable[..., Cost] = cache(lambda measure, *arguments: measure(*arguments))

    @cached_property
    def _topic(self) -> str:
        return topics.send(self._broker(), self._workload.everything())

    @cached_property
    def _rival(self) -> Rival:
        return Rival(self._workload)

    def row(self, way: str) -> Row:
        workload, ours = self._workload, self._ours(way)
        peer = ("", None) if workload.kind in UPDATES else self._peer(way)
        labels = workload.kind, workload.form, way, workload.name, workload.length
        return Row(*labels, len(workload.events), ours, *peer)

    def _ours(self, way: str) -> Cost:
        if way == "kafka":
            return self._cost(kafka.consume, self._broker(), self._topic, self._workload)
        if way == "predictions":  # what the topic adds
            both = kafka.consume(
                self._broker(), self._topic, self._workload, predictions_topic=uuid.uuid4().hex
            )
            return Cost(
                *(max(more - less, 1e-6) for more, less in zip(both, self._ours("kafka"), strict=True))
            )
        if way == "produce":
            return kafka.produce(self._broker(), self._workload)
        measures: dict[str, Callable[[Workload], Cost]] = {
            "call": calls.one_call,
            "frame": calls.frames,
            "learner": calls.learner,
            "recommending": calls.learner,
            "batch": calls.batch,
            "http": service.post,
        }
        return self._cost(measures.get(way) or partial(files.replay, way), self._workload)

    def _peer(self, way: str) -> Peer:
        workload, rival = self._workload, self._rival
        match way:
            case "csv" | "jsonl" | "parquet":
                return "VW on its own format", self._cost(files.peer, rival)
            case "kafka":
                cost = kafka.peer(self._broker(), self._topic, workload, rival)
                return f"kafka-python and {rival.name()}", cost
            case "http":
                return f"FastAPI and {rival.name()}", service.peer(workload, rival)
            case "produce" | "predictions":
                return "kafka-python, only sending", self._cost(kafka.bare_client, self._broker(), workload)
            case "recommending":
                return "after `defer_recommending()`", calls.deferring_learner(workload)
        # Only these two ask for the prediction before they give the answer, so only their peer must.
        apart = way in ("call", "frame") and rival.name(apart=True) != rival.name()
        return rival.name(apart), self._cost(calls.peer, rival, apart)
