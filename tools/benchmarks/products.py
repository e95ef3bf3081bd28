"""Checks matrix products and convolutions, then times them in alternation with cuBLAS, cuDNN or torch.compile.

The tensors of both sides rotate through 256 MB, so that none stays in the L2 cache. Weights lie as PyTorch keeps
them, [columns, depth], and images and filters are channels-last.
"""

import importlib
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn import functional

import ingot

from .case import Measure, Settings
from .memory import TorchCompiled
from .product_cases import CASES
from .race import PEER_ERROR_FACTOR, relative_error, time_in_turn
from .results import Result

ROTATED_BYTES = 256 << 20
MOST_SETS = 512
TYPES = {
    "half": torch.float16,
    "bf16": torch.bfloat16,
    "float": torch.float32,
    "int8": torch.int8,
    "uint8": torch.uint8,
    "fp8e4m3fn": torch.float8_e4m3fn,
}


@dataclass
class Product:
    """`lines` compute y from the inputs, as `peer` does from them in their order, and `exact` from them in float32."""

    dtype: str
    inputs: dict[str, tuple[int, ...]]
    lines: str
    peer: Callable[..., Any]
    peer_name: str
    exact: Callable[..., Any] | None = None
    # The inputs whose type is not `dtype`.
    types: dict[str, str] = field(default_factory=dict)

    def text(self) -> str:
        parameters = (
            f'{name} = @param "{name}" : {self.types.get(name, self.dtype)}{list(sizes)}\n'
            for name, sizes in self.inputs.items()
        )
        return f"ingot 1\n{''.join(parameters)}{self.lines}\n@return(y)\n"

    def generate(self, device: str) -> list[Any]:
        return [_random(sizes, self.types.get(name, self.dtype), device) for name, sizes in self.inputs.items()]


def _random(sizes: tuple[int, ...], dtype: str, device: str) -> Any:
    if dtype == "uint8":
        return torch.randint(256, sizes, dtype=torch.uint8, device=device)
    return (torch.randn(sizes, device=device).clamp(-4, 4) * (30 if dtype == "int8" else 1)).to(TYPES[dtype])


def _times(result: str, weights: str, op: str = "dot") -> str:
    return f"{weights}t = transpose{{permutation=[1, 0]}}({weights})\n{result} = {op}(x, {weights}t)\n"


def bf16(m: int, n: int, k: int) -> Product:
    return Product("bf16", {"x": (m, k), "w": (n, k)}, _times("y", "w"), functional.linear, "cuBLAS")


def triton(m: int, n: int, k: int) -> Product:
    def peer(x: Any, w: Any) -> Any:
        return (functional if is_ragged else importlib.import_module(".triton_product", __package__)).linear(x, w)

    is_ragged = k % 64 != 0
    name = "eager PyTorch" if is_ragged else "Triton"
    return Product("half", {"x": (m, k), "w": (n, k)}, _times("y", "w"), peer, name, functional.linear)


def tf32(m: int, n: int, k: int) -> Product:
    return Product("float", {"x": (m, k), "w": (n, k)}, _times("y", "w"), functional.linear, "cuBLAS")


def bias_gelu(m: int, n: int, k: int) -> Product:
    lines = _times("p", "w") + f"c = multibroadcast{{out_lens={[m, n]}}}(b)\ns = add(p, c)\ny = gelu(s)"
    inputs = {"x": (m, k), "w": (n, k), "b": (n,)}
    return Product("bf16", inputs, lines, lambda x, w, b: functional.gelu(functional.linear(x, w, b)), "torch.compile")


def gated(m: int, n: int, k: int) -> Product:
    def peer(x: Any, w: Any, v: Any) -> Any:
        return functional.silu(functional.linear(x, w)) * functional.linear(x, v)

    lines = _times("p", "w") + _times("q", "v") + "s = sigmoid(p)\ng = mul(p, s)\ny = mul(g, q)"
    return Product("bf16", {"x": (m, k), "w": (n, k), "v": (n, k)}, lines, peer, "torch.compile")


def fp8(m: int, n: int, k: int) -> Product:
    ones: dict[Any, Any] = {}

    def peer(x: Any, w: Any) -> Any:
        if x.device not in ones:
            ones[x.device] = torch.ones((), device=x.device)
        return torch._scaled_mm(x, w.t(), ones[x.device], ones[x.device], out_dtype=torch.bfloat16)

    lines = _times("p", "w", "quant_dot") + "y = convert{target_type=bf16_type}(p)"
    return Product("fp8e4m3fn", {"x": (m, k), "w": (n, k)}, lines, peer, "cuBLASLt", functional.linear)


