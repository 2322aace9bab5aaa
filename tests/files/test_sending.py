"""However a file is cut into requests, its rows arrive whole and in order."""

import gzip
import json

import pytest
from harness import START_SECS

from lastdb_cli import batching
from lastdb_cli.files import batches
from node.values import limits


@pytest.fixture(autouse=True)
def small_requests(monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_ROWS", 40)


def load(node, text, code=0):
    return json.loads(node.cli("import", "--schema", "Series", "--json", "-", input=text, code=code).stdout)


def test_equal_rows_are_kept_across_requests(node):
    node.series()
    text = (json.dumps({"host": "a", "time": START_SECS}) + "\n") * 130
    assert (load(node, text)["imported"], load(node, text)["unchanged"]) == (130, 130)
    assert node.count("Series") == 130


def test_a_pipe_is_one_input_however_many_requests_it_takes(real):
    real.run("schema", "create", "Log", "--time-field", "time")
    text = '\ufeff{"time": 1709546400}\r\n\n' + '{"time": 1709546400}\n' * limits.BATCH_ROWS
    real.run("put", "--schema", "Log", input=text)
    assert len(real.run("query", "--schema", "Log").stdout.splitlines()) == limits.BATCH_ROWS + 1


def test_rows_of_changing_shapes_keep_their_fields_and_bad_lines_their_numbers(node):
    node.series()
    rows = [{"host": "a", "time": START_SECS - 400 + n, f"f{n // 70}": "x" * 900} for n in range(400)]
    rows[300] |= {"rare": None}
    lines = [json.dumps(row) for row in rows]
    lines[150], lines[399] = "{", json.dumps(rows[399] | {"host": None})
    assert [bad["line"] for bad in load(node, "\n".join(lines), code=1)["rejections"]] == [151, 400]
    assert list(node.query("Series")) == rows[:150] + rows[151:399]


def test_a_request_stays_small_however_much_its_rows_have_grown():
    batch = batches.Batch(range(1000), {"n": list(range(1000)), "given": ["x" * 100_000] * 1000})
    sent = list(batching.requests(iter([batch]), 65_536))
    assert [n for request in sent for n in request.decoded().column("n")] == list(range(1000))
    assert max(len(request.columns) for request in sent) < limits.REQUEST_BYTES / 4


def test_the_encoding_is_named_when_it_is_not_utf_8(node, tmp_path):
    node.series()
    (tmp_path / "in.csv").write_text(f"host,time\nМосква,{START_SECS}\n", "cp1251")  # noqa: RUF001
    assert "read as cp1251" in node.cli("import", "--schema", "Series", str(tmp_path / "in.csv")).stderr


@pytest.mark.parametrize("damage", [lambda data: data[:-12], lambda data: data[:12] + b"\xff" * 9 + data[21:]])
def test_a_damaged_gzip_file_is_named(node, tmp_path, damage):
    node.series()
    (path := tmp_path / "log.gz").write_bytes(damage(gzip.compress(b"host,time\na,1709546400\n")))
    assert "damaged gzip" in " ".join(node.cli("import", "--schema", "Series", str(path), code=2).stderr.split())
