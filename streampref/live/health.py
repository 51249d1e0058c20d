"""Whether the thread that learns is making progress."""

import time
from abc import ABC, abstractmethod


class Pulse(ABC):
    """That thread reports to it, and any thread may ask."""

    STALL_SECONDS = 10.0

    def __init__(self) -> None:
        self._stepped_at = time.monotonic()

    def beat(self) -> None:
        """Its loop has come round."""
        self._stepped_at = time.monotonic()

    @abstractmethod
    def lag(self) -> int:
        """How much waits to be learned."""

    def problem(self) -> str | None:
        if (stuck := time.monotonic() - self._stepped_at) <= self.STALL_SECONDS:
            return None
        return f"the worker has been stuck for {stuck:.0f} s, perhaps in a callback or on its state folder"
