"""A model takes about as much memory as its weights, and a small file cannot ask for more."""

import numpy as np
import onnx
import pytest

from benchmarks.scaling import peak_bytes, usage_of, write_layers
from onnx_graphs import make_model, node, tensor_info


def peak_of_reading(path, *flags):
    return usage_of("read", path, *flags).peak_bytes


@pytest.fixture
def small(tmp_path):
    write_layers(tmp_path / "small.onnx", 1, 16)
    return tmp_path / "small.onnx"


def test_weights_are_held_once(tmp_path, small):
    size = write_layers(tmp_path / "m.onnx", 16, 1024)
    assert peak_bytes(tmp_path / "m.onnx", "cpu") - peak_bytes(small, "cpu") < 1.3 * size


def test_weights_inside_the_file_are_held_once(tmp_path, small):
    size = write_layers(tmp_path / "m.onnx", 8, 1024)
    onnx.save(onnx.load(tmp_path / "m.onnx"), tmp_path / "whole.onnx")
    assert peak_of_reading(tmp_path / "whole.onnx") - peak_of_reading(small) < 1.3 * size


@pytest.mark.slow
def test_a_model_of_three_gigabytes(tmp_path):
    size = write_layers(tmp_path / "m.onnx", 60, 2048)
    assert size > 3e9
    assert peak_bytes(tmp_path / "m.onnx", "cpu") < 1.3 * size
    (tmp_path / "m.data").unlink()


def test_folding_does_not_follow_constants_that_double(tmp_path, small):
    nodes = []
    for i in range(30):
        nodes += [node("Concat", f"a{i} b{i}", f"a{i + 1}", axis=0), node("Concat", f"b{i} a{i}", f"b{i + 1}", axis=0)]
    constants = {"a0": np.arange(1000.0) ** 2, "b0": np.arange(1000.0) ** 3}
    model = make_model([*nodes, node("Gather", "a30 i", "y")], [tensor_info("i", [1], np.int64)], ["y"], constants)
    onnx.save(model, tmp_path / "m.onnx")
    grown = peak_of_reading(tmp_path / "m.onnx", "--apply-pass", "fold_constants") - peak_of_reading(small)
    assert grown < 64 << 20
