import json
import shutil
import subprocess

import pytest
from harness import START_SECS, problems
from pyrage import x25519

from node.backup import verify
from node.system import encryption

SECRET = "patient-4711"


def new_key(path):
    """Writes a key file as `age-keygen` does, and returns the public key."""
    key = x25519.Identity.generate()
    path.write_text(f"# created: 2027-01-01T00:00:00Z\n# public key: {key.to_public()}\n{key}\n")
    return str(key.to_public())


@pytest.fixture
def key_file(tmp_path):
    return tmp_path / "key.txt"


@pytest.fixture
def recipient(node, key_file):
    node.home.config.write_text(f"# {SECRET}\nbatch_size = 7\n")
    node.series(SECRET, ages=[1], note=SECRET)
    node.put_samples(SECRET, "c", [{"time": START_SECS, "v": 1}])
    return new_key(key_file)


def test_an_encrypted_backup_restores_with_its_key_and_no_other(node, spare_node, place, recipient, key_file, tmp_path):
    assert "encrypted" in node.cli("backup", "create", place, "--recipient", recipient, "--keep", 1).stdout
    assert "Only the checksums" in node.cli("backup", "verify", place).stderr
    assert node.cli("backup", "verify", place, "--identity", key_file).stderr == ""

    new_key(other := tmp_path / "other.txt")
    assert f"encrypted to {recipient}" in node.cli("backup", "verify", place, "--identity", other, code=1).stdout
    for options in ([], ["--identity", other]):
        assert f"encrypted to {recipient}" in spare_node.cli("backup", "restore", place, *options, code=2).stderr
    spare_node.cli("backup", "restore", place, "--identity", key_file)
    assert spare_node.stored(SECRET) == 2
    assert list(spare_node.samples(SECRET, "c")) == [{"time": START_SECS, "v": 1}]
    assert (spare_node.home.config.read_text(), problems(spare_node)) == (node.home.config.read_text(), [])


def test_nothing_readable_ever_reaches_the_destination(node, folder, recipient, monkeypatch):
    seen, encrypt = {}, encryption.encrypt

    def look():
        seen.update({path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()})

    monkeypatch.setattr(encryption, "encrypt", lambda *arguments: (look(), encrypt(*arguments), look()))
    node.cli("backup", "create", folder, "--recipient", recipient)
    look()
    assert SECRET.encode() not in seen.pop("manifest.json")
    assert len(seen) == 6  # three files, each also under the name that it was written under
    assert all(content.startswith(b"age-encryption.org/v1\n") for content in seen.values())


@pytest.mark.skipif(not shutil.which("age"), reason="age is not installed; .ci/run fetches it")
def test_the_age_command_opens_the_files(node, folder, recipient, key_file):
    node.cli("backup", "create", folder, "--recipient", recipient)
    for name, start in (("lastdb.sqlite.age", b"SQLite format 3"), ("config.toml.age", f"# {SECRET}".encode())):
        assert subprocess.check_output(["age", "-d", "-i", key_file, *folder.glob(f"*/{name}")]).startswith(start)


def test_the_recipient_of_the_config_holds_for_every_destination(node, folder, recipient, tmp_path):
    node.home.config.write_text(f'[backup]\ndestination = "{tmp_path}/nightly"\nrecipient = "{recipient}"\n')
    node.restart()
    assert json.loads(node.cli("backup", "create", folder, "--json").stdout)["backup"]["recipient"] == recipient


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_file_may_come_from_windows_and_hold_several_keys(node, folder, recipient, key_file, encoding):
    node.cli("backup", "create", folder, "--recipient", recipient)
    key_file.write_text(f"{x25519.Identity.generate()} \n\n{key_file.read_text()}", encoding, newline="\r\n")
    node.cli("backup", "verify", folder, "--identity", key_file)


def test_keys_given_the_wrong_way_round_are_refused_and_the_secret_is_not_shown(node, folder, recipient, key_file):
    secret = key_file.read_text().split()[-1]
    said = node.cli("backup", "create", folder, "--recipient", secret, code=2).stderr
    assert "is a secret key" in said
    assert secret[-20:] not in said
    node.cli("backup", "create", folder, "--recipient", "", code=2)
    assert not folder.exists()
    key_file.write_text(recipient)
    assert "not an age key file" in node.cli("backup", "verify", folder, "--identity", key_file, code=2).stderr


def test_a_full_disk_is_seen_even_in_the_last_bytes_of_a_file(recipient, tmp_path, monkeypatch):
    class Full:
        def write(self, content):
            raise OSError(28, "No space left on device")

    with (tmp_path / "key.txt").open("rb") as small, pytest.raises(OSError, match="No space"):
        encryption._run(encryption.pyrage.encrypt_io, small, Full(), x25519.Recipient.from_str(recipient))


def test_a_copy_that_is_being_verified_has_no_name_to_be_left_under(node, place, recipient, key_file, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(temporary := key_file.with_name("temporary")))
    temporary.mkdir()
    node.cli("backup", "create", place, "--recipient", recipient)
    listings = []
    monkeypatch.setattr(verify, "snapshot_problems", lambda file, **_: listings.append(list(temporary.iterdir())))
    node.cli("backup", "verify", place, "--identity", key_file)
    assert listings == [[]]
