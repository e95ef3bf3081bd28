"""A live model does not depend on its files, and nothing that is made from a model overwrites them."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info
from test_driver import refuses, succeeds

SIZE = 160
WEIGHTS = np.random.default_rng(0).integers(-4, 5, (3, SIZE, SIZE)).astype(np.float32)
X = np.eye(SIZE, dtype=np.float32)
EXPECTED = WEIGHTS[0] + WEIGHTS[1]


def export(path, nodes, inputs, outputs):
    constants = dict(zip(("packed", "plain", "unused"), WEIGHTS, strict=True))
    model = make_model(nodes, [tensor_info("x", [SIZE, SIZE], np.float32), *inputs], outputs, constants)
    onnx.save(model, path, save_as_external_data=True, location="m.data")
    return path


LAYER = [node("MatMul", "x packed", "p"), node("Add", "p plain", "y")]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return export(tmp_path / "m.onnx", LAYER, [], ["y"])


def write_zeros_into(path):
    with Path(path).open("r+b") as file:
        file.write(bytes(Path(path).stat().st_size))


@pytest.mark.parametrize("target", ["ref", "cpu"])
def test_a_program_and_its_executables_outlive_their_external_data(model, target):
    program = ingot.parse_onnx(model)
    exe = program.compile(target)
    write_zeros_into("m.data")
    np.testing.assert_array_equal(exe.run({"x": X})[0], EXPECTED)
    os.truncate("m.data", 0)
    for each in exe, program.compile(target):
        np.testing.assert_array_equal(each.run({"x": X})[0], EXPECTED)


def test_so_does_one_that_is_compiled_at_the_call(tmp_path):
    nodes = [*LAYER, node("Unsqueeze", "y axes", "z")]
    exe = ingot.parse_onnx(export(tmp_path / "m.onnx", nodes, [tensor_info("axes", [1], np.int64)], ["z"])).compile(
        "cpu"
    )
    assert exe.constant_inputs == ["axes"]
    write_zeros_into(tmp_path / "m.data")
    np.testing.assert_array_equal(exe.run({"x": X, "axes": np.array([0])})[0], EXPECTED[None])
    with pytest.raises(ingot.Error):
        exe.save(tmp_path / "m.data")


def test_a_loaded_executable_outlives_its_file(model):
    ingot.parse_onnx(model).compile("cpu").save("m.ingot")
    exe = ingot.load("m.ingot")
    write_zeros_into("m.ingot")
    np.testing.assert_array_equal(exe.run({"x": X})[0], EXPECTED)
    os.truncate("m.ingot", 0)
    exe.save("m.ingot")
    np.testing.assert_array_equal(ingot.load("m.ingot").run({"x": X})[0], EXPECTED)


def names_of(path):
    """Other ways to the same file."""
    Path(f"soft-{path}").symlink_to(path)
    Path(f"hard-{path}").hardlink_to(path)
    Path(f"folder-{path}").symlink_to(".")
    return [path, f"soft-{path}", f"hard-{path}", f"folder-{path}/{path}"]


@pytest.mark.parametrize("victim", ["m.onnx", "m.data"])
def test_save_refuses_the_models_files_under_any_name(model, victim):
    exe = ingot.parse_onnx("m.onnx").compile("cpu").to(0)
    before = Path(victim).read_bytes()
    for name in names_of(victim):
        with pytest.raises(ingot.Error, match="would overwrite the model"):
            exe.save(name)
    Path(victim).rename("moved")
    with pytest.raises(ingot.Error, match="would overwrite the model"):
        exe.save("moved")
    assert Path("moved").read_bytes() == before
    for _ in range(2):
        exe.save("m.ingot")


PERF = ["perf", "--cpu", "-n", 1, "--roofline", 10, 1]


@pytest.mark.parametrize("victim", ["m.onnx", "m.data"])
@pytest.mark.parametrize("command", [["compile", "--cpu", "-o"], [*PERF, "--report"], [*PERF, "--trace"]])
def test_the_driver_refuses_them_too(model, victim, command):
    before = Path(victim).read_bytes()
    for name in names_of(victim)[:3]:
        assert "would overwrite the model" in refuses(*command, name, model)
    assert Path(victim).read_bytes() == before


def test_the_driver_keeps_a_text_a_saved_file_and_an_input(model):
    Path("m.txt").write_text('x = @param "x" : float[2]  y = neg(x)  @return(y as "y")')
    succeeds("compile", "m.txt", "--cpu", "-o", "m.ingot")
    np.save("y.npy", np.ones(2, np.float32))
    Path("results").mkdir()
    Path("results/y.npy").symlink_to("../m.data")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    for command in (
        ["compile", "m.txt", "--cpu", "-o", "m.txt"],
        [*PERF, "--trace", "m.ingot", "m.ingot"],
        ["run", "m.txt", "--cpu", "--input", "x=y.npy", "--output-dir", "."],
        ["run", model, "--cpu", "--output-dir", "results"],
    ):
        assert "would overwrite" in refuses(*command)
    assert {path: path.read_bytes() for path in before} == before
