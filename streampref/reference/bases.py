"""Multivariate polynomial bases: equations 9 and 10."""

from itertools import combinations_with_replacement
from math import comb

import numpy as np
from numpy.polynomial import chebyshev, hermite_e, polynomial

FAMILIES = {
    "monomial": polynomial.polyvander,
    "hermite": hermite_e.hermevander,
    "chebyshev": chebyshev.chebvander,
}


def term_count(variables: int, order: int, leading: int | None = None) -> int:
    """The number of rows that `exponents` gives, without listing them."""
    high = variables if leading is None else min(leading, variables)
    return comb(high + order, order) + (variables - high) * (order > 0)


def exponents(variables: int, order: int, leading: int | None = None) -> np.ndarray:
    """(terms, variables): the degree of each variable in each term, lowest total degree first.

    With `leading` the basis is incomplete: only that many variables enter terms of degree 2 and more.
    """
    high = variables if leading is None else min(leading, variables)
    return np.array(
        [
            np.bincount(np.array(term, int), minlength=variables)
            for degree in range(order + 1)
            for term in combinations_with_replacement(range(variables if degree < 2 else high), degree)
        ]
    )


def evaluate(points: np.ndarray, degrees: np.ndarray, family: str = "monomial") -> np.ndarray:
    """(points, terms): ψ[j](s) = Π p[degrees[j, l]](s[l])."""
    single = FAMILIES[family](points, degrees.max(initial=0))
    return single[:, np.arange(points.shape[1]), degrees].prod(axis=2)
