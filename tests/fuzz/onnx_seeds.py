"""Small ONNX models, written without the onnx package, which tools/fuzz does not install."""

import math
import struct
from collections.abc import Iterator

Attribute = int | float | str | bytes | list[int] | list[float]
ML = {"Scaler", "Normalizer", "LinearClassifier", "FeatureVectorizer", "ArrayFeatureExtractor"}


def varint(value: int) -> bytes:
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, *values: int | float | str | bytes) -> bytes:
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        elif isinstance(value, float):
            encoded += varint(number << 3 | 5) + struct.pack("<f", value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, list):
        return field(1, name) + field(8 if isinstance(value[0], int) else 7, *value)
    return field(1, name) + field({float: 2, int: 3, str: 4, bytes: 6}[type(value)], value)


def node(text: str, **attributes: Attribute) -> bytes:
    """From "outputs = Operator inputs"."""
    outputs, (operator, *inputs) = (side.split() for side in text.split("="))
    listed = field(5, *(attribute(name, value) for name, value in attributes.items()))
    domain = field(7, "ai.onnx.ml") if operator in ML else b""
    return field(1, *inputs) + field(2, *outputs) + field(4, operator) + listed + domain


def weights(name: str, *shape: int) -> bytes:
    return field(1, *shape) + field(2, 1) + field(8, name) + field(9, b"\0\0\1?" * math.prod(shape))


def integers(name: str, *values: int) -> bytes:
    return field(1, len(values)) + field(2, 7) + field(8, name) + field(7, *values)


def graph(nodes: list[bytes], *stored: bytes) -> bytes:
    return field(1, *nodes) + field(5, *stored) + field(12, field(1, "y"))


def model(shape: list[int], nodes: list[bytes], *stored: bytes, opset: int = 18) -> bytes:
    tensor = field(1, 1) + field(2, field(1, *(field(1, size) for size in shape)))
    inputs = field(11, field(1, "x") + field(2, field(1, tensor)))
    return field(1, 8) + field(7, graph(nodes, *stored) + inputs) + field(8, field(2, opset))


def tables(rows: int) -> Iterator[bytes]:
    stored = [weights("w", 3, 2), weights("bias", 2), weights("c", 3), integers("i", 1)]
    stored += [integers("j", 0), integers("k", 0, -1, 1), integers("p", 0, 1, 0, 2)]
    for nodes in (
        [node("a = Sub x c"), node("b = Gemm a w bias", transB=0), node("y = Elu b", alpha=0.5)],
        [node("a = Sigmoid x"), node("b = Mul x a"), node("d = Pow b c"), node("y = PRelu d c")],
        [node("a = LayerNormalization x c c", axis=1), node("y = Softmax a", axis=1)],
        [node("a = BatchNormalization x c c c c"), node("y = ReduceProd a i", keepdims=1)],
        [node("a b = Split x", axis=1), node("y = Concat b a x", axis=1)],
        [node("a = Reshape x k"), node("b = Transpose a", perm=[0, 2, 1]), node("y = MatMul a b")],
        [
            node("a = Shape x"),
            node("b = Expand c a"),
            node("d = Less x b"),
            node("y = Where d x b"),
        ],
        [node("a = Unsqueeze x i"), node("b = Tile a k"), node("y = Squeeze a i")],
        [node("a = Pad x p", mode="reflect"), node("y = Slice a j i i i")],
        [node("a = ArgMax x", axis=1), node("b = Gather w a"), node("y = Flatten b", axis=1)],
        [node("a = Gather x k", axis=1), node("y = Einsum a w", equation="...i,ij->...j")],
        [
            node("a = Transpose x"),
            node("n = Unsqueeze i i"),
            node("b = GatherND a n"),
            node("d = ScatterND a n b"),
            node("y = Transpose d"),
        ],
        [
            node("s = Shape x", end=1),
            node("r = Range j s i"),
            node("n = Unsqueeze r i"),
            node("y = ScatterND x n x"),
        ],
        [node("s = Shape x"), node("n = Expand i s"), node("y = ScatterElements x n x", axis=1)],
        [node("a = CumSum x i", reverse=0), node("y = GroupNormalization a c c", num_groups=3)],
        [node("a = Cast x", to=7), node("b = Mod a i"), node("y = Clip b j i")],
        [node("a = Scaler x", offset=[1.0], scale=[2.0]), node("y = Normalizer a", norm="L2")],
        [node("y s = LinearClassifier x", classlabels_ints=[3, 4], coefficients=[1.0] * 6)],
        [node("y = If i", then_branch=graph([node("y = Abs x")]), else_branch=b"")],
    ):
        yield model([rows, 3], nodes, *stored)


def models() -> Iterator[bytes]:
    for rows in 0, 1, 2:
        yield from tables(rows)
    window: dict[str, Attribute] = {"pads": [1, 1, 1, 1], "strides": [1, 1], "dilations": [1, 1]}
    for pool in "MaxPool", "AveragePool":
        convolve = node("a = Conv x w b", group=1, **window)
        nodes = [convolve, node(f"y = {pool} a", kernel_shape=[2, 2], ceil_mode=0, **window)]
        yield model([0, 2, 3, 3], nodes, weights("w", 2, 2, 3, 3), weights("b", 2))
    yield model([0, 3], [node("y = Add x c", broadcast=1, axis=1)], weights("c", 3), opset=6)
    where = field(13, field(1, "location") + field(2, "data"), field(1, "offset") + field(2, "0"))
    external = field(1, 3, 2) + field(2, 1) + field(8, "w") + where + field(14, 1)
    yield model([0, 3], [node("y = MatMul x w")], external)
    body = node("b = Elu a") + field(5, field(1, "alpha") + field(21, "k"))
    function = field(1, "F") + field(4, "a") + field(5, "b") + field(7, body)
    yield model([3], [node("y = F x", k=2.0)]) + field(25, function)
