import re
import shutil
import signal
import subprocess
import sys
import time

import httpx
import pytest
from click.testing import CliRunner

from streampref import Learner
from streampref.cli.main import main
from streampref.learner import combined_summary
from streampref.report.curves import combined_calibration, combined_curve
from streampref.simulation import simulate
from streampref.snapshot import Routing, StateFolder
from streampref.web.sources import SavedState
from tests.web.conftest import taught
from tests.web.test_queries import ask, metrics, ranked

ROUTING = Routing(shards=3, modulus=3)


def write(folder, *order):
    return StateFolder(folder).claim()[0].write(taught({"ann": order}), {})


@pytest.fixture(scope="module")
def shards():
    learners = [Learner() for _ in range(ROUTING.shards)]
    for event in simulate("mixed", events=3000, users=30, items=12, features=2):
        for learner in [learners[ROUTING.shard_of(event["user"])]] if "user" in event else learners:
            learner.process(event)
    return learners


def test_serve_follows_the_folder_until_sigterm(tmp_path):
    write(tmp_path, "tuna", "eel")
    line = [sys.executable, "-m", "streampref", "serve", "--state", tmp_path, "--http", "0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for text in process.stderr if (found := re.search(r"http://\S+", text)))
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                assert ranked(client, user="ann") == ["tuna", "eel"]
                write(tmp_path, "egg", "eel")
                deadline = time.monotonic() + 60
                while "egg" not in client.get("/rank").text and time.monotonic() < deadline:
                    time.sleep(0.1)
                assert ranked(client, user="ann") == ["egg", "eel"]
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0


def test_serve_refuses_a_folder_without_a_checkpoint(tmp_path):
    result = CliRunner().invoke(
        main, ["serve", "--state", str(tmp_path), "--http", "0"], catch_exceptions=False
    )
    assert (result.exit_code, "holds no checkpoint" in result.stderr) == (1, True)


def test_a_damaged_checkpoint_leaves_the_one_before_it_answering(serve, tmp_path, caplog):
    write(tmp_path, "tuna", "eel")
    client = serve(source := SavedState(tmp_path))
    newest = write(tmp_path, "eel", "tuna")
    newest.write_bytes(newest.read_bytes()[:-9])
    source.reload()
    source.reload()
    assert ranked(client, user="ann") == ["tuna", "eel"]
    assert caplog.text.count("Falling back") == 1


def test_a_state_that_is_lost_and_built_again_shows_in_health(serve, tmp_path):
    write(tmp_path / "state", "tuna", "eel")
    client = serve(source := SavedState(tmp_path / "state"))
    assert "tuna" in client.get("/findings").text
    shutil.rmtree(tmp_path / "state")
    source.reload()
    health = client.get("/health")
    assert (health.status_code, "holds no checkpoint" in health.json()["problem"]) == (503, True)
    assert metrics(client)["healthy",] == 0
    assert ranked(client, user="ann") == ["tuna", "eel"]
    write(tmp_path / "state", "eel", "tuna")
    source.reload()
    assert client.get("/health").status_code == 200
    assert ranked(client, user="ann") == ["eel", "tuna"]


def test_counters_do_not_fall_when_an_older_checkpoint_takes_over(serve, tmp_path):
    write(tmp_path, "tuna", "eel")
    newest = write(tmp_path, "tuna", "eel", "egg")
    client = serve(source := SavedState(tmp_path))

    def counts():
        source.reload()
        found = metrics(client)
        return found["events_total",], found["answers_total", "choices"], found["state_events",]

    assert counts() == (9, 9, 9)
    newest.unlink()
    assert counts() == (9, 9, 3)
    write(tmp_path, "tuna", "eel", "egg")
    assert counts() == (15, 15, 9)


def test_a_sharded_state_answers_as_one(serve, tmp_path, shards):
    writers = [
        StateFolder(tmp_path).claim(shard=shard, shards=len(shards))[0] for shard in range(len(shards))
    ]
    for writer, learner in zip(writers, shards, strict=True):
        writer.write(learner, {}, ROUTING)
    client = serve(source := SavedState(tmp_path))
    for user in (f"u{row}" for row in range(10)):
        shard = ROUTING.shard_of(user)
        assert ranked(client, user=user, k=12) == shards[shard].rank(user)
        assert ask(client, "/membership", user=user)["shard"] == shard
    summary = combined_summary(shards)
    assert summary.items() <= client.get("/findings").json().items()
    assert metrics(client)["answers_total", "choices"] == summary["choices"]["n"]
    assert "Segments of shard 2" in client.get("/").text

    with source.learners() as before:
        writers[1].write(shards[1], {}, ROUTING)
    source.reload()
    with source.learners() as after:
        assert [old is new for old, new in zip(before, after, strict=True)] == [True, False, True]


@pytest.mark.parametrize(("part", "measure", "power"), [("choices", "log_loss", 1), ("ratings", "rmse", 2)])
@pytest.mark.parametrize("stretches", [1, 7, 1000])
def test_the_stretches_of_shards_add_up_to_their_summary(shards, part, measure, power, stretches):
    curve = combined_curve([one.timeline() for one in shards], part, stretches)
    scores, sizes = combined_summary(shards)[part], curve.n - [0, *curve.n[:-1]]
    assert curve.n[-1] == scores["n"]
    assert curve.measures[measure][0] ** power @ sizes / scores["n"] == pytest.approx(
        scores[measure] ** power
    )


def test_one_learner_s_finest_stretches_are_its_own(learner):
    timeline = learner.timeline()
    personal, pooled = combined_curve([timeline], "ratings", 1000).measures["rmse"]
    assert personal == pytest.approx(timeline["ratings"]["recent_rmse"])
    assert pooled == pytest.approx(timeline["ratings"]["recent_pooled_rmse"])


def test_calibration_bins_add_up():
    bins = [{"n": 1, "predicted": 0.71, "observed": 1.0}, {"n": 3, "predicted": 0.73, "observed": 0.0}]
    combined = combined_calibration([{"calibration": [one]} for one in bins])
    assert combined.tolist() == [pytest.approx([4, 0.725, 0.25])]
