"""Kernels are compiled or loaded on first use: say so, and keep that out of the rates."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from numba.core import event

log = logging.getLogger(__name__)


class _Notice(event.Listener):
    given = False

    def on_start(self, event: Any) -> None:
        if not self.given:
            self.given = True
            log.info(
                "Compiling kernels that this machine has not needed yet. It takes a while, once for each."
            )

    def on_end(self, event: Any) -> None:
        pass


def announced() -> AbstractContextManager[Any]:
    """numba raises this event only for a kernel that is not in its cache."""
    return event.install_listener("numba:compile", _Notice())


class Stopwatch:
    """Adds up the time spent in `running`, less that spent compiling or loading kernels."""

    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        started, compiler = time.perf_counter(), event.TimingListener()
        with event.install_listener("numba:compiler_lock", compiler):
            yield
        self.seconds += time.perf_counter() - started - (compiler.duration if compiler.done else 0)
