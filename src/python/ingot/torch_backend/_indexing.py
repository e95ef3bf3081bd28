"""ATen's ops that read or write by index."""

import functools
import math
from collections.abc import Sequence

from .._builder import Dim, Instruction
from .._native import Error, largest_size
from ._lowering import BOOL, INT64, LOWERINGS, Graph, Operand, inverse, is_float, lowers, widened
from ._sizes import expression_of


def from_start(g: Graph, indices: Instruction) -> Instruction:
    """Only `x[i]` counts a negative index from the end. For the other ops it is out of range."""
    indices = g.convert(indices, INT64)
    return g.where(g.apply("less", indices, 0), largest_size, indices, INT64)


def true_positions(g: Graph, mask: Instruction) -> Instruction:
    """Where a list of bools is true. The call waits for their number."""
    count = g.new_size("picked")
    g.add("read_sizes", g.add("reduce_sum", g.convert(mask, INT64)), defines=[count])
    return g.add("true_positions", mask, count=count)


@lowers("embedding")
def _embedding(g: Graph, table: Instruction, indices: Instruction, *_: object) -> Instruction:
    return g.add("gather", table, from_start(g, indices), axis=0)


@lowers("index_select")
def _index_select(g: Graph, x: Instruction, dim: int, indices: Instruction) -> Instruction:
    return g.add("gather", g.ranked(x), from_start(g, indices), axis=dim)


def gather(g: Graph, x: Instruction, dim: int, indices: Instruction) -> Instruction:
    return g.add("gather_elements", g.ranked(x), g.ranked(indices), axis=dim)


@lowers("gather")
def _gather(g: Graph, x: Instruction, dim: int, indices: Instruction, sparse_grad: bool = False) -> Instruction:
    return gather(g, x, dim, from_start(g, indices))


@lowers("_assert_async")
def _assert(g: Graph, condition: Instruction, message: str = "an assertion") -> None:
    g.require(condition, message)


@lowers("_assert_scalar")
def _assert_of_sizes(g: Graph, condition: Instruction | bool, message: str) -> None:
    holds = (
        g.sizes.convert(expression_of(g.node.args[0].meta["val"])) if isinstance(condition, Instruction) else condition
    )
    if holds == 0:
        raise Error(f"it always fails: {message}")
    if holds != 1:
        g.require(g.tensor(condition, BOOL), message)


class _Indexing:
    """NumPy's indexing by tensors, as ONNX's GatherND and ScatterND take it: with the indexed axes first."""

    def __init__(self, g: Graph, x: Instruction, indices: Sequence[Instruction | None]) -> None:
        self.given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(index.dtype.itemsize == 1 for index in self.given.values()):
            raise Error("indexing with a mask is not supported; use torch.where")
        axes = list(self.given)
        others = [axis for axis in range(len(x.dims)) if axis not in self.given]
        columns = g.broadcast_all([g.convert(index, INT64) for index in self.given.values()])
        dims = columns[0].dims
        self.leading = axes + others
        self.positions = g.add("concat", *[g.reshape(column, [*dims, 1]) for column in columns], axis=-1)
        self.picked_dims = dims + [x.dims[axis] for axis in others]
        # In PyTorch's result the indices' dimensions are where the indexed axes were, if those are neighbours.
        first, rank = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0, len(dims)
        self.placed = [*range(rank, rank + first), *range(rank), *range(rank + first, len(self.picked_dims))]


def _aligned_dims(index: Instruction, rank: int) -> list[Dim]:
    return [*[1] * (rank - len(index.dims)), *index.dims]


def _is_outer(given: dict[int, Instruction]) -> bool:
    """True if neighbouring axes each have a list of their own, as in `x[rows[:, None], columns]` and in a resize."""
    rank = len(given)
    if max(given) - min(given) != rank - 1 or max(len(it.dims) for it in given.values()) != rank:
        return False
    return all(
        size == 1
        for place, index in enumerate(given.values())
        for axis, size in enumerate(_aligned_dims(index, rank))
        if axis != place
    )


