"""Each program on tiny inputs. These keep them running; the figures belong in docs/benchmarks.md."""

import re
from importlib import import_module

import pytest
from click.testing import CliRunner

from simulate.scale import recommending
from simulate.scale.cases import CASES
from simulate.scale.feeding import Subject


def run(program, *arguments):
    """The output's table rows, by their first cells. A later row replaces an earlier one."""
    result = CliRunner().invoke(
        import_module(program).main, list(map(str, arguments)), catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    assert not re.search(r"\b(nan|inf)\b", result.stdout), result.stdout
    rows = [line[2:-2].split(" | ") for line in result.stdout.splitlines() if line.startswith("| ")]
    return {first: rest for first, *rest in rows}


def number(cell):
    return float(re.search(r"[\d.]+", cell.replace(",", ""))[0])


def test_the_hpref_experiment():
    rows = run("simulate.hpref_paper", "--datasets", 2)
    assert 50 < number(rows["GPPREF, pooled"][1]) < number(rows["`HPref()`"][1])


def test_the_polynomial_experiment(streams):
    rows = run("simulate.polynomial_paper", streams, "--points", 10)
    assert len(rows) == 2 + 7 + 5
    assert all(0 < number(cell) < 2 for cell in rows["As written: group size (16)"])


def test_the_comparison_with_peers(streams, tmp_path):
    plot = tmp_path / "curves.png"
    rows = run("simulate.prequential", streams, "sushi-a", "ml-100k", "--plot", plot)
    assert rows["sushi-a"][0] == "calibration error" and "87% to 93%" in rows["ml-100k"][2]
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_held_out_ratings(streams):
    rows = run("simulate.held_out_ratings", streams, "ml-100k", "--alone", "--sorted")
    assert rows["ml-100k"][0] == "streampref, by rating" and 0 < number(rows["ml-100k"][1]) < 2


def test_late_labels_cost_accuracy(streams):
    losses = [
        run("simulate.prequential", streams, "camera", "--alone", "--delay", d)["camera"][1] for d in (1, 300)
    ]
    assert number(losses[0]) < number(losses[1])


def test_context_beside_its_peer():
    rows = run(
        "simulate.context", "--seeds", 1, "--answers", 2000, "--kind", "ratings", "--design", "numeric"
    )
    without, ours, peer, truth = map(number, rows["numeric"][:4])
    assert truth < ours < without and truth < peer < without


def test_the_closed_loop():
    rows = run("simulate.closed_loop", "small", "--visits", 150, "--seeds", 1)
    for arm in ("streampref", "thompson", "squarecb"):
        assert number(rows[f"small: {arm}"][1]) < number(rows["small: random"][1])


def test_top_10(streams, tmp_path):
    arms = [f"--arm={arm}" for arm in ("streampref", "bare", "rank", "popular", "neighbours", "ease")]
    options = "--visits", 250, "--warm-up", 100, "--cache", tmp_path
    rows = run("simulate.top10", streams, "ml-100k", "simulated", *arms, *options)
    assert len(rows) == 1 + 6 + 4
    # With ten items in all, any list that leaves out none of them holds the right one.
    assert {number(cells[2]) for name, cells in rows.items() if name.startswith("ml-100k")} == {1}
    assert rows == run("simulate.top10", streams, "ml-100k", "simulated", *arms, *options)


def test_every_claim_gets_a_verdict(streams):
    rows = run("simulate.claims.__main__", streams, "--seeds", 1)
    del rows["Claim"]
    assert len(rows) == 32
    assert all(bar.endswith(("met", "**missed**")) for _, bar in rows.values())


@pytest.mark.parametrize("rates", [False, True])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_scale_case(case, rates):
    rows = list(case(Subject(rates, 0.0005)))
    assert "events a second" in rows[0][1]


@pytest.mark.parametrize("case", recommending.CASES.values(), ids=recommending.CASES)
def test_each_scale_case_of_recommending(case):
    assert "events a second" in next(case(Subject(True, 0.0002)))[1]


def test_recovery():
    assert len(run("simulate.recovery", "--users", 100, "--no-erasure", "--kills", 0)["100"]) == 5


def test_scale_runs_a_case_in_its_own_process():
    rows = run("simulate.scale.__main__", "--only", "adverse", "--model", "PolynomialRater", "--scale", 1e-4)
    assert [bar for _, bar in rows.values()] == ["Bar", "every prediction finite: met"]
