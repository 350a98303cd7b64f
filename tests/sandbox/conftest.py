import pytest

from arena.run.sandbox import choice
from arena.run.sandbox.landlock import LandlockSandbox
from tests.toolchains import need_isolation


@pytest.fixture
def landlock(monkeypatch):
    """Lends in this process behave as on a machine that refuses namespaces."""
    need_isolation(LandlockSandbox)
    monkeypatch.setattr(choice, "STRONGEST_FIRST", (LandlockSandbox,))


@pytest.fixture(params=["namespaces", "landlock"])
def each_sandbox(request):
    if request.param == "landlock":
        request.getfixturevalue("landlock")
    else:
        need_isolation()
    return request.param
