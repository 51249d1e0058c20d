"""The findings about features, of one model or of all the shards of a state."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from typing import Any, Self

import numpy as np

from streampref.choices.estimator import ChoiceEstimator
from streampref.choices.results import Worth
from streampref.choices.survey import worths
from streampref.choices.survey.columns import Effect
from streampref.choices.survey.fit import Survey
from streampref.choices.survey.shards import Combined, people_in
from streampref.core.errors import EventError
from streampref.core.ids import NOBODY
from streampref.report.figures import estimate, figure

PRICE = "price"


@dataclass(frozen=True, kw_only=True)
class SurveyFindings:
    """In an order that no unit affects: attributes by their importance, and their levels by worth."""

    effects: dict[str, Effect] = field(default_factory=dict)
    part_worths: dict[str, Worth] = field(default_factory=dict)
    taste_spreads: dict[str, Worth] = field(default_factory=dict)
    importances: dict[str, Worth] = field(default_factory=dict)
    """Empty if there is only one attribute."""
    willingness_to_pay: dict[str, Worth] = field(default_factory=dict)
    price: str | None = None
    why_no_price: str | None = None
    """Why there is no willingness to pay, though there is a price."""
    logit_factor: float | None = None

    @classmethod
    def of(cls, models: Iterable[ChoiceEstimator], price: str | None = None) -> Self:
        """By default the price is any feature that is called so."""
        surveys = surveys_of(models)
        if not surveys:
            return cls()
        whole = population_of(surveys)
        means, importances, paid, why = worths.part_worths(whole, NOBODY), {}, {}, None
        with suppress(EventError):
            importances = worths.importances(whole, NOBODY)
        effects = _in_order(whole.effects, means, list(importances))
        named = price or price_in(whole)
        try:
            paid = worths.willingness_to_pay(whole, named, NOBODY) if named else {}
        except EventError as error:
            why = str(error)
        spreads, people = _spreads(surveys), list(map(people_in, surveys))
        return cls(
            effects=effects,
            part_worths={name: means[name] for name in effects},
            taste_spreads={name: spreads[name] for name in effects if name in spreads},
            importances=importances if len(importances) > 1 else {},
            willingness_to_pay={name: paid[name] for name in effects if name in paid},
            price=named,
            why_no_price=why,
            logit_factor=_average([one.sampled.logit_factor for one in surveys], people),
        )

    def unit_of(self, name: str) -> str:
        """Nothing for a level, or for a number that is only there or not."""
        return "" if self.effects[name].span in (0, 1) else "per unit"

    def title_of(self, name: str) -> str:
        return f"{name} {self.unit_of(name)}".rstrip()

    def widths(self, worths: dict[str, Worth]) -> dict[str, float]:
        """The intervals' widths that set the digits. Levels have one unit, and so the same digits."""
        own = {name: worth.high - worth.low for name, worth in worths.items()}
        usual = statistics.median([width for name, width in own.items() if not self.unit_of(name)] or [0])
        return {name: width if self.unit_of(name) else usual for name, width in own.items()}

    def texts(self, worths: dict[str, Worth]) -> Iterator[tuple[str, str, str, str]]:
        """Each one's name, mean and interval, and the spread of its part-worth."""
        for name, width in self.widths(worths).items():
            spread = (
                figure(self.taste_spreads[name].mean, width, sign="") if name in self.taste_spreads else ""
            )
            yield name, *estimate(worths[name], width), spread


def surveys_of(models: Iterable[ChoiceEstimator]) -> list[Survey]:
    """Those that have any part-worth."""
    return [survey for model in models if (survey := model.survey()).effects]


def population_of(surveys: Sequence[Survey]) -> Survey:
    if not surveys:
        raise EventError("no choice has been learned among alternatives whose features differ")
    return Combined(surveys) if surveys[1:] else surveys[0]


def price_in(survey: Survey) -> str | None:
    """The attribute that is called price, in capitals or not."""
    names = [effect.attribute for effect in survey.effects if effect.attribute.lower() == PRICE]
    return max(names, default=None)


def level_of(effect: Effect) -> str:
    """Its name within its attribute, which a number has none of."""
    return "" if effect.name == effect.attribute else effect.name.removeprefix(f"{effect.attribute}=")


def _in_order(effects: list[Effect], means: dict[str, Worth], attributes: list[str]) -> dict[str, Effect]:
    """Controls and taking none have no importance, and come last."""
    places = {attribute: place for place, attribute in enumerate(attributes)}

    def key(one: Effect) -> tuple[int, bool, str, float]:
        return places.get(one.attribute, len(places)), one.is_control, one.attribute, -means[one.name].mean

    return {effect.name: effect for effect in sorted(effects, key=key)}


def _spreads(surveys: list[Survey]) -> dict[str, Worth]:
    """The shards' bounds are averaged and not narrowed, since near zero they all err on the same side."""
    found: dict[str, list[tuple[tuple[float, ...], float]]] = {}
    for survey in surveys:
        with suppress(EventError):  # its users are pooled, or there is only one
            for name, spread in worths.taste_spreads(survey).items():
                found.setdefault(name, []).append((astuple(spread), people_in(survey)))
    return {name: Worth(*_average(*zip(*each, strict=True))) for name, each in found.items()}


def _average(values: Sequence[Any], weights: Sequence[float]) -> Any:
    return (np.divide(weights, sum(weights)) @ np.array(values)).tolist()
