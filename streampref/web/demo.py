"""A page on which a person answers pairs and watches their own ranking form."""

import logging
from typing import Any, Literal

from fastapi import APIRouter, BackgroundTasks, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from streampref.learner import Learner
from streampref.web.dishes import DISHES, FEATURES, trained_learner
from streampref.web.pages import page_template
from streampref.web.service import Service, start
from streampref.web.sources import InMemory

log = logging.getLogger(__name__)


class Visitor(BaseModel):
    user: str


class Answer(Visitor):
    a: Literal[tuple(DISHES)]  # type: ignore[valid-type]
    b: Literal[tuple(DISHES)]  # type: ignore[valid-type]
    choice: Literal["a", "b", "tie"]


def serve_demo(port: int, token: str | None = None) -> None:
    """Serve on loopback until Ctrl-C."""
    with start_demo(port, token) as service:
        log.info("Open that address in a browser. Ctrl-C ends the demonstration.")
        service.wait()


def start_demo(port: int, token: str | None = None) -> Service:
    source = InMemory(trained_learner(), data="simulated diners")
    _fit_crowd(source)
    return start(source, port=port, token=token, routers=[_router(source)])


def _fit_crowd(source: InMemory) -> None:
    """The seconds of sampling that the next answer would otherwise wait for."""
    with source.reading() as learner:
        learner.part_worths()


def _router(source: InMemory) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    template = page_template("demo.html")

    @routes.get("/")
    def page() -> Response:
        return HTMLResponse(template.render(dishes=DISHES, features=FEATURES))

    @routes.post("/demo/view")
    def view(visitor: Visitor) -> dict[str, Any]:
        with source.reading() as learner:
            return _view(learner, visitor.user)

    @routes.post("/demo/answer")
    def answer(answer: Answer) -> dict[str, Any]:
        with source.reading() as learner:
            predicted = learner.process({"type": "choice", **answer.model_dump()})
            return _view(learner, answer.user) | {"predicted": predicted}

    @routes.post("/demo/forget")
    def forget(visitor: Visitor, afterwards: BackgroundTasks) -> dict[str, Any]:
        afterwards.add_task(_fit_crowd, source)
        with source.reading() as learner:
            learner.forget_user(visitor.user)
            return _view(learner, visitor.user)

    return routes


def _view(learner: Learner, user: str) -> dict[str, Any]:
    model, answers = learner.choices, learner.choices.answers_of(user)
    # A stranger's part-worths are the crowd's average, whose intervals say nothing of this person.
    worths = model.part_worths(user, refit=False) if answers else {}
    return {
        "answers": answers,
        "pair": model.next_pair(user),
        "ranking": [(dish, *model.utility(user, dish)) for dish in model.rank(user)],
        "taste": {name: (worth.mean, worth.low, worth.high) for name, worth in worths.items()},
    }
