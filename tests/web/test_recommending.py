"""Recommendations over HTTP, in `export`, and in each form of the report."""

import json
import re
import subprocess
import sys

import pytest

from streampref import Learner, save
from streampref.report import lists
from streampref.simulation import simulate
from streampref.snapshot import Routing, StateFolder
from streampref.web.sources import SavedState
from tests.cli.test_export import table
from tests.web.conftest import choice
from tests.web.test_everywhere import run
from tests.web.test_queries import metrics

PHONE = {"device": "phone"}


def met(user, *items):
    return [{"type": "interaction", "user": user, "item": item} for item in items]


def saved(folder, *learners):
    routing = Routing(len(learners), len(learners))
    for number, learner in enumerate(learners):
        StateFolder(folder).claim("test", number, len(learners))[0].write(learner, {}, routing)
    return folder


def of(events):
    learner = Learner()
    learner.process_many(events)
    return learner


def scored(answer):
    assert answer.status_code == 200, answer.text
    return [tuple(line.values()) for line in answer.json()["items"]]


@pytest.fixture(scope="module")
def visits():
    return [*simulate("shop", events=1200), *met("u1", "i3", "i4"), *met("=cmd()", "<b>i5</b>")]


@pytest.fixture(scope="module")
def shop(visits):
    return of(visits)


def test_recommend_and_similar_take_every_argument_by_get_and_by_post(serve, shop):
    client, cheap = serve(shop), {"price": {"max": 50}}
    first, second, *_ = plain = shop.recommend("u1", scores=True)
    for path, query in [
        ("/recommend", {"user": "u1"}),
        ("/recommend", {"user": "u1", "k": 3, "exclude": [first[0], second[0]], "where": cheap}),
        ("/recommend", {"user": "u1", "items": ["i3", "i4", "i9"], "repeats": True, "explore": False}),
        ("/recommend", {"user": None, "context": PHONE}),
        ("/similar", {"item": "i3", "k": 4, "where": cheap}),
    ]:
        expected = getattr(shop, path[1:])(**query, scores=True)
        assert expected and (expected == plain) == (query == {"user": "u1"})
        text = {name: json.dumps(one) if type(one) is dict else one for name, one in query.items()}
        assert scored(client.get(path, params={n: v for n, v in text.items() if v is not None})) == expected
        assert scored(client.post(path, json=query)) == expected
    assert client.get("/recommend?user=u1&scores=false").json() == {"items": shop.recommend("u1")}
    new = {"price": 50}
    assert scored(client.post("/similar", json={"item": new})) == shop.similar(new, scores=True)


def in_contexts(answer):
    """Phones want tuna, and desktops eel."""
    tastes = [("phone", "tuna", "eel"), ("desktop", "eel", "tuna")] * 200
    return [
        answer(liked, other) | {"user": f"u{at}", "context": {"device": device}}
        for at, (device, liked, other) in enumerate(tastes)
    ]


def test_a_context_counts_in_every_query_and_one_that_is_unknown_is_named(serve):
    def ask(client, path, context, **query):
        return client.get(path, params={"context": json.dumps(context), **query}).json()

    def page(liked, other):
        return {"type": "page", "shown": ["eel", "tuna"], "clicked": [liked]}

    learner = of(in_contexts(lambda liked, other: choice(None, liked, other)))
    learner.process_many(
        one | {"item": "tuna", "rating": 5 if one["item"] == "tuna" else 1}
        for one in in_contexts(lambda liked, other: {"type": "rating", "item": liked})
    )
    answers, pages, pair = serve(learner), serve(of(in_contexts(page))), {"a": "tuna", "b": "eel"}
    for context, liked, side in ((PHONE, "tuna", "a"), ({"device": "desktop"}, "eel", "b")):
        assert ask(answers, "/predict", context, **pair)["decision"] == side
        assert (ask(answers, "/predict", context, item="tuna")["rating"] > 3) == (liked == "tuna")
        assert ask(answers, "/shares", context, items=[liked, *{"tuna", "eel"} - {liked}])["shares"][0] > 0.8
        for client, path in ((answers, "/rank"), (pages, "/rank"), (pages, "/recommend")):
            found = ask(client, path, context, user="u1" if client is answers else "new")
            assert (found["items"][0]["item"], list(found)) == (liked, ["items"]), path
    for path, query in {"/predict": pair, "/rank": {}, "/recommend": {}, "/shares": {"items": "eel"}}.items():
        assert ask(answers, path, PHONE | {"devise": "phone"}, **query)["unknown_context"] == ["devise"]
    assert ask(pages, "/recommend", {"device": "watch"})["unknown_context"] == ["device"]
    assert "average context" in ask(answers, "/shares", PHONE, items="eel", intervals=True)["detail"]
    assert learner.export_user("u1")["choices"]["contexts"]["answers"] == 1


