"""A model on the CPU, compiled once, against ONNX Runtime on the same cores."""

import os
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ingot

from .case import Settings
from .host_timing import time_calls
from .minilm import onnx_runtime
from .results import Result, summarise_profile


class HostRace:
    def __init__(self, model: Path, settings: Settings) -> None:
        self._settings = settings
        self._cores = len(os.sched_getaffinity(0))
        self.peer = onnx_runtime(model, self._cores)
        start = time.perf_counter()
        self._exe = ingot.parse_onnx(model).compile("cpu")
        self._compile_seconds: float | None = time.perf_counter() - start

    def measure(self, name: str, inputs: dict[str, Any], tolerance: float, rounds: int, calls: int) -> Result:
        """`tolerance` is the most by which an element may differ. The first result has the compile time."""
        exe = self._exe
        result = Result(name, note=f"ONNX Runtime, {self._cores} cores", kernels=len(exe.kernels))
        result.compile_seconds, self._compile_seconds = self._compile_seconds, None
        result.error = float(np.abs(exe.run(inputs)[0] - self.peer.run(None, inputs)[0]).max())
        result.status = "ok" if result.error <= tolerance else "WRONG"
        contenders = [partial(exe.run, inputs), partial(self.peer.run, None, inputs)]
        result.milliseconds, result.peer_milliseconds = time_calls(contenders, rounds, calls)
        if self._settings.profile:
            result.profile = summarise_profile(exe.profile(inputs, calls))
        return result
