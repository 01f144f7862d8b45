"""What stands before the routes: who may call, how much they may send, and the count of what they got."""

import asyncio
import hmac
import time
from typing import TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from uvr_core.serving.listener import is_loopback
from uvr_core.serving.messages import RequestError
from uvr_core.serving.metrics import Metrics

MAX_BODY_BYTES = 2 * 2**20
BODY_TIMEOUT_S = 10

MessageT = TypeVar("MessageT", bound=BaseModel)


def admit(request: Request, token: str | None) -> None:
    headers = request.headers
    if token is not None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), token.encode()):
            raise HTTPException(401, "send the header Authorization: Bearer <token>", {"WWW-Authenticate": "Bearer"})
        return
    # Loopback is no defence against a web page that is open in a browser on this machine.
    host = headers.get("host", "localhost")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name.lower()) or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise HTTPException(403, "without UVR_API_TOKEN, only requests to localhost from no other site are answered")


async def read_message(request: Request, kind: type[MessageT]) -> MessageT:
    """Goes from bytes to a checked message in one pass, which FastAPI's own parsing does in three."""
    too_large = HTTPException(413, f"a body holds at most {MAX_BODY_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {BODY_TIMEOUT_S} seconds") from None
    try:
        return kind.model_validate_json(body, strict=True)
    except ValidationError as error:
        raise RequestError.of(error) from None


class Measured:
    """Middleware that counts and times requests by their route's pattern."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            if scope["type"] == "http":
                route = getattr(scope.get("route"), "path_format", "other")
                self._metrics.requests.labels(route, status).inc()
                self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
