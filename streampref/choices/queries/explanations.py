"""Tastes in the users' own terms: the worth of each feature, and what sets each segment apart."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streampref.choices.layout import Layout
from streampref.choices.queries.posterior import Posterior, whitened_rows
from streampref.choices.refresh.grouping import nearest
from streampref.choices.results import Segment, Worth
from streampref.core.ids import NOBODY
from streampref.items.features import dense
from streampref.items.names import Names
from streampref.items.store import Sparse, take

Z_95 = 1.959964
_SAMPLE = 512
_DRAWS = 1000


class Effects(NamedTuple):
    names: list[str]
    directions: np.ndarray  # (features, dims): a taste times this is the feature's worth
    spreads: np.ndarray  # (features,) the feature's standard deviation over the items


def effects_of(layout: Layout) -> Effects:
    """How each feature moves the linear block. The smooth block has no linear part over the items."""
    embedding, catalogue = layout.fitted.embedding, layout.catalogue
    encoder, spans = embedding.encoder, catalogue.features.sparse.spans
    rows = np.flatnonzero(spans["stop"][: len(catalogue)] > spans["start"][: len(catalogue)])
    if not len(rows) or not len(encoder.keys):
        return Effects([], np.zeros((0, layout.fitted.population.dims)), np.zeros(0))
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    found: dict[str, tuple[np.ndarray, float]] = {}
    labels: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for column, key in enumerate(encoder.keys.tolist()):
        name = catalogue.features.names.get(key)
        inverse, presence = encoder.scaling[column, 3], encoder.by_presence[column]
        if name is not None and name.kind == "label":
            labels[name.feature][name.part] = presence
        elif name is not None and inverse:
            found[name.title] = (encoder.by_value[column] * inverse, 1 / inverse)
        elif name is not None and presence.any():
            found[name.title] = (presence, 0.5)
    for dummies in _dummy_sets(take(catalogue.features.sparse, rows), catalogue.features.names):
        if all(name in found for name in dummies):
            average = np.mean([found[name][0] for name in dummies], 0)
            found |= {name: (found[name][0] - average, found[name][1]) for name in dummies}
    for feature, levels in labels.items():
        average = np.mean(list(levels.values()), 0) if len(levels) > 1 else 0
        found |= {f"{feature}={label}": (one - average, 0.5) for label, one in levels.items() if one.any()}
    names = sorted(found)
    directions = np.array([found[name][0] for name in names]).reshape(len(names), len(encoder.base))
    directions = np.pad(directions, ((0, 0), (0, layout.fitted.population.dims - len(encoder.base))))
    return Effects(names, directions, np.array([found[name][1] for name in names]))


def _dummy_sets(sample: Sparse, names: Names) -> list[list[str]]:
    """Sets of 0/1 features of which each item has just one. Like labels, they have only relative worths."""
    keys, values = dense(sample)
    binary = [
        j
        for j, key in enumerate(keys.tolist())
        if names[key].kind == "number" and set(values[:, j]) == {0, 1}
    ]
    if not 1 < len(binary) < len(values) / 3:
        return []
    flags = values[:, binary]
    left = np.flatnonzero(np.linalg.lstsq(flags, np.ones(len(flags)))[0] > 1e-6).tolist()
    sets = []
    while left:
        members = left[:1]
        for column in left[1:]:
            if not (flags[:, column] @ flags[:, members]).any():
                members.append(column)
        left = [column for column in left if column not in members]
        if flags[:, members].any(1).all():
            sets.append([names[keys[binary[column]].item()][0] for column in members])
    return sets


def part_worths_of(layout: Layout, user: int) -> dict[str, Worth]:
    """For NOBODY, the interval is of the population's average worth and not of a stranger's."""
    population, (names, directions, _) = layout.population(), effects_of(layout)
    if user == NOBODY:
        mean = directions @ population.mean
        variance = population.shares**2 @ (directions @ population.covariances * directions).sum(2)
        people = max(int(layout.fitted.segmentation.sizes.sum()), 1)
        apart = (population.means - population.mean) @ directions.T
        variance += population.shares @ np.square(apart) / people
    else:
        posterior = Posterior(layout, user)
        tastes, covariances = posterior.tastes()
        mean = posterior.weights @ tastes @ directions.T
        within = (directions @ covariances * directions).sum(2)
        variance = posterior.weights @ (within + (tastes @ directions.T - mean) ** 2)
    # Items differ in ways that no feature shows, and some of that may be taken for a feature's effect.
    variance += (directions * np.linalg.solve(population.split_precision, directions.T).T).sum(1)
    reach = Z_95 * np.sqrt(variance.clip(0))
    bounds = np.column_stack([mean, mean - reach, mean + reach]).tolist()
    return {name: Worth(*row) for name, row in zip(names, bounds, strict=True)}


def membership_of(layout: Layout, user: int) -> dict[int, float]:
    segmentation, posterior = layout.fitted.segmentation, Posterior(layout, user)
    clusters, shares = layout.fitted.population.clusters, np.zeros(len(segmentation.labels))
    for component, weight, taste, covariance in zip(
        posterior.components, posterior.weights, *posterior.tastes(), strict=True
    ):
        if len(shares) == 1 or (clusters > 1 and component < clusters):
            shares[component if clusters > 1 else 0] += weight
        else:
            values, vectors = np.linalg.eigh(covariance)
            normals = np.random.default_rng(0).standard_normal((_DRAWS, len(taste)))
            draws = taste + normals @ (vectors * np.sqrt(values.clip(0))).T
            groups = nearest(draws @ segmentation.metric, segmentation.centres @ segmentation.metric)
            shares += weight * np.bincount(groups, minlength=len(shares)) / len(draws)
    return dict(sorted(zip(segmentation.labels.tolist(), (shares / shares.sum()).tolist(), strict=True)))


def describe_segments(layout: Layout, top: int) -> list[Segment]:
    segmentation, catalogue = layout.fitted.segmentation, layout.catalogue
    item_rows = catalogue.offered()
    sparse = catalogue.features.sparse.of(catalogue.variants["current"][item_rows])
    vectors = whitened_rows(layout, sparse, item_rows, with_controls=False)
    tastes = np.linalg.solve(layout.root, segmentation.centres.T).T
    utilities = tastes @ vectors[:, : tastes.shape[1]].T + layout.offsets["mean"][item_rows]
    sizes = segmentation.sizes
    shares = sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))
    names, directions, spreads = effects_of(layout)
    telling = (segmentation.centres - shares @ segmentation.centres) @ directions.T * spreads
    controls = {
        name.title for name in catalogue.features.names.values() if name.feature in catalogue.controls
    }
    features = [i for i, name in enumerate(names) if name not in controls]
    several = top if len(sizes) > 1 else 0

    def best(values: np.ndarray, count: int) -> list:
        return [catalogue.ids.ids[row] for row in item_rows[np.argsort(-values, kind="stable")[:count]]]

    def strongest(worths: np.ndarray) -> dict[str, float]:
        return {names[i]: float(worths[i]) for i in sorted(features, key=lambda i: -abs(worths[i]))[:several]}

    return [
        Segment(
            label=int(segmentation.labels[s]),
            size=int(sizes[s]),
            share=float(shares[s]),
            top_items=best(utilities[s], top),
            favoured_items=best(utilities[s] - shares @ utilities, several),
            features=strongest(telling[s]),
        )
        for s in np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes), 1)]
    ]
