"""The live report, the API page and the demonstration, in Chromium."""

import re
import threading
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from streampref import Learner
from streampref.report.findings import Findings
from streampref.web.demo import start_demo
from streampref.web.dishes import DISHES, FEATURES
from streampref.web.service import start
from streampref.web.sources import InMemory
from tests.web.browser import REBOUND_NAME, give_token, next_update, texts
from tests.web.conftest import choice, taught


@pytest.fixture
def live(page, monkeypatch):
    """The live report of 30 items and 29 events, with the page's clock in the test's hands."""
    monkeypatch.setattr("streampref.web.analyst._REST_FACTOR", 0)
    source = InMemory(Learner())

    def teach(item):
        with source.reading() as learner:
            learner.process(choice("ann", 0, item))

    for item in range(1, 30):
        teach(item)
    page.clock.install()
    with start(source, port=0) as service:
        page.request.get(f"{service.url}/findings")
        page.goto(service.url)
        yield service, teach


def test_the_live_report_keeps_up_and_keeps_the_reader_s_place(page, live):
    _, teach = live
    page.focus("#group-0 summary")
    page.keyboard.press("Enter")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#method'))")
    teach("newcomer")
    next_update(page, page.locator("#leaderboard td.name", has_text="newcomer"))
    expect(page.locator(".totals dd").first).to_have_text("30")
    expect(page.locator("#leaderboard td.name").last).to_be_visible()
    expect(page.locator("#group-0 summary")).to_be_focused()
    assert page.evaluate("getSelection().toString()").startswith("Each answer was predicted")
    expect(page.locator(".live .warning:visible, #behind")).to_have_count(0)
    patched = page.inner_text("main")
    page.reload()
    page.click("#group-0 summary")
    assert page.inner_text("main") == patched


def test_a_card_that_a_selection_holds_back_is_said_to_be_stale(page, live):
    _, teach = live
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#leaderboard tbody'))")
    selected = page.evaluate("getSelection().toString()")
    teach("newcomer")
    next_update(page, page.locator("#stale", has_text="selection is out of date"))
    expect(page.locator(".totals dd").first).to_have_text("30")
    assert page.evaluate("getSelection().toString()") == selected
    page.evaluate("getSelection().removeAllRanges()")
    next_update(page, page.locator("#leaderboard td.name", has_text="newcomer"))
    expect(page.locator("#stale")).to_be_hidden()


def test_a_service_that_hangs_or_stops_is_reported_on_screen(page, live):
    service, _ = live
    page.set_viewport_size({"width": 390, "height": 600})
    page.locator("footer").scroll_into_view_if_needed()
    page.route("**/*", lambda route: None)
    page.clock.run_for(15_000)
    expect(page.locator("#stale")).to_contain_text("does not answer (nothing for 10 s)")
    expect(page.locator("#stale")).to_be_in_viewport(ratio=1)
    page.unroute_all()
    next_update(page, page.locator("#stale[hidden]"))
    service.stop()
    next_update(page, page.locator("#stale", has_text="out of date"))


