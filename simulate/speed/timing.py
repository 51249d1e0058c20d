"""CPU time, and tables of ratios. This loads no peer, so the scale benchmark's memory holds none."""

import time
from collections.abc import Callable, Iterator, Mapping
from statistics import geometric_mean
from typing import Any, Protocol, TypeVar

import click

from simulate.tables import print_table, verdict

LONG_STREAM = 30_000
"""Speed bars are over streams of this many events and more."""
RANK_BAR = 1e-3


class Named(Protocol):
    @property
    def name(self) -> str: ...

    def __len__(self) -> int: ...


Stream = TypeVar("Stream", bound=Named)


def cpu_seconds(work: Callable[[], Any], repeats: int = 3, budget: float = 1.0) -> float:
    """The best of a few runs, counting every thread. Work that uses up `budget` seconds is not repeated."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def per_user(call: Callable[[str], Any], users: int) -> float:
    """Seconds for one call, each for another user so that no cache of one user's answer can help."""
    call("u0")
    return cpu_seconds(lambda: [call(f"u{user}") for user in range(1, users + 1)], repeats=1) / users


def print_ratios(
    title: str,
    streams: list[Stream],
    measure: Callable[[Stream], dict[str, float]],
    ratios: Mapping[tuple[str, str], float | None],
) -> list[dict[str, float]]:
    """`measure` gives each contender's seconds on a stream; `ratios` gives (ours, peer) pairs their bars.

    Returns the seconds that each of the short streams took.
    """
    if not streams:
        return []
    seconds = [measure(stream) for stream in streams]

    def rows() -> Iterator[list[str]]:
        for stream, times in zip(streams, seconds, strict=True):
            rates = [f"{len(stream) / taken:,.0f}" for taken in times.values()]
            yield [
                stream.name,
                f"{len(stream):,}",
                *rates,
                *(f"{times[b] / times[a]:.2f}×" for a, b in ratios),
            ]

    header = ["Stream", "Events", *seconds[0], *(f"{ours} / {peer}" for ours, peer in ratios)]
    print_table(f"{title}: events per CPU second", header, rows())
    click.echo()
    long = [times for stream, times in zip(streams, seconds, strict=True) if len(stream) >= LONG_STREAM]
    for (ours, peer), bar in ratios.items() if long else ():
        speedups = [times[peer] / times[ours] for times in long]
        mean, lowest = geometric_mean(speedups), min(speedups)
        mark = f" Bar {verdict(f'{bar}× and none under 1×', mean >= bar and lowest >= 1)}." if bar else ""
        click.echo(f"- {ours} / {peer}: geometric mean {mean:.2f}×, lowest {lowest:.2f}×.{mark}")
    return [times for stream, times in zip(streams, seconds, strict=True) if len(stream) < LONG_STREAM]
