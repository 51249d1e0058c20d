"""Streams of one kind of event in one form: freshly simulated, or public."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simulate.streams import Catalogue, RatingStream, Stream
from streampref.simulation import simulate
from streampref.simulation.answers import item_ids, user_ids
from streampref.simulation.shop import Event

SHOWN = {
    "pair": (2,),
    "tie": (2,),
    "pick": (4, 20),
    "ranking": (5,),
    "best-worst": (5,),
    "page": (5, 20),
    "interaction": (1,),
    "rating": (1,),
    "item": (1,),
    "user": (1,),
}
"""Each kind, with the numbers of items that one event shows. All but the first are timed only by id."""
UPDATES = ("item", "user")
FORMS = ("id", "inline", "context")
LONG_STREAM = 30_000
"""A public stream is long from this many events."""
_ITEMS, _PRICES, _TIE_MARGIN = 500, (0.8, 0.9, 1.0, 1.1, 1.2), 0.3
_DEVICES = ("phone", "tablet", "desktop")


@dataclass(frozen=True, eq=False)
class Workload:
    """The items of `catalogue` are announced before the `events`, within the clock."""

    kind: str
    form: str
    name: str
    length: str
    catalogue: Catalogue
    events: list[Event]

    def everything(self) -> list[Event]:
        described = self.catalogue.items()
        return [{"type": "item", "item": item, "features": one} for item, one in described] + self.events


def _choice(shown: list[Any], felt: list[float], margin: float = 0.0) -> Event:
    side = "tie" if abs(felt[0] - felt[1]) < margin else "ab"[felt[0] < felt[1]]
    return {"type": "choice", "a": shown[0], "b": shown[1], "choice": side}


def _pick(shown: list[Any], felt: list[float]) -> Event:
    return {"type": "pick", "chosen": shown[felt.index(max(felt))], "among": shown}


_ANSWERS: dict[str, Callable[[list[Any], list[float]], Event]] = {
    "pair": _choice,
    "tie": lambda shown, felt: _choice(shown, felt, _TIE_MARGIN),
    "pick": _pick,
    "best-worst": lambda shown, felt: _pick(shown, felt) | {"worst": shown[felt.index(min(felt))]},
    "ranking": lambda shown, felt: {"type": "ranking", "items": [shown[i] for i in np.argsort(felt)[::-1]]},
    "rating": lambda shown, felt: {
        "type": "rating",
        "item": shown[0],
        "rating": min(max(round(3.3 + 0.8 * felt[0], 0), 1.0), 5.0),
    },
}


def _answers(
    kind: str, form: str, shown: int, count: int, seed: int, **changes: Any
) -> tuple[Catalogue, list[Event]]:
    """Inline, an item's first feature changes from one showing to the next, as a price does.

    A context is a label, which shifts the worth of that feature, and a number.
    """
    sizes: dict[str, Any] = {"users": max(2, count // 20), "items": _ITEMS} | changes
    simulation = simulate("ratings" if kind == "rating" else "heavy-tailed", 0, seed, answers=count, **sizes)
    rng, truth, scenario = np.random.default_rng(seed), simulation.truth, simulation.scenario
    users, places = rng.permutation(simulation.columns().user), np.arange(shown)
    popularity = np.arange(1.0, _ITEMS - shown + 2) ** -scenario.item_skew
    rows = np.sort(rng.choice(len(popularity), (count, shown), p=popularity / popularity.sum()))
    rows = rng.permuted(np.maximum.accumulate(rows - places, axis=1) + places, axis=1)  # now distinct
    felt = truth.utility(users[:, None], rows) + scenario.noise * rng.standard_normal(rows.shape)
    catalogue = {item: {k: round(x, 3) for k, x in one.items()} for item, one in simulation.catalogue()}
    items: list[list[Any]] = list(map(item_ids, rows.tolist()))
    extras: list[Event] = [{"user": user} for user in user_ids(users.tolist())]
    if form == "inline":
        prices = rng.choice(_PRICES, rows.shape).tolist()
        items = [
            [
                {"id": id_, **catalogue[id_], "x0": round(catalogue[id_]["x0"] * price, 3)}
                for id_, price in zip(*offer, strict=True)
            ]
            for offer in zip(items, prices, strict=True)
        ]
    if form == "context":
        devices, hours = rng.integers(len(_DEVICES), size=count), rng.integers(24, size=count)
        felt += 0.5 * (devices[:, None] - 1) * truth.features[rows, 0]
        for extra, device, hour in zip(extras, devices.tolist(), hours.tolist(), strict=True):
            extra["context"] = {"device": _DEVICES[device], "hour": hour}
    answers = map(_ANSWERS[kind], items, felt.tolist())
    return catalogue, [answer | extra for answer, extra in zip(answers, extras, strict=True)]


def _visits(kind: str, form: str, shown: int, count: int, seed: int) -> tuple[Catalogue, list[Event]]:
    """A simulated shop's pages or interactions."""
    if kind == "page":
        positions = tuple(1 / slot for slot in range(1, shown + 1))
        log = list(simulate("shop", 0, seed, answers=count, positions=positions, device=0.8))
    else:
        log = list(simulate("interactions", 0, seed, answers=count, device=0.8))
    catalogue = {event["item"]: event["features"] for event in log if "features" in event}
    events = [event for event in log if event["type"] == kind]
    for event in events:
        if form != "context":
            event.pop("context", None)
        if form == "inline" and kind == "page":
            for field in ("shown", "clicked"):
                event[field] = [{"id": item, **catalogue[item]} for item in event[field]]
        elif form == "inline":
            event["item"] = {"id": event["item"], **catalogue[event["item"]]}
    return catalogue, events