@lowers("index.Tensor", "_unsafe_index")
def _index(g: Graph, x: Instruction, indices: Sequence[Instruction | None]) -> Instruction:
    axis, mask = len(indices) - 1, indices[-1]
    if mask is not None and mask.dtype == BOOL and not any(indices[:-1]):
        rows = g.reshape(x, [*x.dims[:axis], math.prod(mask.dims), *x.dims[axis + len(mask.dims) :]])
        return g.add("gather", rows, true_positions(g, g.flatten(mask)), axis=axis)
    plan = _Indexing(g, x, indices)
    if len(plan.given) == 1:
        [(axis, index)] = plan.given.items()
        return g.add("gather", x, index, axis=axis)
    if _is_outer(plan.given):
        # A resize widens its image first. The steps between the axes would then be stored wide, and hide a repeat.
        picked = x.inputs[0] if x.name == "convert" and x.dtype == widened(x.inputs[0].dtype) else x
        for place, (axis, index) in enumerate(plan.given.items()):
            picked = g.add(
                "gather", picked, g.reshape(index, [_aligned_dims(index, len(plan.given))[place]]), axis=axis
            )
        return g.convert(picked, x.dtype)
    return g.transpose(g.add("gathernd", g.transpose(x, plan.leading), plan.positions), plan.placed)


def _masked_put(
    g: Graph, x: Instruction, axis: int, mask: Instruction, values: Instruction, accumulate: bool
) -> Instruction:
    """The mask's axes, from `axis` on, are one of the values: with a row for each true element, or one for all."""
    before, after = x.dims[:axis], x.dims[axis + len(mask.dims) :]
    mask = g.flatten(mask)
    x = g.reshape(x, [*before, *mask.dims, *after])
    values = g.reshape(values, ([1] * len(x.dims) + values.dims)[-len(x.dims) :])
    if values.dims[axis] != 1:
        counts = g.convert(mask, INT64)
        rows = values.dims[axis]
        g.require(g.apply("equal", g.add("reduce_sum", counts), rows), "the mask must pick as many as there are values")
        if rows == 0:
            return x
        places = g.clamp(g.apply("sub", g.add("prefix_scan_sum", counts), 1), 0, rows - 1)
        values = g.add("gather", values, places, axis=axis)
    if accumulate:
        values = g.apply("logical_or" if x.dtype == BOOL else "add", x, values)
    return g.where(g.reshape(mask, [*mask.dims, *[1] * len(after)]), values, x, x.dtype)


@lowers("index_put", "_unsafe_index_put")
def _index_put(
    g: Graph, x: Instruction, indices: Sequence[Instruction | None], values: Instruction, accumulate: bool = False
) -> Instruction:
    values, mask = g.convert(values, x.dtype), indices[-1]
    if mask is not None and mask.dtype == BOOL and not any(indices[:-1]):
        return _masked_put(g, x, len(indices) - 1, mask, values, accumulate)
    plan = _Indexing(g, x, indices)
    values = g.reshape(values, values.dims[max(0, len(values.dims) - len(plan.placed)) :])
    updates = g.transpose(g.broadcast(values, [plan.picked_dims[axis] for axis in plan.placed]), inverse(plan.placed))
    reduction = "add" if accumulate else "none"
    written = g.add("scatternd", g.transpose(x, plan.leading), plan.positions, updates, reduction=reduction)
    return g.transpose(written, inverse(plan.leading))


def _scatter_operands(g: Graph, x: Instruction, indices: Instruction, source: Operand) -> list[Instruction]:
    x, indices, updates = g.ranked(x), g.ranked(from_start(g, indices)), g.tensor(source, x.dtype)
    if updates.dims and updates.dims != indices.dims:
        axes = list(range(len(indices.dims)))
        updates = g.add("slice", updates, axes=axes, starts=[0] * len(axes), ends=indices.dims)
    return [x, indices, g.broadcast(updates, indices.dims)]


def _scatter(reduction: str, g: Graph, x: Instruction, dim: int, indices: Instruction, source: Operand) -> Instruction:
    return g.add("scatter_elements", *_scatter_operands(g, x, indices, source), axis=dim, reduction=reduction)


