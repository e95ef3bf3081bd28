"""The calls of one executable on PyTorch's tensors."""

import operator
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from .. import _native
from .._executable import Executable
from .._native import Argument, CallFrame, Error
from .._tensor import HOST, TYPE_NAMES
from .._torch_call import views_for
from ._lowering import inverse, type_of
from ._sizes import Sizes
from ._storage import layout

_address_of = torch.Tensor.data_ptr


class Slot:
    """A tensor of the graph, as the executable has it: with its axes in the order of memory, and complex as pairs."""

    def __init__(self, name: str, example: Any, order: list[int]) -> None:
        self.name, self.order = name, order
        self.dtype, self.device = example.dtype, example.device
        self.type_name = TYPE_NAMES[type_of(example)]
        # A flag of the tensor stands for a change of its signs.
        self.is_lazy = bool(example.is_conj() or example.is_neg())

    @staticmethod
    def of(node: Any) -> "Slot":
        return Slot(node.name, node.meta["val"], layout(node))

    def stored(self, tensor: Any) -> Any:
        tensor = tensor.permute(self.order) if self.order else tensor
        return torch.view_as_real(tensor) if self.dtype.is_complex else tensor

    def traced(self, stored: Any) -> Any:
        if self.dtype.is_complex:
            # NumPy gives an empty array strides that PyTorch would refuse.
            stored = torch.view_as_complex(stored if stored.numel() else stored.new_empty(stored.shape))
        return stored.permute(inverse(self.order)) if self.order else stored


@dataclass
class _Frame:
    """What one thread's calls share for as long as their sizes and strides stay."""

    native: CallFrame
    key: object = None
    # The arguments of `empty_strided` for each result.
    results: list[tuple[Sequence[int], Sequence[int], Any]] = field(default_factory=list)


