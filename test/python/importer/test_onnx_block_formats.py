"""Weights in blocks of FP4, FP8 or 4-bit codes: their values, and that only the products' kernels decode them.

The expected values come from weights that NumPy decodes.
"""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import ingot
from contrib_nodes import SIM, assert_like_onnxruntime, compiled, contrib_model, real, rng, sigmoid
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, tensor_info

E2M1, E4M3, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu


def fp4_codes(*dims):
    return rng.integers(0, 16, dims, np.uint8).view(E2M1)


def block_scales(dims, dtype):
    return rng.uniform(0.1, 1.5, dims).astype(dtype)


def packed(codes):
    bits = codes.view(np.uint8)
    return bits[..., 0::2] | bits[..., 1::2] << 4


def decoded(codes, scales, *block):
    for axis, length in enumerate(block, -len(block)):
        scales = scales.repeat(length, axis).take(range(codes.shape[axis]), axis)
    return codes.astype(np.float32) * scales.astype(np.float32)


def assert_decodes_in_products(exe, op):
    families = [it.family for it in exe.kernels if op in it.ops]
    assert families
    assert set(families) == {"contract"}


def dequantized_product(kind, rows, depth, columns):
    block, scale_type = {"mxfp4": (32, E8M0), "nvfp4": (16, E4M3)}[kind]
    constants = {"w": fp4_codes(columns, depth), "s": block_scales((columns, depth // block), scale_type)}
    weights = decoded(constants["w"], constants["s"], block)
    if kind == "nvfp4":
        constants["global"] = np.float32(0.37)
        weights *= constants["global"]
        nodes = [node("DequantizeLinear", "s global", "scales")]
        nodes.append(node("DequantizeLinear", "w scales", "d", axis=1, block_size=block))
    else:
        nodes = [node("DequantizeLinear", "w s", "d", axis=1, block_size=block, output_dtype=TensorProto.FLOAT)]
    nodes.append(node("Gemm", "x d", "y", transB=1))
    return make_model(nodes, [tensor_info("x", [rows, depth])], ["y"], constants, 24), weights


def fp4_product(rows, depth, columns, block=16):
    codes, scales = fp4_codes(columns, depth), block_scales((columns, -(-depth // block)), E4M3)
    constants = {"w": packed(codes), "s": scales.view(np.uint8), "global": np.float32([0.37])}
    constants |= {"unused": np.float32(5), "bias": real(columns, dtype=np.float16)}
    data = {"x": real(1, rows, depth, dtype=np.float16)}
    order = "x w s global unused bias"
    model = contrib_model("MatMulBlockQuantizedFp4Weight", order, data, constants, block_size=block)
    return model, data, data["x"] @ (0.37 * decoded(codes, scales, block)).T + constants["bias"]


def fp8_product(rows, depth, columns, block=128, x_scale=None):
    constants = {"w": real(columns, depth, dtype=E4M3), "s": block_scales((columns, -(-depth // block)), np.float32)}
    constants["bias"] = real(columns, dtype=np.float16)
    data = {"x": real(1, rows, depth, dtype=np.float16)}
    x = data["x"].astype(np.float32)
    if x_scale:
        constants["x_scale"] = np.float32(x_scale)
        x = np.clip(x / x_scale, -448, 448).astype(E4M3).astype(np.float32) * x_scale
    model = contrib_model("MatMulBlockQuantizedFp8Weight", "x w s x_scale bias", data, constants, block_size=block)
    return model, data, x @ decoded(constants["w"], constants["s"], block).T + constants["bias"]


@pytest.mark.parametrize(("target", "rows"), [("cpu", 1), ("cpu", 9), (SIM, 9)])
@pytest.mark.parametrize("kind", ["mxfp4", "nvfp4"])
def test_fp4_weights_in_the_standards_ops(kind, target, rows):
    model, weights = dequantized_product(kind, rows, 128, 24)
    exe, x = compiled(model, target), real(rows, 128)
    assert_matches(exe.run({"x": x}), [x @ weights.T], 1e-5)
    assert len(exe.kernels) == 1
    assert_decodes_in_products(exe, "extract_bits")


@pytest.mark.parametrize(
    ("target", "rows", "depth", "block"), [("cpu", 1, 64, 16), ("cpu", 5, 72, 32), (SIM, 9, 64, 16)]
)
@pytest.mark.parametrize("product", [fp4_product, fp8_product])
def test_a_product_with_float_codes(product, target, rows, depth, block):
    model, data, expected = product(rows, depth, 24, block)
    exe = compiled(model, target)
    assert_matches(exe.run(data), [expected.astype(np.float16)])
    assert [it.family for it in exe.kernels] == ["contract"]


@pytest.mark.parametrize("target", ["cpu", "sim:sm_89"])
def test_fp8_activations_are_rounded_and_saturate(target):
    model, data, expected = fp8_product(9, 256, 24, x_scale=2.0**-8)
    assert_matches(compiled(model, target).run(data), [expected.astype(np.float16)])


QMOE = "x router w1 s1 b1 w2 s2 b2 w3 s3 b3 z1 z2 z3 shares g1 g2 x_scale"
ROUTING = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
EXPERT_FORMATS = {
    "mxfp4": {"quant_type": "fp4"},
    "nvfp4": {"quant_type": "nvfp4", "block_size": 16},
    "nvfp4 in rows": {"quant_type": "nvfp4", "weights_prepacked": 1},
    "fp8": {"quant_type": "fp8", "expert_weight_bits": 8},
    "fp8 in blocks": {"quant_type": "fp8", "expert_weight_bits": 8, "block_size": 48},
}


def expert_weights(kind, dims):
    """The inputs of one projection by their first letters, and what they stand for."""
    count, rows, depth = dims
    overall = block_scales(count, np.float32) / 8
    if kind == "fp8":
        codes = real(*dims, dtype=E4M3)
        return {"w": codes, "g": overall}, decoded(codes, overall[:, None, None])
    if kind == "fp8 in blocks":
        codes, scales = real(*dims, dtype=E4M3), block_scales((count, -(-rows // 48), -(-depth // 48)), np.float32) / 8
        return {"w": codes, "s": scales}, decoded(codes, scales, 48, 48)
    block, scale_type = (32, E8M0) if kind == "mxfp4" else (16, E4M3)
    codes, scales = fp4_codes(*dims), block_scales((count, rows, depth // block), scale_type)
    stored = packed(codes if kind == "nvfp4 in rows" else codes.swapaxes(1, 2)).reshape(count, depth, rows // 2)
    return {"w": stored, "s": scales, "g": overall}, decoded(codes, scales, block) * overall[:, None, None]


def mixture(kind, count=4, width=32, inner=64):
    """The inputs and constants of a QMoE, and the constants of the MoE that it equals."""
    coded = {"b1": real(count, 2 * inner), "b2": real(count, width)}
    plain = dict(coded)
    for n, dims in [(1, (count, 2 * inner, width)), (2, (count, width, inner))]:
        inputs, plain[f"w{n}"] = expert_weights(kind, dims)
        coded |= {f"{name}{n}": x for name, x in inputs.items()}
    return {"x": real(9, width), "router": real(9, count)}, coded, plain


@pytest.mark.parametrize(
    ("kind", "target"), [*((kind, "cpu") for kind in EXPERT_FORMATS), ("mxfp4", SIM), ("fp8 in blocks", SIM)]
)
def test_experts_with_float_codes(kind, target):
    data, coded, plain = mixture(kind)
    exe = compiled(contrib_model("QMoE", QMOE, data, coded, **ROUTING, **EXPERT_FORMATS[kind]), target)
    expected = onnxruntime_results(contrib_model("MoE", "x router w1 b1 w2 b2", data, plain, **ROUTING), data)
    assert_matches(exe.run(data), expected, 1e-5)
    if "fp4" in kind:
        assert_decodes_in_products(exe, "extract_bits")


def test_nvfp4_experts_in_rows_against_onnxruntimes_kernel():
    data, coded, _ = mixture("nvfp4 in rows")
    model = contrib_model("QMoE", QMOE, data, coded, **ROUTING, **EXPERT_FORMATS["nvfp4 in rows"])
    # That kernel is itself up to 0.7% from the product of the decoded weights.
    assert_like_onnxruntime(model, data, "cpu", 2e-2)


def saved_bits(model, weights):
    """The size of the executable for each weight, of which there are enough that the code counts for little."""
    return 8 * len(compiled(model).to_bytes()) / weights


@pytest.mark.parametrize(("kind", "bits"), [("mxfp4", 4.25), ("nvfp4", 4.5)])
def test_dequantized_weights_stay_packed(kind, bits):
    assert saved_bits(dequantized_product(kind, 1, 1024, 1024)[0], 2**20) < bits + 0.5


@pytest.mark.parametrize(
    ("product", "options", "bits"),
    [(fp4_product, {}, 4.5), (fp8_product, {}, 8.25), (fp8_product, {"x_scale": 1}, 8.25)],
)
def test_a_products_weights_stay_packed(product, options, bits):
    assert saved_bits(product(1, 1024, 1024, **options)[0], 2**20) < bits + 0.5


@pytest.mark.parametrize(("kind", "bits"), list(zip(EXPERT_FORMATS, [4.25, 4.5, 4.5, 8, 8], strict=True)))
def test_experts_weights_stay_packed(kind, bits):
    data, coded, _ = mixture(kind, 4, 512, 512)
    model = contrib_model("QMoE", QMOE, data, coded, **ROUTING, **EXPERT_FORMATS[kind])
    assert saved_bits(model, 4 * 3 * 512 * 512) < bits + 0.5


@pytest.mark.parametrize(
    ("kind", "constants", "attributes", "message"),
    [
        ("mxfp4", {}, {"quant_type": "wfp4afp8"}, "wfp4afp8"),
        ("mxfp4", {}, {"weights_prepacked": 1}, "'weights_prepacked' is 1"),
        ("mxfp4", {}, {"block_size": 16}, "this format's is 32"),
        ("mxfp4", {"w1": np.zeros((4, 128, 16), np.uint8)}, {}, "must be .experts, inputs, outputs / 2."),
        ("mxfp4", {"s1": np.ones((4, 128, 1), np.float32)}, {}, "must be of fp8e8m0"),
        ("nvfp4", {"x_scale": np.float32([1])}, {}, "input 17"),
        ("fp8", {"z1": np.zeros((4, 128), np.uint8)}, {}, "input 11"),
        ("fp8", {"w3": real(4, 128, 32, dtype=E4M3)}, {}, "third projection"),
        ("fp8 in blocks", {"s1": np.ones((4, 1, 1), np.float32)}, {}, "the scales are"),
    ],
)
def test_what_experts_refuse(kind, constants, attributes, message):
    data, coded, _ = mixture(kind)
    with pytest.raises(ingot.Error, match=message):
        compiled(contrib_model("QMoE", QMOE, data, coded | constants, **ROUTING | EXPERT_FORMATS[kind] | attributes))


def prepacked(rows, bits, chip=80):
    """By ONNX Runtime's own packer, in the shape of the rows."""
    pytest.importorskip("torch")
    pack = pytest.importorskip("onnxruntime.quantization.cuda_quantizer")._pack_weights_for_cuda_mixed_gemm
    outputs, inputs = rows.shape[1], rows[0, 0].size * 8 // bits
    return np.stack([pack(it, outputs, inputs, bits, chip) for it in rows]).view(np.uint8).reshape(rows.shape)


def integer_experts(bits, inner, block=0):
    """The weights are rounded to nearest. Also gives a function that makes the model from other codes."""
    data, rows, scales = {"x": real(9, 128), "router": real(9, 4)}, {}, {}
    for n, outputs, inputs in [(1, inner, 128), (2, 128, inner)]:
        blocks = real(4, outputs, inputs // (block or inputs), block or inputs) / 12
        scale = abs(blocks).max(-1, keepdims=True) / (2 ** (bits - 1) - 1)
        codes = (np.rint(blocks / scale) + 2 ** (bits - 1)).astype(np.uint8).reshape(4, outputs, inputs)
        rows[f"w{n}"] = packed(codes) if bits == 4 else codes
        scales[f"s{n}"] = scale[..., 0] if block else scale[..., 0, 0]

    def model(codes, **more):
        more |= {"block_size": block} if block else {}
        return contrib_model("QMoE", QMOE, data, codes | scales, k=2, expert_weight_bits=bits, **more)

    return data, rows, model


@pytest.mark.filterwarnings("ignore:CUDA is not available")
@pytest.mark.parametrize(("bits", "block"), [(4, 0), (4, 32), (8, 64)])
@pytest.mark.parametrize("inner", [128, 192])
def test_prepacked_experts_give_what_their_rows_do(bits, block, inner):
    data, rows, model = integer_experts(bits, inner, block)
    [expected] = compiled(model(rows, weights_prepacked=0)).run(data)
    same_shape = {name: prepacked(it, bits) for name, it in rows.items()}
    flipped = {name: it.reshape(4, it.shape[2] * 8 // bits, -1) for name, it in same_shape.items()}
    told = [model(same_shape, weights_prepacked=1), model(flipped, weights_prepacked=1)]
    for it in told + ([model(flipped), model(rows)] if inner != 128 else []):
        np.testing.assert_array_equal(compiled(it).run(data)[0], expected)


@pytest.mark.filterwarnings("ignore:CUDA is not available")
@pytest.mark.parametrize(("inner", "reason"), [(128, "all are square"), (192, "look prepacked")])
def test_experts_whose_layout_cannot_be_told_are_refused(inner, reason):
    _, rows, model = integer_experts(4, inner)
    with pytest.raises(ingot.Error, match=f"{reason}.*'weights_prepacked' to 1"):
        compiled(model({name: prepacked(it, 4) for name, it in rows.items()}))


def test_experts_that_cannot_be_prepacked_are_refused_as_such():
    _, rows, model = integer_experts(4, 96)
    with pytest.raises(ingot.Error, match="cannot be prepacked"):
        compiled(model(rows, weights_prepacked=1))


@pytest.mark.filterwarnings("ignore:CUDA is not available")
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("layout", "chip"), [(1, 80), (2, 90)])
def test_a_prepacked_product(bits, layout, chip):
    data, codes, scales = {"x": real(5, 192)}, rng.integers(0, 256, (48, 3, 8 * bits), np.uint8), real(48, 3)

    def result(weights, **more):
        sizes = {"K": 192, "N": 48, "bits": bits, "block_size": 64}
        model = contrib_model("MatMulNBits", "x w s", data, {"w": weights, "s": scales}, **sizes, **more)
        return compiled(model).run(data)[0]

    np.testing.assert_array_equal(result(prepacked(codes[None], bits, chip)[0], weight_prepacked=layout), result(codes))


NBITS = {"K": 64, "bits": 4, "block_size": 32}


def nbits_layers(**columns):
    constants = {}
    for name, count in columns.items():
        constants[name] = rng.integers(0, 256, (count, 2, 16), np.uint8)
        constants |= {f"{name}_scales": block_scales((count, 2), np.float32) / 16, f"{name}_bias": real(count)}
    return constants


def projected(x, constants, name):
    """By ONNX Runtime's MatMulNBits."""
    order = f"x {name} {name}_scales zeros g_idx {name}_bias"
    model = contrib_model("MatMulNBits", order, {"x": x}, constants, N=len(constants[name]), **NBITS)
    return onnxruntime_results(model, {"x": x})[0]


def rms_norm(x, scale, epsilon):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * scale


@pytest.mark.parametrize(("target", "skips"), [("cpu", False), ("cpu", True), (SIM, True)])
def test_a_norm_and_three_projections(target, skips):
    data = {name: real(1, 5, 64) / 500 for name in ["x", "skip"][: 1 + skips]}
    constants = nbits_layers(q=32, k=16, v=16) | {"norm": real(64)}
    order = "x skip norm " + " ".join(f"{it} {it}_scales {it}_bias" for it in "qkv")
    exe = compiled(contrib_model("MatMulNBitsQkv", order, data, constants, 3 + skips, Nq=32, Nkv=16, **NBITS), target)
    total = sum(data.values())
    expected = [projected(rms_norm(total, constants["norm"], 1e-6), constants, name) for name in "qkv"]
    assert_matches(exe.run(data), expected + [total] * skips, 1e-5)
    assert_decodes_in_products(exe, "extract_bits")


@pytest.mark.parametrize(("target", "skips"), [("cpu", False), ("cpu", True), (SIM, True)])
def test_a_gated_pair_of_projections(target, skips):
    data = {name: real(1, 5, 64) / 100 for name in ["x", "skip"][: 1 + skips]}
    constants = nbits_layers(gate=24, up=24) | ({"norm": real(64)} if skips else {})
    order = "x skip norm gate gate_scales gate_bias up up_scales up_bias"
    exe = compiled(
        contrib_model("MatMulNBitsMlp", order, data, constants, 1 + skips, N=24, activation="silu", **NBITS), target
    )
    total = sum(data.values())
    x = rms_norm(total, constants["norm"], 1e-5) if skips else total
    gate = projected(x, constants, "gate")
    assert_matches(exe.run(data), [gate * sigmoid(gate) * projected(x, constants, "up")] + [total] * skips, 1e-5)
    assert_decodes_in_products(exe, "extract_bits")
    with pytest.raises(ingot.Error, match="activation 'relu'"):
        compiled(contrib_model("MatMulNBitsMlp", order, data, constants, N=24, activation="relu", **NBITS))
