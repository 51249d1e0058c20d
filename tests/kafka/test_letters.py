"""Dead letters, and sending them again."""

import base64
import io
import json
import random
import runpy
from pathlib import Path

import fastavro
import pytest
from click.testing import CliRunner

from streampref import EventError, SourceError
from streampref.cli.main import main
from streampref.events import Rating
from streampref.kafka import Connection, letters, resend
from streampref.snapshot import Routing
from tests.cli.conftest import run
from tests.kafka.mock import serving
from tests.kafka.site import START_OF_2026, learned, ratings

HEADERS = [("trace", b"\xff7"), ("trace", b"8"), ("é", b"")]


def send_again(site, **options):
    connection = Connection(bootstrap_servers=site.broker.address)
    return +resend(f"{site.topic}.dead-letters", connection, **options)


def rating(item, stars=3, user="ann"):
    return {"type": "rating", "user": user, "item": item, "rating": stars}


def failing(message):
    raise KeyError("stars")


def test_a_message_comes_back_whole_and_once_even_at_the_size_limit(site):
    def mended(message):
        seen.append((bytes(message), message.key, message.headers, message.timestamp, message.partition_id))
        return rating("eel")

    noise, seen = random.Random(0).randbytes, []
    sent = [
        (b"\xff\x00 small", b"\xfeann", HEADERS, START_OF_2026, 1),
        (b"\x01" * 70_000 + noise(978_400), None, [], START_OF_2026 + 1, 0),
        (b"key and headers", noise(500_000), [("large", noise(500_000))], START_OF_2026 + 2, 0),
        (noise(1_048_480), None, [], START_OF_2026 + 3, 0),  # with no room for another header
    ]
    site.create(2)
    with site.producer(max_request_size=2 << 20) as producer:
        for value, key, headers, timestamp, partition in sent:
            producer.send(site.topic, value, key, headers, partition, timestamp).get()
    assert site.consume(transform=failing)["rejected"] == 4
    first = site.read(f"{site.topic}.dead-letters")[0]
    assert (first["value"], base64.b64decode(first["message"]["value"])) == ("\\xff\0 small", sent[0][0])
    assert send_again(site, dry_run=True) == {"sent": 4}
    assert send_again(site) == {"sent": 3, "too_large": 1}
    assert site.consume(transform=mended)["events"] == 3
    assert sorted(seen, key=lambda one: one[3]) == sent[:3]


def test_only_the_refused_events_of_a_message_are_learned_and_nothing_loops(site):
    def consume(*known):
        def transform(message):
            return [rating(item, 3 if item in known else "?") for item in json.loads(message)]

        site.consume(transform=transform, callback=lambda event, _: seen.append(event.item))

    def command(*options):
        line = ["resend", "--bootstrap-servers", site.broker.address, "--topic", site.topic, *options]
        return CliRunner().invoke(main, line, catch_exceptions=False).stdout

    seen = []
    site.send_raw([b'["a", "b", "a", "c"]'])
    consume("a")
    assert command() == "Sent 1 again.\n"
    consume("a", "c")
    counts = {"sent": 0, "sent_before": 1, "failed_again": 1, "too_large": 0, "unusable": 0}
    assert json.loads(command("--json")) == counts
    assert command("--again").startswith("Sent 1 again.")
    consume("a", "b", "c")
    assert seen == ["a", "a", "c", "b"]


def test_letters_that_a_restart_repeats_or_makes_void_teach_nothing_twice(site):
    def half_mended(message):
        return json.loads(message) if message.offset % 2 else failing(message)

    stream = ratings(60)
    site.send_raw(stream)
    with pytest.raises(SourceError, match="no message has been refused"):
        send_again(site)
    with pytest.raises(SourceError, match="were rejected"):  # and no checkpoint covers its 60 letters
        site.consume(transform=failing)
    assert site.consume(transform=half_mended)["events"] == 30
    released = {
        "topic": site.topic,
        "partition": 0,
        "offset": 0,
        "reason": "",
        "value": "",
        "truncated": False,
    }
    site.send_raw([released], topic=f"{site.topic}.dead-letters")
    assert send_again(site, group="another") == send_again(site, reason="other") == {"unusable": 1}
    assert send_again(site) == {"sent": 60, "unusable": 1}
    assert site.consume() == learned(stream[1::2] + stream[::2]).summary() | {"rejected": 30}
    rebuilt = site.consume(group=f"{site.group}-2", state=site.folder / "rebuilt")
    assert rebuilt == learned(stream).summary()


def picky(message):
    return failing(message) if b"eel" in message else json.loads(message)


def forget(user):
    return {"type": "forget", "user": user}


def merge(old, user):
    return {"type": "merge", "old": old, "user": user}


def on_disk(site, *users):
    data = b"".join(path.read_bytes() for path in site.state.path.glob("*/*"))
    return [user for user in users if user.encode() in data]


