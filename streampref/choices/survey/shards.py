"""One population's draws from the surveys of its shards, which have different users."""

from collections.abc import Sequence

import numpy as np

from streampref.choices.survey.columns import Effect
from streampref.choices.survey.fit import Survey


class Combined(Survey):
    """Only the population's `effects` and `worths`, which its ratios and shares are then functions of.

    worth = sum over shards of (the shard's share of the people) * (its worth), with independent draws.
    """

    def __init__(self, surveys: Sequence[Survey]) -> None:
        effects: dict[str, Effect] = {}
        for effect in (effect for survey in surveys for effect in survey.effects):
            effects[effect.name] = max(effects.get(effect.name, effect), effect, key=lambda one: one.span)
        self._effects, places = list(effects.values()), {name: at for at, name in enumerate(effects)}
        draws, random = min(len(survey.worths) for survey in surveys), np.random.default_rng(0)
        sums, people = np.zeros((draws, len(places))), np.zeros(len(places))
        for survey in surveys:
            own = [places[effect.name] for effect in survey.effects]
            # Shards have the same seed, so their draws are shuffled.
            sums[:, own] += people_in(survey) * random.permutation(survey.worths)[:draws]
            people[own] += people_in(survey)
        self.worths, self._tails = sums / people, min(survey.tails for survey in surveys)

    @property
    def tails(self) -> tuple[float, float]:
        return self._tails

    @property
    def effects(self) -> list[Effect]:
        return self._effects


def people_in(survey: Survey) -> float:
    """By their sampling weights."""
    return float(survey.everyone.weights.sum()) if survey.everyone else 0.0
