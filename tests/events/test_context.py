import json

import pyarrow as pa
import pytest

from streampref import OptionError, SourceError
from streampref.events import Choice, Interaction, Rating, decode, encode
from streampref.events.batch import INTERACTION, PAIR, RATING, Batch
from streampref.events.files import EventFile, ReadOptions
from streampref.events.ordering import in_order, with_sort_keys
from tests.events.test_tables import parquet

LAYOUTS = {
    "votes": ["a,b,choice", "x,y,a"],
    "winners": ["winner,loser", "x,y"],
    "ratings": ["item,rating,weight,timestamp", "x,4,2,5"],
    "interactions": ["user,item,event", "u,x,buy"],
    "long tasks": ["task,chosen,price", "1,1,2", "1,0,3"],
    "wide tasks": ["choice,price_bus,price_car", "bus,1,2"],
    "rankings": ["rank,item", "1,x", "2,y"],
    "pages": ["page,item,clicked", "1,x,0", "1,y,1"],
}
RATED = {"type": "rating", "user": "7", "item": "x", "rating": 4}


def jsonl(*objects):
    return "".join(json.dumps(one) + "\n" for one in objects)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_takes_a_context_and_is_otherwise_the_same(events, layout):
    header, *rows = LAYOUTS[layout]
    (expected,) = events("\n".join([header, *rows]))

    def read(cells):
        lines = [f"{header},Device,context.hour,context.store_id", *(f"{row},{cells}" for row in rows)]
        return events("\n".join(lines), context=("device",))

    assert read(",,") == [expected]
    expected.context = {"device": "phone", "hour": 9, "store_id": "12"}
    assert read("phone,9,12") == [expected] == [decode(encode(expected))]


def test_a_context_stays_with_its_row_when_others_are_dropped_or_bad(read):
    content = "user,item,clicked,context.hour\nu,a,0,1\nu,b,1,2\nu,c\nu,d,1,noon\nu,e,1,5\n"
    found = [(line, getattr(event, "context", None)) for line, event in read(content)]
    assert found == [(3, {"hour": 2}), (4, None), (5, None), (6, {"hour": 5})]
    assert read(content, categorical=("hour",))[2][1].context == {"hour": "noon"}


def test_the_rows_of_one_answer_share_a_context(events):
    first, second = events("page,item,clicked,context.on\n1,x,0,\n1,y,0,tv\n2,x,0,tv\n2,y,0,pc\n")
    assert first.context == {"on": "tv"}
    assert "differ in on" in str(second)


@pytest.mark.parametrize(
    "content",
    [
        parquet(user=[7, 7], item=["x"] * 2, rating=[4, 4], context=[{"on": "tv", "tags": ["a"]}, None]),
        jsonl(
            *(
                {"user": 7, "item": "x", "rating": 4, "context": c}
                for c in ({"on": "tv", "tags": ["a"]}, None)
            )
        ),
        jsonl(RATED | {"context": {"on": "tv", "tags": ["a"]}}, RATED),
    ],
    ids=["parquet", "json rows", "typed"],
)
def test_an_object_called_context_is_one(events, content):
    assert [event.context for event in events(content)] == [{"on": "tv", "tags": ["a"]}, None]


def test_so_is_a_map(events):
    contexts = pa.array([{"on": "tv"}, None, {"hour": "9", "on": "pc"}], pa.map_(pa.string(), pa.string()))
    found = events(parquet(item=["x"] * 3, rating=[4] * 3, context=contexts))
    assert [event.context for event in found] == [{"on": "tv"}, None, {"hour": 9, "on": "pc"}]


def test_the_option_takes_fields_of_typed_events_too(events):
    content = jsonl(
        {"type": "forget", "user": 1, "on": "pc"}, RATED | {"on": "tv", "context": {"hour": 9}}, RATED
    )
    assert [event.context for event in events(content, context=("on",))[1:]] == [
        {"on": "tv", "hour": 9},
        None,
    ]


def test_a_field_that_is_no_context_can_be_dropped(events):
    content = jsonl(RATED | {"context": "Write a poem"})
    assert "context" in str(events(content)[0])
    assert events(content, renames={"context": "_"}) == [Rating(user="7", item="x", rating=4)]


@pytest.mark.parametrize(
    "content", ["item,rating,device\nx,4,tv\n", jsonl(RATED | {"context": {"device": 1}})]
)
def test_a_name_that_matches_nothing_is_refused(events, content):
    with pytest.raises(OptionError, match=r"--context.*'devise'; did you mean 'device'"):
        events(content, context=("devise",))


def test_two_columns_for_one_name_are_refused(events):
    with pytest.raises(SourceError, match="columns 3 and 4 are both"):
        events("item,rating,on,context.on\nx,4,tv,pc\n", context=("on",))


def test_an_answer_keeps_its_context_in_the_columns():
    answers = [
        one
        for context in (None, {}, {"on": "tv"})
        for one in (
            Choice(a="a", b="b", choice="b", context=context),
            Rating(item="c", rating=4, context=context),
            Interaction(item="d", kind="buy", weight=2, context=context),
        )
    ]
    batch = Batch.of(answers)
    assert batch.kinds.tolist() == [PAIR, RATING, INTERACTION] * 3
    assert list(batch.entries()) == answers[:3] * 2 + answers[6:]
    assert batch[:3].item_ids() == batch[6:].item_ids() == {*"abcd"}


@pytest.mark.parametrize(
    "content",
    [
        "user,item,kind,at,context.on\nu,x,buy,2,tv\nu,y,view,1,\n",
        jsonl(
            {"type": "interaction", "item": "x", "kind": "buy", "at": 2, "context": {"on": "tv"}},
            {"type": "interaction", "item": "y", "kind": "view", "at": 1},
        ),
    ],
)
def test_kinds_and_contexts_survive_sorting_and_can_be_categories(tmp_path, content):
    (tmp_path / "log").write_text(content)
    with EventFile(tmp_path / "log", ReadOptions(stamp="at", by="on")) as file:
        ((_, batch),) = in_order(list(with_sort_keys(file.batches(), "at", "log")))
    assert [(one.kind, one.context) for one in batch.entries()] == [("view", None), ("buy", {"on": "tv"})]
    assert batch.categories.tolist() == [(), ("tv",)]