class Launcher:
    """A weight's sizes and strides are fixed by PyTorch's guards, so of those a call passes only the addresses."""

    def __init__(
        self,
        executable: Executable,
        inputs: dict[int, Slot],
        weights: Container[int],
        outputs: dict[Any, Slot],
        sizes: Sizes,
        device: Any,
    ) -> None:
        """`inputs` and `weights` go by positions in a call's list. The executable may have more outputs, to check."""
        self._executable, self._device, self._outputs = executable, device, outputs
        self._slots = list(inputs.values())
        self._pick = _picker(list(inputs))
        self._lazy = [number for number, slot in enumerate(self._slots) if slot.is_lazy]
        self._varying = [n for n, (i, slot) in enumerate(inputs.items()) if i not in weights or slot.is_lazy]
        self._passed = {f"size_{name}": value_in for name, (_, value_in) in sizes.passed.items()}
        self._unread = {it.name for it in executable.inputs} - {it.name for it in self._slots} - self._passed.keys()

        self._views = views_for(torch)
        self._is_on_gpu = device.type != "cpu"
        self._place = (self._views.gpu_type, device.index) if self._is_on_gpu else HOST
        self._is_direct = (
            all(slot.device == device for slot in (*self._slots, *outputs.values()))
            and executable._gpu_type == (self._views.gpu_type if self._is_on_gpu else None)
            and executable._predicts
            # A frame goes by the inputs' shapes, so it cannot serve a size that follows from their elements.
            and all(sizes.knows(size) for node in outputs for size in node.meta["val"].shape)
        )
        # For each result that is written into an input, that one's number.
        names = [slot.name for slot in self._slots]
        self._tied = {output: names.index(name) for output, name in executable._tied_inputs.items()}
        self._idle_frames: list[_Frame] = []

    def run(self, inputs: list[Any]) -> dict[Any, Any]:
        """Gives each output's tensor, dense in the order of its `layout`."""
        tensors = self._pick(inputs)
        if self._lazy:
            tensors = [it.resolve_conj().resolve_neg() if n in self._lazy else it for n, it in enumerate(tensors)]
        integers = [value_in(inputs) for value_in in self._passed.values()]
        results = self._run_direct(tensors, integers) if self._is_direct else self._run_by_name(tensors, integers)
        return dict(zip(self._outputs, results, strict=False))

    def _run_direct(self, tensors: Sequence[Any], integers: list[int]) -> list[Any]:
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            frame = self._new_frame(tensors)
        varying = map(tensors.__getitem__, self._varying)
        key = integers, [(it.shape, it.stride(), it.dtype, it.get_device()) for it in varying]
        if key != frame.key:
            self._fit(frame, tensors, integers)
            frame.key = key
        device = self._device
        results = [
            tensors[self._tied[n]] if n in self._tied else torch.empty_strided(*strided, dtype=dtype, device=device)
            for n, (*strided, dtype) in enumerate(frame.results)
        ]
        addresses = list(map(_address_of, tensors)), list(map(_address_of, results))
        stream = self._views.stream_on(device.index) if self._is_on_gpu else 0
        session, idle = self._executable._take_session(self._place[1])
        try:
            session.run_at(frame.native, *addresses, stream, not self._is_on_gpu)
        finally:
            idle.append(session)
            self._idle_frames.append(frame)
        return results

    def _new_frame(self, tensors: Sequence[Any]) -> _Frame:
        names = [*(slot.name for slot in self._slots), *self._passed, *self._unread]
        native = CallFrame(names)
        for number in range(len(tensors)):
            native.set_input(number, self._like(number, tensors))
        for number in range(len(names) - len(self._unread), len(names)):
            native.set_input(number, self._empty([0]))
        return _Frame(native)

    def _fit(self, frame: _Frame, tensors: Sequence[Any], integers: list[int]) -> None:
        for number in self._varying:
            frame.native.set_input(number, self._like(number, tensors))
        for number, value in enumerate(integers, len(tensors)):
            frame.native.set_input(number, self._empty(_carrier_shape(value)))
        shapes = frame.native.fit_outputs(self._executable._native, self._empty([0]))
        frame.results = [_strided(slot, shape) for slot, shape in zip(self._outputs.values(), shapes, strict=False)]
        checks = list(zip(shapes, self._executable._results, strict=True))[len(self._outputs) :]
        frame.results += [(shape, _row_major(shape), getattr(torch, type_name)) for shape, (_, type_name) in checks]

    def _like(self, number: int, tensors: Sequence[Any]) -> Argument:
        slot, tensor = self._slots[number], tensors[number]
        if (tensor.dtype, tensor.device) != (slot.dtype, slot.device):
            # An op that PyTorch has run may not keep the promise of its trace.
            raise Error(
                f"{slot.name} is of {tensor.dtype} on {tensor.device}, but was traced as {slot.dtype} on {slot.device}"
            )
        stored = slot.stored(tensor)
        return _native.view_address(slot.type_name, stored.shape, stored.stride(), 0, *self._place)

    def _empty(self, shape: Sequence[int]) -> Argument:
        return _native.view_address("uint8", shape, [], 0, *self._place)

    def _run_by_name(self, tensors: Sequence[Any], integers: list[int]) -> list[Any]:
        """For results whose sizes depend on data, and for tensors that are not where the executable runs."""
        named = {slot.name: slot.stored(it) for slot, it in zip(self._slots, tensors, strict=True)}
        shapes = dict(zip(self._passed, map(_carrier_shape, integers), strict=True)) | dict.fromkeys(self._unread, (0,))
        named |= {name: torch.empty(shape, dtype=torch.uint8, device=self._device) for name, shape in shapes.items()}
        results = (_from_numpy(it) if isinstance(it, np.ndarray) else it for it in self._executable.run(named))
        return [slot.traced(it.to(slot.device)) for slot, it in zip(self._outputs.values(), results, strict=False)]


def _picker(positions: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """`itemgetter` gives no tuple for fewer than two."""
    return operator.itemgetter(*positions) if len(positions) > 1 else lambda inputs: [inputs[i] for i in positions]


def _carrier_shape(value: int) -> tuple[int, ...]:
    return max(value, 0), max(-value, 0), 0


def _row_major(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return strides


def _strided(slot: Slot, stored_shape: list[int]) -> tuple[list[int], list[int], Any]:
    shape = stored_shape[:-1] if slot.dtype.is_complex else stored_shape
    strides, axes = _row_major(shape), inverse(slot.order) or range(len(shape))
    return [shape[axis] for axis in axes], [strides[axis] for axis in axes], slot.dtype


def _from_numpy(array: np.ndarray[Any, Any]) -> Any:
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
