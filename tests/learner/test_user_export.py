"""`export_user`, by call, by command and by route."""

import json

import httpx
import pytest
from click.testing import CliRunner

from streampref import EventError, GPPref, HPref, Learner, PolynomialRater
from streampref.cli.main import main
from streampref.snapshot import Routing, StateFolder
from streampref.web.service import start
from streampref.web.sources import SavedState
from tests.live.conftest import learning

CHEAP = {"id": "tuna", "price": 1.5, "tags": ["raw", "red"]}
CHOICES = [
    {"type": "choice", "a": "eel", "b": CHEAP, "choice": "a", "weight": 0.1},
    {"type": "choice", "a": "eel", "b": 7, "choice": "tie"},
    {"type": "pick", "chosen": {"price": 2.0}, "among": [{"price": 2.0}, {"price": 3.0}, "egg"]},
    {"type": "ranking", "items": ["egg", "eel", 7]},
    {"type": "pick", "chosen": None, "among": ["eel", "egg"]},
    {"type": "pick", "chosen": "egg", "among": ["egg", "eel"]},
]
RATINGS = [{"type": "rating", "item": item, "rating": n} for n, item in enumerate(["egg", "eel", "egg", 7])]


def by(user, events):
    return [event | {"user": user} for event in events]


def votes(user, winner, count=1):
    return by(user, [{"type": "choice", "a": winner, "b": "eel", "choice": "a"}] * count)


def without_times(answers):
    return [{name: value for name, value in one.items() if name != "at"} for one in answers]


def weighted(events):
    return [{"weight": 1.0} | event for event in events]


@pytest.mark.parametrize(("chooser", "centre"), [(HPref, "user"), (GPPref, "item")])
def test_it_gives_a_user_s_answers_as_events_and_nobody_else_s(chooser, centre):
    learner = Learner(chooser(), PolynomialRater(centre=centre))
    for user, features in (("ann", {"age": 31, "likes": ["fish"]}), ("bob", {"job": "spy"})):
        learner.update_user(user, features)
    for event in CHOICES + RATINGS:
        learner.process_many([*by("ann", [event]), *votes("bob", "egg"), *by("bob", RATINGS[:2])])
    exported = learner.export_user("ann")
    assert json.loads(text := json.dumps(exported, allow_nan=False)) == exported
    assert exported["features"] == {"age": 31, "likes": ["fish"]}
    assert without_times(exported["choices"]["answers"]) == weighted(CHOICES)
    assert without_times(exported["ratings"]["answers"]) == weighted(RATINGS)
    assert [one["item"] for one in exported["ratings"]["favourites"]] == learner.ratings.rank("ann", k=10)
    assert "bob" not in text and "spy" not in text
    if chooser is HPref:
        assert exported["choices"]["part_worths"]["price"] == vars(learner.part_worths("ann")["price"])
        assert list(exported["choices"]["segments"].values()) == [*learner.choices.membership("ann").values()]
    learner.forget_user("ann")
    learner.process_many(by("cy", RATINGS[:1]))  # who takes her row
    assert learner.export_user("ann") == {"user": "ann", "known": False}
    assert without_times(learner.export_user("cy")["ratings"]["answers"]) == weighted(RATINGS[:1])
    with pytest.raises(EventError):
        learner.export_user(None)


def test_tied_places_and_a_worst_item_come_back_as_rankings():
    learner, places = Learner(), [["a", "b"], ["c", "d", "e"], ["f", "g"]]
    learner.process({"type": "ranking", "user": 1, "items": places})
    learner.process({"type": "pick", "user": 1, "chosen": "a", "worst": "d", "among": list("abcd")})
    found = [list(map(sorted, one["items"])) for one in learner.export_user("1")["choices"]["answers"]]
    assert found == [places, [["a"], ["b", "c"], ["d"]]]


