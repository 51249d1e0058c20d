"""One state has the same findings, whichever command gives them."""

import json
import re

import pytest
from click.testing import CliRunner

from streampref.cli.main import main
from streampref.report.html import write_report
from streampref.simulation import simulate
from streampref.snapshot import StateFolder
from streampref.web.sources import SavedState
from tests.cli.test_export import table


def run(*line):
    result = CliRunner().invoke(main, list(map(str, line)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def cards(page):
    return re.findall(r"<section.*?</section>", page, re.DOTALL)


@pytest.mark.parametrize("kinds", [("item", "choice", "rating"), ("rating",)], ids=["mixed", "ratings"])
def test_replay_inspect_serve_export_and_the_report_agree(serve, tmp_path, kinds):
    events = simulate("mixed", events=1500, users=40, items=12, features=2)
    log, state, out = tmp_path / "log.jsonl", tmp_path / "state", tmp_path / "out"
    log.write_text("".join(json.dumps(event) + "\n" for event in events if event["type"] in kinds))
    replayed = json.loads(run("replay", log, "--state", state, "--json"))
    del replayed["events_per_second"]

    client = serve(SavedState(state))
    assert client.get("/findings").json() == replayed
    inspected = json.loads(run("inspect", "--state", state, "--json", "--report", tmp_path / "inspect.html"))
    assert replayed.items() < inspected.items()

    run("replay", log, "--report", tmp_path / "replay.html")
    write_report(StateFolder(state).read()[0].learner, tmp_path / "python.html", data=log.name)
    live = client.get("/").text
    for page in (live, *(path.read_text() for path in tmp_path.glob("*.html"))):
        assert cards(page) == cards(live) != []
        assert "Learned from <b><bdi>log.jsonl</bdi>" in page

    run("export", "--state", state, "--out", out)
    for name, key, column in [
        ("top_rated", "rating", "rating"),
        ("leaderboard", "score", "score"),
        ("part_worths", "mean", "worth"),
        ("importances", "mean", "importance"),
        ("segments", "size", "users"),
    ][: None if "choice" in kinds else 1]:
        rows = replayed[name].values() if isinstance(replayed[name], dict) else replayed[name]
        exported = [float(row[column]) for row in table(out / f"{name}.csv")]
        assert sorted(exported) == pytest.approx(sorted(row[key] for row in rows))
    if "choice" in kinds:
        for row in table(out / "user_worths.csv"):
            chances = client.get("/membership", params={"user": row["user"]}).json()["segments"]
            assert set(chances) >= {str(one["label"]) for one in replayed["segments"]}
            assert max(chances, key=chances.get) == row["segment"]


def test_held_out_ratings_need_ratings_to_have_been_learned(tmp_path):
    (votes := tmp_path / "votes.csv").write_text("user,a,b,choice\nann,tuna,eel,a\n")
    (stars := tmp_path / "stars.csv").write_text("user,item,rating\nann,tuna,4\n")
    for learned, held_out, cause in ((votes, stars, "no rating"), (stars, votes, "only ratings")):
        result = CliRunner().invoke(main, ["replay", str(learned), "--test", str(held_out)])
        assert (result.exit_code, cause in result.stderr) == (1, True)


def test_categories_and_controls_are_the_same_everywhere_and_stay_text(serve, tmp_path):
    log, state, out = tmp_path / "log.csv", tmp_path / "state", tmp_path / "out"
    topics = ["<i>[bold]code", "=1+1"]
    rows = [f"m{n % 3},m{(n + 1) % 3},{'ab'[n % 5 == 0]},{topics[n % 2]}\n" for n in range(60)]
    log.write_text("".join(["a,b,choice,topic\n", *rows]))
    printed = run("replay", log, "--state", state, "--by", "topic", "--controls", "position")
    assert f"topic = {topics[0]}: 30 answers" in printed and printed.count("Controls, left out") == 3

    client = serve(SavedState(state))
    found = client.get("/findings").json()
    assert found.items() < json.loads(run("inspect", "--state", state, "--json")).items()
    page = client.get("/").text
    assert "&lt;i&gt;[bold]code" in page and topics[0] not in page and page.count(">Control<") == 3
    run("export", "--state", state, "--out", out)
    assert float(table(out / "controls.csv")[0]["points"]) == pytest.approx(
        found["controls"]["position=first"]["mean"]
    )
    exported = [row for row in table(out / "leaderboard_by_category.csv") if row["category"] == "'=1+1"]
    scores = [line["score"] for line in found["categories"]["=1+1"]["leaderboard"]]
    assert [float(row["score"]) for row in exported] == pytest.approx(scores)
