"""Ingot compiles neural networks to fused kernels for NVIDIA and AMD GPUs, and for the CPU."""

from ._executable import Executable, Kernel, KernelTiming, TensorInfo, load
from ._native import Error
from ._program import Program, parse_onnx, parse_text, resolve_target
from ._tensor import Tensor, empty

__all__ = [
    "Error",
    "Executable",
    "Kernel",
    "KernelTiming",
    "Program",
    "Tensor",
    "TensorInfo",
    "empty",
    "load",
    "parse_onnx",
    "parse_text",
    "resolve_target",
]
