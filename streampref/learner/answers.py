"""Predictions for picks and rankings, which the stream and held-out files score alike."""

from typing import Any

from streampref.choices import GPPref, HPref
from streampref.core.errors import EventError
from streampref.events import Pick, Ranking


def first_place(model: GPPref | HPref, event: Pick | Ranking) -> tuple[str, list[float], list[float], int]:
    """The arguments of `Scores.add_first_place`."""
    if isinstance(event, Pick):
        part, shown, winner = "picks", event.among, event.chosen
    elif event.items:
        part, shown, winner = "rankings", event.among or event.items, event.items[0]
    else:
        raise EventError("a ranking needs items")
    own, pooled = (list(model.shares(shown, user).values()) for user in (event.user, None))
    if part == "rankings":
        own, pooled = _given_an_item(own[: len(shown)]), _given_an_item(pooled[: len(shown)])
    return part, own, pooled, len(shown) if winner is None else _position(winner, shown)


def _given_an_item(shares: list[float]) -> list[float]:
    total = sum(shares) or 1.0
    return [share / total for share in shares]


def _position(winner: Any, shown: list[Any]) -> int:
    if winner in shown:
        return shown.index(winner)
    raise EventError("the chosen item is not among those shown")
