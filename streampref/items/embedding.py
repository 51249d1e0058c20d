"""Items as short vectors whose dot products are kernels.

A vector is made of blocks, one for each kernel, so that a kernel's weight is the prior variance of
its block. Linear: the standardised features. Smooth: a Nyström approximation of the RBF kernel
`exp(-|x - x'|^2 / 2)` on them. The rest is a table by item, which the learner supplies.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.codec import Float32, Float64, Int32, require, require_within
from streampref.core.jit import kernel
from streampref.items.features import (
    Encoder,
    Owners,
    empty_encoder,
    encode,
    encode_row,
    fit_encoder_with_share,
)
from streampref.items.store import Sparse

MOST_LINEAR = 32
MOST_SMOOTH = 12
_LANDMARKS = 48


class Embedding(NamedTuple):
    encoder: Encoder
    landmarks: Annotated[Float64, "landmarks, linear"]
    smooth: Annotated[Float64, "landmarks, smooth"]  # maps kernel values to the smooth block
    trend: Annotated[Float64, "linear, smooth"]  # the linear part of that block, which is taken out
    table: Annotated[Float32, "places, columns"]  # row 0 is for all the items that have no other
    places: Annotated[Int32, "item_rows"]  # each item's row of the table
    singled: int  # rows 1 to this are of items that have a column to themselves

    def validate(self) -> None:
        require("landmarks", self.landmarks.shape[1] == len(self.encoder.base))
        require_within("places of items", self.places, len(self.table) - 1)


def dims_of(embedding: Embedding) -> int:
    return len(embedding.encoder.base) + embedding.smooth.shape[1] + embedding.table.shape[1]


@kernel
def place_in_table(embedding: Embedding, item_row: int) -> int:
    return embedding.places[item_row] if item_row < len(embedding.places) else 0


@kernel
def embed_row(embedding: Embedding, sparse: Sparse, row: int, item_row: int, out: np.ndarray) -> None:
    """out (at least dims,) is overwritten."""
    encode_row(embedding.encoder, sparse, row, out)
    linear, smooth = len(embedding.encoder.base), embedding.smooth.shape[1]
    point, block, marks, weights = out[:linear], out[linear:], embedding.landmarks, embedding.smooth
    for j in range(smooth):
        trend = 0.0
        for k in range(linear):
            trend -= point[k] * embedding.trend[k, j]
        block[j] = trend
    # Four landmarks at a time, so that their sums do not wait for each other. Any past the last weigh 0.
    last = len(marks) - 1
    for mark in range(0, len(marks), 4):
        a, b, c, d = mark, min(mark + 1, last), min(mark + 2, last), min(mark + 3, last)
        to_a = to_b = to_c = to_d = 0.0
        for j in range(linear):
            to_a, to_b = to_a + (point[j] - marks[a, j]) ** 2, to_b + (point[j] - marks[b, j]) ** 2
            to_c, to_d = to_c + (point[j] - marks[c, j]) ** 2, to_d + (point[j] - marks[d, j]) ** 2
        near_a, near_b = math.exp(-0.5 * to_a), math.exp(-0.5 * to_b) * (b > a)
        near_c, near_d = math.exp(-0.5 * to_c) * (c > b), math.exp(-0.5 * to_d) * (d > c)
        by_a, by_b, by_c, by_d = weights[a], weights[b], weights[c], weights[d]
        for j in range(smooth):
            block[j] = block[j] + near_a * by_a[j] + near_b * by_b[j] + near_c * by_c[j] + near_d * by_d[j]
    place = place_in_table(embedding, item_row)
    for j in range(embedding.table.shape[1]):
        out[linear + smooth + j] = embedding.table[place, j]


@kernel
def _embed_rows(embedding: Embedding, sparse: Sparse, item_rows: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(item_rows)):
        embed_row(embedding, sparse, row, item_rows[row], out[row])


def embed(embedding: Embedding, sparse: Sparse, item_rows: np.ndarray) -> np.ndarray:
    """(rows, dims) vectors of all the rows of `sparse`."""
    out = np.empty((len(item_rows), dims_of(embedding)))
    _embed_rows(embedding, sparse, np.ascontiguousarray(item_rows, np.int64), out)
    return out


def is_singled(embedding: Embedding, item_rows: np.ndarray) -> np.ndarray:
    places = np.append(embedding.places, 0)[np.minimum(item_rows, len(embedding.places))]
    return (places > 0) & (places <= embedding.singled)


def empty_embedding() -> Embedding:
    nothing, table = np.zeros((0, 0)), np.zeros((1, 0), np.float32)
    return Embedding(empty_encoder(), nothing, nothing, nothing, table, np.zeros(0, np.int32), 0)


def fit_kernels(sample: Sparse, random: np.random.Generator, owners: Owners | None = None) -> Embedding:
    """The linear and the smooth block, fitted to a packed sample of rows, with an empty table."""
    encoder, share = fit_encoder_with_share(sample, MOST_LINEAR, owners)
    if not len(encoder.base):
        return empty_embedding()
    # A few components of many columns must not claim the prior variance of them all.
    encoder = Encoder(*encoder[:2], *(part * share**0.5 for part in encoder[2:]))
    points = encode(encoder, sample)
    landmarks = points[random.permutation(len(points))[:_LANDMARKS]]
    values, vectors = np.linalg.eigh(_rbf(landmarks, landmarks))
    whiten = vectors[:, values > 1e-4] / np.sqrt(values[values > 1e-4])
    # Only differences between items matter, and the linear block already has the linear ones.
    features = _rbf(points, landmarks) @ whiten
    features -= features.mean(0)
    trend = np.linalg.solve(points.T @ points + 1e-4 * np.eye(points.shape[1]), points.T @ features)
    features -= points @ trend
    spreads, axes = np.linalg.eigh(features.T @ features / len(points))
    axes = np.ascontiguousarray(axes[:, spreads > 1e-4][:, ::-1][:, :MOST_SMOOTH])
    smooth, trend = whiten @ axes, trend @ axes
    return empty_embedding()._replace(encoder=encoder, landmarks=landmarks, smooth=smooth, trend=trend)


def _rbf(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.exp(left @ right.T - 0.5 * np.square(left).sum(1)[:, None] - 0.5 * np.square(right).sum(1))
