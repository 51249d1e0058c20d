"""The compiled filter against the same moment matching in dense NumPy, over all its variables at once."""

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import norm

from streampref.choices.kernels.cache import HELD_EFFECTS, width_for
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_LOSER, SAME_WINNER, TIE, WIN
from streampref.choices.population import Population
from streampref.choices.priors import LAPSE
from streampref.choices.refresh.sweep import Chains, Variants, sweep
from streampref.core.refresher import Job

DIMS, QUIRK, TIE_WIDTH, SHRUG = 5, 0.4, 0.6, 0.2


def likelihood(kind, mean, variance):
    spread = np.sqrt(variance)
    if kind == TIE:
        return ndtr((TIE_WIDTH - mean) / spread) - ndtr((-TIE_WIDTH - mean) / spread) + SHRUG
    return LAPSE + (1 - 2 * LAPSE) * ndtr((mean - TIE_WIDTH) / spread) if kind == WIN else ndtr(mean / spread)


def dense_filter(prior_mean, vectors, offsets, comparisons):
    """The log evidence and the posterior of the taste. Slopes and curvatures are finite differences."""
    items, size = len(vectors), DIMS + len(vectors) * (1 + len(comparisons))
    mean, covariance, evidence, task = np.zeros(size), np.eye(size), 0.0, 0
    mean[:DIMS] = prior_mean
    for a, b, kind in comparisons:
        x = np.zeros(size)
        x[:DIMS] = vectors[a] - vectors[b]
        x[[DIMS + a, DIMS + b]] = np.sqrt(QUIRK) * np.array([1, -1])
        task += kind == FIRST
        if kind >= FIRST:
            x[DIMS + items * task + np.array([a, b])] = np.sqrt(0.5) * np.array([1, -1])
        gain = covariance @ x
        variance = x @ gain + offsets[a, 1] + offsets[b, 1] + (0.01 if kind >= FIRST else 1)
        gap = x @ mean + offsets[a, 0] - offsets[b, 0]
        low, at, high = np.log(likelihood(kind, gap + np.array([-1e-3, 0, 1e-3]), variance))
        evidence += at
        mean += gain * (high - low) / 2e-3
        covariance -= np.outer(gain, gain) * max((2 * at - low - high) / 1e-6, 0)
    return evidence, mean[:DIMS], covariance[:DIMS, :DIMS]


def compiled_filter(means, vectors, offsets, comparisons):
    clusters, eye = len(means), np.eye(DIMS)
    population = Population(
        kinds=np.zeros(DIMS, int),
        means=means,
        covariances=np.array([eye] * clusters),
        shares=np.full(clusters, 1 / clusters),
        root=eye,
        mean_by_trait=np.zeros((0, DIMS)),
        share_by_trait=np.zeros((0, clusters)),
        relevances=np.ones(DIMS),
        shown_mean=np.zeros(DIMS),
        shown_spread=eye,
        item_effect=QUIRK,
        tie_width=TIE_WIDTH,
        tie_lapse=SHRUG,
    )
    padded = np.zeros((len(vectors), width_for(DIMS)), np.float32)
    padded[:, :DIMS] = vectors
    a, b, kinds = np.array(comparisons, np.int32).T.copy()
    chains = Chains(
        np.array([0, len(a)]), a, b, kinds.astype(np.int8), np.ones(len(a)), np.ones(1), np.zeros((1, 0))
    )
    names = np.arange(1, len(vectors) + 1, dtype=np.int32)
    variants = Variants(padded, names, names, np.pad(offsets, ((0, 0), (0, 1))))
    return Job(lambda _: sweep(population.as_prior(eye, False), chains, variants), None).advance(np.inf)


