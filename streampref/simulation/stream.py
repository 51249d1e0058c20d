"""A population's answers as a stream, drawn a block at a time in bounded memory."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, overload

import numpy as np

from streampref.core.checks import check_count_option
from streampref.core.errors import OptionError
from streampref.simulation.answers import Answers, item_ids, named_features
from streampref.simulation.checks import changed
from streampref.simulation.population import Population
from streampref.simulation.scenarios import Scenario, resolve
from streampref.simulation.shop import Shop, ShopLog
from streampref.simulation.shop_designs import SHOPS, ShopDesign

BLOCK = 8192


class Simulation:
    """An iterable of event dicts, the same on every pass. `truth` is the population behind them.

    Each item's event comes when the item arrives, before any answer about it.
    """

    def __init__(self, scenario: Scenario, answers: int, seed: int = 0) -> None:
        check_count_option("answers", answers, 0)
        check_count_option("seed", seed, 0)
        self.scenario, self.answers, self.seed = scenario, answers, seed
        self.truth = Population(scenario, np.random.default_rng([seed, 0]))
        self._offered_from = (self.truth.arrivals * answers).astype(np.int64)
        self._popularity = _zipf_totals(scenario.items, scenario.item_skew)

    def __len__(self) -> int:
        return self.answers + self.scenario.items * self.scenario.show_features

    def __iter__(self) -> Iterator[dict[str, Any]]:
        answers = (event for block in self.blocks() for event in block.events())
        sent = 0
        for row, (item, features) in enumerate(self.catalogue()):
            due = int(self._offered_from[row])
            yield from islice(answers, due - sent)
            sent = due
            yield {"type": "item", "item": item, "features": features}
        yield from answers

    def catalogue(self) -> Iterator[tuple[str, dict[str, float]]]:
        """Each item's id and features, the arguments of `update_item`. Empty if features are hidden."""
        if self.scenario.show_features:
            ids = item_ids(range(self.scenario.items))
            yield from zip(ids, map(named_features, self.truth.features), strict=True)

    def blocks(self) -> Iterator[Answers]:
        """The same answers as columns, without the item events."""
        rng = np.random.default_rng([self.seed, 1])
        for start, users in zip(range(0, self.answers, BLOCK), self._users(rng), strict=False):
            positions = np.arange(start, min(start + BLOCK, self.answers))
            yield self._answer(users[: len(positions)], positions, rng)

    def columns(self) -> Answers:
        """All the blocks in one."""
        return Answers.join(self.blocks())

    def _users(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        count, skew = self.scenario.users, self.scenario.user_skew
        if skew:
            activity = _zipf_totals(count, skew)
            while True:
                yield np.searchsorted(activity, rng.random(BLOCK) * activity[-1])
        rounds = np.tile(np.arange(count), (BLOCK // count + 1, 1))
        waiting = np.empty(0, np.int64)
        while True:
            if len(waiting) < BLOCK:
                waiting = np.concatenate([waiting, rng.permuted(rounds, axis=1).ravel()])
            yield waiting[:BLOCK]
            waiting = waiting[BLOCK:]

    def _pairs(self, positions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        offered = np.searchsorted(self._offered_from, positions, side="right")
        draws = rng.random((2, len(positions))) * self._popularity[offered - 1]
        a, b = np.searchsorted(self._popularity, draws)
        other = (a + rng.integers(1, offered)) % offered
        return a, np.where(a == b, other, b)

    def _answer(self, users: np.ndarray, positions: np.ndarray, rng: np.random.Generator) -> Answers:
        scenario, truth, count = self.scenario, self.truth, len(users)
        a, b = self._pairs(positions, rng)
        utilities = truth.utility(users, np.stack([a, b]), positions / self.answers)
        felt = utilities + scenario.noise * rng.standard_normal((2, count))
        felt = np.where(truth.careless[users], rng.standard_normal((2, count)), felt)
        lead = felt[0] - felt[1]
        outcome = np.where(np.abs(lead) < scenario.tie_margin, 0, np.where(lead > 0, 1, -1)).astype(np.int8)
        stars = np.clip(np.rint(3.3 + truth.generosity[users] + 0.8 * felt[0]), 1, 5)
        rating = np.where(rng.random(count) < scenario.ratings, stars, np.nan)
        return Answers(users, a, b, outcome, rating, utilities[0] - utilities[1])


def _zipf_totals(count: int, exponent: float) -> np.ndarray:
    return np.cumsum(np.arange(1.0, count + 1) ** -exponent)


@overload
def simulate(
    scenario: Literal["shop", "interactions"] | ShopDesign,
    events: int = ...,
    seed: int = ...,
    **changes: Any,
) -> ShopLog: ...


@overload
def simulate(
    scenario: str | Scenario = ..., events: int = ..., seed: int = ..., **changes: Any
) -> Simulation: ...


def simulate(
    scenario: str | Scenario | ShopDesign = "mixed",
    events: int = 10_000,
    seed: int = 0,
    *,
    answers: int | None = None,
    **changes: Any,
) -> Simulation | ShopLog:
    """A seeded stream of events with its ground truth.

    Parameters
    ----------
    scenario
        A name in `SCENARIOS` or `SHOPS`, a `Scenario` or a `ShopDesign`.
    events
        The length of the stream, item events included. Unless `items` is given, a short stream gets a
        smaller catalogue, so that most of its events are answers.
    seed
        The same seed gives the same stream.
    answers
        The number of choices and ratings, or of visits to a shop, to give instead of `events`. Item
        events and purchases are then extra.
    changes
        Settings of the scenario to change, such as `users=1000`.

    Examples
    --------
    >>> stream = simulate("clusters", events=1000, clusters=5)
    >>> len(list(stream)), len(set(stream.truth.clusters()))
    (1000, 5)
    """
    if isinstance(scenario, ShopDesign):
        return _shop_log(scenario, events, seed, answers, changes)
    if isinstance(scenario, str) and scenario in SHOPS:
        return _shop_log(SHOPS[scenario], events, seed, answers, changes)
    settings = resolve(scenario, **changes)
    if answers is not None:
        return Simulation(settings, answers, seed)
    check_count_option("events", events, 0)
    if "items" not in changes and settings.show_features:
        settings = resolve(settings, items=min(settings.items, max(2, events // 4)), show_features=events > 2)
    announced = settings.items * settings.show_features
    if announced > events:
        raise OptionError(f"{events} events cannot describe {announced} items; raise events or lower items")
    return Simulation(settings, events - announced, seed)


def _shop_log(
    design: ShopDesign, events: int, seed: int, visits: int | None, changes: dict[str, Any]
) -> ShopLog:
    design = changed(design, changes)
    if visits is not None:
        return ShopLog(Shop(design, visits, seed))
    check_count_option("events", events, 0)
    items = design.items if "items" in changes else min(design.items, max(design.slots, events // 4))
    return ShopLog(Shop(design, events, seed, items=items), events)
