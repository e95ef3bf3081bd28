"""Checks a model in 8 bits or with 4-bit weights against its fp16, then times the two in alternation.

An error here is the norm of the difference over that of fp16's result. The check's input is not the calibration's.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import ingot

from . import seeded_graphs
from .case import Measure, Settings
from .low_precision_cases import CONVERTED, FOUR_BITS, ZOO
from .race import expect_unchanged, time_in_turn
from .results import Result, summarise_profile
from .zoo.workload import network_of, program_of

# e4m3 rounds each operand by 2.7% in the mean, and int8 by about 1%, in each of tens of layers. The 4-bit weights are
# the very values of their peer's, so only the order of the sums differs.
TOLERANCES = {"int8": 0.1, "fp8": 0.25, "fp8-attention": 0.1, "int4": 2e-3}
CALLS_PER_GRAPH = 4
ZOO_SAMPLES = 2


def _sample(graph: seeded_graphs.Graph, seed: int) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    return {name: random.standard_normal(sizes, np.float32).astype(graph.dtype) for name, sizes in graph.inputs.items()}


def _resampled(tensor: Any) -> Any:
    """Floats are drawn again from their own values. Integers may be indices or masks, and stay."""
    if tensor.is_floating_point():
        tensor = tensor.flatten()[torch.randint(tensor.numel(), tensor.shape)]
    return tensor.numpy()


class Contest:
    """One case. A failure leaves the figures that were found before it."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._settings = settings
        self._result = Result(name, note="Ingot in fp16")
        try:
            if name in CONVERTED:
                self._convert(*CONVERTED[name])
            elif name in ZOO:
                self._convert_network(*ZOO[name])
            else:
                self._pack(*FOUR_BITS[name])
            self._result.kernels = len(self._ours.kernels)
            # The first call has the driver compile the kernels.
            self._sides = [self._bind(exe) for exe in (self._ours, self._peer)]
        except Exception as reason:
            self._result.fail(reason)

    def measure(self) -> Result:
        try:
            if self._result.status == "ok":
                self._check_and_time()
        except Exception as reason:
            self._result.fail(reason)
        return self._result

    def _parse(self, graph: seeded_graphs.Graph, result: str) -> ingot.Program:
        self._inputs = {name: torch.from_numpy(it).to(self._settings.device) for name, it in _sample(graph, 0).items()}
        return ingot.parse_onnx(graph.finish(result))

    def _compile(self, program: ingot.Program, precision: str | None, **options: Any) -> None:
        start = time.perf_counter()
        self._ours = program.compile(self._settings.target, precision, **options)
        self._result.compile_seconds = time.perf_counter() - start

    def _convert(self, builder: str, sizes: tuple[int, ...], precision: str) -> None:
        graph, result = getattr(seeded_graphs, builder)(*sizes, self._settings.tiny)
        program, self._tolerance = self._parse(graph, result), max(TOLERANCES[it] for it in precision.split("+"))
        samples = {} if precision == "fp8-attention" else {"calibration": [_sample(graph, 1)]}
        self._compile(program, f"{precision}+fp16", **samples)
        self._peer = program.compile(self._settings.target, "fp16")

    def _convert_network(self, case: str, precision: str) -> None:
        torch.manual_seed(0)
        network = network_of(case, self._settings.tiny)
        source = program_of(case, network, self._settings)
        program = source if isinstance(source, ingot.Program) else ingot.parse_onnx(source)
        inputs = dict(zip(program.get_parameter_names(), network.inputs.values(), strict=True))
        self._inputs = {name: it.to(self._settings.device) for name, it in inputs.items()}
        self._tolerance = TOLERANCES[precision]
        samples = [{name: _resampled(it) for name, it in inputs.items()} for _ in range(ZOO_SAMPLES)]
        self._compile(program, precision, calibration=samples)
        self._peer = program.compile(self._settings.target)

    def _pack(self, rows: int, group: int, rounds_activations: bool) -> None:
        def program(is_packed: bool) -> ingot.Program:
            return self._parse(*seeded_graphs.projections_8b(rows, group, is_packed, self._settings.tiny))

        self._tolerance = TOLERANCES["int8" if rounds_activations else "int4"]
        self._compile(program(True), "int8-activations" if rounds_activations else None)
        self._peer = program(False).compile(self._settings.target)

    def _bind(self, exe: ingot.Executable) -> Callable[[], Any]:
        [info] = exe.outputs
        output = torch.empty(info.dims, dtype=getattr(torch, info.dtype.name), device=self._settings.device)

        def call() -> Any:
            exe.run(self._inputs, {info.name: output})
            return output

        call()
        exe.synchronize()
        return call

    def _check_and_time(self) -> None:
        result = self._result
        ours, theirs = (call() for call in self._sides)
        for exe in (self._ours, self._peer):
            exe.synchronize()
        result.error = float((ours.float() - theirs.float()).norm() / theirs.float().norm())
        if not result.error <= self._tolerance:
            result.status = "WRONG"
        checked = ours.clone()
        result.milliseconds, result.peer_milliseconds = time_in_turn(self._sides, CALLS_PER_GRAPH, self._settings)
        expect_unchanged(result, ours, checked)
        if self._settings.profile:
            result.profile = summarise_profile(self._ours.profile(self._inputs, 3))
            result.peer_profile = summarise_profile(self._peer.profile(self._inputs, 3))


def prepare(names: list[str], settings: Settings) -> Measure:
    torch.set_num_threads(1)
    contests = [Contest(name, settings) for name in names]
    return lambda: [contest.measure() for contest in contests]
