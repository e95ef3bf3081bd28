"""Changes to a published model that let two runtimes be compared on it, or let it travel without its weights."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .catalog import Model, cached, fetch


def without_noise(model: onnx.ModelProto, replaced: dict[str, str]) -> onnx.ModelProto:
    """Each runtime has its own random stream, so the random ops are made to give next to nothing."""
    for node in model.graph.node:
        node.input[:] = [replaced.get(name, name) for name in node.input]
        if node.op_type.startswith(("RandomNormal", "RandomUniform")):
            # ONNX Runtime needs a scale above 0.
            quiet = {"mean": 0.0, "scale": 1e-30} if "Normal" in node.op_type else {"low": 0.0, "high": 0.0}
            kept = [it for it in node.attribute if it.name not in quiet]
            del node.attribute[:]
            node.attribute.extend([*kept, *(helper.make_attribute(*it) for it in quiet.items())])
    return model


def _large_weights(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1 and np.prod(tensor.dims) > 2048:
            yield tensor


def with_seeded_weights(name: str, model: Model) -> onnx.ModelProto:
    """The published graph, whose large weights are noise of half their size. Only that size is kept in the cache."""

    def write_emptied(path: Path) -> None:
        published = onnx.load(fetch(name, model))
        for tensor in _large_weights(published):
            tensor.doc_string = str(numpy_helper.to_array(tensor).std())
            tensor.ClearField("raw_data")
            tensor.ClearField("float_data")
        onnx.save(published, path)

    graph = onnx.load(cached(f"{name}-seeded.onnx", write_emptied))
    random = np.random.default_rng(0)
    for tensor in _large_weights(graph):
        noise = random.random(tuple(tensor.dims), np.float32) - np.float32(0.5)
        tensor.raw_data = (noise * np.float32(float(tensor.doc_string) * 3**0.5)).tobytes()
    return graph
