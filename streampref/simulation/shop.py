"""A shop whose visitors' tastes are known, and whose pages are chosen by the policy under test."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, ndtr, softmax

from streampref.core.checks import check_count_option
from streampref.core.errors import OptionError
from streampref.simulation.answers import item_ids
from streampref.simulation.checks import changed
from streampref.simulation.shop_designs import SHOPS, ShopDesign

DEVICES = ("desktop", "phone")
MEAN_PRICE, PRICE_SPREAD = 50.0, 10.0
PRICE_EFFECT = -0.3  # on appeal, of a price that is one spread higher
FASHION_PERIODS = (5_000, 50_000)  # in visits

Event: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Visit:
    """Who has come, on what device, and the rows of the items on offer. `number` counts from 0."""

    number: int
    user: str
    context: dict[str, str]
    rows: range

    @property
    def items(self) -> list[str]:
        """The ids of the items on offer."""
        return item_ids(self.rows)


Policy: TypeAlias = Callable[[Visit], Sequence[Any]]


@dataclass
class Takings:
    """What a policy achieved.

    Attributes
    ----------
    clicks
        The clicks that its pages got.
    best
        The clicks that the best pages would have got, in expectation.
    regret
        The clicks lost against the best pages, in expectation.
    new_items, new_items_shown
        How many items arrived after the shop opened, and how many of those were ever on a page.
    """

    clicks: int = 0
    best: float = 0.0
    regret: float = 0.0
    new_items: int = 0
    new_items_shown: int = 0


class Shop:
    """A closed loop: a policy chooses each page, and learns only from the pages that it chose.

    The appeal of item i, of kind k, to user u of cluster c, on device d at visit t, is

        a = base + quality[i] - 0.3 price[i] + liking[u, k] + taste[c, i] + device[d, k] + fashion[i, t]

    where the price is standardised. With the weights w of the positions, slot s is clicked with the chance

        w[s] exp(a[s]) / (1 + sum(w exp(a)))      or, with `several_clicks`,      w[s] sigmoid(a[s])

    A visitor who browses views one of all the items on offer, with a chance in proportion to exp(a).
    Every run of a shop has the same visitors in the same order, whatever the policy.

    Parameters
    ----------
    design
        A `ShopDesign`. The default has 200 users, 60 items on offer and pages of 5.
    visits
        The length of a run.
    seed
        The same seed gives the same shop.
    changes
        Settings of the design to change, such as `device=1.0`.

    Attributes
    ----------
    kinds, prices
        (items,) by row, for every item that is ever on offer. Row 7 has the id `i7`.
    clusters
        (users,) by row. Row 7 has the id `u7`.

    Examples
    --------
    >>> takings = Shop(visits=100).run(lambda visit: visit.items[:5])
    >>> 0 < takings.regret < takings.best
    True
    """

    def __init__(
        self, design: ShopDesign = SHOPS["shop"], visits: int = 12_000, seed: int = 0, **changes: Any
    ) -> None:
        check_count_option("visits", visits, 0)
        check_count_option("seed", seed, 0)
        self.design = design = changed(design, changes)
        self.visits, self.seed = visits, seed
        rng = np.random.default_rng([seed, 0])
        self.clusters = rng.integers(design.clusters, size=design.users)
        self._likings = rng.normal(0, design.kind_tastes, (design.clusters, design.kinds))[self.clusters]
        self._likings += rng.normal(0, design.own_tastes, self._likings.shape)
        self._devices = np.outer([-1, 1], rng.normal(0, design.device, design.kinds))
        self._activity = np.cumsum(np.arange(1.0, design.users + 1) ** -design.user_skew)
        self._weights = np.array(design.positions, float)
        # One row of draws for each item, so that a longer run starts with the same items.
        draws = rng.standard_normal((self._on_offer(max(visits - 1, 0)).stop, 5 + design.clusters))
        kind, price, quality, period, phase = draws[:, :5].T
        self.kinds = (ndtr(kind) * design.kinds).astype(np.int64) % design.kinds
        self.prices = np.maximum(MEAN_PRICE + PRICE_SPREAD * price, 1).round(2)
        self._quality = design.base + design.quality * quality + PRICE_EFFECT * price
        self._tastes = design.item_tastes * draws[:, 5:].T
        self._speeds = 2 * np.pi / np.interp(ndtr(period), (0, 1), FASHION_PERIODS)
        self._phases = 2 * np.pi * ndtr(phase)

    def appeal(self, user: int, items: ArrayLike, device: str = DEVICES[0], visit: int = 0) -> np.ndarray:
        """The true appeal of some items to a user, both by row."""
        rows = np.asarray(items)
        shared = self._quality[rows] + self._devices[DEVICES.index(device), self.kinds[rows]]
        if self.design.fashion:
            shared += self.design.fashion * 2**0.5 * np.sin(self._speeds[rows] * visit + self._phases[rows])
        return shared + self._liking(user, rows)

    def chances(self, appeals: np.ndarray) -> np.ndarray:
        """Each slot's chance of a click, on a page whose items have these appeals."""
        weights = self._weights[: len(appeals)]
        if self.design.several_clicks:
            return weights * expit(appeals)
        odds = weights * np.exp(appeals)
        return odds / (1 + odds.sum())

    def run(self, policy: Policy, learn: Callable[[Event], object] = lambda event: None) -> Takings:
        """Ask `policy` for the ids on each page, and give `learn` every event as it happens."""
        takings = Takings()
        for event in self.events(policy, takings):
            learn(event)
        return takings

    def events(self, policy: Policy, takings: Takings | None = None) -> Iterator[Event]:
        """Item events, pages and interactions. `takings` is kept up to date with them."""
        design, takings = self.design, takings or Takings()
        rng, stock = np.random.default_rng([self.seed, 1]), range(0)
        tried: set[int] = set()
        for number in range(self.visits):
            if (rows := self._on_offer(number)) != stock:
                yield from self._restock(stock, rows)
                stock, takings.new_items = rows, rows.start
            who, where, how = rng.random(3)
            to_click, to_buy = rng.random((2, design.slots))
            user = int(self._activity.searchsorted(who * self._activity[-1]))
            device = DEVICES[int(where * len(DEVICES))]
            visit = Visit(number, f"u{user}", {"device": device}, rows)
            appeals = self.appeal(user, np.arange(rows.start, rows.stop), device, number)
            if how < design.browsing:
                taken = [rows[_draw(softmax(appeals), to_click[0]) % len(rows)]]
                yield _event("interaction", visit, item=f"i{taken[0]}", kind="view")
            else:
                shown = _rows_of(policy(visit), rows, design.slots)
                taken = self._show(shown, appeals, rows.start, to_click, takings)
                tried.update(row for row in shown if row >= design.items)
                takings.new_items_shown = len(tried)
                yield _event("page", visit, shown=item_ids(shown), clicked=item_ids(taken))
            for row, luck in zip(taken, to_buy, strict=False):
                if luck < expit(logit(design.purchases) + self._liking(user, row)):
                    yield _event("interaction", visit, item=f"i{row}", kind="purchase")

    def usual_policy(self) -> Policy:
        """What a shop might do unaided: pages drawn by the items' quality, the same for everyone."""
        rng = np.random.default_rng([self.seed, 2])

        def policy(visit: Visit) -> list[str]:
            first, stop = visit.rows.start, visit.rows.stop
            scores = self._quality[first:stop] + rng.gumbel(size=stop - first)
            return item_ids((first + np.argsort(-scores)[: self.design.slots]).tolist())

        return policy

    def _on_offer(self, visit: int) -> range:
        oldest = visit // self.design.arrival if self.design.arrival else 0
        return range(oldest, oldest + self.design.items)

    def _restock(self, before: range, after: range) -> Iterator[Event]:
        for row in range(before.start, after.start):
            yield {"type": "item", "item": f"i{row}", "available": False}
        for row in range(before.stop, after.stop):
            features = {"kind": f"k{self.kinds[row]}", "price": float(self.prices[row])}
            yield {
                "type": "item",
                "item": f"i{row}",
                "features": features if self.design.show_features else {},
            }

    def _liking(self, user: int, rows: np.ndarray | int) -> np.ndarray:
        return self._likings[user, self.kinds[rows]] + self._tastes[self.clusters[user], rows]

    def _show(
        self, shown: list[int], appeals: np.ndarray, first: int, luck: np.ndarray, takings: Takings
    ) -> list[int]:
        """The rows clicked. `appeals` are those of the items on offer, from the row `first` on."""
        chances = self.chances(appeals[np.array(shown) - first])
        ideal = np.empty(self.design.slots)
        ideal[np.argsort(self._weights)] = np.sort(appeals)[-len(ideal) :]
        if self.design.several_clicks:
            clicked = [row for row, hit in zip(shown, luck[: len(shown)] < chances, strict=True) if hit]
        else:
            clicked = shown[_draw(chances, luck[0]) :][:1]
        best = float(self.chances(ideal).sum())
        takings.clicks += len(clicked)
        takings.best += best
        takings.regret += best - float(chances.sum())
        return clicked


@dataclass(frozen=True)
class ShopLog:
    """The first `length` events of a shop under its usual policy, or all of them. `truth` is the shop."""

    truth: Shop
    length: int | None = None

    def __iter__(self) -> Iterator[Event]:
        return islice(self.truth.events(self.truth.usual_policy()), self.length)


def _draw(chances: np.ndarray, luck: float) -> int:
    """A place, or the number of places if `luck` falls beyond all the chances."""
    return int(chances.cumsum().searchsorted(luck))


def _event(type_name: str, visit: Visit, **fields: Any) -> Event:
    return {"type": type_name, "user": visit.user, **fields, "context": visit.context}


def _rows_of(page: Sequence[Any], on_offer: range, slots: int) -> list[int]:
    if not 0 < len(page) == len(set(page)) <= slots:
        raise OptionError(f"a page holds 1 to {slots} different items, not {page!r}")
    rows = [int(item[1:]) if re.fullmatch(r"i\d+", str(item)) else -1 for item in page]
    for item, row in zip(page, rows, strict=True):
        if row not in on_offer:
            raise OptionError(f"the page shows {item!r}, which is not on offer")
    return rows
