"""Sweep simulated designs, and print those where streampref stands worst against logit."""

import click
import numpy as np

from simulate.sweep import learners
from simulate.sweep.designs import grid, simulate
from simulate.tables import print_table, verdict

BAR = 0.01


@click.command(help=__doc__)
@click.option(
    "--seed",
    "seeds",
    type=int,
    multiple=True,
    default=(101, 102),
    help="Seeds under 100 were used in development.",
)
@click.option("--worst", type=click.IntRange(1), default=6, help="How many cells to print.")
def main(seeds: tuple[int, ...], worst: int) -> None:
    cells = []
    for seed in seeds:
        for design in grid(seed):
            tasks = simulate(design, seed)
            runs = tasks.truth, learners.streampref(tasks), *learners.logits(tasks)
            cells.append((design, *map(learners.loss, runs)))
    losses = np.array([cell[1:] for cell in cells])
    gaps = losses[:, 1:2] / losses[:, 2:] - 1
    header = [
        "Design",
        "Truth",
        "streampref",
        "Pooled logit",
        "Per-user logit",
        "Over pooled",
        "Over per-user",
    ]
    rows = [
        [cells[at][0], *(f"{value:.4f}" for value in losses[at]), *(f"{gap:+.1%}" for gap in gaps[at])]
        for at in np.argsort(-gaps.max(1))[:worst]
    ]
    print_table(f"The worst of {len(cells)} designs: log loss", header, rows)
    for name, column in zip(("pooled", "per-user"), gaps.T, strict=True):
        click.echo(f"\nOver {name} logit: {column.mean():+.1%} on average, and {column.max():+.1%} at worst.")
    click.echo(f"\nBar, never behind pooled logit by {verdict(f'{BAR:.0%}', gaps[:, 0].max() < BAR)}.")


if __name__ == "__main__":
    main()
