import gzip
import json
from itertools import islice
from unittest.mock import patch

import pytest

from streampref import StateError
from streampref.events import text
from streampref.events.files import EventFile
from streampref.events.ledger import Ledger


def ratings(start, stop):
    return "".join(f"u{row % 7},i{row},3\n" for row in range(start, stop))


def table(start, stop):
    return "user,item,rating\n" + ratings(start, stop)


@pytest.fixture
def replay(tmp_path):
    """Gives the lines that are new to a ledger, which is saved and loaded between calls."""
    saved = []

    def replay(content, name="ratings.csv", block=1 << 19, batches=None):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        ledger = Ledger(saved)
        with EventFile(path) as file, patch.object(text, "BLOCK_BYTES", block):
            lines = [line for _, batch in islice(ledger.unlearned(file), batches) for line in batch.lines]
        saved[:] = json.loads(json.dumps(ledger.to_state()))
        return lines

    replay.saved = saved
    return replay


@pytest.mark.parametrize("size", [3, 500])
def test_a_file_is_known_under_any_name_and_in_any_form(replay, size):
    assert len(replay(table(0, size), block=100)) == size
    assert replay(table(0, size)) == []
    assert replay(gzip.compress(table(0, size).encode()), "renamed.gz") == []
    assert replay(table(0, size).replace(",", ";").replace("\n", "\r\n"), block=333) == []


def test_only_appended_rows_are_new_and_the_older_copy_stays_known(replay):
    replay(table(0, 200))
    assert replay(table(0, 400)) == list(range(202, 402))
    assert replay(table(0, 401)) == [402]
    assert replay(table(0, 200)) == replay(table(0, 401)) == []


def test_an_interrupted_file_continues(replay):
    first = replay(table(0, 900), block=1000, batches=3)
    assert 0 < len(first) < 900
    assert first + replay(table(0, 900), block=777) == list(range(2, 902))


def test_another_file_of_the_same_name_is_new(replay):
    replay(table(0, 200))
    assert len(replay(table(200, 400))) == 200


def test_files_that_begin_with_the_same_catalogue_differ(replay):
    catalogue = "".join(f'{{"type": "item", "item": {item}}}\n' for item in range(200))
    for user in ("ann", "bob"):
        answers = f'{{"type": "rating", "user": "{user}", "item": 1, "rating": 2}}\n' * 100
        assert len(replay(catalogue + answers)) == 300


@pytest.mark.parametrize(
    "changed",
    [table(0, 150), table(0, 400).replace("i150,3", "i150,4"), table(0, 400).replace("i350,3", "i350,4")],
    ids=["cut", "edited", "edited where it was appended to"],
)
def test_an_edited_or_cut_file_is_refused(replay, changed):
    replay(table(0, 200))
    replay(table(0, 400))
    with pytest.raises(StateError, match="shorter or has been edited"):
        replay(changed)


def test_a_bad_line_is_met_once_and_a_half_written_one_is_read_when_whole(replay):
    start = table(0, 5) + "bad\n" + ratings(5, 10)
    assert replay(start + "u1,i") == list(range(2, 14))
    assert replay(start + "u1,i") == []
    assert replay(start + "u1,i77,3\n") == [13]


def test_a_catalogue_can_go_back_to_an_earlier_version(replay):
    assert [replay(f"item,price\nx,{price}\n") for price in (1, 1, 2, 1)] == [[2], [], [2], [2]]


def test_the_digest_that_saved_states_hold_does_not_change(replay):
    replay(
        '{"type": "rating", "item": 1, "rating": 2}\n{"type": "pick", "chosen": "x", "among": ["x", "y"]}\n'
    )
    assert replay.saved[0]["end"] == {"events": 2, "digest": "cd09de2d7065f17f9b26c47546060d92"}
