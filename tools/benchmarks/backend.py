"""`torch.compile(backend="ingot")` with no option, by the clock, against Inductor's `reduce-overhead`."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch._inductor.config

import ingot.torch_backend  # noqa: F401 (it registers)

from . import backend_models, race
from .backend_cases import CASES
from .case import Measure, Settings
from .results import Result
from .whole_models import LARGEST_PEER_ERROR, profile_kernels

ROUNDS = 5
# Of one side's turn.
SECONDS = 0.03
SIDES = ({"backend": "ingot"}, {"mode": "reduce-overhead"})


def seconds_for(call: Callable[[], Any], count: int, settings: Settings) -> float:
    """Until the last result is there."""
    wait = getattr(torch, settings.device).synchronize
    wait()
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return time.perf_counter() - start


def time_by_the_clock(calls: list[Callable[[], Any]], settings: Settings) -> list[float]:
    """The median milliseconds of a call of each. The first calls record the graphs."""
    counts = []
    for call in calls:
        once = [seconds_for(call, 1, settings) for _ in range(3)][-1]
        counts.append(max(round(SECONDS / once), 1))
    rounds = [
        [seconds_for(call, count, settings) / count for call, count in zip(calls, counts, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [1e3 * statistics.median(it) for it in zip(*rounds, strict=True)]


def _measure(
    result: Result, eager: Callable[[], Any], calls: list[Callable[[], Any]], settings: Settings
) -> list[Result]:
    race.use_cudnn(is_timed=True)
    # cuDNN cannot try its kernels while Inductor records a graph.
    eager()
    result.milliseconds, *peer = time_by_the_clock(calls, settings)
    result.peer_milliseconds = peer[0] if peer else None
    if settings.profile:
        result.profile, result.peer_profile = profile_kernels(calls[0]), profile_kernels(calls[-1]) if peer else []
    return [result]


def prepare(name: str, settings: Settings) -> Measure:
    race.configure_torch()
    race.use_cudnn(is_timed=False)
    function, arguments = CASES[name]
    model: backend_models.Model = getattr(backend_models, function)(*arguments, settings)
    torch._inductor.config.coordinate_descent_tuning = model.tunes
    torch._inductor.config.compile_threads = max(settings.cores_for_each_case, 1)

    result, eager = Result(name, note="reduce-overhead"), model.compile()
    result.peer_error = race.relative_error(eager(), model.reference)
    sides = SIDES if settings.torch_compile else SIDES[:1]
    calls = [model.compile(**how) for how in sides]
    start = time.perf_counter()
    result.error = race.relative_error(calls[0](), model.reference)
    result.compile_seconds = time.perf_counter() - start
    race.compare(result)
    for peer in calls[1:]:
        if not (error := race.relative_error(peer(), model.reference)) <= max(
            LARGEST_PEER_ERROR, 2 * result.peer_error
        ):
            raise ValueError(f"Inductor's result is off by {error:.1e}, so it does other work than Ingot")
    if model.timed is not None:
        calls = [model.timed(**how) for how in sides]
        for call in calls:
            call()
    return partial(_measure, result, eager, calls, settings)
