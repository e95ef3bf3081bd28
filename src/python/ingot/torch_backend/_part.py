"""Some nodes of an ATen graph as an executable, and the calls to it."""

import functools
import inspect
import weakref
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .. import _checks
from .._builder import Instruction, Module, Shape
from .._executable import Executable
from .._native import Error, SessionGroup
from .._program import Program
from ._freezing import Frozen
from ._launcher import Launcher, Slot
from ._lowering import INT64, Graph, Value
from ._nodes import Refusal, computes_tensors
from ._sizes import Sizes, is_size
from ._storage import is_tensor, layout

_executables: weakref.WeakSet[Executable] = weakref.WeakSet()
# A model is several graphs, as for its prompts and its steps. The next call of any reports a fault in a queued one.
_queued_sessions = SessionGroup()

_SEED = "random seed"


def synchronize() -> None:
    """Waits for all compiled graphs' calls on the GPU. An error names the op if one met an index out of range."""
    for executable in list(_executables):
        executable.synchronize()


@dataclass(frozen=True)
class Options:
    target: str | None
    freeze: bool
    strict: bool
    fallback_random: bool
    on_compile: Callable[[Program, Executable], object] | None
    for_compile: dict[str, Any]

    @staticmethod
    def parse(options: Mapping[str, Any] | None) -> "Options":
        given = dict(_checks.by_name(options, "options"))
        known = [
            "freeze",
            "strict",
            "fallback_random",
            "on_compile",
            *list(inspect.signature(Program.compile).parameters)[1:],
        ]
        _checks.known_options(given, known)
        return Options(
            target=given.pop("target", None),
            # Weights that are inputs would be converted again in each call.
            freeze=bool(given.pop("freeze", given.get("precision") in ("fp16", "bf16"))),
            strict=bool(given.pop("strict", False)),
            fallback_random=bool(given.pop("fallback_random", False)),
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
        self._outputs = outputs
        self._draws = False
        self._steady = [i for i, node in enumerate(inputs) if node in weights and _is_fixed(node, self._device)]
        self._frozen: Frozen[Launcher] = Frozen(self._steady, self._device.type != "cpu")
        self._unfrozen: Launcher | None = None
        # Weights that are frozen again mostly need the same kernels.
        self._refit: Callable[[Program], Executable] | None = None
        self._lowered = self._program({})
        # Its assertions may all be proved.
        self._is_empty = self._lowered is None

    def compile(self) -> None:
        """With `freeze` that waits for the first call, which brings the weights."""
        lowered, self._lowered = self._lowered, None
        if lowered is not None and not (self._options.freeze and self._steady):
            self._unfrozen = self._launcher(lowered, {})

    def run(self, inputs: list[Any]) -> dict[Any, Any]:
        """Gives each output's tensor, dense in the order of its `layout`."""
        if self._is_empty:
            return {}
        if self._draws:
            inputs = [*inputs, torch.empty((), dtype=torch.int64, device=self._device).random_()]
        return (self._unfrozen or self._frozen.find(inputs, self._compile_with)).run(inputs)

    def _compile_with(self, constants: Mapping[int, Any]) -> Launcher:
        program = self._program(constants)
        assert program is not None
        return self._launcher(program, constants)

    def _launcher(self, program: Program, constants: Container[int]) -> Launcher:
        if self._refit is None:
            executable = program.compile(_target_for(self._device, self._options.target), **self._options.for_compile)
            self._refit = executable._build
        else:
            executable = self._refit(program)
        if self._device.type != "cpu":
            executable._group = _queued_sessions
        _executables.add(executable)
        if self._options.on_compile is not None:
            self._options.on_compile(program, executable)
        slots = {i: Slot.of(node) for i, node in enumerate(self.inputs) if is_tensor(node) and i not in constants}
        if self._draws:
            slots[len(self.inputs)] = Slot(_SEED, torch.empty((), dtype=torch.int64, device=self._device), [])
        outputs = {node: Slot.of(node) for node in self._outputs}
        return Launcher(executable, slots, set(self._steady), outputs, self._sizes, self._device)

    def _seed(self, module: Module) -> Instruction:
        if self._options.fallback_random:
            raise Error("the option fallback_random asks for PyTorch's random numbers")
        self._draws = True
        return module.add_parameter(_SEED, Shape(INT64))

    def _parameter(self, g: Graph, node: Any) -> Value:
        try:
            return g.parameter(node.name, node.meta["val"], layout(node))
        except Error as reason:
            # An input is refused in the name of its first reader.
            reader = next((it for it in self._nodes if it in node.users and computes_tensors(it)), node)
            raise Refusal(reader, str(reason)) from None

    @_disable_current_modes()  # type: ignore[untyped-decorator]
    def _program(self, constants: Mapping[int, Any]) -> Program | None:
        """None if there is nothing to compute."""
        program = Program()
        module = program.get_main_module()
        g = Graph(module, self._sizes, functools.partial(self._seed, module))
        for i, node in enumerate(self.inputs):
            if i in constants:
                g.values[node] = g.literal(constants[i])
            elif is_tensor(node):
                g.values[node] = self._parameter(g, node)
        with self._sizes.scope():
            g.lower(self._nodes)

        results = [g.stored(g.values[node], layout(node)) for node in self._outputs] + g.checks
        if not results:
            return None
        module.add_return(results)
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


def _is_fixed(node: Any, device: Any) -> bool:
    """True if it is on the device, and PyTorch's guards leave nothing of it to change but its address."""
    example = node.meta["val"]
    return example.device == device and not any(map(is_size, (*example.shape, *example.stride())))


def device_of(nodes: list[Any]) -> Any:
    devices = {node.meta["val"].device for node in nodes if is_tensor(node)} - {torch.device("cpu")}
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        raise Error(f"Ingot runs a graph on the CPU or on one GPU, not on {', '.join(sorted(map(str, devices)))}")
    return devices.pop() if devices else torch.device("cpu")
