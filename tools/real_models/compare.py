"""Runs one model in Ingot and in ONNX Runtime."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime

import ingot
from ingot import onnxruntime_ep

from .catalog import REAL, SEEDED, fetch
from .variants import with_seeded_weights, without_noise


@dataclass(frozen=True)
class Outcome:
    compile_seconds: float
    # ONNX Runtime does not tell of a provider's.
    kernels: int | None
    # The largest difference in any run, over its output's largest magnitude.
    error: float
    tolerance: float

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance


def compiled(data: bytes, target: str, as_provider: bool) -> tuple[Callable[[Any], Any], int | None]:
    if as_provider:
        return partial(onnxruntime_ep.InferenceSession(data, device=target).run, None), None
    exe = ingot.parse_onnx(data).compile(target)
    return exe.run, len(exe.kernels)


def compare(name: str, target: str, seeded: bool = False, as_provider: bool = False) -> Outcome:
    model = (SEEDED if seeded else REAL)[name]
    graph = with_seeded_weights(name, model) if seeded and model.file else onnx.load(fetch(name, model))
    graph.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, model.more_outputs))
    data = without_noise(graph, model.replaced).SerializeToString()
    del graph

    start = time.perf_counter()
    run, kernels = compiled(data, target, as_provider)
    seconds = time.perf_counter() - start
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    oracle = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])

    errors = [0.0]
    for sizes in model.runs:
        inputs = model.inputs(*sizes)
        for actual, wanted in zip(run(inputs), oracle.run(None, inputs), strict=True):
            if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
                raise ValueError(f"an output is {actual.dtype}{actual.shape}, not {wanted.dtype}{wanted.shape}")
            if wanted.size:
                errors.append(np.abs(actual - wanted).max() / max(np.abs(wanted).max(), 1e-30))
    return Outcome(seconds, kernels, float(np.max(errors)), model.tolerance)


def report(name: str, target: str, seeded: bool, as_provider: bool) -> bool:
    try:
        outcome = compare(name, target, seeded, as_provider)
    except (ingot.Error, OSError, ValueError) as failure:
        print(f"{name:16} FAILED: {failure}", flush=True)
        return False
    verdict = "agrees" if outcome.agrees else f"DIFFERS by more than {outcome.tolerance:.0e}"
    made = "a session" if outcome.kernels is None else f"{outcome.kernels:5} kernels"
    print(f"{name:16} {made} in {outcome.compile_seconds:5.1f} s, error {outcome.error:.1e}: {verdict}", flush=True)
    return outcome.agrees
