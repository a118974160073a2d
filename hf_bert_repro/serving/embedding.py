"""Serve an encoder: `/embed` as text-embeddings-inference has it, and `/v1/embeddings` as OpenAI has."""

import base64
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from hf_bert_repro.checkpoint.sentence_encoder import Role
from hf_bert_repro.embedding.encoder import TextEncoder
from hf_bert_repro.embedding.pooling import SentenceHead
from hf_bert_repro.errors import UserError
from hf_bert_repro.serving.batching import Batcher
from hf_bert_repro.serving.protocol import Body, Options, Refusal, read_inputs, read_options
from hf_bert_repro.serving.service import Route, Service

Vectors = NDArray[np.float32]


class _Text(NamedTuple):
    text: str
    role: Role | None

    @property
    def size(self) -> int:
        return len(self.text)


class _Embedded(NamedTuple):
    vector: Vectors
    tokens: int  # in the whole text, with its prompt, [CLS] and [SEP]


class _Options(Options):
    normalize: bool = True
    dimensions: PositiveInt | None = None
    prompt_name: Role | None = None
    truncate: bool = True
    truncation_direction: Literal["right", "Right"] = "right"
    encoding_format: Literal["float", "base64"] = "float"


class Embedder(Service):
    task = "feature-extraction"

    def __init__(self, encoder: TextEncoder) -> None:
        super().__init__(encoder.model, encoder.max_length)
        self._encoder = encoder
        self._truncates = isinstance(encoder.head, SentenceHead)  # any other model reads a long text in windows
        self.batcher = Batcher(self._encode)
        self.batcher.warm_up(_Text("a", None))

    def routes(self) -> dict[str, Route]:
        openai = dict.fromkeys(("/v1/embeddings", "/embeddings"), self.openai)
        return {"/": self.root, "/embed": self.embed, "/similarity": self.similarity, **openai}

    def model_type(self) -> Body:
        return {"embedding": {"pooling": "own" if self._truncates else "mean", "dimensions": self._encoder.width}}

    async def root(self, body: Body) -> object:
        return await (self.similarity if isinstance(body.get("inputs"), dict) else self.embed)(body)

    async def embed(self, body: Body) -> object:
        options = read_options(_Options, body)
        if options.encoding_format != "float":
            raise Refusal(422, "Only /v1/embeddings gives base64. Leave out `encoding_format`.")
        vectors, _ = await self._vectors(read_inputs(body), options)
        return vectors.tolist()

    async def openai(self, body: Body) -> object:
        options, inputs = read_options(_Options, body), body.get("input")
        _refuse_ids(inputs)  # before the inputs are counted, since one text's ids look like a large batch
        vectors, tokens = await self._vectors(read_inputs(body, "input"), options)
        embeddings = vectors.tolist() if options.encoding_format == "float" else map(_as_base64, vectors)
        data = [{"object": "embedding", "embedding": each, "index": index} for index, each in enumerate(embeddings)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": self.name, "usage": usage}

    async def similarity(self, body: Body) -> object:
        """Return the cosine of `source_sentence` with each of `sentences`."""
        inputs = read_inputs(body)
        if not isinstance(inputs, dict) or not isinstance(inputs.get("sentences"), list):
            raise Refusal(422, 'Send {"source_sentence": "a", "sentences": ["b", "c"]} as `inputs`.')
        texts = [inputs.get("source_sentence"), *read_inputs(inputs, "sentences")]
        vectors, _ = await self._vectors(texts, read_options(_Options, body).model_copy(update={"normalize": True}))
        return (vectors[1:] @ vectors[0]).tolist()

    async def _vectors(self, inputs: Any, options: _Options) -> tuple[Vectors, int]:
        """Return the vectors of one text or a list of them, and the number of tokens that were read."""
        _refuse_ids(inputs)
        texts = inputs if isinstance(inputs, list) else [inputs]
        if not all(isinstance(text, str) for text in texts):
            raise Refusal(422, 'Send a text as "a", and several as ["a", "b"].')
        if (options.dimensions or 0) > self._encoder.width:
            raise Refusal(422, f"`dimensions` can be at most {self._encoder.width}, the width of this model's vectors.")
        if options.prompt_name is not None:
            try:
                self._encoder.head.for_role(options.prompt_name)
            except UserError as error:
                raise Refusal(422, str(error)) from None
        found = await self.batcher([_Text(text, options.prompt_name) for text in texts])
        tokens = [each.tokens for each in found]
        if self._truncates and max(tokens) > self.max_length:
            if not options.truncate:
                cause = f"An input has {max(tokens):,} tokens, and this model reads {self.max_length}."
                raise Refusal(413, f"{cause} Split it, or set `truncate` to true.")
            tokens = [min(count, self.max_length) for count in tokens]
        vectors = np.stack([each.vector[: options.dimensions] for each in found])  # [texts, dimensions]
        if options.normalize:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors, sum(tokens)

    def _encode(self, inputs: list[_Text]) -> list[_Embedded]:
        found: dict[_Text, _Embedded] = {}
        for role in {each.role for each in inputs}:
            own = [each for each in dict.fromkeys(inputs) if each.role == role]
            head = self._encoder.head if role is None else self._encoder.head.for_role(role)
            pieces = head.vocabulary.splitter.texts([head.prompt + each.text for each in own])
            vectors = self._encoder.encode([each.text for each in own], role)
            for each, vector, encoding in zip(own, vectors, pieces, strict=True):
                found[each] = _Embedded(vector, len(encoding.ids) + 2)
        return [found[each] for each in inputs]


def _refuse_ids(inputs: object) -> None:
    first = inputs
    while isinstance(first, list) and first:
        first = first[0]
    if isinstance(inputs, list) and isinstance(first, int):
        raise Refusal(
            422,
            "These are token ids, which belong to the client's vocabulary and not to this model's. Send the texts. "
            "In LangChain, pass check_embedding_ctx_length=False to OpenAIEmbeddings.",
        )


def _as_base64(vector: Vectors) -> str:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode("ascii")
