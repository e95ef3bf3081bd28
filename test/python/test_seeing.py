"""The driver's ways to look inside a model: `verify --per-node`, `run --dump`, and the table and page of `perf`."""

import html.parser
import json
import shlex

import numpy as np
import onnx
import pytest

from test_driver import EXAMPLE, ROOT, as_json, driver, refuses, save_npy, save_onnx, save_text, succeeds

OVERFLOW = ROOT / "docs/examples/overflow.txt"
X = np.float32([[1, -2, 3], [-4, 5, -6]])
W = np.float32([[1, 2], [3, 4], [5, 6]])
HOSTILE = "</td><script>alert('&amp;')</script>\"[a]*"


@pytest.fixture
def model(tmp_path):
    """Its second product reads values that are a thousand times the input's."""
    path = save_onnx(
        tmp_path / "model.onnx",
        """g (float[batch, 3] x) => (float[batch, 2] y)
            <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2, 2] v = {0.5, 0.25, -0.125, 0.5}, float gain = {1000}> {
            ["first"] product = MatMul(x, w)
            ["amplify"] large = Mul(product, gain)
            ["second"] mixed = MatMul(large, v)
            ["divide"] left, right = Split<axis = 1>(mixed)
            ["join"] y = Concat<axis = 1>(right, left)
        }""",
    )
    named = onnx.load(path)
    named.graph.node[2].name = HOSTILE
    onnx.save(named, path)
    return path


def failed_verify(*arguments):
    result = driver("verify", *arguments, "--per-node", "--json")
    assert (result.returncode, result.stderr) == (1, "")
    return json.loads(result.stdout)


@pytest.mark.parametrize("where", ["cpu", "ref", "sim:sm_80"])
def test_a_nan_in_fp16_leads_to_its_node_and_its_cure(where):
    flags = [OVERFLOW, "--fp16", "--target", where]
    found = failed_verify(*flags)
    assert (found["first_wrong_node"], found["first_nan"]) == ("score", "normalise")
    assert "65504" in found["cause"]
    assert found["outputs"][0]["problem"].endswith("1; it is too sensitive to rounding for a derived tolerance")
    nodes = {row["node"]: row for row in found["nodes"]}
    assert (nodes["amplify"]["infinities"], nodes["normalise"]["first_nan"]) == (0, "[0, 0]")
    assert nodes["score"]["infinities"] >= 8
    assert as_json("verify", *flags, *shlex.split(" ".join(found["cure"])))["passed"]


def test_the_cure_names_an_onnx_node_whose_operand_overflows(model, tmp_path):
    flags = [model, "--fp16", "--input", f"x={save_npy(tmp_path / 'x.npy', 4 * X)}"]
    cure = shlex.split(" ".join(failed_verify(*flags)["cure"]))
    assert "first" not in cure
    assert as_json("verify", *flags, *cure)["passed"]


def test_each_nodes_range_and_error_is_given(model, tmp_path):
    found = as_json("verify", model, "--per-node", "--input", f"x={save_npy(tmp_path / 'x.npy', X)}")
    assert [row["node"] for row in found["nodes"]] == ["first", "amplify", HOSTILE, "divide", "divide", "join"]
    first = found["nodes"][0]
    assert (first["min"], first["max"], first["largest_error"]) == ((X @ W).min(), (X @ W).max(), 0)
    assert first["kernel"].startswith("dot")
    assert "cure" not in found


def test_a_nan_that_the_reference_has_too_is_put_down_to_the_model(tmp_path):
    program = save_text(tmp_path, 'x = @param "x" : float[9] a = abs(x) b = neg(a) c = sqrt(b) d = exp(c)')
    found = as_json("verify", program, "--per-node")
    assert (found["first_nan"], found["passed"]) == ("sqrt_2", True)
    assert "the reference has it too" in found["cause"]


def test_bisect_names_the_first_node_that_differs_when_no_pass_does(tmp_path):
    """With no tolerance at all, a kernel's exponential is wrong in its last bit somewhere."""
    text = 'x = @param "x" : float[999] a = abs(x) from "exact" b = exp(a) from "rounded" c = neg(b) from "after"'
    result = driver("verify", save_text(tmp_path, text), "--cpu", "--atol", 0, "--bisect", "--json")
    assert (result.returncode, json.loads(result.stdout)["wrong_node"]) == (1, "rounded")


def test_dump_takes_the_names_of_nodes_and_of_values(model, tmp_path):
    flags = ["--input", f"x={save_npy(tmp_path / 'x.npy', X)}", "--output-dir", tmp_path / "out"]
    found = as_json("run", model, *flags, "--dump", "fir*", "--dump", "large", "--dump", "divide", "--dump", "y")
    assert [row["name"] for row in found["outputs"]] == ["y", "product", "large", "left", "right"]
    y, product, large, left, right = (np.load(row["file"]) for row in found["outputs"])
    np.testing.assert_array_equal([product, large, y], [X @ W, 1000 * X @ W, np.hstack([right, left])])
    assert "'third*' matches no node" in refuses("run", model, "--dump", "first", "--dump", "third*")


