import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from streampref import Learner, StateError, load
from streampref.snapshot import Routing, StateFolder, SupersededError, container


@pytest.fixture
def state(tmp_path):
    return StateFolder(tmp_path / "state")


def write(writer, *marks):
    return [writer.write(Learner(), {"mark": mark}) for mark in marks]


def marks(state):
    return [container.read(path)["sources"]["mark"] for path in sorted(state.path.glob("*/*.streampref"))]


def test_the_first_and_the_last_few_are_kept_and_the_newest_is_continued(state):
    writer, checkpoint = state.claim()
    assert checkpoint is None
    paths = write(writer, *range(12))
    assert marks(state) == [0, 9, 10, 11]
    assert state.newest_paths() == paths[-1:]
    assert state.claim()[1].sources == {"mark": 11}
    assert isinstance(load(paths[-1]), Learner)


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:90] + b"\xff" + data[91:]])
def test_damage_falls_back_with_a_warning_and_never_pushes_out_a_whole_one(state, damage, caplog):
    for path in write(state.claim()[0], 0, 1, 2)[1:]:
        path.write_bytes(damage(path.read_bytes()))
    writer, checkpoint = state.claim()
    assert checkpoint.sources == {"mark": 0}
    assert caplog.text.count("Falling back") == 2
    write(writer, 3)
    assert marks(state) == [0, 3]


def test_it_never_starts_afresh_when_none_is_readable(state):
    for path in write(state.claim()[0], 0, 1):
        path.write_bytes(b"")
    with pytest.raises(StateError, match=r"no checkpoint in .* is readable.*backup"):
        state.claim()


def test_it_does_not_fall_back_past_a_newer_format(state, monkeypatch):
    writer, _ = state.claim()
    write(writer, 0)
    with monkeypatch.context() as patch:
        patch.setattr(container, "VERSION", container.VERSION + 1)
        write(writer, 1)
    with pytest.raises(StateError, match="newer format"):
        state.claim()


def test_a_full_disk_leaves_the_last_one_whole(state):
    writer, _ = state.claim()
    write(writer, 0)
    before = set(state.path.rglob("*"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(StateError, match=r"cannot write .* has room"):
            write(writer, 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert set(state.path.rglob("*")) == before
    write(writer, 2)
    assert marks(state) == [0, 2]


def test_a_former_owner_can_neither_outrank_nor_prune(state):
    former, _ = state.claim("first")
    write(former, 0)
    write(state.claim("second")[0], 1)
    with pytest.raises(SupersededError, match=r"another process \(second\) has taken over"):
        write(former, 2)
    assert marks(state) == [0, 1]


def test_a_takeover_during_a_write_is_reported_to_the_writer(state):
    class TakeOver:
        def __enter__(self):
            write(state.claim("second")[0], "second's")

        def __exit__(self, *exception):
            pass

    with pytest.raises(SupersededError):
        state.claim()[0].write(Learner(), {"mark": "late"}, lock=TakeOver())
    assert state.newest().sources == {"mark": "second's"}


def test_rival_writers_lose_no_write_that_succeeded(state):
    def append(name):
        try:
            writer, checkpoint = state.claim(name)
            write(writer, [*(checkpoint.sources["mark"] if checkpoint else []), name])
        except SupersededError:
            return None
        return name

    with ThreadPoolExecutor(3) as pool:
        succeeded = set(pool.map(append, map(str, range(60)))) - {None}
    names = state.newest().sources["mark"]
    assert len(names) == len(set(names))
    assert succeeded
    assert succeeded <= set(names)


def test_a_refusal_does_not_unseat_the_owner(state):
    writer, _ = state.claim()
    write(writer, 0)
    with pytest.raises(StateError, match="window"):
        state.claim(accept=lambda found: found.learner.require_options({"choices": {"window": 5000}}))
    write(writer, 1)
    assert marks(state) == [0, 1]


def test_shards_are_read_together_and_their_number_is_fixed(state):
    with pytest.raises(StateError, match="holds no checkpoint"):
        state.read()
    routing = Routing.of_topic(2, 5)
    state.claim(shard=1, shards=2)[0].write(Learner(), {"mark": 1}, routing)
    with pytest.raises(StateError, match="shard 0 of 2 has no checkpoint"):
        state.read()
    state.claim(shard=0, shards=2)[0].write(Learner(), {"mark": 0}, routing)
    assert [(c.sources["mark"], c.routing) for c in state.read()] == [(0, routing), (1, routing)]
    with pytest.raises(StateError, match=r"has 2 shard.*not 1.*new --state"):
        state.claim()
