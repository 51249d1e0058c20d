"""All that a learner holds about one person, as JSON data."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from streampref.choices import GPPref, HPref
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER, SAME_LOSER, SAME_WINNER, TIE
from streampref.core.checks import check_id
from streampref.core.history import Log, latest
from streampref.core.types import Id
from streampref.items.catalogue import NONE_KEY, Catalogue
from streampref.online.estimator import Estimator
from streampref.ratings import PolynomialRater

if TYPE_CHECKING:
    from streampref.learner.learner import Learner

FAVOURITES = 10
_EVICTED = {"evicted": True}
_LINKS = ("newest", "parent", "born")
"""Fields of a user's record that are places in arrays, and say nothing of them."""

Data = dict[str, Any]


def export_user(learner: "Learner", user: Id, worths: bool = True) -> Data:
    """Call with the learner's lock. Part-worths may take seconds, and without `worths` are left out."""
    held = _held(learner, user := check_id(user, "user"))
    if worths:
        add_worths(held, learner.choices, user)
    if (categories := learner.categories) and (
        own := {value: found for value, one in categories.learners.items() if (found := _answers(one, user))}
    ):
        held |= {"by": categories.column, "categories": own}
    return {"user": user, "known": bool(held), **held}


def add_strays(exported: Data, other_shards: Iterable["Learner"]) -> None:
    """Release 0.1 learned an event in whichever shard it came to."""
    each = (export_user(learner, exported["user"], worths=False) for learner in other_shards)
    if strays := [one for one in each if one["known"]]:
        exported |= {"known": True, "other_shards": strays}


def has_worths(exported: Data) -> bool:
    """Whether it is of a user who has tastes of their own."""
    return "segments" in exported.get("choices", {})


def add_worths(exported: Data, model: Any, user: Id) -> None:
    if has_worths(exported) and model.answers_of(user) and (found := model.part_worths(user)):
        exported["choices"]["part_worths"] = {name: dict(vars(worth)) for name, worth in found.items()}


def _held(learner: "Learner", user: Id) -> Data:
    registries = [model._model.registry for model in (learner.choices, learner.ratings)]
    features: Data = {}
    for registry in registries:
        if row := registry.users.find(user):
            features |= _plain(registry.user_features.get(row))
    known = any(registry.users.find(user) for registry in registries)
    return ({"features": features} if known else {}) | _answers(learner, user)


def _answers(learner: "Learner", user: Id) -> Data:
    parts = {
        "choices": _choices(learner.choices, user),
        "ratings": _ratings(learner.ratings, user),
        "recommender": learner.recommender.history_of(user),
    }
    return {name: part for name, part in parts.items() if part}


def _choices(model: GPPref | HPref, user: Id) -> Data:
    registry, catalogue = model._model.registry, model._catalogue
    if not (row := registry.users.find(user)):
        return {}
    events, (votes, controls) = _chain(registry.history.log, row), model._model.archive.answers_of(row)
    if not len(events) + len(votes.a):
        return {}
    times = events["time"].tolist()
    shown = [
        [_item(catalogue, *one) for one in zip(events[side].tolist(), times, strict=True)] for side in "ab"
    ]
    answers = _as_events(events["time"], shown, events["kind"], events["weight"])
    voted = [
        [
            _voted(
                catalogue,
                item_row,
                {name.title: value for name, value in zip(controls, values, strict=False)},
            )
            for item_row, values in zip(side.tolist(), votes.controls[..., at].tolist(), strict=True)
        ]
        for at, side in enumerate((votes.a, votes.b))
    ]
    archived = _as_events(votes.time, voted, votes.kind, votes.weight)
    found: Data = {"answers": list(answers), "leaderboard_votes": list(archived)}
    if isinstance(model, HPref):
        segments = {str(label): chance for label, chance in model.membership(user).items()}
        found |= {"segment": int(max(segments, key=segments.__getitem__)), "segments": segments}
        found |= {"favourites": _favourites(model, user)}
    return found | {"statistics": _fields(registry.history.log.users[row])} | _habits(model, row)


