"""Reading and compiling programs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _checks, _native
from ._builder import Module
from ._conversion import report_conversion
from ._executable import Executable
from ._migraphx_program import OFFLOAD_COPY, MIGraphXCalls, MIGraphXExecutable, drop_import_keywords
from ._native import CompileOptions, Error, OnnxOptions
from ._options import Options, takes_options
from ._passes import AnyPass, BuiltInPass, after_passes, native_passes
from ._progress import compile_progress

DimParams = Mapping[str, int | tuple[int, int]]


class Program(MIGraphXCalls):
    """A model: from `parse_onnx` or `parse_text`, or an empty one to build. `str(program)` is its text form."""

    def __init__(self, native: _native.Program | None = None) -> None:
        super().__init__()
        self._native = _native.Program() if native is None else native
        self._main: Module | None = None

    def get_main_module(self) -> Module:
        """The program's instructions, to read or change."""
        if self._main is None:
            self._main = Module(self._native.main_module(), self._native)
        return self._main

    def create_module(self, name: str) -> Module:
        """A submodule for an instruction, such as a branch of an `if`."""
        return self.get_main_module().create_module(name)

    def copy(self) -> "Program":
        """A program of its own, which shares only the literals' memory."""
        result = Program(self._native.copy())
        result._conversion = dict(self._conversion)
        return result

    @property
    def metadata(self) -> dict[str, str]:
        """A copy of the entries that its executable will have. Assign to change them."""
        return self._native.metadata

    @metadata.setter
    def metadata(self, entries: Mapping[str, str]) -> None:
        given = _checks.by_name(entries, "metadata").items()
        self._native.metadata = {
            key: _checks.instance(text, str, f"metadata['{key}']", "a string") for key, text in given
        }

    @takes_options(CompileOptions)
    def compile(
        self,
        target: str | None = None,
        precision: str | None = None,
        *flags: bool,
        extra_passes: Iterable[AnyPass] = (),
        passes: Iterable[AnyPass] | None = None,
        **options: Any,
    ) -> Executable:
        """Compiles for a target; with none, for GPU 0 if Ingot knows it, else for the CPU. "cuda:1" is GPU 1.

        `extra_passes` run first, on a copy. `passes` replaces the whole list, which `get_passes` gives. The error of a
        conversion on the `calibration` samples is printed, and kept in the result's `conversion_errors`.

        With a target from `get_target`, or MIGraphX's `offload_copy`, the program keeps the executable, and can `run`.
        """
        options = self._own_options(target, flags, {"precision": precision, **options})
        offload_copy = options.pop("offload_copy", None)
        settings, precision = Options(CompileOptions, options), options["precision"]
        name = _target_name(target)
        pipeline = None
        if passes is not None:
            if extra_passes:
                raise Error("passes is the whole list, so put the extra_passes into it")
            pipeline = native_passes(passes, _native.get_passes(name, settings.native))
        refitter, first_passes = _native.Refitter(name, settings.native, pipeline), native_passes(extra_passes)

        def build(program: object) -> Executable:
            given = _checks.instance(program, Program, "program", "an ingot.Program")
            source = after_passes(given._native, first_passes)
            if offload_copy is not None:
                source.metadata |= {OFFLOAD_COPY: "true" if offload_copy else "false"}
            with compile_progress() as (kernels, samples):
                native = refitter.compile(source, kernels, samples)
            made = Executable(native) if offload_copy is None else MIGraphXExecutable(native)
            report_conversion(made, source, settings, precision)
            return made

        executable = build(self)
        # It would keep all the samples alive.
        executable._build = None if "calibration" in settings.changed() else build
        if isinstance(executable, MIGraphXExecutable):
            self._compiled = executable
        return executable

    def __str__(self) -> str:
        return self._native.text()


@takes_options(CompileOptions)
def get_passes(target: str | None = None, precision: str | None = None, **options: Any) -> list[BuiltInPass]:
    """The passes that `compile` runs with these arguments, in order. Edit the list, and give it as `passes`."""
    settings = Options(CompileOptions, {"precision": precision, **options})
    return [BuiltInPass(each) for each in _native.get_passes(_target_name(target), settings.native)]


def run_passes(program: Program, passes: Iterable[AnyPass]) -> None:
    """Runs Ingot's passes, given by name, and your own. A failure leaves the program as it was.

    After each pass, dead code goes and the program is checked. Modules and instructions from before are then void.
    """
    _checks.instance(program, Program, "program", "an ingot.Program")
    program._native = after_passes(program._native, native_passes(passes))
    program._compiled = None
    if program._main is not None:
        program._main._expire("passes have rewritten its program since; call get_main_module() again")
        program._main = None


def resolve_target(target: str | None = None) -> str:
    """The full name of what `compile` would take this target for, such as "cuda:sm_90a" for "gpu"."""
    return _native.resolve_target(_target_name(target))


@takes_options(OnnxOptions)
def parse_onnx(
    path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
    map_input_dims: Mapping[str, Sequence[int]] | None = None,
    dim_params: DimParams | None = None,
    outputs: Sequence[str] | None = None,
    input_values: Mapping[str, int | Sequence[int]] | None = None,
    **options: Any,
) -> Program:
    """Reads an ONNX model from its path, or from the bytes of its file."""
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        source, is_path = bytes(path_or_bytes), False
    elif isinstance(path_or_bytes, str | os.PathLike):
        source, is_path = os.fsencode(path_or_bytes), True
    else:
        raise Error(f"parse_onnx takes a path or the bytes of an ONNX file, not {type(path_or_bytes).__name__}")

    drop_import_keywords(options)
    options.update(map_input_dims=map_input_dims, dim_params=dim_params, outputs=outputs, input_values=input_values)
    settings = Options(OnnxOptions, options)
    return Program(_native.parse_onnx(source, is_path, settings.native))


def parse_text(text: str, dim_params: DimParams | None = None) -> Program:
    """Reads a program in Ingot's text form. `dim_params` is as for `parse_onnx`."""
    settings = Options(OnnxOptions, {"dim_params": dim_params})
    return Program(_native.parse_text(_checks.instance(text, str, "text", "a string"), settings.native))


def _target_name(target: str | None) -> str:
    return "" if target is None else _checks.instance(target, str, "target", "a string")
