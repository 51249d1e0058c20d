"""From a request's body to events that the model will take, or to the reason why not."""

import hashlib

import msgspec
import numpy as np

from streampref import journal
from streampref.core.errors import EventError
from streampref.events import Forget
from streampref.events.batch import Batch
from streampref.events.codec import parse_each
from streampref.learner import Learner
from streampref.learner.validation import reject_invalid
from streampref.live.inbox import Post
from streampref.live.pacing import FairLock, Pace

_SPARE_DEPTH = 200
"""How deeply JSON may nest depends on the caller's stack, and the journal will be read from other ones."""

_skim = msgspec.json.Decoder(msgspec.Raw).decode


class RefusedError(EventError):
    """`index` is the place of the bad event in its request, from 0."""

    def __init__(self, index: int, cause: Exception) -> None:
        super().__init__(f"event {index}: {cause}. No event of this request was learned")
        self.index = index


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def checked(post: Post, learner: Learner, lock: FairLock, pace: Pace) -> tuple[journal.Entry, Batch]:
    """Raises `EventError` unless every event is sound."""
    body, texts = _split(post.body)
    batches, users, forgets = [Batch.of([])], set(), False
    for part in pace.slices(len(texts)):
        events: list = parse_each(texts[part])
        batch = Batch.of(events, np.arange(part.start, part.stop))
        with lock:
            reject_invalid(batch, learner)
        require_sound(batch)
        batches.append(batch)
        users |= journal.named_in(events)
        forgets |= Forget in map(type, events)
    entry = journal.Entry(body, len(texts), users, forgets, post.key, post.key and digest(post.body))
    return entry, Batch.join(batches)


def require_sound(batch: Batch) -> None:
    for index, error in batch.rejections():
        raise RefusedError(index, error)


def _split(body: bytes) -> tuple[bytes, list[bytes]]:
    """The body as an array, and the JSON of each event."""
    try:
        text = bytes(_skim(body))
        _skim(b"[" * _SPARE_DEPTH + text + b"]" * _SPARE_DEPTH)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise EventError(f"the body must be one JSON event or an array of them: {cause}") from None
    body = text if text.startswith(b"[") else b"[%b]" % text
    return body, journal.texts_in(body)
