"""The test programs, as far as they need a GPU."""

import importlib.util
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .results import Result

# A doctest case that needs a GPU speaks of a card in its name.
CARD_CASES = "--test-case=* card*"
# The group that runs the verify programs under NVIDIA's compute-sanitizer.
SANITIZER = "sanitizer"


def _has_card_case(program: Path) -> bool:
    """A program that cannot say is kept, so that its failure is reported."""
    count = subprocess.run([program, CARD_CASES, "--count", "--no-skip"], capture_output=True, text=True, check=False)
    return not count.stdout.rstrip().endswith(": 0")


def suite_commands(build: Path, target: str) -> dict[str, list[str]]:
    commands = {}
    for program in sorted((build / "bin").glob("test_*")):
        name = program.name.replace("test_", "test/", 1)
        if program.name == "test_verify":
            commands[name] = [str(program), "--target", target]
        elif _has_card_case(program):
            commands[name] = [str(program), CARD_CASES, "--no-colors"]
    commands["test/fuzz"] = [str(build / "bin/ingot_fuzz"), "--target", target, "--count", "1000", "--jobs", "8"]
    for tool in ("memcheck", "racecheck"):
        sanitizer = ["compute-sanitizer", "--tool", tool, "--target-processes", "all", "--error-exitcode", "1"]
        commands[f"{SANITIZER}/{tool}"] = [*sanitizer, *commands["test/verify"]]
    commands["test/python"] = [
        sys.executable,
        "-m",
        "pytest",
        "-m",
        "gpu",
        "-q",
        "--tb=short",
        "-rfE",
        str(build.parent / "test/python"),
    ]
    if importlib.util.find_spec("xdist"):
        commands["test/python"] += ["--numprocesses", "6"]
    return commands


class Suite:
    """Starts a test program at once, to be waited for later."""

    def __init__(self, name: str, command: list[str]) -> None:
        self._name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115, closed by `finish`
        self._started = time.monotonic()
        self._process = subprocess.Popen(command, stdout=self._log, stderr=subprocess.STDOUT)

    def finish(self, seconds: float) -> Result:
        """Gives it that long from its start."""
        try:
            ending = f"status {self._process.wait(max(self._started + seconds - time.monotonic(), 0.1))}"
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
            ending = "out of time"
        with self._log:
            self._log.seek(0)
            log = self._log.read().decode(errors="replace")

        lines = log.strip().splitlines() or [""]
        summary = " ".join(next((line for line in lines if "test cases:" in line), lines[-1]).split())
        if self._process.returncode == 0:
            return Result(self._name, note=summary, log=log)
        return Result(self._name, "FAILED", f"{ending}; {summary}", log)
