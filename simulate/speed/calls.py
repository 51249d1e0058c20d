"""The ways in from Python. Each starts from an empty model, and includes refreshes and self-tuning."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from simulate.speed import layouts
from simulate.speed.rivals import Rival
from simulate.speed.timing import Cost, cost_of
from simulate.speed.workloads import UPDATES, Workload
from streampref import HPref, Learner, PolynomialRater, Recommender
from streampref.simulation.shop import Event

BATCH = 1000


def in_batches(rows: Any) -> list[Any]:
    return [rows[at : at + BATCH] for at in range(0, len(rows), BATCH)]


def _pair(model: HPref, x: Event) -> None:
    model.predict_proba_one(x)
    if (side := x["choice"]) == "tie":
        model.learn_tie(x)
    else:
        model.learn_one(x, side == "a")


def _rating(model: PolynomialRater, x: Event) -> None:
    model.predict_one(x)
    model.learn_one(x, x["rating"])


def _pick(model: HPref, x: Event) -> None:
    model.process_pick(x["user"], x["chosen"], x["among"], 1.0, x.get("worst"), x.get("context"))


def _page(model: Recommender, x: Event) -> None:
    model.process_page(model.check_page(x["user"], x["shown"], x["clicked"], 1.0, x.get("context")))


def _interaction(model: Recommender, x: Event) -> None:
    model.learn_interaction(x["user"], x["item"], x.get("kind"), 1.0, x.get("context"))


_CALLS: dict[str, tuple[type, Callable[[Any, Event], Any]]] = {
    "pair": (HPref, _pair),
    "tie": (HPref, _pair),
    "pick": (HPref, _pick),
    "ranking": (
        HPref,
        lambda model, x: model.process_ranking(x["user"], x["items"], context=x.get("context")),
    ),
    "best-worst": (HPref, _pick),
    "page": (Recommender, _page),
    "interaction": (Recommender, _interaction),
    "rating": (PolynomialRater, _rating),
    "item": (HPref, lambda model, x: model.update_item(x["item"], x["features"])),
    "user": (HPref, lambda model, x: model.update_user(x["user"], x["features"])),
}


def _cost(workload: Workload, make: Callable[[], Any], step: Callable[[Any, Any], Any], inputs: Any) -> Cost:
    catalogue = layouts.catalogue(workload)

    def work() -> None:
        model = make()
        if workload.catalogue:
            model.update_items(catalogue)
        for one in inputs:
            step(model, one)

    return cost_of(work)


def one_call(workload: Workload) -> Cost:
    return _cost(workload, *_CALLS[workload.kind], workload.events)


def frames(workload: Workload) -> Cost:
    """River's calls on data frames, which take pairs and ratings; or one table of features."""
    if workload.kind in UPDATES:
        return _cost(
            workload, Learner, getattr(Learner, f"update_{workload.kind}s"), layouts.table(workload)[:1]
        )
    frame, rated = pd.DataFrame(workload.events).drop(columns="type"), workload.kind == "rating"
    labels = frame.pop("rating") if rated else frame.pop("choice") == "a"

    def step(model: Any, batch: tuple[pd.DataFrame, pd.Series]) -> None:
        (model.predict_many if rated else model.predict_proba_many)(batch[0])
        model.learn_many(*batch)

    batches = list(zip(in_batches(frame), in_batches(labels), strict=True))
    return _cost(workload, _CALLS[workload.kind][0], step, batches)


def learner(workload: Workload) -> Cost:
    return _cost(workload, Learner, Learner.process, workload.events)


def deferring_learner(workload: Workload) -> Cost:
    def make() -> Learner:
        made = Learner()
        made.defer_recommending()
        return made

    return _cost(workload, make, Learner.process, workload.events)


def batch(workload: Workload) -> Cost:
    batches = in_batches(workload.everything())
    return cost_of(lambda: list(map(Learner().process_many, batches)))


def peer(rival: Rival, apart: bool) -> Cost:
    inputs = rival.inputs(apart)

    def work() -> None:
        with rival.started(apart) as step:
            for one in inputs:
                step(one)

    return cost_of(work)
