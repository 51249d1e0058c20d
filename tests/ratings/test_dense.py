"""The compiled kernels against the same mathematics in dense float64 NumPy."""

import numpy as np
import pytest
from numpy.polynomial import chebyshev, hermite_e

from streampref import PolynomialRater
from streampref.core.history import latest
from streampref.core.jit.simd import aligned_zeros
from streampref.items.catalogue import Shown
from streampref.items.factors import rated_factors
from streampref.ratings.basis import BIAS, LONG_MOOD, SHORT_MOOD, Basis
from streampref.ratings.kernels.arrays import FADE, PRIOR
from streampref.ratings.kernels.filter import absorb, filter_size
from streampref.ratings.queries import Question
from streampref.ratings.refresh.refit import Refit
from tests.ratings.streams import stars


def gram(vectors, per_term):
    """The covariance of a polynomial whose weights each fade at their own rate."""
    lags = np.abs(np.subtract.outer(*[np.arange(len(vectors))] * 2))
    weights = per_term[PRIOR].astype(float) * per_term[FADE].astype(float) ** lags[..., None]
    return np.einsum("stj,sj,tj->st", weights, vectors, vectors)


def history_of(rater, user):
    """A user's subjects, their vectors, the standardised ratings less the biases, and their noise."""
    filters = rater._model.layout.arrays.filters
    events = latest(filters.log, rater._user_row(user), 1000)[::-1]
    scale, vectors = filters.scale.fields[0], filters.vectors[events["subject"]].astype(float)
    targets = (events["rating"] - scale["centre"]) / scale["spread"] - vectors[:, BIAS]
    noise = filters.hyper["noise"] / events["weight"] + filters.subjects["uncertainty"][events["subject"]]
    return events, vectors, targets, noise


@pytest.mark.parametrize("width", [16, 32, 48, 80])
def test_the_filter_is_a_gaussian_process(width):
    random = np.random.default_rng(width)
    vectors, per_term = aligned_zeros(150, width), aligned_zeros(4, width)
    vectors[:] = random.normal(size=vectors.shape)
    per_term[PRIOR], per_term[FADE] = random.uniform(0.01, 0.2, width), [1, 0.7, 0.97, *[0.99] * (width - 3)]
    targets, noise = random.normal(size=150), random.uniform(0.05, 1, 150)
    state, gain = aligned_zeros(filter_size(width)), aligned_zeros(width)
    steps = [absorb(state, per_term, vectors[t], gain, targets[t], noise[t], np.inf) for t in range(150)]

    factor = np.linalg.cholesky(gram(vectors, per_term) + np.diag(noise))
    means = targets - factor.diagonal() * np.linalg.solve(factor, targets)
    np.testing.assert_allclose(steps, np.column_stack([means, factor.diagonal() ** 2 - noise]), atol=2e-4)


def test_the_decision_functions_solve_one_system_with_a_side_for_each_level():
    rater = PolynomialRater(window=None)
    rater.process_ratings(*stars(2000))
    filters = rater._model.layout.arrays.filters
    question = Question(rater._model.layout, rater._user_row("u3"), Shown("i7", {}))
    events, vectors, _, noise = history_of(rater, "u3")
    vectors = np.vstack([vectors, filters.vectors[rater._catalogue.ids.find("i7")]])

    standard = (question.levels - question.shares @ question.levels) / filters.scale.fields["spread"]
    priors = question.shares * (1 + np.outer(vectors[:, BIAS], standard) / (question.shares @ standard**2))
    covariance = gram(vectors, filters.per_term)
    sides = (events["rating"][:, None] == question.levels) - priors[:-1]
    expected = priors[-1] + covariance[-1, :-1] @ np.linalg.solve(
        covariance[:-1, :-1] + np.diag(noise), sides
    )
    np.testing.assert_allclose(question.decision_values(), expected, atol=1e-4)
    assert expected.sum() == pytest.approx(1)


def test_the_sweep_sums_the_evidence_gradient_and_a_power_step():
    rater = PolynomialRater(window=None)
    rater.process_ratings(*stars(1500, users=20))
    layout, filters = rater._model.layout, rater._model.layout.arrays.filters
    filters.per_term[PRIOR, [SHORT_MOOD, LONG_MOOD]] = 0
    layout.recover()
    refresh = Refit.begin(layout, None, [0])
    refresh._sweep(1e9)

    rows, priors = layout.subject_rows, filters.per_term[PRIOR].astype(float)
    gradient, products = np.zeros((rows, len(priors))), np.zeros(refresh.progress.sums.products.shape)
    for user in rater._model.registry.users.ids[1:]:
        events, vectors, targets, noise = history_of(rater, user)
        covariance = vectors * priors @ vectors.T + np.diag(noise)
        surprises = np.linalg.solve(np.linalg.cholesky(covariance), targets)
        noisiness = (np.minimum(surprises**2, 9).sum() + 8) / (len(targets) + 8)
        inverse = np.linalg.inv(covariance)
        pull = np.outer(inverse @ targets, inverse @ targets) / noisiness - inverse
        np.add.at(gradient, events["subject"], pull @ vectors * priors)
        rated = np.bincount(events["subject"], minlength=rows)
        products += np.outer(rated, rated) @ layout.power_basis[:rows] / np.sqrt(len(targets) + 5)
    liked = layout.basis.liked
    np.testing.assert_allclose(refresh.progress.sums.newton[:, 0, liked], gradient[:, liked], atol=5e-3)
    np.testing.assert_allclose(refresh.progress.sums.products, products, atol=1e-3)


def test_power_steps_find_the_singular_vectors():
    random = np.random.default_rng(0)
    group = np.equal.outer(np.arange(300) % 3, np.arange(60) % 3)
    matrix = (random.random(group.shape) < np.where(group, 0.6, 0.05)).astype(np.float32)
    counts, basis = matrix.sum(0), np.zeros((60, 16), np.float32)
    for _ in range(12):
        basis, factors = rated_factors(matrix.T @ (matrix @ basis), counts, 3, random)
    _, values, right = np.linalg.svd(matrix * (counts + 5) ** -0.25)
    exact = right[:3].T * values[:3]
    exact *= (np.sqrt(counts / (counts + 5)) / np.linalg.norm(exact, axis=1))[:, None]
    np.testing.assert_allclose(factors @ factors.T, exact @ exact.T, atol=1e-3)


@pytest.mark.parametrize(
    ("family", "cubic"),
    [
        ("monomial", lambda x: x**3),
        ("hermite", lambda x: hermite_e.hermeval(x, [0, 0, 0, 1])),
        ("chebyshev", lambda x: chebyshev.chebval(x / 3, [0, 0, 0, 1])),
    ],
)
def test_the_higher_terms_are_of_the_named_family(family, cubic):
    basis = Basis(3, 4, family, 1)
    vectors = aligned_zeros(200, basis.width)
    bias = vectors[:, BIAS] = np.linspace(-17.3, 17.3, 200)
    basis.fill_higher(vectors, np.full(200, 1 / 200, np.float32))
    assert np.corrcoef(vectors[:, basis.higher.stop - 1], cubic(bias / bias.std()))[0, 1] > 0.99999


@pytest.mark.parametrize(
    ("order", "factors", "leading", "terms"), [(1, 6, 3, 9), (2, 6, 3, 15), (3, 6, None, 165)]
)
def test_the_number_of_terms(order, factors, leading, terms):
    basis = Basis(order, factors, "monomial", leading)
    assert basis.terms == terms == 1 + (factors + 2) + len(basis.degrees)
