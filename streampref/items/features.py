"""Sparse features of any scale as short, standardised vectors."""

from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.codec import Float64, Int64
from streampref.core.jit import kernel, subkernel
from streampref.items.names import Name, Names, key_of
from streampref.items.store import Sparse, in_full, next_entry

_MOST_COLUMNS = 1024
_FENCE = 10.0
"""Values are clipped this many typical deviations from the median, so that a wild one does no harm.

A feature with a long tail gets more room.
"""
_WILD = 100.0
"""A value this many times the fenced range from the mean is a mistake, and counts as the mean."""
_FEW_ROWS = 32
"""Among more rows than this, a label that only one row has says nothing about any other."""
_LIST_VARIANCE = 8.0
"""An embedding or a list of tags counts for at most this many numbers."""
_LARGEST = 1e150


class Encoder(NamedTuple):
    """Maps a sparse row to `base + sum(z * by_value[k] + by_presence[k])` over its entries.

    `z` is the entry's clipped, standardised value. A missing number therefore counts as the mean, and
    its absence is a feature of its own. On the rows that it was fitted to, the result has mean zero and
    a mean squared length of about one.
    """

    keys: Annotated[Int64, "keys"]  # ascending
    scaling: Annotated[Float64, "keys, 4"]  # lowest, highest, mean, 1 / standard deviation
    by_value: Annotated[Float64, "keys, width"]
    by_presence: Annotated[Float64, "keys, width"]
    base: Annotated[Float64, "width"]


class Owners(NamedTuple):
    """Which keys belong to one feature."""

    keys: Annotated[Int64, "keys"]  # ascending
    features: Annotated[Int64, "keys"]  # the key that the feature would have as a number
    in_list: Annotated[np.ndarray, np.bool_, "keys"]  # as a tag or a coordinate

    def of(self, keys: np.ndarray) -> np.ndarray:
        """A key that no row has any longer is a feature by itself."""
        known, features = np.isin(keys, self.keys), keys.copy()
        features[known] = self.features[np.searchsorted(self.keys, keys[known])]
        return features


def owners_of(names: Names) -> Owners:
    keys = np.array(sorted(names), np.int64)
    listed = [names[key] for key in keys.tolist()]
    features = {name.feature: key for key, name in names.items() if name.kind == "number"}
    features |= {other: key_of(Name(other)) for other in {name.feature for name in listed} - set(features)}
    in_list = np.array([name.kind in ("tag", "coordinate") for name in listed], bool)
    return Owners(keys, np.array([features[name.feature] for name in listed], np.int64), in_list)


def share_of_lists(owners: Owners | None, keys: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """(keys,) factors on their columns' variances, so that no list drowns the other features."""
    if owners is None:
        return np.ones(len(keys))
    feature = np.unique(owners.of(keys), return_inverse=True)[1]
    totals = np.bincount(feature, variances * owners.in_list[np.searchsorted(owners.keys, keys)])
    return _LIST_VARIANCE / np.maximum(totals, _LIST_VARIANCE)[feature]


def presence_scale(shares: np.ndarray) -> np.ndarray:
    """Nearly one over the standard deviation, but bounded for a rare key."""
    return 1 / np.sqrt(shares * (1 - shares) + 0.03)


@subkernel
def standardised(scaling: np.ndarray, column: int, value: float) -> float:
    low, high, mean = scaling[column, 0], scaling[column, 1], scaling[column, 2]
    is_sane = abs(value - mean) <= _WILD * (high - low)
    return (min(max(value, low), high) - mean) * scaling[column, 3] if is_sane else 0.0


@kernel
def encode_row(encoder: Encoder, sparse: Sparse, row: int, out: np.ndarray) -> None:
    """out (at least width,) is overwritten."""
    width, column = len(encoder.base), 0
    for j in range(width):
        out[j] = encoder.base[j]
    key, value, cursor = next_entry(sparse, row, 0)
    while cursor:
        while column < len(encoder.keys) and encoder.keys[column] < key:
            column += 1
        if column < len(encoder.keys) and encoder.keys[column] == key:
            z = standardised(encoder.scaling, column, value)
            for j in range(width):
                out[j] += z * encoder.by_value[column, j] + encoder.by_presence[column, j]
        key, value, cursor = next_entry(sparse, row, cursor)


@kernel
def _encode_rows(encoder: Encoder, sparse: Sparse, rows: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(rows)):
        encode_row(encoder, sparse, rows[index], out[index])


def encode(encoder: Encoder, sparse: Sparse, rows: np.ndarray | None = None) -> np.ndarray:
    """(rows, width). A row's result does not depend on which others are encoded with it."""
    rows = np.arange(len(sparse.spans)) if rows is None else np.ascontiguousarray(rows, np.int64)
    out = np.empty((len(rows), len(encoder.base)))
    _encode_rows(encoder, sparse, rows, out)
    return out


def empty_encoder() -> Encoder:
    return Encoder(np.zeros(0, np.int64), np.zeros((0, 4)), np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0))


