"""Single calls on trained models, beside River's `BiasedMF` where it has the same call."""

import copy
import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from river import reco

from simulate import online, peers
from simulate.speed.timing import RANK_BAR, cpu_seconds, per_user
from simulate.streams import RatingStream, simulated
from simulate.tables import print_table, verdict
from streampref import load, save
from streampref.simulation import simulate


def trained(events: int, items: int, seed: int) -> tuple[Any, Any, reco.BiasedMF]:
    """An `HPref`, a `PolynomialRater` and a `BiasedMF` that have each learned `events` answers."""
    sizes = {"answers": events, "users": max(2, events // 20), "items": items, "seed": seed}
    choices, ratings = (simulated(name, simulate(name, **sizes)) for name in ("clusters", "ratings"))
    assert isinstance(ratings, RatingStream)
    chooser, rater, peer = online.fresh(choices), online.fresh(ratings), peers.biased_mf()
    online.process(chooser, choices)
    online.process(rater, ratings)
    for user, item, rating in zip(ratings.users, ratings.items, ratings.ratings.tolist(), strict=True):
        peer.learn_one(user, item, rating)
    return chooser, rater, peer


def _row(call: str, ours: float, peer: float | None = None, bar: float | None = None) -> list[str]:
    versus = [f"{1e3 * peer:,.3f}", f"{peer / ours:.1f}×"] if peer else ["", ""]
    return [call, f"{1e3 * ours:,.3f}", *versus, verdict(f"{1e3 * bar:g} ms", ours < bar) if bar else ""]


def _rows(events: int, items: int, seed: int, folder: Path) -> Iterator[list[str]]:
    chooser, rater, peer = trained(events, items, seed)
    catalogue = chooser.items()
    peer_rank = per_user(lambda user: peer.rank(user, catalogue)[:10], 5)
    file, pickled = folder / "model.streampref", folder / "peer.pickle"
    peer_save = cpu_seconds(lambda: pickled.write_bytes(pickle.dumps(peer)))
    peer_load = cpu_seconds(lambda: pickle.loads(pickled.read_bytes()))
    yield _row("`HPref.next_pair`", per_user(chooser.next_pair, 50))
    for model in (chooser, rater):
        name = type(model).__name__
        yield _row(f"`{name}.rank`, top 10", per_user(partial(model.rank, k=10), 200), peer_rank, RANK_BAR)
        yield _row(f"`{name}.refresh`", cpu_seconds(copy.deepcopy(model).refresh, repeats=1))
        yield _row(f"`save` of `{name}`", cpu_seconds(partial(save, model, file)), peer_save)
        yield _row(f"`load` of `{name}`", cpu_seconds(partial(load, file)), peer_load)


def print_queries(events: int, seed: int) -> None:
    for size, items in ((max(100, events // 20), 100), (events, max(100, events // 10))):
        with tempfile.TemporaryDirectory() as folder:
            print_table(
                f"Single calls after {size:,} events on {items:,} items: CPU milliseconds",
                ["Call", "streampref", "BiasedMF (saved by pickle)", "Ratio", "Bar"],
                _rows(size, items, seed, Path(folder)),
            )
