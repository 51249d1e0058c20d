import functools
import random

import pytest
from river import checks, compose, evaluate, metrics

from streampref import GPPref, HPref
from streampref.simulation.datasets import Choices
from tests.choices.streams import simulated

_, (USERS, A, B, OUTCOMES), _ = simulated(answers=2000, users=40)
DATASET = [
    ({"user": user, "a": a, "b": b}, bool(outcome > 0))
    for user, a, b, outcome in zip(USERS, A, B, OUTCOMES, strict=True)
]
CHECKS = {
    f"{model}-{check.__name__}": (model, check)
    for model in (HPref(), GPPref())
    for check in checks.yield_checks(model)
    if check.__name__ not in model._unit_test_skips()
}


@pytest.mark.parametrize(("model", "check"), CHECKS.values(), ids=CHECKS)
def test_rivers_own_checks_on_data_with_ids(model, check):
    random.seed(0)
    if isinstance(check, functools.partial):
        check.func(model.clone(), dataset=DATASET if "memory" in check.__name__ else DATASET[:200])
    else:
        check(model.clone())


def test_progressive_validation_of_a_pipeline():
    pipeline = compose.Discard("noise") | HPref()
    stream = [(x | {"noise": 1}, y) for x, y in Choices("clusters", 5000)]
    assert evaluate.progressive_val_score(stream, pipeline, metrics.LogLoss()).get() < 0.4
