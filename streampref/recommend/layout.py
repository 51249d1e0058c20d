"""What the recommender has learned, laid out for its kernels."""

from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.arrays import best_first, with_room
from streampref.core.codec import Float32, Float64, Int32, load, require, require_within
from streampref.core.jit import BoundArrays
from streampref.core.jit.joined import Joined
from streampref.core.jit.simd import aligned_zeros
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.core.refresher import RESERVE
from streampref.core.types import State
from streampref.items.features import Encoder, empty_encoder
from streampref.items.watch import Scaled
from streampref.online.registry import Registry
from streampref.recommend import priors
from streampref.recommend.blend import Blend, first_blend
from streampref.recommend.kernels.arrays import (
    ITEM,
    LINK,
    MARK,
    QUERY,
    TOTALS,
    WIDTH,
    Described,
    Factors,
    RecommendArrays,
    Scratch,
)
from streampref.recommend.kernels.events import Parts, with_scratch
from streampref.recommend.pages import Pages, SavedPages

_ORDERED = priors.MOST_TRIED + priors.POOL


class Fitted(NamedTuple):
    """What the last refresh found."""

    priorities: Annotated[Float32, "rows"]  # each item's score for a stranger; row 0 is for a new item
    factors: Factors
    next_factors: int  # the clock when they are due another step
    encoder: Encoder
    encoded_changes: int  # what the features' count of changes was when it was fitted
    usual: Annotated[Float32, "2, 32"]  # as `Described` holds it

    def validate(self) -> None:
        require("the vectors of items", len(self.priorities) > 0 and len(self.encoder.base) < WIDTH)


class SavedLayout(NamedTuple):
    totals: Annotated[np.ndarray, TOTALS, "1"]
    items: Annotated[np.ndarray, ITEM, "rows"]
    popularity: Annotated[Float64, "rows, 5"]
    units: Annotated[Float64, "5"]
    links: Annotated[np.ndarray, LINK]
    latest: Annotated[Int32, "64"]
    fitted: Fitted
    blend: Blend
    pages: SavedPages

    def validate(self) -> None:
        sizes, starts = self.items["size"], self.items["start"]
        require("neighbours", bool(np.isin(sizes, (0, *priors.LIST_SIZES)).all()) and starts.min() >= 0)
        require("neighbours", (starts + sizes).max() <= len(self.links) == self.totals["links"][0])
        require("neighbours", self.totals["latest"][0] >= 0 and len(self.fitted.priorities) <= len(sizes))
        for rows in (self.links["item"], self.latest):
            require_within("neighbours", rows, len(sizes) - 1)


