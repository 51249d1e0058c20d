"""What the rating model has learned, laid out for its kernels."""

from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.arrays import grown
from streampref.core.codec import Float32, Int64, load, require, require_within
from streampref.core.history import USER, Log, trim_user
from streampref.core.ids import NOBODY
from streampref.core.jit import BoundArrays, kernel
from streampref.core.jit.simd import LANES, aligned_zeros, padded
from streampref.core.types import State
from streampref.items.features import Encoder, empty_encoder
from streampref.items.pool import FeatureStore
from streampref.items.store import Sparse, sparse_of
from streampref.items.watch import Scaled
from streampref.online.registry import Registry
from streampref.ratings import priors
from streampref.ratings.basis import BIAS, Basis
from streampref.ratings.decisions import Weighted
from streampref.ratings.kernels.arrays import (
    HISTORY,
    HISTORY_CUT,
    HYPER,
    LOOKAHEAD,
    SUBJECT,
    WATCH,
    Filters,
    OwnerTraits,
    RatingArrays,
    Traits,
    Weighing,
    no_weighing,
)
from streampref.ratings.kernels.filter import cache_size, new_cache, uncache
from streampref.ratings.refresh.tuning import Tuning
from streampref.ratings.scale import Scale, new_scale

NO_FEATURES = sparse_of([])


class SavedLayout(NamedTuple):
    subjects: Annotated[np.ndarray, SUBJECT, "subjects"]
    vectors: Annotated[Float32, "subjects, width"]
    encoder: Encoder
    encoded: Annotated[Float32, "subjects, traits"]
    effects: Annotated[Float32, "traits, width"]
    weighing: Weighing
    encoded_changes: int
    owner_encoder: Encoder
    owner_effects: Annotated[Float32, "owner_traits, width"]
    power_basis: Annotated[Float32, "rows, rank"]
    scale: Scale
    hyper: Annotated[np.ndarray, HYPER, "1"]
    tuning: Tuning
    tallies: Annotated[Float32, "4, width"]
    correction_tallies: Annotated[Float32, "17, 16"]
    watch: Annotated[np.ndarray, WATCH, "1"]
    moves: Annotated[Int64, "2, 2"]
    item_histories: Annotated[np.ndarray, USER]  # empty unless items own the ratings
    rule: Weighted | None


@kernel
def _redescribe(arrays: RatingArrays, rows: np.ndarray) -> None:
    """Have the vectors of those subjects assigned again that have no rating, and are no mere variants."""
    for row in rows:
        subject = arrays.filters.subjects[row]
        if subject.count == 0 and (arrays.filters.by_item or arrays.variants[row].item_row == row):
            subject.parent, subject.shift = NOBODY, subject.offset


