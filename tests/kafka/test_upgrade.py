"""`releases/0.1.0.streampref` is a checkpoint that release 0.1.0 wrote part way through `STREAM`.

That release made a merge at once, and noted it, to make it again when the guest's partition had been read.
It was reading as from a broker that gives no topic ids. Never replace the file.
"""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.kafka.site import START_OF_2026, Site
from tests.kafka.test_merges import answers, answers_of, merge
from tests.kafka.test_rollback import rollback

RELEASED = Path(__file__).parent / "releases" / "0.1.0.streampref"
TOPIC = "from-0.1.0"
READ = [
    *((1, 0, event) for event in answers("guest!", 2)),
    (0, 20, merge("guest!", "ann")),
    (0, 20, merge("other!", "gone!")),
    (0, 20, merge("third!", "bob!")),
    (0, 20, {"type": "forget", "user": "gone!"}),
]
STREAM = [
    *READ,
    (0, 5, {"type": "forget", "user": "bob!"}),
    *((1, 10, event) for event in answers("guest!", 3) + answers("other!", 4) + answers("third!", 1)),
]
LATER = [(1, 30, event) for event in answers("guest!", 7)]


@pytest.fixture
def site(broker, tmp_path):
    with closing(Site(broker, TOPIC, tmp_path)) as made:
        made.group += tmp_path.name
        made.create(2)
        (made.state.path / "shard-0-of-1").mkdir(parents=True)
        shutil.copy(RELEASED, made.state.path / "shard-0-of-1" / "00000001-00000002.streampref")
        yield made
        made.delete()


@pytest.mark.parametrize(("with_id", "later"), [(False, []), (False, LATER), (True, LATER)])
def test_a_format_1_state_carries_on_with_its_positions_and_pending_merges(site, with_id, later):
    site.send_placed(STREAM + later)
    topic_id, released = str(site.admin.describe_topics([TOPIC])[0]["topic_id"]), site.state.newest()
    assert released.sources["kafka"] == {
        "topics": {TOPIC: {"id": "None", "offsets": [4, 2]}},
        "merges": [
            [old, user, START_OF_2026 + 20]
            for old, user in [("guest!", "ann"), ("other!", None), ("third!", "bob!")]
        ],
    }
    if with_id:
        released.sources["kafka"]["topics"][TOPIC]["id"] = topic_id
        site.state.claim()[0].write(released.learner, released.sources)
    assert site.consume()["events"] == len(STREAM + later)
    assert answers_of(site, "ann", "guest!") == [5, len(later)]
    saved = site.state.newest()
    assert not any(name in saved.path.read_bytes() for name in (b"other!", b"gone!", b"third!", b"bob!"))
    assert saved.sources["kafka"]["topics"][TOPIC]["id"] == topic_id


def test_a_format_1_state_is_erased_and_rolled_back(site):
    site.send_placed(STREAM + LATER)
    rollback(site, "--skip-offsets", "1:10-11")
    site.consume()
    assert answers_of(site, "ann", "guest!") == [5, 5]
    assert not any(b"bob!" in path.read_bytes() for path in site.state.path.glob("*/*"))
    assert rollback(site, "--skip-offsets", "1:12-12")["restored"][0]["offsets"][f"{TOPIC}:1"] == 2
    site.consume()
    assert answers_of(site, "guest!", "bob!", "third!") == [4, 0, 0]


def test_a_format_1_position_is_guarded_from_its_first_start(site):
    site.send_placed(READ)
    assert site.consume()["events"] == len(READ)
    last = site.state.newest().sources["kafka"]["topics"][TOPIC]["last"]
    assert [(mark["offset"], mark["timestamp"] - START_OF_2026) for mark in last] == [(3, 20), (1, 0)]
