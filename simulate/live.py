"""`serve --learn`: whether kills lose events, whether a flood grows it, and how fast it learns.

Kills: clients post at once, each retrying under its key until it is answered, while the service is killed at
random moments. The state must then be, to the bit, the model of the events in the order of their offsets.

Flood: many clients post without a pause, whatever the answer. Their events leave the model's size as it is.

Speed: two clients post batches as fast as they are taken. Queries are due at a fixed rate, and are timed from
when they were due. The CPU time is all of the service's, with its queries and its checkpoints.
"""

import copy
import json
import random
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import click
import numpy as np
from click.testing import CliRunner

from simulate.kafka_latency import ITEMS, LATENCY_HEADER, QUERIES_A_SECOND, USERS, due_times, latency_cells
from simulate.tables import in_a_folder, print_table, verdict
from streampref import Learner
from streampref.cli.main import main as streampref
from streampref.simulation import simulate
from streampref.snapshot import StateFolder
from tests.kafka.process import Process

POSTERS, BATCH, BAR_SHARE = 4, 1000, 0.5
FLOODERS, FLOOD_BYTES, BAR_GROWTH_MB = 200, 500_000, 16
_FILES = count()


class RefusedError(RuntimeError):
    """Its first argument is the status."""


class Served:
    """The command in a process of its own, which can be killed and started again."""

    def __init__(self, folder: Path, *flags: object) -> None:
        self._folder, self._flags, self.alive = folder, flags, True
        self.start()

    def start(self) -> None:
        line = ["serve", "--learn", "--state", self._folder / "state", "--http", 0, *self._flags]
        self.process = Process(line, self._folder / f"serve-{next(_FILES)}")
        while not (serving := re.search(r"Serving on http://(\S+)", self.process.log)):
            if "Error" in self.process.log:
                raise RuntimeError(self.process.log)
            time.sleep(0.01)
        self._address = serving[1]

    def ask(self, path: str, body: bytes | None = None, key: str = "") -> tuple[bytes, bool]:
        """The answer, and whether it is that to an earlier try."""
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        with closing(HTTPConnection(self._address)) as connection:
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            if response.status != 200:
                raise RefusedError(response.status, f"{path} answered {response.status}: {response.read()!r}")
            return response.read(), bool(response.getheader("Idempotent-Replayed"))

    def metric(self, name: str) -> float:
        return float(self.ask("/metrics")[0].partition(b"\n%b " % name.encode())[2].split()[0])

    def cpu_seconds(self) -> float:
        return self.metric("process_cpu_seconds_total")

    def close(self) -> None:
        self.alive = False
        self.process.kill()


def _requests(seed: int) -> Iterator[list[Any]]:
    """Of 1 to 100 events, now and then with a merge or a forget."""
    chance = random.Random(seed)
    events = list(simulate("mixed", 3000, seed, users=200, items=40))
    while True:
        old, user = (f"u{number}" for number in chance.sample(range(200), 2))
        rare = [{"type": "merge", "old": old, "user": user}, {"type": "forget", "user": user}]
        yield chance.sample(events, chance.choice([1, 1, 10, 100])) + [
            e for e in rare if chance.random() < 0.03
        ]


def _post_until(served: Served, seed: int, done: Callable[[], bool]) -> list[tuple[int, list[Any], bool]]:
    """Each request's offset and events, and whether a kill had swallowed its first answer."""
    answered: list[tuple[int, list[Any], bool]] = []
    for number, events in enumerate(takewhile(lambda _: not done(), _requests(seed))):
        while len(answered) == number and served.alive:
            with suppress(OSError, HTTPException):
                answer, repeated = served.ask("/events", json.dumps(events).encode(), f"{seed}-{number}")
                answered.append((json.loads(answer)["offset"], events, repeated))
                break
            time.sleep(0.05)
    return answered


def survive_kills(folder: Path, kills: int, seed: int) -> list[str]:
    chance, left = random.Random(seed), kills
    with ThreadPoolExecutor(POSTERS) as pool, closing(Served(folder, "--checkpoint-events", 1500)) as served:
        seeds = range(seed * POSTERS, (seed + 1) * POSTERS)
        clients = [
            pool.submit(_post_until, served, one, lambda: not left or not served.alive) for one in seeds
        ]
        while left:
            served.ask("/events", b"[]")  # it has begun to take requests
            time.sleep(chance.uniform(0.1, 0.6))
            served.process.kill()
            served.start()
            left -= 1
        answered = sorted((one for client in clients for one in client.result()), key=lambda one: one[0])
    events, wanted = [event for _, request, _ in answered for event in request], Learner()
    wanted.process_many(events)
    learner = StateFolder(folder / "state").read()[0].learner
    try:
        np.testing.assert_equal(copy.deepcopy(learner).to_state(), copy.deepcopy(wanted).to_state())
        same = True
    except AssertionError:
        same = False
    counts = kills, len(answered), sum(repeated for *_, repeated in answered), len(events), learner.events
    return [*(f"{number:,}" for number in counts), verdict("the same model", same)]


