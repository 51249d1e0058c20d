"""Measure memory, rate and stalls on very large streams and on awkward ones, on one core."""

from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import click

from simulate.scale import cases, recommending
from simulate.scale.feeding import Subject
from simulate.tables import print_table

MODELS = {"HPref": (cases, False), "PolynomialRater": (cases, True), "Learner": (recommending, True)}
"""The module with each model's cases, and whether it learns ratings."""
CASES = list(cases.CASES | recommending.CASES)


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(CASES), help="May be repeated.")
@click.option("--model", "models", multiple=True, type=click.Choice(list(MODELS)), help="All by default.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies every size.")
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True, help="Cases to run at once.")
def main(only: tuple[str, ...], models: tuple[str, ...], scale: float, jobs: int) -> None:
    # Each case gets a new process, so that its peak memory is its own.
    with ProcessPoolExecutor(jobs, max_tasks_per_child=1) as pool:
        futures = defaultdict(list)
        for name, case in product(models or MODELS, only or CASES):
            module, rates = MODELS[name]
            if case in module.CASES:
                futures[name].append(pool.submit(module.measure, case, Subject(rates, scale)))
        if not futures:
            raise click.UsageError("none of these models has any of these cases")
        for name, results in futures.items():
            rows = (row for result in results for row in result.result())
            print_table(f"Scale: `{name}`", ["Case", "Measured", "Bar"], rows)


if __name__ == "__main__":
    main()
