"""Run the encoder once over the texts, and keep all that training needs: its vectors, and each token's gain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hf_bert_repro import clock
from hf_bert_repro.batch import Arrays, Batch
from hf_bert_repro.checkpoint.sentence_encoder import Role, SentenceEncoder
from hf_bert_repro.devices.memory import keep_freed_memory
from hf_bert_repro.devices.runtime import Runtime
from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.embedding.pooling import Part, StoredSentenceHead
from hf_bert_repro.embedding.running import chunks_of
from hf_bert_repro.inference.running import Inference
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.retrieval.adaptation.training_texts import TrainingTexts
from hf_bert_repro.retrieval.adaptation.widening import Widening
from hf_bert_repro.retrieval.ranking import Vectors, unit_length
from hf_bert_repro.runs.cache import Chunk, ChunkCache
from hf_bert_repro.tasks.encoding.decoder import Outputs
from hf_bert_repro.tasks.encoding.encoded import Encoded
from hf_bert_repro.tasks.encoding.head import Network, Tensor
from hf_bert_repro.tasks.examples import Prediction

_PASSAGES_A_CHUNK, _QUERIES_A_CHUNK = 64, 256
_PASSAGES_A_BATCH, _QUERIES_A_BATCH = 8, 64  # on a CPU, larger batches of passages fall out of its cache
_ENOUGH_TOKENS = 70  # different ones, in a passage
_QUERIES_SHARE = 0.15  # of the time, for the judged queries of each kind


class Features(NamedTuple):
    """What the widened encoder's vectors of some texts are a linear function of."""

    pooled: Vectors  # [texts, width], the encoder's own vectors
    bags: sparse.csr_array  # [texts, vocabulary]; each token's gain, over the length of its text
    counts: sparse.csr_array  # the same with gains of 1
    teacher: Vectors  # [texts, width] of unit length; the width is 0 if the encoder is its own teacher

    @classmethod
    def joined(cls, chunks: Sequence[Arrays], vocabulary_size: int) -> Self:
        pooled, teacher, lengths, ids, gains = (
            np.concatenate([chunk[name] for chunk in chunks])
            for name in ("pooled", "teacher", "lengths", "ids", "gains")
        )
        places, shape = (np.repeat(np.arange(len(lengths)), lengths), ids), (len(lengths), vocabulary_size)
        shares = np.repeat(1 / lengths, lengths).astype(np.float32)
        bags, counts = (sparse.csr_array((values, places), shape) for values in (gains * shares, shares))
        return cls(pooled, bags, counts, teacher)

    def fullness(self) -> float:
        """Return how far, from 0 to 1, the texts are long enough for their words to be learnt from and matched.

        A sentence shows little of which words go together, and a query for it seldom uses the same ones.
        """
        return min(1.0, self.counts.nnz / len(self.pooled) / _ENOUGH_TOKENS)

    def take(self, rows: NDArray[np.intp]) -> "Features":
        return Features(*(values[rows] for values in self))

    def followed_by(self, other: "Features") -> "Features":
        pairs = zip(self, other, strict=True)
        return Features(*(sparse.vstack(pair) if sparse.issparse(pair[0]) else np.vstack(pair) for pair in pairs))


class Encodings(NamedTuple):
    """The features of as many of the texts as there was time for. Each kind is a first part of its list."""

    passages: Features
    queries: Features  # of `train`, then of `crops`
    check: Features
    train: int
    crops: list[tuple[int, str]]  # each with the row of its passage
    chunks: list[int]  # how many there were of the checked queries, the training queries and the passages


@dataclass(frozen=True, kw_only=True)
class _ProbeHead(StoredSentenceHead):
    widening: Widening

    def outputs(self, model: Network, batch: Batch) -> dict[str, Tensor]:
        return super().outputs(model, batch) | {"ids": batch["input_ids"]}

    def decode(self, examples: Sequence[Part], encoded: Encoded, outputs: Outputs) -> list[Prediction]:
        pooling, found = replace(self.stated, steps=[]), []
        for (length, _), states, ids in zip(encoded.notes, outputs["states"], outputs["ids"], strict=True):
            pooled = slice(pooling.skipped, length)
            vector = pooling.vector(states[:length, : self.widening.width])
            found.append({"pooled": vector, "ids": ids[pooled].copy(), "gains": self.widening.gains(states[pooled])})
        return found


