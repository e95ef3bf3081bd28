"""`ingot.backend`, and the node cases of ONNX's backend suite through it."""

import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest

import ingot
import onnx_node_cases
from ingot import backend
from onnx_graphs import make_model, node, tensor_info


@pytest.mark.parametrize("device", ["CPU", pytest.param("CUDA", marks=pytest.mark.gpu)])
def test_the_node_cases(device):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, onnx_node_cases.__file__, device]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    print(run.stdout)
    assert run.returncode == 0, run.stdout + run.stderr


def test_the_exceptions_are_few_and_each_has_a_case_and_a_reason():
    assert len(onnx_node_cases.EXCEPTIONS) <= 10
    for name, exception in onnx_node_cases.EXCEPTIONS.items():
        assert name in onnx_node_cases.all_cases()
        assert exception["reason"]


X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_only_an_input_that_must_be_constant_is_compiled_in():
    nodes = [node("Neg", "negated", "axes"), node("ReduceSum", "x axes", "sum"), node("Mul", "sum factor", "y")]
    inputs = [tensor_info("x", ["n", 3]), tensor_info("negated", [1], np.int64), tensor_info("factor", [])]
    prepared = backend.prepare(make_model(nodes, inputs, ["y"]))
    assert prepared.constant_inputs == {"negated"}

    for x, axis, factor in [(X, 0, 2), (X, -1, 3), (X[:1], 0, 4), (X + 1, -1, 5)]:
        results = prepared.run({"x": x, "negated": np.array([-axis]), "factor": np.float32(factor)})
        np.testing.assert_array_equal(results["y"], x.sum(axis, keepdims=True) * factor)
    with pytest.raises(ingot.Error, match=re.escape("'negated' is int32[1] but must be int64[1]")):
        prepared.run([X, np.array([0], np.int32), np.float32(1)])


def test_an_axis_that_depends_on_a_matrix_is_refused():
    nodes = [node("ReduceMax", "x zero", "axes", keepdims=0), node("ReduceSum", "x axes", "y")]
    model = make_model(nodes, [tensor_info("x", [2, 1], np.int64)], ["y"], {"zero": [0]})
    assert not backend.is_compatible(model)
    with pytest.raises(ingot.Error, match=r"depends on data.*the graph's input 'x'"):
        backend.prepare(model)


def test_an_input_of_unknown_rank_compiles_at_the_call():
    prepared = backend.prepare(make_model([node("Transpose", "x", "y")], [tensor_info("x", None)], ["y"]))
    for x in [X, X.reshape(1, 2, 3)]:
        np.testing.assert_array_equal(prepared.run(x)[0], x.T)


def test_run_node():
    [y] = backend.run_node(node("Reshape", "x shape", "y"), [X, np.array([3, 2])])
    np.testing.assert_array_equal(y, X.reshape(3, 2))


def test_bad_arguments():
    model = make_model([node("Neg", "x", "y")], [tensor_info("x", [2, 3])], ["y"])
    assert backend.supports_device("CPU")
    assert not backend.supports_device("abacus")
    with pytest.raises(ingot.Error, match=r"one array for each of the inputs \['x'\]"):
        backend.run_model(model, [X, X])
    with pytest.raises(ingot.Error, match="no options"):
        backend.prepare(model, fast=True)
    with pytest.raises(ingot.Error, match="ModelProto"):
        backend.prepare(onnx.GraphProto())
