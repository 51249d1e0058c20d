import math

import numpy as np
import pytest

from streampref.learner.scores import Scores, summarise
from streampref.learner.segment_history import MOST_SAMPLES, SegmentHistory
from streampref.learner.tally import SPANS


def test_the_timeline_is_bounded_and_exact_at_each_point():
    rng = np.random.default_rng(0)
    p_a = rng.random(100_000)
    a_won = rng.random(len(p_a)) < p_a
    scores = Scores()
    scores.add_pairs(p_a, np.full(len(p_a), 0.5), np.where(a_won, 1, -1).astype(np.int8))
    curve, bins = scores.timeline()["choices"], scores.timeline()["calibration"]
    n, losses = np.array(curve["n"]), -np.log(np.where(a_won, p_a, 1 - p_a))
    assert SPANS / 2 <= len(n) <= SPANS
    assert n[-1] == sum(one["n"] for one in bins) == len(p_a)
    assert curve["log_loss"] == pytest.approx(losses.cumsum()[n - 1] / n)
    assert curve["recent_log_loss"][-1] == pytest.approx(losses[n[-2] :].mean())
    assert curve["pooled_log_loss"] == pytest.approx([math.log(2)] * len(n))
    assert set(curve["pooled_accuracy"]) == {0.5}
    assert max(abs(one["predicted"] - one["observed"]) for one in bins) < 0.03


def test_ties_alone_have_no_scores_and_certainty_has_a_finite_loss():
    scores = Scores()
    scores.add_pair(0.3, 0.3, 0)
    assert summarise([scores]) == {"choices": {"n": 0, "ties": 1}}
    scores.add_pair(1.0, 1.0, -1)
    assert summarise([scores])["choices"]["log_loss"] == pytest.approx(-math.log(1e-15))


def test_equal_shares_split_the_hit():
    scores = Scores()
    scores.add_first_places("picks", [([0.4, 0.4, 0.2], [0.4, 0.4, 0.2], 1)])
    assert summarise([scores])["picks"] == pytest.approx(
        {"n": 1, "accuracy": 0.5, "log_loss": -math.log(0.4)}
    )


def test_a_state_that_points_outside_its_curve_is_refused():
    state = Scores().to_state()
    state["curves"]["ratings"][-1, 0] = SPANS
    with pytest.raises(ValueError, match="outside"):
        Scores.from_state(state)


def test_segment_sizes_are_thinned_but_keep_both_ends():
    history = SegmentHistory()
    while (last := history.next_at) < 1e12:
        history.record({0: 5})
        assert len(history.samples) <= MOST_SAMPLES
        assert (history.samples[0]["n"], history.samples[-1]["n"]) == (100, last)
