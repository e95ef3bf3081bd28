"""The kinds of case, by family. Each draws a graph and gives its outputs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from .draw import Draw

Kind = Callable[[Draw], str | list[str]]
KINDS: dict[str, Kind] = {}


def family(name: str) -> Callable[[Kind], Kind]:
    return lambda kind: KINDS.setdefault(f"{name}/{kind.__name__}", kind)


def _any_dims(g: Draw) -> list[int]:
    return g.rows() if g.chance(0.5) else g.image()


def _any_type(g: Draw, dims: list[int]) -> str:
    """For the ops that only move or compare their elements."""
    if g.chance(0.75):
        return g.input(dims)
    return g.given(g.numbers.integers(0, 120, dims).astype(g.pick(np.uint8, np.int32, np.int64)))


def _keys(g: Draw, dims: list[int]) -> str:
    return g.input(dims) if g.chance(0.8) else g.given(g.numbers.integers(0, 1 << 20, dims, g.pick(np.int32, np.int64)))


@family("elementwise")
def unary(g: Draw) -> str:
    g.without_doubles()
    return g.op(
        g.pick("Relu", "Sigmoid", "Tanh", "Exp", "Erf", "Gelu", "Softplus", "Sin", "Elu"), g.input(_any_dims(g))
    )


@family("elementwise")
def broadcast(g: Draw) -> str:
    dims = _any_dims(g)
    other = g.input([g.pick(1, it) for it in dims])
    return g.activated(g.op(g.pick("Add", "Mul", "Sub", "Max"), g.input(dims), other))


@family("elementwise")
def masked(g: Draw) -> str:
    dims = _any_dims(g)
    x = g.input(dims)
    return g.op("Where", g.op("Less", x, g.input(dims[-1:])), x, g.constant(-1, g.type))


@family("elementwise")
def power(g: Draw) -> str:
    return g.op("Pow", g.op("Abs", g.input(_any_dims(g))), g.constant(g.pick(0.3, 0.5, 2, 3), g.type))


@family("elementwise")
def cast(g: Draw) -> str:
    x = g.given(g.numbers.integers(0, 120, _any_dims(g)).astype(g.pick(np.uint8, np.int32, np.int64, np.float16)))
    return g.op("Cast", x, to=g.pick(TensorProto.FLOAT, TensorProto.INT32))


@family("reduce")
def rows(g: Draw) -> str:
    op = g.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceLogSumExp")
    return g.op(op, g.input(g.rows()), g.constant([g.pick(0, 1, 1)]))


@family("reduce")
def axes(g: Draw) -> str:
    dims = g.image()
    chosen = [axis for axis in range(len(dims)) if g.chance(0.5)] or [1]
    return g.op(g.pick("ReduceSum", "ReduceMean", "ReduceMin"), g.features(dims), g.constant(chosen))


@family("reduce")
def whole(g: Draw) -> str:
    return g.op(g.pick("ReduceMean", "ReduceMax"), g.op("Abs", g.input(_any_dims(g))))


@family("reduce")
def argmax(g: Draw) -> str:
    g.without_doubles()
    return g.op(g.pick("ArgMax", "ArgMin"), g.input(_any_dims(g)), axis=g.pick(1, -1))


@family("norm")
def softmax(g: Draw) -> str:
    return g.op(g.pick("Softmax", "LogSoftmax"), g.input(_any_dims(g)), axis=g.pick(1, -1))


@family("norm")
def layer(g: Draw) -> str:
    dims = g.rows()
    x = g.op("Add", g.input(dims), g.input(dims)) if g.chance(0.5) else g.input(dims)
    return g.op("LayerNormalization", x, g.weights(dims[1:]), g.weights(dims[1:]))


@family("norm")
def instance(g: Draw) -> str:
    g.without_doubles()
    dims = g.image()
    return g.activated(g.op("InstanceNormalization", g.features(dims), g.weights(dims[1:2]), g.weights(dims[1:2])))


@family("norm")
def group(g: Draw) -> str:
    g.without_doubles()
    dims = g.image(channels=g.pick(32, 64, 96, 320))
    scales = g.weights(dims[1:2]), g.weights(dims[1:2])
    return g.activated(g.op("GroupNormalization", g.features(dims), *scales, num_groups=g.pick(1, 8, 32)))


@family("norm")
def batch(g: Draw) -> str:
    dims = g.image()
    statistics = [g.weights(dims[1:2]) for _ in range(3)] + [g.constant(g.numbers.uniform(1, 2, dims[1]), g.type)]
    return g.activated(g.op("BatchNormalization", g.features(dims), *statistics))


def _window(g: Draw, rank: int, *lengths: int) -> dict[str, Any]:
    length = g.pick(*lengths)
    pads = [g.pick(0, (length - 1) // 2, (length - 1) // 2)] * 2 * rank
    return {"kernel_shape": [length] * rank, "strides": [g.pick(1, 2)] * rank, "pads": pads}


@family("pool")
def maximum(g: Draw) -> str:
    dims = g.image()
    return g.op("MaxPool", g.features(dims), **_window(g, len(dims) - 2, 2, 3, 3, 5))


@family("pool")
def average(g: Draw) -> str:
    g.without_doubles()
    dims = g.image()
    window = _window(g, len(dims) - 2, 2, 3, 3, 5)
    return g.op("AveragePool", g.features(dims), count_include_pad=g.pick(0, 1), **window)


@family("pool")
def squeeze_excite(g: Draw) -> str:
    g.without_doubles()
    x = g.features(g.image())
    return g.op("Mul", x, g.op("Sigmoid", g.op("GlobalAveragePool", x)))


def _convolve(g: Draw, channels: int, filters: int, groups: int, *lengths: int) -> str:
    g.without_doubles()
    rank = g.pick(1, 2, 2, 2, 3)
    window = _window(g, rank, *(it for it in lengths if it**rank <= 49))
    terms = channels // groups * math.prod(window["kernel_shape"])
    most = min(1.5e8 * channels / (terms * filters), 2e6 * channels / max(channels, filters))
    x = g.features(g.image(rank, channels, most / 10, most))
    weights = g.weights([filters, channels // groups, *window["kernel_shape"]], terms)
    return g.activated(g.op("Conv", x, weights, g.weights([filters]), group=groups, **window))


@family("convolution")
def dense(g: Draw) -> str:
    return _convolve(g, g.pick(3, 24, 37, 64, 128), g.pick(32, 48, 64, 128), 1, 1, 3, 3, 5)


@family("convolution")
def narrow(g: Draw) -> str:
    return _convolve(g, g.pick(1, 3, 8, 16, 32), g.pick(1, 3, 8, 16), 1, 3, 3, 7)


@family("convolution")
def depthwise(g: Draw) -> str:
    channels = g.pick(24, 32, 37, 96, 144)
    return _convolve(g, channels, channels, channels, 3, 3, 5, 7)


@family("convolution")
def grouped(g: Draw) -> str:
    groups, width = g.pick((2, 32), (4, 24), (8, 16), (16, 8), (32, 4))
    return _convolve(g, groups * width, groups * width, groups, 1, 3, 3)


@family("convolution")
def transposed(g: Draw) -> str:
    g.without_doubles()
    rank, channels, filters = g.pick(1, 2, 2, 3), g.pick(16, 32, 64, 128), g.pick(3, 16, 32, 64)
    length, stride = g.pick((2, 2), (3, 2), (4, 2), (16, 8) if rank == 1 else (2, 2))
    most = min(1.5e8 / (length**rank * filters), 2e6 * channels / (filters * stride**rank))
    x = g.features(g.image(rank, channels, most / 10, most))
    weights = g.weights([channels, filters, *[length] * rank], channels)
    pads = [(length - stride + 1) // 2] * 2 * rank
    return g.activated(g.op("ConvTranspose", x, weights, strides=[stride] * rank, pads=pads))


@family("product")
def linear(g: Draw) -> str:
    depth, columns = g.pick(17, 64, 384, 768, 1000), g.pick(1, 10, 64, 257, 768, 2048)
    x = g.input([max(g.elements(1e6, 2e8) // (depth * max(columns, 100)), 1), depth])
    return g.activated(g.op("Add", g.op("MatMul", x, g.weights([depth, columns], depth)), g.weights([columns])))


@family("product")
def batched(g: Draw) -> str:
    height, depth, width = g.pick((3, 3, 3), (4, 4, 1), (1, 64, 500), (49, 32, 49), (197, 64, 197), (128, 128, 64))
    count = max(g.elements() // max(height * width, height * depth, depth * width), 1)
    if g.chance(0.5):
        return g.op("MatMul", g.input([count, height, depth]), g.input([count, depth, width]))
    return g.op("Einsum", g.input([count, height, depth]), g.input([count, width, depth]), equation="bik,bjk->bij")


@family("product")
def attention(g: Draw) -> str:
    tokens, width = g.pick(49, 77, 197, 256), g.pick(32, 40, 64, 128)
    query, key, value = (g.input([count, tokens, width]) for count in [max(g.elements() // tokens**2, 1)] * 3)
    scores = g.op("Mul", g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1])), g.constant(width**-0.5, g.type))
    return g.op("MatMul", g.op("Softmax", scores, axis=-1), value)


@family("layout")
def transpose(g: Draw) -> str:
    dims = _any_dims(g)
    order = g.numbers.permutation(len(dims)).tolist()
    return g.op("Transpose", _any_type(g, dims), perm=order[::-1] if order == sorted(order) else order)


@family("layout")
def concat(g: Draw) -> str:
    dims, axis = g.image(most=6e5), g.pick(1, -1)
    return g.op("Concat", *(g.input(dims) for _ in range(g.pick(2, 3, 5))), axis=axis)


@family("layout")
def strided_slice(g: Draw) -> str:
    dims = _any_dims(g)
    axis, step = g.pick(1, len(dims) - 1), g.pick(1, 2, 2, 3)
    return g.op("Slice", _any_type(g, dims), *(g.constant([it]) for it in (1, dims[axis], axis, step)))


@family("layout")
def pad(g: Draw) -> str:
    dims = g.image()
    amounts = [0, 0, *[g.pick(1, 3)] * (len(dims) - 2)] * 2
    return g.op("Pad", g.features(dims), g.constant(amounts), mode=g.pick("constant", "reflect", "edge"))


@family("layout")
def tile(g: Draw) -> str:
    dims = g.rows(3e4, 3e5)
    return g.op("Tile", _any_type(g, dims), g.constant([g.pick(1, 2), g.pick(2, 3)]))


@family("layout")
def pixel_shuffle(g: Draw) -> str:
    block = g.pick(2, 2, 3, 4)
    return g.op("DepthToSpace", g.features(g.image(2, block**2 * g.pick(3, 16))), blocksize=block, mode="CRD")


@family("gather")
def along_axis(g: Draw) -> str:
    dims, axis = g.rows(), g.pick(0, 0, 1)
    return g.op("Gather", _any_type(g, dims), g.given(g.numbers.integers(0, dims[axis], dims[axis])), axis=axis)


@family("gather")
def elements(g: Draw) -> str:
    dims, axis = g.rows(most=1e6), g.pick(0, 1)
    return g.op("GatherElements", _any_type(g, dims), g.given(g.numbers.integers(0, dims[axis], dims)), axis=axis)


@family("gather")
def points(g: Draw) -> str:
    width = g.pick(1, 3, 64)
    where = g.given(g.numbers.integers(0, 100, [max(g.elements(5e4, 5e5) // width, 1), 2]))
    return g.op("GatherND", _any_type(g, [100, 100, width]), where)


@family("scatter")
def edges(g: Draw) -> str:
    """The sum over a graph's edges, with its indices expanded in the graph or by the caller."""
    g.type = np.dtype(np.float32)
    width = g.pick(1, 16, 64, 100)
    count = max(g.elements(most=1e6) // width, 1)
    nodes = max(count // g.pick(2, 10, 50), 1)
    data, targets = g.input([nodes, width]), g.numbers.integers(0, nodes, [count, 1])
    if g.chance(0.5):
        where = g.op("Expand", g.given(targets), g.constant([1, width]))
    else:
        where = g.given(targets.repeat(width, 1))
    return g.op("ScatterElements", data, where, g.input([count, width]), reduction=g.pick("add", "add", "max"))


@family("scatter")
def into_rows(g: Draw) -> str:
    count, length = g.rows(most=1e6)
    chosen = g.numbers.random([count, length], np.float32).argsort(1)[:, : max(length // g.pick(1, 8, 100), 1)]
    return g.op("ScatterElements", g.input([count, length]), g.given(chosen), g.input(chosen.shape), axis=1)


@family("scatter")
def slices(g: Draw) -> str:
    count, length = g.rows()
    chosen = g.numbers.permutation(count)[: max(count // g.pick(1, 4, 100), 1), None]
    return g.op("ScatterND", g.input([count, length]), g.given(chosen), g.input([len(chosen), length]))


@family("ordering")
def top_k(g: Draw) -> list[str]:
    dims, axis = g.rows(most=1e6), g.pick(0, 1, 1, 1)
    k = min(g.pick(1, 2, 5, 50, 300), dims[axis])
    return g.ops("TopK", [_keys(g, dims), g.constant([k])], 2, axis=axis, largest=g.pick(0, 1, 1))


@family("ordering")
def sort(g: Draw) -> list[str]:
    dims = g.rows(3e4, 3e5)
    return g.ops("TopK", [_keys(g, dims), g.constant(dims[1:])], 2, largest=g.pick(0, 1))


@family("ordering")
def cumsum(g: Draw) -> str:
    g.type = np.dtype(g.pick(np.float32, np.float32, np.int64))
    return g.op("CumSum", g.given(g.numbers.integers(0, 4, g.rows()).astype(g.type)), g.constant(g.pick(0, 1, 1)))


def _boxes(g: Draw, count: int, side: float) -> Any:
    corners = g.numbers.uniform(0, 0.8 * side, [count, 2])
    return np.concatenate([corners, corners + g.numbers.uniform(0.02 * side, 0.2 * side, [count, 2])], 1, dtype="f")


@family("selection")
def suppress(g: Draw) -> str:
    """A detector's scores: most are low, and a few classes are busy."""
    classes = g.pick(1, 20, 80)
    count = max(g.elements(2e3, 2e4), 4)
    busy = g.numbers.random([classes, 1]) < 0.1
    busy[0] = True
    scores = g.numbers.random([1, classes, count]) ** g.pick(4, 40) * np.where(busy, 1, 0.3)
    limits = g.constant([g.pick(20, 100, 300, count)]), g.constant([0.5], "f"), g.constant([g.pick(0.25, 0.5)], "f")
    return g.op("NonMaxSuppression", g.given(_boxes(g, count, 640)[None]), g.given(scores.astype("f")), *limits)


@family("selection")
def nonzero(g: Draw) -> str:
    return g.op("NonZero", g.op("Less", g.input(g.rows(most=1e6)), g.constant(g.pick(-2, 0), g.type)))


@family("selection")
def unique(g: Draw) -> list[str]:
    return g.ops("Unique", [g.given(g.numbers.integers(0, g.pick(100, 50000), g.elements(1e4, 1e5)))], 1)


def _resize(g: Draw, mode: str, rank: int, **attributes: Any) -> str:
    g.without_doubles()
    factor = g.pick(0.5, 1.5, 2, 2, 4)
    dims = g.image(rank, least=1e5 / max(factor**rank, 1), most=2e6 / max(factor**rank, 1))
    scales = g.constant([1, 1, *[factor] * rank], "f")
    return g.op(
        "Resize", g.features([*dims[:2], *(it + it % 2 for it in dims[2:])]), "", scales, mode=mode, **attributes
    )


@family("sampling")
def nearest(g: Draw) -> str:
    return _resize(g, "nearest", g.pick(1, 2, 2, 3), coordinate_transformation_mode="asymmetric", nearest_mode="floor")


@family("sampling")
def interpolate(g: Draw) -> str:
    mode, rank = g.pick(("linear", 2), ("linear", 2), ("linear", 3), ("cubic", 2))
    return _resize(g, mode, rank, coordinate_transformation_mode=g.pick("half_pixel", "align_corners"))


@family("sampling")
def grid(g: Draw) -> str:
    g.without_doubles()
    dims = g.image(2, most=6e5)
    places = g.given(g.numbers.uniform(-1, 1, [dims[0], *dims[2:], 2]).astype(g.type))
    mode, padding = g.pick("linear", "linear", "cubic"), g.pick("zeros", "border")
    return g.op("GridSample", g.features(dims), places, mode=mode, padding_mode=padding, align_corners=g.pick(0, 1))


@family("sampling")
def regions(g: Draw) -> str:
    g.type = np.dtype(np.float32)
    channels, side, bins = g.pick(32, 256), g.pick(25, 50), g.pick(7, 14)
    count = max(g.elements(most=6e5) // (channels * bins**2), 1)
    inputs = g.features([1, channels, side, side]), g.given(_boxes(g, count, side)), g.given(np.zeros(count, np.int64))
    return g.op("RoiAlign", *inputs, output_height=bins, output_width=bins, sampling_ratio=g.pick(0, 2, 2))


@family("signal")
def dft(g: Draw) -> str:
    g.type = np.dtype(np.float32)
    length, parts = g.pick(16, 64, 256, 400, 1024, 4096, 16384), g.pick(1, 2)
    x = g.input([max(g.elements(2e4, 2e5) // length, 1), length, parts])
    return g.op("DFT", x, **({"onesided": g.pick(0, 1)} if parts == 1 else {"inverse": g.pick(0, 1)}))


@family("signal")
def stft(g: Draw) -> str:
    g.type = np.dtype(np.float32)
    length, step = g.pick((400, 160), (512, 128), (1024, 256), (2048, 512))
    x = g.input([g.pick(1, 2), length + g.elements(1e4, 6e4), 1])
    return g.op("STFT", x, g.constant(step), g.constant(np.hanning(length), g.type))


@family("recurrent")
def cells(g: Draw) -> str:
    g.without_doubles()
    (op, gates, attributes), width = (
        g.pick(("LSTM", 4, {}), ("GRU", 3, {"linear_before_reset": 1})),
        g.pick(32, 128, 256),
    )
    x = g.input([max(g.elements(20, 100), 2), g.pick(1, 1, 8), width])
    return g.op(
        op, x, *(g.weights([1, gates * width, width], width) for _ in range(2)), hidden_size=width, **attributes
    )
