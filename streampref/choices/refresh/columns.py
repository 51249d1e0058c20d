"""The part of an item's vector that comes from the stream itself rather than from features."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import TIE
from streampref.choices.priors import FACTORS, IDENTITY, QUALITY
from streampref.choices.refresh.window import Inputs
from streampref.core.refresher import Work
from streampref.items.embedding import Embedding, dims_of
from streampref.items.factors import principal_axes, standardised


class Block(NamedTuple):
    kind: int
    item_rows: np.ndarray  # (n,)
    values: np.ndarray  # (n, columns); every other item has zeros


def with_columns(
    kernels: Embedding, inputs: Inputs, random: np.random.Generator
) -> Work[tuple[Embedding, list[int]]]:
    """The embedding with its table filled, and the kind of each column of the table."""
    item_rows, comparisons, borrowed = inputs.item_rows, inputs.comparisons, inputs.borrowed
    winners, losers = item_rows[comparisons.a], item_rows[comparisons.b]
    shown = np.bincount(winners, minlength=len(item_rows)) + np.bincount(losers, minlength=len(item_rows))
    known = np.flatnonzero(item_rows == np.arange(len(item_rows)))[1:]
    room = priors.MOST_DIMS - dims_of(kernels) if dims_of(kernels) else priors.MOST_DIMS_WITHOUT_FEATURES
    small, often = len(known) <= room, max(priors.OFTEN * shown.sum(), priors.FEW_APPEARANCES)
    singled = known if small else np.flatnonzero(shown > often)
    # Where all items have a column, they are centred, so that an unknown item is an average one.
    blocks = [Block(IDENTITY, singled, np.eye(len(singled)) - small / max(len(singled), 1))]
    if len(borrowed.item_rows):
        quality, factors = np.split(borrowed.columns.copy(), [1], 1)
        even = np.full(len(quality), 1 / len(quality))
        blocks.append(Block(QUALITY, borrowed.item_rows, standardised(quality, even)))
        blocks.append(Block(FACTORS, borrowed.item_rows, standardised(factors, even) / 2))
    recurring = np.flatnonzero(shown >= priors.FEW_APPEARANCES)
    if not small and 2 * shown[recurring].sum() > shown.sum() and dims_of(kernels) < priors.FEW_DIMS:
        seen = np.flatnonzero(shown > 1)
        blocks.append(Block(QUALITY, seen, np.log(shown[seen])[:, None] / 2))
        if inputs.settings.personal and len(winners) >= priors.FACTOR_COMPARISONS:
            gaps = inputs.offsets[winners, 0] - inputs.offsets[losers, 0]
            surprises = (ndtr(-gaps) - (comparisons.kind == TIE) / 2) * (comparisons.user > 0)
            factors = yield from _taste_factors(comparisons.user, winners, losers, surprises, shown, random)
            blocks.append(Block(FACTORS, seen, factors[seen]))
    tabled = np.append(singled, np.setdiff1d(np.concatenate([block.item_rows for block in blocks]), singled))
    places = np.zeros(len(item_rows), np.int32)
    places[tabled] = 1 + np.arange(len(tabled))
    kinds = [block.kind for block in blocks for _ in range(block.values.shape[1])]
    table, column = np.zeros((1 + len(tabled), len(kinds)), np.float32), 0
    for _, rows, values in blocks:
        table[places[rows], column : column + values.shape[1]] = values
        column += values.shape[1]
    return kernels._replace(table=table, places=places, singled=len(singled)), kinds


def _taste_factors(
    users: np.ndarray,
    winners: np.ndarray,
    losers: np.ndarray,
    surprises: np.ndarray,
    shown: np.ndarray,
    random: np.random.Generator,
) -> Work[np.ndarray]:
    """(item rows, factors) from the SVD of who liked what more than expected. `users` is sorted.

    Only factors are kept that stand out from those of the same matrix with random signs.
    """
    starts = np.append(np.flatnonzero(np.diff(users, prepend=-1)), len(users))
    lengths, scale = np.diff(starts), ((shown + priors.FEW_APPEARANCES) ** -0.5).astype(np.float32)
    items = np.column_stack([winners, losers]).ravel()
    values = np.outer(surprises, [1, -1]).ravel()
    # What surprises everyone alike is the item's appeal, and would pass for a factor.
    values -= (np.bincount(items, values, len(shown)) / shown.clip(1))[items] * (users > 0).repeat(2)
    values /= np.repeat(np.sqrt(lengths + priors.FEW_APPEARANCES), 2 * lengths)
    values = values.astype(np.float32) * scale[items]
    flips = np.repeat(random.choice(np.array([-1, 1], np.float32), len(users)), 2)
    spectra = []
    for entries, rank in ((values * flips, 2), (values, priors.MOST_FACTORS)):
        matrix = csr_array((entries, items, 2 * starts), shape=(len(lengths), len(shown)))
        basis = random.standard_normal((len(shown), rank), np.float32)
        for _ in range(priors.POWER_STEPS):
            grown = matrix.T @ (matrix @ basis)
            strengths, axes = principal_axes(grown.T @ grown)
            basis = grown @ (axes / np.sqrt(strengths + 1e-7 * strengths[0] + 1e-30))
            yield priors.SVD_OVERHEAD + priors.SVD_COST * rank * len(users)
        spectra.append(np.sqrt(strengths))
    signal = spectra[1] - priors.NOISE_MARGIN * spectra[0][0]
    factors = basis[:, signal > 0] * np.sqrt(signal[signal > 0]) * scale[:, None]
    return standardised(factors * (10 / np.abs(factors).max(initial=1e-30)), shown / shown.sum())
