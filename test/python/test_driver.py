"""The driver, run as a user runs it."""

import json
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "docs/examples/feed_forward.txt"


def driver(*arguments):
    command = [ROOT / "build/bin/ingot", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def succeeds(*arguments):
    result = driver(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def as_json(*arguments):
    return json.loads(succeeds(*arguments, "--json"))


def refuses(*arguments):
    """The one message of a command that must fail."""
    result = driver(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("\n") == 1
    return result.stderr


def save_onnx(path, graph):
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph), path)
    return path


def save_text(folder, text):
    (folder / "program.txt").write_text(text)
    return folder / "program.txt"


def save_npy(path, values):
    np.save(path, values)
    return path


@pytest.fixture
def model(tmp_path):
    return save_onnx(
        tmp_path / "model.onnx",
        """g (float[batch, 3] x) => (float[batch, 2] y) <float[3, 2] w = {1, 2, 3, 4, 5, 6}> {
            product = MatMul(x, w)
            y = Relu(product)
        }""",
    )


def expected_of(x):
    return np.maximum(x @ np.arange(1, 7, dtype=np.float32).reshape(3, 2), 0)


X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)


@pytest.mark.parametrize("command", ["read", "params", "compile", "run", "verify", "perf"])
@pytest.mark.parametrize("name", ["absent.onnx", "absent.txt"])
def test_a_missing_file_is_named(tmp_path, command, name):
    message = refuses(command, tmp_path / name)
    assert name in message
    assert "No such file" in message


def test_a_truncated_model_is_named(model):
    whole = model.read_bytes()
    for length in (0, 1, len(whole) // 2, len(whole) - 1):
        model.write_bytes(whole[:length])
        assert "model.onnx" in refuses("run", model)


def test_all_unknown_ops_are_listed_at_once(tmp_path):
    graph = "g (float[2] x) => (float[2] y) { a = Frobnicate(x) b = Relu(a) y = Twiddle(b) }"
    message = refuses("compile", save_onnx(tmp_path / "m.onnx", graph))
    assert "Frobnicate" in message
    assert "Twiddle" in message


@pytest.mark.parametrize("command", ["run", "verify", "perf"])
@pytest.mark.parametrize(
    ("values", "shown"),
    [(np.zeros((2, 4), np.float32), "[2, 4]"), (np.zeros(3, np.float32), "[3]"), (np.zeros((2, 3)), "double")],
)
def test_an_input_of_the_wrong_shape_or_type_is_named(model, tmp_path, command, values, shown):
    message = refuses(command, model, "--input", f"x={save_npy(tmp_path / 'x.npy', values)}")
    assert "'x'" in message
    assert shown in message


def test_an_absent_gpu_is_an_error(model):
    present = as_json("targets")
    absent = [family for family in ("cuda", "hip") if not present[family].startswith(family + ":")]
    if len(absent) == 2:
        assert present["default"] == "cpu"
        assert "GPU" in refuses("run", model, "--gpu")
    for family in absent:
        chip = {"cuda": "cuda:sm_90a", "hip": "hip:gfx942"}[family]
        assert "GPU" in refuses("run", model, "--target", family)
        assert "GPU" in refuses("run", model, "--target", chip)
        assert as_json("compile", model, "--target", chip)["target"] == chip


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--target", "tpu"], "tpu"),
        (["--cpu", "--ref"], "excludes"),
        (["--frobnicate"], "--frobnicate"),
        (["--input", "z=z.npy"], "[x]"),
        (["--fill0", "z"], "'z'"),
        (["--fill0", "x", "--fill1", "x"], "more than once"),
        (["--dim-param", "batch"], "@NAME"),
        (["--dim-param", "@batch"], "@NAME SIZE"),
        (["--dim-param", "@batch", "-1"], "from 0"),
        (["--dim-param", "@btach", "2"], "btach"),
        (["--dim-range", "@batch", "9", "2"], "empty"),
        (["--input-dim", "@x", "2", "4"], "[2, 4]"),
    ],
)
def test_misuse_is_explained(model, arguments, hint):
    assert hint in refuses("run", model, *arguments)


def test_a_program_may_come_from_a_pipe():
    command = [ROOT / "build/bin/ingot", "params", "/dev/stdin"]
    result = subprocess.run(command, input=EXAMPLE.read_text(), capture_output=True, text=True, check=True)
    assert "float[batch, 128, 384]" in result.stdout


def test_flags_that_cannot_apply_are_refused(model, tmp_path):
    assert "no kernels" in refuses("compile", model, "--ref", "--emit", "asm", "--output-dir", tmp_path)
    assert "--optimize" in refuses("read", model, "--fp16")
    assert "tpu" in refuses("params", model, "--target", "tpu")


def test_a_command_is_needed():
    assert "--help" in refuses()
    assert "perf" in succeeds("--help")


