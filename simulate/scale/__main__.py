"""Measure memory, rate and stalls on very large streams and on awkward ones, on one core."""

from concurrent.futures import ProcessPoolExecutor

import click

from simulate.scale.cases import CASES, measure
from simulate.scale.feeding import Subject
from simulate.tables import print_table

MODELS = {"HPref": False, "PolynomialRater": True}


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(list(CASES)), help="May be repeated.")
@click.option("--model", "models", multiple=True, type=click.Choice(list(MODELS)), help="Both by default.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies every size.")
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True, help="Cases to run at once.")
def main(only: tuple[str, ...], models: tuple[str, ...], scale: float, jobs: int) -> None:
    # Each case gets a new process, so that its peak memory is its own.
    with ProcessPoolExecutor(jobs, max_tasks_per_child=1) as pool:
        futures = {
            name: [pool.submit(measure, case, Subject(MODELS[name], scale)) for case in only or CASES]
            for name in models or MODELS
        }
        for name, results in futures.items():
            rows = (row for result in results for row in result.result())
            print_table(f"Scale: `{name}`", ["Case", "Measured", "Bar"], rows)


if __name__ == "__main__":
    main()
