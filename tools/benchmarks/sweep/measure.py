"""Draws the sweep's cases, checks each against its peer, and times the two."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from onnx import ModelProto
from onnx.reference import ReferenceEvaluator

import ingot

from ..case import Measure, Settings
from ..host_timing import time_briefly
from ..results import Result, summarise_profile
from .cases import kind_of
from .draw import Draw, describe
from .kinds import KINDS

# A type is drawn as often as it is listed.
FLOATS = {
    "onnxruntime": [*[np.float32] * 8, np.float16, np.float64],
    "torch": [np.float32, np.float16, ml_dtypes.bfloat16],
}
# Of the largest magnitude. Each leaves room for the peer's own error. Integers must be equal.
TOLERANCES = {"float64": 1e-6, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
# How much larger a GPU's tensors are than a CPU's.
GPU_SCALE = 16
TINY_SCALE = 0.002
ROUNDS = 3


def check(result: Result, outputs: list[Any], expected: list[Any]) -> None:
    result.error = 0
    for got, wanted in zip(outputs, expected, strict=True):
        if got.shape != wanted.shape:
            raise ValueError(f"an output has shape {got.shape}, and the peer's {wanted.shape}")
        if got.size == 0 or np.array_equal(got, wanted):
            continue
        wide = wanted.astype(np.result_type(np.float32, wanted.dtype))
        error = float(np.abs(got.astype(wide.dtype) - wide).max() / np.abs(wide).max())
        result.error = max(error, result.error)
        if not error <= TOLERANCES.get(got.dtype.name, 0):
            result.status = "WRONG"


def race_onnx_runtime(result: Result, exe: ingot.Executable, model: ModelProto, inputs: dict[str, Any]) -> None:
    """The peer's threads spin between its calls as Ingot's do, so each round has a session that ends with it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = len(os.sched_getaffinity(0)), 3

    def peer() -> Callable[[], Any]:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return partial(session.run, None, inputs)

    outputs, status = list(exe.run(inputs)), result.status
    check(result, outputs, peer()())
    if result.status == "WRONG":
        # The error may be the peer's, as in its float32 DFT of a length that is no power of 2.
        result.status, result.note = status, "against ONNX's reference:"
        check(result, outputs, list(ReferenceEvaluator(model).run(None, inputs)))
    rounds = [(time_briefly(partial(exe.run, inputs)), time_briefly(peer())) for _ in range(ROUNDS)]
    result.milliseconds, result.peer_milliseconds = map(min, zip(*rounds, strict=True))


class Trial:
    """One case. Making it compiles both sides for PyTorch's race, which other cases may do at the same time."""

    def __init__(self, name: str, peer: str, settings: Settings) -> None:
        self._result, self._settings = Result(name), settings
        scale = TINY_SCALE if settings.tiny else GPU_SCALE if settings.device == "cuda" else 1
        drawn = Draw(name, FLOATS[peer], scale)
        outputs = KINDS[kind_of(name)](drawn)
        model = drawn.model([outputs] if isinstance(outputs, str) else outputs)
        self._graph, self._inputs = describe(model), drawn.inputs
        self._race: Callable[[], None] | None = None
        try:
            start = time.perf_counter()
            self._exe = ingot.parse_onnx(model.SerializeToString()).compile(settings.target)
            self._result.compile_seconds, self._result.kernels = time.perf_counter() - start, len(self._exe.kernels)
            if peer == "torch":
                from .torch_race import TorchRace

                race = TorchRace(self._result, self._exe, model, drawn.inputs, settings)
                self._race, self._inputs = race.time, race.inputs
            else:
                self._race = partial(race_onnx_runtime, self._result, self._exe, model, drawn.inputs)
        except Exception as reason:
            self._result.fail(reason)

    def measure(self) -> Result:
        result = self._result
        try:
            if self._race is not None:
                self._race()
                if self._settings.profile:
                    result.profile = summarise_profile(self._exe.profile(self._inputs, 3))
        except Exception as reason:
            result.fail(reason)
        result.note = f"{result.note[:120]} {self._graph}".strip()
        return result


def prepare(names: list[str], peer: str, settings: Settings) -> Measure:
    # ONNX Runtime has nothing to prepare, so its cases need not all be in memory at once.
    trials = (Trial(name, peer, settings) for name in names)
    ready = list(trials) if peer == "torch" else trials
    return lambda: [it.measure() for it in ready]
