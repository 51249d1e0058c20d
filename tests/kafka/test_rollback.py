"""A stream is poisoned, and the state rolled back."""

import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from streampref.cli.main import main
from streampref.snapshot import Routing
from streampref.snapshot.rollback import restorable
from streampref.snapshot.stretches import iso_time
from tests.kafka.site import START_OF_2026, events_in, learned, mixed, ratings, running
from tests.ratings.streams import assert_same_state

ANN, GUEST = "ann@example", "guest-17"


def rollback(site, *options, status=0):
    arguments = ["rollback", "--state", str(site.state.path), "--json", *options]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output if status else json.loads(result.stdout)


def period(first, last):
    return "..".join(iso_time((START_OF_2026 + when) / 1000) for when in (first, last))


def rated(user, item="i1", rating=3):
    return {"type": "rating", "user": user, "item": item, "rating": rating}


def send(site, start, events, partition=lambda event: 0):
    """A millisecond apart."""
    site.send_placed((partition(event), start + at, event) for at, event in enumerate(events))


@pytest.mark.parametrize("skip", [("--skip-offsets", "900-1199"), ("--skip-time", period(900, 1199))])
def test_passing_over_the_poison_gives_the_model_of_the_clean_stream(site, skip):
    site.create()
    clean = mixed(1500)
    poison = [rated(f"u{n % 80}", f"bad-{n % 3}", 1000) for n in range(297)]
    poison += [{"type": "merge", "old": clean[-1]["user"], "user": "bot"}, {"type": "nonsense"}]
    poison += [{"type": "item", "item": "bad-0", "features": {"spam": 1}}]
    send(site, 0, [*clean[:900], *poison, *clean[900:1400]])
    with running(consumer := site.consumer(until_idle=None, checkpoint_events=400, keep="9")) as wait_for:
        wait_for(lambda: events_in(consumer) == 1699)
        assert "is running" in rollback(site, *skip, status=1)
    assert "has already read from" in rollback(site, "--to", "0s", *skip, status=1)
    (restored,) = rollback(site, *skip)["restored"]
    assert restored["offsets"] == {f"{site.topic}:0": 800}
    site.consume(checkpoint_events=150)
    assert_same_state(site.state.newest().learner, learned(clean[:1400]))
    send(site, 900, clean[1400:])  # corrected events may well have the times of the bad ones
    site.consume()
    assert_same_state(site.state.newest().learner, learned(clean))
    assert len(site.read(f"{site.topic}.dead-letters")) == 1


@pytest.mark.parametrize("read_before", [True, False])
def test_a_forget_that_is_passed_over_still_takes_the_user_and_their_guest(site, read_before):
    site.create(2)
    place = lambda event: int(event["user"] == GUEST)  # noqa: E731
    send(site, 0, [rated(ANN), rated(GUEST), rated("bob")], place)
    site.consume()
    send(site, 10, [rated(GUEST), rated(ANN), rated("bob")], place)
    merge, forget = {"type": "merge", "old": GUEST, "user": ANN}, {"type": "forget", "user": ANN}
    send(site, 20, [rated("bot"), merge, rated(ANN), forget], place)
    send(site, 30, [rated(ANN, "i2"), rated("bob")], place)
    if read_before:
        site.consume()
    rollback(site, "--skip-time", period(20, 29))
    relearned = []
    site.consume(callback=lambda event, _: relearned.append(event.user))
    if read_before:  # not even for a moment
        assert relearned == ["bob", ANN, ANN, "bob"]
    model = site.state.newest().learner.ratings
    assert [model.answers_of(user) for user in (ANN, GUEST, "bob", "bot")] == [1, 0, 3, 0]
    assert not any(GUEST.encode() in path.read_bytes() for path in site.state.path.glob("*/*"))
    assert not site.state.newest().recovery.detour.horizon


def test_a_later_forget_takes_the_guest_of_a_merge_that_was_passed_over(site):
    site.create()
    send(site, 0, [rated(GUEST)])
    site.consume()
    send(site, 1, [{"type": "merge", "old": GUEST, "user": ANN}, rated("bob")])
    rollback(site, "--skip-offsets", "1-1")
    with running(consumer := site.consumer(until_idle=None)) as wait_for:
        wait_for(lambda: events_in(consumer) == 2)
        send(site, 3, [{"type": "forget", "user": ANN}])
        wait_for(lambda: events_in(consumer) == 3)
    assert not any(GUEST.encode() in path.read_bytes() for path in site.state.path.glob("*/*"))


def test_offsets_are_not_passed_over_in_a_recreated_topic(site):
    site.create()
    site.consume()
    rollback(site, "--skip-offsets", "0-9")
    site.delete()
    site.create()
    send(site, 0, ratings(5))
    assert site.consume(accept_gap=True)["events"] == 5


def test_shards_go_back_together_without_the_items_and_biases_that_they_passed_on(site):
    site.create(2)
    routing = Routing(2, 2)
    place = lambda event: routing.shard_of(event.get("user"))  # noqa: E731
    item = lambda name, **fields: {"type": "item", "item": name} | fields  # noqa: E731
    clean = ratings(600)
    send(site, 0, [item("kept"), *clean[:300]], place)
    site.consume(shards=2, keep="9")
    first = site.state.read()[0].sources["kafka"]["topics"][site.topic]["offsets"][0] + 1
    bot = next(name for name in map(str, range(9)) if routing.shard_of(name) == 0)
    poison = [item("spam"), item("kept", available=False), *[rated(bot, "i1", 1000)] * 1200]
    send(site, 1000, [item("before"), *poison, item("after"), *clean[300:]], place)
    site.consume(shards=2)
    assert site.state.read()[1].sources["kafka"]["exchange"]["heard"]
    assert "one of the state's partitions" in rollback(site, "--skip-offsets", "1-2", status=1)
    assert len(rollback(site, "--skip-offsets", f"0:{first}-{first + len(poison) - 1}")["restored"]) == 2
    assert [kept[-1].header.undone != () for kept in restorable(site.state)] == [True, True]
    assert site.consume(shards=2)["events"] == 603
    for number, checkpoint in enumerate(site.state.read()):
        own = learned([event for event in clean if place(event) == number])
        assert {"kept", "before", "after", "spam"} - set(checkpoint.learner.ratings.items()) == {"spam"}
        assert checkpoint.learner.predict_rating(None, "i1") == pytest.approx(
            own.predict_rating(None, "i1"), abs=0.05
        )


def test_a_rollback_to_before_the_topic_was_first_read_begins_where_latest_was_then(site):
    site.create()
    send(site, 0, ratings(5))
    with closing(site.state.claim()[0]) as writer:
        writer.write(learned(ratings(5)), {})
    site.consume(start_from="latest")
    send(site, 5, ratings(3, 5))
    site.consume(start_from="latest")
    assert rollback(site, "--to", "1-1")["learn_again"] == [f"Kafka topic {site.topic}"]
    site.consume(start_from="latest")
    assert_same_state(site.state.newest().learner, learned(ratings(8)))


def test_a_checkpoint_is_not_taken_for_clean_because_its_last_message_has_an_early_timestamp(site):
    site.create()
    site.send_placed([(0, 1, rated("bob")), (0, 50, rated("bot")), (0, 2, rated("cat"))])
    site.consume()
    rollback(site, "--skip-time", period(40, 60))
    site.consume()
    assert_same_state(site.state.newest().learner, learned([rated("bob"), rated("cat")]))
