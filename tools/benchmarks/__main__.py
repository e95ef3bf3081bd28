"""Runs the tests that need a GPU, and the benchmarks against their peers. The table comes last."""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path

from . import sentences
from .case import Case, Settings, Worker
from .results import Result, print_profile, print_table
from .suites import Suite, suite_commands

BUILD = Path(__file__).resolve().parents[2] / "build"
# The most lines that are printed of a failure's log. The JSON has all.
LOG_LINES = 15


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="a case, a group such as test or bert, or a glob such as '*/fp16'; by default, all but 'sentences'",
    )
    parser.add_argument("--list", action="store_true", help="print the cases' names")
    parser.add_argument("--target", default="gpu", help="with cpu, PyTorch runs on the CPU too (default: gpu)")
    parser.add_argument("--tiny", action="store_true", help="shrink the models and tensors, to try the cases out")
    parser.add_argument("--profile", type=int, default=0, metavar="N", help="print each case's N slowest kernels")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure and log there")
    parser.add_argument("--timeout", type=float, default=150, metavar="S", help="for each stage (default: 150)")
    return parser.parse_args()


def matches(name: str, pattern: str) -> bool:
    return fnmatch(name, pattern) or fnmatch(name, pattern + "/*")


def is_chosen(name: str, patterns: list[str]) -> bool:
    return any(matches(name, pattern) for pattern in patterns) if patterns else name != sentences.CASE.name


def torch_cases() -> list[Case]:
    """Importing these takes many seconds, so the tests start first."""
    from . import kernels, models

    return [*models.cases(), *kernels.cases()]


def require_target(target: str) -> None:
    """Asks in another process, because one that has opened a GPU cannot fork."""
    script = "import sys, ingot\ntry: print(ingot.resolve_target(sys.argv[1]))\nexcept ingot.Error as e: sys.exit(e)"
    answer = subprocess.run([sys.executable, "-c", script, target], capture_output=True, text=True, check=False)
    if answer.returncode != 0:
        refuse(answer.stderr.strip())
    print("target", answer.stdout.strip(), flush=True)


def refuse(message: str) -> None:
    print("error:", message, file=sys.stderr)
    sys.exit(2)


def run_all(arguments: argparse.Namespace) -> list[Result]:
    patterns, seconds = arguments.names, arguments.timeout
    exports = Path(tempfile.gettempdir()) / f"ingot-exports-{os.getuid()}"
    exports.mkdir(exist_ok=True)
    settings = Settings(arguments.target, arguments.tiny, arguments.profile > 0, BUILD, exports)
    commands = suite_commands(BUILD, arguments.target)
    if patterns != [sentences.CASE.name]:
        require_target(arguments.target)

    started = time.monotonic()
    suites = [Suite(name, command) for name, command in commands.items() if is_chosen(name, patterns)]
    needs_torch = not patterns or any(it.partition("/")[0] not in ("test", sentences.CASE.name) for it in patterns)
    cases = [*(torch_cases() if needs_torch else []), sentences.CASE]
    workers = [Worker(case, settings) for case in cases if is_chosen(case.name, patterns)]

    results = [suite.finish(seconds) for suite in suites]
    for pattern in patterns:
        if not any(matches(name, pattern) for name in (*commands, *(case.name for case in cases))):
            results.append(Result(pattern, "FAILED", "there is no such case; see --list"))
    for worker in workers:
        worker.wait_until_prepared(max(started + seconds - time.monotonic(), 0))
    print(f"tested and prepared in {time.monotonic() - started:.0f} s", flush=True)
    for worker in workers:
        write_json(results, arguments.json)
        results += worker.measure(seconds)
    print(f"done in {time.monotonic() - started:.0f} s")
    write_json(results, arguments.json)
    return results


def write_json(results: list[Result], path: Path | None) -> None:
    """It is written after each case, so that a run that is cut off leaves what it had."""
    if path is not None:
        path.write_text(json.dumps([dataclasses.asdict(result) for result in results], indent=1) + "\n")


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        print(*suite_commands(BUILD, "gpu"), *(case.name for case in (*torch_cases(), sentences.CASE)), sep="\n")
        return 0

    results = run_all(arguments)
    failures = {result.note: result for result in reversed(results) if result.status != "ok" and result.log}
    for result in failures.values():
        print(f"\n{result.name}:", *(line[:300] for line in result.log.splitlines()[-LOG_LINES:]), sep="\n")
    for result in results:
        if result.profile:
            print_profile(result, arguments.profile)
    print_table(results)
    return 0 if all(result.status == "ok" for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
