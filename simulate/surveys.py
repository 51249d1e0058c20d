"""Measure the size of survey findings, and how often their 95% intervals hold the truth, design by design."""

import time
from dataclasses import dataclass
from typing import Any

import click
import numpy as np

from simulate.tables import print_table
from streampref import HPref

MEANS = {"size": 1.0, "price": -0.6, "speed": 0.3, "weight": 0.0, "style": 0.5}
CONSTANTS = {"bus": -0.5, "car": 0.6, "train": -0.1}
NONE, TIE_WIDTH, NOISE = 0.4, 0.4, 0.5**0.5


@dataclass(frozen=True)
class Design:
    """Numbers are uniform from -1 to 1. A person's tastes are the means, plus `spread` times normals."""

    people: int = 300
    tasks: int = 10
    spread: float = 0.5
    shown: int = 3
    answer: str = "pick"  # or pair, tie, ranking, best-worst, none
    labels: int = 0  # attributes of five levels
    named: bool = False
    anonymous: bool = False
    population: str = "normal"  # or correlated, clusters, camps, weighted
    logit: bool = False


DESIGNS = {
    "300 × 10, identical tastes": Design(spread=0),
    "300 × 10": Design(),
    "2,000 × 3": Design(2000, 3),
    "3,000 × 1": Design(3000, 1),
    "3,000 × 1, identical tastes": Design(3000, 1, spread=0),
    "3,000 anonymous answers": Design(3000, 1, anonymous=True),
    "40 × 8": Design(40, 8),
    "Pairs": Design(shown=2, answer="pair"),
    "Pairs with ties": Design(shown=2, answer="tie"),
    "Rankings of 5, 200 × 4": Design(200, 4, shown=5, answer="ranking"),
    "Best-worst of 4, 200 × 6": Design(200, 6, shown=4, answer="best-worst"),
    "With none": Design(answer="none"),
    "Named alternatives": Design(named=True),
    "3 attributes of labels": Design(labels=3),
    "12 attributes of labels, 65 columns": Design(spread=0.25, labels=12),
    "Correlated tastes": Design(population="correlated"),
    "Three clusters": Design(population="clusters"),
    "Two far camps, pairs, 120 × 20": Design(120, 20, shown=2, answer="pair", population="camps"),
    "Sampling weights": Design(population="weighted"),
    "Logit noise, times `logit_factor()`": Design(logit=True),
    "400 × 16 of 4, with labels and none": Design(400, 16, shown=4, answer="none", labels=2),
}


