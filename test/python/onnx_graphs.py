"""Builds small ONNX models, and compares Ingot's results for them with ONNX Runtime's."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, parser

# Relative to the largest expected magnitude: a few roundings of the type, with room for a different order of sums.
TOLERANCES = {np.dtype(np.float16): 2e-3, np.dtype(np.float32): 2e-6, np.dtype(np.float64): 1e-12}


def tensor_info(name, dims, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dims)


def make_model(nodes, inputs, outputs, constants=None, opset=18):
    """`outputs` are names: their types and shapes are left for the reader to infer."""
    initializers = [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "g", inputs, [helper.make_empty_tensor_value_info(x) for x in outputs], initializers
    )
    domains = [helper.make_opsetid(domain, 1) for domain in {each.domain for each in nodes} - {""}]
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset), *domains], ir_version=10)


def parse_model(graph, opset=18):
    """`graph` is in ONNX's text syntax, from its list of inputs on."""
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> g {graph}')


def node(op, inputs, outputs, **attributes):
    """`inputs` and `outputs` are names with spaces between them."""
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def onnxruntime_results(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_matches(results, expected, tolerance=None):
    for actual, wanted in zip(results, expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), f"got {actual.dtype}{actual.shape}"
        if wanted.dtype in TOLERANCES:
            scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=(tolerance or TOLERANCES[wanted.dtype]) * scale)
        else:
            np.testing.assert_array_equal(actual, wanted)
