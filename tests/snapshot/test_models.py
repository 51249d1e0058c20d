import json
import lzma
import pickle
from pathlib import Path

import pytest

from streampref import GPPref, HPref, Learner, PolynomialRater, StateError, load, save
from streampref.simulation import simulate
from tests.snapshot import release


@pytest.fixture(scope="module")
def stream():
    return list(simulate("mixed", events=3000, users=60, items=20, seed=1))


@pytest.mark.parametrize("choices", [HPref, GPPref])
def test_a_loaded_learner_continues_exactly(tmp_path, stream, choices):
    steady, interrupted = Learner(choices()), Learner(choices())
    for start in range(0, len(stream), 431):
        save(interrupted, tmp_path / "model")
        interrupted = load(tmp_path / "model")
        part = stream[start : start + 431]
        assert interrupted.process_many(part) == steady.process_many(part)
    assert interrupted.summary() == steady.summary()


@pytest.mark.parametrize("model", [HPref(window=None), GPPref(), PolynomialRater(order=1)])
def test_an_estimator_keeps_its_class_and_options(tmp_path, model):
    save(model, str(tmp_path / "model"))
    loaded = load(str(tmp_path / "model"))
    assert (type(loaded), loaded._get_params()) == (type(model), model._get_params())


def test_a_forgotten_user_is_not_in_the_file(tmp_path, stream):
    learner = Learner()
    learner.process_many(
        [event | {"user": "erase-me"} if event.get("user") == "u1" else event for event in stream]
    )
    save(learner, tmp_path / "before")
    learner.process({"type": "forget", "user": "erase-me"})
    save(learner, tmp_path / "after")
    assert b"erase-me" in (tmp_path / "before").read_bytes()
    assert b"erase-me" not in (tmp_path / "after").read_bytes()


def test_mistakes_in_saving_are_named(tmp_path):
    with pytest.raises(StateError, match="cannot save a dict"):
        save({}, tmp_path / "model")
    with pytest.raises(StateError, match="No such file or directory"):
        save(Learner(), tmp_path / "missing" / "model")


@pytest.mark.parametrize("described", sorted(release.FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_the_snapshots_of_all_releases_open_answer_and_learn(tmp_path, stream, described):
    path, expected = described.with_suffix(""), json.loads(described.read_text())
    if not path.exists():
        packed, path = Path(f"{path}.xz"), tmp_path / "model"
        path.write_bytes(lzma.decompress(packed.read_bytes()))
    learner = load(path)
    answers = release.answers(learner)
    for part, value in expected.pop("summary").items():
        assert answers["summary"][part] == pytest.approx(value)
    for part, values in expected.items():
        # A user's stored rankings are read by today's likelihood, which is not quite the first release's.
        assert answers[part] == pytest.approx(values, abs=0.01 if part == "choices" else 1e-4)
    before, refreshes = learner.events, (learner.choices.refreshes, learner.ratings.refreshes)
    save(learner, tmp_path / "again")
    assert learner.process_many(stream) == load(tmp_path / "again").process_many(stream)
    assert learner.events == before + len(stream)
    assert learner.choices.refreshes > refreshes[0] and learner.ratings.refreshes > refreshes[1]


@pytest.mark.parametrize("path", sorted(release.FOLDER.glob("*.pickle.xz")), ids=lambda path: path.stem)
def test_the_pickles_of_all_releases_open(path):
    learner, choices, ratings = pickle.loads(lzma.decompress(path.read_bytes()))
    expected = release.answers(load(release.FOLDER / "0.1.0.streampref"))
    assert release.answers(learner) == expected
    learner.choices, learner.ratings = choices, ratings
    assert release.answers(learner) == expected