def test_a_filter_or_a_context_that_cannot_be_used_is_refused(serve, shop):
    client = serve(shop)
    for answer, cause in [
        (client.get("/recommend?context=phone"), "JSON"),
        (client.get("/recommend?context=[1]"), "must be a mapping"),
        (client.get("/recommend?context={}&context={}"), "once"),
        (client.post("/recommend?context={}", json={}), "in the body"),
        (client.get('/recommend?where={"prise":1}'), "is it 'price'"),
        (client.get("/similar?item=i3&context={}"), "no field 'context'"),
        (client.get("/similar?item=nothing"), "not known"),
        (client.get("/recommend?k=10001"), "10000"),
    ]:
        assert (answer.status_code, cause in answer.json()["detail"]) == (422, True), answer.text


def test_shards_are_pooled_for_a_stranger_and_for_similar_items(serve, tmp_path):
    routing = Routing(3, 3)
    users = [[name for name in map(str, range(200)) if routing.shard_of(name) == n] for n in range(3)]
    shards = [Learner()]  # the one that answers for the population has seen nobody
    for own, local in zip(users[1:], ("north", "south"), strict=True):
        baskets = [("everywhere", local) if at < 12 else (local,) for at in range(16)]
        shards.append(of([one for at, basket in enumerate(baskets) for one in met(own[at], *basket)]))
    client = serve(SavedState(saved(tmp_path, *shards)))
    for query in ({}, {"user": users[1][-1]}):
        listed = [item for item, _ in scored(client.get("/recommend", params=query))]
        assert (listed[0], sorted(listed[1:])) == ("everywhere", ["north", "south"])
    known = users[1][15]
    assert scored(client.get(f"/recommend?user={known}")) == shards[1].recommend(known, scores=True)
    assert [item for item, _ in scored(client.get("/similar?item=south"))] == ["everywhere"]
    assert {item for item, _ in scored(client.get("/similar?item=everywhere"))} == {"north", "south"}
    found, each = client.get("/findings").json(), [shard.summary()["lists"] for shard in shards[1:]]
    assert (found["interactions"], found["lists"]["n"]) == ({"n": 56}, sum(one["n"] for one in each))
    assert metrics(client)["items", "recommender"] == 3


def test_export_writes_the_lists_that_the_service_gives(visits, tmp_path):
    learner = of([*visits, choice("only chooses", "i1", "i2")])
    run("export", "--state", saved(tmp_path / "state", learner), "--out", tmp_path, "--top", 2)
    rows, users = table(tmp_path / "recommendations.csv"), {event.get("user") for event in visits} - {None}
    assert [row["rank"] for row in rows] == ["1", "2"] * (len(users) + 1)
    for user, written in [("u1", "u1"), ("=cmd()", "'=cmd()"), ("only chooses", "only chooses")]:
        own = [(row["item"], pytest.approx(float(row["score"]))) for row in rows if row["user"] == written]
        assert learner.recommend(user, 2, scores=True) == own
    assert len(table(tmp_path / "position_bias.csv")) == 5
    run("export", "--state", tmp_path / "state", "--out", tmp_path, "--top", 0)
    assert not (tmp_path / "recommendations.csv").exists()


