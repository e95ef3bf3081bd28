"""Running a compiled program."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checks, _native, _ties
from ._call import Call
from ._native import Error
from ._tensor import DTYPES, GPU_TYPES, TYPE_NAMES, Tensor
from ._torch_call import views_for

if TYPE_CHECKING:
    from ._program import Program


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A dimension is a number, or the name of a symbol, or an expression of symbols.

    A sequence is a list of tensors, and has no dims of its own. An optional may be None.
    """

    name: str
    dtype: np.dtype[Any]
    dims: tuple[int | str, ...]
    sequence: bool = False
    optional: bool = False


@dataclass(frozen=True)
class Kernel:
    """One launch: its family (map, reduce or contract), the ops fused into it, and the ONNX nodes they came from."""

    name: str
    family: str
    ops: list[str]
    nodes: list[str]


@dataclass(frozen=True)
class SlowPath:
    """Nodes that miss a fast path of the target, why they do, and what you can do about it."""

    nodes: list[str]
    reason: str
    advice: str


@dataclass(frozen=True)
class KernelTiming:
    """A launch's median time, the least that it must read and write, and its floating-point operations."""

    kernel: Kernel
    seconds: float
    bytes: int
    flops: int


@dataclass(frozen=True)
class ConversionResult:
    """How far one output of a converted model is from the original's, at its worst over the samples."""

    output: str
    largest_error: float
    relative_error: float
    cosine: float

    def __str__(self) -> str:
        return (
            f"{self.output}: largest error {self.largest_error:.3g}, relative error {self.relative_error:.3g}, "
            f"cosine {self.cosine:.6f}"
        )


class Results(list[Any]):
    """A call's outputs: a list in the graph's order, which also takes an output's name as an index."""

    __slots__ = ("names",)
    names: tuple[str, ...]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.names:
                raise Error(f"there is no output '{key}'; the outputs are {list(self.names)}")
            key = self.names.index(key)
        return super().__getitem__(key)


