"""Time every kind of event through every way in, every query and start-up, beside the peers.

The streams are freshly simulated. The public ones in DATA, if it is given, join the paths that have bars.
Kafka needs Java and Maven, for a broker of its own. Each row goes to standard error as it is measured.
"""

import gc
import os
import platform
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from itertools import chain, product
from pathlib import Path
from typing import TextIO

import click
from threadpoolctl import threadpool_limits

from simulate import topics
from simulate.speed import queries, startup, summary, workloads
from simulate.speed.bars import BARS
from simulate.speed.timing import Row
from simulate.speed.ways import SIDE_WAYS, WAYS, Contest, applies
from simulate.speed.workloads import FORMS, SHOWN, Workload
from simulate.streams import read_streams
from simulate.tables import DATA_FOLDER
from streampref.kafka import batches

STARTS = ("start-up", "first-start")
KINDS = (*SHOWN, "query", *STARTS)


def _with_bars(ways: Collection[str], kind: str, length: str = "long") -> list[str]:
    bars = [bar for bar in BARS if bar.length == length]
    return [way for way in ways if way not in SIDE_WAYS and any(bar.covers(kind, "id", way) for bar in bars)]


def _workloads(
    kinds: Collection[str], forms: Collection[str], ways: Collection[str], events: int, seed: int
) -> Iterator[tuple[Workload, Collection[str]]]:
    for kind, form in product(kinds, forms):
        if kind in SHOWN:
            yield from ((workload, ways) for workload in workloads.simulated(kind, form, events, seed))
    if "pair" in kinds and "id" in forms and (some := _with_bars(ways, "pair", "huge")):
        yield workloads.long_histories(events, seed), some


def _measured(workload: Workload, ways: Collection[str], broker: Callable[[], str]) -> Iterator[Row]:
    contest = Contest(workload, broker)
    for way in ways:
        if applies(way, workload):
            gc.collect()
            gc.freeze()  # so that no side pays for walking the streams that are held here
            yield contest.row(way)
    gc.unfreeze()


@click.command(help=__doc__)
@click.argument("data", type=DATA_FOLDER, required=False)
@click.argument("names", nargs=-1, metavar="[STREAMS]...")
@click.option(
    "--kind", "kinds", multiple=True, default=KINDS, type=click.Choice(KINDS), help="May be repeated."
)
@click.option("--form", "forms", multiple=True, default=FORMS, type=click.Choice(FORMS), help="Likewise.")
@click.option(
    "--way",
    "ways",
    multiple=True,
    default=WAYS + SIDE_WAYS,
    type=click.Choice(WAYS + SIDE_WAYS),
    help="Likewise.",
)
@click.option(
    "--events", type=click.IntRange(100), default=50_000, help="Pairs in a long stream; the rest follow."
)
@click.option("--seed", type=click.IntRange(0), help="For the simulations. A new one each run by default.")
@click.option("--slowest", type=click.IntRange(0), default=6, help="How many of the slowest rows to list.")
@click.option(
    "--csv", "file", type=click.File("w", "utf-8", lazy=False), help="Write every row, slowest first."
)
@click.option("--by-record", is_flag=True, help="As where kafka-python cannot hand over whole batches.")
def main(
    data: Path | None,
    names: tuple[str, ...],
    kinds: tuple[str, ...],
    forms: tuple[str, ...],
    ways: tuple[str, ...],
    events: int,
    seed: int | None,
    slowest: int,
    file: TextIO | None,
    by_record: bool,
) -> None:
    seed = int.from_bytes(os.urandom(2)) if seed is None else seed
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "river", "vowpalwabbit"))
    click.echo(f"Python {platform.python_version()} on {platform.machine()}, {packages}; seed {seed}.")
    if by_record:
        batches.read_whole_batches = lambda consumer: None
    public = (
        (workload, _with_bars(ways, workload.kind))
        for stream in (read_streams(data, names) if data and "id" in forms else ())
        for workload in workloads.public(stream)
        if workload.kind in kinds
    )
    rows = []
    with threadpool_limits(1), ExitStack() as stack:
        broker = cache(lambda: stack.enter_context(topics.local_broker()))
        streams = chain(_workloads(kinds, forms, ways, events, seed), public)
        for row in chain(
            *(startup.rows(kind) for kind in kinds if kind in STARTS),
            queries.rows(ways, events, seed) if "query" in kinds else (),
            (row for workload, some in streams for row in _measured(workload, some, broker)),
        ):
            click.echo(" | ".join(str(cell or "") for cell in summary.record(row).values()), err=True)
            rows.append(row)
    if not rows:
        raise click.UsageError("none of these kinds comes in any of these forms and ways")
    if file:
        summary.write_csv(rows, file)
    summary.print_summary(rows, slowest)


if __name__ == "__main__":
    main()
