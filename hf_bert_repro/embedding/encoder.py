"""Turn queries and documents into vectors with any encoder or its export. An export needs no torch."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast, get_args

import numpy as np

from hf_bert_repro.checkpoint.sentence_encoder import Role
from hf_bert_repro.console import without_notices
from hf_bert_repro.embedding.documents import Document
from hf_bert_repro.embedding.opening import Features, open_embedder, vector_identity
from hf_bert_repro.embedding.passages import Passage, split_passages
from hf_bert_repro.embedding.pooling import FeatureHead, parts_of
from hf_bert_repro.embedding.running import chunks_of, embed_parts
from hf_bert_repro.embedding.vector_files import whole_texts
from hf_bert_repro.inference.model import Model
from hf_bert_repro.inference.running import BATCH_SIZE, Inference
from hf_bert_repro.io.files import digest
from hf_bert_repro.locate import StrPath
from hf_bert_repro.progress import progress_bar
from hf_bert_repro.recipe.training import Precision
from hf_bert_repro.tasks.examples import Text
from hf_bert_repro.tokenization.tokenizer import WordPieces


@dataclass(frozen=True)
class TextEncoder:
    """A loaded model that gives one vector for each text: a sentence encoder's own, or else the mean of its states."""

    model: Model
    inference: Inference
    precision: Precision

    @property
    def head(self) -> FeatureHead:
        return cast(FeatureHead, self.inference.head)

    @property
    def tokenizer(self) -> WordPieces:
        return self.head.tokenizer

    @property
    def max_length(self) -> int:
        return self.head.settings.max_length

    @cached_property
    def width(self) -> int:
        return self.head.width(self.model.config.hidden_size)

    @cached_property
    def prompts(self) -> dict[Role, str]:
        return {role: self.head.for_role(role).prompt for role in get_args(Role)}

    @cached_property
    def fingerprint(self) -> str:
        """Return a digest of all that the vectors depend on, wherever the model lies."""
        return digest([vector_identity(self.model, self.head, self.precision), self.prompts])

    def passages(self, document: Document, max_tokens: int | None = None) -> list[Passage]:
        """Return passages that the model reads whole. `max_tokens` counts the title, the prompt, [CLS] and [SEP]."""
        limit = min(max_tokens or self.max_length, self.max_length) - 2
        return split_passages(document, self.head.vocabulary.splitter, limit, self.prompts["document"])

    def encode_queries(self, texts: Iterable[str], label: str | None = None) -> np.ndarray:
        return self.encode(texts, "query", label)

    def encode_documents(self, texts: Iterable[str], label: str | None = None) -> np.ndarray:
        return self.encode(texts, "document", label)

    def encode(self, texts: Iterable[str], role: Role | None = None, label: str | None = None) -> np.ndarray:
        """Return [texts, width] in float32, with the role's prompt or the default one. `label` names a progress bar."""
        inference = self.inference if role is None else replace(self.inference, head=self.head.for_role(role))
        texts = list(texts)
        parts = (part for text in texts for part in parts_of(Text(text)))
        chunks = chunks_of(parts, max(self.width, self.model.config.hidden_size))
        embedded = (each for chunk in chunks for each in embed_parts(inference, chunk))
        vectors = np.empty((len(texts), self.width), np.float32)
        with progress_bar(label) as show:
            for row, feature in enumerate(whole_texts(embedded)):
                vectors[row] = feature["vector"]
                show((row + 1) / len(texts), "")
        return vectors


def open_text_encoder(
    model: StrPath,
    *,
    max_length: int | None = None,
    batch_size: int = BATCH_SIZE,
    precision: Precision = "fp32",
    allow_pickle: bool = False,
) -> TextEncoder:
    with without_notices():
        opened, inference = open_embedder(model, allow_pickle, Features(max_length=max_length), precision, batch_size)
    return TextEncoder(opened, inference, precision)
