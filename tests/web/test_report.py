"""One state gives the same figures in every form."""

import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from streampref import HPref, Learner
from streampref.cli.main import main
from streampref.report import terminal
from streampref.report.findings import Findings
from streampref.report.html import report_page
from streampref.report.report import Report, count_items
from streampref.snapshot import Routing, StateFolder
from streampref.web.sources import InMemory, SavedState
from tests.web.conftest import choice, taught
from tests.web.test_queries import metrics


@pytest.fixture
def shards():
    """Eight items: 7 and "7" are one, one is withdrawn, and one has no answer. Two groups have answers."""
    learners = [
        taught({"ann": ["tuna", "eel", 7], "cy": ["tea", "gin"]}),
        taught({"bob": ["7", "eel", "egg"]}),
    ]
    for learner in learners:
        learner.update_item("untried", {})
        learner.update_item("withdrawn", {}, available=False)
    return learners


@pytest.fixture
def inspect(tmp_path, shards):
    for number, learner in enumerate(shards):
        StateFolder(tmp_path).claim(shard=number, shards=2)[0].write(learner, {}, Routing(2, 2))
    line = ["inspect", "--state", str(tmp_path)]
    return lambda *flags: CliRunner().invoke(main, [*line, *flags], catch_exceptions=False).stdout


def test_the_terminal_the_page_json_and_metrics_agree(serve, tmp_path, inspect):
    client = serve(SavedState(tmp_path))
    client.get("/findings")
    text, page, scraped = inspect(), client.get("/").text, metrics(client)
    printed = json.loads(inspect("--json"))
    assert client.get("/findings").json().items() < printed.items()

    counts = printed["counts"]["choices"]
    assert (counts["users"], counts["items"], printed["events"]) == (3, 8, 21)
    assert (scraped["users", "choices"], scraped["items", "choices"], scraped["state_events",]) == (3, 8, 21)
    assert re.search(r"choices +3 +8 ", text)
    assert text.startswith("21 events learned")
    assert "<dt>Users</dt><dd>3</dd>" in page
    assert "<dt>Events</dt><dd>21</dd>" in page

    accuracy = printed["choices"]["accuracy"]
    assert scraped["score", "accuracy", "choices", "personal"] == pytest.approx(accuracy)
    assert f"{accuracy:.4f}" in text
    assert f"<b>{accuracy:.1%}</b> personal" in page

    assert "fall into 2 groups" in text
    assert "These 2 groups" in page


def test_a_worker_s_segments_carry_the_numbers_of_its_shards(shards):
    report = Report.of(shards, shards=[1, 3]).with_findings(shards)
    assert {segment["shard"] for segment in report.to_json()["segments"]} == {1, 3}
    assert b"Segments of shard 3" in report_page(report)


def test_an_option_is_matched_by_a_feature_in_any_shard():
    learners = [Learner(HPref(controls=["length", "bold"])) for _ in range(2)]
    learners[1].update_item("x", {"length": 3})
    assert Report.of(learners).unmatched_options == ["bold"]


def test_a_report_is_a_copy(shards):
    report = Report.of(shards).with_findings(shards)
    before = json.dumps(report.to_json()), report_page(report)
    assert report == Report.of(shards)
    shards[0].process(choice("dee", "egg", "tuna"))
    assert report != Report.of(shards)
    assert (json.dumps(report.to_json()), report_page(report)) == before


def test_scrapes_and_scores_fit_nothing(serve, monkeypatch):
    for name in ("leaderboard", "part_worths", "segments"):
        monkeypatch.setattr(HPref, name, None)
    assert metrics(serve(taught({"ann": ["tuna", "eel"]})))["items", "choices"] == 2
    line = ["replay", "-", "--scores-only", "--json"]
    result = CliRunner().invoke(main, line, json.dumps(choice("ann", "tuna", "eel")), catch_exceptions=False)
    assert json.loads(result.stdout)["events"] == 1


def test_a_costly_count_of_items_is_reused_while_other_metrics_move(serve, monkeypatch):
    monkeypatch.setattr("streampref.web.totals._BRIEF_SECONDS", -10)
    client = serve(InMemory(learner := Learner()))
    metrics(client)
    learner.process(choice("ann", "tuna", "eel"))
    scraped = metrics(client)
    assert (scraped["items", "choices"], scraped["users", "choices"]) == (0, 1)
    assert count_items([learner])["choices"] == 2


def test_printing_loads_no_model():
    program = "import sys, streampref.cli.output; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(("rating", "shown"), [(4.256, "4.26"), (0.004256, "0.00426")])
def test_the_terminal_gives_a_rating_three_digits_on_any_scale(rating, shown):
    tables = terminal.sections(Report(findings=Findings(top_rated=[("eel", rating)])))
    (best,) = (table for table in tables if table.row_count)
    assert list(best.columns[1].cells) == [shown]
