"""The cases of the scale benchmark."""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from simulate.scale.feeding import BATCH, Record, Subject, peak_megabytes
from simulate.speed.timing import cost_of, per_user
from simulate.tables import Rows, verdict
from streampref import load, save
from streampref.simulation import Answers, Simulation
from streampref.simulation.answers import named_features

USUAL = {"answers": 100_000, "users": 5000, "items": 500}


def _longest_learn_one(subject: Subject, model: Any, blocks: Iterator[Answers]) -> float:
    keys, longest = ("user", "item") if subject.rates else ("user", "a", "b"), 0.0
    for block in blocks:
        *ids, labels = subject.columns(block)
        for *values, y in zip(*ids, (labels if subject.rates else labels > 0).tolist(), strict=True):
            x, start = dict(zip(keys, values, strict=True)), time.process_time()
            model.learn_one(x, y)
            longest = max(longest, time.process_time() - start)
    return longest


def million_users(subject: Subject) -> Rows:
    simulation = subject.simulation(10_000_000, 1_000_000, 10_000)
    model = subject.model(simulation)
    record = subject.feed_answers(model, simulation.blocks())
    size = "{:,} events, {users:,} users, {items:,} items".format(simulation.answers, **model.counts())
    yield size, f"{record.rate():,.0f} events a second", ""
    yield "Peak resident memory", f"{peak_megabytes():,.0f} MB", verdict("1 GB", peak_megabytes() < 1000)
    yield record.rate_kept()
    # A batch does all that its single calls would, so this bounds the longest call of the whole stream.
    stall, position = record.seconds.max(), record.sizes[: record.seconds.argmax()].sum()
    figure = f"{1e3 * stall:.0f} ms, after {position:,} events"
    yield f"The longest batch of {BATCH:,}", figure, ""
    more = subject.simulation(500_000, 1_000_000, 10_000)
    longest = _longest_learn_one(subject, model, more.blocks())
    name = f"The longest of {more.answers:,} further `learn_one` calls"
    yield name, f"{1e3 * longest:.0f} ms", verdict("100 ms", longest < 0.1)
    ranking = per_user(partial(model.rank, k=10), 200).cpu
    yield "The top 10 items for one user", f"{1e3 * ranking:.2f} ms", verdict("1 ms", ranking < 1e-3)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.streampref")
        saving, loading = (cost_of(call).cpu for call in (partial(save, model, file), partial(load, file)))
        figure = f"{saving:.1f} s and {loading:.1f} s, {file.stat().st_size / 1e6:,.0f} MB"
    yield "Saving and loading", figure, verdict("5 s", max(saving, loading) < 5)


def _cost(name: str, record: Record) -> tuple[str, str, str]:
    figure = f"{record.rate():,.0f} events a second; longest batch {1e3 * record.seconds.max():.0f} ms"
    return name, f"{figure}; {peak_megabytes():,.0f} MB", ""


def _plain(name: str, subject: Subject, **settings: Any) -> Rows:
    simulation = subject.simulation(**USUAL | settings)
    yield _cost(name, subject.feed_answers(subject.model(simulation), simulation.blocks()))


def usual_size(subject: Subject) -> Rows:
    sizes = (subject.size(count) for count in USUAL.values())
    return _plain("The usual size: {:,} events, {:,} users, {:,} items".format(*sizes), subject)


def ten_times(subject: Subject) -> Rows:
    return _plain("Ten times as many of each", subject, **{name: 10 * size for name, size in USUAL.items()})


def _shuffled(simulation: Simulation) -> Answers:
    """Each block goes straight to its places, since a second copy would count in the peak memory."""
    places, columns, at = np.random.default_rng(0).permutation(simulation.answers).argsort(), {}, 0
    for block in simulation.blocks():
        for name, values in vars(block).items():
            if name not in columns:
                columns[name] = np.empty(len(places), values.dtype)
            columns[name][places[at : at + len(block)]] = values
        at += len(block)
    return Answers(**columns)


def long_histories(subject: Subject) -> Rows:
    simulation = subject.simulation(5_000_000, 100_000, 500)
    record = subject.feed_answers(subject.model(simulation), [_shuffled(simulation)])
    yield _cost(f"{simulation.scenario.users:,} users with 50 answers each, in no order", record)
    yield record.rate_kept()


