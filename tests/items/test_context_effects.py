"""The tables of a context's effects stay bounded, and keep what matters when they are full."""

from types import MappingProxyType

import numpy as np
import pytest

from streampref import EventError
from streampref.items.catalogue import Catalogue
from streampref.items.context import ContextEffects, check_context, words_in
from streampref.items.context_kernels import Located, teach
from streampref.items.context_tables import MOST_COLUMNS, SETS
from streampref.items.names import entries_of
from streampref.items.store import sparse_of


def test_a_flood_of_items_and_names_leaves_a_common_effect_and_lets_a_new_one_in():
    draw, catalogue, sparse = np.random.default_rng(0), Catalogue(2), sparse_of([entries_of({})])
    effects = ContextEffects(catalogue)

    def shift(context, item_row):
        return effects.shifts(
            check_context(context, catalogue), sparse, np.zeros(1, int), np.array([item_row])
        )[0, 0]

    for now in range(4000):
        # All these rows fall in one set. The common item, and the name that matters, both come late.
        late, sign = now >= 1000, draw.choice([-1, 1])
        item_row = 1 if late and now % 2 else 1 + SETS * int(draw.integers(1, 500))
        context = {f"n{now // 4}": "x"} | ({"side": "lr"[int(sign > 0)]} if late else {})
        error = sign * (item_row == 1) + draw.normal() - shift(context, item_row)
        words, items = (
            words_in([check_context(context, catalogue)]),
            Located(sparse, *np.array([[0], [item_row]])),
        )
        answer = items, np.array([error]), np.ones(1), 1.0, now, now + 1
        effects.with_room(len(context), now % 7).call(teach, words, now % 7, *answer)
    assert [shift({"side": side}, 1) for side in "lr"] == pytest.approx([-1, 1], abs=0.15)
    state = effects.to_state()
    assert state["sites"].shape == (5, 2, MOST_COLUMNS)
    state["lookup"] = state["lookup"] * 9
    with pytest.raises(ValueError, match="context"):
        effects.restore(state)


@pytest.mark.parametrize("categorical", [frozenset(), frozenset({"hour"})])
def test_a_context_like_an_earlier_one_is_checked_and_hashed_as_if_it_were_the_first(categorical):
    catalogue = Catalogue(2, categorical)
    for hour in (3, 4.5, 3, True, "3", None, [1.0], 0, 1e305):
        given = {"device": "phone", "hour": hour}
        quick, plain = (check_context(one, catalogue) for one in (given, MappingProxyType(given)))
        assert quick == plain
        assert quick.packed == plain.packed
    for hour in (np.nan, -np.inf, 10**400):
        with pytest.raises(EventError, match="finite"):
            check_context({"device": "phone", "hour": hour}, catalogue)
