"""The report as a file, in Chromium."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from streampref import GPPref, Learner
from streampref.choices import Worth
from streampref.report.charts import Axis
from streampref.report.figures import estimate
from streampref.report.html import report_page
from streampref.report.report import Report
from streampref.web.report import write_report
from tests.web.browser import cut_or_colliding, texts
from tests.web.conftest import choice, refreshed, survey_answers, surveyed, taught


@pytest.fixture
def show(page, tmp_path):
    """Opens a learner's report as a file, and checks that it asks for nothing else."""

    def open_report(learner, **options):
        requests, path = [], tmp_path / "report.html"
        write_report(learner, path, **options)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("script, img, iframe, [src]").count() == 0
        assert not re.search(r"\b(nan|inf)\b", page.inner_html("main"))

    return open_report


def marks(page, card):
    """Where each row's estimate is drawn, in pixels from the left of the screen."""
    return page.locator(f"{card} .interval").evaluate_all(
        "bars => bars.map(b => b.getBoundingClientRect().x + parseFloat(getComputedStyle(b, '::after').left))"
    )


def test_the_report_shows_what_was_learned(page, show, learner):
    show(learner, held_out={"choices": {"n": 8, "accuracy": 0.625, "log_loss": 0.5}})
    learner = refreshed(learner)
    summary, pooled = learner.summary(), learner.timeline()["choices"]["pooled_accuracy"][-1]
    assert texts(page, "#choices .figures b")[:2] == [
        f"{summary['choices']['accuracy']:.1%}",
        f"{pooled:.1%}",
    ]
    assert texts(page, "#choices .held-out b") == ["62.5%", "0.500"]
    assert float(texts(page, "#ratings .figures b")[0]) == pytest.approx(
        summary["ratings"]["rmse"], abs=0.005
    )
    assert page.locator("#calibration .dot").count() == len(learner.timeline()["calibration"])
    assert texts(page, ".segment h3") == [f"Segment {one.label}" for one in learner.choices.segments()]
    standings = [one for one in learner.choices.leaderboard() if one.count]
    assert texts(page, "#leaderboard td.name") == [one.item for one in standings]
    assert texts(page, "#leaderboard td.value") == [f"{one.score:.0f}" for one in standings]
    assert set(texts(page, "#part-worths td.name bdi")) == set(learner.choices.part_worths())
    assert texts(page, "#top-rated bdi") == learner.ratings.rank(None, k=10)


def test_the_personal_curve_is_drawn_above_the_pooled_one(page, show, learner):
    show(learner)
    accuracy = page.locator("#choices .plot").first
    personal, pooled = (
        accuracy.locator(f"polyline.{name}").bounding_box() for name in ("personal", "pooled")
    )
    assert accuracy.bounding_box()["y"] - 5 < personal["y"] < pooled["y"]
    accuracy.locator(".stretch").last.hover()
    expect(accuracy.locator("p:visible")).to_contain_text(f"to {learner.summary()['choices']['n']:,}:")


