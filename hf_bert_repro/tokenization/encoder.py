"""Turn users' text into a tokenizer's pieces, as text: a literal [SEP] in it never becomes a control token."""

import json
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenizers import Encoding, Tokenizer

from hf_bert_repro.tokenization.alignment import align
from hf_bert_repro.tokenization.chinese import HAN, HAN_RANGES
from hf_bert_repro.tokenization.tokenizer import CONTINUATION, CONTROL_ROLES, WordPieces

_CHUNK = re.compile(f"[{HAN_RANGES}]|[^ {HAN_RANGES}]+")
# The library needs over 100 bytes a character, so it is given little at a time.
_TEXTS_AT_ONCE, _LONGEST_TEXT = 1024, 100_000
_PYTHON_TOKENIZERS = threading.Lock()  # MeCab and Sudachi keep the text that they are cutting


@dataclass
class Pieces:
    """The fields of an `Encoding` that tasks read, for text that the library did not encode in one go."""

    ids: list[int] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    offsets: list[tuple[int, int]] = field(default_factory=list)
    word_ids: list[Any] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    def extend(self, part: "Pieces | Encoding", start: int | None) -> None:
        """Add the part of the text that begins at `start`, or with None only its ids."""
        self.ids += part.ids
        if start is not None:
            words = self.word_ids[-1] + 1 if self.word_ids else 0
            self.tokens += part.tokens
            self.offsets += [(start + first, start + last) for first, last in part.offsets]
            self.word_ids += [words + (word or 0) for word in part.word_ids]


class Splitter:
    """An encoder that works with a fast tokenizer, and with one that is written in Python, as Japanese BERT's is."""

    def __init__(self, tokenizer: WordPieces) -> None:
        self._tokenizer = tokenizer
        self._fast = text_encoder(tokenizer) if tokenizer.is_fast else None
        self._inside_control = re.compile(
            "|".join(f"(?<={re.escape(token[0])})(?={re.escape(token[1:])})" for token in _controls(tokenizer))
        )

    def texts(self, texts: Sequence[str], *, offsets: bool = False) -> Iterator[Pieces | Encoding]:
        """Yield the pieces of each text. Only with `offsets` are they traced to their words and places."""
        batch: list[str] = []
        size = 0
        for text in texts:
            if size + len(text) > 10 * _LONGEST_TEXT or len(text) > _LONGEST_TEXT or len(batch) == _TEXTS_AT_ONCE:
                yield from self._encode(batch, offsets)
                batch, size = [], 0
            if len(text) > _LONGEST_TEXT:
                yield self._encode_long(text, offsets)
            else:
                batch.append(text)
                size += len(text)
        yield from self._encode(batch, offsets)

    def words(self, sentences: Sequence[Sequence[str]]) -> Iterator[Pieces | Encoding]:
        """Encode lists of words. A piece's word id is the place of its word in the list."""
        if self._fast is not None:
            for start in range(0, len(sentences), _TEXTS_AT_ONCE):
                batch = sentences[start : start + _TEXTS_AT_ONCE]
                yield from self._fast.encode_batch(batch, is_pretokenized=True, add_special_tokens=False)
            return
        for words in sentences:
            parts = list(self.texts(words))
            yield Pieces(
                [piece for part in parts for piece in part.ids],
                [token for part in parts for token in part.tokens],
                word_ids=[number for number, part in enumerate(parts) for _ in part.ids],
            )

    def _encode(self, texts: list[str], offsets: bool) -> Sequence[Pieces | Encoding]:
        if self._fast is None:
            return [self._encode_in_python(text, offsets) for text in texts]
        return (self._fast.encode_batch if offsets else self._fast.encode_batch_fast)(texts, add_special_tokens=False)

    def _encode_long(self, text: str, offsets: bool) -> Pieces:
        """Encode a long text in parts. Each ends before a space, if it has one, since no piece reaches across that."""
        whole, start = Pieces(), 0
        while start < len(text):
            stop = start + _LONGEST_TEXT
            if stop < len(text) and (space := text.rfind(" ", start + 1, stop)) > 0:
                stop = space
            whole.extend(self._encode([text[start:stop]], offsets)[0], start if offsets else None)
            start = stop
        return whole

    def _encode_in_python(self, text: str, offsets: bool) -> Pieces:
        tokenizer = self._tokenizer
        with _PYTHON_TOKENIZERS:
            tokens = [token for part in self._inside_control.split(text) for token in tokenizer.tokenize(part)]
        pieces = Pieces(tokenizer.convert_tokens_to_ids(tokens), tokens)
        if offsets:
            spellings = [None if token == tokenizer.unk_token else token.removeprefix(CONTINUATION) for token in tokens]
            pieces.offsets, word = align(text, spellings), -1
            for token in tokens:
                word += word < 0 or not token.startswith(CONTINUATION)
                pieces.word_ids.append(word)
        return pieces


def text_encoder(tokenizer: WordPieces) -> Tokenizer:
    """Return a copy of a fast tokenizer's backend that neither pads nor truncates, and reads control tokens as text.

    Other special tokens, such as [E1], stay whole. Pickling a `Tokenizer` loses a setting, so send `to_str()` to
    another process and call `read_encoder`.
    """
    backend, controls = tokenizer.backend_tokenizer, _controls(tokenizer)
    definition = json.loads(backend.to_str())
    for token in definition["added_tokens"]:
        token["special"] = token["content"] in controls
    if not _splits_controls(backend, controls):
        _respell(definition, {token: f"\0 {token}" for token in controls})
    return read_encoder(json.dumps(definition))


def read_encoder(definition: str) -> Tokenizer:
    """Restore a `text_encoder` from its `to_str()`, without importing transformers."""
    encoder = Tokenizer.from_str(definition)
    encoder.no_padding()
    encoder.no_truncation()
    encoder.encode_special_tokens = True
    return encoder


def split_chunks(text: str) -> list[str]:
    """Cut text cheaply at places that no WordPiece reaches across, so that each chunk can be tokenised alone."""
    if text.isascii() or not HAN.search(text):
        return text.replace(",", " ,").replace(".", " .").split(" ")
    return _CHUNK.findall(text)


def _controls(tokenizer: WordPieces) -> list[str]:
    return [token for role in CONTROL_ROLES if (token := getattr(tokenizer, role))]


def _splits_controls(backend: Tokenizer, controls: list[str]) -> bool:
    """Return whether the pre-tokenizer cuts up every control token, as BERT's cuts [SEP] at its brackets.

    Others leave such a token whole, and then find it among the ordinary pieces.
    """
    return bool(backend.pre_tokenizer) and all(len(backend.pre_tokenizer.pre_tokenize_str(t)) > 1 for t in controls)


def _respell(definition: dict[str, Any], spellings: dict[str, str]) -> None:
    """Rename pieces, and keep their ids."""
    model = definition["model"]
    if isinstance(model["vocab"], dict):
        model["vocab"] = {spellings.get(piece, piece): index for piece, index in model["vocab"].items()}
    else:
        model["vocab"] = [[spellings.get(piece, piece), score] for piece, score in model["vocab"]]
    if model.get("unk_token") in spellings:
        model["unk_token"] = spellings[model["unk_token"]]
    for token in definition["added_tokens"]:
        token["content"] = spellings.get(token["content"], token["content"])
