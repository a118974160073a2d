"""Build the HTTP application, which admits a request, reads its body, and passes it to the model's service."""

import asyncio
from dataclasses import dataclass

from fastapi import FastAPI, Request, Response
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from hf_bert_repro import __version__
from hf_bert_repro.serving.access import Access
from hf_bert_repro.serving.batching import failure
from hf_bert_repro.serving.protocol import MOST_INPUTS, Body, Refusal, parse_body
from hf_bert_repro.serving.service import Route, Service

_SECONDS_FOR_A_BODY = 30
_BODIES_HELD = 8  # the requests in progress together hold at most this many bodies of the largest size
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


def build_application(service: Service, access: Access, payload_limit: int, max_concurrent_requests: int) -> FastAPI:
    routes = service.routes()
    application = FastAPI(
        openapi_url=None, redirect_slashes=False, telemetry={"tracing": False, "metrics": False, "logs": False}
    )
    application.add_middleware(
        _ModelRoutes, routes=routes, access=access, payload_limit=payload_limit, most_requests=max_concurrent_requests
    )

    @application.get("/health")
    async def health() -> Body:
        return {"status": "ok"}

    @application.get("/info")
    async def info(request: Request) -> Body:
        access.check(dict(request.scope["headers"]))
        return {
            "model_id": service.name,
            "task": service.task,
            "model_type": service.model_type(),
            "max_input_length": service.max_length,
            "max_client_batch_size": MOST_INPUTS,
            "max_concurrent_requests": max_concurrent_requests,
            "payload_limit": payload_limit,
            "version": __version__,
        }

    @application.exception_handler(Refusal)
    async def refused(request: Request, refusal: Refusal) -> Response:
        return _refused(request.scope["path"], refusal)

    @application.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        message = f"This {service.task} model answers a POST to {', '.join(routes)}, and a GET to /health and /info."
        return _refused(request.scope["path"], Refusal(error.status_code, message))

    return application


@dataclass
class _ModelRoutes:
    """Middleware that answers the model's routes, because FastAPI's routing and parsing would outlast a small model.

    A request past a limit is refused before the rest of it is read.
    """

    app: ASGIApp
    routes: dict[str, Route]
    access: Access
    payload_limit: int
    most_requests: int
    _requests: int = 0  # in progress
    _bytes: int = 0  # in their bodies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self.routes.get(scope["path"]) if scope.get("method") == "POST" else None
        if route is None:
            return await self.app(scope, receive, send)
        try:
            result = await self._answer(route, dict(scope["headers"]), receive)
            response = Response(to_json(result), media_type="application/json")
        except Refusal as refusal:
            response = _refused(scope["path"], refusal)
        except Exception as error:  # uvicorn would log its message
            response = _refused(scope["path"], failure(error))
        await response(scope, receive, send)

    async def _answer(self, route: Route, headers: dict[bytes, bytes], receive: Receive) -> object:
        self.access.check(headers)
        self._check_size(int(headers.get(b"content-length", 0)))
        if self._requests >= self.most_requests:
            raise Refusal(429, f"{self._requests:,} requests are in progress, the most allowed. Try again in a moment.")
        content = bytearray()
        self._requests += 1
        try:
            await self._read(receive, content)
            return await route(parse_body(content))
        finally:
            self._requests -= 1
            self._bytes -= len(content)

    async def _read(self, receive: Receive, content: bytearray) -> None:
        """Add the body to `content`. Its size is checked as it comes, because a chunked body declares none."""
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                while True:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise Refusal(400, "The client left before it had sent the whole body.")
                    content += message["body"]
                    self._bytes += len(message["body"])
                    self._check_size(len(content))
                    if self._bytes > _BODIES_HELD * self.payload_limit:
                        raise Refusal(429, "The model is overloaded. Try again in a moment.")
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {_SECONDS_FOR_A_BODY} seconds.") from None

    def _check_size(self, size: int) -> None:
        if size > self.payload_limit:
            remedy = "Send less at a time, or start the server with a higher --payload-limit."
            raise Refusal(413, f"The body is over {self.payload_limit:,} bytes. {remedy}")


def _refused(path: str, refusal: Refusal) -> Response:
    return Response(to_json(refusal.body(path)), refusal.status, _HEADERS.get(refusal.status), "application/json")