def test_the_report_follows_the_colour_scheme_and_fits_a_phone(page, show, learner):
    show(learner)
    brightness = {}
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        brightness[scheme] = max(map(int, re.findall(r"\d+", colour)))
    assert brightness["dark"] < 50 < 200 < brightness["light"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.fixture(scope="module")
def arena():
    """Forty models with long names. The first is far ahead, and the others are close together."""
    random = np.random.default_rng(0)
    skills = np.r_[4, np.linspace(1, -1, 39)]
    learner, names = Learner(GPPref()), [f"Open-Assistant StableLM SFT-{n} Instruct (70B)" for n in range(40)]
    pairs = np.array([random.choice(40, 2, replace=False) for _ in range(3000)])
    wins = random.logistic(skills[pairs[:, 0]] - skills[pairs[:, 1]]) > 0
    pairs[~wins] = pairs[~wins, ::-1]
    learner.process_many([choice(None, names[a], names[b]) for a, b in pairs])
    return learner


@pytest.mark.parametrize("width", [390, 820, 1200])
def test_a_leaderboard_has_one_axis_and_whole_names_and_figures(page, show, arena, width):
    page.set_viewport_size({"width": width, "height": 800})
    show(arena)
    page.click("summary")
    board = arena.choices.leaderboard()
    assert page.locator("#leaderboard td.range").all_inner_texts() == [
        f"{one.low:.0f} to {one.high:.0f}" for one in board
    ]
    assert cut_or_colliding(page) == []
    places = marks(page, "#leaderboard")
    assert places == sorted(places, reverse=True)
    assert np.corrcoef(places, [one.score for one in board])[0, 1] > 0.9999


def test_a_leaderboard_shows_which_gaps_are_significant(page, show, arena):
    show(arena)
    board = arena.choices.leaderboard()
    assert texts(page, "#leaderboard td.ranks") == [
        "1",
        *(f"{one.best_rank}–{one.worst_rank}" for one in board[1:]),
    ]
    assert texts(page, "tr.contender .name") == texts(page, "tr.clear .name") == [board[0].item]


def test_a_survey_s_findings_are_drawn_with_their_units_on_a_phone(page, survey):
    learner, report = survey
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(report_page(report).decode())
    assert cut_or_colliding(page) == []
    assert texts(page, "#importances td.name") == list(learner.importances())
    assert marks(page, "#importances") == sorted(marks(page, "#importances"), reverse=True)
    rows = texts(page, "#part-worths tbody bdi")
    assert rows[rows.index("brand") + 1] == "Aria"
    assert set(rows[rows.index("brand") + 2 :][:2]) == {"Bolt", "Coda"}
    price = page.locator("#part-worths tr", has_text="price")
    assert "per unit (bar: 120 units)" in price.inner_text()
    assert re.fullmatch(r"−0\.0[23]\d\d?", price.locator(".value").inner_text())
    hour = page.locator("#willingness-to-pay tr", has_text="hours").locator(".value").inner_text()
    assert float(hour) == pytest.approx(5, abs=1.5)


def test_the_order_and_the_drawing_do_not_depend_on_the_unit(page, survey):
    in_cents = surveyed(survey_answers(cents=100))
    drawn = []
    for report in (survey[1], Report.of([in_cents]).with_findings([in_cents])):
        page.set_content(report_page(report).decode())
        digits = (
            page.locator("#part-worths tr", has_text="price").locator(".value").inner_text().lstrip("−0.")
        )
        drawn.append((texts(page, "#part-worths tbody bdi"), len(digits), marks(page, "#part-worths")))
    assert drawn[0][:2] == drawn[1][:2]
    assert drawn[0][2] == pytest.approx(drawn[1][2], abs=8)


def test_segments_have_nouns_units_baselines_and_a_verdict(page, survey):
    learner, report = survey
    page.set_content(report_page(report).decode())
    segments, hours = learner.choices.segments(), learner.part_worths()["hours"].mean
    assert f"{len(segments)} distinct groups" in page.inner_text(".verdict")
    assert texts(page, ".size") == [f"{one.size} users, {one.share:.0%} of the whole" for one in segments]
    assert texts(page, ".none b") == [f"{one.none_share:.0%}" for one in segments]
    couriers = page.locator(".segment", has=page.locator("tr.up", has_text="hours per unit"))
    own, overall = map(float, couriers.locator("tr.up", has_text="hours").locator(".value").all_inner_texts())
    assert (own, overall) == (pytest.approx(0.3, abs=0.08), pytest.approx(hours, abs=0.005))
    assert re.search(r"job=courier\s+(9\d|100)%\s+50%", couriers.inner_text())

    slices = {0: [replace(one, found=False) for one in segments]}
    page.set_content(
        report_page(replace(report, findings=replace(report.findings, segments=slices))).decode()
    )
    assert "slices of one crowd" in page.inner_text(".verdict")


@pytest.mark.parametrize(
    ("worth", "text"),
    [
        ((-0.0185, -0.0206, -0.0168), ("-0.0185", "-0.0206 to -0.0168")),
        ((48213.7, 41000.2, 59111.0), ("+48,000", "+41,000 to +59,000")),
        ((-0.003, -0.074, 0.073), ("0.00", "-0.07 to +0.07")),
        ((1.85e-9, 1.68e-9, 2.06e-9), ("+1.85e-09", "+1.68e-09 to +2.06e-09")),
        ((0.0, 0.0, 0.0), ("0.0", "0.0 to 0.0")),
    ],
)
def test_digits_follow_the_interval(worth, text):
    assert estimate(Worth(*worth)) == text


def test_a_ratings_report_has_headings_and_names_its_data(page, show):
    learner = Learner()
    learner.process_many(
        [{"type": "rating", "user": n % 9, "item": n % 4, "rating": n % 4} for n in range(99)]
    )
    show(learner, data="<stars>.csv")
    assert texts(page, "#top-rated th") == ["#", "Item", "Predicted rating"]
    assert page.inner_text("#data") == "Learned from <stars>.csv"
    assert not re.search("pick|ranking|choice", page.inner_text("main"), re.IGNORECASE)


def test_groups_that_were_never_compared_are_named(page, show):
    orders = {f"u{n}": [f"best {n}", f"worst {n}"] for n in range(10)} | {"ann": ["tuna", "eel", "egg"]}
    learner = taught(orders)
    learner.update_item("untried", {})
    show(learner)
    assert "11 groups were never compared" in page.inner_text("#leaderboard .warning")
    assert page.locator("#leaderboard table").first.locator("td.name").all_inner_texts() == orders["ann"]
    assert set(texts(page, "#leaderboard :is(td, p) bdi")) == set(learner.choices.items())


def test_ids_and_feature_names_stay_text(page, show):
    names = [
        "<script>alert(1)</script>",
        '"><img src=x>',
        "</style>{{ 7 * 7 }}&amp;",
        "寿司",
        "سوشي",
        "w" * 1000,
    ]
    learner = taught({})
    for place, name in enumerate(names):
        learner.update_item(name, {names[0]: place, names[3]: names[place % 2]})
        learner.process({"type": "rating", "user": name, "item": name, "rating": place})
    learner.process_many([choice(names[0], *pair) for pair in pairwise(names)] * 9)
    learner.refresh()
    show(learner)
    assert set(texts(page, "#leaderboard td.name")) == set(names)
    assert sorted(texts(page, "#part-worths tbody bdi")) == sorted([names[0], names[3], *names[:2]])
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


@pytest.mark.parametrize("model", [lambda: None, GPPref], ids=["HPref", "GPPref"])
@pytest.mark.parametrize(
    ("events", "heading"),
    [
        ([], "No answer"),
        ([choice("ann", "tuna", "eel") | {"choice": "tie"}], "Leaderboard"),
        ([choice(None, "tuna", "eel")], "Accuracy on choices"),
        ([{"type": "rating", "user": "ann", "item": "eel", "rating": 3}] * 40, "RMSE on ratings"),
        ([{"type": "rating", "item": "eel", "rating": r} for r in (1, 1e300, 2)], "RMSE on ratings"),
        ([{"type": "pick", "chosen": None, "among": [{"price": 1}, {"price": 1e18}]}] * 9, "on picks"),
        ([{"type": "ranking", "user": "ann", "items": [1, 2, 3]}], "on rankings"),
    ],
)
def test_the_least_of_streams_has_a_report(page, show, model, events, heading):
    learner = Learner(model())
    learner.process_leniently(events)
    learner.refresh()
    show(learner)
    assert heading in page.inner_text("main")


@given(st.lists(st.floats(-1e100, 1e100), min_size=1, max_size=4), st.booleans())
def test_an_axis_holds_its_values_and_a_few_ticks(values, snap):
    axis = Axis.over(values, snap=snap)
    assert all(0 <= axis.at(value) <= 100 for value in values)
    assert 1 <= len(axis.ticks) <= 8
