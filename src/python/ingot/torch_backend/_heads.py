"""Fixes the sizes of attention's heads, which `dynamic=True` makes symbolic although a model never changes them.

A fused kernel keeps a head in registers, so it needs that size. PyTorch guards it, and traces again for another.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any

import torch

aten = torch.ops.aten
_SOFTMAXES = (aten._softmax.default, aten._safe_softmax.default)
_PRODUCTS = (aten.bmm.default, aten.mm.default)
_MOST_STEPS = 64


def fix_heads(graph: Any) -> None:
    for node in graph.nodes:
        for size in _head_sizes(node):
            if isinstance(size, torch.SymInt) and _may_be_fixed(size):
                int(size)


def _head_sizes(node: Any) -> Iterator[Any]:
    if node.op != "call_function":
        return
    if "_scaled_dot_product_" in str(node.target):
        for operand in node.args[:3]:
            # Query heads share their keys' loads only if both are counted.
            yield from operand.meta["val"].shape[-3::2]
    elif node.target in _SOFTMAXES:
        scores = node.meta["val"]
        first, second = (_product_beside(node, scores, forwards) for forwards in (False, True))
        if first is not None and second is not None:
            yield first.args[0].meta["val"].shape[-1]
            yield second.meta["val"].shape[-1]


def _product_beside(softmax: Any, scores: Any, forwards: bool) -> Any:
    """The nearest product that only tensors with an element for each score separate from the softmax."""
    pending = deque([softmax])
    for _ in range(_MOST_STEPS):
        if not pending:
            break
        node = pending.popleft()
        for other in node.users if forwards else node.all_input_nodes:
            value = other.meta.get("val")
            has_scores = isinstance(value, torch.Tensor) and str(value.numel()) == str(scores.numel())
            if other.target in _PRODUCTS:
                if other.args[0] is node if forwards else has_scores:
                    return other
            elif has_scores:
                pending.append(other)
    return None


def _may_be_fixed(size: Any) -> bool:
    """Not if it comes from data, or if the user has marked it as dynamic."""
    marked = set()
    for tracked in size.node.shape_env.tracked_fakes or ():
        constraints = getattr(tracked.symbolic_context, "constraint_sizes", None) or ()
        for own, constraint in zip(getattr(tracked.fake, "shape", ()), constraints, strict=False):
            if constraint is not None and not constraint.warn_only and isinstance(own, torch.SymInt):
                marked |= own.node.expr.free_symbols
    return bool(size.node.has_hint()) and not marked & size.node.expr.free_symbols