class Layout:
    """Users own the histories and the polynomials. A refresh, or an array's growth, replaces `bound`."""

    by_item = False

    def __init__(self, basis: Basis, registry: Registry, drifting: bool, rule: Weighted | None) -> None:
        self.basis, self.history, self.catalogue = basis, registry.history, registry.catalogue
        self.rule, self.user_features, width = rule, registry.user_features, basis.width
        self.encoded_changes = 0  # what `subject_features.changes` was when the last refresh began
        rank = basis.rated.stop - basis.rated.start + priors.OVERSAMPLING
        self.power_basis = aligned_zeros(1, padded(rank))
        log = self._log(np.zeros(0, USER))
        filters = Filters(
            log=log,
            by_item=self.by_item,
            scale=new_scale(),
            hyper=np.zeros(1, HYPER),
            subjects=np.zeros(1, SUBJECT),
            vectors=aligned_zeros(1, width),
            per_term=aligned_zeros(4, width),
            owners=owner_traits(NO_FEATURES, empty_encoder(), aligned_zeros(0, width)),
            **new_cache(width, cache_size(width, len(log.users))),
            **_new_hints(log),
            chain=np.zeros(HISTORY, np.int32),
            gain=aligned_zeros(width),
            vector=aligned_zeros(width),
        )
        filters.vectors[0, :BIAS] = 1
        arrays = RatingArrays(
            filters=filters,
            traits=new_traits(empty_encoder(), no_weighing(), 1, width),
            sparse=self.catalogue.features.sparse,
            variants=self.catalogue.variants,
            users=self.history.log.users,
            correction=aligned_zeros(2, LANES),
            tallies=aligned_zeros(4, width),
            correction_tallies=aligned_zeros(LANES + 1, LANES),
            watch=np.zeros(1, WATCH),
            moves=np.zeros((2, 2), np.int64),
        )
        self.tuning = Tuning.first(arrays, basis, drifting)
        self.bound = BoundArrays(self._grown(arrays))

    @property
    def arrays(self) -> RatingArrays:
        return self.bound.arrays

    @property
    def owner_rows(self) -> int:
        return len(self.catalogue if self.by_item else self.history.ids.ids)

    @property
    def subject_rows(self) -> int:
        return len(self.history.ids.ids if self.by_item else self.catalogue)

    def subject_parents(self) -> tuple[np.ndarray, np.ndarray]:
        """For each subject row: its parent, which is 0 on a free row, and the row that now stands for it."""
        variants = self.catalogue.variants[: self.subject_rows]
        return variants["item_row"].copy(), variants["current"].copy()

    def vector_rows(self, item_rows: np.ndarray) -> np.ndarray:
        """For each item: its current variant or else its own row, whichever has a vector, or else 0."""
        parents = self.arrays.filters.subjects["parent"]
        current = self.catalogue.variants["current"][item_rows]
        return np.where(parents[current] > 0, current, parents[item_rows])

    @property
    def subject_features(self) -> FeatureStore:
        return self.user_features if self.by_item else self.catalogue.features

    def _features(self) -> tuple[Sparse, Sparse]:
        """The owners' and the subjects'."""
        return self.user_features.sparse, self.catalogue.features.sparse

    def follow(self) -> None:
        arrays, catalogue, log = self.bound.arrays, self.catalogue, self.history.log
        owners, subjects = self._features()
        same = arrays.sparse is subjects and arrays.filters.owners.sparse is owners
        if not (
            same
            and arrays.variants is catalogue.variants
            and arrays.users is log.users
            and arrays.filters.log.events is log.events
        ):
            self.bound = BoundArrays(self._grown(arrays))

    def _log(self, owners: np.ndarray) -> Log:
        return self.history.log

    def _grown(self, arrays: RatingArrays) -> RatingArrays:
        """With the registry's arrays, and a subject's row for each that those have room for."""
        filters, users, variants = arrays.filters, self.history.log.users, self.catalogue.variants
        log, width = self._log(filters.log.users), self.basis.width
        subjects = grown(filters.subjects, len(users if self.by_item else variants))
        vectors = with_rows(filters.vectors, len(subjects))
        owner_sparse, sparse = self._features()
        owners = filters.owners._replace(sparse=owner_sparse)
        filters = filters._replace(log=log, subjects=subjects, vectors=vectors, owners=owners)
        if (len(log.events), len(log.users)) != (len(filters.hints), len(filters.first_hints)):
            filters = filters._replace(**_new_hints(log))  # they come back by themselves
        if (size := cache_size(width, len(log.users))) != len(filters.tags):
            filters = filters._replace(**new_cache(width, size))
        traits = arrays.traits._replace(encoded=with_rows(arrays.traits.encoded, len(subjects)))
        return arrays._replace(filters=filters, traits=traits, sparse=sparse, variants=variants, users=users)

    def erase_ratings(self, user: int) -> None:
        """Erase those of a user's ratings that are not in their own history."""

    def drop_users(self, rows: np.ndarray) -> None:
        self._uncache(rows)

    def drop_items(self, rows: np.ndarray) -> None:
        if self.rule:
            self.rule.drop(rows)
        self._drop_items(rows)

    def _drop_items(self, rows: np.ndarray) -> None:
        self._drop_subjects(rows)

    def redescribe_user(self, row: int) -> None:
        uncache(self.arrays.filters.tags, row)

    def redescribe_items(self, rows: np.ndarray) -> None:
        """New features count at once, or from the next refresh if histories depend on the old vector."""
        if not self.by_item:
            self._redescribe_subjects(rows)

    def _redescribe_subjects(self, rows: np.ndarray) -> None:
        self.bound.call(_redescribe, rows)

    def join_users(self, source: int, target: int) -> None:
        self._uncache(np.array([target]))
        self._cut_if_full(target)

    def item_scalings(self) -> list[Scaled]:
        traits, owners = self.arrays.traits, self.arrays.filters.owners
        return [owners.encoder] if self.by_item else [traits.encoder, traits.weighing.columns]

    def recover(self) -> None:
        for owner in np.flatnonzero(self.arrays.filters.log.users["count"] >= HISTORY).tolist():
            self._cut_if_full(owner)
        self._uncache()

    def _cut_if_full(self, owner: int) -> None:
        log = self.arrays.filters.log
        if log.users["count"][owner] >= HISTORY:
            trim_user(log, owner, self.history.clock, HISTORY_CUT)

    def _uncache(self, owners: np.ndarray | None = None) -> None:
        cached = self.arrays.filters.tags["owner"]
        cached[slice(None) if owners is None else np.isin(cached, owners)] = NOBODY

    def _drop_subjects(self, rows: np.ndarray) -> None:
        blank, arrays = np.zeros(1, SUBJECT), self.arrays
        blank["born"] = self.history.clock
        arrays.filters.subjects[rows] = blank
        arrays.filters.vectors[rows] = arrays.traits.encoded[rows] = 0
        self.power_basis[rows[rows < len(self.power_basis)]] = 0
        self._uncache()

    def saved(self) -> SavedLayout:
        arrays, filters, rows = self.arrays, self.arrays.filters, self.subject_rows
        return SavedLayout(
            subjects=filters.subjects[:rows],
            vectors=filters.vectors[:rows],
            encoder=arrays.traits.encoder,
            encoded=arrays.traits.encoded[:rows],
            effects=arrays.traits.effects,
            weighing=arrays.traits.weighing,
            encoded_changes=self.encoded_changes,
            owner_encoder=filters.owners.encoder,
            owner_effects=filters.owners.effects,
            watch=arrays.watch,
            moves=arrays.moves,
            power_basis=self.power_basis,
            scale=filters.scale,
            hyper=filters.hyper,
            tuning=self.tuning,
            tallies=arrays.tallies,
            correction_tallies=arrays.correction_tallies,
            item_histories=filters.log.users[: self.owner_rows * self.by_item],
            rule=self.rule,
        )

    def restore(self, state: State) -> None:
        saved, rows, arrays = load(SavedLayout, state), self.subject_rows, self._grown(self.arrays)
        owners = owner_traits(arrays.filters.owners.sparse, saved.owner_encoder, saved.owner_effects)
        filters = arrays.filters._replace(scale=saved.scale, hyper=saved.hyper, owners=owners)
        traits = new_traits(saved.encoder, saved.weighing, len(filters.subjects), self.basis.width)
        log = filters.log
        filters.subjects[:rows], filters.vectors[:rows] = saved.subjects, saved.vectors
        traits.encoded[:rows], traits.effects[:] = saved.encoded, saved.effects
        arrays.tallies[:], arrays.correction_tallies[:] = saved.tallies, saved.correction_tallies
        log.users[: len(saved.item_histories)] = saved.item_histories
        used = log.pool["used"].item()
        require("the power iteration", saved.power_basis.shape[1] == self.power_basis.shape[1])
        require_within("lengths of histories", log.users["count"], HISTORY)
        require_within("links between ratings", log.users["newest"], used)
        require_within("rows of ratings", log.events["subject"][: used + 1], rows - 1)
        require_within("parents", saved.subjects["parent"], rows - 1)
        arrays = arrays._replace(filters=filters, traits=traits, watch=saved.watch, moves=saved.moves)
        saved.tuning.write_settings(arrays, self.basis)
        self.tuning, self.encoded_changes = saved.tuning, saved.encoded_changes
        self.power_basis = saved.power_basis
        self.rule = self.rule and saved.rule and type(self.rule)(saved.rule.levels, saved.rule.sums)
        self.bound = BoundArrays(arrays)


def with_rows(matrix: np.ndarray, rows: int) -> np.ndarray:
    """`matrix`, or an aligned copy that is padded with zeros to `rows` rows."""
    if len(matrix) >= rows:
        return matrix
    longer = aligned_zeros(rows, matrix.shape[1])
    longer[: len(matrix)] = matrix
    return longer


def new_traits(encoder: Encoder, weighing: Weighing, rows: int, width: int) -> Traits:
    count = len(encoder.base)
    encoded, effects = aligned_zeros(rows, count), aligned_zeros(count, width)
    return Traits(encoder, encoded, effects, weighing, scratch=np.zeros(count))


def owner_traits(sparse: Sparse, encoder: Encoder, effects: np.ndarray) -> OwnerTraits:
    aligned = aligned_zeros(len(encoder.base), effects.shape[1])
    aligned[:] = effects
    return OwnerTraits(sparse, encoder, aligned, scratch=np.zeros(len(aligned)))


def _new_hints(log: Log) -> State:
    first = np.zeros((len(log.users), LOOKAHEAD), np.int32)
    return {"hints": np.zeros(len(log.events), np.int32), "first_hints": first}
