import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streampref.reference import bases, decisions
from streampref.reference.polynomial import (
    Method,
    Outputs,
    collocate,
    compress,
    decision_functions,
    discrete_matrix,
    neighbourhood,
)

LEVELS = np.arange(1.0, 6)
NAN = np.nan


@pytest.fixture(scope="module")
def camps():
    """Three camps of twenty users who agree on every item, with a tenth of the ratings missing."""
    rng = np.random.default_rng(0)
    full = np.repeat(rng.choice(LEVELS, (3, 80)), 20, axis=0)
    return full, np.where(rng.random(full.shape) < 0.1, NAN, full)


def test_basis_sizes_are_the_papers():
    assert [len(bases.exponents(30, order)) for order in (2, 3)] == [496, 5456]


@given(st.integers(0, 6), st.integers(0, 5), st.none() | st.integers(0, 7))
def test_terms_are_distinct_and_counted(variables, order, leading):
    degrees = bases.exponents(variables, order, leading)
    assert len({tuple(row) for row in degrees}) == len(degrees) == bases.term_count(variables, order, leading)


@pytest.mark.parametrize(("family", "square"), [("monomial", 0.25), ("hermite", -0.75), ("chebyshev", -0.5)])
def test_an_incomplete_basis_in_each_family(family, square):
    values = bases.evaluate(np.array([[0.5, 3.0]]), bases.exponents(2, 2, leading=1), family)
    assert values[0] == pytest.approx([1, 0.5, 3, square])


@pytest.mark.parametrize("family", bases.FAMILIES)
def test_collocation_recovers_a_cubic_only_at_order_three(family):
    points = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    cubic = 1 + points[:, 0] ** 2 * points[:, 1]
    assert collocate(points, cubic, Method(3, family)) == pytest.approx(cubic)
    assert collocate(points, cubic, Method(2, family)) != pytest.approx(cubic, abs=0.05)


def test_compression_is_the_svd():
    matrix = np.random.default_rng(0).normal(size=(8, 20))
    left = np.linalg.svd(matrix)[0][:, :3]
    assert np.abs(compress(matrix, 3)) == pytest.approx(np.abs(left) / np.abs(left).max(axis=0))


def test_the_neighbourhood_leaves_out_strangers_and_the_answer():
    ratings = np.array([[1, 2, NAN], [NAN, 3, 4], [5, NAN, NAN], [4, 2, 1]])
    np.testing.assert_array_equal(neighbourhood(ratings, 0, 1), [[1, 5, 4], [NAN, NAN, 2]])


def test_a_discrete_matrix_has_noise_in_range_in_its_holes(camps):
    _, ratings = camps
    filled, holes = discrete_matrix(ratings, LEVELS, 0), np.isnan(ratings)
    assert np.array_equal(filled[~holes], ratings[~holes])
    assert 1 <= filled[holes].min() < 1.1 and 4.9 < filled[holes].max() <= 5


@pytest.mark.parametrize("rule", decisions.RULES.values(), ids=decisions.RULES)
def test_each_rule_recovers_the_rating_of_a_users_camp(camps, rule):
    full, ratings = camps
    queries = np.argwhere(np.isnan(ratings))[::30]
    method = Method(order=1, factors=3)
    errors = [rule(decision_functions(ratings, u, i, LEVELS, method)) - full[u, i] for u, i in queries]
    averaging = np.nanmean(ratings) - full[tuple(queries.T)]
    assert np.abs(errors).mean() < np.abs(averaging).mean() / 2


def test_discrete_matrices_need_a_higher_order_to_single_out_a_level(camps):
    _, ratings = camps
    fits = [
        decision_functions(ratings, 0, 0, LEVELS, Method(n, factors=3, matrix="discrete")) for n in (1, 4)
    ]
    linear, quartic = (((fit.theta[0, :-1] - fit.known) ** 2).mean() for fit in fits)
    assert quartic < linear / 2


@pytest.mark.parametrize("matrix", ["binary", "discrete"])
def test_content_centring_is_the_transpose_and_neither_sees_the_answer(camps, matrix):
    full, _ = camps
    hidden = full.T.copy()
    hidden[7, 3] = NAN
    by_item = decision_functions(full, 3, 7, LEVELS, Method(matrix=matrix, centre="item"))
    assert np.array_equal(
        by_item.theta, decision_functions(hidden, 7, 3, LEVELS, Method(matrix=matrix)).theta
    )


@pytest.mark.parametrize("rule", decisions.RULES.values(), ids=decisions.RULES)
def test_a_user_with_no_ratings_gets_one_on_the_scale(rule):
    assert 1 <= rule(decision_functions(np.array([[NAN, NAN], [2, 3]]), 0, 1, LEVELS, Method())) <= 5


def test_equations_14_to_17_on_worked_numbers():
    own = np.array([[0.5, 0.0], [0.0, 1.0], [0.2, 0.6]])
    outputs = Outputs(np.array([1.0, 5.0]), np.stack([own, own]), np.eye(2), np.array([9, 1]))
    assert decisions.maximum(outputs) == 5
    assert decisions.weighted(outputs) == pytest.approx((0.2 + 5 * 0.6) / 0.8)
    assert decisions.group_size(outputs) == pytest.approx((1.8 + 5 * 0.6) / 2.4)
    # The first function reaches only half its ideal on the known ratings, so both remedies double it.
    assert decisions.probabilities(outputs) == pytest.approx([0.4, 0.6])
    assert decisions.corrected(outputs) == pytest.approx(0.4 + 5 * 0.6)
