"""Erasing forgotten users from the kept checkpoints, and rolling back: what they cost, and that they hold.

Erasure: `serve --learn` runs with its defaults, and a user is forgotten just after a checkpoint, which is the
worst time. Every file of the state folder is then searched until none has their id or their guest's.

Kills: `rollback` is killed at a random moment of its writing. All shards must then have gone back or none,
and after the next start no file may hold the user who was forgotten.
"""

import json
import random
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from simulate.live import Served
from simulate.scale.feeding import Subject
from simulate.tables import in_a_folder, print_table, verdict
from streampref import Learner
from streampref.simulation import simulate
from streampref.snapshot import Routing, StateFolder, Writer
from streampref.snapshot.rollback import restorable, roll_back
from streampref.snapshot.skips import Skips
from streampref.snapshot.stretches import iso_time
from tests.kafka.process import Process

ANN, GUEST, SHARDS, BAR_SECONDS = "ann@example.org", "guest-5f3a09c1", 3, 180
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


def _holders(state: Path) -> set[str]:
    """The kinds of file in which either id is found."""
    while True:
        with suppress(FileNotFoundError):  # a file was replaced meanwhile
            files = ((path.suffix, path.read_bytes()) for path in state.rglob("*") if path.is_file())
            return {kind for kind, data in files if ANN.encode() in data or GUEST.encode() in data}


def _their_events() -> list[dict[str, Any]]:
    ratings = [{"type": "rating", "user": user, "item": "i1", "rating": 4} for user in (ANN, GUEST)]
    return [*ratings, {"type": "merge", "old": GUEST, "user": ANN}]


def time_erasure(folder: Path, busy: bool) -> list[str]:
    def post(events: list[Any]) -> None:
        served.ask("/events", json.dumps(events).encode())

    state, others = StateFolder(folder / "state"), list(simulate("mixed", 2000, users=500, items=40))
    for event in _their_events():  # each in a checkpoint of its own
        with closing(Served(folder)) as served:
            post([*others, event])
            served.process.terminate()
    with closing(Served(folder)) as served:  # which begins with a checkpoint
        post([*others[:50], *_their_events(), *others[50:100]])
        holders, began = _holders(state.path), time.monotonic()
        post([{"type": "forget", "user": ANN}])
        while _holders(state.path) and time.monotonic() < began + 2 * BAR_SECONDS:
            post(others[-100:] * busy)
            time.sleep(0.25)
        seconds = time.monotonic() - began
    cells = [", ".join(f"`{kind}`" for kind in sorted(holders)), f"{seconds:.0f}"]
    return [
        "100 events every 0.25 s" if busy else "none",
        *cells,
        verdict(BAR_SECONDS, seconds < BAR_SECONDS),
    ]


def _poisoned(state: StateFolder) -> str:
    """Shards with a clean checkpoint and a later one, and an erasure cut short. Gives a time between them."""
    writers = [state.claim("replay", shard, SHARDS)[0] for shard in range(SHARDS)]
    (learner := Learner()).process_many(_their_events()[:2])
    clean = [writer.write(learner, {"clean": True}, Routing(SHARDS, SHARDS)) for writer in writers]
    unerased, between = [path.read_bytes() for path in clean], iso_time(time.time())
    time.sleep(0.01)
    for shard, writer in enumerate(writers):
        with closing(writer):
            own = state.read()[shard].learner
            own.witness = writer.recovery.witness
            own.process_many([_their_events()[-1], {"type": "forget", "user": ANN}])
            writer.write(own, {"clean": False}, Routing(SHARDS, SHARDS))
        clean[shard].write_bytes(unerased[shard])
    return between


def survive_kills(folder: Path, kills: int, seed: int) -> list[str]:
    def begun() -> tuple[Process, float]:
        """Once it has claimed a shard."""
        shutil.rmtree(state.path, ignore_errors=True)
        shutil.copytree(folder / "poisoned", state.path)
        process = Process(["rollback", "--state", state.path, "--to", between], folder / "rollback")
        while not any(state.path.glob("*/00000002.owner")):
            time.sleep(0.001)
        return process, time.monotonic()

    between, state = _poisoned(StateFolder(folder / "poisoned")), StateFolder(folder / "state")
    process, began = begun()
    process.succeed()
    longest, chance, outcomes = time.monotonic() - began, random.Random(seed), Counter[str]()
    while outcomes.total() < kills:
        process, _ = begun()
        time.sleep(chance.uniform(0, longest))
        if process.kill() == 0:
            continue
        seen, continued = {one.sources["clean"] for one in state.read()}, []
        for shard in range(SHARDS):
            writer, checkpoint = state.claim("replay", shard, SHARDS)
            writer.close()
            continued.append(checkpoint and checkpoint.sources["clean"])
        whole = len(seen | set(continued)) == 1 and not _holders(state.path)
        roll_back(state, [kept[0] for kept in restorable(state)], Skips())
        whole &= all(one.sources["clean"] for one in state.read())
        outcomes["wrong" if not whole else "all" if True in seen else "none"] += 1
    counts = kills, outcomes["none"], outcomes["all"], outcomes["wrong"]
    return [*map(str, counts), verdict("none wrong", not outcomes["wrong"])]


@click.command(help=__doc__)
@click.option("--users", multiple=True, type=click.IntRange(100), default=[10_000, 100_000, 1_000_000])
@click.option("--erasure/--no-erasure", default=True, help="It waits for two minutes.")
@click.option("--kills", default=40, show_default=True, help="0 leaves this part out.")
@click.option("--seed", default=0, show_default=True)
def main(users: tuple[int, ...], erasure: bool, kills: int, seed: int) -> None:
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
    if erasure:
        rows = [in_a_folder(time_erasure, busy) for busy in (False, True)]
        print_table(
            "From a forget until no file has the id", ["Other posts", "It was in", "Seconds", "Bar"], rows
        )
    if kills:
        header = ["Kills", "No shard went back", "All went back", "Wrong", "Bar"]
        print_table(
            f"Kills of a rollback of {SHARDS} shards", header, [in_a_folder(survive_kills, kills, seed)]
        )


if __name__ == "__main__":
    main()
