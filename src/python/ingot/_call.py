"""The tensors of one call: NumPy's, PyTorch's, Ingot's, and any others that speak DLPack."""

import functools
import math
import sys
import weakref
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from . import _checks, _native
from ._native import Argument, Error
from ._tensor import (
    CPU,
    CUDA,
    DTYPES,
    HIP,
    HOST,
    TYPE_NAMES,
    Device,
    Tensor,
    copy_to_array,
    device_name,
    empty_array,
    plain_stream,
)

# DLPack's types for pinned host memory.
_PINNED = (3, 11)
# A capsule from before DLPack 1.0 cannot say that a tensor is immutable, as all of these libraries' are.
_IMMUTABLE = ("jax", "jaxlib", "pyarrow", "tensorflow")


class Call:
    """Finds a call's GPU and stream, views its tensors where they lie, and makes results of the same kind."""

    def __init__(self, target: str, gpu_type: int | None, tensors: Collection[Any], stream: object) -> None:
        self._target = target
        self._gpu_type = gpu_type
        # PyTorch is never imported here: a caller who has its tensors has done that.
        self._torch: Any = sys.modules.get("torch")
        self._torch_device: Any = None
        self._torch_stream: Any = None
        self._touches_host = False
        self._kept: list[Argument] = []
        # What `allocate` gave, by address, for as long as the runtime holds it.
        self._allocated: dict[int, weakref.ref[Any]] = {}
        self._read_only: tuple[Any, ...] = ()
        self.gpu: Device | None = None
        self.stream = None if stream is None else _stream_handle(stream)
        if stream is not None and gpu_type is None:
            raise Error(f"a stream was given, but this executable is for {target}, which has none")

        if self._torch is not None and gpu_type is not None:
            for tensor in tensors:
                if isinstance(tensor, self._torch.Tensor) and tensor.is_cuda:
                    self._follow_torch(tensor.device)
                    break
        if self.stream is None and gpu_type is not None and (cupy := sys.modules.get("cupy")):
            devices = (tensor.device.id for tensor in tensors if isinstance(tensor, cupy.ndarray))
            if (index := next(devices, None)) is not None:
                self.stream = plain_stream(cupy.cuda.get_current_stream(index).ptr)

    @property
    def waits(self) -> bool:
        """A call may be left running only on a stream of the caller's, which orders all else that uses its memory."""
        return self.stream is None or self._touches_host

    @property
    def has_allocator(self) -> bool:
        return self.gpu is not None and self._torch_device is not None

    def allocate(self, size: int) -> Any:
        """Bytes from PyTorch's allocator, for a result whose size the call has just found."""
        memory = self.make_result([size], "uint8")
        self._allocated[memory.data_ptr()] = weakref.ref(memory)
        return memory

    def view(self, tensor: Any, name: str, *, written: bool = False) -> Argument:
        if type(tensor) is Argument:
            # From an earlier call, on a device that another tensor of this one is on too.
            return tensor
        try:
            argument = self._view(tensor, written)
            self._note_device(argument.device)
        except (Error, BufferError, RuntimeError, TypeError, ValueError) as reason:
            raise Error(f"{'output' if written else 'input'} '{name}': {reason}") from None
        return argument

    def view_sequence(self, tensors: Any, name: str) -> Argument:
        if not isinstance(tensors, list | tuple):
            raise Error(f"input '{name}' is a sequence, so it must be a list of tensors, not {type(tensors).__name__}")
        items = [self.view(tensor, name) for tensor in tensors]
        # A view keeps its array alive, and the sequence has only copies of the views.
        self._kept += items
        if self.gpu is not None and self._torch_device is not None:
            # The tensors are read on the host.
            self._torch.cuda.synchronize(self._torch_device)
        return _native.make_sequence(items)

    def is_read_only(self, tensor: Any) -> bool:
        """Whether a tensor that this call has viewed through DLPack must not be written."""
        return any(it is tensor for it in self._read_only)

    def adopt(self, result: Argument) -> Any:
        """What the runtime has made for a call that has ended, as a result of the caller's kind."""
        if result.is_none:
            return None
        if result.is_sequence:
            return [self.adopt(item) for item in result.items()]
        if result.device == HOST:
            return copy_to_array(result.to_host())
        if (held := self._allocated.get(result.address)) is not None and (memory := held()) is not None:
            # It shares the allocator's own storage, so `record_stream` on it has its effect.
            size = math.prod(result.shape) * DTYPES[result.dtype].itemsize
            return memory[:size].view(getattr(self._torch, result.dtype)).view(result.shape)
        return Tensor(result) if self._torch_device is None else self._torch.from_dlpack(Tensor(result))

    def make_result(self, shape: Sequence[int], type_name: str) -> Any:
        if self.gpu is None:
            return empty_array(shape, type_name)
        if self._torch_device is None:
            return Tensor(_native.allocate(type_name, shape, *self.gpu))
        # PyTorch's allocator is fast, knows of streams, and works inside its graph capture.
        try:
            if self._torch_stream is None:
                return self._empty_torch_tensor(shape, type_name)
            with self._torch.cuda.stream(self._torch_stream):
                return self._empty_torch_tensor(shape, type_name)
        except RuntimeError as reason:
            raise Error(f"cannot allocate {type_name}{list(shape)} on {self._torch_device}: {reason}") from None

    def _empty_torch_tensor(self, shape: Sequence[int], type_name: str) -> Any:
        return self._torch.empty(shape, dtype=getattr(self._torch, type_name), device=self._torch_device)

    def _follow_torch(self, device: Any) -> None:
        """Runs on PyTorch's current stream, or has the stream that was given wait for it."""
        cuda = self._torch.cuda
        self._torch_device = device
        current = cuda.current_stream(device.index)
        if self.stream is None:
            self.stream = current.cuda_stream
        elif self.stream != current.cuda_stream:
            given = cuda.ExternalStream(self.stream, device) if self.stream else cuda.default_stream(device)
            given.wait_stream(current)
            self._torch_stream = given

    def _note_device(self, device: Device) -> None:
        if device == HOST:
            self._touches_host = True
        elif device[0] != self._gpu_type:
            raise Error(f"it is on {device_name(device)}, but this executable is for {self._target}")
        elif self.gpu is None:
            self.gpu = device

    def _view(self, tensor: Any, written: bool) -> Argument:
        if isinstance(tensor, np.ndarray):
            return _view_array(tensor, written)
        if self._torch is not None and isinstance(tensor, self._torch.Tensor):
            return self._view_torch(tensor)
        if isinstance(tensor, Tensor):
            return tensor._on_stream(self.stream or 0)
        if hasattr(tensor, "__dlpack__"):
            return self._view_dlpack(tensor, written)
        if written:
            raise Error(f"it must be an array or a tensor, not {type(tensor).__name__}")
        return _view_array(np.asarray(tensor), written)

    def _view_dlpack(self, tensor: Any, written: bool) -> Argument:
        device_type = tensor.__dlpack_device__()[0]
        on_host = device_type == CPU or device_type in _PINNED
        order = {} if on_host else {"stream": self.stream or (0 if device_type == HIP else 1)}
        try:
            capsule = tensor.__dlpack__(max_version=(1, 1), **order)
        except TypeError:
            # The protocol's way to find a producer from before version 1.0.
            capsule = tensor.__dlpack__(**order)
        argument, read_only = _native.from_capsule(capsule)
        if read_only or type(tensor).__module__.partition(".")[0] in _IMMUTABLE:
            if written:
                raise Error("the tensor is read-only; give one that is writeable")
            self._read_only += (tensor,)
        return argument

    def _view_torch(self, tensor: Any) -> Argument:
        """Reads the tensor's own fields, which takes a fraction of the time of its `__dlpack__`."""
        if tensor.is_cuda:
            device = (HIP if self._torch.version.hip else CUDA, tensor.get_device())
        elif tensor.is_cpu:
            device = HOST
        else:
            raise Error(f"Ingot cannot use memory on {tensor.device}")
        if tensor.is_neg():
            raise Error("its sign is not applied yet; call resolve_neg() on it")
        type_name = _torch_type_name(tensor.dtype)
        return _native.view_address(type_name, tensor.shape, tensor.stride(), tensor.data_ptr(), *device)


@functools.cache
def _torch_type_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _stream_handle(stream: object) -> int:
    """Takes a stream of PyTorch or CuPy, or the handle of any."""
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    return plain_stream(_checks.size(handle, "stream, unless it is one of PyTorch or CuPy,"))


def _view_array(array: np.ndarray[Any, Any], written: bool) -> Argument:
    usable = array.dtype.isnative and array.flags.aligned
    if written and not (usable and array.flags.writeable):
        raise Error("the array must be writeable, aligned, and in this machine's byte order")
    if not usable:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype not in TYPE_NAMES:
        raise Error(f"Ingot has no element type {array.dtype}")
    return _native.view_buffer(array, TYPE_NAMES[array.dtype])
