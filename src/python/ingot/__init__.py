"""Ingot compiles neural networks to fused kernels for NVIDIA and AMD GPUs, and for the CPU."""

from . import analysis, match, rewrite, sizes, testing
from ._builder import Instruction, Module, Operation, Shape, make_op, op_names, symbol
from ._executable import ConversionResult, Executable, Kernel, KernelTiming, Results, SlowPath, TensorInfo
from ._from_torch import from_torch
from ._gpus import Gpu, GpuReport, find_gpus
from ._migraphx import (
    autocast_fp8,
    get_onnx_operators,
    get_target,
    load,
    load_buffer,
    macro,
    op,
    parse_onnx_buffer,
    parse_tf,
    quantize_bf16,
    quantize_fp8,
    quantize_fp16,
    quantize_int8,
    save,
    save_buffer,
)
from ._migraphx_argument import (
    allocate_gpu,
    argument,
    argument_from_pointer,
    create_argument,
    fill_argument,
    from_gpu,
    generate_argument,
    to_gpu,
)
from ._migraphx_program import MIGraphXExecutable, gpu_sync
from ._migraphx_shape import shape
from ._native import Error, Expr
from ._native import version as __version__
from ._passes import BuiltInPass, Pass, pass_names
from ._program import Program, get_passes, parse_onnx, parse_text, resolve_target, run_passes
from ._tensor import Tensor, empty
from ._threads import get_threads, set_threads

program, module, instruction_ref = Program, Module, Instruction

__all__ = [
    "BuiltInPass",
    "ConversionResult",
    "Error",
    "Executable",
    "Expr",
    "Gpu",
    "GpuReport",
    "Instruction",
    "Kernel",
    "KernelTiming",
    "MIGraphXExecutable",
    "Module",
    "Operation",
    "Pass",
    "Program",
    "Results",
    "Shape",
    "SlowPath",
    "Tensor",
    "TensorInfo",
    "__version__",
    "allocate_gpu",
    "analysis",
    "argument",
    "argument_from_pointer",
    "autocast_fp8",
    "create_argument",
    "empty",
    "fill_argument",
    "find_gpus",
    "from_gpu",
    "from_torch",
    "generate_argument",
    "get_onnx_operators",
    "get_passes",
    "get_target",
    "get_threads",
    "gpu_sync",
    "instruction_ref",
    "load",
    "load_buffer",
    "macro",
    "make_op",
    "match",
    "module",
    "op",
    "op_names",
    "parse_onnx",
    "parse_onnx_buffer",
    "parse_text",
    "parse_tf",
    "pass_names",
    "program",
    "quantize_bf16",
    "quantize_fp8",
    "quantize_fp16",
    "quantize_int8",
    "resolve_target",
    "rewrite",
    "run_passes",
    "save",
    "save_buffer",
    "set_threads",
    "shape",
    "sizes",
    "symbol",
    "testing",
    "to_gpu",
]