class FeatureReader:
    """A reader of the features of `encoder`, which must be a BERT sentence encoder with no dense layer."""

    def __init__(self, encoder: TextEncoder, teacher: TextEncoder | None, sample: Sequence[str]) -> None:
        self.encoder, self.teacher, head = encoder, teacher, cast(StoredSentenceHead, encoder.head)
        self.stated: SentenceEncoder = head.stated
        rows = head.for_role("document").encode([Part(" ".join(sample))])
        self.widening = Widening.measure(encoder.inference.model, rows.batch(*np.zeros((2, 1), int), fixed_shape=False))
        self._network = self.widening.probe()
        keep_freed_memory()
        self._head = _ProbeHead(
            head.vocabulary, head.settings, reading=head.reading, stated=head.stated, widening=self.widening
        )

    def read(self, texts: Sequence[str], role: Role) -> Arrays:
        runtime = cast(Runtime, self.encoder.inference.runtime)
        size = _PASSAGES_A_BATCH if role == "document" and runtime.device.type == "cpu" else _QUERIES_A_BATCH
        inference = Inference(self._network, self._head.for_role(role), runtime, size)
        found = [each for chunk in chunks_of(map(Part, texts), self.widening.width) for each in inference.run(chunk)]
        teacher = self.teacher.encode(texts, role) if self.teacher else np.zeros((len(texts), 0), np.float32)
        return {
            "pooled": np.array([each["pooled"] for each in found], np.float32).reshape(-1, self.encoder.width),
            "teacher": unit_length(teacher),
            "lengths": np.array([len(each["ids"]) for each in found], np.int64),
            "ids": np.concatenate([np.zeros(0, np.int32), *(each["ids"] for each in found)], dtype=np.int32),
            "gains": np.concatenate([np.zeros(0, np.float32), *(each["gains"] for each in found)]),
        }


class Encoding:
    """One pass over the texts, which resumes from its cache and stops when its time is used."""

    def __init__(self, reader: FeatureReader, texts: TrainingTexts, cache: ChunkCache) -> None:
        self._reader, self._texts, self._cache = reader, texts, cache
        self.seconds = 0.0  # including those of earlier attempts

    def run(self, seconds: float, chunks: Sequence[int] | None = None) -> Encodings:
        """Encode for so long or, to repeat a finished pass, so many `chunks`."""
        texts, size = self._texts, self._reader.widening.network.config.vocab_size
        most: Sequence[int | None] = chunks or [None, None, None]
        check = self._queries([query.text for query in texts.check], _QUERIES_SHARE * seconds, most[0])
        train = self._queries([query.text for query in texts.train], 2 * _QUERIES_SHARE * seconds, most[1])
        passages: list[Arrays] = []
        queries, crops = list(train), []
        with progress_bar("Encoding passages") as show:
            for first in range(0, texts.wanted, _PASSAGES_A_CHUNK)[: most[2]]:
                if first and not chunks and self.seconds >= seconds:
                    break
                rows = range(first, min(first + _PASSAGES_A_CHUNK, texts.wanted))
                crops += (own := [(row, crop) for row in rows for crop in texts.crops(row)])
                passages.append(self._fetch([texts.rows[row].text for row in rows], "document"))
                queries.append(self._fetch([crop for _, crop in own], "query"))
                show(
                    max(rows.stop / texts.wanted, min(1, self.seconds / seconds)), f"{rows.stop:,} of {texts.wanted:,}"
                )
        trained = sum(len(chunk["lengths"]) for chunk in train)
        joined, counts = partial(Features.joined, vocabulary_size=size), [len(check), len(train), len(passages)]
        return Encodings(joined(passages), joined(queries), joined(check), trained, crops, counts)

    def _queries(self, texts: list[str], seconds: float, most: int | None) -> list[Arrays]:
        found = []
        with progress_bar("Encoding queries") as show:
            for first in range(0, len(texts), _QUERIES_A_CHUNK)[:most]:
                if first and most is None and self.seconds >= seconds:
                    break
                found.append(self._fetch(texts[first : first + _QUERIES_A_CHUNK], "query"))
                show(first / len(texts), "")
        return found

    def _fetch(self, texts: list[str], role: Role) -> Arrays:
        def make() -> Chunk:
            began = clock.now()
            arrays = self._reader.read(texts, role)
            return Chunk(clock.now() - began, arrays)

        chunk = self._cache.fetch(0, [role, texts], make, self._reader.encoder.inference.runtime.on_main)
        self.seconds += chunk.values
        return chunk.arrays
