"""River's and Vowpal Wabbit's personalised learners, each with the grid that it is tuned over."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, optim, reco
from vowpalwabbit import Workspace

from simulate.scores import final_score
from simulate.streams import Catalogue, ChoiceStream, RatingStream, Stream

VW_CHOICES = "--quiet --loss_function logistic --link logistic --noconstant --ignore_linear u"
VW_RATINGS = "--quiet"
VW_RATES = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8)


class Differences:
    """The difference between two items' standardised features, with labels one-hot.

    It standardises over the whole catalogue in advance, which a learner on a live stream could not.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        table = (
            pd.get_dummies(pd.DataFrame.from_dict(catalogue, "index"), dtype=float)
            if catalogue
            else pd.DataFrame()
        )
        standard = ((table - table.mean()) / table.std(ddof=0)).fillna(0)
        self._rows = dict(zip(standard.index, standard.to_numpy().tolist(), strict=True))

    def __call__(self, a: str, b: str) -> list[tuple[int, float]]:
        pairs = zip(self._rows.get(a, ()), self._rows.get(b, ()), strict=False)
        return [(column, x - y) for column, (x, y) in enumerate(pairs) if x != y]


def token(name: str) -> str:
    """An id as a VW feature name, in which spaces, colons and bars have meanings."""
    return name.replace(" ", "_").replace(":", "_").replace("|", "_")


def vw_examples(stream: Stream) -> list[str]:
    """Each event in VW's format, without its label."""
    if isinstance(stream, RatingStream):
        return [f"|u u{token(u)} |i i{token(i)}" for u, i in zip(stream.users, stream.items, strict=True)]
    differences = Differences(stream.catalogue)
    return [
        f"|u u{token(user)} |d {' '.join(f'f{k}:{value:.5g}' for k, value in differences(a, b))}"
        f" |i i{token(a)}:1 i{token(b)}:-1"
        for user, a, b in zip(stream.users, stream.a, stream.b, strict=True)
    ]


def vw_lines(stream: Stream) -> list[str]:
    """Each event in VW's format. A tie has no label, so VW predicts it and learns nothing."""
    labels = (
        stream.ratings.tolist()
        if isinstance(stream, RatingStream)
        else [y or "" for y in stream.outcomes.tolist()]
    )
    return [f"{label} {example}" for label, example in zip(labels, vw_examples(stream), strict=True)]


def vw_arguments(stream: Stream, flags: str) -> str:
    """VW's whole command line for this kind of stream."""
    return f"{VW_RATINGS if isinstance(stream, RatingStream) else VW_CHOICES} {flags}"


def vw_step(workspace: Workspace, line: str) -> float:
    """Predict, then learn. VW makes its prediction on the way to the update, so one parse serves both."""
    example = workspace.parse(line)
    workspace.learn(example)
    prediction = example.get_simplelabel_prediction()
    workspace.finish_example(example)
    return prediction


def vw_file(arguments: str, source: Path, predictions: Path) -> None:
    """VW's own driver: read a file, and write a prediction for each line."""
    Workspace(arg_list=[*arguments.split(), "-d", str(source), "-p", str(predictions)]).finish()


def logistic_rows(stream: ChoiceStream) -> list[dict[Any, float]]:
    """VW's features and both its user crosses, for River's logistic regression."""
    differences, rows = Differences(stream.catalogue), []
    for user, a, b in zip(stream.users, stream.a, stream.b, strict=True):
        shared = {f"d{k}": value for k, value in differences(a, b)} | {f"i{a}": 1.0, f"i{b}": -1.0}
        rows.append(shared | {f"{user}|{name}": value for name, value in shared.items()})
    return rows


def logistic(optimizer: str = "SGD", rate: float = 0.05) -> linear_model.LogisticRegression:
    return linear_model.LogisticRegression(getattr(optim, optimizer)(rate), intercept_lr=0.0)


def baseline(rate: float) -> reco.Baseline:
    return reco.Baseline(optim.SGD(rate))


def biased_mf(bias_rate: float = 0.025, factor_rate: float = 0.05, factors: int = 10) -> reco.BiasedMF:
    return reco.BiasedMF(factors, optim.SGD(bias_rate), optim.SGD(factor_rate), seed=0)


def prequential(
    count: int, delay: int, predict: Callable[[int], float], learn: Callable[[int], Any]
) -> np.ndarray:
    """Predict each event, and learn it once `delay` later ones have been predicted."""
    predictions = np.empty(count)
    for now in range(count + delay):
        if now < count:
            predictions[now] = predict(now)
        if now >= delay:
            learn(now - delay)
    return predictions


@dataclass(frozen=True)
class Run:
    """One setting's predictions: prequential, and of the held-out pairs after the stream."""

    setting: str
    predictions: np.ndarray
    held_out: np.ndarray


