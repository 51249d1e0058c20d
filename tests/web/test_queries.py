import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from streampref import EventError, GPPref, HPref, Learner, SourceError
from streampref.web.schemas import MAX_LISTED_ITEMS
from streampref.web.sources import InMemory
from tests.web.conftest import choice, refreshed, taught

ROUTES = [
    "/predict",
    "/rank",
    "/recommend",
    "/similar",
    "/next-pair",
    "/next-pairs",
    "/membership",
    "/shares",
]
FINDINGS = ["/leaderboard", "/part-worths", "/importances", "/willingness-to-pay"]


def post(client, path, body):
    text = body if isinstance(body, str | bytes) else json.dumps(body)
    return client.post(path, content=text, headers={"Content-Type": "application/json"})


def ask(client, path, **query):
    """The answer, which must be the same by GET and by POST."""
    by_get, by_post = client.get(path, params=query), post(client, path, query)
    assert (by_get.status_code, by_get.json()) == (200, by_post.json())
    return by_get.json()


def ranked(client, **query):
    return [line["item"] for line in ask(client, "/rank", **query)["items"]]


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (one.name.removeprefix("streampref_"), *sorted(one.labels.values())): one.value
        for family in families
        for one in family.samples
    }


@pytest.mark.parametrize("who", [{"user": "u3"}, {"user": "a stranger"}, {}])
def test_answers_are_the_library_s(client, learner, who):
    model, user, pair, among = learner.choices, who.get("user"), {"a": "i1", "b": "i2"}, ["i4", "i2", "i9"]
    assert ask(client, "/predict", **who, **pair)["probability"] == model.predict_proba_one(who | pair)[True]
    rating = learner.ratings.predict_one(who | {"item": "i1"})
    assert ask(client, "/predict", **who, item="i1") == {"rating": rating}
    lines = ask(client, "/rank", **who)["items"]
    assert [(line["item"], line["score"]) for line in lines] == model.rank(user, k=10, scores=True)
    assert ranked(client, **who, k=4, exclude=among) == model.rank(user, k=4, exclude=among)
    assert ranked(client, **who, items=model.items()) == model.rank(user)
    anything, listed = (
        client.get("/next-pair", params=who),
        post(client, "/next-pair", who | {"items": among}),
    )
    for answer, items in ((anything, None), (listed, among)):
        a, b = answer.json().values()
        assert a != b and {a, b} <= set(items or model.items())
        assert user is None or (a, b) == model.next_pair(user, items)  # the crowd gets another with each call
    segments = {str(label): chance for label, chance in model.membership(user).items()}
    assert ask(client, "/membership", **who) == {"segments": segments, "shard": None}
    shares = list(model.shares(among, user).values())
    assert ask(client, "/shares", **who, items=among) == {"shares": shares, "none": 0}


def test_a_prediction_decides_or_abstains(client, learner):
    best, *_, worst = learner.rank("u0")
    assert ask(client, "/predict", user="u0", a=best, b=worst)["decision"] == "a"
    assert ask(client, "/predict", user="u0", a=worst, b=best)["decision"] == "b"
    assert ask(client, "/predict", a="new", b="newer", confidence=0.6)["decision"] is None


def test_items_may_come_with_features(client, learner):
    name = next(iter(learner.choices.part_worths()))
    items = [{name: -1.0}, {"id": "i1", name: 1.0}, "i2"]
    lines = post(client, "/rank", {"user": "u1", "items": items}).json()["items"]
    assert [(line["item"], line["score"]) for line in lines] == learner.rank("u1", items, scores=True)


def test_any_text_is_an_id(serve):
    items = ["a/b?c#d", "007", 7, "寿司", "a+b &c,d%2F", " "]
    orders = {"007": items, 7: items[::-1], "../анна": items[::2] + items[1::2]}
    client = serve(taught(orders, rounds=6))
    for user, order in orders.items():
        assert ranked(client, user=user) == order
        assert ranked(client, user=str(user), exclude=[order[0]]) == order[1:]


def test_an_id_that_is_not_unicode_breaks_no_route(serve):
    client = serve(taught({"ann": ["\ud800", "eel"]}))
    assert ranked(client, user="ann") == ["\ud800", "eel"]
    assert [client.get(path).status_code for path in ("/", "/findings", "/next-pair")] == [200] * 3


def test_a_pooled_model_has_one_segment(serve):
    assert ask(serve(Learner(GPPref())), "/membership", user="ann")["segments"] == {"0": 1}


