"""Build BERT and its heads as an ONNX graph, with the input and output names that transformers uses.

It skips what the model skips: linear layers see only real tokens, and the last layer only those that a head reads.
A traced graph could do neither, since its shapes may not depend on the mask.
"""

import numpy as np
from onnx import TensorProto
from transformers import PreTrainedConfig, PreTrainedModel

from hf_bert_repro.checkpoint.sentence_encoder import SentenceEncoder
from hf_bert_repro.errors import UserError
from hf_bert_repro.model.bert_repro_configuration import Variant
from hf_bert_repro.model.bert_repro_layout import EXCLUDED

from .graph import Graph, Int8Graph, Value
from .pooling import sentence_embedding

_ACTIVATIONS = {
    **dict.fromkeys(["gelu", "gelu_python"], lambda graph, x: graph.op("Gelu", x)),
    **dict.fromkeys(
        ["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], lambda graph, x: graph.op("Gelu", x, approximate="tanh")
    ),
    **dict.fromkeys(["silu", "swish"], lambda graph, x: graph.op("Mul", x, graph.op("Sigmoid", x))),
    "relu": lambda graph, x: graph.op("Relu", x),
}
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_GRID = ["batch_size", "sequence_length"]  # Optimum's names
_LARGEST_FILE = 2**31  # bytes, in protobuf


def to_onnx(model: PreTrainedModel, *, int8: bool, sentence: SentenceEncoder | None = None) -> bytes:
    """Return the content of model.onnx, for any of the classes in `model/`."""
    config, architecture = model.config, type(model).__name__
    if Variant.of(config) or getattr(config, "is_decoder", False):
        raise UserError("This model reads from left to right or has a BiLSTM. Only plain BERT can be exported.")
    if config.hidden_act not in _ACTIVATIONS:
        raise UserError(
            f"The activation {config.hidden_act!r} cannot be exported. These can: {', '.join(_ACTIVATIONS)}."
        )
    weights = {name.removeprefix("bert."): value.numpy() for name, value in model.state_dict().items()}
    if sum(value.size for value in weights.values()) * (1 if int8 else 4) > 0.95 * _LARGEST_FILE:
        raise UserError("This model is past the 2 GB that an ONNX file holds. With --int8 it is a quarter the size.")
    graph = (Int8Graph if int8 else Graph)(weights, config.layer_norm_eps)

    has_choices = architecture == "BertForMultipleChoice"
    ids, mask, types = (graph.op("Flatten", name, axis=-1) for name in _INPUTS) if has_choices else _INPUTS
    bert, outputs = _Encoder(graph, config, mask), {}
    first_only = has_choices or architecture in ("BertForSequenceClassification", "BertForNextSentencePrediction")
    tokens = bert.encode(ids, types, first_only=first_only)  # [tokens, width], or [batch, width]

    def pooled() -> Value:
        return graph.op("Tanh", graph.exact_linear("pooler.dense", tokens if first_only else bert.firsts(tokens)))

    match architecture:
        case "BertForSequenceClassification":
            outputs["logits"] = graph.exact_linear("classifier", pooled()), [_GRID[0], config.num_labels]
        case "BertForMultipleChoice":
            scores, shape = graph.exact_linear("classifier", pooled()), graph.op("Shape", _INPUTS[0], end=2)
            outputs["logits"] = graph.op("Reshape", scores, shape), [_GRID[0], "num_choices"]
        case "BertForNextSentencePrediction":
            outputs["logits"] = graph.exact_linear("cls.seq_relationship", pooled()), [_GRID[0], 2]
        case "BertForTokenClassification":
            outputs["logits"] = bert.padded(graph.exact_linear("classifier", tokens)), [*_GRID, config.num_labels]
        case "BertForQuestionAnswering":
            logits = bert.padded(graph.exact_linear("qa_outputs", tokens), EXCLUDED)  # [batch, length, 2]
            for side, name in enumerate(("start_logits", "end_logits")):
                outputs[name] = graph.op("Gather", logits, side, axis=2), [*_GRID]
        case "BertForMaskedLM" | "BertForPreTraining":
            hidden = bert.activate(graph.linear("cls.predictions.transform.dense", tokens))
            hidden = bert.padded(graph.norm("cls.predictions.transform.LayerNorm", hidden))
            logits = graph.linear("cls.predictions.decoder", graph.op("Flatten", hidden, axis=2))
            outputs["logits"] = bert.as_grid(logits), [*_GRID, config.vocab_size]
            if architecture == "BertForPreTraining":
                outputs["seq_relationship_logits"] = graph.exact_linear("cls.seq_relationship", pooled()), [_GRID[0], 2]
        case _:
            states = bert.padded(tokens)
            outputs["last_hidden_state"] = states, [*_GRID, config.hidden_size]
            if model.pooler is not None:
                outputs["pooler_output"] = pooled(), [_GRID[0], config.hidden_size]
            if sentence:
                vectors = sentence_embedding(graph, states, mask, sentence)
                outputs["sentence_embedding"] = vectors, [_GRID[0], sentence.width(config.hidden_size)]
    axes = (_GRID[0], "num_choices", _GRID[1]) if has_choices else _GRID
    return graph.finish(dict.fromkeys(_INPUTS, axes), outputs)


class _Encoder:
    def __init__(self, graph: Graph, config: PreTrainedConfig, mask: Value) -> None:
        self._graph, self._config, op = graph, config, graph.op
        self._shape = op("Shape", mask)
        self._real = op("Cast", mask, to=TensorProto.BOOL)  # [batch, length]
        self._length = op("Gather", self._shape, 1)
        bias = op("Where", self._real, np.array(0, "f"), np.array(EXCLUDED, "f"))
        self._bias_of_first = op("Unsqueeze", bias, [1, 2])  # [batch, 1, 1, length]
        # ONNX Runtime does not broadcast over the queries.
        self._bias = op("Expand", self._bias_of_first, op("Concat", op("Shape", mask, start=1), [1], axis=0))
        columns = op("Range", 0, self._length, 1)
        kept = op("Reshape", op("Or", self._real, op("Equal", columns, 0)), [-1])  # the pooler reads position 0
        self._slots = op("Reshape", op("NonZero", kept), [-1])  # [tokens]: each token's place in the flat grid
        # [batch, length]: each place's token. Padding has the token before it, and attention is masked there.
        counts = op("CumSum", op("Cast", kept, to=TensorProto.INT64), 0)
        self._ranks = op("Reshape", op("Sub", counts, 1), self._shape)

    def encode(self, ids: Value, types: Value, *, first_only: bool) -> Value:
        graph, op = self._graph, self._graph.op
        ids, types = (op("Gather", op("Reshape", grid, [-1]), self._slots) for grid in (ids, types))
        positions = op("Mod", self._slots, self._length)
        tokens = op(
            "Add",
            graph.embedding("embeddings.word_embeddings", ids),
            graph.embedding("embeddings.token_type_embeddings", types),
        )
        tokens = graph.norm(
            "embeddings.LayerNorm", tokens, graph.embedding("embeddings.position_embeddings", positions)
        )
        depth = self._config.num_hidden_layers
        for number in range(depth):
            tokens = self._layer(f"encoder.layer.{number}", tokens, first_only and number == depth - 1)
        return self.firsts(tokens) if first_only and not depth else tokens

    def activate(self, tokens: Value) -> Value:
        return _ACTIVATIONS[self._config.hidden_act](self._graph, tokens)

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

    def _layer(self, name: str, tokens: Value, first_only: bool) -> Value:
        graph, op = self._graph, self._graph.op
        readers = self.firsts(tokens) if first_only else tokens
        query = graph.linear(f"{name}.attention.self.query", readers)
        query = op("Unsqueeze", query, [1]) if first_only else op("Gather", query, self._ranks)  # [batch, reads, width]
        key, value = (
            op("Gather", graph.linear(f"{name}.attention.self.{part}", tokens), self._ranks)
            for part in ("key", "value")
        )
        heads, bias = self._config.num_attention_heads, self._bias_of_first if first_only else self._bias
        context = op("Flatten", op("Attention", query, key, value, bias, q_num_heads=heads, kv_num_heads=heads), axis=2)
        context = context if first_only else op("Gather", context, self._slots)
        update = graph.linear(f"{name}.attention.output.dense", context)
        readers = graph.norm(f"{name}.attention.output.LayerNorm", update, readers)
        update = graph.linear(
            f"{name}.output.dense", self.activate(graph.linear(f"{name}.intermediate.dense", readers))
        )
        return graph.norm(f"{name}.output.LayerNorm", update, readers)
