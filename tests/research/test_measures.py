from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from vowpalwabbit import Workspace

from simulate import online, peers, scores
from simulate.streams import ChoiceStream, read_streams
from simulate.tuning import best_runs


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    p, outcomes, labels = rng.random(500), rng.integers(-1, 2, 500), rng.integers(4, size=500)
    decided = outcomes != 0
    assert scores.log_loss(p, outcomes) == pytest.approx(metrics.log_loss(outcomes[decided], p[decided]))
    assert scores.accuracy(p, outcomes) == metrics.accuracy_score(outcomes[decided] > 0, p[decided] > 0.5)
    other = np.where(p < 0.7, labels, outcomes)
    assert scores.adjusted_rand_index(labels, other) == pytest.approx(
        metrics.adjusted_rand_score(labels, other)
    )


def test_an_even_prediction_is_half_right():
    assert scores.accuracy(np.array([0.5, 0.9]), np.array([1, 1])) == 0.75


def test_calibration_errors_do_not_cancel_between_bins():
    p, outcomes = np.array([0.1, 0.1, 0.9, 0.9]), np.array([1, -1, 1, -1])
    assert scores.calibration_error(p, outcomes, bins=2) == pytest.approx(0.4)


def first_run(name, stream, delay):
    return (
        online.run(stream, delay)
        if name == "streampref"
        else next(peers.GRIDS[type(stream)][name](stream, delay))
    )


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize(
    ("folder", "learner"),
    [
        *(("sushi-a", name) for name in ("streampref", "VW pooled", "VW crossed", "River logistic")),
        *(("ml-100k", name) for name in ("streampref", "River Baseline", "VW")),
    ],
)
def test_a_label_is_first_felt_just_after_its_delay(streams, folder, learner, delay):
    (stream,) = read_streams(streams, (folder,))
    column = "outcomes" if isinstance(stream, ChoiceStream) else "ratings"
    labels = getattr(stream, column).copy()
    labels[100:] = -labels[100:] if column == "outcomes" else labels[100:] % 5 + 1
    altered = replace(stream, **{column: labels})
    first, second = (first_run(learner, version, delay).predictions for version in (stream, altered))
    assert 100 + delay < np.flatnonzero(abs(first - second) > 1e-9)[0] < 110 + delay


def test_vw_predicts_the_same_from_python_and_from_a_file(streams):
    (stream,) = read_streams(streams, ("llmfao",))
    run = first_run("VW crossed", stream, 0)
    workspace = Workspace(peers.vw_arguments(stream, f"{run.setting} -b 22"))
    stepped = [peers.vw_step(workspace, line) for line in peers.vw_lines(stream)]
    assert stepped == pytest.approx(run.predictions, abs=1e-5)


def test_the_cache_holds_the_best_run_and_notices_other_data(streams, tmp_path):
    (stream,) = read_streams(streams, ("ml-100k",))
    fresh, cached = (best_runs(stream, 0, tmp_path)["VW"] for _ in range(2))
    grid = [scores.final_score(stream, run.predictions) for run in peers.vw_ratings(stream, 0)]
    assert cached.setting == fresh.setting
    assert scores.final_score(stream, cached.predictions) == min(grid) < max(grid)
    best_runs(replace(stream, ratings=6 - stream.ratings), 0, tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
