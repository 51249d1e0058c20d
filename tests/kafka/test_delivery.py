import json
import logging
import threading
from datetime import UTC, datetime

import pytest
from kafka import TopicPartition

from streampref import Learner, SourceError, StateError, events
from streampref.core.limits import MAX_EVENT_BYTES
from streampref.kafka.letters import TEXT_BYTES
from streampref.snapshot import Routing
from tests.kafka.broker import PASSWORD, USER
from tests.kafka.site import QUICK, learned, mixed, ratings, wait_for


@pytest.mark.parametrize(
    "files", [["sushi-b/choices.csv", "--items", "sushi-b/items.csv"], ["ml-100k/ratings.csv"]], ids=str
)
def test_one_partition_gives_the_scores_of_replay(site, data, files, tmp_path):
    files = [name if name.startswith("--") else data / name for name in files]
    site.command(
        "produce", *files, "--bootstrap-servers", site.broker.address, "--topic", site.topic
    ).succeed()
    consumed = json.loads(site.worker("--until-idle", 0, "--json").succeed().output)
    replayed = json.loads(
        site.command("replay", *files, "--state", tmp_path / "replayed", "--json").succeed().output
    )
    assert consumed.pop("events_per_second") > 0
    assert consumed["events"] >= 50_000
    assert consumed == {part: replayed[part] for part in consumed}


def test_the_callback_and_the_predictions_topic_get_each_prediction(site):
    stream, seen = mixed(1500), []
    site.send(stream)
    summary = site.consume(callback=lambda *pair: seen.append(pair), predictions_topic=f"{site.topic}-out")
    direct = Learner()
    predictions = direct.process_many(stream)
    assert summary == direct.summary()
    assert seen == list(zip(map(events.parse, stream), predictions, strict=True))
    sent = [(m["offset"], events.parse(m["event"]), m["prediction"]) for m in site.read(f"{site.topic}-out")]
    assert sent == [(offset, *pair) for offset, pair in enumerate(seen) if pair[1] is not None]


def test_a_failing_callback_loses_nothing(site):
    def callback(event, prediction):
        seen.append(event)
        if len(seen) == 250:
            raise KeyError("the caller's own")

    seen = []
    site.send(ratings(400))
    consumer = site.consumer(callback=callback, checkpoint_events=100)
    with pytest.raises(KeyError):
        consumer.run()
    assert site.saved_events() == 200
    consumer.run()
    assert site.consume() == learned(ratings(400)).summary()


def test_each_codec_tombstones_and_aborted_transactions(site):
    site.create()
    for number, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        site.send_raw([None, *ratings(100, 100 * number), None], compression_type=codec)
    with site.producer(transactional_id=site.topic) as producer:
        producer.init_transactions()
        for start, end in [(0, producer.abort_transaction), (500, producer.commit_transaction)] * 2:
            producer.begin_transaction()
            for event in ratings(50, start):
                producer.send(site.topic, json.dumps(event).encode(), headers=[("trace", b"7")])
            producer.flush()
            end()
    assert site.consume(until_idle=0.5) == learned(ratings(550) + ratings(50, 500)).summary()
    end = 5 * 102 + 4 * 51  # each transaction ends with a marker
    assert site.state.newest().sources["kafka"]["topics"][site.topic]["offsets"] == [end]
    committed = site.admin.list_group_offsets(site.group)[site.group]
    assert committed[TopicPartition(site.topic, 0)].offset == end


def test_bad_messages_become_dead_letters_and_the_stream_goes_on(site):
    site.create(**{"max.message.bytes": str(3 * MAX_EVENT_BYTES)})
    bad = {
        b"\xff\x00 not JSON": "not valid JSON",
        b"": "not valid JSON",
        b'{"type": "click"}': "click",
        b'{"type": "choice", "a": "eel", "b": "eel", "choice": "a"}': "the same item",
        b"\x01" * 2 * MAX_EVENT_BYTES: "larger than",
    }
    site.send_raw([*ratings(10), *bad, *ratings(10, 10)], max_request_size=3 * MAX_EVENT_BYTES)
    assert site.consume() == learned(ratings(20)).summary() | {"rejected": 5}
    *letters, last = site.read(f"{site.topic}.dead-letters")
    assert last["part"][:2] == [8, 8]
    letters = letters[:-6]  # the large message's other parts
    assert [(m["topic"], m["partition"], m["offset"]) for m in letters] == [
        (site.topic, 0, n) for n in range(10, 15)
    ]
    assert all(reason in letter["reason"] for reason, letter in zip(bad.values(), letters, strict=True))
    assert [letter["truncated"] for letter in letters] == [False] * 4 + [True]
    assert (letters[2]["value"], len(letters[4]["value"])) == ('{"type": "click"}', TEXT_BYTES)


def test_no_checkpoint_passes_a_dead_letter_that_was_not_delivered(site):
    site.create(topic=f"{site.topic}.dead-letters", **{"max.message.bytes": "100"})
    site.send_raw([*ratings(10), b"bad" * 100])
    with pytest.raises(SourceError, match=r"max\.message\.bytes"):
        site.consume()
    assert site.saved_events() == 0


@pytest.mark.parametrize("count", [60, 3000])
def test_a_stream_of_rejects_stops_the_consumer(site, count):
    site.send_raw([b"user,item,rating"] * count)
    with pytest.raises(SourceError, match=r"were rejected.*not valid JSON.*--transform.*--max-reject-share"):
        site.consume()
    assert site.state.newest().learner.rejected == 0
    assert site.consume(max_reject_share=1) == {"events": 0, "rejected": count}


