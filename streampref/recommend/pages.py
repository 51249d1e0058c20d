"""The model of clicks on pages: its prior, arrays and variances. `kernels/pages.py` has the equations."""

from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.arrays import grown
from streampref.core.codec import Float32, Float64, Int64, require_within
from streampref.core.jit import BoundArrays
from streampref.core.jit.joined import Joined
from streampref.core.jit.simd import aligned_zeros
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.recommend import priors
from streampref.recommend.kernels import pages as kernels
from streampref.recommend.kernels.arrays import WIDTH, Slots
from streampref.recommend.kernels.pages import (
    COUNTS,
    DIMS,
    EVIDENCE,
    FIRST_GROUP,
    FIRST_POSITION,
    PRECISION,
    PageArrays,
    Shared,
)

_FIRST_SLOTS = np.array([*range(20), 20, 25, 35, 70])
"""Of each stretch of a page that has one position bias."""
_POSITIONS = FIRST_POSITION + np.searchsorted(_FIRST_SLOTS, np.arange(MAX_ALTERNATIVES), "right") - 1
_VARIANCES = np.array(
    [*[priors.TASTE_VARIANCE] * (WIDTH - 1), priors.KEENNESS_VARIANCE, priors.ITEM_VARIANCE]
)
_SAMPLE, _ROUNDS = 4096, 3


class SavedPages(NamedTuple):
    counts: Annotated[np.ndarray, COUNTS, "1"]
    shared: Shared
    items: Annotated[Int64, "items"]
    sites: Annotated[Float64, "items, 2"]
    couplings: Annotated[Float32, "items, 64"]
    users: Annotated[Int64, "users"]
    tastes: Annotated[Float32, "users, 2, 32"]


def _prior() -> Shared:
    mean, covariance, logs = np.zeros(DIMS), np.zeros((DIMS, DIMS)), np.log1p(_FIRST_SLOTS)
    mean[WIDTH - 1], mean[FIRST_GROUP:FIRST_POSITION] = priors.USUAL_ODDS, 1
    mean[FIRST_POSITION:] = priors.POSITION_SLOPE * logs
    covariance[FIRST_POSITION:, FIRST_POSITION:] = priors.SLOPE_VARIANCE * np.outer(
        logs, logs
    ) + priors.WALK_VARIANCE * np.minimum.outer(logs, logs)
    sizes = WIDTH - 1, 1, FIRST_POSITION - FIRST_GROUP, len(logs)
    own = priors.FEATURE_VARIANCE, priors.ODDS_VARIANCE, priors.GROUP_VARIANCE, priors.SLOT_VARIANCE
    return Shared(mean, covariance + np.diag(np.repeat(own, sizes)), _VARIANCES.copy())


def _aligned(matrix: np.ndarray) -> np.ndarray:
    """A copy whose rows start on cache lines, which makes learning a page a third quicker."""
    copy = aligned_zeros(len(matrix), 2 * DIMS).view(float)
    copy[:] = matrix
    return copy


