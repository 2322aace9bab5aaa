"""Man pages, made from the commands themselves: `python -m lastdb_cli.manual FOLDER`."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from lastdb_cli.main import app
from node import __version__

_CLOSING_SECTIONS = {
    "ENVIRONMENT": {
        "LASTDB_HOME": "The home, unless --data-dir names one.",
        "LASTDB_TTL_SWEEP": "0, false, no or off is the kill switch: the process that owns the home erases nothing.",
        "LASTDB_SELF_CHECK_SECS": "Seconds between the node's self-checks. Default: 1.",
        "AWS_*": "Credentials, region and endpoint for backups to S3.",
        "NO_COLOR": "Turns colour off.",
    },
    "FILES": {
        "HOME/config.toml": "The node's defaults.",
        "HOME/data/folddb.sock": "The node's socket.",
        "HOME/data/lastdb.sqlite": "The store.",
        "HOME/data/chunks/": "Raw samples.",
        "HOME/data/node.log": "The log.",
    },
    "EXIT STATUS": {
        "0": "Done.",
        "1": "Failed or refused.",
        "2": "Bad usage or value.",
        "3": "The node is not running (status, follow).",
        "130": "Interrupted.",
    },
}


def _roff(text: str) -> str:
    lines = text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq").replace("`", "\\(ga").splitlines()
    return "\n".join(".PP" if not line else f"\\&{line}" if line.startswith(".") else line for line in lines)


def _items(items: dict[str, str]) -> Iterator[str]:
    for term, meaning in items.items():
        yield f".TP\n\\fB{_roff(term)}\\fR\n{_roff(meaning)}"


def _summary(command: Any) -> str:
    return str(inspect.cleandoc(command.help).split("\n\n")[0].replace("\n", " "))


def children(command: Any) -> dict[str, Any]:
    context = typer.Context(command)
    names = command.list_commands(context) if hasattr(command, "list_commands") else ()
    return {name: command.get_command(context, name) for name in names}


def _usage(path: str, command: Any) -> str:
    return _roff(" ".join([path, *command.collect_usage_pieces(typer.Context(command))]))


def _description(command: Any) -> Iterator[str]:
    yield _roff(inspect.cleandoc(command.help))
    records = (param.get_help_record(typer.Context(command)) for param in command.params)
    yield from _items(dict(filter(None, records)))


def _page(name: str, path: str, command: Any, parts: dict[str, Any], see_also: list[str]) -> str:
    lines = [f'.TH {name.upper()} 1 "" "lastdb {__version__}" "lastdb manual"']
    lines += [".SH NAME", f"{_roff(name)} \\- {_roff(_summary(command))}", ".SH SYNOPSIS", _usage(path, command)]
    lines += [".SH DESCRIPTION", *_description(command)]
    if name == "lastdb":
        lines += [".SH COMMANDS", *_items({part: _summary(child) for part, child in children(command).items()})]
    elif parts:
        lines.append(".SH COMMANDS")
        for part, child in parts.items():
            lines += [f".SS {_usage(f'{path} {part}', child)}", *_description(child)]
    shown = (line.strip() for each in (command, *parts.values()) for line in each.epilog.splitlines()[2:])
    lines += [".SH EXAMPLES", ".nf", *map(_roff, dict.fromkeys(shown)), ".fi"]
    for title, items in _CLOSING_SECTIONS.items():
        lines += [f".SH {title}", *_items(items)]
    lines += [".SH SEE ALSO", ".nh", ".ad l", _roff(", ".join(f"{other}(1)" for other in see_also))]
    return "\n".join(lines) + "\n"


def pages() -> dict[str, str]:
    root = typer.main.get_command(app)
    commands = children(root)
    made = {
        f"lastdb-{name}": _page(f"lastdb-{name}", f"lastdb {name}", command, children(command), ["lastdb"])
        for name, command in commands.items()
    }
    made["lastdbd"] = _page("lastdbd", "lastdbd", children(commands["node"])["run"], {}, ["lastdb", "lastdb-node"])
    made["lastdb"] = _page("lastdb", "lastdb", root, {}, list(made))
    return {f"{name}.1": text for name, text in made.items()}


if __name__ == "__main__":
    for file_name, page in pages().items():
        Path(sys.argv[1], file_name).write_text(page)
