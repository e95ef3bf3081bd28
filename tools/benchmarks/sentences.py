"""MiniLM with its real weights on the CPU, compiled once, against ONNX Runtime on the same cores."""

import os
import time
from functools import partial

import numpy as np

import ingot

from . import minilm
from .case import Measure, Settings
from .host_timing import time_calls
from .results import Result, summarise_profile

# Batch and length.
SIZES = [(1, 1), (1, 16), (1, 128), (1, 512), (3, 45), (8, 128), (32, 16), (32, 128), (32, 512)]


def _measure(name: str, settings: Settings) -> list[Result]:
    cores = len(os.sched_getaffinity(0))
    peer = minilm.onnx_runtime(minilm.download(), cores)
    start = time.perf_counter()
    exe = ingot.parse_onnx(minilm.download()).compile("cpu")
    compile_seconds = time.perf_counter() - start

    results = []
    for batch, length in SIZES[:2] if settings.tiny else SIZES:
        inputs = minilm.sentence_batch(batch, length)
        result = Result(f"{name}/{batch}x{length}", note=f"ONNX Runtime, {cores} cores", kernels=len(exe.kernels))
        result.error = float(np.abs(exe.run(inputs)[0] - peer.run(None, inputs)[0]).max())
        result.status = "ok" if result.error <= minilm.TOLERANCE else "WRONG"
        rounds, calls = (7, 5) if batch * length <= 512 else (3, 1)
        contenders = [partial(exe.run, inputs), partial(peer.run, None, inputs)]
        result.milliseconds, result.peer_milliseconds = time_calls(contenders, rounds, calls)
        if settings.profile:
            result.profile = summarise_profile(exe.profile(inputs, calls))
        results.append(result)
    results[0].compile_seconds = compile_seconds
    return results


def prepare(name: str, settings: Settings) -> Measure:
    minilm.download()
    return partial(_measure, name, settings)
