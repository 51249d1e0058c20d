"""Erasing kept checkpoints, and going back to one, whatever the source."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from streampref import Learner, StateError, load
from streampref.snapshot import Routing, StateFolder, SupersededError, container, eraser
from streampref.snapshot.rollback import restorable, roll_back
from streampref.snapshot.skips import Skips
from streampref.snapshot.stretches import Span

USERS = ["ann@example", "bob@example", "guest-one", "guest-two", "guest-three"]
ANN, BOB, ONE, TWO, THREE = USERS


@pytest.fixture
def state(tmp_path):
    return StateFolder(tmp_path / "state")


def rate(learner, *users):
    for user in users:
        learner.process({"type": "rating", "user": user, "item": "eel", "rating": 4})
        learner.process({"type": "choice", "user": user, "a": "eel", "b": "egg", "choice": "a"})


def begun(state, shard=0, shards=1):
    writer, _ = state.claim("test", shard, shards)
    rate(learner := Learner(), *USERS)
    writer.write(learner, {"mark": "old"}, Routing(shards, shards))
    return writer, learner


def on_disk(state):
    data = b"".join(path.read_bytes() for path in state.path.rglob("*") if path.is_file())
    return [user for user in USERS if user.encode() in data]


def known(learner):
    return [user for user in USERS if learner.ratings.answers_of(user) or learner.choices.answers_of(user)]


def to_oldest(state):
    return roll_back(state, [kept[0] for kept in restorable(state)], Skips())


def marks(state):
    return [checkpoint.sources["mark"] for checkpoint in state.read()]


@pytest.fixture
def two_shards(state):
    for shard in range(2):
        writer, learner = begun(state, shard, 2)
        with closing(writer):
            learner.forget_user(ANN)
            writer.write(learner, {"mark": "new"}, Routing(2, 2))
    return state


def test_a_forget_reaches_every_kept_checkpoint_and_the_guests_merged_since(state):
    writer, learner = begun(state)
    before = restorable(state)[0][0]
    learner.merge_user(ONE, TWO)
    learner.merge_user(THREE, BOB)
    for _ in range(4):
        writer.write(learner, {})
    learner.merge_user(TWO, ANN)
    writer.write(learner, {})
    writer, checkpoint = state.claim()
    checkpoint.learner.forget_user(ANN)
    writer.write(checkpoint.learner, {})
    writer.close()
    assert on_disk(state) == [BOB, THREE]
    after = restorable(state)[0][0]
    assert (after.path, after.header.written) == (before.path, before.header.written)
    assert known(load(after.path)) == [BOB, THREE]


def test_a_user_whom_only_the_recommender_knows_is_erased_too(state):
    writer, learner = state.claim()[0], Learner()
    learner.process({"type": "page", "user": ANN, "shown": ["eel", "egg"], "clicked": ["eel"]})
    writer.write(learner, {})
    assert on_disk(state) == [ANN]
    learner.forget_user(ANN)
    writer.write(learner, {})
    writer.close()
    assert (on_disk(state), len(restorable(state)[0])) == ([], 2)


def test_a_user_who_came_back_stays_in_the_later_checkpoints(state):
    writer, learner = begun(state)
    learner.forget_user(ANN)
    rate(learner, ANN)
    writer.write(learner, {})
    learner.forget_user(BOB)
    writer.write(learner, {})
    writer.close()
    assert [load(one.path).ratings.answers_of(ANN) for one in restorable(state)[0]] == [0, 1, 1]


@pytest.mark.parametrize("next_step", [to_oldest, lambda state: state.claim()[0].close()])
def test_an_erasure_that_a_crash_cut_short_is_finished(state, monkeypatch, next_step):
    with monkeypatch.context() as patch:
        patch.setattr(eraser.Eraser, "begin", lambda *_: None)
        writer, learner = begun(state)
        learner.merge_user(ONE, ANN)
        learner.forget_user(ANN)
        writer.write(learner, {})
        writer.close()
    assert on_disk(state) == USERS
    next_step(state)
    assert on_disk(state) == known(state.newest().learner) == [BOB, TWO, THREE]


def test_a_checkpoint_that_cannot_be_rewritten_is_removed(state, caplog):
    writer, learner = begun(state)
    (old,) = state.newest_paths()
    old.write_bytes(old.read_bytes()[:-1])
    learner.forget_user(ANN)
    writer.write(learner, {})
    writer.close()
    assert ANN not in on_disk(state)
    assert "may hold forgotten users" in caplog.text


def test_the_record_goes_with_the_checkpoints_before_it_which_then_cannot_be_restored(tmp_path):
    writer, learner = begun(state := StateFolder(tmp_path / "state", "2"))
    (old,) = state.newest_paths()
    shutil.copy(old, tmp_path / "backup")
    learner.forget_user(ANN)
    for _ in range(3):
        writer.write(learner, {})
    writer.close()
    assert not len(state.newest().recovery.erasures.rows)
    shutil.copy(tmp_path / "backup", old)
    assert old not in [one.path for one in restorable(state)[0]]


def test_a_running_writer_is_refused_and_not_disturbed(state):
    writer, learner = begun(state)
    with pytest.raises(StateError, match=r"`test` is running .* Stop"):
        to_oldest(state)
    writer.write(learner, {"mark": "new"})
    writer.close()
    to_oldest(state)
    assert marks(state) == ["old"]


def test_what_a_rollback_found_is_kept_for_a_day(state, clock):
    writer, learner = begun(state)
    found = [*state.newest_paths(), *(writer.write(learner, {}) for _ in range(3))]
    writer.close()
    (copy,) = to_oldest(state)
    writer, _ = state.claim()
    for hour in range(1, 25):
        assert all(map(Path.exists, [*found, copy])), hour
        clock.now += 3600
        writer.write(learner, {})
    assert not any(map(Path.exists, found[1:]))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, StateError])
@pytest.mark.parametrize("writes", range(1, 5))
def test_a_rollback_that_is_cut_short_moves_no_shard(two_shards, monkeypatch, failure, writes):
    written, write = [], container.write

    def failing(*arguments):
        written.append(write(*arguments))
        if len(written) == writes:
            raise failure

    with monkeypatch.context() as patch, pytest.raises(failure):
        patch.setattr(container, "write", failing)
        to_oldest(two_shards)
    assert marks(two_shards) == ["new", "new"]
    assert two_shards.claim("test", 0, 2)[1].sources["mark"] == "new"
    assert marks(two_shards) == ["new", "new"]
    to_oldest(two_shards)
    assert marks(two_shards) == ["old", "old"]
    assert ANN not in on_disk(two_shards)
    assert [path.name for path in sorted(two_shards.path.iterdir())] == ["shard-0-of-2", "shard-1-of-2"]


def test_a_worker_that_starts_at_the_last_moment_stops_the_rollback(two_shards, monkeypatch):
    replace, continued = Path.replace, []

    def racing(path, target):
        if path.suffix == ".commit":
            continued.append(two_shards.claim("test", 1, 2)[1].sources["mark"])
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", racing)
    with pytest.raises(SupersededError):
        to_oldest(two_shards)
    assert continued + marks(two_shards) == ["new"] * 3


def test_a_damaged_checkpoint_of_one_shard_moves_neither(two_shards):
    path = restorable(two_shards)[1][0].path
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(StateError, match="checksum"):
        to_oldest(two_shards)
    assert marks(two_shards) == ["new", "new"]


@pytest.mark.parametrize("kind", ["", "_bulletins"])
def test_each_shard_goes_back_to_before_it_heard_of_the_stretch(state, kind):
    for shard in range(3):
        with closing(state.claim("test", shard, 3)[0]) as writer:
            for step in range(1, 5):
                # Shard 1 is saved later than the others, and has heard more of them.
                heard = {str(other): step + (shard == 1) for other in range(3) if other != shard}
                topics = {"topic": {"id": None, "offsets": [None] * shard + [10 * step]}}
                exchange = {f"sent{kind}": step, f"heard{kind}": heard}
                kafka = {"topics": topics, "exchange": exchange}
                writer.write(Learner(), {"kafka": kafka, "step": step}, Routing(3, 3))
    targets = Skips(spans=[Span("topic:0", 35, 38, "the poison")]).last_before(restorable(state))
    assert [one.sources["step"] for one in targets] == [3, 2, 3]
