"""Build an ONNX graph operator by operator, with the layers that hold weights in fp32 or int8."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .onnx_format import Body, Node, Type, serialised

Value = str  # the name of a tensor in the graph
Operand = Value | NDArray[Any] | list[int] | int
Shapes = Mapping[str, Sequence[int | str]]

_FUSED = "com.microsoft"
_OPSETS = {"": 23, _FUSED: 1}  # 23 brings Attention
_IR_VERSION = 11  # opset 23's

LARGEST_UNPACKED = 1 << 23  # values; a larger table of embeddings stays int8 in memory too

ACTIVATIONS: dict[str, Callable[["Graph", Value], Value]] = {
    **dict.fromkeys(["gelu", "gelu_python"], lambda graph, x: graph.op("Gelu", x)),
    **dict.fromkeys(
        ["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], lambda graph, x: graph.op("Gelu", x, approximate="tanh")
    ),
    **dict.fromkeys(["silu", "swish"], lambda graph, x: graph.op("Mul", x, graph.op("Sigmoid", x))),
    "relu": lambda graph, x: graph.op("Relu", x),
}
_LOWEST_ACTIVATION = -0.28  # SiLU's minimum, which lies below those of the others
_ZERO, _ACTIVATED_ZERO = 128, 24  # the codes that stand for 0 among the 256


class Graph:
    """An fp32 graph under construction. Its layers are named as in the checkpoint, and take [tokens, width]."""

    def __init__(self, weights: Mapping[str, NDArray[np.float32]], epsilon: float) -> None:
        self.weights, self._epsilon = weights, float(epsilon)
        self._graph = Body("bert")
        self._nodes, self._count = self._graph.nodes, 0  # where operators are added, which may be a branch

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Value:
        return self.ops(1, kind, *operands, **attributes)[0]

    def ops(self, count: int, kind: str, *operands: Operand, domain: str = "", **attributes: Any) -> list[Value]:
        """Add an operator with `count` results. Operands that are not yet in the graph become its constants."""
        name, self._count = f"{kind}_{self._count}", self._count + 1
        results = [f"{name}.{number}" for number in range(count)]
        self._nodes.append(Node(kind, [*map(self._value, operands)], results, attributes, domain))
        return results

    def choose(
        self, condition: Value, then: Callable[[], list[Value]], otherwise: Callable[[], list[Value]]
    ) -> list[Value]:
        """Add two ways to the same fp32 results, of which only one is run."""
        outer, branches = self._nodes, [Body("then"), Body("else")]
        for branch, build in zip(branches, (then, otherwise), strict=True):
            self._nodes = branch.nodes
            branch.outputs = dict.fromkeys(build())
            _drop_unread(branch)
        self._nodes = outer
        return self.ops(len(branches[0].outputs), "If", condition, then_branch=branches[0], else_branch=branches[1])

    def matrix(self, matrix: NDArray[np.float32]) -> Value:
        """Return a weight for fp32 arithmetic. It is stored in the graph's own precision."""
        return self._value(matrix)

    def embedding(self, layer: str, ids: Value) -> Value:
        return self.op("Gather", self.matrix(self.weights[f"{layer}.weight"]), ids)

    def exact_linear(self, layer: str, tokens: Value) -> Value:
        """Add a linear layer that is fp32 at any precision, for small layers whose errors do not average out."""
        return self.op("Gemm", tokens, self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"], transB=1)

    def float_linear(self, layer: str, tokens: Value, bias: NDArray[np.float32] | None) -> Value:
        """Add a linear layer whose arithmetic is fp32 at any precision, with this `bias` in place of its own."""
        weight = self.matrix(self.weights[f"{layer}.weight"])
        return self.op("Gemm", tokens, weight, *([] if bias is None else [bias]), transB=1)

    def linear(self, layer: str, tokens: Value, bias: NDArray[np.float32] | None) -> Value:
        """Add a linear layer in the graph's own precision, with this `bias` in place of its own."""
        return self.float_linear(layer, tokens, bias)

    def activation(self, name: str, tokens: Value) -> Value:
        return ACTIVATIONS[name](self, tokens)

    def norm(self, layer: str, tokens: Value, residual: Value | None = None) -> Value:
        """Add a LayerNorm of `tokens` plus `residual`.

        ONNX Runtime's SkipLayerNormalization is avoided, since on a CPU it is several times slower than its two parts.
        """
        scale, shift = self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]
        tokens = tokens if residual is None else self.op("Add", tokens, residual)
        return self.op("LayerNormalization", tokens, scale, shift, epsilon=self._epsilon)

    def finish(self, inputs: Shapes, outputs: Mapping[str, tuple[Value, Sequence[int | str]]]) -> bytes:
        self._graph.inputs = dict(inputs)
        for name, (value, shape) in outputs.items():
            self._graph.nodes.append(Node("Identity", [value], [name]))
            self._graph.outputs[name] = shape
        _drop_unread(self._graph)
        return serialised(self._graph, _IR_VERSION, _OPSETS)

    def _value(self, operand: Operand) -> Value:
        if isinstance(operand, str):
            return operand
        name = f"constant_{len(self._graph.constants)}"
        self._graph.constants[name] = np.asarray(operand)
        return name


