"""Keep each file's text, passages and vectors in the user's cache folder, so that only what changed is done again."""

import math
import os
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_bert_repro.console import warn
from hf_bert_repro.embedding.documents import READER_VERSION, Document, DocumentSource
from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.embedding.passages import Passage
from hf_bert_repro.errors import RunFailed, UserError
from hf_bert_repro.io.disk import remove
from hf_bert_repro.io.files import digest
from hf_bert_repro.io.outputs import cache_folder
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.retrieval.lexical import BM25, TERMS_VERSION
from hf_bert_repro.retrieval.ranking import Vectors, unit_length
from hf_bert_repro.runs.cache import Chunk, ChunkCache

MOST_PASSAGES = 500_000

_VERSION = 1
_MOST_CHARACTERS_A_TOKEN = 8
_KEPT_SECONDS = 30 * 86400  # after its last use
_BLOCK = 128  # the mean number of passages whose vectors are saved together
_TEXT, _VECTORS, _PASSAGE_TERMS, _DOCUMENT_TERMS = range(4)  # the numbers of the kinds of chunk


class Part(NamedTuple):
    """The passages of one file or table, and the cache that belongs to it."""

    cache: ChunkCache
    documents: list[list[Passage]]  # each document's passages; a blank document has none
    problem: str | None = None
    file: str | None = None

    def texts(self) -> list[str]:
        return [passage.with_title for passages in self.documents for passage in passages]


class _Block(NamedTuple):
    cache: ChunkCache
    first: int  # its first passage's row among all the vectors
    texts: list[str]


