"""Element types, devices, and Ingot's own tensor on a GPU."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from . import _checks, _native
from ._native import Error

if TYPE_CHECKING:
    from . import _migraphx_shape

DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(getattr(ml_dtypes, name, name)) for name in _native.type_names}
# The names of C++ and the text form, where they differ from NumPy's.
_OWN_NAMES = {
    "float32": "float",
    "float16": "half",
    "bfloat16": "bf16",
    "float64": "double",
    "float8_e8m0fnu": "fp8e8m0",
    "float6_e2m3fn": "fp6e2m3",
    "float6_e3m2fn": "fp6e3m2",
    "float4_e2m1fn": "fp4e2m1",
}
# From such as "half_type" to "float16".
ENUMERATORS = {_OWN_NAMES.get(name, name.replace("float8_", "fp8")) + "_type": name for name in DTYPES}
TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# A device is a pair of one of DLPack's device types and an index.
Device = tuple[int, int]
CPU, CUDA, HIP = 1, 2, 10
HOST: Device = (CPU, 0)
GPU_TYPES = {"cuda": CUDA, "hip": HIP}


def device_name(device: Device) -> str:
    return "cpu" if device == HOST else f"{'cuda' if device[0] == CUDA else 'hip'}:{device[1]}"


def plain_stream(stream: int | None) -> int:
    """Gives the default stream its one handle, 0. DLPack calls it None, and on CUDA also 1."""
    return 0 if stream is None or stream == 1 else stream


class Tensor:
    """A tensor on a GPU. Other libraries take it without a copy, with their `from_dlpack`."""

    def __init__(self, argument: _native.Argument, base: "Tensor | None" = None) -> None:
        self._argument = argument
        # The tensor of which it is a view.
        self._base = base
        self._writer: tuple[_native.Session, int] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._argument.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self._argument.dtype]

    @property
    def device(self) -> str:
        return device_name(self._argument.device)

    def data_ptr(self) -> int:
        """The address of the first element. It does not wait for the call that writes this tensor."""
        return self._argument.address

    def get_shape(self) -> "_migraphx_shape.shape":
        """The type, sizes and strides, as MIGraphX gives them."""
        # That module needs this one.
        from . import _migraphx_shape

        return _migraphx_shape.shape(type=self.dtype, lens=self.shape, strides=self._argument.strides)

    def numpy(self) -> npt.NDArray[Any]:
        """Waits for the call that writes this tensor, and copies it to the host."""
        return copy_to_array(self._on_stream(None).to_host())

    def __getitem__(self, index: slice | tuple[slice, ...]) -> "Tensor":
        """A view of the same memory, such as `cache[:, :, :length]`. It takes slices with steps of 1."""
        slices = index if isinstance(index, tuple) else (index,)
        lens, offset = list(self.shape), 0
        if len(slices) > len(lens) or not all(isinstance(it, slice) and it.step in (None, 1) for it in slices):
            raise Error(f"an ingot.Tensor of {len(lens)} dimensions takes a slice with a step of 1 for each")
        for axis, each in enumerate(slices):
            start, stop, _ = each.indices(lens[axis])
            lens[axis] = max(stop - start, 0)
            offset += start * self._argument.strides[axis]
        return self._view(lens, offset)

    def _view(self, lens: Sequence[int], offset: int) -> "Tensor":
        view = Tensor(self._argument.view(lens, offset), self._base or self)
        view._writer = self._writer
        return view

    def __dlpack_device__(self) -> Device:
        return self._argument.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Device | None = None,
        copy: bool | None = None,
    ) -> object:
        """Gives a versioned capsule to a consumer that knows DLPack 1, and the older kind to any other."""
        if copy or (dl_device is not None and tuple(dl_device) != self._argument.device):
            raise BufferError(f"an ingot.Tensor is shared where it lies, on {self.device}; numpy() copies it")
        unordered = stream == -1
        argument = self._argument if unordered else self._on_stream(plain_stream(stream))
        return argument.to_capsule(max_version is not None and max_version[0] >= 1)

    def __repr__(self) -> str:
        return f"ingot.Tensor(shape={self.shape}, dtype={self.dtype}, device='{self.device}')"

    def _on_stream(self, stream: int | None) -> _native.Argument:
        """The memory, ready for work on that stream or, with None, on the host."""
        if self._writer is not None and self._writer[1] != stream:
            (session, _), self._writer = self._writer, None
            session.synchronize()
        return self._argument


def empty(shape: int | Sequence[int], dtype: Any, device: str = "cpu") -> Tensor | npt.NDArray[Any]:
    """An uninitialised tensor: a NumPy array on "cpu", and a `Tensor` on "cuda", "hip", "gpu" or such as "cuda:1"."""
    lens = _checks.sizes(shape if isinstance(shape, Iterable) else [shape], "shape")
    name = type_name_of(dtype)
    family, _, index = _checks.instance(device, str, "device", "a string").partition(":")
    if device == "cpu":
        return empty_array(lens, name)
    if family == "gpu":
        family = _native.resolve_target(device).partition(":")[0]
    if family not in GPU_TYPES or not (index or "0").isdecimal() or len(index) > 4:
        raise Error(f"there is no device '{device}'; use cpu, gpu, cuda, hip, or a numbered one such as cuda:1")
    return Tensor(_native.allocate(name, lens, GPU_TYPES[family], int(index or 0)))


def empty_array(shape: Sequence[int], type_name: str) -> npt.NDArray[Any]:
    try:
        return np.empty(shape, DTYPES[type_name])
    except (MemoryError, ValueError) as reason:
        raise Error(f"cannot allocate {type_name}{list(shape)} on the host: {reason}") from None


def copy_to_array(host: _native.Argument) -> npt.NDArray[Any]:
    """Takes a row-major tensor on the host."""
    result = empty_array(host.shape, host.dtype)
    ctypes.memmove(result.ctypes.data, host.address, result.nbytes)
    return result


def type_name_of(dtype: Any) -> str:
    """Takes what NumPy does, PyTorch's types, and names such as "half_type"."""
    name = str(dtype).removeprefix("torch.")
    name = ENUMERATORS.get(name, name)
    if name in DTYPES:
        return name
    try:
        return TYPE_NAMES[np.dtype(dtype)]
    except (TypeError, ValueError, KeyError):
        raise Error(f"Ingot has no element type {dtype}; it has {', '.join(DTYPES)}") from None
