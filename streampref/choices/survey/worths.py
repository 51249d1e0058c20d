"""Part-worths, and the findings that are functions of them. Each interval is of that function's draws."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from streampref.choices import priors
from streampref.choices.results import Worth
from streampref.choices.survey.fit import Survey
from streampref.choices.votes.uncertainty import Z_95
from streampref.core.checks import brief
from streampref.core.errors import EventError
from streampref.core.ids import NOBODY


def summarised(names: Iterable, means: np.ndarray, draws: np.ndarray, tails: tuple = priors.TAILS) -> dict:
    """Intervals from draws (draws, names), widened if need be to hold the estimate."""
    lows, highs = np.quantile(draws, tails, 0)
    bounds = np.column_stack([means, np.minimum(lows, means), np.maximum(highs, means)]).tolist()
    return {name: Worth(*row) for name, row in zip(names, bounds, strict=True)}


def own_bounds(survey: Survey, users: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Means, lows and highs (users, effects)."""
    means, variances = survey.own_worths(users) if survey.effects else np.zeros((2, len(users), 0))
    return means, means - Z_95 * np.sqrt(variances), means + Z_95 * np.sqrt(variances)


def part_worths(survey: Survey, user: int) -> dict[str, Worth]:
    """For NOBODY, the interval is of the population's average worth and not of a stranger's."""
    if not (names := [effect.name for effect in survey.effects]):
        return {}
    if user == NOBODY:
        return summarised(names, survey.worths.mean(0), survey.worths, survey.tails)
    bounds = np.vstack(own_bounds(survey, np.array([user]))).T.tolist()
    return {name: Worth(*row) for name, row in zip(names, bounds, strict=True)}


def taste_spreads(survey: Survey) -> dict[str, Worth]:
    if not survey.personal:
        raise EventError("GPPref takes all users to be alike, so it has no spread of tastes. Use HPref")
    if not survey.effects:
        return {}
    if len(survey.tasks.users) < 2:
        raise EventError("the spread of tastes needs the answers of more than one user")
    loadings, contrasts = survey.sampled.draws.loadings, survey.columns.contrasts
    independent = np.square(loadings[:, :, 0]) @ np.square(contrasts).T
    spreads = np.sqrt(independent + np.square(contrasts @ loadings[:, :, 1:]).sum(2))
    return summarised((one.name for one in survey.effects), spreads.mean(0), spreads)


def _draws(survey: Survey, user: int) -> np.ndarray:
    """(draws, effects), whose mean is that of `part_worths`."""
    if (tastes := survey.own_tastes(user)) is None:
        return survey.worths
    return (tastes - tastes.mean(0)) @ survey.columns.contrasts.T + survey.own_worths(np.array([user]))[0]


def willingness_to_pay(survey: Survey, price: str, user: int) -> dict[str, Worth]:
    effects = survey.effects
    numbers = [one.name for one in effects if one.span and not one.is_none]
    if price not in numbers:
        if any(one.attribute == price or one.name == price for one in effects):
            raise EventError(
                f"{brief(price)} is a label, and willingness to pay needs a price that is a number"
            )
        known = f"The numbers are {brief(numbers)}" if numbers else "No number does"
        raise EventError(
            f"no number called {brief(price)} differs between the alternatives of a task. {known}"
        )
    draws, at = _draws(survey, user), [one.name for one in effects].index(price)
    low, high = np.quantile(draws[:, at], priors.TAILS)
    if high >= 0:
        why = "is positive" if low > 0 else "may be zero"
        raise EventError(
            f"the worth of {brief(price)} {why} ({low:+.3g} to {high:+.3g}), so it cannot price a feature"
        )
    kept = [place for place, one in enumerate(effects) if place != at and not one.is_control]
    means, ratios = draws.mean(0), draws[:, kept] / -draws[:, [at]]
    return summarised((effects[place].name for place in kept), means[kept] / -means[at], ratios)


def importances(survey: Survey, user: int) -> dict[str, Worth]:
    """Each attribute's range of worth, over the sum of them all."""
    attributes = defaultdict(list)
    for at, one in enumerate(survey.effects):
        if not (one.is_control or one.is_none):
            attributes[one.attribute].append(at)
    if not attributes:
        raise EventError("importances need features that differ between the alternatives of a task")
    draws = _draws(survey, user)
    draws = np.vstack([draws.mean(0), draws]) * [one.span or 1 for one in survey.effects]
    ranges = [
        np.ptp(draws[:, at], 1) if len(at) > 1 else np.abs(draws[:, at[0]]) for at in attributes.values()
    ]
    shares = np.transpose(ranges / np.sum(ranges, 0))
    found = summarised(attributes, shares[0], shares[1:])
    # No draw of a range is zero, though the range may well be.
    doubtful = np.quantile(draws[1:], priors.TAILS, 0).prod(0) <= 0
    for name, members in attributes.items():
        if doubtful[members].all():
            found[name] = Worth(found[name].mean, 0.0, found[name].high)
    return dict(sorted(found.items(), key=lambda line: -line[1].mean))
