"""lastdb compact and verify"""

import typer

from lastdb_cli import output, progress
from lastdb_cli.options import DryRunOption, JsonOption, examples, group
from node.values.units import counted, format_size
from node.wire import routes
from node.wire.base import Nothing
from node.wire.disk import Compact, Compacted, Verified

app = group()


@app.command(epilog=examples("lastdb compact --dry-run", "lastdb compact"))
def compact(dry_run: DryRunOption = False, as_json: JsonOption = False) -> None:
    """Shrink the store, leaving no erased byte. Reads go on; writes wait."""

    def render(reply: Compacted) -> list[str]:
        before, after = format_size(reply.bytes_before), format_size(reply.bytes_after)
        if reply.dry_run:
            return [f"Dry run: the store and its WAL would go from {before} to at most about {after}."]
        return [f"Compacted the store and its WAL from {before} to {after}."]

    output.show(progress.call(routes.COMPACT, Compact(dry_run)), render)


@app.command(epilog=examples("lastdb verify"))
def verify(as_json: JsonOption = False) -> None:
    """Check the home without changing it. Covers the store, its counters and the chunks; exits 1 on a fault."""

    def render(reply: Verified) -> list[str]:
        return reply.problems or [f"OK: {counted(reply.rows, 'row')} and {counted(reply.chunks, 'chunk')} checked."]

    output.show(reply := progress.call(routes.VERIFY, Nothing()), render)
    if not reply.ok:
        output.note("Try: export what still reads, or restore a backup into a new home.")
        raise typer.Exit(1)
