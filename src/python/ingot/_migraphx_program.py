"""MIGraphX compiles a program in place, and runs that. Here such a program keeps an executable, and hands calls on."""

import abc
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from . import _checks, _native
from ._builder import Module
from ._executable import Executable, Results, TensorInfo
from ._migraphx_argument import Pointer, argument
from ._migraphx_shape import shape
from ._native import Error

# The entry of an executable's metadata that marks it as compiled in MIGraphX's way: "true" or "false".
OFFLOAD_COPY = "migraphx.offload_copy"
_OUTPUT = "main:#output_{}"
_REFUSED = {
    "skip_unknown_operators": "no op is ever skipped; `outputs` ends the graph ahead of those that are lacking",
    "external_data_path": "give the model's path, and its external data is read from beside it",
}
# Errors name their nodes, instructions keep their nodes' names, and loops run as long as the model says.
_NEEDLESS = ("print_program_on_error", "use_debug_symbols", "max_loop_iterations", "limit_max_iterations")

_Program = TypeVar("_Program", bound="MIGraphXCalls")
_alive: "weakref.WeakSet[Executable]" = weakref.WeakSet()


class Target(str):
    """The name of a target, from `get_target`. A program that is compiled for one can be run itself."""


class MIGraphXExecutable(Executable):
    """An `Executable` with the calls of MIGraphX's compiled program. Its results on the host are `argument`s."""

    def __init__(self, native: _native.Executable) -> None:
        super().__init__(native)
        self._copies = self.metadata.get(OFFLOAD_COPY) != "false"
        self._output_parameters = {_OUTPUT.format(i): it.name for i, it in enumerate(self.outputs)}
        self._scalars = {it.name for it in self.inputs if not it.dims and not it.sequence}
        _alive.add(self)

    def is_compiled(self) -> bool:
        return True

    def get_parameter_names(self) -> list[str]:
        return list(self.get_parameter_shapes())

    def get_parameter_shapes(self) -> dict[str, shape]:
        """With `offload_copy=False` it has the outputs too, as `main:#output_0` and so on. Those may be left out."""
        inputs = dict(zip((it.name for it in self.inputs), _shapes(self.inputs, self._native.input_dims), strict=True))
        return (
            inputs
            if self._copies
            else inputs | dict(zip(self._output_parameters, self.get_output_shapes(), strict=True))
        )

    def get_output_shapes(self) -> list[shape]:
        return _shapes(self.outputs, self._native.output_dims)

    def run(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None, *, stream: object = None
    ) -> Results:
        """As `Executable.run`. Among the inputs may be `main:#output_0` and the like, and `argument_from_pointer`s."""
        given = {name: self._tensor(name, it) for name, it in _checks.by_name(inputs, "inputs").items()}
        written = {output: given.pop(name) for name, output in self._output_parameters.items() if name in given}
        results = super().run(given, {**_checks.by_name(outputs, "outputs"), **written}, stream=stream)
        results[:] = [argument(it) if isinstance(it, np.ndarray) else it for it in results]
        return results

    def run_async(self, params: Mapping[str, Any], stream: object, stream_name: str = "") -> list[Any]:
        """`run` on a stream. The name of the stream's C type is not needed."""
        return self.run(params, stream=stream)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, super().__reduce__()

    def _tensor(self, name: str, given: Any) -> Any:
        if isinstance(given, Pointer):
            return given.on(None if self._copies or self._gpu_type is None else (self._gpu_type, self.device))
        if isinstance(given, argument):
            # MIGraphX gives a scalar one dimension.
            return np.asarray(given).reshape(()) if name in self._scalars and given.shape == (1,) else np.asarray(given)
        return given


