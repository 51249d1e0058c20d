"""Predictions for picks and rankings, which the stream and held-out files score alike."""

from streampref.choices import GPPref, HPref
from streampref.events import Pick, Ranking


def first_place(model: GPPref | HPref, event: Pick | Ranking) -> tuple[str, list[float], list[float], int]:
    """The arguments of `Scores.add_first_place`. Raises `EventError` if the event cannot be learned."""
    if isinstance(event, Pick):
        part, shown = "picks", event.among
        _, place, _, _ = model.check_pick(event.user, event.chosen, event.among, event.weight)
    else:
        part, shown = "rankings", event.among or event.items
        _, (place, *_), _, _ = model.check_ranking(event.user, event.items, event.among, event.weight)
    own, pooled = (list(model.shares(shown, user).values()) for user in (event.user, None))
    if part == "rankings":
        own, pooled = _given_an_item(own[: len(shown)]), _given_an_item(pooled[: len(shown)])
    return part, own, pooled, len(shown) if place is None else place


def _given_an_item(shares: list[float]) -> list[float]:
    total = sum(shares) or 1.0
    return [share / total for share in shares]
