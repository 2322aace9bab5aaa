"""What the socket and the TCP ports answer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack
from functools import partial

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from node.api import addresses, dispatch, queries, status
from node.errors import Invalid, NotFound, quoted
from node.runtime import Node
from node.server import bodies, line_writes
from node.server.answering import JSON, answering
from node.server.followers import Follower
from node.server.pools import Pools
from node.system.interpreter import courtesy
from node.wire import metrics, routes
from node.wire.base import Key, Nothing
from node.wire.rows import Follow

_ROUTES = {(route.method, route.path): route for route in dispatch.HANDLERS} | {("GET", "/health"): routes.HEALTH}
_SCHEMA_PREFIX = routes.SCHEMA.path + "/"


class Application:
    def __init__(self, node: Node, places: int) -> None:
        self._node = node
        self._pools = Pools(places)
        self._huge_bodies = bodies.HugeBodies()
        self.socket = answering(node, self._respond)
        self.metrics_port = answering(node, self._respond_with_metrics_only)
        self.write_port = line_writes.LineWrites(node, self._pools, wants_token=True).application
        self._line_writes = line_writes.LineWrites(node, self._pools, wants_token=False).application

    async def _respond_with_metrics_only(self, request: Request) -> Response:
        if (request.method, request.scope["path"]) != ("GET", routes.METRICS_PATH):
            raise NotFound("This port serves only GET /metrics.", "Use the node's socket for the rest.")
        return await self._metrics()

    async def _respond(self, request: Request) -> ASGIApp:
        method, path = request.method, request.scope["path"]
        query = dict(request.query_params) if request.scope["query_string"] else {}
        if (route := _ROUTES.get((method, path))) is None:
            if path in line_writes.PATHS:
                return self._line_writes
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

    async def _perform(self, route: routes.AnyRoute, body: bytearray | None, query: dict[str, str]) -> Response:
        node, size = self._node, len(body or b"")
        if size <= bodies.SMALL_BYTES and (route.pool == "loop" or route is routes.QUERY):
            parsed = dispatch.parse(route.request, body, query)
            if route.pool == "loop" or queries.is_point_read(node, parsed):
                if route is not routes.ACTIVITIES:  # a progress bar must not slow the work that it shows
                    courtesy.expect_point_reads()
                return Response(dispatch.perform(node, route, parsed), media_type=JSON)

        def work() -> bytes:
            parsed = dispatch.parse(route.request, body, query)
            if body:
                body.clear()  # a large one would otherwise stay in memory beside its rows
            return dispatch.perform(node, route, parsed)

        reply = await self._pools.run("read" if route.pool == "loop" else route.pool, work, size)
        return Response(reply, media_type=JSON)

    async def _metrics(self) -> Response:
        text = await self._pools.run("read", lambda: metrics.render(status.status(self._node, Nothing()).status))
        return Response(text, media_type=metrics.CONTENT_TYPE)

    def _follow(self, request: Follow) -> ASGIApp:
        with self._node.store.reading() as tx:
            schema = tx.schema(request.schema)
        addresses.check_key_parts(schema, Key(request.hash))
        if request.hash == "":
            raise Invalid("An empty --hash names nothing.", "Leave it out to follow the whole schema.")
        loop, news, followers = asyncio.get_running_loop(), asyncio.Event(), self._node.followers
        follower = Follower(schema.id, request.hash, partial(loop.call_soon_threadsafe, news.set))
        following = ExitStack()
        following.enter_context(self._pools.place())
        followers.add(follower)
        following.callback(followers.remove, follower)

        async def lines() -> AsyncIterator[bytes]:
            yield b"\n"  # tells the client that it will miss nothing from here on
            ended = False
            while not ended:
                await news.wait()
                news.clear()
                ended = follower.ended
                while piece := follower.take():
                    yield piece

        async def stream(scope: Scope, receive: Receive, send: Send) -> None:
            with following:
                await StreamingResponse(lines(), media_type="application/x-ndjson")(scope, receive, send)

        return stream
