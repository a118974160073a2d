"""`search` answers queries over documents, with a sentence encoder and BM25 together."""

from collections.abc import Iterable

from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.embedding.documents import Documents
from hf_bert_repro.inference.running import BATCH_SIZE
from hf_bert_repro.locate import StrPath
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.retrieval.searcher import Hit, Searcher, checked_queries


@on_device
def search(
    model: StrPath,
    queries: str | Iterable[str],
    *,
    documents: Documents,
    top_k: int = 10,
    text_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    batch_size: int = BATCH_SIZE,
    max_length: int | None = None,
    precision: Precision = "fp32",
    allow_pickle: bool = False,
    device: str | None = None,
) -> list[list[Hit]]:
    """Return a list of hits for each query, best first, with one hit for each document.

    `model` is any sentence encoder, or its export. `documents` are files, folders, globs or tables, or a list of texts.
    A hit has the document's `id` (a row's own, or a file's path), a `score`, and the `text` of the best passage with
    its `start` and `end` in the document's text. Vectors are cached, and only files that changed are read again.
    To keep the model and the index in memory between queries, make a `Searcher`.
    """
    texts = checked_queries(queries, top_k)
    searcher = Searcher(
        model,
        documents,
        text_column=text_column,
        encoding=encoding,
        sheet=sheet,
        batch_size=batch_size,
        max_length=max_length,
        precision=precision,
        allow_pickle=allow_pickle,
    )
    return searcher.search(texts, top_k)