def test_slow_findings_hold_back_neither_the_totals_nor_learning(page, live, monkeypatch):
    _, teach = live
    begun, may_end, usual = threading.Event(), threading.Event(), Findings.of
    monkeypatch.setattr("streampref.web.pages._PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(Findings, "of", lambda *of: begun.set() or (may_end.wait(60) and usual(*of)))
    teach("first")
    next_update(page, page.locator("#behind", has_text="at 29 events"))
    assert begun.wait(60)
    teach("second")
    next_update(page, page.locator(".totals dd", has_text="31").first)
    expect(page.locator("#leaderboard td.name")).to_have_count(30)
    may_end.set()
    next_update(page, page.locator("#leaderboard td.name", has_text="second"))
    expect(page.locator("#behind")).to_have_count(0)


def test_findings_that_fail_are_reported_and_the_totals_go_on(page, live, monkeypatch):
    service, teach = live
    monkeypatch.setattr(Findings, "of", lambda *of: 1 / 0)
    teach("newcomer")
    next_update(page, page.locator("#behind", has_text="could not be worked out"))
    expect(page.locator(".totals dd").first).to_have_text("30")
    assert page.request.get(f"{service.url}/findings").status == 503


def execute(operation):
    """Sends an operation of the API page as it is filled in, and gives the answer's status and body."""
    operation.get_by_role("button", name="Execute").click()
    answer = operation.locator(".live-responses-table .response")
    return answer.locator(".response-col_status"), answer.locator(".highlight-code")


def test_the_api_page_works_offline_and_with_a_token(page, serve, learner):
    url, hosts = serve(learner, token="secret").base_url, set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.goto(f"http://anyone:secret@{url.host}:{url.port}/docs")
    expect(page.locator(".opblock")).to_have_count(31)
    for operation in page.locator("[id$=get_shares], [id$=_rank]").all():
        operation.locator(".opblock-summary-control").click()
        expect(execute(operation)[0]).to_have_text("200")
    by_get, by_post = (page.locator(f"#operations-default-{method}_rank") for method in ("get", "post"))
    by_get.get_by_placeholder("user").fill("u1")
    by_post.locator("textarea").fill('{"user": "u1", "k": 1}')
    [(_, score)] = learner.rank("u1", k=1, scores=True)
    for operation in (by_get, by_post):
        expect(execute(operation)[1]).to_contain_text(str(score)[:8])
    assert hosts - {None} == {url.host}


def test_every_example_of_the_api_page_is_answered(client):
    description = client.get("/openapi.json").json()
    for path, operations in description["paths"].items():
        wanted = 422 if path == "/willingness-to-pay" else 200  # these items have no price
        parameters = operations["get"].get("parameters", [])
        example = {one["name"]: one["example"] for one in parameters if "example" in one}
        assert client.get(path, params=example).status_code == wanted, path
        if "post" in operations:
            name = operations["post"]["requestBody"]["content"]["application/json"]["schema"]["$ref"]
            [example] = description["components"]["schemas"][name.split("/")[-1]]["examples"]
            assert client.post(path, json=example).status_code == wanted, path


def test_the_api_page_works_under_a_proxy_s_prefix(page, client):
    def proxy(route):
        _, found, rest = route.request.url.partition("/prefix/")
        answer = client.get(f"/{rest}" if found else "/nowhere")
        route.fulfill(status=answer.status_code, headers=dict(answer.headers), body=answer.content)

    page.route("**/*", proxy)
    page.goto(str(client.base_url.join("/prefix/docs")))
    operation = page.locator("#operations-default-get_rank")
    operation.locator(".opblock-summary-control").click()
    expect(execute(operation)[0]).to_have_text("200")


def test_another_site_can_link_to_the_report_and_read_nothing(page, client):
    url = client.base_url
    other_site = f"http://{REBOUND_NAME}:{url.port}"
    assert page.goto(f"{other_site}/rank").status == 403
    page.route(f"{other_site}/page", lambda route: route.fulfill(content_type="text/html", body="<p>"))
    for path, status in (("/rank", 403), ("/", 200)):
        page.goto(f"{other_site}/page")
        with page.expect_navigation() as navigation:
            page.evaluate("url => { location = url }", str(url.join(path)))
        assert navigation.value.status == status


def test_the_api_page_s_first_try_is_of_the_served_items_and_keeps_large_ids(page, serve):
    best, worst = 2**53 + 1, 2**63 - 1
    page.goto(str(serve(taught({"ann": [best, worst]}, rounds=9)).base_url.join("/docs")))
    for name, wanted in (("get_predict", '"probability": 0.[6-9]'), ("post_rank", f'"item": {best},')):
        operation = page.locator(f"#operations-default-{name}")
        operation.locator(".opblock-summary-control").click()
        expect(execute(operation)[1]).to_contain_text(re.compile(wanted))


@pytest.fixture(scope="module")
def demo():
    with start_demo(0, token="secret") as service:
        yield service.url


def test_a_person_gives_the_token_and_answers_pairs_and_their_ranking_forms(page, demo):
    def sweetness(dish):
        return DISHES[dish][1][FEATURES.index("sweet")]

    def ranking():
        """In the order that a screen reader gets."""
        assert texts(page, "#ranking .place") == [str(place + 1) for place in range(len(DISHES))]
        return page.locator("#ranking li").evaluate_all("rows => rows.map(row => row.dataset.name)")

    assert page.request.get(demo).status == 401
    prompts = give_token(page, "secret")
    page.goto(demo)
    expect(page.locator("#tally")).to_contain_text("Click a dish")
    assert prompts == ["streampref"]
    expect(page.locator("#taste .unsure")).to_have_count(len(FEATURES))
    crowd = ranking()
    for answers in range(1, 13):
        a, b = map(sweetness, texts(page, ".pair .name"))
        if a == b:
            page.click("#tie")
        else:
            page.keyboard.press("ArrowLeft" if a > b else "ArrowRight")
        expect(page.locator("#tally")).to_contain_text(f"{answers} answered")
    own = ranking()
    assert min(map(sweetness, own[:3])) >= 2 > min(map(sweetness, crowd[:3]))
    expect(page.locator("#taste [data-name=sweet]")).to_have_class("up")
    page.reload()
    expect(page.locator("#tally")).to_contain_text("12 answered")
    assert ranking() == own
    page.click("#forget")
    expect(page.locator("#guess")).to_contain_text("erased")
    assert min(map(sweetness, ranking()[:3])) < 2
    for link in ("Report", "API"):
        page.get_by_role("link", name=link).click()
        page.get_by_role("link", name="Demo").click()
        expect(page.locator("#tally")).to_contain_text("Click a dish")


def test_a_double_click_is_one_answer_and_the_count_is_the_model_s(page, demo):
    page.goto(demo.replace("//", "//anyone:secret@"))
    expect(page.locator("#tally")).to_contain_text("Click a dish")
    page.click("#a")
    expect(page.locator("#tally")).to_contain_text("1 answered")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.wait_for_timeout(200)
    page.reload()
    expect(page.locator("#tally")).to_contain_text("1 answered")
    # As after a restart, the model no longer knows the visitor, and the page was not told.
    user, headers = page.evaluate("sessionStorage.user"), {"Authorization": "Bearer secret"}
    assert page.request.post(f"{demo}/events", data={"type": "forget", "user": user}, headers=headers).ok
    page.reload()
    expect(page.locator("#tally")).to_contain_text("Click a dish")
