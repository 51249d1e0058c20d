"""Choosing the items' vectors from the window, and carrying a population over to new ones."""

from dataclasses import replace

import numpy as np

from streampref.choices.population import COMMON, FACTORS, IDENTITY, LINEAR, PERSONAL, QUALITY, SMOOTH, Population
from streampref.core.types import State
from streampref.items.embedding import Embedding, fit_kernels
from streampref.items.store import Sparse, take

MOST_SINGLED = 24
_SAMPLE = 384
_OFTEN = 0.02
"""An item with this share of all appearances matters however large the catalogue."""


def sample_rows(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= _SAMPLE else random.choice(rows, _SAMPLE, replace=False)


def fit_basis(
    sparse: Sparse, homes: np.ndarray, comparisons: State, borrowed: State, random: np.random.Generator
) -> tuple[Embedding, np.ndarray]:
    """The embedding, and the kind of each of its coordinates. homes (rows,) is each profile's home, or 0."""
    shown = np.bincount(np.append(comparisons["a"], comparisons["b"]), minlength=len(homes))
    described = (homes > 0) & (sparse.spans["stop"] > sparse.spans["start"])
    # Items that are waiting to be shown stand in while few have been.
    rows = np.flatnonzero((shown > 0) if (shown * described).astype(bool).sum() > _SAMPLE else (shown > 0) | described)
    often = np.flatnonzero(shown > _OFTEN * shown.sum()) if len(rows) > 32 else rows[:0]
    embedding = fit_kernels(take(sparse, np.append(sample_rows(rows, random), often)), random)

    by_home = np.bincount(homes, shown, len(homes))
    singled = _singled(by_home, homes)
    blocks = [(IDENTITY, singled, np.eye(len(singled)))]
    tabled = np.concatenate([singled, *(np.setdiff1d(rows, singled) for _, rows, _ in blocks[1:])])
    tabled = tabled[np.sort(np.unique(tabled, return_index=True)[1])]
    places = np.zeros(len(homes), np.int32)
    places[tabled] = 1 + np.arange(len(tabled))
    kinds = [LINEAR] * len(embedding.encoder.base) + [SMOOTH] * embedding.smooth.shape[1]
    columns = []
    for kind, rows, values in blocks:
        columns.append(np.zeros((1 + len(tabled), values.shape[1])))
        columns[-1][places[rows]] = values
        kinds += [kind] * values.shape[1]
    return embedding._replace(table=np.hstack(columns), places=places, singled=len(singled)), np.array(kinds, np.int64)


def _singled(by_home: np.ndarray, homes: np.ndarray) -> np.ndarray:
    """The items that get a column to themselves: the most shown, if together they are a good part of all."""
    known = np.flatnonzero(homes == np.arange(len(homes)))[1:]
    top = known[np.argsort(-by_home[known], kind="stable")[:MOST_SINGLED]]
    if len(known) > MOST_SINGLED and (by_home[top].sum() < 0.3 * by_home.sum() or by_home[top].min() < 8):
        top = top[(by_home[top] > _OFTEN * by_home.sum()) & (by_home[top] >= 8)]
    return np.sort(top)


def carried(old: Population, before: np.ndarray, after: np.ndarray, kinds: np.ndarray) -> Population:
    """The population in new coordinates. before, after (items, dims): the same items in both."""
    blank = replace(old, kinds=kinds)
    before, after = before - before.mean(0), after - after.mean(0)
    common, scale = blank.prior_variances(COMMON), np.sqrt(blank.prior_variances(PERSONAL))
    gram = after.T @ after
    transfer = np.linalg.solve(gram + np.diag(0.01 / common), after.T @ before)
    # Where the old vectors say nothing of the new ones, the kernels' prior takes over.
    old_scale = np.sqrt(old.prior_variances(PERSONAL))
    left, values, right = np.linalg.svd(transfer * old_scale / scale[:, None], full_matrices=False)
    turn = left * np.minimum(values, 1) @ right
    kept = turn @ (old.root / old_scale[:, None])
    covariance = kept @ kept.T + np.eye(len(kinds)) * (1 + 1e-6) - turn @ turn.T
    return replace(
        blank,
        means=old.means @ transfer.T,
        covariances=transfer @ old.covariances @ transfer.T + np.diag(1e-3 * common),
        root=scale[:, None] * np.linalg.cholesky(covariance),
        mean_by_trait=old.mean_by_trait @ transfer.T,
        split_precision=np.diag(1 / common),
    )
