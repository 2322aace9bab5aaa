"""For tests of packed rows and long jobs: a look behind the node's back, and a way to act between two slices."""

from contextlib import contextmanager
from unittest.mock import patch

import zstandard
from harness import run_sql

from node.retention.throttle import Throttle
from node.wire import routes
from node.wire.base import Key
from node.wire.retention import SetPin


def packed_rows(node):
    return run_sql(node.home, "SELECT coalesce(sum(rows), 0) FROM blocks")[0][0]


def _frames_in(data):
    """What each zstd frame anywhere in these bytes holds, be it in a live page or not."""
    magic = zstandard.FRAME_HEADER
    for after in data.split(magic)[1:]:
        try:
            yield zstandard.ZstdDecompressor().decompressobj().decompress(magic + after)
        except zstandard.ZstdError:
            continue


def stored_bytes(folder):
    files = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    return b"".join(part for data in files for part in (data, *_frames_in(data)))


def exported(node, schema="Series"):
    """Every stored row with its key and write time, as text, in which 1, 1.0 and true differ."""
    return node.cli("export", "--schema", schema, "--include-expired").stdout


def pin(node, hash=None, time=None, *, pinned=True, schema="Series"):
    key = Key(hash, time and str(time))
    return node.call(routes.PIN, SetPin(schema, pinned, key, confirm_expire_existing=True))


@contextmanager
def between_slices(act):
    """Makes each slice one step long. After each, with the write lock free, calls `act` with the number so far."""
    slices, is_acting = 0, False

    def rest_secs(throttle):
        nonlocal slices, is_acting
        if not is_acting:  # `act` may start a long job of its own
            slices, is_acting = slices + 1, True
            act(slices)
            is_acting = False
        return 0

    with patch.multiple(Throttle, should_stop=lambda throttle: True, rest_secs=rest_secs):
        yield
    assert slices, "the job took only one slice"
