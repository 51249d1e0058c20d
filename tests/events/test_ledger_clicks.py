"""Interactions, pages and contexts in the ledger."""

import json
import random

import pytest

from streampref import StateError
from streampref.snapshot import container
from tests.events.logs import State
from tests.events.test_pages import HEADER, rows


@pytest.fixture
def state(tmp_path):
    return State(tmp_path)


def clicks(start, stop, columns):
    """Of 60 users, who mostly return to a few items of their own."""
    lines = [",".join(columns) + "\n"]
    for row in range(start, stop):
        draw = random.Random(row)
        user = draw.randrange(60)
        cells = {
            "user": f"u{user}",
            "item": f"i{user + int(draw.paretovariate(1))}",
            "event": draw.choice(["view", "view", "buy"]),
            "timestamp": str(1_700_000_000 + row // 3),
            "context.on": draw.choice(["tv", "pc", ""]),
        }
        lines.append(",".join(cells[name] for name in columns) + "\n")
    return "".join(lines)


@pytest.mark.parametrize("more", [[], ["event", "timestamp"], ["context.on"]])
def test_a_click_log_is_appended_to_rolled_and_rotated(state, more):
    columns = ["user", "item", *more]
    assert len(state.read(clicks(0, 400, columns))) == 400
    assert state.read(clicks(0, 403, columns)) == [402, 403, 404]
    assert state.read(clicks(300, 500, columns)) == list(range(105, 202))
    assert state.read(clicks(300, 500, columns), "log.1.gz") == []
    assert len(state.read(clicks(500, 900, columns))) == 400


def test_a_context_more_does_not_make_answers_new(state):
    state.read(clicks(0, 200, ["user", "item"]))
    assert state.read(clicks(0, 201, ["user", "item", "context.on"])) == [202]


def test_a_kind_is_part_of_an_interaction(state):
    state.read(log := clicks(0, 200, ["user", "item", "event"]))
    with pytest.raises(StateError, match="corrected"):
        state.read(log.replace("buy", "view", 1))


def test_interactions_are_known_as_json_and_are_not_ratings_of_zero(state):
    met = [(user, user * user % 17) for user in range(40)]
    state.read("user,item\n" + "".join("{},{}\n".format(*row) for row in met))
    event = '{{"type": "interaction", "user": {}, "item": {}}}\n'
    assert state.read("".join(event.format(*row) for row in [*met, (1, 2)]), "log.jsonl") == [41]
    event = event.replace('"interaction"', '"rating", "rating": 0')
    assert len(state.read("".join(event.format(*row) for row in met), "ratings.jsonl")) == 40


def test_each_page_is_learned_once_and_whole_wherever_the_file_ends(state):
    log, learned = HEADER + "".join(rows(16)), []
    for end in [*range(log.index("r12"), len(log), 7), len(log)]:
        learned += state.read(log[:end], events=True)
    assert [(page.user, len(page.shown)) for page in learned] == [(f"u{page}", 3) for page in range(16)]


def test_a_rolling_export_of_pages_may_begin_within_one(state):
    state.read(HEADER + "".join(rows(30)))
    learned = state.read(HEADER + "".join(rows(33)[31:]), events=True)
    assert [page.user for page in learned] == ["u30", "u31", "u32"]


def mixed_log():
    """Release 0.1.0 ignored the contexts, and rejected the interactions and pages."""
    events = []
    for row in range(80):
        context = "a prompt" if row == 7 else {"on": "tv"}
        events += [{"type": "rating", "user": row % 9, "item": row, "rating": 1, "context": context}]
        events += [{"type": "interaction", "user": f"u{row}", "item": row}] * (row % 20 == 0)
    events += [
        {"type": "page", "user": "guest", "shown": [1, 2]},
        {"type": "choice", "a": 1, "b": 2, "choice": "a", "context": {"on": "pc"}},
        {"type": "merge", "old": "guest", "user": "ann"},
        {"type": "merge", "old": "u20", "user": "u0"},
        {"type": "forget", "user": "u0"},
    ]
    return "".join(json.dumps(event) + "\n" for event in events)


FORMAT_1 = [
    {
        "name": "log.jsonl",
        "end": {"events": 84, "digest": "abd8fee5b89d230d596026d5a46e3760"},
        "opening": {"events": 64, "digest": "260bb1e3d948fe469c439e22fbe623ae"},
        "unreadable": 5,
        "answers": 84,
    }
]
"""The ledger of release 0.1.0 after it had read that log."""


@pytest.mark.parametrize("name", ["log.jsonl", "renamed.jsonl"])
def test_what_format_1_learned_is_known_and_what_it_rejected_is_new_unless_erased(state, name):
    container.write({"files": FORMAT_1}, state.path)
    log = mixed_log() + '{"type": "rating", "item": "new", "rating": 2}\n'
    learned = state.read(log, name, events=True)
    assert [(type(event).__name__, event.user) for event in learned] == [
        ("Interaction", "u40"),
        ("Interaction", "u60"),
        ("Page", "guest"),
        ("Merge", "ann"),
        ("Rating", None),
    ]
    assert state.read(log, name) == []


def test_pages_are_never_taken_for_what_format_1_learned(state):
    container.write({"files": FORMAT_1}, state.path)
    assert len(state.read(HEADER + "".join(rows(80)), "log.jsonl")) == 80
