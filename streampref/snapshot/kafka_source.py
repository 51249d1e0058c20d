"""A checkpoint's `sources["kafka"]`, as far as a rollback must know it. `kafka/positions.py` writes it."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

NEXT_START = -1
"""Stands for the offset at which the catalogue will end when a worker next takes the shard."""


class Position(NamedTuple):
    topic: str
    topic_id: str | None
    partition: int
    offset: int
    """The next to learn."""
    timestamp: int | None
    """Of the last message learned."""
    gaps: int

    @property
    def log(self) -> str:
        return log_of(self.topic, self.partition)

    def origin(self, gaps: int) -> str:
        return origin_of(self.topic_id or self.topic, self.partition, gaps)


def log_of(topic: str, partition: int) -> str:
    """A partition's name in stretches and horizons. It has no topic id, which a state may gain later."""
    return f"{topic}:{partition}"


def origin_of(topic_id: str, partition: int, gaps: int) -> str:
    """The name under which a partition's item events are forwarded. Under one name, offsets only rise."""
    return f"{topic_id}/{partition}" + (f"/{gaps}" if gaps else "")


def positions(sources: Mapping[str, Any], part: str = "topics") -> Iterator[Position]:
    """In the stream's `topics`, or in the `catalogue`."""
    for name, topic in sources.get("kafka", {}).get(part, {}).items():
        topic_id = None if topic["id"] == "None" else topic["id"]  # as format 1 wrote it
        for number, (offset, mark) in enumerate(zip_longest(topic["offsets"], topic.get("last", []))):
            if offset is not None:
                yield Position(
                    name, topic_id, number, offset, mark and mark["timestamp"], topic.get("gaps", 0)
                )


def reached(sources: Mapping[str, Any]) -> dict[str, int]:
    return {position.log: position.offset for position in positions(sources)}


def has_heard(hearer: Mapping[str, Any], shard: int, sender: Mapping[str, Any]) -> bool:
    """Whether one checkpoint has had anything that another shard passed on after its checkpoint `sender`."""
    ours, theirs = (sources.get("kafka", {}).get("exchange") or {} for sources in (hearer, sender))
    forwarded = hearer.get("kafka", {}).get("forwarded", {})
    return any(forwarded.get(at.origin(at.gaps), -1) >= at.offset for at in positions(sender)) or any(
        ours.get(f"heard{kind}", {}).get(str(shard), 0) > theirs.get(f"sent{kind}", 0)
        for kind in ("", "_bulletins")
    )


def closed(restored: Mapping[str, Any], newest: Mapping[str, Any]) -> dict[str, int]:
    """From which offset on the item events that a shard has forwarded are undone, by their origin."""
    before, topics = reached(restored), restored.get("kafka", {}).get("topics", {})
    limits = {}
    for now in positions(newest):
        if topic := topics.get(now.topic):
            first = topic.get("gaps", 0)
            for gaps in range(first, now.gaps + 1):
                limits[now.origin(gaps)] = before.get(now.log, 0) if gaps == first else 0
    return limits


def reopen(restored: dict[str, Any], newest: Mapping[str, Any]) -> None:
    """Have the shard forward items under a new name, and ignore the reports of biases that were undone."""
    kafka, gaps = restored.get("kafka", {}), {now.topic: now.gaps for now in positions(newest)}
    if exchange := kafka.get("exchange"):
        exchange["since"] = NEXT_START
    for name, topic in kafka.get("topics", {}).items():
        topic["gaps"] = 1 + max(gaps.get(name, 0), topic.get("gaps", 0))
