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
