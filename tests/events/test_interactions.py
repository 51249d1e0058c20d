import pytest

from streampref import OptionError, SourceError
from streampref.events import Interaction, ItemUpdate, Rating, UserUpdate
from streampref.events.batch import INTERACTION
from streampref.events.files import EventFile
from tests.events.conftest import advised
from tests.events.test_tables import parquet

MET = Interaction(user="7", item="eel")


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ("user,item\n7,eel\n", {}),
        ("Clicks, May\n\nUser;Item;\n7;eel;\n", {}),
        (",item_id,visitor_id\n0,eel,7\n", {}),
        (parquet(user=[7], item=["eel"]), {}),
        ('{"user": 7, "item": "eel", "action": "Buy"}\n', {"kind": "buy"}),
        (
            "timestamp,visitorid,event,itemid,transactionid\n5,7,view,eel,\n",
            {"kind": "view", "timestamp": "5"},
        ),
        ("userID\tartistID\tweight\n7\teel\t13883\n", {"weight": 13883}),
        ("session_id,ts,item_id,category\n7,2014-04-07T10:51:09Z,eel,3\n", {}),
        ("t_dat,customer_id,article_id,price,sales_channel_id\n2018-09-20,7,eel,0.05,2\n", {}),
        ("event_time,event_type,product_id,brand,user_id,user_session\n1,cart,eel,x,7,s\n", {"kind": "cart"}),
        ("user,item,type\n7,eel,drop\n", {"kind": "drop"}),
        ("user,item,kind\n7,eel,NA\n", {}),
        ("user,song,plays\n7,eel,3\n7,egg,0\n", {"weight": 3}),
    ],
)
def test_click_logs_need_no_option(events, content, fields):
    assert events(content) == [Interaction(user="7", item="eel", **fields)]


def test_they_reach_the_learner_as_columns(tmp_path):
    (tmp_path / "log").write_text("user,item\n1,2\n3,4\n")
    with EventFile(tmp_path / "log") as file:
        (batch,) = file.batches()
    assert batch.kinds.tolist() == [INTERACTION] * 2
    assert batch.item_ids() == {"2", "4"}


@pytest.mark.parametrize(
    "title", ["stars", "Bewertung", "event_value", "liked", "y", "category_score", "order", "action"]
)
@pytest.mark.parametrize("ids", ["user,item", "customer_id,product_id"])
def test_ratings_under_another_name_are_never_interactions(events, ids, title):
    content = f"{ids},{title},date\n7,eel,4,May\n"
    with pytest.raises(SourceError, match=f"'{title}' could hold one.*--interactions") as refusal:
        events(content)
    assert events(content, **advised(refusal)) == [Rating(user="7", item="eel", rating=4)]
    assert events(content, renames={title: "_"}) == [MET]
    assert [type(event) for event in events(content, interactions=True)] == [Interaction]


@pytest.mark.parametrize(
    "content",
    [
        "user,item,\n7,eel,4\n",
        ",user,item\n4,7,eel\n4,7,egg\n5,8,eel\n5,8,egg\n",
        "user,item,Unnamed: 2\n7,eel,4\n",
        "user,product_id,rating\n7,eel,4\n",
        "user,item,other,preferred\n7,eel,egg,eel\n",
        "user_id,item_id,loser_id\n7,1,2\n",
        "user,question,item,picked\n7,1,eel,1\n7,1,egg,0\n",
        "user,request_id,item,position\n7,1,eel,1\n",
    ],
)
def test_nor_is_any_table_with_a_column_that_could_be_the_answer(events, content):
    with pytest.raises(SourceError, match="could hold one"):
        events(content)


def test_a_file_without_a_header_is_what_its_columns_are_said_to_be(events):
    for content in ("7,eel\n8,egg\n", "7,eel,4\n8,egg,5\n", "7,eel\nvisitor,video\n"):
        with pytest.raises(SourceError, match="--columns"):
            events(content)
    assert events("7,eel\n", columns=("user", "item")) == [MET]
    assert events("7,eel,4\n", columns=("user", "item", "_")) == [MET]
    with pytest.raises(SourceError, match="'stars' could hold one"):
        events("7,eel,4\n", columns=("user", "item", "stars"))
    with pytest.raises(SourceError, match="names 2 columns, but the rows have 3"):
        events("7,eel,4\n", columns=("user", "item"))


def test_a_row_of_zeros_is_no_interaction_and_the_strongest_flag_is_the_kind(read):
    content = "user,item,purchased,clicked\n7,a,0,0\n7,b,0,1\n7,c,1,1\n7,d,,\n7,e,true,no\n"
    assert [(line, event.item, event.kind) for line, event in read(content)] == [
        (3, "b", "click"),
        (4, "c", "purchase"),
        (6, "e", "purchase"),
    ]
    with pytest.raises(SourceError, match="no meaning is known for '3', '5'"):
        read("user,item,clicked\n7,a,1\n7,b,3\n7,c,5\n")
    with pytest.raises(SourceError, match="both 'event', 'purchased' say what happened"):
        read("user,item,event,purchased\n7,a,view,0\n")


@pytest.mark.parametrize("kind", ["impression", "Thumbs down"])
def test_kinds_that_show_no_interest_must_be_settled(events, kind):
    content = f"user,item,event\n7,egg,{kind}\n7,eel,pv\n"
    with pytest.raises(SourceError, match="no sign of interest") as refusal:
        events(content)
    assert events(content, **advised(refusal)) == [Interaction(user="7", item="eel", kind="pv")]
    assert [event.kind for event in events(content, interactions=True)] == [kind.lower(), "pv"]


def test_codes_of_kinds_can_be_given_names(events):
    content = "user,item,behavior_type\n7,eel,1\n7,eel,4\n"
    assert [event.kind for event in events(content, labels={"1": "view", "4": "buy"})] == ["view", "buy"]


def test_tables_of_features_and_of_ratings_stay_what_they_were(events):
    assert events("item,kind,position\neel,fish,1\n") == [
        ItemUpdate(item="eel", features={"kind": "fish", "position": 1})
    ]
    assert events("user,name,action\n7,Ann,x\n") == [
        UserUpdate(user="7", features={"name": "Ann", "action": "x"})
    ]
    assert events("user,item,clicked,rating\n7,eel,0,4\n") == [Rating(user="7", item="eel", rating=4)]
    with pytest.raises(OptionError, match="--interactions fits no table"):
        events("user,item,rating\n7,eel,4\n", interactions=True)


def test_a_log_whose_items_have_an_unknown_name_is_not_the_features_of_users(events):
    content = parquet(user=[row % 20 for row in range(30)], doc=["x"] * 30)
    with pytest.raises(SourceError, match="--columns item="):
        events(content)
    assert events(content, renames={"doc": "item"})[0] == Interaction(user="0", item="x")


def test_anonymous_interactions_must_be_declared(events):
    assert events("item,timestamp\neel,\n", interactions=True) == [Interaction(item="eel")]
    with pytest.raises(SourceError, match="If 'person' is the user"):
        events("person,item\n7,eel\n", interactions=True)
