import copy
import random
from contextlib import ExitStack
from itertools import combinations

import httpx
import pytest

from streampref import HPref, Learner
from streampref.report.report import Report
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


def survey_answers(cents=1, people=90):
    """Picks among three phones, or of none. Odd users want the battery, and even ones the brand Aria.

    On average an hour is worth 5 dollars. `cents` is the number of the price's units in a dollar.
    """
    chance, brands, events = random.Random(1), ["Aria", "Bolt", "Coda"], []
    for user in range(people):
        events.append({"type": "user", "user": user, "features": {"job": "courier" if user % 2 else "clerk"}})
        for _ in range(10):
            offers = [
                (chance.choice(brands), chance.randint(10, 30), chance.randint(60, 180)) for _ in range(3)
            ]
            appeals = [
                (0.3 * (hours - 20) if user % 2 else 3 * (brand == "Aria") - 2) - 0.03 * (price - 120)
                for brand, hours, price in offers
            ]
            among = [
                {"brand": brand, "hours": hours, "price": price * cents} for brand, hours, price in offers
            ]
            best = max(range(4), key=lambda at: chance.gauss([*appeals, 0][at], 0.7))
            events.append({"type": "pick", "user": user, "among": among, "chosen": [*among, None][best]})
    return events


def surveyed(answers):
    learner = Learner(HPref(clusters=2))
    learner.process_many(answers)
    return learner


@pytest.fixture(scope="session")
def survey():
    """A refreshed learner of `survey_answers`, and its report."""
    learner = surveyed(survey_answers())
    return learner, Report.of([learner]).with_findings([learner], refresh=True)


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
