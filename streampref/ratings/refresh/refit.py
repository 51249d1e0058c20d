"""A refresh, in slices: sweep the histories, encode the features, and fit new vectors.

Until it is installed, ratings go on being predicted and learned with the old vectors.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from streampref.core.codec import dump, load, require
from streampref.core.jit.simd import aligned_zeros, padded
from streampref.core.refresher import Job, one_thread
from streampref.core.types import State
from streampref.items.features import Encoder, empty_encoder, encode, fit_encoder, owners_of
from streampref.items.names import Names
from streampref.items.store import Sparse, lengths_of, take
from streampref.ratings import priors
from streampref.ratings.kernels.arrays import PRIOR
from streampref.ratings.layout import Layout, with_rows
from streampref.ratings.refresh.fit import Fit, Measured, Progress, fit_vectors
from streampref.ratings.refresh.owners import new_sums
from streampref.ratings.refresh.sweep import Sums, sweep, window_start
from streampref.ratings.refresh.weighing import Described


@dataclass
class Refit:
    layout: Layout
    progress: Progress
    job: Job[Measured, Fit] | None = None

    @classmethod
    def begin(cls, layout: Layout, window: int | None, seed: list[int]) -> Self:
        arrays, rows, changes = layout.arrays, layout.subject_rows, layout.subject_features.changes
        if changes == layout.encoded_changes:
            encoder, encoded = arrays.traits.encoder, arrays.traits.encoded[:rows].copy()
            unencoded = np.flatnonzero(arrays.filters.subjects["parent"][:rows] == 0)
        else:
            encoder = _fit_encoder(arrays.sparse, rows, priors.MOST_TRAITS, layout.subject_features.names)
            encoded, unencoded = np.zeros((rows, len(encoder.base)), np.float32), np.arange(rows)
        layout.power_basis = with_rows(layout.power_basis, rows)
        # Always anew, so that nothing of a forgotten user's features stays in it.
        owner_encoder = _fit_encoder(
            arrays.filters.owners.sparse,
            layout.owner_rows,
            priors.MOST_OWNER_TRAITS,
            layout.user_features.names,
        )
        progress = Progress(
            began=layout.history.clock,
            seed=seed,
            since=window_start(arrays.filters.log.users[: layout.owner_rows], layout.history.clock, window),
            owner=1,
            owners=layout.owner_rows,
            changes=changes,
            sums=Sums(
                products=aligned_zeros(rows, layout.power_basis.shape[1]),
                newton=aligned_zeros(rows, 2, padded(layout.basis.liked.stop)),
                counts=np.zeros(rows, np.float32),
                biases=np.zeros((rows, 2)),
                owners=new_sums(owner_encoder, layout.basis.width),
            ),
            encoder=encoder,
            encoded=encoded,
            unencoded=unencoded if encoded.size else unencoded[:0],
        )
        return cls(layout, progress)

    def advance(self, budget: float) -> Fit | None:
        """Work for about `budget` nominal microseconds. Returns the fit once there is one."""
        if self.job is None:
            budget = self._encode(self._sweep(budget))
            if budget <= 0:
                return None
            self.job = self._fit(self._measured())
        return self.job.advance(budget)

    def surviving(self, parents: np.ndarray) -> np.ndarray:
        """`parents`, with 0 for the rows that have changed hands since the refresh began."""
        old = self.layout.arrays.filters.subjects["born"][: len(parents)] < max(self.progress.began, 1)
        parents = np.where(old & (parents < len(parents)), parents, 0)
        return parents * old[parents]

    def _sweep(self, budget: float) -> float:
        at, layout = self.progress, self.layout
        if at.owner >= at.owners:
            return budget
        cost = priors.RATING_COST * layout.basis.width**2
        ratings = int(budget / cost) + 1
        at.owner, left = layout.bound.call(
            sweep, at.owner, at.owners, at.since, ratings, layout.power_basis, at.sums
        )
        return left * cost

    def _encode(self, budget: float) -> float:
        progress, sparse = self.progress, self.layout.arrays.sparse
        if budget <= 0 or not len(progress.unencoded):
            return budget
        costs = np.cumsum(lengths_of(sparse.spans[progress.unencoded]) + 1) * priors.ENTRY_COST
        rows, progress.unencoded = np.split(progress.unencoded, [np.searchsorted(costs, budget) + 1])
        progress.encoded[rows] = encode(progress.encoder, sparse, rows)
        return budget - costs[len(rows) - 1]

    def _measured(self) -> Measured:
        filters, rows = self.layout.arrays.filters, len(self.progress.sums.counts)
        subjects = filters.subjects[:rows]
        parents, current = (column[:rows] for column in self.layout.subject_parents())
        parents = self.surviving(parents)
        current = np.where((current < rows) & (parents > 0), current, parents)
        rated = np.where(subjects["parent"][current] > 0, current, subjects["parent"])
        sums, precision, evidence = self.progress.sums, subjects["precision"], subjects["evidence"]
        if filters.hyper["unordered"][0] or filters.hyper["remeasure"][0]:
            # The stream's own measurements stand in only for the ratings that the sweep did not meet.
            missed = (1 - sums.counts / np.maximum(subjects["count"], 1)).clip(0)[parents]
            precision = missed * precision + sums.biases[:, 0]
            evidence = missed * evidence + sums.biases[:, 1]
        known = (parents > 0) & ~subjects["apart"]
        return Measured(
            parents=parents,
            current=current,
            liked=filters.vectors[rated, self.layout.basis.liked],
            ratings=subjects["count"] * (parents > 0),
            precision=precision * known,
            evidence=evidence * known,
            vectors=filters.vectors[: rows if len(sums.owners.gram) else 0].copy(),
            variances=filters.per_term[PRIOR].copy(),
            described=self._described(rows),
            bias_variance=filters.hyper["bias_variance"].item(),
        )

    def _described(self, rows: int) -> Described | None:
        """Unless the traits hold all the features. No entry is ever overwritten, so none is copied."""
        store, (keys, *_, base) = self.layout.subject_features, self.progress.encoder
        if len(base) < priors.MOST_TRAITS and len(keys) < priors.MOST_TRAITS:
            return None
        return Described(store.sparse.of(np.arange(rows)), owners_of(store.names))

    def _fit(self, measured: Measured, parts: int = 0) -> Job[Measured, Fit]:
        return Job(partial(fit_vectors, self.layout.basis, self.progress), measured, parts)

    def to_state(self) -> State:
        job = None
        if self.job:
            inputs = self.job.inputs
            if found := inputs.described:  # without the entries of other rows
                packed = take(found.sparse, np.arange(len(inputs.parents)))
                inputs = inputs._replace(described=found._replace(sparse=packed))
            job = {"inputs": dump(inputs), "parts": self.job.parts}
        return {"progress": dump(self.progress), "job": job}

    @classmethod
    def from_state(cls, layout: Layout, state: State) -> Self:
        refit = cls(layout, progress := load(Progress, state["progress"]))
        sums, widths = progress.sums, (layout.power_basis.shape[1], padded(layout.basis.liked.stop))
        require("a refresh's sums", (sums.products.shape[1], sums.newton.shape[2]) == widths)
        shape = len(sums.owners.encoder.base), layout.basis.width
        require("a refresh's sums by owner", sums.owners.gradient.shape == shape)
        require("a refresh's rows", len(sums.counts) <= min(len(layout.power_basis), layout.subject_rows))
        require("a refresh's place", 0 < progress.owner <= progress.owners <= layout.owner_rows)
        if job := state["job"]:
            refit.job = refit._fit(load(Measured, job["inputs"]), int(job["parts"]))
            require("a fit's rows", len(refit.job.inputs.parents) == len(sums.counts))
        return refit


def _fit_encoder(sparse: Sparse, rows: int, most: int, names: Names) -> Encoder:
    lengths = lengths_of(sparse.spans[:rows])
    described = np.flatnonzero(lengths)
    if not len(described):
        return empty_encoder()
    stride = 1 + max(len(described) // priors.SAMPLE_ROWS, lengths.sum() // priors.SAMPLE_ENTRIES)
    with one_thread():
        return fit_encoder(take(sparse, described[::stride]), most, owners_of(names))
