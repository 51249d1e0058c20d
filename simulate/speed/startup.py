"""How long a command takes, from the start of its process to its end."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from simulate.speed import timing
from simulate.speed.timing import Cost, Row

STREAMPREF = str(Path(sys.executable).with_name("streampref"))


def _cost(*command: str, **environment: str) -> Cost:
    """The CPU time includes that of the processes that it starts."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall)


def rows(kind: str) -> Iterator[Row]:
    """For "start-up", with the kernels cached; for "first-start", with none."""
    with tempfile.TemporaryDirectory() as folder:
        events, state = f"{folder}/events.jsonl", f"{folder}/state"
        _cost(STREAMPREF, "simulate", "--events", "200", "--out", events)
        replay = STREAMPREF, "replay", events, "--json"
        if kind == "first-start":
            costs = {"replay": _cost(*replay, NUMBA_CACHE_DIR=f"{folder}/kernels")}
        else:
            _cost(*replay, "--state", state)
            commands = {
                "--help": (STREAMPREF, "--help"),
                "replay": replay,
                "inspect": (STREAMPREF, "inspect", "--state", state, "--json"),
            }
            costs = {name: min(_cost(*line) for _ in range(timing.TRIES)) for name, line in commands.items()}
    for name, cost in costs.items():
        yield Row(kind, name, "command", "200 mixed events", "short", 1, cost)
