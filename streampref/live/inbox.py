"""Requests on their way from the HTTP thread to the one that learns, within a bound on memory."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field

from streampref.core.errors import SourceError
from streampref.journal import Receipt

MAX_BYTES = 16 << 20
MAX_REQUESTS = 1000
_BYTES_AT_ONCE = 256 << 10
"""Small requests that wait together share one write to the disk."""


class OverloadedError(SourceError):
    """Too much is waiting already."""


@dataclass
class Post:
    body: bytes
    key: bytes | None
    """A hash of its idempotency key."""
    answer: Future[tuple[Receipt, bool]] = field(default_factory=Future)
    """Also says whether it is a repeat."""


class Inbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._posts: deque[Post] = deque()
        self._closed = False
        self.requests = self._bytes = 0

    @contextmanager
    def room_for(self, size: int) -> Iterator[None]:
        """Hold a request's place, from before its body is read until it is answered."""
        with self._changed:
            if self.requests >= MAX_REQUESTS or self._bytes + size > MAX_BYTES:
                raise OverloadedError(
                    "events come faster than they are learned; send this request again soon"
                )
            self.requests, self._bytes = self.requests + 1, self._bytes + size
        try:
            yield
        finally:
            with self._changed:
                self.requests, self._bytes = self.requests - 1, self._bytes - size

    def put(self, post: Post) -> None:
        post.answer.set_running_or_notify_cancel()  # so that a caller who leaves cannot cancel it
        with self._changed:
            if self._closed:
                raise _stopping()
            self._posts.append(post)
            self._changed.notify()

    def take(self, seconds: float) -> list[Post]:
        """The next few, in order, or none if none comes in that time."""
        with self._changed:
            self._changed.wait_for(lambda: self._posts, seconds)
            taken, size = [], 0
            while self._posts and size < _BYTES_AT_ONCE:
                taken.append(self._posts.popleft())
                size += len(taken[-1].body)
            return taken

    def put_back(self, posts: list[Post]) -> None:
        with self._changed:
            self._posts.extendleft(reversed(posts))

    def close(self) -> None:
        """Refuse those that wait, and all later ones."""
        with self._changed:
            self._closed = True
            while self._posts:
                self._posts.popleft().answer.set_exception(_stopping())


def _stopping() -> SourceError:
    return SourceError("the service is stopping; send this request again, with the same Idempotency-Key")
