"""The records and the memory of users' filters. `filter` says what the numbers mean."""

from typing import NamedTuple

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import SITE, Ties
from streampref.core.jit import subkernel
from streampref.core.jit.simd import aligned_zeros, padded

HELD_EFFECTS = 14
EXTRA = HELD_EFFECTS + 2
"""The coordinates beyond the taste: item effects, then two noises."""
MOST_ROWS = 16
MOST_CLUSTERS = 16
MOST_WIDTH = 96
UNASSIGNED = VARIED = -1
STRANGER, OWN = range(2)
"""The slots."""
HISTORY = 256
"""The most comparisons that one filter absorbs."""

# Offsets, in vectors, within one component's memory. Only the first component's SHOWN is used.
MEAN, KNOWN, SHOWN, FIRST_ROW, BASE = 0, 1, 2, 3, 3 + MOST_ROWS

SLOT = np.dtype(
    [
        ("user", "i8"),  # these four say whose filter this is, and whether it is up to date
        ("time", "i8"),
        ("assigned", "i8"),
        ("replayed", "i8"),
        ("length", "i8"),  # comparisons absorbed: those replayed, less any of evicted items
        ("pairs", "i8"),  # those of them whose vectors are summed in SHOWN
        ("opened", "i8"),  # item effect coordinates handed out so far
        ("winner_noise", "i8"),
        ("reach", "i8"),  # the comparison at hand is zero from this coordinate on
        ("site", "i8"),  # how many of an answer's `sites` have been absorbed
        ("sites", "i8"),
        ("weight", "f8"),  # that all the user's answers have; 0 if there are none, or VARIED
        ("sampled", "?"),  # it is a sampling weight, so each answer counts once
        ("membership", "f8", (MOST_CLUSTERS + 1,)),
        ("held", "i4", (HELD_EFFECTS,)),
    ]
)
STEP = np.dtype(
    [(name, "f8") for name in ("mean", "variance", "slope", "curvature", "effect_square", "effect_known")]
)
"""The last two are sums over the item effects that have been let go, from which their variance is learned."""
LINK = np.dtype(
    [(name, "i8") for name in ("a", "b", "key_a", "key_b", "winner", "loser")]
    + [(name, "f8") for name in ("shift", "winner_precision", "winner_pull", "loser_precision", "loser_pull")]
)
"""A comparison within an answer, and its messages to its alternatives. A pull is precision times mean."""
ALTERNATIVE = np.dtype(
    [("variant", "i8")]
    + [(name, "f8") for name in ("offset_variance", "mean", "variance", "precision", "pull")]
)
"""An alternative's noisy utility before an answer, and then after it."""


class Prior(NamedTuple):
    """What is known of a user before their choices, in whitened coordinates."""

    means: np.ndarray  # (components, width) float32
    shares: np.ndarray  # (components,)
    wide: np.ndarray  # (width, width) float32, the last component's covariance
    mean_by_trait: np.ndarray  # (traits, width) float32
    share_by_trait: np.ndarray  # (traits, components)
    uncertainties: (
        np.ndarray
    )  # (clusters, width, width) float32 covariances of the means, for the margin rule only
    dims: int
    item_effect: float  # standard deviation
    ties: Ties


class FilterCache(NamedTuple):
    """A stranger's filter, the latest user's, and the working of the comparison at hand."""

    slots: np.ndarray  # (2,) SLOT
    memory: np.ndarray  # flat float32: (2, components, BASE + width, width)
    x: np.ndarray  # (width,) float32: the comparison as a linear function of the state
    gains: np.ndarray  # (components, width) float32: covariance times x
    steps: np.ndarray  # (components,) STEP
    overlaps: np.ndarray  # (MOST_ROWS,) float32: a covariance's rows times x
    opened: np.ndarray  # (2,) the coordinates that the last `absorb` reset, or -1
    noise_opened: np.ndarray  # (2,) the same for the noise coordinates
    margins: np.ndarray  # (clusters,)
    path: np.ndarray  # (MOST_RANKED,) LINK; this and the rest are for `propagation`
    alternatives: np.ndarray  # (MOST_RANKED,) ALTERNATIVE
    sites: np.ndarray  # (components, MOST_RANKED) SITE
    path_xs: np.ndarray  # (MOST_DENSE, width) float32
    gap_covariances: np.ndarray  # (components, MOST_DENSE, MOST_DENSE)
    gap_column: np.ndarray  # (MOST_DENSE,)


def width_for(dims: int) -> int:
    assert dims + EXTRA <= MOST_WIDTH
    return padded(dims + EXTRA)


def slot_size(prior: Prior) -> int:
    components, width = prior.means.shape
    return components * (BASE + width) * width


def new_cache(prior: Prior) -> FilterCache:
    components, width = prior.means.shape
    return FilterCache(
        slots=np.zeros(2, SLOT),
        memory=aligned_zeros(2 * slot_size(prior)),
        x=aligned_zeros(width),
        gains=aligned_zeros(components, width),
        steps=np.zeros(components, STEP),
        overlaps=np.zeros(MOST_ROWS, np.float32),
        opened=np.zeros(2, np.int64),
        noise_opened=np.zeros(2, np.int64),
        margins=np.zeros(components - 1),
        path=np.zeros(priors.MOST_RANKED, LINK),
        alternatives=np.zeros(priors.MOST_RANKED, ALTERNATIVE),
        sites=np.zeros((components, priors.MOST_RANKED), SITE),
        path_xs=aligned_zeros(priors.MOST_DENSE, width),
        gap_covariances=np.zeros((components, priors.MOST_DENSE, priors.MOST_DENSE)),
        gap_column=np.zeros(priors.MOST_DENSE),
    )


@subkernel
def shape_of(prior: Prior) -> tuple[int, int]:
    """Components and width. Stating the bound keeps the compiler from unrolling loops for longer vectors."""
    return len(prior.means), min(prior.means.shape[1], MOST_WIDTH)


@subkernel
def size_of(prior: Prior) -> int:
    """The coordinates of a state, without those that pad it to its width."""
    return min(prior.dims + EXTRA, MOST_WIDTH)


@subkernel
def has_base(prior: Prior, length: int, component: int) -> bool:
    """Whether a covariance is kept whole."""
    return length >= MOST_ROWS or component == len(prior.means) - 1


@subkernel
def place_of(prior: Prior, slot: int, component: int) -> int:
    """The mask changes no value. It keeps the compiler from stepping dozens of addresses with `component`."""
    components, width = shape_of(prior)
    return (slot * components + component) * (BASE + width) * width & 0xFFFFFFF