class Int8Graph(Graph):
    """A graph with int8 weights, in which each row of a matrix has its own scale.

    Each token's activations have their own scale too, so that no text depends on the others in its batch, and no
    calibration data is needed.
    """

    def __init__(self, weights: Mapping[str, NDArray[np.float32]], epsilon: float) -> None:
        super().__init__(weights, epsilon)
        self._activated: set[Value] = set()
        self._quantised: dict[Value, tuple[Value, Value]] = {}  # query, key and value read the same tokens

    def matrix(self, matrix: NDArray[np.float32]) -> Value:
        """Return a weight that the runtime turns into fp32 once, as it loads the graph."""
        values, scales = _quantise(matrix, paired=False)
        return self.op("Mul", self.op("Cast", values, to=Type.FLOAT), scales)

    def embedding(self, layer: str, ids: Value) -> Value:
        if self.weights[f"{layer}.weight"].size <= LARGEST_UNPACKED:
            return super().embedding(layer, ids)
        table, scales = _quantise(self.weights[f"{layer}.weight"], paired=False)
        rows = self.op("Cast", self.op("Gather", table, ids), to=Type.FLOAT)
        return self.op("Mul", rows, self.op("Gather", scales, ids))

    def activation(self, name: str, tokens: Value) -> Value:
        self._activated.add(activated := super().activation(name, tokens))
        return activated

    def linear(self, layer: str, tokens: Value, bias: NDArray[np.float32] | None) -> Value:
        zero = np.array(_ACTIVATED_ZERO if tokens in self._activated else _ZERO, np.uint8)
        if tokens not in self._quantised:
            self._quantised[tokens] = self._quantise_tokens(tokens, zero)
        values, token_scales = self._quantised[tokens]
        matrix, scales = _quantise(self.weights[f"{layer}.weight"], paired=True)
        # The operator's own bias would be added before the tokens' scales are applied.
        product = self.op("MatMulIntegerToFloat", values, matrix.T, token_scales, scales[:, 0], zero, domain=_FUSED)
        return product if bias is None else self.op("Add", product, bias)

    def _quantise_tokens(self, tokens: Value, zero: NDArray[np.uint8]) -> tuple[Value, Value]:
        """Return `tokens` [tokens, width] as bytes, and their scales [tokens, 1]."""
        op, least = self.op, 1e-20
        if tokens in self._activated:  # these are hardly negative, so nearly all the codes go to positive values
            top, least = op("ReduceMax", tokens, [1], keepdims=0), -_LOWEST_ACTIVATION / _ACTIVATED_ZERO
        else:
            top = op("ReduceMax", op("Abs", tokens), [1], keepdims=0)
        scales = op("Max", op("Mul", top, np.array(1 / (255 - int(zero)), "f")), np.array(least, "f"))
        values = op("QuantizeLinear", tokens, scales, op("Expand", zero, op("Shape", scales)), axis=0)
        return values, op("Unsqueeze", scales, [1])


def _drop_unread(body: Body) -> None:
    """Remove the operators and constants that no output depends on, which ONNX Runtime would still run."""
    read, kept = set(body.outputs), []
    for node in reversed(body.nodes):
        if not read.isdisjoint(node.outputs):
            kept.append(node)
            branches = (each for each in node.attributes.values() if isinstance(each, Body))
            read.update(node.inputs, *(inner.inputs for branch in branches for inner in branch.nodes))
    body.nodes = kept[::-1]
    body.constants = {name: values for name, values in body.constants.items() if name in read}


def _quantise(matrix: NDArray[np.float32], *, paired: bool) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return the int8 matrix and its rows' scales. If `paired`, each sum of two neighbours stays within ±128 too.

    Without VNNI, x86 adds the products of neighbours in 16 bits, which holds 255 × 128. This costs half a bit, where
    the usual cure of 7-bit weights costs a whole one, and ONNX Runtime's safe kernel half the speed.
    """
    top = np.abs(matrix).max(axis=1, keepdims=True)  # [rows, 1]
    if paired:
        top = np.maximum(top, np.abs(matrix + np.roll(matrix, 1, axis=1)).max(axis=1, keepdims=True))
    scales = np.maximum(top, 1e-20) / 127
    return np.rint(matrix / scales).astype(np.int8), scales
