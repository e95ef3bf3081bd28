"""ONNX graphs of the published sizes with seeded weights, written node by node, which is quicker than an export.

The transformers have a few of their layers. Those that are published in float32 are so here, and the others in half.
"""

import functools
import math
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

OPSET = 23
# A prime, so that rows of weights which repeat the pool all differ.
POOL = 4_000_037


@functools.cache
def _pool(dtype: Any, deviation: float, mean: float) -> Any:
    return (_normal() * deviation + mean).astype(dtype)


@functools.cache
def _normal() -> Any:
    return np.random.default_rng(0).standard_normal(POOL, np.float32)


class Graph:
    """A value is its name."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        self.inputs: dict[str, tuple[int, ...]] = {}
        self.random = np.random.default_rng(1)
        self._model = helper.make_model(
            helper.make_graph([], "seeded", [], []),
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)],
        )

    def input(self, name: str, *sizes: int) -> str:
        self.inputs[name] = sizes
        self._model.graph.input.append(helper.make_tensor_value_info(name, self._element_type(), sizes))
        return name

    def constant(self, values: Any) -> str:
        name = f"constant{len(self._model.graph.initializer)}"
        self._model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def seeded(self, sizes: tuple[int, ...], deviation: float, mean: float = 0) -> str:
        start, count = int(self.random.integers(POOL)), math.prod(sizes)
        return self.constant(np.resize(_pool(self.dtype, deviation, mean), start + count)[start:].reshape(sizes))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}{len(self._model.graph.node)}"
        self._model.graph.node.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def reshape(self, x: str, *sizes: int) -> str:
        return self.op("Reshape", x, self.constant(np.array(sizes, np.int64)))

    def linear(self, x: str, depth: int, columns: int, has_bias: bool = True) -> str:
        y = self.op("MatMul", x, self.seeded((depth, columns), depth**-0.5))
        return self.op("Add", y, self.seeded((columns,), 0.1)) if has_bias else y

    def convolution(
        self, x: str, channels: int, filters: int, window: int, stride: int = 1, group: int = 1, gain: float = 2
    ) -> str:
        """With its batch norm folded in. `gain` is the variance of a result over the mean square of an input."""
        sizes = (filters, channels // group, window, window)
        weights, bias = self.seeded(sizes, (gain / math.prod(sizes[1:])) ** 0.5), self.seeded((filters,), 0.1)
        border = 0 if window == stride else window // 2
        return self.op("Conv", x, weights, bias, strides=[stride] * 2, pads=[border] * 4, group=group)

    def layer_norm(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, self.seeded((width,), 0.1, 1), self.seeded((width,), 0.1))

    def rms_norm(self, x: str, width: int) -> str:
        return self.op("RMSNormalization", x, self.seeded((width,), 0.1, 1))

    def finish(self, result: str) -> bytes:
        self._model.graph.output.append(helper.make_tensor_value_info(result, self._element_type(), None))
        serialized: bytes = self._model.SerializeToString()
        self._model.Clear()
        return serialized

    def _element_type(self) -> int:
        return int(helper.np_dtype_to_tensor_dtype(self.dtype))


Built = tuple[Graph, str]


def _classify(g: Graph, x: str, channels: int) -> Built:
    return g, g.linear(g.op("Flatten", g.op("GlobalAveragePool", x)), channels, 1000)


def resnet50(batch: int, groups: int, tiny: bool) -> Built:
    """With 32 groups it is ResNeXt-50."""
    g = Graph(np.float32)
    x = g.input("image", *((2, 3, 32, 32) if tiny else (batch, 3, 224, 224)))
    x = g.op("Relu", g.convolution(x, 3, 64, 7, 2))
    x, channels = g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for width, blocks in ((16, 2), (32, 1)) if tiny else ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and channels > width else 1
            inner = width if groups == 1 else 2 * width
            y = g.op("Relu", g.convolution(x, channels, inner, 1))
            y = g.op("Relu", g.convolution(y, inner, inner, 3, stride, groups))
            y = g.convolution(y, inner, 4 * width, 1, gain=0.25)
            shortcut = g.convolution(x, channels, 4 * width, 1, stride, gain=1) if block == 0 else x
            x, channels = g.op("Relu", g.op("Add", y, shortcut)), 4 * width
    return _classify(g, x, channels)


def mobilenet_v2(batch: int, tiny: bool) -> Built:
    g = Graph(np.float32)
    limits = [g.constant(np.float32(each)) for each in (0, 6)]
    x = g.input("image", *((2, 3, 32, 32) if tiny else (batch, 3, 224, 224)))
    x, channels = g.op("Clip", g.convolution(x, 3, 32, 3, 2), *limits), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expansion, filters, blocks, stride in stages[:2] if tiny else stages:
        for block in range(blocks):
            inner = expansion * channels
            y = g.op("Clip", g.convolution(x, channels, inner, 1), *limits) if expansion > 1 else x
            y = g.op("Clip", g.convolution(y, inner, inner, 3, stride if block == 0 else 1, inner), *limits)
            y = g.convolution(y, inner, filters, 1, gain=0.25 if block > 0 else 1)
            x, channels = g.op("Add", x, y) if block > 0 else y, filters
    return _classify(g, g.op("Clip", g.convolution(x, channels, 1280, 1), *limits), 1280)


def _attention(g: Graph, x: str, width: int) -> str:
    heads = width // 64
    mixed = g.op("Attention", *(g.linear(x, width, width) for _ in "qkv"), q_num_heads=heads, kv_num_heads=heads)
    return g.linear(mixed, width, width)


def _feed_forward(g: Graph, x: str, width: int, approximate: str = "none") -> str:
    return g.linear(g.op("Gelu", g.linear(x, width, 4 * width), approximate=approximate), 4 * width, width)


def bert_large(batch: int, tiny: bool) -> Built:
    """Four layers, on 384 tokens."""
    g, width = Graph(np.float32), 64 if tiny else 1024
    x = g.layer_norm(g.input("embedded", *((32, 32) if tiny else (batch, 384)), width), width)
    for _ in range(4):
        x = g.layer_norm(g.op("Add", x, _attention(g, x, width)), width)
        x = g.layer_norm(g.op("Add", x, _feed_forward(g, x, width)), width)
    return g, x


def vit_large(batch: int, tiny: bool) -> Built:
    """The patches and four layers. The class token is the result."""
    g = Graph(np.float32)
    batch, side, width = (128, 32, 64) if tiny else (batch, 224, 1024)
    x = g.convolution(g.input("image", batch, 3, side, side), 3, width, 16, 16, gain=1)
    x = g.op("Transpose", g.reshape(x, batch, width, -1), perm=[0, 2, 1])
    token = g.op("Expand", g.seeded((1, 1, width), 1), g.constant(np.array([batch, 1, width])))
    x = g.op("Add", g.op("Concat", token, x, axis=1), g.seeded((1, (side // 16) ** 2 + 1, width), 0.1))
    for _ in range(4):
        x = g.op("Add", x, _attention(g, g.layer_norm(x, width), width))
        x = g.op("Add", x, _feed_forward(g, g.layer_norm(x, width), width))
    return g, g.op("Gather", g.layer_norm(x, width), g.constant(np.int64(0)), axis=1)


def _rotary_tables(g: Graph, tokens: int, head: int) -> list[str]:
    angles = np.arange(tokens)[None, :, None] * 1e4 ** (-np.arange(0, head, 2) / head)
    return [g.constant(function(angles).astype(g.dtype)) for function in (np.cos, np.sin)]


def _gated(g: Graph, gate: str, up: str) -> str:
    return g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up)


def prompt_8b(tokens: int, tiny: bool) -> Built:
    """Two layers of Llama-3-8B."""
    g = Graph(np.float16)
    tokens, width, inner, head = (8, 128, 192, 16) if tiny else (tokens, 4096, 14336, 128)
    x, tables = g.input("embedded", 1, tokens, width), _rotary_tables(g, tokens, head)
    heads = {"q_num_heads": width // head, "kv_num_heads": width // head // 4}
    for _ in range(2):
        y = g.rms_norm(x, width)
        q, k, v = (g.linear(y, width, columns, False) for columns in (width, width // 4, width // 4))
        q, k = (g.op("RotaryEmbedding", it, *tables, num_heads=n) for it, n in zip((q, k), heads.values(), strict=True))
        x = g.op("Add", x, g.linear(g.op("Attention", q, k, v, is_causal=1, **heads), width, width, False))
        y = g.rms_norm(x, width)
        y = _gated(g, g.linear(y, width, inner, False), g.linear(y, width, inner, False))
        x = g.op("Add", x, g.linear(y, inner, width, False))
    return g, x


def attention(head: int, tokens: int, is_causal: bool, tiny: bool) -> Built:
    """16,384 tokens of width 4,096, with a quarter as many heads of keys. The operands are inputs."""
    g = Graph(np.float16)
    batch, tokens, heads = (1, 8, 4) if tiny else (16384 // tokens, tokens, 4096 // head)
    operands = [
        g.input(name, batch, tokens, count * head)
        for name, count in zip("qkv", (heads, heads // 4, heads // 4), strict=True)
    ]
    return g, g.op("Attention", *operands, q_num_heads=heads, kv_num_heads=heads // 4, is_causal=int(is_causal))


def flux(tokens: int, tiny: bool) -> Built:
    """Two of Flux's single-stream blocks. Their shifts, scales and gates are inputs."""
    g = Graph(np.float16)
    tokens, width, head = (8, 64, 16) if tiny else (tokens, 3072, 128)
    x, tables, heads = g.input("hidden", 1, tokens, width), _rotary_tables(g, tokens, head), width // head
    shift, scale, gate = (g.input(name, 1, 1, width) for name in ("shift", "scale", "gate"))
    ones = g.constant(np.ones(width, g.dtype))

    def rotated(y: str) -> str:
        y = g.reshape(g.rms_norm(g.reshape(y, 1, tokens, heads, head), head), 1, tokens, width)
        return g.op("RotaryEmbedding", y, *tables, num_heads=heads, interleaved=1)

    for _ in range(2):
        y = g.op("Add", g.op("Mul", g.op("LayerNormalization", x, ones), g.op("Add", scale, ones)), shift)
        q, k, v = (g.linear(y, width, width) for _ in "qkv")
        mixed = g.op("Attention", rotated(q), rotated(k), v, q_num_heads=heads, kv_num_heads=heads)
        y = g.op("Concat", mixed, g.op("Gelu", g.linear(y, width, 4 * width), approximate="tanh"), axis=2)
        x = g.op("Add", x, g.op("Mul", gate, g.linear(y, 5 * width, width)))
    return g, x


