"""Let each policy choose a simulated shop's pages, and count the clicks that it loses against the best pages.

streampref runs with its defaults. Each peer gets the best of its grid for each design, chosen in hindsight.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
from threadpoolctl import threadpool_limits

from simulate.bandits import Random, SquareCB, Thompson
from simulate.tables import print_table, verdict
from simulate.tuning import remembered
from streampref import Learner
from streampref.simulation import Shop, ShopDesign, Visit

BAR = 0.8  # of SquareCB's regret


@dataclass(frozen=True)
class Trial:
    design: ShopDesign
    visits: int
    seeds: int


TRIALS = {
    "usual": Trial(ShopDesign(), 12_000, 6),
    "device": Trial(ShopDesign(device=1.0), 12_000, 6),
    "small": Trial(ShopDesign(30, 15, 3, 2, arrival=300, positions=(1, 0.5, 0.3), base=-3.0), 3_000, 4),
    "large": Trial(
        ShopDesign(
            1000, 250, 20, 8, arrival=50, positions=tuple(1 / (1 + 0.5 * s) for s in range(10)), base=-5.5
        ),
        12_000,
        2,
    ),
    "several-clicks": Trial(
        ShopDesign(
            items=40,
            positions=(0.7, 1.0, 0.7, 0.4, 0.5, 0.4, 0.2, 0.3),
            several_clicks=True,
            base=-2.5,
            device=0.5,
            purchases=0.1,
        ),
        6_000,
        2,
    ),
    "no-features": Trial(
        ShopDesign(
            100, 40, arrival=500, base=-4.0, kind_tastes=0, own_tastes=0, item_tastes=1.0, show_features=False
        ),
        12_000,
        2,
    ),
    "strangers": Trial(ShopDesign(users=50_000, base=-5.5, device=0.7, fashion=0.7), 12_000, 2),
}


class Ours:
    def __init__(self, shop: Shop, explore: bool) -> None:
        learner = Learner()
        self.recommend = partial(learner.recommend, k=shop.design.slots, repeats=True, explore=explore)
        self.learn = learner.process

    def page(self, visit: Visit) -> Any:
        return self.recommend(visit.user, context=visit.context)


Grid = dict[str, Callable[[Shop], Any]]
OURS: dict[str, Grid] = {
    "streampref": {"defaults": partial(Ours, explore=True)},
    "greedy": {"explore=False": partial(Ours, explore=False)},
}
PEERS: dict[str, Grid] = {
    "random": {"": Random},
    "thompson": {f"prior Beta(1, {misses})": partial(Thompson, misses=misses) for misses in (5, 20, 80)},
    "squarecb": {
        f"rate {rate}, {drawn:.0%} drawn": partial(SquareCB, rate=rate, drawn=drawn)
        for rate, drawn in product((0.02, 0.05, 0.2), (0.1, 1.0))
    },
}


def _runs(trial: Trial, make: Callable[[Shop], Any]) -> list[list[float]]:
    """For each seed: the regret, the best pages' clicks, the new items shown, and the new items."""
    found = []
    for seed in range(trial.seeds):
        shop = Shop(trial.design, trial.visits, seed)
        policy = make(shop)
        takings = shop.run(policy.page, policy.learn)
        found.append([takings.regret, takings.best, takings.new_items_shown, takings.new_items])
    return found


def _best(trial: Trial, arm: str, cache: Path | None) -> tuple[str, np.ndarray]:
    """The setting with the least regret, and its runs."""
    runs = {
        setting: np.array(
            remembered(None if arm in OURS else cache, (trial, arm, setting), _runs, trial, make)
        )
        for setting, make in (OURS | PEERS)[arm].items()
    }
    return min(runs.items(), key=lambda named: named[1][:, 0].sum())


def _rows(name: str, trial: Trial, arms: list[str], cache: Path | None) -> Iterator[list[str]]:
    results = {arm: _best(trial, arm, cache) for arm in arms}
    for arm, (setting, runs) in results.items():
        regret, best, shown, new = runs.mean(axis=0)
        spread = runs[:, 0].min(), runs[:, 0].max()
        ratio = regret / results["squarecb"][1][:, 0].mean() if "squarecb" in results else None
        yield [
            f"{name}: {arm}",
            setting,
            f"{regret:,.0f} of {best:,.0f}",
            "{:,.0f} to {:,.0f}".format(*spread),
            f"{shown / new:.0%}" if new else "",
            "" if ratio is None else f"{ratio:.2f}",
            verdict(BAR, ratio <= BAR) if ratio is not None and arm == "streampref" else "",
        ]


@click.command(help=__doc__)
@click.argument("designs", nargs=-1, type=click.Choice(list(TRIALS)))
@click.option("--arm", "arms", multiple=True, type=click.Choice([*OURS, *PEERS]), help="Run only these.")
@click.option("--seeds", type=click.IntRange(1), help="Instead of each design's number.")
@click.option("--visits", type=click.IntRange(1), help="Instead of each design's number.")
@click.option("--cache", type=click.Path(path_type=Path), help="Keep the peers' results in this folder.")
def main(designs: tuple[str, ...], arms: tuple[str, ...], cache: Path | None, **sizes: Any) -> None:
    header = ["Design: arm", "Setting", "Clicks lost", "By seed", "New items shown", "Of SquareCB's", "Bar"]
    given = {name: size for name, size in sizes.items() if size}
    rows = (
        row
        for name in designs or TRIALS
        for row in _rows(name, replace(TRIALS[name], **given), list(arms or OURS | PEERS), cache)
    )
    with threadpool_limits(1):
        print_table("Closed loop", header, rows)


if __name__ == "__main__":
    main()
