"""S3 for tests: moto's server, and a stand-in that answers as it is told. Both listen on loopback only."""

import logging
import threading
import time
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

EMPTY_LISTING = b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"


def variables(port):
    """Credentials are always given, so that no client goes looking for an instance's."""
    return {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }


def use(monkeypatch, port, **others):
    for name, value in (variables(port) | others).items():
        monkeypatch.setenv(name, value)


@contextmanager
def moto_bucket(monkeypatch):
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        port = server.get_host_and_port()[1]
        use(monkeypatch, port)
        request = urllib.request.Request(f"http://127.0.0.1:{port}/bucket-{port}", method="PUT")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        yield f"s3://bucket-{port}/some/prefix"
    finally:
        server.stop()


class Request(NamedTuple):
    method: str
    target: str
    headers: dict
    at: float


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(self.command, self.path, headers, time.monotonic()))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        body = EMPTY_LISTING if status == 200 else b"<Error><Code>SlowDown</Code></Error>"
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = answer

    def log_message(self, *arguments):
        pass


@contextmanager
def stand_in():
    """It keeps its `requests`, answers with its `statuses` while it has any, and otherwise as an empty bucket."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
