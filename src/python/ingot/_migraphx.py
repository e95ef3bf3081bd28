"""MIGraphX's functions, so that its scripts run with `import ingot as migraphx`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, overload

from . import _checks, _executable, _native
from ._builder import Operation, make_op
from ._executable import Executable
from ._migraphx_program import OFFLOAD_COPY, MIGraphXExecutable, Target
from ._native import Error
from ._options import copy_sample
from ._program import Program, parse_onnx, parse_text

Path = str | os.PathLike[str]
Bytes = bytes | bytearray | memoryview
_TEXT_START = b"ingot "


def get_target(name: str) -> Target:
    """A target for `Program.compile`, after which the program itself can `run`. An absent GPU is an error."""
    _native.resolve_target(_checks.instance(name, str, "name", "a string"))
    return Target(name)


def get_onnx_operators() -> list[str]:
    """The ONNX ops that can be imported."""
    return _native.onnx_op_names()


class op(Operation):
    """`make_op` as a class."""

    class pooling_mode:
        average, max, lpnorm = "average", "max", "lpnorm"

    class rnn_direction:
        forward, reverse, bidirectional = "forward", "reverse", "bidirectional"

    def __init__(self, name: str, /, **attributes: Any) -> None:
        super().__init__(make_op(name, **attributes)._native)


def parse_onnx_buffer(filename: Bytes, **options: Any) -> Program:
    """`parse_onnx` for the bytes of a file."""
    if not isinstance(filename, Bytes):
        raise Error(f"parse_onnx_buffer takes the bytes of an ONNX file, not {type(filename).__name__}")
    return parse_onnx(filename, **options)


def quantize_fp16(prog: Program, ins_names: Iterable[str] = ("all",)) -> None:
    """Has the program's later compiles take `precision="fp16"`."""
    _expect_names(ins_names, {"all"})
    _convert(prog, "fp16")


def quantize_bf16(prog: Program, ins_names: Iterable[str] = ("all",)) -> None:
    """The same for "bf16"."""
    _expect_names(ins_names, {"all"})
    _convert(prog, "bf16")


def quantize_int8(
    prog: Program,
    t: str,
    calibration: Iterable[Mapping[str, Any]] = (),
    ins_names: Iterable[str] = ("dot", "convolution"),
) -> None:
    """The same for "int8", with a copy of these samples. Calibration runs on the CPU, whatever `t` is."""
    _expect_names(ins_names, {"dot", "convolution"})
    _convert(prog, "int8", calibration)


def quantize_fp8(prog: Program, t: str, calibration: Iterable[Mapping[str, Any]] = ()) -> None:
    """The same for "fp8"."""
    _convert(prog, "fp8", calibration)


def save(p: Program | Executable, filename: Path, format: str = "msgpack") -> None:
    """Writes an executable or a compiled program as `Executable.save` does, and any other program in the text form.

    MIGraphX's two formats give the same file.
    """
    _check_format(format)
    saved = _form_to_save(p)
    if isinstance(saved, Executable):
        saved.save(filename)
    else:
        saved._native.save_text(_checks.path(filename, "filename"))


def save_buffer(p: Program | Executable) -> bytes:
    """The bytes of the file that `save` writes."""
    saved = _form_to_save(p)
    return saved.to_bytes() if isinstance(saved, Executable) else str(saved).encode()


@overload
def load(path_or_bytes: Path | Bytes, device: int = 0) -> Executable: ...
@overload
def load(path_or_bytes: Path | Bytes, device: int = 0, *, format: str) -> Any: ...
def load(path_or_bytes: Path | Bytes, device: int = 0, *, format: str | None = None) -> Any:
    """Reads a saved executable. It holds native code: trust it as you would a program.

    Calls with host tensors alone run on the GPU whose index is `device`. What `save` wrote of a program that was not
    compiled is a `Program` again. `format` is MIGraphX's, and asks for a `MIGraphXExecutable`.
    """
    if format is not None:
        _check_format(format)
    if _start_of(path_or_bytes, len(_TEXT_START)) == _TEXT_START:
        return parse_text(_start_of(path_or_bytes, None).decode(errors="replace"))
    loaded = _executable.load(path_or_bytes, device)
    return MIGraphXExecutable(loaded._native) if format is not None or OFFLOAD_COPY in loaded.metadata else loaded


def load_buffer(b: Bytes) -> Any:
    """Reads what `save_buffer` gave."""
    return load(b, format="msgpack")


def parse_tf(*arguments: object, **options: object) -> NoReturn:
    """Refused: convert the model to ONNX."""
    raise Error("Ingot reads no TensorFlow graphs; convert the model to ONNX, as tf2onnx does, and call parse_onnx")


def autocast_fp8(prog: Program) -> NoReturn:
    """Refused: inputs and outputs in FP8 are arrays of `ml_dtypes`."""
    raise Error("autocast_fp8 is not needed: give and take FP8 tensors as NumPy arrays with the types of ml_dtypes")


def macro(name: str, /, **options: object) -> NoReturn:
    """Refused: add the ops themselves."""
    raise Error(f"Ingot has no macros; build '{name}' with add_instruction, from the ops that op_names() lists")


def _expect_names(given: Iterable[str], expected: set[str]) -> None:
    if set(given) != expected:
        raise Error("ins_names cannot choose the ops; compile(keep_fp32=[GLOB, ...]) leaves nodes unconverted")


def _convert(prog: Program, precision: str, samples: Iterable[Mapping[str, Any]] | None = None) -> None:
    if _checks.instance(prog, Program, "prog", "an ingot.Program").is_compiled():
        raise Error(f"the program is compiled already; convert it to {precision} first")
    conversion = dict(prog._conversion)
    conversion["precision"] = "+".join(dict.fromkeys([*conversion.get("precision", precision).split("+"), precision]))
    _native.CompileOptions().set("precision", conversion["precision"], None)
    if samples is not None:
        conversion["calibration"] = [copy_sample(it, "calibration") for it in samples]
        if not conversion["calibration"]:
            raise Error(f"{precision} needs calibration: a list of typical inputs, each a dict")
    prog._conversion = conversion


def _form_to_save(p: Program | Executable) -> Program | Executable:
    if isinstance(p, Executable):
        return p
    if _checks.instance(p, Program, "p", "a program or an executable").is_compiled():
        return p._executable()
    if p._conversion:
        raise Error(f"the conversion to {p._conversion['precision']} is part of a compile; compile, and then save")
    return p


def _check_format(name: str) -> None:
    if name not in ("msgpack", "json"):
        raise Error(f"there is no format '{name}'; leave it out")


def _start_of(source: object, count: int | None) -> bytes:
    """Nothing, for what cannot be read twice or at all."""
    if isinstance(source, Bytes):
        return bytes(source[:count])
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source) or not os.access(source, os.R_OK):
        return b""
    with open(source, "rb") as file:
        return file.read(count)
