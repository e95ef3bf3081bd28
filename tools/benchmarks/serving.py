"""BERT-base as a service has it: symbolic sizes, calls that all differ, a saved file, and the host's own time.

The peer in each case is Ingot itself.
"""

import json
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

import ingot

from . import networks, race
from .case import Measure, Settings
from .exports import export
from .results import Result
from .whole_models import empty_caches

# More different sizes than a session keeps plans for.
CALLS = 400
EARLY_SECONDS = 6


def _seconds(call: Callable[[], Any], exe: ingot.Executable) -> float:
    """From the start of a call to its result."""
    start = time.perf_counter()
    call()
    exe.synchronize()
    return time.perf_counter() - start


class Service:
    def __init__(self, name: str, settings: Settings) -> None:
        race.configure_torch()
        self._name, self._settings = name, settings
        model = networks.bert_base(settings).half()
        axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=512)}
        self._path = export("bert-base-symbolic", model, networks.tokens(2, 9), settings, dynamic_shapes=((axes,) * 2,))
        self._half = model.to(settings.device)
        self._float = networks.bert_base(settings).to(settings.device)
        self._float.load_state_dict(self._half.state_dict())

    def measure(self) -> list[Result]:
        start = time.perf_counter()
        exe = ingot.parse_onnx(self._path).compile(self._settings.target)
        compile_seconds = time.perf_counter() - start
        load_seconds = _seconds(self._call(exe, self._tokens(1, 8)), exe)
        results = [self._against_pinned(exe, batch) for batch in (1, 32)]
        results[0].compile_seconds, results[0].load_seconds = compile_seconds, load_seconds
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder) / "bert.ingot"
            exe.save(saved)
            return [*results, *self._changing(exe), self._load(saved), *self._host_times(exe, saved)]

    def _tokens(self, batch: int, length: int) -> dict[str, Any]:
        return {key: it.to(self._settings.device) for key, it in networks.tokens(batch, length).items()}

    def _call(self, exe: ingot.Executable, inputs: dict[str, Any]) -> Callable[[], list[Any]]:
        shape = (*inputs["input_ids"].shape, self._half.model.config.hidden_size)
        output = torch.full(shape, torch.nan, dtype=torch.half, device=self._settings.device)
        return partial(exe.run, inputs, {exe.outputs[0].name: output})

    def _check(self, result: Result, output: Any, inputs: dict[str, Any]) -> None:
        """Keeps the worst errors of several calls."""
        reference = self._float(*inputs.values())
        result.error = max(race.relative_error(output, reference), result.error or 0)
        result.peer_error = max(race.relative_error(self._half(*inputs.values()), reference), result.peer_error or 0)
        race.compare(result)

    def _against_pinned(self, exe: ingot.Executable, batch: int) -> Result:
        result = Result(f"{self._name}/symbolic/b{batch}", note="the same file, pinned", kernels=len(exe.kernels))
        inputs = self._tokens(batch, 8 if self._settings.tiny else 128)
        sizes = {key: list(it.shape) for key, it in inputs.items()}
        pinned = ingot.parse_onnx(self._path, map_input_dims=sizes).compile(self._settings.target)
        calls = [self._call(exe, inputs), self._call(pinned, inputs)]
        for call in calls:
            self._check(result, call()[0], inputs)
        result.milliseconds, result.peer_milliseconds = race.time_in_turn([*calls], 1, self._settings)
        return result

    def _changing(self, exe: ingot.Executable) -> list[Result]:
        """No two calls have the same sizes or tensors, and each is waited for. The peer repeats each until warm."""
        everything = [(batch, length) for batch in range(1, 9) for length in range(16, 257)]
        drawn = everything[:8] if self._settings.tiny else random.Random(0).sample(everything, 2 * CALLS)
        earlier, sizes = drawn[::2], drawn[1::2]
        inputs = [self._tokens(*it) for it in sizes]
        calls = [self._call(exe, it) for it in inputs]
        # Only early in its life does a service's memory grow, and are its kernels' indirect twins loaded.
        early_life = time.monotonic() + (0 if self._settings.tiny else EARLY_SECONDS)
        for other in [tuple(max(it) + 1 for it in zip(*drawn, strict=True)), *earlier]:
            _seconds(self._call(exe, self._tokens(*other)), exe)
        time.sleep(max(early_life - time.monotonic(), 0))
        for other in earlier:
            _seconds(self._call(exe, self._tokens(*other)), exe)
        changing = [_seconds(call, exe) for call in calls]
        mean = Result(f"{self._name}/changing/mean", note="the same calls, repeated")
        for call, its_inputs in list(zip(calls, inputs, strict=True))[::20]:
            assert isinstance(call, partial)
            self._check(mean, call.args[1][exe.outputs[0].name], its_inputs)
        repeated = [[_seconds(call, exe) for _ in range(5)][-1] for call in calls]

        slowest = Result(f"{self._name}/changing/p99", mean.status, mean.note)
        mean.milliseconds, mean.peer_milliseconds = (1e3 * statistics.mean(it) for it in (changing, repeated))
        slowest.milliseconds, slowest.peer_milliseconds = (
            1e3 * statistics.quantiles(it, n=100, method="inclusive")[-1] for it in (changing, repeated)
        )
        return [mean, slowest]

    def _load(self, saved: Path) -> Result:
        result = Result(f"{self._name}/saved", note="from the file to its first result")
        inputs = self._tokens(1, 8 if self._settings.tiny else 128)
        start = time.perf_counter()
        exe = ingot.load(saved)
        [output] = exe.run(inputs)
        exe.synchronize()
        result.milliseconds = 1e3 * (time.perf_counter() - start)
        self._check(result, torch.as_tensor(output), inputs)
        return result

    def _host_times(self, exe: ingot.Executable, saved: Path) -> list[Result]:
        """How long a warm call takes to return, with the GPU's work still to come."""
        call, samples = self._call(exe, self._tokens(1, 128)), []
        for _ in range(3 if self._settings.tiny else 100):
            start = time.perf_counter()
            call()
            samples.append(time.perf_counter() - start)
            exe.synchronize()
        sizes = ["--dim-param", "@batch", "1", "--dim-param", "@length", "128"]
        command = [str(self._settings.build / "bin/ingot"), "perf", str(saved), *sizes, "-n", "20", "--json"]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        return [
            Result(f"{self._name}/host/python", milliseconds=1e3 * statistics.median(samples)),
            Result(f"{self._name}/host/cpp", milliseconds=report.get("host_ms")),
        ]


def prepare(name: str, settings: Settings) -> Measure:
    empty_caches()
    return Service(name, settings).measure
