"""Reading and compiling programs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _checks, _native
from ._builder import Module
from ._conversion import Conversion
from ._executable import Executable
from ._native import Error
from ._passes import AnyPass, after_passes

DimParams = Mapping[str, int | tuple[int, int]]


class Program:
    """A model: from `parse_onnx` or `parse_text`, or an empty one to build. `str(program)` is its text form."""

    def __init__(self, native: _native.Program | None = None) -> None:
        self._native = _native.Program() if native is None else native
        self._main: Module | None = None

    def get_main_module(self) -> Module:
        """The program's instructions, to read or change."""
        if self._main is None:
            self._main = Module(self._native.main_module(), self._native)
        return self._main

    def copy(self) -> "Program":
        """A program of its own, which shares only the literals' memory."""
        return Program(self._native.copy())

    def compile(
        self,
        target: str | None = None,
        precision: str | None = None,
        *,
        keep_fp32: Iterable[str] | None = None,
        calibration: Iterable[Mapping[str, Any]] | None = None,
        weight_group_size: int = 32,
        extra_passes: Iterable[AnyPass] = (),
        tie: Mapping[str, str] | None = None,
        tf32: bool = False,
        exhaustive_tune: bool = False,
        use_cache: bool = True,
    ) -> Executable:
        """Compiles for a target; with none, for GPU 0 if Ingot knows it, else for the CPU. "cuda:1" is GPU 1.

        `precision` converts a float32 model: "fp16", "bf16", "int8", "fp8", "int4-weights", or such as "int8+fp16".
        `keep_fp32` has globs of nodes to leave alone. `calibration` has samples of the inputs, which int8 and FP8 need;
        the error on them is printed, and kept in the result's `conversion_errors`.
        `tie` maps globs of outputs to globs of inputs: those outputs are written into those inputs' buffers.
        `extra_passes` run first, on a copy. `tf32` lets float32 products use TF32, `exhaustive_tune` times their
        tilings on the GPU, and `use_cache` reads and fills the kernel cache on disk.
        """
        switches = {"tf32": tf32, "exhaustive_tune": exhaustive_tune, "use_cache": use_cache}
        for name, switch in switches.items():
            _checks.instance(switch, bool, name, "True or False")
        conversion = Conversion(precision, keep_fp32, calibration, weight_group_size)
        source = after_passes(self._native, extra_passes)
        executable = Executable(
            source.compile(_target_name(target), conversion.native, tf32, exhaustive_tune, use_cache, _ties(tie))
        )
        conversion.report(executable, source)
        return executable

    def __str__(self) -> str:
        return self._native.text()


def run_passes(program: Program, passes: Iterable[AnyPass]) -> None:
    """Runs Ingot's passes, given by name, and your own. A failure leaves the program as it was.

    After each pass, dead code goes and the program is checked. Modules and instructions from before are then void.
    """
    _checks.instance(program, Program, "program", "an ingot.Program")
    program._native = after_passes(program._native, passes)
    if program._main is not None:
        program._main._expire("passes have rewritten its program since; call get_main_module() again")
        program._main = None


def resolve_target(target: str | None = None) -> str:
    """The full name of what `compile` would take this target for, such as "cuda:sm_90a" for "gpu"."""
    return _native.resolve_target(_target_name(target))


def parse_onnx(
    path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
    map_input_dims: Mapping[str, Sequence[int]] | None = None,
    dim_params: DimParams | None = None,
    outputs: Sequence[str] | None = None,
    input_values: Mapping[str, int | Sequence[int]] | None = None,
    *,
    any_sizes: bool = False,
) -> Program:
    """Reads an ONNX model from its path, or from the bytes of its file.

    `map_input_dims` fixes all dimensions of an input. `dim_params` gives a named dimension a size, or a range such as
    (1, 512). Other sizes stay symbolic. `outputs` names the values to return in place of the graph's outputs.
    `input_values` makes inputs of integers constants, so that one which gives an axis needs no compile at the call.
    `any_sizes` assumes nothing of the sizes, not even that those of one name are equal. That may cost speed, but no
    call then needs another compile, which a saved executable cannot do.
    """
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        source, is_path = bytes(path_or_bytes), False
    elif isinstance(path_or_bytes, str | os.PathLike):
        source, is_path = os.fsencode(path_or_bytes), True
    else:
        raise Error(f"parse_onnx takes a path or the bytes of an ONNX file, not {type(path_or_bytes).__name__}")

    input_dims = {
        name: _checks.sizes(dims, f"map_input_dims['{name}']")
        for name, dims in _checks.by_name(map_input_dims, "map_input_dims").items()
    }
    if isinstance(outputs, str) or not isinstance(outputs, Iterable | None):
        raise Error(f"outputs must be a list of names, not {outputs!r}")
    names = [_checks.instance(name, str, "each of outputs", "a name") for name in outputs or ()]
    _checks.instance(any_sizes, bool, "any_sizes", "True or False")
    ranges, values = _ranges(dim_params), _values(input_values)
    return Program(_native.parse_onnx(source, is_path, input_dims, ranges, names, values, any_sizes))


def parse_text(text: str, dim_params: DimParams | None = None) -> Program:
    """Reads a program in Ingot's text form. `dim_params` is as for `parse_onnx`."""
    return Program(_native.parse_text(_checks.instance(text, str, "text", "a string"), _ranges(dim_params)))


def _target_name(target: str | None) -> str:
    return "" if target is None else _checks.instance(target, str, "target", "a string")


def _ties(tie: Mapping[str, str] | None) -> dict[str, str]:
    return {
        it: _checks.instance(glob, str, f"tie['{it}']", "a name") for it, glob in _checks.by_name(tie, "tie").items()
    }


def _values(input_values: Mapping[str, int | Sequence[int]] | None) -> dict[str, list[int]]:
    values = {}
    for name, given in _checks.by_name(input_values, "input_values").items():
        numbers = np.asarray(given)
        if numbers.ndim > 1 or (numbers.size > 0 and numbers.dtype.kind not in "iub"):
            raise Error(f"input_values['{name}'] must be an integer or a list of them, not {given!r}")
        values[name] = numbers.astype(np.int64).ravel().tolist()
    return values


def _ranges(dim_params: DimParams | None) -> dict[str, tuple[int, int]]:
    ranges = {}
    for name, given in _checks.by_name(dim_params, "dim_params").items():
        what = f"dim_params['{name}']"
        ends = _checks.sizes(given, what) if isinstance(given, Iterable) else [_checks.size(given, what)] * 2
        if len(ends) != 2 or ends[0] > ends[1]:
            raise Error(f"{what} must be a size or a pair (lowest, highest), not {given!r}")
        ranges[name] = (ends[0], ends[1])
    return ranges
