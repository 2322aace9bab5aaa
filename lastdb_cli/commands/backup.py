"""lastdb backup"""

import os
from collections.abc import Iterator
from typing import Annotated

import typer

from lastdb_cli import output, progress
from lastdb_cli.options import JsonOption, examples, group
from node.errors import Invalid
from node.system.environment import aws_variables
from node.values.units import counted, format_size
from node.wire import disk as wire
from node.wire import routes

app = group("backup", "Take, check and restore backups.", "lastdb backup create /mnt/backups --keep 7")

Destination = Annotated[str, typer.Argument(metavar="DEST", help="A folder, or s3://bucket/prefix.")]
IdOption = Annotated[str | None, typer.Option("--id", metavar="ID", help="One backup, from `backup list`.")]


def _place(destination: str) -> tuple[str, dict[str, str]]:
    """The node has another working directory and another environment."""
    if not destination:
        raise Invalid("DEST is empty.", "Give a folder or s3://bucket/prefix.")
    if "://" in destination:
        return destination, aws_variables()
    return os.path.abspath(os.path.expanduser(destination)), {}


def _size(backup: wire.BackupInfo) -> str:
    return f"{counted(backup.rows, 'row')}, {format_size(backup.bytes)}"


@app.command(epilog=examples("lastdb backup create /mnt/backups --keep 7", "lastdb backup create s3://bucket/laptop"))
def create(
    destination: Destination,
    keep: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Verify the new backup, then keep this home's newest N.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Take a consistent backup while writes go on. The sweep waits until it is done."""

    def render(reply: wire.BackupCreated) -> Iterator[str]:
        yield f"Backup {reply.backup.id}: {_size(reply.backup)}."
        yield from (f"Removed {id}." for id in reply.removed)

    output.show(progress.call(routes.BACKUP, wire.CreateBackup(*_place(destination), keep)), render)


@app.command("list", epilog=examples("lastdb backup list /mnt/backups"))
def list_backups(destination: Destination, as_json: JsonOption = False) -> None:
    """List the complete backups, newest first."""

    def render(reply: wire.Backups) -> None:
        if reply.backups:
            rows = [
                (each.id, each.home[:8], each.created_at, each.rows, format_size(each.bytes)) for each in reply.backups
            ]
            output.table(("ID", "HOME", "CREATED", "ROWS", "SIZE"), rows)
        else:
            output.note(f"{destination} holds no complete backup.")
        output.note(*(f"{id} was never finished and does not count; you may remove it." for id in reply.incomplete))

    output.show(progress.call(routes.LIST_BACKUPS, wire.BackupRef(*_place(destination))), render)


@app.command(epilog=examples("lastdb backup verify /mnt/backups"))
def verify(destination: Destination, id: IdOption = None, as_json: JsonOption = False) -> None:
    """Check each backup's checksums and integrity. Exits 1 if one is damaged."""
    reply = progress.call(routes.VERIFY_BACKUPS, wire.BackupRef(*_place(destination), id))
    output.show(reply, lambda reply: [f"{id}: {'; '.join(found) or 'ok'}" for id, found in reply.problems.items()])
    if not reply.ok:
        raise typer.Exit(1)


@app.command(epilog=examples("lastdb --data-dir ~/recovered backup restore /mnt/backups"))
def restore(destination: Destination, id: IdOption = None, as_json: JsonOption = False) -> None:
    """Restore a backup into a home that has no rows. The newest is the default. The node comes up paused."""

    def render(reply: wire.Restored) -> Iterator[str]:
        yield f"Restored {reply.backup.id} from {reply.backup.created_at}: {_size(reply.backup)}."
        yield from reply.notes
        yield "Rows that were erased since the backup are back."
        yield f"The node is paused, with {counted(reply.rows_overdue, 'row')} overdue; expired rows are hidden."
        yield "To keep them, lengthen or clear the policy, or pin them. Then: lastdb schema-retention resume"

    output.show(progress.call(routes.RESTORE, wire.BackupRef(*_place(destination), id)), render)
