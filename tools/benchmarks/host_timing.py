"""Timing on the CPU."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any


def time_calls(functions: Sequence[Callable[[], Any]], rounds: int, calls: int = 1) -> list[float]:
    """The median milliseconds of each, taking turns.

    A pause lets the other side's threads stop spinning, and an untimed call wakes this side's.
    """
    samples: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds):
        for function, its_samples in zip(functions, samples, strict=True):
            time.sleep(0.02)
            function()
            for _ in range(calls):
                start = time.perf_counter()
                function()
                its_samples.append((time.perf_counter() - start) * 1e3)
    return [statistics.median(it) for it in samples]


def time_briefly(function: Callable[[], Any], seconds: float = 0.006) -> float:
    """The milliseconds of the fastest of the calls that fit in that time, after one that is not timed."""
    function()
    samples: list[float] = []
    while sum(samples) < seconds:
        start = time.perf_counter()
        function()
        samples.append(time.perf_counter() - start)
    return min(samples) * 1e3
