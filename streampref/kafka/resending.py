"""Sends the messages of dead letters again.

Each copy goes in one transaction with a receipt, so a run may be stopped or repeated at any point.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
from kafka import KafkaProducer, errors

from streampref.core.errors import SourceError
from streampref.kafka import clients
from streampref.kafka.cluster import SILENCE_SECONDS, Cluster, MissingTopicError, Topic
from streampref.kafka.letters import Letter, Mark, Origin, Original
from streampref.kafka.messages import RESENT, read_as
from streampref.kafka.settings import Connection, require_topic_name

_MOST_IN_TRANSACTION, _MOST_BYTES_IN_TRANSACTION = 2000, 4 << 20
"""Consumers wait behind an open transaction."""
_POLL_MS = 200

log = logging.getLogger(__name__)


class _Copy(NamedTuple):
    letter: Letter
    original: Original


def resend(
    topic: str,
    connection: Connection,
    *,
    group: str | None = None,
    reason: str = "",
    again: bool = False,
    dry_run: bool = False,
) -> Counter[str]:
    """Send each message in the dead-letter `topic` back to where it came from, unless that has been done.

    Gives the number of messages that were `sent`, `sent_before`, left because they `failed_again` or were
    `too_large`, and of the letters that are `unusable` since they do not hold a message.

    Parameters
    ----------
    group, reason
        Only the letters of this consumer group, and those whose reason holds this text.
    again
        Also the messages that were sent again and refused again.
    dry_run
        Only count.
    """
    require_topic_name(receipts := f"{topic}.resent")
    with closing(Cluster(connection)) as cluster, clients.explained(f"send the letters of {topic} again"):
        try:
            (letters,) = cluster.describe([topic])
        except MissingTopicError:
            raise SourceError(
                f"there is no topic {topic!r}: either no message has been refused yet, or the name is wrong."
            ) from None
        with closing(resender := _Resender(connection, cluster, letters, receipts)):
            sent = resender.receipts(dry_run)
            copies = resender.copies(sent, group, reason, again)
            for chunk in _chunks(copies):
                resender.counts.update({"sent": len(chunk)} if dry_run else resender.send(chunk))
        return resender.counts


class _Resender:
    def __init__(self, connection: Connection, cluster: Cluster, letters: Topic, receipts: str) -> None:
        self.counts: Counter[str] = Counter()
        self._connection, self._cluster = connection, cluster
        self._letters, self._receipts = letters, receipts
        # Letters that come later, as when a copy fails, are for another run.
        self._ends = cluster.ends(letters.partitions)
        self._producer: Any = None

    def close(self) -> None:
        if self._producer:
            self._producer.close(timeout=1)

    def receipts(self, dry_run: bool) -> dict[bytes, int]:
        """For each message that was sent, the run whose letter it was."""
        topic = self._cluster.ensure(self._receipts, 1, {"cleanup.policy": "compact"})
        if not dry_run:  # first, since it ends the transaction of any other run
            self._producer = self._connect()
        records = self._read(self._cluster.ends(topic.partitions))
        return {record.key: int(record.value) for record in records}

    def copies(self, sent: dict[bytes, int], group: str | None, reason: str, again: bool) -> Iterator[_Copy]:
        """A restart repeats letters, and only those of the latest run can count."""
        latest: dict[bytes, int] = {}
        for letter in self._letters_of(group):
            if letter is None or letter.run is None:
                self.counts["unusable"] += 1
            elif reason in letter.reason:
                name = _name(letter)
                latest[name] = max(letter.run, latest.get(name, 0))
        pieces: dict[bytes, dict[int, bytes]] = defaultdict(dict)
        for letter in filter(None, self._letters_of(group)):
            name, original = _name(letter), letter.message
            if name not in latest or latest[name] != letter.run:
                continue
            if letter.part:
                number, count, pieces[name][number] = letter.part
                if len(pieces[name]) == count:
                    whole = b"".join(piece for _, piece in sorted(pieces.pop(name).items()))
                    original = msgspec.json.decode(whole, type=Original)
            if original is None:
                continue
            run = latest.pop(name)
            # Another shard cannot tell whether a letter counts, so it gets one copy ever.
            if name in sent and (sent[name] >= run or letter.home is not None):
                self.counts["sent_before"] += 1
            elif letter.resent and not again:
                self.counts["failed_again"] += 1
            else:
                yield _Copy(letter, original)
        self.counts["unusable"] += len(latest)

    def send(self, copies: list[_Copy]) -> Counter[str]:
        """All of them, or as many as fit in their topics."""
        try:
            self._commit(copies)
        except errors.KafkaError as error:
            if not _is_too_large(error):
                raise
            self._producer.close(timeout=1)
            self._producer = self._connect()  # which aborts the transaction
            if half := len(copies) // 2:
                return self.send(copies[:half]) + self.send(copies[half:])
            letter = copies[0].letter
            place = letter.topic, letter.partition, letter.offset
            log.warning("%s partition %d offset %d is over the topic's max.message.bytes.", *place)
            return Counter(too_large=1)
        return Counter(sent=len(copies))

    def _commit(self, copies: list[_Copy]) -> None:
        self._cluster.describe(sorted({letter.topic for letter, _ in copies}))  # or the client would wait
        producer, futures = self._producer, []
        producer.begin_transaction()
        for letter, original in copies:
            # kafka-python cannot send a header without a value.
            headers = [(name, value or b"") for name, value in original.headers]
            headers.append((RESENT, msgspec.json.encode(_mark(letter, original))))
            partition = letter.partition if letter.home is None else letter.home
            futures.append(producer.send(letter.topic, original.value, original.key, headers, partition))
            futures.append(producer.send(self._receipts, b"%d" % (letter.run or 0), _name(letter)))
        producer.flush()
        failures = [future.exception for future in futures if future.failed()]
        if failures:  # the cause, and not one of the failures that it led to
            raise max(failures, key=_is_too_large)
        producer.commit_transaction()

    def _connect(self) -> KafkaProducer:
        # Compressed, a message at the size limit has room for one more header.
        producer = clients.producer(
            self._connection, transactional_id=self._receipts, compression_type="gzip"
        )
        producer.init_transactions()
        return producer

    def _letters_of(self, group: str | None) -> Iterator[Letter | None]:
        """None for a message that is no letter."""
        for record in self._read(self._ends):
            letter = read_as(Letter, record.value)
            if letter is None or group is None or letter.group in (group, None):
                yield letter

    def _read(self, ends: dict[Any, int]) -> Iterator[Any]:
        """The records up to these ends, one partition after another."""
        with closing(clients.reader(self._connection, auto_offset_reset="earliest")) as client:
            for partition, end in sorted(ends.items()):
                client.assign([partition])
                client.seek_to_beginning(partition)
                while (position := self._cluster.retry("read", lambda: _position(client))) < end:
                    records = client.poll(_POLL_MS).get(partition, [])
                    yield from (one for one in records if one.offset < end and one.value is not None)
                    if _position(client) == position:
                        self._cluster.ends([partition])  # which gives up on a broker that stays away


def _is_too_large(error: Exception) -> bool:
    return clients.is_or_wraps(error, errors.MessageSizeTooLargeError)


def _position(client: Any) -> int:
    (partition,) = client.assignment()
    if (position := client.position(partition, timeout_ms=1000 * SILENCE_SECONDS)) is None:
        raise errors.KafkaTimeoutError("a partition's leader does not answer")
    return position


def _name(letter: Letter) -> bytes:
    """Of its message. The text tells it from one at the same offset of a topic that was made anew."""
    fields = letter.group, letter.topic, letter.partition, letter.offset, letter.value
    return blake2b(msgspec.json.encode(fields), digest_size=16).hexdigest().encode()


def _mark(letter: Letter, original: Original) -> Mark:
    return Mark(
        **{name: getattr(letter, name) for name in Origin.__struct_fields__},
        timestamp=original.timestamp,
        resent=letter.resent + 1,
        learned=original.learned,
        moved=letter.home is not None,
    )


def _chunks(copies: Iterable[_Copy]) -> Iterator[list[_Copy]]:
    chunk, size = [], 0
    for copy in copies:
        chunk.append(copy)
        size += len(copy.original.value)
        if len(chunk) >= _MOST_IN_TRANSACTION or size >= _MOST_BYTES_IN_TRANSACTION:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
