"""Predict each respondent's last tasks of a survey, beside bayesm's hierarchical Bayes where R has it."""

import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd

from simulate.streams import read_table
from simulate.tables import DATA_FOLDER, print_table
from streampref import HPref

HELD_OUT = {"camera": 3, "electricity": 2, "cars-us": 3}
_KEYS = ["user", "task", "item", "chosen", "held_out"]
_BAYESM = """
library(bayesm); set.seed(0); paths <- commandArgs(TRUE); rows <- read.csv(paths[1])
x <- as.matrix(rows[, -(1:5)]); size <- sum(rows$task == rows$task[1]); users <- unique(rows$user)
apart <- qr(x - x[match(rows$task, rows$task), ]); x <- x[, apart$pivot[1:apart$rank]]  # a baseline level
answers <- lapply(users, function(user) {
    own <- rows$user == user & rows$held_out == 0
    list(y = apply(matrix(rows$chosen[own], size), 2, which.max), X = x[own, ])
})
draws <- list(R = 10000, keep = 10, nprint = 0)
fit <- rhierMnlRwMixture(list(p = size, lgtdata = answers), list(ncomp = 1), draws)
chances <- sapply(unique(rows$task[rows$held_out == 1]), function(task) {
    own <- rows$task == task
    odds <- exp(x[own, ] %*% fit$betadraw[match(rows$user[own][1], users), , 301:1000])
    mean(odds[rows$chosen[own] == 1, ] / colSums(odds))
})
write(chances, paths[2], 1)
"""


def read_tasks(folder: Path) -> pd.DataFrame:
    """The columns `_KEYS`, then the features."""
    rows = read_table(folder / "tasks.csv")
    rows["task"] = rows.groupby(["user", "task"], sort=False).ngroup()
    from_end = rows.groupby("user").task.rank("dense", ascending=False)
    rows["held_out"] = (from_end <= HELD_OUT[folder.name]).astype(int)
    return rows[_KEYS + [column for column in rows if column not in _KEYS]]


def _picks(rows: pd.DataFrame) -> Iterator[tuple[str, int, list[dict[str, float]]]]:
    features, users, chosen = rows.drop(columns=_KEYS).to_dict("records"), rows.user.array, rows.chosen.array
    for places in rows.groupby("task").indices.values():
        yield users[places[0]], int(np.argmax(chosen[places])), [features[place] for place in places]


def streampref(rows: pd.DataFrame) -> tuple[np.ndarray, float]:
    """The chance given to each held-out choice, and the CPU seconds."""
    learned, held_out = (list(_picks(rows[rows.held_out == side])) for side in (0, 1))
    model, start = HPref(), time.process_time()
    for user, chosen, among in learned:
        model.learn_pick(user, among[chosen], among)
    model.refresh()
    chances = [
        model.process_pick(u, among[chosen], among, w=0).shares[chosen] for u, chosen, among in held_out
    ]
    return np.array(chances), time.process_time() - start


def bayesm(rows: pd.DataFrame, rscript: Path) -> tuple[np.ndarray, float]:
    """One normal component, its default priors, and 10,000 draws."""
    with tempfile.TemporaryDirectory() as folder:
        script, table, out = (Path(folder, name) for name in ("fit.R", "tasks.csv", "chances.txt"))
        script.write_text(_BAYESM)
        rows.to_csv(table, index=False)
        start = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        subprocess.run([rscript, script, table, out], check=True, stdout=subprocess.DEVNULL)
        return np.loadtxt(out), resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - start


@click.command(help=__doc__)
@click.argument("data", type=DATA_FOLDER)
@click.option("--rscript", type=click.Path(exists=True, path_type=Path), help="An Rscript that has bayesm.")
def main(data: Path, rscript: Path | None) -> None:
    surveys = {name: read_tasks(data / name) for name in HELD_OUT if (data / name / "tasks.csv").exists()}
    for rows in list(surveys.values())[:1]:
        streampref(rows[:100])  # so that no time is spent on loading kernels

    def line(name: str) -> list[object]:
        runs = [streampref(surveys[name]), *([bayesm(surveys[name], rscript)] if rscript else [])]
        cells = [f"{-np.log(chances).mean():.3f} in {seconds:.1f} s" for chances, seconds in runs]
        return [name, HELD_OUT[name], *cells]

    header = ["Survey", "Tasks held out", "streampref", *["bayesm"] * bool(rscript)]
    print_table("Held-out tasks: log loss", header, map(line, surveys))


if __name__ == "__main__":
    main()
