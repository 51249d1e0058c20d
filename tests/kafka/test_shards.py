import json
import re
import signal
import threading
import zlib
from collections import Counter

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.partitioner import murmur2

from streampref import SourceError, StateError
from streampref.events import ItemUpdate
from streampref.kafka import biases, clients
from streampref.kafka.catalogue import key as catalogue_key
from streampref.kafka.group import share_out
from streampref.simulation import simulate
from streampref.snapshot import Routing
from streampref.snapshot.routing import message_key
from tests.kafka.site import QUICK, learned, mixed, ratings, wait_for


def item(name, **fields):
    return {"type": "item", "item": name} | fields


def by_shard(stream, routing):
    return [[e for e in stream if routing.shard_of(e["user"]) == shard] for shard in range(routing.shards)]


@given(st.integers(1, 12), st.dictionaries(st.text(max_size=2), st.lists(st.integers(0, 12)), min_size=1))
def test_shards_are_shared_out_whole_evenly_and_stably(shards, held):
    shares = share_out(shards, held)
    assert sorted(shard for share in shares.values() for shard in share) == list(range(shards))
    sizes = [len(shares[member]) for member in held]
    assert max(sizes) - min(sizes) <= 1
    joined = share_out(shards, shares | {"newcomer": []})
    assert all(set(joined[member]) <= set(share) for member, share in shares.items())


def test_three_workers_one_killed_and_one_added_learn_each_event_once(site):
    site.create(4)
    stream = [event for event in mixed(9000) if event["type"] in ("choice", "rating", "pick", "ranking")]
    options = ["--shards", 4, "--checkpoint-events", 300, "--checkpoint-seconds", 1, "--independent-shards"]
    workers = [site.worker(*options) for _ in range(3)]
    wait_for(lambda: sorted(map(len, site.assignments())) == [1, 1, 2])
    sender = threading.Thread(target=site.send, args=[stream], kwargs={"rate": 1000})
    sender.start()
    site.wait_until_saved(1000)
    workers.pop(0).kill()
    wait_for(lambda: sorted(map(len, site.assignments())) == [2, 2])
    workers.append(site.worker(*options))
    wait_for(lambda: "continues from" in workers[-1].log)
    sender.join()
    site.wait_until_saved(len(stream))
    for worker in workers:
        worker.terminate()
    checkpoints = site.state.read()
    parts = by_shard(stream, checkpoints[0].routing)
    assert [c.learner.summary() for c in checkpoints] == [learned(part).summary() for part in parts]
    inspected = json.loads(site.command("inspect", "--state", site.state.path, "--json").succeed().output)
    assert inspected["events"] == len(stream)


def test_a_frozen_worker_that_wakes_after_a_takeover_does_no_harm(site):
    site.create(2)
    stream = ratings(6000)
    options = ["--shards", 2, "--independent-shards", "--checkpoint-events", 100, "--checkpoint-seconds", 0.1]
    frozen, other = site.worker(*options), site.worker(*options)
    wait_for(lambda: site.assignments() == [[0], [1]])
    site.send(stream[:2000])
    frozen.signal(signal.SIGSTOP)
    site.send(stream[2000:4000])
    site.wait_until_saved(4000)
    frozen.signal(signal.SIGCONT)
    site.send(stream[4000:])
    wait_for(lambda: site.assignments() == [[0], [1]])
    site.wait_until_saved(6000)
    frozen.terminate()
    other.terminate()
    parts = by_shard(stream, Routing.of_topic(2, 2))
    assert [c.learner.summary() for c in site.state.read()] == [learned(part).summary() for part in parts]


@pytest.mark.parametrize("directly", [True, False], ids=["in the catalogue topic", "in the stream"])
def test_every_shard_learns_each_item_and_one_counts_it(site, directly):
    catalogue = f"{site.group}.catalogue"
    stream = [*(item(f"new{n}", features={"price": n}) for n in range(9)), item("new0", available=False)]
    site.send([*stream, *ratings(100)], partitions=6, catalogue_topic=catalogue if directly else None)
    for _ in range(2):
        assert site.consume(shards=3, until_idle=0.3)["events"] == 110
    for checkpoint in site.state.read():
        offered = {name for name in checkpoint.learner.choices.items() if name.startswith("new")}
        assert offered == {f"new{n}" for n in range(1, 9)}
    assert len(site.read(catalogue)) == 10


