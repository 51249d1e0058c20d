"""Each stop names its cause and a way on, and that way works."""

import socket
from contextlib import closing

import pytest
from kafka import TopicPartition

from streampref import SourceError, StateError
from streampref.kafka import clients
from streampref.kafka.settings import Connection
from streampref.snapshot import container
from tests.kafka.broker import HOST
from tests.kafka.site import QUICK, learned, ratings, wait_for


@pytest.fixture
def begun(site):
    site.send(ratings(100))
    site.consume()
    return site


def test_no_broker_answers(site):
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        nowhere = f"{HOST}:{deaf.getsockname()[1]}"
        with pytest.raises(SourceError, match=f"no broker answers at {nowhere}.*Check that Kafka is running"):
            site.consume(bootstrap_servers=nowhere, client={"bootstrap_timeout_ms": 300})
    assert not site.state.path.exists()


def test_the_topic_is_missing(site):
    worker = site.worker()
    assert worker.wait() != 0
    assert "does not exist" in worker.log
    assert "Traceback" not in worker.log
    assert site.topic not in site.admin.list_topics()


def test_retention_has_deleted_unread_events(begun):
    begun.send(ratings(100))
    begun.admin.delete_records({TopicPartition(begun.topic, 0): 130})
    with pytest.raises(StateError, match=r"retention has deleted unread .*offsets 100 to 129.*--accept-gap"):
        begun.consume(start_from="earliest")
    assert begun.consume(accept_gap=True)["events"] == 170


def test_retention_overtakes_a_running_consumer(site):
    def delete(event, prediction):
        site.admin.delete_records({TopicPartition(site.topic, 0): 9})

    site.create()
    for event in ratings(10):
        site.send([event])
    with pytest.raises(StateError, match="retention has deleted unread"):
        site.consume(callback=delete, client=QUICK | {"max_partition_fetch_bytes": 1})


def test_the_topic_was_recreated(begun):
    begun.delete()
    begun.send(ratings(150))
    with pytest.raises(StateError, match=r"was recreated.*--accept-gap"):
        begun.consume()
    assert begun.consume(accept_gap=True)["events"] == 250


@pytest.mark.parametrize("recreate", [True, False])
def test_the_topic_goes_from_under_a_running_consumer(begun, recreate):
    worker = begun.worker()
    wait_for(lambda: "continues from" in worker.log)
    begun.delete()
    if recreate:
        begun.send(ratings(150))
    assert worker.wait() != 0
    assert "was recreated" in worker.log or "does not exist" in worker.log
    assert begun.saved_events() == 100


def test_reading_a_missing_topic_does_not_create_it(site):
    with closing(clients.reader(Connection(bootstrap_servers=site.broker.address))) as reader:
        reader.assign([partition := TopicPartition(site.topic, 0)])
        reader.seek(partition, 0)
        assert not reader.poll(2000)
    assert site.topic not in site.admin.list_topics()


def test_the_state_belongs_to_another_topic(begun):
    other = f"{begun.topic}-other"
    begun.send(ratings(30), other)
    with pytest.raises(StateError, match=f"belongs to another topic.*'{begun.topic}'.*--accept-gap"):
        begun.consume(topics=[other])
    assert begun.consume(topics=[other], accept_gap=True)["events"] == 130


def test_the_state_has_other_model_options(site):
    site.send(ratings(10))
    site.consume(model={"ratings": {"order": 1}})
    with pytest.raises(StateError, match=r"ratings\.order=1, not 3.*leave the option out"):
        site.consume(model={"ratings": {"order": 3}})
    assert site.consume()["events"] == 10


def test_a_standby_that_could_not_take_over_says_so_at_once(begun):
    active = begun.worker()
    wait_for(lambda: "continues from" in active.log)
    with pytest.raises(StateError, match=r"ratings\.order"):
        begun.consume(model={"ratings": {"order": 3}})
    with pytest.raises(SourceError, match="same topics and --shards"):
        begun.send(ratings(1), f"{begun.topic}-more")
        begun.consume(topics=[begun.topic, f"{begun.topic}-more"])
    active.terminate()


def test_the_state_has_a_newer_format(begun, monkeypatch):
    monkeypatch.setattr(container, "VERSION", container.VERSION - 1)
    with pytest.raises(StateError, match=r"newer format.*Upgrade"):
        begun.consume()


def test_no_checkpoint_is_readable(begun):
    for path in begun.state.path.glob("*/*.streampref"):
        path.write_bytes(b"garbage")
    with pytest.raises(StateError, match=r"no checkpoint .* is readable.*move that folder away"):
        begun.consume()
    path.parent.rename(begun.folder / "damaged")
    assert begun.consume(accept_gap=True)["events"] == 100


def test_the_state_folder_is_lost(begun):
    lost = {"state": begun.folder / "empty"}
    refusal = r"holds no checkpoint.*has read.*restore it from a backup.*new --group.*--accept-gap"
    with pytest.raises(StateError, match=refusal):
        begun.consume(**lost, start_from="earliest")
    assert not any(lost["state"].glob("*/*.streampref"))
    active = begun.worker()
    wait_for(lambda: "continues from" in active.log)
    with pytest.raises(StateError, match=refusal):  # as a standby
        begun.consume(**lost)
    active.terminate()
    assert begun.consume(**lost, group=f"{begun.group}-new")["events"] == 100


@pytest.fixture
def without_topic_ids(monkeypatch):
    """The broker answers requests of Kafka 2.7's versions as that release did."""
    with monkeypatch.context() as patch:
        patch.setitem(clients._COMMON, "api_version", (2, 7))
        yield patch


@pytest.mark.parametrize("count", [60, 150])
def test_a_recreated_topic_is_noticed_without_topic_ids(without_topic_ids, begun, caplog, count):
    assert begun.state.newest().sources["kafka"]["topics"][begun.topic]["id"] is None
    begun.delete()
    begun.send(ratings(count))
    with pytest.raises(StateError, match=r"truncated or replaced from offset 0.*--accept-gap"):
        begun.consume()
    assert "give no topic ids" in caplog.text
    assert begun.consume(accept_gap=True)["events"] == 100 + count


def test_the_topic_id_is_adopted_once_the_brokers_give_one(without_topic_ids, begun):
    without_topic_ids.undo()
    begun.send(ratings(50))
    assert begun.consume()["events"] == 150
    begun.delete()
    begun.send(ratings(200))
    with pytest.raises(StateError, match="was recreated"):
        begun.consume()


def test_compaction_of_the_last_message_learned_is_no_truncation(site):
    site.create(**{"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"})
    site.send_raw(ratings(1), key=b"kept")
    site.send_raw(ratings(1, 1), key=b"replaced")
    site.consume()
    site.send_raw(ratings(1, 2), key=b"replaced")
    sent = ratings(3)

    def compacted():
        sent.extend(ratings(1, len(sent)))
        site.send_raw(sent[-1:], key=b"%d" % len(sent))
        return site.read(site.topic)[1] != sent[1]

    wait_for(compacted, pause=0.2)
    assert site.consume() == learned(sent).summary()