def _vw_runs(stream: Stream, delay: int, grid: list[str]) -> Iterator[Run]:
    labelled, count = vw_lines(stream), len(stream)
    lines, asked = labelled, np.arange(count)
    if delay:
        # Each event is written twice: bare when it is asked, and labelled when its answer comes.
        order = np.argsort(np.concatenate([asked, asked + delay + 0.5]))
        both = vw_examples(stream) + labelled
        lines, asked = [both[row] for row in order], np.flatnonzero(order < count)
    test = vw_examples(stream.test) if isinstance(stream, ChoiceStream) and stream.test else []
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "stream.vw"), Path(folder, "predictions")
        source.write_text("\n".join(lines + test) + "\n", encoding="utf-8")
        for flags in grid:
            # A larger hash table than VW's default keeps users' weights from colliding.
            vw_file(vw_arguments(stream, f"{flags} -b 22"), source, output)
            predictions = np.loadtxt(output)
            yield Run(flags, predictions[asked], predictions[len(lines) :])


def _vw_grid(*structures: str) -> list[str]:
    settings = product(structures, ("", "--adaptive"), VW_RATES)
    return [" ".join(f"{structure} {update} -l {rate}".split()) for structure, update, rate in settings]


def vw_pooled(stream: ChoiceStream, delay: int) -> Iterator[Run]:
    return _vw_runs(stream, delay, _vw_grid("", "--ignore_linear i") if stream.catalogue else _vw_grid(""))


def vw_crossed(stream: ChoiceStream, delay: int) -> Iterator[Run]:
    crosses = ("-q ud", "-q ui", "-q ud -q ui") if stream.catalogue else ("-q ui",)
    return _vw_runs(stream, delay, _vw_grid(*crosses, *(f"{cross} --ignore_linear i" for cross in crosses)))


def vw_ratings(stream: RatingStream, delay: int) -> Iterator[Run]:
    factorised = [
        f"{model} -l {rate}" for model in ("--lrq ui10", "-q ui --rank 10") for rate in (0.02, 0.1, 0.5)
    ]
    return _vw_runs(stream, delay, _vw_grid("") + factorised)


def river_logistic(stream: ChoiceStream, delay: int) -> Iterator[Run]:
    rows, outcomes = logistic_rows(stream), stream.outcomes.tolist()
    test = logistic_rows(stream.test) if stream.test else []

    def run(optimizer: str, rate: float) -> Run:
        model = logistic(optimizer, rate)
        predictions = prequential(
            len(rows),
            delay,
            lambda t: model.predict_proba_one(rows[t])[True],
            lambda t: outcomes[t] and model.learn_one(rows[t], outcomes[t] > 0),
        )
        return Run(
            f"{optimizer} {rate}", predictions, np.array([model.predict_proba_one(x)[True] for x in test])
        )

    yield from (run("SGD", rate) for rate in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5))
    yield from (run("AdaGrad", rate) for rate in (0.02, 0.05, 0.1, 0.2, 0.5, 1.0))


def _ranker_run(setting: str, model: reco.base.Ranker, stream: RatingStream, delay: int) -> Run:
    users, items, ratings = stream.users, stream.items, stream.ratings.tolist()
    with np.errstate(all="ignore"):  # The highest rates diverge on wide scales.
        predictions = prequential(
            len(stream),
            delay,
            lambda t: model.predict_one(users[t], items[t]),
            lambda t: model.learn_one(users[t], items[t], ratings[t]),
        )
    return Run(setting, predictions, np.empty(0))


def river_baseline(stream: RatingStream, delay: int) -> Iterator[Run]:
    for rate in (0.005, 0.01, 0.025, 0.05, 0.1):
        yield _ranker_run(f"SGD {rate}", baseline(rate), stream, delay)


def river_biased_mf(stream: RatingStream, delay: int) -> Iterator[Run]:
    """Both learning rates at ten factors, then other numbers of factors at the best rates."""

    def run(bias_rate: float, factor_rate: float, factors: int) -> Run:
        setting = f"{factors} factors, SGD {bias_rate} and {factor_rate}"
        return _ranker_run(setting, biased_mf(bias_rate, factor_rate, factors), stream, delay)

    runs = {rates: run(*rates, 10) for rates in product((0.01, 0.025, 0.05), (0.005, 0.01, 0.025, 0.05, 0.1))}
    best = min(runs, key=lambda rates: final_score(stream, runs[rates].predictions))
    yield runs[best]
    yield from (run(*best, factors) for factors in (5, 20, 40))


GRIDS: dict[type, dict[str, Callable[[Any, int], Iterator[Run]]]] = {
    ChoiceStream: {"VW pooled": vw_pooled, "VW crossed": vw_crossed, "River logistic": river_logistic},
    RatingStream: {"River Baseline": river_baseline, "River BiasedMF": river_biased_mf, "VW": vw_ratings},
}
