"""Runs the ops of PyTorch's own table through the back end, on all cores.

Usage: op_db_cases.py DEVICE [--step N] [PATTERN]
"""

import argparse
import collections
import functools
import logging
import multiprocessing
import os
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import torch
from torch._dynamo.utils import counters
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import ingot.torch_backend  # noqa: F401 (it registers the back end)

SAMPLES = 2
OPS = {op.full_name: op for op in op_db}


def size_of(sample):
    return sum(it.numel() for it in tree_leaves((sample.input, sample.args)) if isinstance(it, torch.Tensor))


def samples_of(op, device):
    """The first that has several elements, and the largest of those that are small."""
    supported = op.supported_dtypes(device)
    dtype = next((it for it in (torch.float32, torch.int64, torch.complex64) if it in supported), None)
    samples = [] if dtype is None else [it for it in op.sample_inputs(device, dtype) if size_of(it) < 20_000]
    samples = [it for it in samples if size_of(it) > 1] or samples
    return samples[:1] + sorted(samples[1:], key=size_of)[1 - SAMPLES :]


def call(function, sample):
    def copied(it):
        return it.clone() if isinstance(it, torch.Tensor) and it.layout == torch.strided and it.is_contiguous() else it

    first, args, kwargs = tree_map(copied, (sample.input, sample.args, sample.kwargs))
    torch.manual_seed(0)
    return function(first, *args, **kwargs)


def kind_of(it):
    return (it.dtype, it.shape) if isinstance(it, torch.Tensor) else it


def check(op, backend, sample, expected, **options):
    """Gives the reasons why Ingot did not run all of it."""
    torch._dynamo.reset()
    counters.clear()
    function, programs = op.op, []
    if backend == "ingot":
        options["on_compile"] = lambda program, _: programs.append(program)
    fast = torch.compile(lambda *a, **k: function(*a, **k), backend=backend, options=options or None)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = call(fast, sample)
    breaks = ["PyTorch breaks the graph"] if counters["graph_break"] or counters["unimplemented"] else []
    if any("random seed" in it.get_parameter_names() for it in programs):
        # Ingot's random numbers are its own. The ops around them must be right for PyTorch's.
        assert tree_map(kind_of, results) == tree_map(kind_of, expected)
        torch.testing.assert_close(call(fast, sample), results, rtol=0, atol=0, equal_nan=True)
        check(op, backend, sample, expected, fallback_random=True)
    elif "empty" not in op.name and "resize" not in op.name:
        torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-4, equal_nan=True)
    return [str(it.message) for it in caught if str(it.message).startswith("Ingot")] + breaks


def outcome_of(name, device):
    op, handed, checked = OPS[name], [], False
    for sample in samples_of(op, device):
        try:
            expected = call(op.op, sample)
        except Exception:
            continue
        try:
            handed += check(op, "ingot", sample, expected)
            checked = True
        except Exception as failure:
            try:
                check(op, "aot_eager", sample, expected)
            except Exception:
                continue
            print(f"FAIL {name}: {type(failure).__name__}: {' '.join(str(failure).split())[:400]}", flush=True)
            return "FAIL"
    if handed:
        print(f"{name}: {re.sub(r' [(][^)]*[)]', '', handed[0])[:200]}", flush=True)
    if handed and not handed[0].startswith("Ingot"):
        return "where PyTorch breaks the graph"
    return "with PyTorch's help" if handed else "whole" if checked else "that PyTorch cannot run or trace"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("device")
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--step", type=int, default=1)
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    given = parser.parse_args()
    names = [name for name in OPS if re.search(given.pattern, name)][:: given.step]
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    with ProcessPoolExecutor(given.jobs, multiprocessing.get_context("fork")) as pool:
        counts = collections.Counter(pool.map(functools.partial(outcome_of, device=given.device), names, chunksize=4))
    print(f"{len(names)} ops:", ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return 1 if counts["FAIL"] or not names else 0


if __name__ == "__main__":
    sys.exit(main())
