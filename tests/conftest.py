import os
import socket
import subprocess

import pytest
import s3
from harness import FakeClock, LocalNode, RealHome


@pytest.fixture(scope="session")
def refusing_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path, refusing_port):
    """No test may reach the default home, or the settings and credentials of whoever runs it."""
    for name in list(os.environ):
        if (name.startswith(("LASTDB_", "AWS_")) or name.lower().endswith("_proxy")) and name != "LASTDB_SOAK":
            monkeypatch.delenv(name)
    monkeypatch.setenv("LASTDB_HOME", str(tmp_path / "unused-home"))
    # With no credentials, as in a daemon that starts before its test's bucket, obstore would ask for the machine's.
    s3.use(monkeypatch, refusing_port)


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


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small tmpfs needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "destination"


@pytest.fixture
def bucket(monkeypatch):
    with s3.moto_bucket(monkeypatch) as address:
        yield address


@pytest.fixture(params=["folder", "bucket"])
def place(request):
    """Each kind of destination for backups and archives."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def one_batch_a_turn(monkeypatch):
    monkeypatch.setattr("node.retention.throttle.Throttle.should_stop", lambda self: True)
    monkeypatch.setattr("node.store.rows.erase._ENOUGH_WORK", 0)
