"""The queries that are answered from an `Analysis`, because they may take seconds on a model that moves."""

from collections.abc import Mapping
from typing import Any

from streampref.choices.estimator import ChoiceEstimator
from streampref.choices.results import Worth
from streampref.choices.survey import worths
from streampref.core.errors import EventError
from streampref.core.ids import NOBODY
from streampref.report.survey import PRICE, population_of, surveys_of
from streampref.web import queries, schemas
from streampref.web.analyst import Analysis
from streampref.web.queries import Answer
from streampref.web.sources import Source


def leaderboard(source: Source, analysis: Analysis, query: schemas.LeaderboardQuery) -> Answer:
    """Every item's Elo score, with its 95% interval and its range of ranks."""
    _model_for(source, analysis, None)
    standings = analysis.recent_leaderboard if query.recent else analysis.report.findings.leaderboard
    return {"leaderboard": list(map(vars, standings)), "events": analysis.report.events}


def part_worths(source: Source, analysis: Analysis, query: schemas.UserQuery) -> Answer:
    """The utility of one more unit of each number, and of each level against its attribute's average."""
    model, user = _model_for(source, analysis, query.user)
    population = population_of(surveys_of(analysis.models.values()))
    found = worths.part_worths(population, NOBODY) if user is None else model.part_worths(user)
    return _answer(analysis, "part_worths", found)


def importances(source: Source, analysis: Analysis, query: schemas.UserQuery) -> Answer:
    """Each attribute's range of part-worths, as a share of the sum of those ranges."""
    model, user = _model_for(source, analysis, query.user)
    population = population_of(surveys_of(analysis.models.values()))
    found = worths.importances(population, NOBODY) if user is None else model.importances(user)
    return _answer(analysis, "importances", found)


def willingness_to_pay(source: Source, analysis: Analysis, query: schemas.PriceQuery) -> Answer:
    """Each part-worth in the unit of the price."""
    model, user = _model_for(source, analysis, query.user)
    price = query.price or analysis.report.findings.survey.price or PRICE
    if user is None:
        found = worths.willingness_to_pay(population_of(surveys_of(analysis.models.values())), price, NOBODY)
    else:
        found = model.willingness_to_pay(price, user)
    return _answer(analysis, "willingness_to_pay", found) | {"price": price}


def shares(source: Source, analysis: Analysis, query: schemas.SharesQuery) -> Answer:
    model, user = _model_for(source, analysis, query.user)
    by_item = queries.calling_them_items(model.shares, query.items, user, True, query.context)
    none = by_item.pop(None, Worth(0.0, 0.0, 0.0))
    return {"shares": list(map(vars, by_item.values())), "none": vars(none), "events": analysis.report.events}


def membership(source: Source, analysis: Analysis, query: schemas.MembershipQuery) -> Answer:
    model, user = _model_for(source, analysis, query.user)
    return {"segments": queries.segments_of(model, user), "shard": source.shard_of(query.user)}


def _model_for(source: Source, analysis: Analysis, user: Any) -> tuple[ChoiceEstimator, Any]:
    """The copy of the user's shard, and None for a user who is unknown, or was forgotten since the copy."""
    with source.reading(user) as learner:
        model = analysis.models.get(source.shard_of(user) or 0)
        if model is None:
            learner.require_answers("choices")
            raise EventError(f"no choice is among the {analysis.report.events:,} events of the findings")
        has_answers = learner.choices.answers_of(user)
    return model, user if has_answers and model.answers_of(user) else None


def _answer(analysis: Analysis, name: str, found: Mapping[str, Worth]) -> Answer:
    return {name: {key: vars(worth) for key, worth in found.items()}, "events": analysis.report.events}
