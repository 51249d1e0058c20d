"""The settings of a simulated shop, and the named ones."""

import math
from dataclasses import dataclass

from streampref.core.errors import OptionError
from streampref.simulation.checks import require_settings

_LEAST = {"users": 1, "items": 1, "kinds": 1, "clusters": 1, "arrival": 0}
_SHARES = {"browsing", "purchases"}


@dataclass(frozen=True)
class ShopDesign:
    """Who visits a shop, what it sells, and how visitors click. Spreads are in log odds of a click.

    Parameters
    ----------
    users, items, kinds, clusters
        The sizes. `items` are on offer at any one time, and each has a kind and a price.
    arrival
        Visits between one new item and the next, or 0 for none. Each retires the oldest item.
    positions
        The weight of each slot of a page, above 0 and at most 1. Its length is the page's.
    several_clicks
        Whether each slot is clicked independently. Otherwise a page gets at most one click.
    base
        The appeal of an average item, which sets the rate of clicks.
    quality
        The spread of an item's appeal to everyone, which its features do not show.
    kind_tastes, own_tastes
        The spreads of a cluster's liking for a kind, and of a user's about their cluster's.
    item_tastes
        The spread of a cluster's liking for a single item.
    device
        The spread of the device's effect on a kind. The device is reported even if this is 0.
    fashion
        The spread of the slow rise and fall of each item's appeal.
    user_skew
        The Zipf exponent of the users' activity.
    browsing
        The share of visits with no page: the visitor finds an item alone, and a view is logged.
    purchases
        The chance that a click or a view ends in a purchase, at an average liking.
    show_features
        Whether item events tell the kind and the price.
    """

    users: int = 200
    items: int = 60
    kinds: int = 8
    clusters: int = 4
    arrival: int = 200
    positions: tuple[float, ...] = (1.0, 0.6, 0.4, 0.3, 0.2)
    several_clicks: bool = False
    base: float = -4.5
    quality: float = 0.8
    kind_tastes: float = 0.8
    own_tastes: float = 0.4
    item_tastes: float = 0.0
    device: float = 0.0
    fashion: float = 0.0
    user_skew: float = 0.0
    browsing: float = 0.0
    purchases: float = 0.0
    show_features: bool = True

    def __post_init__(self) -> None:
        plain = {name: value for name, value in vars(self).items() if name not in ("positions", "base")}
        require_settings(plain, _LEAST, _SHARES)
        if not math.isfinite(self.base):
            raise OptionError(f"base must be finite, not {self.base!r}")
        if not self.slots or not all(0 < weight <= 1 for weight in self.positions):
            raise OptionError(f"positions must hold weights above 0 and at most 1, not {self.positions!r}")
        if self.items < self.slots:
            raise OptionError(f"{self.items} items cannot fill a page of {self.slots}")

    @property
    def slots(self) -> int:
        return len(self.positions)


SHOPS = {
    "shop": ShopDesign(),
    "interactions": ShopDesign(
        users=1000,
        items=500,
        kinds=12,
        clusters=6,
        arrival=100,
        item_tastes=1.0,
        fashion=0.7,
        user_skew=0.5,
        browsing=1.0,
        purchases=0.05,
    ),
}
