import random

import numpy as np
import pytest

from streampref import EventError
from tests.recommend.shops import KINDS, kinds_of, loyal, met, shoes, stocked, taught


def test_items_that_the_same_people_meet_are_alike_and_a_best_seller_is_not_like_everything():
    events = loyal(users=150)
    for user in range(150):
        events.insert(5 * user, met(f"user-{user}", "bag")[0])
    learner = taught(events)
    for kind in KINDS:
        alike = learner.similar(f"{kind}-0", 6)
        assert len(alike) == 6 and kinds_of(alike) == {kind} and f"{kind}-0" not in alike


def test_features_alone_give_the_nearest_of_the_same_kind():
    learner = taught(stocked(shoes()))
    assert learner.similar("boots-0", 3) == ["boots-1", "boots-2", "boots-3"]
    assert learner.similar({"kind": "sandals", "price": 102}, 2) == ["sandals-9", "sandals-8"]
    learner.update_item("boots-1", available=False)
    assert learner.similar("boots-0", 1) == ["boots-2"]
    assert learner.similar("boots-0", 1, where={"kind": "trainers"}) == ["trainers-0"]


def test_an_item_that_nobody_has_met_has_its_like_and_is_the_like_of_others():
    new = {f"clogs-{n}": {"kind": "clogs", "price": 60} for n in range(2)}
    learner = taught(stocked(shoes()), loyal(), stocked(new | {"boots-new": {"kind": "boots", "price": 60}}))
    assert learner.similar("clogs-0", 1) == ["clogs-1"]
    assert kinds_of(learner.similar("boots-new", 5)) == {"boots"}
    assert "boots-new" in learner.similar("boots-3", 10)


def test_a_rare_tag_counts_for_more_than_a_common_one():
    products = {n: {"tags": ["common", f"own-{n}"]} for n in range(20)}
    products |= {"this": {"tags": ["common", "rare"]}, "that": {"tags": ["rare", "other"]}}
    assert taught(stocked(products)).similar("this", 1) == ["that"]


def test_embeddings_are_ordered_by_their_cosine():
    vectors = np.random.default_rng(0).normal(size=(40, 6))
    learner = taught(stocked({n: {"text": vector.tolist()} for n, vector in enumerate(vectors)}))
    cosines = vectors @ vectors[0] / np.linalg.norm(vectors, axis=1)
    assert learner.similar(0, 8) == np.argsort(-cosines)[1:9].tolist()


def test_each_of_two_embeddings_counts_whatever_its_unit():
    vectors = np.random.default_rng(0).normal(size=(2, 40, 6))
    vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
    products = {
        n: {"text": vectors[0, n].tolist(), "photo": (50 * vectors[1, n]).tolist()} for n in range(40)
    }
    cosines = np.einsum("eij,ej->i", vectors, vectors[:, 0])
    assert taught(stocked(products)).similar(0, 8) == np.argsort(-cosines)[1:9].tolist()


def test_behaviour_that_is_only_chance_leaves_the_order_to_the_features():
    draw = random.Random(0)
    events = [met(draw.randrange(1000), draw.choice(list(shoes())))[0] for _ in range(3000)]
    learner = taught(stocked(shoes()), events)
    assert (
        np.mean([kinds_of([item, *learner.similar(item, 3)]) == kinds_of([item]) for item in shoes()]) > 0.8
    )


def test_scores_fall_from_at_most_one_and_nothing_in_common_is_no_likeness():
    learner = taught(stocked(shoes()), loyal(), met("hermit", "lamp"))
    scores = [score for _, score in learner.similar("boots-0", 99, scores=True)]
    assert scores == sorted(scores, reverse=True) and 0 < scores[-1] < scores[0] <= 1
    assert learner.similar("lamp") == [] == learner.similar("boots-0", 0)


def test_items_that_only_choices_have_shown_are_found():
    a, b, c = ({"id": item, **shoes()[item]} for item in ("boots-0", "boots-1", "sandals-5"))
    learner = taught({"type": "choice", "user": "ann", "a": a, "b": other, "choice": "a"} for other in (b, c))
    assert learner.similar("boots-0", 1) == ["boots-1"]


def test_an_unknown_item_without_features_is_refused():
    with pytest.raises(EventError, match="'clogs' is not known"):
        taught(loyal(3)).similar("clogs")
