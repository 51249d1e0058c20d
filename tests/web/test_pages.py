"""The report as a file, in Chromium."""

import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from streampref import GPPref, Learner
from streampref.report.charts import Axis
from streampref.web.report import write_report
from tests.web.browser import cut_or_colliding, texts
from tests.web.conftest import choice, refreshed, taught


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
    assert texts(page, ".segments h3") == [f"Segment {one.label}" for one in learner.choices.segments()]
    standings = [one for one in learner.choices.leaderboard() if one.count]
    assert texts(page, "#leaderboard td.name") == [one.item for one in standings]
    assert texts(page, "#leaderboard td.value") == [f"{one.score:.0f}" for one in standings]
    assert set(texts(page, "#part-worths td.name")) == set(learner.choices.part_worths())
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
