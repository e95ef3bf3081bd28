"""ATen's ops that only move elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native
from .._builder import Dim, Instruction
from .._native import Error, Expr
from ._lowering import INT64, Graph, inverse, lowers
from ._storage import layout, strided_base


@lowers("view.default", "_unsafe_view", "reshape", "squeeze", "unsqueeze", "view_copy.default")
def _reshape(g: Graph, x: Instruction, *_: object) -> Instruction:
    return g.reshape(x, g.dims)


@lowers("view.dtype")
def _view_as_type(g: Graph, x: Instruction, _: object) -> Instruction:
    """Between types of two widths, the last dimension holds the narrow parts of a wide element, the lowest first."""
    narrow, wide = sorted([x.dtype.itemsize, g.dtype.itemsize])
    if narrow == wide:
        return g.add("bit_cast", x, target_type=g.dtype)
    part, whole = np.dtype(f"u{narrow}"), np.dtype(f"u{wide}")
    shifts = g.module.add_literal(np.arange(0, 8 * wide, 8 * narrow, dtype=whole))
    if x.dtype.itemsize == wide:
        bits = g.reshape(g.add("bit_cast", x, target_type=whole), [*x.dims, 1])
        parts = g.convert(g.apply("shift_right", bits, shifts), part)
        return g.reshape(g.add("bit_cast", parts, target_type=g.dtype), [*x.dims[:-1], x.dims[-1] * (wide // narrow)])
    dims = [*x.dims[:-1], x.dims[-1] // (wide // narrow)]
    parts = g.reshape(g.convert(g.add("bit_cast", x, target_type=part), whole), [*dims, wide // narrow])
    bits = g.add("reduce_sum", g.apply("shift_left", parts, shifts), axes=[-1])
    return g.reshape(g.add("bit_cast", bits, target_type=g.dtype), dims)


def _places(g: Graph, dims: Sequence[Dim], strides: Sequence[Dim], offset: Dim) -> Instruction:
    positions = g.tensor(offset, INT64)
    for axis, stride in enumerate(strides):
        positions = g.apply("add", positions, g.apply("mul", g.positions(dims, axis), stride))
    return positions


@lowers("as_strided")
def _as_strided(
    g: Graph, _: object, dims: Sequence[Dim], strides: Sequence[Dim], offset: Dim | None = None
) -> Instruction:
    """The strides count elements of PyTorch's memory, which is that of the tensor behind all views."""
    base = strided_base(g.node)
    if base.meta["val"].is_complex():
        raise Error("it reads the memory of complex numbers")
    memory = g.flatten(g.transpose(g.values[base], layout(base)))
    if memory.dtype.itemsize < g.dtype.itemsize:
        raise Error("it reads memory of a narrower type")
    if memory.dtype != g.dtype:
        memory = _view_as_type(g, memory, None)
    if offset is None:
        whole = base.meta["val"]
        start = whole.storage_offset() * (whole.element_size() // g.example.element_size())
        offset = g.sizes.dim(g.example.storage_offset() - start)
    return g.add("gather", memory, _places(g, dims, strides, offset), axis=0)


@lowers("as_strided_scatter")
def _as_strided_scatter(
    g: Graph, x: Instruction, part: Instruction, dims: Sequence[Dim], strides: Sequence[Dim], offset: Dim | None = None
) -> Instruction:
    base = strided_base(g.node, offset_at=4)
    if base is not g.node.args[0]:
        raise Error("it writes the memory behind a view")
    order = layout(base)
    memory = g.transpose(x, order)
    places = g.flatten(g.broadcast(_places(g, dims, strides, offset or 0), dims))
    written = g.add("scatter_elements", g.flatten(memory), places, g.flatten(g.convert(part, x.dtype)), axis=0)
    return g.transpose(g.reshape(written, memory.dims), inverse(order))


@lowers("expand")
def _expand(g: Graph, x: Instruction, *_: object, **__: object) -> Instruction:
    return g.broadcast(x, g.dims)


@lowers("prims.broadcast_in_dim")
def _broadcast_in_dim(g: Graph, x: Instruction, _: object, places: Sequence[int]) -> Instruction:
    placed = dict(zip(places, x.dims, strict=True))
    return g.broadcast(g.reshape(x, [placed.get(axis, 1) for axis in range(len(g.dims))]), g.dims)


@lowers("permute")
def _permute(g: Graph, x: Instruction, order: Sequence[int]) -> Instruction:
    return g.transpose(x, [axis % len(order) for axis in order])


def _bound(index: Dim, length: Dim) -> Dim:
    """An end of a slice, as a position from 0 to the length."""
    if isinstance(index, Expr):
        negative = _native.minimum(_native.maximum(-index, 0), 1)
        return _native.minimum(_native.maximum(index + negative * length, 0), length)
    index = max(-_native.largest_size, min(index, _native.largest_size))
    return _native.maximum(length + index, 0) if index < 0 else _native.minimum(index, length)


def _part(g: Graph, x: Instruction, axis: int, start: Dim, length: Dim, step: Dim = 1) -> Instruction:
    if start == 0 and step == 1 and length == x.dims[axis]:
        return x
    return g.add("slice", x, axes=[axis], starts=[start], ends=[start + length * step], steps=[step])


@lowers("slice.Tensor")
def _slice(
    g: Graph, x: Instruction, dim: int = 0, start: Dim | None = None, end: Dim | None = None, step: Dim = 1
) -> Instruction:
    return _part(g, x, dim, _bound(start or 0, x.dims[dim]), g.dims[dim], step)


@lowers("select.int")
def _select(g: Graph, x: Instruction, dim: int, index: Dim) -> Instruction:
    return _part(g, x, dim, _bound(index, x.dims[dim]), 1)


@lowers("split_with_sizes", "split.Tensor")
def _split(g: Graph, x: Instruction, _: object, dim: int = 0) -> list[Instruction]:
    parts: list[Instruction] = []
    start: Dim = 0
    for example in g.node.meta["val"]:
        length = g.sizes.dim(example.shape[dim])
        parts.append(_part(g, x, dim, start, length))
        start += length
    return parts


@lowers("cat")
def _cat(g: Graph, tensors: Sequence[Instruction], dim: int = 0) -> Instruction:
    # PyTorch lets a tensor of the shape [0] join any others.
    parts = [g.convert(x, g.dtype) for x in tensors if x.dims != [0]] or [tensors[0]]
    return parts[0] if len(parts) == 1 else g.add("concat", *parts, axis=dim)


@lowers("repeat")
def _repeat(g: Graph, x: Instruction, counts: Sequence[Dim]) -> Instruction:
    dims = [1] * (len(counts) - len(x.dims)) + x.dims
    spread = g.reshape(x, [size for dim in dims for size in (1, dim)])
    return g.broadcast(spread, [size for pair in zip(counts, dims, strict=True) for size in pair])


@lowers("flip")
def flip(g: Graph, x: Instruction, axes: Sequence[int]) -> Instruction:
    for axis in axes if x.dims else ():
        x = g.add("slice", x, axes=[axis], starts=[-1], ends=[-2 * _native.largest_size], steps=[-1])
    return x


@lowers("unfold.default")
def _unfold(g: Graph, x: Instruction, dim: int, size: Dim, step: Dim) -> Instruction:
    starts = g.apply("mul", g.positions([g.dims[dim % len(x.dims)], size], 0), step)
    windows = g.add("gather", x, g.apply("add", starts, g.add("iota", length=size)), axis=dim)
    within = dim % len(x.dims) + 1
    return g.transpose(windows, [*(axis for axis in range(len(g.dims)) if axis != within), within])


def _diagonal_order(x: Instruction, first: int, second: int) -> list[int]:
    """The axes, with the two that a diagonal crosses at the end."""
    pair = [first % len(x.dims), second % len(x.dims)]
    return [*(axis for axis in range(len(x.dims)) if axis not in pair), *pair]


@lowers("diagonal.default")
def _diagonal(g: Graph, x: Instruction, offset: Dim = 0, first: int = 0, second: int = 1) -> Instruction:
    last = g.transpose(x, _diagonal_order(x, first, second))
    rows, columns = last.dims[-2:]
    start = _native.maximum(offset, 0) + _native.maximum(-offset, 0) * columns
    positions = g.apply("add", g.apply("mul", g.add("iota", length=g.dims[-1]), columns + 1), start)
    return g.add("gather", g.reshape(last, [*last.dims[:-2], rows * columns]), positions, axis=-1)


def _pads(x: Instruction, amounts: Sequence[Dim]) -> list[Dim]:
    """PyTorch lists pairs, from the last dimension to the first."""
    amounts = [*amounts, *[0] * (2 * len(x.dims) - len(amounts))]
    return [*reversed(amounts[0::2]), *reversed(amounts[1::2])]


@lowers("constant_pad_nd")
def _pad(g: Graph, x: Instruction, amounts: Sequence[Dim], value: float = 0) -> Instruction:
    return g.add("pad", x, pads=_pads(x, amounts), value=value)


@lowers("reflection_pad1d.default", "reflection_pad2d.default", "reflection_pad3d.default")
def _reflect(g: Graph, x: Instruction, amounts: Sequence[Dim]) -> Instruction:
    return g.add("pad", x, pads=_pads(x, amounts), mode="reflect")


@lowers("replication_pad1d.default", "replication_pad2d.default", "replication_pad3d.default")
def _replicate(g: Graph, x: Instruction, amounts: Sequence[Dim]) -> Instruction:
    return g.add("pad", x, pads=_pads(x, amounts), mode="edge")


@lowers("slice_scatter")
def _slice_scatter(
    g: Graph, x: Instruction, part: Instruction, dim: int = 0, start: Dim | None = None, end: Any = None, step: Dim = 1
) -> Instruction:
    if isinstance(step, Expr):
        raise Error("its step changes between calls")
    start = _bound(start or 0, x.dims[dim])
    return g.add("slice_scatter", x, g.convert(part, x.dtype), axis=dim, start=start, step=step)


@lowers("select_scatter")
def _select_scatter(g: Graph, x: Instruction, part: Instruction, dim: int, index: Dim) -> Instruction:
    dims = x.dims
    dims[dim] = 1
    return _slice_scatter(g, x, g.reshape(part, dims), dim, index)


@lowers("diagonal_scatter")
def _diagonal_scatter(
    g: Graph, x: Instruction, part: Instruction, offset: Dim = 0, first: int = 0, second: int = 1
) -> Instruction:
    if part.dims[-1] == 0:
        return x
    rows, columns = (g.positions(x.dims, axis) for axis in (first, second))
    placed = g.transpose(g.reshape(part, [*part.dims, 1]), inverse(_diagonal_order(x, first, second)))
    places = g.apply("sub", g.add("iota", length=x.dims[first]), _native.maximum(-offset, 0))
    spread = g.add("gather", placed, g.clamp(places, 0, part.dims[-1] - 1), axis=first)
    return g.where(g.apply("equal", g.apply("add", rows, offset), columns), spread, x, x.dtype)
