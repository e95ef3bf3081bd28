"""What `precision="fp16"` does with values that are too small or too large for fp16."""

import numpy as np
import pytest

import ingot
from onnx_graphs import make_model, node, onnxruntime_results, tensor_info

RANDOM = np.random.default_rng(0)


def reals(*dims):
    return RANDOM.standard_normal(dims).astype(np.float32)


def in_fp16(nodes, inputs, constants):
    infos = [tensor_info(name, x.shape) for name, x in inputs.items()]
    model = make_model(nodes, infos, ["y"], constants, opset=23)
    return model, ingot.parse_onnx(model.SerializeToString())


W, V = reals(16, 16) / 4, reals(16, 16) / 4
TINY, HUGE = np.float32(1e-8), np.float32(1e8)
ONE_TINY = np.float32([1e-8, *[1] * 15])
PRODUCT = node("MatMul", "x w", "p")

# The nodes, the constants, and a factor for the input.
SMALL = {
    "weights": ([PRODUCT, node("Mul", "p s", "y")], {"w": W * TINY, "s": HUGE}, 1),
    "weights_alone": ([node("MatMul", "x w", "y")], {"w": W * TINY}, 1),
    "subnormal_weights": ([node("MatMul", "x w", "y")], {"w": W * 1e-6}, 1),
    "left_weights": ([node("MatMul", "w x", "y")], {"w": W * TINY}, 1),
    "scaled_weights": ([node("Mul", "v s", "w"), node("MatMul", "x w", "y")], {"v": W, "s": TINY}, 1),
    "scaled_input": ([node("Div", "x s", "a"), node("MatMul", "a w", "y")], {"w": W, "s": HUGE}, 1),
    "one_column": ([node("MatMul", "x w", "y")], {"w": W * ONE_TINY}, 1),
    "one_row": ([node("MatMul", "x w", "y")], {"w": (W * ONE_TINY).T * 1e-3}, np.float32([1e4, *[1e-4] * 15])),
    "result": ([PRODUCT, node("Relu", "p", "r"), node("MatMul", "r v", "y")], {"w": W * TINY, "v": V}, 1),
    "input": ([PRODUCT, node("Mul", "p s", "y")], {"w": W, "s": HUGE}, TINY),
    "gemm": ([node("Gemm", "x w", "y", alpha=1e8, transB=1)], {"w": W * TINY}, 1),
    "filters": (
        [node("Reshape", "x dims", "a"), node("Conv", "a w", "y")],
        {"dims": [1, 4, 8, 8], "w": W.reshape(16, 4, 2, 2) * TINY},
        1,
    ),
}


@pytest.mark.parametrize("name", SMALL)
def test_small_values_are_not_lost(target, name):
    nodes, constants, factor = SMALL[name]
    inputs = {"x": reals(16, 16) * factor}
    model, program = in_fp16(nodes, inputs, constants)
    [expected] = onnxruntime_results(model, inputs)
    [actual] = program.compile(target, "fp16").run(inputs)
    largest_in_columns = np.abs(expected).max(axis=-2)
    assert (np.abs(actual - expected) <= 3e-3 * np.expand_dims(largest_in_columns, -2)).all()


def test_a_sum_that_is_never_stored_does_not_overflow(target):
    w = reals(64, 16)
    w[:, 3] = 200
    inputs = {"x": np.abs(reals(5, 64)) + 10, "residual": reals(5, 16)}
    nodes = [PRODUCT, node("Add", "residual p", "s"), node("RMSNormalization", "s g", "y")]
    model, program = in_fp16(nodes, inputs, {"w": w, "g": np.ones(16, np.float32)})
    [expected] = onnxruntime_results(model, inputs)
    np.testing.assert_allclose(program.compile(target, "fp16").run(inputs)[0], expected, rtol=2e-3, atol=1e-5)


def test_a_sum_that_is_stored_overflows_on_every_target(target):
    inputs = {"x": np.full((5, 16), 100, np.float32)}
    _, program = in_fp16([PRODUCT, node("MatMul", "p v", "y")], inputs, {"w": np.abs(W) + 100, "v": np.abs(V) / 100})
    assert np.isposinf(program.compile(target, "fp16").run(inputs)[0]).all()


@pytest.mark.parametrize("layer", [node("Attention", "x x x", "y"), node("ConvTranspose", "x w", "y", strides=[2, 2])])
def test_the_products_inside_a_layer_are_narrowed(layer):
    inputs = {"x": reals(1, 4, 8, 8)}
    _, program = in_fp16([layer], inputs, {"w": W.reshape(4, 4, 4, 4)})
    [exact], [narrow] = (program.compile("ref", precision=it).run(inputs) for it in ("fp32", "fp16"))
    assert 1e-4 < np.abs(narrow - exact).max() < 2e-2


def test_the_sum_of_a_window_is_not_stored_in_fp16():
    program = ingot.Program()
    module = program.get_main_module()
    x, w = module.add_parameter("x", ingot.Shape("float32", [1, 1, 16, 16])), np.ones((1, 1, 16, 16), np.float32)
    first = module.add_instruction(ingot.make_op("dot"), x, module.add_literal(w))
    total = module.add_instruction(ingot.make_op("pooling", mode="sum", lengths=[16, 16]), first)
    second = module.add_instruction(ingot.make_op("convolution"), x, module.add_literal(w))
    module.add_return(module.add_instruction(ingot.make_op("add"), total, second))
    [result] = program.compile("ref", precision="fp16").run({"x": w * 64})
    assert result.item() == 64 * 256 * 17
