"""What the model believes of one user's utilities, for queries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streampref.choices.kernels import predict
from streampref.choices.kernels.arrays import ChoiceArrays
from streampref.choices.kernels.exposure import exposure_taste
from streampref.choices.kernels.filter import posterior_at
from streampref.choices.kernels.replay import load_filter
from streampref.choices.kernels.shares import pick_shares
from streampref.choices.layout import Layout
from streampref.choices.priors import COMMON, IDENTITY
from streampref.core.ids import NOBODY
from streampref.core.jit import BoundArrays
from streampref.items.catalogue import Shown
from streampref.items.embedding import is_singled
from streampref.items.store import Sparse


@dataclass(frozen=True)
class Utilities:
    """A mixture of Gaussians over the utilities of some items."""

    weights: np.ndarray  # (components,)
    means: np.ndarray  # (components, items)
    covariances: np.ndarray  # (components, items, items)


class Whitened(NamedTuple):
    """Items as the kernels of queries take them."""

    vectors: np.ndarray  # (items, width) float32
    item_rows: np.ndarray  # (items,)
    appeals: np.ndarray  # (items, 2) the mean and variance of what the features' weights make of each


def _without_controls(layout: Layout) -> ChoiceArrays:
    """The kernels' arrays, with every control at its mean."""
    arrays, catalogue = layout.arrays, layout.catalogue
    items, encoder = arrays.items, arrays.items.embedding.encoder
    controls = [key for key, name in catalogue.features.names.items() if name.feature in catalogue.controls]
    kept, weighed = (~np.isin(keys, controls)[:, None] for keys in (encoder.keys, items.columns.keys))
    encoder = encoder._replace(by_value=encoder.by_value * kept, by_presence=encoder.by_presence * kept)
    return arrays._replace(
        items=items._replace(embedding=items.embedding._replace(encoder=encoder)),
        live=arrays.live._replace(weights=arrays.live.weights * weighed[..., None]),
    )


def whitened_rows(layout: Layout, sparse: Sparse, item_rows: np.ndarray, with_controls: bool) -> Whitened:
    keeps_all = with_controls or not layout.catalogue.controls
    bound = layout.bound if keeps_all else BoundArrays(_without_controls(layout))
    vectors = np.empty((len(item_rows), layout.arrays.items.vectors.shape[1]), np.float32)
    bound.call(predict.whiten_rows, sparse, item_rows, vectors, appeals := np.empty((len(item_rows), 2)))
    return Whitened(vectors, item_rows, appeals)


def whitened(layout: Layout, items: Sequence[Shown], with_controls: bool) -> Whitened:
    """Any items, known or not."""
    (item_rows, _), sparse = layout.catalogue.peek_many(items)
    return whitened_rows(layout, sparse, item_rows, with_controls)


def shares_of(layout: Layout, items: Sequence[Shown], users: Sequence[int]) -> list[list[float]]:
    """For each user row, each item's chance of being picked."""
    shown = whitened(layout, items, with_controls=True)
    return [shares_among(layout, user, shown) for user in users]


def shares_among(layout: Layout, user: int, shown: Whitened) -> list[float]:
    layout.bound.call(pick_shares, user, *shown, out := np.empty(len(shown.item_rows)))
    return out.tolist()


def crowd_utilities(
    layout: Layout, vectors: np.ndarray, item_rows: np.ndarray, appeals: np.ndarray
) -> Utilities:
    """The belief about the population's average utilities, which is all that anonymous votes can teach."""
    arrays, dims = layout.arrays, layout.arrays.prior.dims
    shares, x = arrays.prior.shares[:-1], vectors[:, :dims].astype(float)
    offsets = layout.offsets[item_rows]
    mean = x @ (shares @ (arrays.prior.means[:-1] + arrays.live.moves)[:, :dims]) + offsets["mean"]
    covariance = x @ np.tensordot(shares**2, arrays.live.covariances[:, :dims, :dims], 1) @ x.T
    covariance += np.diag(1 / (arrays.offset_precision + offsets["precision"]) + appeals[:, 1])
    return Utilities(np.ones(1), (mean + appeals[:, 0])[None], covariance[None])


class Posterior:
    """One user's filter, copied out, with the population's moves since the last refresh added."""

    def __init__(self, layout: Layout, user: int) -> None:
        self._layout = layout
        arrays = layout.arrays
        slot = layout.bound.call(load_filter, user if arrays.personal else NOBODY)
        self.components, self.means, self.covariances = posterior_at(arrays.prior, arrays.cache, slot)
        self.weights = arrays.cache.slots["membership"][slot, self.components]
        moves = np.vstack([arrays.live.moves, np.zeros_like(arrays.live.moves[:1])])[self.components]
        self.means += (self.covariances @ moves[..., None])[..., 0] + exposure_taste(arrays, slot)
        self._held = arrays.cache.slots["held"][slot].copy()

    def tastes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's mean and covariance, as weights on the embedding's coordinates."""
        root, dims = self._layout.root, len(self._layout.root)
        return self.means[:, :dims] @ root.T, root @ self.covariances[:, :dims, :dims] @ root.T

    def scores(self, vectors: np.ndarray, item_rows: np.ndarray, appeals: np.ndarray) -> np.ndarray:
        return vectors @ (self.weights @ self.means) + appeals[:, 0] + self._beyond_vectors(item_rows)

    def variant_scores(self, variants: np.ndarray) -> np.ndarray:
        layout = self._layout
        item_rows = layout.catalogue.variants["item_row"][variants].astype(np.int64)
        if layout.catalogue.controls:
            sparse = layout.catalogue.features.sparse.of(variants)
            return self.scores(*whitened_rows(layout, sparse, item_rows, with_controls=False))
        out, taste = np.empty(len(variants)), (self.weights @ self.means).astype(np.float32)
        layout.bound.call(predict.score_variants, variants.astype(np.int64), taste, out)
        return out + self._beyond_vectors(item_rows)

    def _beyond_vectors(self, item_rows: np.ndarray) -> np.ndarray:
        prior, held = self._layout.arrays.prior, np.flatnonzero(self._held)
        extra = self._layout.offsets["mean"].copy()
        extra[self._held[held]] += prior.item_effect * (self.weights @ self.means)[prior.dims + held]
        return extra[item_rows]

    def utilities(self, vectors: np.ndarray, item_rows: np.ndarray, appeals: np.ndarray) -> Utilities:
        arrays = self._layout.arrays
        prior, offsets, embedding = arrays.prior, arrays.live.offsets[item_rows], arrays.items.embedding
        known = item_rows != NOBODY
        held = (item_rows[:, None] == self._held) & known[:, None]
        x = vectors.astype(float)
        x[:, prior.dims : prior.dims + held.shape[1]] = prior.item_effect * held
        columnless = ~is_singled(embedding, item_rows)
        unheld = ~held.any(1) & columnless
        own_variance = 1 / (arrays.offset_precision + offsets["precision"]) + unheld * prior.item_effect**2
        if embedding.singled:
            # An item without a column lacks that part of the population's prior too.
            own_variance += columnless * self._layout.fitted.population.variances[COMMON, IDENTITY]
        same = ((item_rows[:, None] == item_rows) & known) | np.eye(len(item_rows), dtype=bool)
        covariances = x @ self.covariances @ x.T + same * own_variance + np.diag(appeals[:, 1])
        return Utilities(self.weights, self.means @ x.T + offsets["mean"] + appeals[:, 0], covariances)
