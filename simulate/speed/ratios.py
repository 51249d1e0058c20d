"""Tables of rates and their ratios."""

from collections.abc import Callable, Iterator, Mapping

import click
from scipy.stats import gmean

from simulate.streams import Stream
from simulate.tables import print_table, verdict

LONG_STREAM = 30_000
"""Speed bars are over streams of this many events and more."""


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
        mean, lowest = gmean(speedups), min(speedups)
        mark = f" Bar {verdict(f'{bar}× and none under 1×', mean >= bar and lowest >= 1)}." if bar else ""
        click.echo(f"- {ours} / {peer}: geometric mean {mean:.2f}×, lowest {lowest:.2f}×.{mark}")
    return [times for stream, times in zip(streams, seconds, strict=True) if len(stream) < LONG_STREAM]
