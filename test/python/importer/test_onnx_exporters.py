"""What exporters write and ONNX Runtime runs, though a plain reading of the standard might refuse it; and opsets."""

import numpy as np
import pytest
from onnx import helper

import ingot
from onnx_graphs import assert_matches, make_model, node, onnxruntime_results, parse_model, tensor_info

RANDOM = np.random.default_rng(0)


def floats(*dims):
    return RANDOM.standard_normal(dims).astype(np.float32)


def codes(*dims):
    return RANDOM.integers(0, 256, dims).astype(np.uint8)


def compiled(model, target="cpu"):
    return ingot.parse_onnx(model.SerializeToString()).compile(target)


def check(model, target, *calls):
    exe = compiled(model, target)
    for inputs in calls:
        assert_matches(exe.run(inputs), onnxruntime_results(model, inputs))
    return exe


@pytest.mark.parametrize("target", ["ref", "cpu", "sim:sm_90a", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("call", "weights", "sizes"),
    [
        ("Conv<strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 2]>", "m, 4, p, q", [(3, 4, 2, 3), (17, 4, 1, 1)]),
        ('Conv<group=2, auto_pad="SAME_LOWER">', "m, c, p, q", [(6, 2, 3, 2), (2, 2, 1, 4)]),
        ("Conv<group=4>", "4, 1, p, q", [(4, 1, 3, 2), (4, 1, 5, 7)]),
        ("Conv<kernel_shape=[2, 3]>", "m, c, p, q", [(3, 4, 2, 3)]),
        ("ConvTranspose<strides=[2, 3], dilations=[2, 1], group=2>", "4, m, p, q", [(4, 3, 2, 3), (4, 1, 1, 4)]),
    ],
)
def test_filters_of_symbolic_size(call, weights, sizes, target):
    model = parse_model(f"(float[n, 4, 5, 7] x, float[{weights}] w) => (y) {{ y = {call}(x, w) }}")
    check(model, target, *({"x": floats(2, 4, 5, 7), "w": floats(*dims)} for dims in sizes))


@pytest.mark.parametrize(
    "call", ["ConvInteger<pads=[1, 2]>(x, w, a, b)", "QLinearConv<strides=[2]>(x, s, a, w, s, b, t, a)"]
)
def test_integer_filters_of_symbolic_size(call, target):
    model = parse_model(f"""(uint8[1, 3, 9] x, uint8[m, 3, k] w) => (y)
        <uint8 a = {{120}}, uint8 b = {{131}}, float s = {{0.125}}, float t = {{4}}> {{ y = {call} }}""")
    check(model, target, *({"x": codes(1, 3, 9), "w": codes(m, 3, k)} for m, k in [(2, 3), (5, 1)]))


@pytest.mark.parametrize(
    ("attributes", "dims", "words"),
    [
        ("", (2, 2, 1, 6), "q must be from 1 to 5"),
        ("", (2, 2, 0, 1), "p must be from 1 to 5"),
        ("<group=2>", (3, 1, 1, 1), "divide"),
        ("<kernel_shape=[2, 3]>", (2, 2, 3, 2), "'kernel_shape' is"),
    ],
)
def test_filters_that_do_not_fit_are_refused_at_the_call(attributes, dims, words):
    model = parse_model(f"(float[1, 2, 5, 5] x, float[m, c, p, q] w) => (y) {{ y = Conv{attributes}(x, w) }}")
    exe = compiled(model, "ref")
    with pytest.raises(ingot.Error, match=words):
        exe.run({"x": floats(1, 2, 5, 5), "w": floats(*dims)})


@pytest.mark.parametrize("rule", ["VALID", "SAME_UPPER", "SAME_LOWER", ""])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_auto_pad_overrules_the_pads_of_a_pool(op, rule):
    attributes = f'kernel_shape=[2, 3], strides=[1, 2], pads=[1, 2, 1, 0], auto_pad="{rule}"'
    check(
        parse_model(f"(float[1, 2, h, 6] x) => (y) {{ y = {op}<{attributes}>(x) }}"), "ref", {"x": floats(1, 2, 5, 6)}
    )


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_a_convolution_takes_pads_only_beside_an_empty_auto_pad(op):
    text = '(float[1, 2, 5] x, float[2, 2, 3] w) => (y) {{ y = {}<pads=[1, 0], auto_pad="{}">(x, w) }}'
    inputs = {"x": floats(1, 2, 5), "w": floats(2, 2, 3)}
    results = compiled(parse_model(text.format(op, "")), "ref").run(inputs)
    assert_matches(
        results, onnxruntime_results(parse_model(text.format(op, "NOTSET").replace(', auto_pad="NOTSET"', "")), inputs)
    )
    with pytest.raises(ingot.Error, match="cannot both be given"):
        compiled(parse_model(text.format(op, "VALID")))


def test_a_channels_last_convolution_takes_auto_pad():
    x, w = floats(1, 2, 5, 6), floats(3, 2, 2, 3)
    text = '(float[a, b, c, d] x, float[e, f, g, h] w) => (y) {{ y = {}<auto_pad="SAME_UPPER">(x, w) }}'
    [expected] = onnxruntime_results(parse_model(text.format("Conv")), {"x": x, "w": w})
    exe = compiled(parse_model(text.format("com.microsoft.NhwcConv")), "ref")
    assert_matches(exe.run({"x": np.moveaxis(x, 1, 3), "w": np.moveaxis(w, 1, 3)}), [np.moveaxis(expected, 1, 3)])


def test_only_attributes_with_two_underscores_are_ignored():
    check(parse_model('(float[3] x) => (y) { y = Relu<__source="a.py", __line=3>(x) }'), "ref", {"x": floats(3)})
    with pytest.raises(ingot.Error, match="'_line' is not supported"):
        compiled(parse_model("(float[3] x) => (y) { y = Relu<_line=3>(x) }"))


def test_a_fused_convolution_with_hard_swish(target):
    model = parse_model("""(float[1, 2, 9] x, float[3, 2, 2] w) => (y) {
        y = com.microsoft.FusedConv<activation="HardSwish">(x, w) }""")
    check(model, target, {"x": floats(1, 2, 9) * 3, "w": floats(3, 2, 2)})


@pytest.mark.parametrize(
    "activation",
    [
        "Relu",
        "Tanh",
        "Sigmoid",
        "LeakyRelu",
        "HardSigmoid",
        "Elu",
        "Celu",
        "Selu",
        "Softplus",
        "Softsign",
        "ThresholdedRelu",
        "ScaledTanh",
        "ParametricSoftplus",
    ],
)
def test_the_activations_of_a_fused_gemm(activation):
    parameters = "activation_alpha=0.3, activation_beta=0.7, activation_gamma=1.5"
    model = parse_model(f"""(float[4, 3] x, float[3, 5] w) => (y) {{
        y = com.microsoft.FusedGemm<activation="{activation}", {parameters}>(x, w) }}""")
    check(model, "ref", {"x": floats(4, 3), "w": floats(3, 5)})


@pytest.mark.parametrize("stash", [0, 11])
@pytest.mark.parametrize(
    ("op", "opset"), [("LayerNormalization", 18), ("SimplifiedLayerNormalization", 18), ("RMSNormalization", 23)]
)
def test_stash_types(op, opset, stash):
    model = parse_model(f"(float[2, 8] x, float[8] w) => (y) {{ y = {op}<stash_type={stash}>(x, w) }}", opset)
    check(model, "cpu", {"x": floats(2, 8), "w": floats(8)})


def negation(opset=18):
    return make_model([node("Neg", "x", "y")], [tensor_info("x", [2])], ["y"], opset=opset)


def test_a_newer_opset_is_refused():
    np.testing.assert_array_equal(compiled(negation(29), "ref").run({"x": np.float32([1, 2])})[0], [-1, -2])
    for opset in (30, 999):
        with pytest.raises(ingot.Error, match=f"it uses opset {opset}, and the newest supported is 29"):
            compiled(negation(opset))


@pytest.mark.parametrize(("domain", "words"), [("ai.onnx", "999, and .* 29"), ("com.microsoft", "999 of com.* is 1;")])
def test_a_newer_opset_is_refused_in_each_domain_and_function(domain, words):
    model = negation()
    model.opset_import.append(helper.make_opsetid(domain, 999))
    with pytest.raises(ingot.Error, match=f"it uses opset {words}"):
        compiled(model)

    model = make_model([node("F", "x", "y", domain="own")], [tensor_info("x", [2])], ["y"])
    imports = [helper.make_opsetid(domain, 999)]
    model.functions.append(helper.make_function("own", "F", ["a"], ["b"], [node("Neg", "a", "b")], imports))
    with pytest.raises(ingot.Error, match=f"its function 'own.F' uses opset {words}"):
        compiled(model)


def test_the_version_of_a_domain_of_the_files_own_is_free():
    model = negation()
    model.opset_import.append(helper.make_opsetid("own", 999))
    np.testing.assert_array_equal(compiled(model, "ref").run({"x": np.float32([1, 2])})[0], [-1, -2])
