"""ATen's pooling ops."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from .. import _native
from .._builder import Dim, Instruction
from ._lowering import LOWERINGS, Graph, lowers, widened


def for_each_axis(values: Sequence[int] | int, rank: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values


def _pool(
    g: Graph, name: str, rank: int, x: Instruction, lengths: Any, stride: Any, padding: Any, **attributes: Any
) -> Instruction:
    window = {"lengths": lengths, "stride": stride or lengths, "padding": padding}
    if name == "pooling" and attributes.get("ceil_mode"):
        attributes["start_inside"] = True
    batched = x if len(x.dims) == rank + 2 else g.reshape(x, [1, *x.dims])
    return g.add(name, batched, **{key: for_each_axis(it, rank) for key, it in window.items()}, **attributes)


def _windows(g: Graph, x: Instruction, places: list[Instruction]) -> Instruction:
    """[..., results along each axis..., the window's elements], given for each axis its [results, window] positions."""
    outer, rank = len(x.dims) - len(places), len(places)
    for i, each in enumerate(places):
        x = g.add("gather", x, each, axis=outer + 2 * i)
    x = g.transpose(x, [*range(outer), *range(outer, len(x.dims), 2), *range(outer + 1, len(x.dims), 2)])
    return g.reshape(x, [*x.dims[:-rank], math.prod(x.dims[-rank:])])


def _positions_of_maxima(g: Graph, x: Instruction, places: list[Instruction]) -> Instruction:
    """They count the elements of one channel. A window may repeat an element."""
    spatial = x.dims[-len(places) :]
    chosen = g.add("argmax", _windows(g, x, places), axis=-1)
    counted = _windows(g, g.reshape(g.add("iota", length=math.prod(spatial)), spatial), places)
    return g.add("gather_elements", g.broadcast(counted, [*chosen.dims[:-1], counted.dims[-1]]), chosen, axis=-1)


def _max_pool(
    rank: int,
    g: Graph,
    x: Instruction,
    lengths: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[Any]:
    def pooled(name: str, **attributes: Any) -> Instruction:
        more = {"dilations": for_each_axis(dilation, rank), "ceil_mode": ceil_mode}
        return _pool(g, name, rank, x, lengths, stride, padding, **more, **attributes)

    return [pooled("pooling", mode="max"), lambda: pooled("max_pooling_indices")]


def _average_pool(
    rank: int,
    g: Graph,
    x: Instruction,
    lengths: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Instruction:
    window = (lengths, stride, padding)
    if divisor_override is None:
        return _pool(g, "pooling", rank, x, *window, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    sums = _pool(g, "pooling", rank, g.convert(x, widened(x.dtype)), *window, mode="sum", ceil_mode=ceil_mode)
    return g.apply("div", sums, divisor_override)


LOWERINGS |= {f"max_pool{rank}d_with_indices": functools.partial(_max_pool, rank) for rank in (2, 3)}
LOWERINGS |= {f"avg_pool{rank}d": functools.partial(_average_pool, rank) for rank in (2, 3)}


class _AdaptiveWindows:
    """Result i of n along an axis of s elements covers those from floor(i s / n) up to ceil((i + 1) s / n)."""

    def __init__(self, g: Graph, size: Dim, results: Dim) -> None:
        rest = size % results
        longest = size // results + 2 * _native.minimum(rest, 1)
        steps, within = g.positions([results, longest], 0), g.add("iota", length=longest)
        starts = g.apply("div", g.apply("mul", steps, size), results)
        ends = g.apply("div", g.apply("add", g.apply("mul", steps, size), size + results - 1), results)
        self.lengths = g.apply("sub", ends, starts)
        self.is_within = g.apply("less", within, self.lengths)
        # A shorter window repeats its last element.
        self.places = g.apply("min", g.apply("add", starts, within), g.apply("sub", ends, 1))


@lowers("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(g: Graph, x: Instruction, sizes: Sequence[Dim]) -> list[Any]:
    places = [_AdaptiveWindows(g, x.dims[i], sizes[i]).places for i in range(-len(sizes), 0)]
    return [g.add("reduce_max", _windows(g, x, places), axes=[-1]), lambda: _positions_of_maxima(g, x, places)]


@lowers("_adaptive_avg_pool3d")
def _adaptive_average_pool(g: Graph, x: Instruction, sizes: Sequence[Dim]) -> Instruction:
    x = g.convert(x, widened(x.dtype))
    for axis in range(-len(sizes), 0):
        windows, trailing, dims = _AdaptiveWindows(g, x.dims[axis], sizes[axis]), [1] * (-1 - axis), x.dims
        is_within, lengths = (g.reshape(it, it.dims + trailing) for it in (windows.is_within, windows.lengths))
        picked = g.where(is_within, g.add("gather", x, windows.places, axis=axis), 0, x.dtype)
        dims[axis] = sizes[axis]
        x = g.reshape(g.apply("div", g.add("reduce_sum", picked, axes=[axis]), lengths), dims)
    return x
