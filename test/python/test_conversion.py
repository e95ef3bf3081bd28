"""Converting float32 models to 16, 8 and 4 bits, from Python and from the driver."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info

DRIVER = Path(__file__).parents[2] / "build/bin/ingot"
RANDOM = np.random.default_rng(0)


def reals(*dims):
    return RANDOM.standard_normal(dims).astype(np.float32)


def parsed(model):
    return ingot.parse_onnx(model.SerializeToString())


def products(exe):
    return [op for kernel in exe.kernels for op in kernel.ops if op in ("dot", "quant_dot")]


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


W1, W2 = reals(64, 96) / 8, reals(96, 16) / 8
PERCEPTRON = make_model(
    [node("MatMul", "x w1", "h", name="up"), node("Relu", "h", "r"), node("MatMul", "r w2", "y", name="down")],
    [tensor_info("x", ["n", 64])],
    ["y"],
    {"w1": W1, "w2": W2},
)
SAMPLES = [{"x": reals(rows, 64)} for rows in (40, 24)]


@pytest.mark.parametrize(
    ("precision", "product", "least", "most"),
    [
        ("fp16", "dot", 1e-4, 1e-3),
        ("bf16", "dot", 1e-3, 1e-2),
        ("int8", "quant_dot", 3e-3, 3e-2),
        ("fp8", "quant_dot", 2e-2, 8e-2),
        ("int4-weights+fp16", "dot", 4e-2, 1.5e-1),
    ],
)
def test_each_precision_reports_its_error(precision, product, least, most, capsys):
    exe = parsed(PERCEPTRON).compile("cpu", precision, calibration=iter(SAMPLES))
    assert products(exe) == [product] * 2
    assert [it.dtype for it in [*exe.inputs, *exe.outputs]] == [np.float32] * 2
    errors = [relative_error(exe.run(it)[0], np.maximum(it["x"] @ W1, 0) @ W2) for it in SAMPLES]
    assert least < max(errors) < most
    [reported] = exe.conversion_errors
    assert reported.relative_error == pytest.approx(max(errors), rel=1e-2)
    assert str(reported) in capsys.readouterr().err


def test_int4_weights_reach_into_branches_and_loops():
    def body(nodes, inputs, outputs):
        return onnx.helper.make_graph(nodes, "body", inputs, [*map(onnx.helper.make_empty_tensor_value_info, outputs)])

    square = reals(64, 64) / 8
    step = body(
        [node("Identity", "go", "more"), node("MatMul", "state square", "next", name="step")],
        [tensor_info("i", [], np.int64), tensor_info("go", [], bool), tensor_info("state", [3, 64])],
        ["more", "next"],
    )
    first = body([node("Loop", "two flag x", "z", body=step), node("MatMul", "z w", "a")], [], ["a"])
    second = body([node("MatMul", "x w", "b")], [], ["b"])
    model = make_model(
        [node("If", "flag", "y", then_branch=first, else_branch=second)],
        [tensor_info("x", [3, 64]), tensor_info("flag", [], bool)],
        ["y"],
        {"w": W1, "square": square, "two": np.int64(2)},
    )

    def decoding(exe):
        return sorted("extract_bits" in kernel.ops for kernel in exe.kernels if "dot" in kernel.ops)

    exe = parsed(model).compile("cpu", "int4-weights")
    assert set(decoding(exe)) == {True}
    x = reals(3, 64)
    for flag, expected in ((True, x @ square @ square @ W1), (False, x @ W1)):
        assert 0.03 < relative_error(exe.run({"x": x, "flag": np.bool_(flag)})[0], expected) < 0.2
    assert decoding(parsed(model).compile("cpu", "int4-weights", keep_fp32=["step"]))[:2] == [False, True]


def one_product(weights):
    return parsed(
        make_model([node("MatMul", "x w", "y")], [tensor_info("x", ["n", len(weights)])], ["y"], {"w": weights})
    )


@pytest.mark.parametrize(("depth", "columns"), [(96, 70), (1101, 33)])
def test_samples_move_the_errors_of_int4_to_where_inputs_are_small(depth, columns):
    """The inputs lie near a few directions. The second depth is odd, and has two blocks of moments."""
    weights, directions = reals(depth, columns), reals(8, depth)
    x, *samples = (reals(n, 8) @ directions + reals(n, depth) / 8 for n in (50, 300, 0, 500))
    blind, informed = (
        relative_error(one_product(weights).compile("cpu", "int4", calibration=it).run({"x": x})[0], x @ weights)
        for it in (None, [{"x": it} for it in samples])
    )
    assert informed < blind / 2


def test_int4_errs_less_than_the_grid_from_the_least_weight_to_the_largest():
    weights = reals(256, 64)
    [decoded] = one_product(weights).compile("cpu", "int4").run({"x": np.eye(256, dtype=np.float32)})
    groups = weights.reshape(8, 32, 64)
    step = np.ptp(groups, axis=1, keepdims=True) / 15
    assert relative_error(decoded, weights) < 0.97 * relative_error(np.round(groups / step) * step, groups)


@pytest.mark.parametrize("size", [0, 1e-30, 1e30])
@pytest.mark.parametrize("samples", [None, [{"x": np.zeros((3, 64), np.float32)}], SAMPLES])
def test_int4_takes_weights_of_any_size_and_of_one_sign(size, samples):
    weights = np.abs(W1) * np.float32(size) * np.where(np.arange(W1.shape[1]) % 2, 1, -1).astype(np.float32)
    [decoded] = (
        one_product(weights).compile("cpu", "int4", calibration=samples).run({"x": np.eye(64, dtype=np.float32)})
    )
    assert np.abs(decoded - weights).max() <= np.abs(weights).max() / 5


def test_one_stray_value_in_many_samples_does_not_take_the_range_of_int8():
    filters = reals(8, 8, 1, 1)
    model = make_model([node("Conv", "x w", "y")], [tensor_info("x", ["n", 8, 128, 128])], ["y"], {"w": filters})
    samples, x = reals(64, 8, 128, 128), reals(1, 8, 128, 128)
    samples[0, 0, 0, 0] = 30
    [y] = parsed(model).compile("cpu", "int8", calibration={"x": samples}).run({"x": x})
    # Steps of 30 / 127 would err by 0.068.
    assert relative_error(y, np.einsum("nchw,fc->nfhw", x, filters[:, :, 0, 0])) < 0.05


def test_a_few_large_channels_do_not_take_the_range_of_int8():
    loud = np.where(np.arange(64) % 16 == 0, 60, 1).astype(np.float32)
    model = make_model([node("MatMul", "x w", "y")], [tensor_info("x", [50, 64])], ["y"], {"w": W1 / loud[:, None]})
    exe = parsed(model).compile("cpu", "int8", calibration={"x": reals(50, 64) * loud})
    assert exe.conversion_errors[0].relative_error < 0.03


@pytest.mark.parametrize("length", [2, 8])
def test_equal_reshapes_of_one_value_share_its_codes(length):
    """Two layers on equal views are then one product, also with a scale for each row. The third has another view."""
    nodes = [node("Relu", "x", "r"), node("Transpose", "r", "t", perm=[1, 0, 2])]
    for k, source in enumerate("rrt"):
        nodes += [node("Reshape", f"{source} rows", f"v{k}"), node("MatMul", f"v{k} w{k}", f"h{k}")]
    weights = {f"w{k}": reals(64, 32) for k in range(3)}
    nodes += [node("Softmax", f"h{k}", f"y{k}") for k in range(3)]
    model = make_model(
        nodes, [tensor_info("x", [8, length, 64])], ["y0", "y1", "y2"], weights | {"rows": np.int64([-1, 64])}
    )
    x = {"x": reals(8, length, 64) / 8}
    exe = parsed(model).compile("cpu", "int8", calibration=x)
    assert products(exe) == ["quant_dot"] * 2
    for actual, expected in zip(exe.run(x), parsed(model).compile("cpu").run(x), strict=True):
        assert relative_error(actual, expected) < 0.03


def test_a_product_of_constants_needs_no_range():
    """An unrolled recurrent layer starts with a state of zeros."""
    nodes = [
        node("Neg", "zeros", "h"),
        node("MatMul", "h w1", "a"),
        node("MatMul", "x w1", "b"),
        node("Add", "a b", "y"),
    ]
    model = make_model(nodes, [tensor_info("x", [40, 64])], ["y"], {"w1": W1, "zeros": np.zeros((40, 64), np.float32)})
    x = reals(40, 64)
    [y] = parsed(model).compile("cpu", "int8", calibration={"x": x}).run({"x": x})
    assert relative_error(y, x @ W1) < 0.03


@pytest.mark.parametrize("rows", [1, 4])
def test_samples_of_few_rows_do_not_clip_other_inputs(rows):
    exe = parsed(PERCEPTRON).compile("cpu", "int8", calibration=[{"x": reals(rows, 64)}])
    x = reals(200, 64)
    assert relative_error(exe.run({"x": x})[0], np.maximum(x @ W1, 0) @ W2) < 0.02


def test_a_few_large_rows_do_not_take_it_either():
    x = reals(50, 64) * np.where(np.arange(50) == 3, 300, 1).astype(np.float32)[:, None]
    [y] = parsed(PERCEPTRON).compile("cpu", "int8", calibration={"x": x}).run({"x": x})
    assert relative_error(y[4:], np.maximum(x[4:] @ W1, 0) @ W2) < 0.05


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_convolutions_are_quantised(precision):
    layers = [node("Conv", "x k", "c", pads=[1, 1, 1, 1]), node("Conv", "c d", "y", group=8)]
    model = make_model(
        layers, [tensor_info("x", [1, 4, 6, 6])], ["y"], {"k": reals(8, 4, 3, 3), "d": reals(8, 1, 3, 3)}
    )
    exe = parsed(model).compile("cpu", precision, calibration=[{"x": reals(1, 4, 6, 6)}])
    assert products(exe) == ["quant_dot"]
    assert 0.998 < exe.conversion_errors[0].cosine < 1


def test_keep_fp32_cures_an_overflow():
    large = {"x": SAMPLES[0]["x"] * 1e5}
    program = parsed(PERCEPTRON)
    assert np.isnan(program.compile("cpu", "fp16", calibration=[large]).conversion_errors[0].cosine)
    cured = program.compile("cpu", "fp16", keep_fp32=["up", "d*"], calibration=[large])
    assert cured.conversion_errors[0].largest_error == 0
    assert products(program.compile("cpu", "int8", keep_fp32=["down"], calibration=SAMPLES)) == ["quant_dot", "dot"]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_the_lowest_float32_as_a_mask_gives_no_nan(precision):
    nodes = [
        node("MatMul", "q k", "scores"),
        node("Mul", "hidden lowest", "mask"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "p"),
        node("MatMul", "p v", "y"),
    ]
    inputs = {"q": reals(2, 8), "k": reals(8, 5), "v": reals(5, 8), "hidden": np.float32([[0, 0, 1, 0, 1], [1] * 5])}
    described = [tensor_info(name, x.shape) for name, x in inputs.items()]
    model = make_model(nodes, described, ["y"], {"lowest": np.finfo(np.float32).min})
    assert parsed(model).compile("cpu", precision, calibration=inputs).conversion_errors[0].relative_error < 0.02


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"precision": "int8"}, "need calibration samples"),
        ({"precision": "int8+fp8"}, "excludes"),
        ({"precision": "fp16", "keep_fp32": ["sideways"]}, "'sideways', which matches the name of no node"),
        ({"precision": "fp16", "keep_fp32": "up"}, "a list of globs"),
        ({"precision": "int4", "weight_group_size": 20}, "multiple of 16"),
        ({"precision": "fp8", "calibration": [SAMPLES[0], {"z": W1}]}, "calibration sample 1"),
        ({"precision": "int8", "calibration": [{"x": W1.T * np.inf}]}, "NaN or an infinity to node 'up'"),
        ({"precision": "int8", "calibration": [{"x": W1.T * 0}]}, "only zeros to node 'up'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ingot.Error, match=message):
        parsed(PERCEPTRON).compile("cpu", **arguments)


def test_a_model_without_weights_is_not_silently_left_as_it_is():
    model = make_model([node("MatMul", "x x", "y")], [tensor_info("x", [4, 4])], ["y"])
    with pytest.raises(ingot.Error, match="nothing to quantise"):
        parsed(model).compile("cpu", "int4-weights")


@pytest.fixture
def drive(tmp_path):
    onnx.save(PERCEPTRON, tmp_path / "m.onnx")
    for i, sample in enumerate(SAMPLES):
        (tmp_path / "samples" / str(i)).mkdir(parents=True)
        np.save(tmp_path / "samples" / str(i) / "x.npy", sample["x"])

    def run(words):
        return subprocess.run(
            [DRIVER, *words.split(), "m.onnx"], cwd=tmp_path, capture_output=True, text=True, check=False
        )

    return run


@pytest.mark.parametrize(
    ("words", "source"),
    [
        ("run --cpu --bf16 --keep-fp32 up", "generated inputs"),
        ("verify --cpu --int8 --calibration-data samples", "calibration samples"),
        ("perf --cpu -n 1 --int4-weights --weight-group-size 16", "generated inputs"),
        ("compile --target hip:gfx942 --dim-param @n 40 --fp8 --calibration-data samples/0", "calibration samples"),
    ],
)
def test_the_driver_prints_the_error(drive, words, source):
    done = drive(words + " --json")
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert source in report["conversion_measured"]
    [error] = report["conversion_errors"]
    assert 0.98 < error["cosine"] < 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--int8", "--calibration-data"),
        ("--fp8 --calibration-data .", "lacks the input 'x'"),
        ("--fp8 --calibration-data no", "'no'"),
    ],
)
def test_the_driver_needs_samples(drive, words, message):
    done = drive("run --cpu " + words)
    assert done.returncode == 2
    assert message in done.stderr
