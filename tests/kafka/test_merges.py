"""A merge and its guest's events are in different partitions, so only their times order them."""

import json
import random
from itertools import accumulate
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import TopicPartition

from streampref.kafka import backlog
from streampref.kafka.messages import Messages
from streampref.kafka.positions import Positions
from streampref.kafka.watch import Survey
from tests.kafka.site import QUICK, events_in, ratings, running

ONE_BATCH_A_FETCH = QUICK | {"max_partition_fetch_bytes": 1}


def answers(user, count):
    return [event | {"user": user} for event in ratings(count)]


def merge(old, user):
    return {"type": "merge", "old": old, "user": user}


def answers_of(site, *users):
    rater = site.state.newest().learner.ratings
    return [rater.answers_of(user) for user in users]


def shared_computers(guests):
    for n in range(guests):
        yield from [*answers(f"guest{n}", 5), merge(f"guest{n}", f"ann{n}")]
        yield from [*answers(f"guest{n}", 20), merge(f"guest{n}", f"bob{n}"), *answers(f"guest{n}", 2)]


@pytest.mark.parametrize("reading", ["backlog", "small fetches", "live", "broker's times"])
def test_a_merge_takes_only_the_guest_s_events_that_came_before_it(site, monkeypatch, reading):
    if reading == "small fetches":  # and partitions that are paused while the others catch up
        monkeypatch.setattr(backlog, "_FULL_BYTES", 300)
    site.create(3, **{"message.timestamp.type": "LogAppendTime"} if reading == "broker's times" else {})
    stream = list(shared_computers(8))
    if reading == "live":
        with running(consumer := site.consumer(until_idle=None)) as wait_for:
            wait_for(lambda: consumer.status()["healthy"])
            site.send(stream, rate=300)
            wait_for(lambda: events_in(consumer) == len(stream))
    else:
        site.send(stream)
        site.consume(client=ONE_BATCH_A_FETCH if reading == "small fetches" else QUICK)
    assert [answers_of(site, f"ann{n}", f"bob{n}", f"guest{n}") for n in range(8)] == [[5, 20, 2]] * 8


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_merge_takes_the_guest_s_events_of_its_own_millisecond(site, forgotten):
    site.create(2)
    first = [merge("guest!", "ann!"), *[{"type": "forget", "user": "ann!"}] * forgotten]
    site.send_placed([*((0, 0, event) for event in first), *((1, 0, e) for e in answers("guest!", 400))])
    site.consume(client=ONE_BATCH_A_FETCH, checkpoint_events=100)
    assert answers_of(site, "ann!", "guest!") == [0 if forgotten else 400, 0]
    saved = site.state.newest().path.read_bytes()
    assert (b"guest!" in saved, b"ann!" in saved) == (False, not forgotten)


def test_a_merge_waits_for_the_guest_s_events_in_an_open_transaction(site):
    site.create(2)
    with site.producer(transactional_id=site.topic) as producer, site.producer() as plain:
        producer.init_transactions()
        producer.begin_transaction()
        for event in answers("guest", 5):
            producer.send(site.topic, json.dumps(event).encode(), partition=1)
        producer.flush()
        plain.send(site.topic, json.dumps(merge("guest", "ann")).encode(), partition=0).get()
        with running(consumer := site.consumer(until_idle=None)) as wait_for:
            wait_for(lambda: (consumer.status()["checkpoint_age_seconds"] or 0) > 1)
            producer.commit_transaction()
            wait_for(lambda: events_in(consumer) == 6)
    assert answers_of(site, "ann", "guest") == [5, 0]


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=40), st.integers(0, 99), st.booleans()
)
def test_however_fetches_and_surveys_fall_messages_come_once_and_in_time_order(sent, seed, small_buffers):
    """Each (partition, pause before it) is a message. They go on arriving while the backlog is read."""
    partitions, rng = [TopicPartition("topic", number) for number in range(3)], random.Random(seed)
    times = list(accumulate(pause for _, pause in sent))
    logs, learned = [[], [], []], []
    queue = backlog.Backlog(Positions({"topic": "id"}, dict.fromkeys(partitions, 0)))
    survey = Survey([], {}, {}, 0)
    with patch.object(backlog, "_FULL_BYTES", 1 if small_buffers else 1000):
        for _ in range(1000):
            if (n := sum(map(len, logs))) < len(sent) and rng.random() < 0.7:
                log = logs[sent[n][0]]
                log.append(
                    SimpleNamespace(
                        offset=len(log), leader_epoch=0, timestamp=times[n], key=n, value=b"", headers=[]
                    )
                )
            if rng.random() < 0.2:
                survey = Survey([], dict(zip(partitions, map(len, logs), strict=True)), survey.ends, 0)
            source = rng.randrange(3)
            if (partition := partitions[source]) not in queue.full():
                fetched = logs[source][: queue.fetched[partition] + rng.randint(0, 3)]
                queue.add(partition, Messages.of(partitions, source, fetched))
            taken = queue.peek(survey, rng.randint(1, 5))
            learned += map(taken.key, range(len(taken)))
            queue.advance(len(taken))
            if len(learned) == len(sent):
                break
    assert [times[n] for n in learned] == times
    assert [[n for n in learned if sent[n][0] == p] for p in range(3)] == [
        [m.key for m in log] for log in logs
    ]
    assert list(queue.positions.offsets.values()) == list(map(len, logs))


def test_a_message_from_the_future_holds_nothing_up(site):
    site.create(3, **{"message.timestamp.after.max.ms": str(2**62)})
    site.send_placed(
        [(0, 10**13, ratings(1)[0]), *((n % 2, n, event) for n, event in enumerate(ratings(99)))]
    )
    assert site.consume()["events"] == 100
