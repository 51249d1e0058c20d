"""What the choice model has learned, laid out for its kernels."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from streampref.choices import priors
from streampref.choices.fitted import Borrowed, Fitted, Settings
from streampref.choices.kernels.arrays import (
    CALIBRATION,
    LOOKAHEAD,
    OFFSET,
    ChoiceArrays,
    ItemArrays,
    Live,
    new_market,
)
from streampref.choices.kernels.cache import HISTORY, new_cache, width_for
from streampref.choices.kernels.changes import join_users, uncache
from streampref.choices.kernels.paths import new_path
from streampref.choices.kernels.shelf import clear, shelf_for
from streampref.choices.population import Population
from streampref.core.arrays import grown
from streampref.core.codec import Float32, Float64, copied, load, require_within
from streampref.core.jit import BoundArrays
from streampref.core.jit.simd import aligned_zeros, padded
from streampref.core.types import State
from streampref.items.watch import Scaled
from streampref.online.registry import Registry


class SavedLayout(NamedTuple):
    fitted: Fitted
    borrowed: Borrowed
    offsets: Annotated[np.ndarray, OFFSET]
    calibration: Annotated[np.ndarray, CALIBRATION, "1"]
    weights: Float64
    moves: Float32
    covariances: Float32


class Layout:
    """`bound` is replaced whenever a refresh ends or an array grows."""

    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.settings, self.registry = settings, registry
        self.history, self.catalogue = registry.history, registry.catalogue
        self.borrowed = Borrowed.blank()
        calibration = np.zeros(1, CALIBRATION)
        calibration["sharpness"], calibration["lapse"] = 1, priors.LAPSE
        calibration["own_share"] = priors.FIRST_OWN_SHARE
        self.serve(Fitted.blank(), np.zeros(0, OFFSET), calibration)

    @property
    def arrays(self) -> ChoiceArrays:
        return self.bound.arrays

    @property
    def offsets(self) -> np.ndarray:
        """A view of the catalogue's rows."""
        return self.bound.arrays.live.offsets[: len(self.catalogue)]

    def population(self) -> Population:
        """The last refresh's population, with its means as they have moved since."""
        population = self.fitted.population
        moves = self.arrays.live.moves[:, : population.dims]
        return replace(population, means=population.means + moves @ self.root.T)

    def serve(self, fitted: Fitted, offsets: np.ndarray, calibration: np.ndarray) -> None:
        """Predict from these from now on."""
        fitted, catalogue = copied(fitted), self.catalogue
        population, rows = fitted.population, len(catalogue.variants)
        dims, width, root = population.dims, width_for(population.dims), population.spread()
        unroot = np.linalg.inv(root)
        prior = population.as_prior(unroot, self.settings.by_margin)
        covariances = aligned_zeros(population.clusters, padded(dims), padded(dims))
        covariances[:, :dims, :dims] = unroot @ population.covariances @ unroot.T
        items = ItemArrays(
            variants=catalogue.variants,
            sparse=catalogue.features.sparse,
            embedding=fitted.embedding,
            root=aligned_zeros(dims, width),
            vectors=aligned_zeros(rows, width),
            columns=fitted.weights.columns,
            weights=fitted.weights.beliefs,
            appeals=np.zeros((rows, 2)),
            computed=np.zeros(rows, bool),
        )
        items.root[:, :dims] = root
        moves = aligned_zeros(population.clusters, width)
        usual_pair, spread = aligned_zeros(width), (population.shown_spread @ root * root).sum()
        usual_pair[:dims] = 2 * population.shown_mean @ root
        old = self.arrays if hasattr(self, "bound") else None
        users = len(self.history.ids) * self.settings.personal
        arrays = ChoiceArrays(
            log=self.history.log,
            items=items,
            live=Live(grown(offsets, rows), fitted.weights.beliefs.copy(), moves, covariances, calibration),
            prior=prior,
            cache=new_cache(prior),
            shelf=shelf_for(prior, users, old.shelf if old else None),
            market=old.market if old and old.market.xs.shape[1] == width else new_market(width),
            orders=old.orders if old else np.zeros(1, np.int64),
            path=old.path if old else new_path(),
            user_features=self.registry.user_features.sparse,
            user_encoder=fitted.user_encoder,
            scratch=np.zeros(width + len(prior.mean_by_trait)),
            chain=np.zeros(HISTORY, np.int64),
            kinds=np.zeros(HISTORY, np.int64),
            merged=np.zeros(HISTORY, np.int64),
            cursors=np.zeros(LOOKAHEAD, np.int64),
            usual_pair=usual_pair,
            shown_scale=float(spread**-0.5) if spread > 1e-9 else 0.0,
            offset_precision=1 / population.offset,
            usual_weight=fitted.usual_weight,
            personal=self.settings.personal,
        )
        bound, awaits_users = BoundArrays(arrays), self.settings.personal and not population.item_effect
        clear(arrays.shelf)
        self.bound, self.fitted, self.root, self.awaits_users = bound, fitted, root, awaits_users

    def follow(self) -> None:
        arrays, variants, sparse = self.bound.arrays, self.catalogue.variants, self.catalogue.features.sparse
        items, log, people = arrays.items, self.history.log, self.registry.user_features.sparse
        same_items = items.variants is variants and items.sparse is sparse
        if same_items and arrays.log is log and arrays.user_features is people:
            return
        items, rows = items._replace(variants=variants, sparse=sparse), len(variants)
        if len(items.computed) < rows:
            vectors = aligned_zeros(rows, items.root.shape[1])
            items = items._replace(
                vectors=vectors, appeals=np.zeros((rows, 2)), computed=np.zeros(rows, bool)
            )
        live = arrays.live._replace(offsets=grown(arrays.live.offsets, rows))
        self.bound = BoundArrays(arrays._replace(log=log, items=items, live=live, user_features=people))

    def drop_users(self, rows: np.ndarray) -> None:
        self._uncache()

    def drop_items(self, rows: np.ndarray) -> None:
        places, borrowed = self.fitted.embedding.places, self.borrowed
        self.offsets[rows] = np.zeros(1, OFFSET)
        self.arrays.items.computed[rows] = places[rows[rows < len(places)]] = False
        kept = ~np.isin(borrowed.item_rows, rows)
        self.borrowed = borrowed._replace(item_rows=borrowed.item_rows[kept], columns=borrowed.columns[kept])
        self._uncache()

    def redescribe_user(self, row: int) -> None:
        self.bound.call(uncache, row)

    def redescribe_items(self, rows: np.ndarray) -> None:
        computed = self.arrays.items.computed
        if np.count_nonzero(computed[rows]):
            computed[rows] = False
            self._uncache()

    def join_users(self, source: int, target: int) -> None:
        self.bound.call(join_users, source, target)

    def item_scalings(self) -> list[Scaled]:
        return [self.fitted.embedding.encoder, self.fitted.weights.columns]

    def recover(self) -> None:
        self.arrays.items.computed[:] = False
        self._uncache()

    def _uncache(self) -> None:
        self.arrays.cache.slots["replayed"] = -1
        clear(self.arrays.shelf)

    def saved(self) -> SavedLayout:
        live = self.arrays.live
        learned = live.calibration, live.weights, live.moves, live.covariances
        return SavedLayout(self.fitted, self.borrowed, self.offsets, *learned)

    def restore(self, state: State) -> None:
        saved, log, rows = load(SavedLayout, state), self.history.log, len(self.catalogue)
        for item_rows in (log.events["a"], log.events["b"], saved.borrowed.item_rows):
            require_within("items of choices", item_rows, rows - 1)
        for field in ("span", "run"):
            require_within("lengths of histories", log.users[field], self.history.clock)
        self.borrowed = saved.borrowed
        self.serve(saved.fitted, saved.offsets, saved.calibration)
        live = self.arrays.live
        live.weights[:], live.moves[:], live.covariances[:] = saved.weights, saved.moves, saved.covariances
