"""Reading request bodies within bounds on size, memory and patience."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext

from starlette.requests import Request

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
    if (length := int(headers.get(b"content-length", 0))) > limits.REQUEST_BYTES:
        raise limits.request_too_large()
    return None if b"transfer-encoding" in headers else length


class HugeBodies:
    """A huge body stays in its socket until few others are in memory."""

    def __init__(self) -> None:
        self._huge = asyncio.Semaphore(_HUGE_AT_ONCE)

    def for_length(self, length: int | None) -> AbstractAsyncContextManager[None]:
        return self._huge if length is None or length > _HUGE_BYTES else nullcontext()


async def read(request: Request, length: int | None) -> bytes:
    if length is not None and length <= SMALL_BYTES:  # if this stalls, it holds no more than an idle connection
        return await request.body()
    parts, size = [], 0
    try:
        async with asyncio.timeout(_STALL_SECS) as stall:
            async for part in request.stream():
                if (size := size + len(part)) > limits.REQUEST_BYTES:
                    raise limits.request_too_large()
                parts.append(part)
                stall.reschedule(asyncio.get_running_loop().time() + _STALL_SECS)
    except TimeoutError:
        raise Invalid("The request's body stopped arriving.", "Send it again.", code="bad_request") from None
    return b"".join(parts)
