"""ATen's ops that read or write by index, and those that sort."""

import functools
from collections.abc import Sequence

from .._builder import Dim, Instruction
from .._native import Error
from ._lowering import BOOL, INT64, LOWERINGS, Graph, Operand, inverse, lowers


@lowers("embedding")
def _embedding(g: Graph, table: Instruction, indices: Instruction, *_: object) -> Instruction:
    return g.add("gather", table, indices, axis=0)


@lowers("index_select")
def _index_select(g: Graph, x: Instruction, dim: int, indices: Instruction) -> Instruction:
    return g.add("gather", x, indices, axis=dim)


@lowers("gather")
def _gather(g: Graph, x: Instruction, dim: int, indices: Instruction, sparse_grad: bool = False) -> Instruction:
    return g.add("gather_elements", x, indices, axis=dim)


@lowers("_assert_async")
def _assert(g: Graph, condition: Instruction, message: str = "an assertion") -> None:
    """A false condition becomes an index out of range, which kernels can report."""
    failed = g.convert(g.add("not", g.convert(condition, BOOL)), INT64)
    g.checks.append(g.add("gather", g.reshape(condition, [1]), failed, axis=0))
    g.checks[-1].origin += f": {message}"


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


@lowers("index.Tensor", "_unsafe_index")
def _index(g: Graph, x: Instruction, indices: Sequence[Instruction | None]) -> Instruction:
    plan = _Indexing(g, x, indices)
    if len(plan.given) == 1:
        [(axis, index)] = plan.given.items()
        return g.add("gather", x, index, axis=axis)
    return g.transpose(g.add("gathernd", g.transpose(x, plan.leading), plan.positions), plan.placed)


@lowers("index_put", "_unsafe_index_put")
def _index_put(
    g: Graph, x: Instruction, indices: Sequence[Instruction | None], values: Instruction, accumulate: bool = False
) -> Instruction:
    values, mask = g.convert(values, x.dtype), indices[-1]
    if mask is not None and mask.dtype == BOOL and not any(indices[:-1]) and set(values.dims) <= {1}:
        mask = g.reshape(mask, mask.dims + [1] * (len(x.dims) - len(mask.dims) - len(indices) + 1))
        value = g.reshape(values, [])
        return g.where(mask, g.apply("add", x, value) if accumulate else value, x, x.dtype)
    plan = _Indexing(g, x, indices)
    values = g.reshape(values, values.dims[max(0, len(values.dims) - len(plan.placed)) :])
    updates = g.transpose(g.broadcast(values, [plan.picked_dims[axis] for axis in plan.placed]), inverse(plan.placed))
    reduction = "add" if accumulate else "none"
    written = g.add("scatternd", g.transpose(x, plan.leading), plan.positions, updates, reduction=reduction)
    return g.transpose(written, inverse(plan.leading))


def _scatter(reduction: str, g: Graph, x: Instruction, dim: int, indices: Instruction, source: Operand) -> Instruction:
    updates = g.tensor(source, x.dtype)
    if updates.dims and updates.dims != indices.dims:
        axes = list(range(len(indices.dims)))
        updates = g.add("slice", updates, axes=axes, starts=[0] * len(axes), ends=indices.dims)
    return g.add("scatter_elements", x, indices, g.broadcast(updates, indices.dims), axis=dim, reduction=reduction)


LOWERINGS |= {f"scatter.{overload}": functools.partial(_scatter, "none") for overload in ("src", "value")}
LOWERINGS["scatter_add"] = functools.partial(_scatter, "add")


@lowers("sort")
def _sort(
    g: Graph, x: Instruction, dim: int = -1, descending: bool = False, stable: object = None
) -> list[Instruction]:
    order = g.add("argsort", x, axis=dim, descending=descending)
    return [_gather(g, x, dim, order), order]


@lowers("topk")
def _topk(g: Graph, x: Instruction, k: Dim, dim: int = -1, largest: bool = True, *_: object) -> list[Instruction]:
    order = g.add("topk_indices", x, axis=dim, k=k, largest=largest)
    return [_gather(g, x, dim, order), order]
