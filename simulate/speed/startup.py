"""How long a command takes to start, with its kernels cached. This is wall time, the best of three."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

from simulate.tables import print_table, verdict

STREAMPREF = str(Path(sys.executable).with_name("streampref"))
TRIES = 3


def run(*command: str) -> None:
    subprocess.run(command, check=True, capture_output=True)


def _row(name: str, command: list[str], bar: float | None) -> list[str]:
    seconds = min(timeit.repeat(partial(run, *command), number=1, repeat=TRIES))
    return [name, f"{seconds:.2f}", verdict(bar, seconds < bar) if bar else ""]


def print_startup() -> None:
    with tempfile.TemporaryDirectory() as folder:
        events, state = f"{folder}/events.jsonl", f"{folder}/state"
        run(STREAMPREF, "simulate", "--events", "200", "--out", events)
        run(STREAMPREF, "replay", events, "--state", state)
        commands = [
            ("`streampref --help`", [STREAMPREF, "--help"], 0.3),
            ("`streampref replay` of 200 mixed events", [STREAMPREF, "replay", events, "--json"], 2.5),
            ("`streampref inspect`", [STREAMPREF, "inspect", "--state", state, "--json"], 2.5),
            ("Importing `river.reco`", [sys.executable, "-c", "import river.reco"], None),
            ("Starting VW from Python", [sys.executable, "-m", "vowpalwabbit", "--quiet"], None),
        ]
        print_table(
            "Start-up: seconds", ["Command", "Seconds", "Bar"], (_row(*command) for command in commands)
        )
