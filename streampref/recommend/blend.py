"""The weights of the cues: the next item is a draw from `softmax(cues · weights)`.

The strangers' weights are learned apart, from everyone's events, as if nothing were known of the user. The
others are fitted net of what a history says, so they would misjudge someone who has none.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from streampref.core.codec import Float64
from streampref.recommend import priors
from streampref.recommend.kernels.arrays import CUES, GROUP_OF_CUE, GROUPS, POPULARITY, STRANGERS, Slots
from streampref.recommend.kernels.pages import MEAN

OF_STRANGERS, OF_USERS = slice(STRANGERS, POPULARITY), slice(POPULARITY, CUES)
_MEANS = np.concatenate([means for means, _ in priors.BLEND.values()])
_GROUPING = np.eye(GROUPS)[GROUP_OF_CUE]
_SPREADS = _GROUPING @ [spread for _, spread in priors.BLEND.values()]
_TOGETHER = priors.GROUP_DOUBT * _MEANS[:, None] * _GROUPING
_PRECISION = np.linalg.inv(np.diag(_SPREADS**2) + _TOGETHER @ _TOGETHER.T)


class Blend(NamedTuple):
    weights: Annotated[Float64, f"{CUES}"]
    information: Annotated[Float64, f"{CUES}, {CUES}"]  # from the sampled events, fading
    next_sample: int  # the clock at which the next event is sampled

    def taught_by_user(self, slots: Slots, contenders: np.ndarray, target: int) -> "Blend":
        """The user took up the slot `contenders[target]`."""
        offsets = slots.shifts[contenders, MEAN] + slots.groups[contenders, GROUP_OF_CUE[STRANGERS]]
        return self._step(OF_USERS, slots.cues[contenders, OF_USERS], offsets, 1.0, target)

    def taught_by_crowd(
        self, slots: Slots, strangeness: float, stands_for: np.ndarray, target: int
    ) -> "Blend":
        """Over the whole catalogue, since a user's shortlist holds rare items just where they are likely."""
        cues = slots.cues[:, OF_STRANGERS] / strangeness
        return self._step(OF_STRANGERS, cues, slots.shifts[:, MEAN], stands_for, target)

    def _step(
        self, part: slice, cues: np.ndarray, offsets: np.ndarray, stands_for: Any, target: int
    ) -> "Blend":
        """Of online Newton's method, on some weights. cues (n, part); offsets (n,) join the scores."""
        weights, information = self.weights.copy(), self.information.copy()
        scores, block = cues @ weights[part] + offsets, information[part, part]
        chances = np.exp(scores - scores.max()) * stands_for
        chances /= chances.sum()
        centred = cues - chances @ cues
        block += (centred.T * chances) @ centred - block / priors.BLEND_MEMORY
        # A surprise may lie where the model sees no curvature, so its own square bounds the step too.
        surprise = centred[target]
        step = np.linalg.solve(block + _PRECISION[part, part], surprise)
        weights[part] += step / (1 + step @ surprise)
        return Blend(weights, information, self.next_sample)


def first_blend() -> Blend:
    return Blend(_MEANS.copy(), np.zeros((CUES, CUES)), priors.LEAST_SAMPLE_GAP)
