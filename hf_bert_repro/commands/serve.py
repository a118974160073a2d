"""`serve` puts a model behind HTTP."""

import os
from contextlib import closing
from importlib.util import find_spec

from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.running import BATCH_SIZE
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.serving.access import Access, Address
from hf_bert_repro.serving.opening import open_service


@on_device
def serve(
    model: StrPath,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    api_key: str | None = None,
    no_auth: bool = False,
    payload_limit: int = 2_000_000,
    max_concurrent_requests: int = 512,
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    allow_pickle: bool = False,
    precision: Precision = "auto",
    device: str | None = None,
) -> None:
    """Answer HTTP requests with a classifier, a tagger, an answerer or an encoder, until SIGTERM or Ctrl-C.

    The protocol is text-embeddings-inference's. `huggingface_hub.InferenceClient` and OpenAI's embeddings client work
    against it. A `host` that is not loopback needs `api_key`, which defaults to the variable `BERT_REPRO_API_KEY`, or
    else `no_auth`. A body over `payload_limit` bytes gets 413, and a request beyond `max_concurrent_requests` gets 429.
    """
    address = Address.resolve(host, port)
    access = Access.choose(address, api_key, no_auth)
    if min(payload_limit, max_concurrent_requests) < 1:
        raise UserError("--payload-limit and --max-concurrent-requests must be at least 1.")
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise UserError("`serve` runs in one process. Start it without a launcher, once for each --device and --port.")
    if missing := [name for name in ("fastapi", "uvicorn", "httptools") if find_spec(name) is None]:
        raise UserError(f"`serve` needs the extra of that name. Run: pip install {' '.join(missing)}")
    from hf_bert_repro.serving.application import build_application
    from hf_bert_repro.serving.server import bound_socket, run_server

    with bound_socket(address) as listener:
        service = open_service(model, batch_size, max_length, allow_pickle, precision)
        with closing(service.batcher):
            application = build_application(service, access, payload_limit, max_concurrent_requests)
            run_server(application, listener, f"{service.name} for {service.task}")
