"""Every query on a trained `Learner`, beside River's `BiasedMF` where it has the same call."""

import copy
import pickle
import tempfile
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from river import reco

from simulate import peers
from simulate.speed.service import client, serving
from simulate.speed.timing import Clock, Cost, Row, best_of, cost_of, per_user
from streampref import Learner, load, save
from streampref.simulation import simulate
from streampref.web import service
from streampref.web.sources import InMemory

_AMONG, _PHONE = ["i0", "i1", "i2", "i3", "i4"], {"device": "phone"}
_QUERIES: dict[str, Callable[[Any, str], Any]] = {
    "predict_choice": lambda learner, user: learner.predict_choice(user, "i0", "i1"),
    "predict_rating": lambda learner, user: learner.predict_rating(user, "i1"),
    "predict_dist_one": lambda learner, user: learner.ratings.predict_dist_one({"user": user, "item": "i1"}),
    "utility": lambda learner, user: learner.choices.utility(user, "i1"),
    "shares": lambda learner, user: learner.shares(_AMONG, user),
    "rank by choices": lambda learner, user: learner.choices.rank(user, k=10),
    "rank by ratings": lambda learner, user: learner.ratings.rank(user, k=10),
    "recommend": lambda learner, user: learner.recommend(user),
    "recommend where": lambda learner, user: learner.recommend(user, where={"x0": {"max": -0.8}}),
    "recommend in a context": lambda learner, user: learner.recommend(user, context=_PHONE),
    "similar": lambda learner, user: learner.similar(f"i{user[1:]}"),
    "next_pair": lambda learner, user: learner.choices.next_pair(user),
    "next_pairs, 5": lambda learner, user: learner.choices.next_pairs(user, 5),
    "next_pair for the crowd": lambda learner, user: learner.choices.next_pair(None),
    "membership": lambda learner, user: learner.choices.membership(user),
    "export_user": lambda learner, user: learner.export_user(user),
    "summary": lambda learner, user: learner.summary(),
}
_WHOLE: dict[str, Callable[[Any], Any]] = {
    "segments": lambda learner: learner.choices.segments(),
    "leaderboard": lambda learner: learner.choices.leaderboard(),
    "part_worths": Learner.part_worths,
    "refresh": Learner.refresh,
    "merge_user": lambda learner: learner.merge_user("u1", "u2"),
    "forget_user": lambda learner: learner.forget_user("u1"),
}
"""Each of these is made on a new copy, since it changes the model or keeps its result."""
_FROM_THE_FIT: dict[str, Callable[[Any, str], Any]] = {
    "a user's part_worths": Learner.part_worths,
    "a user's importances": Learner.importances,
    "shares with intervals": lambda learner, user: learner.shares(_AMONG, user, intervals=True),
}
"""These reuse the posterior that `part_worths` sampled."""
_ROUTES = ("/predict?item=i1", "/rank?k=10", "/recommend?k=10", "/next-pair?")


def _trained(answers: int, items: int, seed: int) -> tuple[Learner, reco.BiasedMF]:
    """Half of the answers are choices and half are ratings. Views in a context follow."""
    sizes = {"users": max(2, answers // 40), "items": items, "ratings": 0.5, "noise": 0.3}
    events, learner, peer = (
        list(simulate("clusters", 0, seed, answers=answers, **sizes)),
        Learner(),
        peers.biased_mf(),
    )
    ratings = [event for event in events if event["type"] == "rating"]
    views = [event | {"type": "interaction", "context": _PHONE} for event in ratings[::50]]
    learner.process_many(events + views)
    for event in ratings:
        peer.learn_one(event["user"], event["item"], event["rating"])
    return learner, peer


def _on_a_copy(learner: Learner, call: Callable[[Learner], Any], clock: Clock) -> None:
    learner = copy.deepcopy(learner)
    with clock:
        call(learner)


def _calls(learner: Learner, peer: reco.BiasedMF, users: int) -> Iterator[tuple[str, Cost, Cost | None]]:
    items = set[Any](learner.ratings.items())
    ranking = per_user(lambda user: peer.rank(user, items)[:10], min(users, 5))
    theirs = dict.fromkeys(["rank by choices", "rank by ratings", "recommend"], ranking)
    theirs["predict_rating"] = per_user(lambda user: peer.predict_one(user, "i1"), users)
    for name, call in _QUERIES.items():
        yield name, per_user(partial(call, learner), users), theirs.get(name)
    for name, whole in _WHOLE.items():
        yield name, best_of(partial(_on_a_copy, learner, whole)), None
    for name, call in _FROM_THE_FIT.items():
        yield name, per_user(partial(call, learner), min(users, 5)), None
    yield "user_worths", cost_of(learner.user_worths), None
    with tempfile.TemporaryDirectory() as folder:
        file, pickled = Path(folder, "model.streampref"), Path(folder, "peer.pickle")
        rater = learner.ratings  # the peer is only that
        yield (
            "save",
            cost_of(partial(save, rater, file)),
            cost_of(lambda: pickled.write_bytes(pickle.dumps(peer))),
        )
        yield "load", cost_of(partial(load, file)), cost_of(lambda: pickle.loads(pickled.read_bytes()))


def _requests(learner: Learner, peer: reco.BiasedMF, users: int) -> Iterator[tuple[str, Cost, Cost | None]]:
    app, items = FastAPI(), set[Any](learner.ratings.items())

    @app.get("/predict")
    async def predict(user: str, item: str) -> dict[str, float]:
        return {"rating": peer.predict_one(user, item)}

    @app.get("/rank")
    @app.get("/recommend")
    async def rank(user: str, k: int) -> dict[str, list]:
        return {"items": peer.rank(user, items)[:k]}

    def cost(url: str, route: str) -> Cost:
        with client(url) as ask:
            return per_user(lambda user: ask(f"{route}&user={user}"), users)

    with service.start(InMemory(learner), port=0) as ours, serving(app) as theirs:
        for route in _ROUTES:
            path = route.partition("?")[0]
            yield path, cost(ours.url, route), None if path == "/next-pair" else cost(theirs, route)


def rows(ways: Collection[str], events: int, seed: int) -> Iterator[Row]:
    for length, answers, items in (("short", max(200, events // 10), 100), ("long", 2 * events, events // 5)):
        items = max(100, items)
        if asked := {way: ask for way, ask in (("call", _calls), ("http", _requests)) if way in ways}:
            learner, peer = _trained(answers, items, seed)
        for way, ask in asked.items():
            for name, ours, theirs in ask(learner, peer, min(50, answers // 40 - 1)):
                stream = f"{answers:,} answers, {items:,} items"
                yield Row("query", name, way, stream, length, 1, ours, "BiasedMF" if theirs else "", theirs)