class Pages:
    """Its arrays reach only as far as the rows that pages have named."""

    def __init__(self) -> None:
        shared = _prior()
        self.arrays = PageArrays(
            shared=shared._replace(covariance=_aligned(shared.covariance)),
            counts=np.zeros(1, COUNTS),
            prior=shared.covariance.diagonal().copy(),
            positions=_POSITIONS,
            sites=np.zeros((1, 2)),
            couplings=np.zeros((1, DIMS), np.float32),
            tastes=np.zeros((1, 2, WIDTH), np.float32),
            slopes=np.zeros((2, MAX_ALTERNATIVES)),
            scratch=_aligned(np.zeros((3, DIMS))),
            singles=np.zeros((4, DIMS), np.float32),
            block=np.zeros((WIDTH, WIDTH), np.float32),
        )
        self._bound = Joined(lambda arrays: arrays)

    @property
    def bound(self) -> BoundArrays[PageArrays]:
        """Made on demand, so that a stream without pages compiles nothing for them."""
        return self._bound.of(self.arrays)

    def reach(self, item: int, user: int) -> None:
        arrays = self.arrays
        if item >= len(arrays.sites) or user >= len(arrays.tastes):
            sites, couplings = grown(arrays.sites, item + 1), grown(arrays.couplings, item + 1)
            self.arrays = arrays._replace(
                sites=sites, couplings=couplings, tastes=grown(arrays.tastes, user + 1)
            )

    @property
    def count(self) -> int:
        return self.arrays.counts.item(0)[0]

    def optimism(self, clock: int) -> float:
        return self.bound.call(kernels.optimism_at, clock) if self.count else 0.0

    def scores(self, user: int, slots: Slots, optimism: float, seed: int) -> np.ndarray:
        """Before any page, the model's prior makes that the sum of the groups and the shift."""
        if not self.count:
            return slots.groups.sum(1) + slots.shifts[:, kernels.MEAN]
        self.bound.call(kernels.appeal, user, slots, optimism, seed, out := np.empty(len(slots.items)))
        return out - self.arrays.shared.mean[WIDTH - 1]

    def taste(self, user: int) -> np.ndarray:
        """(WIDTH,) the mean."""
        tastes, variances = self.arrays.tastes, self.arrays.shared.variances[:WIDTH]
        site = tastes[user if user < len(tastes) else 0]
        return site[EVIDENCE] / (site[PRECISION] + 1 / variances)

    def own_worths(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances of some items' own worths. The rows must be within `sites`."""
        sites, shared = self.arrays.sites[rows], self.arrays.shared
        variances = 1 / (sites[:, PRECISION] + 1 / shared.variances[WIDTH])
        return variances * (sites[:, EVIDENCE] - self.arrays.couplings[rows] @ shared.mean), variances

    def shown_rows(self) -> np.ndarray:
        return np.flatnonzero(self.arrays.sites[:, PRECISION])

    def position_bias(self) -> np.ndarray:
        biases = self.arrays.shared.mean[_POSITIONS[: self.arrays.counts["longest"].item()]]
        return np.exp(biases - biases[:1])

    def fitted_variances(self) -> np.ndarray:
        """MacKay's fixed point, `v = Σ mean² / Σ (1 - posterior variance / v)`, with a prior."""
        arrays = self.arrays
        users, items = (rows[:: len(rows) // _SAMPLE + 1] for rows in (self._users(), self.shown_rows()))
        evidence = arrays.sites[items, EVIDENCE] - arrays.couplings[items] @ arrays.shared.mean
        variances, trust = arrays.shared.variances.copy(), priors.VARIANCE_TRUST
        for part, precisions, evidences in (
            (slice(WIDTH), arrays.tastes[users, PRECISION], arrays.tastes[users, EVIDENCE]),
            (slice(WIDTH, None), arrays.sites[items, PRECISION, None], evidence[:, None]),
        ):
            for _ in range(_ROUNDS):
                posterior = 1 / (precisions + 1 / variances[part])
                squares = np.square(posterior * evidences).sum(0) + trust * _VARIANCES[part]
                variances[part] = squares / ((posterior * precisions).sum(0) + trust)
        return variances

    def move_vectors(self, rows: np.ndarray, changes: np.ndarray) -> None:
        """The items were shown with their features all along, whatever vectors stood for those."""
        self.arrays.couplings[rows, : changes.shape[1]] += self.arrays.sites[rows, PRECISION, None] * changes

    def _users(self) -> np.ndarray:
        return np.flatnonzero(self.arrays.tastes[:, PRECISION, -1])

    def drop_users(self, rows: np.ndarray) -> None:
        self.arrays.tastes[rows[rows < len(self.arrays.tastes)]] = 0

    def drop_items(self, rows: np.ndarray) -> None:
        rows = rows[rows < len(self.arrays.sites)]
        self.arrays.couplings[rows], self.arrays.sites[rows] = 0, 0

    def join_users(self, source: int, target: int) -> None:
        if source < len(self.arrays.tastes):
            self.reach(0, target)
            tastes = self.arrays.tastes
            tastes[[target, source]] = tastes[target] + tastes[source], 0 * tastes[source]

    def saved(self) -> SavedPages:
        arrays, items, users = self.arrays, self.shown_rows(), self._users()
        parts = items, arrays.sites[items], arrays.couplings[items], users, arrays.tastes[users]
        return SavedPages(arrays.counts, arrays.shared, *parts)

    def restore(self, saved: SavedPages, item_rows: int, user_rows: int) -> None:
        require_within("items on pages", saved.items, item_rows - 1)
        require_within("users of pages", saved.users, user_rows - 1)
        self.reach(saved.items.max(initial=0), saved.users.max(initial=0))
        shared = saved.shared._replace(covariance=_aligned(saved.shared.covariance))
        arrays = self.arrays = self.arrays._replace(shared=shared, counts=saved.counts)
        arrays.sites[saved.items], arrays.couplings[saved.items] = saved.sites, saved.couplings
        arrays.tastes[saved.users] = saved.tastes
