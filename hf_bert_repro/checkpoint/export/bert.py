"""Build BERT and its heads as an ONNX graph, with the input and output names that transformers uses.

It skips what the model skips: linear layers see only real tokens, and the last layer only those that a head reads.
A traced graph could do neither, since its shapes may not depend on the mask. Nothing here imports torch.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

import numpy as np

from hf_bert_repro.checkpoint.scope import SCORE, Floats, Scope
from hf_bert_repro.checkpoint.sentence_encoder import SentenceEncoder
from hf_bert_repro.errors import UserError

from .graph import ACTIVATIONS, LARGEST_UNPACKED, Graph, Int8Graph, Value
from .one_layer import OneLayer
from .onnx_format import Type
from .pooling import sentence_embedding
from .scope import scope_score

EXCLUDED = -30000.0  # as in `model/`, which cannot be imported without torch
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_GRID = ["batch_size", "sequence_length"]  # Optimum's names
_LARGEST_FILE = 2**31  # bytes, in protobuf

Linear = Callable[[str, Value, Floats], Value]


class Shape(Protocol):
    """The fields of a model's configuration that its graph depends on."""

    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    hidden_act: str
    layer_norm_eps: float
    vocab_size: int


def build_graph(
    weights: Mapping[str, Floats],
    config: Shape,
    architecture: str,
    *,
    int8: bool = False,
    sentence: SentenceEncoder | None = None,
    scope: Scope | None = None,
    opening: int | None = None,
) -> bytes:
    """Return the content of an ONNX file, given the `weights` of the class in `model/` that is named `architecture`.

    With `opening`, the id that texts start with, a classifier of one layer takes a shorter way.
    """
    if config.hidden_act not in ACTIVATIONS:
        raise UserError(
            f"The activation {config.hidden_act!r} cannot be exported. These can: {', '.join(ACTIVATIONS)}."
        )
    weights = {name.removeprefix("bert."): value for name, value in weights.items()}
    if sum(value.size for value in weights.values()) * (1 if int8 else 4) > 0.95 * _LARGEST_FILE:
        raise UserError("This model is past the 2 GB that an ONNX file holds. With --int8 it is a quarter the size.")
    graph = (Int8Graph if int8 else Graph)(weights, config.layer_norm_eps)

    has_choices = architecture == "BertForMultipleChoice"
    ids, mask, types = (graph.op("Flatten", name, axis=-1) for name in _INPUTS) if has_choices else _INPUTS
    bert = _Encoder(graph, config, mask)
    outputs: dict[str, tuple[Value, list[int | str]]] = {}
    first_only = has_choices or architecture in ("BertForSequenceClassification", "BertForNextSentencePrediction")
    is_short = config.num_hidden_layers == 1 and config.vocab_size * config.hidden_size <= LARGEST_UNPACKED
    if is_short and opening is not None and architecture == "BertForSequenceClassification":
        tokens = _encode_one_layer(graph, config, opening)
    else:
        tokens = bert.encode(ids, types, first_only=first_only)  # [tokens, width], or [batch, width]
    labels = len(weights.get("classifier.bias", ()))

    def pooled() -> Value:
        return graph.op("Tanh", graph.exact_linear("pooler.dense", tokens if first_only else bert.firsts(tokens)))

    match architecture:
        case "BertForSequenceClassification":
            logits = graph.exact_linear("classifier", pooled())
            outputs["logits"] = logits, [_GRID[0], labels]
            if scope:
                parts = [tokens, bert.mean_embedding()] if len(scope.means) > 1 else [tokens]
                outputs[SCORE] = scope_score(graph, parts, logits, scope), [_GRID[0]]
        case "BertForMultipleChoice":
            scores, shape = graph.exact_linear("classifier", pooled()), graph.op("Shape", _INPUTS[0], end=2)
            outputs["logits"] = graph.op("Reshape", scores, shape), [_GRID[0], "num_choices"]
        case "BertForNextSentencePrediction":
            outputs["logits"] = graph.exact_linear("cls.seq_relationship", pooled()), [_GRID[0], 2]
        case "BertForTokenClassification":
            outputs["logits"] = bert.padded(graph.exact_linear("classifier", tokens)), [*_GRID, labels]
        case "BertForQuestionAnswering":
            logits = bert.padded(graph.exact_linear("qa_outputs", tokens), EXCLUDED)  # [batch, length, 2]
            for side, name in enumerate(("start_logits", "end_logits")):
                outputs[name] = graph.op("Gather", logits, side, axis=2), [*_GRID]
        case "BertForMaskedLM" | "BertForPreTraining":
            hidden = graph.activation(config.hidden_act, bert.linear("cls.predictions.transform.dense", tokens))
            hidden = bert.padded(graph.norm("cls.predictions.transform.LayerNorm", hidden))
            logits = bert.linear("cls.predictions.decoder", graph.op("Flatten", hidden, axis=2))
            outputs["logits"] = bert.as_grid(logits), [*_GRID, config.vocab_size]
            if architecture == "BertForPreTraining":
                outputs["seq_relationship_logits"] = graph.exact_linear("cls.seq_relationship", pooled()), [_GRID[0], 2]
        case _:
            states = bert.padded(tokens)
            outputs["last_hidden_state"] = states, [*_GRID, config.hidden_size]
            if "pooler.dense.weight" in weights:
                outputs["pooler_output"] = pooled(), [_GRID[0], config.hidden_size]
            if sentence:
                vectors = sentence_embedding(graph, states, mask, sentence)
                outputs["sentence_embedding"] = vectors, [_GRID[0], sentence.width(config.hidden_size)]
    axes = (_GRID[0], "num_choices", _GRID[1]) if has_choices else _GRID
    return graph.finish(dict.fromkeys(_INPUTS, axes), outputs)


