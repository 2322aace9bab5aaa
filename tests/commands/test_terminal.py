"""What differs on a terminal, and what a shell or a service manager needs."""

import os
import plistlib
import pty
import re
import time

import pytest
import typer
from harness import ROOT, changes

from lastdb_cli import manual
from lastdb_cli.main import app
from node import __version__


def on_terminal(real, *arguments, typed=b"", env=None):
    ours, theirs = pty.openpty()
    process = real.spawn(*arguments, stdin=theirs, stdout=theirs, stderr=theirs, env={"TERM": "xterm"} | (env or {}))
    os.close(theirs)
    os.write(ours, typed)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal:
        try:
            while data := terminal.read(65536):
                shown += data
        except OSError:  # how Linux reports the end
            pass
    return process.wait(), shown.decode()


@pytest.mark.parametrize(("answer", "code", "left"), [(b"n\n", 1, 3), (b"\x04", 1, 3), (b"y\n", 0, 2)])
def test_a_change_that_takes_any_live_row_asks(real, answer, code, left):
    real.client.create_schema("S", time_field="time")
    real.client.put_many("S", [{"time": int(time.time()) - age} for age in (1, 2, 10**6)])
    status, shown = on_terminal(real, "schema-retention", "set", "--schema", "S", "--ttl", "1d", typed=answer)
    assert "1 of the 3 rows" in shown
    assert (status, real.client.count("S")) == (code, left)


@pytest.mark.parametrize(
    ("options", "columns", "expected"),
    [
        (["--by", "host", "--every", "1d"], 80, "2024-03-02 +1 +1,234,568"),
        (["--by", "host"], 30, "2 +-0.5 +1,234,568 +617,284 +1,234,567 +1,234,568"),
        (["--by", "host", "--chart"], 80, "617,284 █+"),
        (["--by", "host", "--every", "1d", "--chart"], 80, "(?s)1,500,000.*2024-03-01 +2024-03-02"),
    ],
)
def test_stats_draws_whole_figures_and_leaves_names_as_text(real, options, columns, expected):
    real.client.create_schema("S", hash_field="host", time_field="time")
    values = {"2024-03-01": -0.5, "2024-03-02": 1234567.8}
    real.client.put_many("S", [{"host": "[b]\a", "time": day, "v": value} for day, value in values.items()])
    status, shown = on_terminal(real, "stats", "--schema", "S", "--field", "v", *options, env={"COLUMNS": str(columns)})
    plain = re.sub(r"\x1b\[[0-9;]*m", "", shown)
    assert (status, "[b]\\u0007" in plain) == (0, True)
    assert re.search(expected, plain), plain


def test_a_delete_takes_the_times_that_it_showed_when_it_asked(real):
    real.client.create_schema("S", time_field="time")
    real.client.put_many("S", [{"time": int(time.time()) - age} for age in (1, 10**6)])
    status, shown = on_terminal(real, "delete", "--schema", "S", "--until", "1d", typed=b"y\n")
    assert f"erase 1 row of S until {changes(real.client)[0].after['until']}." in shown
    assert (status, real.client.count("S")) == (0, 1)


@pytest.mark.parametrize("command", [["query"], ["export"], ["export", "--format", "csv"], ["get", "--hash", "a"]])
def test_stored_text_never_acts_on_the_terminal(real, command):
    real.client.create_schema("S", hash_field="id")
    real.client.put("S", {"id": "a", "text": "[red]x\x1b]0;t\x07\x9b2J"})
    _, shown = on_terminal(real, *command, "--schema", "S")
    assert "[red]x\\u001b]0;t\\u0007\\u009b2J" in shown


def test_a_row_with_too_many_fields_for_a_table_has_a_line_for_each(real):
    real.client.create_schema("S", hash_field="id")
    real.client.put("S", {"id": "a", **{f"field_{n}": n * 1000 for n in range(30)}, "odd\x1b": "\x07"})
    _, shown = on_terminal(real, "query", "--schema", "S", env={"COLUMNS": "100"})
    assert re.search(r"^field_29 +29000\r\nodd\\u001b +\\u0007\r$", shown, re.MULTILINE)


def test_status_is_a_dashboard_that_obeys_no_color(real):
    colour = re.compile(r"\x1b\[[0-9;]*3[0-7]m")
    assert colour.search(on_terminal(real, "status", env={"NO_COLOR": ""})[1])
    code, shown = on_terminal(real, "status", env={"NO_COLOR": "1"})
    assert (code, colour.search(shown)) == (3, None)
    assert "Backup" in shown


def test_completion_offers_schema_names(real):
    real.client.create_schema("Metrics")
    words = {"_LASTDB_COMPLETE": "complete_bash", "COMP_WORDS": "lastdb query --schema Me", "COMP_CWORD": "3"}
    assert real.run(env=words).stdout == "Metrics\n"


def test_the_service_files_run_the_node_of_this_home(real):
    switch = {"LASTDB_TTL_SWEEP": "0"}
    unit = real.run("node", "service", "--kind", "systemd", env=switch).stdout
    assert f'"--data-dir" "{real.home.path}" "node" "run"\nEnvironment=LASTDB_TTL_SWEEP=0\n' in unit
    agent = plistlib.loads(real.run("node", "service", "--kind", "launchd").stdout.encode())
    assert agent["ProgramArguments"][-4:] == ["--data-dir", str(real.home.path), "node", "run"]


def test_version(real):
    assert real.run("--version").stdout == f"lastdb {__version__}\n"


def test_every_command_has_help_examples_and_json():
    def check(command):
        assert command.help
        assert "lastdb" in command.epilog
        assert all(param.help for param in command.params), command.name
        if children := manual.children(command):
            return sum(map(check, children.values()))
        assert any("--json" in param.opts for param in command.params), command.name
        return 1

    assert check(typer.main.get_command(app)) > 35


def test_the_man_pages_are_fresh():
    assert {path.name: path.read_text() for path in (ROOT / "man").iterdir()} == manual.pages(), "run `make man`"
