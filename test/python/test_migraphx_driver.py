"""The command lines of migraphx-driver."""

import json
import re
import runpy

import numpy as np
import onnx
import pytest

import ingot
from migrating import row
from test_driver import EXAMPLE, as_json, driver, refuses, save_npy, save_onnx, save_text, succeeds

W = np.arange(1, 7, dtype=np.float32).reshape(3, 2) / 8
X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)


@pytest.fixture
def model(tmp_path):
    graph = """g (float[batch, 3] x, float[2] b) => (float[batch, 2] y)
            <float[3, 2] w = {0.125, 0.25, 0.375, 0.5, 0.625, 0.75}> {
        product = MatMul(x, w)
        biased = Add(product, b)
        y = Tanh(biased)
    }"""
    return save_onnx(tmp_path / "model.onnx", graph)


def shapes(*words, of="inputs"):
    return {it["name"]: it["shape"] for it in as_json("params", *words)[of]}


def results(folder, *words):
    succeeds("run", *words, "--output-dir", folder / "out")
    return {it.stem: np.load(it) for it in (folder / "out").iterdir()}


def ops_in(text):
    return [it.name for it in ingot.parse_text(text).get_main_module() if not it.name.startswith("@")]


@row("read, params, compile, run, verify, perf")
def test_the_main_commands(model):
    assert "tanh" in succeeds("read", model)
    assert shapes(model) == {"x": "float[batch, 3]", "b": "float[2]"}
    assert len(as_json("compile", model, "--cpu")["kernels"]) == 1
    assert as_json("run", model)["outputs"][0]["shape"] == "float[1, 2]"
    assert as_json("verify", model)["passed"]
    assert as_json("perf", model, "--iterations", 3, "--roofline", 1, 1)["iterations"] == 3


@row("time")
def test_time_prints_the_total(model):
    assert float(re.search(r"^Total time: (\S+)ms$", succeeds("time", model, "-n", 3), re.MULTILINE)[1]) > 0
    found = as_json("time", model, "-n", 3)
    assert found["iterations"] == 3
    assert "kernels" not in found


@row("op NAME, op --list, onnx --list")
def test_ops_and_their_attributes():
    assert {it["name"]: it["default"] for it in as_json("op", "concat")["attributes"]} == {"axis": "0"}
    assert succeeds("op", "-l").split() == succeeds("op", "--list").split() == ingot.op_names()
    assert succeeds("onnx", "-l").split() == ingot.get_onnx_operators()
    assert "'concatenate'" in refuses("op", "concatenate")


@row("--gpu, --cpu, --ref")
def test_targets(model, target):
    assert as_json("run", model, f"--{target}")["target"] == ingot.resolve_target(target)
    assert as_json("compile", model)["target"] == ingot.resolve_target()


@row("--onnx, --test")
def test_kinds_of_model(model, tmp_path):
    assert shapes("--onnx", model.rename(tmp_path / "model.bin"))["b"] == "float[2]"
    assert shapes("--test", of="outputs") == {"output0": "float[4, 3]"}
    assert as_json("verify", "--test")["passed"]
    assert "takes no MODEL" in refuses("read", "--test", EXAMPLE)
    assert "feed_forward.txt" in refuses("read", "--onnx", EXAMPLE)


@row("--batch")
def test_batch(model, tmp_path):
    assert shapes(model, "--batch", 5)["x"] == "float[5, 3]"
    text = save_text(tmp_path, 'symbol n 1 9  x = @param "x" : float[n, m]  y = neg(x)')
    assert shapes(text, "--batch", 5)["x"] == "float[n, 5]"
    assert as_json("run", text, "--batch", 5)["outputs"][0]["shape"] == "float[5, 5]"
    assert "leaves no size open" in refuses("run", "--test", "--batch", 7)
    succeeds("compile", model, "-o", tmp_path / "open.mxr")
    assert as_json("run", tmp_path / "open.mxr", "--batch", 5)["outputs"][0]["shape"] == "float[5, 2]"
    succeeds("compile", model, "--batch", 4, "-o", tmp_path / "fixed.mxr")
    assert "--batch 5" in refuses("run", tmp_path / "fixed.mxr", "--batch", 5)


