"""Keeps pieces of work short, so that queries, signals and the group are not kept waiting."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator


class FairLock:
    """A lock that is given in order of asking, so that every waiting query precedes the next slice.

    Its holder may take it again.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[int] = deque()

    def __enter__(self) -> None:
        me = threading.get_ident()
        with self._changed:
            (self._queue.appendleft if self._queue and self._queue[0] == me else self._queue.append)(me)
            try:
                self._changed.wait_for(lambda: self._queue[0] == me)
            except BaseException:  # Ctrl-C must not leave a place that nobody will give up
                self.__exit__()
                raise

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._queue.remove(threading.get_ident())
            self._changed.notify_all()


class Pace:
    """Finds how many things can be done in `seconds`."""

    def __init__(
        self, seconds: float, least: int, most: int, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self._clock = clock
        self.seconds = seconds
        self._least = self.size = least
        self._most = self.cap = most
        """`cap` limits the next of `slices`."""

    def slices(self, count: int) -> Iterator[slice]:
        """Cut `count` things into parts, timing what the caller does with each."""
        done = 0
        while done < count:
            part, started = slice(done, min(done + self.size, done + self.cap, count)), self._clock()
            yield part
            self.note(part.stop - done, started)
            done = part.stop

    def note(self, count: int, started: float) -> None:
        """`count` things have been done since `started`, by its clock."""
        fitting = count * self.seconds / max(self._clock() - started, 1e-9)
        # A few things that were done in good time say nothing about many.
        if fitting < count or count >= self.size:
            self.size = int(max(self._least, min(fitting, 2 * self.size, self._most)))
