import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public streams, which is not part of the repository."""
    folder = os.environ.get("STREAMPREF_DATA")
    if not folder:
        pytest.skip("set STREAMPREF_DATA to the folder of public streams")
    return Path(folder)
