import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's data that the project may test on but not ship."""
    folder = os.environ.get("ROVEDIST_REFERENCE_DATA")
    if not folder:
        pytest.skip("ROVEDIST_REFERENCE_DATA is not set")
    return Path(folder).resolve()
