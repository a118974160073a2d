"""Define the `serve` command."""

from typing import Annotated, Any

from typer import Argument, Option

import hf_bert_repro
from hf_bert_repro.cli.options import as_arguments, command
from hf_bert_repro.cli.tasks import PrecisionName, RowsAtOnce, WindowLength


@command("allow_pickle", "device")
def serve(
    model: Annotated[str, Argument(metavar="MODEL", help="A model folder, an export or a Hub id.")],
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs a key.")] = "127.0.0.1",
    port: Annotated[int, Option(help="The port to listen on, or 0 for any free one.")] = 8080,
    api_key: Annotated[
        str | None,
        Option(metavar="KEY", help="What clients must send. Default: BERT_REPRO_API_KEY, which `ps` does not show."),
    ] = None,
    no_auth: Annotated[bool, Option("--no-auth", help="Answer anyone, on any address, with no key.")] = False,
    payload_limit: Annotated[int, Option(metavar="BYTES", help="Refuse a larger body, with 413.")] = 2_000_000,
    max_concurrent_requests: Annotated[int, Option(help="Refuse requests beyond these, with 429.")] = 512,
    batch_size: RowsAtOnce = 32,
    max_length: WindowLength = None,
    precision: PrecisionName = "auto",
    **shared: Any,
) -> None:
    """Put a model behind HTTP.

    Serves a classifier, a tagger, an answerer or an encoder in text-embeddings-inference's protocol, and logs no text.
    Needs `pip install fastapi uvicorn httptools`.

    \b
    Examples:
      bert-repro serve runs/reviews
      bert-repro serve sentence-transformers/all-MiniLM-L6-v2 --port 8081
    """
    hf_bert_repro.serve(**as_arguments(locals()))
