import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_ndtr, logsumexp

from streampref.reference.gppref import Utility, gaussian_kernel, gppref
from streampref.reference.hpref import (
    Task,
    hpref,
    per_user,
    pooled,
    predictive_margins,
    random_partition,
    training_accuracy,
)
from streampref.simulation import simulate


@pytest.fixture
def small():
    rng = np.random.default_rng(0)
    winners, losers = np.array([rng.choice(5, 2, replace=False) for _ in range(12)]).T
    return gaussian_kernel(rng.normal(size=(6, 2)), 1.0), winners, losers


@pytest.mark.parametrize("noise", [0.1, 1.0])
def test_the_mode_and_curvature_match_numerical_ones(small, noise):
    kernel, winners, losers = small

    def cost(f):
        return (
            f @ np.linalg.solve(kernel, f) / 2 - log_ndtr((f[winners] - f[losers]) / (2**0.5 * noise)).sum()
        )

    fit = gppref(kernel, winners, losers, noise)
    assert fit.mean == pytest.approx(minimize(cost, np.zeros(6)).x, abs=1e-4)
    f, steps = fit.mean, 1e-4 * np.eye(6)
    hessian = [
        [cost(f + s + t) - cost(f + s - t) - cost(f - s + t) + cost(f - s - t) for s in steps] for t in steps
    ]
    assert fit.covariance == pytest.approx(np.linalg.inv(np.array(hessian) / 4e-8), abs=1e-4)


def test_the_evidence_is_close_to_a_sampled_one(small):
    kernel, winners, losers = small
    draws = np.random.default_rng(1).multivariate_normal(np.zeros(6), kernel, 100_000)
    sampled = logsumexp(log_ndtr((draws[:, winners] - draws[:, losers]) / 2**0.5).sum(1)) - np.log(len(draws))
    assert gppref(kernel, winners, losers).log_evidence == pytest.approx(sampled, abs=0.03)


def test_no_choices_leave_the_prior(small):
    fit = gppref(small[0], np.empty(0, int), np.empty(0, int))
    assert not fit.mean.any() and fit.covariance == pytest.approx(small[0])


def test_margins_follow_line_11():
    utility = Utility(np.array([2.0, 0.5, 0.5]), np.diag([0.01, 0.04, 0.09]), 1.0, 0.0)
    task = Task(np.eye(3), 4, np.array([0, 1, 2]), np.array([0, 2, 1]), np.array([1, 0, 2]))
    # Right: (2 - .1) - (.5 + .2). Wrong: -((2 - .1) - (.5 + .3)). A level pair and a silent user add nothing.
    assert predictive_margins(task, utility) == pytest.approx([1.2, -1.1, 0, 0])


def test_reassignment_finds_two_clusters_that_the_baselines_cannot():
    stream = simulate("clusters", answers=3000, users=30, clusters=2, seed=1)
    answers = stream.columns()
    won = answers.outcome > 0
    choices = answers.user, np.where(won, answers.a, answers.b), np.where(won, answers.b, answers.a)
    task = Task(gaussian_kernel(stream.truth.features), 30, *(column[:600] for column in choices), noise=0.1)
    fits = hpref(task, 2), per_user(task), pooled(task), random_partition(task, 2)
    found, *others = [(fit.probability(*(column[600:] for column in choices)) > 0.5).mean() for fit in fits]
    assert found > max(others) + 0.05
    assert len(set(zip(fits[0].assignment, stream.truth.clusters(), strict=True))) == 2
    assert training_accuracy(task, fits[3]) < training_accuracy(task, fits[0]) <= 30
