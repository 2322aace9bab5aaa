"""From a function that makes a response to an ASGI application, in which every failure gets a reply."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from node.api import dispatch
from node.errors import NodeError
from node.runtime import Node
from node.transport import Disconnected

JSON = "application/json"


def _refuse(request: Request, error: NodeError) -> Response:
    return Response(dispatch.failure(error), error.status, media_type=JSON)


def answering(
    node: Node,
    respond: Callable[[Request], Awaitable[ASGIApp]],
    refuse: Callable[[Request, NodeError], Response] = _refuse,
) -> ASGIApp:
    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await respond(request)
        except ClientDisconnect:
            return
        except NodeError as error:
            response = refuse(request, error)
        except asyncio.CancelledError:  # the daemon is stopping; uvicorn would answer with a plain-text 500
            response = refuse(request, Disconnected())
        except Exception as error:
            node.log.exception("%s %r failed", scope["method"], scope["path"])
            fault = NodeError(f"The node failed unexpectedly: {error!r:.200}.", f"See {node.home.log}.")
            response = refuse(request, fault)
        await response(scope, receive, send)

    return application
