"""Open a prepared corpus. Its token ids are in memory-mapped arrays, so that costs the same at any size."""

import json
import os
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from hf_bert_repro.console import notice, warn
from hf_bert_repro.corpus.scripts import languages
from hf_bert_repro.errors import UserError
from hf_bert_repro.locate import StrPath
from hf_bert_repro.record import DataRecord
from hf_bert_repro.tokenization.tokenizer import WordPieces, load_tokenizer

VERSION = 1
MANIFEST = "bert-repro-corpus.json"  # written last; a plainer name could be one of the user's own data files
WORK_FOLDER = ".preparing"  # present until the corpus is whole
TOKENS, MARKS, DOCUMENTS, COUNTS = "tokens.bin", "marks.bin", "documents.bin", "counts.bin"
OFFSET = np.dtype("<i8")
HIGH_UNK_RATE = 0.02


class Mark(IntEnum):
    """The largest unit that starts at a token."""

    PIECE = 0
    WORD = 1
    SENTENCE = 2
    DOCUMENT = 3


class Group(BaseModel):
    """A group of consecutive documents in one script, on one side of the split. Training groups come first."""

    held_out: bool
    script: str
    documents: int
    tokens: int


class Manifest(BaseModel):
    """A description of the arrays and of how they were made. It has no local path and no time stamp."""

    version: Literal[1] = 1
    fingerprint: str
    plan: dict[str, Any]  # the settings, and fingerprints of the inputs
    vocab_size: int
    groups: list[Group]
    names: list[str]
    hub_ids: list[str]
    layouts: dict[str, int]  # files by layout
    documents: int  # a document that the held-out split cuts in two counts once
    sentences: int
    skipped_documents: int
    unknown_tokens: int
    longest_document: int
    whole_documents_held_out: bool
    added_words: dict[int, list[int]]


def token_type(vocab_size: int) -> np.dtype:
    """Return the narrowest integer type that holds every token id."""
    return np.dtype("<u2" if vocab_size <= 1 << 16 else "<u4")


def is_store(path: StrPath) -> bool:
    """Return whether `path` is a finished prepared corpus."""
    return _exists(path, MANIFEST)


def is_unfinished(path: StrPath) -> bool:
    """Return whether a corpus is being prepared in `path`, or was until it was stopped."""
    return _exists(path, WORK_FOLDER)


