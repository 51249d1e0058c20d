"""A subject's vector and bias."""

from typing import Any

import numpy as np

from streampref.core.jit import kernel, subkernel
from streampref.core.jit.simd import LANES, broadcast, load, store
from streampref.items.features import encode_row
from streampref.items.store import Sparse
from streampref.items.weights import weigh_row
from streampref.ratings import priors
from streampref.ratings.basis import BIAS
from streampref.ratings.kernels.arrays import Filters, Traits, Weighing


@subkernel
def bias_variance(hyper: np.ndarray, parent: np.void) -> float:
    return 1 / (1 / hyper[0].bias_variance + parent["total_precision"])


@subkernel
def _weighed(weighing: Weighing, sparse: Sparse, row: int) -> float:
    if len(weighing.weights) == 0 or sparse.spans[row].stop == 0:
        return 0.0
    return weigh_row(weighing.columns, weighing.weights, sparse, row)[0] - weighing.centre[0]


@kernel
def weigh_rows(weighing: Weighing, sparse: Sparse, rows: np.ndarray, out: np.ndarray) -> None:
    """Overwrite these `rows` of `out`."""
    for row in rows:
        out[row] = _weighed(weighing, sparse, row)


@kernel
def derive_vector(filters: Filters, traits: Traits, parent: int, sparse: Sparse, row: int) -> float:
    """Overwrite `filters.vector` and `traits.scratch` for a subject without a vector. Returns its `weighed`.

    It is its parent's vector, or the unknown subject's, moved by the features in `row` of `sparse`.
    """
    base, width = max(filters.subjects[parent].parent, 0), len(filters.vector)
    if len(traits.scratch):
        encode_row(traits.encoder, sparse, row, traits.scratch)
    for block in range(0, width, LANES):
        values = load(filters.vectors, base * width + block)
        for trait in range(len(traits.scratch)):
            change = np.float32(traits.scratch[trait]) - traits.encoded[base, trait]
            values += broadcast(change) * load(traits.effects, trait * width + block)
        store(filters.vector, block, values)
    weighed = np.float32(_weighed(traits.weighing, sparse, row))
    filters.vector[BIAS] += weighed - filters.subjects[base].weighed
    return np.float64(weighed)


@subkernel
def load_vector(filters: Filters, traits: Traits, sparse: Sparse, subject: int, parent: int) -> None:
    """Overwrite `filters.vector` with the subject's vector."""
    if subject == 0 or filters.subjects[subject].parent:
        for block in range(0, len(filters.vector), LANES):
            store(filters.vector, block, load(filters.vectors[subject], block))
    else:
        derive_vector(filters, traits, parent, sparse, subject)


@kernel
def assign_vector(filters: Filters, traits: Traits, sparse: Sparse, subject: int, parent: int) -> None:
    """Give a subject the vector that it keeps until the next refresh."""
    filters.subjects[subject].weighed = derive_vector(filters, traits, parent, sparse, subject)
    for block in range(0, len(filters.vector), LANES):
        store(filters.vectors[subject], block, load(filters.vector, block))
    for trait in range(len(traits.scratch)):
        traits.encoded[subject, trait] = traits.scratch[trait]
    filters.subjects[subject].parent, filters.subjects[subject].apart = parent, filters.subjects[parent].apart
    filters.subjects[subject].uncertainty = bias_variance(filters.hyper, filters.subjects[parent])


@subkernel
def measure_bias(hyper: np.ndarray, row: Any, shared: Any, bias: float, error: float, noise: float) -> None:
    """A scalar Kalman step: a rating was `error` above what `bias` and the owner's polynomial gave.

    `row` is the subject's record, and `shared` its parent's.
    """
    row.precision += 1 / noise
    row.evidence += (bias + error) / noise
    shared.total_precision += 1 / noise
    shared.unshared_precision += 1 / noise
    shared.unshared_evidence += (bias + error) / noise
    shared.count += 1
    step = error / noise * bias_variance(hyper, shared)
    shared.offset += step
    shared.shift += step
    shared.surprise += priors.SURPRISE_RATE * (error - shared.surprise)
