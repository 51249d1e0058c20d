"""Keeps pieces of work short, so that queries, signals and the group are not kept waiting."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class FairLock:
    """A lock that a busy thread cannot take again ahead of one that is already waiting."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._turn:
            self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


class Pace:
    """Finds how many things can be done in `seconds`."""

    def __init__(self, seconds: float, least: int, most: int) -> None:
        self.seconds = seconds
        self._least = self.size = least
        self._most = most

    @contextmanager
    def timing(self, count: int) -> Iterator[None]:
        start = time.perf_counter()
        yield
        fitting = count * self.seconds / max(time.perf_counter() - start, 1e-9)
        # A few things that were done in good time say nothing about many.
        if fitting < count or count >= self.size:
            self.size = int(max(self._least, min(fitting, 2 * self.size, self._most)))
