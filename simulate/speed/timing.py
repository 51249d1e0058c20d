"""CPU and wall time, and a row of results. It loads no peer, so the scale benchmark's memory holds none."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numba.core import event

TRIES, ENOUGH_SECONDS = 3, 0.25


class Cost(NamedTuple):
    """Seconds. The CPU's are those of every thread."""

    cpu: float
    wall: float


class Clock:
    """Times the part of a trial that is within it."""

    cost: Cost

    def __enter__(self) -> None:
        self.cost = Cost(time.process_time(), time.perf_counter())

    def __exit__(self, *_: object) -> None:
        self.cost = Cost(time.process_time() - self.cost.cpu, time.perf_counter() - self.cost.wall)


def best_of(trial: Callable[[Clock], Any]) -> Cost:
    """The best of a few runs, or of one if it is long.

    A run that imported a module or loaded a kernel is made again, since start-up is timed on its own.
    """
    costs: list[Cost] = []
    while len(costs) < TRIES and sum(cost.wall for cost in costs) < ENOUGH_SECONDS:
        clock, modules = Clock(), len(sys.modules)
        with event.install_recorder("numba:compiler_lock") as loads:
            trial(clock)
        if not loads.buffer and len(sys.modules) == modules:
            costs.append(clock.cost)
    return min(costs)


def cost_of(work: Callable[[], Any]) -> Cost:
    def trial(clock: Clock) -> None:
        with clock:
            work()

    return best_of(trial)


def per_user(call: Callable[[str], Any], users: int) -> Cost:
    """For one call. Each is for another user, so that no cache of one user's answer can help."""
    call("u0")
    clock = Clock()
    with clock:
        for user in range(1, users + 1):
            call(f"u{user}")
    return Cost(*(seconds / users for seconds in clock.cost))


@dataclass(frozen=True)
class Row:
    """`count` events or calls took `ours`, and took `peer`, if there is one, `theirs`."""

    kind: str
    form: str
    way: str
    stream: str
    length: str
    count: int
    ours: Cost
    peer: str = ""
    theirs: Cost | None = None

    @property
    def rate(self) -> float:
        return self.count / self.ours.cpu

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the peer, by CPU time."""
        return self.theirs and self.theirs.cpu / self.ours.cpu

    @property
    def wall_ratio(self) -> float | None:
        return self.theirs and self.theirs.wall / self.ours.wall