class _Encoder:
    def __init__(self, graph: Graph, config: Shape, mask: Value) -> None:
        self._graph, self._config, op = graph, config, graph.op
        self._shape = op("Shape", mask)
        self._real = op("Cast", mask, to=Type.BOOL)  # [batch, length]
        self._length = op("Gather", self._shape, 1)
        bias = _bias(graph, mask)
        self._bias_of_first = op("Unsqueeze", bias, [1])  # [batch, 1, length]
        # ONNX Runtime does not broadcast over the queries.
        self._bias = op("Expand", op("Unsqueeze", bias, [1, 2]), op("Concat", op("Shape", mask, start=1), [1], axis=0))
        self._columns = op("Range", 0, self._length, 1)
        kept = op("Reshape", op("Or", self._real, op("Equal", self._columns, 0)), [-1])  # the pooler reads position 0
        self._slots = op("Reshape", op("NonZero", kept), [-1])  # [tokens]: each token's place in the flat grid
        # [batch, length]: each place's token. Padding has the token before it, and attention is masked there.
        counts = op("CumSum", op("Cast", kept, to=Type.INT64), 0)
        self._ranks = op("Reshape", op("Sub", counts, 1), self._shape)

    def encode(self, ids: Value, types: Value, *, first_only: bool) -> Value:
        depth = self._config.num_hidden_layers
        tokens = self.embed(partial(self._graph.embedding, "embeddings.word_embeddings"), ids, types)
        for number in range(depth):
            name = f"encoder.layer.{number}"
            if first_only and number == depth - 1:
                firsts, context = self.attend_folded(name, tokens)
                return _after_attention(self._graph, self._config, name, firsts, context, self._graph.float_linear)
            tokens = self._layer(name, tokens)
        return self.firsts(tokens) if first_only else tokens

    def embed(self, words: Callable[[Value], Value], ids: Value, types: Value) -> Value:
        graph, op = self._graph, self._graph.op
        positions, segments = (
            graph.weights[f"embeddings.{name}_embeddings.weight"] for name in ("position", "token_type")
        )
        # One table has the sum for each position and segment type.
        table = op("Flatten", op("Add", op("Unsqueeze", graph.matrix(positions), [1]), segments), axis=2)
        places = op("Add", op("Mul", self._columns, len(segments)), types)  # [batch, length]
        ids, places = (op("Gather", op("Reshape", grid, [-1]), self._slots) for grid in (ids, places))
        self._embedded = graph.norm("embeddings.LayerNorm", words(ids), op("Gather", table, places))
        return self._embedded

    def mean_embedding(self) -> Value:
        """Return the mean of each row's embeddings, as [batch, width]."""
        op = self._graph.op
        shares = op("LpNormalization", op("Cast", self._real, to=Type.FLOAT), p=1)  # [batch, length]
        return op("Flatten", op("MatMul", op("Unsqueeze", shares, [1]), op("Gather", self._embedded, self._ranks)))

    def linear(self, layer: str, tokens: Value) -> Value:
        return self._graph.linear(layer, tokens, self._graph.weights[f"{layer}.bias"])

    def firsts(self, tokens: Value) -> Value:
        """Return each row's first token, as [batch, width], from the packed `tokens` [tokens, width]."""
        return self._graph.op("Gather", tokens, self._graph.op("Gather", self._ranks, 0, axis=1))

    def padded(self, tokens: Value, filler: float = 0.0) -> Value:
        """Unpack `tokens` [tokens, width] into [batch, length, width], with `filler` at the padding."""
        op = self._graph.op
        return op("Where", op("Unsqueeze", self._real, [2]), op("Gather", tokens, self._ranks), np.array(filler, "f"))

    def as_grid(self, flat: Value) -> Value:
        """Reshape `flat` from [batch × length, width] to [batch, length, width]."""
        return self._graph.op("Reshape", flat, self._graph.op("Concat", self._shape, [-1], axis=0))

    def _layer(self, name: str, tokens: Value) -> Value:
        graph, op, heads = self._graph, self._graph.op, self._config.num_attention_heads
        query = self.linear(f"{name}.attention.self.query", tokens)
        # The key's bias shifts all of a query's logits alike, and the value's is added after the attention.
        key, value = (graph.linear(f"{name}.attention.self.{part}", tokens, None) for part in ("key", "value"))
        grids = (op("Gather", each, self._ranks) for each in (query, key, value))  # [batch, length, width]
        context = op("Flatten", op("Attention", *grids, self._bias, q_num_heads=heads, kv_num_heads=heads), axis=2)
        return _after_attention(graph, self._config, name, tokens, op("Gather", context, self._slots), graph.linear)

    def _probes(self, name: str, firsts: Value) -> Value:
        """Return each head's query times its key matrix, as [batch, heads, width], to multiply the tokens by."""
        graph, op, heads = self._graph, self._graph.op, self._config.num_attention_heads
        layer, width = f"{name}.attention.self", self._config.hidden_size
        query = graph.float_linear(f"{layer}.query", firsts, graph.weights[f"{layer}.query.bias"])
        query = op("Transpose", op("Reshape", query, [0, heads, -1]), perm=[1, 0, 2])  # [heads, batch, head width]
        keys = graph.matrix(graph.weights[f"{layer}.key.weight"] * (width // heads) ** -0.5)
        return op("Transpose", op("MatMul", query, op("Reshape", keys, [heads, -1, width])), perm=[1, 0, 2])

    def attend_folded(self, name: str, tokens: Value) -> list[Value]:
        """Return each row's first token and its context, by pooling the tokens before the value matrix.

        From here on the arithmetic is fp32 at any precision. The rounding of these products varies with the size of the
        batch, and int8 would magnify that.
        """
        graph, op, heads = self._graph, self._graph.op, self._config.num_attention_heads
        firsts, grid = self.firsts(tokens), op("Gather", tokens, self._ranks)  # [batch, length, width]
        probes = self._probes(name, firsts)
        logits = op("Add", op("MatMul", probes, op("Transpose", grid, perm=[0, 2, 1])), self._bias_of_first)
        pooled = op("Transpose", op("MatMul", op("Softmax", logits), grid), perm=[1, 0, 2])  # [heads, batch, width]
        values = graph.matrix(graph.weights[f"{name}.attention.self.value.weight"])
        values = op("Transpose", op("Reshape", values, [heads, -1, self._config.hidden_size]), perm=[0, 2, 1])
        context = op("Flatten", op("Transpose", op("MatMul", pooled, values), perm=[1, 0, 2]))  # [batch, width]
        return [firsts, context]


def _after_attention(graph: Graph, config: Shape, name: str, tokens: Value, context: Value, linear: Linear) -> Value:
    """Finish a layer, given a `context` that lacks the value's bias."""
    weights = graph.weights
    mixing, widening, narrowing = (f"{name}.{part}.dense" for part in ("attention.output", "intermediate", "output"))
    bias = weights[f"{mixing}.bias"] + weights[f"{mixing}.weight"] @ weights[f"{name}.attention.self.value.bias"]
    tokens = graph.norm(f"{name}.attention.output.LayerNorm", linear(mixing, context, bias), tokens)
    hidden = graph.activation(config.hidden_act, linear(widening, tokens, weights[f"{widening}.bias"]))
    return graph.norm(f"{name}.output.LayerNorm", linear(narrowing, hidden, weights[f"{narrowing}.bias"]), tokens)


def _encode_one_layer(graph: Graph, config: Shape, opening: int) -> Value:
    """Return the state of each row's first token, by a shorter way where the rows are single texts."""
    (ids, mask, types), name = _INPUTS, "encoder.layer.0"
    short = OneLayer(graph, config.num_attention_heads, config.layer_norm_eps, opening)

    def in_general() -> list[Value]:
        bert = _Encoder(graph, config, mask)
        return bert.attend_folded(name, bert.embed(short.words, ids, types))

    firsts, context = graph.choose(short.applies(ids, types), lambda: short.attend(ids, _bias(graph, mask)), in_general)
    return _after_attention(graph, config, name, firsts, context, graph.float_linear)


def _bias(graph: Graph, mask: Value) -> Value:
    """Return the term for attention's logits that excludes the padding, as [batch, length]."""
    return graph.op("Mul", graph.op("Cast", graph.op("Equal", mask, 0), to=Type.FLOAT), np.array(EXCLUDED, "f"))