@row("--input-dim, --dim-param")
def test_fixed_sizes(model):
    assert shapes(model, "--input-dim", "@x", 6, 3, "@b", 2)["x"] == "float[6, 3]"
    assert shapes("--dim-param", "@batch", 6, model)["x"] == "float[6, 3]"
    assert "symbol batch 2 6" in succeeds("read", model, "--dim-param", "@batch", "{min:2, max:6}")


@row("--dyn-input-dim, --default-dyn-dim")
def test_ranges_of_sizes(model, tmp_path):
    for flag in (
        ["--dyn-input-dim", "@x", "[{min:2, max:6, optimals:[2, 4]}, 3]"],
        ["--dyn-input-dim", "@x", 2, 6, 3, 3],
        ["--default-dyn-dim", "{min:2, max:6}"],
        ["--default-dyn-dim", 2, 6],
    ):
        assert "symbol batch 2 6" in succeeds("read", *flag, model)
    bounded = [model, "--default-dyn-dim", "{min:2, max:6}"]
    assert as_json("run", *bounded, "--batch", 5)["outputs"][0]["shape"] == "float[5, 2]"
    assert "--batch 7" in refuses("run", *bounded, "--batch", 7)

    fixed = save_onnx(tmp_path / "fixed.onnx", "g (float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }")
    opened = ["--dyn-input-dim", "@x", "[{min:1, max:4}, 3]", "--input", f"x={save_npy(tmp_path / 'x.npy', X)}"]
    np.testing.assert_array_equal(results(tmp_path, fixed, *opened)["y"], -X)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--default-dyn-dim {min:1}", "takes ranges such as"),
        ("--default-dyn-dim {min:-1,max:4}", "takes ranges such as"),
        ("--default-dyn-dim {min:1,max:4", "takes ranges such as"),
        ("--default-dyn-dim {min:5,max:4}", "empty range"),
        ("--dyn-input-dim @x [{min:1,max:4}]", "has 2 dimensions"),
        ("--dyn-input-dim @z [1,3]", "no input named 'z'"),
        ("--trim 9", "can be at most"),
        ("--trim-size 1", "requires --trim"),
        ("--cpp --py", "excludes"),
        ("--netron", "requires --output"),
        ("--reduce", "a flag of ingot verify, not of read"),
    ],
)
def test_a_wrong_flag_is_explained(model, words, message):
    assert message in refuses("read", model, *words.split())


@row("--output-names, --fill0, --fill1")
def test_flags_with_several_names(model, tmp_path):
    found = results(tmp_path, "--fill1", "x", "b", "--output-names", "product", "biased", model)
    np.testing.assert_array_equal(found["product"], [W.sum(0)])
    np.testing.assert_array_equal(found["biased"], [W.sum(0) + 1])
    assert not results(tmp_path, "--fill0", "x", "b", model)["y"].any()
    assert "MODEL is required" in refuses("run", "--fill1", "x", "b")
    assert "'c'" in refuses("run", model, "--fill1", "x", "c")


@row("--trim, --trim-size, --replace-literals")
def test_parts_of_a_program(model, tmp_path):
    chain = save_text(tmp_path, 'x = @param "x" : float[n]  a = neg(x)  b = exp(a)  c = sqrt(b)  @return(c)')
    assert ops_in(succeeds("read", chain, "-t", 1)) == ["neg", "exp", "sqrt"]
    assert ops_in(succeeds("read", chain, "--trim", 2)) == ["neg", "exp"]
    assert ops_in(succeeds("read", chain, "--trim", 2, "--trim-size", 1)) == ["exp"]
    np.testing.assert_allclose(results(tmp_path, chain, "-t", 2, "--fill1", "x")["output0"], np.exp([-1]), 1e-6)
    assert shapes(model, "--replace-literals")["literal_0"] == "float[3, 2]"
    assert "@literal" not in succeeds("read", model, "--replace-literals")


