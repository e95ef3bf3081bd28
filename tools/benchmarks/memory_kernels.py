"""The memory-bound kernels, each in Ingot's text form and in PyTorch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn import functional

from .case import Settings
from .race import DTYPES

FP8 = torch.float8_e4m3fn
TYPE_NAMES = {
    torch.float32: "float",
    torch.float16: "half",
    torch.bfloat16: "bf16",
    torch.int64: "int64",
    FP8: "fp8e4m3fn",
}
# The size of a case's largest tensor.
LARGE_BYTES = 512 << 20


@dataclass(frozen=True)
class Input:
    """With `has_rows`, the first dimension is symbolic in a second compile."""

    name: str
    dtype: Any
    lens: Sequence[int]
    has_rows: bool = False
    # Integers are below this.
    limit: int = 0

    def declare(self, symbolic: bool) -> str:
        dims = ["rows" if symbolic and self.has_rows else self.lens[0], *self.lens[1:]]
        return f'{self.name} = @param "{self.name}" : {TYPE_NAMES[self.dtype]}[{", ".join(map(str, dims))}]\n'

    def generate(self, device: str) -> Any:
        if self.limit:
            return torch.randint(self.limit, self.lens, dtype=self.dtype, device=device)
        drawn = torch.bfloat16 if self.dtype == FP8 else self.dtype
        return torch.randn(self.lens, dtype=drawn, device=device).to(self.dtype)


@dataclass(frozen=True)
class Kernel:
    """`body` and `function` compute the same from the inputs; to the last bit if `exact`."""

    inputs: Sequence[Input]
    body: str
    function: Callable[..., Any]
    exact: bool = False
    # The bytes of the inputs that no result needs.
    unread_bytes: int = 0
    calls_per_graph: int = 3

    def text(self, symbolic: bool) -> str:
        return "".join(it.declare(symbolic) for it in self.inputs) + self.body


def _matrix(dtype: str, length: int | str, settings: Settings, row_multiple: int = 1) -> Input:
    columns = min(int(length), 256 + int(length) % 128) if settings.tiny else int(length)
    count = 2 if settings.tiny else math.ceil(LARGE_BYTES / (row_multiple * columns * DTYPES[dtype].itemsize))
    return Input("x", DTYPES[dtype], (count * row_multiple, columns), has_rows=True)


def softmax(dtype: str, length: str, settings: Settings) -> Kernel:
    return Kernel([_matrix(dtype, length, settings)], "y = softmax{axis=1}(x)", lambda x: torch.softmax(x, 1))


def one_row(dtype: str, settings: Settings) -> Kernel:
    kernel = softmax(dtype, "131072", settings)
    return replace(kernel, inputs=[Input("x", DTYPES[dtype], (1, kernel.inputs[0].lens[1]))], calls_per_graph=20)


def rms_norm(dtype: str, length: str, settings: Settings) -> Kernel:
    x = _matrix(dtype, length, settings)
    inputs = [x, Input("w", x.dtype, x.lens[1:])]
    return Kernel(inputs, "y = rms_norm(x, w)", lambda x, w: functional.rms_norm(x, w.shape, w, 1e-5))


def layer_norm(dtype: str, length: str, settings: Settings) -> Kernel:
    x = _matrix(dtype, length, settings)
    inputs = [x, Input("w", x.dtype, x.lens[1:]), Input("b", x.dtype, x.lens[1:])]
    return Kernel(inputs, "y = layer_norm(x, w, b)", lambda x, w, b: functional.layer_norm(x, w.shape, w, b))


def cross_entropy(dtype: str, length: str, settings: Settings) -> Kernel:
    x = _matrix(dtype, length, settings)
    inputs = [x, Input("t", torch.int64, x.lens[:1], has_rows=True, limit=x.lens[1])]
    body = 'y = cross_entropy{reduction="none", ignore_index=[-100]}(x, t)'
    return Kernel(inputs, body, lambda x, t: functional.cross_entropy(x, t, reduction="none"))


def fp8(direction: str, dtype: str, settings: Settings) -> Kernel:
    wide = _matrix(dtype, 8192, settings)
    x, result = (wide, FP8) if direction == "to" else (replace(wide, dtype=FP8), wide.dtype)
    return Kernel([x], f"y = convert{{target_type={TYPE_NAMES[result]}_type}}(x)", lambda x: x.to(result), exact=True)


def quantize(scales: str, dtype: str, settings: Settings) -> Kernel:
    height = 128 if scales == "block" else 1
    attributes = f"{{out_type=fp8e4m3fn_type, block=[{height}, 128]}}"
    body = f"s = quantization_scale{attributes}(x)\nq = quantizelinear{attributes}(x, s)\n@return(q, s)"

    def function(x: Any) -> Any:
        blocks = x.float().reshape(x.shape[0] // height, height, -1, 128)
        largest = blocks.abs().amax((1, 3), keepdim=True)
        # Dividing by a Python number would multiply by its rounded reciprocal.
        scale = (largest / torch.full_like(largest, 448)).clamp(min=2.0**-126)
        return (blocks / scale).to(FP8).reshape(x.shape), scale.squeeze((1, 3))

    return Kernel([_matrix(dtype, 8192, settings, height)], body, function, exact=True)


def window(op: str, dtype: str, settings: Settings) -> Kernel:
    batch, side, channels, size = (2, 9, 8, 4) if settings.tiny else (16, 64, 768, 14)
    count = math.ceil(side / size)
    padded = count * size

    def part(x: Any) -> Any:
        x = functional.pad(x, (0, 0, 0, padded - side, 0, padded - side))
        return x.view(batch, count, size, count, size, channels).transpose(2, 3).reshape(-1, size, size, channels)

    def unpart(x: Any) -> Any:
        x = x.view(batch, count, count, size, size, channels).transpose(2, 3).reshape(batch, padded, padded, channels)
        return x[:, :side, :side].contiguous()

    if op == "part":
        images = Input("x", DTYPES[dtype], (batch, side, side, channels), has_rows=True)
        return Kernel([images], f"y = win_part{{window={size}}}(x)", part, exact=True)
    windows = Input("x", DTYPES[dtype], (batch * count**2, size, size, channels), has_rows=True)
    body = f"y = win_unpart{{window={size}, height={side}, width={side}}}(x)"
    padding = batch * (padded**2 - side**2) * channels * windows.dtype.itemsize
    return Kernel([windows], body, unpart, exact=True, unread_bytes=padding)


def transpose(dtype: str, settings: Settings) -> Kernel:
    x = _matrix(dtype, 16384, settings)
    return Kernel([x], "y = transpose{permutation=[1, 0]}(x)", lambda x: x.t().contiguous(), exact=True)
