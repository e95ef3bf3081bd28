"""Checks on the inputs that a graph writes.

The graph computes their new values, which are copied in after it unless it only updates parts. That is what eager
PyTorch does only if no write can show through another element or another input, and PyTorch's guards do not ensure that
for each call. Any other call is left to PyTorch.
"""

from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import compute_overlapping_tensors
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from .._native import Error
from ._storage import base_of, layout, order_in_memory


class Overlap(Error):
    """The compiled graph would be wrong for this call, of which nothing has run."""


class SharedMemory:
    """Where a written input overlaps another in the trace, PyTorch makes both from one base, at the traced places."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        storages = {i: it.untyped_storage() for i, it in enumerate(inputs) if has_storage(it)}
        counts = Counter(storages.values())
        self._sharing = [i for i, storage in storages.items() if counts[storage] > 1]
        self._traced = self._places(inputs)

    def check(self, inputs: Sequence[Any]) -> None:
        if self._places(inputs) != self._traced:
            raise Overlap("the graph writes an input that shared memory with another in its first call, and has moved")

    def _places(self, inputs: Sequence[Any]) -> list[object]:
        tensors = [inputs[i] for i in self._sharing]
        storages = [it.untyped_storage() for it in tensors]
        return [
            (storages.index(storage), storage.nbytes(), _place_of(it), it._base is not None and _place_of(it._base))
            for it, storage in zip(tensors, storages, strict=True)
        ]


def has_storage(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.layout == torch.strided


def _place_of(x: Any) -> object:
    return x.shape, x.stride(), x.storage_offset()


def is_update_of(node: Any, source: Any) -> bool:
    """True if `node` is the input `source` after some scatters and slice assignments, and can lie in its memory.

    So can any new value of a single number, such as a cache's length, which spares a tensor and a copy in PyTorch.
    """
    new, old = node.meta["val"], source.meta["val"]
    if order_in_memory(source) is None or old.is_complex() or old.is_neg() or base_of(node) is source:
        return False
    if (layout(node), new.dtype) != (layout(source), old.dtype):
        return False
    if statically_known_true(old.numel() == 1) and statically_known_true(sym_eq(new.shape, old.shape)):
        return True
    while any(word in str(base_of(node).target) for word in ("scatter", "index_put")) and base_of(node).args:
        node = base_of(node).args[0]
        if not isinstance(node, torch.fx.Node):
            return False
    return base_of(node) is source and statically_known_true(sym_eq(new.shape, old.shape))


def check_writes(inputs: list[Any], written: Sequence[int], tensors: Sequence[int], tied: Container[int]) -> None:
    """The last three have positions among the inputs. `tensors` include the `written`, and those the `tied`."""
    sharing: dict[Any, list[int]] = {}
    for i in tensors:
        sharing.setdefault(inputs[i].untyped_storage(), []).append(i)
    for i in written:
        x = inputs[i]
        if not x.is_contiguous() and _overlaps_itself(x):
            raise Overlap(f"the graph writes an input {_describe(x)} whose elements share memory")
        for other in sharing[x.untyped_storage()]:
            if other != i and _overlap(x, inputs[other], i in tied):
                raise Overlap(
                    f"the graph writes an input {_describe(x)} that shares memory with another, "
                    f"{_describe(inputs[other])}"
                )


def _overlap(written: Any, other: Any, is_tied: bool) -> bool:
    """A tied input must not even lie in the other's gaps."""
    if not is_tied or not (written.numel() and other.numel()):
        return bool(compute_overlapping_tensors([written, other], symbolic=False))
    first, second = _bytes_of(written), _bytes_of(other)
    return first.start < second.stop and second.start < first.stop


def _bytes_of(x: Any) -> range:
    reach = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return range(x.storage_offset() * x.element_size(), (x.storage_offset() + reach + 1) * x.element_size())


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
