"""Time /rank while `consume --http` learns a simulated stream at half its top rate.

The top rate is that of `consume` on a backlog of the same stream. Queries are due at a fixed rate, each
on a new connection, and are timed from when they were due, so a stall counts against every query that it
delays. Needs Java and Maven.
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import islice, takewhile
from multiprocessing import get_context
from typing import Any

import click
import numpy as np
from kafka.protocol.producer import ProduceRequest
from kafka.record.memory_records import MemoryRecordsBuilder

from simulate import topics
from simulate.tables import print_table, verdict
from streampref.kafka import Connection, produce
from streampref.simulation import simulate

BAR_MILLISECONDS = 25
LATENCY_HEADER = ["Queries", "Median", "99th percentile", "Longest", "Bar"]
USERS, ITEMS = 20_000, 1000
QUERIES_A_SECOND, CLIENTS = 50, 16
BATCH = 500
_HELD: list[bytes] = []


def _batches(events: int, seed: int) -> list[bytes]:
    """Encoded in advance: kafka-python's producer cannot send at half the rate that `consume` learns."""
    stream, batches = iter(simulate("mixed", events, seed, users=USERS, items=ITEMS)), []
    while block := list(islice(stream, BATCH)):
        builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=1 << 20)
        for event in block:
            builder.append(None, str(event.get("user")).encode(), json.dumps(event).encode())
        builder.close()
        batches.append(builder.buffer())
    return batches


def _send(address: str, topic: str, batches: Sequence[bytes], rate: float) -> None:
    host, port = address.split(":")
    data_type = ProduceRequest.TopicProduceData
    with socket.create_connection((host, int(port))) as broker, broker.makefile("rb") as replies:
        for records, _ in zip(batches, due_times(rate / BATCH), strict=False):
            data = data_type(
                name=topic, partition_data=[data_type.PartitionProduceData(index=0, records=records)]
            )
            request = ProduceRequest[7](transactional_id=None, acks=1, timeout_ms=10_000, topic_data=[data])
            request.with_header()
            broker.sendall(request.encode(header=True, framed=True))
            replies.read(int.from_bytes(replies.read(4)))


def _hold(batches: list[bytes]) -> None:
    """Hand the stream to the sender's process beforehand, as doing so stalls the process that is timing."""
    _HELD.extend(batches)


def _send_held(address: str, rate: float) -> None:
    _send(address, "live", _HELD, rate)


def due_times(rate: float) -> Iterator[float]:
    """Waits for each in turn."""
    due = time.perf_counter()
    while True:
        time.sleep(max(due - time.perf_counter(), 0))
        yield due
        due += 1 / rate


@contextmanager
def _consuming(address: str, topic: str, *flags: str) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as state:
        line = [sys.executable, "-m", "streampref", "consume", "--bootstrap-servers", address, "--json"]
        line += ["--topic", topic, "--group", topic, "--state", state, *flags]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.terminate()


def _get(served: str, path: str) -> tuple[int, Any]:
    with closing(HTTPConnection(served)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, json.load(response)


def _seconds_to_rank(served: str, user: int, due: float) -> float:
    status, answer = _get(served, f"/rank?k=10&user=u{user}")
    if status != 200:
        raise RuntimeError(f"/rank failed: {answer}")
    return time.perf_counter() - due


def _top_rate(address: str, batches: list[bytes], events: int) -> float:
    produce([], "backlog", Connection(bootstrap_servers=address), partitions=1)
    _send(address, "backlog", batches, float("inf"))
    with _consuming(address, "backlog", "--until-idle", "1") as process:
        summary = json.loads(process.communicate()[0])
    if summary["events"] != events:
        raise RuntimeError(f"only {summary['events']} of {events} events were learned")
    return summary["events_per_second"]


def _query_while_sending(address: str, batches: list[bytes], rate: float) -> tuple[list[float], float]:
    """Each query's seconds, and the rate at which events had been learned when the last was sent."""
    produce([], "live", Connection(bootstrap_servers=address), partitions=1)
    with (
        _consuming(address, "live", "--http", "0") as process,
        ProcessPoolExecutor(1, get_context("spawn"), _hold, (batches,)) as pool,
    ):
        served = next(found[1] for line in process.stderr if (found := re.search(r"http://(\S+)", line)))
        pool.submit(_send, address, "live", [], rate).result()  # starts the sender's process
        while _get(served, "/rank")[0] != 200:
            time.sleep(0.1)
        sending, start = pool.submit(_send_held, address, rate), time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            times = takewhile(lambda _: not sending.done(), due_times(QUERIES_A_SECOND))
            queries = [
                clients.submit(_seconds_to_rank, served, n % USERS, due) for n, due in enumerate(times)
            ]
        sending.result()
        elapsed = time.perf_counter() - start
        return [query.result() for query in queries], _get(served, "/findings")[1]["events"] / elapsed


def latency_cells(seconds: Sequence[float]) -> list[str]:
    """Under `LATENCY_HEADER`."""
    median, p99, longest = 1e3 * np.percentile(seconds, [50, 99, 100])
    times = (f"{ms:.1f}" for ms in (median, p99, longest))
    return [f"{len(seconds):,}", *times, verdict(BAR_MILLISECONDS, p99 < BAR_MILLISECONDS)]


@click.command(help=__doc__)
@click.option("--events", default=1_500_000, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(events: int, seed: int) -> None:
    batches = _batches(events, seed)
    with topics.local_broker() as address:
        top = _top_rate(address, batches, events)
        seconds, rate = _query_while_sending(address, batches, top / 2)
    print_table(
        f"/rank of {ITEMS:,} items while consume learns, milliseconds",
        ["Top rate", "Rate learned", *LATENCY_HEADER],
        [[f"{top:,.0f}", f"{rate:,.0f}", *latency_cells(seconds)]],
    )


if __name__ == "__main__":
    main()