@pytest.mark.parametrize("values", [X, np.asfortranarray(X), X.astype(">f4"), X[:0]])
def test_run_reads_and_writes_npy(model, tmp_path, values):
    path = save_npy(tmp_path / "a=b.npy", values)
    succeeds("run", model, "--input", f"x={path}", "--output-dir", tmp_path / "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), expected_of(values), strict=True)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("bool", bool), ("uint16", np.uint16), ("half", np.float16), ("bf16", ml_dtypes.bfloat16), ("double", float)],
)
def test_npy_keeps_each_type(tmp_path, name, dtype):
    program = save_text(tmp_path, f'x = @param "x" : {name}[]')
    succeeds(
        "run", program, "--input", f"x={save_npy(tmp_path / 'x.npy', np.ones((), dtype))}", "--output-dir", tmp_path
    )
    assert np.load(tmp_path / "output0.npy").view(dtype) == np.ones((), dtype)


def test_a_damaged_npy_is_named(model, tmp_path):
    path = save_npy(tmp_path / "x.npy", X)
    whole = path.read_bytes()
    for damaged in (b"", whole[:7], whole[:40], whole[:-1], whole.replace(b"(2, 3)", b"(2, x)")):
        path.write_bytes(damaged)
        assert "x.npy" in refuses("run", model, "--input", f"x={path}")


def test_names_cannot_steer_where_files_go(tmp_path):
    program = save_text(tmp_path, 'x = @param "x" : float[2] @return(x as "../up", x as "a/b", x as "a_b", x as "")')
    succeeds("run", program, "--fill1", "x", "--output-dir", tmp_path / "out")
    written = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.npy"))
    assert written == ["out/_.._up.npy", "out/_.npy", "out/a_b.npy", "out/a_b_2.npy"]


@pytest.mark.parametrize("as_text", [False, True])
def test_sizes_are_symbolic_fixed_or_given_a_default(model, tmp_path, as_text):
    if as_text:
        model = save_text(tmp_path, succeeds("read", model, "--full"))
    assert as_json("params", model)["outputs"][0]["shape"] == "float[batch, 2]"
    assert as_json("params", "--input-dim", "@x", 4, 3, model)["outputs"][0]["dims"] == ["4", "2"]
    assert as_json("run", "--dim-param", "@batch", 5, model)["outputs"][0]["shape"] == "float[5, 2]"
    assert "batch=7" in succeeds("run", model, "--dim-range", "@batch", 7, 9)


def test_read_prints_each_form(model, tmp_path):
    assert "relu(" in succeeds("read", model)
    assert "max(" in succeeds("read", model, "--apply-pass", "decompose")
    assert "decompose" in refuses("read", model, "--apply-pass", "nonsense")
    assert succeeds("read", model, "--graphviz").startswith("digraph")
    optimized = succeeds("read", EXAMPLE, "--optimize", "--cpu", "--full")
    assert "fused{" in optimized
    assert succeeds("read", save_text(tmp_path, optimized), "--full") == optimized.partition("\n")[2]


@pytest.mark.parametrize(
    ("chip", "extensions"), [("cpu", {".mlir", ".ll", ".s", ".so"}), ("hip:gfx942", {".mlir", ".ll", ".s", ".hsaco"})]
)
def test_compile_writes_each_form(model, tmp_path, chip, extensions):
    succeeds("compile", model, "--target", chip, "--emit", "mlir,llvm,asm,binary", "--output-dir", tmp_path / "k")
    assert {path.suffix for path in (tmp_path / "k").iterdir() if path.stat().st_size > 0} == extensions


def test_verify_passes_and_fails_on_test_data(model, tmp_path):
    def verify(y, *flags):
        folder = tmp_path / "test_data_set_0"
        folder.mkdir(exist_ok=True)
        onnx.save_tensor(onnx.numpy_helper.from_array(X), folder / "input_0.pb")
        onnx.save_tensor(onnx.numpy_helper.from_array(y), folder / "output_0.pb")
        return driver("verify", model, "--test-data", tmp_path, *flags)

    assert verify(expected_of(X)).returncode == 0
    one_off = expected_of(X) + np.array([[0, 0.01], [0, 0]], np.float32)
    result = verify(one_off, "--bisect")
    assert result.returncode == 1
    assert "element [0, 1]" in result.stdout
    assert "no pass changes" in result.stdout
    assert verify(one_off, "--atol", 0.02).returncode == 0
    assert (
        as_json("run", model, "--input", f"x={tmp_path}/test_data_set_0/input_0.pb")["outputs"][0]["first"][0] == "10"
    )


def test_bisection_names_the_pass(tmp_path):
    program = save_text(tmp_path, 'x = @param "x" : float[9, 9] y = dot(x, x)')
    assert as_json("verify", program, "--fp16")["passed"]
    assert as_json("verify", program, "--ref", "--against", "cpu")["passed"]
    result = driver("verify", program, "--fp16", "--atol", 1e-5, "--bisect", "--json")
    assert result.returncode == 1
    assert json.loads(result.stdout)["wrong_pass"] == "lower_precision"


