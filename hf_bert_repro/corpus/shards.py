"""Tokenise one shard of a corpus. This runs in worker processes, so it imports neither torch nor transformers."""

import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydantic import BaseModel
from tokenizers import Tokenizer

from hf_bert_repro.corpus.documents.sources import Source
from hf_bert_repro.corpus.scripts import main_script, script_table
from hf_bert_repro.corpus.store import DOCUMENTS, MARKS, TOKENS, Mark, token_type
from hf_bert_repro.tokenization.encoder import read_encoder, split_chunks
from hf_bert_repro.tokenization.tokenizer import CONTINUATION, pieces_by_id, splits_like_bert

Shard = Sequence[Source]

SHARD_BYTES = 4 << 20
DOCUMENT = np.dtype([("length", "<i8"), ("key", "<u4"), ("script", "u1")])  # key: a checksum of the text
TALLY = "tally.json"
_BUFFER_BYTES = 1 << 18
_CACHED_CHUNKS = 200_000
_LONGEST_CACHED = 32
_SCRIPT_SAMPLE = 2048  # tokens from a document's start


class ShardCounts(BaseModel):
    """The counts of documents and sentences in one shard."""

    documents: int = 0
    sentences: int = 0
    skipped_documents: int = 0


def plan_shards(sources: Sequence[Source]) -> list[Shard]:
    """Split large files and bundle small ones. The plan ignores the number of workers, so the output does too."""
    shards: list[list[Source]] = []
    room = 0
    for part in chain.from_iterable(source.split(SHARD_BYTES) for source in sources):
        size = SHARD_BYTES if part.size is None else part.size
        if not shards or size > room:
            shards.append([])
            room = SHARD_BYTES
        shards[-1].append(part)
        room -= size
    return list(shards)


def shard_documents(shard: Shard) -> Iterator[Iterator[str]]:
    return chain.from_iterable(source.documents() for source in shard)


class CachingEncoder(dict[str, bytes]):
    """An encoder that gives the tokenizer's ids, but tokenises each distinct word once. Most words are repeats."""

    def __init__(self, encoder: Tokenizer) -> None:
        pieces = pieces_by_id(encoder.get_vocab())
        self.dtype = token_type(len(pieces)).newbyteorder("=")
        self.scripts = script_table(pieces)
        self.marks = np.array([Mark.PIECE if piece.startswith(CONTINUATION) else Mark.WORD for piece in pieces], "u1")
        self._encoder = encoder
        self._split = _splitter(encoder)

    def encode(self, text: str) -> bytes:
        """Return the ids of `text`, as the bytes of an array of `self.dtype`."""
        return b"".join(map(self.__getitem__, self._split(text)))

    def __missing__(self, chunk: str) -> bytes:
        ids = array(self.dtype.char, self._encoder.encode(chunk, add_special_tokens=False).ids).tobytes()
        if len(self) > _CACHED_CHUNKS:
            self.clear()
        if len(chunk) <= _LONGEST_CACHED:
            self[chunk] = ids
        return ids


@lru_cache(maxsize=1)
def caching_encoder(definition: str) -> CachingEncoder:
    """Return the encoder that a process shares between all the shards that it handles."""
    return CachingEncoder(read_encoder(definition))


def encode_shard(shard: Shard, folder: Path, *, tokenizer_file: Path) -> None:
    """Write a shard's tokens, marks, document table and tally into `folder`, with flat memory."""
    encoder = caching_encoder(tokenizer_file.read_text(encoding="utf-8"))
    with (
        (folder / TOKENS).open("wb") as tokens,
        (folder / MARKS).open("wb") as marks,
        (folder / DOCUMENTS).open("wb") as documents,
    ):
        writer = _Writer(encoder, tokens, marks, documents)
        for document in shard_documents(shard):
            writer.add_document(document)
        writer.flush()
    (folder / TALLY).write_text(writer.tally.model_dump_json(), encoding="utf-8")


class _Writer:
    def __init__(self, encoder: CachingEncoder, tokens: BinaryIO, marks: BinaryIO, documents: BinaryIO) -> None:
        self.tally = ShardCounts()
        self._encoder, self._tokens, self._marks, self._documents = encoder, tokens, marks, documents
        self._ids = bytearray()
        self._sentence_starts: list[int] = []
        self._document_starts: list[int] = []
        self._rows: list[tuple[int, int, int]] = []

    def add_document(self, sentences: Iterable[str]) -> None:
        width = self._encoder.dtype.itemsize
        length = key = count = 0
        opening = bytearray()
        for text in sentences:
            if not (ids := self._encoder.encode(text)):
                continue
            (self._sentence_starts if count else self._document_starts).append(len(self._ids) // width)
            self._ids += ids
            if length < _SCRIPT_SAMPLE:
                opening += ids
            length += len(ids) // width
            count += 1
            key = zlib.crc32(text.encode(), key)
            if length > 1 and len(self._ids) > _BUFFER_BYTES:
                self.flush()
        if length < 2:  # no pair can be made of it
            self.tally.skipped_documents += 1
            if length:
                del self._ids[-width:], self._document_starts[-1]
            return
        self.tally.documents += 1
        self.tally.sentences += count
        script = main_script(np.frombuffer(opening, self._encoder.dtype), self._encoder.scripts)
        self._rows.append((length, key, script))

    def flush(self) -> None:
        ids = np.frombuffer(self._ids, self._encoder.dtype)
        marks = self._encoder.marks[ids]
        marks[self._sentence_starts] = Mark.SENTENCE
        marks[self._document_starts] = Mark.DOCUMENT
        self._tokens.write(ids.astype(ids.dtype.newbyteorder("<")).tobytes())
        self._marks.write(marks.tobytes())
        self._documents.write(np.array(self._rows, DOCUMENT).tobytes())
        self._ids, self._sentence_starts, self._document_starts, self._rows = bytearray(), [], [], []


def _splitter(encoder: Tokenizer) -> Callable[[str], list[str]]:
    """Return a function that cuts text into the smallest chunks that no token of this tokenizer reaches across."""
    added = [token.content for token in encoder.get_added_tokens_decoder().values() if not token.special]
    if not splits_like_bert(encoder) or any(character.isspace() for word in added for character in word):
        return lambda text: [text]
    if added or not encoder.normalizer.handle_chinese_chars:
        return lambda text: text.split(" ")
    return split_chunks
