"""Compute the attention of a one-layer classifier straight from its table of words, for texts that start with [CLS].

The query is then a constant. LayerNorm of a word e plus a position p, both centred, is γ (e + p) / σ + β, where
σ² = (|e|² + 2 e·p + |p|²) / width. So one thin product with each word gives σ² and every head's logit, and the
positions are pooled apart from the words. The result is stock's, and no token is ever added to or normalised.
"""

import numpy as np

from hf_bert_repro.checkpoint.scope import Floats

from .graph import Graph, Value

_LAYER = "encoder.layer.0.attention.self"


class OneLayer:
    """The tables of such a model. `opening` is the id of [CLS]."""

    def __init__(self, graph: Graph, heads: int, epsilon: float, opening: int) -> None:
        self._graph, self._heads, self._epsilon, self._opening = graph, heads, epsilon, opening
        words, positions, segments = (
            graph.weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        self._width, self._first_word, op = words.shape[1], _centred(words[opening]), graph.op
        self._positions = _centred(positions + segments[0])
        table = graph.matrix(_centred(words))
        squares = op("ReduceSumSquare", table, [1])
        ones = op("Expand", np.array(1, "f"), [len(words), 1])
        self._words = op("Concat", table, squares, ones, axis=1)  # [vocabulary, width + 2]: e, |e|² and 1

    def words(self, ids: Value) -> Value:
        """Return the centred embeddings of `ids`, which LayerNorm cannot tell from the model's own."""
        return self._graph.op("Slice", self._graph.op("Gather", self._words, ids), [0], [self._width], [-1])

    def applies(self, ids: Value, types: Value) -> Value:
        """Return whether every row starts with [CLS] and has one segment."""
        op = self._graph.op
        strange = op("Abs", op("Sub", op("Gather", ids, 0, axis=1), self._opening))
        return op("Equal", op("Add", op("ReduceMax", strange, keepdims=0), op("ReduceMax", types, keepdims=0)), 0)

    def attend(self, ids: Value, bias: Value) -> list[Value]:
        """Return the embedding of [CLS] and its context without the value's bias, each as [batch, width].

        `bias` [batch, length] excludes the padding.
        """
        graph, op, heads, width, weights = self._graph, self._graph.op, self._heads, self._width, self._graph.weights
        scale, shift = weights["embeddings.LayerNorm.weight"], weights["embeddings.LayerNorm.bias"]
        first = self._first_word + self._positions[0]
        first = scale * first / np.sqrt(first.var() + self._epsilon, dtype="f") + shift
        query = (weights[f"{_LAYER}.query.weight"] @ first + weights[f"{_LAYER}.query.bias"]).reshape(heads, -1, 1)
        keys, values = (weights[f"{_LAYER}.{part}.weight"].reshape(heads, -1, width) for part in ("key", "value"))
        probes = (query * keys).sum(axis=1) * scale * (width // heads) ** -0.5  # [heads, width]
        positions, length = graph.matrix(self._positions), op("Shape", ids, start=1)

        words = op("Gather", self._words, ids)  # [batch, length, width + 2]
        factors = op("Slice", self._factors(positions, probes), [0], length, [0])  # [length, width + 2, heads + 1]
        products = op("Transpose", op("MatMul", op("Transpose", words, perm=[1, 0, 2]), factors), perm=[2, 1, 0])
        logits, variances = graph.ops(2, "Split", products, [heads, 1])  # [heads, batch, length], [1, batch, length]
        inverse = op("Reciprocal", op("Sqrt", variances))
        shares = op("Mul", op("Softmax", op("Add", op("Mul", logits, inverse), bias)), inverse)

        scaled = op(
            "Transpose",
            op("Reshape", graph.matrix((values * scale).reshape(width, width)), [heads, -1, width]),
            perm=[0, 2, 1],
        )
        pooled = op("Transpose", op("MatMul", op("Transpose", shares, perm=[1, 0, 2]), words), perm=[1, 0, 2])
        of_words = op("MatMul", pooled, op("Pad", scaled, [0, 2], "", [1]))  # [heads, batch, head width]
        of_positions = op("MatMul", shares, op("Slice", op("MatMul", positions, scaled), [0], length, [1]))
        context = op("Flatten", op("Transpose", op("Add", of_words, of_positions), perm=[1, 0, 2]))
        return [op("Expand", first, op("Shape", context)), op("Add", context, (values @ shift).ravel())]

    def _factors(self, positions: Value, probes: Floats) -> Value:
        """Return [positions, width + 2, heads + 1], which turns a word's row into each head's logit times σ, and σ²."""
        op, width, count = self._graph.op, self._width, len(self._positions)
        of_words = op(
            "Concat",
            op("Expand", probes.T, [count, 1, 1]),
            op("Unsqueeze", op("Mul", positions, np.array(2 / width, "f")), [2]),
            axis=2,
        )
        rest = np.zeros((count, 2, self._heads + 1), "f")
        rest[:, 0, -1], rest[:, 1, -1] = 1 / width, self._positions.var(axis=1) + self._epsilon
        rest[:, 1, :-1] = self._positions @ probes.T
        return op("Concat", of_words, rest, axis=1)


def _centred(rows: Floats) -> Floats:
    return rows - rows.mean(axis=-1, keepdims=True)
