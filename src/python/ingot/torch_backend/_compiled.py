"""One ATen graph as an executable, and the calls to it."""

import functools
import inspect
import operator
import re
import weakref
from collections.abc import Callable, Mapping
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
from ._lowering import Graph, inverse, lowering_for
from ._results import Results
from ._sizes import SYMBOLIC, Sizes, is_size
from ._storage import is_tensor, layout
from ._writes import check_writes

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
    on_compile: Callable[[Program, Executable], object] | None
    for_compile: dict[str, Any]

    @staticmethod
    def parse(options: Mapping[str, Any] | None) -> "Options":
        given = dict(_checks.by_name(options, "options"))
        known = ["freeze", "on_compile", *list(inspect.signature(Program.compile).parameters)[1:]]
        _checks.known_options(given, known)
        return Options(given.pop("target", None), given.pop("freeze", False), given.pop("on_compile", None), given)


class CompiledGraph:
    """Weights are inputs like any other, read where they lie, unless the option `freeze` makes constants of them."""

    _boxed_call = True

    def __init__(self, source: Any, options: Options) -> None:
        self._source = source
        self._options = options
        self._placeholders = source.graph.find_nodes(op="placeholder")
        self._sizes = Sizes([node.meta.get("val") for node in self._placeholders])
        facts = torch._guards.TracingContext.get().fw_metadata
        self._results = Results(source.graph, facts, self._sizes)
        self._nodes = _needed_nodes(source.graph, self._results.computed)
        _refuse_unknown_ops(self._nodes)
        self._device = _device_of(self._nodes)

        self._inputs = [(node.name, i, layout(node)) for i, node in enumerate(self._placeholders) if is_tensor(node)]
        self._outputs = [(node, inverse(layout(node)), node.meta["val"].device) for node in self._results.computed]
        self._written = facts.mutated_inp_runtime_indices
        weights = set(facts.static_input_indices) - set(self._written)
        self._activations = [i for _, i, _ in self._inputs if i not in weights]
        steady = [i for _, i, _ in self._inputs if i in weights and _is_fixed(self._placeholders[i], self._device)]
        # Viewing hundreds of weights anew would take longer than the kernels do. The first shows a call its device.
        self._steady = set(steady[1:])
        self._views: dict[int, tuple[int, Argument]] = {}

        # A graph that only views its inputs may still have to check them.
        self._has_work = bool(self._outputs) or any(map(_computes_tensors, self._nodes))
        freezes = options.freeze and bool(steady)
        self._frozen: Frozen[tuple[Executable, list[_Input]]] = Frozen(steady, self._device.type != "cpu")
        self._unfrozen = self._compile({}) if self._has_work and not freezes else None

    def __call__(self, inputs: list[Any]) -> list[Any]:
        if self._written:
            check_writes(inputs, self._written, self._activations)
        return self._results.assemble(self._run(inputs) if self._has_work else {}, inputs)

    def _run(self, inputs: list[Any]) -> dict[Any, Any]:
        executable, passed = self._unfrozen or self._frozen.find(inputs, self._compile)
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
        for name in self._sizes.used_arguments:
            value = inputs[self._sizes.arguments[name]]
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
        return {node: operator.attrgetter(node.target)(self._source).detach().cpu() for node in nodes}

    def _compile(self, constants: Mapping[int, Any]) -> tuple[Executable, list[_Input]]:
        passed = [it for it in self._inputs if it[1] not in constants]
        with _disable_current_modes():
            program = self._program(passed, constants)
        executable = program.compile(_target_for(self._device, self._options.target), **self._options.for_compile)
        if self._device.type != "cpu":
            executable._group = _queued_sessions
        _executables.add(executable)
        if self._options.on_compile is not None:
            self._options.on_compile(program, executable)
        return executable, passed

    def _program(self, passed: list[_Input], constants: Mapping[int, Any]) -> Program:
        program = Program()
        module = program.get_main_module()
        g = Graph(module, self._sizes)
        for name, i, order in passed:
            example = self._placeholders[i].meta["val"]
            dims = self._sizes.dims(example)
            stored = module.add_parameter(name, Shape(example.dtype, [dims[a] for a in order] or dims))
            g.values[self._placeholders[i]] = g.transpose(stored, inverse(order))
        for i, weight in constants.items():
            # To ask the weight itself for its address would count as a write.
            g.values[self._placeholders[i]] = module.add_literal(weight.detach().to("cpu", copy=True))
        for node in self._nodes:
            if node.op == "get_attr":
                g.values[node] = module.add_literal(self._attributes[node])
            elif _computes_tensors(node):
                try:
                    g.lower(node, _origin(node))
                except Error as reason:
                    raise Error(f"Ingot cannot compile {_describe(node)}: {reason}") from None

        results = [g.transpose(g.values[node], inverse(order)) for node, order, _ in self._outputs]
        module.add_return(results + g.checks)
        for name, parts in self._sizes.used_arguments.items():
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


def _computes_tensors(node: Any) -> bool:
    """Arithmetic on sizes is left out, since its results are known as expressions."""
    return node.op == "call_function" and not isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))


def _needed_nodes(graph: Any, computed: list[Any]) -> list[Any]:
    """Those that lead to a result or have an effect, but not the checks that PyTorch's own guards make."""
    checks = ("_assert_tensor_metadata", "sym_constrain_range")
    needed = set(computed)
    for node in reversed(graph.nodes):
        has_effect = node.op == "call_function" and node.is_impure() and not node.name.startswith(checks)
        if has_effect or node.op == "placeholder" or needed.intersection(node.users):
            needed.add(node)
    return [node for node in graph.nodes if node in needed]


def _refuse_unknown_ops(nodes: list[Any]) -> None:
    unknown: dict[str, Any] = {}
    for node in nodes:
        reads_value = node.target is torch.ops.aten._local_scalar_dense.default
        is_known = node.target is operator.getitem or lowering_for(node.target) is not None
        if reads_value or (_computes_tensors(node) and not is_known):
            unknown.setdefault(str(node.target), node)
    if unknown:
        raise Error(
            f"Ingot has no lowering for {'; '.join(map(_describe, unknown.values()))}. "
            "To have PyTorch run that part, put it in a function under @torch.compiler.disable"
        )


def _describe(node: Any) -> str:
    places = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    return f"{node.target} ({':'.join(places[-1]) if places else node.name})"


def _origin(node: Any) -> str:
    """The path of the module that the node is in, then its own name."""
    path, _ = next(reversed((node.meta.get("nn_module_stack") or {"": ("", None)}).values()))
    names = re.findall(r"\w+", re.sub(r"^L\['\w+'\]|\._modules", "", path))
    return "/".join([".".join(names), node.name]) if names else str(node.name)


def _device_of(nodes: list[Any]) -> Any:
    devices = {node.meta["val"].device for node in nodes if is_tensor(node)} - {torch.device("cpu")}
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        raise Error(f"Ingot runs a graph on the CPU or on one GPU, not on {', '.join(sorted(map(str, devices)))}")
    return devices.pop() if devices else torch.device("cpu")