class CorpusStore:
    """A read-only view of a prepared corpus. Document d is `tokens[documents[d] : documents[d + 1]]`."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser().absolute()
        self.manifest = _read_manifest(self.path)
        groups, vocab_size = self.manifest.groups, self.manifest.vocab_size
        size = sum(group.tokens for group in groups)
        self.tokens = self._map(TOKENS, token_type(vocab_size), size)
        self.marks = self._map(MARKS, np.dtype("u1"), size + 1)  # the last one closes the last document
        self.documents = self._map(DOCUMENTS, OFFSET, sum(group.documents for group in groups) + 1)
        self.token_counts = np.array(self._map(COUNTS, OFFSET, vocab_size))  # by id, in the training part
        self.training_tokens = sum(group.tokens for group in groups if not group.held_out)
        self.fingerprint = self.manifest.fingerprint
        self.added_words = self.manifest.added_words  # each new id, and the pieces that spelt its word before

    def __reduce__(self) -> tuple[type["CorpusStore"], tuple[Path]]:
        return type(self), (self.path,)  # a data-loader worker maps the files again; pickling would copy them

    @cached_property
    def tokenizer(self) -> WordPieces:
        return load_tokenizer(self.path)

    def document_lengths(self, first: int, stop: int) -> NDArray[Any]:
        """Return the lengths of these documents. The memory map is bypassed, so a full scan leaves nothing resident."""
        return np.diff(np.fromfile(self.path / DOCUMENTS, OFFSET, stop - first + 1, offset=first * OFFSET.itemsize))

    def log_unigram(self) -> NDArray[np.float64]:
        """Return each token's log frequency, with add-one smoothing. This is the best guess that ignores context."""
        return np.log((self.token_counts + 1) / (self.token_counts + 1).sum())

    def summary(self) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "documents": manifest.documents,
            "sentences": manifest.sentences,
            "tokens": len(self.tokens),
            "training_tokens": self.training_tokens,
            "held_out_documents": sum(group.documents for group in manifest.groups if group.held_out),
            "held_out_tokens": len(self.tokens) - self.training_tokens,
            "skipped_documents": manifest.skipped_documents,
            "layouts": manifest.layouts,
            "scripts": self._tokens_by_script(),
            "vocab_size": manifest.vocab_size,
            "added_words": len(self.added_words),
            "unk_rate": manifest.unknown_tokens / len(self.tokens),
        }

    def show(self) -> None:
        """Say how the text was read, and what about it will hurt training."""
        manifest, summary = self.manifest, self.summary()
        layouts = ", ".join(f"{layout} ({_count(files, 'file')})" for layout, files in manifest.layouts.items())
        notice(
            f"Corpus: {_count(manifest.documents, 'document')}, {manifest.sentences:,} sentences, "
            f"{len(self.tokens):,} tokens, of which {summary['held_out_tokens']:,} are held out."
        )
        notice(f"Layout: {layouts}. If that is wrong, set corpus.layout.")
        added = f", with {_count(len(self.added_words), 'added word')}" if self.added_words else ""
        notice(f"Vocabulary: {manifest.vocab_size:,} pieces{added}; [UNK] rate {summary['unk_rate']:.2%}.")
        if manifest.skipped_documents:
            notice(f"Skipped {_count(manifest.skipped_documents, 'document')} with fewer than two tokens.")
        if not manifest.whole_documents_held_out:
            notice("There are too few different documents to hold out whole ones, so the end of the text is held out.")
        if manifest.longest_document > len(self.tokens) / 2:
            notice(
                "Most of the text is one document. It is cut into blocks, and NotNext pairs take distant ones. "
                "If it is really many documents, put blank lines between them or set corpus.layout."
            )
        if manifest.sentences < 1.5 * manifest.documents:
            warn(
                "Most documents are a single sentence, so their pairs are split between two words. "
                "If the sentences run on from each other, use --layout file."
            )
        if summary["unk_rate"] > HIGH_UNK_RATE:
            warn(
                f"{summary['unk_rate']:.0%} of the tokens are [UNK], which the model cannot learn from. Train a new "
                "vocabulary, take a tokenizer made for this language, or use --add-words auto. "
                "A word of over 100 characters is always [UNK], so put spaces in such text."
            )

    def data_record(self) -> DataRecord:
        vocabulary = self.tokenizer.get_vocab()
        return DataRecord(
            names=self.manifest.names,
            hub_ids=self.manifest.hub_ids,
            languages=languages(
                self._tokens_by_script(),
                lambda word: int(self.token_counts[vocabulary[word]]) if word in vocabulary else 0,
            ),
            counts={"documents": self.manifest.documents, "tokens": len(self.tokens)},
        )

    def _tokens_by_script(self) -> dict[str, int]:
        tokens: dict[str, int] = {}
        for group in self.manifest.groups:
            tokens[group.script] = tokens.get(group.script, 0) + group.tokens
        return tokens

    def _map(self, name: str, dtype: np.dtype, size: int) -> NDArray[Any]:
        path = self.path / name
        if not path.is_file() or path.stat().st_size != size * dtype.itemsize:
            raise UserError(
                f"{path} is missing or has the wrong size. Copy the prepared corpus again, or prepare it afresh."
            )
        return np.asarray(np.memmap(path, dtype, mode="r"))  # a plain view indexes faster than the subclass


def _read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        if is_unfinished(folder):
            raise UserError(f"{folder} is only partly prepared. Repeat the command that started it.")
        raise UserError(f"{folder} is not a prepared corpus. Make one with `bert-repro prepare CORPUS --output DIR`.")
    try:
        values = json.loads(path.read_bytes())
        if values["version"] <= VERSION:
            return Manifest.model_validate(values)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}). Prepare the corpus again, in a new folder.") from error
    raise UserError(
        f"{folder} has format version {values['version']}, and this release reads up to {VERSION}. "
        "Upgrade hf_bert_repro, or prepare the corpus again."
    )


def _exists(folder: StrPath, name: str) -> bool:
    # Unlike Path's, these do not raise for a name that is too long or unreadable, or for an unknown ~user.
    return os.path.exists(os.path.expanduser(Path(folder, name)))  # noqa: PTH110, PTH111


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
