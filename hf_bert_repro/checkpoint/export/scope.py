"""Add a classifier's scope to the end of its graph."""

import numpy as np

from hf_bert_repro.checkpoint.scope import LEAST_DISTANCE, SLACK, Scope

from .graph import Graph, Value


def scope_score(graph: Graph, vectors: list[Value], logits: Value, scope: Scope) -> Value:
    """Return the graph's [batch] for what `scope.scores` makes of the `vectors`, each of which is [batch, width]."""
    op, least = graph.op, np.array(LEAST_DISTANCE, "f")
    parts = [op("LpNormalization", op("Sub", part, mean)) for part, mean in zip(vectors, scope.means, strict=True)]
    points = op("MatMul", op("Concat", *parts, axis=1) if parts[1:] else parts[0], scope.whitening)
    overall = op("ReduceSumSquare", points, [1])  # [batch, 1]
    # One product gives each group's tightness × (|point|² − 2 point · centre + |centre|²).
    factors = np.vstack([-2 * scope.centres.T, np.full(len(scope.centres), 1 + SLACK, "f")]) * scope.tightness
    offsets = np.square(scope.centres).sum(axis=1) * scope.tightness
    nearest = op("ReduceMin", op("Gemm", op("Concat", points, overall, axis=1), factors, offsets), [1])
    evidence = [op("Log", op("Max", nearest, least))]
    weights = scope.weights[:1]
    if lead := scope.weights[1]:
        evidence += [op("ReduceMax", logits, [1]), op("ReduceMean", logits, [1])]
        weights = np.append(weights, [lead, -lead])
    return op("Reshape", op("Gemm", op("Concat", *evidence, axis=1), weights[:, None], scope.weights[2:]), [-1])
