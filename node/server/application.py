"""The routes as an ASGI application."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from node.api import addresses, dispatch, queries, status
from node.errors import Invalid, NodeError, NotFound, quoted
from node.runtime import Node
from node.server import bodies
from node.server.followers import Follower
from node.transport import Disconnected
from node.wire import metrics, routes
from node.wire.base import Key, Nothing
from node.wire.rows import Follow

T = TypeVar("T")

_JSON = "application/json"
_ROUTES = {(route.method, route.path): route for route in dispatch.HANDLERS} | {("GET", "/health"): routes.HEALTH}
_SCHEMA_PREFIX = routes.SCHEMA.path + "/"
# These take microseconds, so a thread would cost more than they do.
_INSTANT = (routes.HEALTH, routes.IDENTITY, routes.NODE_INFO, routes.STOP, routes.ACTIVITIES, routes.GET)
_ROW_WRITES = (routes.MUTATE, routes.MUTATE_BATCH, routes.IMPORT, routes.PUT_CHUNKS)
_BULK_BYTES = 256 * 1024


class Application:
    def __init__(self, node: Node) -> None:
        self._node = node
        # Apart, so that writes waiting for the lock hold up neither reads nor the operator.
        self._readers = ThreadPoolExecutor(8, "read")
        self._writers = ThreadPoolExecutor(32, "write")
        self._bulk_writers = ThreadPoolExecutor(1, "bulk")
        self._operators = ThreadPoolExecutor(32, "operate")
        self._huge_bodies = bodies.HugeBodies()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._answer(self._respond, scope, receive, send)

    async def metrics_only(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The application for the TCP listener."""

        async def respond(request: Request) -> Response:
            if (request.method, scope["path"]) != ("GET", routes.METRICS_PATH):
                raise NotFound("This port serves only GET /metrics.", "Use the node's socket for the rest.")
            return await self._metrics()

        await self._answer(respond, scope, receive, send)

    async def _answer(self, respond: Callable[[Request], Any], scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await respond(Request(scope, receive))
        except ClientDisconnect:
            return
        except NodeError as error:
            response = Response(dispatch.failure(error), error.status, media_type=_JSON)
        except asyncio.CancelledError:  # the daemon is stopping; uvicorn would answer with a plain-text 500
            response = Response(dispatch.failure(Disconnected()), Disconnected.status, media_type=_JSON)
        except Exception as error:
            self._node.log.exception("%s %r failed", scope["method"], scope["path"])
            fault = NodeError(f"The node failed unexpectedly: {error!r:.200}.", f"See {self._node.home.log}.")
            response = Response(dispatch.failure(fault), fault.status, media_type=_JSON)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        method, path = request.method, request.scope["path"]
        query = dict(request.query_params) if request.scope["query_string"] else {}
        if (route := _ROUTES.get((method, path))) is None:
            if method == "GET" and path == routes.METRICS_PATH:
                return await self._metrics()
            if method == "GET" and path == routes.FOLLOW_PATH:
                return self._follow(dispatch.parse(Follow, None, query))
            if method != "GET" or not path.startswith(_SCHEMA_PREFIX):
                raise NotFound(f"There is no route {method} {quoted(path)}.", "See docs/http.md.", code="unknown_route")
            route, query = routes.SCHEMA, {"schema": path.removeprefix(_SCHEMA_PREFIX)}

        if method == "GET":
            return await self._perform(route, None, {} if route.request is Nothing else query)
        length = bodies.stated_length(request)
        async with self._huge_bodies.for_length(length):
            return await self._perform(route, await bodies.read(request, length), query)

    async def _perform(self, route: routes.AnyRoute, body: bytes | None, query: dict[str, str]) -> Response:
        node, size = self._node, len(body or b"")
        if route in _ROW_WRITES:
            # One large batch at a time is in memory as objects.
            pool = self._bulk_writers if size > _BULK_BYTES else self._writers
        elif size <= bodies.SMALL_BYTES and (route in _INSTANT or route is routes.QUERY):
            parsed = dispatch.parse(route.request, body, query)
            if route is not routes.QUERY or queries.is_point_read(node, parsed):
                return Response(dispatch.perform(node, route, parsed), media_type=_JSON)
            pool = self._readers
        else:
            pool = self._readers if route.access == "read" else self._operators
        reply = await _run(pool, lambda: dispatch.perform(node, route, dispatch.parse(route.request, body, query)))
        return Response(reply, media_type=_JSON)

    async def _metrics(self) -> Response:
        text = await _run(self._readers, lambda: metrics.render(status.status(self._node, Nothing()).status))
        return Response(text, media_type=metrics.CONTENT_TYPE)

    def _follow(self, request: Follow) -> Response:
        with self._node.store.reading() as tx:
            schema = tx.schema(request.schema)
        addresses.check_key_parts(schema, Key(request.hash))
        if request.hash == "":
            raise Invalid("An empty --hash names nothing.", "Leave it out to follow the whole schema.")
        loop, news, followers = asyncio.get_running_loop(), asyncio.Event(), self._node.followers
        follower = Follower(schema.id, request.hash, partial(loop.call_soon_threadsafe, news.set))

        async def lines() -> AsyncIterator[bytes]:
            followers.add(follower)
            try:
                yield b"\n"  # tells the client that it will miss nothing from here on
                ended = False
                while not ended:
                    await news.wait()
                    news.clear()
                    data, ended = follower.take()
                    yield data
            finally:
                followers.remove(follower)

        return StreamingResponse(lines(), media_type="application/x-ndjson")


def _run(pool: ThreadPoolExecutor, work: Callable[[], T]) -> "asyncio.Future[T]":
    return asyncio.get_running_loop().run_in_executor(pool, work)
