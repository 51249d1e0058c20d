"""Requests over loopback, beside the least that a team could write: a peer behind FastAPI.

The client is in this process too, so both sides' times include it.
"""

import json
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import msgspec
import uvicorn
from fastapi import FastAPI, Request

from simulate.speed.calls import in_batches
from simulate.speed.rivals import Rival
from simulate.speed.timing import Clock, Cost, best_of
from simulate.speed.workloads import Workload
from streampref.live.receiver import Receiver
from streampref.web import service


@contextmanager
def serving(app: FastAPI) -> Iterator[str]:
    """Its URL."""
    # asyncio turns Nagle's delay off only on a socket that names its protocol.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        with _running(lambda: server.run([listener]), lambda: setattr(server, "should_exit", True)):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def _running(run: Callable[[], None], stop: Callable[[], None]) -> Iterator[None]:
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop()
        thread.join()


@contextmanager
def client(url: str) -> Iterator[Callable[..., None]]:
    """Asks for a path, or posts a body to it, over one connection that is kept alive."""

    def ask(path: str, body: bytes | None = None) -> None:
        connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path} failed: {answer!r}")

    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        yield ask


def _post(url: str, bodies: list[bytes], clock: Clock) -> None:
    with client(url) as ask:
        ask("/events", b"[]")  # it has begun to take requests
        with clock:
            for body in bodies:
                ask("/events", body)


def post(workload: Workload) -> Cost:
    """As `serve --learn` does, it writes each batch to its journal before it answers."""
    bodies = list(map(msgspec.json.encode, in_batches(workload.everything())))

    def trial(clock: Clock) -> None:
        with (
            tempfile.TemporaryDirectory() as state,
            Receiver(state) as receiver,
            service.start(receiver, port=0) as ours,
            _running(receiver.run, receiver.stop),
        ):
            _post(ours.url, bodies, clock)

    return best_of(trial)


def peer(workload: Workload, rival: Rival) -> Cost:
    """It keeps no journal."""
    bodies, inputs = list(map(msgspec.json.encode, in_batches(workload.events))), rival.inputs()

    def trial(clock: Clock) -> None:
        app, waiting = FastAPI(), iter(inputs)

        @app.post("/events")
        async def events(request: Request) -> None:
            for _, one in zip(json.loads(await request.body()), waiting, strict=False):
                step(one)

        with rival.started() as step, serving(app) as url:
            _post(url, bodies, clock)

    return best_of(trial)
