"""A whole model against eager PyTorch and torch.compile: speed, the wait for a first result, and memory."""

import itertools
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch._inductor.config

from . import race
from .case import Measure, Settings
from .model_cases import CASES
from .race import Workload
from .results import ProfileLine, Result, summarise_profile

# Far beyond what 16 bits explain.
LARGEST_PEER_ERROR = 0.05


def empty_caches() -> None:
    """Gives this process caches of its own, since cases have kernels in common. It must precede all use of the GPU."""
    folder = tempfile.mkdtemp(dir=os.environ["INGOT_CACHE_DIR"])
    for name in ("INGOT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
        os.environ[name] = f"{folder}/{name}"


def _first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def profile_kernels(peer: Callable[[], Any]) -> list[ProfileLine]:
    with torch.profiler.profile(activities=torch.profiler.supported_activities()) as profiler:
        _first(peer()).cpu()
    kernels = [it for it in profiler.key_averages() if it.device_type == torch.autograd.DeviceType.CUDA]
    lines = [ProfileLine(it.key[:100], it.count, it.device_time_total, 0, 0) for it in kernels]
    return sorted(lines, key=lambda line: -line.microseconds)


class Contest:
    def __init__(self, name: str, work: Workload, settings: Settings) -> None:
        assert isinstance(work.peer, partial)
        self._work, self._settings, self._eager = work, settings, work.peer
        self._result = Result(name)
        self._peers: list[Callable[[], Any]] = [self._run_eager]
        race.use_cudnn(is_timed=False)
        torch.backends.cudnn.allow_tf32 = True
        self._result.peer_error = race.relative_error(_first(work.peer()), work.reference)
        if settings.torch_compile:
            self._compile_peer()
        torch.cuda.empty_cache()

    def measure(self) -> list[Result]:
        """A failure leaves the figures that were found before it."""
        try:
            ours = self._check_and_time()
            return [self._result, *(self._work.sequel(self._result, ours) if self._work.sequel else [])]
        except Exception as reason:
            return [self._result.fail(reason)]
        finally:
            # The process stays until all cases are done, and they share the GPU's memory.
            torch.cuda.empty_cache()

    def _run_eager(self) -> Any:
        """SAM makes its indices on the default device, and a graph cannot copy them from the host."""
        with torch.device(self._settings.device):
            return self._eager()

    def _compile_peer(self) -> None:
        torch._inductor.config.freezing = self._work.freezes
        torch._inductor.config.coordinate_descent_tuning = self._work.tunes
        torch._inductor.config.compile_threads = max(self._settings.cores_for_each_case, 2)
        start = time.perf_counter()
        self._peers.append(partial(torch.compile(self._eager.func, dynamic=False), *self._eager.args))
        error = race.relative_error(_first(self._peers[-1]()), self._work.reference)
        self._result.torch_compile_seconds = time.perf_counter() - start
        if not error <= LARGEST_PEER_ERROR:
            raise ValueError(f"torch.compile's result is off by {error:.1e}, so it does other work than Ingot")

    def _free_bytes(self) -> int:
        """All that Ingot takes counts, its code and graphs too, but not what PyTorch keeps for later."""
        if self._settings.device != "cuda":
            return 0
        torch.cuda.synchronize()
        return int(torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated())

    def _eager_bytes(self) -> int:
        """Its weights, and the most that the tensors and workspaces of a call hold. Its code does not count."""
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        self._eager()
        module: Any = self._eager.func
        weights = sum(it.nbytes for it in itertools.chain(module.parameters(), module.buffers()))
        return int(weights + torch.cuda.max_memory_allocated() - before)

    def _check_and_time(self) -> Callable[[], Any]:
        result, work, settings = self._result, self._work, self._settings
        free, start = self._free_bytes(), time.perf_counter()
        exe = work.program().compile(settings.target, tie=work.tie, tf32=work.tf32)
        result.compile_seconds, result.kernels = time.perf_counter() - start, len(exe.kernels)
        ours, output = race.bind(exe, work)
        ours()
        exe.synchronize()
        result.load_seconds = time.perf_counter() - start - result.compile_seconds
        result.megabytes = (free - self._free_bytes()) / 1e6
        result.error = race.relative_error(output, work.reference)
        race.compare(result, output.dtype == torch.float32 and not work.tf32)

        race.use_cudnn(is_timed=True)
        checked = output.clone()
        result.milliseconds, result.peer_milliseconds, *compiled = race.time_in_turn([ours, *self._peers], 1, settings)
        result.torch_compile_milliseconds = compiled[0] if compiled else None
        result.uncaptured_milliseconds = race.time_uncaptured(ours, exe)
        race.expect_unchanged(result, output, checked)
        if settings.device == "cuda":
            result.peer_megabytes = self._eager_bytes() / 1e6
        if settings.profile:
            result.profile = summarise_profile(exe.profile(work.inputs, 3))
            result.peer_profile = profile_kernels(self._peers[-1])
        return ours


def prepare(name: str, settings: Settings) -> Measure:
    empty_caches()
    builder, arguments, precision = CASES[name]
    work = race.build(builder, (*arguments, precision.replace("tf32", "fp32")), settings)
    work.tf32 = precision == "tf32" and settings.device == "cuda"
    return Contest(name, work, settings).measure
