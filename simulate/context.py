"""Context against a known truth: `python -m simulate.context`.

Each design is learned with its context and without, beside the truth and Vowpal Wabbit with the crosses.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy.special import softmax

from simulate.peers import vw_file
from simulate.tables import print_table
from streampref import Learner

FIRST_SEED = 1000
"""Of the benchmark. The method was developed on lower ones."""
_USELESS = ("irrelevant", "id-like")
DESIGNS = ("features", "items", "numeric", "fixed per user", "sessions", *_USELESS)
KINDS = {"pairs": 2, "picks": 5, "ratings": 1}
"""With the items that an answer is about."""
_RATING_NOISE = 0.8
_VW_FLAGS = {
    "pairs": "--loss_function logistic --link logistic --noconstant --ignore_linear u --ignore_linear c",
    "picks": "--csoaa_ldf mc --loss_function logistic",
    "ratings": "",
}


@dataclass
class Simulated:
    """Logit choices and Gaussian ratings by people of their own tastes. The seed also draws the sizes."""

    design: str
    kind: str
    seed: int
    answers: int

    def __post_init__(self) -> None:
        random, count = np.random.default_rng(self.seed), self.answers
        items, width, labels = (int(random.integers(*span)) for span in ((30, 120), (3, 9), (2, 7)))
        people = count // int(random.integers(8, 40))
        # People come and go, so that there are always strangers.
        self.users = np.sort(random.integers(people, size=count))
        self.users = self.users[np.argsort(np.arange(count) + random.normal(0, count / 20, count))]
        self.shown = np.argsort(random.random((count, items)))[:, : KINDS[self.kind]]
        self.features = random.normal(size=(items, width))
        tastes = random.normal(size=width) + 0.7 * random.normal(size=(people, width))
        x = self.features[self.shown] / width**0.5
        self.utilities = (
            np.einsum("nif,nf->ni", x, tastes[self.users]) + random.normal(0, 0.5, items)[self.shown]
        )
        self.contexts, z = self._occasions(random, labels, people)
        if self.design == "items":
            shifts = np.take_along_axis(z @ random.normal(size=(z.shape[1], items)), self.shown, 1)
        else:
            shifts = np.einsum("nif,nf->ni", x, z @ random.normal(size=(z.shape[1], width)))
        self.utilities += random.uniform(0.6, 1.2) * (shifts + 0.5 * z @ random.normal(size=(z.shape[1], 1)))
        if self.kind == "ratings":
            self.outcomes = self.utilities[:, 0] + random.normal(0, _RATING_NOISE, count)
        else:
            self.outcomes = (self.utilities + random.gumbel(size=self.shown.shape)).argmax(1)

    def _occasions(
        self, random: np.random.Generator, labels: int, people: int
    ) -> tuple[list[dict[str, Any]], np.ndarray]:
        """Each answer's context, and (answers, k) what of it matters."""
        count, shares = self.answers, random.dirichlet(np.full(labels, 3.0))
        label, number = random.choice(labels, count, p=shares), random.normal(size=count)
        visits = np.unique(self.users * 10 + np.arange(count) * 10 // count, return_inverse=True)[1]
        if self.design in ("fixed per user", "sessions"):
            label = random.choice(labels, count, p=shares)[
                visits if self.design == "sessions" else self.users
            ]
        contexts = [
            {"place": f"p{one}", "warmth": 15 + 8 * other}
            for one, other in zip(label.tolist(), number.tolist(), strict=True)
        ]
        if self.design == "id-like":
            contexts = [
                {"visit": f"v{one}", "time": 1.8e9 + 7 * now} for now, one in enumerate(visits.tolist())
            ]
        if self.design in _USELESS:
            return contexts, np.zeros((count, 1))
        return contexts, number[:, None] if self.design == "numeric" else np.eye(labels)[label]

    def events(self, with_context: bool = True) -> list[dict[str, Any]]:
        """Those of the items, if they have features, and then the answers."""
        events: list[dict[str, Any]] = [
            {
                "type": "item",
                "item": f"i{item}",
                "features": {f"f{k}": 50 + 10 * x for k, x in enumerate(row)},
            }
            for item, row in enumerate(self.features.tolist() * (self.design != "items"))
        ]
        columns = self.users.tolist(), self.shown.tolist(), self.outcomes.tolist(), self.contexts
        for user, rows, outcome, context in zip(*columns, strict=True):
            ids = [f"i{row}" for row in rows]
            if self.kind == "ratings":
                answer = {"type": "rating", "item": ids[0], "rating": outcome}
            elif self.kind == "pairs":
                answer = {"type": "choice", "a": ids[0], "b": ids[1], "choice": "ab"[outcome]}
            else:
                answer = {"type": "pick", "among": ids, "chosen": ids[outcome]}
            events.append(answer | {"user": f"u{user}"} | ({"context": context} if with_context else {}))
        return events

    def loss(self, predictions: Any, rows: Any = slice(None)) -> float:
        """The RMSE, or the log loss of chances (answers, items) or of the first of two."""
        predictions = np.array(predictions, float)
        if self.kind == "ratings":
            return float(np.sqrt(np.mean((predictions - self.outcomes)[rows] ** 2)))
        chances = np.column_stack([predictions, 1 - predictions]) if predictions.ndim == 1 else predictions
        return float(-np.log(chances[np.arange(self.answers), self.outcomes][rows].clip(1e-9)).mean())

    def truth(self) -> np.ndarray:
        return self.utilities[:, 0] if self.kind == "ratings" else softmax(self.utilities, 1)

    def learned(self, with_context: bool) -> list[Any]:
        learner = Learner()
        learner.defer_recommending()
        return learner.process_many(self.events(with_context))[-self.answers :]


def _vw_lines(stream: Simulated) -> Iterator[str]:
    """With the numbers standardised in advance, which a learner on a live stream could not do."""
    numbers = {
        name: [one[name] for one in stream.contexts]
        for name, value in stream.contexts[0].items()
        if isinstance(value, float)
    }
    moments = {name: (np.mean(values), np.std(values)) for name, values in numbers.items()}
    features = stream.features[:, : 0 if stream.design == "items" else None]

    def listed(x: np.ndarray) -> str:
        return " ".join(f"f{k}:{value:.4g}" for k, value in enumerate(x.tolist()))

    described = [f"|d {listed(x)} |i i{item}" for item, x in enumerate(features)]
    for user, rows, outcome, context in zip(
        stream.users, stream.shown, stream.outcomes, stream.contexts, strict=True
    ):
        terms = (
            f"{name}:{(value - moments[name][0]) / moments[name][1]:.4g}" if name in moments else value
            for name, value in context.items()
        )
        shared = f"|u u{user} |c {' '.join(terms)}"
        if stream.kind == "ratings":
            yield f"{outcome} {shared} {described[rows[0]]}"
        elif stream.kind == "pairs":
            gap = listed(features[rows[0]] - features[rows[1]])
            yield f"{1 - 2 * outcome} {shared} |d {gap} |i i{rows[0]} i{rows[1]}:-1"
        else:
            yield from (
                f"{at + 1}:{int(at != outcome)} {shared} {described[row]}" for at, row in enumerate(rows)
            )
            yield ""


def vw_loss(stream: Simulated) -> float:
    """The least prequential loss over its crosses, update rules and learning rates."""
    side = "i" if stream.design == "items" else "d"
    # Where the context is useless, VW may also leave it out.
    other = f"--ignore c -q u{side}" if stream.design in _USELESS else f"-q c{side}"
    with tempfile.TemporaryDirectory() as folder:
        source, output, raw = (Path(folder, name) for name in ("stream.vw", "predictions", "raw"))
        source.write_text("\n".join(_vw_lines(stream)) + "\n", encoding="utf-8")

        @cache
        def loss(flags: str, rate: float) -> float:
            vw_file(f"--quiet -b 20 {_VW_FLAGS[stream.kind]} {flags} -l {rate} -r {raw}", source, output)
            if stream.kind != "picks":
                return stream.loss(np.loadtxt(output))
            costs = np.array([term.split(":")[1] for term in raw.read_text().split()], float)
            # Its scores are for one item against the rest, so their temperature is tuned too.
            scores = -costs.reshape(stream.shown.shape)
            return min(stream.loss(softmax(heat * scores, 1)) for heat in np.arange(0.5, 2, 0.1))

        losses = []
        for cross, update in product((f"-q c{side} -q u{side}", other), ("", "--adaptive")):
            rate, run = 0.25 if update else 0.5, partial(loss, f"{cross} {update}")
            while run(best := min((rate / 2, rate * 2), key=run)) < run(rate):
                rate = best
            losses.append(run(rate))
    return min(losses)


def _row(design: str, kind: str, seeds: range, answers: int, peers: bool) -> list[str]:
    losses, changes = [], []
    for seed in seeds:
        stream = Simulated(design, kind, seed, answers)
        plain, ours = stream.learned(False), stream.learned(True)
        peer = vw_loss(stream) if peers else np.nan
        losses.append([stream.loss(plain), stream.loss(ours), peer, stream.loss(stream.truth())])
        first = np.unique(stream.users, return_index=True)[1]
        changes.append(
            [stream.loss(ours, rows) / stream.loss(plain, rows) - 1 for rows in (slice(None), first)]
        )
    overall, strangers = np.array(changes).T
    shares = overall.mean(), overall.max(), strangers.mean()
    return [design, *(f"{loss:.4f}" for loss in np.mean(losses, 0)), *(f"{share:+.2%}" for share in shares)]


@click.command()
@click.option("--seeds", default=2, show_default=True)
@click.option("--first-seed", default=FIRST_SEED, show_default=True)
@click.option("--answers", default=10_000, show_default=True)
@click.option("--kind", "kinds", type=click.Choice(list(KINDS)), multiple=True)
@click.option("--design", "designs", type=click.Choice(DESIGNS), multiple=True)
@click.option("--peers/--no-peers", default=True, help="Run Vowpal Wabbit.")
def main(
    seeds: int, first_seed: int, answers: int, kinds: list[str], designs: list[str], peers: bool
) -> None:
    """Print each design's prequential loss."""
    header = "Context", "Without", "With", "VW", "Truth", "Change", "Worst seed", "First answers"
    drawn = range(first_seed, first_seed + seeds)
    for kind in kinds or KINDS:
        rows = (_row(design, kind, drawn, answers, peers) for design in designs or DESIGNS)
        print_table(
            f"{kind.title()} in a context: {'RMSE' if kind == 'ratings' else 'log loss'}", header, rows
        )


if __name__ == "__main__":
    main()
