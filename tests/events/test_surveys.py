from unittest.mock import patch

import pytest

from streampref import SourceError
from streampref.events import Pick, Ranking, text
from streampref.events.files import read_events
from streampref.learner.visits import id_of
from tests.events.conftest import advised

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
        ("u,1,1,1,free\nu,1,2,0,6\n", "--categorical price"),
        ("u,,1,1,5\nu,1,2,0,6\nu,1,3,0,7\n", "a line beside them could not be read"),
        ("u,1,1,0,5\nu,1,2,0,6\nv,1,3,1,7\n", "a line beside them could not be read"),
        ("u,1,1,,5\nu,1,2,0,6\n", "not answered"),
        ("u,1,1,1,5\n", "must be consecutive"),
        ("u,1,1,1\nu,1,2,0,6\nu,1,3,0,7\n", "a line beside them could not be read"),
        ("u,1,1,0,5\nu,1,2,0,6\nu,1,3,1\n", "a line beside them could not be read"),
    ],
)
def test_a_bad_row_rejects_its_task_and_no_other(events, rows, cause):
    *errors, last = events(HEADER + rows + "u,2,1,1,5\nu,2,2,0,6\nu,2,3,0,7\n")
    assert any(cause in str(error) for error in errors)
    assert not any(isinstance(error, Pick) for error in errors)
    assert last.chosen == {"price": 5}


def test_rankings_are_full_partial_or_tied_and_end_with_the_user(events):
    content = "user,rank,item\nu,2,x\nu,1,y\nv,1,x\nv,NA,y\nw,1,x\nw,2,y\nw,1,z\n"
    assert events(content) == [
        Ranking(user="u", items=["y", "x"]),
        Ranking(user="v", items=["x"], among=["x", "y"]),
        Ranking(user="w", items=[["x", "z"], "y"]),
    ]


@pytest.mark.parametrize("rows", ["1,x 2,y 1,y 2,x", "1,x 2,y 2,x 1,y"], ids=["by rank", "by item"])
def test_a_user_who_ranks_an_item_again_has_begun_another_ranking(events, rows):
    content = "rank,item\n" + rows.replace(" ", "\n")
    assert events(content) == [Ranking(items=["x", "y"]), Ranking(items=["y", "x"])]


def test_zeros_for_the_unranked_are_not_a_tie_for_first(faults):
    assert "rank below 1" in faults("user,rank,item\nu,1,x\nu,0,y\nu,0,z\n")[2]


@pytest.mark.parametrize(
    "header", ["id,chid,alt,choice", "id,obsID,alt,choice", "respID,qID,altID,choice", "user,id,item,chosen"]
)
def test_the_columns_of_choice_modellers_need_no_option(events, header):
    rows = [
        f"{user},{task},{alt},{alt - 1},{task * alt},{user}000\n"
        for task, user in enumerate((1, 1, 2), 1)
        for alt in (1, 2)
    ]
    assert events(f"{header},price,income\n" + "".join(rows)) == [
        Pick(user=user, chosen={"price": 2 * task}, among=[{"price": task}, {"price": 2 * task}])
        for task, user in enumerate("112", 1)
    ]


@pytest.mark.parametrize("header", ["user,item,chosen", "id,alt,choice"])
def test_without_a_task_column_a_task_ends_with_the_user_or_when_its_items_begin_again(events, header):
    picks = events(f"{header}\n1,bus,1\n1,car,0\n1,bus,0\n1,car,1\n2,car,1\n2,bus,0\n")
    assert [(pick.user, pick.chosen) for pick in picks] == [("1", "bus"), ("1", "car"), ("2", "car")]


def test_numbers_that_cannot_be_positions_are_ids(events):
    assert events(HEADER + "u,1,1,1,5\nu,1,2,0,6\nu,2,3,1,5\nu,2,1,0,6\n")[1].chosen == {
        "id": "3",
        "price": 5,
    }


@pytest.mark.parametrize("title", ["id", "n", "profileID"])
def test_row_numbers_are_neither_ids_nor_features(events, title):
    rows = [f"{row + 100},u,{row // 2},{row % 2 + 1},{row % 2},{row % 5}\n" for row in range(12)]
    assert events(f"{title},{HEADER}" + "".join(rows))[0].among == [{"price": 0}, {"price": 1}]


def test_padding_is_left_out_before_the_columns_are_judged(events):
    content = "task,chosen,brand,weight,avail\n1,1,acme,2,1\n1,0,cora,2,1\n" + "1,0,0,0,0\n" * 3
    assert events(content) == [
        Pick(chosen={"brand": "acme"}, among=[{"brand": "acme"}, {"brand": "cora"}], weight=2)
    ]


def test_an_attribute_may_be_called_availability(events):
    assert events("task,chosen,availability\n1,1,today\n1,0,in May\n")[0].chosen == {"availability": "today"}


def test_other_codes_for_chosen_need_labels(events):
    content = "task,item,chosen\n1,x,2\n1,y,1\n"
    with pytest.raises(SourceError, match="--labels 1=yes,2=no") as refusal:
        events(content)
    assert events(content, **advised(refusal))[0].chosen == "y"


def test_best_and_worst_may_share_a_column(events):
    content = "id,block,label,value\n7,1,x,0\n7,1,y,-1\n7,1,z,1\n"
    with pytest.raises(SourceError) as refusal:
        events(content)
    assert events(content, **advised(refusal)) == [
        Pick(user="7", chosen="z", worst="y", among=["x", "y", "z"])
    ]


def test_a_best_worst_task_without_a_best_is_not_none_of_these(faults):
    assert faults("task,item,best,worst\n1,x,0,0\n1,y,0,0\n") == {2: "this task was not answered"}


def test_a_task_may_straddle_blocks(read):
    content = HEADER + "".join(
        f"u,{row // 3},{row % 3},{int(row % 4 == 0)},{row % 7}\n" for row in range(300)
    )
    whole = read(content)
    with patch.object(text, "BLOCK_BYTES", 25):
        assert read(content) == whole
    assert len(whole) == 100


@pytest.mark.parametrize(
    ("name", "kind", "count"), [("camera/tasks.csv", Pick, 5312), ("sushi-a/rankings.csv", Ranking, 1000)]
)
def test_public_surveys_load_as_they_are(data, name, kind, count):
    assert [type(event) for _, event in read_events(data / name)] == [kind] * count


@pytest.mark.parametrize("other", ["set", "choice_set", "qid", "obs_id"])
def test_a_column_named_task_is_the_task_whatever_else_could_be(events, other):
    rows = "u,1,A,x,1\nu,1,A,y,0\nu,2,A,x,0\nu,2,A,y,1\n"
    picks = events(f"user,task,{other},item,chosen\n{rows}")
    assert [id_of(pick.chosen) for pick in picks] == ["x", "y"]


def test_a_column_of_both_sides_and_names_is_advised_to_keep_every_win(events):
    votes = "user,a,b,choice\nu,x,y,a\nu,x,y,y\nu,x,z,b\nu,x,z,x\n"
    with pytest.raises(SourceError, match="names,a=a,b=b") as refusal:
        events(votes)
    assert [vote.choice for vote in events(votes, **advised(refusal))] == ["a", "b", "b", "a"]
