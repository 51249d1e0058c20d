"""Rerun the polynomial paper's experiment: averaging against orders 1 to 3, as written and online.

Ratings are drawn at random from a stream and hidden. Every method predicts them from all the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from simulate import online
from simulate.scores import rmse
from simulate.streams import RatingStream, read_ratings
from simulate.tables import DATA_FOLDER, print_table
from streampref import PolynomialRater
from streampref.reference.decisions import RULES
from streampref.reference.polynomial import Method, decision_functions

ORDERS = (1, 2, 3)
REPORTED = ["0.98", "0.95", "0.90"]
REPORTED_AVERAGING = 1.12
DECISIONS = ("mean", "mode", "weighted", "group_size", "corrected")


@dataclass(frozen=True)
class Split:
    train: RatingStream
    test: RatingStream

    @property
    def levels(self) -> np.ndarray:
        return np.unique(self.train.ratings)

    def score(self, predictions: np.ndarray | list[float]) -> str:
        """The RMSE, and how often the nearest level is exactly the rating."""
        predictions = np.asarray(predictions)
        nearest = self.levels[np.abs(predictions[:, None] - self.levels).argmin(axis=1)]
        return f"{rmse(predictions, self.test.ratings):.3f} / {np.mean(nearest == self.test.ratings):.1%}"


def split(stream: RatingStream, points: int, seed: int) -> Split:
    rows = np.random.default_rng(seed).permutation(len(stream))
    return Split(stream.select(np.sort(rows[points:])), stream.select(rows[:points]))


def item_averages(data: Split) -> np.ndarray:
    averages = data.train.table().groupby("item").rating.mean()
    return averages.reindex(data.test.items).fillna(data.train.ratings.mean()).to_numpy()


def literal_rows(data: Split, method: Method) -> Iterator[list[str]]:
    users = pd.factorize(np.array(data.train.users + data.test.users))[0]
    items = pd.factorize(np.array(data.train.items + data.test.items))[0]
    known, levels = len(data.train), data.levels
    matrix = np.full((users.max() + 1, items.max() + 1), np.nan)
    matrix[users[:known], items[:known]] = data.train.ratings
    columns = []
    for order in ORDERS:
        queries = zip(users[known:], items[known:], strict=True)
        outputs = (
            decision_functions(matrix, *query, levels, replace(method, order=order)) for query in queries
        )
        predictions = np.array([[rule(output) for rule in RULES.values()] for output in outputs])
        columns.append(map(data.score, predictions.T))
    for name, *cells in zip(RULES, *columns, strict=True):
        yield [f"As written: {name}", *cells]


def online_rows(data: Split, centre: str) -> Iterator[list[str]]:
    def score(order: int, decision: str) -> str:
        rater = PolynomialRater(order=order, centre=centre, decision=decision)
        model = online.fitted(online.knowing(rater, data.train.catalogue), data.train)
        return data.score(model.predict_ratings(data.test.users, data.test.items))

    for decision in DECISIONS:
        yield [f'`PolynomialRater(decision="{decision}")`', *(score(order, decision) for order in ORDERS)]


@click.command(help=__doc__)
@click.argument("data", type=DATA_FOLDER)
@click.option("--stream", default="netflix-sample", show_default=True, help="One with a few rating levels.")
@click.option(
    "--points", type=click.IntRange(1), default=10_000, show_default=True, help="Ratings to predict."
)
@click.option("--matrix", type=click.Choice(["binary", "discrete"]), default="binary", show_default=True)
@click.option("--centre", type=click.Choice(["user", "item"]), default="user", show_default=True)
@click.option(
    "--factors", type=click.IntRange(1), default=10, show_default=True, help="For the literal method."
)
@click.option("--points-per-term", type=click.FloatRange(1), default=1.5, show_default=True, help="Likewise.")
@click.option("--only", type=click.Choice(["literal", "online"]), help="The literal method takes minutes.")
@click.option("--seed", type=click.IntRange(0), default=0)
def main(data: Path, stream: str, points: int, only: str | None, **settings: Any) -> None:
    method = Method(**settings)
    parts = split(read_ratings(data / stream), points, method.seed)
    click.echo(f"Averaging: {parts.score(item_averages(parts))}. The paper's RMSE is {REPORTED_AVERAGING}.")
    literal = literal_rows(parts, method) if only != "online" else ()
    streamed = online_rows(parts, method.centre) if only != "literal" else ()
    print_table(
        f"RMSE / exact hits on {points:,} ratings of {stream}",
        ["Method", *(f"Order {order}" for order in ORDERS)],
        chain([["The paper", *REPORTED]], literal, streamed),
    )


if __name__ == "__main__":
    main()
