"""Items and their variants, against plain dicts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streampref import EventError
from streampref.items.catalogue import Catalogue
from streampref.items.names import entries_of
from streampref.items.store import in_full, take
from tests.items.catalogues import shown, update

features = st.dictionaries(st.sampled_from("xyz"), st.sampled_from([None, 1.0, 2.5, "red"]), max_size=3)
values = st.sampled_from([None, 1.0, 2.5, "red", "blue", (), ("a", "b"), ("b",), (1.0, 2.0), (3.0,)])


def filled(features):
    return {name: value for name, value in features.items() if value not in (None, ())}


def current(catalogue, item):
    return catalogue.features.get(catalogue.peek(catalogue.check(item))[1])


@given(st.lists(st.tuples(st.sampled_from([1, "1", "b"]), features), max_size=30))
def test_updates_merge_as_dicts_do(updates):
    catalogue, expected = Catalogue(1000), {}
    for item, given_features in updates:
        update(catalogue, item, given_features, None, 0)
        merged = expected.get(str(item), {}) | given_features
        expected[str(item)] = {name: value for name, value in merged.items() if value is not None}
        assert {item: current(catalogue, item) for item in expected} == expected


@given(
    st.lists(
        st.tuples(st.booleans(), st.dictionaries(st.sampled_from("wxyz"), values, max_size=2)), min_size=20
    )
)
def test_variants_that_share_a_base_match_dicts(script):
    catalogue, now = Catalogue(1000), {"vector": tuple(np.arange(40.0).tolist())}
    update(catalogue, "eel", now, None, 0)
    past = {}
    for lasting, given_features in script:
        if lasting:
            update(catalogue, "eel", given_features, None, 0)
            added = filled({name: value for name, value in given_features.items() if name not in now})
            past = {variant: added | old for variant, old in past.items()}
            now = filled(now | given_features)
        else:
            item = catalogue.check({"id": "eel", **given_features})
            expected = filled(now | item.features)
            assert catalogue.peek(item)[2].tolist() == entries_of(expected).tolist()
            assert past.setdefault(shown(catalogue, {"id": "eel", **given_features}), expected) == expected
        assert {variant: catalogue.features.get(variant) for variant in past} == past
    assert current(catalogue, "eel") == now
    sparse = catalogue.features.sparse.of(np.array(list(past), int))
    walked = in_full(take(sparse, np.arange(len(past)))).entries.tolist()
    assert walked == [entry for one in past.values() for entry in entries_of(one).tolist()]


def test_a_new_feature_describes_the_past_and_a_changed_one_does_not():
    catalogue = Catalogue(100)
    update(catalogue, "eel", {"price": 2.0}, None, 0)
    before = shown(catalogue, "eel")
    update(catalogue, "eel", {"price": 3.0, "fresh": 1.0}, None, 1)
    assert catalogue.features.get(before) == {"price": 2.0, "fresh": 1.0}
    assert current(catalogue, "eel") == {"price": 3.0, "fresh": 1.0}


def test_what_is_shown_lies_over_a_described_item_for_that_event_alone():
    catalogue = Catalogue(100)
    update(catalogue, "eel", {"price": 2.0, "fresh": 1.0}, None, 0)
    variant = shown(catalogue, {"id": "eel", "price": 1})
    assert catalogue.features.get(variant) == {"price": 1.0, "fresh": 1.0}
    assert current(catalogue, "eel") == {"price": 2.0, "fresh": 1.0}
    assert shown(catalogue, {"price": 1.0, "id": "eel"}) == variant


def test_an_undescribed_item_is_as_last_shown_without_its_controls():
    catalogue = Catalogue(100, categorical=frozenset(["size"]), controls=frozenset(["place"]))
    shown(catalogue, {"id": "eel", "size": 3, "place": 1})
    assert current(catalogue, "eel") == {"size": "3"}


def test_only_available_items_with_an_id_are_offered():
    catalogue = Catalogue(100, pool_unnamed=True)
    for item in ("eel", {"id": "egg", "price": 1}, {"price": 2}, "tuna"):
        shown(catalogue, item)
    update(catalogue, "tuna", {}, False, 0)
    assert [catalogue.ids.ids[row] for row in catalogue.offered()] == ["eel", "egg"]


def test_looking_at_an_item_stores_nothing():
    catalogue = Catalogue(100)
    item_row, variant, entries = catalogue.peek(catalogue.check({"id": "eel", "price": 2}))
    assert (item_row, variant, entries["value"].tolist(), len(catalogue.ids)) == (0, 0, [2.0], 0)


def test_an_idle_item_goes_with_all_its_variants_unless_it_is_spared():
    catalogue = Catalogue(5)
    old = [shown(catalogue, {"id": "old", "price": price}) for price in (1, 2)]
    shown(catalogue, "idle", 1), shown(catalogue, "new", 2)
    assert catalogue.retire_items(np.array([1, *old])).tolist() == [catalogue.ids.find("idle")]
    assert catalogue.retire_items(np.array([0])).tolist() == [1, *old]


@pytest.mark.parametrize("item", [{}, {"id": None}, {"price": None}, "", 1.5, {"id": ["eel"]}])
def test_what_is_no_item_is_refused(item):
    with pytest.raises(EventError):
        Catalogue(100).check(item)
