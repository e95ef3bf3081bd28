"""`python -m ingot.check_card` runs the verify programs on a GPU, times kernels beside PyTorch, and writes one file."""

import argparse
import importlib.util
import json
import multiprocessing
import platform
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ._card_cases import CASES, CardCase
from ._card_programs import run_programs
from ._executable import Executable
from ._native import Error
from ._native import version as ingot_version
from ._program import parse_text, resolve_target

__all__ = ["main"]

# Of the largest difference from float32 results, over their largest magnitude.
_BOUNDS = {"half": 4e-3, "float": 1e-4}


def _inputs_for(exe: Executable) -> dict[str, Any]:
    random = np.random.default_rng(0)
    return {it.name: random.uniform(-1, 1, np.array(it.dims)).astype(it.dtype) for it in exe.inputs}


def _error_of(output: Any, expected: Any) -> float | None:
    """None if it is not finite, which JSON cannot say."""
    error = float(np.abs(output.astype(np.float32) - expected).max() / np.abs(expected).max())
    return error if np.isfinite(error) else None


def _check(case: CardCase, element_type: str, target: str) -> dict[str, Any]:
    exe = parse_text(case.text(element_type, case.small)).compile(target)
    inputs = _inputs_for(exe)
    reference = parse_text(case.text("float", case.small)).compile("ref")
    expected = reference.run({name: it.astype(np.float32) for name, it in inputs.items()})[0]
    return {"error": _error_of(exe.run(inputs)[0], expected)}


def _milliseconds(call: Callable[[], Any], wait: Callable[[], Any]) -> float:
    calls, rounds = 10, []
    for _ in range(7):
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        rounds.append((time.perf_counter() - start) / calls * 1e3)
    return statistics.median(rounds)


def _race(case: CardCase, element_type: str, target: str, is_tiny: bool) -> dict[str, Any]:
    """Large sizes take other tilings, so their results are checked too."""
    torch = importlib.import_module("torch")
    # PyTorch calls AMD's GPUs cuda too.
    on_gpu = resolve_target(target).startswith(("cuda", "hip"))
    if on_gpu and not torch.cuda.is_available():
        return {"not_timed": f"PyTorch {torch.__version__} has no GPU"}
    torch.backends.cudnn.allow_tf32 = False
    exe = parse_text(case.text(element_type, case.small if is_tiny else case.large)).compile(target)
    device = torch.device("cuda", exe.device) if on_gpu else torch.device("cpu")
    inputs = {name: torch.from_numpy(it).to(device) for name, it in _inputs_for(exe).items()}
    functional = torch.nn.functional
    expected = case.peer(functional, *(it.float() for it in inputs.values())).cpu().numpy()

    def wait() -> None:
        if on_gpu:
            torch.cuda.synchronize(device)

    return {
        "timed_error": _error_of(torch.as_tensor(exe.run(inputs)[0]).cpu().numpy(), expected),
        "milliseconds": _milliseconds(lambda: exe.run(inputs), wait),
        "torch_milliseconds": _milliseconds(lambda: case.peer(functional, *inputs.values()), wait),
        "torch": torch.__version__,
        "device": torch.cuda.get_device_name(device) if on_gpu else platform.machine(),
    }


def _run_case(name: str, target: str, is_tiny: bool) -> dict[str, Any]:
    family, element_type = name.split("/")
    # PyTorch brings its own HIP runtime, which Ingot takes if it is loaded first.
    has_torch = importlib.util.find_spec("torch") is not None and importlib.import_module("torch") is not None
    found = _check(CASES[family], element_type, target)
    found |= _race(CASES[family], element_type, target, is_tiny) if has_torch else {"not_timed": "there is no PyTorch"}
    errors = [value for key, value in found.items() if key.endswith("error")]
    is_right = all(it is not None and it <= _BOUNDS[element_type] for it in errors)
    return {"status": "ok" if is_right else "WRONG", **found}


def _run_apart(name: str, target: str, is_tiny: bool) -> dict[str, Any]:
    """A fault on a GPU may end the whole process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_run_case, name, target, is_tiny).result()
        except Exception as reason:
            return {"status": "FAILED", "reason": f"{type(reason).__name__}: {reason}"}


def _summary(result: dict[str, Any]) -> str:
    if "milliseconds" in result:
        return f"{result['milliseconds']:.3g} ms, and PyTorch {result['torch_milliseconds']:.3g}"
    return str(result.get("reason") or f"not timed: {result['not_timed']}")


def _verify(target: str, sample: int | None, found: dict[str, Any], write: Callable[[], None]) -> None:
    try:
        for name, failure in run_programs(target, sample):
            if failure is None:
                found["passed"] += 1
            else:
                found["failed"][name] = failure
                print(f"FAILED {name}", flush=True)
            # A fault on a GPU may take the whole machine down.
            write()
            if sys.stdout.isatty():
                print(f"{found['passed']} verify programs have passed", end="\r", flush=True)
    except Error as reason:
        found["failed"]["all others"] = str(reason)
        print(f"FAILED {reason}", flush=True)
        write()
    print(f"{found['passed']} verify programs passed, and {len(found['failed'])} failed.")


def main() -> int:
    """The exit status is 0 if all results are right, 1 if any is not, and 2 if nothing could be run."""
    names = [f"{family}/{element_type}" for family in CASES for element_type in _BOUNDS] + ["verify"]
    parser = argparse.ArgumentParser(prog="python -m ingot.check_card", description=__doc__)
    parser.add_argument("--target", default="gpu", help="such as hip:1 (default: gpu)")
    parser.add_argument("--only", action="append", choices=names, metavar="CASE", help=", ".join(names))
    parser.add_argument("--tiny", action="store_true", help="small sizes and 8 programs, to try the command out")
    parser.add_argument("-o", "--output", type=Path, default=Path("ingot-card.json"), metavar="FILE")
    given = parser.parse_args()
    results: dict[str, Any] = {}
    programs: dict[str, Any] = {"passed": 0, "failed": {}}
    try:
        target = resolve_target(given.target)
        report = {"ingot": ingot_version, "target": target, "system": platform.platform(), "tiny": given.tiny}

        def write() -> None:
            given.output.write_text(json.dumps({**report, "cases": results, "verify": programs}, indent=1) + "\n")

        write()
        for name in given.only or names:
            if name == "verify":
                _verify(given.target, 8 if given.tiny else None, programs, write)
                continue
            results[name] = _run_apart(name, given.target, given.tiny)
            print(f"{results[name]['status']:7}{name:19}{_summary(results[name])}", flush=True)
            write()
    except (Error, OSError) as reason:
        print("error:", reason, file=sys.stderr)
        return 2
    print(f"Wrote {given.output}, for {target}.")
    return 0 if all(it["status"] == "ok" for it in results.values()) and not programs["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
