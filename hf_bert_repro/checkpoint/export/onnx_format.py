"""Write the few kinds of message in an ONNX file, with the field numbers of onnx.proto.

Importing the package `onnx` takes as long as all the rest of a short `predict`, and it copies each weight three times.
The tests check these files with it.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

Message = list[bytes | memoryview]  # the parts of a message, which are joined only once
Shape = Sequence[int | str]


class Type(IntEnum):
    FLOAT = 1
    UINT8 = 2
    INT8 = 3
    INT64 = 7
    BOOL = 9


_TYPES = {"float32": Type.FLOAT, "uint8": Type.UINT8, "int8": Type.INT8, "int64": Type.INT64}


@dataclass
class Node:
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: Mapping[str, "int | float | str | list[int] | Body"] = field(default_factory=dict)
    domain: str = ""


@dataclass
class Body:
    """A graph, or a branch of one. Its inputs are int64, and its outputs fp32."""

    name: str
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    inputs: dict[str, Shape] = field(default_factory=dict)
    outputs: dict[str, Shape | None] = field(default_factory=dict)


def serialised(body: Body, ir_version: int, opsets: Mapping[str, int]) -> bytes:
    imports = [(8, _message((1, domain), (2, version))) for domain, version in opsets.items()]
    return b"".join(_message((1, ir_version), (2, "hf_bert_repro"), (7, _body(body)), *imports))


def _body(body: Body) -> Message:
    return _message(
        *((1, _node(node)) for node in body.nodes),
        (2, body.name),
        *((5, _tensor(name, values)) for name, values in body.constants.items()),
        *((11, _value(name, Type.INT64, shape)) for name, shape in body.inputs.items()),
        *((12, _value(name, Type.FLOAT, shape)) for name, shape in body.outputs.items()),
    )


def _node(node: Node) -> Message:
    return _message(
        *((1, name) for name in node.inputs),
        *((2, name) for name in node.outputs),
        (3, node.outputs[0]),
        (4, node.kind),
        *((5, _attribute(name, value)) for name, value in node.attributes.items()),
        (7, node.domain),
    )


def _attribute(name: str, value: float | str | list[int] | Body) -> Message:
    """Return the attribute with its value, and then the number of the value's type."""
    match value:
        case int():
            return _message((1, name), (3, value), (20, 2))
        case float():
            return _message((1, name), (2, value), (20, 1))
        case str():
            return _message((1, name), (4, value), (20, 3))
        case Body():
            return _message((1, name), (6, _body(value)), (20, 5))
        case _:
            return _message((1, name), *((8, each) for each in value), (20, 7))


def _tensor(name: str, values: np.ndarray) -> Message:
    content = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data
    return _message(*((1, size) for size in values.shape), (2, _TYPES[values.dtype.name]), (8, name), (9, [content]))


def _value(name: str, kind: Type, shape: Shape | None) -> Message:
    axes = _message(*((1, _message((2 if isinstance(size, str) else 1, size))) for size in shape or ()))
    tensor = _message((1, kind)) if shape is None else _message((1, kind), (2, axes))
    return _message((1, name), (2, _message((1, tensor))))


def _message(*fields: tuple[int, float | str | Message]) -> Message:
    """Encode numbered fields in protobuf's wire format."""
    parts: Message = []
    for number, value in fields:
        if isinstance(value, int):
            parts.append(_varint(number << 3) + _varint(value % 2**64))
        elif isinstance(value, float):
            parts.append(_varint(number << 3 | 5) + struct.pack("<f", value))
        else:
            content: Message = [value.encode()] if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2) + _varint(sum(map(len, content))), *content]
    return parts


def _varint(number: int) -> bytes:
    groups = bytearray()
    while number > 127:
        groups.append(number & 127 | 128)
        number >>= 7
    return bytes([*groups, number])
