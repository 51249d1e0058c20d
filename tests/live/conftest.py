import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import numpy as np
import pytest

from streampref import Learner
from streampref.live.receiver import Receiver
from streampref.snapshot import StateFolder
from streampref.web.service import start


def rating(user, item="eel", stars=4):
    return {"type": "rating", "user": user, "item": item, "rating": stars}


def taught(events):
    learner = Learner()
    learner.process_many(events)
    return learner


def assert_same(learner, events):
    """It is, to the bit, the model of these events."""
    np.testing.assert_equal(copy.deepcopy(learner).to_state(), copy.deepcopy(taught(events)).to_state())


def saved(state):
    return StateFolder(state).read()[0].learner


@contextmanager
def learning(state, token=None, write_token=None, crash=False, **options):
    """A receiver and a client of it. With `crash` it leaves no last checkpoint."""
    with ExitStack() as stack:
        receiver = stack.enter_context(Receiver(state, **options))
        run = stack.enter_context(ThreadPoolExecutor(1)).submit(receiver.run)
        stack.callback(run.result)
        stack.callback(receiver.stop)
        if crash:
            stack.callback(setattr, receiver, "_save", lambda: None)
        service = stack.enter_context(start(receiver, port=0, token=token, write_token=write_token))
        with httpx.Client(base_url=service.url, trust_env=False, timeout=120, verify=False) as client:
            yield receiver, client


def post(state, *requests, **options):
    with learning(state, **options) as (_, client):
        for events in requests:
            client.post("/events", json=events).raise_for_status()


def on_disk(state, user):
    with suppress(FileNotFoundError):
        return any(user.encode() in path.read_bytes() for path in state.glob("*/*"))
    return on_disk(state, user)  # a file was replaced meanwhile


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr("streampref.live.receiver._TICK_SECONDS", 0.02)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"
