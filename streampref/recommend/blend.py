"""The weights of the cues: the next item is a draw from `softmax(cues · weights)` over the contenders."""

from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.codec import Float64
from streampref.recommend import priors
from streampref.recommend.kernels.arrays import CUES, GROUP_OF_CUE, GROUPS

_MEANS = np.concatenate([means for means, _ in priors.BLEND.values()])
_GROUPING = np.eye(GROUPS)[GROUP_OF_CUE]
_SPREADS = _GROUPING @ [spread for _, spread in priors.BLEND.values()]
_TOGETHER = priors.GROUP_DOUBT * _MEANS[:, None] * _GROUPING
_PRECISION = np.linalg.inv(np.diag(_SPREADS**2) + _TOGETHER @ _TOGETHER.T)


class Blend(NamedTuple):
    weights: Annotated[Float64, f"{CUES}"]
    information: Annotated[Float64, f"{CUES}, {CUES}"]  # from the sampled events, fading
    next_sample: int  # the clock at which the next event is sampled

    def taught(self, cues: np.ndarray, offsets: np.ndarray, target: int) -> "Blend":
        """After one online Newton step. cues (n, CUES); offsets (n,) are added to the scores."""
        scores = cues @ self.weights + offsets
        chances = np.exp(scores - scores.max())
        chances /= chances.sum()
        centred = cues - chances @ cues
        information = (1 - 1 / priors.BLEND_MEMORY) * self.information + (centred.T * chances) @ centred
        # A surprise may lie where the model sees no curvature, so its own square bounds the step too.
        surprise = centred[target]
        step = np.linalg.solve(information + _PRECISION, surprise)
        return self._replace(weights=self.weights + step / (1 + step @ surprise), information=information)


def first_blend() -> Blend:
    return Blend(_MEANS.copy(), np.zeros((CUES, CUES)), priors.LEAST_SAMPLE_GAP)