def test_a_transform_gives_none_one_or_several(site):
    def transform(message):
        stars, user = json.loads(message)["stars"], message.key.decode()
        mapped = [{"type": "rating", "user": user, "item": item, "rating": n} for item, n in stars.items()]
        return None if not mapped else mapped[0] if len(mapped) == 1 else iter(mapped)

    seen = []
    site.send_raw(
        [{"stars": {}}, {"stars": {"a": 1}}, {"other": 0}, {"stars": {"b": 2, "c": "?", "d": 4}}], b"ann"
    )
    summary = site.consume(
        transform=transform, callback=lambda event, _: seen.append((event.user, event.item))
    )
    assert (seen, summary["rejected"]) == ([("ann", "a"), ("ann", "b"), ("ann", "d")], 2)
    letters = site.read(f"{site.topic}.dead-letters")
    assert [letter["offset"] for letter in letters] == [2, 3]
    assert "KeyError('stars')" in letters[0]["reason"]


def test_pages_interactions_and_contexts_are_routed_reported_and_refused_like_the_rest(site):
    seen = {"type": "interaction", "user": "ann", "item": "eel"}
    page = {"type": "page", "user": "ann", "shown": ["eel", "egg"], "clicked": ["egg"]}
    good = [seen, page, *(one | {"context": {"device": "phone"}} for one in (seen, page, *ratings(1)))]
    good[-1]["user"], bad = "ann", [page | {"clicked": ["tuna"]}, seen | {"context": {"device": {}}}]
    home, called = Routing(2, 2).shard_of("ann"), []
    site.create(2)
    site.send_placed([*((home, 0, one) for one in good + bad), *((1 - home, 0, one) for one in good)])
    options = {"shards": 2, "max_reject_share": 1, "predictions_topic": f"{site.topic}.predictions"}
    summary = site.consume(callback=lambda _, prediction: called.append(prediction), **options)
    assert summary == learned(good).summary() | {"rejected": 7}
    assert called == Learner().process_many(good)
    sent = [(one["event"], one["prediction"]) for one in site.read(options["predictions_topic"])]
    assert sent == [(good[at], called[at]) for at in (1, 3, 4)]
    assert sum("home" in letter for letter in site.read(f"{site.topic}.dead-letters")) == 5


def test_topics_and_partitions_can_be_added(site):
    site.send(ratings(100), partitions=2)
    assert site.consume()["events"] == 100
    site.add_partitions(5)
    site.send(ratings(100))
    site.send(ratings(30), f"{site.topic}-more")
    assert site.consume(topics=[site.topic, f"{site.topic}-more"])["events"] == 230


def test_a_state_built_from_files_carries_on(site):
    stream, file = ratings(300), site.folder / "events.jsonl"
    file.write_text("".join(json.dumps(event) + "\n" for event in stream[:200]))
    site.command("replay", file, "--state", site.state.path).succeed()
    site.send(stream[:200])
    boundary = datetime.now(UTC).isoformat()
    site.send(stream[200:])
    with pytest.raises(StateError, match=r"built from files.*--start-from"):
        site.consume()
    assert site.consume(start_from=boundary)["events"] == 300
    assert site.consume(start_from="earliest")["events"] == 300
    site.command("replay", file, "--state", site.state.path).succeed()
    assert site.consume()["events"] == 300


@pytest.mark.parametrize("start", ["latest", "2200-01-01"])
def test_a_late_start_is_fixed_at_once(site, start):
    site.send(ratings(40))
    assert site.consume(start_from=start)["events"] == 0
    site.send(ratings(5))
    assert site.consume(start_from=start)["events"] == 5


def test_queries_see_whole_updates_while_it_learns(site):
    site.send(ratings(20_000))
    consumer, counts = site.consumer(until_idle=None), set()
    assert not consumer.status()["healthy"]
    thread = threading.Thread(target=consumer.run)
    thread.start()
    try:
        wait_for(lambda: consumer.status()["shards"], pause=0.001)

        def caught_up():
            with consumer.reading("u1") as learner:
                summary = learner.summary()
            assert summary["events"] == summary.get("ratings", {"n": 0})["n"]
            counts.add(summary["events"])
            return summary["events"] == 20_000

        wait_for(caught_up, pause=0.001)
        wait_for(lambda: consumer.status()["lag"] == 0)
        assert consumer.status()["healthy"]
    finally:
        consumer.stop()
        thread.join()
    assert len(counts) > 2
    assert site.saved_events() == 20_000


def test_sasl_plain_over_tls_and_its_secret_stays_secret(site, caplog):
    def consume(**changes):
        client = QUICK | {"security_protocol": "SASL_SSL", "ssl_cafile": str(site.broker.certificate)}
        client |= {"sasl_mechanism": "PLAIN", "sasl_plain_username": USER, "sasl_plain_password": PASSWORD}
        return site.consume(bootstrap_servers=site.broker.secure_address, client=client | changes)

    caplog.set_level(logging.DEBUG)
    site.send_raw([*ratings(20), b"for the dead letters"])
    assert consume() == learned(ratings(20)).summary() | {"rejected": 1}
    # The broker's reason is lost when it arrives together with the hang-up.
    with pytest.raises(SourceError, match=r"(Invalid username or password|disconnected).*SASL") as raised:
        consume(sasl_plain_password=PASSWORD + "?", bootstrap_timeout_ms=2000)
    assert "sasl_plain_username" in caplog.text
    assert PASSWORD not in caplog.text + str(raised.value)
    assert not any(PASSWORD.encode() in path.read_bytes() for path in site.state.path.glob("*/*"))
    with pytest.raises(SourceError, match="CERTIFICATE_VERIFY_FAILED"):
        consume(ssl_cafile=None, bootstrap_timeout_ms=2000)
