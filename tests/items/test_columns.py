"""Features give the same models one by one, in runs and as tables, whatever has been remembered of them."""

import copy
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streampref import EventError, HPref, Learner, PolynomialRater
from streampref.choices.kernels.predict import predict_shown
from streampref.choices.queries.posterior import whitened
from streampref.events.batch import UpdateTable
from streampref.events.files import EventFile, ReadOptions


def stream(count=900):
    """Stretches of one kind of event. Prices go from dollars to cents half way."""
    draw = random.Random(0)

    def item(number, changing):
        price = (round(draw.uniform(2, 5), 2) if changing else 2 + number / 8) * (
            100 if at > count / 2 else 1
        )
        features = {"price": price, "colour": "rgb"[number % 3], "place": number % 2}
        return draw.choices([{"id": number, **features}, f"bare{number}"], [19, 1])[0]

    for at in range(count):
        kind, user = at // 50 % 6, f"u{draw.randrange(20)}"
        a, b = (item(number, at // 25 % 2) for number in draw.sample(range(12), 2))
        if kind == 5 and at % 5:
            yield {"type": "item", "item": at % 15, "features": {draw.choice("xy"): draw.randrange(3)}}
        elif kind == 5:
            yield {"type": "user", "user": user, "features": {"age": at}}
        elif kind == 1:
            yield {"type": "rating", "user": user, "item": a, "rating": draw.randrange(5)}
        elif kind == 2:
            yield {"type": "interaction", "user": user, "item": a}
        else:
            yield {"type": "choice", "user": user, "a": a, "b": b, "choice": draw.choice("ab")}


def held(learner):
    """Each model's variants, with their features, and its users' features."""
    registries = [model._model.registry for model in learner._models()]
    return [
        [
            (one.catalogue.variants[row].item(), one.catalogue.features.get(row))
            for row in range(len(one.catalogue))
        ]
        + [(id_, one.user_features.get(row)) for row, id_ in enumerate(one.users.ids)]
        + one.items.ids
        for one in registries
    ]


@pytest.mark.parametrize("options", [{}, {"max_items": 40, "controls": ["place"], "categorical": ["place"]}])
def test_runs_give_what_single_events_do(options):
    events, (single, batched) = list(stream()), (Learner(HPref(**options)) for _ in range(2))
    assert list(map(single.process, events)) == batched.process_many(events)
    assert held(single) == held(batched)
    assert single.choices.counts()["unit_changes"] == batched.choices.counts()["unit_changes"] == 1


def test_an_item_that_comes_again_is_predicted_as_by_a_model_that_remembers_nothing():
    learner, short_ways = Learner(), 0
    for at, event in enumerate(stream(450)):
        if at % 7 == 0 and event["type"] in ("choice", "rating"):
            model = learner.choices if event["type"] == "choice" else learner.ratings
            predict = type(model).predict_proba_one if model is learner.choices else type(model).predict_one
            assert predict(model, event) == predict(copy.deepcopy(model), event)
            if model is learner.choices:  # whose items may also be known variants, or not
                items = [model._catalogue.check(event[side]) for side in "ab"]
                layout, row = model._model.layout, model._user_row(event["user"])
                unknown = layout.bound.call(predict_shown, row, *whitened(layout, items, with_controls=True))
                assert predict(model, event)[True] == unknown
            short_ways += bool(model._catalogue.current.rows)
        learner.process(event)
    assert short_ways > 10


def test_a_remembered_item_is_read_again_once_it_has_changed():
    rater, item = PolynomialRater(), {"id": "eel", "price": 1.0}
    for _ in range(3):
        rater.learn_one({"item": item}, 3)
    rater.learn_one({"item": {"id": "eel", "price": 2.0}}, 3)
    rater.learn_one({"item": item}, 3)
    assert rater._catalogue.features.get(rater._catalogue.variants["current"][1]) == {"price": 1.0}
    for bad in (Decimal(1), float("nan"), 10**400, "x" * 2000):
        item["price"] = bad
        with pytest.raises(EventError, match="price"):
            rater.learn_one({"item": item}, 3)


TABLE = {
    "item": ["eel", "egg", "eel", "tuna", "egg"],
    "price": [1.5, None, 2.5, 3.0, 4.0],
    "size": [1, 2, 1, 3, 3],
    "group": ["a", None, "b", "a", "c"],
    "available": [1, 1, 0, 1, 1],
}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("more", [{}, {"tags": [["x"], None, ["y", "z"], ["x"], ["y"]]}])
def test_a_table_is_its_rows_in_turn(frame, more):
    whole, single, columns = (
        Learner(HPref(categorical=["size"])),
        Learner(HPref(categorical=["size"])),
        TABLE | more,
    )
    whole.update_items(frame(columns))
    whole.update_users(frame({"user": [7, 8, 7], "age": [30, 40, 50]}))
    for row in zip(*columns.values(), strict=True):
        features = {name: value for name, value in zip(columns, row, strict=True) if value is not None}
        item, available = features.pop("item"), bool(features.pop("available"))
        single.update_item(item, features, available)
    for user, age in ((7, 30), (8, 40), (7, 50)):
        single.update_user(user, {"age": age})
    assert held(whole) == held(single)
    assert whole.choices.items() == ["egg", "tuna"]
    assert held(whole)[0][3][1].items() >= {"price": 2.5, "size": "1", "group": "b"}.items()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"price": [1, 2, np.inf, 4, 5]}, "'price' must be a finite number"),
        ({"group": [*"abcd", "x" * 2000]}, "'group' is longer"),
        ({"item": [*"abcd", None]}, "item id must be"),
        ({"available": [*"abcde"]}, "available must be"),
    ],
)
def test_a_table_with_a_bad_row_changes_nothing(change, message):
    learner = Learner()
    with pytest.raises(EventError, match=message):
        learner.update_items(pd.DataFrame(TABLE | change))
    assert learner.choices.items() == []


