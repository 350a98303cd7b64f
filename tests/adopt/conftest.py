import pytest


@pytest.fixture
def bare(site):
    """A site that has not met the arena."""
    (site.root / "dodo.py").unlink()
    return site
