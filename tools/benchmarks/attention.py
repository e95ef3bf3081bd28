"""Checks attention against PyTorch, then times it in alternation with each of PyTorch's fused back ends.

The operands rotate through 256 MB, so that none is still in the cache when its turn comes again.
"""

import contextlib
import dataclasses
import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from onnx import TensorProto, helper
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import ingot

from .attention_cases import CASES, Sizes
from .case import Measure, Settings
from .race import PEER_ERROR_FACTOR, relative_error, time_in_turn
from .results import Result, summarise_profile

ROTATED_BYTES = 256 << 20
BACK_ENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "Flash": SDPBackend.FLASH_ATTENTION}
Tensors = dict[str, Any]


def _shapes(n: Sizes) -> dict[str, list[int]]:
    of_keys = [n.batch, n.kv_heads, n.keys, n.depth]
    shapes = {"q": [n.batch, n.heads, n.queries, n.depth], "k": of_keys, "v": of_keys}
    if n.side:
        shapes |= {
            "rows": [n.batch, n.heads, n.queries, n.side, 1],
            "columns": [n.batch, n.heads, n.queries, 1, n.side],
        }
    return shapes


def _model(n: Sizes) -> bytes:
    nodes = [
        helper.make_node("Attention", ["q", "k", "v", "bias"] if n.side else ["q", "k", "v"], ["y"], is_causal=n.causal)
    ]
    if n.side:
        nodes += [
            helper.make_node("Add", ["rows", "columns"], ["squares"]),
            helper.make_node("Constant", [], ["dims"], value_ints=[n.batch, n.heads, n.queries, n.keys]),
            helper.make_node("Reshape", ["squares", "dims"], ["bias"]),
        ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.BFLOAT16, dims) for name, dims in _shapes(n).items()]
    graph = helper.make_graph(nodes, "attention", inputs, [helper.make_empty_tensor_value_info("y")])
    model: bytes = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)]).SerializeToString()
    return model


def _peer(n: Sizes, back_end: SDPBackend, x: Tensors) -> Any:
    """PyTorch takes SAM's bias only as a whole tensor, so making that is part of its work."""
    bias = (x["rows"] + x["columns"]).flatten(-2) if n.side else None
    with sdpa_kernel(back_end):
        return scaled_dot_product_attention(
            x["q"], x["k"], x["v"], bias, is_causal=n.causal, enable_gqa=n.heads != n.kv_heads
        )


def _check(result: Result, n: Sizes, x: Tensors, ours: Any, theirs: Any) -> None:
    """The last head is held to float32, and all the others to the peer."""
    last = {name: tensor[-1:, -1:].float() for name, tensor in x.items()}
    reference = _peer(dataclasses.replace(n, heads=1, kv_heads=1), SDPBackend.MATH, last)
    result.error = relative_error(ours[-1:, -1:], reference)
    result.peer_error = relative_error(theirs[-1:, -1:], reference)
    bound = PEER_ERROR_FACTOR * max(result.peer_error, torch.finfo(torch.bfloat16).eps / 4)
    if not (result.error <= bound and relative_error(ours, theirs.float()) <= 4 * bound):
        result.status = "WRONG"


def _for_each(function: Callable[[Tensors], Any], copies: list[Tensors]) -> None:
    for x in copies:
        function(x)


def _measure(result: Result, n: Sizes, exe: ingot.Executable, settings: Settings) -> None:
    shapes = _shapes(n)
    operand_bytes = 2 * sum(math.prod(dims) for dims in shapes.values())
    copies = [
        {name: torch.randn(dims, device=settings.device, dtype=torch.bfloat16) for name, dims in shapes.items()}
        for _ in range(1 if settings.tiny else math.ceil(ROTATED_BYTES / operand_bytes))
    ]
    output = torch.full_like(copies[0]["q"], torch.nan)
    calls: dict[str, Callable[[Tensors], Any]] = {"ours": lambda x: exe.run(x, {"y": output})}
    calls["ours"](copies[0])
    exe.synchronize()
    theirs = None
    for name, back_end in BACK_ENDS.items():
        # A back end refuses what it does not have, such as Flash a bias.
        with contextlib.suppress(RuntimeError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = _peer(n, back_end, copies[0])
            calls[name] = partial(_peer, n, back_end)
    if theirs is None:
        raise RuntimeError("none of PyTorch's fused back ends takes this case")
    _check(result, n, copies[0], output, theirs)

    rounds = time_in_turn([partial(_for_each, call, copies) for call in calls.values()], 1, settings)
    times = {name: milliseconds / len(copies) for name, milliseconds in zip(calls, rounds, strict=True)}
    result.milliseconds = times.pop("ours")
    fastest = min(times, key=lambda name: times[name])
    result.peer_milliseconds = times[fastest]
    flops = 4 * n.batch * n.heads * n.queries * n.keys * n.depth / (2 if n.causal else 1)
    amount, unit = (operand_bytes, "TB/s") if n.queries == 1 else (flops, "TFLOP/s")
    result.note = f"{fastest}, {amount / result.milliseconds / 1e9:.3g} vs {amount / times[fastest] / 1e9:.3g} {unit}"
    result.note += "".join(f"; {times[it] / result.milliseconds:.2f} of {it}" for it in times if it != fastest)
    if settings.profile:
        result.profile = summarise_profile(exe.profile(copies[0], 3))


def _shrunk(n: Sizes) -> Sizes:
    return dataclasses.replace(n, batch=1, queries=min(n.queries, 16), keys=16, side=min(n.side, 4))


def prepare(names: list[str], settings: Settings) -> Measure:
    torch.set_num_threads(2)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    results = [Result(name) for name in names]
    compiled = []
    for result in results:
        n = _shrunk(CASES[result.name]) if settings.tiny else CASES[result.name]
        try:
            start = time.perf_counter()
            exe = ingot.parse_onnx(_model(n)).compile(settings.target)
            result.compile_seconds, result.kernels = time.perf_counter() - start, len(exe.kernels)
            compiled.append((result, n, exe))
        except ingot.Error as reason:
            result.fail(reason)

    def measure() -> list[Result]:
        for result, n, exe in compiled:
            try:
                _measure(result, n, exe, settings)
            except Exception as reason:
                result.fail(reason)
        return results

    return measure
