"""MIGraphX's spellings of tensors."""

import ctypes
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _checks, _native
from ._builder import Shape
from ._call import Call
from ._migraphx_shape import as_shape, shape
from ._native import Error
from ._tensor import GPU_TYPES, TYPE_NAMES, Device, Tensor, copy_to_array, empty, empty_array, type_name_of


class argument(np.ndarray[Any, Any]):
    """A NumPy array that shares the memory of any buffer, with MIGraphX's methods.

    `tolist()` is flat, and `==` between two of these gives one bool. What is computed from it is a plain array.
    """

    def __new__(cls, buffer: Any) -> "argument":
        array = np.asarray(buffer)
        type_name_of(array.dtype.newbyteorder("="))
        return array.view(cls)

    def get_shape(self) -> shape:
        strides = None if self.flags.c_contiguous else [abs(it) // self.itemsize for it in self.strides]
        return shape(type=self.dtype, lens=self.shape, strides=strides)

    def data_ptr(self) -> int:
        return self.ctypes.data

    def tolist(self) -> Any:
        return np.asarray(self).ravel().tolist()

    @staticmethod
    def save(arg: "argument", filename: str | os.PathLike[str]) -> None:
        """Writes a `.npy` file, whatever its name."""
        if arg.dtype.isbuiltin != 1:
            raise Error(f"a .npy file cannot name the type {arg.dtype}; save a view of its bytes")
        with open(filename, "wb") as file:
            np.save(file, np.asarray(arg))

    @staticmethod
    def load(filename: str | os.PathLike[str]) -> "argument":
        """Reads what `save` wrote."""
        try:
            return argument(np.load(filename))
        except (OSError, ValueError, EOFError) as reason:
            raise Error(f"cannot read '{filename}' as a .npy file: {reason}") from None

    def __eq__(self, other: object) -> Any:
        if isinstance(other, argument):
            return self.dtype == other.dtype and np.array_equal(np.asarray(self), np.asarray(other))
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return not self == other if isinstance(other, argument) else np.asarray(self) != other

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain if plain.ndim else plain[()]


@dataclass(frozen=True)
class Pointer:
    """Memory of the caller's. Only the program that it is given to can tell whether it is the host's or a GPU's."""

    shape: shape
    address: int

    def get_shape(self) -> Shape:
        return self.shape

    def data_ptr(self) -> int:
        return self.address

    def on(self, gpu: Device | None) -> Any:
        s = self.shape
        if gpu is not None:
            return Tensor(_native.view_address(TYPE_NAMES[s.dtype], s.lens(), s.strides(), self.address, *gpu))
        memory = memoryview((ctypes.c_char * s.bytes()).from_address(self.address))
        return np.ndarray(s.lens(), s.dtype, memory, strides=[it * s.type_size() for it in s.strides()])


def argument_from_pointer(shape: Shape, address: int) -> Pointer:
    """Views memory that the caller keeps alive: a GPU's for a program with `offload_copy=False`, else the host's."""
    described = as_shape(shape)
    if _checks.size(address, "address") == 0 and described.elements():
        raise Error("the address is null")
    return Pointer(described, address)


def generate_argument(s: Shape, seed: int = 0) -> argument:
    """The pseudo-random values that C++ gives for this shape and seed."""
    made = _native.generate_argument(TYPE_NAMES[as_shape(s).dtype], as_shape(s).lens(), _checks.size(seed, "seed"))
    return argument(copy_to_array(made))


def fill_argument(s: Shape, value: float) -> argument:
    """Every element is `value`."""
    result = empty_array(as_shape(s).lens(), TYPE_NAMES[s.dtype])
    result[...] = _converted(value, s.dtype)
    return argument(result)


def create_argument(s: Shape, values: Sequence[float]) -> argument:
    """Takes the elements in row-major order."""
    lens = as_shape(s).lens()
    flat = _converted(values, s.dtype)
    if flat.size != as_shape(s).elements():
        raise Error(f"the shape {lens} has {as_shape(s).elements()} elements, but {flat.size} values were given")
    return argument(flat.reshape(lens))


def allocate_gpu(s: Shape, host: bool = False) -> Any:
    """An uninitialised `Tensor` on GPU 0, or with `host` an array."""
    return empty(as_shape(s).lens(), s.dtype, "cpu" if host else "gpu")


def to_gpu(arg: Any, host: bool = False) -> Any:
    """A copy as a `Tensor` on GPU 0, or with `host` as an array."""
    if host:
        return argument(np.array(arg))
    gpu_type = GPU_TYPES[_native.resolve_target("gpu").partition(":")[0]]
    return Tensor(Call("cpu", None, (), None).view(arg, "arg").to_device(gpu_type, 0))


def from_gpu(arg: Any) -> argument:
    """Waits for the call that writes a tensor, and gives it on the host."""
    if isinstance(arg, Pointer):
        raise Error("a bare address does not say where it lies; read the tensor that it was taken from")
    if isinstance(arg, Tensor):
        return argument(arg.numpy())
    return argument(arg.cpu() if hasattr(arg, "cpu") else arg)


def _converted(values: object, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    try:
        return np.array(values, dtype)
    except (TypeError, ValueError, OverflowError) as reason:
        raise Error(f"the values do not convert to {dtype}: {reason}") from None
