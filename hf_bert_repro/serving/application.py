"""Build the HTTP application, which admits a request, reads its body, and passes it to the model's service."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import FastAPI, Request, Response
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from hf_bert_repro import __version__
from hf_bert_repro.serving.access import Access
from hf_bert_repro.serving.batching import failure
from hf_bert_repro.serving.protocol import MOST_INPUTS, Body, Refusal, parse_body
from hf_bert_repro.serving.service import Route, Service

_SECONDS_FOR_A_BODY = 30
_BODIES_HELD = 8  # the requests in progress together hold at most this many bodies of the largest size
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


def build_application(service: Service, access: Access, payload_limit: int, max_concurrent_requests: int) -> FastAPI:
    """Return the application. Its routes take the raw request, since FastAPI's own parsing outlasts a small model."""
    gate, routes = _Gate(access, payload_limit, max_concurrent_requests), service.routes()
    description: Body = {
        "model_id": service.name,
        "task": service.task,
        "model_type": service.model_type(),
        "max_input_length": service.max_length,
        "max_client_batch_size": MOST_INPUTS,
        "max_concurrent_requests": max_concurrent_requests,
        "payload_limit": payload_limit,
        "version": __version__,
    }

    async def health(request: Request) -> object:
        return {"status": "ok"}

    async def info(request: Request) -> object:
        access.check(dict(request.scope["headers"]))
        return description

    async def no_route(request: Request, error: HTTPException) -> Response:
        message = f"This {service.task} model answers a POST to {', '.join(routes)}, and a GET to /health and /info."
        return _refused(request, Refusal(error.status_code, message))

    application = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: no_route},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for path, route in routes.items():
        application.add_route(path, _endpoint(partial(gate.answer, route)), ["POST"])
    application.add_route("/health", _endpoint(health))
    application.add_route("/info", _endpoint(info))
    return application


class _Gate:
    """The limits on the requests in progress. A request past one is refused before the rest of it is read."""

    def __init__(self, access: Access, payload_limit: int, most_requests: int) -> None:
        self._access, self._payload_limit, self._most_requests = access, payload_limit, most_requests
        self._requests = self._bytes = 0

    async def answer(self, route: Route, request: Request) -> object:
        headers = dict(request.scope["headers"])
        self._access.check(headers)
        self._check_size(int(headers.get(b"content-length", 0)))
        if self._requests >= self._most_requests:
            raise Refusal(429, f"{self._requests:,} requests are in progress, the most allowed. Try again in a moment.")
        content = bytearray()
        self._requests += 1
        try:
            await self._read(request, content)
            return await route(parse_body(content))
        finally:
            self._requests -= 1
            self._bytes -= len(content)

    async def _read(self, request: Request, content: bytearray) -> None:
        """Add the body to `content`. Its size is checked as it comes, because a chunked body declares none."""
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                while True:
                    message = await request.receive()
                    if message["type"] == "http.disconnect":
                        raise Refusal(400, "The client left before it had sent the whole body.")
                    content += message["body"]
                    self._bytes += len(message["body"])
                    self._check_size(len(content))
                    if self._bytes > _BODIES_HELD * self._payload_limit:
                        raise Refusal(429, "The model is overloaded. Try again in a moment.")
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {_SECONDS_FOR_A_BODY} seconds.") from None

    def _check_size(self, size: int) -> None:
        if size > self._payload_limit:
            remedy = "Send less at a time, or start the server with a higher --payload-limit."
            raise Refusal(413, f"The body is over {self._payload_limit:,} bytes. {remedy}")


def _endpoint(answer: Callable[[Request], Awaitable[object]]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            return Response(to_json(await answer(request)), media_type="application/json")
        except Refusal as refusal:
            return _refused(request, refusal)
        except Exception as error:  # uvicorn would log its message
            return _refused(request, failure(error))

    return endpoint


def _refused(request: Request, refusal: Refusal) -> Response:
    content = to_json(refusal.body(request.scope["path"]))
    return Response(content, refusal.status, _HEADERS.get(refusal.status), media_type="application/json")