class MIGraphXCalls(abc.ABC):
    """The part of `Program` that has MIGraphX's names."""

    _native: _native.Program

    def __init__(self) -> None:
        self._compiled: MIGraphXExecutable | None = None
        # The options of `compile` that `quantize_fp16` and its like have asked for.
        self._conversion: dict[str, Any] = {}

    @abc.abstractmethod
    def get_main_module(self) -> Module: ...

    def is_compiled(self) -> bool:
        """True once it has been compiled for a target from `get_target`."""
        return self._compiled is not None

    def get_parameter_names(self) -> list[str]:
        return list(self.get_parameter_shapes())

    def get_parameter_shapes(self) -> dict[str, shape]:
        if self._compiled is not None:
            return self._compiled.get_parameter_shapes()
        parameters = self.get_main_module().get_parameters()
        return {it.op.attributes["name"]: shape(type=it.dtype, lens=it.dims) for it in parameters}

    def get_output_shapes(self) -> list[shape]:
        return [shape(type=it.dtype, lens=it.dims) for it in self.get_main_module().get_returns()]

    def run(self, params: Mapping[str, Any]) -> list[Any]:
        """Runs what `compile` last made for a target from `get_target`."""
        return self._executable().run(params)

    def run_async(self, params: Mapping[str, Any], stream: object, stream_name: str = "") -> list[Any]:
        """The same on a stream."""
        return self._executable().run_async(params, stream, stream_name)

    def to_py(self) -> str:
        """Python code whose `create_program()` builds this program again."""
        return self._native.to_python()

    def sort(self: _Program) -> _Program:
        """Gives the instructions a canonical order, so that `equals` does not depend on the order of building."""
        self._native.sort()
        return self

    def equals(self, other: "MIGraphXCalls") -> bool:
        """True if both have the same instructions, which is MIGraphX's `==`. Here that asks for the same object."""
        if not isinstance(other, MIGraphXCalls):
            raise Error(f"other must be an ingot.Program, not {type(other).__name__}")
        return self._native.equals(other._native)

    def print(self) -> None:
        print(self)

    def _executable(self) -> MIGraphXExecutable:
        if self._compiled is None:
            raise Error("run the executable that compile() returns, or first compile for a target from get_target()")
        return self._compiled

    def _own_options(self, target: object, positional: tuple[object, ...], options: dict[str, Any]) -> dict[str, Any]:
        """The options of `compile`, without MIGraphX's flags but for `offload_copy`, and with the conversion."""
        if isinstance(options["precision"], bool):
            flags, options = (options["precision"], *positional), options | {"precision": None}
            names = ("offload_copy", "fast_math", "exhaustive_tune")
            if len(flags) > len(names) or any(name in options for name in names[: len(flags)]):
                raise Error(f"compile takes {', '.join(names)} once each")
            options |= zip(names, flags, strict=False)
        elif positional:
            raise Error("compile takes only the target and the precision by position")
        # There is no mode that `fast_math` could choose.
        _checks.instance(options.pop("fast_math", True), bool, "fast_math", "True or False")
        if isinstance(target, Target):
            options.setdefault("offload_copy", True)
        for name, setting in self._conversion.items():
            if options.get(name) is not None:
                raise Error(f"the program has its {name} already, from quantize_fp16 or its like")
            options[name] = setting
        return options


def drop_import_keywords(options: dict[str, Any]) -> None:
    """Takes those of MIGraphX's keywords out of `parse_onnx`'s options that are none of Ingot's."""
    for name in _NEEDLESS:
        options.pop(name, None)
    for name, advice in _REFUSED.items():
        if options.pop(name, None):
            raise Error(f"{name}: {advice}")


def gpu_sync() -> None:
    """Waits for the queued calls of all programs that were compiled or loaded in MIGraphX's way."""
    for executable in list(_alive):
        executable.synchronize()


def _shapes(tensors: Iterable[TensorInfo], dims: Iterable[Iterable[_native.Expr]]) -> list[shape]:
    return [shape(type=it.dtype, lens=[size + 0 for size in sizes]) for it, sizes in zip(tensors, dims, strict=True)]


def _unpickle(load: Any, arguments: tuple[Any, ...]) -> MIGraphXExecutable:
    return MIGraphXExecutable(load(*arguments)._native)
