"""What shards tell each other of popularity and links, without a broker."""

import json

import numpy as np
import pytest

from streampref import Learner
from streampref.kafka import biases
from streampref.kafka.biases import Exchange
from streampref.recommend import Recommender, sharing
from tests.recommend.shops import met


def taught(events, **options):
    learner = Learner(recommender=Recommender(**options))
    learner.process_many(events)
    return learner


def told(sender, hearer, since=0):
    hearer.recommender.add_digest(sender.recommender.take_digest(since))
    return hearer


def held(learner):
    """By id, each item's count and popularity, and each link's weight."""
    layout, found = learner.recommender._model.layout, {}
    arrays, ids = layout.arrays, layout.catalogue.ids
    for item, row in ids.rows.items():
        found[item], size, start = arrays.items[["count", "size", "start"]][row]
        found |= {(item, at): heat for at, heat in enumerate(arrays.popularity[row] / arrays.units)}
        found |= {(item, ids.ids[to]): weight for to, weight in arrays.links[start : start + size] if to}
    return found


def sessions(users=150):
    return [e for n in range(users) for e in met(f"user-{n}", *[("tea", "milk"), ("gin", "lime")][n % 2])]


def test_a_hearer_holds_what_the_sender_learned():
    rng = np.random.default_rng(0)
    events = [e for user in range(30) for e in met(user, *map(str, rng.permutation(7)[:4]))]
    events = [events[at] for at in rng.permutation(len(events))]
    events += met(None, "0", "1") + met(40, "2", kind="purchase") + met(40, "3", kind="hide") + met(40, "4")
    events.append({"type": "page", "user": 40, "shown": ["5", "6"], "clicked": ["6"]})
    sender = taught(events)
    hearer = held(told(sender, Learner()))
    # The sender's later links weigh up to (1 + 127 / 10,000)² as much as its first.
    assert hearer == pytest.approx(held(sender), rel=0.026)
    popularity = {key: value for key, value in held(sender).items() if not isinstance(key[-1], str)}
    assert {key: hearer[key] for key in popularity} == pytest.approx(popularity, rel=1e-4)


def test_stretches_add_up_and_what_was_heard_is_not_passed_on():
    sender, hearer = taught(met("ann", "a", "b")), Learner()
    told(sender, hearer)
    sender.process_many(met("ann", "c") + met("bob", "a"))
    found = held(told(sender, hearer, since=2))
    assert [found[key] for key in ("a", ("a", "b"), ("a", "c"))] == pytest.approx([2, 1, 0.5**0.5])
    assert hearer.recommender.take_digest(0).items == []


def test_items_only_heard_of_are_recommended_by_popularity_and_by_neighbours():
    hearer = taught([{"type": "item", "item": f"dull{n}"} for n in range(600)] + met("ann", "gin"))
    hearer.update_item("stale", available=False)
    told(taught(met(None, *[7] * 300, *["stale"] * 300) + sessions()), hearer)
    assert set(hearer.recommend("stranger", 5)) == {7, "tea", "milk", "gin", "lime"}
    assert hearer.recommend("ann", 1) == ["lime"]


def test_a_forgotten_user_is_in_no_later_digest():
    sender = taught(met("ann", "a", "b") + met("bob", "c"))
    sender.forget_user("ann")
    assert sender.recommender.take_digest(0).items == ["c"]


def test_heard_items_evict_none_and_leave_no_link_when_they_go():
    hearer = told(taught(met("bob", "a", "b", "c", "d")), taught(met("ann", "own"), max_items=3))
    assert hearer.recommender.counts()["items"] == 3 and held(hearer)["own"] == 1
    hearer.process_many(met(None, "x", "y", "z"))
    assert {key for key in held(hearer) if isinstance(key, str) or not isinstance(key[1], int)} == set("xyz")


def test_a_message_names_no_user_and_counts_once_after_restarts():
    sender, hearer, ears = taught(sessions()), Learner(), Exchange()
    (first,) = Exchange().tell(sender)
    assert b"user" not in first
    for _ in range(2):
        ears.hear("1", first, hearer)
    assert held(hearer)["tea"] == 75
    sender.process_many([event | {"user": "new " + event["user"]} for event in sessions()])
    (longer,) = Exchange().tell(sender)  # from a checkpoint before the first was sent
    ears.hear("1", longer, hearer)
    assert held(hearer)["tea"] == pytest.approx(150)
    assert Exchange.starting(0, sender).tell(sender) == []


def test_a_message_is_bounded_and_keeps_the_strongest(monkeypatch):
    sender = taught(sessions() + [e for n in range(300) for e in met(f"rare-{n // 3}", f"odd{n}")])
    monkeypatch.setattr(biases, "_MOST_BYTES", 1000)
    (value,) = Exchange().tell(sender)
    Exchange().hear("1", value, hearer := Learner())
    assert len(value) <= 1000 and held(hearer)["tea", "milk"] == 75
    monkeypatch.setattr(sharing, "MOST_ITEMS", 4)
    monkeypatch.setattr(sharing, "MOST_LINKS", 1)
    digest = sender.recommender.take_digest(0)
    assert (set(digest.items), digest.pairs["weight"].tolist()) == ({"tea", "milk", "gin", "lime"}, [75])


@pytest.mark.parametrize(
    "change",
    [
        {"items": ["tea"]},
        {"items": ["", "b", "c", "d"]},
        {"sums": "////" * 32},
        {"pairs": "//8AAAAAgD8="},
        {"pairs": "AA=="},
        {"stop": 0},
    ],
    ids=["too few items", "a bad id", "not numbers", "a link to nothing", "cut short", "no stretch"],
)
def test_a_damaged_message_changes_nothing(change):
    (value,) = Exchange().tell(taught(sessions()))
    hearer = taught(met("ann", "tea"))
    before = held(hearer)
    Exchange().hear("1", json.dumps(json.loads(value) | change).encode(), hearer)
    assert held(hearer) == before
