"""Where PyTorch's trace puts tensors in memory. Ingot's own values have no layout."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from .._native import Error


def is_tensor(node: Any) -> bool:
    return isinstance(node, torch.fx.Node) and isinstance(node.meta.get("val"), torch.Tensor)


def traced_tensors(node: Any) -> list[Any]:
    return [it for it in tree_leaves(node.meta.get("val")) if isinstance(it, torch.Tensor)]


def _storage(node: Any) -> int | None:
    traced = node.meta.get("val") if isinstance(node, torch.fx.Node) else None
    first = traced[0] if isinstance(traced, list | tuple) and traced else traced
    return int(first.untyped_storage()._cdata) if isinstance(first, torch.Tensor) else None


def base_of(node: Any) -> Any:
    """The tensor of which this one is a view, or else itself."""
    source = node.args[0] if node.args else None
    is_view = _storage(source) is not None and _storage(source) == _storage(node)
    return base_of(source) if is_view and (is_tensor(source) or base_of(source) is not source) else node


def views_behind(node: Any) -> list[Any]:
    """The view ops that lead to this tensor from its base, the last one first."""
    base, views = base_of(node), []
    while node is not base:
        views.append(node)
        node = node.args[0]
    return views


def strided_base(node: Any, offset_at: int = 3) -> Any:
    """The tensor whose memory an `as_strided` reads. It is an error if its values do not tell what lies there."""
    base = base_of(node.args[0])
    if order_in_memory(base) is None:
        raise Error(f"as_strided reads the memory of {base.name}, which has gaps or overlaps; clone() that first")
    offset = node.args[offset_at] if len(node.args) > offset_at else node.kwargs.get("storage_offset")
    is_own = base.op == "call_function" and statically_known_true(base.meta["val"].storage_offset() == 0)
    if offset is not None and not is_own:
        # PyTorch does not trace again for an input at another offset.
        raise Error(f"a storage_offset in the memory of the input {base.name} is not supported; clone() that first")
    return base


def order_in_memory(node: Any) -> list[int] | None:
    """A tensor's axes from the outermost to the innermost, or None if it has gaps or overlaps."""
    example = node.meta["val"]
    order: list[int] = []
    waiting, stride = list(range(example.dim())), 1
    while waiting:
        fitting = [a for a in waiting if statically_known_true(example.stride(a) == stride)]
        single = [a for a in waiting if statically_known_true(example.shape[a] == 1)]
        if not fitting and not single:
            return None
        axis = waiting[-1] if waiting[-1] in fitting + single else (single or fitting)[-1]
        waiting.remove(axis)
        order.insert(0, axis)
        stride = stride * example.shape[axis]
    return order


def layout(node: Any) -> list[int]:
    """That order, or nothing if the tensor is row-major or has gaps.

    Inputs are then read with no copy, and results get the strides on which PyTorch has based its views of them.
    """
    order = order_in_memory(node) or []
    return [] if order == sorted(order) else order