def test_an_update_forwarded_again_does_not_undo_a_later_one(site):
    catalogue = f"{site.group}.catalogue"
    site.send([item("eel"), item("egg"), item("eel", available=False)], partitions=2)
    site.consume(shards=2, until_idle=0.3)
    site.send_raw(
        [*(value for value in site.read(catalogue) if "available" not in value), b"?"], topic=catalogue
    )
    assert site.consume(shards=2)["rejected"] == 1
    assert [list(checkpoint.learner.choices.items()) for checkpoint in site.state.read()] == [["egg"]] * 2


def test_shared_biases_help_and_a_repeated_report_counts_once(site):
    catalogue = f"{site.group}.catalogue"  # forwarded features would reach each shard at a time of chance
    stream = simulate("ratings", events=16_000, users=400, items=2000, seed=0)
    site.send(stream, partitions=4, catalogue_topic=catalogue)
    small_steps = {
        "shards": 4,
        "catalogue_topic": catalogue,
        "client": QUICK | {"max_partition_fetch_bytes": 1},
    }
    apart = {"group": f"{site.group}-apart", "state": site.folder / "apart", "independent_shards": True}
    shared, alone = site.consume(**small_steps, until_idle=0.3), site.consume(**small_steps, **apart)
    assert shared["events"] == alone["events"] == 16_000
    assert shared["ratings"]["rmse"] < alone["ratings"]["rmse"]

    def predictions():
        return site.state.read()[0].learner.ratings.complete([None], [f"i{n}" for n in range(2000)]).tolist()

    before = predictions()
    last = [report for report in site.read(catalogue) if "means" in report][-1]
    for stop, changes in [(1000, False), (10**6, True)]:
        report = last | {"start": 0, "stop": stop}
        site.send_raw([report], biases.key(site.group, 1), topic=catalogue)
        site.consume(shards=4)
        assert (predictions() != before) == changes


def test_shards_learn_clicks_and_recommend_what_only_another_has_seen(site):
    routing, catalogue = Routing.of_topic(2, 2), f"{site.group}.catalogue"
    names = [f"user-{n}" for n in range(400)]
    (ann, *_), others = ([name for name in names if routing.shard_of(name) == shard] for shard in (0, 1))
    stream = [{"type": "interaction", "user": ann, "item": "gin"}]
    for user in others:
        stream.append({"type": "interaction", "user": user, "item": "gin", "kind": "purchase"})
        stream.append({"type": "page", "user": user, "shown": ["tea", "lime"], "clicked": ["lime"]})
    site.send(stream, partitions=2, catalogue_topic=catalogue)
    apart = {"group": f"{site.group}-apart", "state": site.folder / "apart", "independent_shards": True}
    site.consume(shards=2, catalogue_topic=catalogue, **apart)
    assert site.read(catalogue) == []

    def heard():
        summary = site.consume(shards=2, until_idle=0.3)
        assert (summary["interactions"]["n"], summary["pages"]["n"]) == (len(others) + 1, len(others))
        return site.state.read()[0].learner.recommend(ann, scores=True)

    before = heard()
    assert [name for name, _ in before] == ["lime"]
    site.send_raw(site.read(catalogue), biases.key(site.group, 1), topic=catalogue)
    assert heard() == before


def test_forget_reaches_the_user_s_shard_and_a_merge_across_shards_is_refused(site):
    routing = Routing.of_topic(2, 3)
    names = [f"user-{n}!" for n in range(30)]
    (ann, near, gone, *_), (far, *_) = (
        [n for n in names if routing.shard_of(n) == shard] for shard in (0, 1)
    )
    stream = [event | {"user": user} for user in (ann, near, gone, far) for event in ratings(3)]
    stream += [{"type": "merge", "old": old, "user": ann} for old in (near, far)]
    site.send([*stream, {"type": "forget", "user": gone}], partitions=3)
    assert site.consume(shards=2)["rejected"] == 1
    files = [checkpoint.path.read_bytes() for checkpoint in site.state.read()]
    assert [[name for name in names if name.encode() in file] for file in files] == [[ann], [far]]
    (letter,) = site.read(f"{site.topic}.dead-letters")
    assert "is in shard 1" in letter["reason"]


def test_queries_go_to_the_user_s_shard(site):
    site.send(ratings(200), partitions=4)
    consumer = site.consumer(shards=2)
    consumer.run()
    counts = Counter(Routing(2, 2).shard_of(event["user"]) for event in ratings(200))
    for user in ("u1", "u2", "u3", "u4"):
        with consumer.reading(user) as learner:
            assert learner.events == counts[Routing(2, 2).shard_of(user)]


@given(st.lists(st.text(max_size=12) | st.integers()), st.integers(1, 1000))
def test_users_are_hashed_as_kafka_hashes_keys(users, shards):
    expected = [(murmur2(message_key(user)) & 0x7FFFFFFF) % shards for user in users]
    assert Routing(shards, shards).shards_of(users).tolist() == expected


