"""What lies between the kernels of a model that is converted to 8 bits for a GPU."""

import numpy as np
import pytest

import ingot
from onnx_graphs import make_model, node, tensor_info

RANDOM = np.random.default_rng(0)


def weights(*dims, depth):
    return (RANDOM.standard_normal(dims) / np.sqrt(depth)).astype(np.float32)


def filters(count, channels, window):
    return weights(count, channels, window, window, depth=channels * window**2)


def converted(nodes, dims, constants, precision, **options):
    """Its kernels' types of results, and its slow paths, after a check of its numbers."""
    model = make_model(nodes, [tensor_info("x", ["batch", *dims[1:]])], ["y"], constants).SerializeToString()
    sample, program = {"x": weights(*dims, depth=1)}, ingot.parse_onnx(model)
    expected = program.compile("ref").run(sample)[0]
    options["calibration"] = [sample]
    exe = program.compile("sim:sm_90a", precision, **options)
    error = np.linalg.norm(exe.run(sample)[0] - expected) / np.linalg.norm(expected)
    assert error < (0.04 if "int8" in precision else 0.12)
    ingot.run_passes(program, ingot.get_passes("sim:sm_90a", precision, **options))
    bodies = [body for ins in program.get_main_module() for body in ins.module_inputs]
    return [" ".join(sorted(it.dtype.name for it in body.get_returns())) for body in bodies], exe.slow_paths


RESIDUAL = [
    node("Conv", "x stem", "a", pads=[1] * 4),
    node("Relu", "a", "b"),
    node("MaxPool", "b", "c", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
    node("Conv", "c w1", "d"),
    node("Conv", "c w2", "e"),
    node("Add", "d e", "f"),
    node("Relu", "f", "g"),
    node("Conv", "g w3", "h", pads=[1] * 4),
    node("Add", "h g", "i", name="shortcut"),
    node("Conv", "i w4", "j"),
    node("Concat", "i2 j", "k", axis=1),
    node("Conv", "k w5", "y"),
]
RESIDUAL.insert(-2, node("Conv", "i w6", "i2"))
FILTERS = {
    "stem": filters(16, 3, 3),
    **{f"w{i}": filters(16, 32 if i == 5 else 16, 3 if i == 3 else 1) for i in range(1, 7)},
}


CODES = [("int8", "int8"), ("fp8+fp16", "float8_e4m3fn")]


@pytest.mark.parametrize(("precision", "code"), CODES)
def test_codes_stay_through_pools_sums_and_concats(precision, code):
    types, _ = converted(RESIDUAL, [2, 3, 12, 12], FILTERS, precision)
    assert types == [code] * 6 + ["float32"]


def test_a_kept_shortcut_stays_floats():
    types, _ = converted(RESIDUAL, [2, 3, 12, 12], FILTERS, "int8+fp16", keep_fp32=["shortcut"])
    assert types[2] == "float32 int8"


def test_a_transformer_has_the_kernels_of_fp16():
    nodes = [
        node("MatMul", "x w0", "e"),
        node("LayerNormalization", "e ones", "n"),
        *(node("MatMul", f"n w{i}", name) for i, name in enumerate("qkv", 1)),
        node("Attention", "q k v", "a", q_num_heads=1, kv_num_heads=1),
        node("MatMul", "a w4", "o"),
        node("Add", "o n", "s"),
        node("LayerNormalization", "s ones", "y"),
    ]
    constants = {"ones": np.ones(64, np.float32), **{f"w{i}": weights(64, 64, depth=64) for i in range(5)}}
    types, _ = converted(nodes, [2, 32, 64], constants, "int8+fp16")
    assert types == ["int8", "float16", "float16 int8", "float16", "int8", "float16", "float32"]


INVERTED = [
    node("Conv", "x a", "p"),
    node("HardSwish", "p", "image"),
    node("Conv", "image b", "q", group=16, pads=[1] * 4, name="depthwise"),
]
INVERTED_FILTERS = {"a": filters(16, 16, 1), "b": filters(16, 1, 3), "c": filters(16, 16, 1)}


@pytest.mark.parametrize(("precision", "code"), [*CODES, ("int8+fp16", "int8")])
def test_a_depthwise_convolution_reads_and_writes_codes(precision, code):
    types, paths = converted([*INVERTED, node("Conv", "q c", "y")], [2, 16, 8, 8], INVERTED_FILTERS, precision)
    assert types[-3:] == [code, code, "float32"]
    assert not paths


@pytest.mark.parametrize(
    ("channels", "image", "reported"), [(4, "int8", []), (16, "float16", [["grouped"]]), (32, "int8", [])]
)
def test_narrow_groups_stay_in_floats(channels, image, reported):
    nodes = [*INVERTED[:2], node("Conv", "image b", "q", group=64 // channels, pads=[1] * 4, name="grouped")]
    constants = {"a": filters(64, 16, 1), "b": filters(64, channels, 3), "c": filters(16, 64, 1)}
    types, paths = converted([*nodes, node("Conv", "q c", "y")], [2, 16, 8, 8], constants, "int8+fp16")
    assert types[-3:] == [image, "int8", "float32"]
    assert [it.nodes for it in paths] == reported


@pytest.mark.parametrize("channels", [1, 4])
def test_filters_that_hold_the_scale_of_codes_stay_in_float32(channels):
    nodes = [node("Conv", "x a", "image"), node("Conv", "image b", "q", group=64 // channels), node("Conv", "q c", "y")]
    constants = {"a": filters(64, 16, 1), "b": filters(64, channels, 3), "c": filters(16, 64, 1)}
    model = make_model(nodes, [tensor_info("x", [2, 16, 8, 8])], ["y"], constants)
    program, sample = ingot.parse_onnx(model.SerializeToString()), {"x": weights(2, 16, 8, 8, depth=1)}
    ingot.run_passes(program, ingot.get_passes("sim:sm_90a", "int8+fp16", calibration=[sample]))
    grouped = [body for ins in program.get_main_module() for body in ins.module_inputs][-2]
    assert {it.dtype.name for it in grouped if it.name != "@return"} == {"float32", "int8"}


def test_an_image_that_is_needed_in_floats_too_stays_and_says_so():
    nodes = [*INVERTED, node("Conv", "q c", "r"), node("Mul", "r image", "y")]
    types, [path] = converted(nodes, [2, 16, 8, 8], INVERTED_FILTERS, "int8+fp16")
    assert types[-3:] == ["float16", "int8", "float32"]
    assert path.nodes == ["depthwise"]
