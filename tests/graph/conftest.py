import pytest

from tests.graph.counted import declare


@pytest.fixture
def counted(site):
    """Four artifacts, a to d, whose commands are counted. Only d depends on the library."""
    return declare(site)