def fp8_blocks(m: int, n: int, k: int) -> Product:
    """A scale for each 128 values of a row, and for each 128x128 weights. Both lie as cuBLASLt needs them."""
    is_ragged = n % 128 != 0 or k % 128 != 0

    def exact(x: Any, w: Any, a: Any, b: Any) -> Any:
        of_x, of_w = a.t().repeat_interleave(128, 1), b.repeat_interleave(128, 0).repeat_interleave(128, 1)
        return functional.linear(x.float() * of_x[:, :k], w.float() * of_w[:n, :k])

    def peer(x: Any, w: Any, a: Any, b: Any) -> Any:
        if is_ragged:
            return exact(x, w, a, b).bfloat16()
        return torch._scaled_mm(x, w.t(), a.t(), b.t(), out_dtype=torch.bfloat16)

    lines = f"""at = transpose{{permutation=[1, 0]}}(a)
        x = dequantizelinear{{block=[128]}}(codes, at)
        d = dequantizelinear{{block=[128, 128]}}(w, b)
        {_times("p", "d")}y = convert{{target_type=bf16_type}}(p)"""
    blocks = -(-k // 128)
    inputs: dict[str, tuple[int, ...]] = {"codes": (m, k), "w": (n, k), "a": (blocks, m), "b": (-(-n // 128), blocks)}
    types = {"a": "float", "b": "float"}
    return Product("fp8e4m3fn", inputs, lines, peer, "eager PyTorch" if is_ragged else "cuBLASLt", exact, types)


def int8(m: int, n: int, k: int) -> Product:
    def exact(x: Any, w: Any) -> Any:
        return functional.linear(x.double(), w.double()).float()

    lines = _times("y", "w", "quant_dot")
    return Product("int8", {"x": (m, k), "w": (n, k)}, lines, lambda x, w: torch._int_mm(x, w.t()), "cuBLASLt", exact)


def int4(m: int, n: int, k: int) -> Product:
    """Groups of 128 weights share a scale. The peer is Ingot on the same weights in fp16."""
    group = min(k, 128)
    dense = Product("half", {"x": (m, k), "w": (n, k)}, _times("y", "w"), functional.linear, "")
    prepared: list[tuple[ingot.Executable, Iterator[Any]]] = []

    def weights(w: Any, s: Any) -> Any:
        codes = torch.stack([w.int() % 16, w.int() // 16], -1).reshape(n, -1, group)
        return (((codes + 8) % 16 - 8) * s[..., None].float()).reshape(n, k).half()

    def peer(x: Any, w: Any, s: Any) -> Any:
        if not prepared:
            rotating = itertools.cycle([weights(w, s) for _ in range(3)])
            prepared.append((ingot.parse_text(dense.text()).compile(x.device.type), rotating))
        exe, copies = prepared[0]
        y = torch.empty((m, n), dtype=x.dtype, device=x.device)
        exe.run({"x": x, "w": next(copies)}, {exe.outputs[0].name: y})
        return y

    def exact(x: Any, w: Any, s: Any) -> Any:
        return functional.linear(x, weights(w, s).float())

    lines = f"c = unpack{{target_type=int4_type}}(w)\nd = dequantizelinear{{block=[{group}]}}(c, s)\n" + _times(
        "y", "d"
    )
    inputs: dict[str, tuple[int, ...]] = {"x": (m, k), "w": (n, k // 2), "s": (n, k // group)}
    return Product("half", inputs, lines, peer, "Ingot in fp16", exact, {"w": "uint8"})


def convolution(
    batch: int,
    side: int,
    channels: int,
    filters: int,
    window: int,
    stride: int,
    group: int = 1,
    padding: int | None = None,
) -> Product:
    border = window // 2 if padding is None else padding

    def peer(x: Any, w: Any) -> Any:
        y = functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), None, stride, border, 1, group)
        return y.permute(0, 2, 3, 1)

    lines = f"""a = transpose{{permutation=[0, 3, 1, 2]}}(x)
        b = transpose{{permutation=[0, 3, 1, 2]}}(w)
        p = convolution{{padding={[border] * 2}, stride={[stride] * 2}, group={group}}}(a, b)
        y = transpose{{permutation=[0, 2, 3, 1]}}(p)"""
    inputs: dict[str, tuple[int, ...]] = {
        "x": (batch, side, side, channels),
        "w": (filters, window, window, channels // group),
    }
    return Product("half", inputs, lines, peer, "cuDNN")


def depthwise(batch: int, side: int, channels: int, window: int, stride: int) -> Product:
    return convolution(batch, side, channels, channels, window, stride, channels)


def first_layer(batch: int, side: int, filters: int, window: int, stride: int) -> Product:
    """An image of three channels. One that is cut into patches has no padding."""
    return convolution(batch, side, 3, filters, window, stride, padding=0 if window == stride else None)


def _rotating(calls: list[Callable[[], Any]]) -> Callable[[], None]:
    """Each call takes the next set. Its result stays until its next turn, so that results rotate too."""
    results = [None] * len(calls)
    turns = itertools.cycle(range(len(calls)))

    def call() -> None:
        turn = next(turns)
        results[turn] = calls[turn]()

    return call


class Contest:
    """One case. A failure leaves the figures that were found before it."""

    def __init__(self, name: str, settings: Settings) -> None:
        builder, sizes = CASES[name]
        if settings.tiny:
            sizes = tuple(min(size, 32) for size in sizes)
        self._product: Product = globals()[builder](*sizes)
        self._peer = self._product.peer
        self._settings = settings
        self._result = Result(name, note=self._product.peer_name)
        try:
            self._compile()
        except Exception as reason:
            self._result.fail(reason)

    def measure(self) -> Result:
        try:
            if self._result.status == "ok":
                self._check_and_time()
        except Exception as reason:
            self._result.fail(reason)
        if self._settings.device == "cuda":
            torch.cuda.empty_cache()
        return self._result

    def _compile(self) -> None:
        start = time.perf_counter()
        self._exe = ingot.parse_text(self._product.text()).compile(self._settings.target, tf32=True)
        self._result.compile_seconds, self._result.kernels = time.perf_counter() - start, len(self._exe.kernels)
        tensors = self._product.generate(self._settings.device)
        # The first call has the driver compile the kernels.
        self._exe.run(dict(zip(self._product.inputs, tensors, strict=True)))
        self._exe.synchronize()
        if self._product.peer_name == "torch.compile":
            if self._settings.torch_compile:
                self._peer = TorchCompiled(self._product.peer, tensors)
            else:
                self._result.note = "eager PyTorch"

    def _ours(self, tensors: list[Any], like: Any) -> Callable[[], Any]:
        output = torch.empty(like.shape, dtype=like.dtype, device=like.device)
        inputs, outputs = dict(zip(self._product.inputs, tensors, strict=True)), {self._exe.outputs[0].name: output}

        def call() -> Any:
            self._exe.run(inputs, outputs)
            return output

        return call

    def _theirs(self, tensors: list[Any]) -> Callable[[], Any]:
        return lambda: self._peer(*tensors)

    def _check_and_time(self) -> None:
        result, product, device = self._result, self._product, self._settings.device
        torch.manual_seed(0)
        first = product.generate(device)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = False
        reference = (product.exact or product.peer)(*(it.float() for it in first))
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
        theirs = self._peer(*first)
        ours = self._ours(first, theirs)()
        self._exe.synchronize()
        result.error, result.peer_error = relative_error(ours, reference), relative_error(theirs, reference)
        # TF32 operands lose their last bits, up to one part in 1,024 each, where the peer may round them.
        if not result.error <= (2**-9 if product.dtype == "float" else PEER_ERROR_FACTOR * result.peer_error):
            result.status = "WRONG"

        count = 2 if self._settings.tiny else -(-ROTATED_BYTES // sum(it.nbytes for it in (*first, theirs)))
        sets = [[it.clone() for it in first] for _ in range(min(max(count, 2), MOST_SETS))]
        sides = [_rotating([self._ours(it, theirs) for it in sets]), _rotating([self._theirs(it) for it in sets])]
        result.milliseconds, result.peer_milliseconds = time_in_turn([*sides], len(sets), self._settings)


def prepare(names: list[str], settings: Settings) -> Measure:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    contests = [Contest(name, settings) for name in names]
    return lambda: [contest.measure() for contest in contests]
