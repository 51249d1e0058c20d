"""Predictions that a context has shifted."""

import numpy as np

from streampref.core.jit import kernel
from streampref.items.store import Sparse
from streampref.ratings.kernels.arrays import RatingArrays
from streampref.ratings.kernels.filter import load_filter
from streampref.ratings.kernels.predict import locate, on_scale, predicted


@kernel
def score_shifted(
    arrays: RatingArrays,
    user: int,
    items: np.ndarray,
    unseen: Sparse,
    shifts: np.ndarray,
    clip: bool,
    out: np.ndarray,
) -> None:
    """`score_many` for one user, with shifts (n,) in standard deviations of the ratings.

    out (2, n) is overwritten with the ratings, and with each one's change for a shift of one.
    """
    filters, last, slot = arrays.filters, -1, 0
    for index in range(len(items)):
        owner, parent = locate(arrays, user, items[index], unseen, index)
        if owner != last:
            last, slot = owner, load_filter(filters, owner, True)
        fields, tag, subject = filters.scale.fields[0], filters.tags[slot], filters.subjects[parent]
        centre = on_scale(fields, tag, subject, 0.0, False)
        unit = on_scale(fields, tag, subject, 1.0, False) - centre
        plain = (
            (predicted(arrays, owner, slot, filters.vector, parent, False) - centre) / unit if unit else 0.0
        )
        out[0, index], out[1, index] = on_scale(fields, tag, subject, plain + shifts[index], clip), unit