def problem(seed, answers, items=HELD_EFFECTS):
    random = np.random.default_rng(seed)
    vectors = random.normal(0, 0.5, (items, DIMS))
    offsets = np.column_stack([random.normal(0, 0.3, items), random.uniform(0, 0.2, items)])
    utilities, comparisons = vectors @ random.normal(size=DIMS), []
    for _ in range(answers):
        shown = random.choice(items, 4, replace=False)
        i, j, k, m = shown[np.argsort(-utilities[shown] + random.normal(size=4))]
        forms = [
            [(i, k, WIN)],
            [(j, k, TIE)],
            [(i, m, FIRST)],
        ]
        comparisons += forms[random.choice(3, p=[0.5, 0.2, 0.3])]
    return random, vectors, offsets, comparisons


@pytest.mark.parametrize("answers", [1, 5, 12, 45])
@pytest.mark.parametrize("seed", range(3))
def test_one_cluster_matches_dense_moment_matching(seed, answers):
    random, *data = problem(seed, answers)
    prior_mean = random.normal(0, 0.5, DIMS)
    evidence, mean, covariance = dense_filter(prior_mean, *data)
    found = compiled_filter(prior_mean[None], *data)
    assert found.evidence[0] == pytest.approx(evidence, abs=2e-3)
    np.testing.assert_allclose(prior_mean + found.tastes[0], mean, atol=1e-3)
    np.testing.assert_allclose(np.eye(DIMS) - found.information[0], covariance, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_membership_is_bayes_rule_over_the_clusters(seed):
    random, *data = problem(seed, 6)
    means = random.normal(0, 0.7, (3, DIMS))
    evidences = np.exp([dense_filter(mean, *data)[0] for mean in means])
    np.testing.assert_allclose(
        compiled_filter(means, *data).memberships[0], evidences / evidences.sum(), atol=1e-3
    )


@pytest.mark.parametrize(
    "path",
    [
        [(0, 1, FIRST), *((item, item + 1, NEXT_WINNER) for item in range(1, 5))],
        [(0, 1, FIRST), *((0, item, SAME_WINNER) for item in range(2, 6))],
        [(0, 1, FIRST), (1, 2, NEXT_WINNER), (1, 3, SAME_WINNER)],
        [(0, 2, FIRST), (1, 2, SAME_LOSER), (1, 3, SAME_WINNER)],
        [(0, 2, FIRST), (1, 2, SAME_LOSER), (2, 3, NEXT_WINNER)],
    ],
)
def test_a_pick_or_a_ranking_matches_rejection_sampling(path):
    random, vectors, offsets, _ = problem(0, 0, items=6)
    vectors, offsets, tastes = vectors, offsets * [1, 0], random.normal(size=(2_000_000, DIMS))
    utilities = tastes @ vectors.T + offsets[:, 0] + random.normal(0, np.sqrt(QUIRK + 0.5), (len(tastes), 6))
    kept = np.all([utilities[:, a] > utilities[:, b] for a, b, _ in path], 0)
    found = compiled_filter(np.zeros((1, DIMS)), vectors, offsets, path)
    assert found.evidence[0] == pytest.approx(np.log(kept.mean()), abs=0.04)
    np.testing.assert_allclose(found.tastes[0], tastes[kept].mean(0), atol=0.05)
    np.testing.assert_allclose(np.eye(DIMS) - found.information[0], np.cov(tastes[kept].T), atol=0.1)


def test_more_items_than_slots_stay_close_to_the_exact_posterior():
    _, *data = problem(0, 40, items=60)
    _, mean, covariance = dense_filter(np.zeros(DIMS), *data)
    error = compiled_filter(np.zeros((1, DIMS)), *data).tastes[0] - mean
    assert error @ np.linalg.solve(covariance, error) < 1


@pytest.mark.parametrize("z", [-7.5, -3.21, -0.004, 0.7, 4.4])
def test_the_tabled_normal_is_precise_in_the_tails(z):
    offsets = np.array([[z * np.sqrt(1.01 + 2 * QUIRK), 0], [0, 0]])
    found = compiled_filter(np.zeros((1, DIMS)), np.zeros((2, DIMS)), offsets, [(0, 1, FIRST)])
    assert found.evidence[0] == pytest.approx(norm.logcdf(z), abs=1e-5)
