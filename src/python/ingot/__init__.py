"""Ingot compiles neural networks to fused kernels for NVIDIA and AMD GPUs, and for the CPU."""

from . import match
from ._builder import Instruction, Module, Operation, Shape, make_op, op_names, symbol
from ._executable import ConversionResult, Executable, Kernel, KernelTiming, TensorInfo, load
from ._native import Error, Expr
from ._passes import BuiltInPass, Pass, pass_names
from ._program import Program, get_passes, parse_onnx, parse_text, resolve_target, run_passes
from ._tensor import Tensor, empty
from ._threads import get_threads, set_threads

__all__ = [
    "BuiltInPass",
    "ConversionResult",
    "Error",
    "Executable",
    "Expr",
    "Instruction",
    "Kernel",
    "KernelTiming",
    "Module",
    "Operation",
    "Pass",
    "Program",
    "Shape",
    "Tensor",
    "TensorInfo",
    "empty",
    "get_passes",
    "get_threads",
    "load",
    "make_op",
    "match",
    "op_names",
    "parse_onnx",
    "parse_text",
    "pass_names",
    "resolve_target",
    "run_passes",
    "set_threads",
    "symbol",
]