def wide_items(subject: Subject) -> Rows:
    return _plain("768 features an item", subject, features=768)


def heavy_user(subject: Subject) -> Rows:
    simulation = subject.simulation(**USUAL)

    def take_over(block: Answers) -> Answers:
        users = np.where(np.arange(len(block)) % 2, block.user, 0)
        return replace(block, user=users)

    record = subject.feed_answers(subject.model(simulation), map(take_over, simulation.blocks()))
    yield _cost("One user sends half the events", record)


def _strangers(subject: Subject, start: int, stop: int) -> Iterator[tuple[Any, ...]]:
    """Every event has a user never seen before, and items that are only a bundle of features."""
    rng = np.random.default_rng(start)
    for first in range(start, stop, BATCH):
        users = [f"guest-{number}" for number in range(first, min(first + BATCH, stop))]
        a, b = rng.uniform(-1, 1, (2, len(users), 4))
        lead, shown = a[:, 0] - b[:, 0], list(map(named_features, a))
        if subject.rates:
            yield users, shown, np.rint(3 + lead)
        else:
            yield users, shown, list(map(named_features, b)), np.where(lead > 0, 1, -1)


def endless_strangers(subject: Subject) -> Rows:
    limit, half = subject.size(20_000), subject.size(500_000)
    model = subject.model(max_users=limit, max_items=limit, window=subject.size(100_000))
    subject.feed(model, _strangers(subject, 0, half))
    halfway = peak_megabytes()
    record = subject.feed(model, _strangers(subject, half, 2 * half))
    counts = model.counts()
    yield (
        f"{2 * half:,} one-off users with inline items, and limits of {limit:,}",
        f"{record.rate():,.0f} events a second; {halfway:,.0f} MB halfway, {peak_megabytes():,.0f} MB after;"
        f" {counts['evicted_users']:,} users and {counts['evicted_variants']:,} items evicted",
        verdict("under 5% growth", peak_megabytes() < 1.05 * halfway),
    )


def _adverse_batches(subject: Subject, events: int) -> Iterator[tuple[Any, ...]]:
    """In turn: one answer repeated, one user's contradictions, and a crowd that all say the same."""
    one, crowd = ["u0"] * BATCH, [f"u{user}" for user in range(BATCH)]
    same, alternating = np.ones(BATCH, np.int8), np.resize(np.array([1, -1], np.int8), BATCH)
    for users, outcomes in ((one, same), (one, alternating), (crowd, same)):
        items = ["i0"] * BATCH
        batch = (
            (users, items, 3.0 + 2 * outcomes) if subject.rates else (users, items, ["i1"] * BATCH, outcomes)
        )
        yield from [batch] * -(-events // (3 * BATCH))


def adverse(subject: Subject) -> Rows:
    model = subject.model()
    record = subject.feed(model, _adverse_batches(subject, subject.size(10_000_000)))
    model.refresh()
    after = subject.feed_answers(model, subject.simulation(2000, 100, 20).blocks())
    yield (
        f"{record.sizes.sum():,} repeated, contradictory and constant answers, then ordinary ones",
        f"{record.rate():,.0f} events a second",
        verdict("every prediction finite", record.finite and after.finite),
    )


CASES = {
    "million": million_users,
    "usual": usual_size,
    "ten-times": ten_times,
    "histories": long_histories,
    "heavy-user": heavy_user,
    "wide": wide_items,
    "strangers": endless_strangers,
    "adverse": adverse,
}


def measure(case: str, subject: Subject) -> list[tuple[str, str, str]]:
    with threadpool_limits(1):
        _load_kernels(subject)
        if CASES[case] is wide_items:
            _load_kernels(subject, features=64)  # only many features need the kernels of their weights
        return list(CASES[case](subject))


def _load_kernels(subject: Subject, **settings: Any) -> None:
    """That is start-up, which would otherwise count as the longest call."""
    simulation = replace(subject, scale=1.0).simulation(20_000, 1000, 1000, **settings)
    model = subject.model(simulation)
    subject.feed_answers(model, simulation.blocks())
    _longest_learn_one(subject, model, simulation.blocks())
