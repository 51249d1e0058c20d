import io
import json
from unittest.mock import patch

import pandas as pd
import pytest

from streampref import SourceError
from streampref.events import Page, Pick, Rating, text
from streampref.events.codec import parse_each
from tests.events.conftest import advised

HEADER = "request_id,user,item,position,clicked\n"
LOG = (
    HEADER + "r1,ann,egg,10,1\nr1,ann,tuna,1,0\nr1,ann,eel,2,1\nr2,ann,eel,1,0\nr2,ann,egg,2,\nr3,,eel,1,1\n"
)


def rows(pages, size=3):
    return [
        f"r{page},u{page},i{page + at},{at + 1},{at % 2}\n" for page in range(pages) for at in range(size)
    ]


@pytest.mark.parametrize("block", [20, 1000])
def test_a_page_is_in_order_of_position_with_any_number_of_clicks(read, block):
    with patch.object(text, "BLOCK_BYTES", block):
        assert read(LOG) == [
            (2, Page(user="ann", shown=["tuna", "eel", "egg"], clicked=["eel", "egg"])),
            (5, Page(user="ann", shown=["eel", "egg"])),
            (7, Page(shown=["eel"], clicked=["eel"])),
        ]


@pytest.mark.parametrize(
    "content",
    [
        "impression_id,visitor_id,product_id,click\n1,7,x,no\n1,7,y,yes\n2,7,y,no\n",
        "user,item,rank,clicked,dwell\n7,x,0,0,0\n7,y,1,1,30\n7,y,0,0,0\n",
        "user,task,item,is_click\n7,1,x,0\n7,1,y,1\n7,2,y,0\n",
    ],
)
def test_either_the_page_or_the_position_may_be_missing(events, content):
    assert events(content) == [Page(user="7", shown=["x", "y"], clicked=["y"]), Page(user="7", shown=["y"])]


def test_other_columns_are_features_only_if_named(events):
    content = "page,item,clicked,price,dwell\n1,x,1,2.5,30\n"
    assert events(content)[0].shown == ["x"]
    shown = [{"id": "x", "price": 2.5}]
    assert events(content, renames={"price": "price"}) == [Page(shown=shown, clicked=shown)]


def test_tasks_stay_picks(events):
    content = "user,task,item,chosen\n7,1,x,0\n7,1,y,1\n"
    assert events(content) == [Pick(user="7", chosen="y", among=["x", "y"])]
    assert type(events("task,item,position,clicked,chosen\n1,x,1,1,0\n1,y,2,1,1\n")[0]) is Pick
    assert type(events(content.replace("chosen", "clicked"), renames={"clicked": "chosen"})[0]) is Pick


def test_pages_with_ratings_are_ambiguous(events):
    content = "page,item,clicked,rating\n1,x,1,4\n"
    with pytest.raises(SourceError, match="pages or ratings") as refusal:
        events(content)
    assert events(content, **advised(refusal)) == [Rating(item="x", rating=4)]
    assert events(content, renames={"rating": "_"}) == [Page(shown=["x"], clicked=["x"])]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("r1,u1,i2,1,0\n", "same position"),
        ("r1,u1,i2,,0\n", "position is empty"),
        ("r1,U1,i2,2,0\n", "different users"),
        ("r1,u1,,2,0\n", "item is empty"),
        ("r1,u1,i2\n", "could not be read"),
    ],
)
def test_a_bad_row_rejects_its_page_and_no_other(events, row, cause):
    lines = rows(3)
    lines[4] = row
    first, fault, *_, last = events(HEADER + "".join(lines))
    assert cause in str(fault)
    assert (first.user, last.user) == ("u0", "u2")


@pytest.mark.parametrize("columns", [HEADER, HEADER.replace("position", "x")])
def test_scattered_rows_are_not_pages_of_one(events, columns):
    content = columns + "".join(sorted(rows(30), key=lambda row: row.split(",")[3]))
    with pytest.raises(SourceError, match=r"60 of 90 rows.*sort the table by 'request_id'"):
        events(content, max_rejected=None)


def test_the_number_of_a_page_may_come_again(events):
    content = HEADER + "1,ann,x,1,0\n1,ann,y,2,0\n1,bob,x,1,0\n1,ann,y,1,1\n1,ann,z,2,0\n"
    assert [page.shown for page in events(content)] == [["x", "y"], ["x"], ["y", "z"]]


@pytest.mark.parametrize("columns", [HEADER, HEADER.replace("position", "x")])
def test_the_user_may_be_in_the_first_row_only(events, columns):
    assert events(columns + "1,ann,x,1,0\n1,,y,2,1\n") == [Page(user="ann", shown=["x", "y"], clicked=["y"])]


@pytest.mark.parametrize("form", [dict, lambda event: json.dumps(event).encode()])
def test_clicks_under_another_name_are_not_taken_for_none(form):
    page = {"type": "page", "user": "ann", "shown": ["clicks"]}
    plain, null, both, misnamed = (
        parse_each([form(page | more)])[0]
        for more in ({}, {"clicked": None}, {"clicked": [], "clicks": 0}, {"clicks": ["x"]})
    )
    assert plain == null == both == Page(user="ann", shown=["clicks"])
    assert "'clicks' but no 'clicked'" in str(misnamed)


def test_lone_impressions_are_not_joined_into_pages(faults):
    assert "page=request" in faults("item,position,click\nx,1,0\ny,3,0\n")[2]


def test_a_page_that_a_rolling_export_has_cut_is_left_out(events):
    fault, page = events(HEADER + "".join(rows(2)[1:]))
    assert ("first positions" in str(fault), len(page.shown)) == (True, 3)


def listed(form, **columns):
    frame, file = pd.DataFrame(columns), io.BytesIO()
    if form == "parquet":
        frame.to_parquet(file)
    elif form == "json":
        frame.to_json(file, orient="records", lines=True)
    else:
        frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list) else cell).to_csv(file, index=False)
    return file.getvalue()


@pytest.mark.parametrize("form", ["parquet", "json", "csv"])
@pytest.mark.parametrize(
    "clicked", [[[8], [], None], [[0, 1], [0], None], [[False, True], [False], None], [8, None, None]]
)
def test_a_row_may_hold_a_whole_page_as_lists(events, form, clicked):
    shown, devices = [[7, 8], [9], [7, 9]], {"context.device": ["phone", None, None]}
    assert events(listed(form, user_id=["ann", "bob", None], shown=shown, clicked=clicked, **devices)) == [
        Page(user="ann", shown=["7", "8"], clicked=["8"], context={"device": "phone"}),
        Page(user="bob", shown=["9"]),
        Page(shown=["7", "9"]),
    ]


def test_pages_as_lists_need_lists_of_ids(read, faults):
    content = listed("json", slate=[["a", "b"], None, ["a", None], ["b"]], clicked=[["a"], ["a"], [], []])
    assert faults(content) == {2: "shown is empty", 3: "shown is not a list of ids, or has an empty one"}
    with pytest.raises(SourceError, match="must hold each page's ids as a list"):
        read("user,shown,clicked\nann,\"['a', 'b']\",a\nbob,a b,b\n")
