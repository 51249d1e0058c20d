"""What is known of the population: its clusters, how users vary around them, and the priors' scales."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streampref.choices.filter import Prior, width_for
from streampref.core.lanes import aligned_zeros
from streampref.core.types import State

LINEAR, SMOOTH, IDENTITY, FACTORS, QUALITY = range(5)
"""The kinds of coordinate in an item's vector: one for each kernel."""

COMMON, BETWEEN, PERSONAL = range(3)
"""The levels of the hierarchy: shared by everyone, by a cluster, or by no one."""

DEFAULT_VARIANCES = np.array(
    [
        [4.0, 0.8, 0.3, 0.3, 0.3],
        [6.0, 0.3, 0.2, 1.0, 0.05],
        [3.0, 0.6, 0.45, 0.3, 0.05],
    ]
)
"""(levels, kinds), in units of the noise of one choice. They are where self-tuning starts."""
DEFAULT_QUIRK = 0.45
DEFAULT_OFFSET = 0.3
DEFAULT_TRAIT = 0.03

_CHANGED_SHARE = 0.2


@dataclass(frozen=True)
class Population:
    """`utility(user, item) = offset[item] + vector(item) @ (means[cluster] + root @ normal) + quirk`."""

    kinds: np.ndarray  # (dims,)
    means: np.ndarray  # (clusters, dims)
    covariances: np.ndarray  # (clusters, dims, dims) of those means
    shares: np.ndarray  # (clusters,)
    root: np.ndarray  # (dims, dims); root @ root.T is the covariance of users within a cluster
    mean_by_trait: np.ndarray  # (traits, dims)
    share_by_trait: np.ndarray  # (traits, clusters)
    split_precision: np.ndarray  # (dims, dims) of what could be moved between the means and the offsets
    variances: np.ndarray  # (levels, kinds)
    quirk: float = DEFAULT_QUIRK  # these three are variances
    offset: float = DEFAULT_OFFSET
    trait: float = DEFAULT_TRAIT
    tie_width: float = 0.0

    @classmethod
    def blank(cls) -> Self:
        empty = np.zeros((0, 0))
        return cls(
            np.zeros(0, np.int64), np.zeros((1, 0)), empty[None], np.ones(1), empty, empty, np.zeros((0, 1)), empty, DEFAULT_VARIANCES
        )

    @property
    def dims(self) -> int:
        return len(self.kinds)

    @property
    def clusters(self) -> int:
        return len(self.shares)

    @property
    def mean(self) -> np.ndarray:
        return self.shares @ self.means

    def prior_variances(self, level: int) -> np.ndarray:
        """(dims,)"""
        return self.variances[level, self.kinds]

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
        # Someone whose taste has changed may now be like anyone, or like anyone's opposite.
        wide = aligned_zeros(width, width)
        wide[:] = np.eye(width, dtype=np.float32) + (means[:-1].T * self.shares) @ means[:-1]
        by_trait = aligned_zeros(len(self.mean_by_trait), width)
        by_trait[:, :dims] = self.mean_by_trait @ unroot.T
        share_by_trait = np.zeros((len(by_trait), self.clusters + 1))
        share_by_trait[:, :-1] = self.share_by_trait
        shares = np.append(self.shares, _CHANGED_SHARE)
        doubts = aligned_zeros(self.clusters if by_margin else 0, width, width)
        if by_margin:
            doubts[:, :dims, :dims] = unroot @ self.covariances @ unroot.T
        return Prior(means, shares, wide, by_trait, share_by_trait, doubts, dims, self.quirk**0.5, float(self.tie_width))

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)
