import gzip

import pytest

from node.errors import Invalid, TooLarge
from node.values import limits
from node.values.text import read_toml

TOML = '# Défaut\nname = "café €5"\nrate = 10\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.toml"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_settings_read_the_same_however_they_were_saved(path, encoding, line_end, pack):
    path.write_bytes(pack(TOML.replace("\n", line_end).encode(encoding)))
    assert read_toml(path) == {"name": "café €5", "rate": 10}


def test_an_empty_file_has_no_settings(path):
    path.touch()
    assert read_toml(path) == {}


@pytest.mark.parametrize("data", [b"a = 1\nb =", b"a" * 2**20 + b' = 1\nb = "\xff"\n'], ids=["syntax", "bytes"])
def test_a_fault_names_the_file_and_line(path, data):
    path.write_bytes(data)
    with pytest.raises(Invalid, match=r"config\.toml.*line 2"):
        read_toml(path)


def test_deep_nesting_is_refused(path):
    path.write_text("a = " + "[" * 100_000)
    with pytest.raises(Invalid, match="nested too deeply"):
        read_toml(path)


def test_the_size_limit_applies_after_decompression(path):
    path.write_bytes(gzip.compress(b"#" * (limits.SETTINGS_FILE_BYTES + 1)))
    with pytest.raises(TooLarge, match="16 MiB"):
        read_toml(path)