@row("--optimize, --apply-pass")
def test_passes():
    assert "gelu" in ops_in(succeeds("read", EXAMPLE, "--full"))
    assert "gelu" not in ops_in(succeeds("read", EXAMPLE, "--full", "-p", "decompose"))
    assert "fused" in ops_in(succeeds("read", EXAMPLE, "--full", "-O", "--target", "cuda:sm_80"))
    assert "'no_such_pass'" in refuses("run", EXAMPLE, "--apply-pass", "no_such_pass")


@row("--text, --graphviz, --cpp, --py, --netron")
def test_forms_of_a_program(model, tmp_path):
    """test_export.py builds what --cpp and --py print."""
    assert succeeds("read", model, "--text") == succeeds("read", model)
    assert "read --optimize" in refuses("compile", model, "--text")
    assert succeeds("read", model, "-g").startswith("digraph")
    assert 'ingot::make_op("tanh")' in succeeds("read", model, "--cpp")
    succeeds("read", model, "--py", "-o", tmp_path / "m.py")
    assert str(runpy.run_path(tmp_path / "m.py")["create_program"]()) == succeeds("read", model, "--full")
    succeeds("read", model, "--netron", "-o", tmp_path / "view.onnx")
    view = onnx.load(tmp_path / "view.onnx")
    onnx.checker.check_model(view)
    assert [it.op_type for it in view.graph.node] == ops_in(succeeds("read", model, "--full"))
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(view.graph.initializer[0]), W)


@row("--binary, --output, --migraphx")
def test_saved_files(model, tmp_path):
    expected = results(tmp_path, model, "--batch", 2)["y"]
    for command in ("read", "compile"):
        succeeds(command, model, "--binary", "--output", tmp_path / "m.mxr")
        np.testing.assert_array_equal(results(tmp_path, "--migraphx", tmp_path / "m.mxr", "--batch", 2)["y"], expected)
    before = model.read_bytes()
    assert "model.onnx" in refuses("read", model, "-o", model)
    assert model.read_bytes() == before
    assert "is an ONNX model" in refuses("run", "--migraphx", model)
    (tmp_path / "theirs.mxr").write_bytes(b"\x84\xa7version\x07")
    assert "what MIGraphX has saved" in refuses("run", "--migraphx", tmp_path / "theirs.mxr")


@row("--json")
def test_json_is_for_results(model, tmp_path):
    assert as_json("params", model)["outputs"][0]["name"] == "y"
    assert "not kept as JSON" in refuses("read", model, "--json", "-o", tmp_path / "m.json")


@row("--enable-offload-copy")
def test_offload_copy(model, tmp_path):
    assert as_json("time", model, "--enable-offload-copy", "-n", 2)["min_ms"] > 0
    for flags, outputs in ((["--enable-offload-copy"], []), ([], ["main:#output_0"])):
        succeeds("compile", model, *flags, "--binary", "-o", tmp_path / "m.mxr")
        assert ingot.load(tmp_path / "m.mxr").get_parameter_names() == ["x", "b", *outputs]


@row("--fp16, --bf16, --int4-weights")
@pytest.mark.parametrize(("flag", "dtype"), [("--fp16", "half"), ("--bf16", "bf16"), ("--int4-weights", "int4")])
def test_lower_precisions(tmp_path, flag, dtype):
    weights = ", ".join(str(it % 13 / 8) for it in range(256 * 16))
    text = f'x = @param "x" : float[2, 256]  w = @literal float[256, 16] {{{weights}}}  y = dot(x, w)'
    assert dtype in succeeds("read", save_text(tmp_path, text), flag, "--optimize", "--cpu")


@row("--int8, --fp8")
@pytest.mark.parametrize("flag", ["--int8", "--fp8"])
def test_8_bits_need_samples(model, flag):
    assert "--calibration-data" in refuses("compile", model, flag)


