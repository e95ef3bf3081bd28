"""A benchmark, and running many so that they prepare together but are timed one at a time."""

import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from .results import Result


@dataclass(frozen=True)
class Settings:
    target: str
    tiny: bool
    profile: bool
    torch_compile: bool
    build: Path
    exports: Path
    # While all prepare together.
    cores_for_each_case: int = 1

    @property
    def device(self) -> str:
        """Where PyTorch runs. It calls AMD's GPUs cuda too."""
        return "cuda" if self.target.partition(":")[0] in ("gpu", "cuda", "hip") else "cpu"


Measure = Callable[[], list[Result]]


@dataclass(frozen=True)
class Case:
    """`prepare` does all that may share the machine with other cases, and gives the function that may not.

    That has a result for each of `names`.
    """

    names: list[str]
    prepare: Callable[[Settings], Measure]


class Worker:
    """One case in a process of its own, so that a crash or a broken GPU context ends only that case."""

    def __init__(self, case: Case, settings: Settings) -> None:
        context = multiprocessing.get_context("spawn")
        self._names = case.names
        self._results: list[Result] | None = None
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(case, settings, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def wait_until_prepared(self, seconds: float) -> None:
        self._results = self._receive(seconds)

    def measure(self, seconds: float) -> list[Result]:
        if self._results is None:
            self._pipe.send(None)
            self._results = self._receive(seconds)
        return self._results or []

    def release(self) -> None:
        """Until now the process has kept its memory on the GPU, so that another can measure its own."""
        self._pipe.close()

    def join(self, seconds: float) -> None:
        """Lets the process clean up after itself."""
        self._process.join(seconds)

    def _receive(self, seconds: float) -> list[Result] | None:
        if not self._pipe.poll(seconds):
            self._process.kill()
            return self._failures("it ran out of time")
        try:
            results: list[Result] | None = self._pipe.recv()
        except EOFError:
            self._process.join()
            return self._failures(f"its process ended with status {self._process.exitcode}")
        return results

    def _failures(self, note: str) -> list[Result]:
        return [Result(name, "FAILED", note) for name in self._names]


def _work(case: Case, settings: Settings, pipe: Connection) -> None:
    try:
        measure = case.prepare(settings)
        pipe.send(None)
        pipe.recv()
        pipe.send(measure())
    except Exception as reason:
        pipe.send([Result(name).fail(reason) for name in case.names])
    pipe.poll(None)
