"""Findings over HTTP and in `export`, from one model and from shards."""

import threading
from dataclasses import asdict

import pytest

from streampref import GPPref, Learner
from streampref.core.refresher import one_thread
from streampref.report.findings import Findings
from streampref.snapshot import Routing, StateFolder
from streampref.web.sources import InMemory, SavedState
from tests.cli.test_export import export, table
from tests.web.conftest import choice, survey_answers, surveyed, taught
from tests.web.test_queries import ask, post

ROUTING = Routing(shards=2, modulus=2)


def plain(worths):
    return {name: asdict(worth) for name, worth in worths.items()}


def test_a_survey_s_findings_are_the_library_s_until_a_user_is_forgotten(serve, survey, monkeypatch):
    monkeypatch.setattr("streampref.web.analyst._BRIEF_SECONDS", -10)
    served, (learner, _) = surveyed(survey_answers()), survey
    client = serve(served)
    for who in ({}, {"user": 1}):
        for name in ("part_worths", "importances", "willingness_to_pay"):
            answer = ask(client, f"/{name.replace('_', '-')}", **who)
            assert (answer[name], answer["events"]) == (plain(getattr(learner, name)(**who)), learner.events)
        among = [{"brand": "Aria", "hours": 12, "price": 99}, {"brand": "Bolt", "hours": 28, "price": 99}]
        answer = post(client, "/shares", who | {"items": among, "intervals": True}).json()
        shares = plain(learner.shares(among, intervals=True, **who))
        assert [*answer["shares"], answer["none"]] == list(shares.values())
    for price, cause in (("cost", "no number called 'cost'"), ("hours", "is positive"), ("brand", "a label")):
        refusal = client.get("/willingness-to-pay", params={"price": price})
        assert (refusal.status_code, cause in refusal.json()["detail"]) == (422, True)
    served.forget_user(1)
    assert ask(client, "/importances", user=1) == ask(client, "/importances")


def test_shards_give_one_population_s_findings_and_every_user_s(serve, survey, tmp_path):
    state, out = tmp_path / "state", tmp_path / "out"
    for shard in range(2):
        learner = surveyed([one for one in survey_answers() if ROUTING.shard_of(one["user"]) == shard])
        StateFolder(state).claim(shard=shard, shards=2)[0].write(learner, {}, ROUTING)
    assert export(state, out).exit_code == 0
    client, whole = serve(SavedState(state)), survey[0].willingness_to_pay()["hours"]
    served = ask(client, "/willingness-to-pay")["willingness_to_pay"]
    assert served == client.get("/findings").json()["willingness_to_pay"]
    [hours] = (row for row in table(out / "willingness_to_pay.csv") if row["attribute"] == "hours")
    mean, low, high = (float(hours[column]) for column in ("willingness_to_pay", "low", "high"))
    assert [mean, low, high] == pytest.approx(list(served["hours"].values()))
    assert mean == pytest.approx(whole.mean, rel=0.1)
    assert high - low == pytest.approx(whole.high - whole.low, rel=0.25)
    assert sum(float(row["importance"]) for row in table(out / "importances.csv")) == pytest.approx(1)

    spreads = {row["attribute"]: float(row["spread"]) for row in table(out / "part_worths.csv")}
    assert spreads["hours"] == pytest.approx(0.15, abs=0.05)
    users = {int(row["user"]): row for row in table(out / "user_worths.csv")}
    assert sorted(users) == list(range(90))
    assert sum((float(row["hours"]) > 0.15) == user % 2 for user, row in users.items()) >= 85
    for segment in table(out / "segments.csv"):
        own = segment["shard"], segment["segment"]
        assert sum((row["shard"], row["segment"]) == own for row in users.values()) == int(segment["users"])
    assert {row["user_feature"] for row in table(out / "segment_profiles.csv")} == {
        "job=clerk",
        "job=courier",
    }
    mine = ask(client, "/part-worths", user=7)["part_worths"]["hours"]["mean"]
    assert mine == pytest.approx(float(users[7]["hours"]))


def test_a_price_that_is_named_must_be_usable(tmp_path):
    StateFolder(tmp_path / "state").claim()[0].write(taught({"ann": ["tuna", "eel"]}), {})
    result = export(tmp_path / "state", tmp_path / "out", "--price", "cost")
    assert (result.exit_code, "no number called 'cost'" in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


def test_the_recent_leaderboard_is_the_window_s(serve):
    learner = Learner(GPPref(window=50))
    learner.process_many([choice(None, "old", "new")] * 600 + [choice(None, "new", "old")] * 200)
    client = serve(learner)
    for path, first in (("/leaderboard", "old"), ("/leaderboard?recent", "new")):
        assert client.get(path).json()["leaderboard"][0]["item"] == first
    assert len(client.get("/next-pairs?k=2&items=a&items=b&items=c").json()["pairs"]) == 2


def test_findings_are_worked_out_once_and_hold_up_no_refresh(serve, monkeypatch):
    calls, begun, may_end, usual = [], threading.Event(), threading.Event(), Findings.of

    def slowly(*of):
        with one_thread():
            begun.set()
            calls.append(may_end.wait(20))
        return usual(*of)

    monkeypatch.setattr("streampref.web.analyst._REST_FACTOR", 0)
    monkeypatch.setattr("streampref.web.pages._PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(Findings, "of", slowly)
    client = serve(source := InMemory(taught({"ann": ["tuna", "eel"]})))
    assert "being worked out" in client.get("/").text
    assert begun.wait(60)
    with source.reading() as learner:
        learner.refresh()
    may_end.set()
    for path in ("/findings", "/findings", "/leaderboard", "/", "/findings"):
        assert client.get(path).status_code == 200
    assert calls == [True, True]  # before the refresh, and after it