class Simulated:
    """A survey and its truth. The columns are the numbers, the labels, the constants and "none"."""

    def __init__(self, design: Design, seed: int) -> None:
        self.design, self.random = design, np.random.default_rng([seed, *repr(design).encode()])
        self.levels = [f"a{attribute}={level}" for attribute in range(design.labels) for level in "vwxyz"]
        worths = self.random.normal(0, 0.3, (design.labels, 5))
        self.truth = MEANS | dict(zip(self.levels, (worths - worths.mean(1)[:, None]).flat, strict=True))
        self.truth |= {f"item={name}": worth for name, worth in CONSTANTS.items() if design.named}
        self.truth |= {"none of these": NONE} if design.answer == "none" else {}
        self.axes = self.random.normal(0, design.spread, (3, len(self.truth)))

    def people(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Tastes (count, columns) and sampling weights."""
        own, weights = self.random.normal(0, self.design.spread, (count, len(self.truth))), np.ones(count)
        if self.design.population == "correlated":
            own = own / 2 + self.random.normal(size=(count, 2)) @ self.axes[:2] * 0.75
        elif self.design.population == "clusters":
            own = own / 4 + 2 * (self.axes - self.axes.mean(0))[self.random.integers(3, size=count)]
        elif self.design.population == "camps":
            apart = 4 * self.axes[0] / np.linalg.norm(self.axes[0])
            own = own / 4 + np.outer(self.random.choice([0.6, -1.4], count, p=[0.7, 0.3]), apart)
        elif self.design.population == "weighted":
            weights = self.random.choice([1.6, 0.4], count)
            own += np.where(weights > 1, 0.2, -0.8)[:, None] * self.axes[0]
        return np.array(list(self.truth.values())) + own, weights

    def task(self) -> tuple[list[Any], np.ndarray]:
        """The alternatives, with None for taking nothing, and their columns (alternatives, columns)."""
        design = self.design
        numbers = self.random.uniform(-1, 1, (design.shown, len(MEANS)))
        levels = self.random.integers(5, size=(design.shown, design.labels))
        items: list[Any] = [
            dict(zip(MEANS, row, strict=True)) | {f"a{at}": "vwxyz"[level] for at, level in enumerate(labels)}
            for row, labels in zip(numbers.tolist(), levels, strict=True)
        ]
        x = np.hstack([numbers, np.eye(5)[levels].reshape(design.shown, -1)])
        if design.named:
            items = [item | {"id": name} for item, name in zip(items, CONSTANTS, strict=True)]
            x = np.hstack([x, np.eye(len(CONSTANTS))])
        if design.answer == "none":
            items, x = [*items, None], np.pad(x, ((0, 1), (0, 1)))
            x[-1, len(MEANS) :] = [*[1 / 5] * len(self.levels), 1]
        return items, x

    def utilities(self, tastes: np.ndarray, x: np.ndarray) -> np.ndarray:
        shape = (*tastes.shape[:-1], len(x))
        noise = self.random.gumbel(size=shape) if self.design.logit else self.random.normal(0, NOISE, shape)
        return tastes @ x.T + noise

    def answered(self) -> HPref:
        model, answer = HPref(), self.design.answer
        for person, (taste, weight) in enumerate(zip(*self.people(self.design.people), strict=True)):
            user = None if self.design.anonymous else person
            for items, x in (self.task() for _ in range(self.design.tasks)):
                utilities = self.utilities(taste, x)
                order, among = [items[at] for at in np.argsort(-utilities)], items[: self.design.shown]
                if answer in ("pair", "tie"):
                    tied = answer == "tie" and np.ptp(utilities) < TIE_WIDTH
                    model.process_pair(user, order[0], order[1], int(not tied), weight)
                elif answer == "ranking":
                    model.learn_ranking(user, order, w=weight)
                else:
                    model.learn_pick(
                        user, order[0], among, weight, order[-1] if answer == "best-worst" else None
                    )
        return model

    def importances(self) -> dict[str, float]:
        ranges = {name: 2 * abs(worth) for name, worth in MEANS.items()}
        for attribute in {name.partition("=")[0] for name in self.truth if "=" in name}:
            levels = [worth for name, worth in self.truth.items() if name.startswith(f"{attribute}=")]
            ranges[attribute] = max(levels) - min(levels)
        return {name: reach / sum(ranges.values()) for name, reach in ranges.items()}

    def market(self) -> tuple[list[Any], np.ndarray]:
        """Some products and their true shares."""
        (items, x), (tastes, weights) = self.task(), self.people(100_000)
        picks = np.bincount(self.utilities(tastes, x).argmax(1), weights, len(items))
        return items[: self.design.shown], picks / picks.sum()


def measure(design: Design, seed: int) -> dict[str, float]:
    survey = Simulated(design, seed)
    truth, model, markets = survey.truth, survey.answered(), [survey.market() for _ in range(3)]
    started = time.process_time()
    model.refresh()
    worths, importances, segments = model.part_worths(), model.importances(), model.segments()
    prices, factor = model.willingness_to_pay(), model.logit_factor() if design.logit else 1
    shares = [model.shares(items, intervals=True) for items, _ in markets]
    model.taste_spreads(), model.user_worths()
    seconds = time.process_time() - started

    def held(found: dict, true: dict, scale: float = 1) -> float:
        return float(np.mean([one.low <= true[name] / scale <= one.high for name, one in found.items()]))

    true_shares = [
        dict(zip(found, true, strict=True)) for found, (_, true) in zip(shares, markets, strict=True)
    ]
    return {
        "size": factor
        * sum(worths[name].mean * true for name, true in truth.items())
        / sum(np.square([*truth.values()])),
        "part-worths": held(worths, truth, factor),
        "width": worths["size"].high - worths["size"].low,
        "prices": held(prices, truth, -MEANS["price"]),
        "importances": held(importances, survey.importances()),
        "shares": float(np.mean(list(map(held, shares, true_shares)))),
        "found": segments[0].found,
        "seconds": seconds,
    }


_COLUMNS = {
    "size": ("Size", ".2f"),
    "part-worths": ("Part-worths", ".0%"),
    "width": ("Width", ".2f"),
    "prices": ("Willingness to pay", ".0%"),
    "importances": ("Importances", ".0%"),
    "shares": ("Shares", ".0%"),
    "found": ("Segments found", ".0%"),
    "seconds": ("CPU seconds", ".1f"),
}


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(list(DESIGNS)), help="May be repeated.")
@click.option(
    "--seeds", type=click.IntRange(1), default=10, show_default=True, help="Surveys of each design."
)
@click.option("--first-seed", type=click.IntRange(0), default=100, show_default=True)
def main(only: tuple[str, ...], seeds: int, first_seed: int) -> None:
    def row(name: str) -> list[str]:
        runs = [measure(DESIGNS[name], first_seed + seed) for seed in range(seeds)]
        return [
            name,
            *(format(np.mean([run[key] for run in runs]), how) for key, (_, how) in _COLUMNS.items()),
        ]

    print_table(
        "Survey findings", ["Design", *(title for title, _ in _COLUMNS.values())], map(row, only or DESIGNS)
    )


if __name__ == "__main__":
    main()
