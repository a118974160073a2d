"""Give texts and words their frozen vectors, and keep those in the user's cache so that later rounds reuse them.

A vector is stored under a digest of its text, so it is found again after rows were moved, added or labelled. A round
that finds all its vectors imports no torch.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError

from hf_bert_repro.console import notice, warn
from hf_bert_repro.embedding.encoder import TextEncoder, open_text_encoder
from hf_bert_repro.embedding.opening import Features, open_embedder
from hf_bert_repro.embedding.pooling import Part
from hf_bert_repro.embedding.running import chunks_of
from hf_bert_repro.errors import RunFailed
from hf_bert_repro.inference.running import BATCH_SIZE, Inference
from hf_bert_repro.io.files import digest
from hf_bert_repro.io.outputs import cache_folder
from hf_bert_repro.labelling.linear import unit
from hf_bert_repro.locate import StrPath, is_export
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.runs.cache import Chunk, ChunkCache, read_array, read_chunk
from hf_bert_repro.tasks.examples import Example

Vectors = NDArray[np.float16]

MOST_CHARACTERS = 600  # of a text are read, which shows its class well enough

_VERSION = 1
_CHUNK = 1000  # texts in one file
_DAYS_KEPT = 30
_TEXTS_TO_KNOW_A_POOL = 50


def text_digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), "big")


class FrozenVectors:
    """The vectors of `encoder` or, with none, of the small public encoder that knows the language of `examples`."""

    def __init__(self, encoder: StrPath | None, examples: Sequence[Example], allow_pickle: bool = False) -> None:
        self._folder, self._allow_pickle = cache_folder() / "vectors", allow_pickle
        self._is_default, self._can_save = encoder is None, True
        self._remove_unused()
        self.name = self._choose(examples) if encoder is None else encoder

    def of_texts(self, texts: Sequence[str]) -> Vectors:
        """Return [texts, width]. There must be at least one text."""
        texts = [text[:MOST_CHARACTERS] for text in texts]

        def make(numbers: Sequence[int]) -> list[NDArray[np.float32]]:
            return list(self._encoder.encode(texts[number] for number in numbers)[:, None])

        return np.concatenate(self._fetch("texts", texts, make))

    def of_words(self, sentences: Sequence[list[str]]) -> list[Vectors]:
        """Return [words, width] for each sentence, in which each word's vector depends on its context."""

        def make(numbers: Sequence[int]) -> list[NDArray[np.float32]]:
            parts = [Part(" ".join(sentences[number]), split_words=sentences[number]) for number in numbers]
            groups = chunks_of(parts, self._word_reader.model.config.hidden_size)
            return [each["vectors"] for group in groups for each in self._word_reader.run(group)]

        return self._fetch("words", ["\0".join(words) for words in sentences], make)

    def _fetch(
        self, kind: str, texts: Sequence[str], make: Callable[[Sequence[int]], list[NDArray[np.float32]]]
    ) -> list[Vectors]:
        identity = str(self.name) if self._is_default else self._encoder.fingerprint
        cache = ChunkCache(self._folder / digest([_VERSION, kind, identity])[:32])
        keys = list(map(text_digest, texts))
        found = _saved(cache.folder, set(keys))
        missing = list({key: number for number, key in enumerate(keys) if key not in found}.values())
        if len(missing) > _CHUNK:
            notice(f"Reading {len(missing):,} texts with {self.name}. Later rounds reuse their vectors.")
        with progress_bar("Reading" if missing else None) as show:
            for start in range(0, len(missing), _CHUNK):
                numbers = missing[start : start + _CHUNK]
                made = {keys[n]: unit(each).astype(np.float16) for n, each in zip(numbers, make(numbers), strict=True)}
                arrays = {"keys": np.array(list(made), np.uint64), "lengths": np.array(list(map(len, made.values())))}
                self._save(cache, list(made), Chunk(None, arrays | {"vectors": np.concatenate(list(made.values()))}))
                found |= made
                show((start + len(numbers)) / len(missing), "")
        return [found[key] for key in keys]

    def _choose(self, examples: Sequence[Example]) -> str:
        cache = ChunkCache(self._folder / "encoders")
        content = [_VERSION, *(text_digest(example.prose) for example in examples[:_TEXTS_TO_KNOW_A_POOL])]
        if chunk := cache.load(0, content):
            return chunk.values
        from hf_bert_repro.teachers.choice import choose_sentence_encoder

        self._save(cache, content, Chunk(name := choose_sentence_encoder(examples)))
        return name

    def _save(self, cache: ChunkCache, content: object, chunk: Chunk) -> None:
        try:
            if self._can_save:
                cache.save(0, content, chunk)
        except RunFailed:
            self._can_save = False
            warn(f"Cannot write in {self._folder}, so the next round will be slow too. BERT_REPRO_CACHE names another.")

    def _remove_unused(self) -> None:
        for path in self._folder.glob("*/*.safetensors"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _DAYS_KEPT * 24 * 3600:
                    path.unlink()

    @cached_property
    def _precision(self) -> Precision:
        if is_export(self.name):
            return "fp32"
        from hf_bert_repro.devices.runtime import Runtime, has_native_bf16

        return "bf16" if Runtime().device.type == "cpu" and has_native_bf16() else "auto"

    @cached_property
    def _encoder(self) -> TextEncoder:
        return open_text_encoder(self.name, precision=self._precision, allow_pickle=self._allow_pickle)

    @cached_property
    def _word_reader(self) -> Inference:
        return open_embedder(self.name, self._allow_pickle, Features(pooling="word"), self._precision, BATCH_SIZE)[1]


def _saved(folder: Path, wanted: set[int]) -> dict[int, Vectors]:
    """Return the wanted vectors that the folder has. A damaged file is passed over, so its vectors are made again."""
    found: dict[int, Vectors] = {}
    for path in sorted(folder.glob("*.safetensors")):
        with suppress(OSError, ValueError, SafetensorError):
            if wanted.isdisjoint(keys := read_array(path, "keys").tolist()):
                continue
            arrays = read_chunk(path).arrays
            each = zip(keys, np.split(arrays["vectors"], arrays["lengths"].cumsum()[:-1]), strict=True)
            found |= {key: vectors.copy() for key, vectors in each if key in wanted}
            path.touch()
    return found