def test_ratings_alone_can_rank_and_refuse_to_tell_of_choices(serve):
    learner = Learner()
    learner.process_many(
        [{"type": "rating", "user": u, "item": f"i{i}", "rating": i} for u in range(9) for i in (1, 5, 3)]
    )
    client = serve(learner)
    assert ranked(client, user=1) == ["i5", "i3", "i1"]
    for path in ("/predict?a=i1&b=i5", "/shares?items=i1&items=i5", "/membership?user=1", *FINDINGS):
        answer = client.get(path)
        assert (answer.status_code, "only ratings" in answer.json()["detail"]) == (422, True), path
    for query in (lambda: learner.predict_choice(1, "i1", "i5"), lambda: learner.shares(["i1", "i5"])):
        with pytest.raises(EventError, match="only ratings"):
            query()
    assert learner.process(choice(1, "i5", "i1")) == pytest.approx(0.5, abs=0.4)
    assert ask(client, "/predict", a="i5", b="i1")["probability"] > 0.5


@pytest.mark.parametrize("orders", [{}, {"ann": ["tuna", "eel"]}], ids=["empty", "choices"])
def test_no_rating_is_predicted_before_one_is_learned(serve, orders):
    client = serve(learner := taught(orders))
    answer = client.get("/predict?item=tuna")
    assert (answer.status_code, "no rating has been learned" in answer.json()["detail"]) == (422, True)
    with pytest.raises(EventError, match="no rating"):
        learner.predict_rating("ann", "tuna")
    assert ask(client, "/predict", a="new", b="newer")["probability"] == 0.5
    learner.process({"type": "rating", "user": "ann", "item": "tuna", "rating": 4})
    assert learner.summary()["ratings"]["n"] == 1
    assert ask(client, "/predict", item="tuna")["rating"] == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/predict", {"a": "i1"}, "give a and b"),
        ("/predict", {"a": "i1", "b": "i2", "item": "i3"}, "give a and b"),
        ("/predict", {"a": "i1", "b": "i1"}, "same item"),
        ("/predict", {"a": "i1", "b": "i2", "confidence": 2}, "confidence"),
        ("/predict", '{"a": {"price": NaN}, "b": "i2"}', "finite"),
        ("/rank", {"usr": "u1"}, "no field 'usr'"),
        ("/rank", {"user": ["u1"]}, "user id"),
        ("/rank", {"user": "u" * 2000}, "1024"),
        ("/rank", {"k": -1}, "k: "),
        ("/rank", '{"k": NaN}', "k: "),
        ("/rank", {"items": "i1"}, "items: "),
        ("/rank", {"items": [0] * (MAX_LISTED_ITEMS + 1)}, f"at most {MAX_LISTED_ITEMS}"),
        ("/rank", "{user: 1}", "not valid JSON"),
        ("/rank", "[]", "the body"),
        ("/next-pair", {"items": ["i1"]}, "two available items"),
        ("/shares", {}, "items: "),
        ("/shares", {"items": []}, "items: List should have at least 1 item"),
        ("/shares", {"items": list(range(101))}, "items: List should have at most 100 items"),
        ("/shares", {"items": ["i1", "i1"]}, "items holds the item 'i1' twice"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_query_is_refused_with_its_cause(client, path, body, cause):
    answer = post(client, path, body)
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]
    assert len(answer.content) < 300


@pytest.mark.parametrize("body", ["[" * 100_000, '{"k": ' + "9" * 5000 + "}", b'{"user": "\xff"}'], ids=len)
def test_unreadable_json_is_refused(client, body):
    assert post(client, "/rank", body).status_code == 400


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["i1", "i2", "u1", ""])
ITEMS = SCALARS | st.dictionaries(st.sampled_from(["id", "f0", "f1"]), SCALARS)
FIELDS = st.sampled_from(
    ["user", "a", "b", "item", "items", "k", "exclude", "confidence", "where", "context"]
)


@given(body=st.dictionaries(FIELDS, ITEMS, max_size=3) | st.fixed_dictionaries({"items": st.lists(ITEMS)}))
def test_no_query_fails_the_service(client, body):
    assert {post(client, path, body).status_code for path in ROUTES + FINDINGS} <= {200, 422}


