"""The speed benchmark on tiny streams: that each path runs, and that both sides get the same events."""

import csv

import pytest

from simulate.speed import bars, files, layouts, timing, workloads
from simulate.speed.rivals import Rival
from simulate.speed.timing import Cost, Row
from streampref.events import parse
from streampref.events.files import read_events
from tests.research.test_programs import number, run

ANSWERS = [kind for kind in workloads.SHOWN if kind not in workloads.UPDATES]


@pytest.fixture(autouse=True)
def once(monkeypatch):
    monkeypatch.setattr(timing, "TRIES", 1)


def speed(*arguments):
    return run("simulate.speed.__main__", "--events", 100, "--seed", 0, *arguments)


@pytest.mark.parametrize("form", workloads.FORMS)
@pytest.mark.parametrize("kind", ANSWERS)
def test_a_table_and_the_peer_hold_the_workloads_events(kind, form, tmp_path):
    _, workload, *_ = workloads.simulated(kind, form, 300, seed=1)
    rival = Rival(workload)
    with rival.started() as step:
        predictions = list(map(step, rival.inputs()))
    if kind in ("pick", "ranking", "best-worst"):
        assert [sum(shares) for shares in predictions] == pytest.approx([1] * len(workload.events), abs=1e-5)
    assert ("|c device=" in rival.text()) == (form == "context")
    if layouts.has_table(workload) and (kind, form) != ("page", "inline"):  # which needs an option
        file, *_ = files.write(workload, "csv", tmp_path)
        read = [parse(event) for _, event in read_events(file)]
        for event, wanted in zip(read, map(parse, workload.events), strict=True):
            if kind == "ranking":  # a table also lists what was shown
                event.among = None
            assert event == wanted


def test_every_way_but_kafka_gives_a_row_and_the_slowest_comes_first(streams, tmp_path):
    ways = "call", "frame", "learner", "batch", "csv", "jsonl", "parquet", "http", "recommending"
    options = [f"--way={way}" for way in ways]
    cells = speed(streams, "ml-100k", "--kind=rating", "--form=id", *options, "--csv", tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["way"] for row in rows if row["stream"] == "simulated"} == set(ways)
    assert {row["way"] for row in rows if row["stream"] == "ml-100k"} == {"call", "csv", "jsonl"}
    ratios = [float(row["peer_cpu"]) / float(row["cpu"]) for row in rows]
    assert ratios == pytest.approx(sorted(ratios), rel=0.01)
    assert len(cells["rating: id"]) == 8 and cells["Ratings, one by one"][2].startswith("3×: ")


def test_every_kind_has_its_one_call():
    cells = speed("--form=id", "--way=call", *(f"--kind={kind}" for kind in workloads.SHOWN))
    assert all(number(cells[f"{kind}: id"][0]) >= 0 for kind in workloads.SHOWN)


def test_queries_and_start_up():
    cells = speed("--kind=query", "--kind=start-up", "--way=call", "--way=http")
    assert all("×" in cell for name in ("rank by choices", "load", "/rank") for cell in cells[name])
    assert number(cells["A command's start"][1]) > 0.1


@pytest.mark.parametrize(("ratios", "met"), [((1.5, 3), True), ((1.5, 2.5), False), ((0.9, 9), False)])
def test_a_bar_needs_its_mean_and_no_stream_behind_the_peer(ratios, met):
    rows = [Row("pair", "id", "call", "", "long", 1, Cost(1, 1), "VW", Cost(one, one)) for one in ratios]
    short = Row("pair", "id", "call", "", "short", 1, Cost(1, 1), "VW", Cost(0.01, 0.01))
    ((_, count, _, verdict),) = bars.verdicts([*rows, short])
    assert (count, verdict) == (2, "2×: met" if met else "2×: **missed**")
