"""Score top-10 lists on rating streams in DATA, and on simulated views and purchases.

Before every fifth event that is liked, each arm names 10 items that the user has not met. An item that
nobody has met yet is a miss for all. streampref runs with its defaults. Each peer gets the best of its grid
for each stream, chosen in hindsight. The arm `als` needs `pip install ".[als]"`.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import click
import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from simulate import next_items
from simulate.next_items import TOP, WARM_UP, Task, scores
from simulate.recommenders import PEERS, grid_scores
from simulate.streams import read_ratings
from simulate.tables import DATA_FOLDER, print_table, verdict
from simulate.tuning import remembered
from streampref import Learner
from streampref.kafka.biases import Exchange
from streampref.simulation.shop import Event
from streampref.snapshot import Routing

STREAMS = ("ml-100k", "movietweetings", "netflix-sample", "simulated")
BARS = {"ml-100k": 0.225, "movietweetings": 0.245}
SHARDS, SHARDS_KEEP = 4, 0.9


class Shards:
    """Learners that each hold some of the users, as `consume --shards` does, without the broker.

    Items reach all of them. If they share, each message is heard before the next list is asked for.
    """

    def __init__(self, share: bool) -> None:
        self.routing = Routing.of_topic(SHARDS, SHARDS)
        self.learners = [Learner() for _ in range(SHARDS)]
        self.exchanges = [Exchange() for _ in self.learners] if share else []

    def process_many(self, events: list[Event]) -> None:
        for event in events:
            for learner in [self.of(event["user"])] if "user" in event else self.learners:
                learner.process(event)
        for sender, exchange in enumerate(self.exchanges):
            for value, hearer in product(exchange.tell(self.learners[sender]), range(SHARDS)):
                if hearer != sender:
                    self.exchanges[hearer].hear(str(sender), value, self.learners[hearer])

    def of(self, user: str) -> Learner:
        return self.learners[self.routing.shard_of(user)]


def _places(task: Task, model: Learner | Shards, top: Callable[[str, set[str]], list[str]]) -> list[float]:
    """The right item's place in each list. `top` gets the user and what they have met."""
    met, anyone_met, places = defaultdict(set), set(), []
    for events, target in task.stretches():
        model.process_many(events)
        for event in events:
            if event["type"] != "item":
                met[event["user"]].add(event["item"])
                anyone_met.add(event["item"])
        user, item = target["user"], target["item"]
        listed = top(user, met[user])
        found = item in listed and item in anyone_met and item not in met[user]
        places.append(listed.index(item) + 1 if found else np.inf)
    return places


def _recommend(task: Task) -> list[float]:
    learner = Learner()
    return _places(task, learner, lambda user, met: learner.recommend(user, TOP))


def _sharded(task: Task, share: bool) -> list[float]:
    shards = Shards(share)
    return _places(task, shards, lambda user, met: shards.of(user).recommend(user, TOP))


def _rank(task: Task) -> list[float]:
    learner = Learner()
    return _places(task, learner, lambda user, met: learner.rank(user, k=TOP, exclude=met))


OURS: dict[str, tuple[str, Callable[[Task], list[float]]]] = {
    "streampref": ("`recommend`", _recommend),
    "bare": ("`recommend`, ratings sent as interactions", lambda task: _recommend(task.bare())),
    "rank": ("`rank`", _rank),
    "shards": (f"{SHARDS} shards", lambda task: _sharded(task, share=True)),
    "apart": (f"{SHARDS} independent shards", lambda task: _sharded(task, share=False)),
}
NEED_RATINGS = ("bare", "rank")


def _rows(task: Task, arms: list[str], cache: Path | None) -> Iterator[list[str]]:
    fingerprint = hashlib.sha256(msgspec.json.encode(task)).hexdigest()
    rated = any(event["type"] == "rating" for event in task.events)
    hit_rates = {}
    for arm in arms:
        if arm in PEERS:
            constants = [getattr(PEERS[arm], name) for name in dir(PEERS[arm]) if name.isupper()]
            grid = remembered(cache, (fingerprint, arm, constants), grid_scores, task, arm)
            setting, (hit_rate, ndcg) = max(grid.items(), key=lambda named: named[1][0])
        elif rated or arm not in NEED_RATINGS:
            setting, (hit_rate, ndcg) = OURS[arm][0], scores(OURS[arm][1](task))
        else:
            continue
        bar = BARS.get(task.name) if arm in ("streampref", "bare") else None
        mark, hit_rates[arm] = verdict(bar, hit_rate >= bar) if bar else "", hit_rate
        if arm in ("shards", "apart") and hit_rates.get("streampref"):
            kept = hit_rate / hit_rates["streampref"]
            setting += f", {kept:.0%} of one model"
            mark = verdict(f"{SHARDS_KEEP:.0%}", kept >= SHARDS_KEEP) if arm == "shards" else ""
        yield [f"{task.name}: {arm}", setting, f"{len(task.asked):,}", f"{hit_rate:.4f}", f"{ndcg:.4f}", mark]


def _task(data: Path, name: str, visits: int, seed: int, warm_up: int) -> Task:
    if name == "simulated":
        task = next_items.of_simulation(visits, seed, warm_up)
    elif (data / name / "ratings.csv").exists():
        task = next_items.of_ratings(read_ratings(data / name), warm_up)
    else:
        raise click.UsageError(f"there is no {data / name / 'ratings.csv'}")
    if not task.asked:
        raise click.UsageError(f"{name} has no liked event after the warm-up of {warm_up:,}")
    return task


@click.command(help=__doc__)
@click.argument("data", type=DATA_FOLDER)
@click.argument("names", nargs=-1, metavar="[STREAMS]...")
@click.option("--arm", "arms", multiple=True, type=click.Choice([*OURS, *PEERS]), help="Run only these.")
@click.option("--visits", type=click.IntRange(1), default=40_000, show_default=True, help="If simulated.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="If simulated.")
@click.option(
    "--warm-up", type=click.IntRange(0), default=WARM_UP, show_default=True, help="Events unscored."
)
@click.option("--cache", type=click.Path(path_type=Path), help="Keep the peers' results in this folder.")
def main(data: Path, names: tuple[str, ...], arms: tuple[str, ...], cache: Path | None, **sizes: int) -> None:
    chosen = list(arms or [*OURS, *PEERS])
    if "als" in chosen and not cache and not find_spec("implicit"):
        raise click.UsageError('the arm als needs `pip install ".[als]"`; or choose others with --arm')
    tasks = [_task(data, name, **sizes) for name in names or STREAMS]
    header = ["Stream: arm", "Setting", "Lists", "Hit rate", "NDCG", "Bar"]
    with threadpool_limits(1):
        print_table("Top 10", header, (row for task in tasks for row in _rows(task, chosen, cache)))


if __name__ == "__main__":
    main()
