import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets that HISTOTUNE_DATA names."""
    folder = os.environ.get("HISTOTUNE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HISTOTUNE_DATA does not name the folder of public datasets")
    return Path(folder).resolve()
