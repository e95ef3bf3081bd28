"""Some nodes of an ATen graph as an executable, and the calls to it."""

import contextlib
import functools
import inspect
import operator
import weakref
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from .. import _checks
from .._builder import Shape
from .._call import Call
from .._executable import Executable
from .._native import Argument, Error, SessionGroup
from .._program import Program
from ._freezing import Frozen
from ._lowering import Graph, inverse
from ._nodes import Refusal, attribute_of, computes_tensors, origin
from ._sizes import Sizes, is_size
from ._storage import is_tensor, layout

_executables: weakref.WeakSet[Executable] = weakref.WeakSet()
# A model is several graphs, as for its prompts and its steps. The next call of any reports a fault in a queued one.
_queued_sessions = SessionGroup()

# A parameter's name, the position of its tensor among the graph's inputs, and that tensor's `layout`.
_Input = tuple[str, int, list[int]]


def synchronize() -> None:
    """Waits for all compiled graphs' calls on the GPU. An error names the op if one met an index out of range."""
    for executable in list(_executables):
        executable.synchronize()


@dataclass(frozen=True)
class Options:
    target: str | None
    freeze: bool
    strict: bool
    on_compile: Callable[[Program, Executable], object] | None
    for_compile: dict[str, Any]

    @staticmethod
    def parse(options: Mapping[str, Any] | None) -> "Options":
        given = dict(_checks.by_name(options, "options"))
        known = ["freeze", "strict", "on_compile", *list(inspect.signature(Program.compile).parameters)[1:]]
        _checks.known_options(given, known)
        return Options(
            target=given.pop("target", None),
            freeze=bool(given.pop("freeze", False)),
            strict=bool(given.pop("strict", False)),
            on_compile=given.pop("on_compile", None),
            for_compile=given,
        )