def projections_8b(rows: int, group: int, is_packed: bool, tiny: bool) -> Built:
    """The products of a layer of Llama-3-8B, with a sum in the place of its attention.

    The weights are 4-bit codes with a scale and a zero point for each `group`, or else the same values in half.
    """
    g = Graph(np.float16)
    rows, width, inner = (min(rows, 20), 128, 256) if tiny else (rows, 4096, 14336)
    pool = g.random.integers(256, size=POOL, dtype=np.uint8)

    def linear(x: str, depth: int, columns: int) -> str:
        groups = depth // group
        pairs = np.resize(np.roll(pool, g.random.integers(POOL)), (columns, groups, group // 2))
        scales = (g.random.uniform(0.1, 0.3, (columns, groups)) * depth**-0.5).astype(g.dtype)
        zeros = g.random.integers(7, 9, (columns, groups + groups % 2), dtype=np.uint8)
        if is_packed:
            constants = map(g.constant, (pairs, scales, zeros[:, ::2] | zeros[:, 1::2] << 4))
            return g.op("MatMulNBits", x, *constants, domain="com.microsoft", K=depth, N=columns, block_size=group)
        codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(columns, groups, group)
        values = (codes - zeros[:, :groups, None].astype(np.float32)) * scales[..., None].astype(np.float32)
        return g.op("Gemm", x, g.constant(values.astype(g.dtype).reshape(columns, depth)), transB=1)

    x = g.input("x", rows, width)
    qkv = g.reshape(linear(x, width, width * 3 // 2), rows, 6, width // 4)
    parts = [g.op("Slice", qkv, *(g.constant(np.array([it])) for it in (at, at + 4, 1))) for at in (0, 2)]
    y = g.op("Add", x, linear(g.reshape(g.op("Add", *parts), rows, width), width, width))
    return g, g.op("Add", y, linear(_gated(g, linear(y, width, inner), linear(y, width, inner)), inner, width))
