from types import SimpleNamespace

import pytest

from streampref.snapshot import rollback, writer


@pytest.fixture
def clock(monkeypatch):
    """The time at which checkpoints are written. Set its `now`."""
    fake = SimpleNamespace(now=1.7e9, time=lambda: fake.now)
    for module in (writer, rollback):
        monkeypatch.setattr(module, "time", fake)
    return fake
