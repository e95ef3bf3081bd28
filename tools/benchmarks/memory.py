"""Checks memory-bound kernels, then times them in alternation with a streaming kernel and with torch.compile.

One process takes several cases. It compiles them all while others do the same, and holds no tensor between cases.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

import ingot

from . import memory_kernels
from .case import Measure, Settings
from .race import FLOAT32_TOLERANCE, PEER_ERROR_FACTOR, relative_error, time_in_turn
from .results import Result, summarise_profile


class NotYetError(Exception):
    """Ends a call of `TorchCompiled` between compiling and running."""


class TorchCompiled:
    """torch.compile with its default back end and mode.

    Inductor chooses among its kernels by timing them in their first run, so that waits for the first call, when the
    GPU is not shared.
    """

    def __init__(self, function: Callable[..., Any], examples: list[Any]) -> None:
        self._may_run = False
        self._compiled = torch.compile(function, backend=self._backend, dynamic=False, fullgraph=True)
        with contextlib.suppress(NotYetError):
            self._compiled(*examples)
        self._may_run = True

    def _backend(self, graph: Any, examples: list[Any]) -> Callable[..., Any]:
        compiled = torch._dynamo.lookup_backend("inductor")(graph, examples)

        def run(*tensors: Any) -> Any:
            if not self._may_run:
                raise NotYetError
            return compiled(*tensors)

        return run

    def __call__(self, *tensors: Any) -> Any:
        return self._compiled(*tensors)


def _as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


class Contest:
    """One case. A failure leaves the figures that were found before it."""

    def __init__(self, name: str, settings: Settings) -> None:
        _, function, *arguments = name.split("/")
        self._kernel: memory_kernels.Kernel = getattr(memory_kernels, function)(*arguments, settings)
        self._settings = settings
        self._result = Result(name)
        # With fixed sizes, then with symbolic rows if the case has any.
        self._executables: list[ingot.Executable] = []
        self._peer: TorchCompiled | None = None
        with self._stage():
            self._compile()

    def measure(self) -> Result:
        if self._result.status == "ok":
            with self._stage():
                self._check_and_time()
        return self._result

    @contextlib.contextmanager
    def _stage(self) -> Iterator[None]:
        try:
            yield
            if self._settings.device == "cuda":
                torch.cuda.empty_cache()
        except Exception as reason:
            self._result.fail(reason)

    def _generate(self) -> dict[str, Any]:
        torch.manual_seed(0)
        return {it.name: it.generate(self._settings.device) for it in self._kernel.inputs}

    def _compile(self) -> None:
        inputs = self._generate()
        for symbolic in (False, True) if self._kernel.inputs[0].has_rows else (False,):
            start = time.perf_counter()
            exe = ingot.parse_text(self._kernel.text(symbolic)).compile(self._settings.target)
            if not symbolic:
                self._result.compile_seconds, self._result.kernels = time.perf_counter() - start, len(exe.kernels)
            # The first call has the driver compile the kernels.
            exe.run(inputs)
            exe.synchronize()
            self._executables.append(exe)
        if self._settings.torch_compile:
            try:
                self._peer = TorchCompiled(self._kernel.function, list(inputs.values()))
            except Exception as reason:
                self._result.note = f"torch.compile failed: {' '.join(str(reason).split())}"

    def _references(self, inputs: dict[str, Any]) -> list[Any]:
        widen = not self._kernel.exact
        tensors = (it.float() if widen and it.is_floating_point() else it for it in inputs.values())
        return [it.float() for it in _as_list(self._kernel.function(*tensors))]

    def _check(self, output: Any, reference: Any) -> None:
        """A 16-bit result is held to the error of the reference itself, once it is rounded to that type."""
        if self._kernel.exact:
            tolerance = 0.0
        elif output.dtype == torch.float32:
            tolerance = FLOAT32_TOLERANCE
        else:
            tolerance = PEER_ERROR_FACTOR * relative_error(reference.to(output.dtype), reference)
        error = relative_error(output, reference)
        if not error <= (self._result.error or 0.0):
            self._result.error = error
        if not error <= tolerance:
            self._result.status = "WRONG"

    def _check_and_time(self) -> None:
        result, inputs = self._result, self._generate()
        references = self._references(inputs)
        result.error = 0.0
        calls: dict[str, Callable[[], Any]] = {}
        for exe, key in zip(self._executables, ("milliseconds", "symbolic_milliseconds"), strict=False):
            outputs = {
                it.name: torch.full(reference.shape, torch.nan, device=reference.device).to(
                    getattr(torch, it.dtype.name)
                )
                for it, reference in zip(exe.outputs, references, strict=True)
            }
            calls[key] = partial(exe.run, inputs, outputs)
            calls[key]()
            exe.synchronize()
            for output, reference in zip(outputs.values(), references, strict=True):
                self._check(output, reference)

        moved = sum(it.nbytes for it in (*inputs.values(), *outputs.values())) - self._kernel.unread_bytes
        source = torch.randn(moved // 8, device=self._settings.device)
        calls["peer_milliseconds"] = partial(torch.neg, source, out=torch.empty_like(source))
        if self._peer is not None:
            calls["torch_compile_milliseconds"] = partial(self._peer, *inputs.values())
        times = time_in_turn(list(calls.values()), self._kernel.calls_per_graph, self._settings)
        for key, milliseconds in zip(calls, times, strict=True):
            setattr(result, key, milliseconds)
        if self._settings.profile:
            result.profile = summarise_profile(self._executables[0].profile(inputs, 3))


def prepare(names: list[str], settings: Settings) -> Measure:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    if settings.torch_compile:
        from torch._dynamo import config as dynamo
        from torch._inductor import config as inductor

        # Cases that differ in size share a function, and the other processes use the other cores.
        dynamo.recompile_limit = len(names) + 1
        inductor.compile_threads = 1
    contests = [Contest(name, settings) for name in names]
    return lambda: [contest.measure() for contest in contests]