class Executable:
    """A compiled program, from `Program.compile`. Any number of threads may run it at once."""

    def __init__(self, native: _native.Executable) -> None:
        #: The target's full name, with the chip that the code is for.
        self.target = native.target
        #: A `TensorInfo` for each input.
        self.inputs = [
            TensorInfo(name, DTYPES[dtype], tuple(dims), *kind) for name, dtype, dims, *kind in native.inputs
        ]
        #: And for each output, in the order of `run`'s results.
        self.outputs = [
            TensorInfo(name, DTYPES[dtype], tuple(dims), *kind) for name, dtype, dims, *kind in native.outputs
        ]
        #: A `Kernel` for each launch.
        self.kernels = [Kernel(it.name, it.family, it.ops, it.nodes) for it in native.kernels]
        #: A `SlowPath` for each reason that the program is slower than it could be.
        self.slow_paths = [SlowPath(it.nodes, it.reason, it.advice) for it in native.slow_paths]
        #: That of the ONNX file.
        self.metadata = native.metadata
        #: The index of the GPU for calls with host tensors alone.
        self.device = native.device
        #: Whether a call waits for the GPU midway, for a branch or a size.
        self.synchronizes = native.synchronizes
        #: The inputs that give an axis or a rank, for whose values a call compiles.
        self.constant_inputs = native.constant_inputs
        #: The input of each tied output, by their names.
        self.ties = {self.outputs[output].name: self.inputs[source].name for output, source, _ in native.ties}
        #: The error of a conversion, on the `calibration` samples.
        self.conversion_errors: list[ConversionResult] = []

        self._native = native
        self._gpu_type = GPU_TYPES.get(self.target.partition(":")[0])
        self._results = [(output.name, TYPE_NAMES[output.dtype]) for output in self.outputs]
        self._sequences = {it.name for it in self.inputs if it.sequence}
        self._optionals = {it.name for it in self.inputs if it.optional}
        self._tied_inputs = {output: self.inputs[source].name for output, source, _ in native.ties}
        self._predicts = native.predicts_output_shapes
        self._names = tuple(it.name for it in self.outputs)
        self._output_names = {it.name for it in self.outputs}
        self._is_plain = (
            self._gpu_type is not None
            and not (self.synchronizes or self.constant_inputs)
            and len(self._output_names) == len(self.outputs)
            and not any(it.sequence or it.optional for it in (*self.inputs, *self.outputs))
        )
        # A call reports the faults of all sessions in it.
        self._group = _native.SessionGroup()
        # Compiles a program as this one was, with the kernels that are built already.
        self._build: Callable[[Program], Executable] | None = None
        self._sessions: list[_native.Session] = []
        self._idle_sessions: defaultdict[int, list[_native.Session]] = defaultdict(list)

    def run(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None, *, stream: object = None
    ) -> Results:
        """Gives the outputs, by position and name. `outputs` holds row-major tensors for some or all to be written to.

        With host tensors alone the results are NumPy arrays. With a tensor on the GPU they stay there: as PyTorch's
        tensors if one of its own was given, else as `Tensor`s. The call is queued on `stream` or PyTorch's current
        stream, and returns at once; with no such stream, or with a host tensor, it waits. An index out of
        range in a queued call is an error of a later one, at the latest the first after it has finished.

        A tied output is a view of its input's buffer, which the call overwrites, or of a larger one if the input has
        no room of its own.
        """
        results = Results(self._run(inputs, outputs, stream))
        results.names = self._names
        return results

    def _run(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None, stream: object) -> list[Any]:
        if self._is_plain and stream is None and (queued := self._run_torch(inputs, outputs)) is not None:
            return queued
        inputs = _checks.by_name(inputs, "inputs")
        outputs = _checks.by_name(outputs, "outputs")
        for name in outputs:
            if name not in self._output_names:
                raise Error(f"there is no output '{name}'; the outputs are {[it.name for it in self.outputs]}")

        call = Call(self.target, self._gpu_type, (*inputs.values(), *outputs.values()), stream)
        arguments = self._view_inputs(call, inputs)
        given = {name: call.view(tensor, name, written=True) for name, tensor in outputs.items()}
        shapes = self._output_shapes(call, arguments, given)
        if shapes is None:
            return self._run_to_new(call, inputs, arguments)
        results, targets = [], []
        for number, ((name, type_name), shape) in enumerate(zip(self._results, shapes, strict=True)):
            # A graph may list a name twice; only the first gets the caller's tensor.
            target = given.pop(name, None)
            if target is not None:
                results.append(outputs[name])
            elif (source := self._tied_inputs.get(number)) is not None:
                results.append(_ties.reuse_buffer(call, inputs[source], arguments[source], shape))
            else:
                results.append(call.make_result(shape, type_name))
            targets.append(call.view(results[-1], name, written=True) if target is None else target)

        session, idle = self._take_session(self._device_of(call))
        try:
            session.run(arguments, targets, call.stream or 0, call.waits)
        finally:
            idle.append(session)
        for result in results:
            if isinstance(result, Tensor):
                result._writer = None if call.waits else (session, call.stream or 0)
        return results

    def synchronize(self) -> None:
        """Waits for the queued calls. An error names the op if one of them met an index out of range."""
        for session in self._sessions:
            session.synchronize()

    def profile(self, inputs: Mapping[str, Any], iterations: int = 20) -> list[KernelTiming]:
        """Times each of `kernels` on these inputs."""
        inputs = _checks.by_name(inputs, "inputs")
        iterations = _checks.size(iterations, "iterations")
        # A profile runs on the default stream.
        call = Call(self.target, self._gpu_type, inputs.values(), None if self._gpu_type is None else 0)
        arguments = self._view_inputs(call, inputs)
        session, idle = self._take_session(self._device_of(call))
        try:
            timings = session.profile(arguments, iterations)
        finally:
            idle.append(session)
        return [KernelTiming(k, it.seconds, it.bytes, it.flops) for k, it in zip(self.kernels, timings, strict=True)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file that `load` reads. If that fails or is killed midway, an old file at `path` stays whole.

        It is an error if `path` leads to the model's own file or its external data.
        """
        self._native.save(_checks.path(path, "path"))

    def to_bytes(self) -> bytes:
        """The bytes of the file that `save` writes."""
        return self._native.to_bytes()

    def to(self, device: int) -> "Executable":
        """The same executable, whose calls with host tensors alone run on the GPU of that index."""
        moved = type(self)(self._native.on_device(_device_index(device)))
        moved._build, moved.conversion_errors = self._build, list(self.conversion_errors)
        return moved

    def refit(self, program: "Program") -> "Executable":
        """An executable for the same model with other weights, which has this one's options and kernels.

        The passes run again, so what they fold, join or pack comes from the new weights. This one stays as it is.
        """
        if self._build is None:
            raise Error("a loaded or calibrated executable cannot be refitted; compile the program")
        built = self._build(program)
        if built.inputs != self.inputs or built._results != self._results:
            raise Error(
                f"the program is another model: it takes {built.inputs} and gives {built.outputs}, "
                f"but the executable takes {self.inputs} and gives {self.outputs}"
            )
        built._build = self._build
        return built.to(self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_bytes(), self.device)

    def __repr__(self) -> str:
        return f"<ingot.Executable for {self.target}, {len(self.kernels)} kernels>"

    def _run_torch(self, inputs: object, outputs: object) -> list[Any] | None:
        """None, with nothing done, unless the call is as simple as most are."""
        given = {} if outputs is None else outputs
        if type(inputs) is not dict or type(given) is not dict or (torch := sys.modules.get("torch")) is None:
            return None
        views = views_for(torch)
        index = views.gpu_of(inputs)
        if index < 0 or views.gpu_type != self._gpu_type or not self._output_names.issuperset(given):
            return None
        arguments = views.view_all(inputs, index)
        if arguments is None or not all(type(name) is str for name in arguments):
            return None
        if len(given) < len(self._results):
            if not self._predicts or not given.keys() >= self.ties.keys():
                return None
            try:
                shapes = self._native.output_shapes(arguments)
            except Error:
                return None
            given = {
                name: given[name] if name in given else views.empty(shape, type_name, index)
                for (name, type_name), shape in zip(self._results, shapes, strict=True)
            }
        targets = views.view_all(given, index)
        if targets is None:
            return None
        session, idle = self._take_session(index)
        try:
            session.run(arguments, [targets[name] for name, _ in self._results], views.stream_on(index), False)
        finally:
            idle.append(session)
        return [given[name] for name, _ in self._results]

    def _view_inputs(self, call: Call, inputs: Mapping[str, Any]) -> dict[str, _native.Argument]:
        return {
            name: call.view_sequence(tensor, name) if name in self._sequences else call.view(tensor, name)
            for name, tensor in inputs.items()
            if tensor is not None or name not in self._optionals
        }

    def _output_shapes(
        self, call: Call, arguments: Mapping[str, _native.Argument], given: Mapping[str, _native.Argument]
    ) -> list[list[int]] | None:
        """None if only the call can tell."""
        if self._predicts:
            try:
                return self._native.output_shapes(arguments)
            except Error:
                # A size may lie on the GPU, or the program that is compiled for these sizes may not predict them.
                # Any other cause shows again in the call.
                if call.gpu is None and given:
                    raise
        if not given:
            return None
        if any(name not in given for name, _ in self._results):
            raise Error("the outputs' shapes are known only after the call, so give tensors for all of them or none")
        return [given[name].shape for name, _ in self._results]

    def _run_to_new(self, call: Call, inputs: Mapping[str, Any], arguments: dict[str, _native.Argument]) -> list[Any]:
        """Has the runtime make the outputs, and waits."""
        for name in self._tied_inputs.values():
            if name in arguments:
                _ties.expect_reusable(call, name, inputs[name], arguments[name])
        session, idle = self._take_session(self._device_of(call))
        try:
            # A tied output and the tensors of a sequence are parts of a buffer, which the runtime must own.
            if call.has_allocator and not self._tied_inputs and not any(it.sequence for it in self.outputs):
                made = session.run_to_allocated(arguments, call.stream or 0, call.allocate)
            else:
                made = session.run_to_new(arguments, call.stream or 0, call.gpu is not None)
        finally:
            idle.append(session)
        results = []
        for number, result in enumerate(made):
            source = self._tied_inputs.get(number)
            stayed = source is not None and result.address == arguments[source].address
            view = _ties.resized(inputs[source], result.shape) if source is not None and stayed else None
            results.append(call.adopt(result) if view is None else view)
        return results

    def _device_of(self, call: Call) -> int:
        return self.device if call.gpu is None else call.gpu[1]

    def _take_session(self, index: int) -> tuple[_native.Session, list[_native.Session]]:
        """A session on that device which no other thread is using, and the list to which it goes back."""
        idle = self._idle_sessions[index]
        try:
            return idle.pop(), idle
        except IndexError:
            session = _native.Session(self._native, index, self._group)
            self._sessions.append(session)
            return session, idle


def load(path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview, device: int = 0) -> Executable:
    """Reads a saved executable. It holds native code: trust it as you would a program.

    Calls with host tensors alone run on the GPU whose index is `device`.
    """
    index = _device_index(device)
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        return Executable(_native.load(bytes(path_or_bytes), False, index))
    return Executable(_native.load(_checks.path(path_or_bytes, "path_or_bytes, unless it is bytes,"), True, index))


def _device_index(device: object) -> int:
    index = _checks.size(device, "device")
    if index >= 2**31:
        raise Error(f"there is no device number {index}")
    return index
