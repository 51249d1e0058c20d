"""Shares of a market, with intervals."""

from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from streampref.choices import priors
from streampref.choices.survey.chain import ROOT_2
from streampref.choices.survey.fit import Survey
from streampref.core.checks import brief
from streampref.core.errors import EventError
from streampref.core.refresher import one_thread
from streampref.items.catalogue import Catalogue, Shown
from streampref.items.names import Name, key_of, names_of
from streampref.items.store import sparse_of

_KINDS = {"number": "a number", "label": "a label", "tag": "a list of tags", "coordinate": "an embedding"}


def check_known(catalogue: Catalogue, items: Sequence[Shown]) -> None:
    """Refuse a feature or a level that no item has had. A forecast would take it for a missing one."""
    known = catalogue.features.names
    for item in items:
        for name in names_of(item.features):
            if key_of(name) not in known:
                raise EventError(_unknown(name, list(known.values())))


def _unknown(name: Name, known: list[Name]) -> str:
    field, same = brief(name.feature), [one for one in known if one.feature == name.feature]
    if not same:
        features = {one.feature.lower(): one.feature for one in known}
        close = get_close_matches(name.feature.lower(), features, 1)
        hint = (
            f"Did you mean {brief(features[close[0]])}?"
            if close
            else f"They have {brief(sorted(features.values()))}"
        )
        return f"no item has had the feature {field}. {hint}"
    if not (parts := [one.part for one in same if one.kind == name.kind]):
        given = "" if name.kind != "label" else f" like {brief(name.part)}"
        return f"{field} has always been {_KINDS[same[0].kind]}, and not {_KINDS[name.kind]}{given}"
    if name.kind == "coordinate":
        return f"{field} has never had more than {len(parts)} numbers"
    return f"{field} has never been {brief(name.part)}. It has been {brief(sorted(parts))}"


def _check_fitted(survey: Survey, items: Sequence[Shown], item_rows: Sequence[int], user: int) -> None:
    """An interval would be too narrow if it left out something that the fit knows nothing of."""
    fitted, catalogue = set(survey.keys.tolist()), survey.catalogue
    shown = catalogue.variants["item_row"][survey.tasks.variants]
    for item, is_shown in zip(items, np.isin(item_rows, shown), strict=True):
        names = names_of(item.features or catalogue.features.get(catalogue.peek(item)[1]))
        if not (is_shown or names):
            raise EventError(
                f"the item {brief(item.id)} has no features, and the fitted answers do not show it"
            )
        for name in () if is_shown and item.id is not None else names_of(item.features):
            if key_of(name) not in fitted:
                raise EventError(f"the fitted answers do not show {brief(name.title)}, so it has no interval")
    if user and survey.personal and not len(survey.columns.x):
        raise EventError("one user's shares have no intervals among so many items without features")


def share_draws(survey: Survey, items: Sequence[Shown], user: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean (items,) and draws (draws, items) of the shares of picks.

    The mean is over the respondents' own tastes, which need not be normal. The spread is over the draws of
    the population, each met by the same simulated people, so that those add nothing to it.
    """
    item_rows, _, entries = zip(*map(survey.catalogue.peek, items), strict=True)
    _check_fitted(survey, items, item_rows, user)
    x, places = survey.columns.encode(sparse_of(list(entries)), np.array(item_rows))
    population, own = survey.sampled.draws, survey.own_tastes(user)
    offsets, random = population.offsets[:, places], np.random.default_rng(survey.seed)
    normals = random.standard_normal(
        (max(priors.MARKET_CELLS // len(items), priors.LEAST_MARKET), len(items))
    )

    def shares(utilities: np.ndarray) -> np.ndarray:
        return np.bincount(utilities.argmax(1), minlength=len(items)) / len(utilities)

    draws, means = [], []
    with one_thread():
        centres = (population.mean if own is None else own) @ x + offsets
        for at in range(0, len(centres), 1 + len(centres) // priors.MARKET_DRAWS):
            loadings = population.loadings[at] * (own is None)
            moves = np.vstack([loadings[:, :1].sum(1)[:, None] * x, loadings[:, 1:].T @ x]).astype(float)
            root = np.linalg.cholesky(moves.T @ moves + np.eye(len(items)) / 2)
            draws.append(shares(normals @ root.T + centres[at]))
        people = survey.sampled.people if own is None else own[None].repeat(priors.OWN_REPEATS, 0)
        for tastes in people:
            means.append(shares(random.normal(tastes @ x + offsets.mean(0), 1 / ROOT_2)))
    return np.mean(means, 0), (draws - np.mean(draws, 0) + np.mean(means, 0)).clip(0, 1)
