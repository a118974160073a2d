"""Build an ONNX graph operator by operator, with the layers that hold weights in fp32 or int8."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Value = str  # the name of a tensor in the graph
Operand = Value | NDArray[Any] | list[int] | int
Shapes = Mapping[str, Sequence[int | str]]

_FUSED = "com.microsoft"
_OPSETS = {"": 23, _FUSED: 1}  # 23 brings Attention
_IR_VERSION = 11  # This is opset 23's version. onnx's own default is newer than older runtimes read.


class Graph:
    """An fp32 graph under construction. Its layers are named as in the checkpoint, and take [tokens, width]."""

    def __init__(self, weights: Mapping[str, NDArray[np.float32]], epsilon: float) -> None:
        self._weights, self._epsilon = weights, epsilon
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        self._model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets, producer_name="hf_bert_repro")
        self._graph = self._model.graph
        self._graph.name = "bert"

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Value:
        return self.ops(1, kind, *operands, **attributes)[0]

    def ops(self, count: int, kind: str, *operands: Operand, **attributes: Any) -> list[Value]:
        """Add an operator with `count` results. Operands that are not yet in the graph become its constants."""
        name = f"{kind}_{len(self._graph.node)}"
        results = [f"{name}.{number}" for number in range(count)]
        self._graph.node.append(helper.make_node(kind, [*map(self._value, operands)], results, name, **attributes))
        return results

    def embedding(self, layer: str, ids: Value) -> Value:
        return self.op("Gather", self._weights[f"{layer}.weight"], ids)

    def exact_linear(self, layer: str, tokens: Value) -> Value:
        """Add a linear layer that is fp32 at any precision, for small layers whose errors do not average out."""
        return self.op("Gemm", tokens, self._weights[f"{layer}.weight"], self._weights[f"{layer}.bias"], transB=1)

    def linear(self, layer: str, tokens: Value) -> Value:
        return self.exact_linear(layer, tokens)

    def norm(self, layer: str, tokens: Value, residual: Value | None = None) -> Value:
        """Add a LayerNorm of `tokens` plus `residual`.

        ONNX Runtime's SkipLayerNormalization is avoided, since on a CPU it is several times slower than its two parts.
        """
        scale, shift = self._weights[f"{layer}.weight"], self._weights[f"{layer}.bias"]
        tokens = tokens if residual is None else self.op("Add", tokens, residual)
        return self.op("LayerNormalization", tokens, scale, shift, epsilon=self._epsilon)

    def finish(self, inputs: Shapes, outputs: Mapping[str, tuple[Value, Sequence[int | str]]]) -> bytes:
        for name, shape in inputs.items():
            self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, shape))
        for name, (value, shape) in outputs.items():
            self._graph.node.append(helper.make_node("Identity", [value], [name], name))
            self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return self._model.SerializeToString()

    def _value(self, operand: Operand) -> Value:
        if isinstance(operand, str):
            return operand
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(operand), name))
        return name


class Int8Graph(Graph):
    """A graph with int8 weights, in which each row of a matrix has its own scale.

    Activations are scaled as they come, so no calibration data is needed.
    """

    def __init__(self, weights: Mapping[str, NDArray[np.float32]], epsilon: float) -> None:
        super().__init__(weights, epsilon)
        self._quantised: dict[Value, list[Value]] = {}  # query, key and value read the same tokens

    def embedding(self, layer: str, ids: Value) -> Value:
        table, scales = _quantise(self._weights[f"{layer}.weight"])
        rows = self.op("Cast", self.op("Gather", table, ids), to=TensorProto.FLOAT)
        return self.op("Mul", rows, self.op("Gather", scales, ids))

    def linear(self, layer: str, tokens: Value) -> Value:
        if tokens not in self._quantised:
            self._quantised[tokens] = self.ops(3, "DynamicQuantizeLinear", tokens)
        values, scale, zero = self._quantised[tokens]
        matrix, scales = _quantise(self._weights[f"{layer}.weight"])
        bias = self._weights[f"{layer}.bias"]
        return self.op("MatMulIntegerToFloat", values, matrix.T, scale, scales[:, 0], zero, "", bias, domain=_FUSED)


def _quantise(matrix: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return the int8 matrix and its rows' scales. Each weight, and each sum of two neighbours, stays within ±128.

    Without VNNI, x86 adds the products of neighbours in 16 bits, which holds 255 × 128. This costs half a bit, where
    the usual cure of 7-bit weights costs a whole one, and ONNX Runtime's safe kernel half the speed.
    """
    alone, paired = (np.abs(each).max(axis=1, keepdims=True) for each in (matrix, matrix + np.roll(matrix, 1, axis=1)))
    scales = np.maximum(np.maximum(alone, paired), 1e-20) / 127  # [rows, 1]
    return np.rint(matrix / scales).astype(np.int8), scales
