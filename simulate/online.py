"""streampref's estimators, with their defaults, run over a stream."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from simulate.peers import Run, prequential
from simulate.streams import Catalogue, ChoiceStream, RatingStream, Stream
from streampref import HPref, PolynomialRater

Model = TypeVar("Model", bound=Any)
COVERAGE_SAMPLES = 20_000


def knowing(model: Model, catalogue: Catalogue) -> Model:
    for item, features in catalogue.items():
        model.update_item(item, features)
    return model


def fresh(stream: Stream) -> Any:
    """The default estimator for this kind of stream, told the items' features."""
    return knowing(HPref() if isinstance(stream, ChoiceStream) else PolynomialRater(), stream.catalogue)


def process(model: Any, stream: Stream) -> np.ndarray:
    """Predict, then learn, each event."""
    if isinstance(stream, ChoiceStream):
        return model.process_pairs(stream.users, stream.a, stream.b, stream.outcomes)[0]
    return model.process_ratings(stream.users, stream.items, stream.ratings)[0]


def fitted(model: Model, stream: Stream) -> Model:
    """After one pass and a refresh."""
    process(model, stream)
    model.refresh()
    return model


def river_rows(stream: Stream) -> list[dict[str, str]]:
    """Each event as the `x` of River's protocol."""
    if isinstance(stream, ChoiceStream):
        return [{"user": u, "a": a, "b": b} for u, a, b in zip(stream.users, stream.a, stream.b, strict=True)]
    return [{"user": user, "item": item} for user, item in zip(stream.users, stream.items, strict=True)]


def _steps(model: Any, stream: Stream) -> tuple[Callable[[int], float], Callable[[int], Any]]:
    rows = river_rows(stream)
    if isinstance(stream, RatingStream):
        ratings = stream.ratings.tolist()
        return lambda t: model.predict_one(rows[t]), lambda t: model.learn_one(rows[t], ratings[t])
    outcomes = stream.outcomes.tolist()
    return (
        lambda t: model.predict_proba_one(rows[t])[True],
        lambda t: model.learn_one(rows[t], outcomes[t] > 0) if outcomes[t] else model.learn_tie(rows[t]),
    )


def run(stream: Stream, delay: int = 0) -> Run:
    """Prequential predictions, then held-out ones after a refresh, as `streampref replay` makes them."""
    model = fresh(stream)
    predictions = prequential(len(stream), delay, *_steps(model, stream)) if delay else process(model, stream)
    held_out = np.empty(0)
    if isinstance(stream, ChoiceStream) and stream.test:
        model.refresh()
        held_out = model.predict_pairs(stream.test.users, stream.test.a, stream.test.b)
    return Run("defaults", predictions, held_out)


def interval_coverage(stream: RatingStream) -> float:
    """How often a rating falls in the 90% interval predicted just before it, at evenly spaced events."""
    model, step, inside = fresh(stream), max(1, len(stream) // COVERAGE_SAMPLES), []
    for start in range(0, len(stream), step):
        predicted = model.predict_dist_one({"user": stream.users[start], "item": stream.items[start]})
        inside.append(abs(predicted.cdf(stream.ratings[start]) - 0.5) <= 0.9 / 2)
        rows = slice(start, start + step)
        model.process_ratings(stream.users[rows], stream.items[rows], stream.ratings[rows])
    return float(np.mean(inside))