def test_a_copy_does_not_bring_back_a_user_who_was_forgotten_since_or_their_guests(site):
    guests = [f"guest-{number}" for number in range(5)]
    stream = [rating("eel", user=user) for user in ["ann@example", *guests[:4]]]
    stream += [rating("egg", user=guests[4]), merge(guests[4], "ann@example") | {"note": "eel"}]
    stream += [merge(guests[0], guests[1]), merge(guests[1], "ann@example"), merge(guests[2], "cat@example")]
    stream += [
        merge(guests[3], "bob"),
        merge(guests[3], "ann@example"),
        forget("bob"),
        rating("eel", user="bob"),
    ]
    site.create()
    site.send_placed([(0, 10 + when, event) for when, event in enumerate(stream)])
    site.send_placed([(0, 0, forget("ann@example"))])  # by a producer whose clock is behind
    site.consume(transform=picky)
    assert send_again(site) == {"sent": 7}
    seen = []
    site.consume(callback=lambda event, _: seen.append((type(event).__name__, event.user)))
    assert seen == [("Rating", guests[2]), ("Forget", guests[4]), ("Rating", "bob")]
    assert on_disk(site, "ann@example", *guests) == [guests[2]]
    site.send_raw([forget("cat@example")])
    site.consume()
    assert on_disk(site, *guests) == []


def test_a_copy_does_not_bring_back_a_user_who_was_forgotten_by_a_file(site):
    site.send_raw([rating("eel", user="ann@example"), rating("eel", user="bob")])
    site.consume(transform=picky)
    (file := site.folder / "forget.jsonl").write_text(json.dumps(forget("ann@example")))
    run(f"replay {file} --state {site.state.path} --scores-only")
    send_again(site)
    site.consume()
    assert on_disk(site, "ann@example", "bob") == ["bob"]


def test_a_copy_that_is_older_than_the_record_of_forgets_is_refused(site, monkeypatch):
    monkeypatch.setattr("streampref.snapshot.departures.MOST_KEPT", 1)
    stream = [rating("eel"), forget("ann"), rating("eel", user="bob"), forget("cat")]
    site.create()
    site.send_placed([(0, when, event) for when, event in enumerate(stream)])
    site.consume(transform=picky)
    send_again(site)
    site.consume()
    assert [site.state.newest().learner.ratings.answers_of(user) for user in ("ann", "bob")] == [0, 1]
    assert "older than the record" in site.read(f"{site.topic}.dead-letters")[-1]["reason"]


def test_an_event_in_the_wrong_shard_is_sent_to_its_own_unless_that_has_forgotten_the_user(site):
    shard_of = Routing.of_topic(2, 4).shard_of
    home = shard_of("ann")
    gone = next(user for user in map("gone-{}".format, range(9)) if shard_of(user) == home)
    site.create(4)
    site.send_placed([(3 - home, 0, rating("eel")), (3 - home, 0, rating("eel", user=gone))])
    site.send_placed([(home, 1, forget(gone))])
    assert site.consume(shards=2, max_reject_share=1)["rejected"] == 2
    assert (send_again(site), send_again(site)) == ({"sent": 2}, {"sent_before": 2})
    site.consume(shards=2)
    assert site.state.newest(home, 2).learner.ratings.answers_of("ann") == 1
    assert on_disk(site, gone) == []


def test_the_learned_events_are_known_by_their_content_or_else_their_place():
    a, b, c, changed = (Rating(item=item, rating=1) for item in "abcd")
    before = [letters.fingerprint(a), None, letters.fingerprint(c)]
    assert letters.still_to_learn([c, a], before)[0] == []
    assert letters.still_to_learn([b, b, a, c], before)[0] == [b, b]
    assert letters.still_to_learn([changed, b, c], before)[0] == [b]
    (error,), found = letters.still_to_learn([changed, b], before)
    assert (type(error), found) == (EventError, None)


def test_the_avro_example_waits_for_its_registry(site, monkeypatch):
    def encoded(number, event):
        record = {"customer": event["user"], "sku": event["item"], "stars": event["rating"]}
        fastavro.schemaless_writer(buffer := io.BytesIO(), schema, record)
        return b"\0" + number.to_bytes(4) + buffer.getvalue()

    def registry(request, _):
        asked.append(request.path)
        if request.path != "/schemas/ids/7":
            return 404, {"error_code": 40403, "message": "Schema not found"}
        return outages.pop() if outages else (200, {"schema": json.dumps(schema)})

    kinds = {"customer": "string", "sku": "string", "stars": "int"}
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    schema, asked = {"type": "record", "name": "Review", "fields": fields}, []
    outages = [(503, b""), (404, b"a proxy with no route"), (200, b"<h1>Back soon</h1>")]
    good = [encoded(7, event) for event in ratings(20)]
    site.send_raw([*good, encoded(8, rating("eel")), good[0][:7], b"{}"])
    with serving(registry) as url:
        monkeypatch.setenv("SCHEMA_REGISTRY_URL", url)
        example = runpy.run_path(str(Path(__file__).parents[2] / "consumers" / "avro_reviews.py"))
        summary = site.consume(transform=example["to_event"])
    assert summary == learned(ratings(20)).summary() | {"rejected": 3}
    assert asked == ["/schemas/ids/7"] * 4 + ["/schemas/ids/8"]
