"""Section 2.1 of the polynomial paper: matrices, compression, collocation and augmentation.

Ratings are a dense users-by-items array with NaN where there is none. `decisions` has section 2.2.
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from streampref.reference import bases


@dataclass(frozen=True)
class Method:
    """The choices that the paper leaves open.

    Parameters
    ----------
    order, family, leading
        The basis; see `bases`.
    factors
        The most SVD factors to keep, η. Fewer are kept where the basis would outgrow the ratings.
    points_per_term
        The least number of collocation points for each polynomial in the basis.
    matrix
        Whether to compress one binary matrix for each rating, or the ratings themselves.
    centre
        Whether a decision function belongs to a user or to an item (the paper's "content").
    seed
        For the noise that fills the holes of a discrete matrix.
    """

    order: int = 2
    family: str = "monomial"
    leading: int | None = None
    factors: int = 10
    points_per_term: float = 1.5
    matrix: Literal["binary", "discrete"] = "binary"
    centre: Literal["user", "item"] = "user"
    seed: int = 0

    def factors_for(self, points: int) -> int:
        sizes = range(1, self.factors + 1)
        room = points / self.points_per_term
        return sum(bases.term_count(size, self.order, self.leading) <= room for size in sizes)


@dataclass(frozen=True)
class Outputs:
    """What the decision functions say of one query: all that post-processing needs.

    Attributes
    ----------
    levels
        (K,) the possible ratings.
    theta
        (K assumed ratings, rated items + 1, K levels): the sets Θ of equation 13. The query is last.
    known
        (rated items, K): 1 where the user gave that rating, equation 6.
    group_sizes
        (K,) how many of the user's neighbours gave the query each rating.
    """

    levels: np.ndarray
    theta: np.ndarray
    known: np.ndarray
    group_sizes: np.ndarray

    @property
    def own(self) -> np.ndarray:
        """(rated items + 1, K): each level's function, fitted as if the query had that rating."""
        return np.einsum("kik->ik", self.theta)


def neighbourhood(ratings: np.ndarray, user: int, item: int) -> np.ndarray:
    """The user-centred matrix. Rows: the items that the user rated, then `item`. Columns: the user,
    then everyone who rated one of those items too. The user's own rating of `item` is hidden."""
    rated = np.setdiff1d(np.flatnonzero(~np.isnan(ratings[user])), [item])
    neighbours = np.setdiff1d(np.flatnonzero(~np.isnan(ratings[:, rated]).all(axis=1)), [user])
    matrix = ratings[np.ix_([user, *neighbours], [*rated, item])].T.copy()
    matrix[-1, 0] = np.nan
    return matrix


def binary_matrix(matrix: np.ndarray, level: float) -> np.ndarray:
    """Equation 5: 1 where this rating was given, and 0 for any other or none."""
    return (matrix == level).astype(float)


def discrete_matrix(matrix: np.ndarray, levels: np.ndarray, seed: int) -> np.ndarray:
    """The ratings themselves, with uniform noise over their range in the holes."""
    noise = np.random.default_rng(seed).uniform(levels.min(), levels.max(), matrix.shape)
    return np.where(np.isnan(matrix), noise, matrix)


def compress(matrix: np.ndarray, factors: int) -> np.ndarray:
    """(rows, at most `factors`): each row in the leading eigenspace of equation 7's covariance.

    Each factor is scaled into [-1, 1]. That conditions the basis, and does not change its span.
    """
    values, vectors = np.linalg.eigh(matrix @ matrix.T)
    leading = vectors[:, values > 1e-9 * values[-1]][:, ::-1][:, :factors]
    return leading / np.abs(leading).max(axis=0)


def collocate(points: np.ndarray, decisions: np.ndarray, method: Method) -> np.ndarray:
    """Equations 8 and 11: the least-squares polynomial through the decisions, at the same points."""
    degrees = bases.exponents(points.shape[1], method.order, method.leading)
    design = bases.evaluate(points, degrees, method.family)
    return design @ np.linalg.lstsq(design, decisions)[0]


def decision_functions(
    ratings: np.ndarray, user: int, item: int, levels: np.ndarray, method: Method
) -> Outputs:
    """Augment the matrix with each rating that the user might give, and refit every level each time."""
    matrix = (
        neighbourhood(ratings, user, item)
        if method.centre == "user"
        else neighbourhood(ratings.T, item, user)
    )
    factors = method.factors_for(len(matrix))

    def augmented(assumed: float) -> np.ndarray:
        result = matrix.copy()
        result[-1, 0] = assumed
        return result

    @cache
    def binary_function(level: float, assumed_here: bool) -> np.ndarray:
        # A level's binary matrix is the same under every other assumed rating.
        decisions = binary_matrix(augmented(level if assumed_here else np.nan), level)
        return collocate(compress(decisions, factors), decisions[:, 0], method)

    def functions(assumed: float) -> np.ndarray:
        if method.matrix == "binary":
            return np.column_stack([binary_function(level, level == assumed) for level in levels])
        filled = discrete_matrix(augmented(assumed), levels, method.seed)
        return collocate(compress(filled, factors), (filled[:, :1] == levels).astype(float), method)

    return Outputs(
        levels=levels,
        theta=np.stack([functions(assumed) for assumed in levels]),
        known=(matrix[:-1, :1] == levels).astype(float),
        group_sizes=(matrix[-1, :, None] == levels).sum(axis=0),
    )
