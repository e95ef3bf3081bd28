"""Models of one `com.microsoft` node, whose inputs are named in a string."""

import numpy as np
from onnx import helper

import ingot
from onnx_graphs import assert_matches, make_model, onnxruntime_results, tensor_info

SIM = "sim:sm_80"
rng = np.random.default_rng(0)


def real(*dims, dtype=np.float32):
    return rng.standard_normal(dims).astype(dtype)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def contrib_model(op, order, data, constants=None, outputs=1, dims=None, **attributes):
    """`order` names all the op's inputs. `dims` has the shapes of those in `data` that have symbolic sizes."""
    names = [name if name in data or name in (constants or {}) else "" for name in order.split()]
    while not names[-1]:
        names.pop()
    results = [f"y{i}" for i in range(outputs)]
    inputs = [tensor_info(name, (dims or {}).get(name, x.shape), x.dtype) for name, x in data.items()]
    only = helper.make_node(op, names, results, domain="com.microsoft", **attributes)
    return make_model([only], inputs, results, constants)


def compiled(model, target="cpu"):
    return ingot.parse_onnx(model.SerializeToString()).compile(target)


def assert_like_onnxruntime(model, data, target, tolerance=1e-5):
    exe = compiled(model, target)
    assert_matches(exe.run(data), onnxruntime_results(model, data), tolerance)
    return exe