def _updates(kind: str, count: int, seed: int) -> list[Event]:
    """Each is of a new item or user, with three numbers and two labels."""
    rng = np.random.default_rng(seed)
    numbers, labels = rng.random((count, 3)).round(3).tolist(), rng.integers(20, size=(count, 2)).tolist()
    return [
        {
            "type": kind,
            kind: f"{kind[0]}{row}",
            "features": {"x0": x0, "x1": x1, "x2": x2, "group": f"g{group}", "region": f"r{region}"},
        }
        for row, ((x0, x1, x2), (group, region)) in enumerate(zip(numbers, labels, strict=True))
    ]


def simulated(kind: str, form: str, events: int, seed: int) -> Iterator[Workload]:
    """A short and a long stream. The long one has `events` pairs by id, and fewer of what costs more."""
    if kind in UPDATES and form != "id":
        return
    for shown in SHOWN[kind][: None if form == "id" else 1]:
        most = 2 * events // max(2, shown) // (1 if form == "id" else 3)
        for length, count in (("short", max(1, most // 15)), ("long", most)):
            if kind in UPDATES:
                catalogue, made = Catalogue(), _updates(kind, count, seed)
            else:
                catalogue, made = (_answers if kind in _ANSWERS else _visits)(kind, form, shown, count, seed)
            name = f"simulated, of {shown}" if shown > 2 else "simulated"
            yield Workload(kind, form, name, length, {} if form == "inline" else catalogue, made)


def long_histories(events: int, seed: int) -> Workload:
    """Twenty times as many choices, 50 from each user, in no order."""
    count = 20 * events
    stream = _answers("pair", "id", 2, count, seed, users=count // 50, user_skew=0.0)
    return Workload("pair", "id", "simulated, 50 a user", "huge", *stream)


def public(stream: Stream) -> Iterator[Workload]:
    """Its choices without the ties; or its ratings, and then who rated what as interactions."""
    length = "long" if len(stream) >= LONG_STREAM else "short"
    rated = isinstance(stream, RatingStream)
    table = (stream if isinstance(stream, RatingStream) else stream.decided()).table()
    events = table.assign(type="rating" if rated else "choice").to_dict("records")
    workload = Workload("rating" if rated else "pair", "id", stream.name, length, stream.catalogue, events)
    yield workload
    if rated:
        met = table[["user", "item"]].assign(type="interaction").to_dict("records")
        yield replace(workload, kind="interaction", catalogue={}, events=met)
