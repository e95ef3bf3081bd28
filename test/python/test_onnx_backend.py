"""`ingot.backend`, and the node cases of ONNX's backend suite through it."""

import random
import re
import tomllib
import warnings
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import ingot
from ingot import backend
from onnx_graphs import make_model, node, onnxruntime_results, tensor_info

EXCEPTIONS = tomllib.loads(Path(__file__).with_name("onnx_node_exceptions.toml").read_text())
REFUSED = " ".join(EXCEPTIONS["refused"].values()).split()
SAMPLE_SIZE = 400
DEVICES = ["CPU", pytest.param("CUDA", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def features(case):
    graph = case.model.graph
    yield case.name
    yield from (f"opset{each.version}" for each in case.model.opset_import if not each.domain)
    for value in [*graph.input, *graph.output]:
        yield value.type.WhichOneof("value")
        yield TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower()
    for each in graph.node:
        yield each.op_type
        yield from (f"{each.op_type}.{attribute.name}" for attribute in each.attribute)
        yield from (f"{each.op_type}:input{i}" for i, name in enumerate(each.input) if name)
        yield from (f"{each.op_type}:output{i}" for i, name in enumerate(each.output) if name)


def reasons_to_refuse(case):
    found = set(features(case))
    return {it for it in REFUSED if it in found or fnmatchcase(case.name, it)}


def known_difference(case):
    return next((it for it in EXCEPTIONS["differs"] if re.fullmatch(it["cases"], case.name)), None)


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in values]


def check(case, device):
    [(inputs, expected)] = [map(arrays, data) for data in case.data_sets]
    if reasons_to_refuse(case):
        with pytest.raises(ingot.Error, match="supported"):
            backend.run_model(case.model, inputs, device)
        return
    results = backend.run_model(case.model, inputs, device)
    difference = known_difference(case)
    if difference is None:
        Runner.assert_similar_outputs(expected, results, case.rtol, case.atol)
        return
    if device == "CPU":
        with pytest.raises(AssertionError):
            Runner.assert_similar_outputs(expected, results, case.rtol, case.atol)
    if "error" not in difference:
        names = [it.name for it in case.model.graph.input]
        expected = onnxruntime_results(case.model, dict(zip(names, inputs, strict=True)))
    Runner.assert_similar_outputs(expected, results, case.rtol, difference.get("error", case.atol))


def check_all(cases, device):
    failures = []
    for case in cases:
        try:
            check(case, device)
        except (AssertionError, ingot.Error, pytest.fail.Exception) as failure:
            failures.append(f"{case.name}: {' '.join(str(failure).split())[:300]}")
    assert not failures, "\n".join(["these cases disagree with onnx_node_exceptions.toml:", *failures])


@pytest.mark.parametrize("device", DEVICES)
def test_a_sample_of_the_node_cases(cases, device):
    check_all(random.Random(0).sample(cases, SAMPLE_SIZE), device)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_all_node_cases(cases, device):
    check_all(cases, device)


def test_every_exception_has_a_case_and_every_refusal_holds(cases):
    assert set().union(*map(reasons_to_refuse, cases)) == set(REFUSED)
    for difference in EXCEPTIONS["differs"]:
        assert difference in map(known_difference, cases)
    check_all(filter(reasons_to_refuse, cases), "CPU")


X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_only_an_input_that_must_be_constant_is_compiled_in(monkeypatch):
    nodes = [node("Neg", "negated", "axes"), node("ReduceSum", "x axes", "sum"), node("Mul", "sum factor", "y")]
    inputs = [tensor_info("x", ["n", 3]), tensor_info("negated", [1], np.int64), tensor_info("factor", [])]
    prepared = backend.prepare(make_model(nodes, inputs, ["y"]))
    assert prepared.constant_inputs == {"negated"}

    compiled = []
    monkeypatch.setattr(backend, "parse_onnx", lambda *given: compiled.append(given) or ingot.parse_onnx(*given))
    for x, axis, factor in [(X, 0, 2), (X, -1, 3), (X[:1], 0, 4), (X + 1, -1, 5)]:
        results = prepared.run({"x": x, "negated": np.array([-axis]), "factor": np.float32(factor)})
        np.testing.assert_array_equal(results["y"], x.sum(axis, keepdims=True) * factor)
    assert len(compiled) == 2
    with pytest.raises(ingot.Error, match=re.escape("'negated' is int32[1] but must be int64[1]")):
        prepared.run([X, np.array([0], np.int32), np.float32(1)])


def test_a_size_that_depends_on_a_matrix_is_refused():
    nodes = [node("ReduceMax", "x", "n", keepdims=0), node("Range", "zero n one", "y")]
    model = make_model(nodes, [tensor_info("x", [2, 3], np.int64)], ["y"], {"zero": 0, "one": 1})
    assert not backend.is_compatible(model)
    with pytest.raises(ingot.Error, match=r"depend on data.*the graph's input 'x'"):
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
