"""Runs the node cases of ONNX's backend suite through `ingot.backend`, on all cores.

Usage: onnx_node_cases.py CPU|CUDA [PATTERN], where PATTERN is a regular expression that selects cases by name.
"""

import collections
import functools
import multiprocessing
import os
import re
import sys
import tomllib
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import ingot
from ingot import backend
from onnx_graphs import onnxruntime_results

EXCEPTIONS = tomllib.loads(Path(__file__).with_name("onnx_node_exceptions.toml").read_text())


@functools.cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {case.name: case for case in load_model_tests(kind="node")}


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in values]


def assert_similar(expected, results, rtol, atol):
    """ONNX's comparison takes the tensors of a sequence for lists, which fails on scalars and ignores their shapes."""
    for wanted, result in zip(expected, results, strict=True):
        assert isinstance(wanted, list) == isinstance(result, list)
        if isinstance(wanted, list):
            assert_similar(wanted, result, rtol, atol)
        else:
            Runner.assert_similar_outputs([wanted], [result], rtol, atol)


def kind_out_of_scope(case):
    graph = case.model.graph
    ops = {each.op_type for each in graph.node}
    domains = {each.domain for each in graph.node}
    if "ai.onnx.ml" in domains:
        return "ai.onnx.ml"
    if "ai.onnx.preview.training" in domains:
        return "training"
    if "ImageDecoder" in ops:
        return "image decoding"
    types = {it.type.tensor_type.elem_type for it in [*graph.input, *graph.output]}
    return "text" if TensorProto.STRING in types or "TfIdfVectorizer" in ops else None


def fixes_a_random_stream(case):
    inputs = arrays(case.data_sets[0][0])
    for each in case.model.graph.node:
        if each.op_type.startswith(("Random", "Bernoulli", "Multinomial")):
            return True
        if each.op_type == "Dropout" and len(inputs) == 3 and inputs[1] > 0 and inputs[2]:
            return True
    return False


def is_close(expected, results, rtol, atol):
    try:
        Runner.assert_similar_outputs(expected, results, rtol, atol)
    except AssertionError:
        return False
    return True


def check(case, device):
    """Says how the case ended, or raises an error."""
    [(inputs, expected)] = [map(arrays, data) for data in case.data_sets]
    exception = EXCEPTIONS.get(case.name, {})
    if device == "CPU" and exception.get("on_gpus_only"):
        exception = {}
    kind = kind_out_of_scope(case)
    if kind or "refusal" in exception:
        try:
            backend.run_model(case.model, inputs, device)
        except ingot.Error as refusal:
            if exception.get("refusal", "supported") not in str(refusal):
                raise
            return f"refused as {kind}" if kind else "listed as exceptions"
        raise AssertionError("it should be refused")

    results = backend.run_model(case.model, inputs, device)
    if fixes_a_random_stream(case):
        assert [(x.dtype, x.shape) for x in results] == [(x.dtype, np.shape(x)) for x in expected]
        return "fix a random stream"
    if not exception:
        assert_similar(expected, results, case.rtol, case.atol)
        return "pass"
    assert device != "CPU" or not is_close(expected, results, case.rtol, case.atol), "it passes, but is listed"
    if "error" not in exception:
        names = [it.name for it in case.model.graph.input]
        expected = onnxruntime_results(case.model, dict(zip(names, inputs, strict=True)))
    Runner.assert_similar_outputs(expected, results, case.rtol, exception.get("error", case.atol))
    return "listed as exceptions"


def outcome_of(name, device):
    try:
        return check(all_cases()[name], device)
    except Exception as failure:
        print(f"{name}: {type(failure).__name__}: {' '.join(str(failure).split())[:300]}", flush=True)
        return "FAIL"


def main(device, pattern=""):
    names = sorted(name for name in all_cases() if re.search(pattern, name))
    # The workers start before this process has used a device or started a thread.
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("fork")) as pool:
        counts = collections.Counter(pool.map(functools.partial(outcome_of, device=device), names, chunksize=8))
    print(
        f"{len(names)} cases on {device}:", ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    )
    return 1 if counts["FAIL"] or not names else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
