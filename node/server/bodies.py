"""Reading request bodies within bounds on size, memory and patience."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from starlette.requests import ClientDisconnect, Request

from node.errors import Invalid
from node.values import limits

SMALL_BYTES = 16 * 1024
_HUGE_BYTES = 8 * 1024 * 1024
_HUGE_AT_ONCE = 3
_STALL_SECS = 30.0


def stated_length(request: Request) -> int | None:
    """None for a chunked body, which may be of any length."""
    headers = dict(request.scope["headers"])
    if headers.get(b"content-encoding", b"identity") != b"identity":
        raise Invalid("The node does not take compressed requests.", "Send plain JSON.", code="bad_request")
    _check_size(length := int(headers.get(b"content-length", 0)))
    return None if b"transfer-encoding" in headers else length


class HugeBodies:
    """A huge body stays in its socket until few others are in memory."""

    def __init__(self) -> None:
        self._huge = asyncio.Semaphore(_HUGE_AT_ONCE)

    def for_length(self, length: int | None) -> AbstractAsyncContextManager[None]:
        return self._huge if length is None or length > _HUGE_BYTES else nullcontext()


async def read(request: Request, length: int | None) -> bytearray:
    if length is not None and length <= SMALL_BYTES:  # if this stalls, it holds no more than an idle connection
        # Starlette's own reader starts an asynchronous generator, which is slow beside a point read.
        body = bytearray()
        while (message := await request.receive())["type"] == "http.request":
            body += message["body"]
            if not message["more_body"]:
                return body
        raise ClientDisconnect
    try:
        return await gather(request.stream(), lambda size, added: _check_size(size))
    except TimeoutError:
        raise Invalid("The request's body stopped arriving.", "Send it again.", code="bad_request") from None


async def gather(source: AsyncIterator[bytes], check: Callable[[int, int], None]) -> bytearray:
    """`check` gets the size so far and that of the latest part, and may refuse it. A stall raises TimeoutError."""
    body = bytearray()
    async with asyncio.timeout(_STALL_SECS) as stall:
        async for part in source:
            check(len(body) + len(part), len(part))
            body += part
            stall.reschedule(asyncio.get_running_loop().time() + _STALL_SECS)
    return body


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise limits.request_too_large()
