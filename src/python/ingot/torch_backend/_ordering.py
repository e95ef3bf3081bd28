"""ATen's ops that sort, search or scan along an axis."""

import functools

from .._builder import Dim, Instruction
from ._indexing import gather
from ._lowering import INT64, LOWERINGS, Graph, Operand, is_float, lowers
from ._views import flip


def _scan(name: str, g: Graph, x: Instruction, dim: int, **_: object) -> Instruction:
    return g.add(name, g.ranked(g.convert(x, g.dtype)), axis=dim)


LOWERINGS |= {f"cum{name}": functools.partial(_scan, f"prefix_scan_{name}") for name in ("sum", "prod")}
LOWERINGS["logcumsumexp"] = functools.partial(_scan, "prefix_scan_log_sum_exp")


def _running_extreme(name: str, g: Graph, x: Instruction, dim: int) -> list[Instruction]:
    x = g.ranked(g.as_numbers(x))
    values = g.add(f"prefix_scan_{name}", x, axis=dim)
    leads = g.add("equal", x, values)
    leads = g.add("logical_or", leads, g.add("isnan", x)) if is_float(x.dtype) else leads
    return [values, g.add("prefix_scan_max", g.where(leads, g.positions(x.dims, dim), 0, INT64), axis=dim)]


LOWERINGS |= {f"cum{name}": functools.partial(_running_extreme, name) for name in ("max", "min")}


@lowers("sort")
def _sort(
    g: Graph, x: Instruction, dim: int = -1, descending: bool = False, stable: object = None
) -> list[Instruction]:
    order = g.add("argsort", g.ranked(g.as_numbers(x)), axis=dim, descending=descending)
    return [gather(g, x, dim, order), order]


@lowers("topk")
def _topk(g: Graph, x: Instruction, k: Dim, dim: int = -1, largest: bool = True, *_: object) -> list[Instruction]:
    order = g.add("topk_indices", g.ranked(g.as_numbers(x)), axis=dim, k=k, largest=largest)
    return [gather(g, x, dim, order), order]


@lowers("kthvalue")
def _kth_value(g: Graph, x: Instruction, k: Dim, dim: int = -1, keepdim: bool = False) -> list[Instruction]:
    return [g.add("slice", it, axes=[dim], starts=[k - 1], ends=[k]) for it in _topk(g, x, k, dim, False)]


@lowers("median.dim")
def _median_along(g: Graph, x: Instruction, dim: int, keepdim: bool = False) -> list[Instruction]:
    x = g.ranked(x)
    position = _kth_value(g, x, (x.dims[dim] + 1) // 2, dim)[1]
    if is_float(x.dtype):
        has_nan = g.add("isnan", g.add("reduce_max", x, axes=[dim]))
        position = g.where(has_nan, g.add("argmax", x, axis=dim), position, INT64)
    return [gather(g, x, dim, position), position]


@lowers("median.default")
def _median(g: Graph, x: Instruction) -> Instruction:
    return _median_along(g, g.flatten(x), 0)[0]


@lowers("nanmedian.dim")
def _median_of_numbers(g: Graph, x: Instruction, dim: int, keepdim: bool = False) -> list[Instruction]:
    """NaN sorts last."""
    x = g.ranked(x)
    if not is_float(x.dtype):
        return _median_along(g, x, dim)
    count = g.add("reduce_sum", g.convert(g.add("not", g.add("isnan", x)), INT64), axes=[dim])
    count = g.where(g.apply("equal", count, 0), x.dims[dim], count, INT64)
    position = gather(g, g.add("argsort", x, axis=dim), dim, g.apply("div", g.apply("sub", count, 1), 2))
    return [gather(g, x, dim, position), position]


@lowers("nanmedian.default")
def _median_of_all_numbers(g: Graph, x: Instruction) -> Instruction:
    return _median_of_numbers(g, g.flatten(x), 0)[0]


def count_up_to(g: Graph, rows: Instruction, values: Instruction) -> Instruction:
    """How many elements of its ascending row are at most each value. The mirror image counts the others."""

    def mirrored(x: Instruction) -> Instruction:
        return g.add("neg", x) if is_float(x.dtype) else g.apply("bitwise_xor", x, -1)

    above = g.add("search_sorted", mirrored(flip(g, rows, [-1])), mirrored(values), axis=-1)
    above = g.where(g.add("isnan", values), 0, above, INT64) if is_float(values.dtype) else above
    return g.apply("sub", rows.dims[-1], above)


@lowers("searchsorted")
def _search_sorted(
    g: Graph,
    rows: Instruction,
    values: Operand,
    right: bool = False,
    side: str | None = None,
    sorter: Instruction | None = None,
    out_int32: bool = False,
) -> Instruction:
    rows, values = (g.tensor(it, g.promoted_type()) for it in (rows, values))
    rows = rows if sorter is None else gather(g, rows, -1, sorter)
    values = g.flatten(values) if len(rows.dims) == 1 else values
    return count_up_to(g, rows, values) if right or side == "right" else g.add("search_sorted", rows, values, axis=-1)


@lowers("bucketize")
def _bucketize(g: Graph, values: Operand, boundaries: Instruction, right: bool = False, **_: object) -> Instruction:
    return _search_sorted(g, boundaries, values, right)


@lowers("repeat_interleave.Tensor")
def _repeated_positions(g: Graph, counts: Instruction, output_size: Dim | None = None) -> Instruction:
    ends = g.add("prefix_scan_sum", g.convert(counts, INT64))
    g.require(
        g.apply("equal", g.add("reduce_sum", g.convert(counts, INT64)), g.dims[0]),
        "output_size must be the sum of the repeats",
    )
    return count_up_to(g, ends, g.positions(g.dims, 0))
