"""Outputs that are written into the buffers of inputs.

A cache grows in place only into room that is known to be its own: in a buffer that was made here, or that the caller
handed over by passing its empty start. Strides tell nothing of that, as `both[:, :3]` may lie before another cache.
Rows that an earlier result still holds are not room either, so one cache may be continued in two ways.
"""

import math
import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._call import Call
from ._native import Argument, Error
from ._tensor import Tensor

# A multiple of this keeps every row of a buffer aligned.
_CAPACITY_UNIT = 64


class _Room(NamedTuple):
    """A row-major block that belongs to one cache, which grows along `axis`."""

    axis: int
    shape: tuple[int, ...]
    item_size: int
    # Of the results in it that are alive, by their ids.
    lengths: dict[int, int]


# By the id of the object that owns the memory, for as long as that lives, and by the block's address.
_rooms: dict[int, dict[int, _Room]] = {}


def reuse_buffer(call: Call, tensor: Any, argument: Argument, shape: Sequence[int]) -> Any:
    """Where a tied output of `shape` goes: in the buffer of the input `tensor`, which `argument` views, if that has
    room. Otherwise it is a view of a new buffer, with room to grow further."""
    old_shape = argument.shape
    grown = [axis for axis, (old, new) in enumerate(zip(old_shape, shape, strict=True)) if new > old]
    if len(grown) > 1 or 0 in shape or not _is_writable(call, tensor, argument):
        return call.make_result(shape, argument.dtype)
    if list(shape) == old_shape:
        return tensor
    if not grown:
        view = resized(tensor, shape)
        return call.make_result(shape, argument.dtype) if view is None else view
    [axis] = grown
    if old_shape[axis] == 0:
        _take_room(tensor, axis)
    if (longer := _grow(tensor, shape, axis)) is not None:
        return longer
    capacity = math.ceil(2 * shape[axis] / _CAPACITY_UNIT) * _CAPACITY_UNIT
    buffer = call.make_result([*shape[:axis], capacity, *shape[axis + 1 :]], argument.dtype)
    result = buffer[(slice(None),) * axis + (slice(shape[axis]),)]
    if (made := _layout_of(buffer)) is not None:
        _note_result(_note_room(made, axis, capacity), result)
    return result


def expect_reusable(call: Call, name: str, tensor: Any, argument: Argument) -> None:
    """For a call in which the runtime places the output, which may be onto the input's elements."""
    if 0 not in argument.shape and not _is_writable(call, tensor, argument):
        raise Error(f"input '{name}' is tied to an output, so it must be writeable, and not a broadcast")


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


class _Layout(NamedTuple):
    """Where a tensor lies. `base` is the row-major tensor of which it is a view, if that is known."""

    owner: Any
    base: Any
    address: int
    shape: tuple[int, ...]
    strides: Sequence[int]
    item_size: int


