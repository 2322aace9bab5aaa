import socket
from datetime import timedelta

import pytest
import s3

from node.destinations import s3_settings


@pytest.fixture
def server(monkeypatch):
    with s3.stand_in() as stand_in:
        s3.use(monkeypatch, stand_in.server_port)
        yield stand_in


@pytest.mark.parametrize("with_daemon", [False, True])
def test_the_callers_settings_are_the_same_with_a_daemon_and_without(real, server, with_daemon):
    real.client.create_schema("S")
    with s3.stand_in() as proxy:
        through_proxy = {"http_proxy": f"http://127.0.0.1:{proxy.server_port}"}
        if with_daemon:
            real.start(env={"AWS_ACCESS_KEY_ID": "daemons", "AWS_SESSION_TOKEN": "daemons"} | through_proxy)
        settings = {"AWS_CHECKSUM_ALGORITHM": "sha256", "AWS_REQUEST_PAYER": "true", "AWS_PROFILE": "not-obstores"}
        # As a file of variables from Windows leaves them.
        windows = {name: f"{value}\r" for name, value in (s3.variables(server.server_port) | settings).items()}
        real.run("backup", "create", "s3://bucket/x", env=windows | {"AWS_SESSION_TOKEN": ""})
        assert (len(server.requests), proxy.requests) == (2, [])
        for request in server.requests:
            assert "Credential=dummy/" in request.headers["authorization"]
            assert request.headers["x-amz-request-payer"] == "requester"
            assert "x-amz-checksum-sha256" in request.headers
            assert "x-amz-security-token" not in request.headers

        real.run("backup", "list", "s3://bucket/x", env=through_proxy)
        real.run("backup", "list", "s3://bucket/x", env=through_proxy | {"NO_PROXY": "127.0.0.1"})
        assert (len(server.requests), len(proxy.requests)) == (3, 1)


def test_bulk_delete_can_be_turned_off():
    config = s3_settings.store_arguments(s3.variables(1) | {"AWS_DISABLE_BULK_DELETE": "true"})["config"]
    assert config["aws_disable_bulk_delete"] == "true"


def test_a_bucket_that_says_slow_down_gets_pauses_and_more_tries(node, server):
    server.statuses = [503]
    node.cli("backup", "list", "s3://bucket/x")
    assert server.requests[1].at - server.requests[0].at >= 0.5


def test_the_number_of_tries_is_eight_or_as_given(node, server, monkeypatch):
    monkeypatch.setitem(s3_settings.BACK_OFF, "max_backoff", timedelta(milliseconds=1))
    monkeypatch.setitem(s3_settings.BACK_OFF, "init_backoff", timedelta(milliseconds=1))
    server.statuses = [503] * 100
    assert "SlowDown" in node.cli("backup", "list", "s3://bucket/x", code=1).stderr
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "3")
    node.cli("backup", "list", "s3://bucket/x", code=1)
    assert len(server.requests) == 8 + 3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ACCESS_KEY_ID", "sec\nret"),
        ("AWS_SESSION_TOKEN", "sécret"),
        ("AWS_REGION", "us east"),
        ("AWS_MAX_ATTEMPTS", "0"),
    ],
)
def test_a_setting_that_cannot_be_sent_is_named_and_no_secret_is_shown(node, server, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    said = node.cli("backup", "list", "s3://bucket/x", code=2).stderr
    assert name in said
    assert "ret" not in said
    assert server.requests == []


def test_a_stalled_upload_times_out_and_frees_the_sweep(node, monkeypatch):
    node.series(ages=[1, 100])
    node.set_retention("Series", "1m")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        s3.use(monkeypatch, silent.getsockname()[1], AWS_TIMEOUT="100ms", AWS_MAX_ATTEMPTS="1")
        assert "s3://bucket/x failed" in node.cli("backup", "create", "s3://bucket/x", code=1).stderr
    assert (node.sweep().rows_reaped, node.status().last_backup) == (1, None)
