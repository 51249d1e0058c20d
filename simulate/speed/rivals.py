"""The peer for each workload. Its input is built before its clock starts, unless the features are inline."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from vowpalwabbit import Workspace

from simulate import peers
from simulate.speed.workloads import Workload
from streampref.simulation.shop import Event

Step = Callable[[Any], Any]
_SEVERAL = "--csoaa_ldf mc --probabilities --loss_function logistic --quiet"
_VW = {
    "pair": peers.VW_CHOICES,
    "tie": peers.VW_CHOICES,
    "pick": _SEVERAL,
    "ranking": _SEVERAL,
    "best-worst": _SEVERAL,
    "page": "--cb_explore_adf --quiet",
    "interaction": peers.VW_RATINGS,
    "rating": peers.VW_RATINGS,
}
_LABELS = {"a": "1 ", "b": "-1 ", "tie": ""}  # VW predicts a tie, and learns nothing from it


def _terms(features: dict[str, Any]) -> str:
    return " ".join([f"{k}={x}" if type(x) is str else f"{k}:{x}" for k, x in features.items() if k != "id"])


class Rival:
    """VW or `BiasedMF`, set up for one workload. `u` is the user, `c` the context, `f` the features."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._kind, self._inline = workload.kind, workload.form == "inline"
        self._paired = self._kind in ("pair", "tie")
        self._single = self._kind in ("rating", "interaction")
        self._factorises = self._single and workload.form == "id"
        # By id, the cheapest setting that is personal. The huge stream is a test of the usual one.
        cheapest = self._paired and not self._inline and workload.length != "huge"
        self.crosses = "" if self._factorises else "-q ui" if cheapest else "-q uf"
        self.crosses += " -q cf" * (workload.form == "context")
        self.arguments = f"{_VW[self._kind]} {self.crosses}"

    def name(self, apart: bool = False) -> str:
        if self._factorises:
            return "BiasedMF"
        return "VW, predict then learn" if apart and self._predicts_apart() else "VW"

    def _predicts_apart(self) -> bool:
        return self._paired or self._kind == "rating"

    @cached_property
    def _differences(self) -> peers.Differences:
        return peers.Differences(self._workload.catalogue)

    @cached_property
    def _described(self) -> dict[str, str]:
        return {item: f"|i {item} |f {_terms(one)}" for item, one in self._workload.catalogue.items()}

    def _item(self, item: Any) -> str:
        return f"|i {item['id']} |f {_terms(item)}" if self._inline else self._described[item]

    def _sides(self, a: Any, b: Any) -> str:
        if self._inline:
            gaps = " ".join([f"{name}:{x - b[name]:.4g}" for name, x in a.items() if name != "id"])
            return f"|f {gaps} |i {a['id']} {b['id']}:-1"
        gaps = " ".join(f"f{column}:{gap:.5g}" for column, gap in self._differences(a, b))
        return f"|f {gaps} |i i{peers.token(a)} i{peers.token(b)}:-1"

    def _costs(self, event: Event) -> tuple[list[Any], list[str]]:
        """The items, and their labels. A page can carry only one: a click's, or else the first slot's."""
        if self._kind == "page":
            labelled, cost = (event["clicked"][0], -1) if event["clicked"] else (event["shown"][0], 0)
            return event["shown"], [f"0:{cost}:1" if item == labelled else "" for item in event["shown"]]
        if self._kind == "ranking":
            return event["items"], [f"{place + 1}:{place}" for place in range(len(event["items"]))]
        among, chosen, worst = event["among"], event["chosen"], event.get("worst")
        return among, [f"{at}:{(item != chosen) + (item == worst)}" for at, item in enumerate(among, 1)]

    def example(self, event: Event) -> Any:
        """In VW's format: one line, or a list of them."""
        shared = f"|u u{peers.token(event['user'])}"
        if "context" in event:
            shared += f" |c {_terms(event['context'])}"
        if self._paired:
            return f"{_LABELS[event['choice']]}{shared} {self._sides(event['a'], event['b'])}"
        if self._single:
            item = f"|i i{peers.token(event['item'])}" if self._factorises else self._item(event["item"])
            return f"{event.get('rating', 1)} {shared} {item}"
        # VW is faster with these on each line than with a shared line.
        return [f"{cost} {shared} {self._item(item)}" for item, cost in zip(*self._costs(event), strict=True)]

    @cached_property
    def examples(self) -> list[Any]:
        return list(map(self.example, self._workload.events))

    def text(self) -> str:
        """The whole stream, as VW's own file."""
        return "".join(f"{one}\n" if type(one) is str else "\n".join([*one, "\n"]) for one in self.examples)

    def inputs(self, apart: bool = False) -> list[Any]:
        """What `started` takes for each event."""
        events = self._workload.events
        if self._factorises:
            return [(event["user"], event["item"], event.get("rating", 1.0)) for event in events]
        if self._inline:
            return events
        return list(map(_both, self.examples)) if apart and self._predicts_apart() else self.examples

    @contextmanager
    def started(self, apart: bool = False) -> Iterator[Step]:
        """A new model's step. With `apart` it predicts before it is told the answer, as on a live stream."""
        if self._factorises:
            yield _factorising(predicts=self._kind == "rating")
            return
        workspace, apart = Workspace(self.arguments), apart and self._predicts_apart()
        step: Step = workspace.learn
        if apart:
            step = partial(_predict_then_learn, workspace)
        elif self._kind not in ("page", "interaction"):  # those are only learned
            step = partial(peers.vw_step if self._predicts_apart() else _several, workspace)
        if not self._inline:
            yield step
        elif apart:
            yield lambda event: step(_both(self.example(event)))
        else:
            yield lambda event: step(self.example(event))
        workspace.finish()


def _both(line: str) -> tuple[str, str]:
    """Without its label, and with it."""
    return line[line.index("|") :], line


def _predict_then_learn(workspace: Workspace, lines: tuple[str, str]) -> None:
    workspace.predict(lines[0])
    workspace.learn(lines[1])


def _several(workspace: Workspace, lines: list[str]) -> list[float]:
    """As in `peers.vw_step`, one parse serves the prediction and the update."""
    examples = workspace.parse(lines)
    workspace.learn(examples)
    shares = examples[0].get_scalars()
    workspace.finish_example(examples)
    return shares


def _factorising(predicts: bool) -> Step:
    model = peers.biased_mf(factor_rate=0.005)  # The rate does not change the work, but must not diverge.

    def step(rating: tuple[str, str, float]) -> None:
        user, item, value = rating
        if predicts:
            model.predict_one(user, item)
        model.learn_one(user, item, value)

    return step
