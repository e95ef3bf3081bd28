"""Outputs that are written into the buffers of inputs."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._call import Call
from ._native import Argument, Error
from ._tensor import DTYPES, Tensor

# A multiple of this keeps every row of a buffer aligned.
_CAPACITY_UNIT = 64


def reuse_buffer(call: Call, tensor: Any, argument: Argument, shape: Sequence[int]) -> Any:
    """Where a tied output of `shape` goes: in the buffer of the input `tensor`, which `argument` views, if that has
    room. Otherwise it is a view of a new buffer, with room to grow further."""
    grown = [axis for axis, (old, new) in enumerate(zip(argument.shape, shape, strict=True)) if new > old]
    if len(grown) > 1 or 0 in shape or not _is_writable(tensor):
        return call.make_result(shape, argument.dtype)
    if list(shape) == argument.shape:
        return tensor
    if not grown or shape[grown[0]] <= room_of(tensor, argument, grown[0]):
        view = resized(tensor, shape)
        if view is not None:
            return view
    if not grown:
        return call.make_result(shape, argument.dtype)
    axis = grown[0]
    capacity = math.ceil(2 * shape[axis] / _CAPACITY_UNIT) * _CAPACITY_UNIT
    buffer = call.make_result([*shape[:axis], capacity, *shape[axis + 1 :]], argument.dtype)
    return buffer[(slice(None),) * axis + (slice(shape[axis]),)]


def expect_reusable(tensor: Any, argument: Argument, name: str) -> None:
    """For a call in which the runtime places the output. That takes the strides' word for how large the buffer is."""
    reach = max((length * stride for length, stride in zip(argument.shape, argument.strides, strict=True)), default=1)
    is_dense = reach == math.prod(argument.shape)
    fits = is_dense or argument.address + reach * DTYPES[argument.dtype].itemsize <= _bounds_of(tensor)[1]
    if 0 not in argument.shape and not (_is_writable(tensor) and fits):
        raise Error(f"input '{name}' is tied to an output, so it must be writeable, and row-major or a buffer's start")


def room_of(tensor: Any, argument: Argument, axis: int) -> int:
    """The length along `axis` of the buffer whose start the tensor is; 0 if it is no such view."""
    shape, strides, size = argument.shape, argument.strides, DTYPES[argument.dtype].itemsize
    if isinstance(tensor, np.ndarray):
        # NumPy lends an empty array with other strides than its own.
        strides = [stride // size for stride in tensor.strides]
    start, end = _bounds_of(tensor)
    row = math.prod(shape[axis + 1 :])
    if row == 0 or (axis == 0 and argument.address != start):
        return 0
    capacity = (strides[axis - 1] if axis > 0 else (end - start) // size) // row
    stride = 1
    for d in reversed(range(len(shape))):
        if shape[d] != 1 and strides[d] != stride:
            return 0
        stride *= capacity if d == axis else shape[d]
    return capacity if start <= argument.address and argument.address + stride * size <= end else 0


def resized(tensor: Any, shape: Sequence[int]) -> Any:
    """The same start and strides with other sizes, or None for a kind of tensor that cannot do that."""
    if isinstance(tensor, Tensor):
        return tensor._view(shape, 0)
    if _is_torch(tensor):
        return tensor.as_strided(tuple(shape), tensor.stride())
    root = _root_of(tensor)
    if root is None:
        return None
    offset = tensor.ctypes.data - root.ctypes.data
    return np.ndarray(shape, tensor.dtype, root.reshape(-1).view(np.uint8), offset, tensor.strides)


def _is_torch(tensor: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(tensor, torch.Tensor)


def _is_writable(tensor: Any) -> bool:
    """False for what a call reads through a copy, and for a broadcast, whose elements share their memory."""
    if isinstance(tensor, np.ndarray):
        usable = tensor.flags.writeable and tensor.flags.aligned and tensor.dtype.isnative
        return usable and _has_own_elements(tensor.shape, tensor.strides)
    return _has_own_elements(tensor.shape, tensor.stride()) if _is_torch(tensor) else hasattr(tensor, "__dlpack__")


def _has_own_elements(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return 0 in shape or all(length == 1 or stride != 0 for length, stride in zip(shape, strides, strict=True))


def _root_of(tensor: Any) -> np.ndarray[Any, Any] | None:
    """The row-major array of which a NumPy array is a view."""
    root = tensor
    while isinstance(root, np.ndarray) and isinstance(root.base, np.ndarray):
        root = root.base
    return root if isinstance(root, np.ndarray) and root.flags.c_contiguous else None


def _bounds_of(tensor: Any) -> tuple[int, int]:
    """The addresses between which the tensor's buffer lies; an empty range if that is unknown."""
    if isinstance(tensor, Tensor):
        buffer = tensor._buffer
        return buffer.address, buffer.address + math.prod(buffer.shape) * tensor.dtype.itemsize
    if _is_torch(tensor):
        storage = tensor.untyped_storage()
        return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    root = _root_of(tensor)
    return (0, 0) if root is None else (root.ctypes.data, root.ctypes.data + root.nbytes)
