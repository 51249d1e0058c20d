import json
import pickle
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from streampref import StateError, load
from streampref.snapshot import container

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5)
ARRAYS = arrays.arrays(
    st.sampled_from([bool, np.int8, np.uint16, np.int32, np.int64, np.uint64, np.float32, np.float64]),
    arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3),
)


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    )


def sealed(document, payload=b"", version=container.VERSION):
    """A file with any contents and a true checksum, as a stranger could make."""
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    body = container.PREFIX.pack(container.MAGIC, version, len(text)) + text + payload
    return body + container.CHECKSUM.pack(zlib.crc32(body))


def plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return [(key, plain(entry)) for key, entry in value.items()]
    return [plain(entry) for entry in value] if isinstance(value, list) else (type(value), value)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("container") / "file.streampref"


@given(nested(SCALARS | ARRAYS | ARRAYS.map(np.transpose)))
def test_any_state_comes_back_as_it_was(path, value):
    container.write({"value": value}, path)
    assert plain(container.read(path)["value"]) == plain(value)


def test_values_that_json_libraries_lose_are_kept(path):
    container.write(
        {"odd": [2**127 + 1, float("-inf"), "\ud800", np.float32(0.5)], "row": np.arange(3)}, path
    )
    state = container.read(path)
    assert state["odd"] == [2**127 + 1, float("-inf"), "\ud800", 0.5]
    assert state["row"].flags.writeable
    assert state["row"].flags.owndata


@pytest.mark.parametrize("value", [{1: "one"}, np.array(["text"]), np.array([None]), {"a", "set"}])
def test_what_would_come_back_changed_is_refused_and_the_old_file_stays(tmp_path, value):
    container.write({"old": 1}, tmp_path / "file")
    with pytest.raises(TypeError):
        container.write({"value": value}, tmp_path / "file")
    assert [container.read(file) for file in tmp_path.iterdir()] == [{"old": 1}]


def test_every_truncation_and_every_changed_byte_is_damage(path):
    container.write({"name": "tuna", "row": np.arange(4.0)}, path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x04]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(container.DamagedError):
                container.read(path)


def test_a_newer_format_is_not_mistaken_for_damage(path):
    path.write_bytes(sealed(b"anything", version=container.VERSION + 1))
    with pytest.raises(StateError, match=r"newer format.*Upgrade") as raised:
        load(path)
    assert not isinstance(raised.value, container.DamagedError)


JSON = nested(SCALARS)
ENTRIES = st.fixed_dictionaries(
    {
        "path": st.just(["model"]) | JSON,
        "dtype": st.sampled_from(["<f8", "|u1", "|O", "<U1", "|V8"]) | JSON,
        "shape": st.lists(st.sampled_from([0, 1, 8, -1, 2**40, 2**70, 1.0]), max_size=3) | JSON,
    }
)
STATES = st.fixed_dictionaries(
    {"kind": st.sampled_from(["Learner", "HPref", "GPPref", "PolynomialRater", "load"]) | JSON, "model": JSON}
)
DOCUMENTS = st.fixed_dictionaries({"state": STATES | JSON, "arrays": st.lists(ENTRIES, max_size=2) | JSON})


@settings(max_examples=200)
@given(DOCUMENTS | JSON | st.binary() | st.just(b"[" * 100_000), st.sampled_from([b"", bytes(8)]))
def test_a_forged_file_gives_only_a_state_error(path, document, payload):
    path.write_bytes(sealed(document, payload))
    with pytest.raises(StateError):
        load(path)


def test_a_pickle_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    (tmp_path / "file").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(StateError, match="not a whole streampref snapshot"):
        load(tmp_path / "file")
    assert not (tmp_path / "sprung").exists()
