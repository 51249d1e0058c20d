"""The notice that explains why a first run is slow."""

import logging
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event

log = logging.getLogger(__name__)


class _Notice(event.Listener):
    given = False

    def on_start(self, event: Any) -> None:
        if not self.given:
            self.given = True
            log.info(
                "First run: compiling the kernels for this machine. This takes a while, and is done once."
            )

    def on_end(self, event: Any) -> None:
        pass


def announced() -> AbstractContextManager[Any]:
    """numba raises this event only for a kernel that is not in its cache."""
    return event.install_listener("numba:compile", _Notice())
