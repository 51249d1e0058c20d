"""The recommender's refresh: the order of items for a stranger, the factors, and the features' encoder.

Each part reads a bounded sample, so a refresh is done in one slice, and is never saved half done.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streampref.core.arrays import best_first
from streampref.core.refresher import next_refresh
from streampref.core.types import State
from streampref.items.factors import damping_of, rated_factors
from streampref.items.features import Encoder, encode, fit_encoder, owners_of
from streampref.items.store import take
from streampref.recommend import priors
from streampref.recommend.blend import OF_STRANGERS
from streampref.recommend.kernels.arrays import WIDTH, Factors, items_of
from streampref.recommend.kernels.pages import FIRST_GROUP
from streampref.recommend.kernels.shortlist import add_fit
from streampref.recommend.layout import Fitted, Layout

_POWER_STEPS, _USUAL_ITEMS = 2, 512


class Refreshed(NamedTuple):
    fitted: Fitted
    variances: np.ndarray | None


class Schedule:
    """The recommender's policy for a `Refresher`. A refresh in progress is only its random numbers."""

    def __init__(self, layout: Layout, seed: int) -> None:
        self._layout, self._seed = layout, seed

    def is_due(self, clock: int, next_start: int) -> bool:
        return clock >= next_start or self._features_have_changed()

    def _features_have_changed(self) -> bool:
        layout = self._layout
        return layout.catalogue.features.changes > priors.ENCODER_GROWTH * layout.fitted.encoded_changes

    def begin(self, number: int) -> tuple[np.random.Generator, int]:
        clock, rows = self._layout.history.clock, len(self._layout.catalogue)
        least, most = max(priors.LEAST_GAP, min(clock, rows // 16)), max(priors.MOST_GAP, rows // 4)
        return np.random.default_rng([self._seed, number]), next_refresh(clock, priors.GROWTH, least, most)

    def advance(self, running: np.random.Generator) -> Refreshed:
        layout, clock = self._layout, self._layout.history.clock
        fitted = layout.fitted._replace(priorities=_priorities(layout))
        changes = layout.catalogue.features.changes
        if clock >= fitted.next_factors:
            due = next_refresh(clock, priors.FACTOR_GROWTH, priors.LEAST_GAP, priors.FACTOR_GAP)
            fitted = fitted._replace(factors=_factors(layout, running), next_factors=due)
        if self._features_have_changed() or (
            clock >= layout.fitted.next_factors and changes > fitted.encoded_changes
        ):
            fitted = fitted._replace(encoder=_encoder(layout, running), encoded_changes=changes)
        variances = layout.pages.fitted_variances() if layout.pages.count else None
        return Refreshed(fitted._replace(usual=_usual(layout, fitted.encoder)), variances)

    def install(self, running: np.random.Generator, result: Refreshed | None) -> None:
        if result is None:
            return
        layout, encoder = self._layout, result.fitted.encoder
        if result.variances is not None:
            layout.pages.arrays.shared.variances[:] = result.variances
            if encoder is not layout.fitted.encoder:
                rows = layout.pages.shown_rows()
                changes = _vectors(layout, encoder, rows) - _vectors(layout, layout.fitted.encoder, rows)
                layout.pages.move_vectors(rows, changes)
        layout.install(result.fitted)

    def pause(self, running: np.random.Generator | None, ahead: int) -> int:
        return max(min(ahead, priors.LONGEST_PAUSE), 1)

    def dump_running(self, running: np.random.Generator) -> State:
        return {}  # after an interrupt, and the next refresh does as well

    def load_running(self, state: State) -> np.random.Generator:
        return np.random.default_rng(self._seed)


def _priorities(layout: Layout) -> np.ndarray:
    arrays, pages, rows = layout.arrays, layout.pages, len(layout.catalogue)
    met, scores = np.flatnonzero(arrays.items["count"][:rows]), np.zeros(rows)
    popularity = np.log1p(arrays.popularity[met] / (arrays.units * priors.UNSEEN_POPULARITY))
    scores[met] = popularity @ layout.blend.weights[OF_STRANGERS][: len(priors.HALF_LIVES)]
    if pages.count:
        shared, shown = pages.arrays.shared, pages.shown_rows()
        scores *= shared.mean[FIRST_GROUP]
        means, variances = pages.own_worths(shown)
        optimism = pages.optimism(layout.history.clock) * priors.LUCKY_BONUS
        scores[shown] += means + optimism * (np.sqrt(variances) - np.sqrt(shared.variances[WIDTH]))
        if len(layout.fitted.encoder.base):
            layout.bound.call(add_fit, np.arange(rows), shared.mean[:WIDTH].astype(np.float32), scores)
    # A row that is no item may become a new one. A withdrawn item keeps its score, for when it returns.
    scores[~layout.catalogue.variants["named"][:rows]] = scores[0]
    return scores.astype(np.float32)


def _factors(layout: Layout, random: np.random.Generator) -> Factors:
    """Power steps on who met what, from the last factors, over the histories of the users last seen."""
    history, catalogue, old = layout.history, layout.catalogue, layout.fitted.factors
    users = history.log.users[: len(history.ids.ids)]
    recent = np.flatnonzero(
        (users["last_seen"] > history.clock - priors.FACTOR_WINDOW) & (users["count"] > 1)
    )
    recent = recent[recent > 0]
    recent = recent[np.argsort(-users["last_seen"][recent], kind="stable")]
    held = history.held(np.sort(recent[users["count"][recent].cumsum() <= priors.FACTOR_WINDOW]))
    items = items_of(catalogue.variants, held.events) * (held.events["worth"] > 0)
    counts = np.bincount(items, minlength=len(catalogue))
    counts[0] = 0
    rows = np.flatnonzero(counts > 1)
    rows = np.sort(rows[best_first(counts[rows], priors.MOST_FACTORED)])
    if len(rows) < 2:
        return old
    places = np.zeros(len(catalogue), np.int32)
    places[rows] = np.arange(1, len(rows) + 1)
    columns, counts = places.take(items), np.append(0, counts[rows]).astype(np.float32)
    ones = (columns > 0).astype(np.float32)
    matrix = csr_array((ones, columns, held.starts.astype(np.int32)), (len(held.users), len(counts)))
    damping = damping_of(counts)
    basis = damping * old.vectors[np.append(0, old.places.take(rows, mode="clip") * (rows < len(old.places)))]
    for _ in range(_POWER_STEPS):
        basis = rated_factors(matrix.T @ (matrix @ basis), counts, 0, random)[0]
    vectors = np.ascontiguousarray(basis / damping, np.float32)
    return Factors(places, vectors, np.square(vectors[1:]).mean(0))


def _encoder(layout: Layout, random: np.random.Generator) -> Encoder:
    """Turned to match the last (orthogonal Procrustes), so that what pages taught keeps its meaning."""
    catalogue, old = layout.catalogue, layout.fitted.encoder
    rows = np.flatnonzero(catalogue.variants["named"][: len(catalogue)])
    if len(rows) > priors.ENCODER_SAMPLE:
        rows = np.sort(random.choice(rows, priors.ENCODER_SAMPLE, replace=False))
    sample = take(catalogue.features.sparse, catalogue.variants["current"][rows])
    names = {key: catalogue.features.names[key] for key in np.unique(sample.entries["key"]).tolist()}
    new = fit_encoder(sample, WIDTH - 1, owners_of(names))
    # A label that is absent is left at zero, so that a user's tastes for labels are all but independent.
    new = new._replace(base=0 * new.base)
    if not len(old.base) or not len(new.base):
        return new if len(new.base) else old
    width = max(len(old.base), len(new.base))
    overlap = np.eye(width) * 1e-6 * len(rows)
    overlap[: len(new.base), : len(old.base)] += encode(new, sample).T @ encode(old, sample)
    left, _, right = np.linalg.svd(overlap)
    turn = (left @ right)[: len(new.base)]
    return Encoder(*new[:2], *(part @ turn for part in new[2:]))


def _vectors(layout: Layout, encoder: Encoder, rows: np.ndarray) -> np.ndarray:
    vectors, catalogue = np.zeros((len(rows), WIDTH)), layout.catalogue
    vectors[:, : len(encoder.base)] = encode(
        encoder, catalogue.features.sparse, catalogue.variants["current"][rows]
    )
    vectors[:, -1] = 1
    return vectors


def _usual(layout: Layout, encoder: Encoder) -> np.ndarray:
    """As `Described` holds it. The excess leaves out clicks on pages, which reward what was shown."""
    usual, rows = np.zeros((2, WIDTH), np.float32), len(layout.catalogue)
    usual[0, -1] = 1
    if len(encoder.base):
        arrays, counts = layout.arrays, layout.arrays.items["count"][:rows]
        popularity = arrays.popularity[:rows, -1] / arrays.units[-1]
        usual[0], total = _mean_vector(layout, encoder, counts), popularity.sum()
        if total:
            named = arrays.variants["named"][:rows]
            met, known = (_mean_vector(layout, encoder, by) for by in (popularity, named))
            usual[1] = (met - known) * total / (total + priors.FEW_ITEMS)
    return usual


def _mean_vector(layout: Layout, encoder: Encoder, weights: np.ndarray) -> np.ndarray:
    """Of an evenly spaced sample of the rows, which have these weights."""
    sums = weights.cumsum()
    rows = sums.searchsorted(sums[-1] * (np.arange(_USUAL_ITEMS) + 0.5) / _USUAL_ITEMS)
    return _vectors(layout, encoder, rows).mean(0)
