"""A compile says where a program misses a fast path, and nothing where it does not."""

import numpy as np
import onnx
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info
from test_driver import as_json, succeeds

GPU = "cuda:sm_86"


def compiled(model, target="cpu", *arguments, **options):
    return ingot.parse_onnx(model.SerializeToString()).compile(target, *arguments, **options)


def only_path(exe):
    [path] = exe.slow_paths
    assert path.advice
    return path


def attention(head=16, dtype=np.float32, outputs=("y",), dropout=False):
    nodes = [
        node("MatMul", "q k", "scores", name="first"),
        node("Softmax", "scores", "weights", name="softmax"),
        node("Mul", "weights kept", "thinned") if dropout else node("Identity", "weights", "thinned"),
        node("MatMul", "thinned v", "y", name="second"),
    ]
    dims = {"q": [2, 40, head], "k": [2, head, 40], "v": [2, 40, head], "kept": [2, 40, 40]}
    return make_model(nodes, [tensor_info(name, it, dtype) for name, it in dims.items()], list(outputs))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (attention(head="size"), "symbolic"),
        (attention(head=1000), "a head has 1000 elements"),
        (attention(dtype=np.float64), "it is in double"),
        (attention(outputs=("y", "weights")), "something else uses them"),
        (attention(outputs=("y", "scores")), "something else uses them"),
        (attention(dropout=True), "what lies between its products"),
    ],
)
def test_unfused_attention_is_reported_with_its_reason(model, reason):
    path = only_path(compiled(model))
    assert path.nodes == ["second"]
    assert reason in path.reason


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90a"])
def test_the_advice_on_heads_names_the_size_that_is_fused(target):
    assert "at most 576" in only_path(compiled(attention(584, np.float16), target)).advice
    assert compiled(attention(576, np.float16), target).slow_paths == []


@pytest.mark.parametrize(("target", "dtype"), [("cuda:sm_90a", np.float32), ("hip:gfx1100", np.float16)])
def test_a_long_head_that_would_gain_nothing_is_not_fused(target, dtype):
    assert any("heads on this chip" in it.reason for it in compiled(attention(512, dtype), target).slow_paths)


def test_attention_is_reported_only_if_its_kernel_is_missing():
    assert compiled(attention()).slow_paths == []
    passes = [it for it in ingot.get_passes("cpu") if it.name != "find_attention"]
    assert "find_attention" in only_path(compiled(attention(), passes=passes)).advice


def products(depth=512, rows=512, dtype=np.float32):
    nodes = [
        node("Relu", "x", "positive", name="before"),
        node("MatMul", "positive w", "a", name="up"),
        node("Add", "a a", "b", name="twice"),
        node("MatMul", "b u", "y", name="down"),
    ]
    dims = {"x": [rows, depth], "w": [depth, 512], "u": [512, 512]}
    return make_model(nodes, [tensor_info(name, it, dtype) for name, it in dims.items()], ["y"])


def test_products_off_the_matrix_units_share_an_entry_that_is_saved():
    exe = compiled(products(), GPU)
    assert only_path(exe).nodes == ["up", "down"]
    assert "tf32" in only_path(exe).advice
    assert ingot.load(exe.to_bytes()).slow_paths == exe.slow_paths
    assert "tf32" not in only_path(compiled(products(), "cuda:sm_75")).advice


@pytest.mark.parametrize(
    ("model", "target", "options"),
    [
        (products(), "cpu", {}),
        (products(), GPU, {"tf32": True}),
        (products(), GPU, {"precision": "fp16"}),
        (products(), "cuda:sm_61", {}),
        (products(), "cuda:sm_80", {}),
        (products(rows=4), GPU, {}),
    ],
)
def test_products_on_their_fast_path_are_not_reported(model, target, options):
    assert compiled(model, target, **options).slow_paths == []


