"""Who is in each segment, and what sets it apart."""

from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from streampref.choices import priors
from streampref.choices.layout import Layout
from streampref.choices.queries.posterior import Posterior, whitened_rows
from streampref.choices.results import Segment
from streampref.choices.survey.features import matrix_of, takes_nothing
from streampref.choices.survey.fit import Survey
from streampref.choices.survey.tasks import Tasks
from streampref.choices.survey.worths import own_bounds
from streampref.core.arrays import best_first


def memberships(layout: Layout, users: np.ndarray) -> np.ndarray:
    """(users, segments): the chance of a cluster, or that a segment's centre is the nearest to the taste."""
    segmentation, clusters = layout.fitted.segmentation, layout.fitted.population.clusters
    count, points = len(segmentation.labels), segmentation.centres @ segmentation.metric
    if count == 1:
        return np.ones((len(users), 1))
    towards, bars = points @ segmentation.metric.T, np.square(points).sum(1) / 2
    normals = np.random.default_rng(0).standard_normal((priors.MEMBERSHIP_DRAWS, count))
    chances = np.zeros((len(users), count))
    for own, user in zip(chances, users.tolist(), strict=True):
        posterior = Posterior(layout, user)
        if clusters > 1 and posterior.components[-1] < clusters:
            own[posterior.components] = posterior.weights
            continue
        parts = zip(posterior.components, posterior.weights, *posterior.tastes(), strict=True)
        for component, weight, taste, covariance in parts:
            if clusters > 1 and component < clusters:
                own[component] += weight
            else:
                values, axes = np.linalg.eigh(towards @ covariance @ towards.T)
                closeness = towards @ taste - bars + normals @ (axes * np.sqrt(values.clip(0))).T
                own += weight * np.bincount(closeness.argmax(1), minlength=count) / len(normals)
    return chances / chances.sum(1, keepdims=True)


def describe_segments(layout: Layout, survey: Survey, top: int) -> list[Segment]:
    segmentation, catalogue, tasks = layout.fitted.segmentation, layout.catalogue, survey.everyone
    people = np.flatnonzero(tasks.users) if tasks else np.zeros(0, int)
    item_rows = catalogue.offered()
    sparse = catalogue.features.sparse.of(catalogue.variants["current"][item_rows])
    vectors, _, appeals = whitened_rows(layout, sparse, item_rows, with_controls=False)
    tastes = np.linalg.solve(layout.root, segmentation.centres.T).T
    utilities = tastes @ vectors[:, : tastes.shape[1]].T + layout.offsets["mean"][item_rows] + appeals[:, 0]

    def best(values: np.ndarray, count: int) -> list:
        return [catalogue.ids.ids[row] for row in item_rows[best_first(values, count)]]

    if not tasks or not len(people):
        return [
            Segment(int(segmentation.labels[0]), 0, 1.0, best(utilities[0], top), [], {}, False, {}, {}, None)
        ]
    chosen = np.random.default_rng(survey.seed).permutation(people)[: priors.MOST_PROFILED]
    tasks = tasks.of(np.sort(chosen))
    groups = memberships(layout, tasks.users).argmax(1)
    present, counts = np.unique(groups, return_counts=True)
    sizes = np.diff(np.round(np.append(0, counts.cumsum()) * len(people) / len(chosen))).astype(int)
    weights = (groups == present[:, None]) * tasks.weights / tasks.weights.sum()
    shares, utilities, several = weights.sum(1), utilities[present], top if len(present) > 1 else 0

    names, own = [effect.name for effect in survey.effects], own_bounds(survey, tasks.users)[0]
    found = layout.fitted.population.clusters > 1 and not layout.settings.clusters
    if not found and np.median(np.diff(tasks.firsts)) >= priors.DISTINCT_ANSWERS:
        found = _stand_apart(own * [effect.span or 1 for effect in survey.effects], groups)
    worths = weights @ own / shares[:, None]
    apart = worths - shares @ worths
    telling = np.abs(apart) * [(effect.span or 1) * (not effect.is_control) for effect in survey.effects]
    profiles, nones = _profiles(layout, tasks.users, weights, several), _none_shares(layout, tasks, weights)
    return [
        Segment(
            label=int(segmentation.labels[present[s]]),
            size=int(sizes[s]),
            share=float(shares[s]),
            top_items=best(utilities[s], top),
            favoured_items=best(utilities[s] - shares @ utilities, several),
            features={names[at]: float(apart[s, at]) for at in _largest(telling[s], several)},
            found=found and len(present) > 1,
            part_worths=dict(zip(names, worths[s].tolist(), strict=True)),
            user_features=profiles[s],
            none_share=nones[s],
        )
        for s in np.argsort(-shares, kind="stable")
    ]


def _largest(values: np.ndarray, count: int) -> list[int]:
    return [at for at in best_first(values, count).tolist() if values[at] > 0]


def _stand_apart(worths: np.ndarray, groups: np.ndarray) -> bool:
    """Whether a gap parts every two groups. `worths` (users, effects) were fitted as one crowd's."""
    for one, other in combinations([worths[groups == group] for group in np.unique(groups)], 2):
        line = one.mean(0) - other.mean(0)
        if line @ line <= priors.DISTINCT * np.sqrt(((one @ line).var() + (other @ line).var()) / 2):
            return False
    return True


def _profiles(layout: Layout, users: np.ndarray, weights: np.ndarray, top: int) -> list[dict]:
    """A number's mean, or a label's share, among the users who have that feature."""
    store = layout.registry.user_features
    described = users < len(store.sparse.spans)
    keys, values = matrix_of(store.sparse.of(users[described]))
    names, weights = [store.names[key] for key in keys.tolist()], weights[:, described]
    _, features = np.unique([name.feature for name in names], return_inverse=True)
    has = csr_array(
        (np.ones(values.nnz), features[values.indices], values.indptr), (values.shape[0], len(keys))
    )
    has.sum_duplicates()
    totals, sums = (weights @ has.sign())[:, features], weights @ values
    means, overall = sums / totals.clip(1e-300), sums.sum(0) / totals.sum(0)
    spreads = np.sqrt((weights.sum(0) @ values.power(2) / totals.sum(0) - overall**2).clip(0))
    shown = (
        (totals > 0)
        & (spreads > 1e-6 * np.abs(overall))
        & np.array([one.kind != "coordinate" for one in names], bool)
    )
    # A rarer label could identify a person.
    shown &= np.bincount(values.indices, minlength=len(keys)) >= priors.FEW_APPEARANCES
    telling = np.abs(means - overall) / spreads.clip(1e-300) * shown
    return [
        {names[at].title: (float(own[at]), float(overall[at])) for at in _largest(strengths, top)}
        for own, strengths in zip(means, telling, strict=True)
    ]


def _none_shares(layout: Layout, tasks: Tasks, weights: np.ndarray) -> list[float | None]:
    catalogue, (variants, rows) = layout.catalogue, np.unique(tasks.variants, return_inverse=True)
    sparse, item_rows = catalogue.features.sparse.of(variants), catalogue.variants["item_row"][variants]
    is_none = takes_nothing(catalogue, sparse, item_rows)[rows]
    starts = tasks.starts[tasks.firsts[:-1]]
    offered, taken = (
        weights @ np.add.reduceat(rows, starts, dtype=int)
        for rows in (is_none, is_none & (tasks.places == 0))
    )
    return [float(took / could) if could else None for took, could in zip(taken, offered, strict=True)]
