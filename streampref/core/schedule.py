"""When refreshes start, and how a long one is spread over the events that follow it."""

from collections.abc import Callable, Generator
from functools import cache
from typing import Any, Generic, TypeAlias, TypeVar

from threadpoolctl import ThreadpoolController

from streampref.core.types import State

Result = TypeVar("Result")
Work: TypeAlias = Generator[float, None, Result]
"""A computation that yields, after each part, that part's nominal cost in microseconds.

The cost is computed from sizes and never read from a clock, so that replays are deterministic.
"""

SLICE_COST = 4000.0
"""The nominal cost of the parts that one call runs."""


def next_refresh(seen: int, growth: float, least: int, most: int | None) -> int:
    """The event count at which the refresh after the one at `seen` starts."""
    gap = max(int(seen * (growth - 1)), least)
    return seen + (gap if most is None else min(gap, most))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> Any:
    """A context in which BLAS uses one thread: faster on small matrices, and the same on any core count."""
    return _thread_pools().limit(limits=1, user_api="blas")


class Job(Generic[Result]):
    """A refresh in progress.

    The work must depend on `inputs` alone and leave them unchanged. A saved job is then only its
    inputs and a count of parts, and loading it runs those parts again.
    """

    def __init__(self, work: Callable[[State], Work[Result]], inputs: State, parts: int = 0) -> None:
        self.inputs = inputs
        self._work = work(inputs)
        self._parts = parts
        self._behind = parts

    def advance(self, budget: float = SLICE_COST) -> Result | None:
        """Run parts until their cost passes `budget`. Returns the result once there is one."""
        with one_thread():
            try:
                for _ in range(self._behind):
                    next(self._work)
                self._behind = 0
                while budget > 0:
                    budget -= next(self._work)
                    self._parts += 1
            except StopIteration as stop:
                return stop.value
        return None

    def finish(self) -> Result:
        result = self.advance(float("inf"))
        assert result is not None
        return result

    def to_state(self) -> State:
        return {"inputs": self.inputs, "parts": self._parts}