def test_every_form_of_the_report_has_the_lists_beside_the_most_popular(serve, shop, tmp_path):
    client, summary = serve(shop), shop.summary()
    scores, users = summary["lists"], shop.recommender.counts()["users"]
    found = client.get("/findings").json()
    assert summary.items() < found.items()
    assert (len(found["recommended"]), found["position_bias"][0]) == (10, 1)
    assert found["position_bias"][-1] < 0.7
    printed = " ".join(run("inspect", "--state", saved(tmp_path, shop)).split())
    assert f"sample of {scores['n']} lists" in printed
    assert f"most popular {scores['popular_hit_rate']:.4f}" in printed
    assert f"recommender {users} " in printed and "interactions 3 " in printed
    page = re.sub(r"\s*(<[^>]*>\s*)+", " ", client.get("/").text)
    assert f"{scores['hit_rate']:.1%} recommended {scores['popular_hit_rate']:.1%} most popular" in page
    assert f"Users {users} Items {shop.recommender.counts()['items']} Interactions 3 Pages" in page
    gauges = metrics(client)
    assert gauges["score", "hit_rate", "lists", "popular"] == pytest.approx(scores["popular_hit_rate"])
    assert (gauges["scored", "lists"], gauges["answers_total", "interactions"]) == (scores["n"], 3)


def test_a_state_of_interactions_alone_ranks_and_refuses_what_it_cannot_know(serve):
    client = serve(of([*met("ann", "<b>tuna</b>"), *met("bob", "<b>tuna</b>", "eel")]))
    assert [item for item, _ in scored(client.get("/rank"))] == ["<b>tuna</b>", "eel"]
    for path in ("/predict?a=x&b=y", "/predict?item=eel", "/shares?items=eel", "/leaderboard", "/membership"):
        answer = client.get(path)
        assert (answer.status_code, "learned" in answer.json()["detail"]) == (422, True)
    page = client.get("/").text
    assert "&lt;b&gt;tuna" in page and "<b>tuna" not in page


def test_the_shards_position_biases_are_averaged_by_their_pages(shop):
    other = of([{"type": "page", "shown": ["a", "b"], "clicked": ["b"]}] * 300)
    (_, ours, *rest), (_, theirs) = shop.recommender.position_bias(), other.recommender.position_bias()
    share = 300 / (300 + shop.summary()["pages"]["n"])
    expected = [1, ours ** (1 - share) * theirs**share, *rest]
    assert lists.position_bias([shop, other, Learner()]) == pytest.approx(expected)


FIRST_QUERIES = """
import gc, sys
from numba.core.dispatcher import Dispatcher
from streampref import load
from streampref.web.warming import warm_up

def loaded():
    kernels = [one for one in gc.get_objects() if isinstance(one, Dispatcher)]
    return {(one.__name__, kind) for one in kernels for kind in one.signatures}

learner = load(sys.argv[1])
warm_up()
before = loaded()
for query in ({}, {"where": {"price": 3}}, {"context": {"device": "phone"}}, {"k": 2000}, {"items": ["i1"]}):
    learner.recommend("u1", **query)
context = {"device": "phone"}
learner.predict_rating("u1", "i1", context), learner.predict_choice("u1", "i1", "i2", context)
learner.rank("u1", context=context), learner.shares(["i1", "i2"], "u1", context=context)
learner.similar("i1"), learner.similar({"price": 3})
print(*sorted(name for name, _ in loaded() - before))
"""


def test_no_first_query_waits_for_a_kernel(visits, tmp_path):
    items = [{"type": "item", "item": n, "features": {"price": n % 90}} for n in range(600)]
    answers = [choice("u1", "i1", "i2"), {"type": "rating", "user": "u1", "item": "i1", "rating": 4}]
    answers = [answer | {"context": PHONE} for answer in answers] * 4
    save(of([*items, *visits[:300], *answers]), tmp_path / "model")
    result = subprocess.run([sys.executable, "-c", FIRST_QUERIES, tmp_path / "model"], capture_output=True)
    assert (result.stdout.strip(), result.returncode) == (b"", 0), result.stderr