def test_the_example_verifies_and_is_profiled(tmp_path):
    assert as_json("verify", EXAMPLE)["passed"]
    report = as_json("perf", EXAMPLE, "-n", 3, "--trace", tmp_path / "trace.json")
    assert 0 < report["p50_ms"] <= report["p99_ms"]
    first = report["kernels"][0]
    assert {"dot", "erf"} <= set(first["ops"])
    assert first["tflop_per_s"] > 0
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [kernel["name"] for kernel in report["kernels"]]


def test_lists():
    assert "softmax" in succeeds("op", "--list").split()
    assert "Softmax" in as_json("onnx", "--list")["ops"]
    assert {"name": "cpu", "runs_here": True} in as_json("targets")["targets"]


def test_tie_leaves_the_inputs_of_a_comparison_alone(tmp_path):
    model = save_text(tmp_path, 'x = @param "x" : float[n, 4]  y = exp(x)  @return(y as "y")')
    assert as_json("verify", model, "--cpu", "--tie", "y=x")["passed"]
    assert "no input 'z'" in refuses("run", model, "--cpu", "--tie", "y=z")
    assert "OUTPUT=INPUT" in refuses("run", model, "--cpu", "--tie", "y")


def test_an_axis_must_be_pinned_to_save_the_program(tmp_path):
    graph = "g (float[2, 3] x, int64[1] axes) => (float[a, b] y) { y = ReduceSum(x, axes) }"
    model, saved = save_onnx(tmp_path / "m.onnx", graph), tmp_path / "m.ingot"
    assert "--input-value" in refuses("compile", model, "--cpu", "-o", saved)
    succeeds("compile", model, "--cpu", "--input-value", "@axes", -1, "-o", saved)
    assert "float[2, 1]" in succeeds("run", saved)


def test_a_sequence_is_written_as_its_tensors(tmp_path):
    model = save_onnx(tmp_path / "m.onnx", "g (float[2, 3] x) => (seq(float[1, 3]) y) { y = SplitToSequence(x) }")
    succeeds("run", model, "--cpu", "--output-dir", tmp_path / "out")
    assert [np.load(it).shape for it in (tmp_path / "out").iterdir()] == [(1, 3), (1, 3)]
    assert as_json("verify", model, "--cpu")["passed"]


@pytest.fixture
def appending(tmp_path):
    """A model with a sequence on both sides, and the flags that give it inputs."""
    graph = """g (seq(float[n, 3]) s, float[3, 3] w) => (seq(float[n, 3]) longer, float[m, 3] y) {
        rows = ConcatFromSequence<axis = 0>(s)
        y = MatMul(rows, w)
        longer = SequenceInsert(s, y)
    }"""
    files = [("s", X), ("s", 2 * X[:1]), ("w", np.eye(3, dtype=np.float32))]
    flags = [f"--input={name}={save_npy(tmp_path / f'{i}.npy', x)}" for i, (name, x) in enumerate(files)]
    return save_onnx(tmp_path / "m.onnx", graph), flags


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_sequence_is_read_from_its_tensors(appending, tmp_path, is_saved):
    model, flags = appending
    source = ["--source", model] if is_saved else []
    if is_saved:
        succeeds("compile", model, "--cpu", "-o", model := tmp_path / "m.ingot")
    assert [it["name"] for it in as_json("params", model)["inputs"]] == ["s", "w"]
    succeeds("run", model, "--cpu", *flags, "--output-dir", tmp_path)
    for i, expected in enumerate([X, 2 * X[:1], np.vstack([X, 2 * X[:1]])]):
        np.testing.assert_array_equal(np.load(tmp_path / f"longer.{i}.npy"), expected)
    assert as_json("verify", model, "--cpu", *flags, *source)["passed"]
    succeeds("perf", model, "--cpu", *flags, "-n", 1)

    assert "give --input s=FILE for each" in refuses("run", model, "--cpu")
    assert "give --input s=FILE for each" in refuses("verify", model, "--cpu", *source)
    assert "'s' is a sequence" in refuses("verify", model, "--cpu", "--test-data", tmp_path)


def test_a_model_with_sequences_is_converted_and_compared_by_node(appending):
    model, flags = appending
    found = as_json("verify", model, "--cpu", *flags, "--fp16", "--per-node")
    assert found["passed"]
    assert [(it["name"], it["largest_error"]) for it in found["conversion_errors"]] == [("longer", 0), ("y", 0)]
    assert {(it["min"], it["max"]) for it in found["nodes"] if it["op"] == "dot"} == {(-6, 6)}


def test_an_optional_is_generated_or_given_or_absent_and_a_sequence_may_be_empty(tmp_path):
    graph = """g (optional(float[2, 3]) x, seq(float[3]) s) => (bool has, int64 count) {
        has = OptionalHasElement(x)
        count = SequenceLength(s)
    }"""
    model = save_onnx(tmp_path / "m.onnx", graph)
    for flags, has in ([], "1"), ([f"--input=x={save_npy(tmp_path / 'x.npy', X)}"], "1"), (["--input=x="], "0"):
        found = as_json("run", model, "--cpu", "--input=s=", *flags)
        assert [it["first"] for it in found["outputs"]] == [[has], ["0"]]
        assert as_json("verify", model, "--cpu", "--input=s=", *flags)["passed"]
