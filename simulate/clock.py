"""CPU time. This imports no peer, which would count toward the scale benchmark's memory."""

import time
from collections.abc import Callable
from typing import Any

RANK_BAR = 1e-3


def cpu_seconds(work: Callable[[], Any], repeats: int = 3, budget: float = 1.0) -> float:
    """The best of a few runs, counting every thread. Work that uses up `budget` seconds is not repeated."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def per_user(call: Callable[[str], Any], users: int) -> float:
    """Seconds for one call, each for another user so that no cache of one user's answer can help."""
    call("u0")
    return cpu_seconds(lambda: [call(f"u{user}") for user in range(1, users + 1)], repeats=1) / users