class Part:
    """Weights are inputs like any other, read where they lie, unless the option `freeze` makes constants of them."""

    def __init__(
        self, inputs: list[Any], nodes: list[Any], outputs: list[Any], weights: Container[Any], options: Options
    ) -> None:
        """All are nodes. It only lowers them, and raises a `Refusal` for one that it cannot."""
        self.inputs = inputs
        self._nodes = nodes
        self._options = options
        self._sizes = Sizes([node.meta.get("val") for node in inputs])
        self._device = device_of([*inputs, *nodes])
        self._tensors = [(node.name, i, layout(node)) for i, node in enumerate(inputs) if is_tensor(node)]
        self._outputs = [(node, inverse(layout(node)), node.meta["val"].device) for node in outputs]

        steady = [i for _, i, _ in self._tensors if inputs[i] in weights and _is_fixed(inputs[i], self._device)]
        # Viewing hundreds of weights anew would take longer than the kernels do. The first shows a call its device.
        self._steady = set(steady[1:])
        self._views: dict[int, tuple[int, Argument]] = {}
        self._frozen: Frozen[tuple[Executable, list[_Input]]] = Frozen(steady, self._device.type != "cpu")
        self._freezes = options.freeze and bool(steady)
        self._unfrozen: tuple[Executable, list[_Input]] | None = None
        self._lowered = self._program(self._tensors, {})

    def compile(self) -> None:
        """With `freeze` that waits for the first call, which brings the weights."""
        if not self._freezes:
            self._unfrozen = self._executable(self._lowered), self._tensors

    def run(self, inputs: list[Any]) -> dict[Any, Any]:
        """Gives each output's tensor, dense in the order of its `layout`."""
        executable, passed = self._unfrozen or self._frozen.find(inputs, self._compile_with)
        tensors = {}
        for name, i, order in passed:
            address, view = self._views.get(i, (None, None))
            if view is None or address != inputs[i].data_ptr():
                view = inputs[i].permute(order) if order else inputs[i]
                if i in self._steady:
                    self._views[i] = (
                        view.data_ptr(),
                        Call(executable.target, executable._gpu_type, (), None).view(view, name),
                    )
            tensors[name] = view
        for name, (_, value_in) in self._sizes.passed.items():
            value = value_in(inputs)
            tensors[f"size_{name}"] = torch.empty(max(value, 0), max(-value, 0), 0, **self._as_carrier)
        if not tensors:
            tensors["device"] = torch.empty(0, **self._as_carrier)

        results = {}
        for (node, order, device), result in zip(self._outputs, executable.run(tensors), strict=False):
            result = _from_numpy(result) if isinstance(result, np.ndarray) else result
            result = result if result.device == device else result.to(device)
            results[node] = result.permute(order) if order else result
        return results

    @property
    def _as_carrier(self) -> dict[str, Any]:
        return {"dtype": torch.uint8, "device": self._device}

    @functools.cached_property
    def _attributes(self) -> dict[Any, Any]:
        """The trace's own constants. They are kept, as a compile during a capture could not copy them from a GPU."""
        nodes = [node for node in self._nodes if node.op == "get_attr"]
        return {node: attribute_of(node).detach().cpu() for node in nodes}

    def _compile_with(self, constants: Mapping[int, Any]) -> tuple[Executable, list[_Input]]:
        passed = [it for it in self._tensors if it[1] not in constants]
        return self._executable(self._program(passed, constants)), passed

    def _executable(self, program: Program) -> Executable:
        executable = program.compile(_target_for(self._device, self._options.target), **self._options.for_compile)
        if self._device.type != "cpu":
            executable._group = _queued_sessions
        _executables.add(executable)
        if self._options.on_compile is not None:
            self._options.on_compile(program, executable)
        return executable

    def _program(self, passed: list[_Input], constants: Mapping[int, Any]) -> Program:
        with _disable_current_modes():
            return self._lower(passed, constants)

    @contextlib.contextmanager
    def _refusing(self, node: Any) -> Iterator[None]:
        """An input is refused in the name of its first reader, and one of several results in that of its op."""
        try:
            yield
        except Error as reason:
            if node in self.inputs:
                node = next((it for it in self._nodes if it in node.users and computes_tensors(it)), node)
            elif node.target is operator.getitem:
                node = node.args[0]
            raise Refusal(node, str(reason)) from None

    def _lower(self, passed: list[_Input], constants: Mapping[int, Any]) -> Program:
        program = Program()
        module = program.get_main_module()
        g = Graph(module, self._sizes)
        for name, i, order in passed:
            example = self.inputs[i].meta["val"]
            with self._refusing(self.inputs[i]):
                dims = self._sizes.dims(example)
            stored = module.add_parameter(name, Shape(example.dtype, [dims[a] for a in order] or dims))
            g.values[self.inputs[i]] = g.transpose(stored, inverse(order))
        for i, weight in constants.items():
            # To ask the weight itself for its address would count as a write.
            g.values[self.inputs[i]] = module.add_literal(weight.detach().to("cpu", copy=True))
        for node in self._nodes:
            if node.op == "get_attr":
                g.values[node] = module.add_literal(self._attributes[node])
            elif computes_tensors(node):
                with self._refusing(node):
                    g.lower(node, origin(node))

        results = [g.transpose(g.values[node], inverse(order)) for node, order, _ in self._outputs]
        module.add_return(results + g.checks)
        for name, (parts, _) in self._sizes.passed.items():
            module.add_parameter(f"size_{name}", Shape("uint8", [*parts, 0]))
        if not module.get_parameters():
            module.add_parameter("device", Shape("uint8", [0]))
        return program


def _target_for(device: Any, asked: str | None) -> str:
    """A kind of GPU with no chip or index means the one that the tensors are on."""
    if device.type == "cpu":
        return asked or "cpu"
    return asked if asked and asked not in ("gpu", "cuda", "hip") else f"{asked or 'gpu'}:{device.index}"


def _from_numpy(array: np.ndarray[Any, Any]) -> Any:
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def _is_fixed(node: Any, device: Any) -> bool:
    """True if it is on the device, and PyTorch's guards leave nothing of it to change but its address."""
    example = node.meta["val"]
    return example.device == device and not any(map(is_size, (*example.shape, *example.stride())))


def device_of(nodes: list[Any]) -> Any:
    devices = {node.meta["val"].device for node in nodes if is_tensor(node)} - {torch.device("cpu")}
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        raise Error(f"Ingot runs a graph on the CPU or on one GPU, not on {', '.join(sorted(map(str, devices)))}")
    return devices.pop() if devices else torch.device("cpu")
