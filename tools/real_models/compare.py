"""Runs one model in Ingot and in ONNX Runtime."""

import time
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime

import ingot

from .catalog import REAL, SEEDED, fetch
from .variants import with_seeded_weights, without_noise


@dataclass(frozen=True)
class Outcome:
    compile_seconds: float
    kernels: int
    # The largest difference in any run, over its output's largest magnitude.
    error: float
    tolerance: float

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance


def compare(name: str, target: str, seeded: bool = False) -> Outcome:
    model = (SEEDED if seeded else REAL)[name]
    graph = with_seeded_weights(name, model) if seeded and model.file else onnx.load(fetch(name, model))
    graph.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, model.more_outputs))
    data = without_noise(graph, model.replaced).SerializeToString()
    del graph

    start = time.perf_counter()
    exe = ingot.parse_onnx(data).compile(target)
    seconds = time.perf_counter() - start
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    oracle = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])

    errors = [0.0]
    for sizes in model.runs:
        inputs = model.inputs(*sizes)
        for actual, wanted in zip(exe.run(inputs), oracle.run(None, inputs), strict=True):
            if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
                raise ValueError(f"an output is {actual.dtype}{actual.shape}, not {wanted.dtype}{wanted.shape}")
            if wanted.size:
                errors.append(np.abs(actual - wanted).max() / max(np.abs(wanted).max(), 1e-30))
    return Outcome(seconds, len(exe.kernels), float(np.max(errors)), model.tolerance)


def report(name: str, target: str, seeded: bool) -> bool:
    try:
        outcome = compare(name, target, seeded)
    except (ingot.Error, OSError, ValueError) as failure:
        print(f"{name:16} FAILED: {failure}", flush=True)
        return False
    verdict = "agrees" if outcome.agrees else f"DIFFERS by more than {outcome.tolerance:.0e}"
    compiled = f"{outcome.kernels:5} kernels in {outcome.compile_seconds:5.1f} s"
    print(f"{name:16} {compiled}, error {outcome.error:.1e}: {verdict}", flush=True)
    return outcome.agrees