def test_a_model_with_a_branch_is_seen_from_outside_it(tmp_path):
    path = save_onnx(
        tmp_path / "branch.onnx",
        """g (float[4, 4] x, bool flag) => (float[4, 4] y) {
            ["square"] square = MatMul(x, x)
            ["choose"] chosen = If(flag) <then_branch = t () => (float[4, 4] a) { a = MatMul(square, x) },
                                          else_branch = e () => (float[4, 4] b) { b = Neg(square) }>
            ["finish"] y = Relu(chosen)
        }""",
    )
    found = as_json("verify", path, "--fp16", "--per-node")
    assert [row["node"] for row in found["nodes"]] == ["square", "choose", "finish"]
    assert [row["name"] for row in as_json("run", path, "--fp16", "--dump", "chosen")["outputs"]] == ["y", "chosen"]
    succeeds("perf", path, "-n", 1, "--roofline", 10, 1, "--report", tmp_path / "report.html")
    assert "finish" in Page(tmp_path / "report.html").text


def test_sizes_from_data_and_ties_are_timed_and_compared(tmp_path):
    graph = """g (float[2, 4] past, float[2, 1] x) => (float[2, 5] present, int64[2, n] y)
        { present = Concat<axis = 1>(past, x) y = NonZero(x) }"""
    flags = [save_onnx(tmp_path / "model.onnx", graph), "--tie", "present=past"]
    assert as_json("perf", *flags, "-n", 2, "--roofline", 10, 1, "--report", tmp_path / "report.html")["kernels"]
    assert {"present", "y"} == {row["node"] for row in as_json("verify", *flags, "--per-node")["nodes"]}


@pytest.mark.parametrize("command", [["perf"], ["verify", "--per-node"], ["run", "--dump", "*"]])
def test_an_axis_that_is_an_input_must_be_given(tmp_path, command):
    path = save_onnx(tmp_path / "m.onnx", "g (float[2, 3] x, int64[1] at) => (float[2, 1] y) { y = ReduceSum(x, at) }")
    assert "--input-value" in refuses(*command, path, "--fill1", "at")
    succeeds(*command, path, "--input-value", "@at", 1, "--ref")


def test_a_saved_executable_has_a_report_but_no_inner_values(model, tmp_path):
    succeeds("compile", model, "--target", "sim:sm_80", "-o", tmp_path / "model.ingot")
    succeeds("perf", tmp_path / "model.ingot", "-n", 1, "--report", tmp_path / "report.html")
    assert HOSTILE in Page(tmp_path / "report.html").text
    assert "needs the program" in refuses("run", tmp_path / "model.ingot", "--dump", "first")
    assert "needs the program" in refuses("verify", tmp_path / "model.ingot", "--per-node")


def test_a_dump_does_not_hide_an_overflow(tmp_path):
    succeeds("run", OVERFLOW, "--fp16", "--dump", "score", "--output-dir", tmp_path)
    assert np.isinf(np.load(tmp_path / "score.npy").diagonal()).all()
    assert np.isnan(np.load(tmp_path / "y.npy")).all()


def test_perf_totals_each_kernel_and_holds_it_to_the_roofline(tmp_path):
    layers = " ".join(f"x{i + 1} = dot(x{i}, w)" for i in range(3))
    text = f'x0 = @param "x" : float[64, 64] w = @param "w" : float[64, 64] {layers}'
    found = as_json("perf", save_text(tmp_path, text), "--cpu", "-n", 3, "--roofline", 100, 0.001)
    [total] = found["totals"]
    assert (total["launches"], total["limit"]) == (len(found["kernels"]), "compute") == (3, "compute")
    assert total["time_us"] == pytest.approx(sum(row["time_us"] for row in found["kernels"]))
    assert total["roofline_percent"] == pytest.approx(100 * 3 * 2 * 64**3 / 1e9 / (total["time_us"] / 1e6))
    assert "--roofline" in refuses("perf", EXAMPLE, "--roofline", 0, 1)


def test_the_roofline_is_measured_on_a_device_and_left_out_in_the_simulator(model):
    found = as_json("perf", model, "-n", 1)
    assert min(found["roofline_gb_per_s"], found["roofline_tflop_per_s"]) > 0
    assert "roofline" not in succeeds("perf", model, "-n", 1, "--target", "sim:sm_80").lower()


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, style):
        return sum(style in attributes.get("class", "").split() for _, attributes in self.tags)


def test_the_report_is_one_page_in_which_names_stay_text(model, tmp_path):
    found = as_json("perf", model, "-n", 1, "--roofline", 10, 1, "--report", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert HOSTILE in page.text
    assert all(row["name"] in page.text for row in found["kernels"])
    assert page.count("launch") == len(found["kernels"]) > 1
    assert (page.count("edge"), page.count("roof")) == (len(found["kernels"]) - 1, 1)
    assert not [tag for tag, attributes in page.tags if tag in ("script", "link") or {"src", "href"} & set(attributes)]
    assert "absent" in refuses("perf", model, "-n", 1, "--ref", "--report", tmp_path / "absent/report.html")
