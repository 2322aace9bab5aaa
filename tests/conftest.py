import os

import pytest
from harness import FakeClock, LocalNode, RealHome


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    """No test may reach the default home, or the settings and credentials of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(("LASTDB_", "AWS_")) and name != "LASTDB_SOAK":
            monkeypatch.delenv(name)
    monkeypatch.setenv("LASTDB_HOME", str(tmp_path / "unused-home"))


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def node(tmp_path, clock):
    local = LocalNode(tmp_path / "home", clock)
    yield local
    local.stop()


@pytest.fixture
def spare_node(tmp_path, clock):
    local = LocalNode(tmp_path / "spare", clock)
    yield local
    local.stop()


@pytest.fixture
def real(tmp_path):
    """A home with no daemon yet."""
    home = RealHome(tmp_path / "real")
    yield home
    home.clean_up()


@pytest.fixture
def daemon(real):
    return real.start()
