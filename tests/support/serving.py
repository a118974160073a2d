"""A real server on loopback, in a thread of the test's own process."""

import threading
from contextlib import contextmanager
from queue import Queue

import pytest
import uvicorn

from hf_bert_repro import serve
from tests.support.processes import PATIENCE


@contextmanager
def running(model, **options):
    """Yield the URL of `serve`, and stop it afterwards."""
    started, real = Queue(), uvicorn.Server.run

    def run(server, sockets):
        started.put((server, sockets[0].getsockname()[1]))
        real(server, sockets)

    def start():
        try:
            serve(model, port=0, **options)
        except Exception as error:
            started.put(error)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn.Server, "run", run)
        (thread := threading.Thread(target=start, daemon=True)).start()
        if isinstance(found := started.get(timeout=PATIENCE), Exception):
            raise found
    try:
        yield f"http://127.0.0.1:{found[1]}"
    finally:
        found[0].should_exit = True
        thread.join(PATIENCE)