class Store:
    """The cached work of one encoder. A folder for each file holds its latest version, until it has gone unused."""

    def __init__(self, encoder: TextEncoder) -> None:
        self._encoder, self._root = encoder, cache_folder() / "search"
        self._used: dict[Path, set[Path]] = {}
        self._can_write, self._passages = True, 0
        with suppress(OSError):
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the documents' text

    def read(self, source: DocumentSource) -> Part:
        """Return a source's passages. A file is opened only if it has changed."""
        if source.path is None or not source.path.is_file():
            return self.split(source.read().documents)
        status, cache = source.path.stat(), self._cache(str(source.path.resolve()))
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, READER_VERSION]
        stamp_and_flags = [*stamp, source.name, source.text_column, source.encoding, source.sheet]

        def read() -> Chunk:
            documents, problem = source.read()
            spans = [[passage[1:] for passage in passages] for passages in self._cut(documents)]
            return Chunk({"documents": list(map(asdict, documents)), "spans": spans, "problem": problem})

        saved = self._fetch(cache, _TEXT, stamp_and_flags, read).values
        documents = (Document(**fields) for fields in saved["documents"])
        passages = [
            [Passage(each, *span) for span in spans] for each, spans in zip(documents, saved["spans"], strict=True)
        ]
        return self._counted(Part(cache, passages, saved["problem"], source.name))

    def split(self, documents: Sequence[Document]) -> Part:
        """Return the passages of documents in memory. Their cache goes by the first one, so that more can be added."""
        cache = self._cache([asdict(each) for each in documents[:1]])
        return self._counted(Part(cache, self._cut(documents)))

    def vectors(self, parts: Sequence[Part]) -> Vectors:
        """Return the [passages, width] vectors of unit length. Work that is stopped goes on from its last block."""
        blocks = list(_blocks(parts))
        vectors = np.empty((sum(len(block.texts) for block in blocks), self._encoder.width), np.float32)
        missing = []
        for block in blocks:
            if (chunk := self._load(block.cache, _VECTORS, block.texts)) is None:
                missing.append(block)
            else:
                vectors[block.first : block.first + len(block.texts)] = chunk.arrays["vectors"]
        total, done = sum(len(block.texts) for block in missing), 0
        with progress_bar("Encoding passages" if missing else None) as show:
            for group in _groups(missing):
                encoded = unit_length(self._encoder.encode_documents(text for each in group for text in each.texts))
                for block in group:
                    own, encoded = np.split(encoded, [len(block.texts)])
                    vectors[block.first : block.first + len(own)] = own
                    self._save(block.cache, _VECTORS, block.texts, Chunk(None, {"vectors": own}))
                    done += len(own)
                show(done / total, f"{done:,} of {total:,}")
        return vectors

    def lexical(self, parts: Sequence[Part], passages: list[str], documents: list[str]) -> tuple[BM25, BM25]:
        """Return BM25 over the passages and over the whole documents. Any change to the texts makes both again."""
        cache = self._cache(["terms", parts[0].cache.folder.name, parts[-1].cache.folder.name])

        def index(number: int, texts: list[str]) -> BM25:
            return BM25.from_chunk(
                self._fetch(cache, number, [TERMS_VERSION, texts], lambda: BM25.of(texts).as_chunk())
            )

        by_passage = index(_PASSAGE_TERMS, passages)
        return by_passage, by_passage if len(passages) == len(documents) else index(_DOCUMENT_TERMS, documents)

    def tidy(self) -> None:
        """Delete the older versions of what was just used, and every folder that has long gone unused."""
        for folder, used in self._used.items():
            for path in set(folder.glob("*.safetensors")) - used:
                remove(path)
            with suppress(OSError):
                os.utime(folder)
        for folder in self._root.glob("*"):
            with suppress(OSError):
                if folder not in self._used and time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                    remove(folder)

    def _cut(self, documents: Sequence[Document]) -> list[list[Passage]]:
        """Return each document's passages. Text that is plainly too much is refused before it is tokenised."""
        longest = _MOST_CHARACTERS_A_TOKEN * self._encoder.max_length
        _check_size(self._passages + sum(math.ceil(len(each.text) / longest) for each in documents))
        return [self._encoder.passages(each) for each in documents]

    def _counted(self, part: Part) -> Part:
        self._passages += sum(map(len, part.documents))
        _check_size(self._passages)
        return part

    def _cache(self, name: object) -> ChunkCache:
        return ChunkCache(self._root / digest([_VERSION, self._encoder.fingerprint, name])[:32])

    def _fetch(self, cache: ChunkCache, number: int, content: object, make: Callable[[], Chunk]) -> Chunk:
        if (chunk := self._load(cache, number, content)) is None:
            self._save(cache, number, content, chunk := make())
        return chunk

    def _load(self, cache: ChunkCache, number: int, content: object) -> Chunk | None:
        key = digest(content)
        self._used.setdefault(cache.folder, set()).add(cache.file(number, key))
        return cache.load(number, key)

    def _save(self, cache: ChunkCache, number: int, content: object, chunk: Chunk) -> None:
        try:
            if self._can_write:
                cache.save(number, digest(content), chunk)
        except RunFailed:
            self._can_write = False
            warn(f"Cannot write in {self._root}, so nothing is cached. Name another folder in BERT_REPRO_CACHE.")


def _check_size(passages: int) -> None:
    if passages > MOST_PASSAGES:
        raise UserError(
            f"The documents have over {MOST_PASSAGES:,} passages, which is the limit of exact search. Search a part "
            "of them, or write their vectors with `embed --passages` and load those into a vector database."
        )


def _blocks(parts: Sequence[Part]) -> Iterator[_Block]:
    """Cut each part where a passage's own checksum says, so that a changed row changes only the block that it is in."""
    first = 0
    for part in parts:
        block: list[str] = []
        for number, text in enumerate(texts := part.texts(), 1):
            block.append(text)
            is_long = len(block) >= _BLOCK // 4 and zlib.crc32(text.encode(errors="replace")) % _BLOCK == 0
            if is_long or len(block) == 4 * _BLOCK or number == len(texts):
                yield _Block(part.cache, first, block)
                first, block = first + len(block), []


def _groups(blocks: list[_Block]) -> Iterator[list[_Block]]:
    """Join the blocks of small files, so that the encoder's batches are full."""
    group: list[_Block] = []
    for number, block in enumerate(blocks, 1):
        group.append(block)
        if sum(len(each.texts) for each in group) >= _BLOCK or number == len(blocks):
            yield group
            group = []
