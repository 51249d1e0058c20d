"""RMSE on a random tenth of a stream's ratings, after one pass over the rest and `refresh()`.

The peer is myFM's Bayesian factorisation, which runs if it is installed.
"""

import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from simulate import online
from simulate.streams import RatingStream, read_ratings
from simulate.tables import DATA_FOLDER, print_table, verdict

BARS = {"ml-1m": 0.828}
RANK, DRAWS = 32, 100
ORDERS: dict[str, list[str]] = {
    "shuffled": [],
    "by user and rating": ["user", "rating"],
    "by item": ["item"],
    "by rating": ["rating"],
}


def streampref(train: RatingStream, test: RatingStream) -> np.ndarray:
    return online.fitted(online.fresh(train), train).predict_ratings(test.users, test.items)


def myfm(train: RatingStream, test: RatingStream) -> np.ndarray:
    """Users and items are one-hot, and each side has its own learned prior."""
    from myfm import MyFMRegressor

    users, items = (
        pd.factorize(np.array(ids))[0] for ids in (train.users + test.users, train.items + test.items)
    )
    sizes, places = [users.max() + 1, items.max() + 1], np.column_stack([users, users.max() + 1 + items])
    design = csr_matrix((np.ones(places.size), places.ravel(), 2 * np.arange(len(places) + 1)))
    model = MyFMRegressor(rank=RANK, random_seed=0)
    model.fit(design[: len(train)], train.ratings, n_iter=DRAWS, group_shapes=sizes)
    return model.predict(design[len(train) :]).clip(train.ratings.min(), train.ratings.max())


def measure(
    method: Callable[..., np.ndarray], train: RatingStream, test: RatingStream
) -> tuple[float, float]:
    """The RMSE, and the CPU seconds."""
    start = time.process_time()
    errors = method(train, test) - test.ratings
    return np.sqrt(np.mean(errors**2)), time.process_time() - start


@click.command(help=__doc__)
@click.argument("data", type=DATA_FOLDER)
@click.argument("streams", nargs=-1, required=True)
@click.option("--alone", is_flag=True, help="Run streampref only.")
@click.option("--sorted", "in_orders", is_flag=True, help="Also learn the ratings in sorted orders.")
@click.option("--seed", default=0, help="Of the split.")
def main(data: Path, streams: tuple[str, ...], alone: bool, in_orders: bool, seed: int) -> None:
    rows = []
    for name in streams:
        stream = read_ratings(data / name)
        shuffled = np.random.default_rng(seed).permutation(len(stream))
        test, train = map(stream.select, np.split(shuffled, [len(stream) // 10]))
        streampref(train.select(np.arange(len(train) // 100)), test)  # so that loading kernels is not timed
        for order, keys in ORDERS.items():
            if in_orders or not keys:
                places = train.table().sort_values(keys, kind="stable").index.to_numpy()
                error, seconds = measure(streampref, train.select(places), test)
                bar = verdict(BARS[name], error <= BARS[name]) if name in BARS and not keys else ""
                rows.append([name, f"streampref, {order}", f"{error:.4f}", f"{seconds:.1f}", bar])
        if not alone and find_spec("myfm"):
            error, seconds = measure(myfm, train, test)
            rows.append([name, f"myFM, rank {RANK}, {DRAWS} draws", f"{error:.4f}", f"{seconds:.1f}", ""])
    print_table("Held-out ratings", ["Stream", "Method", "RMSE", "CPU seconds", "Bar"], rows)


if __name__ == "__main__":
    main()
