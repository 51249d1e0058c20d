"""When refreshes start, and how a long one is spread over the events that follow it."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from threadpoolctl import ThreadpoolController

from streampref.core.codec import require
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.core.types import State

Inputs = TypeVar("Inputs")
Result = TypeVar("Result")
Running = TypeVar("Running")
Work: TypeAlias = Generator[float, None, Result]
"""A computation that yields, after each part, that part's nominal cost in microseconds.

The cost is computed from sizes and never read from a clock, so that replays are deterministic.
"""

RESERVE = 8192
"""Room is made for at most this many events at a time."""

log = logging.getLogger(__name__)


def next_refresh(seen: int, growth: float, least: int, most: int | None) -> int:
    """The event count at which the refresh after the one at `seen` starts."""
    gap = max(int(seen * (growth - 1)), least)
    return seen + (gap if most is None else min(gap, most))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_BLAS_LOCK = threading.RLock()
_blas_users: set[object] = set()
_blas_limit = ExitStack()


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS on one thread: faster on small matrices, and the same on any core count.

    The setting is the whole process's, so the first thread in sets it and the last one out restores it.
    None waits for another's work: findings may take seconds beside a stream that is being learned.
    """
    user = object()
    try:
        with _BLAS_LOCK:
            _blas_users.add(user)
            if len(_blas_users) == 1:
                _blas_limit.enter_context(_blas().limit(limits=1))
        yield
    finally:
        _blas_users.discard(user)
        with _BLAS_LOCK:
            if not _blas_users:
                _blas_limit.close()


class Job(Generic[Inputs, Result]):
    """Work that depends on `inputs` alone and leaves them unchanged.

    A saved job is then only its inputs and a count of parts, and loading it runs those parts again.
    """

    def __init__(self, work: Callable[[Inputs], Work[Result]], inputs: Inputs, parts: int = 0) -> None:
        self.inputs, self.parts = inputs, parts
        self._work, self._behind = work(inputs), parts

    def advance(self, budget: float) -> Result | None:
        """Run parts until their cost passes `budget`. Returns the result once there is one."""
        with one_thread():
            try:
                for _ in range(self._behind):
                    next(self._work)
                self._behind = 0
                while budget > 0:
                    budget -= next(self._work)
                    self.parts += 1
            except StopIteration as stop:
                return stop.value
        return None


class Policy(Protocol[Running]):
    """One model's refreshes and their pacing. `Running` is a refresh in progress."""

    def is_due(self, clock: int, next_start: int) -> bool: ...

    def begin(self, number: int) -> tuple[Running | None, int]:
        """The refresh after `number` others, if there is anything to refit, and when the next is to start."""

    def advance(self, running: Running) -> Any:
        """Work for one slice. Returns the result once there is one."""

    def install(self, running: Running, result: Any) -> None:
        """Put the result to use, all at once. It is None if the refresh broke down."""

    def pause(self, running: Running | None, ahead: int) -> int:
        """How many events to let pass, with the next start `ahead` of them away."""

    def dump_running(self, running: Running) -> State: ...

    def load_running(self, state: State) -> Running: ...


class Clocked(Protocol):
    @property
    def clock(self) -> int: ...

    def reserve(self, events: int) -> None: ...


class Refresher(Generic[Running]):
    """Runs a model's refreshes at points that depend only on counts, and keeps room for its events."""

    def __init__(self, policy: Policy[Running], events: Clocked) -> None:
        self._policy, self._events = policy, events
        self.running: Running | None = None
        self.count = 0
        self.next_start = self.due = 1  # the clock when the next refresh begins, and when work is next done
        self.countdown = 0  # the events that may be learned before `tick`
        self.reserve()

    def after(self, events: int) -> None:
        self.countdown -= events
        if self.countdown <= 0:
            self.tick()

    def tick(self) -> None:
        clock = self._events.clock
        if clock >= self.due:
            if self.running is None and self._policy.is_due(clock, self.next_start):
                self.running, self.next_start = self._policy.begin(self.count)
            self._advance()
            self.plan()
        else:
            self.reserve()

    def finish(self) -> None:
        while self.running is not None:
            self._advance()

    def plan(self) -> None:
        clock = self._events.clock
        self.due = clock + self._policy.pause(self.running, self.next_start - clock)
        self.reserve()

    def reserve(self) -> None:
        """Make room for the events up to the next tick, which one long answer may overshoot."""
        countdown = min(max(self.due - self._events.clock, 1), RESERVE)
        self._events.reserve(countdown + 2 * MAX_ALTERNATIVES)
        self.countdown = countdown

    def _advance(self) -> None:
        running, planned, due = self.running, self.next_start, self.due
        if running is None:
            return
        # Work that an exception cuts short cannot go on. Until the slice is done, a new refresh is due.
        self.running, self.next_start, self.due = None, 0, self._events.clock
        try:
            result = self._policy.advance(running)
            done = result is not None
        except (ValueError, ArithmeticError) as error:
            # To stop the stream would not help, since a restart would replay it and break down again.
            log.warning("a refresh broke down (%s), and was given up", error)
            result, done = None, True
        if done:
            self._policy.install(running, result)
            running, self.count = None, self.count + 1
        self.running, self.next_start, self.due = running, planned, due

    def to_state(self) -> State:
        running = self.running and self._policy.dump_running(self.running)
        return {"count": self.count, "next_start": self.next_start, "due": self.due, "running": running}

    def restore(self, state: State) -> None:
        self.count, self.next_start, self.due = (int(state[name]) for name in ("count", "next_start", "due"))
        require("the schedule", min(self.count, self.next_start, self.due) >= 0)
        self.running = state["running"] and self._policy.load_running(state["running"])
        self.reserve()
