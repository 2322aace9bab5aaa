"""From a request's bytes to its operation and back, for the socket and for in-process calls alike."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import msgspec

from node.api import (
    audit,
    backups,
    deleting,
    emptying,
    importing,
    line_writing,
    maintenance,
    mutations,
    pausing,
    pinning,
    policies,
    queries,
    samples,
    schemas,
    status,
    summarising,
    sweeping,
)
from node.errors import Invalid, NodeError, from_os_error
from node.runtime import View
from node.values import limits
from node.wire import routes
from node.wire.routes import AnyRoute
from node.wire.rows import Mutation, MutationBatch

HANDLERS: dict[AnyRoute, Callable[[Any, Any], Any]] = {
    routes.HEALTH: status.alive,
    routes.IDENTITY: status.identity,
    routes.NODE_INFO: status.node_info,
    routes.STOP: status.stop,
    routes.ACTIVITIES: status.activities,
    routes.STATUS: status.status,
    routes.DECLARE: schemas.declare,
    routes.SCHEMAS: schemas.list_all,
    routes.SCHEMA: schemas.show,
    routes.ADD_FIELD: schemas.add_field,
    routes.TRUNCATE: emptying.truncate,
    routes.DROP: emptying.drop,
    routes.MUTATE: mutations.mutate,
    routes.MUTATE_BATCH: mutations.mutate_batch,
    routes.DELETE: deleting.delete,
    routes.IMPORT: importing.import_rows,
    routes.WRITE_LINES: line_writing.write_lines,
    routes.GET: queries.get,
    routes.QUERY: queries.query,
    routes.LIST_KEYS: queries.list_keys,
    routes.EXPORT: queries.export,
    routes.STATS: summarising.stats,
    routes.PARTITIONS: summarising.partitions,
    routes.LEDGER: audit.ledger,
    routes.CHANGES: audit.changes,
    routes.RETENTION: policies.retention,
    routes.POLICY: policies.get,
    routes.POLICIES: policies.list_all,
    routes.APPLY: policies.apply,
    routes.PAUSE: pausing.pause,
    routes.PIN: pinning.pin,
    routes.EXPLAIN: pinning.explain_row,
    routes.SWEEP: sweeping.sweep,
    routes.BACKUP: backups.create_backup,
    routes.LIST_BACKUPS: backups.list_backups,
    routes.VERIFY_BACKUPS: backups.verify_backups,
    routes.RESTORE: backups.restore_backup,
    routes.COMPACT: maintenance.compact,
    routes.VERIFY: maintenance.verify,
    routes.PUT_CHUNKS: samples.put,
    routes.LIST_CHUNKS: samples.list_chunks,
    routes.READ_CHUNK: samples.read_chunk,
}

# Matches when a body has more commas and opening brackets outside its strings than the limit.
_TOO_MANY_VALUES = re.compile(
    rb'(?:(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+")*+[,\[{]){%d}+' % (limits.REQUEST_VALUES + 1), re.DOTALL
)
_encode = msgspec.json.Encoder().encode


@cache
def _decoder(kind: Any) -> Callable[[bytes | bytearray], Any]:
    return msgspec.json.Decoder(MutationBatch | list[Mutation] if kind is MutationBatch else kind).decode


def _has_too_many_values(body: bytes | bytearray) -> bool:
    # Counting every comma and bracket is much quicker than telling which of them are inside strings.
    return sum(map(body.count, b",[{")) > limits.REQUEST_VALUES and bool(_TOO_MANY_VALUES.match(body))


def parse(kind: Any, body: bytes | bytearray | None, query: Mapping[str, str]) -> Any:
    """`body` is None for a GET. Beside a body, the query may only give the `ttl` of a write."""
    # Tiny values take many times their size in memory, so they are counted before any is built.
    if body and len(body) > limits.REQUEST_VALUES and (len(body) > limits.REQUEST_BYTES or _has_too_many_values(body)):
        raise limits.request_too_large()
    try:
        request = msgspec.convert(query, kind, strict=False) if body is None else _decoder(kind)(body or b"{}")
    except RecursionError:
        raise Invalid(
            f"The request is nested deeper than {limits.JSON_DEPTH}.", "Flatten it.", code="too_deep"
        ) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"The request is not valid: {error!s:.300}.", "See docs/http.md.", code="bad_request") from None
    if isinstance(request, list):
        request = MutationBatch(request)
    if body is not None and query:
        if query.keys() != {"ttl"} or getattr(request, "ttl", "none") not in (None, query["ttl"]):
            raise Invalid("Only a write takes a query, as ?ttl=, and not beside another ttl.", "Put it in the body.")
        request.ttl = query["ttl"]
    return request


def perform(view: View, route: AnyRoute, request: Any) -> bytes:
    try:
        reply = HANDLERS[route](view, request)
    except OSError as error:
        raise from_os_error(error) from error
    except RecursionError:
        raise limits.row_too_deep() from None
    reply.user_hash = view.user_hash
    return _encode(reply)


def failure(error: NodeError) -> bytes:
    return _encode(error.document())
