"""The cases of the scale benchmark in which a `Learner` recommends."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from simulate.scale.feeding import BATCH, Record, Subject, peak_megabytes
from simulate.tables import Rows, verdict
from streampref import HPref, Learner, PolynomialRater
from streampref.recommend import Recommender
from streampref.simulation import Simulation, simulate
from streampref.simulation.shop import Event

KINDS, QUERIES = 20, 200
FILTERS: dict[str, dict[str, Any] | None] = {
    "no filter": None,
    "a filter that keeps 1 in 20": {"kind": ["k3", "k7"], "price": {"max": 50}},
    "a filter that keeps 1 in 500": {"kind": "k3", "price": {"max": 4}},
}


def _feed(learner: Learner, events: Iterable[Event]) -> Record:
    sizes, seconds, stream = [], [], iter(events)
    while batch := list(islice(stream, BATCH)):
        start = time.process_time()
        learner.process_many(batch)
        seconds.append(time.process_time() - start)
        sizes.append(len(batch))
    return Record(np.array(sizes), np.array(seconds), True)


def _with_interactions(simulation: Simulation) -> Iterator[Event]:
    """After every fifth rating, its user views the item that was rated before it."""
    previous = None
    for number, event in enumerate(simulation):
        yield event
        if event["type"] == "rating" and previous and number % 5 == 0:
            yield {"type": "interaction", "user": event["user"], "item": previous}
        previous = event["item"]


def million_users(subject: Subject) -> Rows:
    simulation, learner = subject.simulation(10_000_000, 1_000_000, 10_000), Learner()
    record = _feed(learner, _with_interactions(simulation))
    counts = simulation.answers, learner.summary()["interactions"]["n"], simulation.scenario.users
    size = "{:,} ratings and {:,} interactions from {:,} users".format(*counts)
    yield size, f"{record.rate():,.0f} events a second; longest batch {1e3 * record.seconds.max():.0f} ms", ""
    yield "Peak resident memory", f"{peak_megabytes():,.0f} MB", verdict("1.5 GB", peak_megabytes() < 1500)
    yield record.rate_kept()


def _views(users: int, items: int, count: int, rng: np.random.Generator) -> Iterator[Event]:
    """Popularity follows Zipf's law."""
    rows = (items ** rng.random(count)).astype(np.int64) - 1
    for user, item in zip(rng.integers(users, size=count).tolist(), rows.tolist(), strict=True):
        yield {"type": "interaction", "user": f"u{user}", "item": f"i{item}"}


def top_ten(full_size: int, bar: float, subject: Subject) -> Rows:
    """An event is learned before each query, so nothing that only a still model could keep is of help."""
    rng, items = np.random.default_rng(0), subject.size(full_size)
    room: dict[str, Any] = {"max_items": max(items, 1000)}  # the default would evict most of a million
    learner = Learner(HPref(**room), PolynomialRater(**room), Recommender(**room))
    kinds, prices = rng.integers(KINDS, size=items).tolist(), rng.uniform(0, 100, items).round(2).tolist()
    for row, (kind, price) in enumerate(zip(kinds, prices, strict=True)):
        learner.update_item(f"i{row}", {"kind": f"k{kind}", "price": price})
    views = partial(_views, subject.size(20_000), items, rng=rng)
    record = _feed(learner, views(subject.size(1_000_000)))
    figure = f"{record.rate():,.0f} events a second; {peak_megabytes():,.0f} MB"
    held = learner.recommender.counts()["items"]
    yield f"{record.sizes.sum():,} interactions with {held:,} items", figure, ""
    for name, where in FILTERS.items():
        seconds = []
        for event in views(QUERIES):
            learner.process(event)
            start = time.process_time()
            learner.recommend(event["user"], where=where)
            seconds.append(time.process_time() - start)
        mean = float(np.mean(seconds))
        figure = f"{1e3 * mean:.2f} ms; the longest {1e3 * max(seconds):.1f} ms"
        yield f"The top 10 of {items:,}, with {name}", figure, verdict(f"{1e3 * bar:g} ms", mean < bar)


CASES: dict[str, Any] = {
    "million": million_users,
    "catalogue": partial(top_ten, 10_000, 1e-3),
    "huge-catalogue": partial(top_ten, 1_000_000, 1e-2),
}


def measure(case: str, subject: Subject) -> list[tuple[str, str, str]]:
    with threadpool_limits(1):
        _load_kernels()
        return list(CASES[case](subject))


def _load_kernels() -> None:
    """That is start-up, which would otherwise count as the longest call."""
    learner = Learner()
    _feed(learner, _with_interactions(simulate("ratings", 20_000)))
    list(top_ten(100_000, 1.0, Subject(True, 0.01)))
