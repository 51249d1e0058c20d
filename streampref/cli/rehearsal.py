"""On the first start, a second process compiles kernels on another core, for the command to load."""

import os
import subprocess
import sys
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from streampref.core.jit.cache import could_use_help
from streampref.ratings.kernels.learn import learn_one


def rehearsed() -> AbstractContextManager[Any]:
    """The process ends when its input closes: on leaving this, or if the command is killed."""
    if could_use_help(learn_one):
        with suppress(OSError):
            command, silent = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent)
    return nullcontext()


def _rehearse() -> None:
    """A command mostly begins with the kernels that learn choices, so this begins with the others."""
    from streampref import HPref, Learner
    from streampref.cli.serving import load_kernels
    from streampref.simulation import simulate
    from streampref.web.warming import warm_up

    learner = Learner()
    learner.defer_recommending()
    learner.process_many(simulate("ratings", events=200, show_features=False))
    learner.rank("u0")
    model = HPref()
    for item in range(3):
        model.learn_one({"user": item, "a": {"size": item}, "b": {"size": 5}}, item > 0)
    model.part_worths()
    Learner().process_many(simulate("shop", events=100))
    warm_up()
    load_kernels()


def _end_with_the_command() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    _rehearse()
