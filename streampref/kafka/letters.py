"""Dead letters, and the mark on a message that is sent again, by which each of its events is learned once.

A letter may be void. If its worker stops before the next checkpoint, the message is read again, and a
corrected transform then learns it. So each letter names the *run* that wrote it, a checkpoint notes how far
each run's letters go, and a shard learns a copy only if its own notes cover the letter.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import msgspec

from streampref.core.errors import EventError
from streampref.kafka.messages import RESENT, Headers, Messages, read_as

TEXT_BYTES = 1 << 16
PART_BYTES = 384 << 10
"""With this in base 64, and the text escaped, a letter still fits Kafka's default limit of 1 MB."""
_KEY_BYTES, _REASON_LENGTH = 1024, 1000
_MOST_RUNS = 1000

Learned: TypeAlias = list[int | None]
"""For each event of a message: its fingerprint if it was learned, and else None."""
Refused: TypeAlias = dict[str, dict[str, int]]
"""For each run, the offset of its last dead letter in each partition."""


class Origin(msgspec.Struct, kw_only=True):
    """Where a message was refused, and by whom."""

    topic: str
    partition: int
    offset: int
    group: str | None = None
    run: int | None = None
    """None in a letter of release 0.1, which did not keep the message."""


class Original(msgspec.Struct, omit_defaults=True):
    """A message whole, with what it takes to send it again."""

    value: bytes
    key: bytes | None
    headers: Headers
    timestamp: int
    learned: Learned = []


class Letter(Origin, kw_only=True, omit_defaults=True):
    """One event that was refused. The first of each message holds the message, or a part of its JSON."""

    reason: str
    value: str
    truncated: bool
    resent: int = 0
    """How often the message had been sent again."""
    home: int | None = None
    """The partition that the event belongs in, if it was in another shard than its user's."""
    message: Original | None = None
    part: tuple[int, int, bytes] | None = None
    """Its number from 1, how many there are, and its bytes."""


class Mark(Origin, kw_only=True, omit_defaults=True):
    """The header of a copy."""

    timestamp: int
    resent: int
    learned: Learned = []
    moved: bool = False
    """The copy is for another shard than the one that wrote the letter."""


def mark_of(headers: Headers) -> Mark | None:
    return read_as(Mark, dict(headers).get(RESENT) or b"")


def marks_of(messages: Messages) -> dict[int, Mark]:
    """Those of the copies, by row."""
    rows = messages.may_be_resent.nonzero()[0].tolist()
    return {row: mark for row in rows if (mark := mark_of(messages.headers(row)))}


def original_of(messages: Messages, row: int) -> Original:
    """A copy is the message as it first came."""
    headers, timestamp = messages.headers(row), messages.stamps.item(row)
    if messages.may_be_resent.item(row) and (mark := mark_of(headers)):
        headers, timestamp = [header for header in headers if header[0] != RESENT], mark.timestamp
    return Original(messages.values[row], messages.key(row), headers, timestamp)


def note(refused: Refused, origin: Origin) -> None:
    refused.setdefault(str(origin.run), {})[f"{origin.topic}/{origin.partition}"] = origin.offset
    if len(refused) > _MOST_RUNS:
        del refused[min(refused)]


def is_due(mark: Mark, refused: Refused, group: str) -> bool:
    """Whether this shard has yet to learn what a copy holds. If not, it has read the original itself."""
    if mark.moved:
        return mark.group == group
    return refused.get(str(mark.run), {}).get(f"{mark.topic}/{mark.partition}", -1) >= mark.offset


def letters_of(
    origin: Origin, original: Original, errors: Sequence[EventError], resent: int, home: int | None
) -> Iterator[tuple[bytes, bytes]]:
    """The key and the value of each letter about one message."""
    value, whole = original.value, msgspec.json.encode(original)
    pieces = [whole[at : at + PART_BYTES] for at in range(0, len(whole), PART_BYTES)]
    parts = [{"part": (number, len(pieces), piece)} for number, piece in enumerate(pieces, 1)]
    enclosures: list[dict[str, Any]] = parts if pieces[1:] else [{"message": original}]
    for error in errors:
        for enclosure in enclosures:
            letter = Letter(
                **msgspec.structs.asdict(origin),
                reason=str(error)[:_REASON_LENGTH].encode(errors="backslashreplace").decode(),
                value=value[:TEXT_BYTES].decode(errors="backslashreplace"),
                truncated=len(value) > TEXT_BYTES,
                resent=resent,
                home=home,
                **enclosure,
            )
            # With one key, a user's letters stay in order, and so do the parts.
            yield (original.key or b"")[:_KEY_BYTES], msgspec.json.encode(letter)
        enclosures = [{}]


def still_to_learn(entries: list[Any], before: Learned) -> tuple[list[Any], Learned | None]:
    """Those of a copy's events that were refused, and where the others are among them, if that is known.

    A corrected transform may give other events than it did. So those that were learned are looked for by
    their content, and failing that by their place.
    """
    wanted, found = Counter(one for one in before if one is not None), Learned()
    for one in map(fingerprint, entries):
        found.append(one if wanted[one] > 0 else None)
        wanted[one] -= 1
    if +wanted and len(entries) != len(before):
        if all(isinstance(entry, EventError) for entry in entries):
            return entries, None
        reason = (
            f"the message gave {len(before)} events, of which some were learned, and it now gives "
            f"{len(entries)} others. Have the transform give those as they were, or as many as before"
        )
        return [EventError(reason)], None
    found = before if +wanted else found
    return [entry for entry, one in zip(entries, found, strict=True) if one is None], found


def fingerprint(event: Any) -> int:
    try:
        return zlib.crc32(ascii(event).encode())
    except (ValueError, RecursionError):  # a huge integer, or deep nesting
        return 0