def test_a_query_never_sees_half_an_update(serve):
    """Each update withdraws one item and then offers another, so that a whole one leaves exactly one."""
    source, done = InMemory(Learner()), threading.Event()

    def update(turn):
        with source.reading() as learner:
            learner.update_item(turn % 2, {}, available=False)
            done.wait(0.002)
            learner.update_item(1 - turn % 2, {}, available=True)

    def keep_updating():
        turn = 0
        while not done.wait(0.001):
            update(turn := turn + 1)

    update(0)
    client = serve(source)
    with ThreadPoolExecutor(5) as pool:
        pool.submit(keep_updating)
        try:
            answers = list(pool.map(lambda _: client.get("/rank").json()["items"], range(200)))
        finally:
            done.set()
    assert {tuple(line["item"] for line in answer) for answer in answers} == {(0,), (1,)}


def test_health_answers_while_the_model_is_busy(serve):
    source = InMemory(Learner())
    client = serve(source)
    with ThreadPoolExecutor(1) as pool, source.reading():
        waiting = pool.submit(client.get, "/rank")
        assert client.get("/health").json()["healthy"]
        assert not waiting.done()
    assert waiting.result().json() == {"items": []}


def test_a_standby_says_so(serve):
    class Standby(InMemory):
        def reading(self, user=None):
            raise SourceError("this worker holds no model now")

    source = Standby(Learner())
    source._learners = []
    client = serve(source)
    answer = client.get("/rank")
    assert (answer.status_code, answer.json()) == (503, {"detail": "this worker holds no model now"})
    assert "holds no model" in client.get("/").text
    assert metrics(client)["healthy",] == 1


def test_findings_are_the_library_s(client, learner):
    found, learner = client.get("/findings").json(), refreshed(learner)
    model = learner.choices
    assert found == learner.summary() | {
        "leaderboard": list(map(asdict, model.leaderboard())),
        "part_worths": {name: asdict(worth) for name, worth in model.part_worths().items()},
        "taste_spreads": {name: asdict(worth) for name, worth in model.taste_spreads().items()},
        "importances": {name: asdict(worth) for name, worth in model.importances().items()},
        "logit_factor": model.logit_factor(),
        "segments": list(map(asdict, model.segments())),
        "top_rated": [{"item": i, "rating": r} for i, r in learner.ratings.rank(None, k=10, scores=True)],
    }


def test_metrics_give_scores_rejects_evictions_and_requests(serve):
    learner = Learner(HPref(max_users=10))
    learner.process_leniently([*(choice(user, "tuna", "eel") for user in range(200)), b"junk"])
    client = serve(learner)
    for path in ("/rank", "/rank?k=-1", "/a-name-of-the-caller-s"):
        client.get(path)
    found, scores = metrics(client), learner.summary()["choices"]
    assert (found["events_total",], found["rejected_total",], found["answers_total", "choices"]) == (
        200,
        1,
        200,
    )
    assert found["users", "choices"] <= 10
    assert found["users", "choices"] + found["evicted_users_total", "choices"] == 200
    assert found["score", "choices", "log_loss", "personal"] == pytest.approx(scores["log_loss"])
    assert found["recent_score", "choices", "log_loss", "personal"] < scores["log_loss"]
    requests = {key[1:]: count for key, count in found.items() if key[0] == "http_request_seconds_count"}
    assert requests == {("/rank", "200"): 1, ("/rank", "422"): 1, ("404", "none"): 1}


def test_metrics_count_a_change_of_unit(serve):
    learner = Learner()
    for price in (1.0, 100.0):
        learner.process_many(
            {"type": "item", "item": item, "features": {"price": price}} for item in range(40)
        )
        learner.process(choice("ann", 0, 1))
    assert metrics(serve(learner))["scale_changes_total", "choices", "features"] == 1


def test_the_openapi_description_has_every_route(client):
    paths = client.get("/openapi.json").json()["paths"]
    others = ["/export-user", "/health", "/live", "/ready", "/metrics", "/findings"]
    assert list(paths) == [*ROUTES, *FINDINGS, *others]
    assert [one["name"] for one in paths["/rank"]["get"]["parameters"]] == [
        "user",
        "items",
        "k",
        "exclude",
        "context",
    ]


def test_a_costly_report_is_not_taken_again_at_once(serve, monkeypatch):
    monkeypatch.setattr("streampref.web.analyst._BRIEF_SECONDS", -10)
    client = serve(source := InMemory(taught({"ann": ["tuna", "eel"]})))
    before = client.get("/findings").json()
    with source.reading() as learner:
        learner.process(choice("ann", "egg", "eel"))
    assert client.get("/findings").json() == before
    assert "egg" in ranked(client)
