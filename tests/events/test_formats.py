"""Each layout gives the same events in every format, wherever the blocks end."""

import json
import os
import random
import uuid
from decimal import Decimal
from unittest.mock import patch

import pandas as pd
import pyarrow as pa
import pytest

from streampref import OptionError, SourceError
from streampref.events import Choice, ItemUpdate, Pick, Ranking, Rating, text
from streampref.events.files import EventFile, ReadOptions, read_events
from streampref.events.formats import parquet as parquet_format
from streampref.events.formats import workbook as workbook_format
from tests.events.saving import WAYS, as_csv, as_pandas_parquet, workbook
from tests.events.test_tables import parquet

MODES = ["bus", "car", "rail"]


def votes(rng):
    for _ in range(40):
        (a, b), user = rng.sample(MODES, 2), rng.choice([None, 7, 8])
        lengths, side = [rng.randrange(1, 90) / 4 for _ in "ab"], rng.choice(["a", "b", "tie"])
        row = {"user": user, "model_a": a, "model_b": b, "winner": side if side == "tie" else f"model_{side}"}
        a, b = ({"id": item, "length": length} for item, length in zip((a, b), lengths, strict=True))
        event = Choice(user=user and str(user), a=a, b=b, choice=side)
        yield [row | {"length_a": lengths[0], "length_b": lengths[1]}], event


def ratings(rng):
    for user in range(40):
        item, rating = 12_345_678_900 + rng.randrange(5), rng.randrange(10) / 2
        row = {"user": user, "item": item, "rating": rating, "weights": 1.5}
        yield [row], Rating(user=str(user), item=str(item), rating=rating, weight=1.5)


def trips(rng):
    for user in range(40):
        offers = [
            {"id": mode, "price": rng.randrange(1, 40) / 4, "wifi": rng.random() < 0.5} for mode in MODES
        ]
        shown = [offer for offer in offers if offer["id"] != "rail" or rng.random() < 0.7]
        yield offers, Pick(user=str(user), chosen=rng.choice(shown), among=shown)


def long_tasks(rng):
    for offers, pick in trips(rng):
        rows = [
            {"user": int(pick.user), "item": one["id"], "chosen": one is pick.chosen, "price": one["price"]}
            | {"wifi": one["wifi"], "avail": int(one in pick.among)}
            for one in offers
        ]
        yield rows, pick


def wide_tasks(rng):
    for offers, pick in trips(rng):
        row = {f"{name}_{one['id']}": one[name] for name in ("price", "wifi") for one in offers}
        row |= {"av_rail": int(offers[2] in pick.among), "ID": int(pick.user), "choice": pick.chosen["id"]}
        yield [row], pick


def best_worst(rng):
    for task in range(40):
        shown = rng.sample(range(101, 110), 4)
        best, worst = rng.sample(shown, 2)
        rows = [
            {"task": task, "item": at, "best": int(at == best), "worst": 1 if at == worst else None}
            for at in shown
        ]
        yield rows, Pick(chosen=str(best), worst=str(worst), among=list(map(str, shown)))


def rankings(rng):
    for user in range(40):
        ranks = dict(zip("wxyz", rng.sample([1, 2, 2, None], 4), strict=True))
        (first,), tied = ([item for item in ranks if ranks[item] == rank] for rank in (1, 2))
        rows = [{"user": f"u{user}", "item": item, "rank": rank} for item, rank in ranks.items()]
        yield rows, Ranking(user=f"u{user}", items=[first, tied], among=list(ranks))


def items(rng):
    for number in range(40):
        features = {"price": rng.choice([None, 2.5, 1200.0]), "kind": rng.choice(["boot", "clog"])}
        known = {name: value for name, value in features.items() if value is not None}
        yield [{"name": f"shoe {number}", **features}], ItemUpdate(item=f"shoe {number}", features=known)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("layout", [votes, ratings, long_tasks, wide_tasks, best_worst, rankings, items])
