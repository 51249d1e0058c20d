"""An order that means nothing does no harm, and earns no score."""

import pickle

import numpy as np
import pytest

from streampref import Learner, PolynomialRater
from streampref.report import terminal
from streampref.report.html import report_page
from streampref.report.report import Report
from tests.ratings.streams import assert_same_state, rmse, stars

ORDERS = {
    "user, rating": lambda users, _, ratings: np.lexsort((ratings, users)),
    "user, rating descending": lambda users, _, ratings: np.lexsort((-ratings, users)),
    "item, rating": lambda _, items, ratings: np.lexsort((ratings, items)),
    "rating": lambda _, __, ratings: np.argsort(ratings, kind="stable"),
    "item": lambda _, items, __: np.argsort(items, kind="stable"),
    "user": lambda users, _, __: np.argsort(users, kind="stable"),
}


def ordered(columns, order):
    columns = [np.array(column) for column in columns]
    rows = ORDERS[order](*columns) if order else slice(None)
    return [column[rows].tolist() for column in columns]


def held_out_error(order, **sizes):
    columns, rater = stars(14_000, noise=0.6, seed=3, **sizes), PolynomialRater()
    rater.process_ratings(*ordered([column[2000:] for column in columns], order))
    rater.refresh()
    return rmse(rater.predict_ratings(columns[0][:2000], columns[1][:2000]), columns[2][:2000]), rater


@pytest.mark.parametrize("order", ORDERS)
def test_a_sorted_file_gives_as_good_a_model_as_a_shuffled_one(order):
    (error, rater), (shuffled, _) = (held_out_error(one, users=200, items=100) for one in (order, None))
    assert error < (1.05 if order == "user" else 1.03) * shuffled
    assert rater.sorted_ratings > 11_000 if "rating" in order else rater.sorted_ratings == 0


def test_a_sorted_history_that_is_too_long_to_keep_is_thinned_fairly():
    error, shuffled = (held_out_error(order, users=10, items=100)[0] for order in ("user, rating", None))
    assert error < 1.05 * shuffled


def test_a_sorted_file_gives_one_model_in_any_batches_and_after_loading():
    columns, whole, cut = ordered(stars(3000, users=4), "user, rating"), PolynomialRater(), PolynomialRater()
    whole.process_ratings(*columns)
    for start in range(0, 3000, 333):
        cut = pickle.loads(pickle.dumps(cut))
        cut.process_ratings(*(column[start : start + 333] for column in columns))
    assert_same_state(whole, cut)


@pytest.mark.parametrize("order", ["user, rating", None])
def test_sorted_ratings_have_no_score_in_any_report(order):
    learner = Learner()
    rows = zip(*ordered(stars(3000), order), strict=True)
    learner.process_many({"type": "rating", "user": u, "item": i, "rating": r} for u, i, r in rows)
    report = Report.of([learner]).with_findings([learner])
    scores, page = report.to_json()["ratings"], report_page(report).decode()
    sentences = " ".join(part for part in terminal.sections(report) if isinstance(part, str))
    assert set(scores) == ({"n", "sorted"} if order else {"n", "rmse", "mae"})
    assert ("came sorted" in sentences) == ("came sorted" in page) == ("RMSE" not in page) == bool(order)
    assert "Best rated" in page
