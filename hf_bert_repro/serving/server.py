"""Run the application under uvicorn until a signal comes, and then finish the requests in progress."""

import gc
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from hf_bert_repro.console import notice
from hf_bert_repro.errors import UserError
from hf_bert_repro.serving.access import Address

_MOST_HEADER_BYTES = 65_536
_SECONDS_IDLE = 75  # longer than clients and proxies keep a connection, so that none is closed under a request
_BACKLOG = 2048


@contextmanager
def bound_socket(address: Address) -> Iterator[socket.socket]:
    """Yield a socket that has the address but does not listen yet, so that a port in use is refused at once."""
    # asyncio turns off Nagle's delay, which would add 40 ms to each response, only if the protocol is named.
    with socket.socket(address.family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        if os.name == "posix":  # on Windows, this would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with _reporting_refusal(address.where):
            listener.bind(address.where)
        yield listener


def run_server(application: FastAPI, listener: socket.socket, what: str) -> None:
    config = uvicorn.Config(
        application,
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,  # a URL may hold text
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_SECONDS_IDLE,
        backlog=_BACKLOG,
    )
    server = uvicorn.Server(config)
    host, port = listener.getsockname()[:2]
    with _reporting_refusal((host, port)):
        listener.listen(_BACKLOG)
    with _stopping(server):
        notice(f"Serving {what} at http://{f'[{host}]' if ':' in host else host}:{port}. Ctrl-C stops it.")
        gc.freeze()  # or each full collection would walk every object of torch and the model
        try:
            server.run([listener])
        finally:
            gc.unfreeze()


@contextmanager
def _reporting_refusal(where: tuple[object, ...]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {where[1]} of {where[0]} ({error.strerror}). Choose another --port or --host."
        ) from None


@contextmanager
def _stopping(server: uvicorn.Server) -> Iterator[None]:
    """Take the signals that uvicorn raises again once it has finished, so that an orderly stop is a success."""
    is_main = threading.current_thread() is threading.main_thread()  # no other may set handlers
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {number: signal.signal(number, lambda *_: setattr(server, "should_exit", True)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


class _Protocol(HttpToolsProtocol):
    """uvicorn's fast HTTP protocol, with the limit on a request's headers that it lacks."""

    _header_bytes: int | None = None  # while the headers are incomplete

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if (self._header_bytes or 0) > _MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")