def test_each_layout_gives_its_events_however_it_is_saved(events, layout, way):
    rng = random.Random(f"{layout.__name__} {way}")
    rows, expected = zip(*layout(rng), strict=True)
    content = WAYS[way]([row for some in rows for row in some])
    for block in (1 << 19, rng.randrange(20, 200)):
        with (
            patch.object(text, "BLOCK_BYTES", block),
            patch.object(parquet_format, "_CELLS_AT_ONCE", block // 4),
            patch.object(workbook_format, "_CELLS_AT_ONCE", block // 4),
        ):
            assert events(content, describes="item" if layout is items else None) == list(expected)


def test_a_pandas_index_is_the_id_if_it_has_them_and_never_a_feature(events):
    frame = pd.DataFrame({"name": ["tuna", "eel", "egg"], "price": [3, 1, 2]})
    expected = [ItemUpdate(item=name, features={"price": price}) for name, price in frame.values]
    for saved in (
        frame.set_index("name"),
        frame.set_index("name").rename_axis(None),
        frame.set_axis([2, 0, 1]),
    ):
        assert events(as_pandas_parquet(saved), describes="item") == expected
        assert events(saved.to_csv(), describes="item") == expected
    numbered = pd.DataFrame({"price": [3, 1]}, pd.RangeIndex(5, 7, name="item"))
    assert [event.item for event in events(as_pandas_parquet(numbered), describes="item")] == ["5", "6"]


def test_an_index_and_a_column_that_could_both_be_ids_are_asked_about(events):
    content = ",code,size\n0,17,3\n1,12,3\n"
    with pytest.raises(SourceError, match="--columns item=index or --columns item=code"):
        events(content, describes="item")
    for column, first in (("index", "0"), ("code", "17")):
        assert events(content, describes="item", renames={column: "item"})[0].item == first


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        (pa.array([12_345_678_901.0, 7.0]), ["12345678901", "7"]),
        (pa.array([Decimal(12), Decimal(100)], pa.decimal128(38, 9)), ["12", "100"]),
        (pa.array([float("nan"), None, 3.0]), [None, None, "3"]),
        (pa.array([uuid.UUID(int=5).bytes, None], pa.uuid()), [str(uuid.UUID(int=5)), None]),
        (pa.array([2**63 + 1], pa.uint64()), [str(2**63 + 1)]),
        (pa.array(["ann", None]).dictionary_encode(), ["ann", None]),
        (pa.array([b"ann"]), ["ann"]),
        (pa.nulls(1), [None]),
    ],
    ids=["large floats", "decimals", "nan", "uuids", "large integers", "categories", "bytes", "nulls"],
)
def test_parquet_ids_are_those_of_the_csv(events, cells, ids):
    content = parquet(user=cells, item=["x"] * len(ids), rating=pa.array([0.1] * len(ids), pa.float32()))
    assert events(content) == [Rating(user=user, item="x", rating=0.1) for user in ids]


def test_typed_numbers_keep_their_point_beside_text_with_commas(events):
    content = workbook(Items=[{"item": "x", "mass": 1.234, "price": "2,5"}])
    assert events(content, decimal=",") == [ItemUpdate(item="x", features={"mass": 1.234, "price": 2.5})]


VOTES, ITEMS = [{"winner": "x", "loser": "y"}], [{"item": "x", "price": 1}]


def test_the_sheet_that_has_the_right_columns_is_read(read):
    book = workbook(Notes=[{"by": "ann", "on": "May"}], Items=ITEMS, Votes=VOTES)
    assert read(book) == [(4, Choice(a="x", b="y", choice="a"))]
    assert read(book, describes="item") == [(4, ItemUpdate(item="x", features={"price": 1}))]


def test_one_of_several_sheets_must_be_named(events):
    book = workbook(**{"Wave 1": VOTES, "Wave 2": [{"winner": "p", "loser": "q"}]})
    with pytest.raises(SourceError, match=r"'Wave 1', 'Wave 2' .* --sheet 'Wave 1'"):
        events(book)
    with pytest.raises(SourceError, match="did you mean 'Wave 2'"):
        events(book, sheets=("Wav 2",))
    with pytest.raises(OptionError, match="did you mean 'Votes'"):
        events(workbook(Votes=VOTES), sheets=("Vote",))
    assert events(book, sheets=("wave 2",))[0].a == "p"


def test_a_workbook_that_is_cut_short_is_named(events):
    with pytest.raises(SourceError, match="damaged workbook"):
        events(workbook(Votes=VOTES)[:-200])