def fit_encoder(sample: Sparse, most_width: int, owners: Owners | None = None) -> Encoder:
    """Fit to a packed sample of rows. More columns than `most_width` give way to principal components."""
    return fit_encoder_with_share(sample, most_width, owners)[0]


def fit_encoder_with_share(sample: Sparse, most_width: int, owners: Owners | None) -> tuple[Encoder, float]:
    """Also returns the share of the columns' variance that the encoder keeps."""
    keys, values = _dense(sample)
    if not len(keys):
        return empty_encoder(), 1.0
    present, scaling = ~np.isnan(values), scaling_of(values)
    sane = np.abs(values - scaling[:, 2]) <= _WILD * (scaling[:, 1] - scaling[:, 0])
    z = np.where(sane, (np.clip(values, scaling[:, 0], scaling[:, 1]) - scaling[:, 2]) * scaling[:, 3], 0)
    share = present.mean(0)
    columns = np.hstack([z, (present - share) * presence_scale(share)])
    scales = np.tile(
        np.sqrt(share_of_lists(owners, keys, np.square(columns).mean(0).reshape(2, -1).sum(0))), 2
    )
    useful = np.flatnonzero(np.abs(columns).max(0) > 0)
    if not len(useful):
        return empty_encoder(), 1.0
    columns = columns[:, useful] * scales[useful]
    axes = _principal_axes(columns, most_width)
    kept = np.square(columns @ axes).sum(1).mean()
    weights = np.zeros((2 * len(keys), axes.shape[1]))
    weights[useful] = axes / np.sqrt(kept) * scales[useful, None]
    by_presence = weights[len(keys) :] * presence_scale(share)[:, None]
    encoder = Encoder(keys, scaling, weights[: len(keys)].copy(), by_presence, -share @ by_presence)
    return encoder, float(kept / np.square(columns).sum(1).mean())


def _dense(sample: Sparse) -> tuple[np.ndarray, np.ndarray]:
    """The commonest keys, and (rows, keys) values with NaN where a row has none."""
    sample = in_full(sample)
    rows = np.repeat(np.arange(len(sample.spans)), sample.spans["stop"] - sample.spans["start"])
    keys, counts = np.unique(sample.entries["key"], return_counts=True)
    common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_COLUMNS])
    keys = keys[common[counts[common] > (len(sample.spans) > _FEW_ROWS)]]
    values = np.full((len(sample.spans), len(keys)), np.nan)
    if len(keys):
        column = np.searchsorted(keys, sample.entries["key"]).clip(max=len(keys) - 1)
        kept = keys[column] == sample.entries["key"]
        values[rows[kept], column[kept]] = sample.entries["value"][kept].clip(-_LARGEST, _LARGEST)
    return keys, values


def _lower_quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """(shares, columns), leaving out NaN."""
    places = np.outer(shares, np.maximum((~np.isnan(values)).sum(0) - 1, 0)).astype(int)
    return np.take_along_axis(np.sort(values, 0), places, 0)


def scaling_of(values: np.ndarray) -> np.ndarray:
    """(keys, 4), from (rows, keys) values with NaN where a row has none."""
    values, present = values.clip(-_LARGEST, _LARGEST), ~np.isnan(values)
    (median,) = _lower_quantiles(values, 0.5)
    deviation = np.abs(values - median)
    deviation = np.where(deviation > 0, deviation, np.nan)
    typical, large = np.nan_to_num(_lower_quantiles(deviation, 0.5, 0.85))
    reach = np.clip(_FENCE / 2 * large, _FENCE * typical, _FENCE**3 * typical)
    present = present & ~(deviation > 2 * _WILD * reach)
    centred = np.where(present, np.clip(values - median, -reach, reach), 0)
    shift = centred.sum(0) / present.sum(0)
    spread = np.sqrt(np.square((centred - shift) * present).sum(0) / present.sum(0))
    inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return np.column_stack([median - reach, median + reach, median + shift, inverse])


def _principal_axes(columns: np.ndarray, most: int) -> np.ndarray:
    if columns.shape[1] <= most:
        return np.eye(columns.shape[1])
    axes = np.random.default_rng(0).normal(size=(columns.shape[1], min(most + 8, columns.shape[1])))
    for _ in range(2):
        axes = np.linalg.qr(columns.T @ (columns @ axes))[0]
    scores = columns @ axes
    variances, rotation = np.linalg.eigh(scores.T @ scores)
    return axes @ rotation[:, variances > 1e-9 * variances[-1]][:, ::-1][:, :most]