def survive_flood(folder: Path, seconds: float) -> list[str]:
    event = {"type": "user", "user": "ann", "features": {"age": 30}, "note": "x" * (FLOOD_BYTES // BATCH)}
    body = json.dumps([event] * BATCH).encode()

    def flood() -> list[int]:
        statuses = []
        while time.monotonic() < end:
            try:
                served.ask("/events", body)
                statuses.append(200)
            except RefusedError as refusal:
                statuses.append(refusal.args[0])
        return statuses

    def most_megabytes(until: float) -> float:
        sizes = [served.metric("process_resident_memory_bytes")]
        while time.monotonic() < until:
            time.sleep(0.1)
            sizes.append(served.metric("process_resident_memory_bytes"))
        return max(sizes) / 1e6

    with closing(Served(folder)) as served, ThreadPoolExecutor(FLOODERS) as pool:
        served.ask("/events", body)
        before, end = most_megabytes(0), time.monotonic() + seconds
        clients = [pool.submit(flood) for _ in range(FLOODERS)]
        first, second = most_megabytes(end - seconds / 2), most_megabytes(end)
        statuses = Counter(status for client in clients for status in client.result())
        learned = json.loads(served.ask("/events", b"[]")[0])["offset"] // BATCH - 1
    met = set(statuses) == {200, 429} and learned == statuses[200] and second - first < BAR_GROWTH_MB
    numbers = statuses[200], statuses[429], learned, before, first, second
    return [*(f"{number:,.0f}" for number in numbers), verdict(f"under {BAR_GROWTH_MB} MB more", met)]


def _replay_seconds(folder: Path, *flags: object) -> tuple[float, float]:
    """By the clock and of CPU. It runs in this process, so as not to pay for starting."""
    line = ["replay", str(folder / "events.jsonl"), "--scores-only", *map(str, flags)]
    began = time.perf_counter(), time.process_time()
    result = CliRunner().invoke(streampref, line, catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(result.output)
    return time.perf_counter() - began[0], time.process_time() - began[1]


def _post_while_asking(served: Served, bodies: list[bytes], route: str) -> tuple[float, float, list[float]]:
    """The seconds that it took by the clock and of CPU, and those of each query."""

    def query(number: int, due: float) -> float:
        served.ask(f"{route}?k=10&user=u{number % USERS}")
        return time.perf_counter() - due

    query(0, 0)
    used, began = served.cpu_seconds(), time.perf_counter()
    with ThreadPoolExecutor(2) as posters, ThreadPoolExecutor(16) as askers:
        posts = [posters.submit(served.ask, "/events", body, str(key)) for key, body in enumerate(bodies)]
        times = takewhile(lambda _: not posts[-1].done(), due_times(QUERIES_A_SECOND))
        queries = [askers.submit(query, number, due) for number, due in enumerate(times)]
        for post in posts:
            post.result()
        seconds = time.perf_counter() - began
    return seconds, served.cpu_seconds() - used, [one.result() for one in queries]


def print_speed(folder: Path, scenario: str, events: int, seed: int, route: str) -> None:
    lines = [json.dumps(event) for event in simulate(scenario, events, seed, users=USERS, items=ITEMS)]
    bodies = [f"[{','.join(lines[at : at + BATCH])}]".encode() for at in range(0, len(lines), BATCH)]
    for some in (lines[: 3 * ITEMS], lines):  # the first only loads the kernels
        (folder / "events.jsonl").write_text("\n".join(some) + "\n", encoding="utf-8")
        replays = {
            "`replay --state`": _replay_seconds(folder, "--state", folder / f"replayed-{next(_FILES)}"),
            "`replay`": _replay_seconds(folder),
        }
    with closing(Served(folder)) as served:
        wall, cpu, queries = _post_while_asking(served, bodies, route)
    rows = [["`POST /events`", f"{len(lines) / wall:,.0f}", f"{len(lines) / cpu:,.0f}", "", ""]]
    for name, (its_wall, its_cpu) in replays.items():
        rates = (f"{len(lines) / seconds:,.0f}" for seconds in (its_wall, its_cpu))
        shares = f"{its_wall / wall:.2f} / {its_cpu / cpu:.2f}"
        rows.append([name, *rates, shares, verdict(BAR_SHARE, its_wall / wall >= BAR_SHARE)])
    header = ["Way in", "A second", "A CPU second", "HTTP's share of each", "Bar"]
    print_table(f"Events learned, in batches of {BATCH:,} over HTTP", header, rows)
    print_table(
        f"Queries of {ITEMS:,} items meanwhile, milliseconds",
        ["Route", *LATENCY_HEADER],
        [[f"`{route}`", *latency_cells(queries)]],
    )


@click.command(help=__doc__)
@click.option("--kills", default=20, show_default=True, help="0 leaves this part out.")
@click.option("--flood", default=40.0, show_default=True, help="Seconds. 0 leaves it out.")
@click.option("--events", default=500_000, show_default=True, help="For the speed. 0 leaves it out.")
@click.option("--scenario", default="mixed", show_default=True)
@click.option("--route", default="/recommend", show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(kills: int, flood: float, events: int, scenario: str, route: str, seed: int) -> None:
    if kills:
        header = ["Kills", "Requests", "Answered as repeats", "Events sent", "Events learned", "Bar"]
        print_table("Kills under concurrent posts", header, [in_a_folder(survive_kills, kills, seed)])
    if flood:
        header = [
            "Taken",
            "Answered 429",
            "Learned",
            "MB before",
            "Most MB, first half",
            "Second half",
            "Bar",
        ]
        title = f"Requests of 0.6 MB from {FLOODERS} clients who never pause"
        print_table(title, header, [in_a_folder(survive_flood, flood)])
    if events:
        in_a_folder(print_speed, scenario, events, seed, route)


if __name__ == "__main__":
    main()
