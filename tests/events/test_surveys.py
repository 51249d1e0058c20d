from unittest.mock import patch

import pytest

from streampref.events import Pick, Ranking, text
from streampref.events.files import read_events

HEADER = "user,task,item,chosen,price\n"


def test_a_task_is_a_pick_among_features(read):
    assert read(HEADER + "ann,1,1,0,5\nann,1,2,1,6\nbob,1,1,0,5\nbob,1,2,0,7\n") == [
        (2, Pick(user="ann", chosen={"price": 6}, among=[{"price": 5}, {"price": 6}])),
        (4, Pick(user="bob", chosen=None, among=[{"price": 5}, {"price": 7}])),
    ]


def test_items_are_ids_if_they_are_names_or_all_there_is(events):
    assert events(HEADER + "u,1,tuna,1,5\nu,1,eel,0,6\n")[0].chosen == {"id": "tuna", "price": 5}
    assert events("task,item,chosen\n1,7,no\n1,8,yes\n") == [Pick(chosen="8", among=["7", "8"])]


def test_the_position_can_be_a_feature_and_a_column_can_be_dropped(events):
    (pick,) = events(HEADER + "u,1,1,0,5\nu,1,2,1,6\n", renames={"item": "position", "price": "_"})
    assert pick.among == [{"position": 1}, {"position": 2}]


def test_weight_is_a_feature_only_if_it_varies_within_a_task(events):
    (survey,) = events("task,chosen,price,weight\n1,1,5,2\n1,0,6,2\n")
    (product,) = events("task,chosen,price,weight\n1,1,5,2\n1,0,6,3\n")
    assert (survey.weight, survey.chosen) == (2, {"price": 5})
    assert (product.weight, product.chosen) == (1, {"price": 5, "weight": 2})


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("u,1,1,1,5\nu,1,2,1,6\n", "2 rows of this task are chosen"),
        ("u,1,1,2,5\nu,1,2,0,6\n", "chosen is '2', not 1 or 0"),
        ("u,1,1,1,5\n", "must be consecutive"),
        ("u,1,1,1\nu,1,2,0,6\nu,1,3,0,7\n", "a line beside them could not be read"),
        ("u,1,1,0,5\nu,1,2,0,6\nu,1,3,1\n", "a line beside them could not be read"),
    ],
)
def test_a_bad_row_rejects_its_task_and_no_other(events, rows, cause):
    *errors, last = events(HEADER + rows + "u,2,1,1,5\nu,2,2,0,6\n")
    assert any(cause in str(error) for error in errors)
    assert not any(isinstance(error, Pick) for error in errors)
    assert last.chosen == {"price": 5}


def test_rankings_are_full_or_partial_and_may_repeat(events, faults):
    content = "user,rank,item\nu,2,x\nu,1,y\nv,1,x\nv,,y\nv,1,z\nv,2,x\nw,1,x\nw,2,y\nw,2,z\n"
    assert events(content)[:3] == [
        Ranking(user="u", items=["y", "x"]),
        Ranking(user="v", items=["x"], among=["x", "y"]),
        Ranking(user="v", items=["z", "x"]),
    ]
    assert faults(content) == {8: "two items of this ranking have the same rank"}


def test_a_task_may_straddle_blocks(read):
    content = HEADER + "".join(f"u,{row // 3},{row % 3},{int(row % 4 == 0)},{row}\n" for row in range(300))
    whole = read(content)
    with patch.object(text, "BLOCK_BYTES", 25):
        assert read(content) == whole
    assert len(whole) == 100


@pytest.mark.parametrize(
    ("name", "kind", "count"), [("camera/tasks.csv", Pick, 5312), ("sushi-a/rankings.csv", Ranking, 1000)]
)
def test_public_surveys_load_as_they_are(data, name, kind, count):
    assert [type(event) for _, event in read_events(data / name)] == [kind] * count
