"""Measure what it costs to erase forgotten users from the kept checkpoints, and to roll back."""

import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import click

from simulate.scale.feeding import Subject
from simulate.tables import print_table
from streampref import Learner
from streampref.snapshot import StateFolder, Writer
from streampref.snapshot.rollback import restorable, roll_back
from streampref.snapshot.skips import Skips

KEPT = 7
"""The most that the default rule keeps."""


def _cost(work: Callable[[], object]) -> tuple[float, float]:
    """Its CPU time, and the most of that which passed between two turns of another thread."""
    start = last = time.process_time()
    longest, own = 0.0, time.thread_time()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        while not done.done():
            time.sleep(0.001)
            longest, last = max(longest, (now := time.process_time()) - last), now
        done.result()
    return time.process_time() - start - (time.thread_time() - own), longest


def _write_and_erase(writer: Writer, learner: Learner) -> None:
    writer.write(learner, {})
    writer.close()


def measure(learner: Learner, forgotten: Iterable[Any]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        state = StateFolder(folder, str(KEPT))
        with closing(state.claim()[0]) as writer:
            writes = [_cost(lambda: writer.write(learner, {}))[0] for _ in range(KEPT - 1)]
            for user in forgotten:
                learner.forget_user(user)
            erasing, pause = _cost(partial(_write_and_erase, writer, learner))
        (kept,) = restorable(state)
        rolling, _ = _cost(lambda: roll_back(state, kept[:1], Skips()))
    saving = sum(writes) / len(writes)
    size = f"{kept[-1].size / 1e6:,.0f}"
    return [size, f"{saving:.2f}", f"{erasing - saving:.1f}", f"{1e3 * pause:.0f}", f"{rolling:.1f}"]


def _row(users: int) -> list[str]:
    subject = Subject(rates=False, scale=users / 1e6)
    simulation = subject.simulation(10_000_000, 1_000_000, 10_000)
    subject.feed_answers(model := subject.model(simulation), simulation.blocks())
    forgotten = subject.columns(next(iter(simulation.blocks())))[0][:100]
    return [f"{users:,}", *measure(Learner(model), forgotten)]


@click.command(help=__doc__)
@click.option("--users", multiple=True, type=click.IntRange(100), default=[10_000, 100_000, 1_000_000])
def main(users: tuple[int, ...]) -> None:
    _row(100)  # loads the kernels
    header = [
        "Users",
        "MB a checkpoint",
        "Writing one, s",
        "Erasing six, s",
        "Longest pause, ms",
        "Rollback, s",
    ]
    print_table("Recovery, with ten choices a user and 100 users forgotten", header, map(_row, users))


if __name__ == "__main__":
    main()
