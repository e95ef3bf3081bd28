"""Compiles whole models once, runs each at several sizes, and compares the results with ONNX Runtime's."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .catalog import REAL, SEEDED
from .compare import report


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all if none is given: {', '.join(REAL)}")
    parser.add_argument("--target", default="cpu")
    parser.add_argument(
        "--seeded",
        action="store_true",
        help="seeded weights, and these too: " + ", ".join(sorted(SEEDED.keys() - REAL.keys())),
    )
    parser.add_argument(
        "--provider", action="store_true", help="runs Ingot inside ONNX Runtime, on the device --target"
    )
    parser.add_argument("-j", "--jobs", type=int, default=1, help="how many models run at once")
    arguments = parser.parse_args()
    known = SEEDED if arguments.seeded else REAL
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no model named {', '.join(sorted(unknown))}")
    # A process for each model gives its memory back.
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        run = partial(report, target=arguments.target, seeded=arguments.seeded, as_provider=arguments.provider)
        agreed = list(pool.map(run, arguments.names or known))
    print(f"{sum(agreed)} of {len(agreed)} agree with ONNX Runtime on {arguments.target}")
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
