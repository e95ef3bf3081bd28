"""Runs the tests that need a GPU, and the benchmarks against their peers. The table comes last."""

import argparse
import dataclasses
import json
import os
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path

import ingot

from . import attention_cases, backend_cases, low_precision_cases, memory_cases, model_cases, paged_cases, product_cases
from .case import Case, Settings, Worker
from .catalog import HOST_CASES, share_processes, single_cases
from .results import Result, print_profile, print_table
from .suites import SANITIZER, Suite, suite_commands
from .sweep import cases as sweep
from .zoo import cases as zoo

BUILD = Path(__file__).resolve().parents[2] / "build"
# The most lines that are printed of a failure's log. The JSON has all.
LOG_LINES = 15


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="a case, a group such as test or bert, or a glob such as '*/fp16'; "
        "by default, all but 'sanitizer', 'sweep', 'zoo', 'low_zoo', 'backend' and the CPU's: " + ", ".join(HOST_CASES),
    )
    parser.add_argument("--list", action="store_true", help="print the cases' names")
    parser.add_argument("--target", default="gpu", help="with cpu, PyTorch runs on the CPU too (default: gpu)")
    parser.add_argument("--tiny", action="store_true", help="shrink the models and tensors, to try the cases out")
    parser.add_argument("--no-torch-compile", action="store_true", help="leave that peer out")
    parser.add_argument("--profile", type=int, default=0, metavar="N", help="print each case's N slowest kernels")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure and log there")
    parser.add_argument("--timeout", type=float, default=300, metavar="S", help="for each stage (default: 300)")
    parser.add_argument("--seed", type=int, default=0, help="of the sweep's cases (default: 0)")
    parser.add_argument("--count", type=int, default=300, help="of the sweep's cases, in all families (default: 300)")
    parser.add_argument("--peer", choices=sweep.GOALS, help="of the sweep (default: onnxruntime for cpu, else torch)")
    arguments = parser.parse_args()
    arguments.peer = arguments.peer or ("onnxruntime" if arguments.target == "cpu" else "torch")
    return arguments


def choose(names: list[str], patterns: list[str]) -> set[str]:
    on_request = (*HOST_CASES, SANITIZER, sweep.GROUP, zoo.GROUP, low_precision_cases.ZOO_GROUP, backend_cases.GROUP)
    chosen = set() if patterns else {name for name in names if not name.startswith(on_request)}
    for pattern in patterns:
        found = {name for name in names if fnmatch(name, pattern) or fnmatch(name, pattern + "/*")}
        if not found:
            raise ingot.Error(f"no case is named '{pattern}'; see --list")
        chosen |= found
    return chosen


def run_all(commands: dict[str, list[str]], cases: list[Case], arguments: argparse.Namespace) -> list[Result]:
    exports = Path(tempfile.gettempdir()) / f"ingot-exports-{os.getuid()}"
    exports.mkdir(exist_ok=True)
    cores = max(len(os.sched_getaffinity(0)) // max(len(cases), 1), 1)
    settings = Settings(
        arguments.target, arguments.tiny, arguments.profile > 0, not arguments.no_torch_compile, BUILD, exports, cores
    )
    # Compile times are those of a first compile.
    cache = tempfile.TemporaryDirectory(prefix="ingot-cache-")
    os.environ["INGOT_CACHE_DIR"] = cache.name
    seconds, started = arguments.timeout, time.monotonic()
    suites = [Suite(name, command) for name, command in commands.items()]
    workers = [Worker(case, settings) for case in cases]

    results = [suite.finish(seconds) for suite in suites]
    for worker in workers:
        worker.wait_until_prepared(max(started + seconds - time.monotonic(), 0))
    print(f"tested and prepared in {time.monotonic() - started:.0f} s", flush=True)
    for worker in workers:
        write_json(results, arguments.json)
        results += worker.measure(seconds)
    print(f"done in {time.monotonic() - started:.0f} s")
    write_json(results, arguments.json)
    for worker in workers:
        worker.release()
    for worker in workers:
        worker.join(2)
    return results


def write_json(results: list[Result], path: Path | None) -> None:
    """It is written after each case, so that a run that is cut off leaves what it had."""
    if path is not None:
        path.write_text(json.dumps([dataclasses.asdict(result) for result in results], indent=1) + "\n")


def main() -> int:
    arguments = parse_arguments()
    commands, cases = suite_commands(BUILD, arguments.target), single_cases()
    names = [*commands, *(name for case in cases for name in case.names), *attention_cases.CASES, *memory_cases.NAMES]
    names += [*product_cases.CASES, *paged_cases.CASES]
    names += low_precision_cases.CASES
    drawn = sweep.names(arguments.seed, arguments.count, arguments.names)
    names += drawn
    if arguments.list:
        print(*names, sep="\n")
        return 0
    try:
        chosen = choose(names, arguments.names)
        if not chosen.issubset(HOST_CASES):
            print("target", ingot.resolve_target(arguments.target), flush=True)
    except ingot.Error as reason:
        print("error:", reason, file=sys.stderr)
        return 2

    commands = {name: command for name, command in commands.items() if name in chosen}
    cases = [case for case in cases if chosen.issuperset(case.names)]
    cases += share_processes([name for name in memory_cases.NAMES if name in chosen])
    cases += share_processes([name for name in attention_cases.CASES if name in chosen], "attention")
    cases += share_processes([name for name in product_cases.CASES if name in chosen], "products")
    cases += share_processes([name for name in drawn if name in chosen], "sweep.measure", arguments.peer)
    cases += share_processes([name for name in paged_cases.CASES if name in chosen], paged_cases.GROUP)
    cases += share_processes([name for name in low_precision_cases.CASES if name in chosen], "low_precision")
    results = run_all(commands, cases, arguments)
    failures = {result.note: result for result in reversed(results) if result.status != "ok" and result.log}
    for result in failures.values():
        print(f"\n{result.name}:", *(line[:300] for line in result.log.splitlines()[-LOG_LINES:]), sep="\n")
    for result in results:
        if result.profile:
            print_profile(result, arguments.profile)
    models = [result for result in results if result.name.startswith((f"{model_cases.GROUP}/", f"{zoo.GROUP}/"))]
    swept = [result for result in results if result.name in drawn]
    if others := [it for it in results if it.name not in memory_cases.NAMES and it not in models + swept]:
        print_table(others)
        attention_cases.print_means(others)
        product_cases.print_means(others)
        backend_cases.print_means(others)
    if memory := [result for result in results if result.name in memory_cases.NAMES]:
        memory_cases.print_table(memory)
    if models:
        model_cases.print_table(models)
    if swept:
        sweep.print_table(swept, arguments.peer)
    return 0 if all(result.status == "ok" for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
