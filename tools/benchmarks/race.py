"""Checks Ingot against PyTorch, then times the two in alternation."""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

import ingot

from .case import Measure, Settings
from .host_timing import time_calls
from .results import Result, summarise_profile

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

# Errors are the largest difference from the float32 reference, over the reference's largest magnitude.
FLOAT32_TOLERANCE = 1e-4
# A 16-bit result may err this many times as much as PyTorch's own in that type.
PEER_ERROR_FACTOR = 2
ROUNDS = 20


@dataclass
class Workload:
    """`peer` is PyTorch's way to a model's first output, and `reference` that output's value in float32."""

    model: Path | bytes | ingot.Program
    inputs: dict[str, Any]
    reference: Any
    peer: Callable[[], Any]
    peer_name: str
    # What is timed in place of `peer`, where that is not the one to beat.
    rival: Callable[[], Any] | None = None
    precision: str | None = None
    calls_per_graph: int = 1
    flops: int = 0
    bytes_moved: int = 0
    # These are for whole models.
    tie: dict[str, str] | None = None
    tf32: bool = False
    # Where outputs after the first go.
    outputs: dict[str, Any] = field(default_factory=dict)
    # Whether torch.compile may take the weights as constants.
    freezes: bool = True
    # Whether it searches for each kernel's configuration, which gives it its best products of one row.
    tunes: bool = False
    # Measures more, given the model's result and a call of it.
    sequel: Callable[[Result, Callable[[], Any]], list[Result]] | None = None

    def program(self) -> ingot.Program:
        return self.model if isinstance(self.model, ingot.Program) else ingot.parse_onnx(self.model)


def configure_torch() -> None:
    torch.set_num_threads(2)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    # cuDNN keeps the first kernel that it picks for a shape, so it may not run until it has the GPU to itself.
    torch.backends.cudnn.enabled = False


def use_cudnn(is_timed: bool) -> None:
    """cuDNN keeps its choice of a kernel for each value of `deterministic`, so one made in a crowd is never timed."""
    torch.backends.cudnn.enabled = True
    torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = is_timed, not is_timed


def build(builder: str, arguments: tuple[object, ...], settings: Settings) -> Workload:
    """`builder` names a module and its function."""
    module, function = builder.split(".")
    make = getattr(importlib.import_module(f".{module}", __package__), function)
    configure_torch()
    work: Workload = make(*arguments, settings)
    set_up_peer("attention_mask" in work.inputs)
    return work


def set_up_peer(has_padding: bool) -> None:
    """It follows the export, which is of the model as it is published."""
    if "transformers" in sys.modules:
        importlib.import_module(".peer_setup", __package__).use_fused_attention(has_padding)


def prepare(name: str, builder: str, arguments: tuple[object, ...], settings: Settings) -> Measure:
    return partial(_measure, Result(name), build(builder, arguments, settings), settings)


def relative_error(output: Any, reference: Any) -> float:
    if output.shape != reference.shape:
        raise ValueError(f"the output has shape {tuple(output.shape)}, and the reference {tuple(reference.shape)}")
    return float((output.float() - reference).abs().max() / reference.abs().max())


def bind(exe: ingot.Executable, work: Workload) -> tuple[Callable[[], Any], Any]:
    """A call that writes to the same tensors every time, and the first of those."""
    outputs = dict(work.outputs)
    for it in exe.outputs:
        if it.name not in outputs:
            shape = work.reference.shape if it is exe.outputs[0] else it.dims
            dtype = getattr(torch, it.dtype.name)
            outputs[it.name] = torch.full(shape, torch.nan, dtype=dtype, device=work.reference.device)
    return partial(exe.run, work.inputs, outputs), outputs[exe.outputs[0].name]


def compare(result: Result, is_float32: bool = False) -> None:
    """Marks a result whose error is too large."""
    assert result.error is not None
    assert result.peer_error is not None
    if not result.error <= (FLOAT32_TOLERANCE if is_float32 else PEER_ERROR_FACTOR * result.peer_error):
        result.status = "WRONG"


def expect_unchanged(result: Result, output: Any, checked: Any) -> None:
    if not torch.equal(output.nan_to_num(), checked.nan_to_num()):
        result.status, result.note = "WRONG", "later calls gave other values than the first"


def _measure(result: Result, work: Workload, settings: Settings) -> list[Result]:
    """A failure leaves the figures that were found before it."""
    try:
        _check_and_time(result, work, settings)
    except Exception as reason:
        result.fail(reason)
    return [result]


def _check_and_time(result: Result, work: Workload, settings: Settings) -> None:
    start = time.perf_counter()
    exe = work.program().compile(settings.target, work.precision)
    result.compile_seconds = time.perf_counter() - start
    result.kernels = len(exe.kernels)

    ours, output = bind(exe, work)
    start = time.perf_counter()
    ours()
    exe.synchronize()
    result.load_seconds = time.perf_counter() - start

    torch.backends.cudnn.enabled = torch.backends.cudnn.benchmark = True
    result.error, result.peer_error = (
        relative_error(output, work.reference),
        relative_error(work.peer(), work.reference),
    )
    compare(result, output.dtype == torch.float32 and work.precision is None)

    checked = output.clone()
    times = time_in_turn([ours, work.rival or work.peer], work.calls_per_graph, settings)
    result.milliseconds, result.peer_milliseconds = times
    result.uncaptured_milliseconds = time_uncaptured(ours, exe)
    result.note = work.peer_name + _rates(work, times)
    expect_unchanged(result, output, checked)
    if settings.profile:
        result.profile = summarise_profile(exe.profile(work.inputs, 3))


def _rates(work: Workload, milliseconds: list[float]) -> str:
    amount, unit = (work.flops, "TFLOP/s") if work.flops else (work.bytes_moved, "TB/s")
    return f", {amount / milliseconds[0] / 1e9:.3g} vs {amount / milliseconds[1] / 1e9:.3g} {unit}" if amount else ""


def time_in_turn(functions: list[Callable[[], Any]], calls_per_graph: int, settings: Settings) -> list[float]:
    """The median milliseconds of a call of each."""
    return _time_graphs(functions, calls_per_graph) if settings.device == "cuda" else time_calls(functions, 3)


def _capture(function: Callable[[], Any], calls: int) -> Any:
    # The libraries make their workspaces for a stream in its first calls, which they cannot while it is captured.
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for _ in range(2):
            function()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        for _ in range(calls):
            function()
        graph.capture_end()
    return graph


def _time_graphs(functions: list[Callable[[], Any]], calls: int) -> list[float]:
    """Nothing waits between the replays, so the GPU always has work queued and the host's time is not counted."""
    torch.cuda.synchronize()
    graphs = [_capture(function, calls) for function in functions]
    spans: list[list[tuple[Any, Any]]] = [[] for _ in graphs]
    for _ in range(ROUNDS):
        for graph, its_spans in zip(graphs, spans, strict=True):
            start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            graph.replay()
            stop.record()
            its_spans.append((start, stop))
    torch.cuda.synchronize()
    return [statistics.median(start.elapsed_time(stop) for start, stop in it) / calls for it in spans]


def time_uncaptured(call: Callable[[], Any], exe: ingot.Executable) -> float:
    """What a Python loop pays for a call, with Ingot's own graph."""
    start = time.perf_counter()
    for _ in range(ROUNDS):
        call()
    exe.synchronize()
    return (time.perf_counter() - start) / ROUNDS * 1e3
