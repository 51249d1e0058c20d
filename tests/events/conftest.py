import pytest

from streampref import EventError
from streampref.events.files import ReadOptions, read_events


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file and give its (line, event or error) pairs."""

    def read(content, **options):
        path = tmp_path / "events"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_events(path, ReadOptions(**options)))

    return read


@pytest.fixture
def events(read):
    return lambda content, **options: [event for _, event in read(content, **options)]


@pytest.fixture
def faults(read):
    return lambda content, **options: {
        line: str(error) for line, error in read(content, **options) if isinstance(error, EventError)
    }
