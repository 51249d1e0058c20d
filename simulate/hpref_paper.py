"""Rerun the HPREF paper's experiment: its four methods as written, beside the online estimators."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np

from simulate.online import knowing
from simulate.scores import accuracy, half_width
from simulate.tables import print_table, verdict
from streampref import GPPref, HPref
from streampref.reference import hpref
from streampref.reference.gppref import gaussian_kernel
from streampref.simulation import PaperExperiment, paper_experiment

BAR = 0.856
CLUSTERS = 3
BASELINE, DEFAULT = "GPPREF, pooled", "`HPref()`"
# The paper gives two of these as differences from the pooled 64.6%.
REPORTED = {
    BASELINE: "64.6%",
    "GPPREF per user": "66.9%",
    "GPPREF, random partition": "63.0%",
    "HPREF": "71.1%",
}


def literal(method: Callable[[hpref.Task], hpref.Partition], experiment: PaperExperiment) -> np.ndarray:
    train, test, won = experiment.train, experiment.test, experiment.train.outcome > 0
    winners, losers = np.where(won, train.a, train.b), np.where(won, train.b, train.a)
    kernel = gaussian_kernel(experiment.truth.features)
    task = hpref.Task(kernel, experiment.truth.scenario.users, train.user, winners, losers)
    return method(task).probability(test.user, test.a, test.b)


def online(make: Callable[[], Any], experiment: PaperExperiment, refresh: bool = True) -> np.ndarray:
    model = knowing(make(), experiment.catalogue)
    model.process_pairs(*experiment.train.pairs())
    if refresh:
        model.refresh()
    return model.predict_pairs(*experiment.test.pairs()[:3])


METHODS: dict[str, Callable[[PaperExperiment], np.ndarray]] = {
    BASELINE: partial(literal, hpref.pooled),
    "GPPREF per user": partial(literal, hpref.per_user),
    "GPPREF, random partition": partial(literal, partial(hpref.random_partition, clusters=CLUSTERS)),
    "HPREF": partial(literal, partial(hpref.hpref, clusters=CLUSTERS)),
    "`GPPref()`": partial(online, GPPref),
    '`HPref(clusters=3, assignment="margin")`': partial(
        online, partial(HPref, clusters=CLUSTERS, assignment="margin")
    ),
    "`HPref()`, before `refresh()`": partial(online, HPref, refresh=False),
    DEFAULT: partial(online, HPref),
}


def row(name: str, results: np.ndarray, baseline: np.ndarray) -> list[str]:
    gains = 100 * (results - baseline)
    return [
        name,
        REPORTED.get(name, ""),
        f"{results.mean():.1%} ± {100 * half_width(results):.1f}",
        "" if name == BASELINE else f"{gains.mean():+.1f} ± {half_width(gains):.1f}",
        verdict(f"{BAR:.1%}", results.mean() >= BAR) if name == DEFAULT else "",
    ]


@click.command(help=__doc__)
@click.option("--datasets", type=click.IntRange(2), default=50, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, help="The first data set's seed.")
def main(datasets: int, seed: int) -> None:
    experiments = [paper_experiment(seed + offset) for offset in range(datasets)]
    results = {
        name: np.array([accuracy(method(experiment), experiment.test.outcome) for experiment in experiments])
        for name, method in METHODS.items()
    }
    print_table(
        f"Held-out accuracy on {datasets} data sets, with 95% confidence intervals",
        ["Method", "Paper", "Here", "Points over pooled", "Bar"],
        (row(name, result, results[BASELINE]) for name, result in results.items()),
    )


if __name__ == "__main__":
    main()
