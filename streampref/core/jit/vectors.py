"""Arithmetic on stretches of flat float32 arrays, whose width is a whole number of machine vectors."""

import numpy as np

from streampref.core.jit.compiling import subkernel
from streampref.core.jit.simd import LANES, broadcast, lane_sum, load, store


@subkernel
def dot(left: np.ndarray, left_at: int, right: np.ndarray, right_at: int, width: int) -> float:
    sums = broadcast(0.0)
    for k in range(0, width, LANES):
        sums += load(left, left_at + k) * load(right, right_at + k)
    return lane_sum(sums)


@subkernel
def add_scaled(
    target: np.ndarray, at: int, scale: float, source: np.ndarray, source_at: int, width: int
) -> None:
    factor = broadcast(scale)
    for k in range(0, width, LANES):
        store(target, at + k, load(target, at + k) + factor * load(source, source_at + k))