LOWERINGS |= {f"scatter.{overload}": functools.partial(_scatter, "none") for overload in ("src", "value")}
LOWERINGS["scatter_add"] = functools.partial(_scatter, "add")
_REDUCTIONS = {"sum": "add", "add": "add", "prod": "mul", "multiply": "mul", "amax": "max", "amin": "min"}


@lowers("scatter_reduce", "scatter.reduce", "scatter.value_reduce")
def _scatter_reduce(
    g: Graph, x: Instruction, dim: int, indices: Instruction, source: Operand, reduce: str, include_self: bool = True
) -> Instruction:
    x = g.as_numbers(g.convert(x, widened(x.dtype)))
    if reduce == "mean":
        return g.add("scatter_mean", *_scatter_operands(g, x, indices, source), axis=dim, include_self=include_self)
    reduction = _REDUCTIONS[reduce]
    if g.dtype == BOOL and reduction == "add":
        reduction = "max"
    if not include_self:
        # Any one of an element's updates is as good a start for its maximum as the lowest number is.
        x = _scatter("none", g, x, dim, indices, {"add": 0, "mul": 1}.get(reduction, source))
    return _scatter(reduction, g, x, dim, indices, source)


@lowers("index_reduce")
def _index_reduce(
    g: Graph,
    x: Instruction,
    dim: int,
    indices: Instruction,
    source: Instruction,
    reduce: str,
    include_self: bool = True,
) -> Instruction:
    source = g.ranked(source)
    spread = g.broadcast(g.reshape(indices, g.positions(source.dims, dim).dims), source.dims)
    return _scatter_reduce(g, x, dim, spread, source, reduce, include_self)


@lowers("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    g: Graph,
    table: Instruction,
    indices: Instruction,
    starts: Instruction,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    factors: Instruction | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Instruction]:
    """What belongs to no bag goes to one more, which is cut off."""
    count, width = g.dims
    rows = g.convert(_embedding(g, table, indices), widened(table.dtype))
    if factors is not None:
        rows = g.apply("mul", rows, g.reshape(factors, [*factors.dims, 1]))
    after = g.apply("add", g.positions(indices.dims, 0), 1)
    bags = g.apply("sub", g.add("search_sorted", g.convert(starts, INT64), after, axis=-1), 1)
    if padding_idx >= 0:
        bags = g.where(g.apply("equal", indices, padding_idx), count, bags, INT64)
    zeros = g.broadcast(g.tensor(0, rows.dtype), [count + 1, width])
    spread = g.broadcast(g.reshape(bags, [*bags.dims, 1]), rows.dims)
    reduced = _scatter_reduce(g, zeros, 0, spread, rows, ("sum", "mean", "amax")[mode], include_self=mode == 0)
    return [g.add("slice", reduced, axes=[0], starts=[0], ends=[count])]


@lowers("masked_scatter")
def _masked_scatter(g: Graph, x: Instruction, mask: Instruction, source: Instruction) -> Instruction:
    x, mask = (g.flatten(it) for it in g.broadcast_all([x, mask]))
    # The zero in front is what the other elements read, so only a source that is too short is out of range.
    padded = g.add("pad", g.flatten(source), pads=[1, 0])
    places = g.where(mask, g.add("prefix_scan_sum", g.convert(mask, INT64)), 0, INT64)
    return g.where(mask, g.add("gather", padded, places), x, x.dtype)


@lowers("histc")
def _histogram(g: Graph, x: Instruction, bins: Dim = 100, low: float = 0, high: float = 0) -> Instruction:
    if low == high:
        raise Error("a histogram needs its min and max")
    x = g.convert(g.flatten(x), widened(x.dtype) if is_float(x.dtype) else INT64)
    places = g.apply("div", g.apply("mul", g.apply("sub", x, low), bins), high - low)
    is_within = g.add("equal", g.clamp(x, low, high), x)
    zeros = g.broadcast(g.tensor(0, INT64), [bins])
    return _scatter("add", g, zeros, 0, g.clamp(g.convert(places, INT64), 0, bins - 1), is_within)
