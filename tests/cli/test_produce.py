"""What `produce` hands to Kafka. The tests under `tests/kafka` send to a real broker."""

from pathlib import Path

import pytest

from streampref import kafka
from streampref.events import Interaction, Page
from streampref.events.files import read_events
from tests.cli.conftest import lines, run, write

PRODUCE = "produce --topic events --bootstrap-servers 127.0.0.1:9092"


@pytest.fixture
def sent(monkeypatch):
    events = []

    def produce(stream, *_, **__):
        for event in stream:
            events.append(event)
        return len(events)

    monkeypatch.setattr(kafka, "produce", produce)
    return events


def test_it_sends_what_read_events_gives_and_reports_a_bad_line_once(sent):
    write("dirty.csv", [*lines("ratings.csv"), "u1,i1,good,5\n"])
    errors = run(f"{PRODUCE} dirty.csv - --items items.csv", input=Path("tasks.csv").read_bytes()).stderr
    assert sent == [e for name in ("items", "ratings", "tasks") for _, e in read_events(f"{name}.csv")]
    assert errors.count("rating is 'good'") == 1
    assert "dirty.csv: read as ratings" in errors


@pytest.mark.parametrize(
    ("name", "tail", "cause"),
    [
        ("ratings.csv", "u1,i1,good,5\n", "rows were rejected"),
        ("choices.csv", "u1,i1,i2,left\n", "no meaning is known for 'left'"),
        ("events.jsonl", '{"type": "choice", "a": 1, "b": 2, "choice": "left"}\n', "rows were rejected"),
    ],
)
def test_nothing_is_sent_if_the_end_of_the_last_file_is_refused(sent, name, tail, cause):
    write("bad", [*lines(name), tail * 200])
    assert cause in run(f"{PRODUCE} tasks.csv bad", status=1).stderr
    assert sent == []


def test_codes_can_be_sent_as_labels(sent):
    assert "did you mean 'price'" in run(f"{PRODUCE} tasks.csv --categorical prise", status=1).stderr
    run(f"{PRODUCE} tasks.csv --categorical price")
    assert sent[0].chosen["price"] in list("12345")


def test_kinds_and_contexts_are_sent(sent):
    write("views.csv", ["user,item,event,on\n", "7,a,buy,1\n", "7,b,view,\n"])
    write("pages.csv", ["page,item,clicked,on\n", "1,a,0,2\n", "1,b,1,2\n"])
    run(f"{PRODUCE} views.csv pages.csv --context on --categorical on")
    assert sent == [
        Interaction(user="7", item="a", kind="buy", context={"on": "1"}),
        Interaction(user="7", item="b", kind="view"),
        Page(shown=["a", "b"], clicked=["b"], context={"on": "2"}),
    ]
