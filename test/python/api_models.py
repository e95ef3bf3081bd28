"""Small models and tensors for the tests of the Python API."""

import functools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ingot

WEIGHTS = np.random.default_rng(0).standard_normal((24, 16), np.float32) / 4
TABLE = np.arange(20, dtype=np.float32).reshape(5, 4)


def serialize(nodes, inputs, outputs, constants=(), **metadata):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(*it) for it in inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


def classifier():
    """From x [batch, 24] it gives `scores`, a softmax of a product, and `negated`, which is -x."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["logits"], name="project"),
        helper.make_node("Softmax", ["logits"], ["scores"], name="normalise"),
        helper.make_node("Neg", ["x"], ["negated"], name="negate"),
    ]
    inputs = [("x", TensorProto.FLOAT, ["batch", 24])]
    return serialize(nodes, inputs, ["scores", "negated"], [("w", WEIGHTS)], author="nobody")


def embedding():
    nodes = [helper.make_node("Gather", ["table", "ids"], ["rows"], name="embed")]
    return serialize(nodes, [("ids", TensorProto.INT64, ["n"])], ["rows"], [("table", TABLE)])


def transposition(dtype):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return serialize([helper.make_node("Transpose", ["x"], ["y"])], [("x", element, [3, 4])], ["y"])


@functools.cache
def compiled(model, target):
    return ingot.parse_onnx(model).compile(target)


def sample(batch, seed=0):
    return np.random.default_rng(seed).standard_normal((batch, 24), np.float32)


def check_classifier(results, x):
    scores, negated = results
    exponentials = np.exp(x.astype(np.float64) @ WEIGHTS)
    np.testing.assert_allclose(scores, exponentials / exponentials.sum(1, keepdims=True), atol=2e-6)
    np.testing.assert_array_equal(negated, -x)


class Foreign:
    """A tensor of some other library, which has nothing but DLPack."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = tensor.__dlpack_device__
