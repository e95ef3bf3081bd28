"""Running Ingot's verify programs, which the package holds as a program of its own."""

import importlib.util
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ._native import Error

_RUNNER = Path(__file__).parent / "libexec" / "test_verify"
# Each worker has a context on the GPU.
_MOST_WORKERS = 4


def _environment() -> dict[str, str]:
    """PyTorch's ROCm wheels bring a HIP runtime, which may be the only one on the machine."""
    torch = importlib.util.find_spec("torch")
    runtimes = Path(torch.origin).parent.glob("lib/libamdhip64*") if torch and torch.origin else ()
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), *{str(it.parent) for it in runtimes}]
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


def run_programs(target: str, sample: int | None) -> Iterator[tuple[str, str | None]]:
    """Gives each program's name as it ends, with None or why it failed."""
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    command = [str(_RUNNER), "--target", target, "-j", str(workers), *(["--sample", str(sample)] if sample else [])]
    with subprocess.Popen(
        command, env=_environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as runner:
        failed, details, line = None, "", ""
        for line in runner.stdout or ():
            word, _, rest = line.partition(" ")
            if failed and word in ("ok", "FAILED"):
                yield failed, details
                failed = None
            if word == "ok":
                yield rest.strip(), None
            elif word == "FAILED":
                failed, details = rest.strip(), ""
            elif not word.isdigit():
                details += line
        if failed:
            yield failed, details
    if runner.returncode not in (0, 1):
        raise Error(f"the verify programs stopped with status {runner.returncode}: {line.strip()}")
