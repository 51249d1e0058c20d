"""Storing features, and turning them into vectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streampref.core.refresher import Job
from streampref.items.embedding import embed, fit_kernels
from streampref.items.features import Owners, encode, fit_encoder
from streampref.items.names import ENTRY, entries_of
from streampref.items.pool import FeatureStore, dump_stores, restore_stores
from streampref.items.store import SPAN, Sparse, in_full, sparse_of
from streampref.items.weights import MEAN, design_of, fit_columns, teach_weights, weigh_row
from tests.items.catalogues import merge

WIDE = {"vector": tuple(np.arange(24.0).tolist())}
rows = st.dictionaries(st.sampled_from("abcdef"), st.sampled_from([1.0, -2.5, "red", "blue"]))
steps = st.tuples(
    st.sampled_from(["merge", "merge", "share", "clear", "reload"]), st.booleans(), st.integers(1, 4), rows
)


def table(values, names="abcdefgh"):
    return sparse_of([entries_of(dict(zip(names, row, strict=False))) for row in np.asarray(values).tolist()])


@given(st.lists(steps, min_size=30, max_size=300))
def test_two_stores_in_one_pool_match_dicts(script):
    stores, expected = [FeatureStore(), FeatureStore()], [{}, {}]
    restore_stores(stores, dump_stores(stores))
    for action, which, row, features in script:
        if action == "reload":
            restore_stores(stores, dump_stores(stores))
        elif action == "clear":
            stores[which].clear(np.array([row]))
            expected[which][row] = {}
        else:
            merge(stores[which], row, features | WIDE)
            expected[which][row] = expected[which].get(row, {}) | features | WIDE
            if action == "share":
                stores[1 - which].reserve(row + 1)
                stores[1 - which].sparse.spans[row] = stores[which].sparse.spans[row]
                expected[1 - which][row] = expected[which][row]
        assert [
            {row: store.get(row) for row in rows} for store, rows in zip(stores, expected, strict=True)
        ] == expected


def test_rewritten_and_cleared_rows_leave_nothing_behind():
    store = FeatureStore()
    for step in range(20_000):
        merge(store, 1, {"price": float(step), "note": f"secret {step}"})
    assert len(store.sparse.entries) < 5000
    store.clear(np.array([1]))
    state = dump_stores([store])
    assert (len(state["entries"]["value"]), state["names"]) == (0, [])


def test_encoded_rows_are_standardised_whatever_the_units():
    values = np.random.default_rng(0).normal(size=(200, 3))
    plain, scaled = (
        encode(fit_encoder(rows, 32), rows) for rows in (table(values), table(values * [1e9, 1, 1e-9] + 5))
    )
    np.testing.assert_allclose(plain, scaled, atol=1e-4)
    np.testing.assert_allclose(plain.mean(0), 0, atol=1e-9)
    assert np.square(plain).sum(1).mean() == pytest.approx(1)


def test_a_wild_value_neither_stretches_the_scale_nor_stands_out():
    values = np.random.default_rng(0).normal(size=(200, 1))
    wild = table(np.vstack([values, [[1e18]]]))
    encoded = encode(fit_encoder(wild, 32), wild)
    np.testing.assert_allclose(encoded[:-1], (values - values.mean()) / values.std(), atol=0.01)
    assert abs(encoded[-1, 0]) < 0.01


def test_many_columns_give_way_to_their_principal_components():
    random = np.random.default_rng(0)
    hidden = random.normal(size=(300, 2))
    rows = table(hidden @ random.normal(size=(2, 8)) + random.normal(0, 0.01, (300, 8)))
    encoded = encode(fit_encoder(rows, 2), rows)
    assert np.linalg.lstsq(encoded, hidden - hidden.mean(0))[1].max() < 0.001 * len(hidden)


def test_the_smooth_block_holds_a_curve_and_nothing_linear():
    prices = np.linspace(-2, 2, 100)[:, None]
    rows = table(prices)
    vectors = embed(fit_kernels(rows, np.random.default_rng(0)), rows, np.zeros(100))
    linear, smooth = vectors[:, :1], vectors[:, 1:] - vectors[:, 1:].mean(0)
    np.testing.assert_allclose(linear.T @ smooth, 0, atol=1e-3)
    peak = np.exp(-(prices[:, 0] ** 2))
    np.testing.assert_allclose(
        smooth @ np.linalg.lstsq(smooth, peak - peak.mean())[0], peak - peak.mean(), atol=0.05
    )


def test_rows_are_weighed_alike_over_a_base_in_full_and_as_a_matrix():
    random, keys = np.random.default_rng(0), np.arange(12)
    own = [np.flatnonzero(random.random(12) < share) for share in np.linspace(0.4, 1, 20)]
    entries = np.zeros(12 + sum(map(len, own)), ENTRY)
    entries["key"], entries["value"] = np.concatenate([keys, *own]), random.normal(size=len(entries))
    stops = 12 + np.cumsum(list(map(len, own)))
    spans = [(0, 12 * (row % 2), stop - len(own[row]), stop) for row, stop in enumerate(stops)]
    entries["value"][stops[1::2] - 1] = np.nan  # which removes the base's key
    layered = Sparse(np.array(spans, SPAN), entries)
    full = in_full(layered)
    columns = fit_columns(in_full(layered, keys[keys != 5]), Owners(keys, keys, np.zeros(12, bool)))
    weights = [np.stack([0 * columns.scales, columns.scales], 2) for _ in range(2)]
    for row, pull in enumerate(random.normal(size=20)):
        for sparse, taught in zip((layered, full), weights, strict=True):
            teach_weights(columns, taught, sparse, row, pull, 0.5)
    assert np.array_equal(*weights)
    for sparse in (layered, full):
        design = Job(lambda rows: design_of(columns, rows), sparse).advance(np.inf)
        sums = [weigh_row(columns, weights[0], sparse, row)[0] for row in range(20)]
        assert np.ptp(sums) > 0.1
        assert design.times(weights[0][..., MEAN].ravel()) == pytest.approx(sums)
        matrix = design.times(np.eye(22))
        assert design.transposed_times(np.eye(20)) == pytest.approx(matrix.T)
        assert design.times(np.eye(22), squared=True) == pytest.approx(matrix**2)
