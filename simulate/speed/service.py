"""Requests over loopback, beside the least that a team could write: `BiasedMF` behind FastAPI."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import uvicorn
from fastapi import FastAPI
from river import reco

from simulate.speed.queries import trained
from simulate.tables import print_table
from streampref import Learner
from streampref.web import service
from streampref.web.sources import InMemory

ITEMS = 1000


@contextmanager
def _serving_peer(model: reco.BiasedMF, items: list[str]) -> Iterator[str]:
    app = FastAPI()

    @app.get("/predict")
    async def predict(user: str, item: str) -> dict[str, float]:
        return {"rating": model.predict_one(user, item)}

    @app.get("/rank")
    async def rank(user: str, k: int) -> dict[str, list]:
        return {"items": model.rank(user, set(items))[:k]}

    # asyncio turns Nagle's delay off only on a socket that names its protocol.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def _milliseconds(url: str, query: str, users: int) -> np.ndarray:
    """The median and the 99th percentile, over one connection that is kept alive."""
    times = []
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        for user in range(users + 1):
            start = time.perf_counter()
            connection.request("GET", f"{query}&user=u{user}")
            response = connection.getresponse()
            body = response.read()
            times.append(time.perf_counter() - start)
            if response.status != 200:
                raise RuntimeError(f"{query} failed: {body!r}")
    return 1e3 * np.percentile(times[1:], [50, 99])


def print_service(events: int, seed: int) -> None:
    chooser, rater, peer = trained(events, ITEMS, seed)
    users, rows = min(500, events // 20), []
    source = InMemory(Learner(chooser, rater))
    with service.start(source, port=0) as ours, _serving_peer(peer, chooser.items()) as theirs:
        for query in ("/predict?item=i1", "/rank?k=10"):
            mine, other = (_milliseconds(url, query, users) for url in (ours.url, theirs))
            cells = ("{:.2f} / {:.2f}".format(*times) for times in (mine, other))
            rows.append([f"`{query}`", *cells, f"{other[0] / mine[0]:.1f}×"])
    print_table(
        f"HTTP with {ITEMS:,} items: median / 99th percentile, milliseconds",
        ["Request", "streampref", "BiasedMF behind FastAPI", "Ratio of medians"],
        rows,
    )
