"""A prediction and an update for each event, from an empty model, with refreshes and self-tuning included.

Every contender's input is built before its clock starts.
"""

from functools import partial
from typing import Any

import pandas as pd
from vowpalwabbit import Workspace

from simulate import online, peers
from simulate.speed.timing import cpu_seconds, print_ratios
from simulate.streams import ChoiceStream, RatingStream, Stream

BATCH = 1000


def vw_arguments(stream: Stream) -> str:
    """For choices, VW's cheapest personalised setting: users crossed with items alone."""
    return peers.vw_arguments(stream, "-q ui" if isinstance(stream, ChoiceStream) else "")


def _vw(arguments: str, examples: list[str], lines: list[str]) -> None:
    """As on a live stream, and as `_one` does: predict without the label, then learn with it."""
    workspace = Workspace(arguments)
    for example, line in zip(examples, lines, strict=True):
        workspace.predict(example)
        workspace.learn(line)
    workspace.finish()


def _vw_one_call(arguments: str, lines: list[str]) -> None:
    workspace = Workspace(arguments)
    for line in lines:
        peers.vw_step(workspace, line)
    workspace.finish()


def _biased_mf(users: list[str], items: list[str], ratings: list[float], factor_rate: float) -> None:
    model = peers.biased_mf(factor_rate=factor_rate)
    for user, item, rating in zip(users, items, ratings, strict=True):
        model.predict_one(user, item)
        model.learn_one(user, item, rating)


def _one_by_one(model: Any, predict: str, rows: list[dict[Any, Any]], labels: list[Any]) -> None:
    predict_one, learn_one = getattr(model, predict), model.learn_one
    for x, y in zip(rows, labels, strict=True):
        predict_one(x)
        learn_one(x, y)


def _many(model: Any, predict: str, batches: list[tuple[pd.DataFrame, pd.Series]]) -> None:
    for frame, labels in batches:
        getattr(model, predict)(frame)
        model.learn_many(frame, labels)


def _ours(stream: Stream, predict: str, labels: list[Any]) -> dict[str, float]:
    rows = online.river_rows(stream)
    frame, series = pd.DataFrame(rows), pd.Series(labels)
    batches = [(frame[at : at + BATCH], series[at : at + BATCH]) for at in range(0, len(rows), BATCH)]
    return {
        "`_one`": cpu_seconds(lambda: _one_by_one(online.fresh(stream), f"{predict}_one", rows, labels)),
        "`_many`": cpu_seconds(lambda: _many(online.fresh(stream), f"{predict}_many", batches)),
    }


def _choices(stream: Any) -> dict[str, float]:
    labels, rows = (stream.outcomes > 0).tolist(), peers.logistic_rows(stream)
    arguments, lines = vw_arguments(stream), peers.vw_lines(stream)
    return _ours(stream, "predict_proba", labels) | {
        "VW": cpu_seconds(partial(_vw, arguments, peers.vw_examples(stream), lines)),
        "VW, one call": cpu_seconds(partial(_vw_one_call, arguments, lines)),
        "River": cpu_seconds(lambda: _one_by_one(peers.logistic(), "predict_proba_one", rows, labels)),
    }


def _ratings(stream: Any) -> dict[str, float]:
    ratings = stream.ratings.tolist()
    # The rate does not change the work, but it must not diverge on a wide scale.
    peer = partial(_biased_mf, stream.users, stream.items, ratings, factor_rate=0.005)
    return _ours(stream, "predict", ratings) | {"BiasedMF": cpu_seconds(peer)}


def print_choices(streams: list[Stream]) -> None:
    decided: list[Stream] = [stream.decided() for stream in streams if isinstance(stream, ChoiceStream)]
    ratios = {
        ("`_one`", "VW"): 2,
        ("`_one`", "VW, one call"): None,
        ("`_one`", "River"): None,
        ("`_many`", "VW"): None,
    }
    print_ratios("Choices from Python", decided, _choices, ratios)


def print_ratings(streams: list[Stream]) -> None:
    rated: list[Stream] = [stream for stream in streams if isinstance(stream, RatingStream)]
    print_ratios(
        "Ratings from Python", rated, _ratings, {("`_one`", "BiasedMF"): 2, ("`_many`", "BiasedMF"): None}
    )
