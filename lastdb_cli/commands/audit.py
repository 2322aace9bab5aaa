"""lastdb audit"""

import sys
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import typer

from lastdb_cli import invocation, output, policy_text
from lastdb_cli.options import AnySchemaOption, JsonOption, SinceOption, UntilOption, examples, group
from node.values.policy import from_stored
from node.values.units import counted
from node.wire import routes
from node.wire.rows import ChangeLog, Ledger, LedgerReply, ReadAudit

app = group()

_TERMINAL_ENTRIES = 1000


@app.command(epilog=examples("lastdb audit --schema Cpu --limit 20", "lastdb audit --changes --since 30d"))
def audit(
    schema: AnySchemaOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The newest N; 0 is all. Default: 1000 on a terminal.")
    ] = None,
    changes: Annotated[
        bool, typer.Option("--changes", help="Requests to delete, and changes to policies and pins.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what was erased or changed. One entry a batch, newest first; JSON Lines in a pipe."""
    client = invocation.connect()
    as_table = sys.stdout.isatty() and not invocation.current.as_json
    wanted = _TERMINAL_ENTRIES if limit is None and as_table else min(limit or 0, 10**9)
    request, count = ReadAudit(schema, since=since, until=until), 0

    def pages() -> Iterator[list[Any]]:
        nonlocal count
        while True:
            request.limit = wanted and wanted - count
            page = (
                client.call(routes.CHANGES, request) if changes else client.call(routes.LEDGER, request).delete_ledger
            )
            count, request.before = count + page.count, page.next_before
            yield page.changes if isinstance(page, ChangeLog) else page.entries
            if page.next_before is None or count == wanted:
                return

    def rest() -> ChangeLog | LedgerReply:
        if changes:
            return ChangeLog(count, [], request.before, user_hash=client.user_hash)
        return LedgerReply(Ledger(count, [], request.before), user_hash=client.user_hash)

    if invocation.current.as_json:
        output.stream_document(["changes"] if changes else ["delete_ledger", "entries"], pages(), rest)
    elif as_table:
        _table([entry for page in pages() for entry in page], changes=changes)
        output.note(*["There are older entries; --limit 0 shows all."] * (request.before is not None))
    else:
        for page in pages():
            output.json_lines(page)


def _table(entries: list[Any], *, changes: bool) -> None:
    if not entries:
        output.note(f"The audit has no such {'change' if changes else 'erasure'}.")
    elif changes:
        rows = [(e.at[:19] + "Z", e.schema or "(node)", e.action, _brief(e.before), _brief(e.after)) for e in entries]
        output.table(("AT", "SCHEMA", "ACTION", "BEFORE", "AFTER"), rows)
    else:
        rows = [(e.at[:19] + "Z", *msgspec.structs.astuple(e)[1:]) for e in entries]
        output.table(("AT", "SCHEMA", "CALLER", "KEYS", "REASON"), rows)
        keys = [entry.keys for entry in entries]
        output.note(f"{counted(sum(keys), 'key')} in {len(keys)} batches; the largest has {max(keys)}.")
        if any(entry.reason == "delete" for entry in entries):
            output.note("--changes shows who ran `lastdb delete`, and their notes.")


def _brief(value: Any) -> str:
    if not isinstance(value, dict):
        return value or "-"
    if "ttl_seconds" in value:
        value = policy_text.to_table(from_stored(msgspec.json.encode(value)))
    return " ".join(f"{name}={output.compact_json(each)}" for name, each in value.items() if each not in (None, [], {}))
