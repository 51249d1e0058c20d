"""Time streampref beside its peers, on the public streams in DATA and on freshly simulated ones."""

import os
import platform
from collections.abc import Callable
from importlib.metadata import version
from itertools import product
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from simulate import online
from simulate.speed import learning, queries, recommending, replay, service, startup
from simulate.streams import Stream, read_streams, simulated
from simulate.tables import DATA_FOLDER
from streampref import HPref, PolynomialRater
from streampref.simulation import simulate

SECTIONS = ["choices", "ratings", "clicks", "recommending", "replay", "queries", "http", "start-up"]


def _simulated_streams(events: int, seed: int) -> list[Stream]:
    users = max(2, events // 20)
    return [
        simulated("simulated choices", simulate("heavy-tailed", answers=events, users=users, seed=seed)),
        simulated("simulated ratings", simulate("ratings", answers=events, users=users, seed=seed)),
    ]


def _load_kernels() -> None:
    """That is start-up, which is timed on its own."""
    for scenario, features, delay in product(("mixed", "ratings"), (True, False), (0, 1)):
        online.run(simulated(scenario, simulate(scenario, 3000, show_features=features)), delay)
    HPref().predict_pairs([None], [0], [1])
    PolynomialRater().predict_ratings([None], [0])


@click.command(help=__doc__)
@click.argument("data", type=DATA_FOLDER)
@click.argument("names", nargs=-1, metavar="[STREAMS]...")
@click.option("--only", multiple=True, type=click.Choice(SECTIONS), help="May be repeated.")
@click.option(
    "--events", type=click.IntRange(100), default=100_000, show_default=True, help="Per simulation."
)
@click.option("--seed", type=click.IntRange(0), help="For the simulations. A new one each run by default.")
def main(data: Path, names: tuple[str, ...], only: tuple[str, ...], events: int, seed: int | None) -> None:
    seed = int.from_bytes(os.urandom(2)) if seed is None else seed
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "river", "vowpalwabbit"))
    click.echo(f"Python {platform.python_version()} on {platform.machine()}, {packages}; seed {seed}.")
    streams = read_streams(data, names) + _simulated_streams(events, seed)
    sections: dict[str, Callable[[], None]] = {
        "choices": lambda: learning.print_choices(streams),
        "ratings": lambda: learning.print_ratings(streams),
        "clicks": lambda: recommending.print_learning(streams, events, seed),
        "recommending": lambda: recommending.print_cost(events, seed),
        "replay": lambda: replay.print_replay(streams),
        "queries": lambda: queries.print_queries(events, seed),
        "http": lambda: service.print_service(events, seed),
        "start-up": startup.print_startup,
    }
    with threadpool_limits(1):
        _load_kernels()
        for name in only or SECTIONS:
            sections[name]()


if __name__ == "__main__":
    main()
