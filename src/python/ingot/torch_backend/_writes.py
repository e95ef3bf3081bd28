"""Checks on the inputs that a graph writes.

The graph computes their new values, which are copied in after it. That is what eager PyTorch does only if no write can
show through another element or another input, and PyTorch's guards do not ensure that for each call.
"""

from collections.abc import Sequence
from typing import Any

from torch._C._dynamo.guards import compute_overlapping_tensors

from .._native import Error


def check_writes(inputs: list[Any], written: Sequence[int], tensors: Sequence[int]) -> None:
    """`written` and `tensors` are positions among the inputs. The second include the first."""
    sharing: dict[Any, list[int]] = {}
    for i in tensors:
        sharing.setdefault(inputs[i].untyped_storage(), []).append(i)
    for i in written:
        x = inputs[i]
        if not x.is_contiguous() and _overlaps_itself(x):
            raise Error(f"the graph writes an input {_describe(x)} whose elements share memory; clone() it first")
        for other in sharing[x.untyped_storage()]:
            if other != i and compute_overlapping_tensors([x, inputs[other]], symbolic=False):
                raise Error(
                    f"the graph writes an input {_describe(x)} that shares memory with another, "
                    f"{_describe(inputs[other])}; clone() one of them first"
                )


def _overlaps_itself(x: Any) -> bool:
    """False if each axis steps over all that those with smaller strides reach."""
    reach = 0
    for stride, size in sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


def _describe(x: Any) -> str:
    return f"of the shape {list(x.shape)} and the strides {list(x.stride())}"