def test_archived_votes_are_given_but_not_to_the_next_holder_of_an_evicted_user_s_row():
    learner = Learner(HPref(max_users=2, max_items=4, controls=["length"]))
    learner.process_many([*votes("ann", "secret"), *votes("bob", {"id": "tuna", "length": 3})])
    learner.process_many(votes("cy", "egg"))
    assert "secret" not in json.dumps(learner.export_user("cy")["choices"]["leaderboard_votes"])
    (vote,) = learner.export_user("bob")["choices"]["leaderboard_votes"]
    assert (vote["a"], vote["b"]) == ({"id": "tuna", "length": 3}, "eel")
    learner.process_many([*votes("cy", "squid"), *votes("cy", "crab")])
    assert [one["a"] for one in learner.export_user("bob")["choices"]["answers"]] == [{"evicted": True}]


def run(*line):
    return CliRunner().invoke(main, list(map(str, line)), catch_exceptions=False).stdout


def test_the_recommender_s_history_and_the_journal_s_rows_are_given_until_a_forget(tmp_path):
    seen = {"type": "interaction", "item": "eel", "address": "1 High Street", "context": {"device": "phone"}}
    own = [
        seen | {"user": "guest"},
        {"type": "merge", "old": "guest", "user": "ann"},
        *by("ann", RATINGS[:1]),
    ]
    with learning(tmp_path) as (_, client):
        client.post("/events", json=[seen | {"user": "bob"}, *own])
        exported = client.get("/export-user?user=ann").json()
        assert [(row["offset"], row["event"]) for row in exported["journal"]] == list(enumerate(own, 1))
        assert [one["item"] for one in exported["recommender"]["met"]] == ["eel", "egg"]
        assert json.loads(run("export", "--state", tmp_path, "--user", "ann")) == exported
        assert client.get("/export-user?user=guest").json() == {"user": "guest", "known": False}
        client.post("/events", json={"type": "forget", "user": "ann"})
        assert client.get("/export-user?user=ann").json() == {"user": "ann", "known": False}


def test_the_command_gives_the_categories(tmp_path):
    rows = ["user,a,b,choice,topic", "ann,x,y,a,code", "bob,x,z,a,maths", "ann,y,z,a,prose"]
    (tmp_path / "votes.csv").write_text("\n".join(rows))
    run("replay", tmp_path / "votes.csv", "--by", "topic", "--state", tmp_path / "state")
    exported = json.loads(run("export", "--state", tmp_path / "state", "--user", "ann"))
    winners = {name: own["choices"]["answers"][0]["a"] for name, own in exported["categories"].items()}
    assert (exported["by"], winners) == ("topic", {"code": "x", "prose": "y"})
    run("export", "--state", tmp_path / "state", "--user", "ann", "--out", tmp_path / "out")
    assert json.loads((tmp_path / "out" / "user.json").read_text()) == exported


def test_the_command_and_the_route_ask_the_user_s_shard_and_any_that_has_strays(tmp_path):
    routing, learners = Routing(2, 2), [Learner(), Learner()]
    user = next(name for name in "abcdef" if routing.shard_of(name) == 1)
    learners[1].process_many(by(user, CHOICES))
    learners[0].process_many(by(user, RATINGS))
    for number, learner in enumerate(learners):
        StateFolder(tmp_path).claim("test", number, 2)[0].write(learner, {}, routing)
    expected = learners[1].export_user(user) | {"other_shards": [learners[0].export_user(user)]}
    assert json.loads(run("export", "--state", tmp_path, "--user", user)) == expected
    with start(SavedState(tmp_path), port=0) as service, httpx.Client(base_url=service.url) as client:
        asked = client.get("/export-user", params={"user": user}).json()
        assert asked["choices"]["answers"] == expected["choices"]["answers"]
        assert asked["choices"]["part_worths"] == expected["choices"]["part_worths"]
        assert asked["other_shards"] == expected["other_shards"]
        assert client.post("/export-user", json={"user": 5}).json() == {"user": 5, "known": False}
        assert client.get("/export-user").status_code == 422
        assert client.post("/export-user", json={"user": None}).status_code == 422