def test_events_placed_by_librdkafka_s_default_partitioner_stop_it(site):
    """That takes the key's CRC-32. It agrees with murmur2 on some users, and these come first."""
    site.create(2)
    routing = Routing(2, 2)

    def is_stray(event):
        return zlib.crc32(event["user"].encode()) % 2 != routing.shard_of(event["user"])

    stream = sorted(ratings(200), key=is_stray)
    site.send_placed([(zlib.crc32(event["user"].encode()) % 2, 0, event) for event in stream])
    with pytest.raises(SourceError, match=r"wrong partition.*murmur2_random.*--max-reject-share 1"):
        site.consume(shards=2)
    strays = sum(map(is_stray, stream))
    summary = site.consume(shards=2, max_reject_share=1)
    assert (summary["events"], summary["rejected"]) == (200 - strays, strays)
    for number, checkpoint in enumerate(site.state.read()):
        users = {event["user"] for event in stream if checkpoint.learner.ratings.answers_of(event["user"])}
        assert set(map(routing.shard_of, users)) == {number}


def test_compaction_keeps_an_availability_that_no_later_update_sets(site):
    topic = f"{site.group}.catalogue"
    eager = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    site.create(topic=topic, **eager)
    site.create(2)
    hidden = [item("eel", features={"price": 1}, available=False)]
    repriced = [item(name, features={"price": price}) for name in ("eel", "egg") for price in (2, 3)]
    site.send(hidden + repriced, catalogue_topic=topic)

    def compacted():
        site.send([item("egg")], catalogue_topic=topic)
        return not any(value.get("features") == {"price": 2} for value in site.read(topic))

    wait_for(compacted, pause=0.2)
    site.consume(shards=2)
    assert [list(checkpoint.learner.choices.items()) for checkpoint in site.state.read()] == [["egg"]] * 2


def test_an_update_without_availability_never_has_the_key_of_one_from_release_0_1():
    """That release keyed an update by its item and its features' names, whether or not it hid the item."""
    assert catalogue_key(ItemUpdate(item="eel", features={"price": 1})) != b"eel/%08x" % zlib.crc32(
        b'["price"]'
    )


def test_item_updates_reach_every_shard_after_offsets_have_gone_back(site, monkeypatch):
    monkeypatch.setitem(clients._COMMON, "api_version", (2, 7))  # no topic id tells the two topics apart
    site.send([item("egg"), *[item("eel")] * 3], partitions=2)
    site.consume(shards=2)
    site.delete()
    site.send([item("eel", available=False)], partitions=2)
    site.consume(shards=2, accept_gap=True)
    assert [list(checkpoint.learner.choices.items()) for checkpoint in site.state.read()] == [["egg"]] * 2


def test_changing_shards_or_partitions_works_or_is_refused(site):
    site.send(ratings(100), partitions=2)
    with pytest.raises(SourceError, match="too few for 3 shards"):
        site.consume(shards=3)
    site.consume(shards=2)
    with pytest.raises(StateError, match=r"has 2 shard.*not 1.*new --state folder"):
        site.consume()
    site.add_partitions(4)
    site.send(ratings(100))
    assert site.consume(shards=2)["events"] == 200
    users = [checkpoint.learner.ratings.counts()["users"] for checkpoint in site.state.read()]
    assert sum(users) == len({event["user"] for event in ratings(100)})
    site.add_partitions(5)
    with pytest.raises(StateError, match=r"moves users between shards.*new --state folder"):
        site.consume(shards=2)


def test_serve_and_a_live_worker_answer_from_the_user_s_shard(site):
    def answers(process):
        url = wait_for(lambda: re.search(r"Serving on (\S+)", process.log))[1]
        with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            wait_for(lambda: client.get("/health").is_success)
            return [client.get("/predict", params={"user": user, "item": "i1"}).json() for user in users]

    users = ["u1", "u2", "u3", "u4"]
    site.send(ratings(600), partitions=2)
    worker = site.worker("--shards", 2, "--http", 0, "--checkpoint-seconds", 0.1)
    site.wait_until_saved(600)
    live = answers(worker)
    worker.terminate()
    assert answers(site.command("serve", "--state", site.state.path, "--http", 0)) == live
    checkpoints = site.state.read()
    for user, answer in zip(users, live, strict=True):
        rater = checkpoints[checkpoints[0].routing.shard_of(user)].learner.ratings
        assert answer["rating"] == rater.predict_one({"user": user, "item": "i1"})
