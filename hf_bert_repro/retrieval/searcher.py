"""Hold an encoder and an index of documents in memory, and answer queries."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, NotRequired, Self, TypedDict

import numpy as np

from hf_bert_repro.console import warn
from hf_bert_repro.corpus.documents.reports import problem_lines, report_problems
from hf_bert_repro.devices.choice import on_device
from hf_bert_repro.embedding.documents import Documents, DocumentSource, list_documents
from hf_bert_repro.embedding.encoder import TextEncoder, open_text_encoder
from hf_bert_repro.embedding.passages import Passage
from hf_bert_repro.embedding.pooling import SentenceHead
from hf_bert_repro.errors import UserError
from hf_bert_repro.inference.running import BATCH_SIZE
from hf_bert_repro.locate import StrPath
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.retrieval.ranking import Queries, Ranker, trust_in, unit_length
from hf_bert_repro.retrieval.store import Part, Store
from hf_bert_repro.tasks.examples import is_blank


class Hit(TypedDict):
    """A document with its best passage, which is the characters from `start` up to `end` of the document's text."""

    id: str
    score: float
    text: str
    start: int
    end: int
    page: NotRequired[int]  # of a PDF
    title: NotRequired[str]
    file: NotRequired[str]  # the table that holds a row


class Index(NamedTuple):
    passages: list[Passage]
    files: list[str | None]  # for each of the ranker's documents
    ranker: Ranker

    @classmethod
    def read(cls, encoder: TextEncoder, sources: Sequence[DocumentSource]) -> Self:
        """Return the index of these files and tables, and name those that cannot be read."""
        store = Store(encoder)
        parts: list[Part] = []
        with progress_bar("Reading files" if len(sources) > 1 else None) as show:
            for source in sources:
                parts.append(store.read(source))
                show(len(parts) / len(sources), f"{len(parts):,} of {len(sources):,}")
        return cls.of(store, parts)

    @classmethod
    def of(cls, store: Store, parts: Sequence[Part]) -> Self:
        problems = {part.file or "": part.problem for part in parts if part.problem}
        documents = [passages for part in parts for passages in part.documents if passages]
        if not documents:
            raise UserError(f"The documents hold no text to search.{problem_lines(problems)}")
        report_problems(problems)
        passages = [passage for own in documents for passage in own]
        vectors = store.vectors(parts)
        whole = [f"{own[0].document.title} {own[0].document.text}" for own in documents]
        lexical = store.lexical(parts, [passage.with_title for passage in passages], whole)
        store.tidy()
        starts = np.cumsum([0, *map(len, documents[:-1])])
        files = [part.file for part in parts for own in part.documents if own]
        return cls(passages, files, Ranker([own[0].document.id for own in documents], starts, vectors, *lexical))


class Searcher:
    """A model and its index of the documents as they were when it was made. It takes the arguments of `search`."""

    @on_device
    def __init__(
        self,
        model: StrPath,
        documents: Documents,
        *,
        text_column: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        batch_size: int = BATCH_SIZE,
        max_length: int | None = None,
        precision: Precision = "fp32",
        allow_pickle: bool = False,
        device: str | None = None,
    ) -> None:
        sources = list_documents(documents, text_column=text_column, encoding=encoding, sheet=sheet)
        self._encoder = open_search_encoder(model, batch_size, max_length, precision, allow_pickle)
        self._index = Index.read(self._encoder, sources)

    def search(self, queries: str | Iterable[str], top_k: int = 10) -> list[list[Hit]]:
        """Return a list of hits for each query, best first, with one hit for each document."""
        encoded = encode_queries(self._encoder, checked_queries(queries, top_k))
        return [list(map(self._hit, *ranking)) for ranking in self._index.ranker.rank(encoded, top_k)]

    def _hit(self, document: int, score: float, row: int) -> Hit:
        passage, file = self._index.passages[row], self._index.files[document]
        hit = Hit(id=passage.document.id, score=score, text=passage.text, start=passage.start, end=passage.end)
        if passage.page is not None:
            hit["page"] = passage.page
        if passage.document.title:
            hit["title"] = passage.document.title
        if file is not None and file != hit["id"]:
            hit["file"] = file
        return hit


def open_search_encoder(
    model: StrPath, batch_size: int, max_length: int | None, precision: Precision, allow_pickle: bool
) -> TextEncoder:
    encoder = open_text_encoder(
        model, max_length=max_length, batch_size=batch_size, precision=precision, allow_pickle=allow_pickle
    )
    if not isinstance(encoder.head, SentenceHead):
        warn(f"{model} is not a sentence encoder, so BM25 counts for more than its vectors. `adapt search` makes one.")
    return encoder


def checked_queries(queries: str | Iterable[str], top_k: int) -> list[str]:
    if top_k < 1:
        raise UserError(f"--top-k must be at least 1, but is {top_k}.")
    texts = [queries] if isinstance(queries, str) else list(queries)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or is_blank(text):
            raise UserError(f"Query {number:,} is {text!r}. Give each query as a text that is not blank.")
    return texts


def encode_queries(encoder: TextEncoder, texts: Sequence[str], label: str | None = None) -> Queries:
    return Queries(texts, unit_length(encoder.encode_queries(texts, label)), trust_in(encoder, texts))
