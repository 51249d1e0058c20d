"""Learning from interactions and pages, and what recommending costs a `Learner` on other answers.

Every contender's input is built before its clock starts.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from vowpalwabbit import Workspace

from simulate import peers
from simulate.bandits import vw_action, vw_shared, vw_slots
from simulate.speed.learning import BATCH
from simulate.speed.timing import cpu_seconds, print_ratios
from simulate.streams import RatingStream, Stream
from simulate.tables import print_table, verdict
from streampref import Learner
from streampref.events.batch import Batch
from streampref.events.codec import parse_each
from streampref.simulation import Simulation, simulate
from streampref.simulation.answers import item_ids
from streampref.simulation.shop import Event

VW_PAGES = "--cb_explore_adf -q uk -q dk --quiet"
LEAST_KEPT = 0.75
PICK_OF = 5


@dataclass(frozen=True)
class Log:
    name: str
    events: list[Event]

    def __len__(self) -> int:
        return len(self.events)

    def chunks(self) -> list[list[Event]]:
        return [self.events[at : at + BATCH] for at in range(0, len(self), BATCH)]


def _seconds(method: str, inputs: list[Any], make: Callable[[], Learner] = Learner) -> float:
    def learn() -> None:
        call = getattr(make(), method)
        for one in inputs:
            call(one)

    return cpu_seconds(learn, budget=2.0)


def _ours(log: Log) -> dict[str, float]:
    return {"`process`": _seconds("process", log.events), "`_many`": _seconds("process_many", log.chunks())}


def _interactions(log: Log) -> dict[str, float]:
    met = [(event["user"], event["item"]) for event in log.events if event["type"] == "interaction"]

    def biased_mf() -> None:
        model = peers.biased_mf()
        for user, item in met:
            model.learn_one(user, item, 1.0)

    return _ours(log) | {"BiasedMF": cpu_seconds(biased_mf)}


def _vw(examples: list[list[str]]) -> None:
    workspace = Workspace(VW_PAGES)
    for lines in examples:
        workspace.learn(lines)
    workspace.finish()


def _vw_page(page: Event, actions: dict[str, str]) -> list[str]:
    """A page as one example, which can carry one label: that of a click, or else of the first slot."""
    labelled, cost = (page["clicked"][0], -1) if page["clicked"] else (page["shown"][0], 0)
    lines = [f"0:{cost}:1 " * (item == labelled) + actions[item] for item in page["shown"]]
    return [vw_shared(page["user"], page["context"], 0), *lines]


def _pages(log: Log) -> dict[str, float]:
    actions = {event["item"]: vw_action(event) for event in log.events if "features" in event}
    pages = [event for event in log.events if event["type"] == "page"]
    return _ours(log) | {
        "VW": cpu_seconds(partial(_vw, [_vw_page(page, actions) for page in pages])),
        "VW, each slot": cpu_seconds(
            partial(_vw, [one for page in pages for one in vw_slots(page, actions)])
        ),
    }


def print_learning(streams: list[Stream], events: int, seed: int) -> None:
    _load_kernels(events)
    logs = [
        Log(one.name, one.table()[["user", "item"]].assign(type="interaction").to_dict("records"))
        for one in streams
        if isinstance(one, RatingStream)
    ]
    logs.append(Log("simulated shop, with a context", list(simulate("interactions", events, seed))))
    ratios = {("`process`", "BiasedMF"): 2, ("`_many`", "BiasedMF"): None}
    print_ratios("Interactions, learning only", logs, _interactions, ratios)
    logs = [
        Log(f"pages of {slots}", list(simulate("shop", events // 3, seed, positions=_falling(slots))))
        for slots in (5, 20)
    ]
    ratios = {("`process`", "VW"): 2, ("`process`", "VW, each slot"): None, ("`_many`", "VW"): None}
    print_ratios("Pages, learning only", logs, _pages, ratios)


def _falling(slots: int) -> tuple[float, ...]:
    return tuple(1 / slot for slot in range(1, slots + 1))


def _picks(simulation: Simulation) -> Iterator[Event]:
    """The simulation's items, and its users' favourites among a few of them."""
    rng, items = np.random.default_rng(simulation.seed), simulation.scenario.items
    for item, features in simulation.catalogue():
        yield {"type": "item", "item": item, "features": features}
    users = simulation.columns().user
    among = np.array([rng.choice(items, PICK_OF, replace=False) for _ in users])
    best = (simulation.truth.utility(users[:, None], among) + rng.gumbel(size=among.shape)).argmax(axis=1)
    for user, ids, place in zip(users.tolist(), map(item_ids, among.tolist()), best.tolist(), strict=True):
        yield {"type": "pick", "user": f"u{user}", "chosen": ids[place], "among": ids}


def _deferring() -> Learner:
    learner = Learner()
    learner.defer_recommending()
    return learner


def _cost_rows(log: Log) -> Iterator[list[str]]:
    batches = [Batch.of(parse_each(chunk)) for chunk in log.chunks()]
    for method, inputs in (("process", log.events), ("process_batch", batches)):
        deferred, usual = (_seconds(method, inputs, make) for make in (_deferring, Learner))
        rates, kept = (f"{len(log) / taken:,.0f}" for taken in (deferred, usual)), deferred / usual
        yield [
            f"{log.name}, `{method}`",
            *rates,
            f"{kept:.0%}",
            verdict(f"{LEAST_KEPT:.0%}", kept >= LEAST_KEPT),
        ]


def print_cost(events: int, seed: int) -> None:
    _load_kernels(events)
    stream: Callable[..., Any] = partial(simulate, answers=events, seed=seed, users=max(2, events // 20))
    logs = [
        Log("ratings", list(stream("ratings"))),
        Log("pairs", list(stream("heavy-tailed"))),
        Log(f"picks of {PICK_OF}", list(_picks(stream("heavy-tailed", answers=events // 3)))),
    ]
    print_table(
        "What recommending costs a `Learner`: events per CPU second",
        ["Answers", "After `defer_recommending()`", "By default", "Kept", "Bar"],
        (row for log in logs for row in _cost_rows(log)),
    )


def _load_kernels(events: int) -> None:
    """That is start-up, which is timed on its own."""
    for scenario in ("shop", "interactions", "mixed"):
        log = Log(scenario, list(simulate(scenario, min(events, 3000))))
        Learner().process_many(log.events)
        list(map(Learner().process, log.events))
