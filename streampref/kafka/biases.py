"""Shards tell each other, through the catalogue topic, what they have learned that means the same in each.

A `Report` has what ratings say of each item's bias, and a `Bulletin` has items' popularity and links. Either
covers a stretch of its sender's events, so one that a restart repeats is not counted twice. One that is lost
only leaves the others with less evidence.
"""

from contextlib import suppress
from typing import Annotated

import msgspec
import numpy as np

from streampref.core.errors import EventError
from streampref.core.types import Id
from streampref.kafka.messages import read_as
from streampref.learner import Learner
from streampref.recommend.sharing import MOST_EVENTS, PAIR, SUMS, Digest

KEY_PREFIX = b"streampref/biases/"
_REPORT_GAPS, _BULLETIN_GAPS = (0.05, 1000, 1_000_000), (0.01, 250, MOST_EVENTS // 2)
"""A share of the events so far, and its bounds. Each new event says less, but what is popular changes."""
_MOST_BYTES = 900_000


class _Stretch(msgspec.Struct):
    start: int
    stop: int

    def news(self, heard: dict[str, int], sender: str) -> float:
        """The share of it that has not been heard before. It then counts as heard."""
        before = heard.get(sender, 0)
        heard[sender] = max(before, self.stop)
        return min(1.0, (heard[sender] - before) / (self.stop - self.start))


class Report(_Stretch):
    items: list[str]
    precision: list[Annotated[float, msgspec.Meta(ge=0)]]
    means: list[float]

    def __post_init__(self) -> None:
        if self.start >= self.stop or not len(self.items) == len(self.precision) == len(self.means):
            raise ValueError("not a report")

    def halved(self) -> "Report":
        """Without the items that have the fewest ratings."""
        rows = np.argsort(self.precision)[len(self.items) // 2 :].tolist()
        columns = ([column[row] for row in rows] for column in (self.items, self.precision, self.means))
        return Report(self.start, self.stop, *columns)


class Bulletin(_Stretch):
    """A `Digest`, whose stretch is on the recommender's clock."""

    items: list[Id]
    sums: bytes
    pairs: bytes

    def __post_init__(self) -> None:
        if self.start >= self.stop or not self.digest().is_sound():
            raise ValueError("not a bulletin")

    @classmethod
    def of(cls, start: int, stop: int, digest: Digest) -> "Bulletin":
        return cls(start, stop, digest.items, digest.sums.tobytes(), digest.pairs.tobytes())

    def digest(self) -> Digest:
        return Digest(self.items, np.frombuffer(self.sums, SUMS), np.frombuffer(self.pairs, PAIR))

    def halved(self) -> "Bulletin":
        return Bulletin.of(self.start, self.stop, self.digest().first(len(self.items) // 2))


class Exchange(msgspec.Struct):
    """One shard's side. It is saved in the checkpoint."""

    since: int = 0
    """The catalogue's end when the shard was new. Messages before it may be from an earlier state."""
    sent: int = 0
    heard: dict[str, int] = {}
    """How many of each other shard's events have been reported here."""
    sent_bulletins: int = 0
    heard_bulletins: dict[str, int] = {}

    @classmethod
    def starting(cls, since: int, learner: Learner) -> "Exchange":
        return cls(since, sent=learner.events, sent_bulletins=learner.recommender.clock)

    def tell(self, learner: Learner) -> list[bytes]:
        """The messages that are due."""
        messages: list[Report | Bulletin] = []
        if _is_due(self.sent, learner.events, *_REPORT_GAPS):
            items, precision, means = learner.ratings.take_biases()
            start, self.sent = self.sent, learner.events
            messages.append(Report(start, self.sent, items, precision.round(3).tolist(), means.tolist()))
        if _is_due(self.sent_bulletins, learner.recommender.clock, *_BULLETIN_GAPS):
            start, self.sent_bulletins = self.sent_bulletins, learner.recommender.clock
            messages.append(Bulletin.of(start, self.sent_bulletins, learner.recommender.take_digest(start)))
        return [_encode(message) for message in messages if message.items]

    def hear(self, sender: str, value: bytes, learner: Learner) -> None:
        """Anything that is neither kind of message is ignored."""
        message = read_as(Bulletin, value) or read_as(Report, value)
        with suppress(EventError):
            if isinstance(message, Report) and (news := message.news(self.heard, sender)):
                precision = news * np.array(message.precision)
                learner.ratings.add_biases(message.items, precision, np.array(message.means))
            elif isinstance(message, Bulletin) and (news := message.news(self.heard_bulletins, sender)):
                learner.recommender.add_digest(message.digest(), news)


def _is_due(last: int, now: int, growth: float, least: int, most: int) -> bool:
    return now - last >= min(max(growth * last, least), most)


def key(group: str, shard: int) -> bytes:
    return KEY_PREFIX + f"{group}/{shard}".encode()


def sender_of(message_key: bytes, group: str) -> str | None:
    """The shard's number, if it is of this group. Several groups may share a catalogue."""
    their_group, _, shard = message_key.removeprefix(KEY_PREFIX).rpartition(b"/")
    return shard.decode() if their_group == group.encode() and shard.isdigit() else None


def _encode(message: Report | Bulletin) -> bytes:
    while len(value := msgspec.json.encode(message)) > _MOST_BYTES:
        message = message.halved()
    return value
