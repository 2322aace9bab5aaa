"""The part of InfluxDB's HTTP API that collectors use, in its versions 1 and 2."""

import asyncio
import base64
import gzip
import hmac
import io
import re
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from node.api import line_writing
from node.errors import Invalid, NodeError, NotFound, TooLarge, Unavailable, from_os_error, quoted
from node.runtime import Node
from node.server import bodies
from node.server.answering import JSON, answering
from node.server.pools import Pools
from node.system import write_token
from node.values import limits
from node.wire.lines import LinesWritten, Precision, WriteLines

_V1, _V2 = "/write", "/api/v2/write"
PATHS = {_V1, _V2, "/ping", "/query"}

# Clients choose their behaviour by this version. 1.8 is the first that had both routes.
_HEADERS = {"X-Influxdb-Version": "1.8.0-lastdb", "X-Influxdb-Build": "lastdb"}
_V2_CODES = {
    400: "invalid",
    401: "unauthorized",
    403: "forbidden",
    404: "not found",
    405: "method not allowed",
    409: "conflict",
    413: "request too large",
    415: "unsupported media type",
    503: "unavailable",
}
_PRECISIONS: dict[str, Precision] = {"n": "ns", "ns": "ns", "u": "us", "us": "us", "µ": "us", "ms": "ms", "s": "s"}
_PRECISIONS |= {"m": "m", "h": "h"}
_HELD_BYTES = 4 * limits.LINES_BYTES
_INFLATE_STEP_BYTES = 256 * 1024


class _Refused(NodeError):
    def __init__(self, status: int, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.status = status


class LineWrites:
    """Serves the socket, or with `wants_token` a TCP port. Each has its own bound on the bodies in memory."""

    def __init__(self, node: Node, pools: Pools, *, wants_token: bool) -> None:
        self._node, self._pools, self._wants_token = node, pools, wants_token
        self._held_bytes = 0
        self.application = answering(node, self._respond, _refuse)

    async def _respond(self, request: Request) -> Response:
        path = request.scope["path"]
        if path == "/ping" and request.method in ("GET", "HEAD"):
            return Response(None, 204, _HEADERS)
        if self._wants_token:
            self._require_token(request)
        if path == "/query":  # Telegraf stops trying to create its database once it gets a 403
            raise _Refused(403, "This node runs no InfluxQL.", "Use `lastdb schema create` and `lastdb stats`.")
        if path not in PATHS:
            raise NotFound("This port only takes writes.", f"POST to {_V1} or {_V2}.")
        if request.method != "POST":
            raise _Refused(405, f"{path} does not take {request.method}.", "POST a write, or GET /ping.")
        schema, precision = _schema(request), _precision(request)
        try:
            with self._memory() as hold:
                lines = WriteLines(schema, await _plain_body(request, hold), precision)
                write = partial(line_writing.write_lines, self._node, lines)
                written = await self._pools.run("rows", write, len(lines.lines))
        except NotFound as error:
            what = f"database not found: {quoted(schema)}" if path == _V1 else f"bucket {quoted(schema)} not found"
            raise NotFound(f"{what}.", error.hint) from None
        except OSError as error:
            raise from_os_error(error) from error
        if written.rejected:
            raise Invalid(_partial_write(written), "")
        return Response(None, 204, _HEADERS)

    @contextmanager
    def _memory(self) -> Iterator[Callable[[int], None]]:
        """Counts a body's bytes as they come, so that a slow client takes no room that it has not filled."""
        mine = 0

        def hold(size: int) -> None:
            nonlocal mine
            if self._held_bytes + size > _HELD_BYTES:
                raise Unavailable("The node has as many lines waiting as it can hold.", "Try again shortly.")
            mine, self._held_bytes = mine + size, self._held_bytes + size

        try:
            yield hold
        finally:
            self._held_bytes -= mine

    def _require_token(self, request: Request) -> None:
        """Any user name may come with it: in `Token` or `Bearer`, in basic authentication, or beside `?p=`."""
        scheme, _, words = request.headers.get("authorization", "").partition(" ")
        given = words.strip().encode()
        if scheme.lower() == "basic":
            with suppress(ValueError):
                given = base64.b64decode(given)
        token = write_token.stored(self._node.home)
        candidates = (given.rpartition(b":")[2], request.query_params.get("p", "").encode())
        if not (token and any(hmac.compare_digest(each, token) for each in candidates)):
            raise _Refused(401, "authorization failed.", "Give what `lastdb node token` prints, as token or password.")


def _schema(request: Request) -> str:
    parameter = "db" if request.scope["path"] == _V1 else "bucket"
    if not (name := request.query_params.get(parameter)):
        raise Invalid(f"{'database' if parameter == 'db' else 'bucket'} is required.", f"Add ?{parameter}=SCHEMA.")
    return name


def _precision(request: Request) -> Precision:
    if (given := request.query_params.get("precision") or "ns") not in _PRECISIONS:
        raise Invalid(f"invalid precision {quoted(given)}.", "Use ns, us, ms or s.")
    return _PRECISIONS[given]


async def _plain_body(request: Request, hold: Callable[[int], None]) -> bytes:
    if (encoding := request.headers.get("content-encoding", "identity").lower()) not in ("identity", "gzip"):
        raise _Refused(415, f"The node cannot read the encoding {quoted(encoding)}.", "Use gzip or none.")

    def check(size: int, added: int) -> None:
        if size > limits.LINES_BYTES:
            raise TooLarge(f"A write holds at most {limits.LINES_BYTES >> 20} MB of lines.", "Send it in parts.")
        hold(added)

    check(int(request.headers.get("content-length", 0)), 0)
    try:
        body = await bodies.gather(request.stream(), check)
    except TimeoutError:
        raise Unavailable("The request's body stopped arriving.", "Send it again.") from None
    return bytes(await bodies.gather(_inflated(body), check) if encoding == "gzip" else body)


async def _inflated(compressed: bytearray) -> AsyncIterator[bytes]:
    try:
        with gzip.open(io.BytesIO(compressed)) as plain:
            while piece := plain.read(_INFLATE_STEP_BYTES):
                yield piece
                await asyncio.sleep(0)  # lets other requests be answered meanwhile
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Invalid(f"The body is not whole gzip: {error}.", "Check the collector's content encoding.") from None


def _partial_write(written: LinesWritten) -> str:
    """Collectors look for InfluxDB's words here, to know that sending the request again would not help."""
    causes = "\n".join(
        f"unable to {'store' if bad.well_formed else 'parse'} '{bad.text}': line {bad.line}: {bad.message}"
        for bad in written.bad_lines
    )
    return f"partial write: {causes} dropped={written.rejected}" if written.stored else causes


def _refuse(request: Request, error: NodeError) -> Response:
    # A collector throws its lines away after a 4xx, so every trouble that may pass is a 503, which it retries.
    status = 503 if error.code in ("disk_full", "clock_in_doubt") else error.status
    message = f"{error.message} Try: {error.hint}" if error.hint else error.message
    headers = _HEADERS | {"X-Influxdb-Error": re.sub("[^!-~]+", " ", message[:500]).strip()}
    headers |= {401: {"WWW-Authenticate": 'Basic realm="lastdb"'}, 503: {"Retry-After": "1"}}.get(status, {})
    document = {"error": message}
    if request.scope["path"] == _V2:
        document = {"code": _V2_CODES.get(status, "internal error"), "message": message}
    return Response(msgspec.json.encode(document), status, headers, JSON)
