import pytest
from mil.cohorts import RAGGED_LENGTHS, planted_bags, write_bags


@pytest.fixture(scope="session")
def ragged(tmp_path_factory):
    """18 bags of three classes, of 1 to 40 instances."""
    return write_bags(tmp_path_factory.mktemp("ragged"), *planted_bags(RAGGED_LENGTHS, classes=3))
