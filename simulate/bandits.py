"""Policies that choose a simulated shop's pages: Thompson sampling and Vowpal Wabbit's SquareCB."""

from typing import Any

import numpy as np
from vowpalwabbit import Example, Workspace

from streampref.simulation import Shop, Visit
from streampref.simulation.shop import MEAN_PRICE, PRICE_SPREAD, Event


class Random:
    """Any items on offer."""

    def __init__(self, shop: Shop) -> None:
        self.slots, self.rng = shop.design.slots, np.random.default_rng(shop.seed)

    def page(self, visit: Visit) -> list[str]:
        return self._best(visit, self.rng.random(len(visit.rows)))

    def learn(self, event: Event) -> None:
        pass

    def _best(self, visit: Visit, scores: np.ndarray) -> list[str]:
        return [f"i{visit.rows[place]}" for place in np.argsort(-scores)[: self.slots].tolist()]


class Thompson(Random):
    """Each item's rate of clicks is Beta(1, `misses`) at first, and the same for everyone.

    It is told the positions' true weights, and counts each showing as that share of a look.
    """

    def __init__(self, shop: Shop, misses: float) -> None:
        super().__init__(shop)
        self.weights, self.misses = shop.design.positions, misses
        self.clicks, self.looks = np.zeros((2, len(shop.kinds)))

    def page(self, visit: Visit) -> list[str]:
        on_offer = slice(visit.rows.start, visit.rows.stop)
        clicks, looks = self.clicks[on_offer], self.looks[on_offer]
        return self._best(visit, self.rng.beta(1 + clicks, self.misses + np.maximum(looks - clicks, 0)))

    def learn(self, event: Event) -> None:
        for item, weight in zip(event.get("shown", ()), self.weights, strict=False):
            self.looks[int(item[1:])] += weight
            self.clicks[int(item[1:])] += item in event["clicked"]


class SquareCB(Random):
    """A contextual bandit that learns each slot apart, with the position as a feature.

    A share `drawn` of the pages is drawn from its distribution over the items, and the rest are its best.
    The user and the device are crossed with the kind, and the user with the item where that matters.
    """

    def __init__(self, shop: Shop, rate: float, drawn: float) -> None:
        super().__init__(shop)
        crosses = "-q uk -q dk" + " -q ui" * bool(shop.design.item_tastes)
        self.workspace = Workspace(
            f"--cb_explore_adf --squarecb --gamma_scale 1000 {crosses} -l {rate} --quiet"
        )
        self.drawn = drawn
        self.actions: dict[str, str] = {}
        self.parsed: dict[str, Example] = {}

    def page(self, visit: Visit) -> list[str]:
        shared = self.workspace.example(vw_shared(visit.user, visit.context, 0))
        chances = np.array(self.workspace.predict([shared, *self.parsed.values()])) + 1e-12
        self.workspace.finish_example([shared])
        if self.rng.random() < self.drawn:  # Gumbel noise makes the order a draw without replacement
            return self._best(visit, np.log(chances) + self.rng.gumbel(size=len(chances)))
        return self._best(visit, chances)

    def learn(self, event: Event) -> None:
        if event["type"] == "page":
            for lines in vw_slots(event, self.actions):
                self.workspace.learn(lines)
        elif event.get("available") is False:
            del self.parsed[event["item"]]
        elif event["type"] == "item":
            self.actions[event["item"]] = line = vw_action(event)
            self.parsed[event["item"]] = self.workspace.example(line)


def vw_shared(user: str, context: dict[str, Any], slot: int) -> str:
    return f"shared |u {user} |d {context['device']} |p p{slot}"


def vw_action(event: Event) -> str:
    """An item event in VW's format, with the price standardised."""
    if not (features := event["features"]):
        return f"|i {event['item']}"
    price = (features["price"] - MEAN_PRICE) / PRICE_SPREAD
    return f"|i {event['item']} price:{price:.3f} |k {features['kind']}"


def vw_slots(page: Event, actions: dict[str, str]) -> list[list[str]]:
    """A page as one example for each slot, where a click costs -1."""
    return [
        [vw_shared(page["user"], page["context"], slot), f"0:{-(item in page['clicked'])}:1 {actions[item]}"]
        for slot, item in enumerate(page["shown"])
    ]