def _layout_of(tensor: Any) -> _Layout | None:
    """Asks the tensor itself, as NumPy and PyTorch lend an empty one with other strides or no address."""
    if isinstance(tensor, Tensor):
        base, it = tensor._base or tensor, tensor._argument
        return _Layout(
            base,
            base if base._argument.is_contiguous else None,
            it.address,
            tensor.shape,
            it.strides,
            tensor.dtype.itemsize,
        )
    if _is_torch(tensor):
        storage, size, base = (
            tensor.untyped_storage(),
            tensor.element_size(),
            tensor if tensor._base is None else tensor._base,
        )
        address = storage.data_ptr() + tensor.storage_offset() * size
        return _Layout(
            storage, base if base.is_contiguous() else None, address, tuple(tensor.shape), tensor.stride(), size
        )
    root = _root_of(tensor)
    if root is None or any(stride % tensor.itemsize for stride in tensor.strides):
        return None
    strides = [stride // tensor.itemsize for stride in tensor.strides]
    return _Layout(root, root, tensor.ctypes.data, tensor.shape, strides, tensor.itemsize)


def _take_room(empty: Any, axis: int) -> None:
    """Takes the whole of an axis of the array of which `empty` is the start, if the result is one row-major block."""
    view = _layout_of(empty)
    base = None if view is None else _layout_of(view.base)
    if view is None or base is None:
        return
    inner = len(view.shape) - axis
    block = base.shape[-inner:]
    if len(block) < inner or block[1:] != view.shape[axis + 1 :] or 0 in base.shape or base.item_size != view.item_size:
        return
    shape = (*view.shape[:axis], *block)
    offset, rest = divmod(view.address - base.address, view.item_size)
    is_at_row_0 = rest == 0 and offset % math.prod(block) == 0
    if is_at_row_0 and 0 <= offset <= math.prod(base.shape) - math.prod(shape) and _lies_in(view, shape):
        _note_room(view, axis, block[0])


def _note_room(start: _Layout, axis: int, capacity: int) -> _Room:
    """A room that is there already stays for as long as it has results."""
    key = id(start.owner)
    if key not in _rooms:
        weakref.finalize(start.owner, _rooms.pop, key, None)
    rooms = _rooms.setdefault(key, {})
    if start.address not in rooms or not rooms[start.address].lengths:
        shape = (*start.shape[:axis], capacity, *start.shape[axis + 1 :])
        rooms[start.address] = _Room(axis, shape, start.item_size, {})
    return rooms[start.address]


def _note_result(room: _Room, result: Any) -> None:
    room.lengths[id(result)] = result.shape[room.axis]
    weakref.finalize(result, room.lengths.pop, id(result))


def _grow(cache: Any, shape: Sequence[int], axis: int) -> Any:
    """A longer view of the cache; None unless it is the start of a room in which the rows after it are free."""
    view = _layout_of(cache)
    room = None if view is None else _rooms.get(id(view.owner), {}).get(view.address)
    if view is None or room is None or (room.axis, room.item_size) != (axis, view.item_size):
        return None
    capacity = room.shape[axis]
    is_whole = room.shape == (*view.shape[:axis], capacity, *view.shape[axis + 1 :])
    if not is_whole or shape[axis] > capacity or not _lies_in(view, room.shape):
        return None
    if (longer := resized(cache, shape)) is None:
        return None
    # It is noted first, so that of two threads which continue one cache, at least one sees the other.
    _note_result(room, longer)
    is_free = all(key == id(longer) or length <= view.shape[axis] for key, length in room.lengths.copy().items())
    return longer if is_free else None


def _lies_in(view: _Layout, shape: Sequence[int]) -> bool:
    """Whether it has the strides of a row-major block of that shape."""
    expected = 1
    for length, stride in zip(reversed(shape), reversed(view.strides), strict=True):
        if length != 1 and stride != expected:
            return False
        expected *= length
    return True


def _is_torch(tensor: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(tensor, torch.Tensor)


def _is_writable(call: Call, tensor: Any, argument: Argument) -> bool:
    """False for what a call reads through a copy, and for a view whose elements may share their memory."""
    if isinstance(tensor, np.ndarray):
        if not (tensor.flags.writeable and tensor.flags.aligned and tensor.dtype.isnative):
            return False
    elif not hasattr(tensor, "__dlpack__") or call.is_read_only(tensor):
        return False
    reach = 0
    for stride, length in sorted(zip(map(abs, argument.strides), argument.shape, strict=True)):
        if length > 1 and stride <= reach:
            return 0 in argument.shape
        reach += stride * max(length - 1, 0)
    return True


def _root_of(tensor: Any) -> np.ndarray[Any, Any] | None:
    """The row-major array of which a NumPy array is a view."""
    root = tensor
    while isinstance(root, np.ndarray) and isinstance(root.base, np.ndarray):
        root = root.base
    return root if isinstance(root, np.ndarray) and root.flags.c_contiguous else None
