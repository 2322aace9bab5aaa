"""lastdb backup"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from lastdb_cli import output, progress
from lastdb_cli.options import JsonOption, examples, group
from node.system.environment import s3_variables
from node.values import limits
from node.values.addresses import absolute_address
from node.values.units import counted, format_size
from node.wire import disk as wire
from node.wire import routes

app = group("backup", "Take, check and restore backups.", "lastdb backup create /mnt/backups --keep 7")

Destination = Annotated[
    str | None, typer.Argument(metavar="[DEST]", help="A folder, or s3://bucket/prefix. Default: that of config.toml.")
]
IdOption = Annotated[str | None, typer.Option("--id", metavar="ID", help="One backup, from `backup list`.")]
IdentityOption = Annotated[
    Path | None, typer.Option("--identity", metavar="FILE", help="The age key file that opens an encrypted backup.")
]


def _place(destination: str | None) -> tuple[str | None, dict[str, str]]:
    """The node has another working directory and another environment."""
    if destination is None:
        return None, {}
    return absolute_address(destination), s3_variables() if "://" in destination else {}


def _key_text(identity: Path | None) -> str | None:
    if identity is None:
        return None
    with identity.open("rb") as file:
        content = file.read(limits.SETTINGS_FILE_BYTES)
    # PowerShell's `>` writes UTF-16. The node explains any file that is not a key.
    return content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")


def _size(backup: wire.BackupInfo) -> str:
    return f"{counted(backup.rows, 'row')}, {format_size(backup.bytes)}{', encrypted' * bool(backup.recipient)}"


@app.command(epilog=examples("lastdb backup create /mnt/backups --keep 7", "lastdb backup create s3://bucket/laptop"))
def create(
    destination: Destination = None,
    keep: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Verify the new backup, then keep this home's newest N.")
    ] = None,
    recipient: Annotated[
        str | None, typer.Option(metavar="KEY", help="Encrypt to this age public key. Default: that of config.toml.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Take a consistent backup while writes go on. The sweep waits until it is done."""

    def render(reply: wire.BackupCreated) -> Iterator[str]:
        yield f"Backup {reply.backup.id}: {_size(reply.backup)}."
        yield from (f"Removed {id}." for id in reply.removed)

    output.show(progress.call(routes.BACKUP, wire.CreateBackup(*_place(destination), keep, recipient)), render)


@app.command("list", epilog=examples("lastdb backup list /mnt/backups"))
def list_backups(destination: Destination = None, as_json: JsonOption = False) -> None:
    """List the complete backups, newest first."""

    def render(reply: wire.Backups) -> None:
        if reply.backups:
            rows = [
                (b.id, b.home[:8], b.created_at, b.rows, format_size(b.bytes), "yes" if b.recipient else "no")
                for b in reply.backups
            ]
            output.table(("ID", "HOME", "CREATED", "ROWS", "SIZE", "ENCRYPTED"), rows)
        else:
            output.note(f"{destination or 'The destination'} holds no complete backup.")
        output.note(*(f"{id} has no readable manifest, so it does not count." for id in reply.incomplete))

    output.show(progress.call(routes.LIST_BACKUPS, wire.BackupRef(*_place(destination))), render)


@app.command(epilog=examples("lastdb backup verify /mnt/backups"))
def verify(
    destination: Destination = None, id: IdOption = None, identity: IdentityOption = None, as_json: JsonOption = False
) -> None:
    """Check each backup's checksums and integrity. Exits 1 if one is damaged."""
    reply = progress.call(routes.VERIFY_BACKUPS, wire.BackupRef(*_place(destination), id, _key_text(identity)))
    output.show(reply, lambda reply: [f"{id}: {'; '.join(found) or 'ok'}" for id, found in reply.problems.items()])
    if unopened := len(reply.checksums_only):
        output.note(f"Only the checksums of {counted(unopened, 'encrypted backup')} were checked. Add --identity FILE.")
    if not reply.ok:
        raise typer.Exit(1)


@app.command(epilog=examples("lastdb --data-dir ~/recovered backup restore /mnt/backups"))
def restore(
    destination: Destination = None, id: IdOption = None, identity: IdentityOption = None, as_json: JsonOption = False
) -> None:
    """Restore a backup into a new home. The newest is the default. The node comes up paused."""

    def render(reply: wire.Restored) -> Iterator[str]:
        yield f"Restored {reply.backup.id} from {reply.backup.created_at}: {_size(reply.backup)}."
        yield from reply.notes
        yield "Rows that were erased since the backup are back, even on request, and pins made since are gone."
        yield f"The node is paused, with {counted(reply.rows_overdue, 'row')} overdue; expired rows are hidden."
        if reply.rows_overdue:
            yield "To keep them, lengthen or clear the policy, or pin them."
        yield "To let the sweep erase again: lastdb schema-retention resume"

    output.show(progress.call(routes.RESTORE, wire.BackupRef(*_place(destination), id, _key_text(identity))), render)