def test_objects_may_lack_fields_nest_others_and_have_their_own_type(read):
    vote = {"type": "battle", "model_a": "x", "model_b": "y", "winner": "model_b"}
    talk = {"conversation_a": [{"role": "user"}], "conversation_b": [], "score": float("nan")}
    lines = [json.dumps(vote | talk)] * 150 + ["oops", json.dumps(vote | {"user": 7})]
    *_, first, (line, error), last = read("\n".join(lines))
    assert first == (150, Choice(a="x", b="y", choice="b"))
    assert (line, last) == (151, (152, Choice(user="7", a="x", b="y", choice="b")))
    assert "not a JSON object" in str(error)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"item": "x", "tags": {"new": 1}}, "'tags' holds objects"),
        ({"item": "x", "tags": [[1, 2]]}, "'tags' holds objects or nested lists"),
        ({"item": ["x"], "price": 1}, "'item' holds lists"),
    ],
)
def test_a_nested_feature_or_a_list_of_ids_is_refused(events, row, cause):
    for content in (json.dumps(row), parquet(**{name: [value] for name, value in row.items()})):
        with pytest.raises(SourceError, match=cause):
            events(content)


@pytest.mark.parametrize(
    "vector", [pa.list_(pa.float32()), pa.large_list(pa.float64()), pa.list_(pa.float32(), 2)]
)
def test_a_column_of_lists_is_one_feature(events, vector):
    rows = [
        {"item": "x", "text": [0.1, 2.0], "tags": ["new", "a,b"]},
        {"item": "y", "text": [-1.5, 0.3], "tags": []},
        {"item": "z", "text": [0.0, 1.0]},
    ]
    expected = [ItemUpdate(item=row["item"], features=dict(list(row.items())[1:])) for row in rows]
    items, texts, tags = ([row.get(name) for row in rows] for name in rows[0])
    assert events(parquet(item=items, text=pa.array(texts, vector), tags=tags)) == expected
    assert events("\n".join(map(json.dumps, rows))) == expected


def test_lists_describe_the_sides_of_a_vote_unless_they_are_long_texts(events):
    row = {"a": "x", "b": "y", "choice": "a", "style_a": [1, 2], "style_b": [3, 4]}
    (vote,) = events(json.dumps(row | {"reply_a": ["word " * 99], "reply_b": ["word"]}))
    assert (vote.a, vote.b) == ({"id": "x", "style": [1, 2]}, {"id": "y", "style": [3, 4]})


@pytest.mark.parametrize("cut", [1, 5])
def test_an_array_that_is_cut_short_is_refused(events, cut):
    with pytest.raises(SourceError, match="cut short"):
        events(json.dumps(VOTES * 3)[:-cut])


@pytest.mark.parametrize("way", ["xlsx", "json lines", "polars parquet"])
def test_every_format_gives_the_ledger_the_extras_of_the_csv(tmp_path, way):
    table = [{"vote": 5, "choice": 1, "price1": 1, "price2": 2.5, "day": "Monday"}]
    for content in (as_csv(table), WAYS[way](table)):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        with EventFile(tmp_path / "table", ReadOptions(extras=True)) as file:
            for _ in range(2):
                assert [batch.extras.tolist() for batch in file.batches()] == [["5\x1fMonday"]]
            assert not file.open_ended


@pytest.mark.parametrize("way", ["csv", "xlsx", "polars parquet", "indented json"])
def test_a_pipe_is_judged_by_its_whole_columns_too(way):
    content = WAYS[way]([{"item": f"i{row}", "size": "38" if row < 20 else "XL"} for row in range(41)])
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"), patch.object(text, "BLOCK_BYTES", 50):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(content.encode() if isinstance(content, str) else content)
        assert next(read_events(f"/dev/fd/{reading}"))[1] == ItemUpdate(item="i0", features={"size": "38"})


def test_events_that_all_have_an_unknown_type_are_told_the_types(read):
    with pytest.raises(SourceError, match="give each a `type` among choice, rating"):
        read('{"type": "vote", "a": {"price": 1}, "b": {"price": 2}, "choice": "a"}\n')
