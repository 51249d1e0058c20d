"""A page on which a person answers pairs and watches their own ranking form."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from fastapi import APIRouter, BackgroundTasks, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from streampref.learner import Learner
from streampref.live.receiver import Receiver
from streampref.snapshot import StateFolder
from streampref.web.dishes import DISHES, FEATURES, trained_learner
from streampref.web.pages import page_template
from streampref.web.service import Service, start

log = logging.getLogger(__name__)


class Visit(BaseModel):
    user: str
    refit: bool = False
    """A forget has just discarded the crowd's fit."""


class _Diners(Receiver):
    def data(self) -> list[str]:
        return ["simulated diners"]


def serve_demo(port: int, token: str | None = None) -> None:
    """Serve on loopback until Ctrl-C."""
    with start_demo(port, token) as service:
        log.info("Open that address in a browser. Ctrl-C ends the demonstration.")
        service.wait()


@contextmanager
def start_demo(port: int, token: str | None = None) -> Iterator[Service]:
    """`serve --learn` on a state that is thrown away. A browser keeps one password, so it also writes."""
    with ExitStack() as stack:
        state = stack.enter_context(TemporaryDirectory(prefix="streampref-demo-"))
        StateFolder(state).claim("demo")[0].write(trained_learner(), {})
        source = stack.enter_context(_Diners(state))
        _fit_crowd(source)
        stack.enter_context(ThreadPoolExecutor(1)).submit(source.run)
        stack.callback(source.stop)
        yield stack.enter_context(
            start(source, port=port, token=token, routers=[_router(source)], write_token=token)
        )


def _fit_crowd(source: Receiver) -> None:
    """The seconds of sampling that the next answer would otherwise wait for."""
    with source.reading() as learner:
        learner.part_worths()


def _router(source: Receiver) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    template = page_template("demo.html")

    @routes.get("/")
    def page() -> Response:
        return HTMLResponse(template.render(dishes=DISHES, features=FEATURES))

    @routes.post("/demo/view")
    def view(visit: Visit, afterwards: BackgroundTasks) -> dict[str, Any]:
        if visit.refit:
            afterwards.add_task(_fit_crowd, source)
        with source.reading() as learner:
            return _view(learner, visit.user)

    return routes


def _view(learner: Learner, user: str) -> dict[str, Any]:
    model, answers = learner.choices, learner.choices.answers_of(user)
    # A stranger's part-worths are the crowd's average, whose intervals say nothing of this person.
    worths = model.part_worths(user, refit=False) if answers else {}
    a, b = model.next_pair(user)
    return {
        "answers": answers,
        "pair": (a, b),
        "predicted": learner.predict_choice(user, a, b),
        "ranking": [(dish, *model.utility(user, dish)) for dish in model.rank(user)],
        "taste": {name: (worth.mean, worth.low, worth.high) for name, worth in worths.items()},
    }
