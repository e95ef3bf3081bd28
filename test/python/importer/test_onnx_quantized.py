"""Quantised ONNX models against ONNX Runtime, or against ONNX's reference for the ops that it lacks."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

import ingot
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, tensor_info

MS = {"domain": "com.microsoft"}
RANDOM = np.random.default_rng(0)


def codes(dims, dtype=np.uint8):
    limits = ml_dtypes.iinfo(dtype)
    return RANDOM.integers(limits.min, int(limits.max) + 1, dims).astype(dtype)


def reals(dims):
    return RANDOM.standard_normal(dims).astype(np.float32)


def scales(dims=()):
    return RANDOM.uniform(0.01, 0.03, dims).astype(np.float32)


def model_of(nodes, inputs, constants, opset=21):
    return make_model(nodes, [tensor_info(k, x.shape, x.dtype) for k, x in inputs.items()], ["y"], constants, opset)


def compiled(model):
    return ingot.parse_onnx(model.SerializeToString()).compile("cpu")


def ops_of(exe):
    return {op for kernel in exe.kernels for op in kernel.ops}


def check(nodes, inputs, constants, tolerance=None):
    model = model_of(nodes, inputs, constants)
    exe = compiled(model)
    [actual], [expected] = exe.run(inputs), onnxruntime_results(model, inputs)
    if expected.dtype in (np.int8, np.uint8):
        # A value within rounding of a tie may take either code.
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert len(np.unique(expected)) > 2
        assert np.abs(actual.astype(int) - expected).max() <= 1
        assert np.mean(actual != expected) <= 0.02
    else:
        assert_matches([actual], [expected], tolerance)
    return exe


@pytest.mark.parametrize(
    ("bits", "rows", "depth", "zeros"),
    [(4, 1, 128, None), (4, 7, 80, "packed"), (4, 2, 96, "float"), (8, 3, 64, "packed"), (2, 1, 96, "packed")],
)
def test_matmul_nbits_reads_its_codes_in_the_products_kernel(bits, rows, depth, zeros):
    blocks = -(-depth // 32)
    constants = {"w": codes([20, blocks, 4 * bits]), "s": scales([20, blocks]), "bias": reals([20])}
    if zeros:
        constants["z"] = reals([20, blocks]) + 8 if zeros == "float" else codes([20, -(-blocks * bits // 8)])
    inputs = ["x", "w", "s", "z" if zeros else "", "", "bias"]
    product = helper.make_node("MatMulNBits", inputs, ["y"], K=depth, N=20, bits=bits, block_size=32, **MS)
    exe = check([product], {"x": reals([1, rows, depth])}, constants)
    assert [kernel.family for kernel in exe.kernels] == ["contract"]


def test_matmul_nbits_with_a_block_for_each_row():
    constants = {"w": codes([8, 2, 8]), "s": scales([8, 2]), "g": np.arange(32, dtype=np.int32) % 2}
    # With `g_idx`, ONNX Runtime ignores packed zero points.
    product = helper.make_node("MatMulNBits", ["x", "w", "s", "", "g"], ["y"], K=32, N=8, bits=4, block_size=16, **MS)
    check([product], {"x": reals([3, 32])}, constants)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"bits": 3}, "'bits' is 3"), ({"block_size": 24}, "power of 2"), ({"N": 9}, "reshape"), ({"K": -1}, "negative")],
)
def test_matmul_nbits_refuses_attributes_that_do_not_fit(change, message):
    product = node("MatMulNBits", "x w s", "y", **{"K": 32, "N": 8, "bits": 4, "block_size": 16, **change}, **MS)
    with pytest.raises(ingot.Error, match=message):
        compiled(model_of([product], {"x": reals([3, 32])}, {"w": codes([8, 2, 8]), "s": scales([8, 2])}))


@pytest.mark.parametrize(("dtype", "has_zeros"), [(ml_dtypes.int4, True), (np.uint8, True), (np.uint8, False)])
def test_gather_block_quantized(dtype, has_zeros):
    packed = dtype == np.uint8
    constants = {"w": codes([30, 24 if packed else 48], dtype), "s": scales([30, 3])}
    if has_zeros:
        constants["z"] = codes([30, 2 if packed else 3], dtype)
    lookup = node("GatherBlockQuantized", "w i s z" if has_zeros else "w i s", "y", block_size=16, **MS)
    exe = check([lookup], {"i": np.array([[0, 29, -3], [7, 7, 30]])}, constants)
    assert any({"gather", "extract_bits"} <= set(kernel.ops) for kernel in exe.kernels)


@pytest.mark.parametrize("kind", [0, 1])
def test_matmul_bnb4(kind):
    product = node("MatMulBnb4", "x w s", "y", K=41, N=5, block_size=16, quant_type=kind, **MS)
    exe = check([product], {"x": reals([3, 41])}, {"w": codes([103]), "s": scales([13])})
    assert len(exe.kernels) == 1


def test_four_bit_initialisers_take_four_bits():
    nodes = [node("DequantizeLinear", "w s", "wide", axis=0, block_size=32), node("MatMul", "x wide", "y")]
    inputs = {"x": reals([1, 128])}
    exe = check(nodes, inputs, {"w": codes([128, 64], ml_dtypes.int4), "s": scales([4, 64])})
    [timing] = exe.profile(inputs, 1)
    assert timing.bytes == 128 * 64 // 2 + 4 * (4 * 64 + 128 + 64)


SMALL_TYPES = ["int4", "uint4", "int2", "uint2", "float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn", "float8_e8m0fnu"]


@pytest.mark.parametrize("name", SMALL_TYPES)
def test_small_types_as_inputs_outputs_and_initialisers(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = int(re.search(r"\d", name)[0])
    values = (np.arange(2**bits + 1) % 2**bits).astype(np.uint8).view(dtype)
    values = values[~np.isnan(values.astype(np.float32))]
    nodes = [node("Concat", "x raw listed", "y", axis=0), node("Cast", "y", "wide", to=TensorProto.FLOAT)]
    model = make_model(nodes, [tensor_info("x", ["n"], dtype)], ["y", "wide"], {"raw": values}, 25)
    number = helper.np_dtype_to_tensor_dtype(dtype)
    model.graph.initializer.append(helper.make_tensor("listed", number, values.shape, values))
    y, wide = compiled(model).run({"x": values})
    assert y.dtype == dtype
    assert y.tobytes() == np.tile(values, 3).tobytes()
    np.testing.assert_array_equal(wide, np.tile(values, 3).astype(np.float32))


def test_a_packed_tensor_that_is_too_short_is_refused():
    model = make_model([node("Cast", "w", "y", to=1)], [], ["y"], {"w": codes([9], ml_dtypes.int4)}, 21)
    model.graph.initializer[0].dims[0] = 2**40
    with pytest.raises(ingot.Error, match="'w'"):
        compiled(model)


def test_small_integers_have_no_arithmetic():
    with pytest.raises(ingot.Error, match="convert it first"):
        compiled(model_of([node("Add", "x x", "y")], {"x": codes([3], ml_dtypes.int4)}, {}))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_cast_to_e8m0(mode):
    x = np.array([0, 1e-45, 2.0**-127, 1.4 * 2.0**-127, 1, 1.25, 1.5, 1.9, 2.0**127, 3e38, np.nan], np.float32)
    [y] = compiled(model_of([node("Cast", "x", "y", to=24, round_mode=mode)], {"x": x}, {}, 25)).run({"x": x})
    assert y.tobytes() == numpy_helper.to_float8e8m0(x, round_mode=mode).tobytes()


GGUF = {
    "q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24),
    "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176),
    "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54),
    "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36),
}  # fmt: skip


@pytest.mark.parametrize("name", GGUF)
def test_dequantize_packed(name):
    elements, size = GGUF[name]
    inputs = {"x": codes([6 * size])}
    model = model_of([node("DequantizePacked", "x", "y", format=f"gguf:{name}", shape=[6, elements])], inputs, {}, 29)
    with np.errstate(all="ignore"):
        [expected] = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_array_equal(compiled(model).run(inputs)[0], expected)


def test_products_that_give_floats():
    weights = {
        "w": codes([40, 12], np.int8) // 2,
        "ws": scales([12]),
        "wz": codes([12], np.int8) // 8,
        "b": reals([12]),
    }
    exe = check([node("DynamicQuantizeMatMul", "x w ws wz b", "y", **MS)], {"x": reals([2, 5, 40])}, weights)
    assert "quant_dot" in ops_of(exe)
    inputs = {"x": codes([2, 5, 40]), "xs": scales(), "xz": codes([])}
    check([node("MatMulIntegerToFloat", "x w xs ws xz wz b", "y", **MS)], inputs, weights)


@pytest.mark.parametrize("result", ["", " ys yz"])
def test_qgemm(result):
    constants = {"xs": scales(), "xz": codes([]), "w": codes([12, 40]), "ws": scales([12]), "wz": codes([12])}
    constants |= {"c": codes([12], np.int16).astype(np.int32)} | (
        {"ys": np.float32(1), "yz": np.uint8(99)} if result else {}
    )
    product = node("QGemm", "x xs xz w ws wz c" + result, "y", transA=1, transB=1, alpha=0.5, **MS)
    check([product], {"x": codes([40, 9])}, constants)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QLinearAdd", "a s z b t u r u", {}),
        ("QLinearMul", "a s z b t u r u", {}),
        ("QLinearSigmoid", "a s z fine u", {}),
        ("QLinearLeakyRelu", "a s z t u", {"alpha": 0.2}),
        ("QLinearSoftmax", "a s z fine none", {"opset": 13, "axis": 1}),
        ("QLinearSoftmax", "a s z fine none", {"opset": 11, "axis": 2}),
        ("QLinearConcat", "r u a s z b t u", {"axis": 1}),
        ("QLinearWhere", "c a s z b t u r u", {}),
        ("QLinearGlobalAveragePool", "a s z t u", {"channels_last": 1}),
        ("QLinearAveragePool", "a s z t u", {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
    ],
)
def test_qlinear_ops(op, inputs, attributes):
    given = {"a": codes([2, 6, 3, 8]), "b": codes([2, 6, 3, 8]), "c": reals([2, 6, 3, 8]) > 0}
    constants = {"s": scales(), "t": scales(), "r": np.float32(0.043), "fine": np.float32(1 / 256)}
    constants |= {"z": np.uint8(120), "u": np.uint8(100), "none": np.uint8(0)}

    def used(values):
        return {name: x for name, x in values.items() if name in inputs.split()}

    check([node(op, inputs, "y", **attributes, **MS)], used(given), used(constants))


def test_qlinear_reduce_mean():
    """ONNX Runtime defines it, but has no kernel for it."""
    mean = node("QLinearReduceMean", "x s z t z", "y", axes=[1], keepdims=0, **MS)
    inputs = {"x": np.uint8([[10, 30], [0, 4]])}
    model = model_of([mean], inputs, {"s": np.float32(1), "t": np.float32(2), "z": np.uint8(10)})
    np.testing.assert_array_equal(compiled(model).run(inputs)[0], [15, 6])


def test_qattention():
    constants = {"w": codes([16, 48]), "b": reals([48]), "xs": scales() / 2, "ws": scales([48]) / 4}
    constants |= {"xz": np.uint8(120), "wz": codes([48]) // 8 + 112}
    inputs = {"x": codes([2, 5, 16]), "mask": np.int32([5, 3])}
    exe = check([node("QAttention", "x w b xs ws mask xz wz", "y", num_heads=2, **MS)], inputs, constants, 1e-5)
    assert "quant_dot" in ops_of(exe)


def test_qembed_layer_norm():
    tables = {"word": [9, 8], "place": [6, 8], "kind": [2, 8], "gamma": [8], "beta": [8]}
    constants = {name: codes(dims) for name, dims in tables.items()}
    constants |= {f"{name}_s": scales() for name in tables} | {f"{name}_z": codes([]) for name in tables}
    names = " ".join(["ids kinds", *tables, "mask", *list(constants)[5:]])
    inputs = {"ids": np.int32([[8, 0, 3]]), "kinds": np.int32([[0, 1, 1]]), "mask": np.int32([[1, 1, 0]])}
    check([node("QEmbedLayerNormalization", names, "y kept", epsilon=1e-5, **MS)], inputs, constants, 1e-5)


def test_dynamic_quantize_lstm():
    """ONNX Runtime also rounds the activations to 8 bits."""
    constants = {"w": codes([2, 6, 16]), "r": codes([2, 4, 16]), "ws": scales([2, 16]) / 4, "rs": scales([2]) / 4}
    constants |= {"wz": np.full([2, 16], 128, np.uint8), "rz": np.uint8([120, 130])}
    names = ["x", "w", "r", *[""] * 5, "ws", "wz", "rs", "rz"]
    lstm = helper.make_node("DynamicQuantizeLSTM", names, ["y"], hidden_size=4, direction="bidirectional", **MS)
    check([lstm], {"x": reals([3, 2, 6])}, constants, 2e-2)


@pytest.mark.parametrize("style", ["QDQ", "QOperator", "dynamic"])
def test_what_onnxruntimes_quantiser_writes(style, tmp_path):
    nodes = [
        node("Conv", "x k kb", "c", pads=[1, 1, 1, 1]),
        node("Sigmoid", "c", "gate"),
        node("Mul", "c gate", "m"),
        node("Flatten", "m", "f"),
        node("Gemm", "f w wb", "y", transB=1),
    ]
    constants = {"k": reals([4, 3, 3, 3]), "kb": reals([4]), "w": reals([10, 100]), "wb": reals([10])}
    inputs = {"x": reals([2, 3, 5, 5])}
    model = model_of(nodes, inputs, constants)
    model.graph.output[0].CopyFrom(tensor_info("y", [2, 10]))
    source, result = tmp_path / "float.onnx", tmp_path / "quantised.onnx"
    onnx.save(model, source)

    class Samples(quantization.CalibrationDataReader):
        def __init__(self):
            self.left = [inputs]

        def get_next(self):
            return self.left.pop() if self.left else None

    # uint8 weights, as ONNX Runtime's sums of uint8 by int8 saturate on some processors.
    types = {"weight_type": quantization.QuantType.QUInt8}
    if style == "dynamic":
        quantization.quantize_dynamic(source, result, **types)
    else:
        types["activation_type"] = quantization.QuantType.QUInt8
        quantization.quantize_static(source, result, Samples(), quantization.QuantFormat[style], **types)
    model = onnx.load(result)
    exe = compiled(model)
    assert "quant_dot" in ops_of(exe)
    assert "dot" not in ops_of(exe)
    assert_matches(exe.run(inputs), onnxruntime_results(model, inputs))
