"""A refresh: from a copy of the window to a new `Fitted`, in parts."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from streampref.choices.basis import carried, fit_basis, sample_rows
from streampref.choices.clusters import search
from streampref.choices.fitting import Fit, fit_round
from streampref.choices.likelihoods import TIE
from streampref.choices.offsets import fit_offsets
from streampref.choices.population import PERSONAL, Population
from streampref.choices.segments import Segmentation, segment
from streampref.choices.window import Data, Settings, chains_of, renumbered
from streampref.core.schedule import Work
from streampref.core.types import State
from streampref.items.embedding import (
    Embedding,
    dims_of,
    embed,
    embedding_from,
    embedding_state,
    empty_embedding,
    encoder_from,
    is_singled,
)
from streampref.items.features import Encoder, empty_encoder, encode, fit_encoder
from streampref.items.store import Sparse, sparse_from, take

_MOST_TRAITS = 16
_PART = 400_000
"""Feature values and coordinates that one part embeds."""
ROUNDS = 1
SMALL = 0
REBASE = 2.0
BACKOFF = 2.0
SEARCH_ROUNDS = 6


@dataclass(frozen=True)
class Fitted:
    """All that a refresh replaces, but for the offsets."""

    embedding: Embedding
    user_encoder: Encoder
    population: Population
    segmentation: Segmentation
    based_at: int = 0  # the clock when the embedding was chosen
    based_on: int = 0  # how many changes of features there had been by then
    search_at: int = 0

    @classmethod
    def blank(cls, personal: bool) -> Self:
        population = Population.blank()
        if not personal:
            variances = population.variances.copy()
            variances[PERSONAL] *= 1e-4
            population = replace(population, variances=variances, quirk=0.0)
        return cls(empty_embedding(), empty_encoder(), population, Segmentation.blank())

    def to_state(self) -> State:
        return {
            **vars(self),
            "embedding": embedding_state(self.embedding),
            "user_encoder": self.user_encoder._asdict(),
            "population": self.population.to_state(),
            "segmentation": self.segmentation.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        parts = {
            "embedding": embedding_from(state["embedding"]),
            "user_encoder": encoder_from(state["user_encoder"]),
            "population": Population(**state["population"]),
            "segmentation": Segmentation(**state["segmentation"]),
        }
        return cls(**(state | parts))


class Refreshed(NamedTuple):
    fitted: Fitted
    homes: np.ndarray  # the items in the window
    offset_changes: np.ndarray  # (homes, 2) to their means and precisions


def refresh(inputs: State) -> Work[Refreshed]:
    """`inputs` is made by `Engine._inputs`."""
    settings, clock, thorough = Settings(**inputs["settings"]), inputs["clock"], inputs["thorough"]
    random = np.random.default_rng([settings.seed, clock])
    fitted, comparisons, all_homes = Fitted.from_state(inputs["fitted"]), inputs["comparisons"], inputs["homes"]
    sparse = Sparse(inputs["spans"], inputs["entries"])
    profiles, number = renumbered(np.append(comparisons["a"], comparisons["b"]), len(all_homes))
    homes, home_number = renumbered(all_homes[profiles], len(all_homes))
    chains, owners, recent = chains_of(comparisons, number, settings.personal)
    before = inputs["offsets"][homes]
    offsets = np.column_stack([before[:, 0], 1 / (1 / fitted.population.offset + before[:, 1])])
    yield 0.04 * len(chains.a)

    changes = inputs["feature_changes"]
    rebase = thorough or clock >= min(REBASE * fitted.based_at, fitted.based_at + inputs["turnover"]) or changes > 1.25 * fitted.based_on
    old = fitted
    if rebase:
        fitted = _rebased(fitted, inputs, sparse, profiles, random)
        yield 2000 + 0.05 * len(chains.a)
    vectors = yield from _embed_all(fitted.embedding, sparse, profiles, all_homes)
    if rebase:
        # What the new vectors cannot say of an item is left to its offset.
        lost = (yield from _embed_all(old.embedding, sparse, profiles, all_homes)) @ old.population.mean
        lost -= vectors @ fitted.population.mean
        places = home_number[all_homes[profiles]]
        offsets[:, 0] += np.bincount(places, lost - lost.mean()) / np.bincount(places)

    if len(fitted.user_encoder.base):
        chains = chains._replace(traits=_traits(fitted.user_encoder, inputs, owners))
    owns = np.where(is_singled(fitted.embedding, all_homes[profiles]), 0, all_homes[profiles])
    data = Data.of(settings, chains, recent, vectors, owns, home_number[all_homes[profiles]])
    fit = Fit(_with_ties(fitted.population, chains.kinds), offsets)
    yield 0.05 * len(chains.a) + 0.3 * len(vectors)

    search_at = fitted.search_at
    can_cluster = settings.clusters != 1 and recent.sum() >= (settings.clusters or 6) and fit.population.dims
    if thorough:
        fit, step = yield from _converge(data, fit, 8)
    if can_cluster and (thorough or clock >= search_at or inputs["upheaval"]):
        better = yield from search(data, fit, *((20, 4) if thorough else (SEARCH_ROUNDS, 1)), random)
        search_at = 0 if better else min(int(BACKOFF * clock), clock + inputs["turnover"])
        fit = better or fit
    fit, step = yield from _converge(data, fit, 30 if thorough else ROUNDS + (len(chains.a) < SMALL))
    segmentation = segment(data, step, fitted.segmentation, rebase, random)
    after = np.column_stack([fit.offsets[:, 0], 1 / fit.offsets[:, 1] - 1 / fit.population.offset])
    return Refreshed(replace(fitted, population=fit.population, segmentation=segmentation, search_at=search_at), homes, after - before)


def _converge(data, fit, rounds):
    last = -np.inf
    for _ in range(rounds):
        step = yield from fit_round(data, fit)
        fit = fit_offsets(data, fit, step)
        yield 0.03 * len(data.chains.a)
        if abs(step.score - last) < 0.05 + 2e-5 * abs(step.score):
            break
        last = step.score
    return fit, step


def _embed_all(embedding: Embedding, sparse: Sparse, profiles: np.ndarray, homes: np.ndarray) -> Work[np.ndarray]:
    vectors = np.empty((len(profiles), dims_of(embedding)), np.float32)
    size = 64 + len(embedding.encoder.keys)
    for at in range(0, len(profiles), _PART // size):
        part = profiles[at : at + _PART // size]
        vectors[at : at + len(part)] = embed(embedding, Sparse(sparse.spans[part], sparse.entries), homes[part])
        yield 0.02 * len(part) * size
    return vectors


def _rebased(old: Fitted, inputs: State, sparse: Sparse, profiles: np.ndarray, random: np.random.Generator) -> Fitted:
    """New vectors for items and users, with what was learned expressed in them."""
    homes = inputs["homes"]
    embedding, kinds = fit_basis(sparse, homes, inputs["comparisons"], inputs["borrowed"], random)
    rows = np.union1d(sample_rows(profiles, random), np.flatnonzero((embedding.places > 0) & (embedding.places <= embedding.singled)))
    sample = take(sparse, rows)
    before, after = embed(old.embedding, sample, homes[rows]), embed(embedding, sample, homes[rows])
    population = carried(old.population, before, after, kinds)
    centres = old.segmentation.centres
    if len(centres) == old.population.clusters:
        centres = population.means
    else:
        centres = carried(replace(old.population, means=centres), before, after, kinds).means

    people = sparse_from(inputs["user_features"])
    people = take(people, sample_rows(np.arange(len(people.spans)), random))
    encoder = fit_encoder(people, _MOST_TRAITS)
    traits = encode(encoder, people)
    transfer = np.linalg.solve(traits.T @ traits + np.eye(traits.shape[1]), traits.T @ encode(old.user_encoder, people))
    population = replace(population, mean_by_trait=transfer @ population.mean_by_trait, share_by_trait=transfer @ population.share_by_trait)
    return replace(
        old,
        embedding=embedding,
        user_encoder=encoder,
        population=population,
        segmentation=replace(old.segmentation, centres=centres),
        based_at=inputs["clock"],
        based_on=inputs["feature_changes"],
    )


def _traits(encoder: Encoder, inputs: State, owners: np.ndarray) -> np.ndarray:
    """(chains, traits); zero for a user with no features."""
    described, traits = inputs["described_users"], np.zeros((len(owners), len(encoder.base)))
    known = np.isin(owners, described)
    traits[known] = encode(encoder, sparse_from(inputs["user_features"]), np.searchsorted(described, owners[known]))
    return traits


def _with_ties(population: Population, kinds: np.ndarray) -> Population:
    """Give the width of a tie a first value when ties appear, and take it away when they stop."""
    share = float(np.mean(kinds == TIE))
    return replace(population, tie_width=(population.tie_width or 2.5 * share) if share else 0.0)
