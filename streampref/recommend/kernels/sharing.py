"""Adding the links that another model has learned."""

import numpy as np

from streampref.core.jit import kernel
from streampref.recommend.kernels.arrays import RecommendArrays, link_unit
from streampref.recommend.kernels.learn import add_link, tend_list


@kernel
def add_meetings(arrays: RecommendArrays, items: np.ndarray, times: np.ndarray) -> None:
    """items (n,) were each met times (n,), which may earn them longer lists."""
    unit = link_unit(arrays.log.pool[0].clock)
    for at in range(len(items)):
        for _ in range(times[at]):
            tend_list(arrays.items[items[at]], arrays.links, arrays.totals[0], unit)


@kernel
def add_links(arrays: RecommendArrays, earlier: np.ndarray, later: np.ndarray, weights: np.ndarray) -> None:
    """All are (n,), and the items have lists."""
    unit = link_unit(arrays.log.pool[0].clock)
    for at in range(len(weights)):
        add_link(arrays, earlier[at], later[at], weights[at] * unit)
        add_link(arrays, later[at], earlier[at], weights[at] * unit)