def test_narrow_loads_are_reported():
    path = only_path(compiled(products(depth=515, dtype=np.float16), GPU))
    assert (path.nodes, path.advice[-13:]) == (["up"], "multiple of 8")


@pytest.mark.parametrize(("axis", "is_slow"), [(1, False), (0, True)])
def test_codes_that_are_multiplied_as_floats_are_reported(axis, is_slow):
    nodes = [
        node("DequantizeLinear", "x one", "a"),
        node("DequantizeLinear", "w scales", "b", axis=axis),
        node("MatMul", "a b", "y", name="layer"),
    ]
    random = np.random.default_rng(0)
    weights = {"w": random.integers(-99, 99, (32, 32), np.int8), "scales": random.random(32, np.float32)}
    model = make_model(nodes, [tensor_info("x", [8, 32], np.int8)], ["y"], {**weights, "one": np.float32(0.5)})
    assert [it.nodes for it in compiled(model).slow_paths] == [["layer"]] * is_slow


def test_waits_and_loops_are_reported_on_gpus():
    counting = make_model([node("NonZero", "x", "y", name="find")], [tensor_info("x", [50])], ["y"])
    assert (only_path(compiled(counting, GPU)).nodes, compiled(counting).slow_paths) == (["find"], [])

    def recurrent(hidden):
        weights = {name: np.full((1, hidden, hidden), 0.1, np.float32) for name in "wr"}
        layer = node("RNN", "x w r", "y", name="cell", hidden_size=hidden)
        return compiled(make_model([layer], [tensor_info("x", ["steps", 2, hidden])], ["y"], weights), GPU)

    assert (only_path(recurrent(512)).nodes, recurrent(8).slow_paths) == (["cell"], [])


def test_a_copied_tie_and_a_compile_at_the_call_are_reported():
    turned = make_model([node("Transpose", "x", "y")], [tensor_info("x", [8, 8])], ["y"])
    assert only_path(compiled(turned, tie={"y": "x"})).nodes == ["y"]
    inputs = [tensor_info("x", [8, 8]), tensor_info("axes", [1], np.int64)]
    assert only_path(compiled(make_model([node("Unsqueeze", "x axes", "y")], inputs, ["y"]))).nodes == ["axes"]


def test_the_driver_ends_with_the_slow_paths(tmp_path):
    onnx.save(attention(dropout=True), tmp_path / "m.onnx")
    assert "Slow paths:\n  second: attention writes" in succeeds("compile", tmp_path / "m.onnx", "--cpu")
    page = tmp_path / "page.html"
    report = as_json("perf", tmp_path / "m.onnx", "--cpu", "-n", "1", "--roofline", "1", "1", "--report", page)
    assert [it["nodes"] for it in report["slow_paths"]] == [["second"]]
    assert "second: attention writes" in page.read_text()


def test_a_kernel_is_named_for_the_node_that_does_its_work():
    nodes = [
        node("Transpose", "x", "turned", name="view"),
        node("MatMul", "turned w", "a", name="product"),
        node("Tanh", "a", "y", name="activation"),
        node("Neg", "w", "b", name="minor"),
        node("Softmax", "b", "z", name="softmax"),
    ]
    exe = compiled(make_model(nodes, [tensor_info("x", [8, 8]), tensor_info("w", [8, 8])], ["y", "z"]))
    assert {it.nodes[0] for it in exe.kernels} == {"product", "softmax"}


def test_a_gated_depthwise_convolution_between_products_is_no_attention():
    program = ingot.parse_text("""
        x = @param "x" : float[1, 16, 40]
        w = @param "w" : float[1, 16, 16]
        f = @param "f" : float[16, 1, 3]
        first = dot(w, x)
        gate = exp(first)
        mixed = convolution{padding=[1], group=16}(gate, f)
        rows = transpose{permutation=[0, 2, 1]}(mixed)
        second = dot(rows, w)
        @return(second)""")
    assert program.compile("cpu").slow_paths == []