@row("--per-instruction, --reduce, --bisect")
def test_verifying_parts(model, tmp_path):
    for flag in ("-i", "-r"):
        found = as_json("verify", model, flag)
        assert found["passed"]
        assert [it["op"] for it in found["parts"]] == ops_in(succeeds("read", model, "--full"))
    assert as_json("verify", model, "-b")["passed"]

    # A kernel's `exp` is not always the nearest float, so with no tolerance it is the one op that differs.
    chain = save_text(tmp_path, 'x = @param "x" : float[4096]  a = neg(x)  b = exp(a)  c = neg(b)  @return(c)')
    for flag, wrong, part in (("-i", ["exp"], "--trim 2 --trim-size 1"), ("-r", ["exp", "neg"], "--trim 2")):
        result = driver("verify", chain, "--cpu", flag, "--atol", 0, "--json")
        found = json.loads(result.stdout)
        assert result.returncode == 1
        assert [it["op"] for it in found["parts"] if it["problem"]] == wrong
        assert found["first_wrong_part"].endswith(part)
        assert driver("verify", chain, "--cpu", "--atol", 0, *part.split()).returncode == 1


@row("--rms-tol, --atol, --rtol")
def test_tolerances(tmp_path):
    model = save_onnx(tmp_path / "m.onnx", "g (float[4] x) => (float[4] y) { y = Identity(x) }")
    for name, values in (("input_0", [1, 2, 3, 4]), ("output_0", [1, 2, 3.5, 4])):
        onnx.save_tensor(onnx.numpy_helper.from_array(np.float32(values)), tmp_path / f"{name}.pb")

    def passes(*flags):
        return {0: True, 1: False}[driver("verify", model, "--test-data", tmp_path, *flags).returncode]

    # The differences have a root mean square of 0.25, and the largest magnitude is 4.
    assert passes("--rms-tol", 0.063)
    assert not passes("--rms-tol", 0.062)
    assert not passes("--rms-tol", 0.063, "--atol", 0.4)
    assert passes("--atol", 0.5)
    assert passes("--rtol", 0.15)
    assert not passes("--rtol", 0.14)
    assert not passes()
    onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([1, 2, np.nan, 4])), tmp_path / "output_0.pb")
    assert not passes("--rms-tol", 100)
    assert as_json("verify", EXAMPLE, "--rms-tol", 1e-5, "--batch", 1, "--trim", 8)["passed"]


@row("--compiled-model")
def test_verifying_a_saved_file(model, tmp_path):
    succeeds("compile", model, "-o", tmp_path / "m.mxr")
    assert as_json("verify", model, "-c", tmp_path / "m.mxr")["passed"]
    other = save_text(tmp_path, succeeds("read", model, "--full").replace("tanh", "exp"))
    assert driver("verify", other, "--compiled-model", tmp_path / "m.mxr").returncode == 1


@row("--disable-fast-math, --debug-symbols, --detailed")
def test_flags_that_change_nothing(model):
    assert succeeds("run", model, "--disable-fast-math", "--debug-symbols") == succeeds("run", model)
    assert as_json("perf", model, "--detailed", "-n", 1, "--roofline", 1, 1)["kernels"]


ADVICE = {
    "tf, --tf, --nhwc, --nchw": "convert the model to ONNX",
    "roctx": "perf --trace",
    "--load-arg": "--input NAME=FILE",
    "--mlir": "--emit mlir",
    "--skip-unknown-operators": "--output-names",
    "--log-level, --log-file": "--trace-passes",
    "--migraphx-json, --brief, --strip-context, --ref-use-double, --ort-sha": "; ",
}


@row(*ADVICE)
@pytest.mark.parametrize(("word", "advice"), [(it, text) for cell, text in ADVICE.items() for it in cell.split(", ")])
def test_what_has_no_meaning_here_says_what_to_use(word, advice):
    message = refuses(*(["verify", EXAMPLE] if word.startswith("-") else []), word)
    assert message.startswith(f"error: {word}: ")
    assert advice in message