def _as_events(
    times: np.ndarray, sides: list[list[Any]], kinds: np.ndarray, weights: np.ndarray
) -> Iterator[Data]:
    """The answers that `paths.trace_path` made these comparisons of. None is "none of these"."""
    winners, losers = sides
    starts = np.flatnonzero((kinds <= FIRST) | (np.diff(times, prepend=-2) > 1)).tolist()
    for start, stop in zip(starts, [*starts[1:], len(kinds)], strict=False):
        places = [[winners[start]], [losers[start]]]
        for at in range(start + 1, stop):
            if kinds[at] == NEXT_WINNER:
                places.append([losers[at]])
            elif kinds[at] == SAME_WINNER:
                places[-1].append(losers[at])
            elif kinds[at] == SAME_LOSER and len(places) == 2:  # a later place has lost, and so is whole
                places[0].append(winners[at])
        event = _event(places, kinds[start]) | {"weight": _short(weights[start]), "at": times.item(start)}
        yield event | ({"partial": True} if kinds[start] > FIRST else {})


def _event(places: list[list[Any]], kind: int) -> Data:
    (best, *tied), *rest = places
    if kind < FIRST:
        return {"type": "choice", "a": best, "b": rest[0][0], "choice": "tie" if kind == TIE else "a"}
    if tied or rest[1:]:
        return {"type": "ranking", "items": [place if place[1:] else place[0] for place in places]}
    return {"type": "pick", "chosen": best, "among": [item for item in (best, *rest[0]) if item is not None]}


def _ratings(model: PolynomialRater, user: Id) -> Data:
    registry, layout = model._model.registry, model._model.layout
    if not (row := registry.users.find(user)):
        return {}
    filters, record = layout.arrays.filters, _fields(registry.history.log.users[row])
    if layout.by_item:
        events, items = _ratings_by(filters.log, row, filters.subjects["born"][row])
        record |= _fields(filters.subjects[row]) | {"vector": list(map(_short, filters.vectors[row]))}
    else:
        items = (events := _chain(filters.log, row))["subject"]
    if not (len(events) or record["count"]):
        return {}
    answers = [
        {
            "type": "rating",
            "item": _item(model._catalogue, item, at),
            "rating": rating,
            "weight": _short(weight),
            "at": at,
        }
        for item, (at, rating, weight) in zip(
            items.tolist(), events[["time", "rating", "weight"]].tolist(), strict=True
        )
    ]
    return {"answers": answers, "favourites": _favourites(model, user), "statistics": record} | _habits(
        model, row
    )


def _ratings_by(log: Log, subject: int, born: int) -> tuple[np.ndarray, np.ndarray]:
    """Where items own the histories: a user's ratings, oldest first, and the item row of each."""
    events = log.events[: log.pool["used"][0] + 1]
    own = np.flatnonzero((events["subject"] == subject) & (events["time"] > born) & (events["weight"] > 0))
    own = heads = own[np.argsort(events["time"][own])]
    newer, owners = np.zeros((2, len(events)), np.int32)
    newer[events["older"][events["time"] > 0]] = np.flatnonzero(events["time"] > 0)
    owners[log.users["newest"]] = np.arange(len(log.users))
    while (following := newer[heads]).any():
        heads = np.where(following > 0, following, heads)
    return events[own], owners[heads]


def _chain(log: Log, row: int) -> np.ndarray:
    return latest(log, row, log.users["count"].item(row))[::-1]


def _item(catalogue: Catalogue, variant: int, time: int) -> Any:
    """As an event of that time would give it."""
    record = catalogue.variants[variant]
    if not (record["item_row"] and record["born"] < time):
        return dict(_EVICTED)
    return _described(catalogue, record["item_row"], _plain(catalogue.features.get(variant)))


def _voted(catalogue: Catalogue, item_row: int, controls: dict[str, float]) -> Any:
    shown = {name: _short(value) for name, value in controls.items() if not np.isnan(value)}
    return _described(catalogue, item_row, shown) if item_row else dict(_EVICTED)


def _described(catalogue: Catalogue, item_row: int, features: Data) -> Any:
    id_ = catalogue.ids.ids[item_row]
    if catalogue.variants["named"][item_row]:
        return {"id": id_, **features} if features else id_
    return None if id_ == NONE_KEY else features


def _favourites(model: Estimator, user: Id) -> list[Data]:
    return [{"item": item, "score": score} for item, score in model.rank(user, k=FAVOURITES, scores=True)]


def _habits(model: Estimator, row: int) -> Data:
    habits = model._model.registry.context.habits_of(row)
    return {"contexts": habits} if habits else {}


def _fields(record: Any) -> Data:
    return {name: record[name].item() for name in record.dtype.names if name not in _LINKS}


def _plain(features: Data) -> Data:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in features.items()}


def _short(value: Any) -> float:
    """A 32-bit number with no more digits than it has."""
    return float(str(np.float32(value)))
