"""`Executable.refit`, and the other things around a compile: progress, and the text form's file."""

import io
import resource
import signal
import sys

import numpy as np
import pytest

import ingot
from api_models import classifier
from ingot import Shape, _progress, make_op


def two_products(seed, adapter=1.0, width=24):
    """Their weights are folded with an adapter's, joined, and packed. Also gives the function in NumPy."""
    rng = np.random.default_rng(seed)
    first, second, down, up = (rng.standard_normal(it, np.float32) for it in [(width, 32)] * 2 + [(width, 2), (2, 32)])
    up = up * np.float32(adapter)
    program = ingot.Program()
    m = program.get_main_module()
    x = m.add_parameter("x", Shape(np.float32, ["rows", width]))
    change = m.add_instruction(make_op("dot"), m.add_literal(down), m.add_literal(up))
    weights = m.add_instruction(make_op("add"), m.add_literal(first), change), m.add_literal(second)
    m.add_return([m.add_instruction(make_op("mul"), [m.add_instruction(make_op("dot"), x, it) for it in weights])])
    return program, lambda x: (x @ (first + down @ up)) * (x @ second)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch):
    """It is shown each kernel that is built."""
    stream = Terminal()
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    return lambda: monkeypatch.setattr(sys, "stderr", stream) or stream


@pytest.mark.parametrize(("target", "precision"), [("cpu", None), ("sim:sm_80", None), ("ref", "fp16")])
def test_new_weights_build_no_kernel(target, precision, terminal):
    x, shown = np.random.default_rng(9).standard_normal((5, 24), np.float32), terminal()
    (base, as_base), (tuned, as_tuned) = two_products(0, adapter=0), two_products(1)
    exe = base.compile(target, precision, use_cache=False)
    first = shown.getvalue()
    assert target == "ref" or ("building kernels: 1 of" in first and first.endswith("\r\033[K"))
    refitted = exe.to(0).refit(tuned)
    assert shown.getvalue() == first
    for executable, expected in (refitted, as_tuned), (exe, as_base), (refitted.refit(base), as_base):
        np.testing.assert_allclose(executable.run({"x": x})[0], expected(x), atol=0.5 if precision else 1e-3)
    assert refitted.run({"x": x})[0].tolist() == tuned.compile(target, precision).run({"x": x})[0].tolist()


def test_a_number_that_is_compiled_in_gets_a_new_kernel():
    def scaled(factor):
        program = ingot.Program()
        m = program.get_main_module()
        m.add_instruction(make_op("mul"), m.add_parameter("x", Shape(np.float32)), m.add_literal(np.float32(factor)))
        return program

    exe = scaled(1).compile("cpu")
    assert [exe.refit(scaled(it)).run({"x": np.float32(2)})[0] for it in (3, 5)] == [6, 10]


def test_what_cannot_be_refitted_says_why():
    exe = two_products(0)[0].compile("cpu")
    with pytest.raises(ingot.Error, match="another model"):
        exe.refit(two_products(0, width=8)[0])
    with pytest.raises(ingot.Error, match=r"must be an ingot\.Program"):
        exe.refit({"w": np.ones(3)})
    with pytest.raises(ingot.Error, match="a loaded or calibrated executable cannot"):
        ingot.load(exe.to_bytes()).refit(two_products(0)[0])


def test_there_is_no_progress_without_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    two_products(0)[0].compile("cpu")
    assert capsys.readouterr() == ("", "")


def test_a_text_that_cannot_be_written_leaves_the_old_file(tmp_path):
    path, program = tmp_path / "model.txt", ingot.parse_onnx(classifier())
    path.write_text("old")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(ingot.Error, match="cannot write"):
            ingot.save(program, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [it.read_text() for it in tmp_path.iterdir()] == ["old"]
    ingot.save(program, path)
    assert ingot.load(path).equals(program)


@pytest.mark.parametrize("machine", ["cpu", "sim:sm_80"])
def test_kernels_for_a_narrow_range_of_sizes_do_not_serve_a_wider_one(machine):
    def sums(most):
        program = ingot.Program()
        m = program.get_main_module()
        x = m.add_parameter("x", Shape(np.float32, [4, ingot.symbol("n", 1, most)]))
        m.add_return([m.add_instruction(make_op("reduce_sum", axes=[1]), x)])
        return program

    [result] = sums(8).compile(machine).refit(sums(4096)).run({"x": np.ones((4, 3000), np.float32)})
    assert result.ravel().tolist() == [3000] * 4


def test_a_calibrated_executable_keeps_no_samples_to_refit_with():
    program, _ = two_products(0)
    exe = program.compile("cpu", "int8", calibration=[{"x": np.ones((3, 24), np.float32)}])
    with pytest.raises(ingot.Error, match="calibrated executable cannot"):
        exe.refit(program)


def test_calibration_shows_a_bar_and_its_errors_stay_with_the_executable(terminal):
    shown = terminal()
    samples = [{"x": np.random.default_rng(seed).standard_normal((20, 24), np.float32)} for seed in range(2)]
    exe = two_products(0)[0].compile("cpu", "int8", calibration=samples)
    assert all(f"calibrating: [{'#' * 5 * done:20}] {25 * done}%" in shown.getvalue() for done in range(5))
    assert exe.to(0).conversion_errors == exe.conversion_errors != []
