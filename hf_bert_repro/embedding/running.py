"""Run a model over the parts of texts, a chunk at a time, so that memory stays flat."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from hf_bert_repro.embedding.pooling import Part
from hf_bert_repro.inference.running import Inference, in_chunks
from hf_bert_repro.tasks.examples import Prediction

_CHUNK_VALUES = 25_000_000  # about 100 MB of hidden states at a time, if every character is a piece


def chunks_of(parts: Iterable[Part], width: int) -> Iterator[list[Part]]:
    """Group the parts for a model whose states or vectors have at most this width."""
    return cast(Iterator[list[Part]], in_chunks(parts, _CHUNK_VALUES // max(width, 256)))


def embed_parts(inference: Inference, chunk: Sequence[Part]) -> list[Prediction]:
    features = inference.run(chunk)
    for part, feature in zip(chunk, features, strict=True):
        feature.update(id=part.id, text=part.text, start=part.start)
        if part.passage:
            feature["passage"] = part.passage
    return features
