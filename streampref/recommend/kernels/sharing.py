"""Adding the links that another model has learned."""

import numpy as np

from streampref.core.jit import kernel
from streampref.recommend.kernels.arrays import RecommendArrays
from streampref.recommend.kernels.learn import _link, _tend_list
from streampref.recommend.priors import BACKWARD


@kernel
def add_meetings(arrays: RecommendArrays, items: np.ndarray, times: np.ndarray) -> None:
    """items (n,) were each met times (n,), which may earn them longer lists."""
    for at in range(len(items)):
        for _ in range(times[at]):
            _tend_list(arrays.items[items[at]], arrays.links, arrays.totals[0])


@kernel
def add_links(arrays: RecommendArrays, earlier: np.ndarray, later: np.ndarray, weights: np.ndarray) -> None:
    """All are (n,), and the items have lists."""
    for at in range(len(weights)):
        _link(arrays, earlier[at], later[at], weights[at])
        _link(arrays, later[at], earlier[at], weights[at] * BACKWARD)