def test_a_bad_update_in_a_run_is_rejected_alone():
    learner = Learner()
    events = [{"type": "item", "item": at, "features": {"x": {} if at == 1 else at}} for at in range(3)]
    assert [isinstance(one, EventError) for one in learner.process_leniently(events)] == [False, True, False]
    assert (learner.choices.items(), learner.events) == ([0, 2], 2)


def test_an_estimator_takes_a_table_as_its_rows_in_turn():
    whole, single, rows = HPref(), HPref(), [{"item": "eel", "price": 2.0}, {"item": "egg", "price": 1.0}]
    whole.update_items(pd.DataFrame(rows))
    for row in rows:
        single.update_item(row["item"], {"price": row["price"]})
    for model in (whole, single):
        model.learn_one({"user": "ann", "a": "egg", "b": "eel"}, True)
    assert whole.rank("ann", scores=True) == single.rank("ann", scores=True)
    assert whole.feature_names() == {"price"}


@pytest.mark.parametrize("odd", ["cheap", "1"])
@pytest.mark.parametrize("kind", ["item", "user"])
def test_a_file_gives_the_same_as_columns_and_as_events(tmp_path, kind, odd):
    rows = [
        f"{kind},price,group,available",
        *(f"i{n % 40},{n / 4 if n % 9 else ''},g{n % 3},{n % 2}" for n in range(60)),
    ]
    (path := tmp_path / "table.csv").write_text(
        "\n".join([*rows, ",1,g,1", f"x,{odd},g,1", f"y,1,{odd * 300},1"])
    )
    found = []
    for as_columns in (True, False):
        with EventFile(path, ReadOptions(describes=kind, update_tables=as_columns)) as file:
            learner, (batch,) = Learner(), file.batches()
        assert isinstance(batch.a[0], UpdateTable) == (as_columns and odd == "1")  # or a label is too long
        learner.process_batch(batch)
        found.append(
            (held(learner), learner.events, [(line, str(error)) for line, error in batch.rejections()])
        )
    assert found[0] == found[1]
    assert found[0][1] == (62 if odd == "1" else 60)
