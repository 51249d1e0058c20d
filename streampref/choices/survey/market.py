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


def share_draws(survey: Survey, items: Sequence[Shown], user: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean (items,) and draws (draws, items) of the shares of picks.

    Each draw of the population is met by the same simulated people, so that they add nothing to the spread of
    the draws. Other people for each draw give the mean.
    """
    peeked = [survey.catalogue.peek(item) for item in items]
    sparse, item_rows = sparse_of([one[2] for one in peeked]), np.array([one[0] for one in peeked])
    x, places = survey.columns.encode(sparse, item_rows)
    population, own, random = (
        survey.sampled.draws,
        survey.own_tastes(user),
        np.random.default_rng(survey.seed),
    )
    centres = (population.mean if own is None else own) @ x + population.offsets[:, places]
    loadings = population.loadings * (own is None)
    people = int(np.clip(priors.MARKET_CELLS / len(items), priors.LEAST_MARKET, None))
    normals = random.standard_normal((2 * people, len(items)), np.float32)
    chosen = np.linspace(0, len(centres) - 1, min(len(centres), priors.MARKET_DRAWS)).astype(int)
    shares = np.empty((2, len(chosen), len(items)))
    with one_thread():
        for at, draw in enumerate(chosen):
            moves = np.vstack(
                [loadings[draw, :, :1].sum(1)[:, None] * x, loadings[draw, :, 1:].T @ x]
            ).astype(float)
            root = np.linalg.cholesky(moves.T @ moves + np.eye(len(items)) / ROOT_2**2).astype(np.float32)
            for kind, noise in enumerate(
                [normals, random.standard_normal((people // 2, len(items)), np.float32)]
            ):
                picks = (noise @ root.T + centres[draw]).argmax(1)
                shares[kind, at] = np.bincount(picks, minlength=len(items)) / len(picks)
    mean = shares[1].mean(0)
    return mean, (shares[0] - shares[0].mean(0) + mean).clip(0, 1)
