"""Shards tell each other, through the catalogue topic, what their ratings say of each item's bias.

A bias is the only thing that means the same in every shard. A report covers a stretch of its sender's
events, so one that a restart repeats is not counted twice. One that is lost only leaves a bias less certain.
"""

from typing import Annotated

import msgspec
import numpy as np

from streampref.learner import Learner

KEY_PREFIX = b"streampref/biases/"
_GROWTH, _LEAST_GAP, _MOST_GAP = 0.05, 1000, 1_000_000
"""Reports grow rarer with the stream, as each new rating says less."""
_MOST_BYTES = 900_000


class Report(msgspec.Struct):
    start: int
    stop: int
    items: list[str]
    precision: list[Annotated[float, msgspec.Meta(ge=0)]]
    means: list[float]

    def __post_init__(self) -> None:
        if self.start >= self.stop or not len(self.items) == len(self.precision) == len(self.means):
            raise ValueError("not a report")


class Exchange(msgspec.Struct):
    """One shard's side. It is saved in the checkpoint."""

    since: int = 0
    """The catalogue's end when the shard was new. Reports before it may be from an earlier state."""
    sent: int = 0
    heard: dict[str, int] = {}
    """How many of each other shard's events have been reported here."""

    def due(self, learner: Learner) -> bool:
        return learner.events - self.sent >= min(max(_GROWTH * self.sent, _LEAST_GAP), _MOST_GAP)

    def report(self, learner: Learner) -> Report:
        items, precision, means = learner.ratings.take_biases()
        start, self.sent = self.sent, learner.events
        return Report(start, self.sent, items, precision.round(3).tolist(), means.tolist())

    def hear(self, sender: str, report: Report, learner: Learner) -> None:
        heard = self.heard.get(sender, 0)
        if report.stop > heard:
            news = min(1.0, (report.stop - heard) / (report.stop - report.start))
            learner.ratings.add_biases(
                report.items, news * np.array(report.precision), np.array(report.means)
            )
            self.heard[sender] = report.stop


def key(group: str, shard: int) -> bytes:
    return KEY_PREFIX + f"{group}/{shard}".encode()


def sender_of(message_key: bytes, group: str) -> str | None:
    """The shard's number, if it is of this group. Several groups may share a catalogue."""
    their_group, _, shard = message_key.removeprefix(KEY_PREFIX).rpartition(b"/")
    return shard.decode() if their_group == group.encode() and shard.isdigit() else None


def encode(report: Report) -> bytes:
    """Where the items do not fit one message, those with the fewest ratings are left out."""
    while len(value := msgspec.json.encode(report)) > _MOST_BYTES:
        rows = np.argsort(report.precision)[len(report.items) // 2 :].tolist()
        columns = ([column[row] for row in rows] for column in (report.items, report.precision, report.means))
        report = Report(report.start, report.stop, *columns)
    return value


def decode(value: bytes) -> Report | None:
    try:
        return msgspec.json.decode(value, type=Report)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
