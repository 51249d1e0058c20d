"""The task of naming the next item that a user likes: its streams, the events asked about, and the score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from simulate.streams import RatingStream
from streampref.simulation import simulate
from streampref.simulation.shop import Event

TOP, EVERY, WARM_UP = 10, 5, 5000
LIKED = 0.8  # of the highest rating: 4 of 5, or 8 of 10


@dataclass(frozen=True)
class Task:
    """Events in order. `asked` are the places of those before which a list is asked for."""

    name: str
    events: list[Event]
    asked: list[int]

    def stretches(self) -> Iterator[tuple[list[Event], Event]]:
        """The events to learn, and then the one to foresee."""
        for start, stop in zip([0, *self.asked], self.asked, strict=False):
            yield self.events[start:stop], self.events[stop]

    def bare(self) -> "Task":
        """With each rating as a mere interaction."""
        events = [
            {"type": "interaction", "user": event["user"], "item": event["item"]}
            if "rating" in event
            else event
            for event in self.events
        ]
        return Task(self.name, events, self.asked)


def _task(name: str, events: list[Event], liked: list[bool], warm_up: int) -> Task:
    answers = [place for place, event in enumerate(events) if event["type"] != "item"]
    return Task(name, events, [answers[n] for n in range(0, len(answers), EVERY) if n > warm_up and liked[n]])


def of_ratings(stream: RatingStream, warm_up: int = WARM_UP) -> Task:
    """An item is announced only after its first rating, since the catalogue would tell what is to come."""
    events: list[Event] = []
    unannounced: dict[str, Any] = dict(stream.catalogue)
    for user, item, rating in zip(stream.users, stream.items, stream.ratings.tolist(), strict=True):
        events.append({"type": "rating", "user": user, "item": item, "rating": rating})
        if features := unannounced.pop(item, None):
            events.append({"type": "item", "item": item, "features": features})
    return _task(stream.name, events, (stream.ratings >= LIKED * stream.ratings.max()).tolist(), warm_up)


def of_simulation(visits: int, seed: int, warm_up: int = WARM_UP) -> Task:
    """Views and purchases. A user's first meeting with an item counts as liked."""
    events, met, first = list(simulate("interactions", answers=visits, seed=seed)), set(), []
    for event in events:
        if event["type"] != "item":
            first.append((event["user"], event["item"]) not in met)
            met.add((event["user"], event["item"]))
    return _task("simulated", events, first, warm_up)


def scores(places: list[float]) -> tuple[float, float]:
    """The hit rate and the NDCG of the top 10, from the places that the right items had, counted from 1."""
    found = np.array(places, float)
    return float(np.mean(found <= TOP)), float(np.mean((found <= TOP) / np.log2(1 + found)))
