"""What is known of the population: its clusters, how users vary around them, and the priors' scales."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.cache import EXTRA, HELD_EFFECTS, MOST_CLUSTERS, Prior, width_for
from streampref.choices.kernels.likelihoods import Ties
from streampref.choices.priors import BROAD, IDENTITY, KINDS, PERSONAL, TIGHT, Scales
from streampref.core.codec import Float64, Int64, require, require_within
from streampref.core.jit.simd import aligned_zeros


@dataclass(frozen=True)
class Population:
    """`utility = offset[item] + vector(item) @ (means[cluster] + root @ normal) + item_effect`."""

    kinds: Annotated[Int64, "dims"]
    means: Annotated[Float64, "clusters, dims"]
    covariances: Annotated[Float64, "clusters, dims, dims"]  # of those means
    shares: Annotated[Float64, "clusters"]
    root: Annotated[Float64, "dims, dims"]  # root @ root.T is the covariance of users within a cluster
    mean_by_trait: Annotated[Float64, "traits, dims"]
    share_by_trait: Annotated[Float64, "traits, clusters"]
    relevances: Annotated[Float64, "dims"]  # factors on the personal variances, one for each feature
    shown_mean: Annotated[Float64, "dims"]  # of the vectors in the window
    shown_spread: Annotated[Float64, "dims, dims"]  # their covariance
    variances: Annotated[Float64, "3, 5"] = field(default_factory=BROAD.kernels.copy)  # by level and kind
    item_effect: float = BROAD.item_effect  # these three are variances too
    offset: float = BROAD.offset
    trait: float = priors.USUAL_TRAIT
    tie_width: float = 0.0
    tie_lapse: float = 0.0
    tight: bool = False

    @classmethod
    def blank(cls) -> Self:
        empty = np.zeros((0, 0))
        return cls(
            kinds=np.zeros(0, np.int64),
            means=np.zeros((1, 0)),
            covariances=empty[None],
            shares=np.ones(1),
            root=empty,
            mean_by_trait=empty,
            share_by_trait=np.zeros((0, 1)),
            relevances=np.zeros(0),
            shown_mean=np.zeros(0),
            shown_spread=empty,
        )

    def validate(self) -> None:
        require("clusters", 0 < self.clusters <= MOST_CLUSTERS)
        require_within("kernels", self.kinds, KINDS - 1)

    @property
    def dims(self) -> int:
        return len(self.kinds)

    @property
    def clusters(self) -> int:
        return len(self.shares)

    @property
    def usual(self) -> Scales:
        return TIGHT if self.tight else BROAD

    @property
    def mean(self) -> np.ndarray:
        return self.shares @ self.means

    def prior_variances(self, level: int) -> np.ndarray:
        """(dims,)"""
        return self.variances[level, self.kinds] * (self.relevances if level == PERSONAL else 1)

    def by_kind(self, values: np.ndarray) -> np.ndarray:
        """(kinds,) the mean of values (dims,) over the coordinates of each kind."""
        return np.bincount(self.kinds, values, KINDS) / np.bincount(self.kinds, minlength=KINDS).clip(1)

    def spread(self) -> np.ndarray:
        """The Cholesky factor of a stranger's covariance within a cluster.

        The error in the cluster's mean is shared by all of one user's choices, as their own deviation is.
        """
        covariance = self.root @ self.root.T + (self.shares[:, None, None] * self.covariances).sum(0)
        return np.linalg.cholesky(np.asarray_chkfinite(covariance) + 1e-9 * np.eye(self.dims))

    def restarted(self, tight: bool) -> Self:
        """With nothing learned of how users vary."""
        scales = TIGHT if tight else BROAD
        root = np.diag(np.sqrt(scales.kernels[PERSONAL, self.kinds]))
        variances = scales.kernels.copy()
        blank = replace(self, tight=tight, relevances=np.ones(self.dims))
        return replace(blank, variances=variances, item_effect=scales.item_effect, root=root)

    def without_variation(self) -> Self:
        """Everyone is alike. An `item_effect` of zero marks this, and variation is then not fitted."""
        variances = BROAD.kernels * [[1], [1], [priors.POOLED_VARIATION]]
        root = np.diag(np.sqrt(variances[PERSONAL, self.kinds]))
        return replace(self, tight=False, variances=variances, item_effect=0.0, root=root)

    def only(self, clusters: np.ndarray) -> Self:
        return replace(
            self,
            means=self.means[clusters],
            covariances=self.covariances[clusters],
            shares=self.shares[clusters] / self.shares[clusters].sum(),
            share_by_trait=self.share_by_trait[:, clusters],
        )

    def as_prior(self, unroot: np.ndarray, by_margin: bool) -> Prior:
        """The filter's prior for item vectors multiplied by the inverse of `unroot`."""
        dims, width = self.dims, width_for(self.dims)
        means = aligned_zeros(self.clusters + 1, width)
        means[:-1, :dims] = self.means @ unroot.T
        # Someone whose taste has changed may now be like anyone, anyone's opposite, or no one so far.
        strengths = self.by_kind(self.shares @ np.square(self.means)) + BROAD.kernels[PERSONAL]
        strengths[IDENTITY] += 4 * self.offset
        wide = aligned_zeros(width, width)
        wide[:] = np.eye(width, dtype=np.float32) + (means[:-1].T * self.shares) @ means[:-1] / 2
        wide[:dims, :dims] += unroot * strengths[self.kinds] @ unroot.T / 2
        wide[:] = (wide + wide.T) / 2  # to the bit, as the shelf keeps one triangle
        wide[dims + EXTRA :] = 0
        effects = np.arange(dims, dims + HELD_EFFECTS)
        wide[effects, effects] = 1 + (BROAD.item_effect + 2 * self.offset) / (self.item_effect + 1e-3)
        by_trait = aligned_zeros(len(self.mean_by_trait), width)
        by_trait[:, :dims] = self.mean_by_trait @ unroot.T
        share_by_trait = np.zeros((len(by_trait), self.clusters + 1))
        share_by_trait[:, :-1] = self.share_by_trait
        shares = np.append(self.shares, priors.CHANGED_SHARE)
        uncertainties = aligned_zeros(self.clusters if by_margin else 0, width, width)
        if by_margin:
            uncertainties[:, :dims, :dims] = unroot @ self.covariances @ unroot.T
        return Prior(
            means=means,
            shares=shares,
            wide=wide,
            mean_by_trait=by_trait,
            share_by_trait=share_by_trait,
            uncertainties=uncertainties,
            dims=dims,
            item_effect=self.item_effect**0.5,
            ties=Ties(float(self.tie_width), float(self.tie_lapse)),
        )
