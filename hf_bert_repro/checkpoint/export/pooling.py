"""Add a sentence encoder's pooling, dense layers and normalisation to the end of its graph."""

import numpy as np

from hf_bert_repro.checkpoint.sentence_encoder import SHORTEST_NORM, Dense, SentenceEncoder

from .graph import Graph, Value
from .onnx_format import Type


def sentence_embedding(graph: Graph, states: Value, mask: Value, encoder: SentenceEncoder) -> Value:
    """Return the graph's [batch, width] for what `encoder.vector` makes of each row of `states`."""
    op = graph.op
    real = op("Unsqueeze", op("Cast", mask, to=Type.FLOAT), [2])  # [batch, length, 1]
    places = op("CumSum", real, 1)  # they count from 1
    kept = op("Mul", real, op("Cast", op("Greater", places, np.array(encoder.skipped, "f")), to=Type.FLOAT))
    vector = op("Concat", *(_pooled(graph, name, states, kept, places) for name in encoder.poolings), axis=1)
    for step in encoder.steps:
        if isinstance(step, Dense):
            vector = _dense(graph, vector, step)
        else:
            vector = op("Div", vector, op("Max", op("ReduceL2", vector, [1]), np.array(SHORTEST_NORM, "f")))
    return vector if encoder.dimensions is None else op("Slice", vector, [0], [encoder.dimensions], [1])


def _pooled(graph: Graph, name: str, states: Value, kept: Value, places: Value) -> Value:
    """Pool the `states` [batch, length, width] at which `kept` [batch, length, 1] is 1."""
    op = graph.op
    if name == "max":
        candidates = op("Where", op("Cast", kept, to=Type.BOOL), states, np.array(-np.inf, "f"))
        return op("ReduceMax", candidates, [1], keepdims=0)
    weights = kept
    if name == "weightedmean":
        weights = op("Mul", kept, places)
    elif name in ("cls", "lasttoken"):
        ranks = op("CumSum", kept, 1, reverse=int(name == "lasttoken"))
        weights = op("Mul", kept, op("Cast", op("Equal", ranks, np.array(1, "f")), to=Type.FLOAT))
    total = op("ReduceSum", weights, [1], keepdims=0)  # [batch, 1]
    summed = op("ReduceSum", op("Mul", states, weights), [1], keepdims=0)  # [batch, width]
    return op("Div", summed, op("Sqrt", total) if name == "mean_sqrt_len_tokens" else total)


def _dense(graph: Graph, vector: Value, layer: Dense) -> Value:
    """Apply the layer in fp32 at any precision, since nothing averages out its errors."""
    operator = {"ReLU": "Relu", "GELU": "Gelu"}.get(layer.activation, layer.activation)
    result = graph.op(operator, graph.op("Gemm", vector, layer.weight, layer.bias, transB=1))
    if layer.residual is None:
        return result
    return graph.op("Add", result, graph.op("Gemm", vector, layer.residual, transB=1))