class Layout:
    """A refresh, or an array's growth, replaces `bound`."""

    def __init__(self, registry: Registry) -> None:
        self.history, self.catalogue = registry.history, registry.catalogue
        none = np.zeros((1, WIDTH), np.float32)
        factors = Factors(np.zeros(1, np.int32), none, np.ones(WIDTH, np.float32))
        self.fitted = Fitted(np.zeros(1, np.float32), factors, 0, empty_encoder(), 0, none[[0, 0]])
        self.blend, self.pages, self.effects = first_blend(), Pages(), registry.context
        self.order = np.zeros(1, np.int64)
        """The rows that there were at the last refresh, best for a stranger first."""
        self._parts = Joined(with_scratch)
        touched = priors.PAST * priors.LIST_SIZES[-1] + 1
        arrays = RecommendArrays(
            log=self.history.log,
            variants=self.catalogue.variants,
            sparse=self.catalogue.features.sparse,
            totals=np.zeros(1, TOTALS),
            items=np.zeros(1, ITEM),
            popularity=np.zeros((1, len(priors.HALF_LIVES))),
            units=np.ones(len(priors.HALF_LIVES)),
            links=np.zeros(0, LINK),
            latest=np.zeros(priors.LATEST, np.int32),
            chain=np.zeros(priors.NEAR, np.int32),
            factors=factors,
            described=self._undescribed(self.fitted),
            scratch=Scratch(
                query=np.zeros(1, QUERY),
                marks=np.zeros(1, MARK),
                touched=np.zeros(touched, np.int32),
                strengths=np.zeros(touched, np.float32),
                own=np.zeros(priors.REPEATS, np.int32),
                tastes=np.zeros((5, WIDTH), np.float32),
            ),
        )
        self.bound = BoundArrays(self._grown(arrays))

    def parts(self) -> BoundArrays[Parts]:
        """For `kernels.events`."""
        return self._parts.of(self.bound.arrays, self.pages.arrays, self.effects.arrays)

    @property
    def arrays(self) -> RecommendArrays:
        return self.bound.arrays

    def _undescribed(self, fitted: Fitted) -> Described:
        rows = len(self.catalogue.variants)
        vectors, signatures = aligned_zeros(rows, WIDTH), np.zeros(rows, np.int64)
        return Described(fitted.encoder, fitted.usual, vectors, signatures, np.zeros(WIDTH))

    def _links_needed(self, arrays: RecommendArrays) -> int:
        """Up to the next tick of the refresher, each event may give one item a longer list."""
        lists = min(len(self.catalogue.variants), RESERVE + 2 * MAX_ALTERNATIVES)
        return arrays.totals.item(0)[0] + lists * sum(priors.LIST_SIZES)

    def _grown(self, arrays: RecommendArrays) -> RecommendArrays:
        rows, links = len(self.catalogue.variants), arrays.links
        if len(links) < (needed := self._links_needed(arrays)):
            links = _links_with_room(links[: arrays.totals["links"][0]], 2 * needed)
        if len(arrays.items) < rows:
            arrays = arrays._replace(
                items=with_room(arrays.items, rows),
                popularity=with_room(arrays.popularity, rows),
                described=self._undescribed(self.fitted),
                scratch=arrays.scratch._replace(marks=np.zeros(rows, MARK)),
            )
        sparse = self.catalogue.features.sparse
        return arrays._replace(
            log=self.history.log, variants=self.catalogue.variants, sparse=sparse, links=links
        )

    def follow(self) -> None:
        arrays, catalogue = self.bound.arrays, self.catalogue
        if not (
            arrays.log is self.history.log
            and arrays.variants is catalogue.variants
            and arrays.sparse is catalogue.features.sparse
            and len(arrays.links) >= self._links_needed(arrays)
        ):
            self.bound = BoundArrays(self._grown(arrays))

    def install(self, fitted: Fitted) -> None:
        described = self.arrays.described._replace(usual=fitted.usual)
        if fitted.encoder is not described.encoder:
            described = self._undescribed(fitted)
        bound = BoundArrays(self.arrays._replace(factors=fitted.factors, described=described))
        self.fitted, self.order, self.bound = fitted, best_first(fitted.priorities, _ORDERED), bound

    def drop_users(self, rows: np.ndarray) -> None:
        self.pages.drop_users(rows)

    def drop_items(self, rows: np.ndarray) -> None:
        arrays, gone = self.arrays, np.zeros(len(self.arrays.items), bool)
        # Most are variants, or items that nobody met, which no link names.
        gone[rows[arrays.items["size"][rows] > 0]] = True
        self.redescribe_items(rows)
        self.pages.drop_items(rows)
        arrays.latest[np.isin(arrays.latest, rows)] = 0
        places = self.fitted.factors.places
        places[rows[rows < len(places)]] = 0
        if gone.any():
            links = arrays.links[: arrays.totals["links"][0]]
            links[gone[links["item"]]] = np.zeros(1, LINK)
        arrays.popularity[rows], arrays.items[rows] = 0, np.zeros(1, ITEM)
        if 2 * arrays.items["size"].sum() < arrays.totals["links"][0]:
            self.bound = BoundArrays(self._grown(_packed(arrays)))

    def redescribe_user(self, row: int) -> None:
        """Users' features play no part."""

    def redescribe_items(self, rows: list[int] | np.ndarray | int) -> None:
        described = self.arrays.described
        described.vectors[rows, -1] = described.signatures[rows] = 0

    def join_users(self, source: int, target: int) -> None:
        self.pages.join_users(source, target)

    def recover(self) -> None:
        self.bound = BoundArrays(self._grown(self.arrays)._replace(described=self._undescribed(self.fitted)))

    def item_scalings(self) -> list[Scaled]:
        return [self.fitted.encoder]

    def saved(self) -> SavedLayout:
        rows = len(self.catalogue)
        arrays = _packed(self.arrays._replace(items=self.arrays.items[:rows]))
        return SavedLayout(
            arrays.totals,
            arrays.items,
            arrays.popularity[:rows],
            arrays.units,
            arrays.links,
            arrays.latest,
            self.fitted,
            self.blend,
            self.pages.saved(),
        )

    def restore(self, state: State) -> None:
        saved, rows = load(SavedLayout, state), len(self.catalogue)
        require("items", len(saved.items) == rows)
        require_within("items", self.history.log.events["item"], rows - 1)
        self.pages.restore(saved.pages, rows, len(self.history.ids.ids))
        self.blend, names = saved.blend, ("totals", "items", "popularity", "units", "links", "latest")
        self.bound = BoundArrays(
            self._grown(self.arrays._replace(**{name: getattr(saved, name) for name in names}))
        )
        self.install(saved.fitted)


def _links_with_room(links: np.ndarray, length: int) -> np.ndarray:
    """Each bucket lies on one cache line."""
    longer = aligned_zeros(2 * length).view(LINK)
    longer.view(np.int64)[: len(links)] = links.view(np.int64)
    return longer


def _packed(arrays: RecommendArrays) -> RecommendArrays:
    """With copies of the lists, end to end."""
    items, totals, least = arrays.items.copy(), arrays.totals.copy(), priors.LIST_SIZES[0]
    sizes = items["size"] // least
    starts = np.cumsum(sizes) - sizes
    blocks = np.repeat(items["start"] // least - starts, sizes) + np.arange(sizes.sum())
    links = arrays.links[: totals["links"][0]].view(np.int64).reshape(-1, least)[blocks].ravel().view(LINK)
    items["start"], totals["links"] = starts * least * (sizes > 0), len(links)
    return arrays._replace(items=items, totals=totals, links=links)
