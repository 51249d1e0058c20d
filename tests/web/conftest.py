import copy
import random
from contextlib import ExitStack
from itertools import combinations

import httpx
import pytest

from streampref import Learner
from streampref.simulation import simulate
from streampref.web.service import start
from streampref.web.sources import InMemory
from tests.web.browser import chromium


def choice(user, winner, loser):
    return {"type": "choice", "user": user, "a": winner, "b": loser, "choice": "a"}


def taught(orders, rounds=3):
    """A learner to which each user has shown their order of some items, best first."""
    events = [
        choice(user, *pair) for user, items in orders.items() for pair in combinations(items, 2)
    ] * rounds
    random.Random(0).shuffle(events)
    learner = Learner()
    learner.process_many(events)
    return learner


def refreshed(learner):
    """The copy that findings are of."""
    twin = copy.deepcopy(learner)
    twin.refresh()
    return twin


@pytest.fixture(scope="session")
def learner():
    """Has learned choices, ties and ratings. Tests only query it."""
    learner = Learner()
    learner.process_many(simulate("mixed", events=6000, users=120, items=30, features=3))
    learner.refresh()
    return learner


@pytest.fixture
def serve():
    """Starts a service on a free loopback port, and gives a client of it."""
    with ExitStack() as stack:

        def client_of(source, token=None):
            source = InMemory(source) if isinstance(source, Learner) else source
            service = stack.enter_context(start(source, port=0, token=token))
            return stack.enter_context(httpx.Client(base_url=service.url, trust_env=False, timeout=120))

        yield client_of


@pytest.fixture(scope="module")
def client(learner):
    with (
        start(InMemory(learner), port=0) as service,
        httpx.Client(base_url=service.url, trust_env=False, timeout=120) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab that fails the test on any error of a script or breach of the page's content policy."""
    errors = []

    def note(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    page = browser.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", note)
    yield page
    page.context.close()
    assert errors == []
