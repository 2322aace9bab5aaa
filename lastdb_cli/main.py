"""The root command, and the one place where a failure becomes an exit status."""

import importlib
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lastdb_cli import invocation, output
from lastdb_cli.options import JsonOption, examples
from node import __version__
from node.errors import Invalid, NodeError, NotRunning, from_os_error

# Only the module of the command that runs is imported, so that every command starts quickly.
_MODULES = {
    "node": "node",
    "status": "status",
    "schema": "schema",
    **dict.fromkeys(("put", "get", "query", "follow"), "rows"),
    "delete": "delete",
    "stats": "stats",
    "partitions": "stats",
    "import": "importing",
    "export": "exporting",
    "schema-retention": "retention",
    "sweep": "sweep",
    "audit": "audit",
    "backup": "backup",
    "compact": "disk",
    "verify": "disk",
    "chunk": "chunk",
}


class _Root(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # A misspelt name loads them all, for the suggestions.
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            if name not in self.commands:
                module = importlib.import_module(f"lastdb_cli.commands.{_MODULES[name]}")
                group = typer.main.get_group(module.app)
                self.commands[name] = group if group.name == name else group.commands[name]
        return self.commands.get(cmd_name)

    def invoke(self, ctx: Any) -> Any:
        try:
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise
            except OSError as error:
                raise from_os_error(error) from error
        except NodeError as error:
            output.failure(error)
            raise typer.Exit(3 if isinstance(error, NotRunning) else 2 if isinstance(error, Invalid) else 1) from None
        finally:
            if (client := invocation.current.client) and (notice := client.version_notice()):
                output.note(f"Note: {notice} Try: lastdb node restart")
            invocation.end()


app = typer.Typer(cls=_Root, name="lastdb", no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        output.say(f"lastdb {__version__}")
        raise typer.Exit


@app.callback(
    epilog=examples(
        "lastdb node start",
        "lastdb schema create Cpu --hash-field host --time-field time",
        "lastdb schema-retention set --schema Cpu --ttl 30d",
        "lastdb status",
    )
)
def root(
    data_dir: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The home. Default: LASTDB_HOME, else your user data directory."),
    ] = None,
    as_json: JsonOption = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """A local-first database whose rows expire."""
    if data_dir == "":
        raise Invalid("--data-dir is empty.", "Name a folder, or leave it out to use the default home.")
    invocation.current.data_dir = Path(data_dir) if data_dir else None


def main() -> None:
    app(prog_name="lastdb")


def daemon_main() -> None:
    """`lastdbd` is `lastdb node run`, and takes the options of `lastdb` itself."""
    arguments = sys.argv[1:]
    app(["node", "run", "--help"] if "--help" in arguments else [*arguments, "node", "run"], prog_name="lastdb")
